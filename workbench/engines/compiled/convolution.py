"""The kernels of the built-in encoder, for one image. Its convolutions are `matmul.add_products`.

An image's values are [cells, channels]. A norm's groups are `GROUP` neighbouring channels.
"""

import numpy as np

from workbench.engines.compiled.simd import GROUP, LANES, exp, full, group_totals, load, load_bytes, sqrt, store, where


def clear(matrix: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(0, matrix.shape[1], LANES):
            store(matrix, row, column, full(0))


def copy_rows(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            store(out, row, column, load(source, row, column))


def read_pixels(
    frame: np.ndarray, channels: int, offsets: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    """Normalise a frame [height, width * channels], and move it as `pytorch.cameras.shifted` does."""
    (height, width), across = frame.shape, offsets[1] * channels
    left, right = max(0, -across), width - max(0, across)
    centre, factor = mean[0], np.float32(1) / scale[0]
    for row in range(height):
        source = min(max(row + offsets[0], 0), height - 1)
        if right - left < LANES:
            for column in range(left, right):
                out[row, column] = (np.float32(frame[source, column + across]) - centre) * factor
        else:
            for first in range(left, right, LANES):
                column = min(first, right - LANES)  # the last vector overlaps the one before
                store(out, row, column, (load_bytes(frame, source, column + across) - centre) * factor)
        for column in range(left - 1, -1, -1):
            out[row, column] = out[row, column + channels]
        for column in range(right, width):
            out[row, column] = out[row, column - channels]


def group_norm(values: np.ndarray, epsilon: float, scales: np.ndarray) -> None:
    """Normalise each group of channels in place, and leave each channel's 1 / std in `scales` [1, channels]."""
    cells, channels = values.shape
    for first in range(0, channels, LANES):
        sums = squares = full(0)
        for cell in range(cells):
            sums += load(values, cell, first)
        means = group_totals(sums) / (cells * GROUP)
        for cell in range(cells):
            centred = load(values, cell, first) - means
            squares += centred * centred
        scale = 1 / sqrt(group_totals(squares) / (cells * GROUP) + epsilon)
        store(scales, 0, first, scale)
        for cell in range(cells):
            store(values, cell, first, (load(values, cell, first) - means) * scale)


def scale_and_relu(normalised: np.ndarray, gain: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, normalised.shape[1], LANES):
        gains, shifts = load(gain, 0, first), load(shift, 0, first)
        for cell in range(len(normalised)):
            x = load(normalised, cell, first) * gains + shifts
            store(out, cell, first, where(x < 0, 0, x))


def group_norm_backward(
    normalised: np.ndarray,
    scales: np.ndarray,
    gain: np.ndarray,
    grads: np.ndarray,
    gain_gradient: np.ndarray,
    shift_gradient: np.ndarray,
) -> None:
    """Turn `grads` into those of the norm's inputs, and add to the gradients of its gain and shift."""
    cells, channels = grads.shape
    for first in range(0, channels, LANES):
        sums = products = full(0)
        for cell in range(cells):
            sums += load(grads, cell, first)
            products += load(grads, cell, first) * load(normalised, cell, first)
        store(shift_gradient, 0, first, load(shift_gradient, 0, first) + sums)
        store(gain_gradient, 0, first, load(gain_gradient, 0, first) + products)
        gains, scale = load(gain, 0, first), load(scales, 0, first)
        means = group_totals(sums * gains) / (cells * GROUP)
        projections = group_totals(products * gains) / (cells * GROUP)
        for cell in range(cells):
            grad = load(grads, cell, first) * gains - means - load(normalised, cell, first) * projections
            store(grads, cell, first, grad * scale)


def add_bias_gradient(grads: np.ndarray, gradient: np.ndarray) -> None:
    for first in range(0, grads.shape[1], LANES):
        sums = load(gradient, 0, first)
        for cell in range(len(grads)):
            sums += load(grads, cell, first)
        store(gradient, 0, first, sums)


def keypoints(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """`out` [3, channels] is each channel's expected row and column, and its mean. `values` becomes its softmax."""
    cells, channels = values.shape
    for first in range(0, channels, LANES):
        highest = load(values, 0, first)
        sums = total = down = across = full(0)
        for cell in range(cells):
            x = load(values, cell, first)
            highest, sums = where(x > highest, x, highest), sums + x
        for cell in range(cells):
            weight = exp(load(values, cell, first) - highest)
            store(values, cell, first, weight)
            total, down, across = total + weight, down + weight * places[cell, 0], across + weight * places[cell, 1]
        factor = 1 / total
        for cell in range(cells):
            store(values, cell, first, load(values, cell, first) * factor)
        store(out, 0, first, down * factor)
        store(out, 1, first, across * factor)
        store(out, 2, first, sums / cells)


def keypoints_backward(
    softmax: np.ndarray, places: np.ndarray, outputs: np.ndarray, grads: np.ndarray, out: np.ndarray
) -> None:
    cells, channels = softmax.shape
    for first in range(0, channels, LANES):
        down, across, mean = load(grads, 0, first), load(grads, 1, first), load(grads, 2, first) / cells
        expected = down * load(outputs, 0, first) + across * load(outputs, 1, first)
        for cell in range(cells):
            gain = down * places[cell, 0] + across * places[cell, 1] - expected
            store(out, cell, first, load(softmax, cell, first) * gain + mean)
