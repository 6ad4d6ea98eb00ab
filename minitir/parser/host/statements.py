"""Execution of host statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

from minitir import ir
from minitir.parser.host import bindings, modules, operations
from minitir.parser.host.budget import CHARACTERS_IN_A_STEP, DEEPEST_CALL, LONG_BODY, TOO_DEEP, OverBudget
from minitir.parser.host.environment import Env, Lazy
from minitir.parser.host.expressions import Evaluator
from minitir.parser.host.functions import ArgumentMismatch, Closure, Wrapper
from minitir.parser.host.objects import HostClass
from minitir.parser.host.values import Invocation, Raised, Unknown, Value, text_of
from minitir.parser.syntax import tree

_MOST_CHOICES_IN_LOOP = 16
_CATCHERS = ("pytest.raises(", "contextlib.suppress(", "self.assertRaises")


class Leniency(Enum):
    """Where a statement that raises is passed over: a last resort, when no path seems to get through to a kernel."""

    NONE = auto()
    HOST = auto()
    KERNELS = auto()  # And in host code.


class Returned(Exception):
    def __init__(self, value: Any) -> None:
        self.value = value


class Broke(Exception):
    pass


class Continued(Exception):
    pass


class Interpreter(Evaluator):
    def __init__(self, library: modules.SourceLibrary) -> None:
        super().__init__()
        self.leniency = Leniency.NONE
        self.importer = modules.Importer(self, library)

    def execute(self, body: Sequence[tree.Stmt], env: Env) -> None:
        for statement in body:
            guards = self.path.guards
            outer = len(guards)
            try:
                _METHODS.get(type(statement), Interpreter._skip)(self, statement, env)
            except Raised:
                if self.leniency is Leniency.NONE or self.in_kernel:
                    raise
                self.forget([statement], env)
            # What follows an `if` that may return stands under its test too.
            if len(guards) > outer and not (isinstance(statement, tree.If) and _may_return(statement.body)):
                del guards[outer:]

    def run_function(self, closure: Closure, call: Invocation) -> Any:
        try:
            arguments = closure.bind(self, call)
        except ArgumentMismatch as mismatch:
            return self.mismatch(closure, call, mismatch)
        env = Env(closure.env.source, closure.env, call.span if self.in_kernel else None)
        env.names, env.function = arguments, closure
        if (length := closure.node.end - closure.node.start) >= LONG_BODY:
            self.spend(length // LONG_BODY)
        with self.calling():
            if isinstance(closure.node, tree.Lambda):
                return self.evaluate(closure.node.body, env)
            if "yield" in env.span(closure.node).text and _is_generator(closure.node):
                return self.call_unknown(closure, call)
            try:
                self.execute(self.body_to_run(closure.node), env)
            except Returned as returned:
                return returned.value
            except (Broke, Continued):
                raise Raised from None
        return None

    def body_to_run(self, node: tree.FunctionDef) -> Sequence[tree.Stmt]:
        return node.body

    def loop_is_skipped(self, node: tree.For | tree.While, env: Env) -> bool:
        return False

    def calling(self) -> _Nesting:
        return _Nesting(self)

    def mismatch(self, closure: Closure, call: Invocation, mismatch: ArgumentMismatch) -> Any:
        # A decorator that was not followed may have supplied the rest.
        return self.call_unknown(closure, call)

    def bind(self, env: Env, name: str, value: Any) -> None:
        env.bind(name, value)

    def forget(self, body: Sequence[tree.Stmt], env: Env) -> None:
        """Make unknown all that `body` may change, since it is not followed to its end."""
        changed = [name for name, _ in bindings.bound_names(body)]
        changed += (name for name in bindings.mutated_names(body) if isinstance(env.peek(name), (list, dict, set)))
        for name in dict.fromkeys(changed):
            env.bind(name, self.path.fresh(name, from_parameter=True))

    def _skip(self, node: tree.Stmt, env: Env) -> None:
        self.forget([node], env)

    def _expression(self, node: tree.ExprStmt, env: Env) -> None:
        self.discard(self.evaluate(node.value, env))

    def _assign(self, node: tree.Assign | tree.AnnAssign, env: Env) -> None:
        if node.value is not None:
            value = self.evaluate(node.value, env)
            for target in node.targets if isinstance(node, tree.Assign) else [node.target]:
                self.assign(target, value, env, lambda name, item: self.bind(env, name.id, item))

    def _update(self, node: tree.AugAssign, env: Env) -> None:
        old, change = self.evaluate(node.target, env), self.evaluate(node.value, env)
        new = operations.binary(self, node.op, old, list(change) if _extends(old, change) else change, env.span(node))
        if isinstance(old, list) and isinstance(new, list):
            self.journal.before_change(old)
            old[:] = new
        else:
            self.assign(node.target, new, env)

    def _if(self, node: tree.If, env: Env) -> None:
        if not node.orelse and isinstance(node.body[-1], tree.Raise) and len(node.body) == 1:
            test = self.evaluate(node.test, env)
            if isinstance(test, Unknown):  # The same as an `assert`, and no reason to fork.
                self.assume_value(test, False)
                return
        else:
            test = self.evaluate(node.test, env)
        self.execute(node.body if operations.truth(self, test, env.span(node.test)) else node.orelse, env)

    def turn(self, run: Callable[[], None]) -> bool:
        """Run one turn of a host loop, and say whether the loop goes on."""
        self.spend()
        try:
            run()
        except Broke:
            return False
        except Continued:
            pass
        return True

    def _for(self, node: tree.For, env: Env) -> None:
        iterable = self.evaluate(node.iter, env)
        items = None if self.loop_is_skipped(node, env) else operations.elements(self, iterable, env.span(node.iter))
        if items is None:
            self._unknown_loop(node, iterable, env)
            return
        choices, stores = len(self.path.choices), self.stores_to_unknowns
        surcharge = (node.end - node.start) // LONG_BODY
        self.copy(len(items))
        for item in list(items):
            # A loop that fills or tests a tensor is a reference computation, and tells nothing about a kernel.
            is_about_data = self.stores_to_unknowns > stores or len(self.path.choices) > choices + _MOST_CHOICES_IN_LOOP
            if is_about_data and not self.in_kernel:
                self._unknown_loop(node, iterable, env)
                return
            if surcharge:
                self.spend(surcharge)
            self.assign(node.target, item, env)
            if not self.turn(lambda: self.execute(node.body, env)):
                return
        self.execute(node.orelse, env)

    def _while(self, node: tree.While, env: Env) -> None:
        most_choices = len(self.path.choices) + _MOST_CHOICES_IN_LOOP  # Past that, unknowns decide how it goes on.
        while True:
            test = self.evaluate(node.test, env)
            keeps_forking = len(self.path.choices) > most_choices and not self.in_kernel
            if isinstance(test, Unknown) or self.loop_is_skipped(node, env) or keeps_forking:
                self._unknown_loop(node, test, env)
                return
            if not operations.truth(self, test, env.span(node.test)):
                break
            if isinstance(test, ir.Expr):  # No later turn would know more of a run-time value.
                self._unknown_loop(node, test, env)
                return
            self.spend((node.end - node.start) // CHARACTERS_IN_A_STEP)  # It may never end, so its length counts.
            if not self.turn(lambda: self.execute(node.body, env)):
                return
        self.execute(node.orelse, env)

    def _unknown_loop(self, node: tree.For | tree.While, cause: Any, env: Env) -> None:
        """Follow one turn that stands for any."""
        if self.in_kernel:
            reason = f"the number of turns of a host loop depends on `{text_of(cause)}`"
            header = node.iter if isinstance(node, tree.For) else node.test
            operands = self.mentioned(node, env)
            if operands:
                self.discard(self.not_understood(reason, env.span(header), cause, *operands))
        self.forget([node], env)
        if any(
            isinstance(statement, (tree.FunctionDef, tree.ClassDef)) for statement in bindings.statements(node.body)
        ):
            self.turn(lambda: self.execute(node.body, env))
        self._give_up([node], env)

    def _with(self, node: tree.With, env: Env) -> None:
        managers = [self.evaluate(item.context_expr, env) for item in node.items]
        for item, manager in zip(node.items, managers, strict=True):
            if item.optional_vars is not None:
                self.assign(item.optional_vars, self.path.fresh(text_of(manager)), env)
        try:
            self.execute(node.body, env)
        except Raised:
            if not any(text_of(manager).startswith(_CATCHERS) for manager in managers):
                raise

    def _try(self, node: tree.Try, env: Env) -> None:
        try:
            self._handle(node, env)
        except (Raised, Returned, Broke, Continued):
            self.execute(node.finalbody, env)
            raise
        self.execute(node.finalbody, env)

    def _handle(self, node: tree.Try, env: Env) -> None:
        try:
            self.execute(node.body, env)
        except Raised:
            if not node.handlers:
                raise
            if len(node.handlers) > 1:  # Which one runs depends on the exception's class, which is not followed.
                self._give_up([each for handler in node.handlers for each in handler.body], env)
                return
            if node.handlers[0].name:
                env.bind(node.handlers[0].name, self.path.fresh("error", "object"))
            self.execute(node.handlers[0].body, env)
        else:
            self.execute(node.orelse, env)

    def _give_up(self, body: Sequence[tree.Stmt], env: Env) -> None:
        self.forget(body, env)
        if _may_return(body):
            raise Returned(self.path.fresh("result", from_parameter=True))

    def _delete(self, node: tree.Delete, env: Env) -> None:
        for target in node.targets:
            if isinstance(target, tree.Subscript) and isinstance(
                held := self.evaluate(target.value, env), (list, dict)
            ):
                self.journal.before_change(held)
                try:
                    del held[self.evaluate(target.slice, env)]
                except operations.PYTHON_ERRORS:
                    operations.forget(self, held, Invocation((), {}, env.span(target), env=env))

    def chosen_case(self, node: tree.Match, env: Env) -> Sequence[tree.Stmt] | None:
        """The body that a `match` on literals runs; None if it has other patterns."""
        subject = self.evaluate(node.subject, env)
        for case in node.cases:
            matched = self._matches(case.pattern, subject, env)
            if matched is None:
                return None
            if matched and (not case.guard or operations.truth(self, self.evaluate(case.guard, env), env.span(case))):
                return case.body
        return ()

    def _matches(self, pattern: tree.Node, subject: Any, env: Env) -> bool | None:
        at = env.span(pattern)
        match pattern:
            case tree.MatchValue() | tree.MatchSingleton():
                value = self.evaluate(pattern.value, env) if isinstance(pattern, tree.MatchValue) else pattern.value
                return operations.truth(self, operations.compare(self, "==", subject, value, at), at)
            case tree.MatchOr():
                outcomes = (self._matches(choice, subject, env) for choice in pattern.patterns)
                return next((outcome for outcome in outcomes if outcome is not False), False)
            case tree.MatchAs(pattern=None):
                if pattern.name:
                    env.bind(pattern.name, subject)
                return True
        return None

    def _match(self, node: tree.Match, env: Env) -> None:
        body = self.chosen_case(node, env)
        if body is None:
            self._give_up([node], env)
        else:
            self.execute(body, env)

    def _return(self, node: tree.Return, env: Env) -> None:
        raise Returned(self.evaluate(node.value, env) if node.value else None)

    def _raise(self, node: tree.Raise, env: Env) -> None:
        raise Raised

    def _break(self, node: tree.Break, env: Env) -> None:
        raise Broke

    def _continue(self, node: tree.Continue, env: Env) -> None:
        raise Continued

    def _assert(self, node: tree.Assert, env: Env) -> None:
        self.assume(node.test, env)

    def _declare_outer(self, node: tree.Global | tree.Nonlocal, env: Env) -> None:
        outer = env.chain()[1:] or [env]
        for name in node.names:
            holders = (scope for scope in outer if isinstance(node, tree.Nonlocal) and name in scope.names)
            env.outer_names[name] = next(holders, outer[-1])
            for scope in outer[:-1] if isinstance(node, tree.Global) else ():
                if scope.function is None:  # A factory's copy of the global would hide its own changes.
                    scope.names.pop(name, None)

    def _import(self, node: tree.Import | tree.ImportFrom, env: Env) -> None:
        self.importer.bind(node, env)

    def _define(self, node: tree.FunctionDef | tree.ClassDef, env: Env) -> None:
        self.define(node, env)

    def define(self, node: tree.FunctionDef | tree.ClassDef, env: Env) -> None:
        """Bind a function or class; at a module's top level, only when it is first used."""
        if env.parent is None:
            env.bind(node.name, Lazy(lambda: self._lasting_definition(node, env)))
        else:
            env.bind(node.name, self.definition(node, env))

    def _lasting_definition(self, node: tree.FunctionDef | tree.ClassDef, env: Env) -> Any:
        with self.journal.suspended(), self.outside_kernel():
            return self.definition(node, env)

    def definition(self, node: tree.FunctionDef | tree.ClassDef, env: Env) -> Any:
        value = self.make_closure(node, env) if isinstance(node, tree.FunctionDef) else self._make_class(node, env)
        return self.decorate(value, node.decorator_list, env)

    def _make_class(self, node: tree.ClassDef, env: Env) -> HostClass:
        inner = env.child()
        inner.is_class = True
        self.execute(node.body, inner)
        targets = (statement.target for statement in node.body if isinstance(statement, tree.AnnAssign))
        annotated = [target.id for target in targets if isinstance(target, tree.Name)]
        members = {name: inner.own(name, None) for name in list(inner.names)}
        return HostClass(node.name, [self.evaluate(base, env) for base in node.bases], members, annotated)

    def decorate(self, value: Any, decorators: Sequence[tree.Expr], env: Env) -> Any:
        """Apply decorators. One from a library that is not read is noted, and taken to leave the function as it is."""
        for node in reversed(decorators):
            decorator = self.evaluate(node.func if isinstance(node, tree.Call) else node, env)
            if isinstance(decorator, Unknown) or not isinstance(decorator, Value):
                closure = value.closure if isinstance(value, Wrapper) else value
                if isinstance(closure, Closure):
                    arguments = self.decorator_arguments(text_of(decorator), node, env)
                    closure.decorators.append((text_of(decorator), arguments))
                elif isinstance(value, HostClass) and text_of(decorator) == "dataclasses.dataclass":
                    value.is_record = True
                continue
            if isinstance(node, tree.Call):
                decorator = self.evaluate(node, env)
            value = operations.invoke(self, decorator, Invocation((value,), {}, env.span(node)))
        return value

    def decorator_arguments(self, name: str, node: tree.Expr, env: Env) -> Invocation | None:
        """Evaluated only for the decorators that say how a function is called."""
        if isinstance(node, tree.Call) and name.rpartition(".")[2] in ("parametrize", "autotune"):
            steps_left = self.steps_left
            try:
                return self.invocation(node, env)
            except (OverBudget, Raised):
                self.steps_left = steps_left
        return None


