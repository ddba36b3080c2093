"""Train one job into the store, in whichever process it was sent to."""

import importlib
import math
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

import filelock
import gymnasium

from workbench.algorithms.bc import Bc
from workbench.algorithms.iql import Iql
from workbench.algorithms.learner import Algorithm
from workbench.algorithms.optimizers import OptimizerConfig
from workbench.algorithms.td3bc import Td3Bc
from workbench.models.networks import ModelConfig
from workbench.models.policy import policy_tensors
from workbench.runs.files import NO_ROOM
from workbench.sweeps.jobs import Job
from workbench.sweeps.plan import PlannedRun
from workbench.training.cohort import Cohort, CohortConfig, EvalConfig, arithmetic

ALGORITHMS: dict[str, type[Algorithm]] = {"bc": Bc, "td3bc": Td3Bc, "iql": Iql}
UNSAVED_SECONDS = 2.0  # a checkpoint is written when one more epoch would leave more than this unsaved


def train_job(job: Job, tick: Callable[[], None] = lambda: None) -> None:
    """Runs that another sweep holds are waited for, and taken over if it dies. `tick` is called between epochs."""
    waiting = list(job.runs)
    while waiting:
        with ExitStack() as locks, arithmetic(job.threads):
            claimed = []
            for run in waiting:
                with suppress(filelock.Timeout):
                    locks.enter_context(run.lock().acquire(blocking=False))
                    claimed.append(run)
            _resume([run for run in claimed if not run.is_finished()], tick)
        if waiting := [run for run in waiting if not any(run is other for other in claimed)]:
            tick()
            time.sleep(0.2)


def _resume(runs: Sequence[PlannedRun], tick: Callable[[], None]) -> None:
    """Stack the runs that have reached the same epoch. Where a stack raises, each of its runs goes on alone."""
    by_epoch = defaultdict(list)
    for run in runs:
        run.start()
        by_epoch[len(run.restore()[0])].append(run)
    for stack in by_epoch.values():
        try:
            _train(stack, tick)
            continue
        except Exception as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                raise
            if len(stack) == 1:
                stack[0].fail(f"{type(error).__name__}: {error}", traceback.format_exc())
                continue
        for run in stack:
            if not run.is_finished():
                _resume([run], tick)


def _train(runs: Sequence[PlannedRun], tick: Callable[[], None]) -> None:
    cohort, epochs = make_cohort(runs), runs[0].config["epochs"]
    rows = {}  # of the runs that haven't diverged, by their place in the stack
    for index, run in enumerate(runs):
        rows[index], state = run.restore()
        if state:
            cohort.learner.load_state(index, state)
    saved = time.monotonic()
    for epoch in range(len(rows[0]) + 1, epochs + 1):
        began = time.monotonic()
        latest, finite = cohort.epoch(epoch), cohort.finite()
        for index, history in list(rows.items()):
            latest[index]["seconds"] += history[-1]["seconds"] if history else 0
            history.append(latest[index])
            if not (finite[index] and math.isfinite(latest[index].get("loss", 0))):
                runs[index].diverge(rows.pop(index))
        if not rows:
            return
        if epoch < epochs and (now := time.monotonic()) - saved + (now - began) > UNSAVED_SECONDS:
            for index, history in rows.items():
                runs[index].checkpoint(history, cohort.learner.state(index))
            saved = now
        tick()
    for index, history in rows.items():
        tensors = policy_tensors(cohort.learner.policy.modules[index], cohort.scales)
        runs[index].finish(history, tensors, vars(cohort.signature))


def make_cohort(runs: Sequence[PlannedRun]) -> Cohort:
    """From Hydra's plain values to training's typed ones."""
    config, code = runs[0].config, runs[0].code
    if spec := code.get("env"):  # a worker hasn't seen what the user imported or registered
        if module := str(runs[0].data.env).rpartition(":")[0]:
            importlib.import_module(module)
        gymnasium.registry.setdefault(spec.id, spec)
    shared = CohortConfig(
        algorithm=code.get("target") or ALGORITHMS[config["algo"]["name"]],
        options={**config["algo"], "loss": code.get("loss", config["algo"].get("loss"))},
        model=ModelConfig(**{**config["model"], "factory": code.get("factory")}),
        eval=EvalConfig(**config["eval"]),
        **{key: config[key] for key in ("batch_size", "epochs", "steps_per_epoch", "device")},
    )
    optimizers = [OptimizerConfig(**run.config["optimizer"]) for run in runs]
    return Cohort(shared, [run.config["seed"] for run in runs], optimizers, *runs[0].selection.apply(runs[0].data))
