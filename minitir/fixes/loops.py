"""Loops of the wrong kind, and stores that need one."""

from __future__ import annotations

from minitir.analysis.facts import Facts
from minitir.diagnostics.reports import Fix
from minitir.fixes.document import NoFix, require
from minitir.fixes.planning import Case, make_fix
from minitir.ir import FRAGMENT, For, Launch, Store
from minitir.model.scopes import Group, shared_by
from minitir.model.sites import Site
from minitir.parser.syntax import tree
from minitir.transform.wrap_stores import obstacle_to_wrapping


def serial_loop(case: Case, site: Site[For]) -> Fix:
    """Unrolling and vectorizing change only the speed."""
    document = case.document
    case.require_fault_in_every_use(site.node)
    match document.find(site.node.span, tree.For).iter:
        case tree.Call(tree.Attribute(_, kind) as function, _, keywords) if f"T.{kind}" == site.node.kind.value:
            require(all(keyword.arg in ("start", "stop", "step", "annotations") for keyword in keywords))
            return make_fix("use `T.serial`", [document.edit(function.end - len(kind), function.end, "serial")])
    raise NoFix


def wrap_store(case: Case, facts: Facts, site: Site[Store]) -> Fix:
    document, buffer = case.document, site.node.buffer
    case.require_fault_in_every_use(site.node)
    require(any(site.inside(Launch)) and not obstacle_to_wrapping(site, facts))
    statement = document.find(site.node.span, tree.Stmt)
    match statement:
        case tree.Assign([tree.Subscript()]) | tree.AugAssign(tree.Subscript()):
            (name,) = document.fresh_names(["_"], statement)
        case _:
            raise NoFix
    edits = document.wrap([statement], f"for {name} in {document.namespace(statement)}.Parallel(1):")
    # Each thread has its own local memory, and needs its own store. One to a fragment goes to all that hold it.
    require(shared_by(buffer) is not Group.THREAD)
    assumption = None if buffer.scope == FRAGMENT else "the store is meant to happen once, not in every thread"
    return make_fix("wrap the store in `T.Parallel(1)`", edits, assumption)
