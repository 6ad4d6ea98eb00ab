"""Layers of a network, in which several kinds of operation meet."""

from benchmarks.generator.draft import COMMON_FLOATS, Draft


def row_layer(k: Draft) -> None:
    """A softmax, a norm or a quantization."""
    dtype, rows, columns = k.pick(*COMMON_FLOATS), k.pick(1, 4, 8), k.pick(64, 128, 256)
    inner, height = k.pick("float32", "float32", dtype), k.size(rows) if rows > 1 else 2
    each = f"for i, j in T.Parallel({rows}, {columns}):\n    "
    exponential = k.pick("T.exp(x[i, j] - r[i])", "T.exp2(x[i, j] * 1.442695 - r[i] * 1.442695)")
    squares = f"{each}y[i, j] = x[i, j] * x[i, j]\nT.reduce_sum(y, r, dim=1)\n"
    normalized = f"{squares}{each}y[i, j] = x[i, j] * T.rsqrt(r[i] / {columns} + 1e-5) * Weight[j]"
    target, body = k.pick(
        (
            dtype,
            f"T.reduce_max(x, r, dim=1)\n{each}y[i, j] = {exponential}\n"
            f"T.reduce_sum(y, r, dim=1)\n{each}y[i, j] /= r[i]",
        ),
        (dtype, normalized),
        (dtype, f"T.reduce_sum(x, r, dim=1)\n{each}x[i, j] -= r[i] / {columns}\n{normalized}"),
        ("int8", f"T.reduce_absmax(x, r, dim=1)\n{each}y[i, j] = T.round(x[i, j] * (120 / T.max(r[i], 1e-3)))"),
        ("float8_e4m3fn", f"T.reduce_absmax(x, r, dim=1)\n{each}y[i, j] = x[i, j] / (T.max(r[i], 1e-3) / 448)"),
        (dtype, f"{each}y[i, j] = x[i, j] / (1 + T.exp(-x[i, j])) * Weight[j]"),
    )
    k.tensor("X", dtype, height, columns)
    k.tensor("Weight", dtype, columns)
    k.tensor("Out", target, height, columns)
    if k.maybe(0.15):
        k.pass_configs["tl.enable_fast_math"] = True
    with k.launch(2, threads=k.pick(32, 64, 128)):
        k.allocate("x", "fragment", inner, rows, columns)
        k.allocate("y", "fragment", inner, rows, columns)
        k.allocate("r", "fragment", inner, rows)
        k.write(f"T.copy(X[bx * {rows}, 0], x)\n{body}\nT.copy(y, Out[bx * {rows}, 0])")


def attention(k: Draft) -> None:
    """Two GEMMs, with a mask, an activation or a softmax between them."""
    dtype, size, width, steps = k.pick("float16", "bfloat16"), k.pick(32, 64), k.pick(16, 32), k.pick(1, 2)
    k.tensor("Q", dtype, size, width)
    for name in "KV":
        k.tensor(name, dtype, 32 * steps, width)
    k.tensor("Out", dtype, size, width)
    each, is_softmax = f"for i, j in T.Parallel({size}, 32):\n    ", k.maybe()
    with k.launch(1, threads=size * k.pick(1, 2)):
        for name, rows in ("q", size), ("key", 32), ("v", 32):
            k.allocate(name, "shared", dtype, rows, width)
        k.allocate("s", "fragment", "float32", size, 32)
        k.allocate("p", k.pick("fragment", "shared"), dtype, size, 32)
        k.allocate("o", "fragment", "float32", size, width)
        k.allocate("total", "fragment", "float32", size)
        k.write(f"T.copy(Q, q)\nT.clear(o)\nT.fill(total, {int(not is_softmax)})")
        with k.under(f"for step in T.Pipelined({steps}, num_stages={k.pick(0, 1, 2)})"):
            k.write("T.copy(K[step * 32, 0], key)\nT.copy(V[step * 32, 0], v)")
            k.write("T.gemm(q, key, s, transpose_B=True, policy=T.GemmWarpPolicy.FullRow, clear_accum=True)")
            value = f"T.{k.pick('exp', 'exp2')}(s[i, j] * 0.125)" if is_softmax else "T.max(s[i, j], 0)"
            k.write(f"{each}s[i, j] = {k.pick(value, f'T.if_then_else(i >= step * 32 + j, {value}, 0)')}")
            k.write("T.reduce_sum(s, total, dim=1, clear=False)" * is_softmax)
            k.write("T.copy(s, p)\nT.gemm(p, v, o, policy=T.GemmWarpPolicy.FullRow)")
        k.write(f"for i, j in T.Parallel({size}, {width}):\n    Out[i, j] = o[i, j] / total[i]")


FAMILIES = (row_layer, row_layer, attention)
