"""Barriers and fences. Asynchronous copies and GEMMs complete at issue here, so a thread only waits for others."""

from __future__ import annotations

from functools import partial

from minitir import ir
from minitir.codegen.flat import nodes as flat
from minitir.codegen.flat import values
from minitir.codegen.flat.nodes import Check, Element, FaultText, Space, Storage, Value
from minitir.codegen.flat.values import ONE, ZERO, integer
from minitir.codegen.lower import launches, regions
from minitir.codegen.lower.addresses import whole
from minitir.codegen.lower.calls.registry import Invocation, lowers
from minitir.codegen.lower.lowering import Lowering, Threads
from minitir.intrinsics import SyncEvent
from minitir.ir.dtypes import INT64
from minitir.model.scopes import MBARRIER

_NAMED_BARRIERS = 16


@lowers("fence_proxy_async mbarrier_expect_tx deallocate_tmem", SyncEvent.FENCE, SyncEvent.COMMIT, SyncEvent.WAIT_GROUP)
def _fence(at: Invocation) -> None:
    """No asynchronous operation is ever in flight."""


def together(at: Invocation) -> Threads:
    """The launch's threads, for a collective operation, which needs each of them at a known place in the code."""
    if at.lowering.context.in_parallel_for:
        at.refuse("cannot run inside `T.Parallel`, where the layout decides which threads take part")
    return launches.threads_at(at.lowering, at.call)


def block_barrier(at: Invocation, by_warps: bool = False) -> None:
    lowering = at.lowering
    together(at)
    by_warps = by_warps or lowering.semantics.has_partial_barriers

    def explain(thread: int) -> FaultText:
        group = "warp" if by_warps else "block"
        message = f"thread {thread} does not reach this barrier, while other threads of its {group} wait at it"
        return FaultText("divergent-barrier", message, "move the barrier to where all threads run it equally often")

    check = Check(at.call.span, lambda recorded: explain(recorded[0])) if lowering.checked else None
    lowering.emit(flat.Barrier(check, by_warps))


@lowers("tvm_storage_sync")
def _storage_sync(at: Invocation) -> None:
    scope = at.argument("storage_scope")
    if scope not in ("shared", "shared.dyn", "warp"):
        at.refuse(f"cannot run with the scope `{scope}`")
    if scope == "warp":
        _sync_warp(at)
    elif at.on_gpu:
        block_barrier(at)


@lowers("sync_grid sync_global")
def _sync_grid(at: Invocation) -> None:
    """A grid barrier at the top level of a launch has already split it into two launches."""
    at.refuse("can only run directly in a `T.Kernel`, not in a loop or a branch")


@lowers("sync_warp")
def _sync_warp(at: Invocation) -> None:
    together(at)
    at.lowering.emit(flat.Barrier())


@lowers("sync_threads named_barrier_arrive")
def _sync_threads(at: Invocation) -> None:
    """A named barrier counts arrivals. A thread waits until the phase in which it arrived is complete."""
    lowering, threads = at.lowering, together(at)
    if (given := at.optional("arrive_count", "thread_count")) is None:
        block_barrier(at)
        return
    count = lowering.index(given)
    if values.constant(count) is None or count.low < 1:
        at.refuse("needs a constant number of threads")
    if count not in threads.named_barriers:
        counts = threads.named_barriers[count] = Storage("arrivals", INT64, (integer(_NAMED_BARRIERS),), Space.SHARED)
        threads.prologue.append(flat.Allocate(counts, counts.shape))
        threads.prologue += _cleared(counts)
    number = values.remainder(lowering.index(at.argument("barrier_id")), integer(_NAMED_BARRIERS))
    arrivals = values.cell(threads.named_barriers[count], lowering.bind("barrier", number))
    ticket = lowering.variable("ticket", INT64, ZERO)
    lowering.emit(flat.Atomic("add", arrivals, ONE, ticket))
    if at.name == "sync_threads":
        _wait(at, values.compare("==", values.divide(values.read(arrivals), count), values.divide(ticket, count)))


