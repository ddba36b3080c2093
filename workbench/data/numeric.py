"""For arithmetic that is written once, and serves both NumPy's arrays and torch's tensors."""

import math
import sys
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")


def library(array: "np.ndarray | Tensor") -> ModuleType:
    """NumPy or torch, whichever `array` belongs to. Whoever holds a tensor has imported torch already."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def argmax(values: Array) -> Array:
    """The place of the largest value along the last axis."""
    if isinstance(values, np.ndarray):
        return np.asarray(values.argmax(axis=-1))
    return values.max(dim=-1).indices  # torch's own argmax takes several times as long


def pick(values: Array, index: Array) -> Array:
    """One row of each matrix. [..., rows, width], [...] -> [..., width]."""
    if isinstance(values, np.ndarray):
        return np.take_along_axis(values, index[..., None, None], axis=-2)[..., 0, :]
    return values.gather(-2, index[..., None, None].expand_as(values[..., :1, :])).squeeze(-2)


def take(values: Array, rows: Array) -> Array:
    """`values[rows]`, which is several times slower."""
    if isinstance(values, np.ndarray):
        return values.take(rows, axis=0)
    return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def merged(values: Array, axis: int) -> Array:
    """With all the axes from `axis` on as one."""
    return values.reshape(*values.shape[:axis], math.prod(values.shape[axis:]))
