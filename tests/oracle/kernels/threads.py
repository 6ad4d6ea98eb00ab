"""Shuffles, votes, and threads that meet at barriers."""

import tilelang.language as T


@T.prim_func
def shuffles(A: T.Tensor((64,), "int32"), Out: T.Tensor((4, 64), "int32")):
    with T.Kernel(1, threads=64):
        t = T.get_thread_binding()
        own = A[t]
        Out[0, t] = T.shfl_up(own, 35)
        Out[1, t] = T.shfl_down(own, 5, width=16)
        Out[2, t] = T.shfl_xor(own, 9, width=8)
        Out[3, t] = T.shfl_sync(own, t * 5, width=16)


@T.prim_func
def scan_by_shuffles(A: T.Tensor((32,), "float32"), Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        own = T.alloc_var("float32")
        own = A[t]
        for level in T.unroll(5):
            below = T.shfl_up(own, 1 << level)
            if t >= 1 << level:
                own += below
        Out[t] = own


@T.prim_func
def warp_totals(A: T.Tensor((64,), "float16"), Out: T.Tensor((2, 64), "float16")):
    with T.Kernel(1, threads=64):
        t = T.get_thread_binding()
        Out[0, t] = T.warp_reduce_sum(A[t])
        Out[1, t] = T.warp_reduce_max(A[t])


@T.prim_func
def votes(A: T.Tensor((64,), "int32"), Out: T.Tensor((4, 64), "int64")):
    with T.Kernel(1, threads=64):
        t = T.get_thread_binding()
        Out[0, t] = T.ballot(A[t] > 0)
        Out[1, t] = T.any_sync(A[t] > 970)
        Out[2, t] = T.all_sync(A[t] > -970)
        Out[3, t] = T.match_any_sync(A[t] & 3)


@T.prim_func
def votes_of_the_block(A: T.Tensor((96,), "int32"), Out: T.Tensor((2, 96), "int32")):
    with T.Kernel(1, threads=96):
        t = T.get_thread_binding()
        Out[0, t] = T.syncthreads_count(A[t] > 0)
        Out[1, t] = T.syncthreads_and(A[t] > -900)


@T.prim_func
def compaction(A: T.Tensor((32,), "int32"), Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        kept = T.cast(T.ballot(A[t] > 0), "uint32")
        if A[t] > 0:
            Out[T.cast(T.popcount(kept & ((T.uint32(1) << t) - 1)), "int32")] = A[t]


@T.prim_func
def tree_sum(A: T.Tensor((128,), "float32"), Out: T.Tensor((1,), "float32")):
    with T.Kernel(1, threads=128):
        t = T.get_thread_binding()
        slots = T.alloc_shared((128,), "float32")
        slots[t] = A[t]
        for level in T.serial(7):
            T.sync_threads()
            if t < 64 >> level:
                slots[t] += slots[t + (64 >> level)]
        if t == 0:
            Out[0] = slots[0]


@T.prim_func
def barrier_that_tilelang_inserts(A: T.Tensor((8, 8), "int16"), Out: T.Tensor((8, 8), "int16")):
    with T.Kernel(1, threads=(8, 8)):
        x, y = T.get_thread_binding(0), T.get_thread_binding(1)
        tile = T.alloc_shared((8, 8), "int16")
        tile[y, x] = A[y, x]
        Out[y, x] = tile[x, y]


@T.macro
def sum_along_x(A, Out):
    x, y = T.get_thread_binding(0), T.get_thread_binding(1)
    own = T.alloc_local((1,), A.dtype)
    total = T.alloc_local((1,), A.dtype)
    own[0] = A[y, x]
    with T.attr(
        T.comm_reducer(lambda a, b: a + b, [T.cast(0, A.dtype)]), "reduce_scope", T.reinterpret(T.uint64(0), "handle")
    ):
        T.evaluate(T.tvm_thread_allreduce(T.uint32(1), own[0], True, total[0], x, dtype="handle"))
    if x == 0:
        Out[y] = total[0]


@T.prim_func
def allreduce_by_shuffles(A: T.Tensor((8, 96), "float16"), Out: T.Tensor((8,), "float16")):
    with T.Kernel(1, threads=(96, 8)):
        sum_along_x(A, Out)


@T.prim_func
def allreduce_in_shared_memory(A: T.Tensor((8, 40), "float16"), Out: T.Tensor((8,), "float16")):
    with T.Kernel(1, threads=(40, 8)):
        sum_along_x(A, Out)
