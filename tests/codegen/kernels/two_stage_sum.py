"""A sum over four warps, in the form to which TVM lowers one: all threads shuffle what only four have loaded."""

from tvm.script import tir as T


def two_stage_sum(dtype="float32", loaded=4, reporter=0, testers=0):
    @T.prim_func
    def main(A: T.Buffer((128,), dtype), Out: T.Buffer((1,), dtype)):
        thread = T.launch_thread("threadIdx.x", 128)
        first = T.decl_buffer((1,), dtype, scope="local")
        second = T.decl_buffer((1,), dtype, scope="local")
        other = T.decl_buffer((1,), dtype, scope="local")
        by_warp = T.decl_buffer((4,), dtype, scope="shared")
        mask = T.tvm_warp_activemask()
        first[0] = A[thread]
        for step in range(5):
            other[0] = T.tvm_warp_shuffle_down(mask, first[0], 16 >> step, 32, 32)
            first[0] = first[0] + other[0]
        if thread % 32 == 0:
            by_warp[thread // 32] = first[0]
        T.tvm_storage_sync("shared")
        if thread < loaded:
            second[0] = by_warp[thread]
        for step in range(2):
            other[0] = T.tvm_warp_shuffle_down(mask, second[0], 2 >> step, 32, 32)
            total = second[0] + other[0]
            second[0] = total
        if thread < testers and other[0] > 0:
            first[0] = 0
        if thread == reporter:
            Out[0] = second[0]

    return main
