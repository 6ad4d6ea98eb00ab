"""A slice whose constant length is hidden behind a mutable scalar."""

from __future__ import annotations

import re

from minitir.analysis.facts import Facts
from minitir.arith import Normalizer, atoms, to_expr
from minitir.diagnostics.reports import Fix
from minitir.fixes.constants import SymbolicConstants
from minitir.fixes.document import NoFix, items_of, require
from minitir.fixes.planning import Case, make_fix
from minitir.fixes.wording import Wording
from minitir.ir import MUTABLE_SCALAR, Call, Evaluate, Expr, Load, Node, Region, Slice, Store, Var, rewrite
from minitir.model.sites import Site
from minitir.parser.syntax import tree

_LOOSER_THAN_PLUS = re.compile(r"[<>&|^]|\b(?:if|and|or)\b")


def plain_slice(case: Case, facts: Facts, call: Site[Call], region: Region, piece: Slice) -> Fix:
    document = case.document
    if call.parent and isinstance(call.parent.node, Evaluate):
        case.require_fault_in_every_use(call.parent.node)
    subscript = document.exactly(piece.span)
    indices = items_of(subscript.slice) if isinstance(subscript, tree.Subscript) else ()
    require(not any(isinstance(index, tree.Starred) for index in indices))
    written = next((node for node, index in zip(indices, region.indices or (), strict=False) if index is piece), None)
    if not isinstance(written, tree.Slice) or written.upper is None or written.step is not None:
        raise NoFix
    constants = SymbolicConstants(document, facts)
    general = constants.counterpart(
        next(site for site in facts.sites(Slice) if site.node is piece and call.holds(site))
    )
    length = Wording(case, facts, written).size(_length(general, constants.facts), constants)
    if written.lower is not None:
        require(document.can_repeat(written.lower, written))
        length = f"({length})" if _LOOSER_THAN_PLUS.search(length) else length
        length = f"{document.addend(written.lower)} + {length}"
    return make_fix(f"end the slice at `{length}`", [document.replace(written.upper, length)])


def _length(where: Site[Slice], facts: Facts) -> Expr:
    """A guess from the last value stored in each scalar, which the reasoner then has to prove."""

    def stored_before(site: Site[Node], value: Expr) -> Expr:
        def last_value(node: Node) -> Node:
            if isinstance(node, Load) and node.buffer.scope == MUTABLE_SCALAR:
                stores = [x for x in facts.sites(Store) if x.node.buffer == node.buffer and x.end <= site.order]
                return stored_before(stores[-1], stores[-1].node.value) if stores else node
            return node

        return rewrite(value, last_value)

    piece = where.node
    start, stop = (stored_before(where, end) for end in (piece.start, piece.stop))
    difference = Normalizer(facts.bindings.values).difference(stop, start)
    require(all(isinstance(leaf, Var) and leaf.host for leaf in atoms(difference)))
    length, context = to_expr(difference, piece.stop.dtype), facts.flow.place_of(where).context
    require(context.proves((context.term(piece.stop) - context.term(piece.start)).equals(context.term(length))))
    return length
