"""The builtins and library functions that compute with numbers and containers."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

from minitir import ir
from minitir.ir import build
from minitir.parser.host import operations, symbolic
from minitir.parser.host.environment import MISSING
from minitir.parser.host.library import (
    SymbolicRange,
    define,
    items_of,
    make_dict,
    make_set,
    unknown_result,
)
from minitir.parser.host.machine import Machine
from minitir.parser.host.objects import HostObject
from minitir.parser.host.values import (
    Invocation,
    Kind,
    Raised,
    TorchDType,
    Unfollowable,
    Unknown,
    Value,
    current,
    holds_ir,
    is_plain,
)

_MAX_ARGUMENTS = 64  # `math.lcm` of thousands of numbers takes minutes.


def _native(name: str, function: Callable[..., Any], kind: Kind) -> None:
    @define(name, kind)
    def compute(machine: Machine, call: Invocation, *args: Any) -> Any:
        machine.charge_conversion(args)
        values = [machine.ir_as_host(arg) if isinstance(arg, ir.Node) else operations.as_index(arg) for arg in args]
        if len(values) <= _MAX_ARGUMENTS and is_plain(values):
            try:
                result = function(*values)
            except ValueError:
                raise Raised(ValueError) from None
            except operations.PYTHON_ERRORS:
                raise Unfollowable from None
            if isinstance(result, int):
                operations.check_width(result.bit_length())
            return result
        if holds_ir(values) or not all(isinstance(value, (Unknown, int, float, str)) for value in values):
            raise Unfollowable
        if name == "int" and len(values) == 1 and _is_whole(values[0]):
            return values[0]
        return machine.path.resolve(unknown_result(name, values, kind))


def _is_whole(value: Unknown) -> bool:
    return value.kind == "int" or (value.kind == "" and (value.from_parameter or value.term is not None))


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


@define("str", "str")
def _str(machine: Machine, call: Invocation, value: Any = "") -> Any:
    if isinstance(value, HostObject) and (text := value.special(machine, "__str__", call.span)) is not NotImplemented:
        return text
    if type(value) is TorchDType:
        return f"torch.{value}"
    return "".join(str(_printable(machine, value)))


define("repr", "str")(lambda machine, call, value: repr(_printable(machine, value)))


def _printable(machine: Machine, value: Any) -> Any:
    machine.charge_traversal(value)
    value = machine.ir_as_host(value) if isinstance(value, ir.Node) else value
    if not operations.is_printable(value):
        raise Unfollowable
    return value


@define("range")
def _range(machine: Machine, call: Invocation, *args: Any, **keywords: Any) -> Any:
    plain = [operations.as_index(arg) for arg in args]
    fixed = 1 <= len(plain) <= 3 and all(isinstance(arg, int) for arg in plain) and plain[2:] != [0]
    return range(*plain) if fixed and not keywords else SymbolicRange(args, keywords)


@define("len", "int")
def _len(machine: Machine, call: Invocation, value: Any) -> Any:
    if isinstance(value, HostObject) and (length := value.special(machine, "__len__", call.span)) is not NotImplemented:
        return length
    is_sized = isinstance(value, (list, tuple, dict, set, frozenset, str, bytes))
    return len(value if is_sized else items_of(machine, call, value))


@define("bool", "bool")
def _bool(machine: Machine, call: Invocation, value: Any = False) -> Any:
    if isinstance(value, Unknown):
        return symbolic.negation(symbolic.negation(value))
    return operations.truth(machine, value, call.span)


def _extreme(op: str) -> None:
    @define(op)
    def extreme(machine: Machine, call: Invocation, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
        items = items_of(machine, call, args[0], in_order=key is not None) if len(args) == 1 else args
        items = [machine.ir_as_host(item) if isinstance(item, ir.Node) else current(item) for item in items]
        if not items and default is not MISSING:
            return default
        if not items or (len(items) > 1 and (holds_ir(items) or (any(map(_is_object, items)) and key is None))):
            raise Unfollowable
        if key is not None:
            return operations.sort(machine, items, call._replace(keywords={"key": key, "reverse": op == "max"}))[0]
        return _fold(machine, call, op, items[1:], items[0])


def _is_object(value: Any) -> bool:
    return isinstance(value, Value) and not isinstance(value, Unknown)


def _fold(machine: Machine, call: Invocation, op: str, items: Sequence[Any], result: Any) -> Any:
    for item in items:
        result = operations.binary(machine, op, result, item, call.span)
    return result


def _quantifier(name: str, decisive: bool) -> None:
    @define(name, "bool")
    def quantifier(machine: Machine, call: Invocation, values: Any) -> Any:
        if (items := operations.iterate(machine, values, call.span)) is None:
            raise Unfollowable
        machine.charge_conversion(values)
        outcomes = (operations.truth(machine, item, call.span) for item in items)
        return decisive if decisive in outcomes else not decisive


def _collection(name: str, make: Callable[[Sequence[Any]], Any]) -> None:
    @define(name, "object")
    def collection(machine: Machine, call: Invocation, values: Any = ()) -> Any:
        if isinstance(values, Unknown) and name in ("list", "tuple") and values.from_parameter and not values.aliases:
            return values  # A shape, most likely, whose length and items are the parameter's.
        return make(items_of(machine, call, values, in_order="set" not in name))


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
_collection("frozenset", lambda items: make_set(items, frozenset))
_operator("pow", "**")
for _name, _op in zip(
    ("add", "sub", "mul", "truediv", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge"),
    ("+", "-", "*", "/", "//", "%", "==", "!=", "<", "<=", ">", ">="),
    strict=True,
):
    _operator(f"operator.{_name}", _op)


@define("sum")
def _sum(machine: Machine, call: Invocation, values: Any, start: Any = 0) -> Any:
    return _fold(machine, call, "+", items_of(machine, call, values, in_order=False), start)


@define("numpy.prod")
@define("math.prod")
def _product(machine: Machine, call: Invocation, values: Any, *, start: Any = 1) -> Any:
    if isinstance(values, (list, tuple)) and any(isinstance(item, (list, tuple)) for item in values):
        raise Unfollowable
    return _fold(machine, call, "*", items_of(machine, call, values), start)


@define("divmod")
def _divmod(machine: Machine, call: Invocation, left: Any, right: Any) -> Any:
    return tuple(operations.binary(machine, op, left, right, call.span) for op in ("//", "%"))


@define("dict", "object")
def _dict(machine: Machine, call: Invocation, source: Any = (), /, **keywords: Any) -> Any:
    if isinstance(source, HostObject):  # It may be a mapping.
        raise Unfollowable
    pairs = items_of(machine, call, list(source.items()) if isinstance(source, dict) else source)
    return make_dict([*(items_of(machine, call, pair) for pair in pairs), *keywords.items()])


@define("sorted", "object")
def _sorted(machine: Machine, call: Invocation, values: Any, *, key: Any = None, reverse: Any = False) -> Any:
    return operations.sort(machine, items_of(machine, call, values, in_order=key is not None), call)


@define("functools.reduce")
def _reduce(machine: Machine, call: Invocation, function: Any, values: Any, *initial: Any) -> Any:
    items = [*initial, *items_of(machine, call, values)]
    if not items:
        raise Unfollowable
    result = items[0]
    for item in items[1:]:
        result = operations.apply(machine, function, call.span, result, item)
    return result


@define("slice")
def _slice(machine: Machine, call: Invocation, first: Any, second: Any = MISSING, step: Any = None) -> Any:
    return slice(first) if second is MISSING else slice(first, second, step)
