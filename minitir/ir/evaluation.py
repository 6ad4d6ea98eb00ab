"""The value of an expression, given the values of its variables."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from minitir.ir.build import INTEGER_OPERATORS
from minitir.ir.nodes import Binary, Cast, Const, Expr, Select, Unary, Var

_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "~": operator.invert, "not": operator.not_}


class Undefined(ArithmeticError):
    """The expression has no value in the evaluator's domain."""


class Evaluator:
    """Evaluates over the unbounded integers. For another domain, override `apply`, and `__call__` for its leaves."""

    def __init__(self, values: Mapping[Var, object]) -> None:
        self._values = values

    def __call__(self, expr: Expr) -> Any:
        match expr:
            case Unary(op=op, operand=operand):
                return self.apply(op, self(operand))
            case Binary(op=op, left=left, right=right):
                return self.apply(op, self(left), self(right))
            case Select():
                return self(expr.then if self(expr.condition) else expr.otherwise)
            case Cast(value=inner) if expr.dtype.is_integer:
                return self(inner)
            case Const(value=int(value)):
                return value
            case Var() if isinstance(given := self._values.get(expr), int):
                return given
        raise Undefined

    def apply(self, op: str, *operands: Any) -> Any:
        if len(operands) == 1:
            return _UNARY[op](*operands)
        if op not in INTEGER_OPERATORS or (op in ("<<", ">>") and not 0 <= operands[1] < 64):
            raise Undefined
        return INTEGER_OPERATORS[op](*operands)


def evaluate(expr: Expr, values: Mapping[Var, object]) -> int | None:
    """The value of an integer expression, without overflow; None if it is undefined, or a variable has no value."""
    try:
        result: int = Evaluator(values)(expr)
    except ArithmeticError:
        return None
    return result
