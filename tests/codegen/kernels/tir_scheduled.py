"""Classic TIR as a GPU schedule leaves it: each shared or local copy is declared as large as the whole tensor."""

from tvm.script import tir as T


@T.prim_func
def row_sums(a: T.handle, out: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (T.int64(3), n, T.int64(20)), "int32")
    Out = T.match_buffer(out, (T.int64(3), n), "int32")
    parts = T.alloc_buffer((T.int64(8), T.int64(3), n), "int32", scope="local")
    total = T.alloc_buffer((T.int64(3), n), "int32", scope="local")
    for fused in T.thread_binding(n * T.int64(3), thread="blockIdx.x"):
        for worker in T.thread_binding(T.int64(8), thread="threadIdx.x"):
            for turn in range(T.int64(3)):
                with T.block("parts"):
                    lane = T.axis.spatial(T.int64(8), worker)
                    batch = T.axis.spatial(T.int64(3), fused // n)
                    row = T.axis.spatial(n, fused % n)
                    step = T.axis.reduce(T.int64(3), turn)
                    T.where(turn * T.int64(8) + worker < T.int64(20))
                    with T.init():
                        parts[lane, batch, row] = 0
                    parts[lane, batch, row] = parts[lane, batch, row] + A[batch, row, step * T.int64(8) + lane]
        for worker in T.thread_binding(T.int64(8), thread="threadIdx.x"):
            with T.block("total"):
                lane = T.axis.reduce(T.int64(8), worker)
                batch = T.axis.spatial(T.int64(3), fused // n)
                row = T.axis.spatial(n, fused % n)
                with T.init():
                    total[batch, row] = 0
                total[batch, row] = total[batch, row] + parts[lane, batch, row]
        with T.block("out"):
            batch = T.axis.spatial(T.int64(3), fused // n)
            row = T.axis.spatial(n, fused % n)
            Out[batch, row] = total[batch, row]
