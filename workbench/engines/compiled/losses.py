"""The losses. Each returns its sum over a batch, and writes the slopes of its mean, by the outputs."""

from typing import NamedTuple

import numpy as np

from workbench.engines.compiled.jit import jit
from workbench.engines.compiled.layers import ONE, ZERO


class Classes(NamedTuple):
    """The choices whose logits lie side by side in the outputs. Continuous actions have none."""

    counts: np.ndarray  # each choice's classes
    weights: np.ndarray  # for each logit, its class's weight in the loss
    answerable: np.ndarray  # and whether the policy may answer it
    judged: int  # so many choices must be right for an example to be: those of a chunk's first step


@jit
def squared_error(outputs: np.ndarray, targets: np.ndarray, slopes: np.ndarray) -> float:
    rows, width = outputs.shape
    total, share = 0.0, np.float32(2 / (rows * width))
    for row in range(rows):
        for unit in range(width):
            error = outputs[row, unit] - targets[row, unit]
            total += error * error
            slopes[row, unit] = share * error
    return total / width


@jit
def cross_entropy(classes: Classes, logits: np.ndarray, targets: np.ndarray, slopes: np.ndarray) -> tuple[float, int]:
    """The mean over the choices. Also returns how many examples were answered right."""
    rows, choices = targets.shape
    total, right, share = 0.0, 0, np.float32(1 / (rows * choices))
    for row in range(rows):
        end, is_right = 0, True
        for choice in range(choices):
            start, end = end, end + classes.counts[choice]
            target = start + int(targets[row, choice])

            largest, best, answer = logits[row, start], np.float32(-np.inf), start
            for unit in range(start, end):
                largest = max(largest, logits[row, unit])
                if classes.answerable[unit] & (logits[row, unit] > best):
                    best, answer = logits[row, unit], unit
            is_right &= (answer == target) | (choice >= classes.judged)

            odds = ZERO
            for unit in range(start, end):
                gap = logits[row, unit] - largest
                slopes[row, unit] = ONE if gap == ZERO else np.exp(gap)
                odds += slopes[row, unit]
            weight = classes.weights[target]
            total += weight * (np.log(odds) - (logits[row, target] - largest))
            for unit in range(start, end):
                slopes[row, unit] = share * weight * (slopes[row, unit] / odds - (ONE if unit == target else ZERO))
        right += is_right
    return total / choices, right
