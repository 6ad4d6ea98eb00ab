"""Sizes and types of the IR, in the author's own words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from minitir.analysis.facts import Facts
from minitir.analysis.sizes import inputs
from minitir.arith import linear
from minitir.fixes.document import Document, NoFix, callee, items_of, require
from minitir.fixes.planning import Case
from minitir.ir import Binary, Buffer, Call, DType, Expr, For, Load, Node, Opaque, Var, build, rewrite, substitute, walk
from minitir.parser.syntax import tree
from minitir.source import Span

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_DECLARATIONS = re.compile(r"alloc_(?!var)\w+|\w*_buffer|allocate|\w*Buffer|Tensor|empty")


def _declared(document: Document, buffer: Buffer, position: int, keyword: str) -> tree.Expr | None:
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
    shape = _declared(document, buffer, 0, "shape")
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


class Wording:
    """Writes text that is to stand at `place`, and to hold for every instance."""

    def __init__(self, case: Case, facts: Facts, place: tree.Node) -> None:
        self._case, self._document, self._facts, self._place = case, case.document, facts, place

    def size(self, value: Expr, near: object = ()) -> str:
        """Of several names for one number, that in the nodes `near` is taken."""
        require(self._case.is_general)
        require(not any(isinstance(node, Load | Call | Opaque) for node in walk(value)))
        if node := self._written(value, walk(near)) or self._written(value):
            return self._document.text(node)
        named = rewrite(value, lambda node: replace(node, name=self._name(node)) if isinstance(node, Var) else node)
        return re.sub(r"\bT\.(?=(?:min|max|Cast)\()", f"{self._document.namespace(self._place)}.", str(named))

    def bound(self, value: Expr, size: Expr, written: tree.Expr) -> str:
        """The upper bound `value` of a size. Named constants are numbers in the IR, and are kept from its text."""
        bindings, document = self._facts.bindings, self._document
        sources = (size, *(bindings.values.get(var) for var in inputs(size, bindings) if isinstance(var, Var)))
        text = self.size(value, near=sources)
        ends: dict[Var, Expr] = {}
        words = {}
        for var in (node for node in walk(size) if isinstance(node, Var)):
            for stop, node in self._entries(loop.node) if (loop := bindings.loop_of(var)) else ():
                if document.can_repeat(node, self._place):
                    ends[var] = build.binary("-", stop, build.const(1))
                    words[var.name] = f"({document.addend(node)} - 1)"
        if not ends or linear(substitute(size, ends)) != linear(value):
            return text
        last_turn = _NAME.sub(lambda name: words.get(name[0], name[0]), document.text(written))
        return last_turn if set(_NAME.findall(last_turn)) > set(_NAME.findall(text)) else text

    def dtype(self, dtype: DType) -> str:
        require(self._case.is_general and not dtype.assumed)
        document = self._document
        alike = [site.node for site in self._facts.sites(Buffer) if site.node.dtype == dtype]
        written = [x for buffer in alike if self._is_in_reach(buffer.span) and (x := self._written_dtype(buffer))]
        texts = {document.text(node) for node in written}
        # Two constants of the module, such as `DTYPE` and `ACCUM_DTYPE`, may be equal by chance.
        if len(texts) == 1 or (texts and dtype.kind == "unknown"):
            return document.text(written[0])
        if dtype.kind == "unknown":
            require(self._is_parameter(dtype.element))
            return dtype.element
        return document.string(str(dtype), self._place)

    def dtype_of(self, buffer: Buffer) -> str:
        node = self._written_dtype(buffer)
        return self._document.text(node) if node else f"{buffer.name}.dtype"

    def _written_dtype(self, buffer: Buffer) -> tree.Expr | None:
        node = _declared(self._document, buffer, 1, "dtype")
        return node if node and self._document.can_repeat(node, self._place) else None

    def _name(self, var: Var) -> str:
        document = self._document
        binder = document.binder(var.name, self._place)
        if self._is_parameter(var.name) if var.host else binder and document.exactly(var.declared) is binder:
            return var.name
        if node := self._written(var):
            return document.operand(node)
        raise NoFix

    def _is_parameter(self, name: str) -> bool:
        """Whether `name` is here still the argument of a function around the kernel."""
        binder, kernel = self._document.binder(name, self._place), self._facts.function.span
        if not isinstance(binder, tree.Arg):
            return False
        return self._document.enclosing(binder, tree.FunctionDef) in self._document.around(kernel)

    def _written(self, value: Expr, among: Iterable[Node] | None = None) -> tree.Expr | None:
        """Text in the kernel that has this value. A number may have several names by chance, and then gets none."""
        document, form = self._document, linear(value)
        entries = self._glossary((site.node for site in self._facts.index.in_order) if among is None else among)
        found = [node for expr, node in entries if linear(expr) == form and document.can_repeat(node, self._place)]
        if form.value is not None and len({document.text(node) for node in found}) > 1:
            return None
        return min(found, key=lambda node: node.end - node.start, default=None)

    def _glossary(self, nodes: Iterable[Node]) -> Iterator[tuple[Expr, tree.Expr]]:
        """The sizes, loop ends and operands that the author wrote. A Python value has no span of its own."""
        for node in nodes:
            yield from self._entries(node)

    def _entries(self, node: Node) -> Iterator[tuple[Expr, tree.Expr]]:
        document = self._document
        if not (isinstance(node, Buffer | For | Binary) and self._is_in_reach(node.span)):
            return
        if isinstance(node, Buffer):
            yield from zip(node.shape or (), written_shape(document, node) or (), strict=False)
            return
        match node, next(document.around(node.span)):
            case For(stop=stop, step=None), tree.Call(_, [only]):
                yield stop, only
            case Binary(op=op), tree.BinOp(left, written_op, right) if op == written_op:
                yield from ((node.left, left), (node.right, right))
            case Binary(op="min" | "max"), tree.Call(_, [left, right]) as call if callee(call) == node.op:
                yield from ((node.left, left), (node.right, right))

    def _is_in_reach(self, span: Span) -> bool:
        """In another call of the same macro, the same text may have another value."""
        return span.source is self._document.source and span.call in (None, self._case.span.call)
