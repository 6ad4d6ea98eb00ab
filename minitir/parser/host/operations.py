"""Python's operators, attributes, subscripts and calls, over every kind of value."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from minitir import ir
from minitir.ir import build
from minitir.parser.host import symbolic
from minitir.parser.host.budget import LARGEST_CONTAINER, TOO_MANY_ITEMS, TOO_WIDE, WIDEST_INTEGER, OverBudget, items_in
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import (
    PLAIN,
    Builtin,
    DTypeName,
    Invocation,
    Raised,
    Unknown,
    Value,
    derived,
    holds_ir,
    holds_unknown,
    is_plain,
    text_of,
    unwrap,
)
from minitir.source import Span

PYTHON_ERRORS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
HUGE_WIDTH = re.compile(r"\d{5}")

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<<": operator.lshift, ">>": operator.rshift, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "@": operator.matmul, "min": min, "max": max,
}  # fmt: skip
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "in": lambda item, container: item in container, "not in": lambda item, container: item not in container,
}  # fmt: skip
_UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "~": operator.invert}

# Methods that only move their arguments, so it does not matter what those are.
_MOVING_METHODS = frozenset({"append", "insert", "add", "copy", "clear", "reverse", "items", "keys", "values"})
_METHODS = _MOVING_METHODS | {
    "get", "pop", "setdefault", "update", "extend", "index", "count", "remove", "sort", "union", "intersection",
    "startswith", "endswith", "split", "rsplit", "strip", "lstrip", "rstrip", "lower", "upper", "replace", "join",
    "format", "find", "removeprefix", "removesuffix", "partition", "isdigit", "capitalize", "bit_length", "is_integer",
}  # fmt: skip
_CHANGING_METHODS = frozenset(
    {"append", "insert", "add", "clear", "reverse", "pop", "setdefault", "update", "extend", "remove", "sort"}
)
_SEARCHING_METHODS = frozenset({"index", "count", "remove", "sort"})
_COPYING_METHODS = frozenset({"insert", "copy", "reverse", "items", "keys", "values"})
_QUICK_METHODS = frozenset({"append", "add", "clear", "get", "pop", "setdefault"})  # Whatever the receiver's size.
_MOST_FORKED_ITEMS = 8


def truth(machine: Machine, value: Any, at: Span) -> bool:
    if isinstance(value, ir.Node):
        value = machine.ir_as_host(value)
        if isinstance(value, ir.Node):
            return machine.ir_truth(value, at)
    if isinstance(value, Unknown):
        return machine.path.decide(value, at, machine.in_kernel)
    if machine.path.choices:
        machine.path.observe(at, bool(value))
    return bool(value)


def unary(machine: Machine, op: str, operand: Any, at: Span) -> Any:
    if isinstance(operand, Unknown):
        return operand if op == "+" else symbolic.unary(machine, "-" if op == "-" else "~", operand)
    if isinstance(operand, (int, float)) and (op != "~" or isinstance(operand, int)):
        return _UNARY[op](operand)
    return _delegate(machine, op, (operand,), at)


def binary(machine: Machine, op: str, left: Any, right: Any, at: Span) -> Any:
    if _has_operators(left) or _has_operators(right):
        if op == "*" and isinstance(right, ir.Const) and isinstance(left, (list, tuple)):
            return binary(machine, op, left, right.value, at)
        return _delegate(machine, op, (left, right), at)
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return machine.path.resolve(symbolic.arithmetic(machine, op, left, right))
    if (left is None or right is None) and op not in ("|", "%"):
        raise machine.path.misused_none(at.text)
    _check_size(machine, op, left, right)
    if op == "%" and isinstance(left, str) and not is_plain(right):
        return derived(f"({left!r} % {text_of(right)})", right, kind="str")
    try:
        return _ARITHMETIC[op](left, right)
    except ZeroDivisionError:
        raise Raised from None
    except PYTHON_ERRORS:
        return machine.not_understood(f"`{op}` does not apply to these Python values", at, left, right)


def _has_operators(value: Any) -> bool:
    return isinstance(value, ir.Node) or (isinstance(value, Value) and not isinstance(value, Unknown))


def check_width(bits: int) -> None:
    if bits > WIDEST_INTEGER:
        raise OverBudget(TOO_WIDE)


def _check_size(machine: Machine, op: str, left: Any, right: Any) -> None:
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length()
        check_width((bits - 1) * right if op == "**" else bits + (right if op == "<<" else right.bit_length()))
        return
    sized = [len(side) for side in (left, right) if isinstance(side, (str, bytes, list, tuple, set, dict))]
    repeats = [side for side in (left, right) if isinstance(side, int) and op == "*"]
    machine.make_room(sum(sized) * max([*repeats, 1]))
    if op == "%" and isinstance(left, (str, bytes)):
        _check_fields(machine, re.findall(r"%[-+ #\d.*]+", str(left)), right)


def _check_fields(machine: Machine, fields: list[str], arguments: Any) -> None:
    """Make room for what a template gives. The width of a field may be one of the arguments."""
    if any("*" in field or "{" in field or HUGE_WIDTH.search(field) for field in fields):
        raise OverBudget(TOO_MANY_ITEMS)
    machine.make_room(sum(map(int, re.findall(r"\d+", " ".join(fields)))) + items_in(arguments))


def _delegate(machine: Machine, op: str, operands: tuple[Any, ...], at: Span) -> Any:
    has_ir = False
    for operand in operands:
        if isinstance(operand, ir.Node):
            has_ir = True
        elif isinstance(operand, Value) and (done := operand.operate(machine, op, operands, at)) is not NotImplemented:
            return done
    if has_ir:
        return machine.ir_operate(op, operands, at)
    machine.handle(operands)
    return derived(f"({f' {op} '.join(map(text_of, operands))})", operands, kind="object")


def compare(machine: Machine, op: str, left: Any, right: Any, at: Span) -> Any:
    if type(left) is int and type(right) is int and op in build.COMPARISONS:
        return _COMPARISONS[op](left, right)
    if op in ("is", "is not"):
        if isinstance(left, Unknown) or isinstance(right, Unknown):
            machine.handle((left, right))
            return symbolic.comparison(machine, op, left, right)
        same = left is right or (type(left) is type(right) and isinstance(left, (*PLAIN, ir.Var)) and left == right)
        return same == (op == "is")
    for side in (left, right):
        if isinstance(side, Value) and (result := side.operate(machine, op, (left, right), at)) is not NotImplemented:
            return result
    if op in ("in", "not in"):
        left = machine.ir_as_host(left) if isinstance(left, ir.Node) else left
        if isinstance(left, ir.Expr):
            return machine.ir_operate(op, (left, right), at)
    elif _is_computed(left) or _is_computed(right):
        return machine.ir_operate(op, (left, right), at)
    if isinstance(right, dict) and op in ("in", "not in"):
        right = list(right)
    if isinstance(right, (list, tuple, set, dict)) or (isinstance(right, range) and not isinstance(left, int)):
        machine.go_through(right)
        machine.handle(left)
    else:
        machine.handle((left, right))
    if holds_unknown((left, right)):
        if isinstance(left, (list, tuple)) and type(left) is type(right) and op in ("==", "!="):
            same_texts = text_of(left) == text_of(right)
            if same_texts or len(left) != len(right):
                return same_texts == (op == "==")
        return symbolic.comparison(machine, op, left, right)
    try:
        return _COMPARISONS[op](_unwrap_items(left), _unwrap_items(right))
    except PYTHON_ERRORS:
        return symbolic.comparison(machine, op, left, right)


def _is_computed(value: Any) -> bool:
    """A slice of a buffer is a vector. A whole buffer is compared as a Python object."""
    return isinstance(value, ir.Expr) or (isinstance(value, ir.Region) and value.indices is not None)


def _unwrap_items(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(unwrap, value))
    return tuple(map(unwrap, value)) if isinstance(value, tuple) else value


def attribute(machine: Machine, value: Any, name: str, at: Span) -> Any:
    if isinstance(value, Value):
        return value.attribute(machine, name, at)
    if name in _METHODS and not isinstance(value, ir.Node) and hasattr(value, name):
        return Builtin(name, lambda machine, call: _call_method(machine, value, name, call))
    if isinstance(value, (ir.Node, DTypeName)):
        return machine.ir_attribute(value, name, at)
    if isinstance(value, (slice, range)) and name in ("start", "stop", "step"):
        return getattr(value, name)
    if value is None:
        raise machine.path.misused_none(at.text)
    machine.handle(value)
    return derived(f"{text_of(value)}.{name}")


def _call_method(machine: Machine, receiver: Any, name: str, call: Invocation) -> Any:
    args = [machine.bounded(arg, call.span) for arg in call.args]
    if name in ("extend", "join") and args and (items := elements(machine, args[0], call.span)) is not None:
        args[0] = items
    if name in ("get", "pop", "setdefault") and args and isinstance(receiver, dict):
        args[0] = _choose_key(machine, receiver, unwrap(args[0]), call.span)
        followable = not holds_unknown(args[0])
    elif name in ("extend", "update"):
        followable = not any(isinstance(arg, Value) for arg in args)
    else:
        followable = name in _MOVING_METHODS or (is_plain(call.operands) and (name == "pop" or is_plain(receiver)))
    if followable:
        _check_method(machine, receiver, name, [*args, *call.keywords.values()])
    if isinstance(receiver, (list, dict, set)) and name in _CHANGING_METHODS:
        machine.journal.before_change(receiver)
    if followable:
        try:
            result = getattr(receiver, name)(*args, **call.keywords)
        except PYTHON_ERRORS:
            pass
        else:
            if any(isinstance(item, (list, str)) and len(item) > LARGEST_CONTAINER for item in (receiver, result)):
                raise OverBudget(TOO_MANY_ITEMS)
            return list(result) if name in ("items", "keys", "values") else result
    if name in _CHANGING_METHODS:
        forget(machine, receiver, call)
    machine.handle((receiver, args))
    return derived(f"{text_of(receiver)}.{name}({', '.join(map(text_of, args))})", receiver, args)


def _check_method(machine: Machine, receiver: Any, name: str, args: list[Any]) -> None:
    if name in _SEARCHING_METHODS:
        machine.go_through(receiver)
    elif name == "format":
        fields = re.findall(r"\{([^}]*)", receiver.replace("{{", ""))
        _check_fields(machine, fields, [max(args, key=items_in, default="")] * len(fields))
    elif name == "join" and args and isinstance(args[0], Sequence):
        machine.make_room(len(receiver) * len(args[0]) + items_in(args[0]))
    elif name == "replace" and len(args) > 1 and isinstance(args[0], str if isinstance(receiver, str) else bytes):
        machine.make_room(len(receiver) + receiver.count(args[0]) * items_in(args[1]))
    elif name in ("extend", "update"):
        machine.copy(sum(len(arg) for arg in args if isinstance(arg, (list, tuple, set, dict, str))))
    elif name in _COPYING_METHODS or (name == "pop" and args and isinstance(receiver, list)):
        machine.copy(len(receiver))
    elif name not in _QUICK_METHODS:
        machine.handle((receiver, args))


def forget(machine: Machine, container: Any, call: Invocation) -> None:
    """Make every name for a container unknown, after a change to it that could not be followed."""
    for env in call.env.chain() if call.env else ():
        for name, value in env.names.items():
            if value is container:
                machine.journal.before_change(env.names)
                env.names[name] = machine.path.fresh(name, "object", from_parameter=True)


def _choose_key(machine: Machine, table: dict[Any, Any], key: Any, at: Span) -> Any:
    """Fork on an unknown key where the entries are things that a symbol cannot stand for, such as functions."""
    if isinstance(key, Unknown) and len(table) <= _MOST_FORKED_ITEMS and not is_plain(list(table.values())):
        for number, candidate in enumerate(table):
            if truth(machine, compare(machine, "==", key, candidate, at), at._replace(end=at.end - number)):
                return candidate
        raise Raised
    return key


def subscript(machine: Machine, value: Any, index: Any, at: Span) -> Any:
    if isinstance(value, Value):
        return machine.path.resolve(value.subscript(machine, index, at))
    if value is None:
        raise machine.path.misused_none(at.text)
    if isinstance(value, (ir.Node, DTypeName)) and not (isinstance(value, str) and isinstance(index, slice)):
        return machine.ir_subscript(value, index, at)
    if isinstance(index, ir.Expr):
        index = machine.ir_as_host(index)
    elif isinstance(index, slice):
        index = slice(unwrap(index.start), unwrap(index.stop), unwrap(index.step))
    if isinstance(value, dict):
        index = _choose_key(machine, value, index, at)
    elif holds_ir(index):
        return machine.ir_subscript(value, index, at)
    elif isinstance(index, Unknown) and isinstance(value, (list, tuple)) and len(value) <= _MOST_FORKED_ITEMS:
        index = _choose_key(machine, dict(enumerate(value)), index, at)
    if holds_unknown(index):
        machine.handle((value, index))
        return machine.path.resolve(derived(f"{text_of(value)}[{text_of(index)}]", value, index))
    try:
        item = value[index]
    except PYTHON_ERRORS:
        machine.handle((value, index))
        if isinstance(value, dict) and not is_plain(list(value)):
            return derived(f"{text_of(value)}[{text_of(index)}]", value)
        return machine.lookup_failed(value, index, at)
    if type(index) is slice and isinstance(item, (list, tuple, str, bytes)):
        machine.copy(len(item))
    return item


def elements(machine: Machine, value: Any, at: Span) -> Sequence[Any] | None:
    """What iterating over `value` gives; None if that is not known."""
    if isinstance(value, (list, tuple)):
        return value
    if isinstance(value, range):
        machine.make_room(len(value[: LARGEST_CONTAINER + 1]))
        return value
    if isinstance(value, (str, dict)):
        machine.copy(len(value))
        return list(value)
    if isinstance(value, (set, frozenset)):
        machine.handle(value)
        return sorted(value, key=text_of)
    if isinstance(value, Value):
        return value.elements(machine, at)
    return machine.ir_elements(value) if isinstance(value, ir.Node) else None


def invoke(machine: Machine, callee: Any, call: Invocation) -> Any:
    if isinstance(callee, Value):
        return callee.call(machine, call)
    if isinstance(callee, (ir.Node, DTypeName)):
        return machine.ir_call(callee, call)
    if callee is None:
        raise machine.path.misused_none(call.span.text)
    machine.handle((callee, call.operands))
    return machine.call_unknown(callee, call)
