"""A register-tiled GEMM: each thread keeps a patch of the accumulator in registers."""

from __future__ import annotations

from itertools import product

from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import (
    Allocate,
    Assign,
    Body,
    Element,
    Loop,
    ParallelFor,
    Space,
    Stmt,
    Storage,
    TileGemm,
    Type,
    Value,
    Write,
)
from minitir.codegen.flat.traversal import substitute
from minitir.codegen.flat.values import ZERO, cell, read
from minitir.codegen.lower import numbers
from minitir.ir.dtypes import FLOAT32, FLOAT64, parse_dtype

_LONGEST_SIDE = 8  # Of a patch.
_REGISTERS_FOR_SUMS = 1 << 14  # A quarter of what a block can have.
_LOAD_COST = 4  # Shared memory gives one word in the time of four multiplications.


def register_tiled(gemm: TileGemm, threads: int) -> Body:
    """A patch's rows lie evenly apart, as do its columns, so that neighbouring threads read neighbouring words."""
    (i, j, k), (rows, columns, depth), out = gemm.names, gemm.extents, gemm.out
    precision = gemm.precision
    dtype = FLOAT64 if precision.step else FLOAT32 if values.type_of(out.dtype) is Type.F32 else out.dtype
    height, width = map(
        values.integer, _patch(rows, columns, threads, _REGISTERS_FOR_SUMS // (1 + bool(precision.step)))
    )
    down, across = values.divide(rows, height), values.divide(columns, width)
    top, left = values.counter("top", down), values.counter("left", across)
    row, column = values.counter("row", height), values.counter("column", width)
    sums = Storage("sums", dtype, (height, width), Space.PRIVATE)
    lefts, rights = Storage("lefts", dtype, (height,), Space.PRIVATE), Storage("rights", dtype, (width,), Space.PRIVATE)
    place = {i: values.add(values.multiply(row, down), top), j: values.add(values.multiply(column, across), left)}

    def loaded(element: Element) -> Value:
        return numbers.gemm_operand(gemm, substitute(element, place), dtype)

    def over_patch(statement: Stmt) -> Loop:
        return Loop(row, ZERO, height, (Loop(column, ZERO, width, (statement,)),))

    total = cell(sums, row, column)
    term = numbers.operate("*", read(cell(lefts, row)), read(cell(rights, column)), dtype)
    step = (
        Loop(row, ZERO, height, (Write(cell(lefts, row), loaded(gemm.left)),)),
        Loop(column, ZERO, width, (Write(cell(rights, column), loaded(gemm.right)),)),
        over_patch(Write(total, numbers.exact(numbers.operate("+", read(total), term, dtype), dtype))),
    )
    whole_depth = Loop(k, ZERO, depth, step)
    if precision.step and (accumulator := parse_dtype(precision.accumulator)):
        size = values.integer(precision.step)
        number, offset = values.counter("step", values.divide(depth, size)), values.counter("offset", size)
        terms = Loop(offset, ZERO, size, (Assign(k, values.add(values.multiply(number, size), offset)), *step))
        rounded = numbers.convert(numbers.convert(read(total), dtype, accumulator), accumulator, dtype)
        whole_depth = Loop(number, ZERO, values.divide(depth, size), (terms, over_patch(Write(total, rounded))))
    before, target, after = _staged(gemm)
    body = (
        *(Allocate(each, each.shape) for each in (sums, lefts, rights)),
        over_patch(Write(total, numbers.convert(read(substitute(out, place)), out.dtype, dtype))),
        whole_depth,
        over_patch(Write(substitute(target, place), numbers.convert(read(total), dtype, out.dtype))),
    )
    return (*before, ParallelFor((top, left), (down, across), body, is_disjoint=True), *after)


def _patch(rows: Value, columns: Value, threads: int, most_sums: int) -> tuple[int, int]:
    """The height and width that keep the busiest thread busy for the shortest time. They divide the tile's."""
    sizes = [values.constant(extent) or 1 for extent in (rows, columns)]
    sides = ([side for side in range(1, _LONGEST_SIDE + 1) if size % side == 0] for size in sizes)

    def cost(patch: tuple[int, ...]) -> tuple[int, int]:
        height, width = patch
        rounds = -(-sizes[0] * sizes[1] // (height * width * threads))
        return rounds * (height * width + _LOAD_COST * (height + width)), width

    height, width = min((x for x in product(*sides) if x[0] * x[1] * threads <= most_sums), key=cost)
    return height, width


def _staged(gemm: TileGemm) -> tuple[Body, Element, Body]:
    """Where the sums go, with what comes before and after. An operand must not change while other threads read it."""
    out, names, extents = gemm.out, gemm.names[:2], gemm.extents[:2]
    if out.storage not in (gemm.left.storage, gemm.right.storage):
        return (), out, ()
    result = Storage(f"{out.storage.name}_result", out.dtype, extents, Space.SHARED)
    copy = ParallelFor(names, extents, (Write(out, read(cell(result, *names))),), is_disjoint=True)
    return (Allocate(result, result.shape),), cell(result, *names), (copy,)
