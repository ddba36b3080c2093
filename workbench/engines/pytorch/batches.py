"""Examples as tensors on the device, and the batches that a stack draws from them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from workbench.algorithms.learner import Pairs
from workbench.data.batches import ContinuousReplayTensors, SequenceTensors
from workbench.data.examples import Examples

Batch = Pairs | SequenceTensors | ContinuousReplayTensors

GATHERED = 2**18  # observation values fetched at once: one gather serves many small batches


class Batches:
    def __init__(self, examples: Examples, device: torch.device) -> None:
        self.examples, self._window, self._device = examples, examples.window, device
        self._fields = {name: self._tensor(values) for name, values in examples.fields.items()}
        self._anchors, self._first = self._tensor(examples.anchors), self._tensor(examples.first)
        self._kind: type[Batch] = Pairs
        if examples.window.sequence:
            self._kind = SequenceTensors
        elif "dones" in examples.fields:
            self._kind = ContinuousReplayTensors

    def __len__(self) -> int:
        return len(self._anchors)

    def draw(self, orders: np.ndarray, batch_size: int) -> Iterator[tuple[Batch, int]]:
        """Each batch of the examples `orders` [runs, count], and its size. The last may be short."""
        order = self._tensor(orders)
        runs, count = order.shape
        whole = count - count % batch_size
        width = runs * batch_size * self._window.history * self._fields["observations"].shape[1]
        block = max(1, GATHERED // width) * batch_size
        for start in range(0, whole, block):
            examples = order[:, start : min(start + block, whole)].unflatten(1, (-1, batch_size))
            fields = self._take(examples.transpose(0, 1))  # each [batches, runs, batch_size, ...]
            for batch in zip(*(field.unbind() for field in fields), strict=True):
                yield self._kind(*batch), batch_size
        if whole < count:
            yield self._kind(*self._take(order[:, whole:])), count - whole

    def _take(self, examples: Tensor) -> list[Tensor]:
        """The fields of a batch, in its order."""
        if self._window.is_one_step:
            taken = {name: _rows(field, examples) for name, field in self._fields.items()}
        else:
            steps, first = self._anchors[examples], self._first[examples]
            rows, real = self._window.observed(steps, first), self._window.real(steps, first)
            taken = {name: _zero_padded(_rows(field, rows), real) for name, field in self._fields.items()}
            taken["mask"] = real.float()
        return [taken[name] for name in self._kind._fields if name in taken]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(values, requirements="W")).to(self._device)


def _rows(field: Tensor, rows: Tensor) -> Tensor:
    """`field[rows]`, which is several times slower."""
    return field.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _zero_padded(values: Tensor, real: Tensor) -> Tensor:
    return values.where(real if values.dim() == real.dim() else real.unsqueeze(-1), 0)
