"""How the elements of each storage are held in memory."""

from __future__ import annotations

from minitir.codegen.flat import values
from minitir.codegen.flat.floats import FORMATS
from minitir.codegen.flat.nodes import Address, Apply, Element, Program, Storage, Type, Value
from minitir.codegen.flat.operations import Op
from minitir.codegen.flat.traversal import found
from minitir.ir import DType

_BYTE = 8


def bits_of(dtype: DType) -> int:
    return _BYTE if dtype.kind == "bool" else dtype.bits


def offset_of(element: Element) -> Value:
    """In elements of its own type."""
    if element.is_flat:
        return element.indices[0]
    strides = values.strides_of(element.storage)
    total: Value = values.ZERO
    for index, stride in zip(element.indices, strides, strict=True):
        total = _in_range(values.add(total, _in_range(values.multiply(index, stride))))
    return total


def _in_range(offset: Value) -> Value:
    """An offset that is in bounds cannot overflow."""
    if isinstance(offset, Apply) and offset.op in (Op.WRAPPING_ADD, Op.WRAPPING_MUL):
        return Apply(Type.INT, Op.ADD if offset.op is Op.WRAPPING_ADD else Op.MUL, offset.args)
    return offset


class MemoryLayout:
    def __init__(self, program: Program) -> None:
        self.exposed = {address.element.storage for address in found(program.body, Address)}
        self._types: dict[Storage, set[DType]] = {}
        for element in found(program.body, Element):
            self._types.setdefault(element.storage, {element.storage.dtype}).add(element.dtype)
        self._foreign = self.exposed | set(program.arrays.values())
        self._foreign |= {element.storage for element in found(program.body, Element) if element.is_atomic}

    def is_widened(self, storage: Storage) -> bool:
        """Whether its narrow floats are held as `float32`, which nothing can tell from the outside."""
        is_own = storage not in self._foreign and len(self._types.get(storage, ())) <= 1
        return is_own and storage.dtype.element in FORMATS

    def unit(self, storage: Storage, dtype: DType | None = None) -> str:
        """The NumPy type through which elements of `dtype`, or else its own, are reached."""
        dtype = dtype or storage.dtype
        if self.is_widened(storage):
            return "float32"
        if dtype.kind == "bool" or dtype.bits < _BYTE or dtype.element in FORMATS:
            return f"uint{max(dtype.bits, _BYTE)}"
        return {"uint64": "int64", "tfloat32": "float32"}.get(dtype.element, dtype.element)

    def units(self, storage: Storage, bits: int | None = None) -> Value:
        """How many of its own units it takes, or how many of `bits` each."""
        if self.is_widened(storage):
            return values.extent_in_memory(storage)
        own = bits_of(storage.dtype)
        bits = bits or max(own, _BYTE)
        count = values.extent_in_memory(storage)
        if own >= bits:
            return values.multiply(count, values.integer(own // bits))
        return values.ceildiv(count, values.integer(bits // own))

    def finest(self, storage: Storage) -> int:
        """The bits in the smallest piece of it that is read or written alone."""
        return max(min(map(bits_of, self._types.get(storage, [storage.dtype]))), _BYTE)
