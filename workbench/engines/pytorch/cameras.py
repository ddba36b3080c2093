"""The images of a batch: read, shifted and encoded, just before the update that needs them."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from workbench.data.images import Images


class Cameras:
    """For one run, since a run with images trains alone. Only in training are frames shifted, by up to `shift`."""

    def __init__(self, encoder: nn.Module, shift: int, generator: torch.Generator, device: torch.device) -> None:
        self._encoder, self._shift, self._generator, self._device = encoder, shift, generator, device

    def features(self, images: Mapping[str, Images], rows: np.ndarray) -> Tensor:
        """[examples, steps] -> [examples, steps, features], which gradients flow back from."""
        frames = [each[rows] for each in images.values()]
        if self._shift and self._encoder.training:
            frames = [shifted(each, self._offsets(len(rows))) for each in frames]
        return self._encoder([torch.from_numpy(each).to(self._device) for each in frames])

    def _offsets(self, count: int) -> np.ndarray:
        drawn = torch.randint(2 * self._shift + 1, (count, 2), generator=self._generator, device=self._generator.device)
        return drawn.numpy(force=True) - self._shift


def shifted(frames: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Move each example's frames up and left by its `offsets` [examples, 2], and repeat the edge in the gap.

    `frames` is [examples, steps, height, width, channels]. An example's steps move alike, so that no motion is made up.
    """
    count, steps, height, width, channels = frames.shape
    most = int(np.abs(offsets).max())
    padded = np.pad(frames, [(0, 0), (0, 0), (most, most), (most, most), (0, 0)], mode="edge")
    lines = padded.reshape(count, steps, height + 2 * most, -1)  # a line of pixels is copied in one piece
    windows = sliding_window_view(lines, (height, width * channels), axis=(2, 3))
    down, across = (offsets + most).T
    return np.ascontiguousarray(windows[np.arange(count), :, down, across * channels]).reshape(frames.shape)
