"""The values that an integer variable can have at a place, in the author's names."""

from __future__ import annotations

from math import isfinite

from minitir.analysis import Facts
from minitir.arith.context import Context
from minitir.arith.from_ir import limits
from minitir.arith.terms import Symbol, Term
from minitir.ir import Var
from minitir.model.sites import Site


def range_at(site: Site[Var], facts: Facts) -> tuple[str | None, str | None]:
    """The least and the largest value, as text; None for an end that is not known."""
    var, context = site.node, facts.flow.place_of(site).context
    if var.id not in context.values:  # This is where it is bound: ask in the first place that it reaches.
        later = (facts.flow.place_of(each).context for each in facts.index.in_order[site.order :])
        context = next((each for each in later if var.id in each.values), context)
    value = facts.bindings.values.get(var) if var.id not in context.values else None
    term, bounds = context.term(value or var), context.bounds(value or var)
    least, most = limits(var.dtype)
    return _end(context, term, bounds.low, -1, least), _end(context, term, bounds.high, 1, most)


def _end(context: Context, term: Term, bound: Term | None, sign: int, limit: float) -> str | None:
    """One end of a range, as tight as the guards around it are proved to make a numeric one."""
    if bound is not None and bound.value is None and bound != term and (text := _term_text(bound)):
        return text
    number = (term.high if sign > 0 else term.low) if bound is None or bound.value is None else bound.value
    if not isfinite(number) or (number - limit) * sign >= 0:
        return None
    proved, refuted = int(number), (term.low - 1 if sign > 0 else term.high + 1)
    while isfinite(refuted) and abs(proved - refuted) > 1:
        middle = (proved + int(refuted)) // 2
        if context.proves(term * sign <= middle * sign):
            proved = middle
        else:
            refuted = middle
    return str(proved)


def _term_text(term: Term) -> str | None:
    """None if it rests on something that has no name."""
    text = ""
    for symbol, times in term.parts.items():
        if (part := _symbol_text(symbol)) is None:
            return None
        factor = f"({part})" if symbol.op in ("//", "%") and times != 1 else part
        text += (" - " if times < 0 else " + ") + (factor if abs(times) == 1 else f"{abs(times)} * {factor}")
    if term.constant or not text:
        text += f" {'-' if term.constant < 0 else '+'} {abs(term.constant)}"
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def _symbol_text(symbol: Symbol) -> str | None:
    if symbol.var:
        return symbol.var.name if symbol.shown == symbol.term else None
    operands = [text for text in map(_term_text, symbol.operands) if text]
    if len(operands) < len(symbol.operands) or symbol.op not in ("*", "//", "%", "min", "max"):
        return None
    if symbol.op in ("min", "max"):
        return f"{symbol.op}({', '.join(operands)})"
    return f" {symbol.op} ".join(f"({text})" if " " in text else text for text in operands)
