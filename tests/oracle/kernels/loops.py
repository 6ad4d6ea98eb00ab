"""Loops of every kind, and a thread's own variables."""

import tilelang.language as T


@T.prim_func
def serial_dot(A: T.Tensor((32, 8), "float32"), B: T.Tensor((8,), "float32"), Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        total = T.alloc_var("float32", 0)
        for j in T.serial(8):
            total += A[t, j] * B[j]
        Out[t] = total


@T.prim_func
def horner_float16(A: T.Tensor((32,), "float16"), Terms: T.Tensor((5,), "float16"), Out: T.Tensor((32,), "float16")):
    with T.Kernel(1, threads=32):
        value = T.alloc_fragment((32,), "float16")
        T.clear(value)
        for i in T.Parallel(32):
            for j in T.unroll(5):
                value[i] = value[i] * A[i] + Terms[j]
        T.copy(value, Out)


@T.prim_func
def first_negative(A: T.Tensor((32, 6), "int8"), Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        Out[t] = -1
        for j in T.serial(5, -1, -1):
            if A[t, j] < 0:
                Out[t] = j
                break


@T.prim_func
def collatz_steps(A: T.Tensor((32,), "uint8"), Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        number = T.alloc_var("int32")
        steps = T.alloc_var("int32", 0)
        number = T.cast(A[t], "int32") + 1
        while number > 1:
            number = T.if_then_else(number % 2 == 0, number // 2, 3 * number + 1)
            steps += 1
        Out[t] = steps


@T.prim_func
def vectors_in_registers(A: T.Tensor((250,), "float16"), Out: T.Tensor((250,), "float16")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        own = T.alloc_local((8,), "float16")
        for v in T.vectorized(8):
            own[v] = A[t * 8 + v]
        for v in T.unroll(8):
            Out[t * 8 + v] = own[7 - v] - own[0]


@T.prim_func
def pipelined_sum(A: T.Tensor((8, 72), "float16"), Out: T.Tensor((8, 16), "float32")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_shared((8, 16), "float16")
        total = T.alloc_fragment((8, 16), "float32")
        T.clear(total)
        for step in T.Pipelined(5, num_stages=3):
            T.copy(A[0, step * 16], tile)
            for i, j in T.Parallel(8, 16):
                total[i, j] += tile[7 - i, j]
        T.copy(total, Out)


@T.prim_func
def pipeline_shorter_than_its_stages(A: T.Tensor((2, 128), "int32"), Out: T.Tensor((2, 64), "int32")):
    with T.Kernel(2, threads=32) as bx:
        tile = T.alloc_shared((64,), "int32")
        for step in T.Pipelined(bx + 1, num_stages=3):
            T.copy(A[bx, step * 64 : step * 64 + 64], tile)
            for i in T.Parallel(64):
                Out[bx, i] += tile[63 - i]


@T.prim_func
def persistent_tiles(Out: T.Tensor((3, 4, 8), "int32")):
    with T.Kernel(5, threads=32) as bx:
        for m, n in T.Persistent([3, 4], 5, bx):
            for i in T.Parallel(8):
                Out[m, n, i] += bx


@T.prim_func
def partial_sums_of_threads(A: T.Tensor((256,), "int32"), Out: T.Tensor((32,), "int32")):
    with T.Kernel(1, threads=32):
        own = T.alloc_var("int32", 0)
        for i in T.Parallel(256):
            own += A[i]
        Out[T.get_thread_binding()] = own


@T.prim_func
def two_launches(A: T.Tensor((64,), "float32"), Out: T.Tensor((64,), "float32")):
    with T.Kernel(2, threads=32) as bx:
        for i in T.Parallel(32):
            A[bx * 32 + i] *= 3
    with T.Kernel(1, threads=64):
        for i in T.Parallel(64):
            Out[i] = A[63 - i]


def range_of_the_author():
    def range(first):
        return [first, first + 2]

    @T.prim_func
    def main(Out: T.Tensor((4,), "int32")):
        with T.Kernel(1, threads=1):
            for i in range(1):
                Out[i] = i

    return main
