"""Evaluates a file's host code, instance by instance and path by path."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from minitir.diagnostics.findings import Fault, Gap
from minitir.diagnostics.source import Source, Span
from minitir.parser import factories
from minitir.parser.callers import Calling
from minitir.parser.factories import Given
from minitir.parser.host import bindings
from minitir.parser.host.budget import MAX_PATHS, OverBudget
from minitir.parser.host.environment import Env, Lazy
from minitir.parser.host.exceptions import Broke, Continued, Returned
from minitir.parser.host.exploration import Goal, explore
from minitir.parser.host.functions import Closure
from minitir.parser.host.merging import Merger
from minitir.parser.host.modules import ModuleEnv, SourceLibrary
from minitir.parser.host.paths import Path
from minitir.parser.host.statements import Leniency
from minitir.parser.host.values import Raised, Unfollowable, Unknown
from minitir.parser.kernel_discovery import Site, Survey
from minitir.parser.ledger import Context, KernelEvaluations
from minitir.parser.lower import unbound
from minitir.parser.program import Kernel
from minitir.parser.syntax import tree
from minitir.project.settings import Settings
from minitir.targets.compilers import Dialect

_LIBRARY_PATHS = 8


class FileEvaluation(Calling):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary) -> None:
        super().__init__(survey, settings, library)
        self._configured = settings.instances

    def kernels(self, module: tree.Module) -> tuple[Kernel, ...]:
        runs: list[tuple[Path, list[Closure]]] = []
        merger, script = Merger(self, self.importer.loaded), self.survey.script

        def run(path: Path) -> bool:
            env = self.importer.main = ModuleEnv(self.source, self, "__main__")
            for name, dotted in self.survey.implied.items():
                env.bind(name, Lazy(partial(self.external, dotted), dotted))
            if "metadata[" in self.source.text:
                env.bind("metadata", Unknown("metadata", "object"))
            self._start(path)
            with merger.running(env, path):
                self.run_top_level(module.body[:-1] if script else module.body, env)
                self.forget_deferred()
            self._note_unreached(self.survey.sites_in(module), None)
            if self._defined:  # What any test leaves in a variable may reach these functions.
                path.mark()
            runs.append((path, self._defined))
            return not self._kernel_raised

        self._explore(Path(), run, module)
        env = self.importer.main = cast(ModuleEnv, merger.merged())
        if script:
            self._run_script(script, env, runs[0][0].forgetful())
        functions: dict[tuple[tree.Node, str], Closure] = {}  # The first stands for all that are defined alike.
        for closure in (closure for _, defined in runs for closure in defined):
            functions.setdefault((closure.node, factories.header_text(closure)), closure)
        self._visit(list(functions.values()), runs[0][0].forgetful())
        for key, calls in self._calls.items():
            self.blame(key.node if isinstance(key, Closure) else key, *calls.gaps)
        ledgers = sorted(self.ledgers.values(), key=lambda ledger: ledger.site.node.start)
        return tuple(ledger.kernel(self._dialect(ledger.site), self.survey.is_tuned(ledger.site)) for ledger in ledgers)

    def _run_script(self, guard: tree.If, env: Env, start: Path) -> None:
        """Run `if __name__ == "__main__"` as a caller. Its changes are undone: each call has noted what it saw."""
        overrun = self._overrun

        @self.journal.undone_afterwards()
        def run(path: Path) -> bool:
            self._start(path)
            self.journal.before_change(env.names)
            got_through = True
            try:
                self._run_body(self.up_to_last_kernel(guard.body), env, is_caller=True)
            except (Raised, Unfollowable, Returned, Broke, Continued):
                got_through = False
            path.mark()
            self._visit(self._defined, path)
            return got_through

        self._explore(start, run, guard)
        self._overrun = overrun
        for name, _ in bindings.bound_names(guard.body):  # A function that is not seen to be called may use them.
            env.names.setdefault(name, Unknown(name, from_parameter=True))

    def _dialect(self, site: Site) -> Dialect:
        return "relax" if site.kind == "relax" else self.reading(self.default_package).compiler.dialect

    def _start(self, path: Path) -> None:
        self.path, self._defined, self._kernel_raised, self.depth = path, [], False, 0
        self._host_faults, self.deferred = {}, []
        self.refill_budget()

    def _explore(self, start: Path, run: Callable[[Path], bool], node: tree.Node, limit: int = MAX_PATHS) -> None:
        context, ledgers = self._context, self._ledgers_in(node)

        def keep_going() -> bool:
            return _has_room(ledgers, context)

        # The symbolic instance shows what two arms do together, and the arms of a compiler's own helpers.
        is_thorough = context.is_general and bool(ledgers)

        def is_paired(source: Source) -> bool:
            is_setting = isinstance(node, tree.Module) and source not in self.importer.compiler_sources
            return is_thorough and (source is self.source or is_setting)

        goal = Goal(is_paired, limit, self.importer.compiler_sources, _LIBRARY_PATHS * is_thorough)
        found = explore(start, run, goal, keep_going)
        for leniency in (Leniency.HOST, Leniency.KERNELS):
            if context.is_general and self.leniency is Leniency.NONE and self._has_raised_before(ledgers):
                self.leniency = leniency
                try:
                    found = explore(start, run, goal, keep_going)
                finally:
                    self.leniency = Leniency.NONE
        for ledger in ledgers:
            ledger.close(context, found)
        if not ledgers:
            self.blame(node, *(visit.gap for visit in found.untaken))

    def _ledgers_in(self, node: tree.Node) -> list[KernelEvaluations]:
        return [self.ledgers[site.node] for site in self.survey.sites_in(node)]

    def _has_raised_before(self, ledgers: list[KernelEvaluations]) -> bool:
        """Whether an exception may be all that keeps a kernel from being reached. Often minitir only imagines it."""
        return any(ledger.is_behind_raise and not ledger.was_reached for ledger in ledgers)

    def _run_body(self, body: Sequence[tree.Stmt], env: Env, is_caller: bool) -> None:
        for statement in body:
            try:
                self.run_in_caller(statement, body, env) if is_caller else self.execute([statement], env)
            except (OverBudget, RecursionError) as error:
                self.cut_short(statement, env, error)

    def cut_short(self, statement: tree.Stmt, env: Env, error: OverBudget | RecursionError) -> Gap:
        gap = super().cut_short(statement, env, error)
        if env.source is self.source:
            self._overrun = self._overrun or gap
            self.blame(statement, gap)
        return gap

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
                self.path, self._context = path.branch({}, set(), set()), context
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
        shown = factories.shown(self, closure, calls)
        if closure.node not in self.survey.factories:
            return shown or [general]
        self.settable.update(names)
        chosen = {name: self.values[name] for name in names if name in self.values}
        first = (*shown, general)[0]  # It supplies the arguments that the settings leave out.
        configured = [
            Given({**first.arguments, **arguments}, first.scope, first.scope_text)
            for name, arguments in self._configured
            if name == closure.name
        ]
        # Inside a factory, the symbolic instance has been checked along with that of the factory itself.
        is_repeat = shown and not self._context.is_general
        instances = (*configured, *shown) if is_repeat else (general, *configured, *shown)
        return [each._replace(arguments={**each.arguments, **chosen}) for each in instances]

    def _instantiate_all(self, closure: Closure, instances: dict[str, Given], start: Path, outer: Context) -> None:
        """An editor overrides this, to spare a factory that has not changed."""
        for given in instances.values():
            self._instantiate(closure, given, start, outer)

    def _instantiate(self, closure: Closure, given: Given, start: Path, outer: Context) -> None:
        node = closure.node
        assert isinstance(node, tree.FunctionDef)
        sites = self.survey.sites_in(node)
        ledgers = [self.ledgers[site.node] for site in sites]
        names = [parameter.arg for parameter in closure.parameters]
        context = outer.entering(names, given, is_general=given.arguments.keys() <= self.values.keys())
        if not _has_room(ledgers, context):
            return
        has_inner = any(site.factory is not node for site in sites)
        body, overrun = node.body if has_inner else self.up_to_last_kernel(node.body), self._overrun

        @self.journal.undone_afterwards()
        def run(path: Path) -> bool:
            self._start(path)
            self._context, self._overrun, self.has_arguments = context, overrun, bool(context.names)
            given.restore_scope(self, closure)
            env = Env(self.source, closure.env)
            env.names.update(factories.complete(self, closure, given.arguments))
            env.function = closure
            got_through = True
            try:
                if node in self.survey.sites:
                    self._reach(self.survey.sites[node], closure, closure.env, env.names)
                else:
                    self._run_body(body, env, is_caller=not sites)
            except (Raised, Unfollowable, Broke, Continued) as error:
                for ledger in ledgers:
                    if isinstance(error, Raised) and not ledger.is_behind_raise:
                        ledger.obstacle = f"its host code {error.description}"
                    ledger.is_behind_raise = True
                # What follows the last kernel, such as a test's assertions, cannot undo it.
                got_through = not self._kernel_raised and (path.visits_that_matter > 0 or bool(self._defined))
            except Returned:
                pass
            self._note_unreached(sites, node)
            if has_inner or not sites or node in self.survey.callers:
                path.mark()  # Any of its tests may decide the arguments of a call.
            if got_through:
                self._visit(self._defined, path)
            return got_through

        self._context = context
        self._explore(start, run, node)

    def undefined(self, name: str, env: Env, at: Span) -> Any:
        if not self.in_kernel and at.source is self.source and self.survey.never_binds(name):
            module = env.chain()[-1]
            if isinstance(module, ModuleEnv) and not module.may_define_anything():
                self._host_faults.setdefault(name, Fault("undefined-name", unbound.never_bound(self, name, env, at)))
        return super().undefined(name, env, at)


def _has_room(ledgers: list[KernelEvaluations], context: Context) -> bool:
    answers = [ledger.admits(context) for ledger in ledgers]  # Each notes its own refusal.
    return not answers or any(answers)
