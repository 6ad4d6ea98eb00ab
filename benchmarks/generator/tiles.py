"""Kernels around one tile operation: a GEMM, a reduction, a scan or a reducer."""

from benchmarks.generator.draft import COMMON_FLOATS, Draft, cast

GEMM_TYPES = (  # Of the operands and of the accumulator.
    *[("float16", "float32"), ("float16", "float16"), ("bfloat16", "float32")] * 2,
    *[("float32", "float32"), ("int8", "int32"), ("float64", "float64")],
)


def gemm(k: Draft) -> None:
    dtype, total = k.pick(*GEMM_TYPES)
    m, n, depth = k.pick(32, 64), k.pick(32, 64), 64 if dtype == "int8" else k.pick(16, 32)
    turn_a, turn_b = dtype != "int8" and k.maybe(0.3), dtype == "int8" or k.maybe()
    steps = k.pick(1, 2, 3)
    height, width, inner = k.size(m), k.size(n, 1), k.size(depth, steps) if k.maybe(0.3) else depth * steps
    a_order, b_order = -1 if turn_a else 1, -1 if turn_b else 1
    k.tensor("A", dtype, *(height, inner)[::a_order])
    k.tensor("B", dtype, *(inner, width)[::b_order])
    k.tensor("Out", k.pick(total, dtype if dtype in COMMON_FLOATS else total), height, width)
    options = ["transpose_A=True"] * turn_a + ["transpose_B=True"] * turn_b
    options += k.pick([], [], ["policy=T.GemmWarpPolicy.FullRow"], ["policy=T.GemmWarpPolicy.FullCol"])
    start = k.pick("T.clear(c)", "T.clear(c)", "T.fill(c, 1)", f"T.copy(Out[bx * {m}, 0], c)", "")
    options += [] if start else ["clear_accum=step == 0"]
    with k.launch(2, threads=k.pick(32, 64, 128)):
        k.allocate("a", k.pick("shared", "shared", "shared", "fragment"), dtype, *(m, depth)[::a_order])
        k.allocate("b", k.pick(*["shared"] * 7, "fragment"), dtype, *(depth, n)[::b_order])
        k.allocate("c", "fragment", total, m, n)
        k.write(start)
        with k.under(
            f"for step in {k.pick(f'T.serial({steps})', f'T.Pipelined({steps}, num_stages={k.pick(1, 2, 3)})')}"
        ):
            k.write(f"T.copy(A[{', '.join((f'bx * {m}', f'step * {depth}')[::a_order])}], a)")
            k.write(f"T.copy(B[{', '.join((f'step * {depth}', '0')[::b_order])}], b)")
            k.write(f"T.gemm({', '.join(['a', 'b', 'c', *options])})")
        if k.maybe(0.3):
            k.tensor("Bias", total, n)
            k.write(f"for i, j in T.Parallel({m}, {n}):\n    c[i, j] = T.max(c[i, j] + Bias[j], 0)")
        k.write(f"T.copy(c, Out[bx * {m}, 0])")


def reduction(k: Draft) -> None:
    dtype = k.pick(*COMMON_FLOATS, *COMMON_FLOATS, "int32", "int16", "uint32", "int64")
    kinds = ("sum", "sum", "abssum", "absmax") if "float" in dtype else ("bitand", "bitor", "bitxor")
    kind = k.pick("sum", "max", "min", *kinds)
    shape = k.pick((4, 128), (16, 64), (32, 32), (64, 16), (1, 512), (2, 1024), (8, 96), (4, 8, 32), (256,))
    axis = k.pick(len(shape) - 1, k.random.randrange(len(shape)))
    rest = [size for at, size in enumerate(shape) if at != axis] or [1]
    total = k.pick(dtype, dtype, dtype, "float32") if "float" in dtype else dtype
    k.tensor("A", dtype, *shape)
    k.tensor("Out", total, *rest)
    keeps = kind != "abssum" and k.maybe(0.3)
    with k.launch(1):
        k.allocate("a", k.pick("fragment", "fragment", "fragment", "shared"), k.pick(dtype, total), *shape)
        k.allocate("out", k.pick("fragment", "fragment", "fragment", "shared"), total, *rest)
        k.write("T.copy(A, a)" + "\nT.copy(Out, out)" * keeps)
        k.write(f"T.reduce_{kind}(a, out, dim={axis}{', clear=False' * keeps})\nT.copy(out, Out)")


def scan(k: Draft) -> None:
    dtype = k.pick(*COMMON_FLOATS, "float32", "int32", "int64")
    shape = k.pick((64,), (100,), (256,), (8, 32), (4, 128), (64, 8), (16, 48))
    k.tensor("A", dtype, *shape)
    k.tensor("Out", dtype, *shape)
    scope, target = k.pick("shared", "fragment"), k.pick("a", "out")
    with k.launch(1):
        for name in dict.fromkeys(["a", target]):
            k.allocate(name, scope, dtype, *shape)
        options = f"dim={k.random.randrange(len(shape))}{k.pick('', '', ', reverse=True')}"
        k.write(
            f"T.copy(A, a)\nT.{k.pick('cumsum', 'cumsum', 'cummax')}(a, {target}, {options})\nT.copy({target}, Out)"
        )


def reducer(k: Draft) -> None:
    dtype, rows, columns = k.pick(*COMMON_FLOATS, "int32"), k.pick(1, 4, 16, 32), k.pick(32, 64, 128)
    total = k.pick(dtype, "float32") if "float" in dtype else dtype
    kind, steps = k.pick("sum", "sum", "max", "min"), k.pick(1, 2, 3)
    k.tensor("A", dtype, rows, steps * columns)
    k.tensor("X", dtype, steps * columns)
    k.tensor("Out", total, rows)
    value = cast("a[i, j]", total) + k.pick("", f" * {cast(f'X[step * {columns} + j]', total)}")
    is_legacy = k.maybe(0.4)
    replication = ', replication="all"' if is_legacy else ""
    with k.launch(1, threads=k.pick(32, 64, 128)):
        k.allocate("a", k.pick("fragment", "shared"), dtype, rows, columns)
        k.write(f'total = T.alloc_reducer(({rows},), "{total}", op="{kind}"{replication})')
        if is_legacy:
            identity = {"sum": 0, "max": f'T.min_value("{total}")', "min": f'T.max_value("{total}")'}[kind]
            k.write(f"T.fill(total, {identity})")
            update = f"total[i] += {value}" if kind == "sum" else f"total[i] = T.{kind}(total[i], {value})"
        else:
            k.allocate("out", "fragment", total, rows)
            k.write("T.reducer_init(total)")
            update = f"T.reducer_update(total[i], {value})"
        k.write(f"""
            for step in T.serial({steps}):
                T.copy(A[0, step * {columns}], a)
                for i, j in T.Parallel({rows}, {columns}):
                    {update}
        """)
        k.write(
            "T.finalize_reducer(total)\nT.copy(total, Out)"
            if is_legacy
            else "T.finalize_reducer(total, out)\nT.copy(out, Out)"
        )


FAMILIES = (gemm, gemm, gemm, reduction, reduction, reduction, scan, reducer)
