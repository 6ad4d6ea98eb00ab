"""The faults that `mutants.py` plants. The places come from CPython's `ast`, so minitir has no say in them."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

SERIAL_LOOPS = ("range", "T.serial", "T.Serial", "T.unroll")
LOOPS = (*SERIAL_LOOPS, "T.parallel", "T.vectorized", "T.thread_binding", "T.Pipelined")
NESTS = ("T.grid", "T.Parallel")
IMPORTS_TILELANG = re.compile(r"tilelang(\.\w+)?\.language|from tilelang[\w.]* import .*\blanguage\b")
MAKES_BUFFER = re.compile(r"T\.(alloc_(?!var|barrier)\w+|\w*_buffer|Buffer|Tensor|StridedTensor|empty)\b")
PLAIN_UPDATES = {
    "T.atomic_add": "{0} += {1}",
    "T.atomic_max": "{0} = T.max({0}, {1})",
    "T.atomic_min": "{0} = T.min({0}, {1})",
}


class Edit(NamedTuple):
    """New text for one node. `subject` is the statement or subscript that the fault is about."""

    node: ast.expr | ast.stmt
    text: str
    subject: ast.expr | ast.stmt
    detail: str = ""


class Kernel:
    def __init__(self, function: ast.FunctionDef, is_tilelang: bool) -> None:
        self.function = function
        self.is_tilelang = is_tilelang
        self.nodes = [node for statement in function.body for node in ast.walk(statement)]
        self.parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}

    def calls(self, *names: str) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call) and callee(node) in names]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    @cached_property
    def buffers(self) -> dict[str, ast.expr]:
        """The declaration of each."""
        pairs = [(param.arg, param.annotation) for param in self.function.args.args]
        for node in self.nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value, None):
                    pairs.append((name, value))
        return {name: value for name, value in pairs if value and MAKES_BUFFER.match(callee(value))}

    @cached_property
    def elements(self) -> list[ast.Subscript]:
        """The loads and stores of one element. A subscript that is handed to a statement may be a tile's corner."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and node.value.id in self.buffers:
                statement = next(outer for outer in self.ancestors(node) if isinstance(outer, ast.stmt))
                is_region = any(isinstance(index, ast.Slice | ast.Starred) for index in indices(node))
                declares = isinstance(statement, ast.Assign) and MAKES_BUFFER.match(callee(statement.value))
                if not (isinstance(statement, ast.Expr) or is_region or declares):
                    found.append(node)
        return found


def kernels_in(text: str) -> list[Kernel]:
    is_tilelang = IMPORTS_TILELANG.search(text) is not None
    found = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef):
            decorators = [callee(decorator) for decorator in node.decorator_list]
            opens = any(callee(x.items[0].context_expr) == "T.Kernel" for x in node.body if isinstance(x, ast.With))
            if "T.prim_func" in decorators or (opens and any(name.endswith("jit") for name in decorators)):
                found.append(Kernel(node, is_tilelang))
    return found


def apply(text: str, edit: Edit) -> str:
    """Every other line keeps its number."""
    lines, node = text.encode().split(b"\n"), edit.node
    assert node.end_lineno is not None
    before, after = lines[node.lineno - 1][: node.col_offset], lines[node.end_lineno - 1][node.end_col_offset :]
    gap = "\n" * (node.end_lineno - node.lineno)
    new = edit.text + gap if isinstance(node, ast.stmt) or not gap else f"({edit.text}{gap})"
    lines[node.lineno - 1 : node.end_lineno] = [before + new.encode() + after]
    return b"\n".join(lines).decode()


