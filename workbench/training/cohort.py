"""Runs that differ only in seed and optimizer: an engine trains them together, and each is judged by itself."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.data.envs import rollout_returns
from workbench.data.episodes import Episodes
from workbench.data.examples import make_examples, shuffle
from workbench.data.scales import Scales, fit_scales
from workbench.engines.engine import Engine, Task
from workbench.engines.recipe import Recipe
from workbench.models.policy import Policy
from workbench.models.randomness import derive, seeded
from workbench.models.signature import Signature, make_signature
from workbench.runs.records import Row
from workbench.training.selection import Selection, action_error


@dataclass(frozen=True)
class Cohort:
    """A `run` is an index into the task's recipes."""

    task: Task
    val: Episodes
    scales: Scales
    signature: Signature
    draws: int  # examples in one epoch

    def of(self, recipes: Sequence[Recipe]) -> "Cohort":
        """Other runs of the same cohort."""
        return replace(self, task=replace(self.task, recipes=recipes))

    def train(self, engine: Engine, epoch: int) -> list[Row]:
        """Train an epoch, counted from 1: a row for each run. `seconds` is the run's share of the time."""
        start, seeds = time.perf_counter(), [recipe.seed for recipe in self.task.recipes]
        orders = {seed: shuffle(len(self.task.examples), self.draws, seed, epoch) for seed in set(seeds)}
        metrics = engine.train(epoch, np.stack([orders[seed] for seed in seeds]))
        seconds = (time.perf_counter() - start) / len(seeds)
        if (loss := engine.held_out_loss()) is not None:
            metrics["val_loss"] = loss
        counters = {"epoch": epoch, "step": epoch * self.task.updates, "seconds": seconds}
        return [{name: float(values[run]) for name, values in metrics.items()} | counters for run in range(len(seeds))]

    def policy(self, engine: Engine, run: int) -> Policy | None:
        """The run's policy as it stands, just as it would be if it were saved. None if its weights aren't finite."""
        weights = engine.weights(run)
        if not all(np.isfinite(array).all() for array in weights.values()):
            return None
        network = self.task.recipe.model.in_numpy(weights) or engine.network(run)
        return Policy(network, self.scales, self.signature)

    def evaluate(self, policy: Policy, run: int, epoch: int) -> Row:
        """The policy's validation scores, and its rollouts' if they are due."""
        recipe, row = self.task.recipes[run], {}
        if len(self.val):
            row["val_error"] = float(action_error(policy.predict(self.val), self.val.actions))
            if self.val.discrete:
                row["val_accuracy"] = 1 - row["val_error"]
        if self.signature.env and recipe.eval.is_due(epoch, recipe.epochs):
            seeds = range(recipe.eval.seed, recipe.eval.seed + recipe.eval.episodes)
            with seeded(derive(recipe.eval.seed)):  # for an env that draws from the global generators
                returns = rollout_returns(self.signature.env, policy.act, seeds)
            row |= {"return_mean": float(returns.mean()), "return_std": float(returns.std())}
        return row


def make_cohort(recipes: Sequence[Recipe], data: Episodes) -> Cohort:
    recipe = recipes[0]
    train, val = Selection.of(recipe.dataset, recipe.val_fraction).apply(data)
    window, transitions = recipe.model.window, recipe.algo.needs.transitions
    scales = fit_scales(train, recipe.model.inputs, bounded=transitions)
    signature = make_signature(train, recipe.head, window, bounded=transitions)
    examples = make_examples(train, scales, window, transitions)
    held_out = make_examples(val, scales, window, transitions) if len(val) else None
    draws = recipe.draws(len(train))
    task = Task(recipes, signature.make_head(), train, examples, held_out, math.ceil(draws / recipe.batch_size))
    return Cohort(task, val, scales, signature, draws)
