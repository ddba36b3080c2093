"""`model=mlp`. Its initial weights and its forward pass are NumPy's, so a saved policy acts without torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from workbench.data.windows import Window
from workbench.models.networks.network import ModelConfig, Network, Weights
from workbench.models.randomness import derive

if TYPE_CHECKING:
    from torch import nn

GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2)}  # which keep the variance from layer to layer


class Config(ModelConfig):
    @property
    def window(self) -> Window:
        return Window()

    def idle_keys(self) -> set[str]:
        return {"seq_len"} if self.seq_len else set()

    def initial_weights(self, inputs: int, outputs: int, seed: int, last_gain: float = 1.0) -> Weights:
        generator = np.random.default_rng(derive(seed))
        weights: dict[str, np.ndarray] = {}
        for depth, (before, after) in enumerate(pairwise([inputs, *self.hidden, outputs])):
            is_last = depth == len(self.hidden)
            gain = last_gain if is_last else max(GAINS[self.activation], widening(before, after))
            weight, bias = orthogonal(generator, before, after, gain)
            weights |= {f"{2 * depth}.weight": weight, f"{2 * depth}.bias": bias}
        return weights

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Sequential:
        return Mlp(self, self.initial_weights(inputs, outputs, seed)).module

    def in_numpy(self, weights: Weights) -> Network:
        return Mlp(self, weights)


@dataclass(frozen=True)
class Mlp:
    config: Config
    weights: Weights

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        values = inputs
        for weight, bias in self._layers[:-1]:
            values = values @ weight.T + bias
            values = np.tanh(values) if self.config.activation == "tanh" else np.maximum(values, 0)
        weight, bias = self._layers[-1]
        return values @ weight.T + bias

    @cached_property
    def module(self) -> nn.Sequential:
        from torch import nn

        from workbench.models.layers import linear

        layers: list[nn.Module] = []
        for weight, bias in self._layers[:-1]:
            layers += [linear(weight, bias), nn.Tanh() if self.config.activation == "tanh" else nn.ReLU()]
        return nn.Sequential(*layers, linear(*self._layers[-1]))

    @cached_property
    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        places = range(0, 2 * len(self.config.hidden) + 1, 2)
        return [(self.weights[f"{place}.weight"], self.weights[f"{place}.bias"]) for place in places]


def widening(inputs: int, outputs: int) -> float:
    """The gain that gives each unit an input's variance. With less, a few inputs' is spread so thinly over many units
    that they start out almost linear, and learn slowly."""
    return math.sqrt(outputs / inputs)


def orthogonal(generator: np.random.Generator, inputs: int, outputs: int, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """A layer's weight [outputs, inputs], whose rows or columns are orthogonal and of length `gain`, and zero bias."""
    basis, triangle = np.linalg.qr(generator.standard_normal((max(inputs, outputs), min(inputs, outputs))))
    basis *= gain * np.sign(np.diagonal(triangle))  # the signs make every such matrix equally likely
    weight = basis if outputs >= inputs else basis.T
    return np.ascontiguousarray(weight, np.float32), np.zeros(outputs, np.float32)
