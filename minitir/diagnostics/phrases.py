"""Bits of English that all messages share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or f'{singular}s'}"


def listed(names: Iterable[object]) -> str:
    """One or more, as in "`a`, `b` and `c`"."""
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def tupled(texts: Sequence[str]) -> str:
    """As Python writes a tuple."""
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def escaped(text: str) -> str:
    """`text` on one line, with control and invisible characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
