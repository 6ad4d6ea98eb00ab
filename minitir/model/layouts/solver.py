"""TileLang 0.1.16's search for layouts, over statements that share fragments.

What is pinned is propagated first. Then each statement is tried as the one that chooses freely, the others follow it,
and the attempt with the fewest spills and then the fewest registers wins.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod

from minitir import ir
from minitir.model.layouts.constraints import Constraint, Finalization, Nest, PartialLayout, Partials, Solution, Stage
from minitir.model.layouts.digits import DigitSum, NotModelled
from minitir.model.layouts.layout import Layout, Rejected

Views = Mapping[ir.Buffer, Mapping[ir.Buffer, tuple[int, ...]]]  # The other shapes under which a fragment is known.


class Solver:
    def __init__(self, constraints: Sequence[Constraint], views: Views, threads: range) -> None:
        self._constraints = constraints
        self._views = views
        self._threads = threads
        self._finalizations = [each for each in constraints if isinstance(each, Finalization)]
        self._users: dict[ir.Buffer, list[Constraint]] = {}
        for constraint in constraints:
            for buffer in constraint.buffers:
                self._users.setdefault(buffer, []).append(constraint)

    def solve(self, pinned: Mapping[ir.Buffer, Layout]) -> Solution:
        """Raises `Rejected`, for the reason of the first attempt, if none succeeds."""
        base = Solution()
        for buffer, layout in pinned.items():
            self._place(base, buffer, layout)
        self._propagate(base, self._constraints, Stage.PROPAGATE)
        solutions, rejections = [], []
        for root, stage in self._roots(base):
            try:
                solutions.append(self._attempt(base.copy(), root, stage))
            except Rejected as rejection:
                rejections.append(rejection)
        if rejections and not solutions:
            if not self._finalizations:
                raise rejections[0]
            for each in self._finalizations:
                base.fragments.setdefault(each.target, each.everywhere)
            return self._attempt(base, self._constraints[0], Stage.CHOOSE)
        best = min(solutions, key=_cost, default=base)
        # TileLang sees a spill wherever TVM fails to cancel the thread's number in the index of a register.
        may_seem_to_spill = self._threads.start > 0 and any(each.fragments != best.fragments for each in solutions)
        if may_seem_to_spill or (_has_fused_axes(best) and not all(map(_has_fused_axes, solutions))):
            raise NotModelled("the choice depends on how far TVM simplifies an index")
        return best

    def _roots(self, base: Solution) -> Iterator[tuple[Constraint, Stage]]:
        """After the first, a statement that has nothing to choose would only repeat the first attempt."""
        for position, each in enumerate(self._constraints):
            is_free = isinstance(each, Nest) and each not in base.loops
            if is_free or position == 0:
                yield each, Stage.CHOOSE
            if is_free and isinstance(each, Nest) and each.contributions and each.coalesced_width is None:
                yield each, Stage.CHOOSE_SCALAR

    def _attempt(self, solution: Solution, root: Constraint, stage: Stage) -> Solution:
        self._propagate(solution, self._step(solution, root, stage)[::-1], Stage.CHOOSE)
        for other in self._constraints:
            self._propagate(solution, [other] * (other is not root), Stage.CHOOSE)
        return solution

    def _propagate(self, solution: Solution, first: Iterable[Constraint], stage: Stage) -> None:
        worklist = deque(first)
        while worklist:
            affected = self._step(solution, worklist.popleft(), stage)
            worklist.extendleft([each for each in affected if each not in worklist])

    def _step(self, solution: Solution, constraint: Constraint, stage: Stage) -> list[Constraint]:
        """Enters its proposals, and returns the other statements that they affect."""
        affected: list[Constraint] = []
        for buffer, proposal in constraint.propose(solution, stage).items():
            if isinstance(proposal, Partials):
                if solution.reducers.setdefault(buffer, proposal) != proposal:
                    solution.reducers[buffer] = Partials.in_every_thread(proposal.layout.shape, len(self._threads))
                affected += [each for each in self._finalizations if each.reducer == buffer]
            elif buffer not in solution.fragments and self._may_place(constraint, buffer):
                affected += [
                    each for view in self._place(solution, buffer, proposal) for each in self._users.get(view, ())
                ]
        return [each for each in dict.fromkeys(affected) if each is not constraint]

    def _may_place(self, constraint: Constraint, buffer: ir.Buffer) -> bool:
        return isinstance(constraint, Finalization) or all(each.target != buffer for each in self._finalizations)

    def _place(self, solution: Solution, buffer: ir.Buffer, layout: Layout) -> list[ir.Buffer]:
        if any(prod(shape) != prod(layout.shape) for shape in self._views.get(buffer, {}).values()):
            raise PartialLayout(f"the layout of `{buffer.name}` covers only a part of it")
        placed = {view: layout.reshaped(shape) for view, shape in self._views.get(buffer, {}).items()}
        solution.fragments |= placed | {buffer: layout}
        return [*placed, buffer]


def _cost(solution: Solution) -> tuple[int, int]:
    held = [*solution.fragments.values(), *(each.layout for each in solution.reducers.values())]
    spilled = sum(nest.spilled_bytes(layout, solution) for nest, layout in solution.loops.items())
    return spilled, sum(layout.slot.extent for layout in held)


def _has_fused_axes(solution: Solution) -> bool:
    maps = (layout.thread for layout in solution.fragments.values())
    return any(isinstance(digit.source, DigitSum) for each in maps for digit in each.digits())
