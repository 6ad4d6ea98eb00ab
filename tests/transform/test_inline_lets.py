import pytest
from transform_helpers import CORE, kernel_of, tilelang, tir, tirx, transformed

import minitir

INLINED = {
    "a chain": (tir, "x = n * 2\ny = x + 1\nB[0, 0] = y", "B[0, 0] = n * 2 + 1"),
    "a load, up to its own store": (tir, "x = B[0, 0]\nB[0, 0] = x + x", "B[0, 0] = B[0, 0] + B[0, 0]"),
    "a load into a loop that writes elsewhere": (
        tir,
        "x = B[0, 0]\nfor i in range(8):\n    C[i, 0] = x",
        "for i in range(8):\n    C[i, 0] = B[0, 0]",
    ),
    "into a test, though its arm stores": (
        tir,
        "x = B[0, 0]\nif x > 0:\n    B[0, 0] = 1",
        "if B[0, 0] > 0:\n    B[0, 0] = 1",
    ),
    "an index is simplified": (
        tir,
        "for i in range(7):\n    k = i + 2\n    B[k - 1, k - i] = 0",
        "for i in range(7):\n    B[i + 1, 2] = 0",
    ),
    "data is not, since it may overflow": (
        tir,
        "x = B[0, 0] * 65536\nC[0, 0] = x + B[0, 0]",
        "C[0, 0] = B[0, 0] * 65536 + B[0, 0]",
    ),
    "a load into a hash": (tir, "x = B[0, 0]\nC[x * 21 % 7, 0] = 1", "C[B[0, 0] * 21 % 7, 0] = 1"),
    "a difference that is a length": (
        tir,
        "x = B[0, 1] - B[0, 0]\nfor i in range((x + 3) // 4):\n    C[0, 0] = i",
        "for i in range((B[0, 1] + 3 - B[0, 0]) // 4):\n    C[0, 0] = i",
    ),
    "a sum that cannot overflow": (
        tir,
        "x = B[0, 0] % 8 + 1\nC[0, 0] = T.min(x, 4)",
        "C[0, 0] = T.min(B[0, 0] % 8 + 1, 4)",
    ),
    "floats that cannot cancel": (
        tirx,
        "x = F[0] * F[1]\nhalf = 0.5\nF[2] = x / 3.0 - F[0] / half",
        "F[2] = F[0] * F[1] / 3.0 - F[0] / 0.5",
    ),
    "but a product that fits is": (
        tir,
        "for i in range(8):\n    k = i * 64\n    C[k // 64, 0] = 1",
        "for i in range(8):\n    C[i, 0] = 1",
    ),
    "the arm of a constant choice is data": (
        tir,
        "m = T.int32(1)\nC[0, 0] = T.Select(m > 0, B[0, 0] * 65536 // 256, 0)",
        "C[0, 0] = B[0, 0] * 65536 // 256",
    ),
    "a thread's own element of shared memory": (
        tilelang,
        "S = T.alloc_shared((64,), T.int32)\nT.copy(A, S)\nx = S[tx]\nS[tx] = x + 1\nT.copy(S, B)",
        "S = T.alloc_shared((64,), T.int32)\nT.copy(A, S)\nS[tx] = S[tx] + 1\nT.copy(S, B)",
    ),
    "a constant keeps its width": (
        tir,
        'x = T.int32(4)\nC[0, 0] = T.Cast("uint8", n > 0) << x',
        'C[0, 0] = T.Cast("uint8", n > 0) << T.int32(4)',
    ),
    "each value of a scalar in turn": (
        tilelang,
        "s = T.alloc_var(T.int32)\ns = A[tx]\ns = s + 1\nB[tx] = s",
        "B[tx] = A[tx] + 1",
    ),
    "a scalar's store converts": (
        tilelang,
        "s = T.alloc_var(T.int8)\ns = A[tx]\nB[tx] = s",
        'B[tx] = T.Cast("int8", A[tx])',
    ),
    "past a barrier, if nobody writes": (
        tilelang,
        "x = A[tx]\nT.sync_threads()\nB[tx] = x",
        "T.sync_threads()\nB[tx] = A[tx]",
    ),
    "a name where the value cannot go": (
        tir,
        "x = B[0, 0]\ny = x + 1\nB[0, 0] = 0\nC[0, 0] = y",
        "x = B[0, 0]\nB[0, 0] = 0\nC[0, 0] = x + 1",
    ),
}

