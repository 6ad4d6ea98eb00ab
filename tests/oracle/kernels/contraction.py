"""Which multiplications nvcc and TileLang fuse with an addition. Each sum cancels, so that one rounding shows."""

import tilelang.language as T


@T.prim_func
def signs(A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = A[i] * B[i] + T.ieee_mul(-A[i], B[i])
            Out[1, i] = A[i] * A[i] - T.ieee_mul(A[i], A[i])
            Out[2, i] = A[i] * -0.3 + T.ieee_mul(A[i], 0.3)
            Out[3, i] = T.ieee_mul(A[i], -0.7) - A[i] * -0.7
            Out[4, i] = (1.0 / B[i]) * B[i] - 1.0
            Out[5, i] = -0.1 * B[i] * B[i] + T.ieee_mul(T.ieee_mul(0.1, B[i]), B[i])


@T.prim_func
def other_uses(A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            stored = A[i] * B[i]
            Out[0, i] = stored
            Out[1, i] = stored + T.ieee_mul(-A[i], B[i])
            added = A[i] * A[i]
            Out[2, i] = added + T.ieee_mul(-A[i], A[i])
            Out[3, i] = added + B[i]


@T.prim_func
def through_fragments(A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        scaled = T.alloc_fragment((32,), "float32")
        copied = T.alloc_fragment((32,), "float32")
        staged = T.alloc_shared((32,), "float32")
        T.copy(A, scaled)
        for i in T.Parallel(32):
            scaled[i] *= B[i]
            staged[i] = A[i] * A[i]
        T.copy(scaled, copied)
        for i in T.Parallel(32):
            Out[0, i] = copied[i] + T.ieee_mul(-A[i], B[i])
            Out[1, i] = staged[i] + T.ieee_mul(-A[i], A[i])


@T.prim_func
def one_register_is_no_product(
    A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")
):
    with T.Kernel(1, threads=32):
        i = T.get_thread_binding()
        pair = T.alloc_local((2,), "float32")
        pair[0] = A[i]
        pair[1] = A[i] * B[i]
        for k in T.unroll(2):
            Out[k, i] = pair[k] + T.ieee_mul(-A[i], B[i])


@T.prim_func
def earlier_product_is_fused(
    A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")
):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            first = A[i] * B[i]
            second = (1.0 / T.ieee_frcp(-A[i])) * B[i]
            Out[0, i] = second + first


@T.prim_func
def forbidden(A: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[0, i] = T.ieee_add(A[i] * A[i], T.ieee_mul(-A[i], A[i])) + A[i]
            Out[1, i] = T.ieee_add(T.ieee_mul(A[i], 0.3), T.ieee_mul(A[i], -0.3))


@T.prim_func
def directed_rounding(A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            a, b = A[i], B[i]
            Out[0, i] = T.ieee_add(a, b * 1e-30, "ru") - T.ieee_add(a, b * 1e-30, "rd")
            Out[1, i] = T.ieee_sub(a, b, "rz") - T.ieee_sub(a, b, "ru")
            Out[2, i] = T.ieee_mul(a, b, "rz") - T.ieee_mul(a, b, "rd")
            Out[3, i] = T.ieee_fdiv(a, b, "ru") - T.ieee_fdiv(a, b)
            Out[4, i] = T.ieee_fmaf(a, b, a, "rd") - T.ieee_fmaf(a, b, a)
            Out[5, i] = T.ieee_fsqrt(T.abs(a), "ru") - T.ieee_fsqrt(T.abs(a), "rz")
            Out[6, i] = T.ieee_frcp(a, "rz") - T.ieee_frcp(a)


@T.prim_func
def simplified_first(A: T.Tensor((32,), "float32"), B: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            a, nan = A[i], T.sqrt(-1.0 - T.abs(B[i]))
            shifted = a + 12582912.0
            Out[0, i] = shifted - 12582912.0
            Out[1, i] = nan * 0.0 + a
            Out[2, i] = T.if_then_else(nan != nan, 1.0, a)
            Out[3, i] = T.if_then_else(not (nan < a), 1.0, a)
            Out[4, i] = B[i] - (B[i] + a * 1e-6)


@T.prim_func
def last_bits_of_functions(A: T.Tensor((32,), "float32"), Out: T.Tensor((8, 32), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            a = A[i]
            Out[0, i] = T.exp(a * 1e-3) - 1.0
            Out[1, i] = T.tanh(T.abs(a) + 2.0) - 1.0
            Out[2, i] = T.rsqrt(T.abs(a) * 1e-3 + 1.0) - 1.0
            Out[3, i] = T.__exp(T.abs(a) + 60.0)


@T.prim_func
def epilogue_is_packed(A: T.Tensor((16, 16), "float16"), Out: T.Tensor((16, 16), "float16")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_shared((16, 16), "float16")
        total = T.alloc_fragment((16, 16), "float16")
        T.copy(A, tile)
        T.gemm(tile, tile, total, clear_accum=True)
        for i, j in T.Parallel(16, 16):
            Out[i, j] = total[i, j] * T.float16(0.3) + total[i, j] * T.float16(-0.3)


@T.prim_func
def guard_splits_a_vector(A: T.Tensor((250,), "float16"), Out: T.Tensor((250,), "float16")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(256):
            Out[i] = A[i] * T.float16(0.3) + A[i] * T.float16(-0.3) + A[i] * T.float16(0.001)


@T.prim_func
def digits_of_a_half_literal(A: T.Tensor((32,), "float32"), Out: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            Out[i] = A[i] * T.float16(1.44269504)


@T.prim_func
def fragments_in_loops_rank_as_loads(A: T.Tensor((2, 256), "float32"), Out: T.Tensor((256,), "float32")):
    with T.Kernel(1, threads=32):
        first = T.alloc_fragment((256,), "float32")
        second = T.alloc_fragment((256,), "float32")
        T.copy(A[0, :], first)
        T.copy(A[1, :], second)
        for i in T.Parallel(256):
            Out[i] = second[i] * 0.7 + first[i] * 0.7