def callee(node: ast.AST) -> str:
    """The dotted name that is called or subscripted."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return callee(inner)
        case ast.Attribute(value, name):
            return f"{callee(value)}.{name}"
        case ast.Name(name):
            return name
    return ""


def indices(subscript: ast.Subscript) -> list[ast.expr]:
    return subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]


def names_in(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}


def _combined(node: ast.expr, op: ast.operator, number: int) -> str:
    return ast.unparse(ast.BinOp(node, op, ast.Constant(number)))


def long_loops(kernel: Kernel) -> Iterator[Edit]:
    for loop in kernel.nodes:
        if isinstance(loop, ast.For) and isinstance(call := loop.iter, ast.Call):
            extents = [x for x in call.args if not (isinstance(x, ast.Constant) and isinstance(x.value, str))]
            if callee(call) in NESTS or (callee(call) in LOOPS and len(extents) <= 2):
                for extent in extents if callee(call) in NESTS else extents[-1:]:
                    if not isinstance(extent, ast.Starred):
                        yield Edit(extent, _combined(extent, ast.Add(), 1), loop)


def shifted_indices(kernel: Kernel) -> Iterator[Edit]:
    for element in kernel.elements:
        yield from (Edit(index, _combined(index, ast.Add(), 1), element) for index in indices(element))


def dropped_indices(kernel: Kernel) -> Iterator[Edit]:
    for element in kernel.elements:
        if kept := indices(element)[:-1]:
            yield Edit(element, f"{callee(element)}[{', '.join(map(ast.unparse, kept))}]", element)


def dropped_initializations(kernel: Kernel) -> Iterator[Edit]:
    for node in kernel.nodes:
        match node:
            case ast.With([ast.withitem(header)], body) if callee(header) == "T.init":
                stores = [x for statement in body for x in ast.walk(statement) if isinstance(x, ast.Subscript)]
                name = next((callee(x) for x in stores if isinstance(x.ctx, ast.Store)), "")
                yield Edit(node, "T.evaluate(0)", node, name)
            case ast.Expr(ast.Call(args=[buffer]) as call) if callee(call) == "T.clear":
                yield Edit(node, "T.evaluate(0)", node, callee(buffer))


def broken_reductions(kernel: Kernel) -> Iterator[Edit]:
    for call in kernel.calls("T.axis.reduce", "T.axis.R"):
        yield Edit(call.func, "T.axis.spatial", call, "0")
    for call in kernel.calls("T.axis.remap"):
        if isinstance(kinds := call.args[0], ast.Constant) and isinstance(letters := kinds.value, str):
            for at in (at for at, letter in enumerate(letters) if letter == "R"):
                yield Edit(kinds, f'"{letters[:at]}S{letters[at + 1 :]}"', call, str(at))
    for loop in kernel.nodes:
        match loop:
            case ast.For(ast.Name(var), ast.Call(func, [_], []) as call) if callee(call) in SERIAL_LOOPS:
                if total := _summed_over(loop, var, kernel):
                    yield Edit(func, "T.Parallel" if kernel.is_tilelang else "T.parallel", loop, total)


def _summed_over(loop: ast.For, var: str, kernel: Kernel) -> str:
    """A buffer from outside the loop, of which every turn updates the same element."""
    inside = sorted((x for x in ast.walk(loop) if isinstance(x, ast.stmt)), key=lambda x: x.lineno)
    moving = {var}
    for statement in inside:
        match statement:
            case ast.Assign([ast.Tuple(axes)], ast.Call(args=[_, ast.List(values)])):
                moving.update(callee(axis) for axis, x in zip(axes, values, strict=False) if names_in(x) & moving)
            case ast.AugAssign(ast.Subscript() as target, _, value) | ast.Assign([ast.Subscript() as target], value):
                is_update = isinstance(statement, ast.AugAssign) or ast.unparse(target) in ast.unparse(value)
                declaration = kernel.buffers.get(callee(target))
                if is_update and declaration and declaration.lineno < loop.lineno and not names_in(target) & moving:
                    return callee(target)
                if names_in(value) & moving and not is_update:
                    moving.add(callee(target))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value) | ast.For(target, value):
                if names_in(value) & moving:
                    moving |= names_in(target)
    return ""


def plain_atomics(kernel: Kernel) -> Iterator[Edit]:
    """An atomic update of a whole tile becomes a copy."""
    for call in kernel.calls(*PLAIN_UPDATES):
        if isinstance(statement := kernel.parents[call], ast.Expr) and len(call.args) >= 2:
            target, value = call.args[:2]
            is_tile = any(
                (isinstance(x, ast.Name) and x.id in kernel.buffers)
                or (isinstance(x, ast.Subscript) and any(isinstance(index, ast.Slice) for index in indices(x)))
                for x in (target, value)
            )
            if not is_tile or callee(value) in kernel.buffers:
                form = "T.copy({1}, {0})" if is_tile else PLAIN_UPDATES[callee(call)]
                yield Edit(statement, form.format(ast.unparse(target), ast.unparse(value)), call)


def flipped_transposes(kernel: Kernel) -> Iterator[Edit]:
    for call in kernel.calls("T.gemm", "T.gemm_v1", "T.gemm_v2", "T.wgmma_gemm", "T.tcgen05_gemm"):
        for operand, name in enumerate(("transpose_A", "transpose_B") if len(call.args) >= 3 else ()):
            given = [*call.args[3 + operand : 4 + operand], *(x.value for x in call.keywords if x.arg == name)]
            if given:
                yield Edit(given[0], ast.unparse(ast.UnaryOp(ast.Not(), given[0])), call, str(operand))
            else:
                flipped = ast.Call(call.func, call.args, [*call.keywords, ast.keyword(name, ast.Constant(True))])
                yield Edit(call, ast.unparse(flipped), call, str(operand))


def halved_tiles(kernel: Kernel) -> Iterator[Edit]:
    for name, call in kernel.buffers.items():
        if isinstance(call, ast.Call) and "alloc" in callee(call) and call.args:
            scopes = [ast.unparse(keyword.value) for keyword in call.keywords if keyword.arg == "scope"]
            if scopes in (["'shared'"], ["'shared.dyn'"]) or (callee(call) == "T.alloc_shared" and not scopes):
                for size in getattr(call.args[0], "elts", ()):
                    if not isinstance(size, ast.Starred) and ast.unparse(size) not in ("1", "T.int64(1)"):
                        yield Edit(size, _combined(size, ast.FloorDiv(), 2), call, name)


def misspelt_names(kernel: Kernel) -> Iterator[Edit]:
    """The last letter of a use of one of the kernel's own names is doubled."""
    names = [node for node in kernel.nodes if isinstance(node, ast.Name)]
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)} | set(kernel.buffers)
    taken = own | {name.id for name in names}
    for name in names:
        if isinstance(name.ctx, ast.Load) and name.id in own and (typo := name.id + name.id[-1]) not in taken:
            yield Edit(name, typo, name)


KINDS: dict[str, Callable[[Kernel], Iterator[Edit]]] = {
    "loop one too long": long_loops,
    "index shifted by one": shifted_indices,
    "dropped index": dropped_indices,
    "dropped T.init or T.clear": dropped_initializations,
    "reduction spatial or parallel": broken_reductions,
    "atomic made plain": plain_atomics,
    "flipped transpose": flipped_transposes,
    "halved shared tile": halved_tiles,
    "misspelt name": misspelt_names,
}
