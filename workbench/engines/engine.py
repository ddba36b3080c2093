"""What an engine is given, and what it owes. All that crosses here is NumPy.

An engine does the updates. Initial weights, shuffles, scales, checkpoints, validation and rollouts are not its job.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from workbench.data.episodes import Episodes
from workbench.data.examples import Examples
from workbench.engines.recipe import Recipe
from workbench.models.heads.head import Head
from workbench.models.networks.network import Network
from workbench.runs.store import Arrays


@dataclass(frozen=True)
class Task:
    """A cohort's runs, which differ only in seed and optimizer, and what they learn from."""

    recipes: Sequence[Recipe]
    head: Head
    data: Episodes  # the training split, in its own units
    examples: Examples
    held_out: Examples | None
    updates: int  # in one epoch

    @property
    def recipe(self) -> Recipe:
        """For the keys that the runs share."""
        return self.recipes[0]

    @property
    def inputs(self) -> int:
        """How many numbers the network is given."""
        return self.examples.fields["observations"].shape[1]


class Engine(Protocol):
    """A `run` is an index into the task's recipes."""

    name: str

    def train(self, epoch: int, orders: np.ndarray) -> Arrays:
        """Epoch number `epoch`, counted from 1, on the examples `orders` [runs, count]. Each metric is [runs]."""

    def held_out_loss(self) -> np.ndarray | None:
        """Each run's objective on the held-out examples, where the algorithm offers it."""

    def weights(self, run: int) -> Arrays:
        """The policy's weights. The arrays may change when training goes on."""

    def network(self, run: int) -> Network:
        """The policy's network as it stands, for a model that NumPy can't compute from `weights`."""

    def state(self, run: int) -> Arrays:
        """All that one run has learnt. The arrays may change when training goes on."""

    def load_state(self, run: int, state: Arrays) -> None: ...
