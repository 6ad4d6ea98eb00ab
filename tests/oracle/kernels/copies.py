"""Copies, fills, and the guards that TileLang puts on global tensors."""

import tilelang.language as T

rows = T.dynamic("rows")


@T.prim_func
def ragged_on_both_axes(A: T.Tensor((13, 27), "float16"), Out: T.Tensor((15, 30), "float16")):
    with T.Kernel(2, 2, threads=32) as (bx, by):
        tile = T.alloc_shared((8, 16), "float16")
        T.copy(A[bx * 8, by * 16], tile)
        T.copy(tile, Out[bx * 8, by * 16])


@T.prim_func
def halo(A: T.Tensor((100,), "float32"), Out: T.Tensor((100,), "float32")):
    with T.Kernel(2, threads=32) as bx:
        tile = T.alloc_shared((66,), "float32")
        T.copy(A[bx * 64 - 1 : bx * 64 + 65], tile)
        for i in T.Parallel(64):
            Out[bx * 64 + i] = T.max(tile[i], tile[i + 2])


@T.prim_func
def padding_of_choice(A: T.Tensor((50,), "int32"), Out: T.Tensor((64,), "int32")):
    with T.Kernel(2, threads=32) as bx:
        tile = T.alloc_fragment((32,), "int32")
        T.annotate_safe_value({A: -7})
        T.copy(A[bx * 32], tile)
        T.copy(tile, Out[bx * 32])


@T.prim_func
def dynamic_height(A: T.Tensor((rows, 4), "int8"), Out: T.Tensor((rows, 4), "int16")):
    with T.Kernel(T.ceildiv(rows, 48), threads=32) as bx:
        tile = T.alloc_fragment((48, 4), "int8")
        T.copy(A[bx * 48, 0], tile)
        T.copy(tile, Out[bx * 48, 0])


@T.prim_func
def slice_of_batch(A: T.Tensor((2, 8, 2, 16), "bfloat16"), Out: T.Tensor((8, 16), "float32")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_shared((8, 16), "bfloat16")
        T.copy(A[1, :, 1, :], tile)
        T.copy(tile, Out)


@T.prim_func
def gather_out_of_range(
    Table: T.Tensor((100,), "float16"), Picks: T.Tensor((64,), "int8"), Out: T.Tensor((64,), "float16")
):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            Out[i] = Table[T.cast(Picks[i], "int32")]


@T.prim_func
def transposed(A: T.Tensor((8, 16), "float32"), Out: T.Tensor((16, 8), "float32")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_shared((8, 16), "float32")
        turned = T.alloc_shared((16, 8), "float32")
        T.copy(A, tile)
        T.transpose(tile, turned)
        T.copy(turned, Out)


@T.prim_func
def fills(Out: T.Tensor((8, 16), "bfloat16")):
    with T.Kernel(1, threads=32):
        tile = T.alloc_shared((8, 16), "bfloat16")
        T.fill(tile, 0.1)
        T.fill(tile[2:4, :], T.min_value("bfloat16"))
        T.clear(tile[:, 8:12])
        T.copy(tile, Out)


@T.prim_func
def words_as_bytes(A: T.Tensor((32,), "uint32"), Out: T.Tensor((128,), "uint8")):
    with T.Kernel(1, threads=32):
        words = T.alloc_shared((32,), "uint32")
        T.copy(A, words)
        T.copy(T.view(words, (128,), "uint8"), Out)


@T.prim_func
def wide_transfers(A: T.Tensor((128,), "float32"), Out: T.Tensor((128,), "float32")):
    with T.Kernel(1, threads=32):
        t = T.get_thread_binding()
        words = T.ldg128(A[t * 4 : t * 4 + 4], pred=t % 3 != 0)
        T.stg128(Out[124 - t * 4 : 128 - t * 4], words)


@T.prim_func
def tensors_with_layouts(A: T.Tensor((16, 16), "float32"), Out: T.Tensor((16, 16), "float32")):
    with T.Kernel(2, threads=32) as bx:
        tile = T.alloc_fragment((8, 16), "float32")
        T.annotate_layout(
            {
                A: T.Layout(A.shape, lambda i, j: [j // 4, i, j % 4]),
                Out: T.Layout(Out.shape, lambda i, j: [i // 2, j % 2, 8 * (i % 2) + j // 2]),
            }
        )
        T.copy(A[bx * 8, 0], tile)
        for i, j in T.Parallel(8, 16):
            T.atomic_add(Out[bx * 8 + i, j], tile[i, j])


@T.prim_func
def lanes_from_the_end(A: T.Tensor((32,), "int32"), Out: T.Tensor((4, 4), "int32")):
    with T.Kernel(1, threads=1):
        for row in T.serial(4):
            Out[row, T.Ramp(0, 1, 4)] = A[T.Ramp(row - 3, 1, 4)]
