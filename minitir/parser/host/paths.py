"""Tests of unknown host values: what one path has learnt, and which paths are worth taking."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from minitir import ir
from minitir.ir import build
from minitir.parser.host.values import PLAIN, Kind, Raised, Unknown, Value
from minitir.parser.program import Choice
from minitir.source import Span

Arm = tuple[str, int, int, bool]  # A test's file and place, and its outcome.

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Visit(NamedTuple):
    span: Span
    condition: str
    taken: bool
    earlier_choices: int
    guards: tuple[Choice, ...]  # The tests that it stands under.
    in_kernel: bool
    is_negated: bool

    def arm(self, taken: bool) -> Arm:
        return _arm(self.span, taken != self.is_negated)


def _arm(test: Span, outcome: bool) -> Arm:
    return test.source.path, test.start, test.end, outcome


class Possible(NamedTuple):
    """The values that an unknown can still have."""

    among: frozenset[Any] | None = None
    excluded: frozenset[Any] = frozenset()
    lowest: float = -math.inf
    highest: float = math.inf

    def narrowed(self, op: str, other: Any, outcome: bool) -> Possible:
        if op == "in":
            if not outcome:
                return self._replace(excluded=self.excluded | other)
            return self._replace(among=other if self.among is None else self.among & other)
        op = op if outcome else _OPPOSITE[op]
        if op in ("<", "<="):
            return self._replace(highest=min(self.highest, other if op == "<=" else math.nextafter(other, -math.inf)))
        return self._replace(lowest=max(self.lowest, other if op == ">=" else math.nextafter(other, math.inf)))

    def candidates(self) -> list[Any] | None:
        if self.among is None:
            return [] if self.lowest > self.highest else None
        allowed = self.among - self.excluded
        return [v for v in allowed if not isinstance(v, (int, float)) or self.lowest <= v <= self.highest]


class Path:
    """One way through host code. It remembers each choice, so that two tests of one value agree."""

    def __init__(self) -> None:
        self.choices: list[Choice] = []
        self.assumptions: list[ir.Expr] = []
        self.visits: list[Visit] = []
        self.guards: list[Choice] = []  # The tests of the statements being executed.
        self.visits_that_matter = 0  # Tests after the last kernel cannot change one.
        self.dtypes: set[str] = set()  # Unknowns that were used as a dtype.
        self.numbers: set[str] = set()  # Unknowns that were used in arithmetic, and so are not None.
        self.culprit: str | None = None  # The condition that is to blame for an exception, if that is known.
        self._forced: dict[str, bool] = {}
        self._chosen: set[str] = set()
        self._covered: set[Arm] = set()
        self._dead: set[Arm] = set()
        self._repeats: dict[Arm, int] = {}
        self._observed: set[Arm] = set()
        self._truths: dict[str, bool] = {}
        self._possible: dict[str, Possible] = {}
        self._values: dict[str, Any] = {}
        self._names: dict[str, int] = {}

    def branch(self, forced: dict[str, bool], covered: set[Arm], dead: set[Arm]) -> Path:
        """A path that goes on from here, following `forced`, and otherwise preferring arms not yet covered."""
        path = Path()
        for name in (
            "choices",
            "assumptions",
            "dtypes",
            "numbers",
            "_chosen",
            "_truths",
            "_possible",
            "_values",
            "_names",
        ):
            setattr(path, name, copy.copy(getattr(self, name)))
        path._forced, path._covered, path._dead = forced, covered, dead
        return path

    def forgetful(self) -> Path:
        """A path that has made no choice, but whose new unknowns differ from this one's."""
        path = Path()
        path._names = self._names
        return path

    def fresh(self, name: str, kind: Kind = "", *, from_parameter: bool = False) -> Unknown:
        """An unknown that is unrelated to all others."""
        count = self._names[name] = self._names.get(name, 0) + 1
        return Unknown(name if count == 1 else f"{name}_{count}", kind, from_parameter=from_parameter)

    def resolve(self, value: Any) -> Any:
        """`value`, or the constant that this path has found it to equal."""
        return self._values.get(value.text, value) if self._values and isinstance(value, Unknown) else value

    def settle(self, text: str, value: Any) -> None:
        self._values[text] = value

    def mark(self) -> None:
        self.visits_that_matter = len(self.visits)

    def decide(self, condition: Unknown, at: Span, in_kernel: bool, is_negated: bool = False) -> bool:
        if condition.test and condition.test[0] == "not":
            return not self.decide(condition.test[1], at, in_kernel, not is_negated)
        visit = Visit(at, condition.text, True, len(self.choices), tuple(self.guards), in_kernel, is_negated)
        taken = self._known(condition)
        if taken is None:
            taken = self._forced.get(condition.text)
            if taken is None:
                likelier = not condition.text.endswith((" is None", " == 'hip'", " == 'metal'"))  # NVIDIA's path first.
                taken = max((likelier, not likelier), key=lambda arm: self._appeal(visit.arm(arm)))
            self.choices.append(Choice(condition.text, taken))
            self._chosen.add(condition.text)
            self._repeats[visit.arm(taken)] = self._repeats.get(visit.arm(taken), 0) + 1
            self._learn(condition, taken)
        elif condition.text not in self._chosen:
            self.observe(at, taken != is_negated)
            return taken
        self.visits.append(visit._replace(taken=taken))
        self.guards.append(Choice(condition.text, taken))
        return taken

    def observe(self, test: Span, outcome: bool) -> None:
        """Note a test that earlier choices have settled, so that no other path is spent on this arm."""
        self._observed.add(_arm(test, outcome))

    def arms(self) -> set[Arm]:
        return {*self._observed, *(visit.arm(visit.taken) for visit in self.visits)}

    def assume(self, condition: Unknown, outcome: bool) -> None:
        if condition.test and condition.test[0] == "not":
            self.assume(condition.test[1], not outcome)
        elif (known := self._known(condition)) is None:
            self._learn(condition, outcome)
        elif known != outcome:
            self.culprit = condition.text
            raise Raised

    def misused_none(self, text: str = "") -> Raised:
        """What to raise where `text` uses None as a value, which is most likely one that this path chose."""
        chosen = [each.condition for each in self.choices if each.taken and each.condition.endswith(" is None")]
        named = [condition for condition in chosen if condition.removesuffix(" is None") in text]
        self.culprit = next(reversed(named or chosen), None)
        return Raised()

    def _appeal(self, arm: Arm) -> tuple[bool, int, bool]:
        # Turning away from an arm that keeps coming up ends a loop or a recursion on an unknown.
        return arm not in self._dead, -(self._repeats.get(arm, 0) // 2), arm not in self._covered

    def _known(self, condition: Unknown) -> bool | None:
        if condition.text in self._truths:
            return self._truths[condition.text]
        for outcome in (True, False):
            narrowed = self._narrowed(condition, outcome)
            if narrowed and narrowed[1].candidates() == []:
                return not outcome
        return None

    def _learn(self, condition: Unknown, outcome: bool) -> None:
        self._truths[condition.text] = outcome
        if condition.term is not None:
            term = condition.term
            if term.dtype.kind != "bool":
                term = build.binary("!=", term, build.const(0))
            self.assumptions.append(term if outcome else build.unary("not", term))
        if narrowed := self._narrowed(condition, outcome):
            text, possible = narrowed
            self._possible[text] = possible
            if (candidates := possible.candidates()) and len(candidates) == 1:
                self._values[text] = candidates[0]

    def _narrowed(self, condition: Unknown, outcome: bool) -> tuple[str, Possible] | None:
        if condition.test is None:
            possible = self._possible.get(condition.text, Possible())
            if outcome:
                return condition.text, possible.narrowed("in", frozenset({None, 0, ""}), False)
            return (condition.text, possible.narrowed("in", frozenset({0}), True)) if condition.kind == "int" else None
        op, subject, other = condition.test
        if op in ("==", "is"):
            op, other = "in", (other,)
        if op == "in":
            if not isinstance(other, (tuple, list, set, frozenset, dict)):
                return None
            if not all(item.is_constant if isinstance(item, Value) else isinstance(item, PLAIN) for item in other):
                return None
            other = frozenset(other)
        elif not isinstance(other, (int, float)) or abs(other) > 2**53:
            return None
        return subject.text, self._possible.get(subject.text, Possible()).narrowed(op, other, outcome)


_MOST_DEAD_ENDS = 24


class Exploration(NamedTuple):
    untaken: list[Visit]  # The tests of which one arm is left untried.
    one_way: set[str]


class _Search:
    """Which arms have been taken, and how to reach the others."""

    def __init__(self, start: Path) -> None:
        self.covered: set[Arm] = set()
        self.dead: set[Arm] = set()
        self._inherited = {choice.condition for choice in start.choices}
        self._pending: dict[Arm, tuple[Visit, Path]] = {}
        self._attempts: dict[Arm, int] = {}
        self._dead_ends = 0

    def _own(self, visits: list[Visit]) -> list[Visit]:
        return [visit for visit in visits if visit.condition not in self._inherited]

    def got_through(self, path: Path) -> None:
        self.covered |= path.arms()
        for visit in self._own(path.visits[: path.visits_that_matter]):
            self._pending.setdefault(visit.arm(not visit.taken), (visit, path))

    def way_round(self, path: Path) -> dict[str, bool] | None:
        """After a path has raised: back up to the last test with an arm that is not known to raise."""
        own = self._own(path.visits)
        self._dead_ends += 1
        if not own or self._dead_ends > _MOST_DEAD_ENDS:
            return None
        if culprit := next((visit for visit in own if visit.condition == path.culprit), None):
            self.dead.add(culprit.arm(culprit.taken))
            return _replaying(path, culprit)
        self.dead.add(own[-1].arm(own[-1].taken))
        turn = next((visit for visit in reversed(own) if visit.arm(not visit.taken) not in self.dead), None)
        if turn is None:
            return None
        self.dead.add(turn.arm(turn.taken))
        return _replaying(path, turn)

    def untaken(self) -> list[Visit]:
        arms = (arm for arm in self._pending if arm not in self.covered and arm not in self.dead)
        return [self._pending[arm][0] for arm in arms if self._attempts.get(arm, 0) < 2]

    def one_way(self) -> set[str]:
        """The conditions whose other outcome raises, or could not be brought about."""
        closed = (arm for arm in self._pending if arm in self.dead or self._attempts.get(arm, 0) >= 2)
        return {self._pending[arm][0].condition for arm in closed if arm not in self.covered}

    def next_choices(self) -> dict[str, bool]:
        """Aim at as many untaken arms as agree with each other. One that was missed so is replayed exactly."""
        forced: dict[str, bool] = {}
        for visit in sorted(self.untaken(), key=lambda visit: not visit.in_kernel):
            arm = visit.arm(not visit.taken)
            if arm not in self._attempts:
                wanted = {**dict(visit.guards), visit.condition: not visit.taken}
            elif not forced:
                wanted = _replaying(self._pending[arm][1], visit)
            else:
                continue
            if all(forced.get(condition, taken) == taken for condition, taken in wanted.items()):
                forced.update(wanted)
                self._attempts[arm] = self._attempts.get(arm, 0) + 1
        return forced


def explore(start: Path, run: Callable[[Path], bool], limit: int, keep_going: Callable[[], bool]) -> Exploration:
    """Call `run`, which says if it got through, on about `limit` paths that take both arms of each test."""
    search, forced = _Search(start), dict[str, bool]()
    finished: set[tuple[Choice, ...]] = set()
    while True:
        path = start.branch(forced, search.covered, search.dead)
        if run(path):
            finished.add(tuple(path.choices))
            search.got_through(path)
        elif (detour := search.way_round(path)) is not None:
            forced = {**forced, **detour}
            continue
        untaken = search.untaken()
        # An arm inside a kernel holds statements that no other path has lowered, which is worth half as much again.
        allowed = limit + limit // 2 if any(visit.in_kernel for visit in untaken) else limit
        if not untaken or len(finished) >= allowed or not keep_going():
            return Exploration(untaken, search.one_way())
        forced = search.next_choices()


def _replaying(path: Path, visit: Visit) -> dict[str, bool]:
    return {**dict(path.choices[: visit.earlier_choices]), visit.condition: not visit.taken}
