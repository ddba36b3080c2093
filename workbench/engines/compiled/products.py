"""Matrix products. BLAS first repacks its operands, which small ones never repay, so those are multiplied here.

`spare` is room for `SMALL` numbers.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from workbench.engines.compiled.jit import jit, summing
from workbench.engines.compiled.lanes import LANES, WIDE_LANES, add_product, load, start_of, store, zeros

SMALL = 2**14  # numbers in an operand that stays in cache
STRETCH = 64  # rows that a tile sums over at once. More would push each other out of the fastest cache


@jit
def matrix(flat: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """A view of an array's first numbers. Unlike `reshape` it counts no references, which take a tenth of an update."""
    return numba.carray(start_of(flat), (rows, columns))


@jit
def product(left: np.ndarray, right: np.ndarray, bias: np.ndarray, out: np.ndarray, spare: np.ndarray) -> None:
    """out = left @ right + bias"""
    if right.size > SMALL:
        np.dot(left, right, out)
        for row in range(len(out)):
            for column in range(len(bias)):
                out[row, column] += bias[column]
    elif right.shape[1] >= LANES:
        _in_tiles(left, right, matrix(bias, 1, len(bias)), out)
    else:
        _in_dots(left, _turned(right, matrix(spare, right.shape[1], len(right))), bias, out)


@jit
def product_left_turned(left: np.ndarray, right: np.ndarray, out: np.ndarray, spare: np.ndarray) -> None:
    """out = left.T @ right"""
    if out.size <= SMALL and right.shape[1] >= LANES:
        _in_stretches(left, right, out)
    elif out.size <= SMALL and left.shape[1] >= LANES:  # too narrow for a tile, but its transpose isn't
        turned = matrix(spare, out.shape[1], len(out))
        _in_stretches(right, left, turned)
        _turned(turned, out)
    else:
        np.dot(left.T, right, out)


@jit
def product_right_turned(left: np.ndarray, right: np.ndarray, out: np.ndarray, spare: np.ndarray) -> None:
    """out = left @ right.T"""
    if right.size <= SMALL and len(right) >= LANES:
        _in_tiles(left, _turned(right, matrix(spare, right.shape[1], len(right))), out[:0], out)
    else:
        np.dot(left, right.T, out)


@jit
def _in_stretches(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left.T @ right. Tiles that overlap would add a stretch twice, so those take all the rows as one."""
    stretch = len(left) if out.shape[1] % LANES else STRETCH
    for first in range(0, len(left), stretch):
        rows = slice(first, first + stretch)
        _in_tiles(left[rows].T, right[rows], out if first else out[:0], out)


@jit
def _in_tiles(left: np.ndarray, right: np.ndarray, added: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right + added, where `added` has no rows, one for all, or one for each.

    A core needs eight registers of sums under way to be busy, which with AVX-512 takes the wider tiles.
    """
    if out.shape[1] % WIDE_LANES:
        _in_narrow_tiles(left, right, added, out)
    else:
        _in_wide_tiles(left, right, added, out)


@cache
def _tiled(width: int) -> Callable[..., None]:
    """Four rows by `width` columns are summed in registers at a time. A tile at an edge overlaps its neighbour."""

    def multiply(left: np.ndarray, right: np.ndarray, added: np.ndarray, out: np.ndarray) -> None:
        (rows, inner), columns = left.shape, right.shape[1]
        step = columns if len(added) > 1 else 0
        for a in range(0, rows, 4):
            b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
            for first in range(0, columns, width):
                column = min(first, columns - width)
                sum_a = sum_b = sum_c = sum_d = zeros(width)
                if len(added):
                    sum_a, sum_b = load(added, a * step + column, width), load(added, b * step + column, width)
                    sum_c, sum_d = load(added, c * step + column, width), load(added, d * step + column, width)
                for k in range(inner):
                    lanes = load(right, k * columns + column, width)
                    sum_a = add_product(sum_a, left[a, k], lanes)
                    sum_b = add_product(sum_b, left[b, k], lanes)
                    sum_c = add_product(sum_c, left[c, k], lanes)
                    sum_d = add_product(sum_d, left[d, k], lanes)
                store(out, a * columns + column, sum_a)
                store(out, b * columns + column, sum_b)
                store(out, c * columns + column, sum_c)
                store(out, d * columns + column, sum_d)

    return jit(multiply)


_in_narrow_tiles, _in_wide_tiles = _tiled(LANES), _tiled(WIDE_LANES)


@summing
def _in_dots(left: np.ndarray, turned: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = left @ turned.T + bias, for a result that is too narrow for a tile. Four rows share each column."""
    rows = len(left)
    for a in range(0, rows, 4):
        b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
        for column in range(len(turned)):
            sum_a = sum_b = sum_c = sum_d = bias[column]
            for k in range(left.shape[1]):
                sum_a += left[a, k] * turned[column, k]
                sum_b += left[b, k] * turned[column, k]
                sum_c += left[c, k] * turned[column, k]
                sum_d += left[d, k] * turned[column, k]
            out[a, column], out[b, column], out[c, column], out[d, column] = sum_a, sum_b, sum_c, sum_d


@jit
def _turned(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    for row in range(len(out)):
        for column in range(len(values)):
            out[row, column] = values[column, row]
    return out
