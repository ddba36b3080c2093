"""Keeps the examples on the device, and draws batches from them."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from workbench.algorithms.learner import Pairs, SarsaTensors
from workbench.data.batches import ContinuousReplayTensors, SequenceTensors
from workbench.data.examples import Examples
from workbench.data.images import Images
from workbench.engines.pytorch.cameras import Cameras
from workbench.models.heads.head import Head

Batch = Pairs | SequenceTensors | ContinuousReplayTensors | SarsaTensors

VALUES_PER_GATHER = 2**18  # observation values fetched at once: one gather serves many small batches


class Batches:
    def __init__(
        self, examples: Examples[np.ndarray], head: Head, device: torch.device, cameras: Cameras | None = None
    ) -> None:
        self.examples, self._head, self._device, self._cameras = examples, head, device, cameras
        fields = {name: self._tensor(values) for name, values in examples.fields.items()}
        anchors, first, last = map(self._tensor, (examples.anchors, examples.first, examples.last))
        self._on_device = Examples(fields, examples.window, anchors, first, last)
        self._kind: type[Batch] = Pairs
        if examples.window.sequence:
            self._kind = SequenceTensors
        elif "next_actions" in examples.fields:
            self._kind = SarsaTensors
        elif "dones" in examples.fields:
            self._kind = ContinuousReplayTensors

    def __len__(self) -> int:
        return len(self.examples)

    def draw(
        self, orders: np.ndarray, noise: np.ndarray, batch_size: int, draws: int = 1
    ) -> Iterator[tuple[Batch, int]]:
        """Yield each batch and its size, in the order `orders` [runs, count]. The last batch may be short.

        `draws` is `Task.draws_per_example`.
        """
        order, noises = self._tensor(orders), self._tensor(noise)
        runs, count = order.shape
        # Batches with images can't be made ahead, because each needs the latest encoder.
        whole = 0 if self._cameras else count - count % batch_size
        width = runs * batch_size * self.examples.window.history * self.examples.fields["observations"].shape[1]
        block = max(1, VALUES_PER_GATHER // max(1, width)) * batch_size
        for start in range(0, whole, block):
            stop = min(start + block, whole)
            shape = (stop - start) // batch_size, batch_size
            examples, block_noise = (
                each[:, start:stop].unflatten(1, shape).transpose(0, 1) for each in (order, noises)
            )
            fields = self._as_fields(
                self._on_device.take(examples), block_noise
            )  # each [batches, runs, batch_size, ...]
            for batch in zip(*(field.unbind() for field in fields), strict=True):
                yield self._kind(*batch), batch_size
        for start in range(whole, count, batch_size):
            part = slice(start, min(start + batch_size, count))
            taken = self._on_device.take(order[:, part])
            for name, images in (
                ("observations", self.examples.images),
                ("next_observations", self.examples.next_images),
            ):
                if self._cameras and images:  # frames are read by the CPU's copy of the order
                    rows = self.examples.observed(orders[0, part])
                    taken[name] = self._with_features(self._cameras, images, rows, taken[name], taken.get("mask"))
            noise_part = noises[:, part]
            if draws > 1:
                taken = {name: torch.cat([values] * draws, dim=1) for name, values in taken.items()}
                noise_part = torch.cat([noise_part.roll(shift, dims=1) for shift in range(draws)], dim=1)
            yield self._kind(*self._as_fields(taken, noise_part)), part.stop - start

    def _as_fields(self, taken: dict[str, Tensor], noise: Tensor) -> list[Tensor]:
        """The tensors of a batch, in the order of the batch class's fields."""
        taken["observations"], taken["actions"] = self._head.training_pair(
            taken["observations"], taken["actions"], noise
        )
        return [taken[name] for name in self._kind._fields if name in taken]

    def _with_features(
        self, cameras: Cameras, images: Mapping[str, Images], rows: np.ndarray, vectors: Tensor, mask: Tensor | None
    ) -> Tensor:
        """The batch's observations, each followed by the features of its images."""
        features = cameras.features(images, rows)[None]  # [1, batch, steps, features]
        values = vectors.reshape(*features.shape[:-1], self.examples.fields["observations"].shape[1])
        joined = torch.cat([values, features], dim=-1)
        return joined.flatten(2) if mask is None else joined * mask[..., None]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(values, requirements="W")).to(self._device)
