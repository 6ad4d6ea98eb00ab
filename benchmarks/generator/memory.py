"""Kernels that move data: copies, guards, fills and indexing."""

import itertools

from benchmarks.generator.draft import COMMON_FLOATS, Draft

TYPES = (*COMMON_FLOATS, "int8", "uint8", "int16", "int32", "int64", "float64")
SCOPES = ("shared", "fragment")


def ragged_copy(k: Draft) -> None:
    """A tile goes through a chain of buffers. It may hang over any edge of either tensor."""
    dtype = k.pick(*TYPES)
    types = COMMON_FLOATS if dtype in COMMON_FLOATS else (dtype,)
    rows, columns = k.pick(4, 8, 16), k.pick(16, 32, 64)
    height = k.dynamic("rows") if k.maybe(0.2) else k.size(rows)
    batch = k.pick((), (), (2,))
    k.tensor("A", dtype, *batch, height, k.size(columns))
    k.tensor("Out", k.pick(*types), height, k.size(columns))
    top, left = (
        f"bx * {rows}{k.pick('', '', ' - 1', ' + 2')}",
        f"by * {columns}{k.pick('', '', ' - 8', ' + 1', ' - 3')}",
    )

    def region(row: str, column: str) -> str:
        return k.pick(f"{row}, {column}", f"{row} : {row} + {rows}, {column} : {column} + {columns}")

    with k.launch(f"T.ceildiv({height}, {rows})", 2, threads=k.pick(32, 64)):
        chain = [f"tile{number}" for number in range(k.pick(1, 2, 3))]
        for name in chain:
            k.allocate(name, k.pick(*SCOPES), k.pick(dtype, k.pick(*types)), rows, columns)
        if k.maybe(0.2):
            k.write(f"T.annotate_safe_value({{A: T.{dtype}(7)}})")
        stops = [
            f"A[{'1, ' * len(batch)}{region(top, left)}]",
            *chain,
            f"Out[{region(f'bx * {rows}', f'by * {columns}')}]",
        ]
        for source, target in itertools.pairwise(stops):
            k.write(f"T.copy({source}, {target})")


def partial_tiles(k: Draft) -> None:
    """Fills and copies of parts of a tile, and other shapes for it."""
    dtype, rows, columns = k.pick(*TYPES), k.pick(8, 16), k.pick(16, 32)
    scope = k.pick("shared", "shared", "fragment")
    ending = k.pick("copy", "copy", "transpose", "swapped", "reshape") if scope == "shared" else "copy"
    shapes = {"copy": (rows, columns), "reshape": (rows * columns,)}
    k.tensor("A", dtype, rows, columns)
    k.tensor("Out", dtype, *shapes.get(ending, (columns, rows)))
    value = k.pick(3, 1.7, 0.1, f'T.max_value("{dtype}")', f'T.min_value("{dtype}")', "bx + 2", "A[1, 1]")
    half = columns // 2
    with k.launch(1, threads=k.pick(32, 64, 128)):
        k.allocate("tile", scope, dtype, rows, columns)
        k.write(k.pick("T.clear(tile)", f"T.fill(tile, {value})", "T.copy(A, tile)"))
        steps = [
            f"T.fill(tile[0:{rows // 2}, :], {value})",
            f"T.clear(tile[:, {half}:{columns}])",
            f"T.copy(A[:, {half}:{columns}], tile[:, 0:{half}])",
            "T.copy(A[0:4, :], tile[4:8, :])",
            f"T.copy(A[2, :], tile[{rows - 1}, :])",
        ]
        k.write("\n".join(k.random.sample(steps, 2 if scope == "shared" else 1)))
        if ending == "transpose":
            k.allocate("turned", "shared", dtype, columns, rows)
            k.write("T.transpose(tile, turned)\nT.copy(turned, Out)")
        elif ending == "swapped":
            k.write(f"for i, j in T.Parallel({columns}, {rows}):\n    Out[i, j] = tile[j, i]")
        else:
            k.write(f"T.copy({f'T.reshape(tile, ({rows * columns},))' if ending == 'reshape' else 'tile'}, Out)")


def guarded_accesses(k: Draft) -> None:
    """Loads and stores that leave their tensors, which TileLang guards."""
    dtype, size = k.pick(*COMMON_FLOATS, "int32"), k.size(128)
    k.tensor("A", dtype, size)
    k.tensor("Table", dtype, 40, 8)
    k.tensor("Picks", "uint8", size)
    k.tensor("Out", dtype, k.size(128))
    reach = k.pick(1, 2, 4, 9)
    with k.launch(2, threads=k.pick(32, 128)), k.under("for j in T.Parallel(128)"):
        k.write("i = bx * 128 + j")
        k.write(
            k.pick(
                f"Out[i] = A[i - {reach}] + A[i] + A[i + {reach}]",
                f"Out[i + {reach}] = A[i] + 1",
                "Out[i] = T.max(A[2 * i], A[2 * i + 1])",
                f"Out[i] = A[{size - reach} - i] - 1",
                'Out[i] = Table[T.cast(Picks[i], "int32") % 50, i % 8]',
                'Out[i] = A[T.cast(Picks[i], "int32") - 20] * 2',
                "Out[i] = Table[i // 10, i % 10] + 1",
                f"Out[i] = T.if_then_else(i >= {reach}, A[i - {reach}], T.{dtype}(5))",
                f"if A[i + {reach}] > 0:\n    Out[i] = A[i]\nelse:\n    Out[i] = -1",
                f"Out[i] += A[i + {reach}]",
            )
        )


def broadcasts(k: Draft) -> None:
    """Tiles of different ranks in one loop, whose layouts have to fit."""
    dtype, rows, columns = k.pick(*COMMON_FLOATS, "int32"), k.pick(8, 16, 32), k.pick(16, 32, 64)
    k.tensor("A", dtype, 2 * rows, columns)
    k.tensor("Row", dtype, columns)
    k.tensor("Column", dtype, 2 * rows)
    k.tensor("Out", dtype, 2 * rows, columns)
    with k.launch(2, threads=k.pick(32, 64, 128)):
        k.allocate("tile", k.pick(*SCOPES), dtype, rows, columns)
        k.allocate("row", k.pick(*SCOPES), dtype, columns)
        k.allocate("column", k.pick(*SCOPES), dtype, rows)
        k.write(f"T.copy(A[bx * {rows}, 0], tile)\nT.copy(Row, row)\nT.copy(Column[bx * {rows}], column)")
        with k.under(f"for i, j in T.Parallel({rows}, {columns})"):
            k.write(
                k.pick(
                    "tile[i, j] = tile[i, j] * column[i] + row[j]",
                    "tile[i, j] = (tile[i, j] - column[i]) * row[j]",
                    f"tile[i, j] = T.if_then_else(bx * {rows} + i >= j, tile[i, j] + row[j], column[i])",
                    "tile[i, j] += column[i] * row[j]",
                    f'tile[i, j] = tile[i, j] * row[j] + T.cast(i * {columns} + j, "{dtype}") - column[i]',
                )
            )
        k.write(f"T.copy(tile, Out[bx * {rows}, 0])")


FAMILIES = (ragged_copy, ragged_copy, partial_tiles, guarded_accesses, broadcasts)
