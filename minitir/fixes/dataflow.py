"""Exports a Relax variable that is used outside its dataflow block."""

from __future__ import annotations

from minitir.diagnostics.reports import Fix
from minitir.fixes.document import callee, require
from minitir.fixes.planning import Case, make_fix
from minitir.ir.relax import Dataflow, Variable
from minitir.parser.host.bindings import bound_names
from minitir.parser.syntax import tree


def export(case: Case, variable: Variable, block: Dataflow) -> Fix:
    document, name = case.document, variable.name
    body = document.find(block.span, tree.With).body
    require(name in dict(bound_names(body)))
    message = f"export `{name}` with `R.output`"
    for statement in body:
        if isinstance(statement, tree.ExprStmt) and callee(statement) == "output":
            call = statement.value
            assert isinstance(call, tree.Call)
            return make_fix(message, [document.append_item(call, call.args, name)])
    output = f"{document.namespace(body[-1], 'R')}.output({name})"
    return make_fix(message, [document.insert_after(body[-1], [output])])
