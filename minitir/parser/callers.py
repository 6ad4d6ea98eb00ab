"""Runs the code that calls factories, for the sake of the arguments that it passes on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from minitir.diagnostics.findings import Gap
from minitir.diagnostics.source import Source
from minitir.parser.definitions import Defining
from minitir.parser.host import bindings, unread
from minitir.parser.host.budget import PAST_SMALL_BUDGET, SMALL_BUDGET, OverBudget
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure, Wrapper
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.paths import Undecided
from minitir.parser.host.values import Invocation, Unknown, text_of
from minitir.parser.host.variables import words_in
from minitir.parser.kernel_discovery import Survey
from minitir.parser.syntax import tree
from minitir.project.settings import Settings


class Calling(Defining):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary) -> None:
        super().__init__(survey, settings, library)
        self._too_long: set[tuple[Source, tree.Node]] = set()  # What has run past the small budget.
        self._irrelevant: dict[tree.Stmt, bool] = {}
        self._is_discarded = False  # Whether the result of the call that is beginning is unused.

    def up_to_last_kernel(self, body: Sequence[tree.Stmt]) -> Sequence[tree.Stmt]:
        leading = (number for number, each in enumerate(body) if self.survey.leads_to_kernel(each))
        return body[: max(leading, default=-1) + 1]

    def run_statements(self, node: tree.FunctionDef, env: Env) -> None:
        """If a caller's result is thrown away, what it does after its last call of a factory is skipped."""
        if node not in self.survey.callers or self.in_kernel:
            super().run_statements(node, env)
            return
        body = self.up_to_last_kernel(node.body) if self._is_discarded else node.body
        for statement in body:
            self.run_in_caller(statement, body, env)
        if rest := node.body[len(body) :]:
            self.deferred.append(partial(self._forget_rest, rest, env))

    def _forget_rest(self, rest: Sequence[tree.Stmt], env: Env) -> None:
        """Deferred until the next read of a variable, before which no effect of `rest` can be observed."""
        assert env.function is not None
        call = Invocation(list(env.names.values()), {}, self.nowhere)
        if self.may_change_state(env.function, call):
            self.forget(rest, env)

    def run_in_caller(self, statement: tree.Stmt, body: Sequence[tree.Stmt], env: Env) -> None:
        if self.survey.leads_to_kernel(statement):
            self.execute([statement], env)
            return
        if (self.source, statement) not in self._too_long:
            with self._small_budget():
                tests, calls = len(self.path.visits), self.factory_calls
                self.execute([statement], env)
                if (
                    len(self.path.visits) > tests
                    and self.factory_calls == calls
                    and self._is_irrelevant(statement, body, env)
                ):
                    del self.path.visits[tests:]
                return
            self._too_long.add((self.source, statement))
        self.give_up([statement], env, Gap(env.span(statement), PAST_SMALL_BUDGET))

    def _is_irrelevant(self, statement: tree.Stmt, body: Sequence[tree.Stmt], env: Env) -> bool:
        """Whether it is outside the backward slice of every call of a factory, so that its other arms show nothing."""
        if statement not in self._irrelevant:
            later = [each for each in body if each.start > statement.start]
            needed: set[str] = set()
            for each in reversed(later):
                if (
                    self.survey.leads_to_kernel(each)
                    or isinstance(each, tree.Return)
                    or self._may_bear_on(each, needed)
                ):
                    needed.update(words_in(self.source, each))
            is_bound = not needed.isdisjoint(bindings.summary((statement,)).bound)
            self._irrelevant[statement] = not needed or not (is_bound or self.changes_state([statement], env))
        return self._irrelevant[statement]

    def _may_bear_on(self, statement: tree.Stmt, needed: set[str]) -> bool:
        summary = bindings.summary((statement,))
        return not needed.isdisjoint(summary.bound if isinstance(statement, tree.Assign) else summary.read)

    def may_go_on(self, body: Sequence[tree.Stmt], env: Env) -> bool:
        if self.in_kernel or env.function is None or env.function.node not in self.survey.callers:
            return False
        at = env.span(body[0])
        return self.path.decide(Unknown(f"{at.text.splitlines()[0][:60]} goes on", "bool"), at, in_kernel=False)

    def unread_call(self, callee: Any, call: Invocation) -> Any:
        """A benchmark or a pool may be handed a function that builds a kernel."""
        has_sizes = any(type(each) in (int, list, tuple, range, dict) for each in call.operands)
        for operand in call.operands if not self.in_kernel else ():
            function = operand.closure if isinstance(operand, Wrapper) else operand
            if not isinstance(function, Closure) or function.env.source is not self.source:
                continue
            if operand is function and not function.parameters and self.survey.mentions(function.node):
                function.call(self, Invocation((), {}, call.span))
            elif function.node in self.survey.needed and has_sizes and not unread.is_pure(text_of(callee)):
                self.blame(function.node, Gap(call.span, f"`{function.name}` is called by code that is not read"))
        return super().unread_call(callee, call)

    def skip_calls(self, statement: tree.Stmt, env: Env, reason: str) -> None:
        if env.source is self.source and self.survey.mentions(statement):
            self.blame(statement, Gap(env.span(statement), reason))

    def blame(self, node: tree.Node, *gaps: Gap) -> None:
        """Not all of `node` is followed, so the kernels that it leads to may lack an instance."""
        for site in self.survey.sites_behind(node) if gaps else ():
            self.ledgers[site.node].gaps += gaps

    def run_function(self, closure: Closure, call: Invocation) -> Any:
        source = closure.env.source
        self._is_discarded = call.node is not None and call.node is self.statement_value
        if closure.node in self.survey.callers and closure.node not in self.survey.factories and not self.in_kernel:
            self._calls_of(closure).note_scope(self, closure)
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
        return self.skipped_call(closure, call, Gap(closure.name_span, PAST_SMALL_BUDGET))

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
