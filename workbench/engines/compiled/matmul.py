"""Matrix multiplication. Unlike BLAS, it costs nothing to call on small operands, and never starts threads itself."""

import numpy as np

from workbench.engines.compiled.graph import Graph, aligned_zeros
from workbench.engines.compiled.simd import LANES, full, load, store, total
from workbench.engines.compiled.tiles import PANEL_ROWS, SQUARE, TILE_ROWS, block, copy_square, multiply_tile, new_panel

BLOCK_ROWS = 48 * TILE_ROWS  # so many rows of the left operand, by `PANEL_ROWS` columns, stay in the L2 cache
UNPACKED_BYTES = 2**14  # a panel that spans no more than this stays in the L1 cache where it is
NARROW = 4  # up to this many columns, dot products are faster than tiles that are mostly padding


def matmul(graph: Graph, left: np.ndarray, right: np.ndarray, out: np.ndarray, bias: np.ndarray | None = None) -> None:
    """Record `out = left @ right + bias`. `left` or `right` may be a transposed view."""
    rows, columns = out.shape
    added = aligned_zeros(1, columns) if bias is None else bias
    if columns <= NARROW and left.strides[1] == left.itemsize:
        graph.call(copy, right.T, transposed := aligned_zeros(*right.T.shape))
        graph.call(_in_dots, left, transposed, added, out)
    elif columns < min(rows, LANES) and left.strides[1] != left.itemsize and bias is None:  # the transpose fills tiles
        transposed = aligned_zeros(columns, rows)
        graph.call(_in_tiles, right.T, left.T, np.broadcast_to(aligned_zeros(1, rows), (columns, rows)), transposed)
        graph.call(copy, transposed.T, out)
    else:
        graph.call(_in_tiles, left, right, np.broadcast_to(added, out.shape), out)


def copy(source: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = source`, for matrices with any strides."""
    rows, columns = out.shape
    if rows < columns:
        for row in range(rows):
            for column in range(columns):
                out[row, column] = source[row, column]
    else:
        for column in range(columns):
            for row in range(rows):
                out[row, column] = source[row, column]


def add_products(left: np.ndarray, right: np.ndarray, added: np.ndarray, out: np.ndarray) -> None:
    """out[i] = added[i] + the sum over j of left[i, j] @ right[j].

    It reads up to a vector past the end of `right`, which must therefore come from `aligned_zeros`.
    """
    terms, (rows, columns), depth = (len(right), left.strides[1], right.strides[0]), out.shape[1:], right.shape[1]
    for column in range(0, columns, LANES):
        width = min(LANES, columns - column)
        panel = block(right[0], 0, column, depth, width)
        for index in range(len(out)):
            for row in range(0, rows, TILE_ROWS):
                height = min(TILE_ROWS, rows - row)
                tile, place = block(left[index, 0], row, 0, height, depth), (row, column, height, width)
                multiply_tile(tile, panel, block(added[index], *place), block(out[index], *place), terms)


def _in_tiles(left: np.ndarray, right: np.ndarray, added: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right + added. One panel of `right` at a time meets each tile of `left`."""
    packed = new_panel()
    for top in range(0, len(out), BLOCK_ROWS):
        bottom = min(top + BLOCK_ROWS, len(out))
        for first in range(0, len(right), PANEL_ROWS):
            depth, start = min(PANEL_ROWS, len(right) - first), out if first else added
            for column in range(0, out.shape[1], LANES):
                width = min(LANES, out.shape[1] - column)
                panel = block(right, first, column, depth, width)
                if right.strides[1] != 4:
                    whole = depth - depth % SQUARE if width == LANES and right.strides[0] == 4 else 0
                    for row in range(0, whole, SQUARE):
                        for at in range(0, LANES, SQUARE):
                            copy_square(block(panel, row, at, SQUARE, SQUARE), block(packed, row, at, SQUARE, SQUARE))
                    for row in range(whole, depth):
                        store(packed, row, 0, full(0))
                        for at in range(width):
                            packed[row, at] = panel[row, at]
                    panel = packed
                elif width < LANES or (depth * right.strides[0] > UNPACKED_BYTES and bottom - top > TILE_ROWS):
                    for row in range(depth):
                        store(packed, row, 0, load(panel, row, 0))
                    panel = packed
                row = top
                while row < bottom:
                    height = bottom - row
                    if height > TILE_ROWS:  # the last two tiles share their rows, since a low tile is slow
                        height = min(TILE_ROWS, (height + 1) >> 1)
                    tile = block(left, row, first, height, depth)
                    place = row, column, height, width
                    multiply_tile(tile, panel, block(start, *place), block(out, *place), (1, 0, 0))
                    row += height


def _in_dots(left: np.ndarray, transposed: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = left @ transposed.T + bias"""
    for column in range(len(transposed)):
        for row in range(len(left)):
            sums = full(0)
            for first in range(0, left.shape[1], LANES):
                sums += load(left, row, first) * load(transposed, column, first)
            out[row, column] = total(sums) + bias[0, column]