KEPT = {
    "a store between": (tir, "x = B[0, 0]\nB[0, 0] = 0\nC[0, 0] = x", "`B` may change"),
    "a store in the previous iteration": (
        tir,
        "x = B[0, 0]\nfor i in range(8):\n    B[0, 0] = x + i",
        "`B` may change",
    ),
    "a loop's own bound": (tir, "x = B[0, 0]\nfor i in range(x):\n    B[0, 0] = 0", "`B` may change"),
    "a store through a view": (
        tir,
        'V = T.decl_buffer((64,), "int32", data=B.data)\nx = B[0, 0]\nV[0] = 0\nC[0, 0] = x',
        "`B` may change",
    ),
    "a call that is given the buffer": (
        tir,
        'x = B[0, 0]\nT.call_extern("int32", "f", B.data)\nC[0, 0] = x',
        "`B` may change",
    ),
    "a tile operation that writes what it reads": (
        tilelang,
        "S = T.alloc_shared((64,), T.int32)\nT.copy(A, S)\nx = S[0]\nT.fill(S, x)\nT.copy(S, B)",
        "`S` may change",
    ),
    "the barrier that the compiler puts before a store": (
        tilelang,
        "S = T.alloc_shared((64,), T.int32)\nT.copy(A, S)\nx = S[tx + 1]\nS[tx] = x\nT.copy(S, B)",
        "`S` may change",
    ),
    "or before a branch that stores": (
        tilelang,
        "S = T.alloc_shared((64,), T.int32)\nT.copy(A, S)\nx = S[tx + 1]\nif x > 0:\n    S[tx] = 0\nT.copy(S, B)",
        "`S` may change",
    ),
    "a barrier": (tilelang, "B[tx] = 1\nx = B[tx]\nT.sync_threads()\nC[tx] = x", "`B` may change"),
    "an effect": (tilelang, "x = T.atomic_add(A[0], 1, return_prev=True)\nB[tx] = x + x", "has an effect"),
    "a shuffle": (tilelang, "x = T.shfl_xor(A[tx], 1)\nif tx < 4:\n    B[tx] = x", "has an effect"),
    "a sum that a loop carries": (
        tilelang,
        "s = T.alloc_var(T.int32)\ns = 0\nfor i in range(4):\n    s = s + A[i]\nB[tx] = s",
        "more than one value",
    ),
    "a value from either arm": (
        tilelang,
        "s = T.alloc_var(T.int32)\ns = 0\nif tx > 3:\n    s = 1\nB[tx] = s",
        "more than one value",
    ),
    "a block's regions": (
        tir,
        'x = B[0, 0]\nwith T.block("b"):\n    T.reads()\n    T.writes(C[0, 0])\n    C[0, 0] = x',
        "does not declare",
    ),
    "a block's axes": (
        tir,
        'for i in range(4):\n    x = i * 2\n    with T.block("b"):\n'
        "        v = T.axis.spatial(4, i)\n        C[v, 0] = x",
        "may not use `i`",
    ),
    "an index of -1": (tilelang, "s = T.alloc_var(T.int32)\ns = -1\nB[tx] = A[s]", "count from the end"),
    "a product that may overflow": (tir, "x = B[0, 0] * 65536\nC[0, 0] = x // 256", "nothing overflowed"),
    "a sign extension": (tir, "x = B[0, 0] << 29\nC[0, 0] = x >> 29", "nothing overflowed"),
    "a hash of data": (tir, "h = B[0, 0] * 21 + 5\nC[h % 7, 0] = 1", "nothing overflowed"),
    "a hash of a loop variable": (
        tirx,
        "for i in range(8):\n    h = i * 1103515245\n    U[h % 7] = 1",
        "nothing overflowed",
    ),
    "a saturating sum": (
        tirx,
        "total = U[0] + U[1]\nU[2] = T.if_then_else(total < U[0], T.uint32(4294967295), total)",
        "nothing overflowed",
    ),
    "a product that is widened": (tirx, 'x = U[0] * U[1]\nF[0] = T.Cast("uint64", x)', "nothing overflowed"),
    "a second name for one element": (tirx, "x = U[0]\nU[2] = (x + U[1]) < U[0]", "nothing overflowed"),
    "constants that wrap": (tirx, "x = T.uint32(0)\nU[0] = x - T.uint32(3)", "nothing overflowed"),
    "the error of a sum": (tirx, "total = F[0] + F[1]\nF[2] = F[1] - (total - F[0])", "floats were exact"),
    "a test for NaN": (tirx, "x = F[0]\nU[0] = x == F[0]", "floats were exact"),
    "a negated comparison": (tirx, "low = F[0] < F[1]\nU[0] = not low", "floats were exact"),
    "a constant divisor": (tirx, "x = 3.0\nF[1] = F[0] / x", "floats were exact"),
    "a factor of 0": (tirx, "x = 0.0\nF[1] = F[0] * x", "floats were exact"),
    "a narrow constant": (tirx, 'x = T.float16(0.1)\nF[0] = T.Cast("float32", x)', "floats were exact"),
    "a difference that is 0": (tirx, "x = U[0] - U[0]\nU[1] = x - T.uint32(3)", "fold it to 0"),
    "a divisor of 0": (tir, "x = 0\nif n < 0:\n    B[0, 0] = n // x", "literal 0"),
}


