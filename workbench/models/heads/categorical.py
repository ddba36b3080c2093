"""The heads of discrete actions: a logit for each class. `model.head=deterministic` picks them where they fit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from workbench.data.numeric import Array, argmax, library

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Categorical:
    """One choice a step."""

    outputs: int
    never: tuple[int, ...] = ()  # the classes that are in neither the data nor the env
    weights: tuple[float, ...] = ()  # of each class's examples in the loss

    def action(self, outputs: Array) -> Array:
        if self.never:
            penalties = [-math.inf if index in self.never else 0.0 for index in range(self.outputs)]
            outputs = outputs + library(outputs).asarray(penalties, dtype=outputs.dtype, device=outputs.device)
        return argmax(outputs)

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        # With few classes, a softmax is several times faster when the examples are its innermost axis.
        losses = -outputs.mT.log_softmax(dim=-2).gather(-2, actions.unsqueeze(-2)).squeeze(-2)
        return losses * outputs.new_tensor(self.weights)[actions] if self.weights else losses

    def balanced(self, actions: np.ndarray) -> Categorical:
        """A head in whose loss each class of these actions weighs the same in all, and the mean example 1."""
        counts = np.bincount(actions, minlength=self.outputs)
        weights = len(actions) / (np.count_nonzero(counts) * counts.clip(min=1))
        return replace(self, weights=tuple(weights.tolist()))


@dataclass(frozen=True)
class Choices:
    """Several choices a step, each made by itself. Their logits lie side by side."""

    choices: tuple[Categorical, ...]

    @property
    def outputs(self) -> int:
        return sum(choice.outputs for choice in self.choices)

    def action(self, outputs: Array) -> Array:
        return library(outputs).stack([choice.action(logits) for choice, logits in self._split(outputs)], -1)

    def loss(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """The mean of the choices' losses."""
        losses = [
            choice.loss(logits, actions[..., index]) for index, (choice, logits) in enumerate(self._split(outputs))
        ]
        return library(outputs).stack(losses).mean(dim=0)

    def balanced(self, actions: np.ndarray) -> Choices:
        return Choices(tuple(choice.balanced(column) for choice, column in zip(self.choices, actions.T, strict=True)))

    def _split(self, outputs: Array) -> list[tuple[Categorical, Array]]:
        pairs, start = [], 0
        for choice in self.choices:
            pairs.append((choice, outputs[..., start : start + choice.outputs]))
            start += choice.outputs
        return pairs
