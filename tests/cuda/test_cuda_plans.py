"""What is launched, and where its memory lies."""

import pytest
from cuda_samples import LOOPS, TILES

import minitir
from minitir.codegen.cuda.arena import Home
from minitir.codegen.cuda.kernel import CudaKernel
from minitir.codegen.executable import Options


def module(path, name, arch="sm_80", may_overlap=False, **values):
    return CudaKernel(minitir.load(path, name, **values), Options("cuda", arch=arch)).module(may_overlap)


def places(name, **values):
    (kernel,) = module(TILES, name, **values).plan.kernels
    return {storage.name: place for storage, place in kernel.arena.places.items()}, kernel.arena


@pytest.mark.parametrize(
    ("name", "grids"),
    [
        ("matmul", [["j", "i"]]),
        ("normalized", [["i"], ["j", "i"]]),
        ("diffusion", [["i"], ["i_iteration"]]),
        ("running_sum", [[]]),
        ("counts", [[]]),
        ("shifted", [["i"]]),
    ],
)
def test_only_independent_loops_become_a_grid(name, grids):
    assert [[each.text for each in kernel.grid.names] for kernel in module(LOOPS, name).plan.kernels] == grids


def test_no_loop_is_independent_if_its_arrays_may_overlap():
    (kernel,) = module(LOOPS, "shifted", may_overlap=True).plan.kernels
    assert (kernel.grid.names, kernel.unchanged) == ((), 0)


def test_tiles_that_are_not_in_use_together_share_memory():
    found, arena = places("one_after_another")
    assert (found["first"].offset, arena.shared_bytes) == (found["second"].offset, 256)


def test_a_tile_keeps_its_memory_through_a_loop_that_it_outlives():
    assert places("kept_through_a_loop")[1].shared_bytes == 256


@pytest.mark.parametrize(
    ("arch", "homes", "shared"),
    [
        ("sm_75", [Home.SCRATCH, Home.SCRATCH], 0),
        ("sm_86", [Home.SHARED, Home.SCRATCH], 80000),
        ("sm_80", [Home.SHARED, Home.SHARED], 160000),
    ],
)
def test_what_shared_memory_cannot_hold_spills(arch, homes, shared):
    found, arena = places("large_tiles", arch=arch)
    assert ([found["near"].home, found["far"].home], arena.shared_bytes) == (homes, shared)
    assert arena.scratch_bytes.low == 160000 - shared


def test_a_long_reduction_is_shared_out_in_a_tree():
    (kernel,) = module(TILES, "softmax", columns=4096).plan.kernels
    parts = [storage.shape[-1].low for storage in kernel.arena.places if storage.name == "parts"]
    assert parts == [32]


def test_only_blocks_that_wait_for_each_other_run_one_at_a_time():
    assert [module(TILES, name).plan.kernels[0].is_sequential for name in ("relay", "softmax")] == [True, False]


def test_a_c_function_is_refused_with_its_line():
    with pytest.raises(minitir.CannotRun, match=r"device_loops.py:\d+: a GPU cannot call the C function `cbrtf`"):
        module(LOOPS, "foreign")
