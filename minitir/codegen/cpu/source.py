"""The Python that Numba compiles for a CPU. Each argument is a pointer or a 64-bit integer."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from minitir.codegen.cpu.functions import CpuFunction
from minitir.codegen.cpu.nodes import GemmCall, Invoke, ParallelCall, Shadowed
from minitir.codegen.flat import values
from minitir.codegen.flat.evaluation import follows_from
from minitir.codegen.flat.layout import MemoryLayout, bits_of, offset_of
from minitir.codegen.flat.nodes import (
    Address,
    Allocate,
    Atomic,
    Element,
    Extern,
    Name,
    Space,
    Stmt,
    Storage,
    Value,
    Write,
)
from minitir.codegen.flat.traversal import statements
from minitir.codegen.writer import Writer

_LARGEST_ON_STACK, _STACK_BUDGET = 128, 4096  # In elements.
_SHADOW_UNITS = {"set": "uint8", "raced": "int64"}


class Area(NamedTuple):
    """A storage's elements, or their shadow memory."""

    storage: Storage
    is_shadow: bool
    unit: str
    length: Value


class Interface(NamedTuple):
    symbol: str
    handed: tuple[Name | Area, ...]  # After the run's state, and a grid's first and last block.
    scratch: tuple[Area, ...]  # The rest, which the host allocates for each CPU thread.


