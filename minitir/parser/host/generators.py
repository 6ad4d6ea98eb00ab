"""Generator functions. One is run to its end when its first item is asked for, where that makes no difference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minitir.diagnostics.source import Span
from minitir.parser.host.functions import Closure, Partial
from minitir.parser.host.havoc import Forgetting
from minitir.parser.host.heap import reachable
from minitir.parser.host.iterators import END, HostIterator
from minitir.parser.host.machine import Machine
from minitir.parser.host.values import MUTABLE, Invocation, Raised, Unfollowable, text_of

Yielded = list[tuple[Any, bool]]  # Each item, and whether the generator has kept no hold of it.


class Generator(HostIterator):
    def __init__(self, machine: Forgetting, closure: Closure, call: Invocation, run: Callable[[], Yielded]) -> None:
        super().__init__(machine, self._next, [], Partial(closure, tuple(call.args), call.keywords))
        self._forgetting, self._closure, self._call, self._run = machine, closure, call, run
        self._is_drained = False  # Whether all its items are being taken at once, with no other code in between.

    def elements(self, machine: Machine, at: Span) -> Sequence[Any] | None:
        self._is_drained = True
        try:
            return super().elements(machine, at)
        finally:
            self._is_drained = False

    def _inputs(self) -> str:
        variables = self._forgetting.free_variables(self._closure).variables
        values = [*self._call.operands, *(names.get(name) for names, name in variables)]
        self._forgetting.charge_conversion(values)
        return text_of([value for value in values if value is not self], depth=0)

    def _next(self, state: list[Any]) -> Any:
        if not state:
            state += 0, self._items(), self._inputs()
        elif state[0] <= len(state[1]) and not self._is_drained and state[2] != self._inputs():
            raise Unfollowable(self)  # It would have seen the change.
        state[0] += 1
        return state[1][state[0] - 1] if state[0] <= len(state[1]) else END

    def _items(self) -> list[Any]:
        if self._is_drained:
            return [item for item, _ in self._run()]
        if self._forgetting.may_change_state(self._closure, self._call):
            raise Unfollowable(self)
        try:
            yielded = self._run()
        except Raised:
            raise Unfollowable(self) from None
        if any(isinstance(part, MUTABLE) for part in reachable(item for item, is_new in yielded if not is_new)):
            raise Unfollowable(self)
        return [item for item, _ in yielded]
