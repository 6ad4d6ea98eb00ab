"""Integer arithmetic. CUDA C widens the types below 32 bits inside an expression."""

import tilelang.language as T


@T.prim_func
def byte_mean(A: T.Tensor((64,), "uint8"), B: T.Tensor((64,), "uint8"), Out: T.Tensor((64,), "uint8")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[i] = (A[i] + B[i]) >> T.uint8(1)


@T.prim_func
def nibble_by_two_shifts(A: T.Tensor((32,), "int8"), Out: T.Tensor((32,), "int8")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[i] = (A[i] << T.int8(4)) >> T.int8(4)


@T.prim_func
def short_distance(A: T.Tensor((64,), "int16"), B: T.Tensor((64,), "int16"), Out: T.Tensor((64,), "int32")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[i] = T.abs(T.cast(A[i], "int32") - B[i])


@T.prim_func
def divisions(A: T.Tensor((32,), "int32"), B: T.Tensor((32,), "int32"), Out: T.Tensor((4, 32), "int32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            divisor = (B[i] % 19 - 9) | 1
            Out[0, i] = A[i] // divisor
            Out[1, i] = A[i] % divisor
            Out[2, i] = T.truncdiv(A[i], divisor)
            Out[3, i] = T.truncmod(A[i], divisor)


@T.prim_func
def hash_of_words(A: T.Tensor((64,), "uint32"), Out: T.Tensor((64,), "uint32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            mixed = (A[i] ^ (A[i] >> 15)) * T.uint32(0x2C1B3C6D)
            Out[i] = mixed ^ (mixed >> 12)


@T.prim_func
def wide_words(A: T.Tensor((32,), "uint64"), B: T.Tensor((32,), "int64"), Out: T.Tensor((2, 32), "uint64")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = A[i] * T.uint64(6364136223846793005) % T.uint64(1000003)
            Out[1, i] = T.max(A[i], T.cast(B[i], "uint64")) >> 7


@T.prim_func
def bit_counts(A: T.Tensor((32,), "uint32"), Out: T.Tensor((2, 32), "int32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = T.popcount(A[i])
            Out[1, i] = T.clz(A[i] >> i)


@T.prim_func
def byte_dot(A: T.Tensor((32, 4), "int8"), B: T.Tensor((32, 4), "int8"), Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        total = T.alloc_local((1,), "int32")
        total[0] = Out[t]
        T.dp4a(A[t, 0], B[t, 0], total[0])
        Out[t] = total[0]


@T.prim_func
def lets_of_bytes(A: T.Tensor((32,), "uint8"), B: T.Tensor((32,), "uint8"), Out: T.Tensor((3, 32), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        a, b = A[t], B[t]
        kept = A[t] + B[t]
        substituted = a + b
        Out[0, t] = kept >> T.uint8(1)
        Out[1, t] = substituted >> T.uint8(1)
        Out[2, t] = substituted
