"""GEMMs and dot products."""

from __future__ import annotations

from collections.abc import Sequence

from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Element, Value
from minitir.codegen.flat.traversal import substitute
from minitir.codegen.flat.values import ONE, ZERO
from minitir.codegen.lower import expressions, memory, numbers, pointers, regions
from minitir.codegen.lower.calls import barriers, tiles
from minitir.codegen.lower.calls.registry import Invocation, lowers, lowers_tile_op
from minitir.codegen.lower.regions import TileView
from minitir.intrinsics.tile_ops import Gemm
from minitir.ir.dtypes import INT8, INT32
from minitir.model.precision import gemm_precision

_BYTES = tuple(map(values.integer, range(4)))  # Of a word.


def _matrix(at: Invocation, tile: TileView) -> tuple[Value, Value]:
    if len(tile.extents) < 2 or any(extent != ONE for extent in tile.extents[:-2]):
        at.refuse(f"needs a matrix, which this part of `{tile.buffer.name}` is not")
    return tile.extents[-2], tile.extents[-1]


def _entry(at: Invocation, tile: TileView, *position: Value, known_inside: bool = True) -> Element:
    return tile.at(at.lowering, [*[ZERO] * (len(tile.extents) - 2), *position], "reaches", known_inside)


def _require_inside(at: Invocation, tile: TileView) -> None:
    """The GEMM has no bounds checks, so two opposite corners are checked first."""
    rows, columns = _matrix(at, tile)
    for corner in ((ZERO, ZERO), (values.subtract(rows, ONE), values.subtract(columns, ONE))):
        memory.require_inside(at.lowering, _entry(at, tile, *corner, known_inside=False))


@lowers_tile_op(Gemm)
def _gemm(at: Invocation, gemm: Gemm) -> None:
    lowering = at.lowering
    if gemm.is_sparse or gemm.is_scaled:
        at.refuse("cannot run: minitir has no implementation of it")
    if gemm.transposes_a is None or gemm.transposes_b is None:
        at.refuse("needs constants for `transpose_A` and `transpose_B`")
    if gemm.blocks != 1:
        at.refuse("cannot run across the two blocks of a cluster")
    left, right, out = regions.tiles(lowering, at.call, gemm.a, gemm.b, gemm.c)
    if any(tile.is_private for tile in (left, right, out)) and at.on_gpu:
        at.refuse("cannot run on a thread's own memory")
    flip_left, flip_right = (-1 if flips else 1 for flips in (gemm.transposes_a, gemm.transposes_b))
    (rows, depth), (other_depth, columns) = _matrix(at, left)[::flip_left], _matrix(at, right)[::flip_right]
    _require_equal(at, "the depths of the factors", depth, other_depth)
    for word, ours, theirs in zip(("rows", "columns"), (rows, columns), _matrix(at, out), strict=True):
        _require_equal(at, f"the {word} of the product and of `{out.buffer.name}`", ours, theirs)
    if out.dtype.is_float != left.dtype.is_float or out.dtype.is_float != right.dtype.is_float:
        at.refuse("cannot multiply integers and floats together")
    for tile in (left, right, out):
        _require_inside(at, tile)
    if (clear := at.optional("clear_accum")) is not None:
        with lowering.when(lowering.agreed("clears", lowering.condition(clear), at.call.span)):
            tiles.fill(lowering, out, numbers.number(0, out.dtype))
    i, j, k = values.counter("i", rows), values.counter("j", columns), values.counter("k", depth)
    entries = _entry(at, out, i, j), _entry(at, left, *(i, k)[::flip_left]), _entry(at, right, *(k, j)[::flip_right])
    unchecked = (flat.Element(e.storage, e.indices, e.dtype, e.is_flat, span=e.span) for e in entries)
    precision = gemm_precision(lowering.arithmetic, left.dtype, out.dtype, values.constant(depth))
    made = flat.TileGemm((i, j, k), (rows, columns, depth), precision, *unchecked)
    is_in_place = out.place.storage in (left.place.storage, right.place.storage)
    lowering.emit(_as_fma_chains(made) if precision.accumulator == "float64" and not is_in_place else made)
    if (barrier := at.optional("mbar")) is not None:
        barriers.arrive_once(at, barrier)


def _as_fma_chains(gemm: flat.TileGemm) -> flat.ParallelFor:
    """No wider type holds the products of `float64`s, so each step is summed by FMAs, and then accumulated."""
    (*names, k), (*extents, depth), dtype = gemm.names, gemm.extents, gemm.out.dtype
    size = values.integer(gemm.precision.step)
    step, total = values.counter("step", values.divide(depth, size)), values.zero_of(flat.Type.F64)
    for offset in range(gemm.precision.step):
        position = {k: values.add(values.multiply(step, size), values.integer(offset))}
        operands = (numbers.gemm_operand(gemm, substitute(each, position), dtype) for each in (gemm.left, gemm.right))
        total = values.libm("fma", *operands, total)
    update = flat.Write(gemm.out, numbers.operate("+", values.read(gemm.out), total, dtype))
    steps = flat.Loop(step, ZERO, values.divide(depth, size), (update,))
    return flat.ParallelFor(tuple(names), tuple(extents), (steps,), is_disjoint=True)


def _require_equal(at: Invocation, what: str, ours: Value, theirs: Value) -> None:
    def explain(a: int, b: int) -> flat.FaultText:
        return flat.FaultText(
            "gemm-shape-mismatch", f"{what} differ: {a} and {b}", "check the shapes and `transpose_*`"
        )

    differ = values.FALSE if ours == theirs else values.compare("!=", ours, theirs)
    if differ == values.TRUE:
        at.refuse(f"has no meaning here: {explain(ours.low, theirs.low).message}")
    at.lowering.fail_if(differ, at.call.span, explain, ours, theirs)


@lowers("dp4a")
def _dot_of_bytes(at: Invocation) -> Value | None:
    """TVM's takes values, and TileLang's addresses. Both read the bytes as signed, whatever their type."""
    if "vec1" in at.given:
        return _dot(at.operand("acc", INT32), _bytes_of(at, "vec1"), _bytes_of(at, "vec2"))
    lowering, span = at.lowering, at.call.span
    left, right, out = (pointers.pointer(lowering, at.argument(name)) for name in "ABC")
    factors = (
        [values.read(side.to(INT8).element(lowering.checked, span, n)) for n in _BYTES] for side in (left, right)
    )
    total = out.to(INT32).element(lowering.checked, span)
    lowering.emit(flat.Write(total, _dot(values.read(total), *factors)))
    return None


def _bytes_of(at: Invocation, name: str) -> list[Value]:
    given = expressions.as_expr(at.argument(name))
    if not given.dtype.is_integer or given.dtype.bits * given.dtype.lanes != INT32.bits:
        at.refuse(f"needs four bytes as `{name}`, not a `{given.dtype}`")
    held = expressions.materialized(at.lowering, given, name)
    return [values.read(Element(held, (position,), INT8, is_flat=True)) for position in _BYTES]


def _dot(start: Value, left: Sequence[Value], right: Sequence[Value]) -> Value:
    return values.wrap(values.total([start, *map(values.multiply, left, right)]), INT32)
