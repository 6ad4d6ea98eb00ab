"""A loop-level kernel: its signature, what it must declare first, and its body."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from minitir.ir.dtypes import INT32
from minitir.ir.nodes import (
    Axis,
    Buffer,
    For,
    Lambda,
    Launch,
    Let,
    LoopKind,
    Node,
    Persistent,
    PrimFunc,
    Scope,
    Var,
    View,
)
from minitir.ir.printer import buffers
from minitir.ir.printer.expressions import Printer, indented
from minitir.ir.printer.statements import Statements
from minitir.ir.traversal import walk

_WIDTH = 100


def signature(name: str, parameters: list[str], returns: str = "") -> list[str]:
    """A `def` line, or one line for each parameter if that would be long."""
    end = f") -> {returns}:" if returns else "):"
    line = f"def {name}({', '.join(parameters)}{end}"
    return [line] if len(line) <= _WIDTH else [f"def {name}(", *indented(f"{text}," for text in parameters), end]


def prim_func_lines(function: PrimFunc, printer: Printer) -> list[str]:
    names, statements = printer.names, Statements(printer)
    nodes = list(walk(function))
    sizes = _free_variables(nodes)
    for binder in (*function.params, *sizes):
        names.bind(binder)

    # TileLang's sizes are made outside the kernel, where its annotations can see them. TVM's are made inside.
    before, prologue = [], []
    if buffers.is_tilelang(printer.compiler):
        before = [f"{names[size]} = {_dynamic(printer, size)}" for size in sizes]
        visible = set(sizes)
    else:
        prologue = [f"{names[size]} = T.{size.dtype}()" for size in sizes]
        visible = set()
    if function.attrs:
        prologue.insert(0, f"T.func_attr({printer.table(function.attrs)})")

    parameters = []
    for param in function.params:
        if isinstance(param, Var):
            parameters.append(f"{names[param]}: {_pointer_type(printer, param, nodes) or _scalar_type(printer, param)}")
        elif not _needs_handle(param, visible) and (annotation := buffers.annotation(printer, param)):
            parameters.append(f"{names[param]}: {annotation}")
        else:
            handle = names.fresh(f"{names[param]}_handle")
            parameters.append(f"{handle}: T.handle")
            prologue.append(f"{names[param]} = T.match_buffer({handle}, {buffers.layout(printer, param)})")

    for variable, thread in _env_threads(nodes).items():
        statements.env_threads.add(variable)
        dtype = () if variable.dtype == INT32 else (variable.dtype,)
        prologue.append(f"{names.bind(variable)} = {printer.call('T.env_thread', (thread, *dtype))}")

    return [
        *([*before, ""] if before else []),
        f"@{printer.call('T.prim_func', (), function.options) if function.options else 'T.prim_func'}",
        *signature(function.name, parameters, f"T.{function.returns}" if function.returns else ""),
        *statements.suite([*prologue, *statements.body(function.body)]),
    ]


def _scalar_type(printer: Printer, variable: Var) -> str:
    return printer.dtype(variable.dtype) if variable.dtype.kind == "unknown" else f"T.{variable.dtype}"


def _pointer_type(printer: Printer, variable: Var, nodes: list[Node]) -> str | None:
    """A handle needs the type of its elements to serve as the `data` of a buffer."""
    for node in nodes:
        if isinstance(node, View) and node.via in ("T.decl_buffer", "T.Buffer") and node.source == variable:
            return printer.call("T.handle", (node.buffer.dtype, node.buffer.scope))
    return None


def _dynamic(printer: Printer, size: Var) -> str:
    callee = printer.compiler.semantics.dynamic_size if printer.compiler else "T.dynamic"
    return printer.call(callee, (printer.names[size], *([] if size.dtype == INT32 else [size.dtype])))


def _needs_handle(buffer: Buffer, visible: set[Var]) -> bool:
    """Whether the buffer's description uses something that an annotation cannot see."""
    return any(
        hasattr(node, "buffer") or (isinstance(node, Var) and not node.host and node not in visible)
        for node in walk(buffer)
    )


def _env_threads(nodes: list[Node]) -> dict[Var, str]:
    """The thread variables that their launch cannot declare: it is one of several, or would give another type."""
    launches = [node for node in nodes if isinstance(node, For) and node.kind is LoopKind.LAUNCH]
    counts = Counter(launch.var for launch in launches)
    return {each.var: each.thread for each in launches if counts[each.var] > 1 or each.var.dtype != each.stop.dtype}


def _free_variables(nodes: list[Node]) -> list[Var]:
    bound = {variable.id for node in nodes for variable in _bound_by(node)}
    return list({n.id: n for n in nodes if isinstance(n, Var) and not n.host and n.id not in bound}.values())


def _bound_by(node: Node) -> Iterator[Var]:
    match node:
        case Let() | For() | Axis():
            yield node.var
        case Persistent() | Scope():
            yield from node.vars
        case Launch():
            yield from (*node.block_vars, *node.thread_vars)
        case Lambda() | PrimFunc():
            yield from (param for param in node.params if isinstance(param, Var))
