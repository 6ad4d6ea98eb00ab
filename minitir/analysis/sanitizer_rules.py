"""The manuals of the rules that only a run can find broken. The sanitizer shares its other rules with `check`."""

from __future__ import annotations

from collections.abc import Iterable

from minitir.analysis.facts import Facts
from minitir.analysis.registry import Rule
from minitir.diagnostics.findings import Finding, Severity


def _failed_assertion(facts: Facts) -> Iterable[Finding]:
    """An assertion in a kernel is false while it runs.

    The kernel was given inputs that it says it cannot take, or the assertion is wrong. `minitir run` makes up the
    inputs that it is not given, so give real ones with `--input` and `--set` before suspecting the kernel.

    Faulty:
        @T.prim_func
        def count(out: T.Buffer((8,), "int32")):
            for i in range(8):
                out[i] = i
            assert out[7] == 8, "the last is the length"
    Correct:
        @T.prim_func
        def count(out: T.Buffer((8,), "int32")):
            for i in range(8):
                out[i] = i + 1
            assert out[7] == 8, "the last is the length"
    """
    return ()


def _unwritten_output(facts: Facts) -> Iterable[Finding]:
    """A run ends, and some elements of an output were never written.

    An output is a buffer that the kernel only writes, or sets before it reads, or that is allocated for it. What it
    leaves out holds whatever was in memory. That is harmless if the caller fills it first, or never reads there.

    Faulty:
        @T.prim_func
        def copy(A: T.Buffer((10,), "float32"), B: T.Buffer((10,), "float32")):
            for tile, i in T.grid(10 // 4, 4):
                B[tile * 4 + i] = A[tile * 4 + i]
    Correct:
        @T.prim_func
        def copy(A: T.Buffer((10,), "float32"), B: T.Buffer((10,), "float32")):
            for tile, i in T.grid(3, 4):
                if tile * 4 + i < 10:
                    B[tile * 4 + i] = A[tile * 4 + i]
    """
    return ()


SANITIZER_RULES = {
    rule.name: rule
    for rule in (
        Rule("failed-assertion", Severity.ERROR, True, _failed_assertion),
        Rule("unwritten-output", Severity.WARNING, True, _unwritten_output),
    )
}
