"""The pass that inserts barriers is switched off, and none is written.

TileLang 0.1.16: emits no barrier between the store and the load (read from its CUDA; not run on a GPU).
"""

import tilelang
import tilelang.language as T


@tilelang.jit(pass_configs={tilelang.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True})
def build():
    @T.prim_func
    def main(Src: T.Tensor((128,), "float32"), Dst: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            mirror = T.alloc_shared((128,), "float32")
            me = T.get_thread_binding()
            mirror[me] = Src[me]  # expect: race
            Dst[me] = mirror[127 - me]

    return main
