"""Quick fixes, comments that ignore a rule, and fix-all."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types

from minitir import api
from minitir.diagnostics.phrases import escaped
from minitir.diagnostics.reports import Diagnostic, Fix
from minitir.editor.drafts import Revision
from minitir.lsp import findings
from minitir.lsp.documents import Document
from minitir.lsp.positions import Units, line_end_of

QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.minitir"


class Actions:
    def __init__(self, document: Document, revision: Revision, units: Units, takes_versions: bool) -> None:
        self._document, self._revision, self._units = document, revision, units
        self._takes_versions = takes_versions

    def offered(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        def is_wanted(kind: str) -> bool:
            only = [getattr(each, "value", each) for each in params.context.only or ()]
            return not only or any(f"{kind}.".startswith(f"{each}.") for each in only)

        near = [found for found in self._revision.diagnostics if self._is_on(found, params.range)]
        actions = []
        if is_wanted(QUICK_FIX):
            actions += [action for found in near for action in self._fix(found)]
            actions += self._ignores(near)
        # Editors ask at every move of the cursor, so away from a finding this is worked out only on request.
        if is_wanted(FIX_ALL) and (near or params.context.only) and (edits := self.fix_all()):
            actions.append(types.CodeAction("minitir: make all safe fixes", FIX_ALL, edit=self._edit(edits)))
        return actions

    def fix_all(self) -> list[types.TextEdit]:
        return self._units.edits(self._revision.text, self._revision.fixed_text)

    def _is_on(self, found: Diagnostic, lines: types.Range) -> bool:
        place = self._units.range(findings.place_of(self._document, self._revision, found))
        return place.start.line <= lines.end.line and lines.start.line <= place.end.line

    def _fix(self, found: Diagnostic) -> Iterator[types.CodeAction]:
        if fix := self._revision.verified_fix(found):
            yield self._action(str(fix), fix, found, is_preferred=fix.applicability == "safe")

    def _ignores(self, near: list[Diagnostic]) -> list[types.CodeAction]:
        actions: dict[tuple[bool, str, object], types.CodeAction] = {}
        for found in near:
            place = findings.place_of(self._document, self._revision, found)
            for whole_file, where in (False, "here"), (True, "in this file"):
                if fix := api.ignoring(found, at=place, whole_file=whole_file):
                    action = self._action(f"ignore `{found.rule}` {where}", fix, found, is_preferred=False)
                    actions.setdefault((whole_file, found.rule, fix.edits), action)
        return [actions[key] for key in sorted(actions, key=lambda key: key[0])]

    def _action(self, title: str, fix: Fix, found: Diagnostic, is_preferred: bool) -> types.CodeAction:
        line_end = line_end_of(self._revision.text)
        edits = [types.TextEdit(self._units.range(x.span), x.content.replace("\n", line_end)) for x in fix.edits]
        shown = findings.diagnostic(self._document, self._revision, found, self._units)
        return types.CodeAction(f"minitir: {escaped(title)}", QUICK_FIX, [shown], is_preferred, edit=self._edit(edits))

    def _edit(self, edits: list[types.TextEdit]) -> types.WorkspaceEdit:
        """With its version, an editor refuses an edit to text that has changed since."""
        if not self._takes_versions:
            return types.WorkspaceEdit(changes={self._document.uri: edits})
        name = types.OptionalVersionedTextDocumentIdentifier(self._document.uri, self._document.version)
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(name, edits)])
