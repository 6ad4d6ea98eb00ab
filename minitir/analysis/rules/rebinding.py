"""Assignments to names that cannot change."""

from __future__ import annotations

from collections.abc import Iterator

from minitir.analysis.facts import Facts
from minitir.analysis.registry import rule
from minitir.diagnostics.findings import Finding, FixRequest, Severity, label
from minitir.diagnostics.source import Span
from minitir.ir import Block, For, Let, LoopKind, Rebinding
from minitir.model.loops import PARALLEL_LOOPS, THREAD_LOOPS

_UNORDERED_LOOPS = PARALLEL_LOOPS | THREAD_LOOPS | {LoopKind.VECTORIZED}


@rule("redefinition", Severity.ERROR)
def redefinition(facts: Facts) -> Iterator[Finding]:
    """An immutable name is bound a second time in one scope.

    In classic TVMScript and TileLang 0.1.6 an assignment names a value once and for all. TVM 0.27 refuses the same for
    a parameter, a loop variable or a `T.let`.

    Faulty:
        @T.prim_func
        def cube(A: T.Buffer((8,), "float32")):
            for i in range(8):
                power = A[i] * A[i]
                power = power * A[i]
                A[i] = power
    Correct:
        @T.prim_func
        def cube(A: T.Buffer((8,), "float32")):
            for i in range(8):
                square = A[i] * A[i]
                A[i] = square * A[i]
    """
    for rebinding in facts.rebindings:
        if rebinding.effect == "rejected":
            yield Finding(
                rebinding.span,
                f"`{rebinding.name}` is already bound in this scope, and cannot change",
                f"give the new value a name of its own, or {_make_mutable(rebinding, facts)}",
                label(rebinding.previous, f"`{rebinding.name}` is first bound here"),
            )


@rule("lost-update", Severity.ERROR)
def lost_update(facts: Facts) -> Iterator[Finding]:
    """An assignment in a loop or branch does not change the name outside it.

    A plain name is not a variable in most dialects. Assigning to it again binds a new name that ends with the loop's
    iteration or the branch, so a sum stays 0. Where the name holds a Python number, TileLang applies the assignment
    once while it builds the kernel, however often the loop or branch runs.

    It is a warning where the new value is used in its own iteration and only fails to reach the next.

    Faulty:
        @T.prim_func
        def total(A: T.Buffer((8,), "float32"), out: T.Buffer((1,), "float32")):
            acc = T.float32(0)
            for i in range(8):
                acc += A[i]
            out[0] = acc
    Correct:
        @T.prim_func
        def total(A: T.Buffer((8,), "float32"), out: T.Buffer((1,), "float32")):
            acc = T.alloc_buffer((1,), "float32", scope="local")
            acc[0] = T.float32(0)
            for i in range(8):
                acc[0] += A[i]
            out[0] = acc[0]
    """
    for rebinding in facts.rebindings:
        if severity := loss(rebinding, facts):
            name = rebinding.name
            labels = label(rebinding.previous, f"`{name}` is bound here, as a value that cannot change")
            if rebinding.read_after:
                labels += label(rebinding.read_after, f"`{name}` is read here")
            cure = _make_mutable(rebinding, facts)
            if not rebinding.in_loop:
                cure = f"bind `{name}` once with `T.if_then_else(condition, new, old)`, or {cure}"
            elif severity is Severity.WARNING:
                cure += "; if the value is for this iteration alone, give it a name of its own"
            fix = FixRequest("make-mutable", (facts, rebinding))
            yield Finding(rebinding.span, _describe_loss(rebinding), cure, labels, severity, fix)


def loss(rebinding: Rebinding, facts: Facts) -> Severity | None:
    """How sure it is that the rebinding loses a value; None for harmless shadowing."""
    if rebinding.effect == "rejected" or rebinding.within is None:
        return None
    if rebinding.read_after:
        return Severity.ERROR
    if not rebinding.in_loop:
        return None
    if rebinding.is_update and not rebinding.is_read:
        return Severity.ERROR
    # A value that its own iteration never reads can only be meant for the next one.
    meant_to_carry = rebinding.is_update or not (rebinding.is_read or rebinding.name.startswith("_"))
    return Severity.WARNING if meant_to_carry and _has_next_iteration(rebinding, facts) else None


def _has_next_iteration(rebinding: Rebinding, facts: Facts) -> bool:
    """Whether a loop whose iterations run in order lies between the two bindings."""
    within, span = rebinding.within, rebinding.span
    assert within is not None
    # A value that the compiler folds leaves no `Let`, so the loops are found by their place in the text.
    loops = [
        site.node
        for site in facts.sites(For)
        if site.node.span.source is span.source
        and within.start <= site.node.span.start < span.start
        and any(inner.node.span.start >= span.start for inner in facts.index.below(site))
    ]
    return not loops or any(loop.kind not in _UNORDERED_LOOPS for loop in loops)


def _describe_loss(rebinding: Rebinding) -> str:
    name = rebinding.name
    if rebinding.effect == "traced":
        regardless = "however often the loop runs" if rebinding.in_loop else "whichever way the branch goes"
        return f"`{name}` is a Python value, so this assignment happens once, while the kernel is built, {regardless}"
    if not rebinding.in_loop:
        return f"this binds a new `{name}` that ends with its scope, so the outer `{name}` does not change"
    return f"this binds a new `{name}` that ends with each iteration, so the outer `{name}` does not change"


def _make_mutable(rebinding: Rebinding, facts: Facts) -> str:
    name, allocator = rebinding.name, variable_allocator(rebinding.previous, facts)
    if allocator == "T.alloc_var":
        return f"make it a mutable scalar: `{name} = T.alloc_var(dtype)`, and then assign its first value"
    if allocator is None:
        return "keep the value in a mutable scalar, which a plain assignment to a new name declares"
    allocate = f'{allocator}((1,), dtype, scope="local")'
    return f"keep the value in a one-element buffer: `{name} = {allocate}`, and use `{name}[0]`"


def variable_allocator(declared: Span, facts: Facts) -> str | None:
    """What allocates a value that can change, in place of the let `declared`; None if a plain assignment does."""
    if facts.semantics.has_tile_loops:
        return "T.alloc_var"
    first = next((site for site in facts.sites(Let) if site.node.var.declared == declared), None)
    # A block's own allocation needs a block; `T.decl_buffer` allocates anywhere else, once for each iteration.
    if first and any(first.inside(Block)):
        return "T.sblock_alloc_buffer" if facts.semantics.has_sblock else "T.alloc_buffer"
    return None if facts.semantics.has_mutable_scalars else "T.decl_buffer"
