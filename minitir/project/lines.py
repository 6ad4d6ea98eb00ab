"""The logical lines of a source, and their comments. It need not be valid Python."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from minitir.diagnostics.source import Source

# A group that repeats for each character of a string would take 100 bytes for each.
_MARKS = (
    r"""(?s)'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|"{3}[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"{3}"""
    r"""|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|\\\n"""
    r"|(?P<comment>#[^\n]*)|(?P<opening>[(\[{])|(?P<closing>[)\]}])|(?P<end>\n|\Z)"
)


class Line(NamedTuple):
    """A statement or the head of one, from the start of its first line to the end of its last; or a line with none."""

    start: int
    end: int
    indent: int
    code: str  # Without its comments and its indent.
    comments: tuple[tuple[int, int], ...]


class Lines:
    def __init__(self, source: Source) -> None:
        self._text = source.text
        self.all = list(_lines(source.text))
        self._starts = [line.start for line in self.all]

    def number_at(self, offset: int) -> int:
        """The index in `all` of the line that holds a character."""
        return bisect_right(self._starts, offset) - 1

    def at(self, offset: int) -> Line:
        return self.all[self.number_at(offset)]

    def code_of(self, start: int, end: int) -> str:
        """A stretch of the text, as far as it lies in its first line, and without comments."""
        line = self.at(start)
        end = min(end, line.end)
        return _without(self._text, start, end, [(a, b) for a, b in line.comments if start <= a < end])

    def definitions_around(self, offset: int) -> list[str]:
        """The names of the functions and classes, the outermost first."""
        number = self.number_at(offset)
        names, indent = [], self.all[number].indent + 1
        for line in self.all[number::-1]:
            if line.code and line.indent < indent:
                indent = line.indent
                if head := re.match(r"(?:async\s+)?(?:def|class)\s+(\w+)", line.code):
                    names.append(head[1])
                if not indent:
                    break
        return names[::-1]


def _lines(text: str) -> Iterator[Line]:
    leading = re.compile(r"([ \t\f]*)(.?)")
    start, depth = 0, 0
    comments: list[tuple[int, int]] = []

    def margin(offset: int) -> tuple[int, str]:
        found = leading.match(text, offset)
        assert found is not None
        return len(found[1]), found[2]

    for mark in re.finditer(_MARKS, text):
        if mark.lastgroup == "comment":
            comments.append(mark.span())
        elif mark.lastgroup in ("opening", "closing"):
            depth += 1 if mark.lastgroup == "opening" else -1
        elif mark.lastgroup == "end":
            indent = margin(start)[0]
            if depth > 0 and mark[0]:
                # A bracket that is never closed ends where the indent does.
                next_indent, first = margin(mark.end())
                if next_indent > indent or first in ")]}#":
                    continue
            yield Line(start, mark.start(), indent, _without(text, start, mark.start(), comments), tuple(comments))
            start, depth, comments = mark.end(), 0, []


def _without(text: str, start: int, end: int, comments: list[tuple[int, int]]) -> str:
    cuts = [start, *(offset for comment in comments for offset in comment), end]
    return "".join(text[first:last] for first, last in zip(cuts[::2], cuts[1::2], strict=True)).strip()
