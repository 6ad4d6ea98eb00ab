"""Reductions and scans along one axis of a tile."""

from __future__ import annotations

import math

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Value
from minitir.codegen.flat.values import ONE
from minitir.codegen.lower import numbers, regions
from minitir.codegen.lower.calls.registry import Invocation, lowers, lowers_tile_op
from minitir.codegen.lower.calls.tiles import converted
from minitir.codegen.lower.regions import Tile
from minitir.intrinsics.tile_ops import Reduce, Scan
from minitir.ir.dtypes import BOOL, FLOAT32

OPERATORS = {
    "sum": "+", "abssum": "+", "max": "max", "absmax": "max", "min": "min", "bitand": "&", "bitor": "|", "bitxor": "^",
}  # fmt: skip


def identity(op: str, dtype: ir.DType) -> Value:
    if op not in ("min", "max"):
        return numbers.number(-1 if op == "&" else 0, dtype)
    if dtype.is_float:
        return flat.Number(values.type_of(dtype), math.inf if op == "min" else -math.inf)
    return numbers.extreme(dtype, highest=op == "min")


def combine(op: str, left: Value, right: Value, dtype: ir.DType) -> Value:
    return numbers.exact(numbers.operate(op, left, right, dtype, on_gpu=True), dtype)


def _running_type(dtype: ir.DType) -> ir.DType:
    """A GPU sums in a tree, which loses less than rounding a long serial sum at each step would."""
    return FLOAT32 if dtype.is_float and dtype.bits < 32 else dtype


def _axis(at: Invocation, tile: Tile, axis: int | None) -> int:
    rank = len(tile.extents)
    if axis is None:
        at.refuse("needs a constant for `dim`")
    if not -rank <= axis < rank:
        at.refuse(f"is given axis {axis} of `{tile.buffer.name}`, which has {rank}")
    return axis % rank


@lowers_tile_op(Reduce)
def _reduce(at: Invocation, reduce: Reduce) -> None:
    lowering, kind = at.lowering, reduce.kind
    if not isinstance(kind, str) or kind not in OPERATORS:
        at.refuse(f"has no kind `{kind}`")
    source, target = regions.tiles(lowering, at.call, reduce.source, reduce.target)
    axis, op, dtype = _axis(at, source, reduce.axis), OPERATORS[kind], _running_type(target.dtype)
    kept = source.extents[:axis] + source.extents[axis + 1 :]
    if [extent for extent in kept if extent != ONE] != target.shape:
        at.refuse(f"has no meaning here: `{target.buffer.name}` is not `{source.buffer.name}` without axis {axis}")
    with lowering.nest(kept, shared=regions.are_common(source, target)) as offsets:
        out = target.at(lowering, [i for i, extent in zip(offsets, kept, strict=True) if extent != ONE], "writes")
        start = numbers.number(0, dtype) if kind == "absmax" else identity(op, dtype)
        running = lowering.variable(kind, dtype, start if at.constant("clear", 1) else converted(lowering, out, dtype))
        with lowering.loop(source.extents[axis], "k") as k:
            term = converted(lowering, source.at(lowering, [*offsets[:axis], k, *offsets[axis:]], "reads"), dtype)
            term = numbers.absolute(term, dtype) if kind.startswith("abs") else term
            result = combine(op, running, term, dtype)
            if at.constant("nan_propagate") and dtype.is_float:
                has_nan = values.some(values.compare("!=", running, running), values.compare("!=", term, term))
                result = values.select(has_nan, numbers.number(math.nan, dtype), result)
            lowering.emit(flat.Assign(running, result))
        lowering.emit(flat.Write(out, numbers.convert(running, dtype, target.dtype, lowering.arithmetic)))


@lowers_tile_op(Scan)
def _scan(at: Invocation, scan: Scan) -> None:
    lowering = at.lowering
    source, target = regions.tiles(lowering, at.call, scan.source, scan.target)
    if source.extents != target.extents and at.optional("dst"):
        at.refuse(f"needs `{source.buffer.name}` and `{target.buffer.name}` to have one shape")
    axis, op, dtype = _axis(at, source, scan.axis), OPERATORS[scan.kind], _running_type(target.dtype)
    length = source.extents[axis]
    kept = source.extents[:axis] + source.extents[axis + 1 :]
    with lowering.nest(kept, shared=regions.are_common(source, target)) as offsets:
        running = lowering.variable("running", dtype, identity(op, dtype))
        with lowering.loop(length, "k") as k:
            position = values.subtract(values.subtract(length, ONE), k) if at.constant("reverse") else k
            here = [*offsets[:axis], position, *offsets[axis:]]
            term = converted(lowering, source.at(lowering, here, "reads"), dtype)
            lowering.emit(flat.Assign(running, combine(op, running, term, dtype)))
            result = numbers.convert(running, dtype, target.dtype, lowering.arithmetic)
            lowering.emit(flat.Write(target.at(lowering, here, "writes"), result))


@lowers("any_of all_of")
def _quantify(at: Invocation) -> Value:
    lowering = at.lowering
    if (selected := regions.as_region(lowering, at.argument("buffer"))) is None:
        at.refuse("needs a buffer, or a part of one")
    tile, op = regions.region(lowering, selected, lowering.bind), "|" if at.name == "any_of" else "&"
    result = lowering.variable(at.name, BOOL, identity(op, BOOL))
    with lowering.nest(tile.shape, shared=False) as offsets:
        holds = numbers.truth(values.read(tile.at(lowering, offsets, "reads")))
        lowering.emit(flat.Assign(result, combine(op, result, holds, BOOL)))
    return result
