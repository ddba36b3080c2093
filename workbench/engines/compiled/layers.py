"""Each layer's forward and backward pass. Values are [batch, width], and `slopes` are the loss's derivatives by them.

A backward pass is given the slopes of its outputs, and writes its parameters' derivatives to `gradient`.
"""

from typing import NamedTuple

import numpy as np

from workbench.engines.compiled.jit import jit, summing
from workbench.engines.compiled.products import product, product_left_turned, product_right_turned
from workbench.models.networks.mlp import NORM_EPSILON

ZERO, ONE = np.float32(0), np.float32(1)  # a plain number would turn the arithmetic into float64's

# tanh(x) = x P(x²) / Q(x²): a minimax fit on [0, 9], where tanh reaches 1. Unlike the C library's, it vectorises.
P1, P2, P3, P4 = np.array([0.133839735, 0.00349898802, 2.06611292e-05, 1.34196354e-08], np.float32)
Q1, Q2, Q3, Q4 = np.array([0.46717295, 0.0258901758, 0.000329102516, 7.80465342e-07], np.float32)
SATURATED = np.float32(12)  # by here the fit is past 1


class Layer(NamedTuple):
    weight: np.ndarray  # [inputs, outputs]
    bias: np.ndarray
    gain: np.ndarray  # the layer norm's, or empty
    shift: np.ndarray


@jit
def linear(layer: Layer, inputs: np.ndarray, outputs: np.ndarray, spare: np.ndarray) -> None:
    product(inputs, layer.weight, layer.bias, outputs, spare)


@jit
def linear_backward(
    layer: Layer, gradient: Layer, inputs: np.ndarray, slopes: np.ndarray, below: np.ndarray, spare: np.ndarray
) -> None:
    """`below` receives the slopes of the inputs, unless it is empty."""
    product_left_turned(inputs, slopes, gradient.weight, spare)
    gradient.bias.fill(0)
    for row in range(len(slopes)):
        for unit in range(slopes.shape[1]):
            gradient.bias[unit] += slopes[row, unit]
    if below.size:
        product_right_turned(slopes, layer.weight, below, spare)


@jit
def tanh(values: np.ndarray) -> None:
    for i in range(len(values)):
        x = clamp(values[i], SATURATED)
        s = x * x
        above = ONE + s * (P1 + s * (P2 + s * (P3 + s * P4)))
        below = ONE + s * (Q1 + s * (Q2 + s * (Q3 + s * Q4)))
        values[i] = clamp(x * above / below, ONE)


@jit
def tanh_backward(outputs: np.ndarray, slopes: np.ndarray) -> None:
    for i in range(len(slopes)):
        slopes[i] *= ONE - outputs[i] * outputs[i]


@jit
def relu(values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = ZERO if values[i] < ZERO else values[i]


@jit
def relu_backward(outputs: np.ndarray, slopes: np.ndarray) -> None:
    for i in range(len(slopes)):
        slopes[i] = ZERO if outputs[i] <= ZERO else slopes[i]


@summing
def layer_norm(layer: Layer, values: np.ndarray, normal: np.ndarray, scales: np.ndarray) -> None:
    """Keeps each row's `normal` form, and one over its deviation in `scales`."""
    rows, width = values.shape
    for row in range(rows):
        total = squares = ZERO
        for unit in range(width):
            total += values[row, unit]
        mean = total / np.float32(width)
        for unit in range(width):
            squares += (values[row, unit] - mean) * (values[row, unit] - mean)
        scale = scales[row] = ONE / np.sqrt(squares / np.float32(width) + np.float32(NORM_EPSILON))
        for unit in range(width):
            normal[row, unit] = (values[row, unit] - mean) * scale
            values[row, unit] = normal[row, unit] * layer.gain[unit] + layer.shift[unit]


@summing
def layer_norm_backward(
    layer: Layer, gradient: Layer, normal: np.ndarray, scales: np.ndarray, slopes: np.ndarray
) -> None:
    rows, width = slopes.shape
    gradient.gain.fill(0)
    gradient.shift.fill(0)
    for row in range(rows):
        for unit in range(width):
            gradient.gain[unit] += slopes[row, unit] * normal[row, unit]
            gradient.shift[unit] += slopes[row, unit]
            slopes[row, unit] *= layer.gain[unit]
        total = along = ZERO
        for unit in range(width):
            total += slopes[row, unit]
            along += slopes[row, unit] * normal[row, unit]
        mean, tilt, scale = total / np.float32(width), along / np.float32(width), scales[row]
        for unit in range(width):
            slopes[row, unit] = (slopes[row, unit] - mean - normal[row, unit] * tilt) * scale


@jit
def clamp(value: np.float32, limit: np.float32) -> np.float32:
    """NaN stays NaN."""
    value = limit if value > limit else value
    return -limit if value < -limit else value
