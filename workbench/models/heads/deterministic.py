"""`model.head=deterministic`: the outputs are the action itself, or a logit for each class."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.data.numeric import Array, argmax, library
from workbench.models.heads.head import Actions, Head, HeadConfig

if TYPE_CHECKING:
    from torch import Tensor


class Config(HeadConfig):
    can_be_bounded = True

    def build(self, actions: Actions) -> Head:
        if actions.kind == "categorical":
            return Categorical(actions.size)
        return Bounded(actions.size) if actions.kind == "bounded" else Deterministic(actions.size)


@dataclass(frozen=True)
class Deterministic:
    outputs: int

    def action(self, outputs: Array) -> Array:
        return outputs

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return (self.action(outputs) - actions).square().mean(dim=-1)


class Bounded(Deterministic):
    """Actions within [-1, 1], which stands for the range of the data's: a critic knows nothing outside it."""

    def action(self, outputs: Array) -> Array:
        return library(outputs).tanh(outputs)


@dataclass(frozen=True)
class Categorical:
    outputs: int

    def action(self, outputs: Array) -> Array:
        return argmax(outputs)

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        # With few classes, a softmax is several times faster when the examples are its innermost axis.
        return -outputs.mT.log_softmax(dim=-2).gather(-2, actions.unsqueeze(-2)).squeeze(-2)
