"""TileLang's operations on whole tiles: copies, fills, matrix products, reductions and scans."""

from __future__ import annotations

from minitir.intrinsics.effects import Effects, OperandFault
from minitir.intrinsics.operands import (
    address,
    element,
    element_type,
    need_buffers,
    perhaps,
    row,
    tile,
    truth,
    unless,
)
from minitir.intrinsics.registry import Family
from minitir.ir.dtypes import BOOL, HANDLE, VOID
from minitir.ir.nodes import FRAGMENT, Argument, Call, Load, Region
from minitir.targets.compilers import Compiler

FAMILY = Family()
intrinsic = FAMILY.intrinsic

_TILE_OP = Effects(HANDLE, is_tile_op=True)

FAMILY.table(
    {
        "transpose": row(_TILE_OP, reads="src", writes="dst", operand=tile),
        "reducer_init": row(_TILE_OP, writes="reducer", operand=tile),
        # Contributions to a reducer combine in any order, as atomic ones do.
        "reducer_update": row(Effects(HANDLE, is_atomic=True), updates="target", operand=element),
        "any_of all_of": row(Effects(BOOL), reads="buffer", operand=tile),
    }
)


def _is_point(operand: Argument) -> bool:
    return isinstance(operand, Load) and all(index.dtype.lanes == 1 for index in operand.indices)


@intrinsic("copy")
def copy(src: Argument, dst: Argument, call: Call) -> Effects:
    """Between two single elements it is a plain store."""
    if _is_point(src) and _is_point(dst):
        return Effects(VOID, element(src), element(dst))
    is_certainly_tile = any(isinstance(operand, Region | Call) for operand in (src, dst))
    return Effects(HANDLE, tile(src), tile(dst), is_tile_op=is_certainly_tile, faults=need_buffers(call, src, dst))


@intrinsic("async_copy tma_copy")
def async_copy(src: Argument, dst: Argument, barrier: Argument, call: Call) -> Effects:
    return copy(src, dst, call)._replace(is_async=True, addresses=element(barrier))


@intrinsic("copy_cluster")
def copy_cluster(src: Argument, dst: Argument, remote_barrier: Argument) -> Effects:
    """It may write another block's `dst`, and not this one's."""
    barrier = element(remote_barrier)
    return _TILE_OP._replace(reads=tile(src), writes=perhaps(tile(dst)), addresses=barrier, is_async=True)


@intrinsic("tma_gather4")
def gather(src: Argument, dst: Argument, barrier: Argument) -> Effects:
    return _TILE_OP._replace(reads=address(src), writes=tile(dst), addresses=element(barrier), is_async=True)


@intrinsic("tma_scatter4")
def scatter(src: Argument, dst: Argument) -> Effects:
    return _TILE_OP._replace(reads=tile(src), writes=address(dst), is_async=True)


@intrinsic("im2col c2d_im2col")
def im2col(img: Argument, col: Argument) -> Effects:
    return _TILE_OP._replace(reads=address(img), writes=tile(col))


@intrinsic("fill clear")
def fill(buffer: Argument, call: Call, compiler: Compiler) -> Effects:
    writes = element(buffer) if _is_point(buffer) else tile(buffer)
    faults = need_buffers(call, buffer) if compiler.semantics.checks_fill_target else ()
    return _TILE_OP._replace(writes=writes, faults=faults)


def _product(call: Call, factors: tuple[Argument, ...], out: Argument, clear: Argument, mbar: Argument) -> Effects:
    reads = tuple(access for factor in factors for access in tile(factor)) + unless(clear, tile(out))
    return _TILE_OP._replace(
        reads=reads,
        writes=tile(out),
        addresses=element(mbar),
        is_async=mbar is not None or call.op.startswith(("T.wgmma", "T.tcgen05")),
        faults=need_buffers(call, *factors, out),
    )


