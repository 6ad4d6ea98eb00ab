"""The values of the expressions in a Relax function: sizes, scalars and index maps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minitir.codegen.numpy_types import numpy_dtype
from minitir.diagnostics.faults import KernelFault
from minitir.diagnostics.findings import Finding
from minitir.intrinsics.relax import Mismatch
from minitir.ir import Binary, Call, Cast, Const, Expr, Select, Unary, Var
from minitir.ir.dtypes import promote
from minitir.ir.evaluation import Evaluator
from minitir.runtime.relax import numerics
from minitir.runtime.relax.numerics import Numbers, converted, widened
from minitir.runtime.relax.values import Frame, dtype_of

_UNARY: dict[str, Callable[..., Numbers]] = {"-": np.negative, "~": np.invert, "not": np.logical_not}
_BINARY: dict[str, Callable[..., Numbers]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": numerics.divide, "//": numerics.floor_divide,
    "%": numerics.floor_mod, "truncdiv": numerics.divide, "truncmod": numerics.remainder, "<<": np.left_shift,
    ">>": np.right_shift, "&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor, "<": np.less,
    "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
    "and": np.logical_and, "or": np.logical_or, "min": numerics.minimum, "max": numerics.maximum,
}  # fmt: skip
_CALLS: dict[tuple[str, int], Callable[..., Numbers]] = {  # By name and number of arguments.
    **{(f"T.{name}", 1): function for name, function in numerics.FUNCTIONS.items()},
    ("T.log2", 1): np.log2,
    ("T.pow", 2): np.power,
    ("T.ceildiv", 2): lambda a, b: numerics.floor_divide(a + b - 1, b),
}


def is_computable(expr: Expr) -> bool:
    """Whether `compute` knows this node, whatever its operands."""
    if isinstance(expr, Call):
        has_plain_operands = not expr.keywords and all(isinstance(arg, Expr) for arg in expr.args)
        return (expr.op, len(expr.args)) in _CALLS and has_plain_operands
    return isinstance(expr, Const | Var | Unary | Binary | Cast | Select)


def compute(expr: Expr, frame: Frame) -> Numbers:
    """A NumPy scalar of the expression's type, or an array if `frame` gives arrays for its variables."""
    return _Evaluator(frame)(expr)


class _Evaluator(Evaluator):
    def __init__(self, frame: Frame) -> None:
        self._scope = frame

    def __call__(self, expr: Expr) -> Numbers:
        try:
            return converted(np.asarray(super().__call__(expr)), numpy_dtype(expr.dtype))[()]
        except Mismatch as error:
            raise KernelFault(error.rule, Finding(expr.span, f"`{expr}` {error.message}", error.help)) from None

    def leaf(self, expr: Expr) -> Numbers:
        match expr:
            case Const(value=value):
                return np.uint64(value % (1 << 64)) if expr.dtype.is_integer and isinstance(value, int) else value
            case Cast(value=value):
                return self(value)
        assert isinstance(expr, Var)
        if expr.id not in self._scope:
            help = "make it a whole dimension in the type of a parameter or an `R.match_cast`"
            raise KernelFault("unbound-symbolic-var", Finding(expr.span, f"`{expr.name}` has no value", help))
        return self._scope[expr.id]

    def apply(self, op: str, *operands: Numbers) -> Numbers:
        if len(operands) == 2 and op in _BINARY:
            common = numpy_dtype(promote(*map(dtype_of, operands)))
            return _BINARY[op](*(widened(converted(operand, common)) for operand in operands))
        return (_CALLS.get((op, len(operands))) or _UNARY[op])(*map(widened, operands))

    def select(self, condition: Numbers, expr: Select) -> Numbers:
        if condition.ndim:
            return np.where(condition, self(expr.then), self(expr.otherwise))
        return super().select(condition, expr)
