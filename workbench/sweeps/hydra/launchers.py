"""Hydra's launchers, with a cohort to each of their jobs."""

import copy
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from workbench.sweeps.hydra.compose import Composer
from workbench.sweeps.hydra.grammar import literal
from workbench.sweeps.hydra.settings import has_launcher
from workbench.sweeps.jobs import Job
from workbench.sweeps.train import Tick
from workbench.sweeps.workers import Workers, by_value, die_with

Launcher = Callable[[Sequence[Job], Tick], None]  # trains the jobs


def find_launcher(composer: Composer, master: DictConfig) -> Launcher | None:
    """The launcher that `hydra/launcher=` chose, if any."""
    if not has_launcher(master):
        return None
    return partial(_launch, composer, master)


def _launch(composer: Composer, master: DictConfig, jobs: Sequence[Job], tick: Tick) -> None:
    """Each job's runs are already composed, so Hydra only has to say which job it is."""
    on_cluster = "slurm" in master.hydra.launcher._target_.lower()  # there, jobs outlive the command that sent them
    master = copy.deepcopy(master)
    master.hydra.overrides.hydra.append(f"hydra.sweep.dir={literal(master.hydra.sweep.dir)}")
    context = HydraContext(composer.loader, Callbacks(master))
    task = partial(_task, jobs, None if on_cluster else os.getpid())
    ended = Event()

    def show_progress() -> None:
        while not ended.wait(0.5):
            tick()

    with ThreadPoolExecutor(1) as thread, by_value(jobs):
        thread.submit(show_progress)  # the launcher keeps the main thread, where an interrupt arrives
        try:
            # When one of joblib's processes dies it ends the others, whose jobs a second launch resumes.
            for attempts_left in (0,) if on_cluster else (1, 0):
                try:
                    launcher = Plugins.instance().instantiate_launcher(context, task, master)
                    returns = launcher.launch([[] for _ in jobs], initial_job_idx=0)
                    break
                except Exception as error:
                    if not attempts_left:
                        raise OSError(f"The launcher stopped: {error}\nThe same command resumes the sweep.") from None
        finally:
            ended.set()
    for job in returns:
        _ = job.return_value  # raises what the job raised


def _task(jobs: Sequence[Job], parent: int | None, config: DictConfig) -> None:
    if parent:
        die_with(parent)
    Workers().run([jobs[HydraConfig.get().job.num]], 1)  # a crash in there never takes the launcher's process down
