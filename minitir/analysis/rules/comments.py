"""Comments that are addressed to minitir. They have no form in the IR, and are judged once the other rules have run."""

from __future__ import annotations

from collections.abc import Iterable

from minitir.analysis.facts import Facts
from minitir.analysis.registry import rule
from minitir.diagnostics.findings import Finding, Severity


@rule("unused-ignore", Severity.WARNING)
def unused_ignore(facts: Facts) -> Iterable[Finding]:
    """An ignore comment hides nothing, or names no rule that exists.

    Left in place, it would hide the next fault on its line. A comment is not judged when its rule is off, when `--set`
    narrows the check, or when the code that it covers was understood only in part. If only some runs need it, such as
    those with `--arch`, name this rule in it too: `# minitir: ignore[shared-memory-overflow, unused-ignore]`.

    Faulty:
        @T.prim_func
        def shift(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(7):
                B[i] = A[i + 1]  # minitir: ignore[out-of-bounds]
    Correct:
        @T.prim_func
        def shift(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(7):
                B[i] = A[i + 1]
    """
    return facts.recorded("unused-ignore")
