"""The `Learner` for a stack of runs. `algorithms/learner.py` documents the methods."""

import copy
import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from workbench.algorithms.learner import Networks
from workbench.engines.engine import Epoch, Task
from workbench.engines.pytorch.cameras import Cameras
from workbench.engines.pytorch.noise import StackedNoise
from workbench.engines.pytorch.optimizers import StackedOptimizer, clip
from workbench.engines.pytorch.stack import Stack
from workbench.models.layers import Constant, load_weights
from workbench.models.networks import mlp
from workbench.models.networks.network import ENCODER
from workbench.models.randomness import derive


def policy_modules(task: Task) -> list[nn.Module]:
    """Each run's policy network, with its initial weights."""
    modules = [config.model.build_for(task.layout, task.head.outputs, config.seed) for config in task.configs]
    if task.start:
        for module in modules:
            load_weights(module, {name: array for name, array in task.start.items() if not name.startswith(ENCODER)})
    return modules


class StackedLearner:
    def __init__(self, task: Task, device: torch.device) -> None:
        self.head, self.data, self.options = task.head, task.data, task.config.algo.options()
        self.obs_dim, self.action_dim = task.inputs, task.action_dim
        self.step, self.knows_total = 0, False
        self._total_steps = task.updates * task.config.epochs
        self._first_step = 0  # of this epoch
        self._rates = torch.tensor([[[config.optimizer.lr] for config in task.configs]], device=device)
        self._configs, self._device = task.configs, device
        self._noise = StackedNoise([config.seed for config in task.configs], device)
        limits = [config.optimizer.max_grad_norm for config in task.configs]
        self._max_norms = self._rates.new_tensor([limit or math.inf for limit in limits]) if any(limits) else None
        self._stacks: list[Stack] = []
        self._trained: dict[Networks, tuple[Stack, StackedOptimizer]] = {}
        self.policy = self._trainable(policy_modules(task))
        self.encoder: Stack | None = None  # it is trained along with `policy`
        self.cameras: Cameras | None = None
        self._encoder_factor = task.encoder_rate_factor
        if task.has_images:
            self.encoder = self._trainable([encoder := task.new_encoder()])
            self.cameras = Cameras(encoder, task.config.model.shift, self._noise, device)

    @property
    def total_steps(self) -> int:
        self.knows_total = True
        return self._total_steps

    def network(self, inputs: int, outputs: int, layer_norm: bool = False) -> Stack:
        plain = mlp.config_from(self._configs[0].model, dropout=0.0)  # a critic's values shouldn't be noisy
        plain = mlp.config_from(plain, layer_norm=plain.layer_norm or layer_norm)
        seeds = [derive(config.seed, len(self._stacks)) for config in self._configs]
        return self._trainable([plain.build(inputs, outputs, seed) for seed in seeds])

    def parameter(self, size: int) -> Stack:
        return self._trainable([Constant(size) for _ in self._configs])

    def target(self, source: Networks) -> Stack:
        self._stacks.append(Stack(copy.deepcopy(source.modules), self._noise, self._device))
        return self._stacks[-1]

    def soft_update(self, target: Networks, source: Networks, rate: float) -> None:
        target.weights.lerp_(source.weights, rate)
        for ours, theirs in zip(target.modules[0].buffers(), source.modules[0].buffers(), strict=True):
            ours.copy_(theirs)  # a network with buffers is never stacked with others

    def minimise(self, loss: Tensor, *stacks: Networks, rate_factor: float = 1.0) -> None:
        if loss.shape != (runs := len(self._configs),):
            raise ValueError(f"Expected one loss a run, of shape ({runs},), got {tuple(loss.shape)}.")
        trained = [self._trained[stack] for stack in stacks]
        if self.encoder and self.encoder.leaves and self.policy in stacks:
            trained.append(self._trained[self.encoder])
        leaves = [leaf for stack, _ in trained for leaf in stack.leaves]
        # The runs share no weights, so the sum gives each its own gradient. `grad_outputs` would import SymPy.
        gradients = iter(torch.autograd.grad(loss.sum(), leaves, materialize_grads=True))
        for stack, _ in trained:
            for grad_view in stack.grad_views:
                grad_view.copy_(next(gradients).detach())  # older torch sets requires_grad on unused zeros
        if self._max_norms is not None:
            clip([stack.gradients for stack, _ in trained], self._max_norms)
        for stack, optimizer in trained:
            factor = rate_factor * (self._encoder_factor if stack is self.encoder else 1)
            optimizer.step(self._rates[self.step - self._first_step], factor)

    def noise(self, like: Tensor) -> Tensor:
        return self._noise.normal(like)

    def start_epoch(self, epoch: Epoch) -> None:
        self._noise.start_epoch(epoch.number)
        self.step = self._first_step = epoch.first_update
        self._rates = torch.from_numpy(epoch.rates).to(self._device).unsqueeze(-1)

    def train(self, mode: bool) -> None:
        for stack in self._stacks:
            stack.train(mode)

    def state(self, run: int) -> dict[str, Tensor]:
        """Views of one run's weights, buffers and optimizer state."""
        state: dict[str, Tensor] = {}
        for number, stack in enumerate(self._stacks):
            tensors = {"weights": stack.weights[run], **dict(stack.modules[run].named_buffers(prefix="buffer"))}
            if stack in self._trained:
                _, optimizer = self._trained[stack]
                tensors |= {"mean": optimizer.mean[run], "square": optimizer.square[run]}
                tensors["steps"] = torch.tensor(optimizer.steps)
            state |= {f"{number}.{name}": tensor for name, tensor in tensors.items()}
        return state

    def load_state(self, run: int, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state(run).items():
            tensor.copy_(state[name])
        for stack, optimizer in self._trained.values():
            optimizer.steps = int(state[f"{self._stacks.index(stack)}.steps"])

    def _trainable(self, modules: Sequence[nn.Module]) -> Stack:
        stack = Stack(modules, self._noise, self._device)
        configs = [config.optimizer for config in self._configs]
        self._stacks.append(stack)
        self._trained[stack] = stack, StackedOptimizer(configs, stack.weights, stack.gradients)
        return stack
