"""Outside a pipelined loop, TileLang leaves a store that reads a fragment to one thread."""

import tilelang
import tilelang.language as T


@tilelang.jit
def build():
    @T.prim_func
    def main(Rows: T.Tensor((4, 128), "float32"), Total: T.Tensor((1,), "float32")):
        with T.Kernel(1, threads=128):
            total = T.alloc_shared((1,), "float32")
            row = T.alloc_fragment((128,), "float32")
            part = T.alloc_fragment((1,), "float32")
            T.clear(total)
            for k in T.serial(4):
                T.copy(Rows[k, :], row)
                T.reduce_sum(row, part, dim=0)
                total[0] = total[0] + part[0]
            T.copy(total, Total)

    return main
