"""Spares an editor the factories that an edit cannot have changed.

Calling a factory only notes its arguments, and what its body does to other values is undone. So its kernels depend on
its own text, the text outside all factories, its arguments, and a little state that the evaluator carries from one to
the next. If all of that is as it was, and the rules found nothing in them, they are handed out again as `is_settled`.
A factory in which the rules found something is always evaluated anew, so no finding is ever moved or kept.
"""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from minitir import ir
from minitir.diagnostics.source import Source, Span
from minitir.parser import syntax
from minitir.parser.factories import Given
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.paths import Path
from minitir.parser.instances import FileEvaluation
from minitir.parser.kernel_discovery import Survey
from minitir.parser.ledger import Context
from minitir.parser.program import Kernel, Program
from minitir.parser.syntax import tree
from minitir.project.settings import Settings
from minitir.system.disk import Disk


class _Layout:
    """A text, cut where the body of each outermost factory begins and ends."""

    def __init__(self, survey: Survey) -> None:
        self.source = survey.source
        owners = ((*site.owners, site.node) for site in survey.sites.values())
        outermost = {next((node for node in chain if node in survey.factories), None) for chain in owners}
        nodes = (node for node in outermost if isinstance(node, tree.FunctionDef) and node.body)
        self.factories = sorted(nodes, key=lambda node: node.start)
        self.cuts = [0, *(cut for node in self.factories for cut in (node.body[0].start, node.end))]
        self.pieces = [self.source.text[a:b] for a, b in zip(self.cuts, [*self.cuts[1:], None], strict=True)]
        self.outside, self.bodies = self.pieces[::2], self.pieces[1::2]

    def place(self, offset: int) -> tuple[int, int]:
        """The number of a piece, and an offset in it."""
        piece = bisect_right(self.cuts, offset) - 1
        return piece, offset - self.cuts[piece]

    def moved(self, span: Span, old: _Layout) -> Span:
        """A span of an earlier text, whose piece is unchanged in this one."""
        call = span.call and self.moved(span.call, old)
        if span.source is not old.source:
            return span._replace(call=call)
        piece, offset = old.place(span.start)
        start = self.cuts[piece] + offset
        return Span(self.source, start, start + span.end - span.start, call)


class _Trace(NamedTuple):
    """One factory's evaluation."""

    inputs: object
    symbols: dict[str, tuple[ir.Var, bool]]  # The host variables that it used, and whether it was the first to.
    settable: frozenset[str]
    layout: _Layout
    kernels: tuple[Kernel, ...] = ()


