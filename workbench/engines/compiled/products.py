"""Matrix products. BLAS first repacks its operands, which small ones never repay, so those are multiplied here."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import models, register_model

from workbench.engines.compiled.jit import jit

LANES = 16  # numbers that are computed as one. LLVM splits them over whatever registers the CPU has
SMALL = 2**14  # numbers in an operand that stays in cache


@jit
def product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right"""
    if right.shape[1] >= LANES and right.size <= SMALL:
        _in_tiles(left, right, out)
    else:
        np.dot(left, right, out)


@jit
def product_left_turned(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left.T @ right"""
    if right.shape[1] >= LANES and max(left.size, right.size) <= SMALL:
        _in_tiles(left.T, right, out)
    elif left.shape[1] >= LANES and left.size <= SMALL:  # too narrow for a tile, but its transpose isn't
        turned = np.empty((out.shape[1], out.shape[0]), np.float32)
        _in_tiles(right.T, left, turned)
        _transpose(turned, out)
    else:
        np.dot(left.T, right, out)


@jit
def product_right_turned(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right.T"""
    if len(right) >= LANES and right.size <= SMALL:
        turned = np.empty((right.shape[1], right.shape[0]), np.float32)
        _transpose(right, turned)
        _in_tiles(left, turned, out)
    else:
        np.dot(left, right.T, out)


@jit
def _in_tiles(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Four rows by `LANES` columns at a time, summed in registers. A tile at an edge overlaps its neighbour."""
    (rows, inner), columns = left.shape, right.shape[1]
    for a in range(0, rows, 4):
        b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)
            sum_a = sum_b = sum_c = sum_d = _zeros()
            for k in range(inner):
                lanes = _load(right, k * columns + column)
                sum_a = _add_product(sum_a, left[a, k], lanes)
                sum_b = _add_product(sum_b, left[b, k], lanes)
                sum_c = _add_product(sum_c, left[c, k], lanes)
                sum_d = _add_product(sum_d, left[d, k], lanes)
            _store(out, a * columns + column, sum_a)
            _store(out, b * columns + column, sum_b)
            _store(out, c * columns + column, sum_c)
            _store(out, d * columns + column, sum_d)


@jit
def _transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for column in range(len(matrix)):
            out[row, column] = matrix[column, row]


# Numba has no type for a vector register. The rest of this file gives it one, with four operations.

intrinsic: Any = extending.intrinsic  # whose functions are called without their first argument


class Lanes(types.Type):
    pass


LANES_TYPE, VECTOR = Lanes("lanes"), ir.VectorType(ir.FloatType(), LANES)
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


@intrinsic
def _zeros(typing: Any) -> Any:
    return LANES_TYPE(), lambda *_: VECTOR(None)


@intrinsic
def _load(typing: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return LANES_TYPE(array, types.intp), emit


@intrinsic
def _store(typing: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def _add_product(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(VECTOR(None), values[1], cgutils.int32_t(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
        return builder.fadd(values[0], builder.fmul(factors, values[2], flags=["contract"]), flags=["contract"])

    return LANES_TYPE(total, types.float32, lanes), emit


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    """Of the lanes that start at this place in a C-contiguous array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [place]), VECTOR.as_pointer())
