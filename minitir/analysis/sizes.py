"""What a size or an index depends on, and whether it is fixed by the time the compiler needs it."""

from __future__ import annotations

from minitir.arith.normal_form import Normalizer, atoms, linear, value_at
from minitir.ir import Cast, Expr, For, Launch, Load, Var
from minitir.model.bindings import Bindings, inputs

# Small, ragged and large, so that a `min`, a remainder or a quotient takes more than one value.
_SAMPLE_SIZES = (1, 2, 7, 130, 1031, 70001, 1 << 40)
_SAMPLE_HOST_VALUE = 64


def varying_input(stop: Expr, bindings: Bindings, start: Expr | None = None) -> Expr | None:
    """A run-time value that changes `stop - start`. None if the length is constant, or is not shown to vary.

    The proof is two runs that give different lengths, so `min(4, 32 - 4 * i)` for `i` below 4 counts as constant.
    """
    if not any(inputs((start, stop), bindings)):
        return None
    normal = Normalizer(bindings.values)
    length = normal(stop) if start is None else normal.difference(stop, start)
    lengths = set()
    for size in _SAMPLE_SIZES:
        for is_last in False, True:
            try:
                lengths.add(value_at(length, _Sample(bindings, size, is_last).value_of))
            except (_NoValue, ZeroDivisionError):
                continue
    causes = [leaf for leaf in atoms(length) if not (isinstance(leaf, Var) and leaf.host)]
    causes.sort(key=lambda leaf: bindings.loop_of(leaf) is not None)
    return causes[0] if len(lengths) > 1 else None


class _NoValue(Exception):
    """The sample does not reach the expression, or cannot tell its value."""


class _Sample:
    """One run of a kernel, in the first or the last iteration of every loop."""

    def __init__(self, bindings: Bindings, size: int, is_last: bool) -> None:
        self._bindings = bindings
        self._size = size
        self._is_last = is_last
        self._values: dict[Expr, int] = {}

    def value_of(self, leaf: Expr) -> int:
        if leaf not in self._values:
            self._values[leaf] = self._choose(leaf)
        return self._values[leaf]

    def _choose(self, leaf: Expr) -> int:
        if isinstance(leaf, Cast) and leaf.dtype.is_integer and leaf.value.dtype.is_integer:
            return self._evaluate(leaf.value)
        if not isinstance(leaf, (Var, Load)):
            raise _NoValue
        if isinstance(leaf, Var):
            if leaf.host:
                return _SAMPLE_HOST_VALUE
            binder = self._bindings.binder(leaf)
            match binder and binder.node:
                case For(start=start, stop=stop, step=step):
                    return self._iteration(
                        self._evaluate(start), self._evaluate(stop), self._evaluate(step) if step else 1
                    )
                case Launch(block_vars=block_vars, grid=grid, thread_vars=thread_vars, threads=threads):
                    extents = dict((*zip(block_vars, grid, strict=False), *zip(thread_vars, threads, strict=False)))
                    return self._iteration(0, self._evaluate(extents[leaf]), 1) if leaf in extents else 0
        return self._size * (len(self._values) + 1)

    def _iteration(self, start: int, stop: int, step: int) -> int:
        if not step or not (values := range(start, stop, step)):
            raise _NoValue
        return values[-1 if self._is_last else 0]

    def _evaluate(self, expr: Expr) -> int:
        return value_at(linear(expr, self._bindings.values), self.value_of)
