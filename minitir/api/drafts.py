"""A text that is being edited, and all that an editor can ask about one state of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property

from minitir.api import definitions, fixing, hints, hovers, outline
from minitir.api.checking import check_file
from minitir.api.editing import CheckedText, check_text, is_excluded
from minitir.api.inspecting import Inspection
from minitir.diagnostics import Diagnostic, Failure, Fix, Notice, Report
from minitir.disk import Disk
from minitir.parser import deep_recursion, syntax
from minitir.parser.memory import Memory
from minitir.project.discovery import SETTINGS_FILES
from minitir.source import Span, may_hold_kernel


class Draft:
    def __init__(self, path: str) -> None:
        self.path = path
        self._memory = Memory()

    def check(self, text: str, unsaved: Mapping[str, str]) -> Revision:
        """`unsaved` has the text of the other open files, by absolute path."""
        is_settings = os.path.basename(self.path) in SETTINGS_FILES
        done = check_text("" if is_settings else text, self.path, unsaved, self._memory)
        disk = Disk(unsaved)
        if is_excluded(self.path, disk):
            done = done._replace(report=Report((), ()))
        return Revision(self.path, text, unsaved, done._replace(dependencies=done.dependencies | disk.consulted))


class Revision:
    """Offsets count in `source`, whose line ends are all `\\n`."""

    def __init__(self, path: str, text: str, unsaved: Mapping[str, str], done: CheckedText) -> None:
        self.text = text
        self.source = syntax.from_text(text, path)
        self.diagnostics = done.report.diagnostics
        self.dependencies = done.dependencies - {os.path.abspath(path)}
        self._unsaved, self._done = unsaved, done
        self._fixes: dict[Diagnostic, Fix | None] = {}

    @property
    def troubles(self) -> list[str]:
        """What kept the check from being whole. A file without kernels has nothing to miss."""
        report, path = self._done.report, self.source.path
        troubles: list[Failure | Notice] = [*report.failures, *report.notices]
        if not may_hold_kernel(self.source.text):
            return []
        return [each.message if each.path == path else str(each) for each in troubles]

    def verified_fix(self, found: Diagnostic) -> Fix | None:
        """It comes from a fresh check, which also sees how the spared kernels use a macro."""
        if found.fix and found not in self._fixes:
            self._fixes[found] = fixing.verified_fix(self.text, found, self._done.settings, unsaved=self._unsaved)
        return self._fixes.get(found)

    @cached_property
    def fixed_text(self) -> str:
        """With all the safe fixes made; none while the settings are faulty, since they may well rule them out."""
        if any(failure.kind == "settings" for failure in self._done.report.failures):
            return self.text
        if not any(found.fix and found.fix.applicability == "safe" for found in self.diagnostics):
            return self.text
        return fixing.fix_all(self.text, self.source.path, self._done.settings, unsaved=self._unsaved)

    @cached_property
    def _inspection(self) -> Inspection:
        return Inspection(self.source, self._done.program, self._done.settings.architecture)

    @cached_property
    def _whole_inspection(self) -> Inspection:
        """With IR that points into this text for the kernels that the check was spared, too."""
        if not any(kernel.is_settled for kernel in self._inspection.kernels):
            return self._inspection
        path, settings = self.source.path, self._done.settings
        _, program = check_file(path, settings._replace(select=frozenset()), Disk({**self._unsaved, path: self.text}))
        return Inspection(self.source, program, settings.architecture)

    @deep_recursion()
    def hover(self, offset: int) -> hovers.Hover | None:
        return hovers.hover(self._whole_inspection, offset)

    @cached_property
    @deep_recursion()
    def hints(self) -> list[hints.Hint]:
        return hints.hints(self._whole_inspection)

    @deep_recursion()
    def outline(self) -> list[outline.Heading]:
        return outline.outline(self._inspection)

    @deep_recursion()
    def definition(self, offset: int) -> Span | None:
        """None in a file without kernels, which is for Python's own language server alone."""
        if not may_hold_kernel(self.source.text):
            return None
        find = definitions.sibling_finder(self.dependencies, Disk(self._unsaved))
        return definitions.definition(self._inspection, offset, find)
