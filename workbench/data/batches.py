"""What the replay buffers hand out: transitions, and windows of consecutive steps."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.data.arrays import as_array, flags, floats, shaped, whole

if TYPE_CHECKING:
    from torch import Tensor


class ContinuousReplayTensors(NamedTuple):
    observations: "Tensor"  # [B, obs_dim]
    actions: "Tensor"  # [B, action_dim]
    rewards: "Tensor"  # [B]
    next_observations: "Tensor"  # [B, obs_dim]
    dones: "Tensor"  # [B], 1.0 where the episode terminated


class SequenceTensors(NamedTuple):
    observations: "Tensor"  # [B, T, obs_dim]
    next_observations: "Tensor"  # [B, T, obs_dim]
    actions: "Tensor"  # [B, T, act_dim]
    rewards: "Tensor"  # [B, T], as are the rest
    terminated: "Tensor"
    truncated: "Tensor"
    mask: "Tensor"  # 1.0 on real steps, 0.0 on padding


class ContinuousReplayBatch:
    """Transitions. `dones` is true only where the episode terminated: a time limit keeps the bootstrap."""

    def __init__(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        dones: Any,
        obs_dim: int,
        action_dim: int,
    ) -> None:
        size = as_array("rewards", rewards).size
        obs_dim, action_dim = whole("obs_dim", obs_dim), whole("action_dim", action_dim)
        self.observations = _numbers("observations", observations, size, obs_dim)
        self.actions = _numbers("actions", actions, size, action_dim)
        self.rewards = _numbers("rewards", rewards, size)
        self.next_observations = _numbers("next_observations", next_observations, size, obs_dim)
        self.dones = flags("dones", shaped("dones", dones, size))

    obs_dim = property(lambda self: self.observations.shape[1])
    action_dim = property(lambda self: self.actions.shape[1])
    is_empty = property(lambda self: len(self) == 0)

    def __len__(self) -> int:
        return len(self.rewards)

    def to_tensors(self, device: Any = "cpu") -> ContinuousReplayTensors:
        return ContinuousReplayTensors(*_tensors(self, ContinuousReplayTensors._fields, device))

    def __repr__(self) -> str:
        return f"ContinuousReplayBatch(len={len(self)}, obs_dim={self.obs_dim}, action_dim={self.action_dim})"


class SequenceBatch:
    """Windows of consecutive steps, as [batch_size, seq_len, ...]. `mask` is true on real steps."""

    def __init__(
        self,
        observations: Any,
        next_observations: Any,
        actions: Any,
        rewards: Any,
        terminated: Any,
        truncated: Any,
        obs_dim: int,
        act_dim: int,
        batch_size: int,
        seq_len: int,
        mask: Any = None,
    ) -> None:
        shape = whole("batch_size", batch_size, least=0), whole("seq_len", seq_len)
        self.observations = _numbers("observations", observations, *shape, whole("obs_dim", obs_dim))
        self.next_observations = _numbers("next_observations", next_observations, *shape, obs_dim)
        self.actions = _numbers("actions", actions, *shape, whole("act_dim", act_dim))
        self.rewards = _numbers("rewards", rewards, *shape)
        self.terminated = flags("terminated", shaped("terminated", terminated, *shape))
        self.truncated = flags("truncated", shaped("truncated", truncated, *shape))
        self.mask = np.ones(shape, bool) if mask is None else flags("mask", shaped("mask", mask, *shape))

    obs_dim = property(lambda self: self.observations.shape[2])
    act_dim = property(lambda self: self.actions.shape[2])
    batch_size = property(lambda self: len(self))
    seq_len = property(lambda self: self.rewards.shape[1])
    is_empty = property(lambda self: len(self) == 0)

    def __len__(self) -> int:
        return len(self.rewards)

    def to_tensors(self, device: Any = "cpu") -> SequenceTensors:
        return SequenceTensors(*_tensors(self, SequenceTensors._fields, device))

    def __repr__(self) -> str:
        sizes = f"batch_size={len(self)}, seq_len={self.seq_len}, obs_dim={self.obs_dim}, act_dim={self.act_dim}"
        return f"SequenceBatch({sizes})"


def _numbers(name: str, values: Any, *shape: int) -> np.ndarray:
    return floats(name, shaped(name, values, *shape))


def _tensors(batch: object, fields: tuple[str, ...], device: Any) -> list["Tensor"]:
    """Fresh, contiguous float32 tensors."""
    import torch

    return [torch.from_numpy(getattr(batch, name).astype(np.float32, order="C")).to(device) for name in fields]
