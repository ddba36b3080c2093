"""Reads, augments and encodes a batch's images, just before the update that needs them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from workbench.data.images import Images
from workbench.engines.noise import shift_offsets
from workbench.engines.pytorch.noise import StackedNoise
from workbench.models.encoder import Encoder


class Cameras:
    """The encoder of one run (runs with images train alone). In training, frames shift by up to `shift` pixels."""

    def __init__(self, encoder: Encoder, shift: int, noise: StackedNoise, device: torch.device) -> None:
        self.encoder, self._shift, self._noise, self._device = encoder, shift, noise, device

    def features(self, images: Mapping[str, Images], rows: np.ndarray) -> Tensor:
        """The features of these rows' images, with gradients. [examples, steps] -> [examples, steps, features]."""
        frames = [each[rows] for each in images.values()]
        if self._shift and self.encoder.training:
            frames = [
                shifted(each, shift_offsets(self._noise.generators[0], self._shift, len(rows))) for each in frames
            ]
        return self.encoder([torch.from_numpy(each).to(self._device, non_blocking=True) for each in frames])


def shifted(frames: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Move each example's frames up and left by its `offsets` [examples, 2], and fill the gap with the edge pixels.

    `frames` is [examples, steps, height, width, channels]. All the steps of an example move together, so that the shift
    doesn't look like motion.
    """
    moved = np.empty_like(frames)
    height, width = frames.shape[2:4]
    for source, target, (down, across) in zip(frames, moved, offsets.tolist(), strict=True):
        top, bottom, left, right = max(0, -down), height - max(0, down), max(0, -across), width - max(0, across)
        target[:, top:bottom, left:right] = source[:, top + down : bottom + down, left + across : right + across]
        if across:
            gap, edge = (slice(right, None), right - 1) if across > 0 else (slice(left), left)
            target[:, :, gap] = target[:, :, edge, None]
        if down:
            gap, edge = (slice(bottom, None), bottom - 1) if down > 0 else (slice(top), top)
            target[:, gap] = target[:, edge, None]
    return moved
