"""Which parallel workers see the same memory, and what may put their accesses in order."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from minitir.intrinsics import Sync
from minitir.ir import (
    Block,
    Buffer,
    Call,
    Evaluate,
    For,
    FunctionCall,
    Launch,
    LoopKind,
    Node,
    Opaque,
    Scope,
    While,
)
from minitir.model.accesses import MemoryAccess
from minitir.model.participants import is_single_threaded, reduced_threads
from minitir.model.places import Level, ParallelAxis, Place
from minitir.model.scopes import GLOBAL, SHARED
from minitir.model.sites import Site, statement_of
from minitir.model.storage import Storages

if TYPE_CHECKING:
    from minitir.analysis.facts import Facts

_SERIAL_LOOPS = (LoopKind.SERIAL, LoopKind.UNROLLED, LoopKind.PIPELINED)


def by_root(facts: Facts) -> dict[Buffer, list[MemoryAccess]]:
    """The accesses to each parameter and allocation, in program order."""
    groups: dict[Buffer, list[MemoryAccess]] = {}
    for access in facts.flow.accesses:
        if access.root is not None:
            groups.setdefault(access.root, []).append(access)
    return groups


def has_parallel_axes(facts: Facts) -> bool:
    """A quick test that spares most kernels the rest."""
    loops = (site.node.kind for site in facts.sites(For))
    return bool(facts.sites(Launch) or facts.sites(Scope)) or any(kind not in _SERIAL_LOOPS for kind in loops)


def gpu_axes(axes: tuple[ParallelAxis, ...]) -> list[ParallelAxis]:
    """The block and thread indices among `axes`."""
    indices = (axis for axis in axes if axis.tag.startswith(("blockIdx", "threadIdx")))
    return [axis for axis in indices if not (isinstance(axis.site.node, Launch) and axis.site.node.on_cpu)]


def with_idle_threads(accesses: list[MemoryAccess], facts: Facts) -> list[MemoryAccess]:
    """The accesses of one launch, where a statement beside a `threadIdx` loop is inside it: all those threads run it.

    Not so near a reduction, whose consumers the compiler may leave to the first thread.
    """
    launch = accesses[0].place.axes[0].site
    if isinstance(launch.node, Launch) or any(x.node.init and launch.holds(x) for x in facts.sites(Block)):
        return accesses
    loops = {x.node.thread: x for x in facts.sites(For) if x.node.thread.startswith("threadIdx") and launch.holds(x)}
    places: dict[Site[Node], Place] = {}

    def widened(access: MemoryAccess) -> MemoryAccess:
        tags = {axis.tag for axis in gpu_axes(access.place.axes)}
        idle = [site for tag, site in loops.items() if tag not in tags]
        statement = statement_of(access.site)
        if not (tags and idle) or access.effects or access.place is not facts.flow.place_of(statement):
            return access
        if statement not in places:
            places[statement] = access.place
            for site in idle:
                loop = site.node
                places[statement] = places[statement].launched(loop.var, loop.start, loop.stop, loop.thread, site)
        return MemoryAccess(
            access.site, access.operand, access.buffer, access.indices, access.reach, access.mode, places[statement],
            facts.flow.aliases.of,
        )  # fmt: skip

    return list(map(widened, accesses))


def _is_blind(access: MemoryAccess) -> bool:
    """Whether it is an atomic whose result is dropped, so that the worker learns nothing from it."""
    return access.is_atomic and access.site.parent is not None and isinstance(access.site.parent.node, Evaluate)


class Stretches:
    """Some places in a kernel's text, and whether a stretch of it holds one."""

    def __init__(self, sites: Sequence[Site[Node]]) -> None:
        self._orders = sorted(site.order for site in sites)

    def any_in(self, first: Site[Node], last: Site[Node] | None = None) -> bool:
        return bisect_left(self._orders, first.order) < bisect_left(self._orders, max(first.end, (last or first).end))


