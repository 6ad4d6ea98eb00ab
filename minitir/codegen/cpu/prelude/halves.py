"""Widening a `float16` in one instruction, on a processor that has it. On others, LLVM's own conversion crashes."""

from __future__ import annotations

from llvmlite import ir
from numba import types

from minitir.codegen.cpu import machine
from minitir.codegen.native.registers import F32, Reg
from minitir.codegen.native.table import Emitting, Table

TABLE = Table()

if "+f16c" in machine.processor()[2].split(","):

    @TABLE.op("decode_float16", types.float32)
    def _decode(at: Emitting, code: Reg) -> Reg:
        return code.resized(ir.IntType(16)).as_bits(ir.HalfType()).emit("fpext", F32)
