"""The name that was probably meant."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache


def nearest_spelling(name: str, options: Iterable[str], likeness: float = 0.7) -> str | None:
    return _nearest(name, frozenset(options), likeness)


@lru_cache(maxsize=64)  # A host loop meets one slip on every turn.
def _nearest(name: str, options: frozenset[str], likeness: float) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {option.lower(): option for option in sorted(options) if option != name}
    found = get_close_matches(name.lower(), list(by_lower_case), n=1, cutoff=likeness)
    return by_lower_case[found[0]] if found else None
