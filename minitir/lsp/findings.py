"""A check's results as the protocol's diagnostics."""

from __future__ import annotations

from lsprotocol import types

from minitir.diagnostics.findings import Severity
from minitir.diagnostics.phrases import escaped
from minitir.diagnostics.reports import Diagnostic, Related
from minitir.diagnostics.source import Span
from minitir.editor.drafts import Revision
from minitir.editor.previews import Preview
from minitir.lsp.documents import Document
from minitir.lsp.positions import Units

SOURCE = "minitir"

_SEVERITIES = {Severity.ERROR: types.DiagnosticSeverity.Error, Severity.WARNING: types.DiagnosticSeverity.Warning}


def diagnostics(document: Document, revision: Preview | Revision, units: Units) -> list[types.Diagnostic]:
    shown = [diagnostic(document, revision, found, units) for found in revision.diagnostics]
    top = units.range(_first_line(revision))
    warning = types.DiagnosticSeverity.Warning
    return shown + [types.Diagnostic(top, escaped(words), warning, source=SOURCE) for words in revision.troubles]


def diagnostic(document: Document, revision: Preview | Revision, found: Diagnostic, units: Units) -> types.Diagnostic:
    span, related = place_of(document, revision, found), list(found.related)
    if span is not found.span:
        related = [Related(found.span, "the fault is here"), *(each for each in related if each.span != span)]
    information = [
        types.DiagnosticRelatedInformation(
            types.Location(document.uri_of(each.span.source), units.range(each.span)), escaped(each.message)
        )
        for each in related
    ]
    return types.Diagnostic(
        units.range(span),
        escaped(found.message) + f"\nhelp: {escaped(found.help)}" * bool(found.help),
        _SEVERITIES[found.severity],
        code=found.rule,
        source=SOURCE,
        related_information=information or None,
    )


def place_of(document: Document, revision: Preview | Revision, found: Diagnostic) -> Span:
    """A fault in an imported macro is shown at the call that leads to it, since it may depend on that call."""
    spans = []
    span: Span | None = found.span
    while span:
        spans.append(span)
        span = span.call
    spans += (each.span for each in found.related)
    return next((span for span in spans if document.owns(span.source)), _first_line(revision))


def _first_line(revision: Preview | Revision) -> Span:
    return Span(revision.source, 0, len(revision.source.lines[0]))
