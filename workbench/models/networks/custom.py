"""`model=custom`: the network that the user's own factory makes."""

from __future__ import annotations

import copy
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
        return {"name": "custom"} | {key: getattr(self, key) for key in ("inputs", "seq_len", "history", "chunk")}

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Module:
        from torch import nn

        with seeded(derive(seed)):
            network = self.factory.value(inputs, outputs)
            if not isinstance(network, nn.Module):
                raise ValueError(f"The model must return a torch.nn.Module, got {type(network).__name__}.")
            twin = self.factory.value(inputs, outputs)
            if {*network.parameters(), *network.buffers()} & {*twin.parameters(), *twin.buffers()}:
                network = copy.deepcopy(network)  # the factory hands out a layer that it captured, such as an encoder
            batch = (2, self.window.history) if self.window.sequence else (2,)
            _check_shape(network.cpu(), (*batch, inputs), (*batch, outputs))
        return network


def _check_shape(network: nn.Module, given: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Try the network on zeros, which also gives lazy layers their weights."""
    import torch

    modes = {layer: layer.training for layer in network.modules()}
    with torch.no_grad():
        result = network.eval()(torch.zeros(given))
    for layer, training in modes.items():
        layer.training = training
    got = tuple(result.shape) if isinstance(result, torch.Tensor) else type(result).__name__
    if got != expected:
        raise ValueError(f"Given a tensor of shape {given} the model must give {expected}, got {got}.")
