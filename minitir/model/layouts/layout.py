"""A layout: the thread and the register of each element of a fragment, or of each iteration of a loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from random import Random
from typing import NamedTuple

from minitir.model.layouts import digits
from minitir.model.layouts.digits import ZERO, Coordinate, Digit, DigitSum, NotModelled

# The keys of the axes that are not a layout's own, which count from 0.
THREAD, SLOT, _REPLICA, _UNUSED = -1, -2, -3, -4
FIRST_FOREIGN = 100  # From here on: variables of other loops.
UNBOUNDED = 1 << 40  # The extent of a loop that is known only at run time.
_SAMPLES = 64


class Rejected(Exception):
    """TileLang finds no layout this way. The argument says why."""


class Stride(NamedTuple):
    """The threads `0, scale, 2 * scale, ...`, of which there are `extent`."""

    scale: int
    extent: int

    def digit_of(self, thread: DigitSum) -> DigitSum:
        return thread // self.scale % self.extent


class Layout(NamedTuple):
    """`thread` and `slot` are maps of the axes of `shape`. Threads count from the first that takes part."""

    shape: tuple[int, ...]
    thread: DigitSum  # That of the first replica.
    slot: DigitSum  # The register within the thread. A thread runs its iterations in this order.
    replicas: tuple[Stride, ...] = ()  # Added to `thread`, they give the others that hold the element.

    @property
    def replica_count(self) -> int:
        return prod(stride.extent for stride in self.replicas)

    @property
    def owners(self) -> DigitSum:
        """The thread of any replica, whose number is one more axis."""
        extents = [stride.extent for stride in self.replicas]
        parts = digits.unflattened(DigitSum.of(Coordinate(_REPLICA, self.replica_count)), extents)
        return sum((part * stride.scale for part, stride in zip(parts, self.replicas, strict=True)), self.thread)

    @property
    def is_replicated(self) -> bool:
        """Whether each of its threads has all of it."""
        return self.thread == ZERO and [stride.scale for stride in self.replicas] == [1]

    @property
    def is_bijective(self) -> bool:
        return prod(self.shape) * self.replica_count == self.slot.extent * self.owners.extent

    def inverse(self) -> tuple[list[DigitSum], DigitSum]:
        """The indices and the replica's number, as maps of the axes `THREAD` and `SLOT`. They may exceed `shape`."""
        owners = self.owners
        thread, slot = DigitSum.of(Coordinate(THREAD, owners.extent)), DigitSum.of(Coordinate(SLOT, self.slot.extent))
        found = digits.inverse([(owners, thread), (self.slot, slot)])
        return [found.get(key, ZERO) for key in range(len(self.shape))], found.get(_REPLICA, ZERO)

    def thread_at(self, indices: Sequence[DigitSum]) -> DigitSum:
        return self.thread.at(dict(enumerate(indices)))

    def slot_at(self, indices: Sequence[DigitSum]) -> DigitSum:
        return self.slot.at(dict(enumerate(indices)))

    def reshaped(self, shape: tuple[int, ...]) -> Layout:
        indices = digits.unflattened(digits.flattened(digits.coordinates(shape), shape), self.shape)
        return Layout(shape, self.thread_at(indices), self.slot_at(indices), self.replicas)

    def gathered(self, indices: Sequence[DigitSum], shape: tuple[int, ...]) -> Layout:
        """That of a loop of this `shape` whose iterations run where the elements at `indices` are."""
        return from_threads(shape, self.thread_at(indices), self.replicas)

    def projected(self, indices: Sequence[DigitSum], shape: tuple[int, ...]) -> Layout:
        """That of a fragment whose element at `indices` is held by each thread that names it."""
        left_out = digits.unused(indices, digits.axes_of(self.shape))
        others = Coordinate(_UNUSED, prod(digit.extent for digit in left_out))
        equations = [
            *zip(indices, digits.coordinates(shape), strict=True),
            (digits.joined(left_out), DigitSum.of(others)),
        ]
        found = digits.inverse(equations)
        thread = self.thread_at([found.get(key, ZERO) for key in range(len(self.shape))])
        first, replicas = split_off(thread, others)
        return from_threads(shape, first, (*self.replicas, *replicas))

    def reduced(self, axis: int) -> Layout:
        """That of the result of a reduction: each thread that has a part of a row gets the row's result."""
        indices, shape = digits.coordinates(self.shape), list(self.shape)
        del indices[axis], shape[axis]
        return self.projected(indices or [ZERO], tuple(shape) or (1,))

    def covers(self, indices: Sequence[DigitSum], other: Layout, other_indices: Sequence[DigitSum]) -> bool:
        """Whether each thread that has `other_indices` of `other` also has `indices` of this layout."""
        if self.is_replicated:
            return True
        if not self.is_bijective:
            raise Rejected("its elements do not divide evenly among the threads")
        thread = other.owners.at(dict(enumerate(other_indices)))
        nearest = sum((stride.digit_of(thread) * stride.scale for stride in self.replicas), self.thread_at(indices))
        return _are_equal(thread, nearest)


def split_off(thread: DigitSum, axis: Coordinate) -> tuple[DigitSum, list[Stride]]:
    """The thread where `axis` is 0, and the strides along it, the largest first."""
    terms = thread.descending()
    first = DigitSum((term for term in terms if term[0].source != axis), thread.constant)
    if axis in first.axes:
        raise Rejected("a row does not start at the same thread as every other")
    return first, [Stride(scale, digit.extent) for digit, scale in terms if digit.source == axis]


def from_threads(shape: tuple[int, ...], thread: DigitSum, replicas: Iterable[Stride] = ()) -> Layout:
    """The registers count the digits that do not choose the thread."""
    merged: list[Stride] = []
    for stride in sorted(stride for stride in replicas if stride.extent > 1):
        if merged and merged[-1].scale * merged[-1].extent == stride.scale:
            merged[-1] = Stride(merged[-1].scale, merged[-1].extent * stride.extent)
        else:
            merged.append(stride)
    left_out: list[Digit] = digits.unused([thread], digits.axes_of(shape))
    return Layout(shape, thread, digits.joined(left_out), tuple(merged))


def replicated(shape: tuple[int, ...], threads: int) -> Layout:
    return from_threads(shape, ZERO, [Stride(1, threads)])


def cyclic(shape: tuple[int, ...], threads: int, width: int, fills_block: bool) -> Layout:
    """Neighbouring threads take neighbouring vectors. With `fills_block`, threads that would be idle get replicas."""
    number = digits.flattened(digits.coordinates(shape), shape)
    thread = number // width % threads
    copies = threads // thread.extent if fills_block else 1
    replicas = (Stride(thread.extent, copies),) if copies > 1 else ()
    return Layout(shape, thread, number // width // threads * width + number % width, replicas)


def _are_equal(left: DigitSum, right: DigitSum) -> bool:
    """Maps whose digits straddle axes have several forms, so only a counterexample shows that two differ."""
    if left == right:
        return True
    random, axes = Random(0), sorted(left.axes | right.axes)
    for _ in range(_SAMPLES):
        point = {axis.key: random.randrange(axis.extent) for axis in axes}
        if len({each.evaluate(lambda axis: point[axis.key], 0) for each in (left, right)}) > 1:  # noqa: B023
            return False
    raise NotModelled("two layouts can be neither proved equal nor told apart")
