"""Between the data's own units and the network's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.data.episodes import Episodes
from workbench.data.numeric import Array, library


@dataclass(frozen=True)
class Scales:
    """The action's scales are empty where actions are discrete."""

    inputs: np.ndarray  # for each input of the network, the index of the observation that it comes from
    obs_mean: np.ndarray
    obs_scale: np.ndarray
    action_mean: np.ndarray
    action_scale: np.ndarray  # 0 for a constant dimension, which the policy then repeats exactly

    def observations(self, raw: Array) -> Array:
        """[..., obs_dim] -> [..., inputs]."""
        like = library(raw).asarray
        return (raw[..., like(self.inputs)] - like(self.obs_mean)) / like(self.obs_scale)

    def actions(self, raw: np.ndarray) -> np.ndarray:
        if not len(self.action_scale):
            return raw
        return (raw - self.action_mean) / np.where(self.action_scale > 0, self.action_scale, 1)

    def raw_actions(self, actions: Array) -> Array:
        if not len(self.action_scale):
            return actions
        like = library(actions).asarray
        return actions * like(self.action_scale) + like(self.action_mean)


def fit_scales(train: Episodes, inputs: Sequence[int] | None, bounded: bool) -> Scales:
    """To zero mean and unit variance; `bounded` actions go to [-1, 1] instead."""
    columns = np.array(inputs or range(train.obs_dim))
    obs_mean, obs_scale = (moment[columns] for moment in _moments(train.observations))
    if train.discrete:
        centre, scale = np.zeros(0), np.zeros(0)
    elif bounded:
        low, high = train.actions.min(axis=0), train.actions.max(axis=0)
        centre, scale = (high + low) / 2, (high - low) / 2
    else:
        centre, scale = _moments(train.actions)
    floats = (obs_mean, np.where(obs_scale > 0, obs_scale, 1), centre, scale)
    return Scales(columns, *(values.astype(np.float32) for values in floats))


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation. A column that varies only by float32's rounding has none."""
    mean, std = np.array([(column.mean(dtype=np.float64), column.std(dtype=np.float64)) for column in values.T]).T
    return mean, np.where(std > np.finfo(np.float32).eps * np.abs(mean), std, 0)
