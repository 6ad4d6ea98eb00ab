"""The layouts that `mma.sync` gives the operands of a `T.gemm`, on sm_80 to sm_89."""

from __future__ import annotations

from typing import Literal, NamedTuple

from minitir.model.layouts import digits
from minitir.model.layouts.digits import DigitSum
from minitir.model.layouts.layout import Layout, Rejected, Stride
from minitir.targets.architectures import WARP, WARP_COLUMNS, WARP_ROWS

Policy = Literal["Square", "FullRow", "FullCol"]


class WarpGrid(NamedTuple):
    """The warps along the rows and the columns of the accumulator. Consecutive warps lie below one another."""

    rows: int
    columns: int


def warp_grids(rows: int, columns: int, warps: int) -> list[WarpGrid]:
    """All that divide an accumulator of this shape evenly."""
    grids = (WarpGrid(down, warps // down) for down in range(1, warps + 1) if warps % down == 0)
    return [grid for grid in grids if rows % (grid.rows * WARP_ROWS) == columns % (grid.columns * WARP_COLUMNS) == 0]


def warp_grid(rows: int, columns: int, warps: int, policy: Policy) -> WarpGrid:
    def imbalance(grid: WarpGrid) -> float:
        return abs(rows / (grid.rows * WARP_ROWS) / (columns / (grid.columns * WARP_COLUMNS)) - rows / columns)

    if not (grids := warp_grids(rows, columns, warps)):
        raise Rejected("the warps cannot share the accumulator evenly")
    return min(grids, key=imbalance) if policy == "Square" else grids[-1 if policy == "FullRow" else 0]


def accumulator(rows: int, columns: int, grid: WarpGrid) -> Layout:
    height, width = rows // grid.rows, columns // grid.columns
    i, j = digits.coordinates((rows, columns))
    warp = j // width * grid.rows + i // height
    slot = i % height // 16 * (width // 2) + j % width // 8 * 4 + i % 16 // 8 * 2 + j % 2
    return Layout((rows, columns), warp * WARP + i % 8 * 4 + j % 8 // 2, slot)


def left_operand(rows: int, depth: int, bits: int, grid: WarpGrid, is_transposed: bool) -> Layout:
    shape = (depth, rows) if is_transposed else (rows, depth)
    i, k = digits.coordinates(shape)[:: -1 if is_transposed else 1]
    height, packed = rows // grid.rows, 32 // bits  # One register holds `packed` neighbours along the depth.
    register = (k // (8 * packed) * (height // 16) + i % height // 16) * 4 + k // (4 * packed) % 2 * 2 + i // 8 % 2
    thread = i // height * WARP + _lane(i, k, packed)
    return Layout(shape, thread, register * packed + k % packed, _replicas(grid.rows * WARP, grid.columns))


def right_operand(columns: int, depth: int, bits: int, grid: WarpGrid, is_transposed: bool) -> Layout:
    shape = (columns, depth) if is_transposed else (depth, columns)
    k, j = digits.coordinates(shape)[:: -1 if is_transposed else 1]
    width, packed = columns // grid.columns, 32 // bits
    register = (k // (8 * packed) * (width // 8) + j % width // 8) * 2 + k // (4 * packed) % 2
    thread = j // width * (grid.rows * WARP) + _lane(j, k, packed)
    return Layout(shape, thread, register * packed + k % packed, _replicas(WARP, grid.rows))


def _lane(outer: DigitSum, k: DigitSum, packed: int) -> DigitSum:
    return outer % 8 * 4 + k // packed % 4


def _replicas(scale: int, extent: int) -> tuple[Stride, ...]:
    return (Stride(scale, extent),) if extent > 1 else ()