def _mixed_factors(call: Call, a: Argument, b: Argument) -> tuple[OperandFault, ...]:
    """Only floats of at most 8 bits may be mixed, or any types if `a` is in tensor memory."""
    left, right = element_type(a), element_type(b)
    if not (isinstance(a, Region | Load) and isinstance(b, Region | Load) and left.is_certain and right.is_certain):
        return ()
    if left == right or a.buffer.scope == "shared.tmem" or all(t.is_float and t.bits <= 8 for t in (left, right)):
        return ()
    wide, narrow = (a, b) if left.bits >= right.bits else (b, a)
    message = f"`{call.op}` multiplies `{a.buffer.name}`, of `{left}`, by `{b.buffer.name}`, of `{right}`"
    advice = (
        f"both factors need one type: `T.copy` `{wide.buffer.name}` into a `{narrow.buffer.dtype}` tile, and use that"
    )
    return (OperandFault("dtype-mismatch", wide, message, advice),)


@intrinsic("gemm gemm_v1 gemm_v2 wgmma_gemm wgmma_mma tcgen05_gemm tcgen05_mma")
def gemm(
    A: Argument, B: Argument, C: Argument, clear_accum: Argument, mbar: Argument, wg_wait: Argument, call: Call,
    compiler: Compiler,
) -> Effects:  # fmt: skip
    """Add the product of `A` and `B` to `C`; with `clear_accum`, the old `C` takes no part."""
    effects = _product(call, (A, B), C, clear_accum, mbar)
    mixed = _mixed_factors(call, A, B) if compiler.semantics.checks_factor_types else ()
    return effects._replace(is_async=effects.is_async or truth(wg_wait) is not False, faults=effects.faults + mixed)


@intrinsic("gemm_sp gemm_sp_v2 wgmma_gemm_sp tcgen05_gemm_sp")
def sparse_gemm(
    A_sparse: Argument, E: Argument, B: Argument, C: Argument, clear_accum: Argument, call: Call
) -> Effects:
    return _product(call, (A_sparse, E, B), C, clear_accum, None)


@intrinsic("gemm_blockscaled mma_gemm_blockscaled tcgen05_gemm_blockscaled tcgen05_mma_blockscaled")
def scaled_gemm(
    A: Argument, B: Argument, C: Argument, SFA: Argument, SFB: Argument, SFA_tmem: Argument, SFB_tmem: Argument,
    clear_accum: Argument, mbar: Argument, call: Call,
) -> Effects:  # fmt: skip
    """`k_start` picks the part of each tile of scales that is read."""
    effects = _product(call, (A, B), C, clear_accum, mbar)
    return effects._replace(reads=effects.reads + address(SFA or SFA_tmem) + address(SFB or SFB_tmem))


@intrinsic("reduce reduce_sum reduce_max reduce_min reduce_absmax reduce_bitand reduce_bitor reduce_bitxor")
def reduce(buffer: Argument, out: Argument, clear: Argument, call: Call) -> Effects:
    """Reduce `buffer` along `dim` into `out`; without `clear`, the old `out` takes part."""
    reads = tile(buffer) + unless(clear, tile(out))
    return Effects(VOID, reads, tile(out), is_tile_op=True, faults=need_buffers(call, buffer, out))


@intrinsic("reduce_abssum")
def reduce_abssum(buffer: Argument, out: Argument, call: Call) -> Effects:
    return Effects(VOID, tile(buffer), tile(out), is_tile_op=True, faults=need_buffers(call, buffer, out))


@intrinsic("finalize_reducer")
def finalize_reducer(reducer: Argument, dst: Argument) -> Effects:
    return _TILE_OP._replace(reads=tile(reducer), writes=tile(reducer) + tile(dst))


@intrinsic("cumsum cummax")
def scan(src: Argument, dst: Argument, call: Call) -> Effects:
    """Without `dst` it works in place. On a fragment it is a macro, which has no value."""
    dtype = VOID if isinstance(src, Region) and src.buffer.scope == FRAGMENT else HANDLE
    return Effects(dtype, tile(src), tile(dst or src), is_tile_op=True, faults=need_buffers(call, src, dst))
