"""Sizes that are known too late, replaced by an upper bound."""

from __future__ import annotations

from collections.abc import Sequence

from minitir.analysis.facts import Facts
from minitir.diagnostics.reports import Fix
from minitir.fixes.constants import SymbolicConstants
from minitir.fixes.document import Document, NoFix, items_of, mentions, require
from minitir.fixes.operands import written_shape
from minitir.fixes.planning import Case, make_fix
from minitir.fixes.wording import Wording
from minitir.ir import FRAGMENT, Alloc, Buffer, Call, For, Load, Region, Store, walk
from minitir.ir.build import integer_value
from minitir.model.sites import Site
from minitir.parser.syntax import tree
from minitir.transform.extent_bounds import NoBound, bound_extents
from minitir.transform.resizing import FILLS, obstacle_to_growth

_DEEPEST_CALL = 8  # A macro may call itself.


def bound_allocation(case: Case, facts: Facts, site: Site[Alloc]) -> Fix:
    """The allocation stays where it is: the compilers move it, and give each parallel task its own."""
    document, buffer = case.document, site.node.buffer
    case.require_fault_in_every_use(site.node)
    statement = document.find(buffer.span, tree.Stmt)
    written, constants = written_shape(document, buffer), SymbolicConstants(document, facts)
    general = constants.counterpart(site)
    bounds = bound_extents(constants.facts, general)
    if written is None or isinstance(bounds, NoBound):
        raise NoFix
    require(not obstacle_to_growth(general.node.buffer, bounds.shape, constants.facts))
    require(not _size_matters(case, buffer, statement, facts))
    wording = Wording(case, facts, statement)
    sizes = zip(written, general.node.buffer.shape or (), bounds.shape, strict=True)
    edits = [document.replace(node, wording.size(bound, constants)) for node, size, bound in sizes if bound is not size]
    message = f"size `{buffer.name}` by the upper bound {' and '.join(f'`{edit.content}`' for edit in edits)}"
    return make_fix(message, edits, ", and that ".join(bounds.assumptions) or None)


def _size_matters(case: Case, buffer: Buffer, declaration: tree.Stmt, facts: Facts) -> bool:
    """Whether the kernel would compute something else with a larger buffer, as it would in a copy of all of it."""
    for use in facts.bindings.buffer_uses[buffer]:
        call = use.parent and use.parent.node
        if isinstance(call, Call) and call.op in FILLS:
            continue
        if not isinstance(use.node, Load | Store | Region) or use.node.indices is None:
            return True
    return _asks_for_size(case.document, buffer.name, case.document.rest(declaration)[1:])


def _asks_for_size(document: Document, buffer: str, body: Sequence[tree.Stmt], depth: int = 0) -> bool:
    """The IR does not show `buffer.shape[0]`, the end of `buffer[2:]` or `buffer[:-1]`, or the uses on other paths."""
    for name in (x for statement in body for x in mentions(statement, buffer)):
        match parent := document.parent(name):
            case tree.Subscript(_, indices):
                if any(map(_depends_on_size, items_of(indices))):
                    return True
            case tree.Attribute(_, "dtype") | tree.Call(tree.Attribute(_, "clear" | "fill")):
                pass
            case tree.Call(tree.Name(called), args) if name in args and depth < _DEEPEST_CALL:
                macro = document.binder(called, parent)
                if not isinstance(macro, tree.FunctionDef) or any(isinstance(arg, tree.Starred) for arg in args):
                    return True
                given = [*macro.args.posonlyargs, *macro.args.args][args.index(name) :]
                if not given or _asks_for_size(document, given[0].arg, macro.body, depth + 1):
                    return True
            case _:
                return True
    return False


def _depends_on_size(index: tree.Expr) -> bool:
    ends = (index.lower, index.upper) if isinstance(index, tree.Slice) else (index,)
    return ends[-1] is None or any(isinstance(end, tree.UnaryOp) and end.op == "-" for end in ends)


def bound_loop(case: Case, facts: Facts, site: Site[For]) -> Fix:
    """A `T.Parallel` over a part of a fragment runs over all of it, under a guard."""
    document, loop = case.document, site.node
    case.require_fault_in_every_use(loop)
    statement = document.find(loop.span, tree.For)
    names = [document.text(target) for target in items_of(statement.target)]
    require(integer_value(loop.start) == 0 and loop.var.name in names)
    if not isinstance(call := statement.iter, tree.Call) or len(call.args) != len(names):
        raise NoFix
    extent = call.args[names.index(loop.var.name)]
    constants = SymbolicConstants(document, facts)
    general = constants.counterpart(site)
    accesses = [x.node for x in constants.facts.index.below(general) if isinstance(x.node, Load | Store)]
    axes = (
        (access.buffer, size)
        for access in accesses
        if access.buffer.scope == FRAGMENT
        for index, size in zip(access.indices, access.buffer.shape or (), strict=False)
        if index == loop.var
    )
    fragment, size = next(axes, (None, None))
    if fragment is None or size is None:
        raise NoFix
    # The guard is evaluated in each iteration, whereas the extent was evaluated once.
    stored = facts.flow.written_in(site)
    require(not any(isinstance(node, Load) and node.buffer in stored for node in walk(loop.stop)))
    require(document.can_repeat(extent, statement.body[0]))
    bound = Wording(case, facts, statement).size(size, constants)
    limit = document.addend(extent)
    edits = [document.replace(extent, bound), *document.wrap(statement.body, f"if {loop.var.name} < {limit}:")]
    context = constants.facts.flow.place_of(general).context
    assumption = None
    if not context.proves(context.term(general.node.stop) <= context.term(size)):
        assumption = f"`{limit}` is at most `{bound}`, so that the loop stays inside `{fragment.name}`"
    return make_fix(f"loop to `{bound}`, and guard the body", edits, assumption)
