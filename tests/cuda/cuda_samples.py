"""The kernels that the CUDA tests run, at small sizes."""

from pathlib import Path

import ml_dtypes
import numpy as np

from minitir.codegen.executable import Options
from minitir.codegen.numpy_types import is_float
from minitir.testing.preparing import prepare

HERE = Path(__file__).parent
TILES, LOOPS = HERE / "kernels" / "device_tiles.py", HERE / "kernels" / "device_loops.py"
SHARED = HERE.parent / "codegen" / "kernels"
TILE_OPERATIONS, THREAD_OPERATIONS = SHARED / "tile_operations.py", SHARED / "thread_operations.py"


def plain(path, names):
    return {name: (path, name, {}) for name in names.split()}


SAMPLES = {
    "gemm": (SHARED / "tile_gemm.py", None, {"M": 20, "N": 16, "K": 24, "tile": 16, "depth": 16}),
    "gemm_bfloat16": (SHARED / "tile_gemm.py", None, {"M": 16, "N": 9, "K": 8, "tile": 16, "dtype": "bfloat16"}),
    "attention": (SHARED / "tile_attention.py", None, {"heads": 1, "length": 20, "width": 16, "tile": 16}),
    "tree_reduction": (SHARED / "tree_reduction.py", None, {"rows": 2}),
    "histogram": (SHARED / "histogram.py", None, {"count": 300}),
    "transpose": (SHARED / "shared_transpose.py", None, {}),
    **plain(TILE_OPERATIONS, "copies products reductions reducers views persistent narrow_floats two_phases"),
    **plain(THREAD_OPERATIONS, "exchanges all_reduce own_values transfers producer_and_consumer"),
    **plain(THREAD_OPERATIONS, "numbered_barriers byte_products"),
    **plain(SHARED / "edges.py", "safe_values window"),
    **plain(TILES, "softmax one_after_another kept_through_a_loop large_tiles square_in_place wide_shuffles"),
    **{f"atomics_{dtype}": (TILES, "narrow_atomics", {"dtype": dtype}) for dtype in ("float16", "bfloat16", "int8")},
    "spilled_tiles": (TILES, "large_tiles", {"length": 40000}),
    "relay": (TILES, "relay", {"Ready": np.zeros(1, "int32")}),
    **plain(LOOPS, "matmul running_sum diffusion counts across_threads large_own_arrays integers nibbles"),
    "sized_by_data": (LOOPS, "sized_by_data", {"Counts": np.array([1, 40, 7], "int32")}),
    "normalized": (LOOPS, "normalized", {"n": 50}),
    "steered": (LOOPS, "steered", {"Steps": np.array([3], "int32")}),
    "steered_to_its_end": (LOOPS, "steered", {"Steps": np.array([40], "int32"), "A": np.ones(32, "int32")}),
}


def trial_of(name, target, **options):
    path, kernel, values = SAMPLES[name]
    return prepare(path, kernel, Options(target, **options), (), values, seed=0)[1]


def assert_same(actual, expected):
    """Floats may differ by the order of a sum, and by a last rounding."""
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        if not is_float(array.dtype):
            np.testing.assert_array_equal(actual[name], array, name)
            continue
        wide, step = array.astype("float64"), float(ml_dtypes.finfo(array.dtype).eps)
        tolerance = step * (16 if array.itemsize > 2 else 1)
        scale = np.abs(wide[np.isfinite(wide)]).max(initial=0)
        np.testing.assert_allclose(actual[name].astype("float64"), wide, 0, tolerance * scale, err_msg=name)
