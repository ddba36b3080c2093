"""The random numbers of a run's updates. They are the same in both engines and on every device."""

from typing import NamedTuple

import numpy as np

from workbench.models.randomness import derive

# Dropout needs a number for every unit of every example, which is too many to draw in advance. So each is a hash of a
# 32-bit counter, whose top 24 bits give a number in [0, 1). A round of the hash is x = (x ^ (x >> shift)) * factor.
# The constants are those of Chris Wellons' `lowbias32`.
HASH_ROUNDS = ((16, 0x7FEB352D), (15, 0x846CA68B - 2**32))


class Noise(NamedTuple):
    """One run's sources of random numbers. Each epoch restarts them, so a checkpoint needn't hold their state."""

    generator: np.random.Generator
    dropout_counter: int  # its first value

    @staticmethod
    def of_epoch(seed: int, epoch: int) -> "Noise":
        generator = np.random.default_rng(derive(seed, epoch, 0))
        return Noise(generator, int(generator.integers(2**31)))


def shift_offsets(generator: np.random.Generator, shift: int, examples: int) -> np.ndarray:
    """How many pixels each example's frames move up and left, [examples, 2]."""
    return generator.integers(-shift, shift + 1, (examples, 2))
