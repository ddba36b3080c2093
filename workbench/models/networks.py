"""The built-in networks."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from workbench.models.randomness import derive, seeded

Forward = Callable[[Tensor], Tensor]
Factory = Callable[[int, int], nn.Module]  # (obs_dim, outputs) -> network
ACTIVATIONS = {"tanh": (nn.Tanh, 5 / 3), "relu": (nn.ReLU, math.sqrt(2))}  # with the gain that keeps the variance


@dataclass(frozen=True)
class ModelConfig:
    name: str = "mlp"
    hidden: Sequence[int] = (64, 64)
    activation: str = "tanh"
    inputs: Sequence[int] | None = None
    head: str = "deterministic"
    modes: int = 5
    seq_len: int | None = None
    factory: Factory | None = None

    @property
    def window(self) -> int | None:
        """How many observations the network is shown at once, or None where it has no memory."""
        return self.seq_len if self.factory or self.name == "gru" else None

    def build(self, inputs: int, outputs: int, seed: int) -> nn.Module:
        """The policy's network: [batch, inputs] -> [batch, outputs], with an axis of steps if it has a window."""
        with seeded(derive(seed)):
            if self.factory:
                return _checked(self.factory, inputs, outputs, self.window)
            if self.name == "gru":
                memory, *hidden = self.hidden
                return nn.Sequential(Gru(inputs, memory), *mlp(memory, hidden, outputs, self.activation, 0.01))
            return mlp(inputs, self.hidden, outputs, self.activation)


def _checked(factory: Factory, inputs: int, outputs: int, window: int | None) -> nn.Module:
    """The user's network, tried on a batch of zeros."""
    network, batch = factory(inputs, outputs), (2, window) if window else (2,)
    if not isinstance(network, nn.Module):
        raise ValueError(f"The model must return a torch.nn.Module, got {type(network).__name__}.")
    twin = factory(inputs, outputs)
    if {*network.parameters(), *network.buffers()} & {*twin.parameters(), *twin.buffers()}:
        network = copy.deepcopy(network)  # the factory hands out a layer that it captured, such as a trained encoder
    modes = {layer: layer.training for layer in network.modules()}
    with torch.no_grad():
        result = network.cpu().eval()(torch.zeros(*batch, inputs))
    for layer, training in modes.items():
        layer.training = training
    got = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if got != (*batch, outputs):
        raise ValueError(
            f"Given a tensor of shape {(*batch, inputs)} the model must give {(*batch, outputs)}, got {got}."
        )
    return network


def mlp(inputs: int, hidden: Sequence[int], outputs: int, activation: str, last_gain: float = 1.0) -> nn.Sequential:
    sizes, (kind, gain) = [inputs, *hidden], ACTIVATIONS[activation]
    layers: list[nn.Module] = []
    for before, after in pairwise(sizes):
        layers += [_orthogonal(before, after, max(gain, _widening(before, after))), kind()]
    return nn.Sequential(*layers, _orthogonal(sizes[-1], outputs, last_gain))


def _widening(inputs: int, outputs: int) -> float:
    """The gain that gives each unit an input's variance. With less, a few inputs' is spread so thinly over many units
    that they start out almost linear, and learn slowly."""
    return math.sqrt(outputs / inputs)


def _orthogonal(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class Constant(nn.Module):
    """A trainable vector, whatever the input."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.zeros(size))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value.expand(len(inputs), -1)


class Gru(nn.Module):
    """`nn.GRU` from a zero state, made of two linear layers so that it stacks as they do."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.from_input = _orthogonal(inputs, 3 * size, _widening(inputs, 3 * size))
        self.from_state = _orthogonal(size, 3 * size, 1.0)

    def forward(self, inputs: Tensor) -> Tensor:
        return gru(inputs, self.from_input, self.from_state)


def gru(inputs: Tensor, from_input: Forward, from_state: Forward) -> Tensor:
    """The state after each step. [..., steps, inputs] -> [..., steps, size]."""
    projected = from_input(inputs)
    size = projected.shape[-1] // 3
    states = [torch.zeros_like(projected[..., 0, :size])]
    for step in projected.unbind(-2):
        input_gates, input_new = step.split([2 * size, size], dim=-1)
        state_gates, state_new = from_state(states[-1]).split([2 * size, size], dim=-1)
        reset, keep = (input_gates + state_gates).sigmoid().chunk(2, dim=-1)
        new = (input_new + reset * state_new).tanh()
        states.append(new + keep * (states[-1] - new))
    return torch.stack(states[1:], dim=-2)
