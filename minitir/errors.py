"""What the public functions raise."""

from __future__ import annotations

from collections.abc import Iterable

from minitir.spelling import nearest_spelling


class MinitirError(Exception):
    """A request that cannot be met. Its message is one line that names the cause."""


class MinitirWarning(UserWarning):
    """A choice that had no effect, where there is no report to say so."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message that offers the nearest spelling; empty if nothing is near."""
    nearest = nearest_spelling(wrong, known, likeness=0.6)
    return f"; did you mean `{nearest}`?" if nearest else ""
