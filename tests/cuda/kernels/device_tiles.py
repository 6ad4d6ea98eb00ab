"""TileLang kernels in which a GPU has more to get wrong than a CPU."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def softmax(rows=3, columns=100):
    @T.prim_func
    def main(A: T.Tensor((rows, columns), "float32"), Out: T.Tensor((rows, columns), "float32")):
        with T.Kernel(rows, threads=32) as row:
            scores = T.alloc_fragment((1, columns), "float32")
            peak = T.alloc_fragment((1,), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.copy(A[row, 0], scores)
            T.reduce_max(scores, peak, dim=1)
            for i, j in T.Parallel(1, columns):
                scores[i, j] = T.exp(scores[i, j] - peak[i])
            T.reduce_sum(scores, total, dim=1)
            for i, j in T.Parallel(1, columns):
                Out[row + i, j] = scores[i, j] / total[i]

    return main


@tilelang.jit(out_idx=[-2, -1])
def one_after_another(length=64):
    """The two tiles are never in use together, and no compiler needs a barrier between them."""

    @T.prim_func
    def main(A: T.Tensor((2, length), "int32"), B: T.Tensor((length,), "int32"), C: T.Tensor((length,), "int32")):
        with T.Kernel(1, threads=32):
            first = T.alloc_shared((length,), "int32")
            second = T.alloc_shared((length,), "int32")
            T.copy(A[0, :], first)
            for i in T.Parallel(length):
                B[i] = first[length - 1 - i]
            T.copy(A[1, :], second)
            for i in T.Parallel(length):
                C[i] = second[length - 1 - i]

    return main


@tilelang.jit(out_idx=[-1])
def kept_through_a_loop():
    """`carried` is last touched early in a turn, and `passing` is first touched after that."""

    @T.prim_func
    def main(A: T.Tensor((3, 32), "int32"), Out: T.Tensor((2, 3, 32), "int32")):
        with T.Kernel(1, threads=32):
            carried = T.alloc_shared((32,), "int32")
            passing = T.alloc_shared((32,), "int32")
            T.fill(carried, 7)
            for step in T.serial(3):
                T.copy(carried, Out[0, step, :])
                T.copy(A[step, :], passing)
                T.copy(passing, Out[1, step, :])

    return main


@tilelang.jit(out_idx=[-1])
def large_tiles(length=20000, blocks=3):
    """Only the ends of its two tiles are touched."""

    @T.prim_func
    def main(A: T.Tensor((blocks, 32), "float32"), Out: T.Tensor((blocks, 32), "float32")):
        with T.Kernel(blocks, threads=32) as block:
            near = T.alloc_shared((length,), "float32")
            far = T.alloc_fragment((length,), "float32")
            for i in T.Parallel(32):
                near[length - 1 - i] = A[block, i]
                far[length - 1 - i] = A[block, i] + 3
            for i in T.Parallel(32):
                Out[block, i] = near[length - 32 + i] + far[length - 1 - i]

    return main


@tilelang.jit(out_idx=[-1])
def square_in_place():
    @T.prim_func
    def main(A: T.Tensor((16, 16), "float32"), Out: T.Tensor((16, 16), "float32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_fragment((16, 16), "float32")
            T.copy(A, tile)
            T.gemm(tile, tile, tile)
            T.copy(tile, Out)

    return main


@tilelang.jit
def narrow_atomics(dtype="float16"):
    """The sums are small whole numbers, so their order does not matter."""

    @T.prim_func
    def main(Bins: T.Tensor((2, 32), "uint8"), Sums: T.Tensor((5,), dtype), Peaks: T.Tensor((5,), dtype)):
        with T.Kernel(2, threads=32) as block:
            own = Bins[block, T.get_thread_binding()]
            T.atomic_add(Sums[own % 5], T.cast(1, dtype))
            T.atomic_max(Peaks[own % 5], T.cast(own // 4, dtype))

    return main


@tilelang.jit(out_idx=[-1])
def wide_shuffles(dtype="float64"):
    @T.prim_func
    def main(A: T.Tensor((64,), dtype), Out: T.Tensor((64,), dtype)):
        with T.Kernel(1, threads=64):
            thread = T.get_thread_binding()
            Out[thread] = T.shfl_xor(A[thread], 7)

    return main


@tilelang.jit(out_idx=[-1])
def relay():
    """Each block waits for the one before it."""

    @T.prim_func
    def main(Ready: T.Tensor((1,), "int32"), Out: T.Tensor((4, 32), "int32")):
        with T.Kernel(4, threads=32) as block:
            thread = T.get_thread_binding()
            while T.atomic_load(Ready[0]) != block:
                pass
            if block == 0:
                Out[0, thread] = thread
            else:
                Out[block, thread] = Out[block - 1, 31 - thread] * 2
            T.sync_threads()
            if thread == 0:
                T.atomic_store(Ready[0], block + 1)

    return main


@tilelang.jit(out_idx=[-1])
def gather_from_tile():
    @T.prim_func
    def main(A: T.Tensor((16,), "float32"), At: T.Tensor((2, 3, 32), "int32"), Out: T.Tensor((2, 3, 32), "float32")):
        with T.Kernel(3, 2, threads=(8, 4)) as (across, down):
            thread = T.get_thread_binding(1) * 8 + T.get_thread_binding(0)
            tile = T.alloc_shared((16,), "float32")
            T.copy(A, tile)
            Out[down, across, thread] = tile[At[down, across, thread]]  # the gather
            T.sync_threads()

    return main