@pytest.mark.parametrize(("dialect", "before", "after"), INLINED.values(), ids=INLINED)
def test_it_inlines(dialect, before, after):
    assert transformed(dialect(before), "inline-lets").kernel == dialect(after)


@pytest.mark.parametrize(("dialect", "body", "reason"), KEPT.values(), ids=KEPT)
def test_it_keeps_a_name_and_says_why(dialect, body, reason):
    result = transformed(dialect(body), "inline-lets")
    assert result.kernel == result.original
    assert reason in result.notes[0]


def test_a_slice_shows_its_length():
    result = transformed(minitir.load(CORE / "mutable_slice_start.py"), "inline-lets")
    script = str(result).replace("tilelang==0.1.16", "tilelang==0.1.6")
    assert "// 32 * 32 + 32, 0:64]" in script
    assert "alloc_var" not in script
    assert minitir.check_source(script).diagnostics == ()


def test_a_chain_of_doublings_stays_short():
    lets = "".join(f"x{n + 1} = x{n} + x{n}\n" for n in range(40))
    assert len(str(transformed(tir(f"x0 = B[0, 0]\n{lets}C[0, 0] = x40"), "inline-lets"))) < 20_000


def test_a_name_is_not_captured():
    body = "for i in range(8):\n    x = i\n    for {j} in range(8):\n        B[{x}, {j}] = 1"
    expected = tir(body.format(j="j", x="i").replace("    x = i\n", ""))
    assert transformed(tir(body.format(j="i", x="x")), "inline-lets").kernel == expected


def test_a_variable_that_is_bound_twice_stays():
    kernel = kernel_of(
        "from tvm.script import tirx as T\n"
        "@T.prim_func(check_well_formed=False)\n"
        'def main(B: T.Buffer((1,), "int32")):\n'
        "    x = T.int32()\n"
        "    T.bind(1, var=x)\n"
        "    T.bind(2, var=x)\n"
        "    B[0] = x\n"
    )
    result = minitir.apply_passes(kernel, "inline-lets")
    assert result.kernel == kernel
    assert "bound more than once" in result.notes[0]


def test_a_stray_keyword_is_not_dropped():
    kernel = tilelang("x = A[0]\nfor i in T.serial(0, 8, stpe=2):\n    B[tx] += x")
    with pytest.raises(minitir.MinitirError, match=r"line 8, .* has no parameter `stpe`"):
        minitir.apply_passes(kernel, "inline-lets")
