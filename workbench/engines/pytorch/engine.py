"""The torch implementation of `Engine`. `engines/engine.py` documents the methods."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from workbench.data.examples import Examples
from workbench.engines.engine import Epoch, Task
from workbench.engines.pytorch import stack
from workbench.engines.pytorch.batches import Batch, Batches
from workbench.engines.pytorch.epoch import run_epoch
from workbench.engines.pytorch.learner import StackedLearner, policy_modules
from workbench.models.encoder import Encoder
from workbench.models.layers import TorchNetwork, to_array
from workbench.models.randomness import derive, seeded
from workbench.store.run_files import Arrays

TRIAL_UPDATES = 2


class TorchEngine:
    name = "torch"

    def __init__(self, task: Task) -> None:
        self._task, self._device = task, torch.device(task.config.device)
        self.learner = StackedLearner(task, self._device)
        self._batches = self._batches_of(task.examples)
        self._held_out = self._batches_of(task.held_out) if task.held_out else None
        self._epoch = 0
        with self._global_generators(1):
            self._algorithm = task.config.algo.algorithm(self.learner)

    @property
    def knows_total(self) -> bool:
        return self.learner.knows_total

    def train(self, epoch: Epoch) -> Arrays:
        metrics, runs = self.train_on_device(epoch), len(epoch.orders)
        for name, values in metrics.items():
            if values.shape != (runs,):
                raise ValueError(f"The metric {name} must be one number a run, ({runs},), got {tuple(values.shape)}.")
        return {name: to_array(values) for name, values in metrics.items()}

    def train_on_device(self, epoch: Epoch) -> dict[str, Tensor]:
        """Like `train`, but it leaves the metrics on the device, and so never waits for it."""
        if epoch.examples is not self._batches.examples:
            self._batches = self._batches_of(epoch.examples)
        self._epoch = epoch.number
        self.learner.start_epoch(epoch)
        self.learner.train(True)
        with self._global_generators(1):
            batches = self._batches.draw(
                epoch.orders, epoch.noise, self._task.config.batch_size, self._task.draws_per_example(is_training=True)
            )
            metrics = run_epoch(self._update, batches)
        self.learner.train(False)
        return metrics

    def held_out_loss(self) -> np.ndarray | None:
        loss = getattr(self._algorithm, "loss", None)
        if loss is None or self._held_out is None:
            return None
        runs = len(self._task.configs)
        orders = np.tile(np.arange(len(self._held_out), dtype=np.int32), (runs, 1))
        noise = np.tile(self._task.held_out_noise, (runs, 1, 1))
        size = self._task.held_out_batch
        with torch.no_grad(), self._global_generators(2):
            means = run_epoch(lambda batch: {"loss": loss(batch)}, self._held_out.draw(orders, noise, size))
        return to_array(means["loss"])

    def weights(self, run: int) -> Arrays:
        return {name: to_array(tensor) for name, tensor in self.learner.policy.modules[run].state_dict().items()}

    def network(self, run: int) -> TorchNetwork:
        return TorchNetwork(self.learner.policy.modules[run], self._device)

    def encoder(self, run: int) -> Encoder | None:
        return self.learner.cameras.encoder if self.learner.cameras else None

    def state(self, run: int) -> Arrays:
        return {name: to_array(tensor) for name, tensor in self.learner.state(run).items()}

    def load_state(self, run: int, state: Arrays) -> None:
        self.learner.load_state(run, {name: torch.tensor(array) for name, array in state.items()})

    def _batches_of(self, examples: Examples[np.ndarray]) -> Batches:
        return Batches(examples, self._task.head, self._device, self.learner.cameras)

    def _update(self, batch: Batch) -> Mapping[str, Tensor]:
        metrics = self._algorithm.update(batch)
        self.learner.step += 1
        return metrics

    @contextmanager
    def _global_generators(self, purpose: int) -> Iterator[None]:
        """Seed the global random generators for the user's code. Raises if stacked runs would share them."""
        with seeded(derive(self._task.config.seed, self._epoch, purpose), self._device) as drew:
            yield
            if len(self._task.configs) > 1 and drew():
                raise ValueError("your code draws from a global random generator, which runs can't share")


@contextmanager
def training_settings(threads: int) -> Iterator[None]:
    """Set torch's thread count, keep cuDNN to algorithms that repeat their results, and flush denormal numbers.

    An unused weight's momentum decays into denormal numbers, which are slow.
    """
    cudnn = torch.backends.cudnn
    before, cudnn_before = torch.get_num_threads(), (cudnn.deterministic, cudnn.benchmark)
    cudnn.deterministic, cudnn.benchmark = True, False
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
        cudnn.deterministic, cudnn.benchmark = cudnn_before


def obstacle_to_stacking(task: Task) -> str | None:
    """The reason why the task's runs can't be stacked, or None. The user's code is tried out on a throwaway copy."""
    device, config = torch.device(task.config.device), task.config
    if task.has_images:
        return "a run with images spends its time in the encoder, which gains nothing by stacking"
    if not [*config.model.user_code(), *config.algo.user_code()]:
        return stack.obstacle([config.model.build_for(task.layout, task.head.outputs, config.seed)], device)
    try:
        with training_settings(1):
            if reason := stack.obstacle(policy_modules(task), device):
                return reason
            draws = TRIAL_UPDATES * min(config.batch_size, len(task.examples))
            orders = np.tile(np.arange(draws) % len(task.examples), (len(task.configs), 1))
            rates = np.zeros((TRIAL_UPDATES, len(task.configs)), np.float32)
            noise = np.tile(task.head.training_noise(np.random.default_rng(0), draws), (len(task.configs), 1, 1))
            TorchEngine(task).train(Epoch(1, 0, task.examples, orders, noise, rates))
    except Exception as error:  # only running the user's code shows whether it draws, or whether `vmap` takes it
        cause = str(error).partition("\n")[0].rstrip(".")
        return f"a trial of your code in a stack raised {type(error).__name__}: {cause}"
    return None
