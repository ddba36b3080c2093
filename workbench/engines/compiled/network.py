"""The MLP's forward and backward pass. Its parameters lie in one vector, layer after layer, as does its gradient."""

import math
from typing import NamedTuple

import numpy as np

from workbench.engines.compiled import layers
from workbench.engines.compiled.jit import jit
from workbench.engines.compiled.layers import Layer
from workbench.engines.compiled.products import SMALL, matrix

LINE_BYTES = 64


class Shape(NamedTuple):
    widths: np.ndarray  # from the inputs to the outputs
    starts: np.ndarray  # where each layer's parameters start, and where the last one's end
    is_relu: bool
    has_norm: bool


class Tape(NamedTuple):
    """Room for what a forward pass leaves for the backward one. Each has a row a layer, holding a flat batch."""

    values: np.ndarray
    normal: np.ndarray
    scales: np.ndarray
    slopes: np.ndarray  # two rows, which the layers take in turn
    spare: np.ndarray  # for the products


def aligned_zeros(*shape: int) -> np.ndarray:
    """They start on a line of the CPU's cache, so that no register's load straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + LINE_BYTES // 4, np.float32)
    start = -spare.ctypes.data % LINE_BYTES // 4
    return spare[start : start + size].reshape(shape)


def make_tape(shape: Shape, batch_size: int) -> Tape:
    depth, room = len(shape.widths) - 1, batch_size * int(shape.widths[1:].max())
    sizes = (depth, room), (depth, room * shape.has_norm), (depth, batch_size), (2, room), (SMALL,)
    return Tape(*(aligned_zeros(*size) for size in sizes))


@jit
def forward(shape: Shape, weights: np.ndarray, inputs: np.ndarray, tape: Tape) -> np.ndarray:
    rows, last = len(inputs), len(shape.widths) - 2
    for depth in range(last + 1):
        layer, width = layer_at(shape, weights, depth), shape.widths[depth + 1]
        outputs = matrix(tape.values[depth], rows, width)
        layers.linear(layer, inputs, outputs, tape.spare)
        if depth < last:
            if shape.has_norm:
                layers.layer_norm(layer, outputs, matrix(tape.normal[depth], rows, width), tape.scales[depth])
            if shape.is_relu:
                layers.relu(tape.values[depth][: outputs.size])
            else:
                layers.tanh(tape.values[depth][: outputs.size])
        inputs = outputs
    return inputs


@jit
def backward(shape: Shape, weights: np.ndarray, inputs: np.ndarray, tape: Tape, gradients: np.ndarray) -> None:
    """From the slopes of the outputs, which are in the tape's first row of slopes."""
    rows, last = len(inputs), len(shape.widths) - 2
    ours, theirs = tape.slopes[0], tape.slopes[1]
    for depth in range(last, -1, -1):
        layer, gradient = layer_at(shape, weights, depth), layer_at(shape, gradients, depth)
        before, width = shape.widths[depth], shape.widths[depth + 1]
        slopes = matrix(ours, rows, width)
        if depth < last:
            if shape.is_relu:
                layers.relu_backward(tape.values[depth], ours[: slopes.size])
            else:
                layers.tanh_backward(tape.values[depth], ours[: slopes.size])
            if shape.has_norm:
                normal = matrix(tape.normal[depth], rows, width)
                layers.layer_norm_backward(layer, gradient, normal, tape.scales[depth], slopes)
        seen = matrix(tape.values[depth - 1], rows, before) if depth else inputs
        layers.linear_backward(layer, gradient, seen, slopes, matrix(theirs, rows if depth else 0, before), tape.spare)
        ours, theirs = theirs, ours


@jit
def layer_at(shape: Shape, parameters: np.ndarray, depth: int) -> Layer:
    inputs, outputs = shape.widths[depth], shape.widths[depth + 1]
    own = parameters[shape.starts[depth] : shape.starts[depth + 1]]
    rest = own[inputs * outputs :]
    return Layer(matrix(own, inputs, outputs), rest[:outputs], rest[outputs : 2 * outputs], rest[2 * outputs :])
