"""Statements about terms, with every negation pushed down to a comparison."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from minitir.arith.terms import Symbol, Term


class Condition:
    """Combine conditions with `&`, `|` and `~`. What intervals alone decide is `TRUE` or `FALSE` itself."""

    __slots__ = ("_is_opaque", "_leaves")
    _is_opaque: bool
    _leaves: frozenset[Symbol]

    def terms(self) -> Iterator[Term]:
        raise NotImplementedError

    def holds(self, value_of: Callable[[Term], int]) -> bool:
        raise NotImplementedError

    def map(self, change: Callable[[Term], Term]) -> Condition:
        raise NotImplementedError

    def __invert__(self) -> Condition:
        raise NotImplementedError

    def __and__(self, other: Condition) -> Condition:
        return other if self is TRUE else self if other is TRUE else all_of((self, other))

    def __or__(self, other: Condition) -> Condition:
        return other if self is FALSE else self if other is FALSE else any_of((self, other))

    def __bool__(self) -> bool:
        raise TypeError("a condition has no truth value: ask a `Context`, or compare it with `TRUE`")

    @property
    def leaves(self) -> frozenset[Symbol]:
        """The variables and opaque values that it depends on."""
        try:
            return self._leaves
        except AttributeError:
            self._leaves = frozenset().union(*[term.leaves for term in self.terms()])
            return self._leaves

    @property
    def is_opaque(self) -> bool:
        """Whether it depends on a value that no witness may choose."""
        try:
            return self._is_opaque
        except AttributeError:
            self._is_opaque = any(term.is_opaque for term in self.terms())
            return self._is_opaque


class Comparison(Condition):
    """`term >= 0` or `term == 0`."""

    __slots__ = ("op", "term")

    def __init__(self, op: Literal[">=", "=="], term: Term) -> None:
        self.op = op
        self.term = term

    def __repr__(self) -> str:
        return f"{self.term} {self.op} 0"

    def terms(self) -> Iterator[Term]:
        yield self.term

    def holds(self, value_of: Callable[[Term], int]) -> bool:
        return value_of(self.term) >= 0 if self.op == ">=" else value_of(self.term) == 0

    def map(self, change: Callable[[Term], Term]) -> Condition:
        term = change(self.term)
        return self if term is self.term else nonnegative(term) if self.op == ">=" else zero(term)

    def __invert__(self) -> Condition:
        return self.term < 0 if self.op == ">=" else (self.term < 0) | (self.term > 0)


class Junction(Condition):
    __slots__ = ("op", "parts")

    def __init__(self, op: Literal["and", "or"], parts: tuple[Condition, ...]) -> None:
        self.op = op
        self.parts = parts

    def __repr__(self) -> str:
        return f"({f' {self.op} '.join(map(repr, self.parts))})" if self.parts else str(self is TRUE)

    def terms(self) -> Iterator[Term]:
        for part in self.parts:
            yield from part.terms()

    def holds(self, value_of: Callable[[Term], int]) -> bool:
        return (all if self.op == "and" else any)(part.holds(value_of) for part in self.parts)

    def map(self, change: Callable[[Term], Term]) -> Condition:
        return (all_of if self.op == "and" else any_of)(part.map(change) for part in self.parts)

    def __invert__(self) -> Condition:
        return (any_of if self.op == "and" else all_of)(~part for part in self.parts)


TRUE = Junction("and", ())
FALSE = Junction("or", ())


def nonnegative(term: Term) -> Condition:
    return TRUE if term.low >= 0 else FALSE if term.high < 0 else Comparison(">=", term)


def zero(term: Term) -> Condition:
    return FALSE if term.low > 0 or term.high < 0 else TRUE if term.low == term.high else Comparison("==", term)


def all_of(conditions: Iterable[Condition]) -> Condition:
    return _join(conditions, TRUE, FALSE)


def any_of(conditions: Iterable[Condition]) -> Condition:
    return _join(conditions, FALSE, TRUE)


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, Junction) and condition.op == "and" else (condition,)


def _join(conditions: Iterable[Condition], neutral: Junction, decisive: Junction) -> Condition:
    parts: list[Condition] = []
    for condition in conditions:
        if condition is decisive:
            return decisive
        parts += condition.parts if isinstance(condition, Junction) and condition.op == neutral.op else (condition,)
    return neutral if not parts else parts[0] if len(parts) == 1 else Junction(neutral.op, tuple(parts))
