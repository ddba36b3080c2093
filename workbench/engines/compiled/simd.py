"""What Numba lacks: a SIMD vector of floats, with arithmetic, loads and stores.

Numbers mix with vectors in arithmetic, as they do with NumPy's arrays. A matrix here has contiguous rows.
"""

import copy
import operator
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from workbench.engines.compiled.jit import intrinsic, jit
from workbench.engines.noise import HASH_ROUNDS

# The number of floats in one vector. LLVM splits a vector over whatever registers the CPU has: two, with AVX.
LANES = 32 if "+avx512f" in get_host_cpu_features() else 16
GROUP = 8  # the neighbouring numbers that `group_totals` adds up
FLOATS, INTEGERS, FLAGS = (ir.VectorType(each, LANES) for each in (ir.FloatType(), ir.IntType(32), ir.IntType(1)))
HALF = ir.VectorType(ir.FloatType(), LANES // 2)


class Vector(types.Type):
    def __init__(self, llvm: ir.VectorType) -> None:
        super().__init__(str(llvm))
        self.llvm = llvm


extending.register_model(Vector)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.llvm))
vector, mask = Vector(FLOATS), Vector(FLAGS)


def _define(function: Any, result: Vector, emit: Any) -> None:
    """Define a binary operator for two vectors, or for a vector and a number."""
    extending.type_callable(function)(lambda _: lambda left, right: result if vector in (left, right) else None)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        extending.lower_builtin(function, *kinds)(lambda *call: emit(call[1], *_as_vectors(*call)))


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        value if isinstance(kind, Vector) else broadcast(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, values, strict=True)
    ]


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(
            _function, vector, lambda builder, *pair, op=_instruction: getattr(builder, op)(*pair, flags=["contract"])
        )
for _function, _symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.eq, "==")):
    _define(_function, mask, lambda builder, *pair, op=_symbol: builder.fcmp_ordered(op, *pair))


@intrinsic
def full(_: Any, number: Any) -> Any:
    return vector(number), lambda *call: _as_vectors(*call)[0]


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return vector(condition, chosen, otherwise), lambda *call: call[1].select(*_as_vectors(*call))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The vector that starts here. Past the row's end it has zeros."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return Matrix(context, builder, matrix, values[0]).load([values[1]], values[2])[0]

    return vector(matrix, types.intp, types.intp), emit


