"""`T.print`, which writes a line for each value to the standard output."""

from __future__ import annotations

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Space, Value
from minitir.codegen.flat.values import TRUE, ZERO, integer
from minitir.codegen.lower import expressions, numbers, regions
from minitir.codegen.lower.calls.registry import Invocation, lowers
from minitir.diagnostics.phrases import escaped
from minitir.ir.dtypes import FLOAT64, INT64, VOID
from minitir.targets.architectures import WARP, WARPS_IN_GROUP


@lowers("print")
def _print(at: Invocation) -> None:
    """Each thread prints, except that one does for a shared buffer or a fragment."""
    lowering, subject, said = at.lowering, at.optional("obj"), at.optional("msg")
    message = said if isinstance(said, str) else ""
    if subject is None or isinstance(subject, str):
        _line(at, _literal(subject or message))
    elif isinstance(subject, ir.Region) and subject.buffer.scope != ir.MUTABLE_SCALAR:
        tile = regions.region(lowering, subject, lowering.bind)
        text = f"{_literal(f'{message}: ' * bool(message) + tile.buffer.name)}[{', '.join(['%d'] * len(tile.starts))}]"
        with (
            lowering.when(_is_printer(at) if tile.place.storage.space is Space.SHARED else TRUE),
            lowering.nest(tile.extents, shared=False) as offsets,
        ):
            _value(at, text, tile.indices(offsets), values.read(tile.at(lowering, offsets, "reads")), tile.dtype)
    else:
        expr = expressions.as_expr(subject)
        for lane in map(integer, range(expr.dtype.lanes)):
            _value(at, _literal(message or str(expr)), [], lowering.value(expr, lane=lane), expressions.type_of(expr))


def _is_printer(at: Invocation) -> Value:
    threads = at.lowering.context.threads
    first = (at.constant("warp_group_id") * WARPS_IN_GROUP + at.constant("warp_id")) * WARP
    return values.compare("==", threads.number, integer(first)) if threads else TRUE


def _literal(text: str) -> str:
    return escaped(text).replace("%", "%%")


def _value(at: Invocation, text: str, indices: list[Value], value: Value, dtype: ir.DType) -> None:
    wide = FLOAT64 if dtype.is_float else dtype if dtype.element == "uint64" else INT64
    form = "%r" if dtype.element == "float64" else "%.7g" if dtype.is_float else "%d"
    _line(at, f"{text} = {form}", *((index, INT64) for index in indices), (numbers.convert(value, dtype, wide), wide))


def _line(at: Invocation, template: str, *args: tuple[Value, ir.DType]) -> None:
    if threads := at.lowering.context.threads:
        tags = [f"{kind}Idx.{axis}" for kind in ("block", "thread") for axis in "xyz"]
        template = f"block (%d, %d, %d), thread (%d, %d, %d): {template}"
        args = (*((threads.indices.get(tag, ZERO), INT64) for tag in tags), *args)
    dtypes = (VOID, *(dtype for _, dtype in args))
    at.lowering.emit(flat.Print(template, tuple(value for value, _ in args), dtypes, None, at.call.span))
