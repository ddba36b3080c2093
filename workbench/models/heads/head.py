"""What a head is, and what it is told of the actions."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol

from workbench.config.needs import Needs
from workbench.config.values import Keys
from workbench.data.numeric import Array

if TYPE_CHECKING:
    from torch import Tensor


class Actions(NamedTuple):
    kind: Literal["categorical", "continuous", "bounded"]  # bounded: continuous, and scaled to [-1, 1]
    size: int  # the number of classes, or the dimension of a continuous action


class Head(Protocol):
    @property
    def outputs(self) -> int:
        """How many numbers the network must give."""

    def action(self, outputs: Array) -> Array:
        """The action to take, in NumPy or in torch. [..., outputs] -> [...] indices, or [..., action_dim]."""

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The loss of each example. [..., outputs] and the demonstrated actions -> [...]."""


class HeadConfig(Keys):
    """`model.head`, and the keys of `model` that this head declares. Each of those has a default."""

    head: str

    needs: ClassVar[Needs] = Needs()
    can_be_bounded: ClassVar[bool] = False  # whether it can serve an algorithm that learns from transitions

    def build(self, actions: Actions) -> Head:
        raise NotImplementedError
