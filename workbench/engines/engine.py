"""The interface of an engine. Arrays pass through it as NumPy, whatever the engine uses inside.

An engine only does the updates. Shuffling, normalisation, checkpoints, validation and rollouts happen elsewhere.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from workbench.config.run import RunConfig
from workbench.data.episodes import Episodes
from workbench.data.examples import Examples
from workbench.models.heads.head import Head
from workbench.models.networks.network import InputLayout, Network, Weights
from workbench.store.run_files import Arrays

if TYPE_CHECKING:
    from workbench.models.encoder import Encoder

ALIGNMENT = 64  # each run's weights are padded to whole SIMD registers, so that rounding is the same stacked or alone
HELD_OUT_BATCH = 512  # both engines use it, since TD3+BC's loss is normalised batch by batch
DRAWS_PER_IMAGE = 4  # of a flow's noise. The encoder takes most of the time, so the further draws cost little


@dataclass(frozen=True)
class Task:
    """Runs that differ only in seed and optimizer, and the data that they train on."""

    configs: Sequence[RunConfig]
    head: Head
    data: Episodes  # the training split, in its own units
    examples: Examples[np.ndarray]
    held_out: Examples[np.ndarray] | None
    held_out_noise: np.ndarray  # [held-out examples, ...], the same for every run and epoch
    start: Weights | None  # another run's weights, in place of the model's own initial ones
    layout: InputLayout

    @property
    def config(self) -> RunConfig:
        """The first run's config, for reading the keys that all the runs share."""
        return self.configs[0]

    @property
    def has_images(self) -> bool:
        """Whether an encoder is trained with the network."""
        return bool(self.examples.images)

    @property
    def updates(self) -> int:
        """The number of updates in one epoch."""
        return math.ceil(self.config.draws(len(self.data)) / self.config.batch_size)

    @property
    def action_dim(self) -> int:
        """How many numbers one action has in a batch, where an angle takes two."""
        return math.prod(self.examples.fields["actions"].shape[1:])

    @property
    def inputs(self) -> int:
        """The size of the network's input."""
        return self.layout.size

    @property
    def held_out_batch(self) -> int:
        return self.config.batch_size if self.has_images else HELD_OUT_BATCH

    @property
    def encoder_rate_factor(self) -> float:
        """The encoder's learning rate, as a multiple of the optimizer's."""
        return (self.config.model.encoder_lr or self.config.optimizer.lr) / self.config.optimizer.lr

    def draws_per_example(self, is_training: bool) -> int:
        """How often each example appears in its batch. Its further copies take the noise of the examples before it."""
        return DRAWS_PER_IMAGE if is_training and self.has_images and self.head.extra_inputs else 1

    def new_encoder(self) -> "Encoder":
        """The encoder of the images, with its initial weights."""
        encoder = self.config.model.build_encoder(self.data.parts, self.config.seed, self.config.folder, self.start)
        assert encoder
        if self.start is None:
            encoder.fit(self.data.images)
        return encoder


@dataclass(frozen=True)
class Epoch:
    """Everything that determines one epoch's updates."""

    number: int  # counted from 1
    first_update: int  # the number of updates before this epoch
    examples: Examples[np.ndarray]
    orders: np.ndarray  # int32 [runs, count]: the examples that each run learns from, batch after batch
    noise: np.ndarray  # float32 [runs, count, ...], for `Head.training_pair`
    rates: np.ndarray  # float32 [updates, runs]


class Engine(Protocol):
    """In each method, `run` is an index into the task's configs."""

    name: str

    @property
    def knows_total(self) -> bool:
        """Whether the algorithm has read the total number of updates, in which case the run can't be extended."""

    def train(self, epoch: Epoch) -> Arrays:
        """Train one epoch. Each metric is [runs], and is a mean over the epoch's examples."""

    def held_out_loss(self) -> np.ndarray | None:
        """Each run's loss on the validation examples, or None if the algorithm defines none."""

    def weights(self, run: int) -> Arrays:
        """The weights of the policy's network. The arrays may be views that further training changes."""

    def network(self, run: int) -> Network:
        """The policy's current network, for a model that NumPy can't compute from `weights`."""

    def encoder(self, run: int) -> "Encoder | None":
        """The policy's current image encoder, in eval mode. None unless the engine trains one."""

    def state(self, run: int) -> Arrays:
        """One run's weights and optimizer state. The arrays may be views that further training changes."""

    def load_state(self, run: int, state: Arrays) -> None: ...
