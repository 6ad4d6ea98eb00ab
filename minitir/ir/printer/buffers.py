"""How each compiler declares a buffer."""

from __future__ import annotations

from minitir.diagnostics.phrases import tupled
from minitir.ir.dtypes import HANDLE
from minitir.ir.nodes import FRAGMENT, MUTABLE_SCALAR, Alloc, Buffer, BufferField, Region, View
from minitir.ir.printer.expressions import Printer, quoted
from minitir.targets.compilers import Compiler

# TileLang's allocators, with the scope that each gives by default.
_TILE_SCOPES = {
    "T.alloc_shared": "shared.dyn",
    "T.alloc_fragment": FRAGMENT,
    "T.alloc_local": "local",
    "T.alloc_tmem": "shared.tmem",
    "T.alloc_global": "global",
}
_DESCRIPTOR = "local.descriptor."


def is_tilelang(compiler: Compiler | None) -> bool:
    return compiler is not None and compiler.dialect == "tilelang"


def layout(printer: Printer, buffer: Buffer, default_scope: str = "global") -> str:
    """The arguments that describe `buffer` to the call that declares it."""
    parts = [shape(printer, buffer), printer.dtype(buffer.dtype)]
    if buffer.strides:
        parts.append(f"strides={tupled(map(printer.expr, buffer.strides))}")
    if buffer.elem_offset is not None:
        parts.append(f"elem_offset={printer.expr(buffer.elem_offset)}")
    if buffer.scope != default_scope:
        parts.append(f"scope={quoted(buffer.scope)}")
    return ", ".join([*parts, *printer.keywords(buffer.attrs)])


def shape(printer: Printer, buffer: Buffer) -> str:
    if buffer.shape is None:
        return printer.unknown(f"{buffer.name}_shape")
    return tupled(map(printer.expr, buffer.shape))


def annotation(printer: Printer, buffer: Buffer) -> str | None:
    """The type of a parameter; None if only `T.match_buffer` can describe it."""
    if not is_tilelang(printer.compiler):
        return f"T.Buffer({layout(printer, buffer)})"
    if buffer.attrs or buffer.elem_offset is not None or buffer.scope != "global":
        return None  # `T.Buffer` could, but it crashes TileLang 0.1.6.
    if buffer.strides:
        strides = tupled(map(printer.expr, buffer.strides))
        return f"T.StridedTensor({shape(printer, buffer)}, {strides}, {printer.dtype(buffer.dtype)})"
    return f"T.Tensor({layout(printer, buffer)})"


def allocation(printer: Printer, node: Alloc) -> str:
    """The call that allocates."""
    buffer, compiler = node.buffer, printer.compiler
    if node.via in ("T.allocate", "T.allocate_const"):
        printer.pointers.add(buffer)
        attrs = dict(buffer.attrs)
        if "contents" in attrs:
            return printer.call(node.via, (attrs.pop("contents"), buffer.dtype, buffer.shape), tuple(attrs.items()))
        return printer.call(node.via, (buffer.shape, buffer.dtype, buffer.scope), buffer.attrs)
    if node.hoisted and (compiler is None or is_tilelang(compiler)) and (call := _tile_allocation(printer, node)):
        return call
    if (compiler is None and node.via) or node.via == "T.decl_buffer":
        callee = node.via
    elif compiler and not compiler.semantics.has_sblock:
        callee = "T.alloc_buffer" if node.hoisted else "T.decl_buffer"
    else:
        callee = "T.sblock_alloc_buffer" if node.hoisted else "T.alloc_buffer"
    return f"{callee}({layout(printer, buffer)})"


def _tile_allocation(printer: Printer, node: Alloc) -> str | None:
    buffer = node.buffer
    attrs = dict(buffer.attrs)
    if buffer.scope == MUTABLE_SCALAR:
        return printer.call("T.alloc_var", (buffer.dtype,))
    if "arrive_count" in attrs:
        return printer.call(f"T.alloc_{buffer.scope.removeprefix('shared.')}", (attrs["arrive_count"],))
    if "op" in attrs:
        return printer.call("T.alloc_reducer", (buffer.shape, buffer.dtype), buffer.attrs)
    if buffer.scope.startswith(_DESCRIPTOR):
        return printer.call("T.alloc_descriptor", (buffer.scope.removeprefix(_DESCRIPTOR), buffer.dtype))
    if node.via in _TILE_SCOPES:
        return f"{node.via}({layout(printer, buffer, _TILE_SCOPES[node.via])})"
    return None


def view(printer: Printer, node: View) -> str:
    """The call that declares a buffer over memory that exists."""
    buffer, source = node.buffer, printer.argument(node.source)
    match node.via:
        case "T.match_buffer":
            return f"T.match_buffer({source}, {layout(printer, buffer)})"
        case "T.reshape":
            return f"T.reshape({source}, {shape(printer, buffer)})"
        case "T.view":
            return f"T.view({source}, {layout(printer, buffer, buffer.scope)})"
    if isinstance(node.source, Region):
        source = printer.expr(BufferField(HANDLE, node.source.buffer, "data"))
    if node.via == "T.make_tensor":
        scope = "" if buffer.scope == "global" else f", storage_scope={quoted(buffer.scope)}"
        return f"T.make_tensor({source}, {layout(printer, buffer, buffer.scope)}{scope})"
    return f"{node.via}({layout(printer, buffer)}{'' if source == 'None' else f', data={source}'})"
