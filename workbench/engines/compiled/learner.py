"""The networks and optimizers of one compiled run. Its methods are those of `algorithms/learner.py`'s `Learner`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from workbench.engines.compiled import optimizers
from workbench.engines.compiled.batch import Batch
from workbench.engines.compiled.network import Mlp
from workbench.engines.compiled.optimizers import Parameters
from workbench.engines.engine import Task
from workbench.models.networks import mlp
from workbench.models.networks.network import Weights
from workbench.models.randomness import derive
from workbench.store.run_files import Arrays

if TYPE_CHECKING:
    from workbench.engines.compiled.cameras import Cameras


class Learner:
    def __init__(self, task: Task) -> None:
        self.head, self.head_config, self.data = task.head, task.config.head, task.data
        self.options: Any = task.config.algo.options()
        self.obs_dim, self.action_dim = task.inputs, task.action_dim
        self.knows_total, self._task = False, task
        self._model = mlp.config_from(task.config.model)
        self._created: list[tuple[Parameters, bool]] = []  # and whether each is trained, in the torch engine's order
        seed, outputs = task.config.seed, task.head.outputs
        initial = task.start or self._model.initial_weights(task.inputs, outputs, seed)
        self.policy = self._trainable(self._model, task.inputs, outputs, initial)
        self.cameras: Cameras | None = None
        if task.has_images:
            from workbench.engines.compiled import cameras  # which imports torch

            self.cameras = cameras.Cameras(task)
            self._created.append((self.cameras.parameters, True))

    @property
    def total_steps(self) -> int:
        self.knows_total = True
        return self._task.updates * self._task.config.epochs

    def network(self, inputs: int, outputs: int, layer_norm: bool = False) -> Mlp:
        plain = mlp.config_from(self._model, dropout=0.0, layer_norm=self._model.layer_norm or layer_norm)
        seed = derive(self._task.config.seed, len(self._created))
        return self._trainable(plain, inputs, outputs, plain.initial_weights(inputs, outputs, seed))

    def parameter(self, size: int) -> Parameters:
        self._created.append((parameters := Parameters(size), True))
        return parameters

    def target(self, source: Mlp) -> Mlp:
        target = replace(source)
        target.parameters.weights[:] = source.parameters.weights
        self._created.append((target.parameters, False))
        return target

    def soft_update(self, batch: Batch, target: Mlp, source: Mlp, rate: float) -> None:
        optimizers.soft_update(batch.graph, target.parameters, source.parameters, rate)

    def step(self, batch: Batch, *group: Mlp | Parameters, rate: np.ndarray | None = None) -> None:
        """One optimizer step, from the gradients of the last backward passes."""
        parameters = (each.parameters if isinstance(each, Mlp) else each for each in group)
        optimizers.step(batch.graph, self._task.config.optimizer, batch.rate if rate is None else rate, *parameters)

    def state(self) -> Arrays:
        """Views of all the weights and optimizer state, with the names that the torch engine gives them."""
        state: Arrays = {}
        for number, (each, is_trained) in enumerate(self._created):
            optimizer = {"mean": each.mean, "square": each.square, "steps": each.steps.reshape(())}
            arrays = {"weights": each.weights, **(optimizer if is_trained else {})}
            state |= {f"{number}.{name}": array for name, array in arrays.items()}
        if self.cameras:
            state |= {name: each.numpy() for name, each in self.cameras.encoder.named_buffers(prefix="1.buffer")}
        return state

    def _trainable(self, model: mlp.Config, inputs: int, outputs: int, initial: Weights) -> Mlp:
        network = Mlp((inputs, *model.hidden, outputs), model.activation, model.layer_norm, model.dropout)
        for name, view in network.named_weights().items():
            view[:] = initial[name]
        self._created.append((network.parameters, True))
        return network


class Algorithm(Protocol):
    """The compiled form of an algorithm. Its methods run once for each size of batch, and record kernel calls."""

    uses_noise: bool  # whether a training batch needs a field `noise`, standard normal and shaped like the actions

    def __init__(self, learner: Learner) -> None: ...

    def update(self, batch: Batch) -> None:
        """Learn from the batch, and add to its metrics."""

    def loss(self, batch: Batch) -> None:
        """Add to the batch's metric `loss`, without learning."""
