"""One fix for all the occurrences of a finding, or none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import cast

from minitir.diagnostics.findings import FixKind, Occurrence
from minitir.diagnostics.reports import Edit, Fix
from minitir.diagnostics.source import Span
from minitir.fixes.document import Document, NoFix, require
from minitir.ir import Function, Stmt, walk
from minitir.parser.program import Program

# The module of each fixer, which is named like its kind. Only those that a file needs are loaded.
_MODULES: dict[FixKind, str] = {
    "bound-allocation": "sizes",
    "bound-loop": "sizes",
    "export": "dataflow",
    "initialize": "initialization",
    "make-mutable": "variables",
    "plain-slice": "slices",
    "rename": "spelling",
    "respell": "spelling",
    "serial-loop": "loops",
    "store-element": "variables",
    "use-intrinsic": "spelling",
    "widen-region": "regions",
    "wrap-store": "loops",
}


class Planner:
    """Plans the fixes of one file. A finding in another file, such as in an imported macro, gets none."""

    def __init__(self, program: Program) -> None:
        self.program = program
        assert program.syntax is not None
        self.document = Document(program.kernels[0].span.source, program.syntax)

    def plan(self, occurrences: Sequence[Occurrence]) -> Fix | None:
        # The symbolic instance covers all others, and shows which parameter each size comes from.
        deciding = [occurrence for occurrence in occurrences if occurrence.is_general] or occurrences
        try:
            first, *others = (self._plan(occurrence, occurrences) for occurrence in deciding)
        except NoFix:
            return None
        if any(other.edits != first.edits for other in others):
            return None
        return next((fix for fix in (first, *others) if fix.assumption), first)

    def _plan(self, occurrence: Occurrence, occurrences: Sequence[Occurrence]) -> Fix:
        request = occurrence.finding.fix
        assert request is not None
        require(occurrence.finding.span.source is self.document.source)
        fixer = getattr(import_module(f"minitir.fixes.{_MODULES[request.kind]}"), request.kind.replace("-", "_"))
        fix: Fix = fixer(Case(self, occurrence, occurrences), *request.subject)
        return fix

    @cached_property
    def statements(self) -> dict[tuple[int, int], list[tuple[Function, Stmt]]]:
        """What each statement of the text became, in every instance, path and macro call."""
        found = defaultdict(list)
        for instance in (instance for kernel in self.program.kernels for instance in kernel.instances):
            for function, _, _ in instance.evaluations:
                for node in walk(function):
                    if isinstance(node, Stmt) and node.span.source is self.document.source:
                        found[node.span.start, node.span.end].append((function, node))
        return found


class Case:
    """What a fixer is given beside the subject of its request. It returns a `Fix`, or raises `NoFix`."""

    def __init__(self, planner: Planner, occurrence: Occurrence, occurrences: Sequence[Occurrence]) -> None:
        self.document = planner.document
        self.span: Span = occurrence.finding.span
        self.is_general = occurrence.is_general
        self.compiler = cast("Function", occurrence.function).compiler
        self.functions = [cast("Function", each.function) for each in occurrences]  # All that have the finding.
        self._planner = planner
        self._occurrences = occurrences

    def require_fault_in_every_use(self, statement: Stmt) -> None:
        """An edit that suits a faulty use of some text may break a sound one."""
        faulty = {(id(occurrence.function), occurrence.finding.span.call) for occurrence in self._occurrences}
        uses = self._planner.statements.get((statement.span.start, statement.span.end), ())
        require(all((id(function), use.span.call) in faulty for function, use in uses if type(use) is type(statement)))


def make_fix(message: str, edits: Sequence[Edit], assumption: str | None = None) -> Fix:
    require(edits)
    return Fix(message, tuple(sorted(edits, key=lambda edit: (edit.span.start, edit.span.end))), assumption)
