"""A first look at an edit: the syntax errors, or else what reading the edited kernel once finds wrong in its text.

It follows no caller and no other kernel, gives the factory's parameters no values, and runs no analysis. So it costs
little more than parsing, however many instances and paths the kernel has.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from minitir import ir
from minitir.diagnostics.findings import Fault
from minitir.diagnostics.source import Source, Span
from minitir.parser.editing import Shortcut
from minitir.parser.factories import Given
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.paths import Path
from minitir.parser.host.values import Invocation
from minitir.parser.instances import FileEvaluation
from minitir.parser.kernel_discovery import Site, Survey
from minitir.parser.ledger import KernelEvaluations
from minitir.parser.lower.kernels import Definition
from minitir.parser.program import Program
from minitir.parser.syntax import Parsed, tree
from minitir.project.settings import Settings

_MAX_PATHS = 3  # In search of one that comes by the edit.


class Glance:
    """Its program has faults, and no kernels. The `whole` check that follows need not parse the text again."""

    def __init__(self, edited: Span, whole: Shortcut) -> None:
        self._edited, self._whole = edited, whole

    def parse(self, source: Source, pasted: bool) -> Parsed:
        return self._whole.parse(source, pasted)

    def read(self, survey: Survey, parsed: Parsed, settings: Settings, library: SourceLibrary) -> Program:
        faults = parsed.faults
        if not faults and (site := _site_near(self._edited, survey)):
            faults = _OneReading(survey, settings, library, site, self._edited).faults(parsed.module)
        return Program((), tuple(faults), frozenset())

    def checkpoint(self) -> None:
        """It is over too soon to be worth ending."""

    def settle(self, clean: Collection[Span]) -> None:
        """It has judged no kernel."""


def _touches(node: tree.Node, edited: Span) -> bool:
    return node.start <= edited.end and edited.start <= node.end


def _site_near(edited: Span, survey: Survey) -> Site | None:
    """The kernel that holds the edit, or else the next one in the factory or module that does."""
    sites = (site for site in survey.sites.values() if _touches((*site.owners, site.node)[0], edited))
    return min((site for site in sites if site.node.end >= edited.start), key=lambda site: site.node.end, default=None)


class _SeenEnough(Exception):
    pass


class _OneReading(FileEvaluation):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary, site: Site, edited: Span) -> None:
        super().__init__(survey, settings, library)
        self._site, self._edited = site, edited
        self._has_met_edit = False
        self._found: list[tuple[Fault, ...]] = []  # By path.

    def faults(self, module: tree.Module) -> list[Fault]:
        with suppress(_SeenEnough):
            self.kernels(module)
        return [fault for faults in self._found for fault in faults]

    def evaluate(self, node: tree.Expr, env: Env) -> Any:
        if not self._has_met_edit and env.source is self.source:
            self._has_met_edit = _touches(node, self._edited)
        return super().evaluate(node, env)

    def decorator_arguments(self, name: str, node: tree.Call, function: Any, env: Env) -> Invocation | None:
        return None

    def run_function(self, closure: Closure, call: Invocation) -> Any:
        if closure.node in self.survey.callers and not self.in_kernel:
            return self.path.fresh(closure.name)
        return super().run_function(closure, call)

    def _explore(self, start: Path, run: Callable[[Path], bool], node: tree.Node, limit: int = _MAX_PATHS) -> None:
        super()._explore(start, run, node, limit)

    def _ledgers_in(self, node: tree.Node) -> list[KernelEvaluations]:
        return [each for each in super()._ledgers_in(node) if each.site is self._site]

    def _instances(self, closure: Closure) -> list[Given]:
        return super()._instances(closure)[:1] if closure.node in (*self._site.owners, self._site.node) else []

    def _lower(self, definition: Definition) -> ir.Function | None:
        """Another function of the module is lowered only if the edited one calls it."""
        return super()._lower(definition) if definition.node is self._site.node or self.in_kernel else None

    def _keep(self, node: tree.Node, function: ir.Function, module: ir.Module | None) -> None:
        super()._keep(node, function, module)
        if node is self._site.node:
            self._found.append((*self._host_faults.values(), *function.faults))
            if self._has_met_edit or len(self._found) >= _MAX_PATHS:
                raise _SeenEnough
