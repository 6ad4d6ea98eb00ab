"""Runs the code that calls factories, for the sake of the arguments that it passes on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from minitir.findings import Gap
from minitir.parser.definitions import Defining
from minitir.parser.host import bindings
from minitir.parser.host.budget import SMALL_BUDGET, TOO_LONG_A_DETOUR, OverBudget
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure
from minitir.parser.host.methods import CHANGING
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.paths import Undecided
from minitir.parser.host.statements import Returned
from minitir.parser.host.values import Invocation, Unknown
from minitir.parser.host.variables import words_in
from minitir.parser.survey import Survey
from minitir.parser.syntax import tree
from minitir.settings import Settings
from minitir.source import Source


class Calling(Defining):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary) -> None:
        super().__init__(survey, settings, library)
        self._too_long: set[tuple[Source, tree.Node]] = set()  # What has run past the small budget.
        self._asides: dict[tree.Stmt, bool] = {}

    def up_to_last_kernel(self, body: Sequence[tree.Stmt]) -> Sequence[tree.Stmt]:
        leading = (number for number, each in enumerate(body) if self.survey.leads_to_kernel(each))
        return body[: max(leading, default=-1) + 1]

    def run_statements(self, node: tree.FunctionDef, env: Env) -> None:
        """What a caller does after its last call is skipped, so what it returns is unknown."""
        if node not in self.survey.callers or self.in_kernel:
            super().run_statements(node, env)
            return
        body = self.up_to_last_kernel(node.body)
        for statement in body:
            self.run_in_caller(statement, body, env)
        if rest := node.body[len(body) :]:
            result = self.path.fresh(node.name)
            self.deferred.append(partial(self._forget_rest, rest, env, result))
            raise Returned(result)

    def _forget_rest(self, rest: Sequence[tree.Stmt], env: Env, result: Unknown) -> None:
        assert env.function is not None
        call = Invocation(list(env.names.values()), {}, self.nowhere)
        if self.may_change_state(env.function, call) or bindings.summary(tuple(rest)).returns:
            result.aliases = self.forget(rest, env)

    def run_in_caller(self, statement: tree.Stmt, body: Sequence[tree.Stmt], env: Env) -> None:
        if self.survey.leads_to_kernel(statement):
            self.execute([statement], env)
            return
        if (self.source, statement) not in self._too_long:
            with self._small_budget():
                tests = len(self.path.visits)
                self.execute([statement], env)
                if len(self.path.visits) > tests and self._is_aside(statement, body):
                    del self.path.visits[tests:]
                return
            self._too_long.add((self.source, statement))
        self.give_up([statement], env, Gap(env.span(statement), TOO_LONG_A_DETOUR))

    def _is_aside(self, statement: tree.Stmt, body: Sequence[tree.Stmt]) -> bool:
        """Whether no later call of a factory depends on it, so that its other arms show nothing new."""
        if statement not in self._asides:
            needed: set[str] = set()
            for each in reversed(body):
                self._asides[each] = not self.survey.leads_to_kernel(each) and needed.isdisjoint(_changed_names(each))
                needed.update(() if self._asides[each] else words_in(self.source, each))
        return self._asides[statement]

    def run_function(self, closure: Closure, call: Invocation) -> Any:
        source = closure.env.source
        if self.in_kernel or source is self.source or (call.env and call.env.source is not self.source):
            return super().run_function(closure, call)
        if (source, closure.node) not in self._too_long:
            path, may_fork = self.path, self.path.may_fork
            # The branches of TVM's own passes and builders are no business of a kernel's.
            path.may_fork = may_fork and not closure.env.chain()[-1].names["__name__"].startswith("tvm.")
            try:
                with self._small_budget():
                    return super().run_function(closure, call)
            except Undecided:
                if not may_fork:
                    raise
                return self.skipped_call(closure, call)
            finally:
                path.may_fork = may_fork
            self._too_long.add((source, closure.node))
        return self.skipped_call(closure, call, Gap(closure.name_span, TOO_LONG_A_DETOUR))

    @contextmanager
    def _small_budget(self) -> Iterator[None]:
        reserve = max(self.steps_left - SMALL_BUDGET, 0)
        self.steps_left -= reserve
        try:
            yield
        except OverBudget:
            if not reserve and self.depth:
                raise
        finally:
            self.steps_left += reserve


def _changed_names(statement: tree.Stmt) -> Iterator[str]:
    """Those that it binds, stores into, or calls a method of."""
    summary = bindings.summary((statement,))
    yield from summary.bound
    changing = (call.func for call in summary.calls if getattr(call.func, "attr", "") in CHANGING)
    for place in (*(place for place, _ in summary.stores), *changing):
        while isinstance(place, (tree.Attribute, tree.Subscript)):
            place = place.value
            if isinstance(place, tree.Name):
                yield place.id
