"""The builtins and library functions that compute with numbers and containers."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from minitir import ir
from minitir.ir import build
from minitir.parser.host import operations, symbolic
from minitir.parser.host.environment import MISSING
from minitir.parser.host.library import (
    SymbolicRange,
    Unfollowable,
    define,
    items_of,
    make_dict,
    make_set,
    shown,
    unknown_result,
)
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import (
    Invocation,
    Kind,
    Unknown,
    holds_ir,
    is_plain,
    text_of,
    unwrap,
)

_MOST_ARGUMENTS = 64  # `math.lcm` of thousands of numbers takes minutes.


def _apply(machine: Machine, call: Invocation, function: Any, *args: Any) -> Any:
    machine.spend()
    return operations.invoke(machine, function, Invocation(args, {}, call.span))


def _native(name: str, function: Callable[..., Any], kind: Kind) -> None:
    @define(name, kind)
    def compute(machine: Machine, call: Invocation, *args: Any) -> Any:
        machine.handle(args)
        values = [machine.ir_as_host(arg) if isinstance(arg, ir.Node) else arg for arg in args]
        if len(values) <= _MOST_ARGUMENTS and is_plain(values):
            try:
                result = function(*values)
            except operations.PYTHON_ERRORS:
                raise Unfollowable from None
            if isinstance(result, int):
                operations.check_width(result.bit_length())
            return result
        if holds_ir(values):
            raise Unfollowable
        if name == "int" and symbolic.kind_of(values[0]) in ("", "int"):
            return values[0]
        return machine.path.resolve(unknown_result(name, values, kind))


_NATIVES: dict[Kind, str] = {
    "int": "int ord math.ceil math.floor math.trunc math.gcd math.lcm math.isqrt",
    "float": "float math.sqrt math.log math.log2 math.log10 math.exp math.pow math.sin math.cos math.tanh math.fabs",
    "bool": "math.isnan math.isinf math.isfinite",
    "str": "chr hex bin",
    "": "abs",
}
for _kind, _names in _NATIVES.items():
    for _name in _names.split():
        _native(_name, getattr(math if "." in _name else builtins, _name.removeprefix("math.")), _kind)
_native("round", lambda value, digits=None: round(value, digits and max(digits, -300)), "")
_native("str", lambda value="": str(shown(value))[:], "str")
_native("repr", text_of, "str")


@define("range")
def _range(machine: Machine, call: Invocation, *args: Any, **keywords: Any) -> Any:
    plain = [unwrap(arg) for arg in args]
    fixed = 1 <= len(plain) <= 3 and all(isinstance(arg, int) for arg in plain) and plain[2:] != [0]
    return range(*plain) if fixed and not keywords else SymbolicRange(args, keywords)


@define("len", "int")
def _len(machine: Machine, call: Invocation, value: Any) -> Any:
    return len(value if isinstance(value, (list, tuple, dict, set, str)) else items_of(machine, call, value))


@define("bool", "bool")
def _bool(machine: Machine, call: Invocation, value: Any = False) -> Any:
    if isinstance(value, Unknown):
        return symbolic.negation(symbolic.negation(value))
    return operations.truth(machine, value, call.span)


def _extreme(op: str) -> None:
    @define(op)
    def extreme(machine: Machine, call: Invocation, *args: Any) -> Any:
        items = items_of(machine, call, args[0]) if len(args) == 1 else args
        items = [machine.ir_as_host(item) if isinstance(item, ir.Node) else item for item in items]
        if not items or (len(items) > 1 and holds_ir(items)):
            raise Unfollowable
        return _fold(machine, call, op, items[1:], items[0])


def _fold(machine: Machine, call: Invocation, op: str, items: Sequence[Any], result: Any) -> Any:
    for item in items:
        result = operations.binary(machine, op, result, item, call.span)
    return result


def _quantifier(name: str, decisive: bool) -> None:
    @define(name, "bool")
    def quantifier(machine: Machine, call: Invocation, values: Any) -> Any:
        outcomes = (operations.truth(machine, item, call.span) for item in items_of(machine, call, values))
        return decisive if decisive in outcomes else not decisive


def _collection(name: str, make: Callable[[Sequence[Any]], Any]) -> None:
    @define(name, "object")
    def collection(machine: Machine, call: Invocation, values: Any = ()) -> Any:
        same_length = isinstance(values, Unknown) and name in ("list", "tuple")
        return values if same_length else make(items_of(machine, call, values))


def _operator(name: str, op: str) -> None:
    apply = operations.compare if op in build.COMPARISONS else operations.binary
    define(name)(lambda machine, call, left, right: apply(machine, op, left, right, call.span))


_extreme("min")
_extreme("max")
_quantifier("any", True)
_quantifier("all", False)
_collection("list", list)
_collection("tuple", tuple)
_collection("set", make_set)
_collection("frozenset", make_set)
_collection("reversed", lambda items: list(reversed(items)))
_operator("pow", "**")
for _name, _op in zip(
    ("add", "sub", "mul", "truediv", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge"),
    ("+", "-", "*", "/", "//", "%", "==", "!=", "<", "<=", ">", ">="),
    strict=True,
):
    _operator(f"operator.{_name}", _op)


@define("sum")
def _sum(machine: Machine, call: Invocation, values: Any, start: Any = 0) -> Any:
    return _fold(machine, call, "+", items_of(machine, call, values), start)


@define("numpy.prod")
@define("math.prod")
def _product(machine: Machine, call: Invocation, values: Any, start: Any = 1) -> Any:
    return _fold(machine, call, "*", items_of(machine, call, values), start)


@define("divmod")
def _divmod(machine: Machine, call: Invocation, left: Any, right: Any) -> Any:
    return tuple(operations.binary(machine, op, left, right, call.span) for op in ("//", "%"))


@define("dict", "object")
def _dict(machine: Machine, call: Invocation, source: Any = (), **keywords: Any) -> Any:
    pairs = items_of(machine, call, list(source.items()) if isinstance(source, dict) else source)
    return make_dict([*pairs, *keywords.items()])


@define("sorted", "object")
def _sorted(machine: Machine, call: Invocation, values: Any, *, key: Any = None, reverse: Any = False) -> Any:
    items = items_of(machine, call, values)
    keys = items if key is None else [_apply(machine, call, key, item) for item in items]
    machine.go_through(keys)
    if not is_plain([*keys, reverse]):
        raise Unfollowable
    try:
        return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__, reverse=bool(reverse))]
    except TypeError:
        raise Unfollowable from None


@define("enumerate", "object")
def _enumerate(machine: Machine, call: Invocation, values: Any, start: Any = 0) -> Any:
    items = enumerate(items_of(machine, call, values))
    return [(operations.binary(machine, "+", start, index, call.span), item) for index, item in items]


@define("zip", "object")
def _zip(machine: Machine, call: Invocation, *columns: Any, strict: Any = False) -> Any:
    return list(zip(*(items_of(machine, call, column) for column in columns), strict=False))


@define("map", "object")
def _map(machine: Machine, call: Invocation, function: Any, *columns: Any) -> Any:
    return [_apply(machine, call, function, *row) for row in _zip(machine, call, *columns)]


@define("functools.reduce")
def _reduce(machine: Machine, call: Invocation, function: Any, values: Any, *initial: Any) -> Any:
    items = [*initial, *items_of(machine, call, values)]
    if not items:
        raise Unfollowable
    result = items[0]
    for item in items[1:]:
        result = _apply(machine, call, function, result, item)
    return result


@define("itertools.product", "object")
def _cartesian(machine: Machine, call: Invocation, *columns: Any, repeat: Any = 1) -> Any:
    if not isinstance(repeat, int) or not 0 <= repeat <= 64:
        raise Unfollowable
    known = [items_of(machine, call, column) for column in columns] * repeat
    machine.make_room(math.prod(map(len, known)))
    return list(itertools.product(*known))


@define("slice")
def _slice(machine: Machine, call: Invocation, first: Any, second: Any = MISSING, step: Any = None) -> Any:
    return slice(first) if second is MISSING else slice(first, second, step)
