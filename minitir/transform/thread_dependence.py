"""Whether one thread of a block can make a store in the place of all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from minitir.analysis.facts import Facts
from minitir.analysis.provenance import REGISTERS
from minitir.arith.terms import Comparison, conjuncts
from minitir.ir import (
    MUTABLE_SCALAR,
    Axis,
    Buffer,
    Call,
    For,
    FunctionCall,
    If,
    Jump,
    Let,
    LoopKind,
    Node,
    Opaque,
    Return,
    Stmt,
    Store,
    Var,
    While,
)
from minitir.model.accesses import Mode
from minitir.model.loops import PARALLEL_LOOPS
from minitir.model.places import Level
from minitir.model.sites import Site


class ThreadDependence:
    """What may differ between the threads of a block. One thread cannot stand for all in a store that rests on it."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        axes = {axis for access in facts.accesses for axis in access.place.axes}
        self._threads = {axis.var for axis in axes if axis.level in (Level.THREAD, Level.VIRTUAL_THREAD)}
        self._varying: set[Var | Buffer] = {*self._threads, *(a.var for a in axes if a.level is Level.TILE)}
        while found := set(self._spread()) - self._varying:
            self._varying |= found

    def obstacle(self, store: Site[Store]) -> str:
        """Why the store would do something else in `T.Parallel(1)`; empty if it would not."""
        if any(map(self._has_effect, self._facts.index.below(store))):
            return "each thread has to make its call"
        if self._varies(store):
            return "its operands may differ from thread to thread"
        if any(loop.node.kind is LoopKind.VECTORIZED for loop in store.inside(For)):
            return "it is in a vectorized loop"
        if not all(self._picks_a_range(control, store) for control in self._varying_controls(store)):
            return "the thread that would run it may not be among those that reach it"
        return ""

    def _spread(self) -> Iterator[Var | Buffer]:
        facts = self._facts
        binders: list[Site[Any]] = [*facts.sites(Let), *facts.sites(Axis), *facts.sites(For)]
        yield from (site.node.var for site in binders if site.node.var not in self._varying and self._varies(site))
        for access in facts.accesses:
            root, site = access.root, access.site
            if access.mode is not Mode.READ and root and root.scope in REGISTERS and root not in self._varying:
                is_plain = isinstance(site.node, Store) or (access.effects and access.effects.is_tile_op)
                runs_in_all = root.scope != MUTABLE_SCALAR  # A parallel loop that stores to an array is not dealt out.
                if not is_plain or self._varies(site) or any(self._varying_controls(site, but_tile_loops=runs_in_all)):
                    yield from facts.flow.aliases.sharing(root)

    def _varies(self, site: Site[Node]) -> bool:
        """Whether the statement's own operands, and not its body, may differ from thread to thread."""
        order, in_order = site.order + 1, self._facts.index.in_order
        while order < site.end:
            part = in_order[order]
            if isinstance(part.node, Stmt):
                order = part.end
            elif self._is_varying(part):
                return True
            else:
                order += 1
        return False

    def _is_varying(self, part: Site[Node]) -> bool:
        """Of the node itself, whatever its operands are."""
        named = part.node if isinstance(part.node, Var) else getattr(part.node, "buffer", None)
        return (named in self._varying and part.field != "var") or self._has_effect(part)

    def _has_effect(self, site: Site[Any]) -> bool:
        if not isinstance(site.node, Call | FunctionCall | Opaque):
            return False
        effects = self._facts.effects.get(site)
        return effects is None or not effects.is_pure or effects.is_thread_dependent

    def _varying_controls(self, site: Site[Node], but_tile_loops: bool = True) -> Iterator[Site[Node]]:
        """The branches, loops and earlier exits that decide, by thread, whether or how often `site` runs."""
        exits: list[Site[Node]] = [*self._facts.sites(Jump), *self._facts.sites(Return)]
        exits += [call for call, effects in self._facts.effects.items() if effects.leaves_thread]
        for outer, _ in site.ancestors():
            node = outer.node
            is_dealt_out = isinstance(node, For) and node.kind in PARALLEL_LOOPS and not but_tile_loops
            if is_dealt_out or (isinstance(node, If | While | For) and self._varies(outer)):
                yield outer
        for leaving in exits:
            loops = (outer for outer, _ in leaving.ancestors() if isinstance(outer.node, For | While))
            left = next(loops, None) if isinstance(leaving.node, Jump) else None
            is_in_reach = left.holds(site) if left else leaving.order < site.order
            if is_in_reach and any(self._varies(test) and not test.holds(site) for test in leaving.inside(If)):
                yield leaving

    def _picks_a_range(self, control: Site[Node], store: Site[Store]) -> bool:
        """Whether it is a test such as `tx >= 64`. TileLang deals a loop under it out to the threads that pass."""
        if not isinstance(control.node, If):
            return False
        context = self._facts.flow.place_of(control).context
        is_else = any(outer is control and field == "otherwise" for outer, field in store.ancestors())
        tests = [site for site in self._facts.index.below(control) if site.parent is control][:1]
        while not is_else and (both := next((x for x in tests if getattr(x.node, "op", "") == "and"), None)):
            tests = [x for x in tests if x is not both] + [x for x in self._facts.index.below(both) if x.parent is both]
        varying: list[Any] = [test.node for test in tests if self._is_varying(test) or self._varies(test)]
        if any(getattr(test, "op", "") not in ("<", "<=", ">", ">=", "!=" if is_else else "==") for test in varying):
            return False
        conditions = (~context.condition(test) if is_else else context.condition(test) for test in varying)
        return all(
            isinstance(part, Comparison) and len(part.term.parts) == 1 and symbol.var in self._threads
            for condition in conditions
            for part in conjuncts(condition)
            for term in part.terms()
            for symbol in term.parts
        )
