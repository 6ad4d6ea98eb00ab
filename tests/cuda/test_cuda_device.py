"""What only a real GPU can show. The tests with a `target` run on one too."""

import numpy as np
import pytest
from cuda_samples import LOOPS, SHARED, TILES, assert_same

import minitir
from minitir.codegen.executable import Options
from minitir.testing.preparing import prepare

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu")]


def compiled(path, name, **values):
    return minitir.compile(minitir.load(path, name, **values), "cuda")


@pytest.mark.parametrize(
    ("path", "name", "values"),
    [
        (SHARED / "tile_gemm.py", None, {"M": 1000, "N": 900, "K": 520, "tile": 128, "depth": 32}),
        (SHARED / "tile_attention.py", None, {"heads": 8, "length": 500, "width": 64, "tile": 64}),
        (SHARED / "tree_reduction.py", None, {"rows": 3000, "columns": 3000}),
        (SHARED / "histogram.py", None, {"count": 3_000_000}),
        (TILES, "softmax", {"rows": 3000, "columns": 4099}),
    ],
    ids=["gemm", "attention", "tree_reduction", "histogram", "softmax"],
)
def test_many_blocks_at_once_give_the_result_of_the_cpu(path, name, values):
    trials = [prepare(path, name, Options(target), (), values, seed=0)[1] for target in ("cuda", "cpu")]
    for trial in trials:
        trial.run()
    assert_same(*(trial.arrays for trial in trials))


def test_tensors_of_pytorch_are_worked_on_where_they_are():
    torch = pytest.importorskip("torch")
    given = torch.arange(64, device="cuda").to(torch.bfloat16)
    result = compiled(TILES, "wide_shuffles", dtype="bfloat16")(given)
    assert (result.is_cuda, result.dtype) == (True, torch.bfloat16)
    assert result.tolist() == [lane ^ 7 for lane in range(64)]


def test_arrays_of_cupy_are_worked_on_where_they_are():
    cupy = pytest.importorskip("cupy")
    whole = cupy.zeros(11, "int32")
    compiled(LOOPS, "shifted")(whole[:-1], whole[1:])
    assert whole.tolist() == list(range(11))
    assert isinstance(compiled(TILES, "wide_shuffles")(cupy.zeros(64)), cupy.ndarray)


def test_arrays_of_numba_are_worked_on_where_they_are():
    from numba import cuda

    result = compiled(TILES, "wide_shuffles")(cuda.to_device(np.arange(64.0)))
    assert result.copy_to_host().tolist() == [lane ^ 7 for lane in range(64)]
