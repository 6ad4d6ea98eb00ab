"""Races between a `T.Parallel` and another statement, in memory for which the compiler inserts no barrier.

Such a pair is harmless if each element stays with one thread, so it takes the loop's layout to judge it.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from minitir.analysis.facts import Facts
from minitir.analysis.races.dependence import ResolvedAccess, are_apart, inside, resolved, symbol_of
from minitir.arith.context import Context
from minitir.arith.terms import Kind, Term, all_of, as_term
from minitir.arith.witnesses import Witness
from minitir.ir import Buffer, For
from minitir.model.accesses import MemoryAccess, Mode, flat_offset, shape_of
from minitir.model.ordering import Ordering, has_implicit_barriers
from minitir.model.participants import is_per_thread
from minitir.model.places import Level, ParallelAxis
from minitir.model.scopes import GLOBAL, SHARED
from minitir.model.sites import statement_of
from minitir.targets.architectures import WARP


class Exchange(NamedTuple):
    """One thread writes an element that a thread of another warp reads."""

    write: ResolvedAccess
    read: ResolvedAccess
    writer: int
    reader: int
    witness: Witness


def exchanges(facts: Facts) -> Iterator[Iterator[Exchange]]:
    """Those of each buffer."""
    for root, accesses in facts.accesses_by_root.items() if facts.semantics.has_known_layouts else ():
        if root.scope in (GLOBAL, *SHARED) and not has_implicit_barriers(root, facts):
            yield _through(root, [access for access in accesses if access.effects is None], facts)


def _through(root: Buffer, accesses: list[MemoryAccess], facts: Facts) -> Iterator[Exchange]:
    reads = [access for access in accesses if access.mode is Mode.READ]
    for write in (access for access in accesses if access.mode is Mode.WRITE):
        for read in reads:
            if _tile_axes(write)[:1] == _tile_axes(read)[:1]:  # One loop or none, which needs no layout.
                continue
            first, last = sorted((statement_of(write.site), statement_of(read.site)), key=lambda site: site.order)
            if _gpu_axes(write) != _gpu_axes(read) or facts.get(Ordering).barriers(Level.THREAD).any_in(first, last):
                continue
            with facts.searching("race", write.span):
                ours, theirs = resolved(write), resolved(read)
                if ours and theirs and (found := _exchange(root, ours, theirs, facts)):
                    yield found


def _exchange(root: Buffer, write: ResolvedAccess, read: ResolvedAccess, facts: Facts) -> Exchange | None:
    reached = all_of(fact.condition for each in (write, read) for fact in each.context.facts)
    same = all_of(map(Term.equals, write.indices, read.indices))
    if reached.is_opaque or same.is_opaque or not _has_one_writer(write):
        return None
    writer, reader = _thread_of(write, facts), _thread_of(read, facts)
    if writer is None or reader is None:
        return None
    both = Context().guard(reached & inside(write.indices, shape_of(root, write.context)))
    witness = both.find(same & (writer // WARP).differs(reader // WARP), (Kind.HOST, Kind.SIZE))
    return Exchange(write, read, witness.value_of(writer), witness.value_of(reader), witness) if witness else None


def _has_one_writer(write: ResolvedAccess) -> bool:
    """Otherwise the reader may have written the element itself."""
    axes = _tile_axes(write.access) or [axis for axis in _gpu_axes(write.access) if axis.level is Level.THREAD]
    workers = {symbol_of(axis, write.context) for axis in axes if axis.extent.high > 1}
    return all(are_apart(write.indices, write.indices, worker, workers) for worker in workers)


def _thread_of(each: ResolvedAccess, facts: Facts) -> Term | None:
    """The one thread that makes the access; None if that is not known."""
    from minitir.model.layouts.inference import Known, Layouts

    access = each.access
    if not (axes := _tile_axes(access)):
        threads = [axis for axis in _gpu_axes(access) if axis.level is Level.THREAD]
        return access.place.thread_number() if threads and is_per_thread(access, threads[0], facts) else None
    loop = axes[0].site.node
    assert isinstance(loop, For)
    if not isinstance(answer := facts.get(Layouts).of(loop), Known) or answer.layout.replicas:
        return None
    indices, extents = [each.context.term(axis.var) for axis in axes], [axis.extent for axis in axes]
    lengths = tuple(extent.value or 0 for extent in extents)
    if answer.layout.shape == (prod(lengths),):
        indices = [flat_offset(indices, extents)]
    elif answer.layout.shape != lengths:
        return None
    return answer.layout.thread.evaluate(lambda axis: indices[axis.key], as_term(answer.threads.start))


def _tile_axes(access: MemoryAccess) -> list[ParallelAxis]:
    return [axis for axis in access.place.axes if axis.level is Level.TILE]


def _gpu_axes(access: MemoryAccess) -> list[ParallelAxis]:
    return [axis for axis in access.place.axes if axis.level in (Level.BLOCK, Level.THREAD)]
