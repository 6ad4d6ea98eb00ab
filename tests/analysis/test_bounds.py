"""What `out-of-bounds`, `division-by-zero` and `index-overflow` find, and where they stay silent."""

from collections import Counter
from textwrap import dedent, indent

import pytest

import minitir
from minitir.analysis import Facts
from minitir.analysis.bounds import BoundsStatus, countable, status

RULES = "out-of-bounds,division-by-zero,index-overflow"
TIR = """
from tvm.script import {module} as T

@T.prim_func{options}
def main(A: T.Buffer((8,), "int32"), M: T.Buffer((4, 8), "int32"), x: T.handle, shift: T.int32):
    n = T.int32()
    X = T.match_buffer(x, (n,), "int32")
"""
TILELANG = """
import tilelang.language as T

def make(N, rows, cols):
    @T.prim_func
    def main(G: T.Tensor((N,), "int32"), A: T.Tensor((8,), "int32")):
        with T.Kernel(T.ceildiv(N, rows), threads=256) as b:
            tx = T.get_thread_binding()
            S = T.alloc_shared((rows, cols), "int32")
            V = T.alloc_shared((128,), "int32")
            F = T.alloc_fragment((rows,), "int32")
{body}
    return main
"""


def tir(body):
    return TIR.format(module="tirx", options="(s_tir=True)") + indent(dedent(body), " " * 4)


def tilelang(body):
    return TILELANG.format(body=indent(dedent(body), " " * 12))


def findings(source, **options):
    report = minitir.check_source(source, select=RULES, **options)
    assert report.failures == () and [kernel.analysis for kernel in report.kernels] == ["full"]
    return [f"{found.severity}: {found.message}" for found in report.diagnostics]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(9):\n A[i] += M[0, i]", "i=8 reads `A[8]`, but `A` has 8 elements"),
        ("for i in range(8):\n A[i - 1] = 0", "i=0 writes `A[-1]`, but `A` starts at 0"),
        ("M[4, 0] = 0", "this writes `M[4, 0]`, but axis 0 of `M` has 4 elements"),
        ("M[4, A[0]] = 0", "this writes `M[4, ...]`, but axis 0 of `M` has 4 elements"),
        ("for i in range(0, 10, 3):\n A[i] = 0", "i=9 writes `A[9]`, but `A` has 8 elements"),
        ("for i in range(16):\n if i <= 8:\n  A[i] = 0", "i=8 writes `A[8]`, but `A` has 8 elements"),
        ("for i in range(9):\n if i < 4:\n  continue\n A[i] = 0", "i=8 writes `A[8]`, but `A` has 8 elements"),
        ("k = 7\nif shift > shift - 1:\n k = 8\nA[k] = 0", "this writes `A[8]`, but `A` has 8 elements"),
        ("A[T.ramp(6, 1, 4)] = T.broadcast(0, 4)", "this writes `A[8]`, but `A` has 8 elements"),
        ("for i in range(n + 1):\n X[i] = 0", "n=64, i=64 writes `X[64]`, but `X` has 64 elements"),
        (
            "for i in range(5):\n with T.sblock():\n  R = T.match_buffer(M[i, 0:8], (8,), 'int32')\n  R[0] = 0",
            "i=4 writes `M[4, 0]` through `R`, but axis 0 of `M` has 4 elements",
        ),
        ("W = T.decl_buffer((40,), 'int32', data=M.data)\nW[33] = 0", "this writes `M[4, 1]` through `W`, but axis 0"),
        ("for i, j in T.grid((n + 3) // 4, 4):\n X[i * 4 + j] = 0", "n=65, i=16, j=1 writes `X[65]`"),
        ("A[T.ramp(0, 1, 8)] = M[3, T.ramp(4, 1, 8)]", "this reads `M[3, 8]`"),
        ("for i in range(8):\n A[i] = 8 % (i - 3)", "the divisor `i - 3` is 0 when i=3"),
    ],
)
def test_faults_in_tir(body, message):
    (found,) = findings(tir(body))
    assert found.startswith(f"error: {message}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for i in range(n):\n A[i] = 0", "n=64, i=8 writes `A[8]`"),
        ("A[0] = 8 // (n // 100)", "the divisor `n // 100` is 0 when n=64"),
        ("W = T.decl_buffer((8,), 'int32', data=M.data)\nW[9] = 0", "this writes `W[9]`"),
    ],
)
def test_what_the_callers_or_the_memory_may_make_harmless_is_a_warning(body, message):
    (found,) = findings(tir(body))
    assert found.startswith(f"warning: {message}")


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(0, 9, 3):\n A[i] = 0",
        "for i in range(16):\n if i >= 8:\n  M[0, i - 8] = 0\n else:\n  A[i] = 0",
        "for i in range(16):\n M[0, 0] = T.if_then_else(i < 8, A[i], 0)",
        "for i in range(16):\n if i < 8 and A[i] > 0:\n  M[0, 0] = 0",
        "for i in range(16):\n if i >= 8 or A[i] > 0:\n  M[0, 0] = 0",
        "for i in range(16):\n if i >= 8:\n  continue\n A[i] = 0",
        "for i in range(16):\n A[i] = 0\n if i == 7:\n  break",
        "for i in range(16):\n with T.sblock():\n  v = T.axis.spatial(8, i)\n  T.where(i < 8)\n  A[v] = 0",
        "k = 9\nwhile k >= 8:\n k = k - 1\nA[k] = 0",
        "k = 8\nfor i in range(2):\n if i == 1:\n  A[k] = 0\n k = 0",
        "A[M[0, 0] + 100] = 0",
        "for i in range(M[0, 0]):\n A[i] = 0",
        "for i in range(16):\n if M[0, i % 8] > i:\n  A[i] = 0",
        "for i in range(8):\n A[i + shift] = 0",
        "X[3] = 0",
        "assert n <= 8, 'short'\nfor i in range(n):\n A[i] = 0",
        "T.assume(n % 4 == 0)\nfor i, j in T.grid((n + 3) // 4, 4):\n X[i * 4 + j] = 0",
        "A[T.ramp(0, 1, 8)] = M[2, T.ramp(4, 1, 8)]",
        "T.evaluate(T.address_of(A[8]))",
        "for i in range(8):\n A[i] = T.if_then_else(i > 0, 8 // i, 0)",
        "A[0] = 8 // shift + 8 // A[1]",
    ],
)
def test_silence_in_tir(body):
    assert findings(tir(body)) == []


