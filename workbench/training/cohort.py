"""Runs that differ only in seed and optimizer, trained and evaluated as one stack."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.algorithms.learner import Algorithm, Learner
from workbench.algorithms.optimizers import OptimizerConfig
from workbench.data.envs import rollout_returns
from workbench.data.episodes import Episodes
from workbench.models.networks import ModelConfig
from workbench.models.policy import CHUNK, Policy, Signature
from workbench.models.randomness import derive, seeded
from workbench.models.stack import Unstackable
from workbench.training.epoch import run_epoch
from workbench.training.examples import Examples, fit_scales, shuffle
from workbench.training.selection import action_error


@dataclass(frozen=True)
class EvalConfig:
    episodes: int = 10
    every: int = 0
    seed: int = 1000


@dataclass(frozen=True)
class CohortConfig:
    """What the runs of a cohort share."""

    algorithm: type[Algorithm]
    options: Mapping[str, Any]
    model: ModelConfig
    batch_size: int
    epochs: int
    steps_per_epoch: int | None
    eval: EvalConfig
    device: str


@contextmanager
def arithmetic(threads: int) -> Iterator[None]:
    """Train on this many threads, without denormals: an idle weight's momentum decays into them, and they are slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


class Cohort:
    def __init__(
        self,
        config: CohortConfig,
        seeds: Sequence[int],
        optimizers: Sequence[OptimizerConfig],
        train: Episodes,
        val: Episodes,
    ) -> None:
        if len(seeds) > 1 and not getattr(config.algorithm, "stackable", False):
            raise Unstackable("the algorithm doesn't promise to keep runs apart")
        self.config, self.seeds, self.val, self.device = config, seeds, val, torch.device(config.device)
        model, transitions = config.model, getattr(config.algorithm, "transitions", False)
        head = "categorical" if train.discrete else "bounded" if transitions else model.head
        labels = list(train.action_labels) if train.action_labels else None
        size = train.num_actions or train.action_dim
        self.signature = Signature(train.obs_dim, head, size, model.modes, model.window, labels, train.env)
        self.scales = fit_scales(train, model.inputs, bounded=transitions)
        self._examples = Examples(train, self.scales, transitions, model.window, self.device)
        self._held_out = Examples(val, self.scales, transitions, model.window, self.device) if len(val) else None
        self._draws = config.steps_per_epoch * config.batch_size if config.steps_per_epoch else len(train)
        self._steps = math.ceil(self._draws / config.batch_size)
        total = self._steps * config.epochs
        self.learner = Learner(
            seeds, optimizers, model, self.signature.make_head(), train, config.options, total, self.device
        )
        with seeded(derive(seeds[0], 0, 1), self.device):
            self._algorithm = config.algorithm(self.learner)

    def train(self, epoch: int) -> dict[str, Tensor]:
        """Epoch number `epoch`, counted from 1. Each metric is [runs], and still on the device."""
        orders = {seed: shuffle(len(self._examples), self._draws, seed, epoch) for seed in set(self.seeds)}
        batches = self._examples.batches(torch.stack([orders[seed] for seed in self.seeds]), self.config.batch_size)
        self.learner.start_epoch(epoch)
        self.learner.step = (epoch - 1) * self._steps
        return run_epoch(self._update, batches)

    def epoch(self, epoch: int) -> list[dict[str, float]]:
        """Train and evaluate: a row of statistics for each run. `seconds` is its share of this epoch's training."""
        start, runs = time.perf_counter(), len(self.seeds)
        with seeded(derive(self.seeds[0], epoch, 1), self.device) as drew:
            metrics = {name: values.cpu().numpy() for name, values in self.train(epoch).items()}
            if runs > 1 and drew():
                raise Unstackable("the user's code draws from a global generator, which runs can't share")
            seconds = (time.perf_counter() - start) / runs
            for name, values in metrics.items():
                if values.shape != (runs,):
                    raise ValueError(f"The metric {name} must be one number a run, ({runs},), got {values.shape}.")
            self.learner.train(False)
            with torch.no_grad():
                metrics |= self._validate() | self._roll_out(epoch)
        counters = {"epoch": epoch, "step": self.learner.step, "seconds": seconds}
        return [{name: float(values[run]) for name, values in metrics.items()} | counters for run in range(runs)]

    def finite(self) -> np.ndarray:
        """For each run, whether its policy's weights are still numbers."""
        return self.learner.policy.weights.isfinite().all(dim=1).cpu().numpy()

    def _update(self, batch: Any) -> Mapping[str, Tensor]:
        metrics = self._algorithm.update(batch)
        self.learner.step += 1
        return metrics

    def _validate(self) -> dict[str, np.ndarray]:
        if self._held_out is None:
            return {}
        runs = len(self.seeds)
        policy = Policy(lambda inputs: self._forward(inputs.expand(runs, *inputs.shape)), self.scales, self.signature)
        metrics = {"val_error": action_error(policy.predict(self.val), self.val.actions)}
        if self.val.discrete:
            metrics["val_accuracy"] = 1 - metrics["val_error"]
        if loss := getattr(self._algorithm, "loss", None):
            batches = self._held_out.batches(torch.arange(len(self._held_out)).expand(runs, -1), CHUNK)
            metrics["val_loss"] = run_epoch(lambda batch: {"loss": loss(batch)}, batches)["loss"].cpu().numpy()
        return metrics

    def _roll_out(self, epoch: int) -> dict[str, np.ndarray]:
        settings, runs, finite = self.config.eval, len(self.seeds), self.finite()
        due = epoch == self.config.epochs or (settings.every and epoch % settings.every == 0)
        if not (due and settings.episodes and self.signature.env and finite.any()):
            return {}

        def forward(inputs: Tensor) -> Tensor:  # a diverged run steps its envs too, but never with NaN
            return self._forward(inputs.unflatten(0, (runs, -1))).flatten(0, 1).nan_to_num()

        seeds = [settings.seed + episode for _ in range(runs) for episode in range(settings.episodes)]
        returns = rollout_returns(self.signature.env, Policy(forward, self.scales, self.signature).act, seeds)
        returns = np.where(finite[:, None], returns.reshape(runs, -1), np.nan)
        return {"return_mean": returns.mean(axis=1), "return_std": returns.std(axis=1)}

    def _forward(self, inputs: Tensor) -> Tensor:
        return self.learner.policy(inputs.to(self.device).contiguous()).cpu()
