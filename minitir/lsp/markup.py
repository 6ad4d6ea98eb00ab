"""Hovers as text. All that comes from the user's file stands in code, where Markdown and HTML mean nothing."""

from __future__ import annotations

import re

from lsprotocol import types

from minitir.diagnostics.phrases import escaped
from minitir.editor.hovers import Description, Hover, Note

_MAX_LENGTH = 400


def render(hover: Hover, as_markdown: bool) -> types.MarkupContent:
    given: tuple[Note, ...] = (("with", hover.arguments),) if hover.arguments else ()
    *others, last = hover.descriptions
    descriptions = [*others, last._replace(notes=(*last.notes, *given))]
    if as_markdown:
        return types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(map(_markdown, descriptions)))
    return types.MarkupContent(types.MarkupKind.PlainText, "\n\n".join(map(_plain, descriptions)))


def _plain(description: Description) -> str:
    notes = (f"{words}: {_short(value)}" if value else words for words, value in description.notes)
    return "\n".join([_short(description.code), *notes])


def _markdown(description: Description) -> str:
    code = _short(description.code)
    fence = _fence(code, 3)
    notes = (f"- {words}: {_code_span(value)}" if value else f"- {words}" for words, value in description.notes)
    return "\n".join([f"{fence}python", code, fence, *notes])


def _code_span(text: str) -> str:
    text = _short(text)
    padding = " " * ("`" in text)
    return f"{_fence(text, 1)}{padding}{text}{padding}{_fence(text, 1)}"


def _fence(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _short(text: str) -> str:
    return escaped(text if len(text) <= _MAX_LENGTH else f"{text[: _MAX_LENGTH - 3]}...")
