"""`wrap-stores`: puts each lone store of a TileLang kernel in `T.Parallel(1)`."""

from __future__ import annotations

from typing import Any

from minitir.analysis.facts import Facts
from minitir.arith.terms import Comparison, conjuncts
from minitir.diagnostics.errors import MinitirError
from minitir.ir import (
    FRAGMENT,
    MUTABLE_SCALAR,
    For,
    If,
    Load,
    LoopKind,
    Node,
    Store,
    Var,
    build,
    walk,
)
from minitir.ir.dtypes import INT32
from minitir.ir.quoting import quote
from minitir.model.participants import Uniformity, uniform_stores
from minitir.model.sites import Site
from minitir.transform.editing import edited
from minitir.transform.outcomes import Outcome, Unfit, loop_level


def wrap_stores(facts: Facts, arguments: str) -> Outcome:
    if arguments not in ("", "fragments"):
        raise MinitirError(f"its only argument is `fragments`, but it is given `{arguments}`")
    loop_level(facts)
    if not facts.semantics.has_tile_loops:
        raise Unfit("it is a TVM kernel, and only TileLang has `T.Parallel`")
    chosen, notes = set(), []
    for site in uniform_stores(facts):
        # Each thread has its own mutable scalar, and in a parallel loop only the first would be given the value.
        if _touches_fragment(site.node) or not (arguments or site.node.buffer.scope == MUTABLE_SCALAR):
            if obstacle := obstacle_to_wrapping(site, facts):
                notes.append(f"{quote(site.node)} is left alone, because {obstacle}")
            else:
                chosen.add(site)
    return Outcome(edited(facts, lambda site, node: _wrapped(node) if site in chosen else node), tuple(notes))


def obstacle_to_wrapping(store: Site[Store], facts: Facts) -> str:
    """Why the store would do something else in `T.Parallel(1)`; empty if it would not."""
    uniformity = facts.get(Uniformity)
    if any(map(uniformity.has_effect, facts.index.below(store))):
        return "each thread has to make its call"
    if uniformity.varies(store):
        return "its operands may differ from thread to thread"
    if any(loop.node.kind is LoopKind.VECTORIZED for loop in store.inside(For)):
        return "it is in a vectorized loop"
    if not all(_picks_a_range(control, store, facts) for control in uniformity.divergent_controls(store)):
        return "the thread that would run it may not be among those that reach it"
    return ""


def _picks_a_range(control: Site[Node], store: Site[Store], facts: Facts) -> bool:
    """Whether it is a test such as `tx >= 64`. TileLang distributes a loop under it over the threads that pass."""
    if not isinstance(control.node, If):
        return False
    context, uniformity = facts.flow.place_of(control).context, facts.get(Uniformity)
    is_else = any(outer is control and field == "otherwise" for outer, field in store.ancestors())
    tests = [site for site in facts.index.below(control) if site.parent is control][:1]
    while not is_else and (both := next((x for x in tests if getattr(x.node, "op", "") == "and"), None)):
        tests = [x for x in tests if x is not both] + [x for x in facts.index.below(both) if x.parent is both]
    varying: list[Any] = [test.node for test in tests if uniformity.is_source(test) or uniformity.varies(test)]
    if any(getattr(test, "op", "") not in ("<", "<=", ">", ">=", "!=" if is_else else "==") for test in varying):
        return False
    conditions = (~context.condition(test) if is_else else context.condition(test) for test in varying)
    return all(
        isinstance(part, Comparison) and len(part.term.parts) == 1 and symbol.var in uniformity.threads
        for condition in conditions
        for part in conjuncts(condition)
        for term in part.terms()
        for symbol in term.parts
    )


def _touches_fragment(store: Store) -> bool:
    return any(isinstance(node, Load | Store) and node.buffer.scope == FRAGMENT for node in walk(store))


def _wrapped(store: Store) -> For:
    return For(Var(INT32, "_"), build.const(0), build.const(1), LoopKind.TILE, (store,), span=store.span)
