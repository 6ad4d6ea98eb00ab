"""An ignored fault hides no other of the same rule on the same buffer or name."""

import tilelang.language as T


@T.prim_func
def sums(A: T.Tensor((1024,), "float32"), B: T.Tensor((1024,), "float32"), C: T.Tensor((2,), "float32")):
    with T.Kernel(8, threads=128) as bx:
        C[0] += A[bx]  # minitir: ignore[race]
        C[1] += B[bx]  # expect: race


@T.prim_func
def totals(A: T.Tensor((1024,), "float32"), B: T.Tensor((1024,), "float32")):
    with T.Kernel(8, threads=128) as bx:
        tx = T.get_thread_binding()
        t = A[0]
        for k in range(4):
            t = t + A[k]  # minitir: ignore[lost-update]
        B[bx * 128 + tx] = t
        for k in range(4):
            t = t * A[k]  # expect: lost-update
        B[bx * 128 + tx] = t


@T.prim_func
def divisors(A: T.Tensor((1024,), "float32"), B: T.Tensor((1024,), "float32")):
    with T.Kernel(8, threads=128) as bx:
        tx = T.get_thread_binding()
        B[bx * 128 + tx] = A[100 // tx]  # minitir: ignore[division-by-zero]
        B[bx * 128 + tx] += A[7 % tx]  # expect: division-by-zero
