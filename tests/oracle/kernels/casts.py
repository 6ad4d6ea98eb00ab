"""Conversions between types, written and implied."""

import tilelang.language as T


@T.prim_func
def integers_into_bfloat16(A: T.Tensor((64,), "int32"), Out: T.Tensor((64,), "int32")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[i] = T.cast(T.cast(A[i], "bfloat16"), "float32")


@T.prim_func
def rest_of_tfloat32(A: T.Tensor((32,), "float32"), Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[i] = A[i] - T.cast(T.cast(A[i], T.tfloat32), "float32")


@T.prim_func
def into_bytes(A: T.Tensor((64,), "float32"), E4: T.Tensor((64,), "float8_e4m3fn"), E5: T.Tensor((64,), "float8_e5m2")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            E4[i] = A[i] * 300
            E5[i] = A[i] * 40000


@T.prim_func
def out_of_bytes(A: T.Tensor((128,), "float8_e4m3fn"), Out: T.Tensor((128,), "bfloat16")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_fragment((128,), "float32")
        T.copy(A, tile)
        T.copy(tile, Out)


@T.prim_func
def overflow_of_float16(A: T.Tensor((64,), "float32"), Out: T.Tensor((2, 64), "float16")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[0, i] = A[i] * 50000
            Out[1, i] = A[i] * 1e-6


@T.prim_func
def floats_into_integers(A: T.Tensor((64,), "float16"), Out: T.Tensor((64,), "int8"), Wide: T.Tensor((64,), "int64")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[i] = T.cast(A[i] * T.float16(50), "int8")
            Wide[i] = T.cast(T.cast(A[i], "float32") * 1e12, "int64")


@T.prim_func
def narrowing(A: T.Tensor((64,), "int32"), Signed: T.Tensor((64,), "int8"), Flags: T.Tensor((64,), "bool")):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Signed[i] = A[i]
            Flags[i] = T.cast(A[i] & 256, "bool")


@T.prim_func
def exponent_of_scale(A: T.Tensor((32,), "float32"), Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            bits = T.reinterpret(T.abs(A[i]), "uint32")
            Out[i] = T.reinterpret((bits + 0x7FFFFF) >> 23 << 23, "float32")


@T.prim_func
def unpack_nibbles(
    Packed: T.Tensor((64,), "uint8"), Scale: T.Tensor((4,), "float16"), Out: T.Tensor((128,), "float16")
):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(128):
            Out[i] = (T.cast((Packed[i // 2] >> (i % 2 * 4)) & 15, "float16") - 8) * Scale[i // 32]


@T.prim_func
def bytes_into_integers(
    Bits: T.Tensor((128,), "uint8"), Out: T.Tensor((128,), "int32"), Wide: T.Tensor((128,), "int64")
):
    with T.Kernel(1, threads=128):
        for i in T.Parallel(128):
            Out[i] = T.reinterpret(Bits[i], "float8_e5m2")
            Wide[i] = T.reinterpret(Bits[i], "float8_e5m2")


@T.prim_func
def nan_into_integers(A: T.Tensor((32,), "float64"), Out: T.Tensor((2, 32), "int32"), Wide: T.Tensor((32,), "uint64")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            root = T.sqrt(T.cast(A[i], "float32")) * 100
            Out[0, i] = root
            Out[1, i] = T.sqrt(A[i]) * 100
            Wide[i] = root
