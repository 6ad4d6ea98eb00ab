"""Calls from Relax into loop-level functions."""

import numpy as np
import pytest

from minitir.diagnostics.faults import CannotRun, KernelFault

MODULE = """
    @I.ir_module
    class Module:
        @T.prim_func
        def shifted(a: T.handle, b: T.handle, by: T.int64):
            n, m = T.int64(), T.int64()
            A = T.match_buffer(a, (n,), "float32")
            B = T.match_buffer(b, (m,), "float32")
            for i in range(n):
                B[i + by] = A[i]

        @T.prim_func
        def swap(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32"), C: T.Buffer((4,), "float32")):
            for i in range(4):
                C[i] = A[i]
                A[i] = B[3 - i]

        @T.prim_func
        def accumulate(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
            for i in range(4):
                B[i] = B[i] + A[i]

        @T.prim_func
        def foreign(A: T.Buffer((4,), "float32")):
            T.evaluate(T.call_packed("external", A.data))

        @R.function(pure=False)
        def main(x: R.Tensor(("n",), "float32")):
            n = T.int64()
            cls = Module
            {}
            return y
"""
CALL_LINE = 31
FOUR = 'R.Tensor((4,), "float32")'


@pytest.fixture
def calling(build):
    return lambda line: build(MODULE.format(line), "tir")


@pytest.fixture
def x():
    return np.array([1, 2, 3, 4], np.float32)


def warnings_of(run):
    return [found.rule for found in run.warnings]


def test_call_tir_allocates_and_passes_sizes(calling, x):
    run = calling('y = R.call_tir(cls.shifted, (x + x,), R.Tensor((n + 1,), "float32"), R.shape([1]))')
    assert run(x)[1:].tolist() == [2, 4, 6, 8]
    assert warnings_of(run) == ["unwritten-output"]


def test_a_call_in_place_changes_its_argument(calling, x):
    run = calling(f"y = R.call_tir_inplace(cls.swap, (x, x), [0, -1], [{FOUR}, {FOUR}])")
    reversed_x, old = run(x)
    assert np.shares_memory(reversed_x, x)
    assert (x.tolist(), old.tolist(), warnings_of(run)) == ([4, 3, 2, 1], [1, 2, 3, 4], [])


def test_call_tir_never_changes_its_argument(calling, x):
    run = calling(f"y = R.call_tir(cls.swap, (x, x + x), {FOUR})")
    assert run(x).tolist() == x.tolist() == [1, 2, 3, 4]
    assert warnings_of(run) == ["impure-call"]


def test_a_lowered_function_calls_kernels_on_its_own_storage(calling, x):
    storage = 'R.memory.alloc_storage(R.shape([32]), 0, "global", "float32")'
    run = calling(f'y = R.memory.alloc_tensor({storage}, 16, R.shape([n]), "float32"); cls.shifted(x, y, 0)')
    assert run(x).tolist() == [1, 2, 3, 4]
    with pytest.raises(KernelFault, match="needs bytes 16 to 36 of memory that has 32"):
        run(np.ones(5, np.float32))


@pytest.mark.parametrize(
    ("line", "rule", "where"),
    [
        (f"y = R.call_tir(cls.accumulate, (x,), {FOUR})", "uninitialized-read", 21),
        (f"y = R.call_tir(cls.shifted, (x,), {FOUR}, R.shape([n]))", "out-of-bounds", 10),
        (f"y = R.call_tir(cls.shifted, (x,), {FOUR})", "call-mismatch", CALL_LINE),
        (f"y = R.call_tir(cls.accumulate, (R.tile(x, 2),), {FOUR})", "call-mismatch", CALL_LINE),
        (f"y = R.call_tir_inplace(cls.accumulate, (x, x), 2, {FOUR})", "call-mismatch", CALL_LINE),
    ],
)
def test_faults(calling, x, line, rule, where):
    with pytest.raises(KernelFault) as caught:
        calling(line)(x)
    found = caught.value.diagnostic
    assert (found.rule, found.line) == (rule, where)
    assert CALL_LINE in [each.line for each in (found, *found.related)]


@pytest.mark.parametrize(
    ("line", "where"),
    [(f"y = R.call_tir(cls.foreign, (), {FOUR})", 25), ("y = R.call_tir(cls.swap, (x, x), R.Tensor)", CALL_LINE)],
)
def test_refusals_come_before_the_run(calling, line, where):
    with pytest.raises(CannotRun) as caught:
        calling(line)
    assert caught.value.span.line == where
