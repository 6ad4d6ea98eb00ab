"""Sums of floats in a given order, since each order rounds differently."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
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
    """Hands the sum of each row to `finish`. The first fold makes partial sums, which the others add up in place."""
    own, later = folds[0], [stride for fold in folds[1:] for stride in fold if stride.extent > 1]
    count, threads = integer(prod(stride.extent for stride in later)), lowering.context.threads

    def partial_sum(row: Row, part: Value) -> Value:
        first = _position(later, values.unravel(part, _extents(later))) if later else ZERO
        first, total = lowering.bind("first", first), lowering.variable("sum", dtype, numbers.number(0, dtype))
        with lowering.nest(_extents(own), shared=False) as counters:
            term = terms(row, values.add(first, _position(own, counters)))
            lowering.emit(flat.Assign(total, add(total, term, dtype)))
        return total

    parts = None
    if later and shared and threads and values.product((*rows, count)).high <= 2 * threads.count.low:
        parts = lowering.scratch("parts", dtype, (*rows, count), Space.SHARED)  # Most threads would be idle otherwise.
        with lowering.nest(parts.shape) as (*row, part):
            lowering.emit(flat.Write(values.cell(parts, *row, part), partial_sum(row, part)))
    with lowering.nest(rows, shared=shared) as row:
        if not later:
            finish(row, partial_sum(row, ZERO))
        elif parts:
            finish(row, _in_place(lowering, partial(values.cell, parts, *row), later, dtype))
        else:
            private = lowering.scratch("parts", dtype, (count,))
            with lowering.loop(count, "part") as part:
                lowering.emit(flat.Write(values.cell(private, part), partial_sum(row, part)))
            finish(row, _in_place(lowering, partial(values.cell, private), later, dtype))


def _extents(strides: Sequence[Stride]) -> list[Value]:
    return [integer(stride.extent) for stride in strides]


def _position(strides: Sequence[Stride], counters: Sequence[Value]) -> Value:
    return values.total(values.multiply(x, integer(stride.scale)) for x, stride in zip(counters, strides, strict=True))


def _in_place(
    lowering: Lowering, part: Callable[[Value], flat.Element], strides: Sequence[Stride], dtype: ir.DType
) -> Value:
    """Each stride sums the most significant digit of the parts' numbers away. Those of a butterfly share one loop."""
    left = prod(stride.extent for stride in strides)
    for extent, alike in groupby(stride.extent for stride in strides):
        repeats = len(list(alike))
        for steps in [repeats] if extent == 2 else [1] * repeats:
            with lowering.loop(integer(steps), "step") as step:
                size = lowering.bind("size", values.shift_right(integer(left // extent), step))
                with lowering.loop(integer(extent - 1), "k") as k, lowering.loop(size, "part") as kept:
                    other = part(values.add(values.multiply(values.add(k, ONE), size), kept))
                    lowering.emit(flat.Write(part(kept), add(values.read(part(kept)), values.read(other), dtype)))
            left //= extent**steps
    return values.read(part(ZERO))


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
