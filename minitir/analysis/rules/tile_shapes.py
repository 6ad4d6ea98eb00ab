"""Tile operands whose shapes disagree."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from minitir.analysis.facts import Facts
from minitir.analysis.registry import rule
from minitir.arith.terms import Term, as_term
from minitir.diagnostics.findings import Finding, Severity
from minitir.diagnostics.phrases import counted
from minitir.intrinsics.operands import truth
from minitir.ir import Table
from minitir.ir.build import integer_value
from minitir.model.accesses import COPIES, shape_of
from minitir.model.tiles import GEMMS, REDUCTIONS, SCANS, SPARSE_GEMMS, Tile, TileCall, tile_calls

_ONE = as_term(1)
# A size that two operands of a product share: its name, its value in both, and the axes that it comes from.
_Pair = tuple[str, Term, Term, tuple[Tile, int], tuple[Tile, int]]


def _mismatch(call: TileCall, message: str, help: str, *tiles: Tile) -> Finding:
    labels = {label: None for tile in tiles if tile.indices is None for label in tile.declaration}
    return Finding(call.site.node.span, message, help, tuple(labels))


def _disagree(call: TileCall, left: tuple[Term, ...], right: tuple[Term, ...]) -> bool:
    return len(left) != len(right) or any(map(call.differ, left, right))


@rule("copy-shape-mismatch", Severity.ERROR)
def copy_shape_mismatch(facts: Facts) -> Iterator[Finding]:
    """The two sides of a copy have different shapes.

    TileLang rejects some such copies. In the others it takes the shape of the side that is nearer to the registers and
    ignores where the other side's slice ends, so it reads or overwrites what lies beyond. A slice that is only left
    partly unwritten is a warning. Axes of length 1 do not count, a point stands for the corner of a tile, and a tile
    may hang over the edge of a global tensor.

    Faulty (tilelang==0.1.16):
        @T.prim_func
        def head(A: T.Tensor((256,), "float32"), B: T.Tensor((128,), "float32")):
            with T.Kernel(1, threads=128):
                part = T.alloc_shared((128,), "float32")
                T.copy(A[0:64], part)
                T.copy(part, B)
    Correct (tilelang==0.1.16):
        @T.prim_func
        def head(A: T.Tensor((256,), "float32"), B: T.Tensor((128,), "float32")):
            with T.Kernel(1, threads=128):
                part = T.alloc_shared((128,), "float32")
                T.copy(A[0:128], part)
                T.copy(part, B)
    """
    for call in tile_calls(facts, COPIES | {"T.transpose"}):
        source, target = call.tile("src", "value"), call.tile("dst")
        judge = _transposition if call.op == "T.transpose" else _copy
        with facts.searching("copy-shape-mismatch", call.site.node.span):
            if source and target and (finding := judge(call, source, target)):
                yield finding


def _transposition(call: TileCall, source: Tile, target: Tile) -> Finding | None:
    if min(len(source.shape), len(target.shape)) < 2 or source.is_corner or target.is_corner:
        return None
    if not _disagree(call, source.shape[:-3:-1], target.shape[-2:]):
        return None
    message = f"{source} has the shape {source.dimensions}, so its transpose does not fit {target}, {target.dimensions}"
    return _mismatch(call, message, f"give {target} the shape ({source.length(-1)}, {source.length(-2)})", target)


def _copy(call: TileCall, source: Tile, target: Tile) -> Finding | None:
    if source.is_corner or target.is_corner:
        point, tile = (source, target) if source.is_corner else (target, source)
        if tile.is_corner or len(point.shape) >= len(tile.shape):
            return None
        axes = counted(len(point.shape), "axis", "axes")
        message = f"{point} has {axes}, so it cannot be the corner of a tile of shape {tile.dimensions}"
        return _mismatch(call, message, "write both sides as slices, or give the tile as many axes", tile)

    def unlike(consequence: str = "") -> Finding:
        message = f"{source} has the shape {source.dimensions}, but {target} has {target.dimensions}{consequence}"
        return _mismatch(call, message, "give both sides one shape, or slice the larger one", source, target)

    if source.indices is None and target.indices is None:
        return unlike() if _disagree(call, source.shape, target.shape) else None
    ours, theirs = _long_axes(source), _long_axes(target)
    if not ours and call.op.startswith("T.atomic"):  # One value for every element.
        return None
    if len(ours) != len(theirs):
        larger = source if len(ours) > len(theirs) else target
        surely_long = sum(call.is_less(_ONE, length) for length in larger.shape)
        return unlike() if surely_long > min(len(ours), len(theirs)) else None
    source_leads = _nearness(source) >= _nearness(target)
    for our_axis, their_axis in zip(ours, theirs, strict=True):
        have, room = source.shape[our_axis], target.shape[their_axis]
        if call.is_less(room, have):
            if not source_leads:
                return unlike()
            if not _is_edge(call, target, their_axis):
                return unlike(", so the copy runs past its end")
        elif call.is_less(have, room):
            if not source_leads and not _is_edge(call, source, our_axis):
                return unlike(", so the copy reads past the end of the first")
            if source_leads and target.indices is not None:
                return unlike(", so only a part of it is written")._replace(severity=Severity.WARNING)
        elif have != room:
            break  # One of the two may be 1, and then the later axes pair differently.
    return None


def _long_axes(tile: Tile) -> list[int]:
    return [axis for axis, length in enumerate(tile.shape) if length.value != 1]


def _nearness(tile: Tile) -> int:
    """The side that is nearer to the registers gives a copy its shape."""
    return {"local": 2, "shared": 1}.get(tile.buffer.scope.partition(".")[0], 0)


def _is_edge(call: TileCall, tile: Tile, axis: int) -> bool:
    """Whether the slice ends with a global tensor, where the compiler's guard ends the copy too."""
    size = shape_of(tile.buffer, call.context)[axis]
    return tile.buffer.scope == "global" and call.context.proves(tile.starts[axis] + tile.shape[axis] >= size)


