"""`model=custom`: the network that the user's own factory makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from workbench.config.values import Code
from workbench.models.networks.network import ModelConfig
from workbench.models.randomness import derive, seeded

if TYPE_CHECKING:
    from torch import nn

Factory = Callable[[int, int], "nn.Module"]  # (obs_dim, outputs) -> network


class Config(ModelConfig):
    factory: Code

    def architecture(self) -> dict[str, object]:
        """The factory may be another, such as one that freezes some layers, as long as the weights fit it."""
        return {"name": "custom"} | {
            key: getattr(self, key) for key in ("inputs", "angles", "seq_len", "history", "chunk")
        }

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Module:
        from workbench.models.layers import on_zeros, unshared

        batch = (2, self.window.history) if self.window.sequence else (2,)
        given, expected = (*batch, inputs), (*batch, outputs)
        with seeded(derive(seed)):
            network = unshared(lambda: self.factory.value(inputs, outputs))
            result = on_zeros(network, given)
        got = tuple(result.shape) if hasattr(result, "shape") else type(result).__name__
        if got != expected:
            raise ValueError(f"Given a tensor of shape {given} the model must give {expected}, got {got}.")
        return network
