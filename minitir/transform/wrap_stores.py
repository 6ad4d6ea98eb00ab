"""`wrap-stores`: puts each lone store of a TileLang kernel in `T.Parallel(1)`."""

from __future__ import annotations

from minitir.analysis.facts import Facts
from minitir.analysis.wording import quote
from minitir.diagnostics.errors import MinitirError
from minitir.ir import (
    FRAGMENT,
    MUTABLE_SCALAR,
    For,
    Load,
    LoopKind,
    Store,
    Var,
    build,
    walk,
)
from minitir.ir.dtypes import INT32
from minitir.transform.editing import edited
from minitir.transform.outcomes import Outcome, Unfit, loop_level
from minitir.transform.thread_dependence import ThreadDependence


def wrap_stores(facts: Facts, arguments: str) -> Outcome:
    if arguments not in ("", "fragments"):
        raise MinitirError(f"its only argument is `fragments`, but it is given `{arguments}`")
    loop_level(facts)
    if not facts.semantics.has_tile_loops:
        raise Unfit("it is a TVM kernel, and only TileLang has `T.Parallel`")
    threads = ThreadDependence(facts)
    chosen, notes = set(), []
    for site in facts.lone_stores:
        # Each thread has its own mutable scalar, and in a parallel loop only the first would be given the value.
        if _touches_fragment(site.node) or not (arguments or site.node.buffer.scope == MUTABLE_SCALAR):
            if obstacle := threads.obstacle(site):
                notes.append(f"{quote(site.node)} is left alone, because {obstacle}")
            else:
                chosen.add(site)
    return Outcome(edited(facts, lambda site, node: _wrapped(node) if site in chosen else node), tuple(notes))


def _touches_fragment(store: Store) -> bool:
    return any(isinstance(node, Load | Store) and node.buffer.scope == FRAGMENT for node in walk(store))


def _wrapped(store: Store) -> For:
    return For(Var(INT32, "_"), build.const(0), build.const(1), LoopKind.TILE, (store,), span=store.span)