@pytest.mark.parametrize(
    ("body", "start"),
    [
        (
            "for i, j in T.Parallel(rows + 1, cols):\n S[i, j] = 0",
            "error: rows=64, i=64 (for example) writes `S[64, 0]`",
        ),
        ("for i, j in T.Parallel(rows, cols):\n S[i, j + 1] = 0", "error: cols=64, j=63 (for example)"),
        ("for i in T.Parallel(rows):\n S[i - 1, 0] = 0", "error: rows=64, i=0 (for example) writes `S[-1, 0]`"),
        ("for i in T.Parallel(rows * cols + 1):\n S[i // cols, i % cols] = 0", "error: "),
        ("for i, j in T.Parallel(rows // 2, 2):\n S[i * 2 + j + 2, 0] = 0", "error: "),
        ("V[tx] = 0", "error: tx=128 writes `V[128]`"),
        ("with T.ws(1):\n V[tx] = 0", "error: tx=128 writes `V[128]`"),
        ("A[8] = 0", "error: this writes `A[8]`"),
        ("V[-129] = 0", "error: this writes `V[-129]`, but `V` has 128 elements"),
        ("T.fill(V[64:192], 0)", "error: this writes `V[128]`"),
        ("T.copy(A, V[124])", "warning: this writes `V[128]`"),
        ("for i in T.Parallel(rows + 1):\n F[i] = 0", "warning: rows=64, i=64"),
        ("if G[b] > 0:\n V[tx] = 0", "warning: tx=128 writes `V[128]`, but `V` has 128 elements, if this line is ever"),
    ],
)
def test_faults_in_a_factory_with_symbolic_sizes(body, start):
    (found,) = findings(tilelang(body))
    assert found.startswith(start)


@pytest.mark.parametrize(
    "body",
    [
        "for i in T.Parallel(rows):\n G[b * rows + i + 1] = A[i]",
        "for i, j in T.Parallel(cols, rows):\n S[i, j] = 0",
        "for i in T.Parallel(rows):\n V[i] = 0",
        "S[tx, 0] = 0",
        "V[-1] = 0",
        "with T.ws(0):\n V[tx] = 0",
        "if tx >= 128:\n T.thread_return()\nV[tx] = 0",
        "V[0] = tx // (rows // cols)",
        "h = T.alloc_var('int32')\nh = tx * 1000003 * 1000003\nV[h & 127] = 0",
    ],
)
def test_silence_in_a_factory_with_symbolic_sizes(body):
    assert findings(tilelang(body)) == []


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("A[tx] = 0", 1),
        ("for i in range(9):\n A[i] = 0", 0),
        ("for i in range(9):\n A[i] = 0\n for j in range(2):\n  V[j] = 0", 1),
    ],
)
def test_an_old_tilelang_guards_only_innermost_loops(body, count):
    assert len(findings(tilelang(body), compiler="tilelang==0.1.6")) == count
    assert findings(tilelang(body)) == []


