"""A dataset as normalised tensors on the device, and the batches that a stack draws from it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.data.batches import SequenceTensors
from workbench.data.buffers import ContinuousReplayBuffer
from workbench.data.episodes import Episodes
from workbench.models.policy import Scales

GATHERED = 2**18  # observation values fetched at once: one gather serves many small batches


class Pairs(NamedTuple):
    observations: Tensor
    actions: Tensor
    mask: None = None  # every example is real, where a window may be padded


def fit_scales(train: Episodes, inputs: Sequence[int] | None, bounded: bool) -> Scales:
    """To zero mean and unit variance; `bounded` actions go to [-1, 1] instead."""
    inputs = list(inputs or range(train.obs_dim))
    obs_mean, obs_scale = (moment[inputs] for moment in _moments(train.observations))
    if train.discrete:
        centre, scale = np.zeros(0), np.zeros(0)
    elif bounded:
        low, high = train.actions.min(axis=0), train.actions.max(axis=0)
        centre, scale = (high + low) / 2, (high - low) / 2
    else:
        centre, scale = _moments(train.actions)
    floats = (obs_mean, np.where(obs_scale > 0, obs_scale, 1), centre, scale)
    return Scales(torch.tensor(inputs), *(torch.tensor(values, dtype=torch.float32) for values in floats))


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation. A column that varies only by float32's rounding has none."""
    mean, std = np.array([(column.mean(dtype=np.float64), column.std(dtype=np.float64)) for column in values.T]).T
    return mean, np.where(std > np.finfo(np.float32).eps * np.abs(mean), std, 0)


class Examples:
    """Pairs, transitions, or windows of `seq_len` steps."""

    def __init__(self, data: Episodes, scales: Scales, transitions: bool, seq_len: int | None, device: torch.device):
        steps: Any
        if transitions:
            steps = ContinuousReplayBuffer.from_episodes(data).contents().to_tensors()
        elif seq_len:  # cloning needs no reward or next observation, so one that is unknown is NaN, not dropped
            rewards = np.full(len(data), np.nan) if data.rewards is None else data.rewards
            floats = (data.next_observations, rewards, data.terminated, data.truncated, np.ones(len(data)))
            following, *rest = (torch.tensor(values, dtype=torch.float32) for values in floats)
            steps = SequenceTensors(torch.tensor(data.observations), following, torch.tensor(data.actions), *rest)
        else:
            steps = Pairs(torch.tensor(data.observations), torch.tensor(data.actions))
        scale = {
            "observations": scales.observations,
            "next_observations": scales.observations,
            "actions": scales.actions,
        }
        fields = {name: field for name, field in steps._asdict().items() if field is not None}
        self._fields = [scale.get(name, torch.detach)(field).to(device) for name, field in fields.items()]
        self._batch, self._device, self._seq_len = type(steps), device, seq_len
        if seq_len:
            self._starts, self._sizes = (torch.tensor(part, device=device) for part in windows(data.lengths, seq_len))
            self._fields = [torch.cat([field, torch.zeros_like(field[:1])]) for field in self._fields]  # the padding

    def __len__(self) -> int:
        return len(self._starts if self._seq_len else self._fields[0])

    def batches(self, order: Tensor, batch_size: int) -> Iterator[tuple[Any, int]]:
        """Each batch of the examples `order` [runs, count], and its size. The last may be short."""
        order = order.to(self._device)
        runs, whole = len(order), order.shape[1] // batch_size * batch_size
        width = runs * batch_size * (self._seq_len or 1) * self._fields[0].shape[1]
        for chunk in order[:, :whole].split(max(1, GATHERED // width) * batch_size, dim=1):
            fields = self._take(chunk.unflatten(1, (-1, batch_size)).transpose(0, 1))
            for batch in zip(*(field.unbind() for field in fields), strict=True):
                yield self._batch(*batch), batch_size
        if whole < order.shape[1]:
            yield self._batch(*self._take(order[:, whole:])), order.shape[1] - whole

    def _take(self, examples: Tensor) -> list[Tensor]:
        rows = examples
        if self._seq_len:
            offsets, padding = torch.arange(self._seq_len, device=self._device), len(self._fields[0]) - 1
            real = offsets < self._sizes[examples].unsqueeze(-1)
            rows = torch.where(real, self._starts[examples].unsqueeze(-1) + offsets, padding)
        flat = rows.flatten()
        return [field.index_select(0, flat).unflatten(0, rows.shape) for field in self._fields]


def windows(lengths: np.ndarray, seq_len: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the size of every window. An episode shorter than `seq_len` is one."""
    counts = np.maximum(lengths - seq_len + 1, 1)
    skipped = np.cumsum(lengths - counts) - (lengths - counts)  # rows of earlier episodes that start no window
    return np.arange(counts.sum()) + np.repeat(skipped, counts), np.repeat(np.minimum(lengths, seq_len), counts)


def shuffle(examples: int, count: int, seed: int, epoch: int) -> Tensor:
    """`count` draws, in which no example comes again before all have come."""
    generator = np.random.default_rng([seed, epoch])
    passes = [generator.permutation(examples) for _ in range(count // examples)]
    passes.append(generator.choice(examples, count % examples, replace=False))
    return torch.from_numpy(np.concatenate(passes, dtype=np.int32))
