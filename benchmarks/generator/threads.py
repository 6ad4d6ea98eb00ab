"""Kernels that are written for single threads: atomics, shuffles, votes and barriers."""

from benchmarks.generator.draft import COMMON_FLOATS, Draft, cast


def atomics(k: Draft) -> None:
    kind = k.pick("add", "add", "max", "min")
    dtype, size = k.pick(*COMMON_FLOATS, "float32", "int32", "int32", "uint32", "int64"), k.size(64)
    k.tensor("A", dtype, size)
    k.tensor("Picks", "uint8", size)
    k.tensor("Out", dtype, 64)
    is_inexact = kind == "add" and "float" in dtype
    element = "A[bx * 64 + i]"
    value = cast(f"T.floor({cast(element, 'float32')})", dtype) if is_inexact else element
    with k.launch(1, threads=32):
        k.write("T.fill(Out, 3)" if is_inexact or k.maybe() else "Out[0] = 5")
    with k.launch(2, threads=k.pick(32, 64)):
        way = k.pick("same", "picked", "picked", "spread", "tile", "shared")
        picked = f'T.cast(Picks[bx * 64 + i], "int32") % {k.pick(16, 64, 80)}'
        if way == "tile":
            k.allocate("tile", k.pick("shared", "fragment"), dtype, 64)
            k.write(f"for i in T.Parallel(64):\n    tile[i] = {value}")
            k.write(f"T.atomic_{kind}({k.pick('Out', 'Out[0:64]', 'Out[bx * 8]')}, tile)")
        elif way == "shared":
            k.allocate("bins", "shared", dtype, 80)
            k.write(f"""
                T.clear(bins)
                T.sync_threads()
                for i in T.Parallel(64):
                    T.atomic_{kind}(bins[{picked}], {value})
                T.sync_threads()
                for i in T.Parallel(64):
                    T.atomic_{kind}(Out[i], bins[i])
            """)
        else:
            place = {"same": 0, "picked": picked, "spread": k.pick("i", "i // 4", "i + 5")}[way]
            k.write(
                f"for i in T.Parallel(64):\n    T.atomic_{kind}(Out[{place}], {k.pick(value, value, f'T.{dtype}(1)')})"
            )


def shuffles(k: Draft) -> None:
    dtype, threads = k.pick(*COMMON_FLOATS, "int32", "uint32", "int64", "float64"), k.pick(32, 64, 128)
    k.tensor("A", dtype, 2, threads)
    k.tensor("Out", dtype, 2, threads)
    width = k.pick(32, 32, 16, 8)
    distance, options = k.pick(1, 2, 3, 5), "" if width == 32 else f", width={width}"
    whole = k.pick("sum", "sum", "max", "min", *(() if "float" in dtype else ("bitand", "bitor")))
    steps = (
        f"own = T.shfl_{k.pick('xor', 'up', 'down')}(own, {distance}{options})",
        f"own = own - T.shfl_sync(own, {k.pick(0, 7, 35, '(t * 3) % 32')}{options})",
        f"for s in T.unroll(3):\n    own += T.shfl_{k.pick('xor', 'down')}(own, 4 >> s{options})",
        "for s in T.serial(5):\n    below = T.shfl_up(own, 1 << s)\n    if t % 32 >= 1 << s:\n        own += below",
        f"own = T.warp_reduce_{whole}(own)",
        f"if t // 32 == 0:\n    own = T.max(own, T.shfl_xor(own, {distance}))",
    )
    with k.launch(2, threads=threads):
        k.write(f't = T.get_thread_binding()\nown = T.alloc_var("{dtype}")\nown = A[bx, t]')
        k.write("\n".join([*k.random.sample(steps, k.pick(1, 2)), "Out[bx, t] = own"]))


