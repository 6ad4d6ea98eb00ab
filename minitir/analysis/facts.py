"""What the rules know about one kernel."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from minitir.analysis.data_guards import DataGuards
from minitir.analysis.sizes import inputs
from minitir.arith.elimination import Exhausted
from minitir.diagnostics.findings import Finding, Gap, Hides, Severity, hides_nothing
from minitir.diagnostics.source import Span
from minitir.intrinsics import Effects, describe
from minitir.ir import (
    Call,
    Const,
    Evaluate,
    For,
    Function,
    Launch,
    Module,
    Node,
    Opaque,
    PrimFunc,
    Rebinding,
    Store,
    Var,
)
from minitir.model.accesses import MemoryAccess
from minitir.model.bindings import Bindings
from minitir.model.flow import Flow
from minitir.model.loops import THREAD_LOOPS, is_tile_loop
from minitir.model.sites import Index, Site
from minitir.targets.architectures import ANY_NVIDIA, Architecture

N = TypeVar("N", bound=Node)
Caused = tuple[Finding, Sequence[Hashable]]  # A finding, and each thing that may be its cause.


class Facts:
    """Each fact is computed when a rule first asks for it, and then kept."""

    def __init__(
        self,
        function: Function,
        module: Module | None = None,
        architecture: Architecture = ANY_NVIDIA,
        hides: Hides = hides_nothing,
    ) -> None:
        self.function = function
        self.module = module
        self.architecture = architecture
        self.hides = hides  # For a rule that tells one finding of several: a hidden one should not stand for the rest.
        self.semantics = function.semantics
        self.gaps: list[Gap] = []  # Where a budget ended an analysis. Each makes the kernel partial.

    def recorded(self, rule_name: str) -> list[Finding]:
        """What the front end found under this rule's name, in text that has no form in the IR."""
        return [fault.finding for fault in self.function.faults if fault.rule == rule_name]

    @contextmanager
    def searching(self, rule_name: str, span: Span) -> Iterator[None]:
        """Where a budget ends the search in this block, the rule goes on after it, and the kernel is partial."""
        try:
            yield
        except Exhausted as limit:
            self.cut_short(rule_name, span, str(limit))

    def cut_short(self, rule_name: str, span: Span, why: str) -> None:
        self.gaps.append(Gap(span, f"the search for `{rule_name}` was cut short: {why}"))

    def first_shown(self, rule_name: str, findings: Iterable[Finding]) -> Iterator[Finding]:
        """As `once_per_cause`, where all have one cause. The search ends with the first error that is shown."""
        for finding in self.once_per_cause(rule_name, ((finding, [rule_name]) for finding in findings)):
            yield finding
            if self.is_shown_error(rule_name, finding):
                return

    def is_shown_error(self, rule_name: str, finding: Finding) -> bool:
        return finding.severity is not Severity.WARNING and not self.hides(rule_name, finding.span)

    def once_per_cause(self, rule_name: str, findings: Iterable[Caused]) -> Iterator[Finding]:
        """The first finding of each cause. A hidden one stands for no other, and a warning for no error."""
        errors: set[Hashable] = set()
        told: set[Hashable] = set()
        for finding, causes in findings:
            if self.hides(rule_name, finding.span):
                yield finding
                continue
            is_warning = finding.severity is Severity.WARNING
            if (told if is_warning else errors).isdisjoint(causes):
                yield finding
            told.update(causes)
            errors.update(() if is_warning else causes)

    @cached_property
    def index(self) -> Index:
        return Index(self.function)

    def sites(self, kind: type[N]) -> list[Site[N]]:
        """The nodes of exactly this type in a loop-level kernel, in program order. A Relax function has none."""
        return self.index.of_type(kind) if isinstance(self.function, PrimFunc) else []

    @cached_property
    def bindings(self) -> Bindings:
        """Empty for a Relax function."""
        return Bindings(self.sites)

    @property
    def is_for_nvidia(self) -> bool:
        return self.semantics.hardware == "nvidia"

    @property
    def is_verified(self) -> bool:
        """False where the author has turned off the parser's check of well-formedness."""
        option = dict(self.function.options).get("check_well_formed")
        return not isinstance(option, Const) or bool(option.value)

    @property
    def rebindings(self) -> tuple[Rebinding, ...]:
        return self.function.rebindings if isinstance(self.function, PrimFunc) else ()

    @cached_property
    def effects(self) -> dict[Site[Call], Effects]:
        """What each call of a modelled intrinsic does."""
        described = ((site, describe(site.node, self.function.compiler)) for site in self.sites(Call))
        return {site: effects for site, effects in described if effects is not None}

    @cached_property
    def flow(self) -> Flow:
        """The places, accesses and barriers of a loop-level kernel."""
        assert isinstance(self.function, PrimFunc)
        return Flow(self.function, self.index, self.effects)

    @cached_property
    def data_guards(self) -> DataGuards:
        return DataGuards(self)

    @property
    def accesses(self) -> list[MemoryAccess]:
        """In program order. A Relax function has none."""
        return self.flow.accesses if isinstance(self.function, PrimFunc) else []

    @cached_property
    def blind_spots(self) -> list[Site[Opaque]]:
        """The statements that could not be read at all. Each may have been meant to write or bind anything."""
        bare = (site for site in self.sites(Opaque) if not site.node.operands)
        return [site for site in bare if site.parent and isinstance(site.parent.node, Evaluate)]

    def operand_faults(self, rule_name: str) -> Iterator[Finding]:
        """What the intrinsics' own entries say against their operands, under this rule's name."""
        for call, effects in self.effects.items():
            for fault in effects.faults:
                if fault.rule == rule_name:
                    span = fault.operand.span if isinstance(fault.operand, Node) else call.node.span
                    yield Finding(span if span.end else call.node.span, fault.message, fault.help)

    def thread_inputs(self, root: object) -> list[Var]:
        """The GPU thread and block indices that `root` uses, directly or through lets and block axes."""
        found = []
        for var in inputs(root, self.bindings):
            if isinstance(var, Var) and (binder := self.bindings.binder(var)):
                node = binder.node
                if isinstance(node, Launch) or (isinstance(node, For) and node.kind in THREAD_LOOPS):
                    found.append(var)
        return found

    @cached_property
    def lone_stores(self) -> list[Site[Store]]:
        """The stores that are in no tile loop and use no thread or block index, so that all threads run them alike."""
        return [
            site
            for site in self.sites(Store)
            if not any(is_tile_loop(loop.node) for loop in site.inside(For)) and not self.thread_inputs(site.node)
        ]
