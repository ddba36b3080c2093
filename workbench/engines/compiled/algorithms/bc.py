"""Behavioural cloning, with the loss of each built-in head."""

import importlib

import numpy as np

from workbench.engines.compiled import losses
from workbench.engines.compiled.batch import Batch
from workbench.engines.compiled.learner import Learner
from workbench.engines.compiled.simd import LANES, full, head, load, total, where
from workbench.models.heads.categorical import Categorical, Choices
from workbench.models.heads.deterministic import Squashed


class Bc:
    uses_noise = False

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self._choices: tuple[Categorical, ...] = ()
        if isinstance(classes := learner.head, Categorical | Choices):
            if getattr(learner.options, "class_weight", None):
                classes = classes.balanced(learner.data.actions)
            self._choices = classes.choices if isinstance(classes, Choices) else (classes,)

    def update(self, batch: Batch) -> None:
        policy, cameras = self.learner.policy, self.learner.cameras
        done = policy.forward(batch, self._inputs(batch))
        grads = self._loss(batch, done.outputs)
        if cameras:
            policy.backward(batch, done, grads, input_grads := batch.new(done.inputs.shape[1]))
            cameras.backward(batch, input_grads)
            self.learner.step(batch, policy, cameras.parameters)
        else:
            policy.backward(batch, done, grads)
            self.learner.step(batch, policy)
        if scored := self._choices[: self.learner.action_dim]:  # of a chunk, only the first action
            best = losses.likeliest(batch, done.outputs, scored)
            batch.graph.call(_count_correct, *map(batch.transposed, (best, batch["actions"])), batch.metric("accuracy"))

    def loss(self, batch: Batch) -> None:
        self._loss(batch, self.learner.policy.predict(batch, self._inputs(batch)))

    def _inputs(self, batch: Batch) -> np.ndarray:
        if self.learner.cameras:
            self.learner.cameras.forward(batch)
        return batch["observations"]

    def _loss(self, batch: Batch, outputs: np.ndarray) -> np.ndarray:
        actions, loss = batch["actions"], batch.metric("loss")
        if self._choices:
            counts = [choice.classes for choice in self._choices]
            return losses.cross_entropy(batch, outputs, actions, counts, self._class_weights(batch), loss)
        if module := self.learner.head_config.compiled_in:
            return importlib.import_module(module).head_loss(batch, self.learner.head, outputs, actions, loss)
        if isinstance(self.learner.head, Squashed):
            grads = losses.squared_error(batch, losses.squash(batch, outputs), actions, loss)
            return losses.squash_backward(batch, outputs, grads)
        return losses.squared_error(batch, outputs, actions, loss)

    def _class_weights(self, batch: Batch) -> np.ndarray:
        """Each example's weight in each dimension's loss, which also turns the dimensions' sum into their mean."""
        weights = batch.new(len(self._choices))
        weights.fill(1 / len(self._choices))
        for index, choice in enumerate(self._choices):
            if choice.weights:
                table = np.array(choice.weights, np.float32) / len(self._choices)
                batch.graph.call(_look_up, table, batch["actions"], index, weights)
        return weights


def _look_up(table: np.ndarray, classes: np.ndarray, column: int, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row, column] = table[int(classes[row, column])]


def _count_correct(chosen: np.ndarray, actions: np.ndarray, count: np.ndarray) -> None:
    """The matrices are transposed: [dimensions, examples]."""
    for first in range(0, chosen.shape[1], LANES):
        is_correct = head(full(1), chosen.shape[1] - first)
        for choice in range(len(chosen)):
            is_correct = where(load(chosen, choice, first) == load(actions, choice, first), is_correct, 0)
        count[0] += total(is_correct)
