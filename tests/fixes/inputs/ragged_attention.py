"""Attention over a batch of sequences of different lengths, with grouped query heads.

It has three faults: two buffers sized by the current sequence, and a dot product that never leaves its loop.
"""

import math

from tvm.script import tir as T


def ragged_attention(query_heads, key_heads, depth, dtype):
    group = query_heads // key_heads
    scale = 1.0 / math.sqrt(depth)

    @T.prim_func
    def attend(
        q_ptr: T.handle, k_ptr: T.handle, v_ptr: T.handle, q_ends_ptr: T.handle, k_ends_ptr: T.handle, out_ptr: T.handle
    ):
        marks = T.int32(is_size_var=True)
        queries = T.int32(is_size_var=True)
        keys = T.int32(is_size_var=True)
        q = T.match_buffer(q_ptr, (queries, query_heads, depth), dtype)
        k = T.match_buffer(k_ptr, (keys, key_heads, depth), dtype)
        v = T.match_buffer(v_ptr, (keys, key_heads, depth), dtype)
        q_ends = T.match_buffer(q_ends_ptr, (marks,), "int32")
        k_ends = T.match_buffer(k_ends_ptr, (marks,), "int32")
        out = T.match_buffer(out_ptr, (queries, query_heads, depth), dtype)

        for seq in T.serial(marks - 1):
            with T.block("sequence"):
                peak = T.alloc_buffer([query_heads], "float32")
                norm = T.alloc_buffer([query_heads], "float32")
                # One row for each key of this sequence.
                scores = T.alloc_buffer([k_ends[seq + 1] - k_ends[seq], query_heads], "float32")
                weights = T.alloc_buffer([k_ends[seq + 1] - k_ends[seq], query_heads], "float32")
                for row in T.serial(q_ends[seq + 1] - q_ends[seq]):
                    for h in T.serial(query_heads):
                        peak[h] = T.min_value("float32")
                        norm[h] = 0.0
                    for t, h in T.grid(k_ends[seq + 1] - k_ends[seq], query_heads):
                        dot = 0.0
                        for d in T.serial(depth):
                            dot += q[q_ends[seq] + row, h, d] * k[k_ends[seq] + t, h // group, d]
                        scores[t, h] = dot * scale
                        peak[h] = T.max(peak[h], scores[t, h])
                    for t, h in T.grid(k_ends[seq + 1] - k_ends[seq], query_heads):
                        weights[t, h] = T.exp(scores[t, h] - peak[h])
                        norm[h] += weights[t, h]
                    for h, d in T.grid(query_heads, depth):
                        out[q_ends[seq] + row, h, d] = 0.0
                        for t in T.serial(k_ends[seq + 1] - k_ends[seq]):
                            out[q_ends[seq] + row, h, d] += weights[t, h] / norm[h] * v[k_ends[seq] + t, h // group, d]

    return attend


kernel = ragged_attention(4, 2, 16, "float32")
