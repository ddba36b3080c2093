"""From runs to jobs: which train together, and how they spread over the cores."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import psutil

from workbench.runs.store import DATA_SOURCE, HOUSEKEEPING, flatten
from workbench.sweeps.plan import PlannedRun

LARGEST_STACK = {"cpu": 32, "cuda": 512}  # a CPU gains nothing beyond; each run also holds a lock's open file
SHUFFLED = 2**26  # the most indices that a stack's shuffles may hold
# A rough clock, only for sharing out work: an update's fixed cost, and a weight's on one example.
STEP_SECONDS, WEIGHT_SECONDS = 4e-4, 2e-10
START_SECONDS = 2.5  # of a worker, which is mostly importing torch
MOST_THREADS = 8
WIDE = 4e6  # weights times batch size from which a second thread pays


@dataclass(frozen=True)
class Job:
    """Runs that differ only in seed and optimizer."""

    runs: Sequence[PlannedRun]
    threads: int = 1

    @property
    def arithmetic(self) -> float:
        """Roughly, the multiplications in one run's forward pass, for one step of a window."""
        config, data = self.runs[0].config, self.runs[0].data
        sizes = [data.obs_dim, *config["model"].get("hidden", [64, 64]), data.num_actions or data.action_dim]
        return config["batch_size"] * sum(a * b for a, b in pairwise(sizes))

    @property
    def examples(self) -> int:
        """In one run's epoch."""
        config = self.runs[0].config
        return (config["steps_per_epoch"] or 0) * config["batch_size"] or self.runs[0].info["data"]["train_steps"]

    @property
    def seconds(self) -> float:
        config = self.runs[0].config
        passes = (1 if config["algo"]["name"] == "bc" else 4) * (config["model"].get("seq_len") or 1)
        updates = config["epochs"] * math.ceil(self.examples / config["batch_size"])
        return updates * passes * (STEP_SECONDS + WEIGHT_SECONDS * len(self.runs) * self.arithmetic)

    def split(self, parts: int) -> list["Job"]:
        """Dealt out in turn, so that the new runs of a widened sweep are spread too."""
        return [replace(self, runs=self.runs[part::parts]) for part in range(parts)]


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count(logical=False)
    return usable or 1


def make_jobs(runs: Sequence[PlannedRun], workers: int) -> list[Job]:
    """The longest first. They follow from the sweep alone, not from its progress, so a resumed one has the same."""
    cohorts = defaultdict(list)
    for run in sorted(runs, key=lambda run: json.dumps(run.config["optimizer"] | {"lr": 0})):  # alike side by side
        cohorts[_shared(run) if run.config["fuse"] else run.path].append(run)
    jobs = []
    for job in map(Job, cohorts.values()):
        largest = min(LARGEST_STACK[job.runs[0].config["device"].partition(":")[0]], max(1, SHUFFLED // job.examples))
        jobs += job.split(math.ceil(len(job.runs) / largest))
    while True:
        jobs.sort(key=lambda job: -job.seconds)
        longest, fair_share = jobs[0], sum(job.seconds for job in jobs) / workers
        if len(longest.runs) == 1 or longest.seconds <= max(1.25 * fair_share, 2 * START_SECONDS):
            break
        jobs[:1] = longest.split(2)
    spare = max(1, min(workers, cores(), MOST_THREADS) // len(jobs))
    return [replace(job, threads=spare) if job.arithmetic > WIDE else job for job in jobs]


def _shared(run: PlannedRun) -> str:
    own = ("seed", *HOUSEKEEPING, *DATA_SOURCE)
    keys = {
        key: value for key, value in flatten(run.config).items() if key not in own and not key.startswith("optimizer.")
    }
    return json.dumps([keys, run.info["data"]["fingerprint"], run.info["code"]], sort_keys=True)
