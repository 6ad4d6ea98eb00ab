"""A tile product becomes one call of a vector kernel where it is in floats, and loops otherwise."""

from __future__ import annotations

from minitir.codegen.cpu.nodes import GemmCall
from minitir.codegen.flat import values
from minitir.codegen.flat.footprints import Scope
from minitir.codegen.flat.layout import Layout, offset_of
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
from minitir.codegen.flat.values import ONE, ZERO
from minitir.codegen.lower import numbers
from minitir.ir.dtypes import FLOAT32

_Axes = dict[Name, Value]  # The row and the column of a matrix, with their extents.


def expanded(body: Body, layout: Layout, sanitize: bool) -> Body:
    def change(node: Node) -> Node | Body:
        if not isinstance(node, TileGemm):
            return node
        is_single = all(values.type_of(each.dtype) is Type.F32 for each in (node.out, node.left, node.right))
        is_static = all((values.constant(extent) or 0) > 0 for extent in node.extents)
        return _vectorized(node, layout, sanitize) if is_single and is_static else _in_loops(node)

    return rewrite(body, change)


def _in_loops(product: TileGemm) -> Body:
    (i, j, k), (rows, columns, depth), out = product.names, product.extents, product.out
    left, right = (numbers.convert(values.read(x), x.dtype, out.dtype) for x in (product.left, product.right))
    total = numbers.operate("+", values.read(out), numbers.operate("*", left, right, out.dtype), out.dtype)
    row = Loop(j, ZERO, columns, (Write(out, numbers.exact(total, out.dtype)),))
    return (ParallelFor((i,), (rows,), (Loop(k, ZERO, depth, (row,)),), is_disjoint=True),)


def _over(axes: _Axes, statement: Stmt) -> ParallelFor:
    fresh = {name: values.counter(name.text, extent) for name, extent in axes.items()}
    return ParallelFor(tuple(fresh.values()), tuple(axes.values()), substitute((statement,), fresh), is_disjoint=True)


def _strides(element: Element, axes: _Axes) -> list[Value] | None:
    (window,) = Scope(()).windows([Element(element.storage, (offset_of(element),), element.dtype)])
    if window is None or any(name not in window.terms and name.high > 0 for name in axes):
        return None
    return [values.integer(window.terms.get(name, 1)) for name in axes]


def _vectorized(product: TileGemm, layout: Layout, sanitize: bool) -> Body:
    i, j, k = product.names
    extent = dict(zip(product.names, product.extents, strict=True))
    before: list[Stmt] = []
    after: list[Stmt] = []
    corners, strides = [], []
    for element, names in ((product.out, (i, j)), (product.left, (i, k)), (product.right, (k, j))):
        axes = {name: extent[name] for name in names}
        steps = _strides(element, axes)
        is_out, is_left = element is product.out, element is product.left
        is_usable = layout.unit(element.storage, element.dtype) == "float32" == layout.unit(element.storage)
        if is_out:  # It is rounded afterwards, and must not change while the factors are read.
            is_usable &= element.dtype == FLOAT32 and element.storage not in (
                product.left.storage,
                product.right.storage,
            )
        if steps is None or not is_usable or not (is_left or steps[1] == ONE):
            packed = Storage(f"{element.storage.name}_packed", FLOAT32, tuple(axes.values()), Space.SHARED)
            entry = values.cell(packed, *names)
            before += [Allocate(packed, packed.shape), _over(axes, Write(entry, values.read(element)))]
            if is_out:
                after.append(_over(axes, Write(element, numbers.rounded(values.read(entry), element.dtype))))
            element, steps = entry, [packed.shape[1], ONE]
        elif sanitize:
            before.append(_over(axes, Assign(Name(Type.F32, "seen"), values.read(element))))
        corners.append(substitute(element, dict.fromkeys(product.names, ZERO)))
        strides += steps if is_left else steps[:1]
    rows, columns, depth = (each.low for each in product.extents)
    return (*before, GemmCall((rows, columns, depth), corners[0], corners[1], corners[2], tuple(strides)), *after)
