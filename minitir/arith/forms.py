"""Linear forms: sums of atoms with integer coefficients, over the unbounded integers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import gcd, prod
from typing import Any, Literal, NamedTuple, TypeAlias, Union

from minitir.ir import Expr, Var
from minitir.ir.build import INTEGER_OPERATORS

# A product of sums is multiplied out up to this many terms.
_MAX_TERMS = 64


class Compound(NamedTuple):
    """A nonlinear atom. A product has two or more operands, the others two; commuting operands are sorted."""

    op: Literal["*", "//", "%", "min", "max"]
    operands: tuple[Linear, ...]


# An `Expr` here is a variable, or something that integer reasoning cannot look into, such as a load.
Atom: TypeAlias = Union[Expr, Compound]  # noqa: UP007 - evaluated at run time


class Linear:
    """`constant + sum(coefficient * atom)`. Atoms are sorted and no coefficient is 0, so equal sums compare equal."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: Iterable[tuple[Atom, int]] = (), constant: int = 0) -> None:
        totals: dict[Atom, int] = {}
        for atom, coefficient in terms:
            totals[atom] = totals.get(atom, 0) + coefficient
        kept = [term for term in totals.items() if term[1]]
        if len(kept) > 1:
            kept.sort(key=lambda term: _atom_order(term[0]))
        self.terms = tuple(kept)
        self.constant = constant

    @staticmethod
    def of(value: Atom | int) -> Linear:
        return Linear((), value) if isinstance(value, int) else Linear(((value, 1),))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linear) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.terms, self.constant))

    def __repr__(self) -> str:
        return f"Linear({self.terms!r}, {self.constant})"

    @property
    def value(self) -> int | None:
        """The constant, if that is all there is."""
        return None if self.terms else self.constant

    def coefficient(self, atom: Atom) -> int:
        return dict(self.terms).get(atom, 0)

    def leaves(self) -> Iterator[Expr]:
        """The variables and other indivisible expressions that the form depends on, at any depth."""
        for atom, _ in self.terms:
            if isinstance(atom, Compound):
                for operand in atom.operands:
                    yield from operand.leaves()
            else:
                yield atom

    def evaluate(self, value_of: Callable[[Expr], int]) -> int:
        """The form's value, given those of its leaves. A zero divisor raises `ZeroDivisionError`."""
        total = self.constant
        for atom, coefficient in self.terms:
            if isinstance(atom, Compound):
                values = [operand.evaluate(value_of) for operand in atom.operands]
                total += coefficient * (prod(values) if atom.op == "*" else INTEGER_OPERATORS[atom.op](*values))
            else:
                total += coefficient * value_of(atom)
        return total

    def scaled(self, factor: int) -> Linear:
        return Linear(((atom, coefficient * factor) for atom, coefficient in self.terms), self.constant * factor)

    def __neg__(self) -> Linear:
        return self.scaled(-1)

    def __add__(self, other: Linear) -> Linear:
        return _rejoin(Linear(self.terms + other.terms, self.constant + other.constant))

    def __sub__(self, other: Linear) -> Linear:
        return self + -other

    def __mul__(self, other: Linear) -> Linear:
        if not other.terms:
            return self.scaled(other.constant)
        if not self.terms:
            return other.scaled(self.constant)
        if len(self.terms) * len(other.terms) > _MAX_TERMS:
            return Linear.of(_product((self, other)))
        terms: list[tuple[Atom, int]] = [
            (_product(_factors(a) + _factors(b)), m * n) for a, m in self.terms for b, n in other.terms
        ]
        terms += self.scaled(other.constant).terms + other.scaled(self.constant).terms
        return Linear(terms, self.constant * other.constant)

    def __floordiv__(self, divisor: Linear) -> Linear:
        quotient, rest, divisor, _ = _divide(self, divisor)
        if rest.value == 0 and divisor.value != 0:
            return quotient
        match rest.terms, divisor.value:
            case (), int(outer) if outer:
                return quotient + Linear.of(rest.constant // outer)
            case ((Compound("//", (inner, Linear(terms=(), constant=first))), 1),), int(outer) if min(first, outer) > 0:
                return quotient + (inner + Linear.of(rest.constant * first)) // Linear.of(first * outer)
        return quotient + Linear.of(Compound("//", (rest, divisor)))

    def __mod__(self, divisor: Linear) -> Linear:
        _, rest, divisor, common = _divide(self, divisor)
        if rest.value == 0 and divisor.value != 0:
            return rest
        match rest.terms, divisor.value:
            case (), int(outer) if outer:
                return Linear.of(rest.constant % outer * common)
            case ((Compound("%", (inner, Linear(terms=(), constant=first))), 1),), int(outer) if (
                outer and first and first % outer == 0
            ):
                return ((inner + Linear.of(rest.constant)) % divisor).scaled(common)
        return Linear(((Compound("%", (rest, divisor)), common),))

    def min(self, other: Linear) -> Linear:
        return _extreme("min", self, other)

    def max(self, other: Linear) -> Linear:
        return _extreme("max", self, other)


def _atom_order(atom: Atom) -> tuple[Any, ...]:
    if isinstance(atom, Compound):
        return 1, atom.op, tuple(map(_form_order, atom.operands))
    return (0, atom.id) if isinstance(atom, Var) else (2, repr(atom))


def _form_order(form: Linear) -> tuple[Any, ...]:
    return not form.terms, [(_atom_order(atom), coefficient) for atom, coefficient in form.terms], form.constant


def _factors(atom: Atom) -> tuple[Linear, ...]:
    return atom.operands if isinstance(atom, Compound) and atom.op == "*" else (Linear.of(atom),)


def _product(factors: Iterable[Linear]) -> Compound:
    return Compound("*", tuple(sorted(factors, key=_form_order)))


def _extreme(op: Literal["min", "max"], left: Linear, right: Linear) -> Linear:
    difference = (left - right).value
    if difference is None:
        return Linear.of(Compound(op, tuple(sorted((left, right), key=_form_order))))
    return left if (difference <= 0) == (op == "min") else right


def _divide(dividend: Linear, divisor: Linear) -> tuple[Linear, Linear, Linear, int]:
    """`quotient, rest, reduced, common` such that `dividend = quotient * divisor + common * rest`.

    `reduced` is `divisor / common`, so `rest` over `reduced` is all that is left to divide.
    """
    if divisor.terms:
        return (*_split_multiples(dividend, divisor), divisor, 1)
    size = divisor.constant
    if size == 0:
        return Linear(), dividend, divisor, 1
    whole, offset = divmod(dividend.constant, size)
    quotient = Linear(((atom, n // size) for atom, n in dividend.terms if n % size == 0), whole)
    others = [(atom, n) for atom, n in dividend.terms if n % size]
    common = gcd(size, offset, *(n for _, n in others))
    rest = Linear(((atom, n // common) for atom, n in others), offset // common)
    return quotient, rest, Linear.of(size // common), common


def _split_multiples(dividend: Linear, divisor: Linear) -> tuple[Linear, Linear]:
    """`quotient, rest` for a symbolic divisor: the terms that are plain multiples of it, divided, and the others."""
    if dividend == divisor:
        return Linear.of(1), Linear()
    if len(divisor.terms) > 1 or divisor.constant:
        return Linear(), dividend
    ((unit, size),) = divisor.terms
    quotient, others = Linear(), []
    for atom, coefficient in dividend.terms:
        factors = _without(_factors(atom), _factors(unit))
        if factors is None or coefficient % size:
            others.append((atom, coefficient))
        else:
            quotient += prod(factors, start=Linear.of(coefficient // size))
    return quotient, Linear(others, dividend.constant)


def _without(factors: tuple[Linear, ...], removed: tuple[Linear, ...]) -> list[Linear] | None:
    left = list(factors)
    for factor in removed:
        if factor not in left:
            return None
        left.remove(factor)
    return left


def _rejoin(form: Linear) -> Linear:
    """Turn `x // d * d + x % d` back into `x`, which undoes the split of a fused loop."""
    for atom, times in form.terms:
        if isinstance(atom, Compound) and atom.op == "%" and len(form.terms) > 1:
            dividend, divisor = atom.operands
            whole = (Linear.of(Compound("//", atom.operands)) * divisor).scaled(times)
            if whole.terms and all(form.coefficient(part) == n for part, n in whole.terms):
                return Linear((*form.terms, *(-whole).terms, (atom, -times)), form.constant) + dividend.scaled(times)
    return form
