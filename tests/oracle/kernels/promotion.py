"""C's rules for integers, which hold for scalars and not for the lanes of a vectorized loop."""

import tilelang.language as T


@T.prim_func
def promoted_operands(A: T.Tensor((32,), "int8"), B: T.Tensor((32,), "int8"), Out: T.Tensor((8, 32), "int32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = A[i] * B[i]
            Out[1, i] = T.abs(A[i] * B[i])
            Out[2, i] = T.max(A[i] * B[i], A[i])
            Out[3, i] = A[i] * B[i] // T.int8(3)
            Out[4, i] = A[i] * B[i] // (B[i] | T.int8(1))
            Out[5, i] = T.if_then_else(A[i] > B[i], A[i] * B[i], A[i])
            Out[6, i] = T.pow(A[i], 3)
            stored = A[i] * B[i]
            Out[7, i] = stored


@T.prim_func
def square(Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        base = T.alloc_var("int32", 4097)
        Out[T.get_thread_binding()] = T.pow(base, 2)


@T.prim_func
def long_shifts(A: T.Tensor((32,), "uint32"), Counts: T.Tensor((32,), "uint8"), Out: T.Tensor((3, 32), "int64")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            count = T.cast(Counts[i], "uint32")
            Out[0, i] = A[i] << count
            Out[1, i] = T.cast(A[i], "int32") >> T.cast(count, "int32")
            Out[2, i] = T.cast(A[i], "int64") << T.cast(count, "int64")


@T.prim_func
def floats_into_bytes(A: T.Tensor((32,), "float32"), Out: T.Tensor((2, 32), "int32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = T.cast(A[i] * 300.0, "uint8")
            Out[1, i] = T.cast(A[i] * 300.0, "int8")


@T.prim_func
def lanes_keep_their_width(
    A: T.Tensor((128,), "uint8"), B: T.Tensor((128,), "uint8"), Out: T.Tensor((2, 128), "uint8")
):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(128):
            Out[0, i] = (A[i] + B[i]) >> T.uint8(1)
        first = T.get_thread_binding() * 4
        for lane in T.vectorized(4):
            Out[1, first + lane] = T.min(A[first + lane] + B[first + lane], T.uint8(200))
