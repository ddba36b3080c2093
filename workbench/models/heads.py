"""Action heads: what a network's outputs mean. They hold no weights, and leading dimensions pass through."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

LOG_STD_RANGE = (-5.0, 2.0)
# An expert's actions pile up at their bounds. Narrower modes spend the network on those spikes, and then act badly.
NARROWEST_MODE = -2.0


class Head(Protocol):
    @property
    def outputs(self) -> int:
        """How many numbers the network must give."""

    def action(self, outputs: Tensor) -> Tensor:
        """The action to take. [..., outputs] -> [...] indices, or [..., action_dim]."""

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The loss of each example. [..., outputs] and the demonstrated actions -> [...]."""


@dataclass(frozen=True)
class Categorical:
    outputs: int

    def action(self, outputs: Tensor) -> Tensor:
        return outputs.max(dim=-1).indices  # as argmax, which takes several times as long

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        # With few classes, a softmax is several times faster when the examples are its innermost axis.
        return -outputs.mT.log_softmax(dim=-2).gather(-2, actions.unsqueeze(-2)).squeeze(-2)


@dataclass(frozen=True)
class Deterministic:
    outputs: int

    def action(self, outputs: Tensor) -> Tensor:
        return outputs

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (self.action(outputs) - actions).square().mean(dim=-1)


class Bounded(Deterministic):
    """Actions within [-1, 1], which stands for the range of the data's: a critic knows nothing outside it."""

    def action(self, outputs: Tensor) -> Tensor:
        return outputs.tanh()


@dataclass(frozen=True)
class Mixture:
    """Diagonal Gaussians. Each has a logit, then `action_dim` means and as many log deviations."""

    action_dim: int
    modes: int

    @property
    def outputs(self) -> int:
        return self.modes * (1 + 2 * self.action_dim)

    def action(self, outputs: Tensor) -> Tensor:
        logits, means, _ = self._components(outputs)
        return means.gather(-2, logits.argmax(dim=-1)[..., None, None].expand_as(means[..., :1, :])).squeeze(-2)

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        logits, means, log_stds = self._components(outputs)
        return -(logits.log_softmax(dim=-1) + log_normal(actions.unsqueeze(-2), means, log_stds)).logsumexp(dim=-1)

    def _components(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        parts = outputs.unflatten(-1, (self.modes, -1))
        logits, means, log_stds = parts.split([1, self.action_dim, self.action_dim], dim=-1)
        # Components that start at one place stay there for long, so each is offset along the diagonal.
        offsets = torch.linspace(-1, 1, self.modes, device=outputs.device).unsqueeze(-1) * (self.modes > 1)
        return logits.squeeze(-1), means + offsets, log_stds.clamp(min=NARROWEST_MODE)


def log_normal(actions: Tensor, means: Tensor, log_stds: Tensor) -> Tensor:
    """Log density under a diagonal Gaussian. [..., action_dim] -> [...]."""
    log_stds = log_stds.clamp(*LOG_STD_RANGE)
    scores = (actions - means) * (-log_stds).exp()
    return -(0.5 * scores.square() + log_stds + 0.5 * math.log(2 * math.pi)).sum(dim=-1)


def make_head(kind: str, size: int, modes: int) -> Head:
    """`size` is the number of discrete actions, or the dimension of a continuous one."""
    if kind == "gmm":
        return Mixture(size, modes)
    if kind == "categorical":
        return Categorical(size)
    return Bounded(size) if kind == "bounded" else Deterministic(size)
