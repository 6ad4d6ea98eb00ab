"""Places as the protocol counts them: lines from 0, and columns in the code units of the agreed encoding."""

from __future__ import annotations

import re
from difflib import SequenceMatcher

from lsprotocol import types

from minitir.diagnostics.source import Source, Span

# Python's `splitlines` also breaks at form feeds and at U+2028, which no editor does.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]*\Z")
_LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def lines_of(text: str) -> list[str]:
    """With their ends. The last is the one that has none, and may be empty."""
    lines: list[str] = _LINE.findall(text)
    return lines[:-1] if len(lines) > 1 and not lines[-2].endswith(("\r", "\n")) else lines


def line_end_of(text: str) -> str:
    return found[0] if (found := _LINE_END.search(text)) else "\n"


class Units:
    def __init__(self, encoding: str = "utf-16") -> None:
        self._codec, self._unit_bytes = _CODECS[encoding]

    def width(self, text: str) -> int:
        return len(text) if text.isascii() else len(text.encode(self._codec, "surrogatepass")) // self._unit_bytes

    def position(self, source: Source, offset: int) -> types.Position:
        line, column = source.position(min(offset, len(source.text)))
        return types.Position(line - 1, self.width(source.lines[line - 1][: column - 1]))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.source, span.start), self.position(span.source, span.end))

    def offset(self, text: str, position: types.Position) -> int:
        """A place past the end of a line, or of the text, means that end."""
        lines = lines_of(text)
        if position.line >= len(lines):
            return len(text)
        line, column, left = lines[position.line].rstrip("\r\n"), 0, position.character
        while column < len(line) and (left := left - self.width(line[column])) >= 0:
            column += 1
        return sum(map(len, lines[: position.line])) + column

    def changed(self, text: str, change: types.TextDocumentContentChangeEvent) -> str:
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return change.text
        start, end = sorted(self.offset(text, position) for position in (change.range.start, change.range.end))
        return text[:start] + change.text + text[end:]

    def edits(self, before: str, after: str) -> list[types.TextEdit]:
        """Only the lines that differ are replaced, so that the editor keeps its cursor, marks and folds."""
        old, new = lines_of(before), lines_of(after)

        def start_of(line: int) -> types.Position:
            return types.Position(line, 0) if line < len(old) else types.Position(line - 1, self.width(old[-1]))

        return [
            types.TextEdit(types.Range(start_of(first), start_of(last)), "".join(new[new_first:new_last]))
            for kind, first, last, new_first, new_last in SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
        ]
