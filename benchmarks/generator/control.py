"""Kernels that are about loops, branches and a thread's own variables."""

from benchmarks.generator.draft import COMMON_FLOATS, Draft, cast


def loops(k: Draft) -> None:
    """Each thread, or each iteration of a T.Parallel, goes along a row."""
    dtype, length = k.pick(*COMMON_FLOATS, "int32", "int8", "uint16"), k.pick(8, 12, 16)
    total = k.pick(dtype, "float32" if "float" in dtype else "int32")
    k.tensor("A", dtype, 128, length)
    k.tensor("B", dtype, length)
    k.tensor("Out", total, 128)
    is_parallel = k.maybe()
    storage = k.pick("var", "local", "fragment") if is_parallel else k.pick("var", "local")
    own = {"var": "own", "local": "own[0]", "fragment": "own[r]"}[storage]
    a, b = (each if total == dtype or k.maybe() else cast(each, total) for each in ("A[row, j]", "B[j]"))
    step = k.pick(
        f"{own} += {a}",
        f"{own} += {a} * {b}",
        f"{own} = T.max({own}, {a})",
        f"{own} = {own} * T.{total}(0.5) + {a}" if "float" in dtype else f"{own} = ({own} >> 1) ^ {a}",
        f"if {a} > {b}:\n    {own} += {a}\nelif j % 2 == 0:\n    {own} -= {b}",
    )

    def along_row() -> None:
        k.write(f"row = bx * 64 + r\n{own} = 0")
        header = k.pick(
            *(f"for j in {kind}({length})" for kind in ("T.serial", "T.unroll", "range")),
            f"for j in T.serial(1, {length}, {k.pick(2, 3)})",
            f"for j in T.serial({length - 1}, -1, -1)",
            f"for j in T.serial(r % {length})",
            f"for j, again in T.grid({length}, 2)",
            "while",
        )
        if header == "while":
            k.write('j = T.alloc_var("int32", 0)\nj = 0')
            with k.under(f"while j < {length} - r % 3"):
                k.write(f"{step}\nj += {k.pick(1, 2)}")
        else:
            with k.under(header):
                if "grid" not in header and k.maybe(0.3):
                    k.write(f"if A[row, j] > B[j]:\n    {k.pick('break', 'continue')}")
                k.write(step)
        k.write(f"Out[row] = {own}")

    with k.launch(2, threads=k.pick(32, 64) if is_parallel else 64):
        if storage == "var":
            k.write(f'own = T.alloc_var("{total}")')
        else:
            k.allocate("own", storage, total, 64 if storage == "fragment" else 1)
        if is_parallel:
            with k.under("for r in T.Parallel(64)"):
                along_row()
        else:
            k.write("r = T.get_thread_binding()")
            along_row()


def pipelines(k: Draft) -> None:
    dtype, rows, columns = k.pick(*COMMON_FLOATS, "int32"), k.pick(8, 16), k.pick(16, 32)
    total, steps = k.pick(dtype, "float32"), k.pick(1, 2, 3, 5)
    width = k.size(columns, steps)
    for name in "AB":
        k.tensor(name, dtype, k.size(rows), width)
    k.tensor("Out", total, 2 * rows, columns)
    count = k.pick(steps, steps, f"T.min(bx + 2, {steps})", f"1, {steps + 1}")
    with k.launch(2, threads=k.pick(32, 64, 128)):
        k.allocate("a", "shared", dtype, rows, columns)
        k.allocate("b", k.pick("shared", "fragment"), dtype, rows, columns)
        k.allocate("total", "fragment", total, rows, columns)
        k.write("T.clear(total)")
        with k.under(f"for step in T.Pipelined({count}, num_stages={k.pick(0, 1, 2, 3, 4)})"):
            body = f"""
                T.copy(A[bx * {rows}, step * {columns}], a)
                T.copy(B[bx * {rows}, step * {columns}], b)
                for i, j in T.Parallel({rows}, {columns}):
                    total[i, j] += {k.pick("a[i, j]", f"a[{rows - 1} - i, j]")} {k.pick("*", "-")} b[i, j]
            """
            if k.maybe(0.25):
                with k.under("if (step + bx) % 3 != 1"):
                    k.write(body)
            else:
                k.write(body)
        k.write(f"T.copy(total, Out[bx * {rows}, 0])")


def launches(k: Draft) -> None:
    """Blocks that share out the tiles in other ways than one each, and kernels with two launches."""
    dtype, down, across = k.pick(*COMMON_FLOATS, "int32"), k.pick(2, 3, 4), k.pick(2, 3, 4)
    shape = k.size(8, down), k.size(16, across)
    k.tensor("A", dtype, *shape)
    k.tensor("Out", dtype, *shape)
    tile = "for i, j in T.Parallel(8, 16):\n    Out[m * 8 + i, n * 16 + j] += A[m * 8 + i, n * 16 + j] * (m + 2)"
    way, blocks = k.pick("persistent", "strided", "swizzled", "twice"), k.pick(2, 3, 4)
    if way == "persistent":
        with k.launch(blocks, threads=64), k.under(f"for m, n in T.Persistent([{down}, {across}], {blocks}, bx)"):
            k.write(tile)
    elif way == "strided":
        with k.launch(blocks, threads=64), k.under(f"for t in T.serial(bx, {down * across}, {blocks})"):
            k.write(f"m = t // {across}\nn = t % {across}\n{tile}")
    else:
        with k.launch(down, across, threads=64):
            k.write(f"T.use_swizzle(panel_size={blocks})\nm = bx\nn = by\n{tile}")
    if way == "twice":
        with k.launch(shape[0], threads=32), k.under(f"for j in T.Parallel({shape[1]})"):
            k.write(f"A[bx, j] = Out[{shape[0] - 1} - bx, j] - 1")


FAMILIES = (loops, loops, pipelines, launches)