def test_each_access_gets_one_verdict(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(tilelang("V[tx % 128] = G[tx]\nV[A[0]] = S[tx, 0]\nV[tx] = 0"))
    facts = Facts(minitir.load(path))
    assert Counter(status(access, facts) for access in countable(facts)) == {
        BoundsStatus.PROVED: 2,
        BoundsStatus.GUARDED: 1,
        BoundsStatus.LOADED: 1,
        BoundsStatus.OPEN: 1,
        BoundsStatus.OUTSIDE: 1,
    }


@pytest.mark.parametrize(
    "body",
    [
        "if A[i] > 0:\n    M[i, 0] = 1",
        "if A[i] <= 0:\n    continue\nM[i, 0] = 1",
        "if A[i] > 0 and i > 1:\n    A[i] = 0\n    M[i, 0] = 1",
        "if T.isnan(T.Cast('float32', A[i])):\n    M[i, 0] = 1",
        "if A[A[i]] > 0:\n    M[i, 0] = 1",
        "if A[i] != A[0]:\n    M[i, 0] = 1",
        "A[0] = T.if_then_else(A[i] > 0, M[i, 0], 0)",
        "for j in range(A[i]):\n    M[i, 0] = 1",
        "flag = A[i] + 1\nif flag > 0:\n    M[i, 0] = 1",
    ],
)
def test_a_test_of_the_callers_data_excuses_no_index(body):
    (found,) = findings(tir("for i in range(8):\n" + indent(body, "    ")))
    assert found.startswith("warning: i=4 ") and found.endswith("has 4 elements, if this line is ever reached")


@pytest.mark.parametrize(
    "body",
    [
        "if i < A[i]:\n    M[i, 0] = 1",
        "if A[i] > 0 and i < 4:\n    M[i, 0] = 1",
        "if A[i] != A[T.min(i + 1, 7)]:\n    M[0, i + 1] = 1",
        "A[i] = T.Select(i < 4, 1, 0)\nif A[i] > 0:\n    M[i, 0] = 1",
        "T.assume(A[i] == 0 or i < 4)\nif A[i] > 0:\n    M[i, 0] = 1",
    ],
)
def test_a_test_that_may_bound_the_index_does(body):
    assert findings(tir("for i in range(8):\n" + indent(body, "    "))) == []


@pytest.mark.parametrize(
    ("setup", "test", "size", "count"),
    [
        ("", "A[i]", 4, 1),
        ("", "A[i]", 8, 0),  # Past its end, `A` reads as 0.
        ("T.copy(A, V[0:8])", "V[i % 8]", 8, 1),
        ("T.copy(A[0], V)", "V[i]", 8, 0),
        ("T.clear(V)\nT.copy(A, V[0:8])", "V[i]", 8, 0),
    ],
)
def test_a_mask_counts_as_far_as_the_caller_gives_it(setup, test, size, count):
    body = (
        f"{setup}\nW = T.alloc_shared(({size},), 'int32')\nfor i in T.serial(16):\n    if {test} > 0:\n        W[i] = 1"
    )
    assert len(findings(tilelang(body))) == count


def test_one_short_buffer_is_one_finding():
    (found,) = findings(tir("for i in range(9):\n A[i] = 0\nfor j in range(9):\n M[0, 0] += A[j]"))
    assert found.startswith("error: i=8 writes")


def test_a_warning_hides_no_error():
    found = findings(tir("for i in range(n):\n A[i] = 0\nA[8] = 0"))
    assert [message.split(":")[0] for message in found] == ["warning", "error"]


@pytest.mark.parametrize(
    ("index", "test", "expected"),
    [("i + 1", "b * 128 + i < N", ["warning"]), ("i", "b * 128 + i < N", []), ("i + 1", "i < N", [])],
)
def test_a_test_for_the_edge_of_a_tensor_does_not_excuse_a_fault_in_whole_tiles(index, test, expected):
    source = tilelang(f"for i in T.Parallel(128):\n    if {test}:\n        V[{index}] = G[b * 128 + i]")
    report = minitir.check_source(source.replace("N, rows), threads", "N, 128), threads"), select=RULES)
    assert [str(found.severity) for found in report.diagnostics] == expected


CALLER = """
from tvm.script import ir as I, tir as T

@I.ir_module
class Module:
    @T.prim_func(private=True)
    def twice(x: T.int32) -> T.int32:
        return x + x

    @T.prim_func
    def main(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
        for i in range(8):
            B[i] = Module.twice(A[{index}])
"""


@pytest.mark.parametrize(("index", "expected"), [("i", []), ("i + 1", ["i=7 reads `A[8]`, but `A` has 8 elements"])])
def test_an_element_that_is_passed_to_a_function_is_read(index, expected):
    report = minitir.check_source(CALLER.format(index=index), select=RULES)
    assert [found.message for found in report.diagnostics] == expected
