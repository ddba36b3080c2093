"""Training jobs: which runs train together, and how they are spread over the cores."""

import json
import math
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import psutil

from workbench.config.run import training_keys
from workbench.engines.choice import EngineName, load_engine
from workbench.store.folder import RunWriter, read_resume_point
from workbench.sweeps.plan import PlannedRun
from workbench.sweeps.preflight import check_machine
from workbench.sweeps.train import train_runs
from workbench.training.cohort import Cohort, make_cohort
from workbench.training.loop import Hooks

LARGEST_STACK = {"cpu": 32, "cuda": 512}  # a CPU gains nothing from more, and each run keeps a lock file open
STACK_BYTES = 2**30  # runs that need more than this are split into several stacks
START_SECONDS = 2.5  # to start a worker, which is mostly importing torch
MOST_THREADS = 8
WIDE = 4e6  # weights times batch size, from which a second thread makes a run faster
PER_RUN_KEYS = ("seed", "optimizer", "keep", "patience")  # the runs of a stack may differ in these
# Runs that differ only in these keys have the same examples.
SAME_EXAMPLES = (*PER_RUN_KEYS, "batch_size", "epochs", "steps_per_epoch", "model.hidden", "model.activation")


class CohortCache:
    """Lets jobs in one process share a copy of the examples. It keeps those in use, and the last ones asked for."""

    def __init__(self) -> None:
        self._cohorts: WeakValueDictionary[tuple[int, str], Cohort] = WeakValueDictionary()
        self._last: Cohort | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return CohortCache, ()

    def get(self, run: PlannedRun) -> Cohort:
        key = id(run.data), shared_keys(run, SAME_EXAMPLES)
        with self._lock:
            self._last = self._cohorts.get(key)  # frees the previous examples before the next ones are made
            self._last = self._cohorts[key] = self._last or make_cohort([run.config], run.data, run.start)
            return self._last


@dataclass(frozen=True)
class TrainingJob:
    """Runs that differ only in seed, optimizer, and when they stop. See `executors.job.Job` for the methods."""

    runs: Sequence[PlannedRun]
    cohorts: CohortCache
    threads: int = 1
    is_remote: bool = False  # it may run on another machine, whose device and memory it must check itself

    @property
    def engine(self) -> EngineName:
        return self.runs[0].cost.engine

    @property
    def seconds(self) -> float:
        return self.runs[0].cost.seconds(len(self.runs))

    @property
    def startup_seconds(self) -> float:
        return START_SECONDS if "torch" in sys.modules else START_SECONDS / 5  # or this process must import it too

    @property
    def memory(self) -> int:
        return len(self.runs) * sum(self.runs[0].cost.memory().values())

    @property
    def is_thread_safe(self) -> bool:
        return self.engine == "compiled" and not self.runs[0].cost.pixels  # an encoder is built with torch's generator

    @property
    def is_wide(self) -> bool:
        return self.runs[0].cost.arithmetic > WIDE

    def user_code(self) -> list[tuple[str, object]]:
        return [code for run in self.runs for code in run.user_code()]

    def run(self, hooks: Hooks) -> None:
        if self.is_remote:
            check_machine(self.runs)
        load_engine(self.engine)
        train_runs(self.runs, hooks, self.threads, self.cohorts.get)

    def record_failure(self, error: str) -> None:
        for run in self.runs:
            with run.lock():
                if not run.is_finished():
                    saved = read_resume_point(run)
                    RunWriter(run, saved.rows if saved else []).fail(error)

    def split(self, parts: int) -> list["TrainingJob"]:
        """Each part takes every n-th run, so that the new runs of a widened sweep are spread too."""
        return [replace(self, runs=self.runs[part::parts]) for part in range(parts)]


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count(logical=False)
    return usable or 1


def make_jobs(runs: Sequence[PlannedRun], workers: int) -> list[TrainingJob]:
    """The jobs depend on the sweep alone and not on its progress, so a resumed sweep has the same stacks."""
    cohorts = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.config.optimizer.rule()):  # equal rules share their arithmetic
        cohorts[(run.cost.engine, shared_keys(run, PER_RUN_KEYS)) if run.config.fuse else run.path].append(run)

    jobs, cache = [], CohortCache()
    for cohort in cohorts.values():
        job = TrainingJob(cohort, cache)
        device = cohort[0].config.device.partition(":")[0]
        largest = min(LARGEST_STACK[device], max(1, STACK_BYTES * len(cohort) // job.memory))
        jobs += job.split(math.ceil(len(cohort) / largest))

    while True:
        jobs.sort(key=lambda job: -job.seconds)
        longest, fair_share = jobs[0], sum(job.seconds for job in jobs) / workers
        if len(longest.runs) == 1 or longest.seconds <= max(1.25 * fair_share, 2 * START_SECONDS):
            break
        jobs[:1] = longest.split(2)

    spare = max(1, most_threads(workers) // len(jobs))
    return [replace(job, threads=spare) if job.is_wide else job for job in jobs]


def most_threads(workers: int) -> int:
    return min(workers, cores(), MOST_THREADS)


def fallback_notices(jobs: Sequence[TrainingJob]) -> list[str]:
    """For each reason why runs fall back to torch, a sentence that gives it, and one that says what it costs."""
    notices = []
    for reason in dict.fromkeys(filter(None, (job.runs[0].cost.fallback for job in jobs))):
        stacks = [(job.runs[0].cost, len(job.runs)) for job in jobs if job.runs[0].cost.fallback == reason]
        ratio = sum(cost.seconds(runs) for cost, runs in stacks) / sum(
            replace(cost, engine="compiled").seconds(runs) for cost, runs in stacks
        )
        slower = f", and a network of this size trains roughly {ratio:.0f} times as slowly as a compiled one"
        has_images = any(cost.pixels for cost, _ in stacks)  # most of their time goes to convolutions in any engine
        notices.append(
            f"Training falls back from the compiled engine, because {reason}. Loading torch takes a few seconds"
            f"{'' if has_images or ratio < 1.5 else slower}."
        )
    return notices


def shared_keys(run: PlannedRun, ignored: Sequence[str]) -> str:
    """Everything that decides a run's result, except the `ignored` keys and groups, as text."""
    keys = training_keys({key: value for key, value in run.plain_config.items() if key not in ignored})
    keys = {key: value for key, value in keys.items() if key not in ignored}
    return json.dumps([keys, run.info.data.fingerprint, run.info.code], sort_keys=True)
