"""What a head is, and what it is told of the actions."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np
import pydantic

from workbench.config.needs import Needs
from workbench.config.values import Keys
from workbench.data.actions import ActionKind, Label
from workbench.data.numeric import Array

if TYPE_CHECKING:
    from torch import Tensor


class ActionSpace(pydantic.BaseModel, frozen=True, defer_build=True):
    """The actions that a policy gives."""

    kind: ActionKind
    names: tuple[str, ...]  # one for each number or choice of an action
    # Of continuous actions. The bounds are the env's, or without an env the range of the data.
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    squashed: bool = False  # whether they are kept within the data's range, which is scaled to [-1, 1]
    # Of discrete ones, for each choice a step: its classes, and the indices of those that are never answered.
    choices: tuple[tuple[Label, ...], ...] = ()
    never: tuple[tuple[int, ...], ...] = ()

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def are_indices(self) -> bool:
        """Whether no class has a label other than its own index."""
        return all(classes == tuple(range(len(classes))) for classes in self.choices)

    def labelled(self, indices: np.ndarray) -> np.ndarray:
        """Actions in the data's own values."""
        if self.are_indices:
            return indices
        if self.kind == "discrete":
            return np.array(self.choices[0])[indices]
        return np.stack([np.array(classes)[indices[..., i]] for i, classes in enumerate(self.choices)], axis=-1)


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
    can_be_squashed: ClassVar[bool] = False  # whether it can serve an algorithm that learns from transitions

    def architecture(self) -> dict[str, object]:
        """The keys that another run must share, if it is to start from this one's weights."""
        return dict(self)

    def build(self, actions: ActionSpace) -> Head:
        raise NotImplementedError
