"""What the compiled offline RL algorithms share. Values are [rows, 1], in multiples of the rewards' unit."""

import numpy as np

from workbench.algorithms.critics import reward_unit
from workbench.engines.compiled.batch import Batch
from workbench.engines.compiled.learner import Learner
from workbench.engines.compiled.losses import squared_error
from workbench.engines.compiled.optimizers import add


def td_target(batch: Batch, next_values: np.ndarray, unit: float, discount: float) -> np.ndarray:
    arrays = flat(batch["rewards"], batch["dones"], next_values, targets := batch.new())
    batch.graph.call(_td_target, *arrays, float(unit), float(discount))
    return targets


def q_of_actions(batch: Batch, q_values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    batch.graph.call(_gather, q_values, *flat(actions, values := batch.new()))
    return values


def q_of_actions_backward(batch: Batch, grads: np.ndarray, actions: np.ndarray, classes: int) -> np.ndarray:
    batch.graph.call(_scatter, *flat(grads, actions), out := batch.new(classes))
    return out


def minimum(batch: Batch, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    batch.graph.call(_minimum, *flat(first, second, out := batch.new()))
    return out


def add_q_mean(batch: Batch, values: np.ndarray, unit: float) -> None:
    batch.graph.call(_add_sum, *flat(values), float(unit), batch.metric("q_mean"))


def flat(*arrays: np.ndarray) -> list[np.ndarray]:
    """The arrays as vectors that share their memory."""
    assert all(array.flags.c_contiguous for array in arrays)
    return [array.reshape(-1) for array in arrays]


class TwinCritics:
    """Two critics, each with a slowly updated target copy."""

    def __init__(self, learner: Learner, unit: float | None = None, layer_norm: bool = False) -> None:
        assert learner.data.rewards is not None
        self.learner, self.unit = learner, unit or reward_unit(learner.data.rewards)
        self._is_discrete = learner.data.discrete
        inputs, outputs = learner.obs_dim + learner.action_dim, 1
        if self._is_discrete:
            inputs, outputs = learner.obs_dim, learner.head.outputs
        self.online = [learner.network(inputs, outputs, layer_norm) for _ in range(2)]
        self.targets = [learner.target(critic) for critic in self.online]

    def min_target_q(self, batch: Batch, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        inputs = self._inputs(batch, observations, actions)
        return minimum(batch, *(self._q(batch, critic.predict(batch, inputs), actions) for critic in self.targets))

    def update(self, batch: Batch, targets: np.ndarray) -> None:
        """One gradient step of both critics towards `targets`, at the batch's observations and actions."""
        actions = batch["actions"]
        inputs = self._inputs(batch, batch["observations"], actions)
        for critic in self.online:
            done = critic.forward(batch, inputs)
            values = self._q(batch, done.outputs, actions)
            grads = squared_error(batch, values, targets, batch.metric("critic_loss"))
            if self._is_discrete:
                grads = q_of_actions_backward(batch, grads, actions, done.outputs.shape[1])
            critic.backward(batch, done, grads)
            if critic is self.online[0]:
                add_q_mean(batch, values, self.unit)
        self.learner.step(batch, *self.online)

    def add_value_loss(self, batch: Batch, chosen: np.ndarray, weight: float, count: int, grads: np.ndarray) -> None:
        """The actor's loss -weight * mean(Q) / mean(|Q|), where Q is the least of the first `count` critics' values.

        Its gradients for the `chosen` actions are added to `grads`.
        """
        inputs, critics = batch.joined(batch["observations"], chosen), self.online[:count]
        passes = [critic.forward(batch, inputs) for critic in critics]
        values, slope = minimum(batch, passes[0].outputs, passes[-1].outputs), np.zeros(1, np.float32)
        batch.graph.call(_value_loss, *flat(values), float(weight), slope, batch.metric("loss"))
        for critic, done, other in zip(critics, passes, reversed(passes), strict=True) if batch.is_training else ():
            value_grads, action_grads = batch.new(), batch.new(chosen.shape[1])
            batch.graph.call(_minimum_backward, *flat(done.outputs, other.outputs, value_grads), slope, 1 / count)
            critic.backward(batch, done, value_grads, action_grads, learns=False)
            batch.graph.call(add, *flat(action_grads), 1.0, *flat(grads))

    def soft_update(self, batch: Batch, rate: float) -> None:
        for target, critic in zip(self.targets, self.online, strict=True):
            self.learner.soft_update(batch, target, critic, rate)

    def _inputs(self, batch: Batch, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return observations if self._is_discrete else batch.joined(observations, actions)

    def _q(self, batch: Batch, outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return q_of_actions(batch, outputs, actions) if self._is_discrete else outputs


def _td_target(
    rewards: np.ndarray, dones: np.ndarray, next_values: np.ndarray, out: np.ndarray, unit: float, discount: float
) -> None:
    for row in range(len(out)):
        out[row] = rewards[row] / unit + discount * (1 - dones[row]) * next_values[row]


def _gather(q_values: np.ndarray, actions: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = q_values[row, int(actions[row])]


def _scatter(grads: np.ndarray, actions: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for each in range(out.shape[1]):
            out[row, each] = 0
        out[row, int(actions[row])] = grads[row]


def _minimum(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = np.minimum(first[row], second[row])


def _minimum_backward(own: np.ndarray, other: np.ndarray, out: np.ndarray, slope: np.ndarray, tie: float) -> None:
    """The gradient goes to the lower value. Where they are equal, each gets the share `tie` of it."""
    for row in range(len(out)):
        out[row] = slope[0] * ((own[row] < other[row]) + tie * (own[row] == other[row]))


def _value_loss(values: np.ndarray, weight: float, slope: np.ndarray, loss: np.ndarray) -> None:
    """The normaliser counts as a constant, so every value has the same gradient, which is written to `slope`."""
    total = size = 0.0
    for row in range(len(values)):
        total, size = total + values[row], size + abs(values[row])
    factor = -weight / max(size / len(values), 1e-8)
    slope[0] = factor / len(values)
    loss[0] += factor * total


def _add_sum(values: np.ndarray, factor: float, out: np.ndarray) -> None:
    total = 0.0
    for row in range(len(values)):
        total += values[row]
    out[0] += factor * total
