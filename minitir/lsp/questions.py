"""Hovers, hints, definitions and the outline, as the protocol has them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lsprotocol import types

from minitir.diagnostics.phrases import escaped
from minitir.editor.drafts import Revision
from minitir.editor.outline import Heading
from minitir.lsp.documents import Document
from minitir.lsp.markup import render
from minitir.lsp.positions import Units

_SYMBOLS = {"kernel": types.SymbolKind.Function, "factory": types.SymbolKind.Function, "module": types.SymbolKind.Class}


def hover(revision: Revision, position: types.Position, units: Units, as_markdown: bool) -> types.Hover | None:
    found = revision.hover(units.offset(revision.source.text, position))
    return types.Hover(render(found, as_markdown), units.range(found.span)) if found else None


def hints(revision: Revision, within: types.Range, units: Units) -> list[types.InlayHint]:
    start, end = (units.offset(revision.source.text, position) for position in (within.start, within.end))
    return [
        types.InlayHint(
            units.position(revision.source, hint.offset),
            escaped(hint.label.lstrip()),
            types.InlayHintKind.Type,
            tooltip=f"with {escaped(hint.arguments)}" if hint.arguments else None,
            padding_left=hint.label.startswith(" "),
        )
        for hint in revision.hints
        if start <= hint.offset <= end
    ]


def definition(document: Document, revision: Revision, position: types.Position, units: Units) -> types.Location | None:
    span = revision.definition(units.offset(revision.source.text, position))
    return types.Location(document.uri_of(span.source), units.range(span)) if span else None


def symbols(headings: Sequence[Heading], units: Units) -> list[types.DocumentSymbol]:
    return [
        types.DocumentSymbol(
            each.name.text,
            _SYMBOLS[each.kind],
            units.range(each.whole),
            units.range(each.name),
            each.detail or each.kind,
            children=symbols(each.children, units),
        )
        for each in headings
    ]


def flat_symbols(
    uri: str, nested: Sequence[types.DocumentSymbol], owner: str = ""
) -> Iterator[types.SymbolInformation]:
    for each in nested:
        yield types.SymbolInformation(
            types.Location(uri, each.range), each.name, each.kind, container_name=owner or None
        )
        yield from flat_symbols(uri, each.children or (), each.name)