class CpuWriter(Writer):
    def __init__(
        self, layout: MemoryLayout, shadows: Mapping[Storage, str], given: Collection[Name], may_overlap: bool
    ) -> None:
        """The host can work out any size that names only what is `given`."""
        super().__init__(layout, "run")
        self.interfaces: list[Interface] = []
        self.symbols: dict[str, Extern] = {}
        self.slots: list[Area] = []  # What is allocated while the kernel runs.
        self._shadows = shadows
        self._given = given
        self._may_overlap = may_overlap
        self._is_concurrent = False

    def module(self, functions: Sequence[CpuFunction]) -> str:
        placed = [self._placed(function) for function in functions]
        for function, (_, scratch) in zip(functions, placed, strict=True):
            handed: tuple[Name | Area, ...] = (
                *function.names,
                *(area for storage in function.storages for area in self.areas(storage)),
            )
            self.interfaces.append(Interface(self.name(id(function), function.name), handed, scratch))
        for function, interface, (on_stack, _) in zip(functions, self.interfaces, placed, strict=True):
            self.lines += ["", ""]
            self._function(function, interface, on_stack)
        return self.text("minitir.codegen.cpu.prelude")

    def areas(self, storage: Storage) -> list[Area]:
        areas = [Area(storage, False, self._layout.unit(storage), self._layout.units(storage))]
        if mode := self._shadows.get(storage):
            count = self._layout.units(storage, self._layout.finest(storage))
            areas.append(
                Area(storage, True, _SHADOW_UNITS[mode], values.multiply(count, values.integer(1 + (mode == "raced"))))
            )
        return areas

    def _placed(self, function: CpuFunction) -> tuple[tuple[Area, ...], tuple[Area, ...]]:
        """What goes on the stack, and what the host allocates beforehand."""
        on_stack, scratch = [], []
        left = _STACK_BUDGET
        for storage in dict.fromkeys(each.storage for each in statements(function.body) if isinstance(each, Allocate)):
            for area in self.areas(storage):
                if area.length.low == area.length.high <= min(_LARGEST_ON_STACK, left):
                    on_stack.append(area)
                    left -= area.length.high
                elif follows_from(area.length, self._given):
                    scratch.append(area)
                else:
                    self.slots.append(area)
        return tuple(on_stack), tuple(scratch)

    def _function(self, function: CpuFunction, interface: Interface, on_stack: Sequence[Area]) -> None:
        self._is_concurrent = bool(function.bounds)
        parameters = [f"run: {self.imported(('pointer', 'int64'))}"]
        for each in (*function.bounds, *interface.handed, *interface.scratch):
            if isinstance(each, Area):
                parameters.append(f"{self._area(each)}: {self.imported(('pointer', each.unit))}")
            else:
                parameters.append(f"{self._word(each)}: {self.imported('word')}")
        listed = "".join(f"\n    {each}," for each in parameters) + "\n"
        with self.under(f"def {interface.symbol}({listed if len(parameters) > 4 else ', '.join(parameters)})"):
            if not self._may_overlap:
                self.line(self.call("assume_no_overlap"))
            self._write_from_words(function.names)
            for area in on_stack:
                self.line(f"{self._area(area)} = {self.call(('stack', area.unit, max(area.length.high, 1)))}")
            self.body(function.body)

    def _area(self, area: Area) -> str:
        return self._shadow(area.storage) if area.is_shadow else self._storage(area.storage)

    def _shadow(self, storage: Storage) -> str:
        return self.name((storage, "shadow"), f"{storage.name}_shadow")

    def _shadowed(self, action: str, element: Shadowed, offset: str, *more: str) -> str:
        width = max(bits_of(element.dtype), 8) // self._layout.finest(element.storage)
        op = action, element.mode, width
        shadow = self._shadow(element.storage)
        return self.call(op, "run", self.number_of(element.check), self._pointer(element), shadow, offset, *more)

    def read(self, element: Element) -> str:
        offset, is_packed = self._offset(element), self._is_packed(element)
        at = self._byte_of(element, offset) if is_packed else offset
        text = (
            self._shadowed("read", element, at) if isinstance(element, Shadowed) else f"{self._pointer(element)}[{at}]"
        )
        return self._decoded(element, self._field(element, text) if is_packed else text)

    def _write(self, element: Element, value: Value) -> None:
        text = self._encoded(value, element.dtype) if self._is_encoded(element) else self.value(value)
        offset = self._offset(element)
        if self._is_packed(element):
            self.line(self.call(("store_field", "atomic", element.dtype.bits), self._pointer(element), offset, text))
            if isinstance(element, Shadowed):
                byte = self._byte_of(element, self.value(offset_of(element)))
                self.line(self._shadowed("write", element, byte, f"{self._pointer(element)}[{byte}]"))
        elif isinstance(element, Shadowed):
            self.line(self._shadowed("atomic_store" if element.is_atomic else "write", element, offset, text))
        else:
            self.line(f"{self._pointer(element)}[{offset}] = {text}")

    def _atomic(self, statement: Atomic) -> None:
        element = statement.element
        offset = self._offset(element)
        offset = self._shadowed("update", element, offset) if isinstance(element, Shadowed) else offset
        is_contended = self._is_concurrent and element.storage.space is Space.GLOBAL
        op = "modify", "atomic" if is_contended else "plain", statement.op, element.dtype.element
        text = self.call(op, self._pointer(element), offset, statement.value)
        self.line(f"{self.value(statement.previous)} = {text}" if statement.previous else text)

    def special(self, statement: Stmt) -> None:
        match statement:
            case Write():
                self._write(statement.element, statement.value)
            case Atomic():
                self._atomic(statement)
            case Allocate():
                self._allocate(statement.storage)
            case Invoke():
                self.line(self.call(statement.op, "run", *statement.args))
            case GemmCall():
                matrices = (self._address(each) for each in (statement.out, statement.left, statement.right))
                self.line(self.call(("gemm", *statement.shape, *statement.precision[:2]), *matrices, statement.stride))
            case Extern():
                self._extern(statement)
            case ParallelCall():
                handed = self.interfaces[statement.function].handed
                words = [self._area(x) if isinstance(x, Area) else self._as_word(x) for x in handed]
                self.line(self.call("launch", "run", str(statement.function), statement.count, self._tuple(words)))
            case _:
                raise TypeError(f"cannot write {statement!r}")

    def _address(self, element: Element) -> str:
        offset = self.value(offset_of(element))
        offset = self._byte_of(element, offset) if self._is_packed(element) else offset
        return self._pointer(element) if offset == "0" else self.call("advanced", self._pointer(element), offset)

    def _allocate(self, storage: Storage) -> None:
        for area in self.areas(storage):
            if area in self.slots:
                slot, sizes = str(self.slots.index(area)), self._tuple(storage.shape)
                self.line(f"{self._area(area)} = {self.call(('reserve', area.unit), 'run', slot, area.length, sizes)}")
            if area.is_shadow:
                self.line(self.call("clear_shadow", self._area(area), area.length))

    def _extern(self, call: Extern) -> None:
        self.symbols.setdefault(call.symbol, call)
        args = [self._address(arg.element) if isinstance(arg, Address) else arg for arg in call.args]
        op = "call", *(dtype.element for dtype in call.dtypes)
        text = self.call(op, "run", str(list(self.symbols).index(call.symbol)), *args)
        self.line(f"{self.value(call.result)} = {text}" if call.result else text)
