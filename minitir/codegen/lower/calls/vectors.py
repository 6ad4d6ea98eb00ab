"""Building vectors, taking them apart, and reading bits as another type."""

from __future__ import annotations

from collections.abc import Sequence

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.layout import bits_of
from minitir.codegen.flat.nodes import Value
from minitir.codegen.flat.values import ZERO, integer
from minitir.codegen.lower import expressions, numbers, pointers
from minitir.codegen.lower.calls.registry import Invocation, lowers


@lowers("ramp Ramp")
def _ramp(at: Invocation) -> Value:
    base, stride = at.operand("base", at.dtype), at.operand("stride", at.dtype)
    step = numbers.operate("*", numbers.convert(at.lane, ir.dtypes.INT32, at.dtype), stride, at.dtype)
    return numbers.exact(numbers.operate("+", base, step, at.dtype), at.dtype)


@lowers("broadcast Broadcast")
def _broadcast(at: Invocation) -> Value:
    return at.operand("value")


@lowers("vectorlow vectorhigh")
def _half(at: Invocation) -> Value:
    first = integer(at.call.dtype.lanes if at.name == "vectorhigh" else 0)
    return at.lowering.value(at.argument("vec"), lane=values.add(at.lane, first))


def _lane_of(at: Invocation, vectors: Sequence[ir.Argument], lane: Value) -> Value:
    """One lane of several vectors, set end to end."""
    first, count = vectors[0], integer(expressions.as_expr(vectors[0]).dtype.lanes)
    if len(vectors) == 1:
        return at.lowering.value(first, at.dtype, values.minimum(values.maximum(lane, ZERO), integer(count.low - 1)))
    return expressions.lazily(
        at.lowering,
        values.compare("<", lane, count),
        lambda: _lane_of(at, [first], lane),
        lambda: _lane_of(at, vectors[1:], values.subtract(lane, count)),
    )


@lowers("vectorcombine")
def _combine(at: Invocation) -> Value:
    return _lane_of(at, [at.argument("vec1"), at.argument("vec2")], at.lane)


@lowers("extract_lane")
def _extract(at: Invocation) -> Value:
    return _lane_of(at, [at.argument("vector")], at.lowering.bind("lane", at.lowering.index(at.argument("lane"))))


@lowers("Shuffle")
def _shuffle(at: Invocation) -> Value:
    chosen = ZERO
    for position, index in enumerate(at.rest("indices")):
        chosen = values.select(values.compare("==", at.lane, integer(position)), at.lowering.index(index), chosen)
    return _lane_of(at, at.rest("vectors"), at.lowering.bind("lane", chosen))


@lowers("get_active_lane_mask")
def _active_lanes(at: Invocation) -> Value:
    base, limit = (at.lowering.index(at.argument(name)) for name in ("base", "limit"))
    return values.compare("<", values.add(base, at.lane), limit)


@lowers("reinterpret")
def _reinterpret(at: Invocation) -> Value:
    given = next((each for each in at.given.values() if isinstance(each, ir.Expr | ir.Region)), None)
    source, lanes = expressions.type_of(given), expressions.as_expr(given).dtype.lanes
    if bits_of(source) * lanes != bits_of(at.dtype) * at.call.dtype.lanes:
        at.refuse(f"cannot turn `{expressions.as_expr(given).dtype}` into `{at.call.dtype}`, which has another size")
    if lanes == at.call.dtype.lanes:
        with at.lowering.where(is_indexing=False):
            return numbers.from_bits(numbers.to_bits(at.lowering.value(given, lane=at.lane), source), at.dtype)
    held = expressions.materialized(at.lowering, given, "bits")
    return values.read(flat.Element(held, (at.lane,), at.dtype, is_flat=True))


@lowers("Buffer.vload BufferLoad")
def _vector_load(at: Invocation) -> Value:
    """A lane that the predicate leaves out is not read, and is 0."""
    whole, begin = at.argument("self", "buffer"), at.argument("begin", "indices")
    if not isinstance(whole, ir.Region):
        at.refuse("needs a buffer")
    indices = tuple(map(expressions.as_expr, begin if isinstance(begin, tuple) else (begin,)))

    def read() -> Value:
        if (load := ir.build.load(whole.buffer, indices, at.call.span)).dtype == at.call.dtype:
            return at.lowering.value(load, lane=at.lane)
        start = pointers.pointer(at.lowering, ir.Region(whole.buffer, indices, span=at.call.span))
        return values.read(start.to(at.dtype).element(at.lowering.checked, at.call.span, at.lane))

    predicate = at.optional("predicate")
    is_active = values.TRUE if predicate is None else at.lowering.condition(predicate, at.lane)
    return expressions.lazily(at.lowering, is_active, read, lambda: numbers.number(0, at.dtype))


@lowers("__ldg")
def _cached_load(at: Invocation) -> Value:
    given, index = at.argument("load_or_buf"), at.optional("index")
    if isinstance(given, ir.Region) and index is not None:
        indices = tuple(map(expressions.as_expr, index if isinstance(index, tuple) else (index,)))
        given = ir.build.load(given.buffer, indices, at.call.span)
    return at.lowering.value(given, lane=at.lane)
