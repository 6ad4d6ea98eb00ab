"""What a `def` or a `class` does on one run: a kernel is lowered and kept, and a factory is noted for later."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from minitir import ir
from minitir.diagnostics.findings import Fault, Gap
from minitir.parser.factories import Arguments, Calls, Factory, Mark
from minitir.parser.host.budget import OverBudget
from minitir.parser.host.classes import HostClass
from minitir.parser.host.definitions import note_decorator
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.values import Invocation, Raised, text_of
from minitir.parser.kernel_discovery import Site, Survey
from minitir.parser.ledger import Context, KernelEvaluations
from minitir.parser.lower import kernels, macros  # noqa: F401 - `macros` registers `T.macro`
from minitir.parser.lower.api import Api
from minitir.parser.lower.convert import to_pairs
from minitir.parser.lower.kernels import Definition, ModuleValue
from minitir.parser.lower.tracing import Tracing
from minitir.parser.program import Evaluation
from minitir.parser.syntax import tree
from minitir.project.settings import Settings


class Defining(Tracing):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary) -> None:
        super().__init__(survey.source, survey.imports, settings, library)
        self.survey = survey
        self._keeps_variables = settings.keeps_variables
        self.ledgers = {node: KernelEvaluations(site, survey.source) for node, site in survey.sites.items()}
        self._context = Context()
        self._defined: list[Closure] = []  # The factories and callers that the present run has defined.
        self._calls: dict[Closure | tree.Node, Calls] = {}
        self._overrun: Gap | None = None  # Where host code that a later kernel may depend on was cut short.
        self._kernel_raised = False
        self._host_faults: dict[str, Fault] = {}  # Met on the way to a kernel, by the name that each is about.

    def _calls_of(self, closure: Closure) -> Calls:
        # A top-level function is the same one on every path through the module.
        return self._calls.setdefault(closure.node if closure.env.parent is None else closure, Calls())

    def define(self, node: tree.FunctionDef | tree.ClassDef, env: Env) -> None:
        survey = self.survey
        if self.in_kernel or not (node in survey.needed or node in survey.ir_modules):
            super().define(node, env)
        elif isinstance(node, tree.ClassDef):
            env.bind(node.name, self._module(node, env) if node in survey.ir_modules else self.definition(node, env))
        elif node in survey.factories:
            env.bind(node.name, self._factory(node, env))
        elif node in survey.sites:
            self._reach(survey.sites[node], self.make_closure(node, env), env)
            env.bind(node.name, self.path.fresh(node.name, "object"))
        else:
            closure = self.make_closure(node, env)
            if self.depth == 0:
                self._defined.append(closure)
            env.bind(node.name, self.decorate(closure, node.decorator_list, env))

    def _factory(self, node: tree.FunctionDef, env: Env) -> Any:
        closure = self.make_closure(node, env)
        self._defined.append(closure)
        self.path.mark()
        return self.decorate(Factory(self, closure, self._calls_of(closure)), node.decorator_list, env)

    def keeps_identity(self, function: Any) -> bool:
        return isinstance(function, Closure) and function.node in self.survey.needed

    def leads_to_kernel(self, node: tree.Stmt, env: Env) -> bool:
        return env.source is self.source and self.survey.leads_to_kernel(node)

    def decorator_arguments(self, name: str, node: tree.Call, function: Any, env: Env) -> Invocation | None:
        is_jit = name.startswith("tilelang") and name.endswith("jit")
        functions = function.methods() if isinstance(function, HostClass) else [function]
        is_wanted = (is_jit or name.endswith(("parametrize", "autotune"))) and any(map(self.keeps_identity, functions))
        if not is_wanted and name != "pytest.fixture":
            return None
        try:
            return self.invocation(node, env)
        except OverBudget as error:
            gap = Gap(env.span(node), self.recover_budget(error))
            for each in functions:
                self._calls_of(each).gaps.append(gap)
        except Raised:
            pass
        return None

    def call_unknown(self, callee: Any, call: Invocation) -> Any:
        """An autotuner or a test's rows need not be written as a decorator."""
        name = text_of(callee)
        if name == "pytest.mark.parametrize" or (name.startswith("tilelang.") and name.endswith(".autotune")):
            return Mark(name, call)
        if name.startswith("tilelang.") and name.endswith(".from_kernel"):
            kernel = call.keywords.get("kernel", next(iter(call.args), None))
            note_decorator(kernel, "autotune", call._replace(args=call.args[1:]))
        return super().call_unknown(callee, call)

    def _options(self, decorator: tree.Expr, env: Env) -> dict[str, Any]:
        call = self.invocation(decorator, env) if isinstance(decorator, tree.Call) else None
        return call.keywords if call else {}

    def _definition(self, site: Site, closure: Closure, env: Env, **parts: Any) -> Definition:
        decorator = self.evaluate(site.decorator.func if isinstance(site.decorator, tree.Call) else site.decorator, env)
        package = decorator.package if isinstance(decorator, Api) else self.default_package
        if site.kind == "relax":
            package = "tvm"
        elif site.kind == "eager" and not isinstance(decorator, Api):
            package = "tilelang"
        options = {} if site.kind == "eager" else self._options(site.decorator, env)
        jits = (c for scope in env.chain() if scope.function for n, c in scope.function.decorators if "jit" in n and c)
        outputs = next((jit.keywords.get("out_idx") for jit in jits), None)
        return Definition(closure, site.node, package, options, outputs=outputs, **parts)

    def _reach(self, site: Site, closure: Closure, env: Env, arguments: Arguments | None = None) -> None:
        if function := self._lower(self._definition(site, closure, env, arguments=arguments)):
            self._keep(site.node, function, None)

    def _module(self, node: tree.ClassDef, env: Env) -> ModuleValue:
        module = ModuleValue(node.name, self._lower)
        inner = kernels.class_scope(node, env, module)
        members = inner.child()
        for statement in node.body:
            if isinstance(statement, tree.FunctionDef) and (site := self.survey.sites.get(statement)):
                closure = self.make_closure(statement, members)
                module.definitions[statement.name] = self._definition(site, closure, env, module=module)
            elif isinstance(statement, tree.ExprStmt):
                if isinstance(call := self.evaluate(statement.value, members), ir.Call):
                    module.preamble.append(call)
            else:
                self.execute([statement], members)
        module.others = members.names
        functions = {name: function for name in module.definitions if (function := module.function(name))}
        at = env.span(node)
        options = to_pairs(self, self._options(node.decorator_list[-1], env), at)
        whole = ir.Module(node.name, tuple(functions.values()), tuple(module.preamble), options, span=at)
        for name, function in functions.items():
            self._keep(module.definitions[name].node, function, whole)
        return module

    def _lower(self, definition: Definition) -> ir.Function | None:
        ledger = self.ledgers[definition.node]
        if definition.module is None and not ledger.admits(self._context):
            return None
        ledger.attempts += 1
        lower = self.relax.lower_function if ledger.site.kind == "relax" else kernels.lower_prim_func
        steps_left, depth = self.steps_left, self.depth
        self.refill_budget()
        try:
            function = lower(self, definition)
            if self._keeps_variables:
                self.settable.update(kernels.variable_names(function))
                return function
            return kernels.with_values(function, self.values, self.settable)
        except Raised as raised:
            self._kernel_raised = True
            ledger.is_behind_raise, ledger.obstacle = True, f"its host code {raised.description}"
            raise
        except (OverBudget, RecursionError) as error:
            ledger.obstacle = self.recover_budget(error)
        except Exception as error:  # A fault in minitir, which must spare the other kernels.
            ledger.crashed(error)
        finally:
            self.steps_left, self.depth = steps_left, depth
        return None

    def _keep(self, node: tree.Node, function: ir.Function, module: ir.Module | None) -> None:
        self.path.mark()
        if self._host_faults:
            function = replace(function, faults=(*self._host_faults.values(), *function.faults))
        gaps = (self._overrun,) if self._overrun else ()
        self.ledgers[node].add(self._context, Evaluation(function, tuple(self.path.choices), module), self.path, gaps)
