"""Which integer inputs hold packed fields. Small values would leave most of their fields alike."""

from __future__ import annotations

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat.nodes import Apply, Element, Name, Read, Storage, Type, Value
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.traversal import walk
from minitir.codegen.lower import lower
from minitir.ir import relax

_SHIFTS = (Op.SHL, Op.SHR, Op.LOGICAL_SHR)
_ON_BITS = (Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR, Op.POPCOUNT)
_WIDEST_FIELD = 1 << 16
_Flow = set[tuple[Storage, bool]]  # The parameters that a value holds, each with whether it is still as it was loaded.


def packed_buffers(function: ir.PrimFunc) -> set[ir.Buffer | ir.Var]:
    """Those whose bits the kernel takes apart, and which it never uses whole as a number, an index or a bound."""
    program = lower(function, checked=False)
    flow = _Fields({storage for storage in program.arrays.values() if storage.dtype.is_integer})
    while flow.has_grown:
        flow.has_grown = False
        for node in walk(program.body):
            flow.visit(node)
    return {param for param, storage in program.arrays.items() if storage in flow.split - flow.whole}


def packed_tensors(function: ir.Function) -> set[str]:
    """The variables of a Relax function that it shifts or masks, or hands to a kernel as a packed buffer."""
    functions = function.module.functions if function.module else ()
    kernels = {each.name: each for each in functions if isinstance(each, ir.PrimFunc)}
    operands: list[object] = []
    for node in ir.walk(function):
        match node:
            case relax.Operation(op="R.right_shift" | "R.bitwise_and", args=(first, *_)):
                operands.append(first)
            case relax.Operation(op="R.call_tir", args=(relax.Global(function=name), given, *_)) if name in kernels:
                args = given.items if isinstance(given, relax.Tuple) else given if type(given) is tuple else (given,)
                packed = packed_buffers(kernels[name])
                operands += [arg for arg, param in zip(args, kernels[name].params, strict=False) if param in packed]
    return {each.name for each in operands if isinstance(each, relax.Variable)}


class _Fields:
    """A flow-insensitive taint analysis. A value stops holding a parameter once it is cut down to one field."""

    def __init__(self, parameters: set[Storage]) -> None:
        self._held: dict[Name | Storage, _Flow] = {storage: {(storage, True)} for storage in parameters}
        self.split: set[Storage] = set()
        self.whole: set[Storage] = set()
        self.has_grown = True

    def visit(self, node: flat.Node) -> None:
        match node:
            case flat.Assign() | flat.AssignUniform() | flat.Shuffle():
                self._hold(node.name, node.value)
            case flat.Write() | flat.Atomic():
                self._hold(node.element.storage, node.value)
            case Element():
                self._use_whole(*node.indices)
            case flat.Loop():
                self._use_whole(node.start, node.stop)
            case flat.Grid() | flat.ParallelFor():
                self._use_whole(*node.extents)
            case flat.While() | flat.If():
                self._flow(node.condition)

    def _hold(self, variable: Name | Storage, value: Value) -> None:
        held = self._held.setdefault(variable, set())
        if new := self._flow(value) - held:
            held |= new
            self.has_grown = True

    def _use_whole(self, *numbers: Value) -> None:
        self.whole.update(storage for value in numbers for storage, _ in self._flow(value))

    def _flow(self, value: Value) -> _Flow:
        match value:
            case Name():
                return self._held.get(value, set())
            case Read(element=element):
                held = self._held.get(element.storage, set())
                if element.dtype.bits >= element.storage.dtype.bits:
                    return held
                self.split.update(storage for storage, _ in held)  # A view of narrower elements.
            case Apply():
                return self._applied(value)
        return set()

    def _applied(self, value: Apply) -> _Flow:
        op, flow = value.op, set().union(*map(self._flow, value.args))
        if op in _SHIFTS:
            self._use_whole(value.args[1])
        loaded = {storage for storage, is_loaded in flow if is_loaded}
        if op in (*_SHIFTS, *_ON_BITS, Op.SELECT, Op.IF, Op.WRAP):
            span = value.high - value.low
            fields = {each for each in loaded if span < min(_WIDEST_FIELD, (1 << each.dtype.bits) - 1)}
            self.split |= loaded if op in _ON_BITS else fields
            return {(storage, is_loaded) for storage, is_loaded in flow if storage not in fields}
        self.whole |= loaded
        return {(storage, False) for storage, _ in flow} if value.type is Type.INT else set()