class Sharing:
    def __init__(self, facts: Facts, accesses: dict[Buffer, list[MemoryAccess]]) -> None:
        self._facts = facts
        self._accesses = accesses

    def rivals(self, write: MemoryAccess, root: Buffer) -> list[ParallelAxis]:
        """The axes around `write` whose workers run side by side, and have one `root` between them."""
        storage = self._facts.get(Storages).of(root)
        return [x for x in write.place.axes if storage and self._is_concurrent(x, write) and storage.is_shared_along(x)]

    def _is_concurrent(self, axis: ParallelAxis, write: MemoryAccess) -> bool:
        if axis.extent.high < 2:
            return False
        on_gpu = gpu_axes(write.place.axes)
        is_cooperative = write.effects is not None  # The threads share out a tile operation among themselves.
        match axis.level:
            case Level.BLOCK:
                return axis in on_gpu and not self._hidden_order.any_in(on_gpu[0].site)
            case Level.THREAD:
                return axis in on_gpu and self.is_run_by_each(axis, write)
            case Level.TILE:
                return not is_cooperative and any(x.level is Level.THREAD and x.extent.high > 1 for x in on_gpu)
            case Level.CPU:
                return not on_gpu and not self._hidden_order.any_in(axis.site)
            case Level.VECTOR:
                return not is_cooperative and not self._facts.semantics.checks_vector_loops
        return False  # Virtual threads are interleaved by the compiler, one statement at a time.

    def is_run_by_each(self, thread: ParallelAxis, access: MemoryAccess) -> bool:
        """Whether each thread makes the access as it is written, and the compiler does not deal the work out."""
        if access.effects is not None or access.place.variables(Level.TILE):
            return False
        is_all_reduced = any(thread.var in reduced_threads(x.node, self._facts) for x in access.site.inside(Block))
        return not (is_all_reduced or is_single_threaded(statement_of(access.site), self._facts))

    def barriers(self, level: Level) -> Stretches:
        """What may make the workers of a level wait for each other."""
        return self._block_barriers if level in (Level.THREAD, Level.TILE) else self._grid_barriers

    @cached_property
    def _unknown_calls(self) -> list[Site[Node]]:
        facts = self._facts
        unmodelled = [site for site in facts.sites(Call) if site not in facts.effects]
        return [*unmodelled, *facts.sites(Opaque), *facts.sites(FunctionCall)]

    @cached_property
    def _hidden_order(self) -> Stretches:
        """What may be a lock: text that was not understood, and a `while` that polls."""
        facts = self._facts
        if not facts.sites(While):
            return Stretches(self._unknown_calls)
        loads = [x.site for root, group in self._accesses.items() if root.scope == GLOBAL for x in group]
        calls = [site for site, effects in facts.effects.items() if effects.is_atomic or effects.has_hidden_state]
        polls = [site for site in (*loads, *calls) if isinstance(statement_of(site).node, While)]
        return Stretches([*self._unknown_calls, *polls, *(site for site in calls if any(site.inside(While)))])

    @cached_property
    def _grid_barriers(self) -> Stretches:
        """A ticket drawn with an atomic, or foreign code, may order blocks as a barrier does."""
        unwatched = {x.site for group in self._accesses.values() if all(map(_is_blind, group)) for x in group}
        return Stretches(
            [
                site
                for site, effects in self._facts.effects.items()
                if effects.sync in (Sync.GRID, Sync.CLUSTER, Sync.NAMED)
                or (effects.is_atomic and site not in unwatched)
            ]
            + [site for site in self._facts.sites(Call) if site.node.op == "T.call_extern"]
        )

    @cached_property
    def _block_barriers(self) -> Stretches:
        """The compilers put barriers of their own between the statements that use shared memory."""
        effects = self._facts.effects
        written = [site for site, x in effects.items() if x.sync or x.is_tile_op or x.has_hidden_state]
        inserted = [x.site for root, group in self._accesses.items() if root.scope in SHARED for x in group]
        reductions = [site for site in self._facts.sites(Block) if site.node.init]
        return Stretches([*written, *inserted, *reductions, *self._unknown_calls])
