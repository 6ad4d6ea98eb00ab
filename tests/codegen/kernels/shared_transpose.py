"""`B = A.T` through shared memory, in TIR with bound threads. The compiler inserts the barrier."""

from tvm.script import tir as T


@T.prim_func
def transpose(A: T.Buffer((40, 70), "float32"), B: T.Buffer((70, 40), "float32")):
    for down in T.thread_binding(3, thread="blockIdx.y"):
        for across in T.thread_binding(5, thread="blockIdx.x"):
            with T.block("tile"):
                tile = T.alloc_buffer((16, 17), "float32", scope="shared")
                for y in T.thread_binding(16, thread="threadIdx.y"):
                    for x in T.thread_binding(16, thread="threadIdx.x"):
                        if down * 16 + y < 40 and across * 16 + x < 70:
                            tile[y, x] = A[down * 16 + y, across * 16 + x]
                        if across * 16 + y < 70 and down * 16 + x < 40:
                            B[across * 16 + y, down * 16 + x] = tile[x, y]
