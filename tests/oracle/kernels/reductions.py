"""Reductions, scans and reducers. A sum is made in the type and the order of the GPU's."""

import tilelang.language as T


@T.prim_func
def row_sums_float32(A: T.Tensor((4, 64), "float32"), Out: T.Tensor((4,), "float32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((4, 64), "float32")
        out = T.alloc_fragment((4,), "float32")
        T.copy(A, a)
        T.reduce_sum(a, out, dim=1)
        T.copy(out, Out)


@T.prim_func
def row_sums_across_warps(A: T.Tensor((2, 256), "float32"), Out: T.Tensor((2,), "float32")):
    with T.Kernel(1, threads=128):
        a = T.alloc_fragment((2, 256), "float32")
        out = T.alloc_fragment((2,), "float32")
        T.copy(A, a)
        T.reduce_sum(a, out, dim=1)
        T.copy(out, Out)


@T.prim_func
def row_sums_float16(A: T.Tensor((4, 128), "float16"), Out: T.Tensor((4,), "float16")):
    with T.Kernel(1, threads=64):
        a = T.alloc_fragment((4, 128), "float16")
        out = T.alloc_fragment((4,), "float16")
        T.copy(A, a)
        T.reduce_sum(a, out, dim=1)
        T.copy(out, Out)


@T.prim_func
def column_sums_bfloat16(A: T.Tensor((16, 32), "bfloat16"), Out: T.Tensor((32,), "bfloat16")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((16, 32), "bfloat16")
        out = T.alloc_fragment((32,), "bfloat16")
        T.copy(A, a)
        T.reduce_sum(a, out, dim=0)
        T.copy(out, Out)


@T.prim_func
def sums_of_shared(A: T.Tensor((8, 32), "float32"), Out: T.Tensor((8,), "float32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((8, 32), "float32")
        out = T.alloc_fragment((8,), "float32")
        T.copy(A, a)
        T.reduce_abssum(a, out, dim=1)
        T.copy(out, Out)


@T.prim_func
def largest_magnitudes(A: T.Tensor((8, 32), "bfloat16"), Out: T.Tensor((8,), "bfloat16")):
    with T.Kernel(1, threads=64):
        a = T.alloc_fragment((8, 32), "bfloat16")
        out = T.alloc_fragment((8,), "bfloat16")
        T.copy(A, a)
        T.reduce_absmax(a, out, dim=1)
        T.copy(out, Out)


@T.prim_func
def least_integers(A: T.Tensor((8, 16), "int32"), Out: T.Tensor((16,), "int32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((8, 16), "int32")
        out = T.alloc_fragment((16,), "int32")
        T.copy(A, a)
        T.reduce_min(a, out, dim=0)
        T.copy(out, Out)


@T.prim_func
def parities(A: T.Tensor((4, 32), "uint32"), Out: T.Tensor((4,), "uint32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((4, 32), "uint32")
        out = T.alloc_fragment((4,), "uint32")
        T.copy(A, a)
        T.reduce_bitxor(a, out, dim=1)
        T.copy(out, Out)


@T.prim_func
def running_sum_float32(A: T.Tensor((100,), "float32"), Out: T.Tensor((100,), "float32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((100,), "float32")
        T.copy(A, a)
        T.cumsum(a, a)
        T.copy(a, Out)


@T.prim_func
def running_sum_float16(A: T.Tensor((4, 64), "float16"), Out: T.Tensor((4, 64), "float16")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((4, 64), "float16")
        T.copy(A, a)
        T.cumsum(a, a, dim=1)
        T.copy(a, Out)


@T.prim_func
def running_sum_up_columns(A: T.Tensor((40, 4), "float32"), Out: T.Tensor((40, 4), "float32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((40, 4), "float32")
        T.copy(A, a)
        T.cumsum(a, a, dim=0, reverse=True)
        T.copy(a, Out)


@T.prim_func
def running_maximum(A: T.Tensor((64,), "int32"), Out: T.Tensor((64,), "int32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_shared((64,), "int32")
        T.copy(A, a)
        T.cummax(a, a)
        T.copy(a, Out)


@T.prim_func
def added_to_earlier_sums(A: T.Tensor((8, 32), "float32"), Out: T.Tensor((8,), "float32")):
    with T.Kernel(1, threads=32):
        a = T.alloc_fragment((8, 32), "float32")
        out = T.alloc_fragment((8,), "float32")
        T.copy(A, a)
        T.copy(Out, out)
        T.reduce_sum(a, out, dim=1, clear=False)
        T.copy(out, Out)


@T.prim_func
def reducer_of_products(A: T.Tensor((4, 64), "float32"), X: T.Tensor((64,), "float32"), Out: T.Tensor((4,), "float32")):
    with T.Kernel(1, threads=64):
        total = T.alloc_reducer((4,), "float32", op="sum")
        out = T.alloc_fragment((4,), "float32")
        T.reducer_init(total, 2.0)
        for i, j in T.Parallel(4, 64):
            T.reducer_update(total[i], A[i, j] * X[j])
        T.finalize_reducer(total, out)
        T.copy(out, Out)


@T.prim_func
def replicated_reducer(A: T.Tensor((4, 64), "float16"), Out: T.Tensor((4,), "float16")):
    with T.Kernel(1, threads=32):
        top = T.alloc_reducer((4,), "float16", op="max", replication="all")
        T.fill(top, T.min_value("float16"))
        for i, j in T.Parallel(4, 64):
            top[i] = T.max(top[i], A[i, j])
        T.finalize_reducer(top)
        T.copy(top, Out)
