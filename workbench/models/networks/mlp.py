"""`model=mlp`. Its initialisation and forward pass use NumPy, so a saved policy acts without importing torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from workbench.models.networks.network import LayeredConfig, ModelConfig, Network, Weights
from workbench.models.randomness import derive

if TYPE_CHECKING:
    from torch import nn

GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2)}  # which keep the variance from layer to layer
GAIN_RANGE = 100  # the ratio of the highest gain in a first tanh layer to the lowest
# The share of a unit's output that its duplicate cancels. At 1, the first gradient of every earlier layer would be only
# rounding error, which Adam scales up to a full step, so no two machines or engines would train the same run.
PAIR_CANCELLATION = 0.9
NORM_EPSILON = 1e-5  # as in `nn.LayerNorm`


class Config(LayeredConfig):
    has_memory = False
    compilable: ClassVar[bool] = True

    def initial_weights(self, inputs: int, outputs: int, seed: int, last_gain: float = 1.0) -> Weights:
        """Orthogonal layers, whose outputs start near zero. docs/algorithms/bc.md gives the reasons and the figures."""
        generator = np.random.default_rng(derive(seed))
        matrices = []
        for depth, (before, after) in enumerate(pairwise([inputs, *self.hidden])):
            is_last = depth == len(self.hidden) - 1
            units = math.ceil(after / 2) if is_last else after
            matrix = orthogonal(generator, before, units, GAINS[self.activation] * max(1, widening_gain(before, units)))
            if depth == 0 and self.activation == "tanh":
                matrix *= spread_gains(units)
            matrices.append(np.tile(matrix, (2, 1))[:after] if is_last else matrix)

        # The last hidden units come in identical pairs, whose outputs nearly cancel. So the network starts near zero,
        # with no random function to unlearn, and yet its gradients have full size.
        width = self.hidden[-1] if self.hidden else inputs
        matrices.append(np.zeros((outputs, width), np.float32))
        if self.hidden and (pairs := width // 2):
            # The gradients of all the outputs add up, so the gain shrinks with their number.
            half = orthogonal(generator, pairs, outputs, last_gain / outputs**0.25)
            matrices[-1][:, :pairs], matrices[-1][:, -pairs:] = half, -PAIR_CANCELLATION * half

        weights: dict[str, np.ndarray] = {}
        for depth, matrix in enumerate(matrices):
            zeros = np.zeros(len(matrix), np.float32)
            weights |= {f"{2 * depth}.weight": matrix, f"{2 * depth}.bias": zeros}
            if self.layer_norm and depth < len(self.hidden):
                weights |= {f"{2 * depth + 1}.0.weight": zeros + 1, f"{2 * depth + 1}.0.bias": zeros.copy()}
        return weights

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Sequential:
        return Mlp(self, self.initial_weights(inputs, outputs, seed)).module

    def in_numpy(self, weights: Weights) -> Network:
        return Mlp(self, weights)


def config_from(model: ModelConfig, **changes: object) -> Config:
    """The config of an MLP with the same layers as another model."""
    keys = {key: value for key, value in model if key in Config.model_fields and key != "encoder"}
    return Config.model_validate(keys | changes)


@dataclass(frozen=True)
class Mlp:
    """The weights are named as in an `nn.Sequential` whose even indices are the linear layers."""

    config: Config
    weights: Weights

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        values, last = inputs, 2 * len(self.config.hidden)
        for index in range(0, last, 2):
            weight, bias = self._layer(f"{index}")
            values = values @ weight.T + bias
            if self.config.layer_norm:
                weight, bias = self._layer(f"{index + 1}.0")
                values = values - values.mean(axis=-1, keepdims=True)
                values = values / np.sqrt(values.var(axis=-1, keepdims=True) + NORM_EPSILON) * weight + bias
            values = np.tanh(values) if self.config.activation == "tanh" else np.maximum(values, 0)
        weight, bias = self._layer(f"{last}")
        return values @ weight.T + bias

    @cached_property
    def module(self) -> nn.Sequential:
        from torch import nn

        from workbench.models.layers import layer_norm, linear

        config, last = self.config, 2 * len(self.config.hidden)
        layers: list[nn.Module] = []
        for index in range(0, last, 2):
            after: list[nn.Module] = [nn.Tanh() if config.activation == "tanh" else nn.ReLU()]
            if config.layer_norm:
                after.insert(0, layer_norm(*self._layer(f"{index + 1}.0")))
            if config.dropout:
                after.append(nn.Dropout(config.dropout))
            layers += [linear(*self._layer(f"{index}")), nn.Sequential(*after) if len(after) > 1 else after[0]]
        return nn.Sequential(*layers, linear(*self._layer(f"{last}"))).eval()

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def widening_gain(inputs: int, outputs: int) -> float:
    """The gain that keeps each unit's variance at that of an input.

    With a smaller gain, a wide layer on few inputs starts out almost linear, and learns slowly.
    """
    return math.sqrt(outputs / inputs)


def orthogonal(generator: np.random.Generator, inputs: int, outputs: int, gain: float) -> np.ndarray:
    """A layer's weights, [outputs, inputs], whose rows or columns are orthogonal and of length `gain`."""
    basis, triangle = np.linalg.qr(generator.standard_normal((max(inputs, outputs), min(inputs, outputs))))
    basis *= gain * np.sign(np.diagonal(triangle))  # the signs make every such matrix equally likely
    return np.ascontiguousarray(basis if outputs >= inputs else basis.T, np.float32)


def spread_gains(units: int) -> np.ndarray:
    """A gain for each tanh unit, [units, 1], with a mean square of 1. Low gains fit smooth data, high ones edges."""
    gains = np.geomspace(1, GAIN_RANGE, units)[:, None]
    return (gains / np.sqrt(np.square(gains).mean())).astype(np.float32)
