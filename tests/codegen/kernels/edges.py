"""Kernels whose indices and sizes come from the caller, who may give any."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-2, -1])
def safe_values():
    @T.prim_func
    def main(A: T.Tensor((5,), "float32"), Copied: T.Tensor((8,), "float32"), Loaded: T.Tensor((8,), "float32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((8,), "float32")
            T.annotate_safe_value({A: -7})
            T.copy(A[0:8], tile)
            T.copy(tile, Copied)
            for i in T.Parallel(8):
                Loaded[i] = A[i - 1]

    return main


@tilelang.jit(out_idx=[-1])
def window():
    @T.prim_func
    def main(A: T.Tensor((16,), "int32"), Start: T.Tensor((1,), "int64"), Out: T.Tensor((4,), "int32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((4,), "int32")
            T.copy(A[Start[0] : Start[0] + 4], tile)
            T.copy(tile, Out)

    return main


@tilelang.jit
def persistent_box():
    @T.prim_func
    def main(Out: T.Tensor((2, 2, 2), "int32"), depth: T.int32, rows: T.int32):
        with T.Kernel(2, threads=1) as block:
            for i, j, k in T.Persistent([depth, rows, 2], 2, block):
                Out[i, j, k] = 1

    return main


@tilelang.jit
def gone_before_the_barrier():
    @T.prim_func
    def main(A: T.Tensor((2, 64), "int32")):
        with T.Kernel(2, threads=64) as block:
            thread = T.get_thread_binding()
            if thread >= 32:
                T.thread_return()
            T.sync_grid()
            A[block, thread] = 1

    return main


@tilelang.jit(out_idx=[-1])
def longer_than_its_fragment():
    @T.prim_func
    def main(A: T.Tensor((64,), "int32"), Out: T.Tensor((2, 64), "int32")):
        with T.Kernel(1, threads=32):
            head = T.alloc_fragment((32,), "int32")
            T.fill(head, 100)
            for i in T.Parallel(64):
                if i < 32:
                    Out[0, i] = head[i]
                else:
                    Out[0, i] = A[i]
            for i in T.Parallel(64):
                Out[1, i] = T.if_then_else(i < 32, head[i], A[i])

    return main


@tilelang.jit(out_idx=[-1])
def transposed_over_the_edge():
    @T.prim_func
    def main(A: T.Tensor((6, 8), "int32"), Out: T.Tensor((8, 8), "int32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((8, 8), "int32")
            T.transpose(A[0:8, 0:8], tile)
            T.copy(tile, Out)

    return main


@tilelang.jit(out_idx=[-1])
def eleven_axes():
    @T.prim_func
    def main(Out: T.Tensor((2,) * 11, "int32")):
        with T.Kernel(1):
            T.fill(Out, 3)

    return main
