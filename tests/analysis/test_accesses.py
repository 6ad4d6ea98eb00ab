"""The accesses of a kernel: their order, regions, roots, parallel axes and barriers."""

import pytest

import minitir
from minitir.analysis import Facts
from minitir.intrinsics import Sync
from minitir.model.places import Level

TILES = """
import tilelang.language as T

@T.prim_func
def main(A: T.Tensor((4, 64, 32), "float32"), total: T.Tensor((1,), "float32")):
    with T.Kernel(4, threads=64) as b:
        S = T.alloc_shared((16, 32), "float32")
        flat = T.reshape(S, (512,))
        T.copy(A[b, 16, 0], S)
        T.sync_threads()
        for i in T.Parallel(512):
            T.atomic_add(total[0], flat[i])
"""
FETCH = """
from tvm.script import tir as T

@T.prim_func
def main(A: T.Buffer((64, 8), "float32"), B: T.Buffer((64,), "float32")):
    for outer in T.thread_binding(64, thread="threadIdx.x"):
        for inner in T.thread_binding(64, thread="threadIdx.x"):
            for k in range(8):
                with T.block("sum"):
                    row, column = T.axis.remap("SR", [inner, k])
                    T.reads(A[row, 0:8])
                    with T.init():
                        B[row] = 0.0
                    B[row] += A[row, column]
"""


@pytest.fixture
def flow_of(tmp_path):
    def load(source):
        (tmp_path / "kernel.py").write_text(source)
        return Facts(minitir.load(tmp_path / "kernel.py")).flow

    return load


def test_accesses_come_in_program_order(flow_of):
    assert [(x.mode.value, x.buffer.name, x.root.name, x.is_atomic) for x in flow_of(TILES).accesses] == [
        ("reads", "A", "A", False),
        ("writes", "S", "S", False),
        ("reads", "flat", "S", False),
        ("reads", "total", "total", True),
        ("writes", "total", "total", True),
    ]


def test_a_corner_takes_the_shape_of_the_other_operand(flow_of):
    region = flow_of(TILES).accesses[0].region
    assert [(str(extent.start), extent.length.value) for extent in region] == [("b", 1), ("16", 16), ("0", 32)]


def test_an_element_of_a_view_is_found_in_its_root(flow_of):
    context, (index,), in_root = flow_of(TILES).accesses[2].element
    witness = context.find(index.equals(70))
    assert list(map(witness.value_of, in_root)) == [2, 6]


def test_axes_and_barriers(flow_of):
    flow = flow_of(TILES)
    _, copied, read, *_ = flow.accesses
    assert [(axis.level, axis.extent.value) for axis in read.place.axes] == [
        (Level.BLOCK, 4),
        (Level.THREAD, 64),
        (Level.TILE, 512),
    ]
    assert [barrier.sync for barrier in flow.barriers] == [Sync.BLOCK]
    assert copied.site.order < flow.barriers[0].site.order < read.site.order


def test_a_second_loop_on_one_thread_index_is_the_same_thread(flow_of):
    store = flow_of(FETCH).accesses[-1]
    assert [axis.var.name for axis in store.place.axes] == ["outer"]
    assert [var.name for var in store.context.variables(store.indices[0])] == ["outer"]


def test_init_runs_at_the_start_of_the_reduction(flow_of):
    init, _, read, _ = flow_of(FETCH).accesses
    assert [x.context.proves(x.context.term(read.indices[1]).equals(0)) for x in (init, read)] == [True, False]
