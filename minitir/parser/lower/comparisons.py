"""Comparisons as the compilers' parsers build them.

Python's own operators promote their operands. A parser builds a comparison itself, and does not: a literal takes the
other operand's type, and the two types must then agree. In TVM 0.27, importing Relax's parser hands `<`, `<=`, `>` and
`>=` back to Python, for the whole process.
"""

from __future__ import annotations

import math
from typing import Any

from minitir import ir
from minitir.diagnostics.source import Span
from minitir.ir import build, dtypes
from minitir.parser.host.values import Unknown
from minitir.parser.lower.convert import to_expr
from minitir.parser.lower.lowerer import Lowerer
from minitir.parser.syntax import tree

_LEFT_TO_PYTHON = (tree.Lambda, tree.ListComp, tree.SetComp, tree.DictComp, tree.GeneratorExp)
_IEEE_LIMITS = {"float16": 65504.0, "float32": 3.4028234663852886e38, "float64": math.inf}


def compare(machine: Lowerer, op: str, operands: tuple[Any, ...], at: Span) -> ir.Expr:
    left, right = (to_expr(machine, operand, at) for operand in operands)
    has_unknown = any(isinstance(operand, Unknown) for operand in operands)
    if has_unknown or not _differ(left.dtype, right.dtype) or not _is_parsed(machine, at):
        return build.binary(op, left, right, at)
    reading = machine.builder.reading
    is_ordering = op not in ("==", "!=") and isinstance(operands[0], ir.Node)
    may_promote = is_ordering and any(each.semantics.relax_promotes_comparisons for each in reading.candidates)
    if isinstance(operands[0], (int, float)):
        left = _literal(operands[0], right.dtype.scalar, is_first=True, at=at) or left
    elif isinstance(operands[1], (int, float)) and not (may_promote and reading.imports_relax):
        right = _literal(operands[1], left.dtype.scalar, is_first=False, at=at) or right
    if _differ(left.dtype, right.dtype) and not may_promote:
        _report(machine, op, left, right, at)
    return build.binary(op, left, right, at)


def _differ(left: ir.DType, right: ir.DType) -> bool:
    is_pointer = dtypes.HANDLE in (left, right)  # The rule `dtype-mismatch` has more to say of one.
    return left.element != right.element and left.is_certain and right.is_certain and not is_pointer


def _is_parsed(machine: Lowerer, at: Span) -> bool:
    """Whether a parser builds the comparison at `at`, as it does in a kernel or macro but not in a Python helper."""
    builder = machine.builder_if_any
    if builder is None or any(compiler.semantics.traces_body for compiler in builder.reading.candidates):
        return False
    node: tree.Node | None = builder.statement
    while node is not None and not isinstance(node, _LEFT_TO_PYTHON):
        if isinstance(node, tree.Compare) and (node.start, node.end) == (at.start, at.end):
            return True
        node = next((child for child in tree.children(node) if child.start <= at.start and at.end <= child.end), None)
    return False


def _literal(value: float, dtype: ir.DType, is_first: bool, at: Span) -> ir.Const | None:
    """A Python number in the other operand's type; None if the parser does not convert it."""
    if dtype.element in _IEEE_LIMITS:
        fits = abs(value) <= _IEEE_LIMITS[dtype.element] or not math.isfinite(value)
    elif dtype.is_float:
        fits = isinstance(value, float) and not is_first
    else:
        fits = isinstance(value, int) and build.wrap(value, dtype) == value
    if not fits:
        return None
    return ir.Const(dtype, float(value) if dtype.is_float else build.wrap(int(value), dtype), span=at)


def _report(machine: Lowerer, op: str, left: ir.Expr, right: ir.Expr, at: Span) -> None:
    common = dtypes.promote(left.dtype, right.dtype)
    narrower = (left, right)[left.dtype.element == common.element]
    message = f"`{op}` needs operands of one type, but `{left}` is {left.dtype} and `{right}` is {right.dtype}"
    if isinstance(narrower, ir.Const):
        help = f"give the constant its type: `T.{common.element}({narrower})`"
    else:
        help = f'convert first: `T.Cast("{common.with_lanes(narrower.dtype.lanes)}", {narrower})`'
    machine.fault("dtype-mismatch", at, message, help)
