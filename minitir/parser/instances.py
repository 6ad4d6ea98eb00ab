"""Evaluates a file's host code, instance by instance and path by path."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from minitir.compilers import Dialect
from minitir.findings import Fault, Gap
from minitir.parser import factories
from minitir.parser.definitions import Defining
from minitir.parser.factories import Given
from minitir.parser.host import paths
from minitir.parser.host.budget import OverBudget
from minitir.parser.host.environment import Env, Lazy
from minitir.parser.host.functions import Closure
from minitir.parser.host.modules import ModuleEnv, SourceLibrary
from minitir.parser.host.paths import Path
from minitir.parser.host.statements import Broke, Continued, Leniency, Returned
from minitir.parser.host.values import Invocation, Raised, Unknown
from minitir.parser.ledger import Context, Ledger
from minitir.parser.lower import unbound
from minitir.parser.program import Kernel
from minitir.parser.survey import Site, Survey
from minitir.parser.syntax import tree
from minitir.settings import Settings
from minitir.source import Span

_SYMBOLIC_PATHS = 8
_OTHER_PATHS = 2
_CALLER_INSTANCES = 4
_SMALL_BUDGET = 3_000


class FileEvaluation(Defining):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary) -> None:
        super().__init__(survey, settings, library)
        self._configured = settings.instances
        self._too_long: set[tree.Node] = set()  # Functions that have run past the small budget.

    def kernels(self, module: tree.Module) -> tuple[Kernel, ...]:
        runs: list[tuple[Path, list[Closure]]] = []

        def run(path: Path) -> bool:
            env = ModuleEnv(self.source, self, "__main__")
            for name, dotted in self.survey.implied.items():
                env.bind(name, Lazy(partial(self.external, dotted)))
            if "metadata[" in self.source.text:
                env.bind("metadata", Unknown("metadata", "object"))
            self._start(path)
            self._run_body(module.body, env, survives_raise=True)
            self._note_unreached(self.survey.sites_in(module), None)
            runs.append((path, self._defined))
            return not self._kernel_raised

        self._explore(Path(), run, _SYMBOLIC_PATHS, list(self.ledgers.values()))
        seen: set[tree.Node] = set()
        for path, defined in runs:
            self._visit([closure for closure in defined if closure.node not in seen], path.forgetful())
            seen.update(closure.node for closure in defined)
        ledgers = sorted(self.ledgers.values(), key=lambda ledger: ledger.site.node.start)
        return tuple(ledger.kernel(self._dialect(ledger.site), self.survey.is_tuned(ledger.site)) for ledger in ledgers)

    def _dialect(self, site: Site) -> Dialect:
        return "relax" if site.kind == "relax" else self.reading(self.default_package).compiler.dialect

    def _start(self, path: Path) -> None:
        self.path, self._defined, self._kernel_raised, self.depth = path, [], False, 0
        self._host_faults = {}
        self.refill_budget()

    def _explore(self, start: Path, run: Callable[[Path], bool], limit: int, ledgers: list[Ledger]) -> None:
        context = self._context

        def keep_going() -> bool:
            return not ledgers or any(ledger.has_room(context) for ledger in ledgers)

        found = paths.explore(start, run, limit, keep_going)
        for leniency in (Leniency.HOST, Leniency.KERNELS):
            if context.is_general and self.leniency is Leniency.NONE and self._has_raised_before(ledgers):
                self.leniency = leniency
                try:
                    found = paths.explore(start, run, limit, keep_going)
                finally:
                    self.leniency = Leniency.NONE
        for ledger in ledgers:
            ledger.close(context, found)

    def _has_raised_before(self, ledgers: list[Ledger]) -> bool:
        """Whether an exception may be all that keeps a kernel from being reached. Often minitir only imagines it."""
        return any(ledger.is_behind_raise and not ledger.was_reached for ledger in ledgers)

    def _run_body(self, body: Sequence[tree.Stmt], env: Env, survives_raise: bool) -> None:
        for statement in body:
            try:
                self.execute([statement], env)
            except (OverBudget, RecursionError) as error:
                gap = Gap(env.span(statement), self.recover_budget(error))
                self._overrun = self._overrun or gap
                self.forget([statement], env)
            except (Raised, Returned, Broke, Continued):
                if not survives_raise:
                    raise
                self.forget([statement], env)

    def _note_unreached(self, sites: list[Site], factory: tree.Node | None) -> None:
        """Every test matters while a kernel, or a call of a factory, may lie behind it."""
        own = [self.ledgers[site.node] for site in sites if site.factory is factory]
        reached = {closure.node for closure in self._defined}
        nested = (
            next((owner for owner in (*site.owners, site.node) if owner in self.survey.factories), None)
            for site in sites
            if factory is None and site.factory is not None
        )
        if any(not ledger.was_reached for ledger in own) or any(node not in reached for node in nested):
            self.path.mark()

    def _visit(self, defined: list[Closure], path: Path) -> None:
        """Evaluate the functions that one run defined: first the callers, which show the factories' arguments."""
        callers = [closure for closure in defined if closure.node not in self.survey.factories]
        builders = [closure for closure in defined if closure.node in self.survey.factories]
        overrun, context = self._overrun, self._context
        done: set[tuple[Closure, str]] = set()
        calls_seen: dict[Closure, int] = {}
        pending = [*callers, *builders]
        while pending:
            for closure in pending:
                calls_seen[closure] = len(self._calls_of(closure))
                self._overrun = overrun if overrun and overrun.span.start < closure.node.start else None
                self.path = path.branch({}, set(), set())
                self.refill_budget()
                instances: dict[str, Given] = {}
                for given in self._instances(closure):
                    if (closure, key := given.key) not in done:
                        done.add((closure, key))
                        instances[key] = given
                self._instantiate_all(closure, instances, path, context)
            # A factory may have called one above it.
            pending = [closure for closure in builders if len(self._calls_of(closure)) > calls_seen[closure]]
        self._overrun, self._context = overrun, context

    def _instances(self, closure: Closure) -> list[Given]:
        names, calls = [parameter.arg for parameter in closure.parameters], self._calls_of(closure)
        general = factories.general(calls)
        shown = factories.shown(self, closure, calls) if names or closure.node in self.survey.sites else []
        if closure.node not in self.survey.factories:
            return shown[:_CALLER_INSTANCES] or [general]
        self.settable.update(names)
        chosen = {name: self.values[name] for name in names if name in self.values}
        first = (*shown, general)[0]  # It supplies the arguments that the settings leave out.
        configured = [
            Given({**first.arguments, **arguments}, first.scope)
            for name, arguments in self._configured
            if name == closure.name
        ]
        return [each._replace(arguments={**each.arguments, **chosen}) for each in (general, *configured, *shown)]

    def _instantiate_all(self, closure: Closure, instances: dict[str, Given], start: Path, outer: Context) -> None:
        for given in instances.values():
            self._instantiate(closure, given, start, outer)

    def _instantiate(self, closure: Closure, given: Given, start: Path, outer: Context) -> None:
        node = closure.node
        assert isinstance(node, tree.FunctionDef)
        sites = self.survey.sites_in(node)
        ledgers = [self.ledgers[site.node] for site in sites]
        names = [parameter.arg for parameter in closure.parameters]
        context = outer.entering(names, given, is_general=given.arguments.keys() <= self.values.keys())
        if ledgers and not any(ledger.has_room(context) for ledger in ledgers):
            return
        has_inner = any(site.factory is not node for site in sites)
        body, overrun = node.body if has_inner else self._up_to_last_kernel(node), self._overrun

        @self.journal.undone_afterwards()
        def run(path: Path) -> bool:
            self._start(path)
            self._context, self._overrun, self.has_arguments = context, overrun, bool(context.names)
            outer_variables = Env(self.source, closure.env)
            outer_variables.names = dict(given.scope)
            env = Env(self.source, outer_variables)
            env.names, env.function = factories.complete(self, closure, given.arguments), closure
            got_through = True
            try:
                if node in self.survey.sites:
                    self._reach(self.survey.sites[node], closure.within(outer_variables), closure.env, env.names)
                elif sites:
                    self._run_body(body, env, survives_raise=False)
                else:
                    with suppress(RecursionError), self._small_budget():
                        self.execute(body, env)
            except (Raised, Broke, Continued):
                for ledger in ledgers:
                    ledger.is_behind_raise = True
                # What follows the last kernel, such as a test's assertions, cannot undo it.
                got_through = not self._kernel_raised and (path.visits_that_matter > 0 or bool(self._defined))
            except Returned:
                pass
            self._note_unreached(sites, node)
            if has_inner or not sites:
                path.mark()
            if got_through:
                self._visit(self._defined, path)
            return got_through

        self._context = context
        self._explore(start, run, _SYMBOLIC_PATHS if sites and context.is_general else _OTHER_PATHS, ledgers)

    def _leads_to_kernel(self, statement: tree.Stmt) -> bool:
        return bool(self.survey.sites_in(statement)) or self.survey.mentions(statement)

    def _up_to_last_kernel(self, node: tree.FunctionDef) -> Sequence[tree.Stmt]:
        last = max((number for number, each in enumerate(node.body) if self._leads_to_kernel(each)), default=-1)
        return node.body[: last + 1]

    def body_to_run(self, node: tree.FunctionDef) -> Sequence[tree.Stmt]:
        """Of a caller, only the arguments that it passes on are wanted. What it returns is unknown."""
        if node not in self.survey.callers or self.in_kernel:
            return node.body
        return self._up_to_last_kernel(node)

    def run_function(self, closure: Closure, call: Invocation) -> Any:
        is_caller = closure.node in self.survey.callers
        if self.in_kernel or not (is_caller or closure.env.source is not self.source):
            return super().run_function(closure, call)
        if closure.node not in self._too_long:
            with self._small_budget():
                result = super().run_function(closure, call)
                return self.path.fresh(closure.name) if is_caller and result is None else result
            self._too_long.add(closure.node)
        return self.path.fresh(closure.name, from_parameter=True)

    @contextmanager
    def _small_budget(self) -> Iterator[None]:
        """For a caller or another module's function, whose result may as well be a symbol."""
        reserve = max(self.steps_left - _SMALL_BUDGET, 0)
        self.steps_left -= reserve
        try:
            yield
        except OverBudget:
            if not reserve and self.depth:
                raise
        finally:
            self.steps_left += reserve

    def loop_is_skipped(self, node: tree.For | tree.While, env: Env) -> bool:
        """A caller's other loops fill tensors or time things, at a cost that is not worth an argument."""
        function = env.function.node if env.function else None
        return (
            function in self.survey.callers and function not in self.survey.factories and not self.survey.mentions(node)
        )

    def undefined(self, name: str, env: Env, at: Span) -> Any:
        if not self.in_kernel and at.source is self.source and self.survey.never_binds(name):
            module = env.chain()[-1]
            if isinstance(module, ModuleEnv) and not module.may_define_anything():
                self._host_faults.setdefault(name, Fault("undefined-name", unbound.never_bound(self, name, env, at)))
        return super().undefined(name, env, at)
