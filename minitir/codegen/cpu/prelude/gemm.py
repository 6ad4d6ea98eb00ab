"""The product of two tiles, a panel of vector registers at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from minitir.codegen.cpu import machine
from minitir.codegen.native.registers import F32, I32, Reg, call, counting, suffix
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
def _gemm(at: Emitting, out: Reg, left: Reg, right: Reg, *strides: Reg) -> None:
    rows, columns, depth = at.parameters
    out_row, left_row, left_column, right_row = strides
    lanes = machine.vector_lanes()
    # Twelve sums, two factors and a broadcast fill sixteen registers. AVX-512 has twice as many.
    for column_piece in _pieces(columns, lanes * (4 if lanes == 16 else 2)):
        with _over(at, *column_piece) as j:
            vectors = [
                (start + n * size, size) for start, size, count in _pieces(column_piece[1], lanes) for n in range(count)
            ]
            for row_piece in _pieces(rows, _ROWS):
                with _over(at, *row_piece) as i:
                    targets = [
                        _vector_at(out.plus((i + row) * out_row + j + start), size)
                        for row in range(row_piece[1])
                        for start, size in vectors
                    ]
                    with counting(at.builder, depth, [_load(target) for target in targets]) as (k, sums):
                        factors = [
                            _load(_vector_at(right.plus(k * right_row + j + start), size)) for start, size in vectors
                        ]
                        for position, total in enumerate(sums):
                            row, part = divmod(position, len(vectors))
                            scale = _broadcast(left[(i + row) * left_row + k * left_column], total.type)
                            name = f"llvm.fmuladd.{suffix(total.type)}"
                            sums[position] = call(at.builder, name, total.type, [scale, factors[part], total])
                    for target, total in zip(targets, sums, strict=True):
                        at.builder.store(total.value, target.value, align=4)


def _vector_at(pointer: Reg, lanes: int) -> Reg:
    return pointer.as_bits(ir.VectorType(F32, lanes).as_pointer())


def _load(pointer: Reg) -> Reg:
    return pointer.new(pointer.builder.load(pointer.value, align=4))


def _broadcast(value: Reg, kind: ir.VectorType) -> Reg:
    first = value.new(kind(ir.Undefined)).emit("insert_element", value, I32(0))
    return first.emit("shuffle_vector", kind(ir.Undefined), ir.VectorType(I32, kind.count)(None))
