"""Sums of floats in a given order, since each order rounds differently."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Space, Value
from minitir.codegen.flat.values import ONE, ZERO, integer
from minitir.codegen.lower import numbers
from minitir.codegen.lower.lowering import Lowering
from minitir.model.layouts.layout import Stride
from minitir.model.layouts.summation import Fold
from minitir.targets.architectures import WARP

_MIN_SHARE = 8  # Terms that are worth giving to another thread.

Row = Sequence[Value]
Terms = Callable[[Row, Value], Value]  # From the indices of a result, and a position in its row.


def add(left: Value, right: Value, dtype: ir.DType) -> Value:
    return numbers.exact(numbers.operate("+", left, right, dtype, on_gpu=True), dtype)


def terms_in(parts: flat.Storage) -> Terms:
    return lambda row, position: values.read(values.cell(parts, *row, position))


def sum_rows(
    lowering: Lowering, rows: Sequence[Value], folds: Sequence[Fold], dtype: ir.DType, terms: Terms,
    finish: Callable[[Row, Value], None], shared: bool = True,
) -> None:  # fmt: skip
    """Hands the sum of each row to `finish`. Threads that would be idle first sum the parts that the last folds add."""
    folds = [fold for fold in folds if _length([fold]) > 1] or [()]
    threads, count = lowering.context.threads, values.product(rows)
    spare = threads.count.low // max(count.high, 1) if shared and threads else 0
    cut = next(
        cut for cut in range(1, len(folds) + 1)
        if cut == len(folds) or (_length(folds[cut:]) <= spare and _length(folds[:cut]) >= _MIN_SHARE)
    )  # fmt: skip
    if strides := [stride for fold in folds[cut:] for stride in fold]:
        extents = [stride.extent for stride in strides]
        parts = lowering.scratch("parts", dtype, (*rows, integer(prod(extents))), Space.SHARED)
        with lowering.nest(parts.shape) as (*row, part):
            first = _position(strides, values.unravel(part, list(map(integer, extents))))
            total = _folded(lowering, folds[:cut], dtype, lambda position: terms(row, position), first)
            lowering.emit(flat.Write(values.cell(parts, *row, part), total))
        numbered = {stride: Stride(prod(extents[n + 1 :]), stride.extent) for n, stride in enumerate(strides)}
        folds = [tuple(map(numbered.__getitem__, fold)) for fold in folds[cut:]]
        terms = terms_in(parts)
    with lowering.nest(rows, shared=shared) as row:
        finish(row, _folded(lowering, folds, dtype, lambda position: terms(row, position), ZERO))


def _length(folds: Sequence[Fold]) -> int:
    return prod(stride.extent for fold in folds for stride in fold)


def _position(strides: Sequence[Stride], counters: Sequence[Value]) -> Value:
    return values.total(values.multiply(x, integer(stride.scale)) for x, stride in zip(counters, strides, strict=True))


def _folded(
    lowering: Lowering, folds: Sequence[Fold], dtype: ir.DType, term: Callable[[Value], Value], first: Value
) -> Value:
    if not folds:
        return term(first)
    *inner, strides = folds
    total = lowering.variable("sum", dtype, numbers.number(0, dtype))
    with lowering.nest([integer(stride.extent) for stride in strides], shared=False) as counters:
        part = _folded(lowering, inner, dtype, term, values.add(first, _position(strides, counters)))
        lowering.emit(flat.Assign(total, add(total, part, dtype)))
    return total


def scan_row(
    lowering: Lowering, length: Value, is_reversed: bool, dtype: ir.DType, term: Callable[[Value], Value],
    store: Callable[[Value, Value], None],
) -> None:  # fmt: skip
    """As a warp does it: a Hillis-Steele scan of each 32 terms, to which the total of the earlier ones is added."""
    warp, last = integer(WARP), integer(WARP - 1)
    lanes, zero = lowering.scratch("lanes", dtype, (warp,)), numbers.number(0, dtype)
    segments, carry = lowering.bind("segments", values.ceildiv(length, warp)), lowering.variable("carry", dtype, zero)

    def held(lane: Value) -> Value:
        return values.read(values.cell(lanes, lane))

    with lowering.loop(segments, "segment") as segment:

        def position(lane: Value) -> Value:
            forward = values.add(values.multiply(segment, warp), lane)
            backward = values.subtract(values.subtract(values.multiply(segments, warp), ONE), forward)
            return lowering.bind("position", backward if is_reversed else forward)

        with lowering.loop(warp, "lane") as lane:
            lowering.emit(flat.Write(values.cell(lanes, lane), zero))
            with lowering.when(values.within(here := position(lane), length)):
                lowering.emit(flat.Write(values.cell(lanes, lane), term(here)))
        with lowering.loop(integer(WARP.bit_length() - 1), "step") as step:
            distance = lowering.bind("distance", values.shift_left(ONE, step))
            with lowering.loop(values.subtract(warp, distance), "lane") as countdown:
                lane = values.subtract(last, countdown)
                total = add(held(lane), held(values.subtract(lane, distance)), dtype)
                lowering.emit(flat.Write(values.cell(lanes, lane), total))
        with lowering.loop(warp, "lane") as lane, lowering.when(values.within(here := position(lane), length)):
            store(here, add(held(lane), carry, dtype))
        lowering.emit(flat.Assign(carry, add(held(last), carry, dtype)))
