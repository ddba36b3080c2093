"""What a network's config offers, and what a trained network is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Protocol

import numpy as np
from pydantic import Field

from workbench.config.needs import Needs
from workbench.config.values import BelowOne, Count, Flag, Keys, Text, Whole, described
from workbench.data.windows import Window

if TYPE_CHECKING:
    from torch import nn

Weights = Mapping[str, np.ndarray]  # by the names of the torch module's `state_dict`
Widths = Annotated[tuple[Count, ...], described("a list, each a whole number, at least 1")]
Indices = Annotated[tuple[Whole, ...], Field(min_length=1), described("a list that isn't empty, of whole numbers")]


class Network(Protocol):
    """A trained network: [batch, inputs] -> [batch, outputs], with an axis of steps if its window is a sequence."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray: ...

    @property
    def module(self) -> nn.Module:
        """The same network in torch."""


class ModelConfig(Keys):
    """The `model.*` keys, but for the head's. `hidden` and `activation` also shape an algorithm's other networks."""

    name: Text
    hidden: Widths = (64, 64)
    activation: Literal["tanh", "relu"] = "tanh"
    inputs: Indices | None
    seq_len: Count | None = None

    @property
    def window(self) -> Window:
        return Window(self.seq_len, sequence=True) if self.seq_len else Window()

    @property
    def needs(self) -> Needs:
        return Needs(episodes=not self.window.is_one_step)

    def architecture(self) -> dict[str, object]:
        """The keys that another run must share, if it is to start from this one's weights."""
        return {key: value for key, value in self if key != "dropout"}

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Module:
        """A fresh network, whose weights follow from `seed`."""
        raise NotImplementedError

    def in_numpy(self, weights: Weights) -> Network | None:
        """The network with these weights, if it can be computed without torch."""
        return None

    def load(self, weights: Weights, inputs: int, outputs: int, seed: int) -> Network:
        """The network with the weights that the run with this `seed` ended on."""
        if network := self.in_numpy(weights):
            return network
        from workbench.models.layers import TorchNetwork, load_weights

        module = self.build(inputs, outputs, seed)
        load_weights(module, weights)
        return TorchNetwork(module.eval())


class LayeredConfig(ModelConfig):
    """A built-in network, which can follow each hidden layer with these."""

    dropout: BelowOne = 0.0
    layer_norm: Flag = False