def _cleared(storage: Storage) -> list[flat.Stmt]:
    position = values.counter("i", storage.shape[0])
    return [flat.ParallelFor((position,), storage.shape, (flat.Write(values.cell(storage, position), ZERO),), True)]


def _wait(at: Invocation, is_blocked: Value) -> None:
    message = "threads wait here for ever: no thread that can still run will arrive at this barrier"
    problem = FaultText("divergent-barrier", message, "check the number of arrivals, and the parity that is waited for")
    at.lowering.emit(flat.Wait(is_blocked, (flat.Fail(Check(at.call.span, lambda _: problem)),)), flat.Barrier())


def initialize(lowering: Lowering, buffer: ir.Buffer) -> None:
    """An `mbarrier` holds its number of arrivals. Its phase is that number divided by its arrival count."""
    if buffer.scope == MBARRIER and lowering.context.threads:
        storage = lowering.buffers[buffer].storage
        storage.origin, storage.dtype = None, INT64
        lowering.buffers[buffer] = whole(storage)
        is_hoisted = flat.Allocate(storage, storage.shape) not in lowering.body[-1:]
        (lowering.context.hoisted if is_hoisted else lowering.body).extend(_cleared(storage))


def _barrier(at: Invocation, given: ir.Argument, is_uniform: bool = False) -> tuple[Element, Value]:
    """The count of arrivals, and how many make a phase. If `is_uniform`, all threads have to name one barrier."""
    selected = regions.as_region(at.lowering, given)
    if selected is None or selected.buffer.scope != MBARRIER or at.optional("cta_id") is not None:
        at.refuse("can only run on a barrier from `T.alloc_barrier`, in its own block")
    bind = partial(at.lowering.agreed, span=at.call.span) if is_uniform else at.lowering.bind
    tile = regions.region(at.lowering, selected, bind)
    counts = dict(selected.buffer.attrs).get("arrive_count")
    expected = ONE
    for position, count in enumerate(counts if isinstance(counts, tuple) else (counts,)):
        is_it = values.compare("==", tile.starts[0], integer(position))
        value = at.lowering.index(count)
        expected = value if position == 0 or value == expected else values.select(is_it, value, expected)
    return tile.at(at.lowering, [ZERO], "reaches"), expected


_BARRIER = ("mbarrier", "barrier_id", "barrier", "mbar", "mbar_ptr")


@lowers(SyncEvent.ARRIVE)
def _arrive(at: Invocation) -> None:
    together(at)
    arrivals, _ = _barrier(at, at.argument(*_BARRIER))
    at.lowering.emit(flat.Atomic("add", arrivals, ONE))


def arrive_once(at: Invocation, given: ir.Argument) -> None:
    together(at)
    arrivals, _ = _barrier(at, given, is_uniform=True)
    at.lowering.emit(flat.Write(arrivals, values.add(values.read(arrivals), ONE), once=True))


@lowers("tcgen05_mma_arrive")
def _arrive_after_gemm(at: Invocation) -> None:
    if at.constant("arrive_2cta"):
        at.refuse("cannot run across the two blocks of a cluster")
    arrive_once(at, at.argument(*_BARRIER))


@lowers(SyncEvent.WAIT)
def _wait_for_phase(at: Invocation) -> None:
    together(at)
    arrivals, expected = _barrier(at, at.argument(*_BARRIER))
    parity = at.lowering.bind("parity", values.bitwise("&", at.lowering.index(at.argument("parity")), ONE))
    _wait(at, values.compare("==", values.bitwise("&", values.divide(values.read(arrivals), expected), ONE), parity))


@lowers("thread_return")
def _thread_return(at: Invocation) -> None:
    together(at)
    at.lowering.emit(flat.Jump("return"))
