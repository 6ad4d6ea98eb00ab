"""LLVM values with Python's operators, so that an operation reads as the arithmetic that it emits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

BIT, BYTE, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F32, F64, VOID = ir.FloatType(), ir.DoubleType(), ir.VoidType()

UNITS = {  # By NumPy's name.
    "float32": F32,
    "float64": F64,
    **{f"{sign}int{bits}": ir.IntType(bits) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
Operand: TypeAlias = "Reg | int | float"


def _binary(on_integers: str, on_floats: str = "", flipped: bool = False) -> Callable[[Reg, Operand], Reg]:
    def apply(self: Reg, other: Operand) -> Reg:
        operands = (self.value, self.like(other).value)
        emit = getattr(self.builder, on_floats if self.is_float else on_integers)
        return self.new(emit(*(operands[::-1] if flipped else operands)))

    return apply


def _comparison(op: str) -> Callable[[Reg, Operand], Reg]:
    def apply(self: Reg, other: Operand) -> Reg:
        floating = self.builder.fcmp_unordered if op == "!=" else self.builder.fcmp_ordered
        return self.new(
            (floating if self.is_float else self.builder.icmp_signed)(op, self.value, self.like(other).value)
        )

    return apply


class Reg:
    """An integer is signed, and wraps. A pointer can be indexed."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    __add__ = __radd__ = _binary("add", "fadd")
    __sub__, __rsub__ = _binary("sub", "fsub"), _binary("sub", "fsub", flipped=True)
    __mul__ = __rmul__ = _binary("mul", "fmul")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr")
    __lt__, __le__, __gt__, __ge__, equals, differs = map(_comparison, ("<", "<=", ">", ">=", "==", "!="))

    def __invert__(self) -> Reg:
        return self.new(self.builder.not_(self.value))

    def __getitem__(self, index: Operand) -> Reg:
        return self.new(self.builder.load(self.plus(index).value))

    def __setitem__(self, index: Operand, item: Operand) -> None:
        stored = item.value if isinstance(item, Reg) else self.type.pointee(int(item))
        self.builder.store(stored, self.plus(index).value)

    @property
    def type(self) -> Any:
        return self.value.type

    @property
    def is_float(self) -> bool:
        return getattr(self.type, "element", self.type) in (F32, F64)

    def new(self, value: Any) -> Reg:
        return Reg(self.builder, value)

    def like(self, other: Operand) -> Reg:
        return other if isinstance(other, Reg) else self.new(self.type(other if self.is_float else int(other)))

    def emit(self, instruction: str, *others: Any) -> Reg:
        operands = (each.value if isinstance(each, Reg) else each for each in others)
        return self.new(getattr(self.builder, instruction)(self.value, *operands))

    def plus(self, index: Operand) -> Reg:
        offset = index.value if isinstance(index, Reg) else I64(int(index))
        return self.new(self.builder.gep(self.value, [offset], inbounds=True))

    def resized(self, kind: Any, signed: bool = False) -> Reg:
        if kind.width == self.type.width:
            return self
        return self.emit("trunc" if kind.width < self.type.width else "sext" if signed else "zext", kind)

    def as_bits(self, kind: Any) -> Reg:
        return self.emit("bitcast", kind)

    def is_below(self, limit: Operand) -> Reg:
        """Compared without sign, so that no negative number is below."""
        return self.new(self.builder.icmp_unsigned("<", self.value, self.like(limit).value))

    def pick(self, then: Operand, otherwise: Operand) -> Reg:
        model = next((each for each in (then, otherwise) if isinstance(each, Reg)), self.new(I64(0)))
        return self.emit("select", model.like(then), model.like(otherwise))

    @contextmanager
    def holds(self, rarely: bool = False) -> Iterator[None]:
        with self.builder.if_then(self.value, likely=False if rarely else None):
            yield


def call(builder: Any, symbol: str, result: Any, args: Sequence[Reg], attributes: Sequence[str] = ()) -> Reg:
    """Call a function of LLVM's or of the C library."""
    function = builder.module.globals.get(symbol)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(result, [arg.type for arg in args]), symbol)
        for attribute in attributes:
            function.attributes.add(attribute)
    return Reg(builder, builder.call(function, [arg.value for arg in args]))


def suffix(kind: Any) -> str:
    """How LLVM names a type in the name of one of its functions."""
    return f"v{kind.count}{suffix(kind.element)}" if isinstance(kind, ir.VectorType) else str(kind.intrinsic_name)


@contextmanager
def counting(builder: Any, count: Reg | int, carried: Sequence[Reg] = ()) -> Iterator[tuple[Reg, list[Reg]]]:
    """A loop of at least one iteration. The body may replace the entries of the list, which then hold its results."""
    before, iteration, after = (
        builder.block,
        builder.append_basic_block("iteration"),
        builder.append_basic_block("done"),
    )
    builder.branch(iteration)
    builder.position_at_end(iteration)
    starts = [I64(0), *(each.value for each in carried)]
    merged = [builder.phi(start.type) for start in starts]
    index, *current = (Reg(builder, each) for each in merged)
    yield index, current
    following = index + 1
    for phi, start, end in zip(merged, starts, (following, *current), strict=True):
        phi.add_incoming(start, before)
        phi.add_incoming(end.value, builder.block)
    builder.cbranch((following < count).value, iteration, after)
    builder.position_at_end(after)
