"""Iterators, which compute an item only when it is asked for, and the builtins that make them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from minitir.diagnostics.source import Span
from minitir.parser.host import operations
from minitir.parser.host.budget import ITEMS_VISITED_IN_A_STEP
from minitir.parser.host.environment import MISSING
from minitir.parser.host.heap import erase
from minitir.parser.host.library import define, items_of
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import Invocation, Raised, Unfollowable, Unknown, Value, current, derived

END: Any = object()


class HostIterator(Value):
    """`step(state)` gives the next item, or END. All that it changes is in `state`, so the journal can undo it."""

    is_data = True

    def __init__(self, machine: Machine, step: Callable[[list[Any]], Any], state: list[Any], *sources: Any) -> None:
        self.state = state
        self._step = step
        self._sources = sources
        self._machine = machine
        self._text = ""

    @property
    def text(self) -> str:
        self._text = self._text or self._machine.path.fresh_text("iterator")
        return self._text

    @property
    def references(self) -> Sequence[Any]:
        return (self.state, *self._sources)

    def pull(self, machine: Machine) -> Any:
        if current(self.state) is not self.state:
            raise Unfollowable(self)
        machine.journal.before_change(self.state)
        try:
            return self._step(self.state)
        except Unfollowable:
            self.abandon(machine)
            raise

    def abandon(self, machine: Machine) -> None:
        """Code that is not followed takes an unknown number of its items."""
        if current(self.state) is self.state:
            erase(machine, self.state)
            for source in self._sources:
                if isinstance(source, HostIterator):
                    source.abandon(machine)
                elif isinstance(source, Value):
                    machine.forget_call(source)

    def iterate(self, machine: Machine, at: Span) -> Iterator[Any]:
        count = 0
        while (item := self.pull(machine)) is not END:
            count += 1
            if count % ITEMS_VISITED_IN_A_STEP == 0:
                machine.spend()
            yield item

    def elements(self, machine: Machine, at: Span) -> Sequence[Any] | None:
        try:
            items = list(self.iterate(machine, at))
        except Unfollowable:
            return None
        machine.charge_allocation(len(items))
        return items

    def operate(self, machine: Machine, op: str, operands: tuple[Any, ...], at: Span) -> Any:
        if op not in ("in", "not in") or operands[1] is not self:
            return NotImplemented
        self.abandon(machine)
        return derived(machine.path.fresh_text("found"), operands, kind="bool")


def iterator_of(machine: Machine, value: Any, at: Span) -> HostIterator:
    if isinstance(value := current(value), HostIterator):
        return value
    items = value if isinstance(value, list) else operations.elements(machine, value, at)
    if items is None:
        raise Unfollowable(value)

    def step(position: list[Any]) -> Any:
        if current(items) is not items:
            raise Unfollowable(current(items))
        if position[0] is END or position[0] >= len(items):
            position[0] = END
            return END
        position[0] += 1
        return items[position[0] - 1]

    return HostIterator(machine, step, [0], items)


define("iter", "object")(lambda machine, call, values: iterator_of(machine, values, call.span))


@define("next")
def _next(machine: Machine, call: Invocation, source: Any, default: Any = MISSING) -> Any:
    try:
        item = source.pull(machine) if isinstance(source, HostIterator) else MISSING
    except Unfollowable:
        item = MISSING
    if item is MISSING:
        machine.havoc(source)
        return derived(machine.path.fresh_text("item"), source, [default])
    if item is END and default is MISSING:
        raise Raised(StopIteration)
    return default if item is END else item


@define("reversed", "object")
def _reversed(machine: Machine, call: Invocation, values: Any) -> Any:
    if not isinstance(values, list):
        return iterator_of(machine, items_of(machine, call, values)[::-1], call.span)

    def step(position: list[Any]) -> Any:
        if current(values) is not values:
            raise Unfollowable
        position[0] = position[0] - 1 if position[0] <= len(values) else -1
        return values[position[0]] if position[0] >= 0 else END

    return HostIterator(machine, step, [len(values)], values)


@define("zip", "object")
def _zip(machine: Machine, call: Invocation, *columns: Any, strict: Any = False) -> Any:
    sources = [iterator_of(machine, column, call.span) for column in columns]

    def step(state: list[Any]) -> Any:
        row = tuple(itertools.takewhile(lambda item: item is not END, (each.pull(machine) for each in sources)))
        if (
            len(row) < len(sources)
            and strict is not False
            and (row or any(s.pull(machine) is not END for s in sources))
        ):
            raise Raised(ValueError)
        return row if sources and len(row) == len(sources) else END

    return HostIterator(machine, step, [], *sources)


@define("enumerate", "object")
def _enumerate(machine: Machine, call: Invocation, iterable: Any, start: Any = 0) -> Any:
    source = iterator_of(machine, iterable, call.span)

    def step(count: list[Any]) -> Any:
        if (item := source.pull(machine)) is END:
            return END
        count[0] += 1
        return operations.binary(machine, "+", start, count[0], call.span), item

    return HostIterator(machine, step, [-1], source)


@define("map", "object")
def _map(machine: Machine, call: Invocation, function: Any, *columns: Any) -> Any:
    rows = _zip(machine, call, *columns)

    def step(state: list[Any]) -> Any:
        return END if (row := rows.pull(machine)) is END else operations.apply(machine, function, call.span, *row)

    return HostIterator(machine, step, [], rows, function)


@define("filter", "object")
def _filter(machine: Machine, call: Invocation, function: Any, values: Any) -> Any:
    source = iterator_of(machine, values, call.span)

    def step(state: list[Any]) -> Any:
        for item in source.iterate(machine, call.span):
            test = item if function is None else operations.apply(machine, function, call.span, item)
            if isinstance(test, Unknown):
                raise Unfollowable(test)
            if operations.truth(machine, test, call.span):
                return item
        return END

    return HostIterator(machine, step, [], source, function)


@define("itertools.product", "object")
def _cartesian(machine: Machine, call: Invocation, *columns: Any, repeat: Any = 1) -> Any:
    if not isinstance(repeat, int) or not 0 <= repeat <= 64:
        raise Unfollowable
    known = [items_of(machine, call, column) for column in columns] * repeat
    machine.charge_allocation(math.prod(map(len, known)))
    return iterator_of(machine, tuple(itertools.product(*known)), call.span)


@define("itertools.chain", "object")
def _chain(machine: Machine, call: Invocation, *parts: Any) -> Any:
    sources = [iterator_of(machine, part, call.span) for part in parts]

    def step(state: list[Any]) -> Any:
        return next((item for source in sources if (item := source.pull(machine)) is not END), END)

    return HostIterator(machine, step, [], *sources)
