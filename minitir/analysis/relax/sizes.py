"""Symbolic sizes of a Relax function that nothing gives a value."""

from __future__ import annotations

from collections.abc import Iterator

from minitir.diagnostics.findings import Finding, Label
from minitir.intrinsics.relax.types import sizes_of
from minitir.ir import Function, Lambda, Node, Var, children, walk
from minitir.ir.relax import (
    Bind,
    Bindings,
    Branch,
    CallableType,
    Dataflow,
    Define,
    MatchCast,
    OpaqueValue,
    PrimType,
    RelaxFunction,
    Type,
    Value,
)


def unbound_sizes(function: Function) -> Iterator[Finding]:
    """The first use of each size that no parameter, and no earlier `R.match_cast`, has as a whole dimension."""
    assert isinstance(function, RelaxFunction)
    in_signature = {node.id for node in walk(function.params) if isinstance(node, Var)}
    first_uses: dict[int, Var] = {}
    for use in _in_function(function, set()):
        first_uses.setdefault(use.id, use)
    for use in first_uses.values():
        if use.id in in_signature:
            message = f"`{use.name}` has no value: a dimension gives one only if it is `{use.name}` alone"
        else:
            message = f"`{use.name}` has no value here: no parameter or earlier `R.match_cast` has it as a dimension"
        yield Finding(
            use.span,
            message,
            f'add a parameter such as `size: R.Shape(["{use.name}"])`, or take it from a tensor with `R.match_cast`',
            () if use.declared[:3] == use.span[:3] else (Label(use.declared, "declared here"),),
        )


def _in_function(function: RelaxFunction, outer: set[int]) -> Iterator[Var]:
    bound = outer.union(*(_given_by(param.type) for param in function.params))
    for param in function.params:
        yield from _uses(param.type, bound)
    yield from _in_body(function.body, bound)
    yield from _uses(function.result, bound)


def _in_body(body: Bindings, bound: set[int]) -> Iterator[Var]:
    for binding in body:
        match binding:
            case Bind():
                if isinstance(binding.value, OpaqueValue):  # It may be a `match_cast` that was not understood.
                    bound.update(node.id for node in walk(binding) if isinstance(node, Var))
                yield from _uses(binding.value, bound)
                if isinstance(binding.var.type, PrimType):  # In TVM 0.27 a scalar variable is itself a size.
                    bound |= _given_by(binding.var.type)
                if binding.annotation:
                    yield from _uses(binding.annotation, bound)
            case MatchCast():
                yield from _uses(binding.value, bound)
                bound |= _given_by(binding.var.type)
                yield from _uses(binding.var.type, bound)
            case Dataflow():
                yield from _in_body(binding.body, bound)
            case Branch():
                yield from _uses(binding.condition, bound)
                yield from _in_body(binding.then, set(bound))
                yield from _in_body(binding.otherwise, set(bound))
            case Define():
                yield from _in_function(binding.function, bound)


def _given_by(found: Type) -> set[int]:
    parts = found.params or () if isinstance(found, CallableType) else (found,)
    return {size.id for part in parts for size in sizes_of(part) if isinstance(size, Var)}


def _uses(node: Node, bound: set[int]) -> Iterator[Var]:
    """The unbound sizes that are written in `node`, leaving out those that only inferred types hold."""
    match node:
        case Var():
            if not node.host and node.id not in bound:
                yield node
        case CallableType() | OpaqueValue():
            pass
        case _:
            if isinstance(node, Lambda):
                bound = bound | {param.id for param in node.params}
            for child in children(node)[isinstance(node, Value) :]:
                yield from _uses(child, bound)
