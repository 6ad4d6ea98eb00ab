import numpy as np
import pytest
from transform_helpers import CORE, tilelang, tir, transformed

import minitir
from minitir.api.transforming import apply_passes
from minitir.ir import For, LoopKind, Store, walk
from minitir.ir.build import const


def wrappers(kernel):
    loops = (node for node in walk(kernel) if isinstance(node, For) and node.kind is LoopKind.TILE)
    return [loop for loop in loops if loop.stop == const(1) and isinstance(loop.body[0], Store)]


def wrapped(kernel):
    return [str(loop.body[0]) for loop in wrappers(kernel)]


@pytest.mark.parametrize("name", ["wrap-stores", "wrap-stores:fragments"])
def test_the_two_lone_stores_get_fresh_loops_that_stay(name):
    kernel = transformed(minitir.load(CORE / "lone_store_legal.py"), name).kernel
    assert wrapped(kernel) == ["gain[0] = 0.5", "gain[0] = gain[0] * 2.0"]
    assert [str(var.dtype) for var in {loop.var for loop in wrappers(kernel)}] == ["int32", "int32"]
    assert wrapped(apply_passes(kernel, name, "inline-lets").kernel) == wrapped(kernel)
    assert apply_passes(kernel, name).kernel == kernel


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if A[0] > 0:\n    B[0] = 1\nelse:\n    B[1] = 2", ["B[0] = 1", "B[1] = 2"]),
        ('with T.sblock("inner"):\n    B[0] = 1', ["B[0] = 1"]),
        ("for k in T.Pipelined(4):\n    B[k] = 1", ["B[k] = 1"]),
        ("if tx == 5:\n    B[0] = 1", ["B[0] = 1"]),
        ("if tx >= 8 and A[0] > 0:\n    B[0] = 1", ["B[0] = 1"]),
        ("for k in T.Pipelined(4, num_stages=2):\n    B[k] = 1", []),
        ("B[bx] = 1", []),
        ("lane = tx + 1\nB[lane] = 1", []),
        ("s = T.alloc_var(T.int32)\ns = A[0]\nB[tx] = s", []),
    ],
)
def test_which_stores_are_lone(body, expected):
    result = transformed(tilelang(body), "wrap-stores")
    assert (wrapped(result.kernel), result.notes) == (expected, ())


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("s = T.alloc_var(T.int32)\ns = tx\nB[s] = 1", "differ from thread to thread"),
        ("r = T.alloc_local((1,), T.int32)\nr[0] = tx\nB[r[0]] = 1", "differ from thread to thread"),
        ("for i in T.serial(tx, 64, 32):\n    B[i] = 1", "differ from thread to thread"),
        ("if tx == 0:\n    B[tx] = 1\nelse:\n    C[0] = 1", "among those that reach it"),
        ("if tx % 2 == 1:\n    B[0] = 1", "among those that reach it"),
        ("r = T.alloc_local((1,), T.int32)\nr[0] = T.atomic_add(A[0], 1, return_prev=True)\nB[tx] = r[0]", "its call"),
    ],
)
def test_one_thread_does_not_stand_for_threads_that_differ(body, reason):
    result = transformed(tilelang(body), "wrap-stores")
    assert result.kernel == result.original
    assert reason in result.notes[0]


def test_fragments_takes_only_what_touches_one():
    kernel = tilelang("F = T.alloc_fragment((1,), T.int32)\nF[0] = 1\nB[0] = F[0]\nC[0] = 2")
    assert wrapped(transformed(kernel, "wrap-stores:fragments").kernel) == ["F[0] = 1", "B[0] = F[0]"]


def test_it_does_not_fit_tvm():
    with pytest.raises(minitir.MinitirError, match="only TileLang has"):
        apply_passes(tir("B[0, 0] = 1"), "wrap-stores")


def test_every_thread_still_gets_its_copy_of_a_fragment_element():
    body = "F = T.alloc_fragment((1,), T.int32)\ns = T.alloc_var(T.int32)\nF[0] = A[3]\ns = F[0]\nB[tx] = s"
    kernel = transformed(tilelang(body), "wrap-stores:fragments").kernel
    assert wrapped(kernel) == ["F[0] = A[3]", "s = F[0]"]
    a, b, c = np.arange(64, dtype="int32"), np.zeros(64, "int32"), np.zeros(64, "int32")
    minitir.compile(kernel)(a, b, c)
    assert b[:32].tolist() == [3] * 32
