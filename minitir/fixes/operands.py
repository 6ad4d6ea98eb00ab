"""The text of a node's operands. A Python value has no span of its own, so it is found by its position."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from minitir.fixes.document import Document, callee, items_of
from minitir.ir import (
    Axis,
    Binary,
    Buffer,
    Expr,
    For,
    Launch,
    Let,
    Load,
    Node,
    Region,
    Select,
    Slice,
    Store,
    Var,
)
from minitir.parser.syntax import tree

Written = Iterator[tuple[Expr, tree.Expr]]

_DECLARATIONS = re.compile(r"alloc_(?!var)\w+|\w*_buffer|allocate|\w*Buffer|Tensor|empty")
_CALLS_FOR = {"min": "min", "max": "max", "floordiv": "//", "floormod": "%", "truncdiv": "truncdiv"}


def declared(document: Document, buffer: Buffer, position: int, keyword: str) -> tree.Expr | None:
    """One argument of the buffer's declaration."""
    match node := document.exactly(buffer.span):
        case tree.Call(_, args, keywords) if _DECLARATIONS.fullmatch(callee(node)):
            position += callee(node) == "match_buffer"
            given = [*args[position : position + 1], *(each.value for each in keywords if each.arg == keyword)]
            return given[0] if given and not any(isinstance(arg, tree.Starred) for arg in args) else None
        case tree.Subscript(_, tree.Tuple(items)) if position < len(items):
            return items[position]
    return None


def written_shape(document: Document, buffer: Buffer) -> list[tree.Expr] | None:
    """The text of each size, if the declaration spells them out."""
    shape = declared(document, buffer, 0, "shape")
    if shape is None or buffer.shape is None:
        return None
    if isinstance(shape, tree.Tuple | tree.List):
        is_plain = len(shape.elts) == len(buffer.shape) and not any(isinstance(x, tree.Starred) for x in shape.elts)
        return items_of(shape) if is_plain else None
    # A lone size may as well be the name of a whole shape.
    match shape, buffer.shape:
        case tree.Constant() | tree.BinOp(), (_,):
            return [shape]
        case tree.Name(name), (Var() as var,) if var.name == name:
            return [shape]
        case _, (Load() | Binary() as size,) if document.exactly(size.span) is shape:
            return [shape]
    return None


def written_operands(document: Document, node: Node) -> Written:
    """Those sizes, bounds, indices and operands of `node` whose text is certain."""
    if node.span.source is not document.source or not node.span.end:
        return
    match node, document.exactly(node.span) or next(document.around(node.span)):
        case Buffer(), _:
            yield from _paired(node.shape or (), written_shape(document, node) or ())
        case For(), text:
            yield from _loop_bounds(document, node, document.enclosing(text, tree.Stmt))
        case Launch(), (tree.With([tree.WithItem(tree.Call() as call), *_]) | (tree.Call() as call)):
            threads = [x for each in call.keywords if each.arg == "threads" for x in items_of(each.value)]
            yield from (*_paired(node.grid, call.args), *_paired(node.threads, threads))
        case Axis(), (tree.Assign(_, tree.Call(_, [stop, _]) as call) | (tree.Call(_, [stop, _]) as call)):
            if callee(call) != "remap" and not isinstance(stop, tree.Tuple | tree.List):
                yield node.stop, stop
        case Let() | Store(), tree.Assign([tree.Name()], value) | tree.AnnAssign(_, _, tree.Expr() as value):
            yield node.value, value
        case Load() | Region() | Store(), tree.Subscript(_, index) | tree.Assign([tree.Subscript(_, index)]):
            yield from _indices(node.indices or (), items_of(index))
        case Select(), tree.Call(_, args):
            yield from _paired((node.condition, node.then, node.otherwise), args)
        case Binary(), text:
            yield from _sides(node, text)


def _paired(values: Sequence[Expr], texts: Sequence[tree.Expr]) -> Iterable[tuple[Expr, tree.Expr]]:
    return zip(values, texts, strict=True) if _lines_up(values, texts) else ()


def _lines_up(values: Sequence[object], texts: Sequence[tree.Expr]) -> bool:
    return len(values) == len(texts) and not any(isinstance(text, tree.Starred) for text in texts)


def _loop_bounds(document: Document, loop: For, statement: tree.Stmt) -> Written:
    match statement:
        case tree.With([tree.WithItem(tree.Call(_, [_, extent]) as call)]) if callee(call) == "launch_thread":
            yield loop.stop, extent
        case tree.For(target, tree.Call(_, args) as call):
            names = [document.text(name) for name in items_of(target)]
            if callee(call) in ("grid", "Parallel"):
                if _lines_up(names, args) and names.count(loop.var.name) == 1:
                    yield loop.stop, args[names.index(loop.var.name)]
            elif not any(keyword.arg in ("start", "stop", None) for keyword in call.keywords):
                yield from _paired((loop.start, loop.stop) if len(args) > 1 else (loop.stop,), args[:2])


def _indices(indices: Sequence[Expr | Slice], texts: Sequence[tree.Expr]) -> Written:
    for index, text in zip(indices, texts, strict=True) if _lines_up(indices, texts) else ():
        if isinstance(index, Slice) and isinstance(text, tree.Slice):
            yield from ((end, x) for end, x in ((index.start, text.lower), (index.stop, text.upper)) if x)
        elif isinstance(index, Expr) and not isinstance(text, tree.Slice):
            yield index, text


def _sides(node: Binary, text: tree.Node) -> Written:
    match text:
        case tree.BinOp(left, op, right) | tree.Compare(left, [op], [right]) if op == node.op:
            yield from ((node.left, left), (node.right, right))
        case tree.AugAssign(_, op, right) if op == node.op:
            yield node.right, right
        case tree.Call(_, args) if _CALLS_FOR.get(callee(text)) == node.op:
            yield from _paired((node.left, node.right), args)
        case tree.Call(_, [_, divisor]) if callee(text) in ("ceildiv", "cdiv") and node.op == "//":
            yield node.right, divisor
