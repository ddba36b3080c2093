"""The innermost steps of a matrix product, which are written as LLVM instructions so that they stay in registers."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from workbench.engines.compiled.jit import intrinsic, make_array
from workbench.engines.compiled.simd import FLOATS, HALF, LANES, Matrix, broadcast, shuffle

TILE_ROWS = 6  # their sums fill 12 of AVX2's 16 registers
PANEL_ROWS = 256  # a panel is this many rows of one vector each, and stays in the L1 cache
SQUARE = 8  # the side of the blocks that are transposed in registers
MATRIX = types.Array(types.float32, 2, "A")
index = cgutils.intp_t


@intrinsic
def block(_: Any, matrix: Any, row: Any, column: Any, rows: Any, columns: Any) -> Any:
    """`matrix[row : row + rows, column : column + columns]`, without the checks of a slice."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = Matrix(context, builder, matrix, values[0])
        data = whole.address(values[1], values[2], ir.FloatType(), is_contiguous=False)
        return make_array(context, builder, MATRIX, data, values[3:], whole.strides)

    return MATRIX(matrix, *[types.intp] * 4), emit


@intrinsic
def new_panel(_: Any) -> Any:
    """An uninitialised matrix of `PANEL_ROWS` by `LANES`, on the calling thread's stack."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(ir.FloatType(), PANEL_ROWS * LANES)
            data.align = 64
        return make_array(
            context, builder, MATRIX, data, [index(PANEL_ROWS), index(LANES)], [index(4 * LANES), index(4)]
        )

    return MATRIX(), emit


@intrinsic
def multiply_tile(_: Any, left: Any, panel: Any, added: Any, out: Any, terms: Any) -> Any:
    """out = left @ panel + added, for at most `TILE_ROWS` rows and `LANES` columns. `left` may have any strides.

    `terms` says how many such products to add up, and how many bytes lie between their `left`s and their `panel`s.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, panel, added, out = (Matrix(context, builder, MATRIX, value) for value in values[:4])
        count, *steps = cgutils.unpack_tuple(builder, values[4])
        end = builder.append_basic_block()
        is_narrow = builder.icmp_signed("<=", out.columns, index(HALF.count))  # then a row takes one register, not two
        switch = builder.switch(builder.select(is_narrow, builder.neg(out.rows), out.rows), end)
        for height, (sign, kind) in product(range(1, TILE_ROWS + 1), [(1, FLOATS), (-1, HALF)]):
            switch.add_case(sign * height, case := builder.append_basic_block())
            builder.position_at_end(case)
            rows, lanes = [index(row) for row in range(height)], kind.count
            starts = (shuffle(builder, start, start, range(lanes)) for start in added.load(rows, index(0)))
            sums = [cgutils.alloca_once_value(builder, start) for start in starts]
            with cgutils.for_range(builder, count) as term, cgutils.for_range(builder, left.columns) as loop:
                left_offset, panel_offset = (builder.mul(term.index, step) for step in steps)
                right = builder.load(panel.moved(panel_offset).address(loop.index, index(0), kind), align=4)
                for row, running in zip(rows, sums, strict=True):
                    address = left.moved(left_offset).address(row, loop.index, FLOATS.element, is_contiguous=False)
                    factor = broadcast(builder, builder.load(address), lanes)
                    added_now = builder.fmul(factor, right, flags=["contract"])
                    builder.store(builder.fadd(builder.load(running), added_now, flags=["contract"]), running)
            results = (builder.load(running) for running in sums)
            out.store(rows, index(0), [shuffle(builder, each, each, range(LANES)) for each in results])
            builder.branch(end)
        builder.position_at_end(end)

    return types.void(MATRIX, MATRIX, MATRIX, MATRIX, types.UniTuple(types.intp, 3)), emit


@intrinsic
def copy_square(_: Any, source: Any, out: Any) -> Any:
    """Copy a block of `SQUARE` by `SQUARE`, from contiguous columns to contiguous rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, out = (Matrix(context, builder, MATRIX, value) for value in values)
        half = ir.VectorType(ir.FloatType(), 4)

        def four(row: int, column: int) -> Any:
            return builder.load(source.address(index(row), index(column), half, is_contiguous=False), align=4)

        for first in (0, 4):
            # Each register holds four rows of two columns. Two rounds of interleaving transpose both of its halves.
            lines = [shuffle(builder, four(first, at), four(first, at + 4), range(8)) for at in range(4)]
            for _ in range(2):
                orders = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
                lines = [shuffle(builder, lines[at], lines[at + 2], order) for at in (0, 1) for order in orders]
            for row, line in enumerate(lines, first):
                builder.store(line, out.address(index(row), index(0), line.type), align=4)

    return types.void(MATRIX, MATRIX), emit
