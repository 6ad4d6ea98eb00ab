"""Unscheduled kernels for `run_speed.py`. TVM 0.27 imports this file, and minitir reads it."""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def add(
    a: T.Buffer((2048, 2048), "float32"), b: T.Buffer((2048, 2048), "float32"), out: T.Buffer((2048, 2048), "float32")
):
    T.func_attr({"tirx.noalias": True})
    for i, j in T.grid(2048, 2048):
        with T.sblock("sum"):
            vi, vj = T.axis.remap("SS", [i, j])
            out[vi, vj] = a[vi, vj] + b[vi, vj]


@T.prim_func(s_tir=True)
def matmul(
    a: T.Buffer((256, 256), "float32"), b: T.Buffer((256, 256), "float32"), out: T.Buffer((256, 256), "float32")
):
    T.func_attr({"tirx.noalias": True})
    for i, j, k in T.grid(256, 256, 256):
        with T.sblock("product"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                out[vi, vj] = T.float32(0)
            out[vi, vj] = out[vi, vj] + a[vi, vk] * b[vk, vj]


@T.prim_func(s_tir=True)
def softmax(x: T.Buffer((512, 1000), "float32"), out: T.Buffer((512, 1000), "float32")):
    T.func_attr({"tirx.noalias": True})
    peak = T.sblock_alloc_buffer((512,), "float32")
    weight = T.sblock_alloc_buffer((512, 1000), "float32")
    total = T.sblock_alloc_buffer((512,), "float32")
    for i, k in T.grid(512, 1000):
        with T.sblock("peak"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                peak[vi] = T.min_value("float32")
            peak[vi] = T.max(peak[vi], x[vi, vk])
    for i, j in T.grid(512, 1000):
        with T.sblock("weight"):
            vi, vj = T.axis.remap("SS", [i, j])
            weight[vi, vj] = T.exp(x[vi, vj] - peak[vi])
    for i, k in T.grid(512, 1000):
        with T.sblock("total"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                total[vi] = T.float32(0)
            total[vi] = total[vi] + weight[vi, vk]
    for i, j in T.grid(512, 1000):
        with T.sblock("share"):
            vi, vj = T.axis.remap("SS", [i, j])
            out[vi, vj] = weight[vi, vj] / total[vi]


@T.prim_func(s_tir=True)
def convolve(
    image: T.Buffer((16, 56, 56), "float32"),
    taps: T.Buffer((32, 16, 3, 3), "float32"),
    out: T.Buffer((32, 56, 56), "float32"),
):
    T.func_attr({"tirx.noalias": True})
    padded = T.sblock_alloc_buffer((16, 58, 58), "float32")
    for c, y, x in T.grid(16, 58, 58):
        with T.sblock("pad"):
            vc, vy, vx = T.axis.remap("SSS", [c, y, x])
            is_inside: T.let = vy >= 1 and vy < 57 and vx >= 1 and vx < 57
            padded[vc, vy, vx] = T.if_then_else(is_inside, image[vc, vy - 1, vx - 1], T.float32(0))
    for f, y, x, c, dy, dx in T.grid(32, 56, 56, 16, 3, 3):
        with T.sblock("convolve"):
            vf, vy, vx, vc, vdy, vdx = T.axis.remap("SSSRRR", [f, y, x, c, dy, dx])
            with T.init():
                out[vf, vy, vx] = T.float32(0)
            out[vf, vy, vx] = out[vf, vy, vx] + padded[vc, vy + vdy, vx + vdx] * taps[vf, vc, vdy, vdx]


@T.prim_func(s_tir=True)
def row_norms(x_handle: T.handle, out_handle: T.handle):
    T.func_attr({"tirx.noalias": True})
    rows, width = T.int64(), T.int64()
    x = T.match_buffer(x_handle, (rows, width), "float32")
    out = T.match_buffer(out_handle, (rows, width), "float32")
    energy = T.sblock_alloc_buffer((rows,), "float32")
    for i, k in T.grid(rows, width):
        with T.sblock("energy"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                energy[vi] = T.float32(0)
            energy[vi] = energy[vi] + x[vi, vk] * x[vi, vk]
    for i, j in T.grid(rows, width):
        with T.sblock("scale"):
            vi, vj = T.axis.remap("SS", [i, j])
            out[vi, vj] = x[vi, vj] * T.rsqrt(energy[vi])


@T.prim_func(s_tir=True)
def split_heads(x: T.Buffer((512, 1536), "float32"), out: T.Buffer((12, 512, 128), "float32")):
    T.func_attr({"tirx.noalias": True})
    for n in range(512 * 1536):
        with T.sblock("move"):
            v = T.axis.spatial(512 * 1536, n)
            out[v % 1536 // 128, v // 1536, v % 128] = x[v // 1536, v % 1536]


@T.prim_func(s_tir=True)
def byte_matmul(a: T.Buffer((256, 512), "int8"), b: T.Buffer((256, 512), "int8"), out: T.Buffer((256, 256), "int32")):
    T.func_attr({"tirx.noalias": True})
    for i, j, k in T.grid(256, 256, 512):
        with T.sblock("product"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                out[vi, vj] = 0
            out[vi, vj] = out[vi, vj] + T.Cast("int32", a[vi, vk]) * T.Cast("int32", b[vj, vk])


@T.prim_func(s_tir=True)
def embed(
    table: T.Buffer((4096, 1024), "float32"), ids: T.Buffer((4096,), "int32"), out: T.Buffer((4096, 1024), "float32")
):
    T.func_attr({"tirx.noalias": True})
    for i, j in T.grid(4096, 1024):
        with T.sblock("look_up"):
            vi, vj = T.axis.remap("SS", [i, j])
            out[vi, vj] = table[ids[vi], vj]
