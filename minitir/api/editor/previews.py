"""What to show between an edit and the end of its check: what a glance finds, and the earlier findings elsewhere."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from minitir.diagnostics import Diagnostic, Related
from minitir.source import Source, Span


class Preview(NamedTuple):
    """Its diagnostics have no fixes."""

    source: Source
    diagnostics: Sequence[Diagnostic]
    troubles: Sequence[str]


class Change:
    """The one stretch in which two states of a text differ."""

    def __init__(self, old: Source, new: Source) -> None:
        self._old, self._new = old, new
        self._start = _common_length(old.text, new.text)
        kept = _common_length(old.text[self._start :][::-1], new.text[self._start :][::-1])
        self._old_end, self._growth = len(old.text) - kept, len(new.text) - len(old.text)

    @property
    def lines(self) -> Span:
        """The whole lines of the new text that it touches."""
        text = self._new.text
        end = text.find("\n", self._old_end + self._growth)
        return Span(self._new, text.rfind("\n", 0, self._start) + 1, len(text) if end < 0 else end)

    def moved(self, span: Span) -> Span | None:
        """Where a span of the old text is now. None if the change touches it, or a call that leads to it."""
        call = span.call and self.moved(span.call)
        if span.call and not call:
            return None
        if os.path.abspath(span.source.path) != os.path.abspath(self._old.path):
            return span._replace(call=call)
        if span.start <= self._old_end and self._start <= span.end:
            return None
        shift = self._growth if span.start > self._old_end else 0
        return Span(self._new, span.start + shift, span.end + shift, call)


def _common_length(one: str, other: str) -> int:
    """Of their beginnings. Halving leaves the comparing to Python's own strings."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def merged(earlier: Iterable[Diagnostic], change: Change, glanced: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Where both have a finding, the earlier one stands: its wording rests on all instances and paths."""
    shown = {_key(found): found for found in glanced}
    for found in earlier:
        if found.rule != "syntax-error" and (span := change.moved(found.span)):
            related = tuple(Related(at, each.message) for each in found.related if (at := change.moved(each.span)))
            moved = Diagnostic(span, found.rule, found.severity, found.message, found.help, related)
            shown[_key(moved)] = moved
    return [shown[key] for key in sorted(shown)]


def _key(found: Diagnostic) -> tuple[str, int, int, str]:
    return found.path, found.span.start, found.span.end, found.rule
