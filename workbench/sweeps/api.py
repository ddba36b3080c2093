"""`wb.sweep`."""

import warnings
from collections.abc import Callable
from typing import Any

from workbench.analysis.results import Results
from workbench.analysis.views.live import LiveCurves
from workbench.runs.records import Record
from workbench.sweeps.command import Command
from workbench.sweeps.execute import execute, failures
from workbench.sweeps.hydra.compose import Composer
from workbench.sweeps.hydra.keywords import Keywords
from workbench.sweeps.plan import Planner


def sweep(*overrides: str, config_dir: str | None = None, **axes: Any) -> Results:
    """Train every combination of the settings, less those that are already in the store.

    Strings are Hydra overrides, as in `"optimizer.lr=1e-3,3e-4"`. A keyword whose value is a list or a range is an
    axis, and any other a setting. `dataset=` may be data in memory, `model=` a function `(obs_dim, outputs) ->
    nn.Module` and `algo=` a class; a dict of such objects is an axis, labelled by its keys. `config_dir` adds a
    folder of your own configs. `max_seeds=20` goes on adding seeds to the settings that are still tied.
    """
    if wrong := [text for text in overrides if not isinstance(text, str)]:
        raise ValueError(f"Overrides are text, got {type(wrong[0]).__name__}. Pass it by name, as in dataset=data.")
    command = Command(overrides, ({"config_dir": config_dir} if config_dir else {}) | axes)
    live = LiveCurves()

    def watch(read: Callable[[], list[Record]]) -> None:
        live.update(lambda: Results(read()))

    with Keywords() as keywords:
        keywords.callback(live.close)
        texts = [*keywords.overrides(axes), *overrides]
        planner = Planner(keywords.objects, command.text)
        records = execute(Composer(config_dir), texts, True, planner, watch)
    for folder in {record.path.parents[1] for record in records}:
        command.keep_data(folder)
    if records and all(record.status == "failed" for record in records):
        first = records[0].about
        error = (ValueError if str(first.error).startswith(("ValueError", "EnvError")) else RuntimeError)(
            failures(records)
        )
        error.add_note(first.traceback or "")
        raise error
    if trouble := failures(records):
        warnings.warn(trouble, stacklevel=2)
    own = {run_id: dict(run.recipe.model) for run_id, run in planner.planned.items()}
    models = {run_id: keys["factory"].value for run_id, keys in own.items() if "factory" in keys}
    encoders = {run_id: keys["encoder"].value for run_id, keys in own.items() if keys["encoder"]}
    envs = {run_id: env for run_id, run in planner.planned.items() if (env := run.data.env_source) and env.pin}
    metrics = {run_id: run.recipe.eval.functions() for run_id, run in planner.planned.items()}
    return Results(records, models, envs, metrics, encoders)
