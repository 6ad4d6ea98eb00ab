"""What each kind of statement demands of the layouts of its fragments, and what it proposes for them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from math import prod
from typing import NamedTuple, TypeAlias

from minitir import ir
from minitir.arith.context import Context
from minitir.model.layouts import digits
from minitir.model.layouts.digits import ZERO, DigitSum, NotModelled
from minitir.model.layouts.layout import (
    FIRST_FOREIGN,
    THREAD,
    UNBOUNDED,
    Layout,
    Rejected,
    Stride,
    cyclic,
    from_threads,
    replicated,
    split_off,
)
from minitir.model.layouts.vectors import vector_width
from minitir.model.loops import PARALLEL_LOOPS


class PartialLayout(NotModelled):
    """The layout may leave out a part of its fragment."""


class Stage(Enum):
    PROPAGATE = "propagate"  # A statement follows the layouts that exist.
    CHOOSE = "choose"  # It may also make one up.
    CHOOSE_SCALAR = "choose, without vectors"


class Partials(NamedTuple):
    """A reducer before it is finalized. The threads along `addends` have parts of a result, and not copies."""

    layout: Layout
    addends: tuple[Stride, ...]

    @staticmethod
    def in_every_thread(shape: tuple[int, ...], threads: int) -> Partials:
        return Partials(replicated(shape, threads), (Stride(1, threads),))


@dataclass
class Solution:
    """The layouts found so far. A statement adds to it, and returns the buffers that it has changed."""

    fragments: dict[ir.Buffer, Layout] = field(default_factory=dict)
    reducers: dict[ir.Buffer, Partials] = field(default_factory=dict)
    loops: dict[Nest, Layout] = field(default_factory=dict)

    def copy(self) -> Solution:
        return Solution(dict(self.fragments), dict(self.reducers), dict(self.loops))


class FragmentAccess(NamedTuple):
    """The one element of a fragment that an iteration names."""

    indices: tuple[DigitSum, ...]
    shape: tuple[int, ...]  # Of the fragment.
    is_written: bool
    is_plain: bool  # Whether the indices are the loop's variables, in order.

    @property
    def is_constant(self) -> bool:
        return not any(index.scales for index in self.indices)


class Contribution(NamedTuple):
    call: ir.Call
    reducer: ir.Buffer
    subscript: FragmentAccess
    is_plain: bool  # Whether its indices have survived fusion, and all replicas would contribute the same.


@dataclass(eq=False)
class Nest:
    """A nest of `T.Parallel` loops, or the one that a copy stands for."""

    loop: ir.For
    context: Context
    threads: int
    shape: tuple[int, ...]
    subscripts: dict[ir.Buffer, FragmentAccess]
    contributions: list[Contribution]
    given: Layout | None = None
    coalesced_width: int | None = None
    inner_axes: frozenset[int] = frozenset()  # The keys of the serial loops inside it.
    inner_iterations: int = 1  # Of the serial loops that are its whole body.

    @property
    def buffers(self) -> list[ir.Buffer]:
        return list(self.subscripts)

    def propose(self, known: Solution, stage: Stage) -> dict[ir.Buffer, Layout | Partials]:
        if layout := known.loops.get(self):
            if stage is not Stage.PROPAGATE:
                self._require_valid(layout, known)
            return {}
        if not (layout := self.given or self._inferred(known, stage)):
            return {}
        self._require_valid(layout, known)
        known.loops[self] = layout
        new = {buffer: each for buffer, each in self.subscripts.items() if buffer not in known.fragments}
        proposals: dict[ir.Buffer, Layout | Partials] = {buffer: _completed(layout, x) for buffer, x in new.items()}
        return proposals | {each.reducer: self._partials(layout, each) for each in self.contributions}

    def spilled_bytes(self, layout: Layout, known: Solution) -> int:
        """A register array that is indexed by the thread's number has to live in memory."""
        if not layout.is_bijective:
            return 0
        at = dict(enumerate(layout.inverse()[0]))
        total = 0
        for buffer, subscript in self.subscripts.items():
            if held := known.fragments.get(buffer):
                slot = held.slot_at([index.at(at) for index in subscript.indices])
                if any(axis.key == THREAD for axis in slot.axes):
                    traffic = 2 * layout.owners.extent * layout.slot.extent
                    total += max(held.slot.extent, traffic) * -(-buffer.dtype.bits // 8)
        return total

    def overhangs(self, layout: Layout) -> bool:
        """Whether the layout gives some of its iterations to no thread."""
        return any(extent > size for extent, size in zip(self.shape, layout.shape, strict=False))

    def splits_element(self, layout: Layout, buffer: ir.Buffer) -> bool:
        subscript = self.subscripts[buffer]
        return not subscript.is_plain and _completed(layout, subscript).replica_count > layout.replica_count

    def paired_variable(self, layout: Layout, contribution: Contribution) -> ir.Var | None:
        """The variable whose even and odd values a thread sums apart, if the reducer has 16 bits."""
        loops = [node for node in ir.walk(self.loop) if isinstance(node, ir.For)]
        for loop in reversed(loops):
            if loop.kind is ir.LoopKind.SERIAL and contribution.call in ir.walk(loop.body):
                if (ir.build.integer_value(loop.stop) or 1) % 2 == 0:
                    return loop.var
                break
        last = digits.axes_of(self.shape)[-1]
        if DigitSum.of(last) in contribution.subscript.indices:
            return None
        across = [digit for digit in layout.thread.scales if digit.source == last]
        own = last.extent // prod(digit.extent for digit in across)
        is_paired = own % 2 == 0 and all(digit.lower % 2 == 0 for digit in across)
        return [loop.var for loop in loops if loop.kind in PARALLEL_LOOPS][-1] if is_paired else None

    def _inferred(self, known: Solution, stage: Stage) -> Layout | None:
        """It follows a fragment that it writes, or else one that it reads and that has no replicas."""
        laid_out = [buffer for buffer in self.subscripts if buffer in known.fragments]
        if written := [buffer for buffer in laid_out if self.subscripts[buffer].is_written]:
            return self._following(written[-1], known)
        read = [] if all(each.is_constant for each in self.subscripts.values()) else laid_out
        if single := [buffer for buffer in read if not known.fragments[buffer].replicas]:
            return self._following(single[0], known)
        if stage is Stage.PROPAGATE:
            return None
        if not read:
            return self._planned(known, stage)
        following = self._following(max(read, key=lambda buffer: len(self.subscripts[buffer].indices)), known)
        return self._better(following, self._planned(known, stage), known)

    def _following(self, buffer: ir.Buffer, known: Solution) -> Layout:
        subscript, held = self.subscripts[buffer], known.fragments[buffer]
        if subscript.is_plain:
            return held
        if held.shape != subscript.shape:
            raise PartialLayout(f"`{buffer.name}` takes its layout from a statement that names only a slice")
        layout = held.gathered(subscript.indices, self.shape)
        if any(axis.key in self.inner_axes for axis in layout.thread.axes):
            raise Rejected(f"a serial loop walks over elements of `{buffer.name}` that other threads hold")
        if any(axis.key >= FIRST_FOREIGN for axis in layout.thread.axes):
            raise NotModelled(f"the threads that hold this part of `{buffer.name}` change as the kernel runs")
        return layout

    def _planned(self, known: Solution, stage: Stage) -> Layout:
        width = 1 if stage is Stage.CHOOSE_SCALAR else vector_width(self.loop, self.context, known.fragments)
        total = prod(self.shape) * self.inner_iterations
        widths = [width >> halvings for halvings in range(width.bit_length())]
        if self.subscripts:
            width = next((each for each in widths if total % (self.threads * each) == 0), 1)
        elif self.coalesced_width is None and total < UNBOUNDED:
            width = min(widths, key=lambda each: -total % (self.threads * each))
        if self.coalesced_width:
            width = next(each for each in widths if each <= min(width, self.coalesced_width))
        return cyclic(self.shape, self.threads, width, fills_block=bool(self.subscripts))

    def _better(self, following: Layout, planned: Layout, known: Solution) -> Layout:
        is_valid = [self._mismatch(each, known) is None for each in (following, planned)]
        if not all(is_valid):
            return planned if is_valid[1] else following
        spills = [self.spilled_bytes(each, known) > 0 for each in (following, planned)]
        if spills[0] != spills[1]:
            return planned if spills[0] else following
        own = digits.coordinates(self.shape)
        is_narrower, is_wider = following.covers(own, planned, own), planned.covers(own, following, own)
        if is_narrower != is_wider:
            return planned if is_narrower else following
        return planned if planned.replica_count <= following.replica_count else following

    def _mismatch(self, layout: Layout, known: Solution) -> ir.Buffer | None:
        """A thread may read only what it holds, and all that hold an element have to write it."""
        own = digits.coordinates(self.shape)
        for buffer, subscript in self.subscripts.items():
            if (held := known.fragments.get(buffer)) and not (
                held.covers(subscript.indices, layout, own)
                and (not subscript.is_written or layout.covers(own, held, subscript.indices))
            ):
                return buffer
        return None

    def _require_valid(self, layout: Layout, known: Solution) -> None:
        if buffer := self._mismatch(layout, known):
            raise Rejected(f"the loop's threads are not those that hold `{buffer.name}`")

    def _partials(self, layout: Layout, contribution: Contribution) -> Partials:
        """If it can, a reducer lives only in the threads that contribute to it."""
        indices, shape = contribution.subscript.indices, contribution.subscript.shape
        everywhere, own = Partials.in_every_thread(shape, self.threads), digits.coordinates(self.shape)
        kept = [index for index in indices if index != ZERO]
        is_direct = all(index in own for index in kept) and [index.extent for index in indices] == list(shape)
        if not (is_direct and contribution.is_plain and layout.owners.extent == self.threads):
            return everywhere
        summed = [axis for axis in digits.axes_of(self.shape) if DigitSum.of(axis) not in kept]
        try:
            addends = sorted((stride for axis in summed for stride in split_off(layout.thread, axis)[1]), reverse=True)
        except Rejected:
            return everywhere
        if any(size & (size - 1) for stride in addends for size in stride):
            return everywhere
        return Partials(layout.projected(indices, shape), tuple(addends))


def _completed(loop: Layout, subscript: FragmentAccess) -> Layout:
    """The layout of a fragment that puts each element where the iterations that name it run."""
    if subscript.is_plain:  # Even if the loop is shorter than the fragment, which then has only that part.
        return loop
    if subscript.indices[0].constant and _is_window(subscript, loop.shape):
        return _from_window(loop, subscript)
    own = [index if any(axis.key < len(loop.shape) for axis in index.axes) else ZERO for index in subscript.indices]
    if any(index != ZERO and index.extent != size for index, size in zip(own, subscript.shape, strict=True)):
        raise NotModelled("a loop lays out a fragment of which it names only a part")
    if any(axis.key >= len(loop.shape) for index in own for axis in index.axes):
        raise NotModelled("an index mixes the variables of a parallel and a serial loop")
    return loop.projected(own, subscript.shape)


def _is_window(subscript: FragmentAccess, shape: tuple[int, ...]) -> bool:
    """Whether a loop of this shape names some whole rows."""
    first, *others = subscript.indices
    return [first + -first.constant, *others] == digits.coordinates(shape) and shape[1:] == subscript.shape[1:]


def _from_window(loop: Layout, subscript: FragmentAccess) -> Layout:
    """The loop's threads go on, in both directions, for the other rows. That works only if they repeat."""
    start, rows = subscript.indices[0].constant, digits.axes_of(loop.shape)[0]
    along = [digit for digit in loop.thread.digits() if digit.source == rows]
    if any(digit.is_leading or start % (digit.lower * digit.extent) for digit in along):
        raise PartialLayout("a statement that names only some of its rows may give the others to no thread")
    return from_threads(subscript.shape, loop.thread_at(digits.coordinates(subscript.shape)), loop.replicas)


@dataclass(eq=False)
class Reduction:
    source: ir.Buffer
    target: ir.Buffer
    axis: int
    source_shape: tuple[int, ...]
    shape: tuple[int, ...]  # Of the target.

    @property
    def buffers(self) -> list[ir.Buffer]:
        return [self.source, self.target]

    def propose(self, known: Solution, stage: Stage) -> dict[ir.Buffer, Layout | Partials]:
        if not (source := known.fragments.get(self.source)):
            return {}
        if source.shape != self.source_shape:
            raise PartialLayout(f"`{self.source.name}` takes its layout from a statement that names only a slice")
        result, own = source.reduced(self.axis).reshaped(self.shape), digits.coordinates(self.shape)
        if not (target := known.fragments.get(self.target)):
            return {self.target: result}
        if not result.covers(own, target, own):
            raise Rejected(f"the threads that hold `{self.target.name}` do not get the reduction's result")
        return {}


@dataclass(eq=False)
class Finalization:
    """`T.finalize_reducer`. No other statement may give its target a layout."""

    reducer: ir.Buffer
    target: ir.Buffer
    everywhere: Layout

    @property
    def buffers(self) -> list[ir.Buffer]:
        return [self.target]

    def propose(self, known: Solution, stage: Stage) -> dict[ir.Buffer, Layout | Partials]:
        is_ready = stage is not Stage.PROPAGATE and self.reducer in known.reducers
        return {self.target: known.reducers[self.reducer].layout} if is_ready else {}


Constraint: TypeAlias = Nest | Reduction | Finalization
