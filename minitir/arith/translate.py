"""From expressions to linear forms, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from types import MappingProxyType

from minitir.arith.forms import Atom, Compound, Linear
from minitir.ir import (
    Binary,
    Call,
    Cast,
    Const,
    DType,
    Expr,
    FunctionCall,
    Node,
    Opaque,
    Select,
    Unary,
    Var,
    build,
    rewrite,
    walk,
)

_OPERATORS: dict[str, Callable[[Linear, Linear], Linear]] = {
    "+": Linear.__add__,
    "-": Linear.__sub__,
    "*": Linear.__mul__,
    "//": Linear.__floordiv__,
    "%": Linear.__mod__,
    "min": Linear.min,
    "max": Linear.max,
}
_SHIFTS = {"<<": "*", ">>": "//"}
_NO_VALUES: Mapping[Var, Expr] = MappingProxyType({})


def linear(expr: Expr, values: Mapping[Var, Expr] = _NO_VALUES) -> Linear:
    """The form of an integer expression, reading each variable in `values`, such as a let, as its value.

    What is not integer arithmetic becomes an atom. Equal atoms are taken to have equal values, so the caller must know
    that nothing is stored between two loads that it compares.
    """
    known: dict[Var, Linear] = {}

    def form(expr: Expr) -> Linear:
        match expr:
            case Const(value=int(value)):
                return Linear.of(int(value))
            case Var() if expr in values:
                if expr not in known:
                    known[expr] = form(values[expr])
                return known[expr]
            case Cast(value=inner) if _holds(expr.dtype, inner.dtype):
                return form(inner)
            case Unary(op="-", operand=operand) if _is_wide(expr.dtype):
                return -form(operand)
            case Binary(op=op, left=left, right=right) if _is_wide(expr.dtype):
                if op in _OPERATORS:
                    return _OPERATORS[op](form(left), form(right))
                if op in _SHIFTS and (bits := form(right).value) is not None and 0 <= bits < expr.dtype.bits:
                    return _OPERATORS[_SHIFTS[op]](form(left), Linear.of(1 << bits))
        return Linear.of(expr)

    return form(expr)


def constant_difference(a: Expr, b: Expr, values: Mapping[Var, Expr] = _NO_VALUES) -> int | None:
    """`a - b`, if that is the same for all values of the variables and the forms show it."""
    return (linear(a, values) - linear(b, values)).value


def _is_wide(dtype: DType) -> bool:
    # Narrower arithmetic wraps in practice, and kernels rely on it.
    return dtype.is_integer and dtype.lanes == 1 and dtype.bits >= 32


def _holds(outer: DType, inner: DType) -> bool:
    """Whether every value of `inner` is one of `outer`."""
    if not (outer.is_integer and inner.is_integer and outer.lanes == inner.lanes == 1):
        return False
    return outer.bits >= inner.bits if outer.kind == inner.kind else outer.kind == "int" and outer.bits > inner.bits


def to_expr(form: Linear, dtype: DType) -> Expr:
    """An expression that computes `form` in the signed type `dtype`."""
    parts = [(_atom_expr(atom, dtype), coefficient) for atom, coefficient in form.terms]
    if form.constant or not parts:
        parts.append((Const(dtype, abs(form.constant)), -1 if form.constant < 0 else 1))
    parts.sort(key=lambda part: part[1] < 0)  # `n - i` reads better than `-i + n`.
    total: Expr | None = None
    for part, coefficient in parts:
        if abs(coefficient) != 1:
            part = build.binary("*", part, Const(dtype, abs(coefficient)))
        if total is None:
            total = part if coefficient > 0 else build.unary("-", part)
        else:
            total = build.binary("+" if coefficient > 0 else "-", total, part)
    assert total is not None
    return total


def _atom_expr(atom: Atom, dtype: DType) -> Expr:
    if isinstance(atom, Compound):
        operands = (to_expr(operand, dtype) for operand in atom.operands)
        return reduce(lambda left, right: build.binary(atom.op, left, right), operands)
    return atom if atom.dtype == dtype else build.cast(atom, dtype)


def simplify(expr: Expr) -> Expr:
    """An expression of the same type, value and span that is no larger. Float arithmetic stays as written."""
    simpler = rewrite(expr, _simplify_node)
    return simpler if simpler.span is expr.span else replace(simpler, span=expr.span)


def _simplify_node(node: Node) -> Node:
    match node:
        case Binary(op=op, left=left, right=right) if op in build.COMPARISONS:
            if _is_index(left) and _is_index(right) and (difference := constant_difference(left, right)) is not None:
                return Const(node.dtype, build.INTEGER_OPERATORS[op](difference, 0), span=node.span)
        case Binary(op="and" | "or" as op, left=left, right=right) if left.dtype == right.dtype == node.dtype:
            for fixed, other in (left, right), (right, left):
                if isinstance(fixed, Const) and _is_repeatable(other):
                    return other if bool(fixed.value) == (op == "and") else fixed
        case Unary(op="not", operand=Const() as operand):
            return build.unary("not", operand, node.span)
        case Select(condition=Const(value=taken)) if node.lazy or _is_repeatable(node):
            side = node.then if taken else node.otherwise
            return side if side.dtype == node.dtype else build.cast(side, node.dtype, node.span)
        case Binary() | Unary() | Cast() if _is_index(node):
            candidate = to_expr(linear(node), node.dtype)
            if _size(candidate) <= _size(node) and _constants_fit(linear(node), node.dtype):
                return candidate
    return node


def _is_index(expr: Expr) -> bool:
    return _is_wide(expr.dtype) and expr.dtype.kind == "int" and _is_repeatable(expr)


def _is_repeatable(expr: Expr) -> bool:
    """Whether dropping or repeating `expr` is sure to change nothing else."""
    return not any(isinstance(node, (Call, FunctionCall, Opaque)) for node in walk(expr))


def _constants_fit(form: Linear, dtype: DType) -> bool:
    numbers = (form.constant, *(coefficient for _, coefficient in form.terms))
    inner = (operand for atom, _ in form.terms if isinstance(atom, Compound) for operand in atom.operands)
    return all(abs(n) < 1 << dtype.bits - 1 for n in numbers) and all(_constants_fit(part, dtype) for part in inner)


def _size(expr: Expr) -> int:
    return sum(1 for _ in walk(expr))
