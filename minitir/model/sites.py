"""One walk of a kernel, which gives each node its place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from minitir.ir import Const, Function, Node, Stmt
from minitir.ir.traversal import fields_with_nodes

N = TypeVar("N", bound=Node)
N_co = TypeVar("N_co", bound=Node, covariant=True)


class Site(Generic[N_co]):
    """One occurrence of a node. The loops, guards and launches around it are among its ancestors.

    Sites are numbered in program order, parents first: those below this one have `order < their order < end`.
    """

    __slots__ = ("end", "field", "field_end", "node", "order", "parent")

    def __init__(self, node: N_co, parent: Site[Node] | None, field: str, order: int) -> None:
        self.node = node
        self.parent = parent
        self.field = field  # The parent's field that holds it, such as `then` or `indices`.
        self.order = order
        self.end = order + 1
        self.field_end = order + 1  # The `end` of the last node in that field: for a statement, of its body.

    def holds(self, other: Site[Node]) -> bool:
        return self.order <= other.order < self.end

    def ancestors(self) -> Iterator[tuple[Site[Node], str]]:
        """The sites around this one, innermost first, each with its field that leads here."""
        site: Site[Node] = self
        while site.parent is not None:
            yield site.parent, site.field
            site = site.parent

    def inside(self, kind: type[N]) -> Iterator[Site[N]]:
        """The statements of type `kind` that have this site in a body, not in their header; innermost first."""
        site: Site[Any] = self
        while (parent := site.parent) is not None:
            if isinstance(parent.node, kind) and isinstance(site.node, Stmt):
                found: Site[Any] = parent
                yield found
            site = parent


class Index:
    """The sites of a function. Constants have none."""

    def __init__(self, function: Function) -> None:
        self.in_order: list[Site[Node]] = []
        self._by_type: defaultdict[type[Node], list[Site[Any]]] = defaultdict(list)
        self._visit(function, None, "")

    def of_type(self, kind: type[N]) -> list[Site[N]]:
        return self._by_type[kind]

    def below(self, site: Site[Node]) -> list[Site[Node]]:
        return self.in_order[site.order + 1 : site.end]

    def _visit(self, node: Node, parent: Site[Node] | None, field: str) -> Site[Node]:
        in_order = self.in_order
        site = Site(node, parent, field, len(in_order))
        in_order.append(site)
        kind: Any = type(node)
        self._by_type[kind].append(site)
        for name in fields_with_nodes(kind, False):
            value = getattr(node, name)
            if not value or type(value) is Const:
                continue
            if type(value) is tuple:
                for child in self._visit_all(value, site, name):
                    child.field_end = len(in_order)
            elif isinstance(value, Node):
                self._visit(value, site, name)
        site.end = site.field_end = len(in_order)
        return site

    def _visit_all(self, items: tuple[object, ...], parent: Site[Node], field: str) -> list[Site[Node]]:
        sites = []
        for item in items:
            if isinstance(item, Node):
                if type(item) is not Const:
                    sites.append(self._visit(item, parent, field))
            elif isinstance(item, tuple):
                sites += self._visit_all(item, parent, field)
        return sites


def statement_of(site: Site[Node]) -> Site[Node]:
    while not isinstance(site.node, Stmt) and site.parent:
        site = site.parent
    return site
