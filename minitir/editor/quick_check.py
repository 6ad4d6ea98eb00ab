"""A quick check of an edit: the syntax errors, or else the faults that lowering the edited kernel finds.

It follows no caller and no other kernel, gives the factory's parameters no values, and runs no analysis. So it costs
little more than parsing, however many instances and paths the kernel has.
"""

from __future__ import annotations

from contextlib import suppress

from minitir import ir
from minitir.api.reading import Reader, evaluator
from minitir.diagnostics.findings import Fault
from minitir.diagnostics.source import Source, Span
from minitir.parser.explorer import Explorer
from minitir.parser.hooks import Hooks
from minitir.parser.kernel_discovery import FileIndex, KernelSite
from minitir.parser.program import Program
from minitir.parser.syntax import Parsed, tree
from minitir.project.settings import Settings
from minitir.system.disk import Disk

_MAX_PATHS = 3  # In search of one that passes through the edit.


class _SeenEnough(Exception):
    pass


class QuickReader(Reader):
    """Its program has faults, and no kernels. It shares the syntax tree with the `full` check that follows."""

    def __init__(self, edited: Span, full: Reader) -> None:
        super().__init__()
        self._edited, self._full = edited, full

    def parse(self, source: Source, pasted: bool) -> Parsed:
        return self._full.parse(source, pasted)

    def evaluate(self, index: FileIndex, faults: tuple[Fault, ...], settings: Settings, disk: Disk) -> Program:
        functions: list[ir.Function] = []

        def note(function: ir.Function) -> None:
            functions.append(function)
            spans = (*(fault.finding.span for fault in function.faults), *(node.span for node in ir.walk(function)))
            has_edit = any(span.source is index.source and _overlaps(span, self._edited) for span in spans)
            if has_edit or len(functions) >= _MAX_PATHS:
                raise _SeenEnough

        if not faults and (site := _site_near(self._edited, index)):
            with suppress(_SeenEnough):
                hooks = Hooks(focus=site, on_focus=note, max_paths=_MAX_PATHS)
                Explorer(evaluator(index, settings, disk, hooks)).program(())
            faults = tuple(fault for function in functions for fault in function.faults)
        return Program((), faults, frozenset())


def _overlaps(node: tree.Node | Span, edited: Span) -> bool:
    return node.start <= edited.end and edited.start <= node.end


def _site_near(edited: Span, index: FileIndex) -> KernelSite | None:
    """The kernel that holds the edit, or else the next one in the factory or module that does."""
    sites = (site for site in index.sites.values() if _overlaps((*site.owners, site.node)[0], edited))
    return min((site for site in sites if site.node.end >= edited.start), key=lambda site: site.node.end, default=None)
