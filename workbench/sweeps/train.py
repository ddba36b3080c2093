"""Train one job into the store, in whichever process it was sent to."""

import importlib
import math
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import filelock
import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

from workbench.engines.choice import open_engine, reason_to_train_alone
from workbench.engines.engine import Engine
from workbench.engines.recipe import Recipe
from workbench.models.policy import policy_arrays
from workbench.runs.files import WriteError
from workbench.runs.folder import RunWriter
from workbench.runs.records import Row
from workbench.sweeps.jobs import Job
from workbench.sweeps.plan import PlannedRun
from workbench.training.cohort import Cohort, make_cohort

UNSAVED_SECONDS = 2.0  # checkpoints are written when one more epoch would leave more than this unsaved
SAVING_SHARE = 0.04  # and less often, where they would take more than this share of the time

Tick = Callable[[], None]  # called between epochs


class _Member(NamedTuple):
    """A run of a stack."""

    recipe: Recipe
    writer: RunWriter


def train_job(job: Job, tick: Tick = lambda: None) -> None:
    """Runs that another sweep holds are waited for, and taken over if it dies."""
    waiting = list(job.runs)
    while waiting:
        # A policy that overflows is recorded as diverged, and needs no warning from NumPy besides.
        with ExitStack() as locks, threadpool_limits(job.threads, "blas"), np.errstate(all="ignore"):
            claimed = []
            for run in waiting:
                with suppress(filelock.Timeout):
                    locks.enter_context(run.lock().acquire(blocking=False))
                    claimed.append(run)
            if unfinished := [run for run in claimed if not run.is_finished()]:
                _train_runs(unfinished, job.threads, tick)
        waiting = [run for run in waiting if not any(run is other for other in claimed)]
        if waiting:
            tick()
            time.sleep(0.2)


def _train_runs(runs: Sequence[PlannedRun], threads: int, tick: Tick) -> None:
    """Settle whether the runs stack, and then train together those that have reached the same epoch."""
    if spec := runs[0].env:  # a worker hasn't seen what the user imported or registered
        if module := str(runs[0].data.env).rpartition(":")[0]:
            importlib.import_module(module)
        gymnasium.registry.setdefault(spec.id, spec)
    cohort = make_cohort([run.recipe for run in runs], runs[0].data)
    if reason := reason_to_train_alone(cohort.task):
        _train_alone(cohort, runs, reason, threads, tick)
        return

    stacks: dict[int, list[_Member]] = defaultdict(list)
    for run in runs:
        writer = RunWriter(run)
        stacks[len(writer.rows)].append(_Member(run.recipe, writer))
    for stack in stacks.values():
        error = _attempt(cohort, stack, threads, tick)
        if error and len(stack) > 1 and any(runs[0].recipe.own_code()):
            # The user's code may fail for one run only, which mustn't cost the others.
            left = [run for run in runs if any(m.writer.path == run.path and m.writer.is_open for m in stack)]
            _train_alone(cohort, left, f"their stack raised {_summary(error)}", threads, tick)
        elif error:
            _fail(stack, error)


def _train_alone(cohort: Cohort, runs: Sequence[PlannedRun], reason: str, threads: int, tick: Tick) -> None:
    for run in runs:
        alone = [_Member(run.recipe, RunWriter(run))]
        alone[0].writer.note(alone=reason)
        if error := _attempt(cohort, alone, threads, tick):
            _fail(alone, error)


def _attempt(cohort: Cohort, stack: Sequence[_Member], threads: int, tick: Tick) -> Exception | None:
    """Train a stack to its end, or return what it raised. An error of the store's stops the whole sweep."""
    cohort = cohort.of([member.recipe for member in stack])
    try:
        with open_engine(cohort.task, threads) as engine:
            _train(cohort, engine, [member.writer for member in stack], tick)
    except WriteError:
        raise
    except Exception as error:
        return error
    return None


def _train(cohort: Cohort, engine: Engine, writers: Sequence[RunWriter], tick: Tick) -> None:
    for run, writer in enumerate(writers):
        writer.note(engine=engine.name)
        if writer.restored:
            engine.load_state(run, writer.restored)

    last, due = cohort.task.recipe.epochs, time.monotonic() + UNSAVED_SECONDS
    for epoch in range(len(writers[0].rows) + 1, last + 1):
        began = time.monotonic()
        for run, row in enumerate(cohort.train(engine, epoch)):
            if writers[run].is_open:
                _record(cohort, engine, run, writers[run], row)
        going = {run: writer for run, writer in enumerate(writers) if writer.is_open}
        if not going:
            return
        ended = time.monotonic()
        if ended + (ended - began) > due:
            for run, writer in going.items():
                writer.checkpoint(engine.state(run))
            saved = time.monotonic()
            due = saved + max(UNSAVED_SECONDS, (saved - ended) / SAVING_SHARE)
        tick()


def _record(cohort: Cohort, engine: Engine, run: int, writer: RunWriter, row: Row) -> None:
    """Judge one run after an epoch, and end it if it has diverged or is done."""
    epoch = len(writer.rows) + 1
    row["seconds"] += writer.rows[-1]["seconds"] if writer.rows else 0
    policy = cohort.policy(engine, run) if math.isfinite(row.get("loss", 0)) else None
    if policy is None:
        writer.rows.append(row)
        writer.diverge()
        return
    writer.rows.append(row | cohort.evaluate(policy, run, epoch))
    if epoch == cohort.task.recipe.epochs:
        writer.finish(policy_arrays(engine.weights(run), cohort.scales), vars(cohort.signature))


def _fail(stack: Sequence[_Member], error: Exception) -> None:
    for member in stack:
        if member.writer.is_open:
            member.writer.fail(_summary(error), "".join(traceback.format_exception(error)))


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
