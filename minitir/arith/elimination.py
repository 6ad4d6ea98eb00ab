"""Integer solutions of linear constraints: Fourier-Motzkin elimination, which branches where no integer fits."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd

Sum = tuple[tuple[int, int], ...]  # Each variable's number and coefficient, in order of the numbers.
Row = tuple[Sum, int]  # A sum plus a constant.
Model = dict[int, int]


class Exhausted(Exception):
    """A search needs more work than it is allowed, so it has shown neither that there is a solution nor none."""

    def __init__(self, limit: str = "the arithmetic needs more steps than the reasoner is allowed") -> None:
        super().__init__(limit)


class Budget:
    """Counts rows, so that an answer does not depend on the machine or on the size of any number."""

    def __init__(self, rows: int) -> None:
        self._left = rows

    def spend(self, rows: int) -> None:
        self._left -= rows
        if self._left < 0:
            raise Exhausted


def solve(nonnegative: Iterable[Row], zero: list[Row], budget: Budget) -> Model | None:
    """Values near 0 that satisfy all rows; None if there are none. A variable that is left out is 0."""
    return _solve({}, nonnegative, zero, budget)


def _solve(table: dict[Sum, int], added: Iterable[Row], zero: list[Row], budget: Budget) -> Model | None:
    """`table` holds rows that are already divided by their GCD. It is modified."""
    for terms, constant in added:
        if not terms:
            if constant < 0:
                return None
            continue
        if (common := gcd(*[times for _, times in terms])) > 1:
            terms, constant = tuple([(x, times // common) for x, times in terms]), constant // common
        if table.get(terms, constant + 1) > constant:
            table[terms] = constant
            opposite = table.get(tuple([(x, -times) for x, times in terms]))
            if opposite is not None and opposite + constant <= 0:
                if opposite + constant < 0:
                    return None
                zero = [*zero, (terms, constant)]
    budget.spend(len(table) + 8)
    if zero:
        return _substitute(table, zero, budget)
    return _eliminate(table, budget) if table else {}


def _substitute(table: dict[Sum, int], zero: list[Row], budget: Budget) -> Model | None:
    """Solves an equation for a variable or, if none has coefficient 1, takes a step of Euclid's algorithm on it."""
    if any(constant % gcd(*[times for _, times in terms]) if terms else constant for terms, constant in zero):
        return None
    zero = [row for row in zero if row[0]]
    if not zero:
        return _solve(table, (), zero, budget)
    terms, constant = zero[0]
    pivot, size = min(terms, key=lambda term: (abs(term[1]), -term[0]))
    is_solved = all(times % size == 0 for _, times in terms)
    # Adding a multiple of `change` to a row replaces the pivot: by its value, or by a new variable of the same number.
    shift = tuple((x, -(times // size)) for x, times in terms if is_solved or x != pivot)
    change = shift, -(constant // size)

    def changed(row: Row) -> Row:
        times = dict(row[0]).get(pivot)
        return _combine(row, 1, change, times) if times else row

    with_pivot = [terms for terms in table for x, _ in terms if x == pivot]
    added = [changed((terms, table.pop(terms))) for terms in with_pivot]
    model = _solve(table, added, [changed(row) for row in zero[is_solved:]], budget)
    if model is not None:
        model[pivot] = model.get(pivot, 0) + _value(change, model)
    return model


def _eliminate(table: dict[Sum, int], budget: Budget) -> Model | None:
    pivot = _cheapest(table)
    lower: list[tuple[int, Row]] = []
    upper: list[tuple[int, Row]] = []
    others = {}
    for row in table.items():
        for x, times in row[0]:
            if x == pivot:
                (lower if times > 0 else upper).append((abs(times), row))
                break
        else:
            others[row[0]] = row[1]
    budget.spend(len(lower) * len(upper))
    model = _solve(others, [_combine(low, b, high, a) for a, low in lower for b, high in upper], [], budget)
    if model is None:
        return None
    least = max([-(_value(row, model) // times) for times, row in lower], default=None)
    most = min([_value(row, model) // times for times, row in upper], default=None)
    if least is None or most is None or least <= most:
        value = 0 if least is None else max(least, 0)
        model[pivot] = value if most is None else min(value, most)
        return model
    for side in (((pivot, -1),), most), (((pivot, 1),), -most - 1):
        if (model := _solve(table.copy(), [side], [], budget)) is not None:
            return model
    return None


def _cheapest(table: dict[Sum, int]) -> int:
    """The variable to eliminate: one that loses no precision if possible, and that adds the fewest rows."""
    counts: dict[int, list[int]] = {}  # Numbers of lower and upper bounds, and the largest coefficient of each.
    for terms in table:
        for x, times in terms:
            if (count := counts.get(x)) is None:
                count = counts[x] = [0, 0, 1, 1]
            if times > 0:
                count[0] += 1
                if times > count[2]:
                    count[2] = times
            else:
                count[1] += 1
                if -times > count[3]:
                    count[3] = -times
    costs = [(a if a < b else b, lower * upper - lower - upper, -x) for x, (lower, upper, a, b) in counts.items()]
    return -min(costs)[2]


def _combine(left: Row, a: int, right: Row, b: int) -> Row:
    totals = {x: times * a for x, times in left[0]}
    for x, times in right[0]:
        totals[x] = totals.get(x, 0) + times * b
    return tuple(sorted([term for term in totals.items() if term[1]])), left[1] * a + right[1] * b


def _value(row: Row, model: Model) -> int:
    return row[1] + sum([times * model.get(x, 0) for x, times in row[0]])
