"""The footprint of an access: the condition on an element under which some iteration touches it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from math import gcd

from minitir.arith.context import Context
from minitir.arith.extremes import extreme
from minitir.arith.terms import Condition, Substitution, Symbol, Term, all_of
from minitir.ir import Buffer
from minitir.model.accesses import shape_of


def may_touch(
    indices: Sequence[Term], guards: Iterable[Condition], moving: Set[Symbol], element: Sequence[Term]
) -> Condition:
    """A condition that holds wherever `indices` equal `element` for some values of the iterations `moving`.

    It may hold elsewhere too, so only its negation proves anything. It is exact where each index has one moving
    iteration, or is dense. No part of it is opaque unless `element` is.
    """
    parts: list[Condition] = []
    solved: dict[Symbol, Term] = {}
    for index, wanted in zip(indices, element, strict=True):
        if index.is_opaque or index.high < 0:  # A negative index may count from the end.
            continue
        steps = {symbol: times for symbol, times in index.parts.items() if not symbol.leaves.isdisjoint(moving)}
        distance = wanted - (index - Term(steps))
        if not steps:
            parts.append(distance.equals(0))
            continue
        parts.append((distance % gcd(*steps.values())).equals(0))
        low, high = extreme(index, -1, moving), extreme(index, 1, moving)
        parts += [wanted >= low] if low is not None and not low.is_opaque else []
        parts += [wanted <= high] if high is not None and not high.is_opaque else []
        (symbol, times), *others = steps.items()
        if not others and symbol in moving:
            value = distance // times
            parts.append(solved.setdefault(symbol, value).equals(value))
    known = [guard for guard in guards if guard.leaves & moving <= solved.keys() and not guard.is_opaque]
    substitute = Substitution(solved)
    return all_of(parts + [guard.map(substitute) for guard in known])


def is_inside(indices: Sequence[Term], buffer: Buffer, context: Context) -> Condition:
    return all_of((x >= 0) & (x < size) for x, size in zip(indices, shape_of(buffer, context), strict=True))


def iterations(context: Context) -> set[Symbol]:
    return set(context.counters)
