from textwrap import indent

import pytest
from transform_helpers import CORE, kernel_of, tilelang, tir, transformed

import minitir
from minitir.api.transforming import apply_passes
from minitir.ir import Alloc, Block, walk


def rows(size, use="S[t] = t\nC[r, 0] = S[t]", loop="range(8)", extent=None, guard="r >= 0"):
    return tir(
        f"for r in {loop}:\n"
        f"    if {guard}:\n"
        '        with T.block("row"):\n'
        f'            S = T.alloc_buffer(({size},), "int32")\n'
        f"            for t in range({extent or size}):\n{indent(use, ' ' * 16)}"
    )


def shape_of(kernel, name="S"):
    (alloc,) = (node for node in walk(kernel) if isinstance(node, Alloc) and node.buffer.name == name)
    assert alloc in kernel.body
    return [str(size) for size in alloc.buffer.shape]


READS_A = "S[t] = A[lengths[0] + t, 0]\nC[r, 0] = S[t]"


def test_the_ragged_case_is_sized_by_its_parameter():
    result = transformed(minitir.load(CORE / "ragged_scratch.py"), "hoist-allocs")
    assert result.kernel == minitir.load(CORE / "ragged_scratch_ok.py")
    assert "`offsets[row + 1] - offsets[row]` is at most `total`" in result.notes[0]


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ({"size": "r + 1"}, ["8"]),
        ({"size": "8 - r"}, ["8"]),
        ({"size": "r + 1", "loop": "range(n)", "use": "S[t] = t\nA[r, 0] = S[t]"}, ["n"]),
        ({"size": "T.min(lengths[r], 5)"}, ["5"]),
        ({"size": "lengths[r] % 6"}, ["5"]),
        ({"size": "lengths[r]", "guard": "lengths[r] < 20"}, ["19"]),
        ({"size": "lengths[r]", "extent": "n", "use": "if t < lengths[r]:\n    S[t] = t\n    C[r, 0] = S[t]"}, ["n"]),
        ({"size": "r + 1", "loop": "T.parallel(2, 8)"}, ["6", "8"]),
    ],
)
def test_a_proven_bound_assumes_nothing(kernel, shape):
    result = transformed(rows(**kernel), "hoist-allocs")
    assert (shape_of(result.kernel), result.notes) == (shape, ())


@pytest.mark.parametrize(
    ("size", "bound"), [("lengths[r]", "n"), ("lengths[r] + 1", "n + 1"), ("lengths[r] * 2", "n * 2")]
)
def test_a_parameter_bounds_what_runs_over_it(size, bound):
    result = transformed(rows(size, READS_A, extent="lengths[r]"), "hoist-allocs")
    assert shape_of(result.kernel) == [bound]
    assert "stays inside `A`" in result.notes[0]


@pytest.mark.parametrize(
    "use",
    [
        "S[t] = t\nC[r, 0] = S[t]",
        "S[t] = A[t % 2, 0]\nC[r, 0] = S[t]",
        "S[t] = T.if_then_else(t < n, A[t, 0], 0)\nC[r, 0] = S[t]",
        "S[t] = 0\nif B[0, 0] > 0:\n    C[r, 0] = S[t] + A[t, 0]",
    ],
)
def test_with_no_bound_it_asks_for_one(use):
    kernel = rows("lengths[r]", use)
    with pytest.raises(minitir.MinitirError, match="has no upper bound; give one, as in `hoist-allocs:S=4096`"):
        apply_passes(kernel, "hoist-allocs")
    for text in "S=100", "S.0=n":
        result = transformed(kernel, f"hoist-allocs:{text}")
        assert shape_of(result.kernel) == [text.partition("=")[2]]
        assert "`lengths[r]` is at most" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S", "is not a bound"),
        ("S=0", "is not a bound"),
        ("S=-1", "is not a bound"),
        ("Z=4", "`Z`"),
        ("S=m", "no size `m`"),
    ],
)
def test_a_wrong_bound_is_reported(text, message):
    with pytest.raises(minitir.MinitirError, match=message):
        apply_passes(rows("lengths[r]"), f"hoist-allocs:{text}")


def test_blocks_bind_and_declare_their_slice():
    kernel = tir("""
        for r in T.parallel(8):
            with T.block("row"):
                T.reads(lengths[r], A[0:n, 0])
                T.writes(C[r, 0])
                S = T.alloc_buffer((lengths[r],), "int32")
                for t in range(lengths[r]):
                    with T.block("copy"):
                        vt = T.axis.spatial(n, t)
                        T.reads(A[vt, 0])
                        T.writes(S[vt])
                        S[vt] = A[vt, 0]
                C[r, 0] = S[0]
    """)
    result = transformed(kernel, "hoist-allocs")
    row, copy = (node for node in walk(result.kernel) if isinstance(node, Block))
    assert shape_of(result.kernel) == ["8", "n"]
    assert [str(region) for region in (row.writes[-1], *copy.writes)] == ["S[r, 0:n]", "S[vr, vt]"]
    assert minitir.check_source(str(result)).diagnostics == ()


def test_a_tile_that_is_handed_over_whole_keeps_its_length():
    kernel = tilelang("""
        for k in range(4):
            S = T.alloc_shared(((k + 1) * 8,), T.int32)
            T.clear(S)
            T.copy(S, B[0 : (k + 1) * 8])
    """)
    script = str(transformed(kernel, "hoist-allocs"))
    assert 'S = T.alloc_shared((32,), "int32")\n        for k' in script
    assert "T.clear(S)" in script
    assert "T.copy(S[0:(k + 1) * 8], " in script


def test_rows_do_not_grow_under_a_pointer():
    kernel = tir("""
        for r in range(8):
            with T.block("row"):
                S = T.alloc_buffer((2, lengths[r]), "int32")
                T.call_extern("int32", "fill", S.data)
                C[r, 0] = S[1, 0]
    """)
    with pytest.raises(minitir.MinitirError, match="through a pointer"):
        apply_passes(kernel, "hoist-allocs:S=9")


def test_an_allocation_in_place_moves_just_above_the_loop():
    kernel = kernel_of("""
from tvm.script import tirx as T

@T.prim_func(s_tir=True)
def main(A: T.Buffer((8, 8), "int32"), lengths: T.Buffer((8,), "int32")):
    for r in range(8):
        S = T.alloc_buffer((lengths[r],), "int32")
        for t in range(lengths[r]):
            S[t] = A[r, t]
            A[r, t] = S[t] + 1
""")
    assert shape_of(transformed(kernel, "hoist-allocs").kernel) == ["8"]


def test_an_index_from_the_end_keeps_the_size():
    body = "for r in range(1, 8):\n    S = T.alloc_local((r,), T.int32)\n    T.fill(S, 0)\n    S[r - 1] = r\n"
    with pytest.raises(minitir.MinitirError, match="`-1` counts from the end of `S`"):
        apply_passes(tilelang(f"{body}    B[tx] += S[-1]"), "hoist-allocs")
