"""Causal attention, `softmax(Q @ K.T / sqrt(width)) @ V` for each head, that never holds all the scores."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def attention(heads=2, length=80, width=32, tile=32):
    shape = (heads, length, width)
    scale = width**-0.5

    @T.prim_func
    def main(
        Q: T.Tensor(shape, "float16"),
        K: T.Tensor(shape, "float16"),
        V: T.Tensor(shape, "float16"),
        Out: T.Tensor(shape, "float16"),
    ):
        with T.Kernel(T.ceildiv(length, tile), heads, threads=64) as (band, head):
            queries = T.alloc_shared((tile, width), "float16")
            keys = T.alloc_shared((tile, width), "float16")
            values = T.alloc_shared((tile, width), "float16")
            scores = T.alloc_fragment((tile, tile), "float32")
            weights = T.alloc_fragment((tile, tile), "float16")
            mixed = T.alloc_fragment((tile, width), "float32")
            peak = T.alloc_fragment((tile,), "float32")
            fading = T.alloc_fragment((tile,), "float32")
            mass = T.alloc_fragment((tile,), "float32")

            T.copy(Q[head, band * tile : (band + 1) * tile, :], queries)
            T.clear(mixed)
            T.clear(mass)
            T.fill(peak, -T.infinity("float32"))
            for step in T.Pipelined(band + 1, num_stages=1):
                T.copy(K[head, step * tile : (step + 1) * tile, :], keys)
                T.copy(V[head, step * tile : (step + 1) * tile, :], values)
                T.gemm(queries, keys, scores, transpose_B=True, clear_accum=True, policy=T.GemmWarpPolicy.FullRow)
                for i, j in T.Parallel(tile, tile):
                    is_seen = step * tile + j <= band * tile + i
                    scores[i, j] = T.if_then_else(is_seen, scores[i, j] * scale, -T.infinity("float32"))
                T.copy(peak, fading)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(tile):
                    fading[i] = T.exp(fading[i] - peak[i])
                    mass[i] *= fading[i]
                for i, j in T.Parallel(tile, tile):
                    scores[i, j] = T.exp(scores[i, j] - peak[i])
                T.reduce_sum(scores, mass, dim=1, clear=False)
                for i, j in T.Parallel(tile, width):
                    mixed[i, j] *= fading[i]
                T.copy(scores, weights)
                T.gemm(weights, values, mixed, policy=T.GemmWarpPolicy.FullRow)
            for i, j in T.Parallel(tile, width):
                mixed[i, j] /= mass[i]
            T.copy(mixed, Out[head, band * tile : (band + 1) * tile, :])

    return main
