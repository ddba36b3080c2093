"""`model=mlp`. Its initial weights and its forward pass are NumPy's, so a saved policy acts without torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from workbench.data.windows import Window
from workbench.models.networks.network import LayeredConfig, ModelConfig, Network, Weights
from workbench.models.randomness import derive

if TYPE_CHECKING:
    from torch import nn

GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2)}  # which keep the variance from layer to layer
NORM_EPSILON = 1e-5  # as in `nn.LayerNorm`


class Config(LayeredConfig):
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
            if self.layer_norm and not is_last:
                norm = f"{2 * depth + 1}.0"
                weights |= {f"{norm}.weight": np.ones_like(bias), f"{norm}.bias": np.zeros_like(bias)}
        return weights

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Sequential:
        return Mlp(self, self.initial_weights(inputs, outputs, seed)).module

    def in_numpy(self, weights: Weights) -> Network:
        return Mlp(self, weights)


def like(model: ModelConfig, **changes: object) -> Config:
    """An MLP with another model's layers."""
    keys = {key: value for key, value in model if key in Config.model_fields}
    return Config.model_validate(keys | changes)


@dataclass(frozen=True)
class Mlp:
    """Linear layers are at the even places, and what follows each is at the odd place after it."""

    config: Config
    weights: Weights

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        values, last = inputs, 2 * len(self.config.hidden)
        for place in range(0, last, 2):
            weight, bias = self._layer(f"{place}")
            values = values @ weight.T + bias
            if self.config.layer_norm:
                weight, bias = self._layer(f"{place + 1}.0")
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
        for place in range(0, last, 2):
            after: list[nn.Module] = [nn.Tanh() if config.activation == "tanh" else nn.ReLU()]
            if config.layer_norm:
                after.insert(0, layer_norm(*self._layer(f"{place + 1}.0")))
            if config.dropout:
                after.append(nn.Dropout(config.dropout))
            layers += [linear(*self._layer(f"{place}")), nn.Sequential(*after) if len(after) > 1 else after[0]]
        return nn.Sequential(*layers, linear(*self._layer(f"{last}"))).eval()

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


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