@rule("gemm-shape-mismatch", Severity.ERROR)
def gemm_shape_mismatch(facts: Facts) -> Iterator[Finding]:
    """The operands of a matrix product do not have the shapes (M, K), (K, N) and (M, N).

    The usual cause is a missing or surplus `transpose_A` or `transpose_B`. TileLang 0.1.16 rejects the call; earlier
    releases compare only K, and multiply the wrong elements. It is a warning where the shapes agree only if two
    parameters are equal, while with the other transposition they always do.

    Faulty (tilelang==0.1.16):
        @T.prim_func
        def gram(A: T.Tensor((64, 32), "float16"), G: T.Tensor((64, 64), "float32")):
            with T.Kernel(1, threads=128):
                a = T.alloc_shared((64, 32), "float16")
                g = T.alloc_fragment((64, 64), "float32")
                T.copy(A, a)
                T.gemm(a, a, g, clear_accum=True)
                T.copy(g, G)
    Correct (tilelang==0.1.16):
        @T.prim_func
        def gram(A: T.Tensor((64, 32), "float16"), G: T.Tensor((64, 64), "float32")):
            with T.Kernel(1, threads=128):
                a = T.alloc_shared((64, 32), "float16")
                g = T.alloc_fragment((64, 64), "float32")
                T.copy(A, a)
                T.gemm(a, a, g, transpose_B=True, clear_accum=True)
                T.copy(g, G)
    """
    for call in tile_calls(facts, GEMMS):
        a, b, c = call.tile("A", "A_sparse"), call.tile("B"), call.tile("C")
        if a and b and c and not (a.is_corner or b.is_corner or c.is_corner):
            with facts.searching("gemm-shape-mismatch", call.site.node.span):
                yield from facts.first_shown("gemm-shape-mismatch", _product(call, a, b, c))


def _product(call: TileCall, a: Tile, b: Tile, c: Tile) -> Iterator[Finding]:
    for tile in a, b, c:
        if len(tile.shape) < 2 or any(call.is_less(_ONE, length) for length in tile.shape[:-2]):
            message = f"`{call.op}` needs a matrix, but {tile} has the shape {tile.dimensions}"
            yield _mismatch(call, message, "pass two axes, and one index on each axis before them", tile)
            return
    flip_a, flip_b = truth(call.given.get("transpose_A")), truth(call.given.get("transpose_B"))
    if flip_a is None or flip_b is None:
        return
    cures = (
        (f"pass `transpose_B={not flip_b}`", flip_a, not flip_b),
        (f"pass `transpose_A={not flip_a}`", not flip_a, flip_b),
    )
    fitting = (cure for cure, *flips in cures if all(x == y for _, x, y, _, _ in _pairs(call, a, b, c, *flips)))
    cure, pairs = next(fitting, None), list(_pairs(call, a, b, c, flip_a, flip_b))
    help = cure or "give the operands the shapes (M, K), (K, N) and (M, N)"
    for name, message, tiles in _clashes(pairs, call.differ):
        yield _mismatch(call, message, help, *tiles)._replace(subject=name)
    for name, message, tiles in _clashes(pairs, call.may_differ) if cure else ():
        finding = _mismatch(call, f"{message}, so this works only if the two are equal", help, *tiles)
        yield finding._replace(severity=Severity.WARNING, subject=name)


