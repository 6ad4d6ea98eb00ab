"""Relax functions. A type that the author did not write is shown in a comment, where no compiler can object to it."""

from __future__ import annotations

from collections.abc import Iterator

from minitir.diagnostics.phrases import tupled
from minitir.ir.dtypes import UNKNOWN
from minitir.ir.nodes import Argument, Call, Const, Expr, Var
from minitir.ir.printer.expressions import Printer, indented, quoted
from minitir.ir.printer.functions import signature
from minitir.ir.relax import (
    NOTHING,
    OBJECT,
    Apply,
    Bind,
    Binding,
    Bindings,
    Branch,
    CallableType,
    Dataflow,
    Define,
    Global,
    Item,
    MatchCast,
    OpaqueValue,
    Operation,
    PrimType,
    RelaxFunction,
    RelaxNode,
    ShapeType,
    TensorType,
    Tuple,
    TupleType,
    Type,
    Value,
    Variable,
    free_sizes,
    last_variable,
)
from minitir.ir.traversal import walk

_FIELD = "R.inspect."


def function_lines(function: object, printer: Printer) -> list[str]:
    assert isinstance(function, RelaxFunction)
    return _RelaxPrinter(printer).function(function, function.name)


def fragment(node: RelaxNode) -> str:
    """The short text that messages quote."""
    printer = _RelaxPrinter(Printer())
    return "\n".join(printer.binding(node)) if isinstance(node, Binding) else printer.argument(node)


