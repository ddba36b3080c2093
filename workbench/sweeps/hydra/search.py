"""Sweepers that choose their own runs, such as Optuna's."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from workbench.runs import store
from workbench.sweeps.hydra.compose import Composer, Config, explained, resolve

Train = Callable[[Sequence[Config]], list[store.Record]]  # checks these runs, and trains those not yet in the store


def search(composer: Composer, master: DictConfig, overrides: Sequence[str], train: Train) -> list[store.Record]:
    """Let the sweeper choose the runs one by one."""
    metrics = ", ".join(store.COLUMNS[2:])
    if master.objective is None:
        raise ValueError(f"This sweeper needs a metric to optimise: set objective= to one of {metrics}.")
    with explained():
        trials = Path(master.hydra.sweep.dir).absolute() / "trials.txt"  # they may train in other processes
        composer.hydra.multirun(composer.config_name, partial(_trial, train, trials), list(overrides))
    return store.read_runs(map(Path, dict.fromkeys(trials.read_text("utf-8").splitlines())))


def _trial(train: Train, trials: Path, config: DictConfig) -> float:
    (record,) = train([resolve(config)])
    trials.parent.mkdir(parents=True, exist_ok=True)
    with trials.open("a", encoding="utf-8") as file:
        print(record.path, file=file)
    if record.info["status"] != "done":
        return -math.inf if "maximize" in str(HydraConfig.get().sweeper.get("direction")).lower() else math.inf
    if config.objective not in record.epochs[-1]:
        raise ValueError(
            f"objective={config.objective} isn't measured here. These are: {', '.join(record.epochs[-1])}."
        )
    return record.epochs[-1][config.objective]
