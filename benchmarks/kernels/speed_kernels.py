"""What check_speed.py times: 150 lines of ordinary kernels for TVM 0.27, the parts of a small vision model."""

from tvm.script import tirx as T

TOKENS, WIDTH, HEADS, DEPTH = 196, 256, 8, 32


@T.prim_func(s_tir=True)
def embed_patches(
    image: T.Buffer((3, 224, 224), "float32"),
    filters: T.Buffer((WIDTH, 3, 16, 16), "float32"),
    tokens: T.Buffer((TOKENS, WIDTH), "float32"),
):
    T.func_attr({"tirx.noalias": True})
    for t, f, c, y, x in T.grid(TOKENS, WIDTH, 3, 16, 16):
        with T.sblock("embed"):
            vt, vf, vc, vy, vx = T.axis.remap("SSRRR", [t, f, c, y, x])
            with T.init():
                tokens[vt, vf] = T.float32(0)
            tokens[vt, vf] += image[vc, vt // 14 * 16 + vy, vt % 14 * 16 + vx] * filters[vf, vc, vy, vx]


@T.prim_func(s_tir=True)
def normalise(
    tokens: T.Buffer((TOKENS, WIDTH), "float32"),
    gain: T.Buffer((WIDTH,), "float32"),
    shift: T.Buffer((WIDTH,), "float32"),
    out: T.Buffer((TOKENS, WIDTH), "float32"),
):
    mean = T.sblock_alloc_buffer((TOKENS,), "float32")
    spread = T.sblock_alloc_buffer((TOKENS,), "float32")
    for t, f in T.grid(TOKENS, WIDTH):
        with T.sblock("mean"):
            vt, vf = T.axis.remap("SR", [t, f])
            T.reads(tokens[vt, vf])
            T.writes(mean[vt])
            with T.init():
                mean[vt] = T.float32(0)
            mean[vt] += tokens[vt, vf] / T.float32(WIDTH)
    for t, f in T.grid(TOKENS, WIDTH):
        with T.sblock("spread"):
            vt, vf = T.axis.remap("SR", [t, f])
            T.reads(tokens[vt, vf], mean[vt])
            T.writes(spread[vt])
            with T.init():
                spread[vt] = T.float32(0)
            spread[vt] += (tokens[vt, vf] - mean[vt]) * (tokens[vt, vf] - mean[vt]) / T.float32(WIDTH)
    for t, f in T.grid(TOKENS, WIDTH):
        with T.sblock("scale"):
            vt, vf = T.axis.remap("SS", [t, f])
            out[vt, vf] = (tokens[vt, vf] - mean[vt]) * T.rsqrt(spread[vt] + T.float32(1e-5)) * gain[vf] + shift[vf]


@T.prim_func(s_tir=True)
def project(
    tokens: T.Buffer((TOKENS, WIDTH), "float32"),
    weights: T.Buffer((WIDTH, WIDTH), "float32"),
    out: T.Buffer((TOKENS, WIDTH), "float32"),
):
    for band in T.parallel(TOKENS // 4):
        for strip in range(WIDTH // 16):
            for t in T.unroll(4):
                for f in T.vectorized(16):
                    with T.sblock("clear"):
                        vt = T.axis.spatial(TOKENS, band * 4 + t)
                        vf = T.axis.spatial(WIDTH, strip * 16 + f)
                        out[vt, vf] = T.float32(0)
            for k, t in T.grid(WIDTH, 4):
                for f in T.vectorized(16):
                    with T.sblock("update"):
                        vt = T.axis.spatial(TOKENS, band * 4 + t)
                        vf = T.axis.spatial(WIDTH, strip * 16 + f)
                        vk = T.axis.reduce(WIDTH, k)
                        T.reads(out[vt, vf], tokens[vt, vk], weights[vk, vf])
                        T.writes(out[vt, vf])
                        out[vt, vf] += tokens[vt, vk] * weights[vk, vf]


@T.prim_func(s_tir=True)
def attend(
    queries: T.Buffer((TOKENS, WIDTH), "float32"),
    keys: T.Buffer((TOKENS, WIDTH), "float32"),
    values: T.Buffer((TOKENS, WIDTH), "float32"),
    out: T.Buffer((TOKENS, WIDTH), "float32"),
):
    scores = T.sblock_alloc_buffer((HEADS, TOKENS, TOKENS), "float32")
    peak = T.sblock_alloc_buffer((HEADS, TOKENS), "float32")
    total = T.sblock_alloc_buffer((HEADS, TOKENS), "float32")
    for h, q, k, d in T.grid(HEADS, TOKENS, TOKENS, DEPTH):
        with T.sblock("scores"):
            vh, vq, vk, vd = T.axis.remap("SSSR", [h, q, k, d])
            with T.init():
                scores[vh, vq, vk] = T.float32(0)
            scores[vh, vq, vk] += queries[vq, vh * DEPTH + vd] * keys[vk, vh * DEPTH + vd] * T.float32(DEPTH**-0.5)
    for h, q, k in T.grid(HEADS, TOKENS, TOKENS):
        with T.sblock("peak"):
            vh, vq, vk = T.axis.remap("SSR", [h, q, k])
            with T.init():
                peak[vh, vq] = T.min_value("float32")
            peak[vh, vq] = T.max(peak[vh, vq], scores[vh, vq, vk])
    for h, q, k in T.grid(HEADS, TOKENS, TOKENS):
        with T.sblock("total"):
            vh, vq, vk = T.axis.remap("SSR", [h, q, k])
            with T.init():
                total[vh, vq] = T.float32(0)
            total[vh, vq] += T.exp(scores[vh, vq, vk] - peak[vh, vq])
    for h, q, d, k in T.grid(HEADS, TOKENS, DEPTH, TOKENS):
        with T.sblock("mix"):
            vh, vq, vd, vk = T.axis.remap("SSSR", [h, q, d, k])
            with T.init():
                out[vq, vh * DEPTH + vd] = T.float32(0)
            out[vq, vh * DEPTH + vd] += (
                T.exp(scores[vh, vq, vk] - peak[vh, vq]) / total[vh, vq] * values[vk, vh * DEPTH + vd]
            )


@T.prim_func(s_tir=True)
def activate_and_add(
    hidden: T.Buffer((TOKENS, WIDTH), "float32"),
    residual: T.Buffer((TOKENS, WIDTH), "float32"),
    out: T.Buffer((TOKENS, WIDTH), "float32"),
):
    for block in T.thread_binding(T.ceildiv(TOKENS * WIDTH, 384), thread="blockIdx.x"):
        for thread in T.thread_binding(384, thread="threadIdx.x"):
            with T.sblock("activate"):
                vt = T.axis.spatial(TOKENS, (block * 384 + thread) // WIDTH)
                vf = T.axis.spatial(WIDTH, (block * 384 + thread) % WIDTH)
                T.where(block * 384 + thread < TOKENS * WIDTH)
                out[vt, vf] = residual[vt, vf] + hidden[vt, vf] * T.sigmoid(hidden[vt, vf] * T.float32(1.702))


@T.prim_func(s_tir=True)
def classify(
    tokens: T.Buffer((TOKENS, WIDTH), "float32"),
    weights: T.Buffer((WIDTH, 10), "float32"),
    scores: T.Buffer((10,), "float32"),
):
    pooled = T.sblock_alloc_buffer((WIDTH,), "float32")
    for f, t in T.grid(WIDTH, TOKENS):
        with T.sblock("pool"):
            vf, vt = T.axis.remap("SR", [f, t])
            with T.init():
                pooled[vf] = T.float32(0)
            pooled[vf] += tokens[vt, vf] / T.float32(TOKENS)
    for c, f in T.grid(10, WIDTH):
        with T.sblock("score"):
            vc, vf = T.axis.remap("SR", [c, f])
            with T.init():
                scores[vc] = T.float32(0)
            scores[vc] += pooled[vf] * weights[vf, vc]
