"""Barriers, fences, and what the threads of a warp or block compute together."""

from __future__ import annotations

from minitir.intrinsics.effects import Effects, Sync, SyncEvent
from minitir.intrinsics.operands import address, element, perhaps, row, type_of
from minitir.intrinsics.registry import Entry, Family
from minitir.ir.build import integer_value
from minitir.ir.dtypes import BOOL, HANDLE, INT32, UINT32, UINT64, VOID, DType
from minitir.ir.nodes import Argument, HostValue
from minitir.targets.compilers import Compiler

FAMILY = Family()
intrinsic = FAMILY.intrinsic

_FENCE = Effects(sync=Sync.FENCE, event=SyncEvent.FENCE)
_LANES = Effects(sync=Sync.NAMED, is_thread_dependent=True)


def _on_mbarrier(dtype: DType, event: SyncEvent | None = None, names: str = "mbarrier barrier_id") -> Entry:
    return row(Effects(dtype, sync=Sync.NAMED, event=event), addresses=names, operand=element)


FAMILY.table(
    {
        # Whole groups
        "sync_grid sync_global": row(Effects(HANDLE, sync=Sync.GRID)),
        "cluster_sync cluster_arrive cluster_arrive_relaxed cluster_wait": row(Effects(sync=Sync.CLUSTER)),
        "syncthreads_and syncthreads_or syncthreads_count": row(Effects(INT32, sync=Sync.BLOCK)),
        "warpgroup_arrive": row(Effects(HANDLE, sync=Sync.WARP_GROUP, event=SyncEvent.FENCE)),
        "warpgroup_commit_batch": row(Effects(HANDLE, sync=Sync.WARP_GROUP, event=SyncEvent.COMMIT)),
        "warpgroup_wait wait_wgmma": row(Effects(HANDLE, sync=Sync.WARP_GROUP, event=SyncEvent.WAIT_GROUP)),
        # Barrier objects. The compiler initialises them, and their own state is never data.
        "barrier_wait mbarrier_wait_parity": _on_mbarrier(HANDLE, SyncEvent.WAIT),
        "barrier_arrive mbarrier_arrive mbarrier_arrive_expect_tx": _on_mbarrier(VOID, SyncEvent.ARRIVE),
        "ptx_arrive_barrier ptx_arrive_barrier_expect_tx": _on_mbarrier(VOID, SyncEvent.ARRIVE, "barrier_id"),
        "cp_async_barrier_noinc": _on_mbarrier(HANDLE, SyncEvent.ARRIVE, "barrier barrier_id"),
        "mbarrier_expect_tx ptx_arrive_cluster_barrier": _on_mbarrier(HANDLE, None, "mbarrier"),
        "ptx_wait_barrier ptx_cp_async_barrier ptx_init_barrier_thread_count": _on_mbarrier(VOID, None, "barrier_id"),
        "tcgen05_mma_arrive": row(Effects(sync=Sync.NAMED), addresses="mbar mbar_ptr", operand=element),
        "named_barrier_arrive": row(Effects(HANDLE, sync=Sync.NAMED)),
        "create_barriers": row(Effects(has_hidden_state=True)),
        "create_list_of_mbarrier": row(Effects(HANDLE, has_hidden_state=True)),
        "get_mbarrier": row(Effects(HANDLE)),
        "tvm_global_barrier_kinit": row(Effects(HANDLE, has_hidden_state=True)),
        # Fences
        "fence_proxy_async ptx_fence_barrier_init": row(_FENCE._replace(dtype=HANDLE)),
        "pdl_sync pdl_trigger tcgen05_before_thread_sync tcgen05_after_thread_sync": row(_FENCE),
        "warpgroup_fence_operand": row(_FENCE, addresses="buffer_or_ptr", operand=address),
        "tma_store_arrive": row(Effects(HANDLE, sync=Sync.FENCE, event=SyncEvent.COMMIT)),
        "tma_store_wait": row(Effects(HANDLE, sync=Sync.FENCE, event=SyncEvent.WAIT_GROUP)),
        "ptx_commit_group": row(_FENCE._replace(event=SyncEvent.COMMIT)),
        "ptx_wait_group": row(_FENCE._replace(event=SyncEvent.WAIT_GROUP)),
        # Exchanges between lanes
        "tvm_warp_shuffle tvm_warp_shuffle_up tvm_warp_shuffle_down tvm_warp_shuffle_xor": row(_LANES, like="value"),
        "warp_reduce_sum warp_reduce_max warp_reduce_min warp_reduce_bitand warp_reduce_bitor": row(
            Effects(sync=Sync.WARP), like="value"
        ),
        "ballot": row(Effects(UINT64, sync=Sync.WARP)),
        # Where a thread is
        "get_lane_idx get_warp_idx get_warp_group_idx": row(Effects(INT32, is_thread_dependent=True)),
        "get_warp_idx_sync": row(Effects(INT32, is_thread_dependent=True, sync=Sync.WARP)),
        "shuffle_elect": row(Effects(BOOL, is_thread_dependent=True, sync=Sync.WARP)),
        "activemask": row(Effects(UINT64, is_thread_dependent=True, has_hidden_state=True)),
        "tvm_warp_activemask": row(Effects(UINT32, is_thread_dependent=True, has_hidden_state=True)),
        "block_rank_in_cluster get_cluster_id": row(Effects(INT32, is_thread_dependent=True)),
        "get_cluster_extent get_cluster_size": row(Effects(INT32)),
        # Cluster launch control
        "clc_try_cancel clc_try_cancel_multicast": row(
            Effects(is_async=True, has_hidden_state=True), writes="result", addresses="mbarrier", operand=address
        ),
        "clc_is_canceled": row(Effects(INT32), reads="result", operand=address),
        "clc_get_first_ctaid_x clc_get_first_ctaid_y clc_get_first_ctaid_z": row(
            Effects(UINT32), reads="result", operand=address
        ),
    }
)

