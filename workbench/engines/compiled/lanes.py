"""What Numba lacks: a type for a vector register with four operations on it, and an array's bare address."""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import models, register_model

LANES = 16  # numbers that are computed as one. LLVM splits them over whatever registers the CPU has

intrinsic: Any = extending.intrinsic  # whose functions are called without their first argument


class Lanes(types.Type):
    pass


LANES_TYPE, VECTOR = Lanes("lanes"), ir.VectorType(ir.FloatType(), LANES)
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


@intrinsic
def zeros(_: Any) -> Any:
    return LANES_TYPE(), lambda *_: VECTOR(None)


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return LANES_TYPE(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, place: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def add_product(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(VECTOR(None), values[1], cgutils.int32_t(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
        return builder.fadd(values[0], builder.fmul(factors, values[2], flags=["contract"]), flags=["contract"])

    return LANES_TYPE(total, types.float32, lanes), emit


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(types.float32)(array), emit


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    """Of the lanes that start at this place in a C-contiguous array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [place]), VECTOR.as_pointer())