def votes(k: Draft) -> None:
    threads = k.pick(32, 64, 128)
    k.tensor("A", "int32", threads)
    k.tensor("Out", "int64", 3, threads)
    with k.launch(1, threads=threads):
        k.write("t = T.get_thread_binding()")
        for row in range(3):
            test = f"A[t] > {k.pick(-990, -950, 0, 950)}"
            vote = k.pick(
                f"T.{k.pick('any_sync', 'all_sync')}({test}) != 0",
                f"T.{k.pick('ballot', 'ballot_sync')}({test})",
                f"T.popcount(T.ballot({test}) & ((T.uint64(1) << T.cast(t % 32, 'uint64')) - 1))",
                f"T.syncthreads_count({test})",
                f"T.syncthreads_{k.pick('and', 'or')}({test}) != 0",
                f"T.match_any_sync(A[t] & {k.pick(1, 7)})",
                k.pick("T.get_lane_idx()", "T.get_warp_idx()", "T.get_warp_idx_sync()", "T.activemask()"),
            )
            k.write(f"Out[{row}, t] = {cast(vote, 'int64')}")


def explicit_threads(k: Draft) -> None:
    """Threads that hand values over in shared memory. TileLang inserts the barriers that a kernel leaves out."""
    dtype, levels = k.pick(*COMMON_FLOATS, "int32"), k.pick(5, 6, 7)
    threads, each = 1 << levels, k.pick(1, 2, 4)
    k.tensor("A", dtype, 2, threads * each)
    k.tensor("Out", dtype, 2, threads)
    barrier, is_flat = k.pick("T.sync_threads()", "T.sync_threads()", ""), k.maybe(0.7)
    with k.launch(2, threads=threads if is_flat else (8, threads // 8)):
        k.allocate("slots", "shared", dtype, threads)
        k.allocate("own", "local", dtype, each)
        k.write(f"""
            t = {"T.get_thread_binding()" if is_flat else "T.get_thread_binding(1) * 8 + T.get_thread_binding(0)"}
            for v in {k.pick("T.vectorized", "T.unroll")}({each}):
                own[v] = A[bx, t * {each} + v]
            for v in T.serial(1, {each}):
                own[0] += own[v]
            slots[t] = own[0]
            {barrier}
        """)
        k.write(
            k.pick(
                f"Out[bx, t] = slots[(t + {k.pick(1, 33)}) % {threads}] - slots[{threads - 1} - t]",
                f"""
                for level in T.serial({levels}):
                    if t < {threads // 2} >> level:
                        slots[t] += slots[t + ({threads // 2} >> level)]
                    T.sync_threads()
                Out[bx, t] = slots[0]
                """,
                f"""
                for level in T.serial({levels}):
                    own[0] = slots[t] + T.if_then_else(t >= 1 << level, slots[T.max(t - (1 << level), 0)], T.{dtype}(0))
                    {barrier}
                    slots[t] = own[0]
                    {barrier}
                Out[bx, t] = slots[t]
                """,
                f"""
                if t == 0:
                    for other in T.serial(1, {threads}):
                        own[0] += slots[other]
                    Out[bx, 0] = own[0]
                """,
            )
        )


def partial_results(k: Draft) -> None:
    """A T.Parallel that adds to a thread's own variable, so the result shows which thread runs which iteration."""
    dtype, threads = k.pick(*COMMON_FLOATS, "int32", "int8"), k.pick(32, 64, 128)
    total, shape = (
        "float32" if "float" in dtype else "int32",
        k.pick((128,), (200,), (512,), (1024,), (8, 64), (16, 24)),
    )
    k.tensor("A", dtype, *shape)
    k.tensor("Out", total, threads)
    indices, source = "i, j" if len(shape) == 2 else "i", k.pick("A", "shared", "fragment")
    with k.launch(1, threads=threads):
        if source != "A":
            k.allocate(source, source, dtype, *shape)
            k.write(f"T.copy(A, {source})")
        k.write(f"""
            own = T.alloc_var("{total}", 0)
            for {indices} in T.Parallel({", ".join(map(str, shape))}):
                own += {cast(f"{source}[{indices}]", total)}
            Out[T.get_thread_binding()] = {k.pick("own", "T.warp_reduce_sum(own)")}
        """)


FAMILIES = (atomics, atomics, shuffles, votes, explicit_threads, partial_results)