@intrinsic
def load_bytes(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The uint8 that start here, as floats. The row must have a whole vector of them."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), LANES)
        address = Matrix(context, builder, matrix, values[0]).address(values[1], values[2], kind, is_contiguous=False)
        return builder.uitofp(builder.load(address, align=1), FLOATS)

    return vector(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write a vector, or as much of it as fits in the row."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        Matrix(context, builder, matrix, values[0]).store([values[1]], values[2], [values[3]])

    return types.void(matrix, types.intp, types.intp, vector), emit


@intrinsic
def head(_: Any, value: Any, count: Any) -> Any:
    """The vector with zeros after its first `count` numbers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(_first(builder, values[1]), values[0], FLOATS(None))

    return vector(vector, types.intp), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of a vector's numbers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums = values[0]
        while half := sums.type.count // 2:
            sums = builder.fadd(*(shuffle(builder, sums, sums, range(first, first + half)) for first in (0, half)))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float32(vector), emit


@intrinsic
def group_totals(_: Any, value: Any) -> Any:
    """The vector with each number replaced by the sum of its group."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums, distance = values[0], GROUP
        while distance := distance // 2:
            sums = builder.fadd(sums, shuffle(builder, sums, sums, [lane ^ distance for lane in range(LANES)]))
        return sums

    return vector(vector), emit


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _llvm(builder, f"sqrt.v{LANES}f32", FLOATS, *values)


@intrinsic
def log(_: Any, value: Any) -> Any:
    return vector(vector), lambda _, builder, __, values: _llvm(builder, f"log.v{LANES}f32", FLOATS, *values)


@jit
def exp(x: Any) -> Any:
    """For x up to 88. It is 0 from -60 down, which keeps slow denormal numbers out of the gradients."""
    whole = (x * 1.44269504 + 12582912.0) - 12582912.0  # rounds x / log(2), as adding 1.5 * 2**23 drops the fraction
    r = x - whole * 0.693359375 + whole * 2.12194440e-4  # log(2) in two parts, of which the first multiplies exactly
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return where(x < -60, 0, series * _power_of_two(whole))


@intrinsic
def _power_of_two(_: Any, exponent: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        biased = builder.bitcast(builder.fadd(values[0], FLOATS(2.0**23 + 127)), INTEGERS)  # in the lowest bits
        return builder.bitcast(builder.shl(biased, INTEGERS(23)), FLOATS)

    return vector(vector), emit


@intrinsic
def uniform(_: Any, counter: Any) -> Any:
    """The random numbers that `engines/noise.py` describes, for the counters from this one on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.add(broadcast(builder, builder.trunc(values[0], cgutils.int32_t)), INTEGERS(list(range(LANES))))
        for shift, factor in HASH_ROUNDS:
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, INTEGERS(shift))), INTEGERS(factor))
        return builder.fmul(builder.sitofp(builder.lshr(bits, INTEGERS(8)), FLOATS), FLOATS(2.0**-24))

    return vector(types.int64), emit


class Matrix:
    """Emits the instructions that read and write a matrix."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self._builder, self._data = builder, builder.bitcast(array.data, cgutils.voidptr_t)
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)

    def moved(self, offset: Any) -> "Matrix":
        """The matrix of this shape that lies `offset` bytes further on."""
        other = copy.copy(self)
        other._data = self._builder.gep(self._data, [offset])
        return other

    def address(self, row: Any, column: Any, kind: Any = FLOATS, is_contiguous: bool = True) -> Any:
        builder, step = self._builder, cgutils.intp_t(4) if is_contiguous else self.strides[1]
        start = builder.gep(self._data, [builder.mul(row, self.strides[0])])
        return builder.bitcast(builder.gep(start, [builder.mul(column, step)]), kind.as_pointer())

    def load(self, rows: list[Any], column: Any) -> list[Any]:
        builder, results = self._builder, [cgutils.alloca_once(self._builder, FLOATS) for _ in rows]
        for kind, lanes in self._cases(column):
            for row, result in zip(rows, results, strict=True):
                address = self.address(row, column, kind)
                if lanes is None:
                    value = shuffle(builder, builder.load(address, align=4), kind(None), range(LANES))
                else:
                    rest = cgutils.int32_t(4), lanes, FLOATS(None)
                    value = _llvm(builder, f"masked.load.v{LANES}f32.p0", FLOATS, address, *rest)
                builder.store(value, result)
        return [builder.load(result) for result in results]

    def store(self, rows: list[Any], column: Any, vectors: list[Any]) -> None:
        builder = self._builder
        for kind, lanes in self._cases(column):
            for row, value in zip(rows, vectors, strict=True):
                address = self.address(row, column, kind)
                if lanes is None:
                    builder.store(shuffle(builder, value, value, range(kind.count)), address, align=4)
                else:
                    _llvm(
                        builder,
                        f"masked.store.v{LANES}f32.p0",
                        ir.VoidType(),
                        value,
                        address,
                        cgutils.int32_t(4),
                        lanes,
                    )

    def _cases(self, column: Any) -> Iterator[tuple[Any, Any]]:
        """Branch on whether a whole vector is left of the row, half of one, or any other part, which needs a mask.

        Yields each branch's type and mask. Half a vector has its own branch, as a load waits for a masked store nearby.
        """
        builder, remaining = self._builder, self._builder.sub(self.columns, column)
        with builder.if_else(builder.icmp_signed(">=", remaining, remaining.type(LANES)), likely=True) as (whole, less):
            with whole:
                yield FLOATS, None
            with (
                less,
                builder.if_else(builder.icmp_signed("==", remaining, remaining.type(HALF.count))) as (half, part),
            ):
                with half:
                    yield HALF, None
                with part:
                    yield FLOATS, _first(builder, remaining)


def broadcast(builder: Any, number: Any, lanes: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, cgutils.int32_t(0))
    return shuffle(builder, first, first, [0] * lanes)


def shuffle(builder: Any, left: Any, right: Any, indices: Any) -> Any:
    """The numbers at these indices of the two vectors, laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(cgutils.int32_t, len(indices))(list(indices)))


def _first(builder: Any, count: Any) -> Any:
    """A mask of the first `count` lanes."""
    return builder.icmp_signed(
        "<", INTEGERS(list(range(LANES))), broadcast(builder, builder.trunc(count, cgutils.int32_t))
    )


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)
