"""Atomic operations whose results do not depend on their order, and how TileLang guards them."""

import tilelang.language as T


@T.prim_func
def least_of_ragged(A: T.Tensor((50,), "uint32"), Out: T.Tensor((1,), "uint32")):
    with T.Kernel(2, threads=32) as bx:
        for i in T.Parallel(32):
            T.atomic_min(Out[0], A[bx * 32 + i])


@T.prim_func
def histogram_of_ragged(A: T.Tensor((50,), "int32"), Out: T.Tensor((8,), "int32")):
    with T.Kernel(2, threads=32) as bx:
        bins = T.alloc_shared((8,), "int32")
        T.clear(bins)
        for i in T.Parallel(32):
            T.atomic_add(bins[A[bx * 32 + i] % 8], 1)
        T.sync_threads()
        T.atomic_add(Out, bins)


@T.prim_func
def load_in_the_arm_not_taken(A: T.Tensor((50,), "int32"), Out: T.Tensor((1,), "int32")):
    with T.Kernel(2, threads=32) as bx:
        for i in T.Parallel(32):
            T.atomic_add(Out[0], T.if_then_else(bx * 32 + i < 50, A[bx * 32 + i], 5))


@T.prim_func
def load_before_the_atomic(A: T.Tensor((50,), "int32"), Out: T.Tensor((1,), "int32")):
    with T.Kernel(2, threads=32) as bx:
        for i in T.Parallel(32):
            value = A[bx * 32 + i]
            T.atomic_add(Out[0], value + 1)


@T.prim_func
def previous_values(A: T.Tensor((20,), "int32"), Out: T.Tensor((28,), "int32"), Old: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        Old[t] = T.atomic_max(Out[t], A[t] + 1, return_prev=True)


@T.prim_func
def stores_and_loads(A: T.Tensor((20,), "int32"), Out: T.Tensor((32,), "int32"), Seen: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        T.atomic_store(Out[t], A[t] + 1)
        Seen[t] = T.atomic_load(A[t]) + 1


@T.prim_func
def pairs_of_ragged(A: T.Tensor((40,), "float16"), Out: T.Tensor((64,), "float16")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        T.atomic_addx2(Out[t * 2], A[t * 2])


@T.prim_func
def tile_into_another_type(A: T.Tensor((8, 16), "float32"), Out: T.Tensor((6, 16), "bfloat16")):
    with T.Kernel(1, threads=32) as bx:
        tile = T.alloc_fragment((8, 16), "float32")
        T.copy(A, tile)
        for i, j in T.Parallel(8, 16):
            T.atomic_add(Out[bx * 8 + i, j], tile[i, j])


@T.prim_func
def greatest_float(A: T.Tensor((64,), "float32"), Out: T.Tensor((4,), "float32")):
    with T.Kernel(1, threads=64):
        t = T.get_thread_binding()
        T.atomic_max(Out[t % 4], A[t])


@T.prim_func
def through_cuda(A: T.Tensor((20,), "int32"), Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        T.call_extern("handle", "atomicAdd", T.address_of(Out[t]), A[t] + 1)
        T.call_extern("void", "__threadfence")
        T.call_extern("void", "__syncwarp")
