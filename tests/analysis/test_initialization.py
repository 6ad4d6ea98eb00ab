"""Which reads `uninitialized-read` reports, with which witness, and where it has to stay silent."""

from textwrap import dedent, indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minitir

TIR = """from tvm.script import tir as T
@T.prim_func
def main(A: T.Buffer((64,), "float32"), out: T.Buffer((64,), "float32"), flags: T.Buffer((64,), "int32")):
    S = T.alloc_buffer((64,), "float32")
"""
TILELANG = """import tilelang.language as T
@T.prim_func
def main(A: T.Tensor((64, 64), T.float16), out: T.Tensor((64, 64), T.float32), short: T.Tensor((48,), T.float32)):
    with T.Kernel(1, threads=128):
        a = T.alloc_shared((64, 64), T.float16)
        acc = T.alloc_fragment((64, 64), T.float32)
        S = T.alloc_shared((64,), T.float32)
        tx = T.get_thread_binding()
        T.copy(A, a)
"""


def findings(header, body):
    text = header + indent(dedent(body), " " * (8 if header is TILELANG else 4))
    report = minitir.check_source(text, select="uninitialized-read")
    assert report.failures == ()
    return [f"{found.severity}: {found.message}" for found in report.diagnostics]


MMA = """x = T.alloc_local((8,), T.float16)
c = T.alloc_local((4,), T.float32)
T.clear(x)
{}
for k in T.serial(4):
    T.ptx_mma("float32", "m16n8k16", "row", "col", "fp16", "fp16", "fp32", x.data, 0, x.data, 0, c.data, 0, False)
"""
REGISTERS = "p = T.alloc_local((1,), T.float32)\nr = T.alloc_local((1,), T.float32)\n"
ROTATE = REGISTERS + "for i in T.serial(8):\n    p[0] = r[0]\n    r[0] = short[i]\n"
BROADCAST = REGISTERS + "if tx % 32 == 0:\n    r[0] = 1.0\nr[0] = T.shfl_sync(r[0], {})\nout[0, 0] = r[0]"
PADDED = "for i in T.Parallel(48):\n    S[i] = 1.0\n"
ROWS = """b = T.alloc_shared((64, 64), T.float16)
T.copy(A[0:8, :], b[0:8, :])
T.gemm(b, a, acc, clear_accum=True, transpose_A={})
T.reduce_sum(acc, S, dim=1)
T.copy(S[0:8], short[0:8])
"""
MISSED = "but nothing has written that element"
FAULTY = {
    "through a let": (TIR, "for i in range(8):\n    x = S[0]\n    S[0] = x + A[i]", "error: this reads `S[0]`"),
    "moved and used": (TILELANG, ROTATE + "    out[i, tx % 64] = r[0] - p[0]", "error: this reads `r[0]`"),
    "copied out": (TILELANG, "T.copy(acc, a)\nT.copy(a, out)", "error: `T.copy` reads `acc`"),
    "moved, and never written": (TILELANG, "T.copy(acc, a)", "warning: `T.copy` reads `acc`"),
    "broadcast from the wrong lane": (TILELANG, BROADCAST.format(1), "warning: this reads `r[0]`"),
    "padding in a sum": (TILELANG, ROWS.format(True), "warning: `T.gemm` reads `b["),
    "padding in arithmetic": (TILELANG, PADDED + "for i in T.Parallel(64):\n    out[0, i] = S[i] * 2", "warning: "),
    "diagonal missed": (
        TIR,
        "L = T.alloc_buffer((8, 8))\nfor i in range(8):\n    for j in range(i):\n        L[i, j] = A[j]\n"
        "for i in range(8):\n    for j in range(i + 1):\n        out[8 * i + j] = L[i, j]",
        "error: this reads `L[",
    ),
    "a guard that waits for nothing": (
        TILELANG,
        "T.sync_threads()\nif tx < 64:\n    out[0, tx] = S[tx]\nS[tx % 64] = 1.0",
        "error: this reads `S[",
    ),
    "never written": (
        TIR,
        "out[0] = S[3]\nout[1] = S[4]",
        "error: this reads `S[3]`, but nothing has given it a value",
    ),
    "written too late": (TIR, "out[0] = S[3]\nS[3] = A[0]", "error: this reads `S[3]`, but nothing has given it a"),
    "carried": (
        TIR,
        "for i in range(8):\n    out[i] = S[0]\n    S[0] = A[i]",
        "error: this reads `S[0]`, in the first iteration of the loop",
    ),
    "updated from the second turn": (
        TIR,
        "for i in range(8):\n    if i > 0:\n        S[0] += A[i]",
        "error: this reads `S[0]`",
    ),
    "last one missed": (
        TIR,
        "for i in range(63):\n    S[i] = A[i]\nfor j in range(64):\n    out[j] = S[j]",
        f"error: this reads `S[63]` when j=63, {MISSED}",
    ),
    "odd ones missed": (
        TIR,
        "for i in range(32):\n    S[2 * i] = A[i]\nfor j in range(2):\n    out[j] = S[j]",
        "`S[1]` when j=1",
    ),
    "one ahead": (TIR, "for i in range(8):\n    S[i] = A[i]\n    out[i] = S[i + 1]", "`S[1]`"),
    "cleared on the wrong turn": (
        TIR,
        "for k in range(8):\n    if k == 1:\n        S[0] = 0.0\n    S[0] += A[k]",
        "`S[0]`",
    ),
    "through a view": (TIR, "V = T.decl_buffer((8, 8), data=S.data)\nS[0] = A[0]\nout[0] = V[1, 2]", "`S[10]`"),
    "gemm": (TILELANG, "T.gemm(a, a, acc)\nT.copy(acc, out)", "error: `T.gemm` reads `acc`"),
    "clear_accum too late": (
        TILELANG,
        "for k in T.serial(4):\n    T.gemm(a, a, acc, clear_accum=k > 0)",
        "error: `T.gemm` reads `acc`",
    ),
    "tensor core": (TILELANG, MMA.format(""), "error: `T.ptx_mma` reads `c`"),
    "atomic": (TILELANG, "T.atomic_add(S[0], 1.0)", "error: `T.atomic_add` reads `S[0]`"),
    "another thread's register": (
        TILELANG,
        "r = T.alloc_local((1,), T.float32)\nif tx < 127:\n    r[0] = 1.0\nout[0, 0] = r[0]",
        "=127",
    ),
}
CORRECT = {
    "rotated": (TILELANG, ROTATE + "    if i > 0:\n        out[i, tx % 64] = r[0] - p[0]"),
    "moved and replaced on a later turn": (TILELANG, ROTATE + "out[0, 0] = p[0]"),
    "moved and replaced": (TILELANG, ROTATE + "    if i == 0:\n        p[0] = 0.0\n    out[i, 0] = p[0]"),
    "sliding window": (
        TIR,
        "for i in range(8):\n    for j in range(2):\n        S[j] = S[j + 1]\n    S[2] = A[i]\n"
        "    if i >= 2:\n        out[i] = S[0] + S[1] + S[2]",
    ),
    "unused let": (TIR, "for i in range(8):\n    x = S[0]\n    S[0] = T.if_then_else(i == 0, A[i], x + A[i])"),
    "broadcast": (TILELANG, BROADCAST.format(0)),
    "padding past the output's end": (TILELANG, PADDED + "for i in T.Parallel(64):\n    short[i] = S[i] * 2"),
    "padding masked later": (
        TILELANG,
        PADDED + "f = T.alloc_fragment((64,), T.float32)\nT.copy(S, f)\n"
        "for i in T.Parallel(64):\n    out[0, i] = T.if_then_else(i < 48, f[i], 0)",
    ),
    "padding rows": (TILELANG, ROWS.format(False)),
    "a consumer waits": (
        TILELANG,
        "if tx < 64:\n    T.sync_threads(1, 128)\n    out[0, tx] = S[tx]\n"
        "else:\n    S[tx - 64] = 1.0\n    T.sync_threads(1, 128)",
    ),
    "earlier turn": (TIR, "S[0] = A[0]\nfor i in range(1, 8):\n    S[i] = S[i - 1] + A[i]"),
    "cleared in the first iteration": (TIR, "for k in range(8):\n    if k == 0:\n        S[0] = 0.0\n    S[0] += A[k]"),
    "skipped in the first iteration": (TIR, "for k in range(8):\n    S[0] = T.if_then_else(k == 0, 0.0, S[0]) + A[k]"),
    "both branches": (TIR, "if flags[0] > 0:\n    S[0] = A[0]\nelse:\n    S[0] = A[1]\nout[0] = S[0]"),
    "loaded guard": (TIR, "for i in range(8):\n    if flags[i] > 0:\n        out[i] = S[0]\n    S[0] = A[i]"),
    "the caller may skip the first turn": (
        TIR.replace("main(", "main(n: T.int32, "),
        "for i in range(8):\n    if i >= n:\n        out[i] = S[0]\n    S[0] = A[i]",
    ),
    "loaded index": (TIR, "S[flags[0]] = A[0]\nout[0] = S[5]"),
    "two halves": (
        TIR,
        "for i in range(32):\n    S[i] = A[i]\n    S[63 - i] = A[i]\nfor j in range(64):\n    out[j] = S[j]",
    ),
    "external call": (TIR, 'T.call_extern("int32", "fill", S.data)\nout[0] = S[0]'),
    "saved pointer": (TIR, 'p = S.data\nT.call_extern("int32", "fill", p)\nout[0] = S[0]'),
    "dead code": (TIR, "for i in range(8):\n    if i > 8:\n        out[0] = S[0]"),
    "constants": (TIR, 'c = T.allocate_const([1.0], "float32", [1])\nC = T.Buffer((1,), data=c)\nout[0] = C[0]'),
    "clear_accum": (TILELANG, "for k in T.serial(4):\n    T.gemm(a, a, acc, clear_accum=k == 0)\nT.copy(acc, out)"),
    "tensor core": (TILELANG, MMA.format("T.clear(c)")),
    "zeroed scalar": (TILELANG, "n = T.alloc_var(T.float32)\nout[0, 0] = n"),
    "one thread writes shared memory": (TILELANG, "if tx == 0:\n    S[0] = 1.0\nout[0, 0] = S[0]"),
    "the copy is cut short": (TILELANG, "for i in T.Parallel(48):\n    S[i] = 1.0\nT.copy(S, short[0])"),
    "misspelt buffer": (TILELANG, "T.clear(ac)\nT.gemm(a, a, acc)"),
    "misspelt call": (TILELANG, "T.claer(acc)\nT.gemm(a, a, acc)"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_faulty(name):
    header, body, expected = FAULTY[name]
    (message,) = findings(header, body)
    assert expected in message


@pytest.mark.parametrize("name", CORRECT)
def test_correct(name):
    assert findings(*CORRECT[name]) == []


@pytest.mark.parametrize(
    ("op", "dtype", "start"),
    [("max", "float32", "-T.infinity"), ("min", "float32", "T.infinity"), ("max", "int32", "T.min_value")],
)
def test_a_running_extreme_is_to_start_from_the_far_end(op, dtype, start):
    body = f'm = T.alloc_fragment((64,), "{dtype}")\nT.reduce_{op}(a, m, dim=1, clear=False)'
    (found,) = minitir.check_source(TILELANG + indent(body, " " * 8), select="uninitialized-read").diagnostics
    assert f'`T.fill(m, {start}("{dtype}"))`' in found.help


def test_an_unrolled_kernel_is_analysed_in_full():
    body = "S[0] = A[0]\n" + "".join(f"S[{i}] = S[{i // 2}]\n" for i in range(1, 64))
    report = minitir.check_source(TIR + indent(body, " " * 4))
    assert (report.diagnostics, [kernel.analysis for kernel in report.kernels]) == ((), ["full"])


INDICES = st.sampled_from(["0", "1", "i", "j", "i + 1", "2 * j", "3 - j", "4 * i + j", "j // 2", "(i + j) % 4"])
GUARDS = st.sampled_from(["j >= 0", "i > 0", "i == 0", "j < 2", "j > i", "j % 2 == 0"])
STEPS = st.tuples(
    st.sampled_from(["S[{}] = 1.0", "S[{}] += 1.0", "out[0] = S[{}]"]), INDICES, GUARDS, st.integers(1, 4)
)


@settings(max_examples=150, deadline=None)
@given(st.lists(STEPS, min_size=1, max_size=4))
def test_a_reported_kernel_does_read_an_unwritten_element_when_it_is_run(steps):
    body = "for i in range(3):\n" + "".join(
        f"    for j in range({count}):\n        if {guard}:\n            {statement.format(index)}\n"
        for statement, index, guard, count in steps
    )
    try:
        exec(body, {"S": {}, "out": {}})
    except KeyError:
        return
    assert findings(TIR, body) == []