class _RelaxPrinter(Printer):
    def __init__(self, outer: Printer) -> None:
        super().__init__(outer.compiler)
        self._outer = outer
        self.names, self.unknowns = outer.names, outer.unknowns
        self._declared: set[Var] = set()
        self._quoted: set[Var] = set()  # Sizes that the open signature introduces, and so must write as strings.
        self._named: set[int] = set()  # Variables that already have the name of the `if` whose value they give.

    def function(self, function: RelaxFunction, name: str) -> list[str]:
        outer = set(self._declared)
        for param in function.params:
            self._declare(param)
        own = [size for size in free_sizes(function.params) if size not in self._declared]
        self._quoted = {*own, *(self._declared - outer)}
        for size in own:
            self.names.bind(size)
        self._declared.update(own)
        parameters = list(map(self._parameter, function.params))
        header = signature(name, parameters, self.type(function.returns) if function.returns else "")
        self._quoted = set()

        # A nested function declares the sizes of its own signature, and a scalar binding is its own size.
        nodes = list(walk(function.body))
        bindings = (node for node in nodes if isinstance(node, Define | Bind))
        skipped = free_sizes(
            tuple(node.var.type for node in bindings if isinstance(node, Define) or self._own_size(node.var))
        )
        cast = free_sizes(tuple(node.var.type for node in nodes if isinstance(node, MatchCast)))
        known = self._declared.union(set(skipped).difference(cast))
        local = [size for size in free_sizes((function.body, function.result)) if size not in known]
        self._declared.update(local)
        body = [
            *(f"{self.names.bind(size)} = T.{size.dtype}()" for size in local),
            *([f"R.func_attr({self.table(function.attrs)})"] if function.attrs else []),
            *self._body(function.body),
            f"return {self._whole(function.result)}",
        ]
        self._declared = outer
        options = function.options
        return [f"@{self.call('R.function', (), options) if options else 'R.function'}", *header, *indented(body)]

    def _own_size(self, variable: Variable) -> Var | None:
        """In TVM 0.27 a scalar variable is itself a symbolic size, where older versions give it one as a `value`."""
        match variable.type:
            case PrimType(value=Var() as size) if size.name == variable.name:
                return size if self.compiler and self.compiler.semantics.has_plain_sizes else None
        return None

    def _declare(self, variable: Variable) -> str:
        """Name a parameter or a binding, and the size that it is."""
        name = self.names[variable] if variable.id in self._named else self.names.bind(variable)
        if size := self._own_size(variable):
            self.names.spell(size, name)
            self._declared.add(size)
        return name

    def _parameter(self, param: Variable) -> str:
        size = self._own_size(param)
        return f"{self.names[param]}: {self.type(PrimType(size.dtype) if size else param.type)}"

    def _body(self, body: Bindings) -> list[str]:
        return [line for binding in body for line in self.binding(binding)]

    def binding(self, node: Binding) -> Iterator[str]:
        match node:
            case Bind(var=var, value=Operation(op="R.prim_value", args=(scalar,))) if self._own_size(var):
                annotation = f": {self.type(node.annotation)}" if node.annotation else ""
                yield f"{self._declare(var)}{annotation} = {self.argument(scalar)}"
            case Bind(var=var) if not var.name and var.id not in self._named:
                yield self.argument(node.value)
            case Bind(annotation=Type() as declared):
                yield f"{self._declare(node.var)}: {self.type(declared)} = {self._whole(node.value)}"
            case Bind(var=var):
                is_informative = var.type not in (OBJECT, NOTHING) and not isinstance(var.type, CallableType)
                comment = f"  # {self.type(var.type)}" if is_informative and self.compiler else ""
                yield f"{self._declare(var)} = {self._whole(node.value)}{comment}"
            case MatchCast():
                yield f"{self._declare(node.var)} = {self.call('R.match_cast', (node.value, node.var.type))}"
            case Dataflow():
                yield "with R.dataflow():"
                yield from indented([*self._body(node.body), self.call("R.output", node.outputs)])
            case Branch():
                yield f"if {self.argument(node.condition)}:"
                if node.var.name or node.var.id in self._named:
                    name = self._declare(node.var)
                    for last in filter(None, map(last_variable, (node.then, node.otherwise))):
                        self.names.spell(last, name)
                        self._named.add(last.id)
                yield from indented(self._body(node.then) or ["pass"])
                yield "else:"
                yield from indented(self._body(node.otherwise) or ["pass"])
            case Define():
                name = self._declare(node.var)
                with self.names.scope():
                    yield from ["", *self.function(node.function, name), ""]

    def _whole(self, value: Value) -> str:
        """`value` as the whole right-hand side of a statement, where a Python tuple will do."""
        return tupled(map(self.argument, value.items)) if isinstance(value, Tuple) else self.argument(value)

    def argument(self, value: Argument) -> str:
        match value:
            case Type():
                return self.type(value)
            case Variable():
                return self.names[value]
            case Global():
                return f"{value.module}.{value.function}" if value.module else value.function
            case Operation(op=op, args=(owner, *axes)) if op.startswith(_FIELD):
                subscripts = "".join(f"[{self.argument(axis)}]" for axis in axes)
                return f"{self.argument(owner)}.{op.removeprefix(_FIELD)}{subscripts}"
            case Operation():
                return self.call(value.op, value.args, value.keywords)
            case Apply():
                return self.call(self.argument(value.callee), value.args)
            case Tuple():
                return self.call("R.tuple", value.items)
            case Item():
                return f"{self.argument(value.source)}[{value.index}]"
            case OpaqueValue():
                return " ".join(value.text.split())
            case Call():  # Its literals are those of `T`.
                return self._outer.expr(value)
            case Const(dtype=dtype) if dtype.element in ("int64", "float64"):
                return Printer().expr(value)
            case Const() if value.dtype.kind != "bool":
                return self.typed(value)
        return super().argument(value)

    def type(self, node: Type) -> str:
        match node:
            case TensorType():
                return self._tensor_type(node)
            case ShapeType(shape=tuple() as shape):
                return f"R.Shape([{', '.join(map(self._size, shape))}])"
            case ShapeType():
                return "R.Shape" if node.ndim is None else f"R.Shape(ndim={node.ndim})"
            case PrimType(value=Expr() as value):
                return f"R.Prim({self.dtype(node.dtype)}, value={self._size(value)})"
            case PrimType():
                return f"R.Prim({self.dtype(node.dtype)})"
            case TupleType():
                return self.call("R.Tuple", node.fields)
            case CallableType(params=tuple() as params):
                return f"R.Callable({tupled(map(self.type, params))}, {self.type(node.result)}, {node.pure})"
            case CallableType():
                return f"R.Callable(ret={self.type(node.result)}, purity={node.pure})"
        return "R.Object"

    def _tensor_type(self, node: TensorType) -> str:
        parts = []
        if node.shape_from:
            parts.append(self.names[node.shape_from])
        elif node.shape is not None:
            parts.append(tupled(map(self._size, node.shape)))
        if node.dtype != UNKNOWN:
            parts.append(self.dtype(node.dtype) if parts else f"dtype={self.dtype(node.dtype)}")
        if node.ndim is not None and node.shape is None and not node.shape_from:
            parts.append(f"ndim={node.ndim}")
        if node.vdevice:
            parts.append(f"vdevice={quoted(node.vdevice)}")
        parts += self.keywords(node.sharding)
        return f"R.{'DTensor' if node.sharding else 'Tensor'}({', '.join(parts)})" if parts else "R.Tensor"

    def _size(self, size: Expr) -> str:
        text = self.argument(size)
        return quoted(text) if self._quoted.intersection(free_sizes(size)) else text
