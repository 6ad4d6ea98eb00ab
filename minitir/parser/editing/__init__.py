"""Shortcuts for a text that is being edited: `memory` changes no result, and `glance` gives part of one."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from minitir.diagnostics.source import Source, Span
    from minitir.parser.host.modules import SourceLibrary
    from minitir.parser.kernel_discovery import Survey
    from minitir.parser.program import Program
    from minitir.parser.syntax import Parsed
    from minitir.project.settings import Settings


class Shortcut(Protocol):
    """Takes over the steps of a check."""

    def parse(self, source: Source, pasted: bool) -> Parsed: ...

    def read(self, survey: Survey, parsed: Parsed, settings: Settings, library: SourceLibrary) -> Program: ...

    def checkpoint(self) -> None:
        """Called between the steps. It may raise, to end a check that is no longer wanted."""

    def settle(self, clean: Collection[Span]) -> None:
        """Hears in which kernels of the last program the rules found nothing, by their spans."""