def _pairs(call: TileCall, a: Tile, b: Tile, c: Tile, flip_a: bool, flip_b: bool) -> Iterator[_Pair]:
    rows, depth_a = (-1, -2) if flip_a else (-2, -1)
    depth_b, columns = (-1, -2) if flip_b else (-2, -1)
    kept = 2 if call.op in SPARSE_GEMMS else 1  # A sparse factor stores every other element.
    yield "K", a.shape[depth_a] * kept, b.shape[depth_b], (a, depth_a), (b, depth_b)
    yield "M", a.shape[rows], c.shape[-2], (a, rows), (c, -2)
    if (blocks := _cooperating_blocks(call)) is not None:
        yield "N", b.shape[columns] * blocks, c.shape[-1], (b, columns), (c, -1)


def _clashes(pairs: list[_Pair], differ: Callable[[Term, Term], bool]) -> Iterator[tuple[str, str, list[Tile]]]:
    for name, left, right, (first, first_axis), (second, second_axis) in pairs:
        if differ(left, right):
            doubled = "" if left == first.shape[first_axis] else "twice "
            message = (
                f"{name} is {doubled}{first.length(first_axis)} in {first}, of shape {first.dimensions},"
                f" but {second.length(second_axis)} in {second}, of shape {second.dimensions}"
            )
            yield name, message, [first, second]


def _cooperating_blocks(call: TileCall) -> int | None:
    """With `use_2cta`, each of two blocks holds half the columns of B."""
    annotations = call.given.get("annotations")
    if annotations is not None and not isinstance(annotations, Table):
        return None
    flags = {
        truth(call.given.get("use_2cta")),
        truth(dict(annotations.items).get("use_2cta")) if annotations else False,
    }
    return 2 if True in flags else None if None in flags else 1


@rule("reduce-shape-mismatch", Severity.ERROR)
def reduce_shape_mismatch(facts: Facts) -> Iterator[Finding]:
    """The output of a reduction or a scan does not have the shape that its input and `dim` give.

    A reduction drops the axis `dim`, or leaves it with length 1; a scan keeps the shape. TileLang rejects all else.

    Faulty (tilelang==0.1.16):
        @T.prim_func
        def row_sums(A: T.Tensor((32, 128), "float32"), S: T.Tensor((32,), "float32")):
            with T.Kernel(1, threads=128):
                a = T.alloc_fragment((32, 128), "float32")
                s = T.alloc_fragment((32,), "float32")
                T.copy(A, a)
                T.reduce_sum(a, s, dim=0)
                T.copy(s, S)
    Correct (tilelang==0.1.16):
        @T.prim_func
        def row_sums(A: T.Tensor((32, 128), "float32"), S: T.Tensor((32,), "float32")):
            with T.Kernel(1, threads=128):
                a = T.alloc_fragment((32, 128), "float32")
                s = T.alloc_fragment((32,), "float32")
                T.copy(A, a)
                T.reduce_sum(a, s, dim=1)
                T.copy(s, S)
    """
    for call in tile_calls(facts, REDUCTIONS | SCANS):
        source, target = call.tile("buffer", "src"), call.tile("out", "dst")
        with facts.searching("reduce-shape-mismatch", call.site.node.span):
            if source and not source.is_corner and (finding := _reduction(call, source, target)):
                yield finding


def _reduction(call: TileCall, source: Tile, target: Tile | None) -> Finding | None:
    dim, rank = integer_value(call.given.get("dim")), len(source.shape)
    if dim is not None and not -rank <= dim < rank:
        message = f"`dim` is {dim}, but {source} has {counted(rank, 'axis', 'axes')}"
        return _mismatch(call, message, f"pass a `dim` from 0 to {rank - 1}", source)
    if target is None or target.is_corner:
        return None
    if call.op in SCANS:
        if not _disagree(call, source.shape, target.shape):
            return None
        message = f"`{call.op}` keeps the shape {source.dimensions} of {source}, but {target} has {target.dimensions}"
        return _mismatch(call, message, f"give {target} the shape {source.dimensions}", target)

    def results(axis: int) -> list[tuple[Term, ...]]:
        return [(*source.shape[:axis], *kept, *source.shape[axis + 1 :]) for kept in ((), (_ONE,))]

    if dim is None or not all(_disagree(call, shape, target.shape) for shape in results(dim % rank)):
        return None
    wanted = f"({', '.join(source.length(axis) for axis in range(rank) if axis != dim % rank) or 1})"
    message = (
        f"reducing axis {dim % rank} of {source}, of shape {source.dimensions}, leaves {wanted},"
        f" but {target} has the shape {target.dimensions}"
    )
    cures = (f"pass `dim={axis}`" for axis in range(rank) if target.shape in results(axis))
    return _mismatch(call, message, next(cures, f"give {target} the shape {wanted}"), target)
