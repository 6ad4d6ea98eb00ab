"""The interpreter."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from minitir.codegen.numpy_types import Array
from minitir.diagnostics.errors import MinitirError
from minitir.diagnostics.faults import CannotRun, KernelFault, as_diagnostic
from minitir.diagnostics.findings import Finding, Label, Severity
from minitir.diagnostics.phrases import counted
from minitir.diagnostics.reports import Diagnostic
from minitir.diagnostics.source import Span
from minitir.intrinsics.relax.sizes import quoted
from minitir.ir import Argument, Call, DType, Expr, Lambda, PrimFunc, relax
from minitir.runtime.kernel_runner import KernelRunner
from minitir.runtime.relax import effects
from minitir.runtime.relax.boundary import admit, arrays_in, hand_back
from minitir.runtime.relax.kernels import Kernels, call_mismatch
from minitir.runtime.relax.matching import bind_sizes, match
from minitir.runtime.relax.operators import perform
from minitir.runtime.relax.review import operands, reachable
from minitir.runtime.relax.scalars import compute
from minitir.runtime.relax.values import Closure, Scope, Shape, as_tuple, type_of_value

MAX_NESTED_CALLS = 10_000

# A loop in Relax is a recursion, which may go deeper than Python's. So the steps of a function yield those of each
# function that it calls, and are sent the result.
Steps: TypeAlias = Generator[tuple["Steps", Span], Any, Any]


class RelaxProgram:
    """Making one raises `CannotRun` if any part of the function, or of one that it may call, cannot run."""

    def __init__(self, function: relax.RelaxFunction, call_kernel: Callable[[PrimFunc], KernelRunner]) -> None:
        self.function = function
        self.warnings: list[Diagnostic] = []  # Of the last run.
        self._functions = reachable(function)
        self._kernels = Kernels(self._functions, call_kernel, self._warn)
        self._semantics = function.semantics
        self._updated: list[Array] = []  # The results of the calls that work in place.

    def run(self, *args: object) -> Any:
        function, params = self.function, self.function.params
        if len(args) != len(params):
            raise MinitirError(f"`{function.name}` takes {counted(len(params), 'argument')}, but got {len(args)}")
        self.warnings = []
        scope: Scope = {}
        try:
            with np.errstate(all="ignore"):
                values = tuple(admit(arg, param.type, param.name) for arg, param in zip(args, params, strict=True))
                if misfit := match([param.type for param in params], values, scope):
                    name = params[misfit.position].name
                    raise MinitirError(f"`{name}` needs a value that {misfit.wanted}, but got one that {misfit.found}")
                result = _drive(self._function(function, values, scope))
            return hand_back(result, list(arrays_in(values)), self._updated)
        except MemoryError:
            raise MinitirError(f"`{function.name}` ran out of memory; give it smaller sizes") from None
        finally:
            self._updated = []

    def _warn(self, warning: Diagnostic) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _function(self, function: relax.RelaxFunction, args: Sequence[Any], scope: Scope) -> Steps:
        scope.update((param.id, arg) for param, arg in zip(function.params, args, strict=True))
        yield from self._bindings(function.body, scope)
        result = yield from self._value(function.result, scope)
        if function.returns and (misfit := match([function.returns], [result], scope)):
            message = f"the result of `{function.name}` {misfit.found}, but its annotation {misfit.wanted}"
            label = Label(function.returns.span, "the annotation")
            finding = Finding(function.result.span, message, "correct one of them", (label,))
            self._warn(as_diagnostic("shape-mismatch", Severity.WARNING, finding))  # TVM returns it all the same.
        return result

    def _bindings(self, body: relax.Bindings, scope: Scope) -> Steps:
        """Gives the value of the last binding."""
        value: Any = ()
        for binding in body:
            match binding:
                case relax.Dataflow():
                    value = yield from self._bindings(binding.body, scope)
                    continue
                case relax.Bind():
                    value = yield from self._value(binding.value, scope)
                case relax.MatchCast():
                    value = yield from self._value(binding.value, scope)
                    _cast(binding, value, scope)
                case relax.Branch(condition=condition):
                    is_true = effects.holds((yield from self._value(condition, scope)), binding.span)
                    value = yield from self._bindings(binding.then if is_true else binding.otherwise, dict(scope))
                case relax.Define():
                    value = Closure(binding.function, dict(scope))
                    value.scope[binding.var.id] = value
            scope[binding.var.id] = value
            if isinstance(binding.var.type, relax.PrimType):  # Its name may stand for a size from here on.
                bind_sizes(binding.var.type, value, scope)
        return value

    def _values(self, items: Iterable[Argument], scope: Scope) -> Steps:
        values = []
        for item in items:
            values.append((yield from self._value(item, scope)))
        return tuple(values)

    def _value(self, node: Argument, scope: Scope) -> Steps:
        match node:
            case relax.Variable():
                if node.id not in scope:
                    message = f"`{node.name}` has no value here"
                    raise KernelFault("out-of-scope", Finding(node.span, message, "bind it before this line"))
                return scope[node.id]
            case relax.Operation():
                given = operands(node)
                values = yield from self._values(given.values(), scope)
                return (yield from self._operation(node, dict(zip(given, values, strict=True)), scope))
            case relax.Global():
                return Closure(self._functions[node.function], {})
            case relax.Apply():
                callee, *args = yield from self._values((node.callee, *node.args), scope)
                return (yield from self._call(callee, args, node.span))
            case relax.Item():
                return _item(node, (yield from self._value(node.source, scope)))
            case (tuple() as items) | relax.Tuple(items=items):
                return (yield from self._values(items, scope))
            case Call(op="T.index_map", args=(Lambda() as index_map,)) | (Lambda() as index_map):
                return partial(_mapped, index_map, scope)
            case Expr():
                return compute(node, scope)
        return str(node) if isinstance(node, DType) else node

    def _operation(self, call: relax.Operation, given: dict[str, Any], scope: Scope) -> Steps:
        match call.op:
            case "R.call_tir" | "R.call_tir_with_grad":
                return self._kernels.call_tir(call, given, scope)
            case "R.call_tir_inplace":
                result = self._kernels.call_tir(call, given, scope)
                self._updated += arrays_in(result)
                return result
            case "R.vm.call_tir_dyn":
                return self._kernels.call_tir_dyn(call, given)
            case "R.make_closure":
                closure = _callable(given["func"], call.span)
                return replace(closure, captured=(*as_tuple(given["args"]), *closure.captured))
            case "R.invoke_closure" | "R.invoke_pure_closure":
                return (yield from self._call(given["closure"], as_tuple(given["args"]), call.span))
            case "R.print":
                return effects.print_values(given, call.span)
            case "R.assert_op":
                return effects.assert_op(given, call.span)
        return perform(call, given, self._semantics)

    def _call(self, callee: Any, given: Sequence[Any], at: Span) -> Steps:
        closure = _callable(callee, at)
        function, args, scope = closure.function, (*given, *closure.captured), dict(closure.scope)
        if not isinstance(function, relax.RelaxFunction):
            return self._kernels.call(function, args, at)
        if len(args) != len(function.params):
            takes = counted(len(function.params), "argument")
            raise call_mismatch(at, f"`{function.name}` takes {takes}, but is given {len(args)}", function)
        if misfit := match([param.type for param in function.params], args, scope):
            needs = f"`{function.params[misfit.position].name}` of `{function.name}` needs a value that {misfit.wanted}"
            raise call_mismatch(at, f"{needs}, but is given one that {misfit.found}", function)
        return (yield self._function(function, args, scope), at)


def _drive(steps: Steps) -> Any:
    stack, result = [steps], None
    while stack:
        try:
            callee, at = stack[-1].send(result)
        except StopIteration as finished:
            stack.pop()
            result = finished.value
            continue
        if len(stack) == MAX_NESTED_CALLS:
            raise CannotRun(at, f"calls nest more than {MAX_NESTED_CALLS:,} deep here; does the recursion ever end?")
        stack.append(callee)
        result = None
    return result


def _cast(binding: relax.MatchCast, value: Any, scope: Scope) -> None:
    if misfit := match([binding.var.type], [value], scope):
        message = f"`R.match_cast` needs a value that {misfit.wanted}, but {quoted(binding.value)} {misfit.found}"
        raise KernelFault("shape-mismatch", Finding(binding.span, message, "cast to a type that the value has"))


def _item(node: relax.Item, source: Any) -> Any:
    if not isinstance(source, tuple) or isinstance(source, Shape) or not 0 <= node.index < len(source):
        message = f"{quoted(node.source)} is `{type_of_value(source)}`, which has no field {node.index}"
        raise KernelFault("shape-mismatch", Finding(node.span, message, "take a field of a tuple, counting from 0"))
    return source[node.index]


def _callable(value: Any, at: Span) -> Closure:
    if not isinstance(value, Closure):
        raise call_mismatch(at, f"a value of type `{type_of_value(value)}` is called, but is not a function")
    return value


def _mapped(index_map: Lambda, scope: Scope, *indices: Array) -> list[Any]:
    inner = scope | {param.id: index for param, index in zip(index_map.params, indices, strict=True)}
    results = index_map.result if isinstance(index_map.result, tuple) else (index_map.result,)
    return [compute(index, inner) for index in results if isinstance(index, Expr)]
