"""Adds to `Counts` how often each value of `Samples % bins` occurs: first in shared memory, then globally."""

import tilelang
import tilelang.language as T


@tilelang.jit
def histogram(count=1000, bins=16, chunk=256):
    @T.prim_func
    def main(Samples: T.Tensor((count,), "uint8"), Counts: T.Tensor((bins,), "int32")):
        with T.Kernel(T.ceildiv(count, chunk), threads=64) as block:
            thread = T.get_thread_binding()
            seen = T.alloc_shared((bins,), "int32")
            T.clear(seen)
            T.sync_threads()
            for turn in T.serial(chunk // 64):
                position = block * chunk + turn * 64 + thread
                if position < count:
                    T.atomic_add(seen[T.cast(Samples[position], "int32") % bins], 1)
            T.sync_threads()
            if thread < bins:
                T.atomic_add(Counts[thread], seen[thread])

    return main
