"""Helpers for wording messages: plurals, lists, escapes and spelling suggestions."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or f'{singular}s'}"


def listed(names: Iterable[object]) -> str:
    """One or more, as in "`a`, `b` and `c`"."""
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def tupled(items: Iterable[str]) -> str:
    """As Python writes a tuple."""
    texts = list(items)
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def escaped(text: str) -> str:
    """`text` on one line, with control and invisible characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def nearest_spelling(name: str, options: Iterable[str], likeness: float = 0.7) -> str | None:
    return _nearest(name, frozenset(options), likeness)


@lru_cache(maxsize=64)  # A host loop repeats the same typo in every iteration.
def _nearest(name: str, options: frozenset[str], likeness: float) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {option.lower(): option for option in sorted(options) if option != name}
    found = get_close_matches(name.lower(), list(by_lower_case), n=1, cutoff=likeness)
    return by_lower_case[found[0]] if found else None
