"""Turns the statements that share some fragments into the layouts that they pin and the constraints that they set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from minitir import ir
from minitir.arith.context import Context
from minitir.arith.terms import FALSE, Comparison, Valuation, as_term
from minitir.intrinsics import arguments
from minitir.intrinsics.tile_ops import Copy, Fill, Gemm, Reduce, Scan, Transpose
from minitir.ir.build import binary, const
from minitir.ir.dtypes import INT32
from minitir.model.kernel import Model
from minitir.model.layouts import gemm
from minitir.model.layouts.constraints import Constraint, Finalization, Nest, Reduction
from minitir.model.layouts.digits import NotModelled
from minitir.model.layouts.layout import Layout, replicated
from minitir.model.layouts.nests import constant, parallel_nest, read_nest, shape_of, written_layout
from minitir.model.layouts.statements import Statement, UseKind, is_laid_out
from minitir.model.participants import Uniformity
from minitir.model.places import Level
from minitir.model.scopes import DYNAMIC_SHARED
from minitir.model.sites import Site
from minitir.model.tiles import Tile, TileCall, source_leads
from minitir.targets.architectures import WARP

_POLICIES: tuple[gemm.Policy, ...] = ("Square", "FullRow", "FullCol")


def threads_at(model: Model, site: Site[ir.Node]) -> range:
    """The values of `threadIdx.x` among which TileLang distributes the statement."""
    place = model.flow.place_of(site)
    axes = [axis for axis in place.axes if axis.level is Level.THREAD]
    if not axes or any(axis.extent.value != 1 for axis in axes[1:]) or any(site.inside(ir.Scope)):
        raise NotModelled("the threads that take part are not a range of `threadIdx.x`")
    threads, number = range(constant(axes[0].extent)), place.context.term(axes[0].var)
    is_divergent = any(model.get(Uniformity).divergent_controls(site))
    for fact in place.context.facts if is_divergent else ():
        if fact.role == "guard" and not number.leaves.isdisjoint(condition := fact.condition.leaves):
            if not isinstance(fact.condition, Comparison) or fact.condition.term.parts.keys() != number.parts.keys():
                raise NotModelled("the threads that take part are not a range of `threadIdx.x`")
            taken = [t for t in threads if fact.condition.holds(Valuation(dict.fromkeys(condition, t)))]
            threads = range(taken[0], taken[-1] + 1) if taken else threads
    return threads


class Problem:
    """All that decides the layouts of some fragments."""

    def __init__(self, model: Model, threads: int) -> None:
        self._model = model
        self._threads = threads
        self.pinned: dict[ir.Buffer, Layout] = {}
        self.views: dict[ir.Buffer, dict[ir.Buffer, tuple[int, ...]]] = {}
        self.constraints: list[Constraint] = []
        self.by_statement: dict[Site[Any], Constraint] = {}  # Of the loops, copies and reductions.

    def add(self, statement: Statement, fragments: Sequence[ir.Buffer]) -> None:
        kind, site = statement
        context = self._model.flow.place_of(site).context
        if any(fact.condition is FALSE for fact in context.facts):
            return
        match kind:
            case UseKind.LOOP:
                self.by_statement[site] = self._nest(site.node, context, dict(site.node.keywords))
            case UseKind.LONE_STORE:
                self._nest(parallel_nest((), (), site.node), context, {})
            case UseKind.OPERATION:
                self._operation(site, context)
            case UseKind.ANNOTATION:
                self._annotation(site.node, fragments, context)
            case UseKind.VIEW:
                self._view(site.node.buffer, context)
            case UseKind.DIRECT:
                self._replicate(fragments, context)
            case UseKind.UNREAD:
                raise NotModelled(f"`{fragments[0].name}` is handed to code whose demands are not modelled")

    def _replicate(self, fragments: Sequence[ir.Buffer], context: Context) -> None:
        for buffer in fragments:
            self.pinned.setdefault(buffer, replicated(shape_of(buffer, context), self._threads))

    def _pin(self, buffer: ir.Buffer, layout: Layout, context: Context) -> None:
        if layout.shape != shape_of(buffer, context):
            raise NotModelled(f"a part of `{buffer.name}` is given a layout")
        if self.pinned.setdefault(buffer, layout) != layout:
            raise NotModelled(f"`{buffer.name}` is given two layouts")

    def _nest(self, loop: ir.For, context: Context, keywords: Mapping[str, ir.Argument]) -> Nest:
        nest = read_nest(loop, context, self._threads, keywords, self._model.bindings.values)
        named = {node.buffer for node in ir.walk(loop) if isinstance(node, ir.Load | ir.Store)}
        if custom := named & self._custom_layouts():
            raise NotModelled(f"`{custom.pop().name}` has a layout that may change the width of vectors")
        self._replicate(
            [buffer for buffer, x in nest.subscripts.items() if x.is_constant or buffer not in named], context
        )
        self.constraints.append(nest)
        return nest

    def _custom_layouts(self) -> set[ir.Buffer]:
        """Of shared buffers. A swizzle keeps each vector of 128 bits together."""
        calls = (site.node for site in self._model.sites(ir.Call) if site.node.op == "T.annotate_layout")
        items = (
            item for call in calls for table in ir.children(call) if isinstance(table, ir.Table) for item in table.items
        )
        return {
            key.buffer
            for key, value in items
            if isinstance(key, ir.Region) and not is_laid_out(key.buffer) and "swizzle" not in str(value)
        }

    def _annotation(self, call: ir.Call, fragments: Sequence[ir.Buffer], context: Context) -> None:
        tables = [each for each in ir.children(call) if isinstance(each, ir.Table)]
        given = {key.buffer: value for table in tables for key, value in table.items if isinstance(key, ir.Region)}
        for buffer in fragments:
            self._pin(buffer, written_layout(given.get(buffer), context), context)

    def _view(self, view: ir.Buffer, context: Context) -> None:
        aliases = self._model.flow.aliases
        group = {buffer: shape_of(buffer, context) for buffer in aliases.sharing(view)}
        if not (view in aliases.of and aliases.of[view].is_flat) or len(set(map(prod, group.values()))) != 1:
            raise NotModelled(f"`{view.name}` is more than another shape for a fragment")
        for buffer in group:
            self.views[buffer] = {other: shape for other, shape in group.items() if other != buffer}

    def _operation(self, site: Site[ir.Call], context: Context) -> None:
        given, effects = arguments(site.node, self._model.function.compiler), self._model.effects[site]
        match operation := effects.operation:
            case Fill() | Transpose() | Copy(is_atomic=True):
                pass  # They take any layout.
            case Copy(is_async=False, is_remote=False):
                source, target = _tiles(TileCall(site, operation, context), operation.source, operation.target)
                self._copy(_spanning(source, target), _spanning(target, source), context, given)
                self.by_statement[site] = self.constraints[-1]
            case Gemm(instruction=None, is_sparse=False, is_scaled=False) if site.node.op == "T.gemm":
                self._gemm(TileCall(site, operation, context))
            case Reduce():
                self._reduce(TileCall(site, operation, context))
            case Scan():
                source, target = _tiles(TileCall(site, operation, context), operation.source, operation.target)
                self._copy(source, staged := _temporary(source, DYNAMIC_SHARED), context, {})
                self._copy(staged, target, context, {})
            case None if site.node.op == "T.finalize_reducer":
                self._finalize([each.buffer for each in effects.writes if each.buffer], context)
            case _ if site.node.op != "T.reducer_init":
                raise NotModelled(f"the demands of `{site.node.op}` are not modelled")

    def _finalize(self, buffers: Sequence[ir.Buffer], context: Context) -> None:
        reducer, target = buffers[0], buffers[-1]
        shape = shape_of(reducer, context)
        if target.scope != ir.FRAGMENT or shape_of(target, context) != shape or self._threads == 1:
            raise NotModelled("a reducer is finalized into something other than a fragment of its shape")
        if any(isinstance(each, Finalization) and each.reducer == reducer for each in self.constraints):
            raise NotModelled(f"`{reducer.name}` is finalized twice")
        self.constraints.append(Finalization(reducer, target, replicated(shape, self._threads)))

    def _copy(self, source: Tile, target: Tile, context: Context, keywords: Mapping[str, ir.Argument]) -> None:
        """It is a parallel loop over the long axes of its fragment, with a guard for each edge."""
        base = source if source_leads(source.buffer, target.buffer) else target
        extents = [const(constant(extent)) for extent in base.shape if extent.value != 1]
        variables = [ir.Var(INT32, "i") for _ in extents]
        elements, guards = [], []
        for side in (source, target):
            long_axes = [axis for axis, extent in enumerate(side.shape) if extent.value != 1]
            if len(long_axes) != len(variables):
                raise NotModelled("the two sides of a copy differ in their axes")
            indices: list[ir.Expr] = []
            for start in side.starts:
                indices.append(corner := ir.Var(INT32, "start"))
                context = context.bind(corner, start)
            for axis, var in zip(long_axes, variables, strict=True):
                indices[axis] = binary("+", indices[axis], var)
                guards += [
                    binary(">=", indices[axis], const(0)),
                    binary("<", indices[axis], (side.buffer.shape or ())[axis]),
                ]
            elements.append(ir.build.load(side.buffer, tuple(indices)))
        body: ir.Stmt = ir.Store(target.buffer, elements[1].indices, elements[0])
        for guard in guards:
            body = ir.If(guard, (body,))
        self._nest(parallel_nest(variables, extents, body), context, keywords)

    def _reduce(self, call: TileCall[Reduce]) -> None:
        """An operand in shared memory goes through a fragment."""
        reduce, context = call.operation, call.context
        source, target = _tiles(call, reduce.source, reduce.target)
        if reduce.axis is None or reduce.clears is None:
            raise NotModelled("the file does not give the options of a reduction")
        held, result = (x if x.buffer.scope == ir.FRAGMENT else _temporary(x, ir.FRAGMENT) for x in (source, target))
        if result is not target and not reduce.clears:
            self._copy(target, result, context, {})
        if held is not source:
            self._copy(source, held, context, {})
        shape, kept = shape_of(held.buffer, context), shape_of(result.buffer, context)
        if not -len(shape) <= reduce.axis < len(shape) or prod(kept) * shape[reduce.axis] != prod(shape):
            raise NotModelled("the shapes of a reduction do not fit")
        self.constraints.append(Reduction(held.buffer, result.buffer, reduce.axis % len(shape), shape, kept))
        self.by_statement[call.site] = self.constraints[-1]
        if result is not target:
            self._copy(result, target, context, {})

    def _gemm(self, call: TileCall[Gemm]) -> None:
        operation, context = call.operation, call.context
        a, b, c = _tiles(call, operation.a, operation.b, operation.c)
        flip_a, flip_b, bits = operation.transposes_a, operation.transposes_b, a.buffer.dtype.bits
        policy = _policy(operation.policy)
        if policy is None or flip_a is None or flip_b is None or bits not in (8, 16, 32):
            raise NotModelled("the layout of a GEMM with these options is not modelled")
        if len(c.shape) != 2 or len(a.shape) < 2 or c.buffer.scope != ir.FRAGMENT:
            raise NotModelled("the layout of a GEMM with these operands is not modelled")
        rows, columns, depth = map(constant, (*c.shape, a.shape[-2 if flip_a else -1]))
        grid = gemm.warp_grid(rows, columns, self._threads // WARP, policy)
        self._pin(c.buffer, gemm.accumulator(rows, columns, grid), context)
        if a.buffer.scope == ir.FRAGMENT:
            self._pin(a.buffer, gemm.left_operand(rows, depth, bits, grid, flip_a), context)
        if b.buffer.scope == ir.FRAGMENT:
            self._pin(b.buffer, gemm.right_operand(columns, depth, bits, grid, flip_b), context)


def _policy(given: ir.Argument) -> gemm.Policy | None:
    """It is an `IntEnum`, whose members have the values 0, 1 and 2."""
    name = given.text.rpartition(".")[2] if isinstance(given, ir.HostValue) else ir.build.integer_value(given)
    if given is None or given == ir.HostValue("..."):
        return "Square"
    return next((policy for value, policy in enumerate(_POLICIES) if name in (value, policy)), None)


def _tiles(call: TileCall[Any], *operands: ir.Argument) -> list[Tile]:
    tiles = [tile for operand in operands if (tile := call.tile(operand))]
    if len(tiles) < len(operands):
        raise NotModelled(f"the shape of an operand of `{call.name}` is not known")
    return tiles


def _spanning(tile: Tile, other: Tile) -> Tile:
    """A corner takes the shape of the other side."""
    shape = (*tile.shape, *other.shape)[-len(tile.shape) :]
    return tile._replace(shape=shape) if tile.is_corner and not other.is_corner else tile


def _temporary(like: Tile, scope: str) -> Tile:
    shape = tuple(const(constant(extent)) for extent in like.shape)
    buffer = ir.Buffer(like.buffer.name, shape, like.buffer.dtype, scope, span=like.buffer.span)
    return like._replace(buffer=buffer, starts=(as_term(0),) * len(shape))