class _Nesting:
    def __init__(self, machine: Interpreter) -> None:
        self.machine = machine

    def __enter__(self) -> None:
        self.machine.spend()
        if self.machine.depth >= DEEPEST_CALL:
            raise OverBudget(TOO_DEEP)
        self.machine.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.machine.depth -= 1


def _may_return(body: Sequence[tree.Stmt]) -> bool:
    return any(isinstance(statement, tree.Return) for statement in bindings.statements(body))


def _extends(old: Any, change: Any) -> bool:
    return isinstance(old, list) and isinstance(change, tuple)


def _is_generator(node: tree.FunctionDef) -> bool:
    values = (getattr(statement, "value", None) for statement in bindings.statements(node.body))
    return any(isinstance(value, (tree.Yield, tree.YieldFrom)) for value in values)


_METHODS: dict[type, Callable[[Interpreter, Any, Env], None]] = {
    tree.ExprStmt: Interpreter._expression,
    tree.Assign: Interpreter._assign,
    tree.AnnAssign: Interpreter._assign,
    tree.AugAssign: Interpreter._update,
    tree.If: Interpreter._if,
    tree.For: Interpreter._for,
    tree.While: Interpreter._while,
    tree.With: Interpreter._with,
    tree.Try: Interpreter._try,
    tree.Delete: Interpreter._delete,
    tree.Match: Interpreter._match,
    tree.Return: Interpreter._return,
    tree.Raise: Interpreter._raise,
    tree.Break: Interpreter._break,
    tree.Continue: Interpreter._continue,
    tree.Assert: Interpreter._assert,
    tree.Global: Interpreter._declare_outer,
    tree.Nonlocal: Interpreter._declare_outer,
    tree.Import: Interpreter._import,
    tree.ImportFrom: Interpreter._import,
    tree.FunctionDef: Interpreter._define,
    tree.ClassDef: Interpreter._define,
}
