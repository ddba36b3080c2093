"""A sweep from its overrides to its records, as the command and `wb.sweep` both run it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench.runs import store
from workbench.sweeps.hydra.compose import Composer, Config
from workbench.sweeps.hydra.launchers import launch
from workbench.sweeps.hydra.search import search
from workbench.sweeps.jobs import START_SECONDS, Job, cores, make_jobs
from workbench.sweeps.plan import Objects, PlannedRun, Planner
from workbench.sweeps.progress import Progress
from workbench.sweeps.rules import check_value
from workbench.sweeps.workers import Workers, can_send

Watcher = Callable[[Sequence[PlannedRun]], None]  # called now and then while the runs train


def execute(
    composer: Composer,
    overrides: Sequence[str],
    multirun: bool,
    command: str,
    objects: Objects,
    watch: Watcher = lambda runs: None,
) -> list[store.Record]:
    master = composer.master(overrides, multirun)
    planner = Planner(objects, command)
    if not master.hydra.sweeper._target_.endswith(".BasicSweeper"):
        check_value("name", master.name)
        return search(composer, master, overrides, partial(_train_trials, planner))
    planned = [planner.plan(config) for config in composer.expand(master, overrides)]
    runs = list({run.path: run for run in planned}.values())
    if repeats := len(planned) - len(runs):
        planner.notices.append(f"{repeats} of the runs asked for are the same as others, and count once.")
    for notice in dict.fromkeys(planner.notices):
        print(f"Note: {notice}", file=sys.stderr)

    workers = runs[0].config["workers"] or (cores() if runs[0].config["device"] == "cpu" else 1)
    if jobs := _unfinished(make_jobs(runs, workers)):
        progress, completed = Progress([run for job in jobs for run in job.runs], partial(watch, runs)), False
        try:
            if not master.hydra.launcher._target_.endswith(".BasicLauncher"):
                launch(composer, master, jobs, progress.tick)
            elif _worth_workers(jobs, workers):
                Workers().run(jobs, min(workers, len(jobs)), progress.tick)
            else:
                _train_here(jobs, progress.tick)
            completed = True
        finally:
            progress.close(completed)
    return records_of(runs)


def records_of(runs: Sequence[PlannedRun]) -> list[store.Record]:
    """The stored runs, under the labels that this sweep gave them. One that is in two folders is not two seeds."""
    configs = {run.path: run.config for run in {run.path.name: run for run in runs}.values()}
    return [replace(record, config=configs[record.path]) for record in store.read_runs(filter(Path.exists, configs))]


def failures(records: Sequence[store.Record]) -> str:
    """What went wrong, a line for each cause. Empty where nothing did."""
    causes: dict[str, list[Path]] = {}
    for record in records:
        if record.info["status"] != "done":
            causes.setdefault(f"{record.info['status']}: {record.info['error']}", []).append(record.path)
    return "\n".join(f"{len(paths)} of {len(records)} runs {cause} (see {paths[0]})" for cause, paths in causes.items())


def _unfinished(jobs: Sequence[Job]) -> list[Job]:
    for run in (run for job in jobs for run in job.runs):
        if run.config["rerun"]:
            with run.lock():
                run.discard()
    left = [replace(job, runs=[run for run in job.runs if not run.is_finished(warn=True)]) for job in jobs]
    return [job for job in left if job.runs]


def _worth_workers(jobs: Sequence[Job], workers: int) -> bool:
    """Whether other processes would save more time than they take to start."""
    saved = sum(job.seconds for job in jobs) * (1 - 1 / min(workers, len(jobs)))
    asked = (jobs[0].runs[0].config["workers"] or 1) > 1
    return (asked or saved > (START_SECONDS if "torch" in sys.modules else START_SECONDS / 5)) and can_send(jobs)


def _train_here(jobs: Sequence[Job], tick: Callable[[], None] = lambda: None) -> None:
    from workbench.sweeps.train import train_job

    for job in jobs:
        train_job(job, tick)


def _train_trials(planner: Planner, configs: Sequence[Config]) -> list[store.Record]:
    runs = [planner.plan(config) for config in configs]
    _train_here(_unfinished([Job([run]) for run in runs]))
    return records_of(runs)
