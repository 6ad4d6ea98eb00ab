"""The evaluator, with the dialects plugged in.

Host code and kernels share one evaluator for expressions. While a kernel is lowered, `recorder` collects its faults
and gaps, and pieces of IR are ordinary values: a buffer is a `Region` with no indices.

Relax plugs in through the package `minitir.parser.lower.relax`, which is imported on first use and provides:

- `lower_function(machine, definition) -> ir.Function`, which works inside `machine.recording(recorder)`;
- `call(machine, api, invocation)` and `subscript(machine, api, index, span)` for every `R.*` and `I.*` name, in a
  kernel or outside one, after the name and the arguments have been checked against the real signature;
- `call_global(machine, function, invocation)` for `Module.name(...)` in a Relax function.

Its values are `Value`s, which define their own attributes, subscripts and operators.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

from minitir import intrinsics, ir
from minitir.diagnostics.findings import FixRequest, Gap, Label, Severity
from minitir.diagnostics.phrases import nearest_spelling
from minitir.diagnostics.source import NO_SPAN, Source, Span
from minitir.ir import dtypes
from minitir.parser import syntax
from minitir.parser.host import library, operations
from minitir.parser.host.environment import Env
from minitir.parser.host.functions import ArgumentMismatch, Closure
from minitir.parser.host.modules import SourceLibrary
from minitir.parser.host.statements import Interpreter
from minitir.parser.host.values import (
    DTypeName,
    Invocation,
    Raised,
    Unknown,
    comes_from_parameter,
    contains,
    derived,
    text_of,
)
from minitir.parser.lower import api, constructs, convert, operands, printed, unbound
from minitir.parser.lower.api import Api
from minitir.parser.lower.compiler_detection import Reading, api_module, choose_reading
from minitir.parser.lower.recorder import Builder, Construct, Recorder
from minitir.parser.lower.scopes import KernelEnv
from minitir.parser.syntax import tree
from minitir.project.settings import Settings
from minitir.targets.compilers import Compiler, Semantics


class Tracing(Interpreter):
    nowhere = NO_SPAN

    def __init__(self, source: Source, imports: Mapping[str, str], settings: Settings, library: SourceLibrary) -> None:
        super().__init__(library)
        self.source = source
        self.values = settings.values
        self.settable: set[str] = set()
        self.recorder: Recorder | None = None
        self.is_eager = False
        self.has_arguments = False  # Whether a factory is being evaluated, so that a bad value may be its caller's.
        self.factory_calls = 0
        self.kernel_depth = 0
        self.unnamed: set[int] = set()  # The ids of variables and buffers that no assignment has named yet.
        self.named_sizes: dict[str, ir.Var] = {}
        self.called = Api("T", "tvm")  # The construct whose handler is running.
        self.scripted_env = Env(source)
        self._imports = imports
        self._wanted = settings.compiler
        self._readings: dict[str, Reading] = {}
        self._externals: dict[str, Any] = {}

    # Compilers

    @cached_property
    def default_package(self) -> str:
        packages = [found[0] for dotted in self._imports.values() if (found := api_module(dotted)) and found[1] == "T"]
        if "tilelang" in packages or self.is_printed_by_tilelang:
            return "tilelang"
        return (
            "tvm" if packages or not any(name.startswith("tilelang") for name in self._imports.values()) else "tilelang"
        )

    @cached_property
    def is_printed_by_tilelang(self) -> bool:
        return printed.is_printed_by_tilelang(self.source.text)

    @cached_property
    def targets_ascend(self) -> bool:
        modules = self._imports.values()
        named = any(api_module(module) and ".ascend." in module for module in modules)
        return named or re.search(r"""target\s*=\s*["']ascend""", self.source.text) is not None

    def package_for(self, package: str, root: str) -> str:
        return "tilelang" if root == "T" and self.is_printed_by_tilelang else package

    def reading(self, package: str) -> Reading:
        if package not in self._readings:
            self._readings[package] = choose_reading(package, self.source.text, self._imports, self._wanted)
        return self._readings[package]

    @property
    def compiler(self) -> Compiler:
        return (self.recorder.reading if self.recorder else self.reading(self.default_package)).compiler

    @property
    def semantics(self) -> Semantics:
        return self.compiler.semantics

    def has(self, path: str) -> bool:
        return intrinsics.kind_of(path, self.compiler) is not None

    def api(self, path: str) -> Api:
        return Api(path, self.compiler.package, checked=False)

    def dtype_alias(self, name: str) -> ir.DType | None:
        return intrinsics.dtype_named(f"T.{name.removeprefix('torch.')}")

    @cached_property
    def relax(self) -> Any:
        from minitir.parser.lower import relax

        return relax

    # The kernel being lowered

    @property
    def builder_if_any(self) -> Builder | None:
        return self.recorder if isinstance(self.recorder, Builder) else None

    @property
    def builder(self) -> Builder:
        assert isinstance(self.recorder, Builder)
        return self.recorder

    @contextmanager
    def recording(self, recorder: Recorder | None, is_eager: bool = False) -> Iterator[None]:
        saved = self.recorder, self.is_eager, self.kernel_depth, self.named_sizes, self.scripted_env
        self.recorder, self.is_eager, self.kernel_depth, self.named_sizes = recorder, is_eager, self.depth, {}
        self.in_kernel = recorder is not None
        try:
            yield
        finally:
            self.recorder, self.is_eager, self.kernel_depth, self.named_sizes, self.scripted_env = saved
            self.in_kernel = self.recorder is not None

    def outside_kernel(self) -> AbstractContextManager[None]:
        return self.recording(None)

    def emit(self, statement: ir.Stmt) -> None:
        if self.recorder is not None:
            self.recorder.emit(statement)

    def discard(self, value: Any) -> None:
        builder = self.builder_if_any
        if builder is None:
            return
        if isinstance(value, Construct):
            builder.enter(value)
        elif isinstance(value, ir.Stmt):
            builder.emit(value)
        elif isinstance(value, ir.Expr) and not isinstance(value, (ir.Var, ir.Const)):
            builder.emit(ir.Evaluate(value, span=value.span))

    def new_var(self, dtype: ir.DType, at: Span, name: str = "", provisional: bool = False) -> ir.Var:
        var = ir.Var(dtype, name or "v", declared=at, span=at)
        if provisional or not name or self.in_kernel:
            self.unnamed.add(var.id)
        return var

    def name_value(self, value: Any, name: str, at: Span) -> Any:
        """Give what was just declared the name that it is assigned to. Nothing has seen it under another."""
        if isinstance(value, (list, tuple)):
            for number, item in enumerate(value[:64]):
                if not isinstance(item, (list, tuple)):
                    self.name_value(item, f"{name}_{number}", at)
            return value
        declared = value.buffer if isinstance(value, (ir.Region, ir.BufferField)) else value
        if isinstance(declared, (ir.Var, ir.Buffer)) and declared.id in self.unnamed:
            self.unnamed.remove(declared.id)
            object.__setattr__(declared, "name", name)
            if isinstance(declared, ir.Var):
                object.__setattr__(declared, "declared", at)
        return value

    def bind(self, env: Env, name: str, value: Any) -> None:
        if isinstance(value, (ir.Var, ir.Region)) and (self.in_kernel or env.call is None):
            self.name_value(value, name, value.span)
        env.bind(name, value)

    def named_size(self, text: str, at: Span) -> Any:
        """A size written as a string: `"n"` declares a variable, and `"n + 1"` computes with it."""
        node = syntax.parse_expression(source := Source(at.source.path, text), 0, len(text))
        if node is None:
            return self.not_understood(f"the size `{text}` is not understood", at)
        env = Env(source)
        for name in library.IDENTIFIER.findall(text):
            known = self.scripted_env.peek(name)
            if not isinstance(known, ir.Var):
                known = ir.Var(dtypes.INT32, name, declared=at, span=at)
                if self.builder_if_any is None or self.builder.statement is None:  # In a signature it is shared.
                    known = self.named_sizes.setdefault(name, known)
            env.bind(name, known)
        with self.outside_kernel():
            size = self.evaluate(node, env)
        return ir.rewrite(size, lambda part: ir.placed(part, at)) if isinstance(size, ir.Expr) else size

    # Faults and gaps

    def fault(
        self, rule: str, at: Span, message: str, help: str, *labels: Label, severity: Severity | None = None,
        fix: FixRequest | None = None,
    ) -> None:  # fmt: skip
        if self.recorder is not None:
            self.recorder.fault(rule, at, message, help, *labels, severity=severity, fix=fix)

    def reject(
        self, rule: str, at: Span, message: str, help: str, *labels: Label, operands: Sequence[Any] = (),
        fix: FixRequest | None = None,
    ) -> ir.Opaque:  # fmt: skip
        """Report faulty text, and stand in for its value."""
        self.fault(rule, at, message, help, *labels, fix=fix)
        return ir.Opaque(dtypes.UNKNOWN, at.text, convert.ir_operands(operands), span=at)

    def opaque(self, reason: str, at: Span, *values: Any) -> ir.Opaque:
        """Note a gap, unless it only follows from an earlier one, and stand in for the value."""
        if self.recorder is not None and reason and not contains(values, lambda value: isinstance(value, ir.Opaque)):
            self.recorder.gap(at, reason, comes_from_parameter(values))
        return ir.Opaque(dtypes.UNKNOWN, at.text, convert.ir_operands(values), span=at)

    def not_understood(self, reason: str, at: Span, *operands: Any) -> Any:
        if self.in_kernel:
            return self.opaque(reason, at, *operands)
        return derived(self.path.fresh_text("value"), *operands)

    def call_unknown(self, callee: Any, call: Invocation) -> Any:
        is_dtype = isinstance(callee, Unknown) and (callee.kind == "dtype" or callee.text in self.path.dtypes)
        if is_dtype and self.in_kernel and len(call.operands) == 1:
            return constructs.scalars.call_dtype(self, convert.to_dtype(self, callee, call.span), call)
        if api.keeps_function(callee, call):
            return call.args[0]
        if text_of(callee) in ("os.environ.get", "os.getenv") and len(call.operands) == 2:
            value = operations.subscript(self, self.external("os.environ"), call.operands[0], call.span)
            return value if operations.truth(self, value, call.span) else call.operands[1]
        result = self.unread_call(callee, call)
        if self.in_kernel and not api.stays_on_host(callee, call):
            return self.opaque(f"`{text_of(callee)}` is not known", call.span, callee, *call.operands)
        if isinstance(callee, Unknown) and callee.text.endswith(".get") and len(call.operands) == 1:
            table = derived(callee.text.removesuffix(".get"), callee)
            return operations.subscript(self, table, call.operands[0], call.span)
        result.kind = "object" if api.makes_layout(text_of(callee)) else ""
        return self.path.resolve(result)

    def limit_reached(self, gap: Gap) -> None:
        if self.recorder is not None:
            self.recorder.gap(gap.span, gap.reason)

    def mismatch(self, closure: Closure, call: Invocation, mismatch: ArgumentMismatch) -> Any:
        if not self.in_kernel or closure.decorators:
            return super().mismatch(closure, call, mismatch)
        if self.path.choices and call.node and not _names_it_plainly(call.node, closure):
            raise Raised  # The host chose among functions, and the arguments are meant for another.
        names = [parameter.arg for parameter in closure.parameters]
        help = self.spelling_help(mismatch.keyword or "", names, f"call it as `{closure.name}({', '.join(names)})`")
        cause = Label(closure.name_span, f"`{closure.name}` is defined here")
        at = call.keyword_span(mismatch.keyword)
        fix = FixRequest("respell", (mismatch.keyword, names)) if mismatch.keyword else None
        return self.reject("bad-arguments", at, str(mismatch), help, cause, operands=call.operands, fix=fix)

    def enter_comprehension(self, node: tree.Expr, env: Env) -> None:
        in_body = isinstance(env, KernelEnv) and self.builder_if_any is not None and self.builder.statement is not None
        if in_body and self.semantics.assigns_lets:
            help = "build the list in a plain function outside the kernel, or write its items out"
            self.fault("unsupported-construct", env.span(node), "this compiler has no comprehensions in a kernel", help)

    def unpack_failed(self, wanted: int, items: Sequence[Any], at: Span) -> Sequence[Any]:
        if self.in_kernel and isinstance(items, operands.Shape):
            return [items.reject(self, f"unpacks {wanted}", at)] * wanted
        if not (self.in_kernel and items and all(isinstance(item, ir.Var) for item in items)):
            raise Raised(ValueError)
        message = f"{wanted} names are bound to {len(items)} {'value' if len(items) == 1 else 'values'}"
        return [self.reject("bad-arguments", at, message, "write one name for each extent or axis")] * wanted

    def lookup_failed(self, container: Any, index: Any, at: Span) -> Any:
        if self.in_kernel and isinstance(container, operands.Shape):
            return container.reject(self, f"asks for axis {text_of(index)}", at)
        if isinstance(container, dict):
            raise Raised(KeyError, message=f"there is no key {text_of(index)}")
        raise Raised(IndexError) if isinstance(index, int) and isinstance(container, Sequence) else Raised()

    def spelling_help(self, name: str, options: Iterable[str], otherwise: str) -> str:
        nearest = nearest_spelling(name, options) if name else None
        return f"did you mean `{nearest}`?" if nearest else otherwise

    def undefined(self, name: str, env: Env, at: Span) -> Any:
        return unbound.resolve(self, name, env, at)

    # Libraries

    def is_modelled(self, dotted: str) -> bool:
        return api.is_modelled(dotted)

    def external(self, dotted: str) -> Any:
        if dotted not in self._externals:
            self._externals[dotted] = api.external(self, dotted)
        return self._externals[dotted]

    def intrinsic(self, path: str, call: Invocation, package: str | None = None) -> Any:
        return api.intrinsic(self, path, call, package)

    def is_host_object(self, call: ir.Call) -> bool:
        effects = intrinsics.describe(call, self.compiler)
        return effects is not None and effects.is_host_object

    # Pieces of IR as values

    def ir_operate(self, op: str, operands_: tuple[Any, ...], at: Span) -> Any:
        return operands.operate(self, op, operands_, at)

    def ir_as_host(self, value: ir.Node) -> Any:
        return convert.as_host(self, value)

    def ir_truth(self, value: ir.Node, at: Span) -> bool:
        return operands.truth(self, value, at)

    def ir_builtin(self, name: str, call: Invocation) -> Any:
        return operands.builtin(self, name, call)

    def ir_attribute(self, value: Any, name: str, at: Span) -> Any:
        return operands.attribute(self, value, name, at)

    def ir_subscript(self, value: Any, index: Any, at: Span) -> Any:
        return operands.subscript(self, value, index, at)

    def ir_store(self, target: ir.Node, index: Any, value: Any, env: Env, at: Span) -> None:
        if not env.scripted and isinstance(target, ir.Region):
            message = f"a plain Python function cannot store to the buffer `{target.buffer.name}`"
            self.fault("unsupported-construct", at, message, "make the function a `@T.macro`")
        operands.store(self, target, index, value, at)

    def ir_call(self, callee: Any, call: Invocation) -> Any:
        if isinstance(callee, DTypeName):
            return constructs.scalars.call_dtype(self, convert.to_dtype(self, callee, call.span), call)
        return operands.call(self, callee, call)

    def ir_elements(self, value: ir.Node) -> Sequence[Any] | None:
        return [value] if isinstance(value, ir.Var) else None


def _names_it_plainly(call: tree.Call, function: Closure) -> bool:
    name = call.func.attr if isinstance(call.func, tree.Attribute) else getattr(call.func, "id", "")
    return name == function.name and all(keyword.arg for keyword in call.keywords)
