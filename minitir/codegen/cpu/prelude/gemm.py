"""The GEMM microkernel, which keeps a panel of the accumulator in vector registers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from llvmlite import ir

from minitir.codegen.cpu import machine
from minitir.codegen.flat.floats import FORMATS
from minitir.codegen.native.registers import F32, F64, I32, I64, Reg, call, counting, suffix
from minitir.codegen.native.table import Emitting, Table

TABLE = Table()

_ROWS = 6


def _pieces(length: int, size: int) -> list[tuple[int, int, int]]:
    """The start, size and number of the whole pieces of `length`, and of the rest."""
    whole, rest = divmod(length, size)
    return [piece for piece in ((0, size, whole), (whole * size, rest, 1)) if piece[1] and piece[2]]


@contextmanager
def _over(at: Emitting, start: int, size: int, count: int) -> Iterator[Reg]:
    with counting(at.builder, count) as (index, _):
        yield index * size + start


@TABLE.op("gemm")
def _gemm(at: Emitting, out: Reg, left: Reg, right: Reg, stride: Reg) -> None:
    rows, columns, depth, step, accumulator = at.parameters
    unit, step = left.type.pointee, step or depth
    widest = machine.vector_lanes()
    lanes = widest // 2 if unit == F64 else widest
    # Twelve sums, two factors and a broadcast fill sixteen registers. AVX-512 has twice as many.
    for column_piece, row_piece in product(_pieces(columns, lanes * (4 if widest == 16 else 2)), _pieces(rows, _ROWS)):
        vectors = [
            (start + n * size, size) for start, size, count in _pieces(column_piece[1], lanes) for n in range(count)
        ]
        with _over(at, *column_piece) as j, _over(at, *row_piece) as i:
            targets = [
                _vector_at(out.plus((i + row) * stride + j + start), size)
                for row in range(row_piece[1])
                for start, size in vectors
            ]
            with counting(at.builder, depth // step, [_as(_load(each), unit) for each in targets]) as (number, totals):
                with counting(at.builder, step, totals) as (offset, sums):
                    k = number * step + offset
                    factors = [_load(_vector_at(right.plus(k * columns + j + start), size)) for start, size in vectors]
                    for position, total in enumerate(sums):
                        row, part = divmod(position, len(vectors))
                        scale = _broadcast(left[(i + row) * depth + k], total.type)
                        name = f"llvm.fmuladd.{suffix(total.type)}"
                        sums[position] = call(at.builder, name, total.type, [scale, factors[part], total])
                totals[:] = [_to_half(x) if accumulator == "float16" else _as(_as(x, F32), unit) for x in sums]
            for target, total in zip(targets, totals, strict=True):
                at.builder.store(_as(total, F32).value, target.value, align=4)


def _to_half(total: Reg) -> Reg:
    """Rounds `float64`s to the values of `float16`. Adding a large power of two pushes the extra bits out."""
    half, bits = FORMATS["float16"], total.as_bits(ir.VectorType(I64, total.type.count))
    power = (bits & 0x7FF << 52).as_bits(total.type)
    least = 2.0 ** (1 - half.bias)
    magic = (power > least).pick(power, least) * (1.5 * 2.0 ** (52 - half.mantissa))
    rounded = (power > half.largest).pick(total, total + magic - magic)
    return ((rounded > half.largest) | (rounded < -half.largest)).pick(rounded * math.inf, rounded)


def _as(vector: Reg, unit: ir.Type) -> Reg:
    if vector.type.element == unit:
        return vector
    return vector.emit("fpext" if unit == F64 else "fptrunc", ir.VectorType(unit, vector.type.count))


def _vector_at(pointer: Reg, lanes: int) -> Reg:
    return pointer.as_bits(ir.VectorType(pointer.type.pointee, lanes).as_pointer())


def _load(pointer: Reg) -> Reg:
    return pointer.new(pointer.builder.load(pointer.value, align=4))


def _broadcast(value: Reg, kind: ir.VectorType) -> Reg:
    first = value.new(kind(ir.Undefined)).emit("insert_element", value, I32(0))
    return first.emit("shuffle_vector", kind(ir.Undefined), ir.VectorType(I32, kind.count)(None))
