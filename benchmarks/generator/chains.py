"""Random sequences of statements, in which a layout or a fused product can reach from one statement into the next."""

from benchmarks.generator import expressions
from benchmarks.generator.draft import COMMON_FLOATS, Draft, cast


def tile_chain(k: Draft) -> None:
    dtype, rows, columns = k.pick(*COMMON_FLOATS), k.pick(4, 8, 16, 32, 64), k.pick(32, 64, 128)
    inner, has_gemm = k.pick(dtype, "float32", "float32"), rows >= 32 and dtype != "float32" and k.maybe(0.7)
    for name in "AB":
        k.tensor(name, dtype, k.size(rows), columns)
    k.tensor("Out", k.pick(dtype, inner), 2 * rows, columns)
    each = f"for i, j in T.Parallel({rows}, {columns}):\n    "

    def elementwise() -> str:
        value = expressions.floating(k, ["x[i, j]", "y[i, j]", "x[i, j]"], inner, k.pick(1, 1, 2))
        return f"{each}x[i, j] = {value}"

    def function() -> str:
        value = k.pick("T.exp(-T.abs({}))", "T.tanh({})", "T.sigmoid({})", "T.sqrt(T.abs({}))", "T.log(T.abs({}) + 1)")
        return f"{each}x[i, j] = {value.format('x[i, j]')}{k.pick('', ' * y[i, j]', ' - y[i, j]')}"

    def reduction() -> str:
        result, axis, index = k.pick(("row", 1, "i"), ("row", 1, "i"), ("column", 0, "j"))
        scaling = k.pick("", f"for {index} in T.Parallel({(columns, rows)[axis]}):\n    {result}[{index}] *= 0.3\n")
        use = k.pick("x[i, j] -= {}", "x[i, j] = x[i, j] * {} + y[i, j]", "x[i, j] /= T.abs({}) + 1")
        reduce = f"T.reduce_{k.pick('sum', 'sum', 'max', 'abssum')}(x, {result}, dim={axis})\n"
        return reduce + scaling + each + use.format(f"{result}[{index}]")

    def through_shared() -> str:
        back = k.pick("T.copy(staged, x)", f"{each}x[i, j] += staged[{rows - 1} - i, j]")
        scan = k.pick("", "", f"T.cumsum(staged, staged, dim={k.pick(0, 1)})\n")
        return f"T.copy(x, staged)\n{scan}{back}"

    with k.launch(2, threads=k.pick(32, 64, 128)):
        k.allocate("x", "fragment", inner, rows, columns)
        k.allocate("y", k.pick("fragment", "fragment", "shared"), k.pick(dtype, inner), rows, columns)
        k.allocate("staged", "shared", k.pick(dtype, inner), rows, columns)
        k.allocate("row", "fragment", inner, rows)
        k.allocate("column", "fragment", inner, columns)
        k.write(f"T.copy(A[bx * {rows}, 0], x)\nT.copy(B[bx * {rows}, 0], y)")
        if has_gemm and (inner, dtype) != ("bfloat16", "bfloat16"):
            k.allocate("a", "shared", dtype, rows, 16)
            k.allocate("b", "shared", dtype, 16, columns)
            k.write("T.copy(A[0, 0], a)\nT.copy(B[0, 0], b)\nT.gemm(a, b, x)")
        steps = [k.pick(elementwise, elementwise, function, reduction, reduction, through_shared) for _ in range(3)]
        k.write("\n".join(step() for step in steps[: k.pick(2, 3)]))
        k.write(f"T.copy(x, Out[bx * {rows}, 0])")


def thread_chain(k: Draft) -> None:
    dtype = k.pick(*COMMON_FLOATS, "float32", "int32", "uint8", "int16")
    value = expressions.floating if "float" in dtype else expressions.integer
    k.tensor("A", dtype, 4, 64)
    k.tensor("Out", dtype, 2, 64)
    operands = ["A[0, t]", "A[1, t]", "own"]
    with k.launch(1, threads=64):
        k.allocate("slots", "shared", dtype, 64)
        k.write(f't = T.get_thread_binding()\nown = T.alloc_var("{dtype}")\nown = A[2, t]')
        for number in range(k.pick(2, 3, 4)):
            kind = k.pick("let", "let", "assign", "branch", "loop", "exchange")
            if kind == "let":
                k.write(f"v{number} = {cast(value(k, operands, dtype, 1), dtype)}")
                operands += [f"v{number}"] * 2
            elif kind == "assign":
                k.write(f"own = {value(k, operands, dtype, 2)}")
            elif kind == "branch":
                k.write(f"if {expressions.condition(k, operands)}:\n    own = {value(k, operands, dtype, 1)}")
            elif kind == "loop":
                with k.under(f"for j{number} in T.{k.pick('serial', 'unroll')}(4)"):
                    k.write(f"own += {value(k, [f'A[j{number}, t]', 'A[3, t]'], dtype, 1)}")
            else:
                k.write(f"slots[t] = {value(k, operands, dtype, 1)}\nT.sync_threads()")
                k.write("own += slots[63 - t]\nT.sync_threads()")
        k.write(f"Out[0, t] = own\nOut[1, t] = {value(k, operands, dtype, 1)}")


FAMILIES = (tile_chain, tile_chain, tile_chain, thread_chain, thread_chain)
