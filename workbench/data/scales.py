"""Between the data's own units and the network's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.data.episodes import Episodes
from workbench.data.numeric import Array, library
from workbench.data.parts import Parts, columns_of, width


@dataclass(frozen=True)
class Scales:
    """The action's scales are empty where actions are discrete."""

    inputs: np.ndarray  # for each input of the network, the index of the observation that it comes from
    obs_mean: np.ndarray
    obs_scale: np.ndarray
    action_mean: np.ndarray
    action_scale: np.ndarray  # 0 for a constant dimension, which the policy then repeats exactly
    # For each input, the value of a category that it is the one-hot of, or NaN. Empty where there are no categories.
    one_hot: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    # For each input, 0 if it is the sine of an angle, π/2 if the cosine, or NaN. Empty where there are no angles.
    phases: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    def observations(self, raw: Array) -> Array:
        """[..., obs_dim] -> [..., inputs]."""
        xp = library(raw)
        if not len(self.inputs):  # an observation of nothing but images
            return raw[..., :0]
        values = raw[..., xp.asarray(self.inputs)]
        scaled = (values - xp.asarray(self.obs_mean)) / xp.asarray(self.obs_scale)
        if len(self.phases):
            waves = math.sqrt(2) * xp.sin(values + xp.asarray(np.nan_to_num(self.phases)))  # of unit variance
            scaled = xp.where(xp.asarray(np.isnan(self.phases)), scaled, waves)
        if not len(self.one_hot):
            return scaled
        is_hot = xp.where(values == xp.asarray(self.one_hot), xp.ones_like(values), xp.zeros_like(values))
        return xp.where(xp.asarray(np.isnan(self.one_hot)), scaled, is_hot)

    def actions(self, raw: np.ndarray) -> np.ndarray:
        if not len(self.action_scale):
            return raw
        return (raw - self.action_mean) / np.where(self.action_scale > 0, self.action_scale, 1)

    def raw_actions(self, actions: Array) -> Array:
        if not len(self.action_scale):
            return actions
        like = library(actions).asarray
        return actions * like(self.action_scale) + like(self.action_mean)


def fit_scales(
    train: Episodes, inputs: Sequence[int] | None, squashed: bool, angles: Sequence[int] | None = None
) -> Scales:
    """To zero mean and unit variance; `squashed` actions go to [-1, 1] instead."""
    columns, one_hot, phases = network_inputs(train.parts, inputs, angles)
    obs_mean, obs_scale = (moment[columns] for moment in _moments(train.observations))
    if train.action_kind != "continuous":
        centre, scale = np.zeros(0), np.zeros(0)
    elif squashed:
        low, high = train.actions.min(axis=0), train.actions.max(axis=0)
        centre, scale = (high + low) / 2, (high - low) / 2
    else:
        centre, scale = _moments(train.actions)
    floats = (obs_mean, np.where(obs_scale > 0, obs_scale, 1), centre, scale, one_hot, phases)
    return Scales(columns, *(values.astype(np.float32) for values in floats))


def network_inputs(
    parts: Parts, chosen: Sequence[int] | None, angles: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Scales.inputs`, `one_hot` and `phases`, for these `chosen` values of the observation. None chooses them all."""
    forms = {column: [(np.nan, 0), (np.nan, math.pi / 2)] for column in angles or ()}  # an input's one-hot and phase
    for part, columns in zip(parts.values(), columns_of(parts).values(), strict=True):
        if part.kind == "category":
            forms[columns.start] = [(value, np.nan) for value in range(part.start, part.start + part.count)]
    plain = [(np.nan, np.nan)]
    rows = [(column, *form) for column in chosen or range(width(parts)) for form in forms.get(column, plain)]
    inputs, *kinds = np.reshape(rows, (-1, 3)).T
    one_hot, phases = (kind[:0] if np.isnan(kind).all() else kind for kind in kinds)
    return inputs.astype(np.int64), one_hot, phases


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation. A column that varies only by float32's rounding has none."""
    moments = [(column.mean(dtype=np.float64), column.std(dtype=np.float64)) for column in values.T]
    mean, std = np.reshape(moments, (-1, 2)).T
    return mean, np.where(std > np.finfo(np.float32).eps * np.abs(mean), std, 0)
