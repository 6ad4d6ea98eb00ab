"""A GEMM of floats becomes a call of the vector microkernel, and any other becomes loops."""

from __future__ import annotations

from minitir.codegen.cpu.nodes import GemmCall
from minitir.codegen.flat import values
from minitir.codegen.flat.footprints import Footprints
from minitir.codegen.flat.layout import MemoryLayout, offset_of
from minitir.codegen.flat.nodes import (
    Allocate,
    Assign,
    Body,
    Element,
    Loop,
    Name,
    Node,
    ParallelFor,
    Space,
    Stmt,
    Storage,
    TileGemm,
    Type,
    Value,
    Write,
)
from minitir.codegen.flat.traversal import rewrite, substitute
from minitir.codegen.flat.values import ZERO
from minitir.codegen.lower import numbers
from minitir.ir import DType
from minitir.ir.dtypes import FLOAT32, FLOAT64

_Axes = dict[Name, Value]  # The row and the column of a matrix, with their extents.


def expanded(body: Body, layout: MemoryLayout, sanitize: bool) -> Body:
    def change(node: Node) -> Node | Body:
        if not isinstance(node, TileGemm):
            return node
        is_single = all(values.type_of(each.dtype) is Type.F32 for each in (node.out, node.left, node.right))
        is_static = all((values.constant(extent) or 0) > 0 for extent in node.extents)
        return _vectorized(node, layout, sanitize) if is_single and is_static else _in_loops(node)

    return rewrite(body, change)


def _in_loops(gemm: TileGemm) -> Body:
    (i, j, k), (rows, columns, depth), out = gemm.names, gemm.extents, gemm.out
    left, right = (numbers.gemm_operand(gemm, x, out.dtype) for x in (gemm.left, gemm.right))
    total = numbers.operate("+", values.read(out), numbers.operate("*", left, right, out.dtype), out.dtype)
    row = Loop(j, ZERO, columns, (Write(out, numbers.exact(total, out.dtype)),))
    return (ParallelFor((i,), (rows,), (Loop(k, ZERO, depth, (row,)),), is_disjoint=True),)


def _over(axes: _Axes, statement: Stmt) -> ParallelFor:
    fresh = {name: values.counter(name.text, extent) for name, extent in axes.items()}
    return ParallelFor(tuple(fresh.values()), tuple(axes.values()), substitute((statement,), fresh), is_disjoint=True)


def _row_stride(out: Element, axes: _Axes) -> Value | None:
    """None unless the elements of a row are adjacent."""
    (footprint,) = Footprints(()).footprints([Element(out.storage, (offset_of(out),), out.dtype)])
    if footprint is None or any(name not in footprint.terms and name.high > 0 for name in axes):
        return None
    row, column = (footprint.terms.get(name, 1) for name in axes)
    return values.integer(row) if column == 1 else None


def _vectorized(gemm: TileGemm, layout: MemoryLayout, sanitize: bool) -> Body:
    """The operands are packed first, in `float64` if each step of the sum has to be exact."""
    (i, j, k), out, precision = gemm.names, gemm.out, gemm.precision
    extent = dict(zip(gemm.names, gemm.extents, strict=True))
    before: list[Stmt] = []
    after: list[Stmt] = []

    def packed(name: str, dtype: DType, value: Value, *names: Name) -> Element:
        storage = Storage(f"{name}_packed", dtype, tuple(map(extent.__getitem__, names)), Space.SHARED)
        entry = values.cell(storage, *names)
        before.extend((Allocate(storage, storage.shape), _over({x: extent[x] for x in names}, Write(entry, value))))
        return entry

    dtype = FLOAT64 if precision.step else FLOAT32
    left = packed("left", dtype, numbers.gemm_operand(gemm, gemm.left, dtype), i, k)
    right = packed("right", dtype, numbers.gemm_operand(gemm, gemm.right, dtype), k, j)
    axes = {i: extent[i], j: extent[j]}
    stride = _row_stride(out, axes)
    is_single = layout.unit(out.storage, out.dtype) == "float32" == layout.unit(out.storage)
    if stride is None or not is_single or out.dtype.element != precision.accumulator:
        out, stride = packed(out.storage.name, FLOAT32, values.read(out), i, j), extent[j]
        after.append(_over(axes, Write(gemm.out, numbers.rounded(values.read(out), gemm.out.dtype))))
    elif sanitize:
        before.append(_over(axes, Assign(Name(Type.F32, "seen"), values.read(out))))
    out, left, right = substitute((out, left, right), dict.fromkeys(gemm.names, ZERO))
    rows, columns, depth = (each.low for each in gemm.extents)
    return (*before, GemmCall((rows, columns, depth), precision, out, left, right, stride), *after)