_SCOPES = {"warp": Sync.WARP, "shared": Sync.BLOCK, "shared.dyn": Sync.BLOCK, "global": Sync.GRID}


@intrinsic("tvm_storage_sync")
def storage_sync(storage_scope: Argument, compiler: Compiler) -> Effects:
    sync = _SCOPES.get(storage_scope) if isinstance(storage_scope, str) else None
    return Effects(VOID if compiler.semantics.has_void_storage_sync else INT32, sync=sync or Sync.NAMED)


@intrinsic("sync_threads")
def sync_threads(arrive_count: Argument) -> Effects:
    return Effects(INT32, sync=Sync.BLOCK if arrive_count is None else Sync.NAMED)


def _masked(dtype: DType, mask: Argument) -> Effects:
    """Without a mask, or with a full one, the whole warp takes part."""
    is_full = mask is None or mask == HostValue("...") or integer_value(mask) == 0xFFFFFFFF
    return Effects(dtype, sync=Sync.WARP if is_full else Sync.NAMED)


@intrinsic("sync_warp")
def sync_warp(mask: Argument) -> Effects:
    return _masked(VOID, mask)


@intrinsic("shfl_sync shfl_xor shfl_up shfl_down")
def shuffle(value: Argument, mask: Argument) -> Effects:
    return _masked(type_of(value), mask)._replace(is_thread_dependent=True)


@intrinsic("any_sync all_sync")
def vote(mask: Argument) -> Effects:
    return _masked(INT32, mask)


@intrinsic("ballot_sync")
def ballot_sync(mask: Argument) -> Effects:
    return _masked(UINT64, mask)


@intrinsic("match_any_sync match_all_sync")
def match(mask: Argument) -> Effects:
    return _masked(UINT32, mask)


@intrinsic("tvm_thread_allreduce")
def allreduce(freduce_args: Argument) -> Effects:
    """The arguments are a count, that many values, a condition, that many results, and the thread axes."""
    given = freduce_args if isinstance(freduce_args, tuple) else ()
    count = integer_value(given[0]) if given else None
    results = given[2:] if count is None else given[count + 2 : 2 * count + 2]
    writes = tuple(access for result in results for access in element(result))
    return Effects(HANDLE, writes=perhaps(writes) if count is None else writes, sync=Sync.NAMED)
