"""`Sums = A.sum(axis=1)`: a tree in shared memory down to one warp, which finishes with shuffles."""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[-1])
def row_sums(rows=5, columns=300):
    @T.prim_func
    def main(A: T.Tensor((rows, columns), "float32"), Sums: T.Tensor((rows,), "float32")):
        with T.Kernel(rows, threads=128) as row:
            thread = T.get_thread_binding()
            partial = T.alloc_shared((128,), "float32")
            own = T.alloc_var("float32", init=0)
            for column in T.serial(thread, columns, 128):
                own += A[row, column]
            partial[thread] = own
            T.sync_threads()
            for level in T.serial(2):
                half = 64 >> level
                if thread < half:
                    partial[thread] += partial[thread + half]
                T.sync_threads()
            if thread < 32:
                own = partial[thread]
                for level in T.serial(5):
                    own += T.shfl_down(own, 16 >> level)
                if thread == 0:
                    Sums[row] = own

    return main