class Memory:
    """What the last reading of one file has left for the next."""

    def __init__(self, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.checkpoint = checkpoint  # A check that it ends leaves the memory good for the next.
        self._parsed: tuple[object, syntax.Parsed] | None = None
        self._surroundings: object = None
        self._disk = Disk()
        self._feeding: dict[int, str] = {}  # The bodies of the factories that give others their arguments.
        self._traces: dict[int, _Trace] = {}  # Both by the factory's number.
        self._unjudged: dict[int, _Trace] = {}

    def parse(self, source: Source, pasted: bool) -> syntax.Parsed:
        inputs = source.path, source.text, pasted
        if self._parsed is None or self._parsed[0] != inputs:
            self._parsed = inputs, syntax.parse(source, pasted)
        return self._parsed[1]

    def read(self, survey: Survey, parsed: syntax.Parsed, settings: Settings, library: SourceLibrary) -> Program:
        module, layout = parsed.module, _Layout(survey)
        evaluation = _Evaluation(survey, settings, library, layout, self.checkpoint)
        surroundings = settings, _surroundings(evaluation, module, layout)
        is_same = surroundings == self._surroundings and _is_unchanged(self._disk, library.disk, survey.source)
        if is_same and all(layout.bodies[number] == body for number, body in self._feeding.items()):
            evaluation.known = self._traces
        kernels = evaluation.kernels(module)
        feeds_another = not evaluation.feeding <= self._feeding.keys()
        if evaluation.reused and (feeds_another or not evaluation.reused <= evaluation.traces.keys()):
            self._traces = {}  # The edit reaches further than was known.
            return self.read(survey, parsed, settings, library)
        self._surroundings, self._disk = surroundings, library.disk
        self._feeding = {number: layout.bodies[number] for number in evaluation.feeding}
        self._unjudged = evaluation.traces
        self.settle(())
        return Program(kernels, tuple(parsed.faults), frozenset(evaluation.settable), module)

    def settle(self, clean: Collection[Span]) -> None:
        self._traces = {
            number: trace
            for number, trace in self._unjudged.items()
            if all(kernel.is_settled or kernel.span in clean for kernel in trace.kernels)
        }


def _surroundings(evaluation: _Evaluation, module: tree.Module, layout: _Layout) -> object:
    """The text outside the factories' bodies, and all that is concluded from the text as a whole."""
    survey = evaluation.survey
    return (
        layout.source.path,
        layout.outside,
        [(type(statement), layout.place(statement.start)) for statement in module.body],
        (survey.imports, survey.implied, survey.leading_names, sorted(layout.place(x.start) for x in survey.callers)),
        (evaluation.is_printed_by_tilelang, evaluation.targets_ascend, "metadata[" in layout.source.text),
        [evaluation.reading(package) for package in ("tvm", "tilelang")],
    )


def _is_unchanged(old: Disk, new: Disk, source: Source) -> bool:
    """Looking again also tells `new` what the spared factories depend on."""
    try:
        others = old.contents.keys() - {os.path.abspath(source.path)}
        return all(new.kind(path) == kind for path, kind in old.kinds.items()) and all(
            new.read(path) == old.contents[path] for path in others
        )
    except OSError:
        return False


class _Symbols(dict[str, ir.Var]):
    """Notes which are used, since the first use of a name decides its type for the whole file."""

    def __init__(self) -> None:
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> ir.Var:
        self.used.add(name)
        return super().__getitem__(name)


class _Evaluation(FileEvaluation):
    def __init__(
        self,
        survey: Survey,
        settings: Settings,
        library: SourceLibrary,
        layout: _Layout,
        checkpoint: Callable[[], None],
    ) -> None:
        super().__init__(survey, settings, library)
        self._checkpoint = checkpoint
        self.symbols: _Symbols = _Symbols()
        self.known: dict[int, _Trace] = {}
        self.traces: dict[int, _Trace] = {}  # Of the factories that left no mark on the others.
        self.reused: set[int] = set()
        self.feeding: set[int] = set()
        self._layout = layout
        self._numbers: dict[tree.Node, int] = {node: number for number, node in enumerate(layout.factories)}
        self._visited: set[int] = set()
        self._undefined_names = 0

    def kernels(self, module: tree.Module) -> tuple[Kernel, ...]:
        kernels = list(super().kernels(module))
        for number, trace in self.traces.items():
            node = self._layout.factories[number]
            places = [place for place, kernel in enumerate(kernels) if node.start <= kernel.span.start < node.end]
            if number in self.reused:
                kernels[places[0] : places[-1] + 1] = (self._settled(kernel, trace) for kernel in trace.kernels)
            self.traces[number] = trace._replace(layout=self._layout, kernels=tuple(kernels[at] for at in places))
        if self.importer.has_imported(self.source.path):  # Under that name, its factories are plain functions.
            self.traces = {}
        return tuple(kernels)

    def refill_budget(self) -> None:
        self._checkpoint()  # Each path and each kernel begins so.
        super().refill_budget()

    def _settled(self, kernel: Kernel, trace: _Trace) -> Kernel:
        gaps = tuple(gap._replace(span=self._layout.moved(gap.span, trace.layout)) for gap in kernel.gaps)
        return kernel._replace(span=self._layout.moved(kernel.span, trace.layout), gaps=gaps, is_settled=True)

    def undefined(self, name: str, env: Env, at: Span) -> Any:
        self._undefined_names += 1  # What is made of one depends on the names that other factories bind.
        return super().undefined(name, env, at)

    def _instantiate_all(self, closure: Closure, instances: dict[str, Given], start: Path, outer: Context) -> None:
        instantiate = partial(super()._instantiate_all, closure, instances, start, outer)
        if (number := self._numbers.get(closure.node)) is None:
            instantiate()
            return
        sites = [(self._layout.place(site.node.start), site.kind) for site in self.survey.sites_in(closure.node)]
        arguments = [(key, given.is_placeholder, given.is_candidate) for key, given in instances.items()]
        inputs = self._layout.bodies[number], sites, arguments, self._limits(), self._overrun is None
        if number in self._visited:  # A later factory has called it.
            self._trace(number, inputs, instantiate)
            self.traces.pop(number, None)
        elif (trace := self.known.get(number)) and trace.inputs == inputs and self._replay(trace):
            self.reused.add(number)
            self.traces[number] = trace
        else:
            self._trace(number, inputs, instantiate)
        self._visited.add(number)

    def _trace(self, number: int, inputs: object, instantiate: Callable[[], None]) -> None:
        """Evaluate a factory, and keep a trace if it leaves no mark that `_replay` could not."""
        node, earlier_symbols, settable = self._layout.factories[number], set(self.symbols), self.settable
        calls, marks = self._calls_outside(node), (self._limits(), self._undefined_names)
        self.symbols.used, self.settable = set(), set()
        instantiate()
        if self._calls_outside(node) > calls:
            self.feeding.add(number)
        elif (self._limits(), self._undefined_names) == marks:
            used = {
                name: (var, name not in earlier_symbols)
                for name, var in self.symbols.items()
                if name in self.symbols.used
            }
            self.traces[number] = _Trace(inputs, used, frozenset(self.settable), self._layout)
        self.settable |= settable

    def _replay(self, trace: _Trace) -> bool:
        """Whether its host variables would have the types that they had. If so, leave behind what it left."""
        for name, (var, was_first) in trace.symbols.items():
            if not (self.symbols[name].dtype == var.dtype if name in self.symbols else was_first):
                return False
        self.symbols.update({name: var for name, (var, _) in trace.symbols.items() if name not in self.symbols})
        self.settable |= trace.settable
        return True

    def _limits(self) -> object:
        """How far earlier code has used up the budgets. An imported function keeps its node until it changes."""
        too_long = {self._layout.place(n.start) if source is self.source else n for source, n in self._too_long}
        return self._overruns, too_long

    def _calls_outside(self, node: tree.Node) -> int:
        def is_own(key: Closure | tree.Node) -> bool:
            return node.start <= (key.node if isinstance(key, Closure) else key).start < node.end

        return sum(len(calls) for key, calls in self._calls.items() if not is_own(key))
