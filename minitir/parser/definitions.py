"""What a `def` or a `class` does on one run: a kernel is lowered and kept, and a factory is noted for later."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from minitir import ir
from minitir.findings import Fault, Gap
from minitir.parser.factories import Arguments, Factory, Given
from minitir.parser.host.budget import OverBudget
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import Closure
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.values import Builtin, Invocation, Raised, Unknown
from minitir.parser.ledger import Context, Ledger
from minitir.parser.lower import kernels, macros  # noqa: F401 - `macros` registers `T.macro`
from minitir.parser.lower.api import Api
from minitir.parser.lower.convert import to_pairs
from minitir.parser.lower.kernels import Definition, ModuleValue
from minitir.parser.lower.tracing import Tracing
from minitir.parser.program import Evaluation
from minitir.parser.survey import Site, Survey
from minitir.parser.syntax import tree
from minitir.settings import Settings


class Defining(Tracing):
    def __init__(self, survey: Survey, settings: Settings, library: SourceLibrary) -> None:
        super().__init__(survey.source, survey.imports, settings, library)
        self.survey = survey
        self._keeps_variables = settings.keeps_variables
        self.ledgers = {node: Ledger(site, survey.source) for node, site in survey.sites.items()}
        self._context = Context()
        self._defined: list[Closure] = []  # The factories and callers that the present run has defined.
        self._calls: dict[Closure | tree.Node, dict[str, Given]] = {}
        self._overrun: Gap | None = None  # Where host code that a later kernel may depend on was cut short.
        self._kernel_raised = False
        self._host_faults: dict[str, Fault] = {}  # Met on the way to a kernel, by the name that each is about.

    def _calls_of(self, closure: Closure) -> dict[str, Given]:
        # A top-level function is the same one on every path through the module.
        return self._calls.setdefault(closure.node if closure.env.parent is None else closure, {})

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
        kept = [each for each in node.decorator_list if isinstance(self._decorator(each, env), (Unknown, Builtin))]
        # One of the project's own decorators may change the arguments, so calls through it show no instance.
        calls = self._calls_of(closure) if len(kept) == len(node.decorator_list) else {}
        return self.decorate(Factory(closure, calls), kept, env)

    def _decorator(self, node: tree.Expr, env: Env) -> Any:
        return self.evaluate(node.func if isinstance(node, tree.Call) else node, env)

    def decorator_arguments(self, name: str, node: tree.Expr, env: Env) -> Invocation | None:
        if isinstance(node, tree.Call) and name.startswith("tilelang") and name.endswith("jit"):
            return self.invocation(node, env)
        return super().decorator_arguments(name, node, env)

    def _options(self, decorator: tree.Expr, env: Env) -> dict[str, Any]:
        call = self.invocation(decorator, env) if isinstance(decorator, tree.Call) else None
        return call.keywords if call else {}

    def _definition(self, site: Site, closure: Closure, env: Env, **parts: Any) -> Definition:
        decorator = self._decorator(site.decorator, env)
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
        if definition.module is None and not ledger.has_room(self._context):
            return None
        lower = self.relax.lower_function if ledger.site.kind == "relax" else kernels.lower_prim_func
        steps_left, depth = self.steps_left, self.depth
        self.refill_budget()
        try:
            function = lower(self, definition)
            if self._keeps_variables:
                self.settable.update(kernels.variable_names(function))
                return function
            return kernels.with_values(function, self.values, self.settable)
        except Raised:
            self._kernel_raised = True
            ledger.is_behind_raise, ledger.obstacle = True, "its host code raises an exception"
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
