"""Runs under `scripts/peer` for `fixes.py`: compiles one of its kernels, and prints one line about the outcome."""

import importlib.util
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype("float32")


def softmax(values, axis):
    weights = np.exp(values - values.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def compare(function, inputs, expected):
    import tvm

    out = tvm.nd.array(np.zeros(expected.shape, "float32"))
    tvm.build(function, target="llvm")(*map(tvm.nd.array, inputs), out)
    verdict = "matches NumPy" if np.allclose(out.numpy(), expected, atol=1e-5) else "differs from NumPy"
    return f"builds and {verdict} (largest error {np.abs(out.numpy() - expected).max():.1e})"


def ragged_scratch(module):
    offsets, logits = np.array([0, 3, 4, 11, 20], "int32"), normal(20, 4)
    expected = np.concatenate([softmax(logits[start:end], 0) for start, end in pairwise(offsets)])
    return compare(module.module, [logits, offsets], expected)


def dropped_accumulation(module):
    a, b = normal(8, 16), normal(16)
    return compare(module.row_dots, [a, b], a @ b)


def ragged_attention(module):
    """With other sizes than the file's own, as the fix must suit them too."""
    q_ends, k_ends = np.array([0, 2, 2, 7, 8], "int32"), np.array([0, 5, 6, 15, 19], "int32")
    q, k, v = normal(8, 6, 8), normal(19, 2, 8), normal(19, 2, 8)
    rows = []
    for queries, keys in zip(pairwise(q_ends), pairwise(k_ends), strict=True):
        own_k, own_v = (x[slice(*keys)].repeat(3, axis=1) for x in (k, v))
        weights = softmax(np.einsum("qhd,khd->qhk", q[slice(*queries)], own_k) / np.sqrt(8), 2)
        rows.append(np.einsum("qhk,khd->qhd", weights, own_v))
    return compare(module.ragged_attention(6, 2, 8, "float32"), [q, k, v, q_ends, k_ends], np.concatenate(rows))


def mutable_slice_start(module):
    import tilelang

    target = tilelang.tvm.target.Target("cuda -arch=sm_80")
    with target:
        source = tilelang.lower(module.window_copy.__wrapped__(8, 1024, 64, 32), target=target).kernel_source
    return f"lowers to {len(source.splitlines())} lines of CUDA"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = loaded = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(loaded)
        print(globals()[path.stem](loaded))
    except Exception as error:
        print(f"fails: {str(error).strip().splitlines()[-1][-110:]}")
