"""What an algorithm is, and what it is given to work with."""

import copy
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from workbench.algorithms.optimizers import OptimizerConfig, StackedOptimizer
from workbench.data.episodes import Episodes
from workbench.models.heads import Head
from workbench.models.networks import Constant, ModelConfig, mlp
from workbench.models.randomness import derive, seeded
from workbench.models.stack import Stack


class Algorithm(Protocol):
    """A batch's tensors are [runs, batch, ...], and every loss and metric is [runs].

    Optional: `transitions = True` asks for `ContinuousReplayTensors` in place of pairs; `stackable = True` promises
    that runs are never mixed; `defaults` maps the `algo.*` keys to their defaults; and `loss(batch)` gives `val_loss`.
    """

    def __init__(self, learner: "Learner") -> None: ...

    def update(self, batch: Any) -> Mapping[str, Tensor]:
        """Learn from one batch. The metrics, `loss` among them, become columns of `epochs.csv`."""


class Learner:
    """The networks, optimizers and randomness of a stack of runs. Whatever is made here is checkpointed."""

    def __init__(
        self,
        seeds: Sequence[int],
        optimizers: Sequence[OptimizerConfig],
        model: ModelConfig,
        head: Head,
        data: Episodes,
        options: Mapping[str, Any],
        total_steps: int,
        device: torch.device,
    ) -> None:
        self.head, self.data, self.options = head, data, SimpleNamespace(**options)
        self.obs_dim, self.action_dim = len(model.inputs or range(data.obs_dim)), data.action_dim
        self.step, self.total_steps = 0, total_steps  # updates so far, and in all
        self._seeds, self._configs, self._model, self._device = seeds, optimizers, model, device
        self._generators = [torch.Generator("cuda" if device.type == "cuda" else "cpu") for _ in seeds]
        self._ones = torch.ones(len(seeds), device=device)
        self._stacks: list[Stack] = []
        self._optimizers: dict[Stack, StackedOptimizer] = {}
        self.policy = self._trainable([model.build(self.obs_dim, head.outputs, seed) for seed in seeds])

    def network(self, inputs: int, outputs: int) -> Stack:
        """One more MLP for each run, with the layers that `model.hidden` gives."""
        modules = []
        for seed in self._seeds:
            with seeded(derive(seed, len(self._stacks))):
                modules.append(mlp(inputs, self._model.hidden, outputs, self._model.activation))
        return self._trainable(modules)

    def parameter(self, size: int) -> Stack:
        """A trainable vector for each run, zero at first. Like any network it is called on a batch."""
        return self._trainable([Constant(size) for _ in self._seeds])

    def target(self, source: Stack) -> Stack:
        """A copy of `source` that only `follow` moves."""
        self._stacks.append(Stack(copy.deepcopy(source.modules), self._generators, self._device))
        return self._stacks[-1]

    def follow(self, target: Stack, source: Stack, rate: float) -> None:
        """Move `target` a share `rate` of the way to `source`."""
        target.weights.lerp_(source.weights, rate)
        for ours, theirs in zip(target.modules[0].buffers(), source.modules[0].buffers(), strict=True):
            ours.copy_(theirs)  # a network with buffers is alone in its stack

    def minimise(self, loss: Tensor, *stacks: Stack, rate_factor: float = 1.0) -> None:
        """One step of each run's optimizer on `loss`, for the weights of `stacks`."""
        if loss.shape != self._ones.shape:
            raise ValueError(f"Expected one loss a run, of shape {tuple(self._ones.shape)}, got {tuple(loss.shape)}.")
        leaves = [leaf for stack in stacks for leaf in stack.leaves]
        gradients = iter(torch.autograd.grad(loss, leaves, self._ones, materialize_grads=True))
        for stack in stacks:
            for slot in stack.slots:
                slot.copy_(next(gradients))
            self._optimizers[stack].step(rate_factor)

    def noise(self, like: Tensor) -> Tensor:
        """Standard normal noise, each run's from its own generator."""
        noise = like.new_empty(like.shape)
        for row, generator in zip(noise, self._generators, strict=True):
            row.normal_(generator=generator)
        return noise

    def start_epoch(self, epoch: int) -> None:
        """Randomness follows from the seed and the epoch alone, so a checkpoint needs no generator's state."""
        for seed, generator in zip(self._seeds, self._generators, strict=True):
            generator.manual_seed(derive(seed, epoch, 0))
        self.train(True)

    def train(self, mode: bool) -> None:
        for stack in self._stacks:
            stack.train(mode)

    def state(self, run: int) -> dict[str, Tensor]:
        """Views of all that one run has learnt. Copying into them restores it."""
        state: dict[str, Tensor] = {}
        for number, stack in enumerate(self._stacks):
            tensors = {"weights": stack.weights[run], **dict(stack.modules[run].named_buffers(prefix="buffer"))}
            if optimizer := self._optimizers.get(stack):
                tensors |= {"mean": optimizer.mean[run], "square": optimizer.square[run]}
                tensors["steps"] = torch.tensor(optimizer.steps)
            state |= {f"{number}.{name}": tensor for name, tensor in tensors.items()}
        return state

    def load_state(self, run: int, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state(run).items():
            tensor.copy_(state[name])
        for stack, optimizer in self._optimizers.items():
            optimizer.steps = int(state[f"{self._stacks.index(stack)}.steps"])

    def _trainable(self, modules: Sequence[nn.Module]) -> Stack:
        stack = Stack(modules, self._generators, self._device)
        self._stacks.append(stack)
        self._optimizers[stack] = StackedOptimizer(self._configs, stack.weights, stack.gradients)
        return stack
