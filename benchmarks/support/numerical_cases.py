"""The references of `kernels/numerical_*.py`, and the faults that are planted in them as edits of their text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Fault(NamedTuple):
    kind: str  # `term`, `step`, `scale` or `mask`.
    old: str
    new: str


class Case(NamedTuple):
    file: str
    kernel: str
    reference: Callable[..., np.ndarray]  # It is given float32 arrays in place of 16-bit ones.
    faults: list[Fault]


CASES: list[Case] = []


def case(file: str, *faults: tuple[str, str, str]) -> Callable[[Callable[..., np.ndarray]], None]:
    """Makes a function the reference of the kernel that has its name."""
    return lambda function: CASES.append(Case(file, function.__name__, function, [Fault(*each) for each in faults]))


def normalized(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


TILES, TIR = "numerical_kernels.py", "numerical_tir.py"


@case(
    TILES,
    ("step", "K // 32,", "K // 32 - 1,"),
    ("term", "T.gemm(a, b, c)", "if k == 77:\n                    T.clear(a[:, 5:6])\n                T.gemm(a, b, c)"),
)
def gemm(A, B):
    return A @ B


@case(TILES, ("term", "T.ceildiv(K, 64)", "K // 64"), ("scale", "0.125", "0.126"))
def down_projection(A, W):
    return A @ W.T / 8


@case(
    TILES,
    ("step", "K // splits // 32,", "K // splits // 32 - 1,"),
    ("step", "N // 64, splits,", "N // 64, splits - 1,"),
)
def split_k(A, B):
    return A @ B


@case(TILES, ("term", "T.serial(K)", "T.serial(K - 1)"), ("term", " + bias[row]", ""))
def gemv(W, x, bias):
    return W @ x + bias


@case(
    TILES,
    ("term", "T.serial(K)", "T.serial(K - 1)"),
    ("scale", "k // 128]", "T.min(k // 128, K // 128 - 2)]"),
    ("mask", "& 15", "& T.if_then_else(k % 8 == 6, 7, 15)"),
)
def int4_gemv(W, scales, x):
    weights = (W[:, :, None] >> 4 * np.arange(8, dtype="int32") & 15).reshape(len(W), -1) - 8
    return weights.astype("float32") * scales.repeat(128, 1) @ x


@case(
    TILES,
    ("term", "T.reduce_sum(", "squares[N - 1] = 0\n            T.reduce_sum("),
    ("scale", "total[0] / N", "total[0] / (N - 1)"),
    ("scale", "T.rsqrt(total[0] / N + 1e-6)", "(1 / (total[0] / N + 1e-6))"),
)
def rms_norm(X, gain):
    return X / np.sqrt((X * X).mean(1, keepdims=True) + 1e-6) * gain


@case(TILES, ("term", "x[j] -= total[0] / N", "x[j] -= 0"), ("scale", "spread[0] / N", "spread[0] / (N - 1)"))
def layer_norm(X, gain, bias):
    return (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5) * gain + bias


@case(
    TILES,
    ("step", "T.ceildiv(N, 1024)", "N // 1024"),
    ("mask", "j < N,", "j < N + 1024,"),
    ("term", "j < N,", "j < N - 1,"),
)
def softmax(X):
    return normalized(X)


@case(
    TILES,
    ("mask", "<= bx * 64 + i,", "<= bx * 64 + i + T.if_then_else(bx == S // 64 - 1, 1, 0),"),
    ("step", "T.Pipelined(bx + 1,", "T.Pipelined(T.min(bx + 1, S // 64 - 1),"),
    ("scale", "out[i, d] *= decay[i]", "out[i, d] *= 1"),
    ("scale", "D**-0.5", "(D - 1) ** -0.5"),
)
def causal_attention(Q, K, V):
    scores = Q @ K.swapaxes(1, 2) / np.float32(Q.shape[2] ** 0.5)
    return normalized(np.where(np.tri(Q.shape[1], dtype=bool), scores, -np.inf)) @ V


@case(
    TILES, ("term", "T.ceildiv(S, 64)", "S // 64"), ("mask", "j < S,", "j < S + 64,"), ("scale", "D**-0.5", "D**-0.501")
)
def decoding(Q, K, V):
    return normalized(Q @ K.T / np.float32(Q.shape[1] ** 0.5)) @ V


@case(
    TILES,
    ("mask", "behind < window", "behind <= window"),
    ("step", "D // 32", "D // 32 - 1"),
    ("scale", " * D**-0.5", ""),
)
def window_scores(Q, K):
    behind = np.subtract(*np.indices((len(Q), len(K))))
    return np.where((behind >= 0) & (behind < 128), Q @ K.T / np.float32(128**0.5), np.float32(-30000))


@case(TILES, ("scale", "T.exp(-gate", "T.exp2(-gate"), ("scale", "* up[m, j]", "* up[m, j] * 1.02"))
def swiglu(gate, up):
    return gate / (1 + np.exp(-gate)) * up


@case(TILES, ("term", "T.serial(M)", "T.serial(M - 1)"), ("step", "T.serial(M)", "T.serial(M - 64)"))
def bias_gradient(dY):
    return dY.sum(0)


@case(TILES, ("term", "T.reduce_sum(", "squares[0] = 0\n            T.reduce_sum("), ("scale", "/ N", "/ (N - 1)"))
def squared_error(X, target):
    return ((X - target) ** 2).mean(1)


@case(
    TILES,
    ("term", "+= X[m, j]", "+= T.if_then_else(j == N - 1, 0, X[m, j])"),
    ("step", "T.serial(N)", "T.serial(N - 1)"),
)
def running_total(X):
    return X.cumsum(1)


@case(TILES, ("term", "T.grid(3, 3, C)", "T.grid(3, 3, C - 1)"), ("mask", "x + s <= H", "x + s < H"))
def convolution(X, W):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(X, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
    return np.einsum("yxcrs,rscf->yxf", windows, W, optimize=True)


@case(
    TILES,
    ("step", "T.ceildiv(V, 2048)", "V // 2048"),
    ("mask", "j < V,", "j < V + 2048,"),
    ("term", "j < V,", "j < V - 1,"),
)
def cross_entropy(logits, labels):
    return np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels]


@case(TILES, ("step", "K // 64", "K // 64 - 1"), ("scale", "T.sigmoid(gate[i, j])", "T.sigmoid(1.702 * gate[i, j])"))
def gated_projection(X, G, U):
    gate = X @ G.T
    return gate * (1 + np.tanh(gate / 2)) / 2 * (X @ U.T)


@case(
    TILES,
    ("term", "T.reduce_sum(", "terms[1, N - 1] = 0\n            T.reduce_sum("),
    ("term", " - X[m, j] * sums[1] / sums[0]", ""),
    ("scale", "sums[0] / N", "sums[0] / (N - 1)"),
)
def norm_backward(X, dY):
    squares = (X * X).mean(1, keepdims=True)
    return (dY - X * (X * dY).mean(1, keepdims=True) / squares) / np.sqrt(squares)


@case(
    TILES,
    ("mask", "j <= i,", "j < i + T.if_then_else(chunk == S // 64 - 1, 0, 1),"),
    ("step", "T.gemm(k, v, state,", "if chunk < S // 64 - 2:\n                    T.gemm(k, v, state,"),
)
def linear_attention(Q, K, V):
    return np.tril(Q @ K.T) @ V / 8


@case(TILES, ("scale", "+ 5)", "+ 5.01)"), ("term", "+ X[t, d]", "+ T.if_then_else(t == S - 1, 0, X[t, d])"))
def selective_scan(gate, X):
    decay, out = 1 / (1 + np.exp(-gate - 5)), X.copy()
    for t in range(1, len(X)):
        out[t] += out[t - 1] * decay[t]
    return out


@case(TILES, ("step", "N // 32", "N // 32 - 1"), ("step", "T.unroll(5)", "T.unroll(4)"))
def shuffled_dot(A, B):
    return (A * B).sum(1)


@case(
    TILES, ("term", "T.serial(experts)", "T.serial(experts - 1)"), ("mask", "> 0:", "> 0.02:"), ("scale", "2.5", "2.52")
)
def expert_sum(X, routing):
    return np.einsum("men,me->mn", X, np.maximum(routing, 0)) * 2.5


@case(
    TILES,
    ("step", "N // 16384,", "N // 16384 - 1,"),
    ("term", "T.reduce_sum(", "if bx == 0:\n                squares[0] = 0\n            T.reduce_sum("),
)
def gradient_norm(G):
    return (G * G).sum(keepdims=True)


@case(TIR, ("term", "T.grid(B, M, M, K)", "T.grid(B, M, M, K - 1)"), ("scale", "1 / 64", "1 / 63.9"))
def batched_product(X, W):
    return X @ W.swapaxes(1, 2) / 64


@case(
    TIR,
    ("term", "T.grid(C, pixels)", "T.grid(C, pixels - 1)"),
    ("step", "T.grid(C, pixels)", "T.grid(C - 1, pixels)"),
    ("term", " - mean * mean", ""),
)
def group_norm(X):
    return (X - X.mean((1, 2), keepdims=True)) / np.sqrt(X.var((1, 2), keepdims=True) + 1e-5)


UNSEEN = "numerical_unseen.py"


@case(
    UNSEEN,
    ("term", "for m in T.serial(M)", "for m in T.serial(M - 1)"),
    ("term", "for n in T.serial(M)", "for n in T.serial(M - 1)"),
    ("scale", "spread / M", "spread / (M - 1)"),
)
def batch_norm(X):
    return (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-5)


@case(
    UNSEEN,
    ("step", "K // 64", "K // 64 - 1"),
    ("term", "* x[i, j]", "* T.if_then_else(k * 64 + j < K - 1, x[i, j], 0)"),
    ("scale", "total[i] / K", "total[i] / (K - 1)"),
)
def norm_then_project(X, W):
    return X / np.sqrt((X * X).mean(1, keepdims=True)) @ W


@case(UNSEEN, ("term", "T.serial(N)", "T.serial(N - 1)"), ("scale", "sums[1] * sums[2]", "sums[1] * sums[1]"))
def cosine_similarity(A, B):
    return (A * B).sum(1) / np.linalg.norm(A, axis=1) / np.linalg.norm(B, axis=1)


@case(
    UNSEEN,
    ("term", "T.reduce_sum(", "terms[N - 1] = 0\n            T.reduce_sum("),
    ("term", "dP[m, j] - total", "-total"),
)
def softmax_backward(P, dP):
    return P * (dP - (P * dP).sum(1, keepdims=True))


@case(UNSEEN, ("step", "T.serial(width)", "T.serial(width - 1)"), ("mask", ">= 0", "> 0"))
def short_convolution(X, W):
    total = sum(np.pad(X, [(back, 0), (0, 0)])[: len(X)] * W[back] for back in range(len(W)))
    return total / (1 + np.exp(-total))


@case(
    UNSEEN,
    ("mask", "if keep[b, s]:", "if keep[b, s] or s == S - 1:"),
    ("scale", "total / count", "total / (count + 1)"),
    ("step", "T.serial(S)", "T.serial(S - 8)"),
)
def masked_mean(X, keep):
    return (X * keep[:, :, None]).sum(1) / keep.sum(1, keepdims=True).astype(X.dtype)


CHOICES = "numerical_choices.py"


@case(
    CHOICES,
    ("step", "T.serial(N)", "T.serial(N // 2)"),
    ("term", "T.serial(N)", "T.serial(N - 1)"),
    ("mask", "X[m, j])", "T.if_then_else(j % 8 == 3, peak, X[m, j]))"),
    ("mask", '-T.infinity("float32")', "0"),
)
def row_maximum(X):
    return X.max(1)


@case(CHOICES, ("step", "M // 128", "M // 128 - 1"), ("step", "X[k * 128, 0]", "X[k // 2 * 256, 0]"))
def column_minimum(X):
    return X.min(0)


@case(CHOICES, ("step", "T.Kernel(M,", "T.Kernel(M - 1,"), ("scale", "T.reduce_absmax", "T.reduce_max"))
def tensor_absmax(X):
    return np.abs(X).max()


@case(
    CHOICES,
    ("step", "j in T.serial(N)", "j in T.serial(N - 1024)"),
    ("term", "j in T.serial(N)", "j in T.serial(1, N)"),
    ("scale", "T.abs(X[m, j])", "X[m, j]"),
)
def absmax_scaling(X):
    return X / np.abs(X).max(1, keepdims=True) * 448


@case(CHOICES, ("step", "T.serial(V)", "T.serial(V // 1024 * 1024)"), ("term", "T.serial(V)", "T.serial(V - 1)"))
def greedy_token(logits):
    return logits.argmax(1)


@case(CHOICES, ("step", "T.serial(N)", "T.serial(N // 2)"), ("term", "T.serial(N)", "T.serial(N - 1)"))
def any_above(X):
    return (X > 0.5).any(1)


@case(CHOICES, ("term", "T.serial(N)", "T.serial(1, N)"), ("scale", "Y[m] = 1", "Y[m] = 0"))
def all_positive(X):
    return (X > 0).all(1)


@case(CHOICES, ("step", "T.serial(N)", "T.serial(N // 2)"), ("term", "T.serial(N)", "T.serial(N - 1)"))
def clipped_energy(X):
    return np.minimum((X * X).sum(1), 6)
