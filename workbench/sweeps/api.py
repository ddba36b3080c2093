"""`wb.sweep`."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from workbench.analysis.results import Results
from workbench.analysis.views.live import LiveCurves
from workbench.sweeps.execute import execute, failures, records_so_far
from workbench.sweeps.hydra.compose import Composer
from workbench.sweeps.hydra.keywords import Keywords
from workbench.sweeps.plan import PlannedRun


def sweep(*overrides: str, config_dir: str | None = None, **axes: Any) -> Results:
    """Train every combination of the settings, less those that are already in the store.

    Strings are Hydra overrides, as in `"optimizer.lr=1e-3,3e-4"`. A keyword whose value is a list or a range is an
    axis, and any other a setting. `dataset=` may be data in memory, `model=` a function `(obs_dim, outputs) ->
    nn.Module` and `algo=` a class; a dict of such objects is an axis, labelled by its keys. `config_dir` adds a
    folder of your own configs.
    """
    if wrong := [text for text in overrides if not isinstance(text, str)]:
        raise ValueError(f"Overrides are text, got {type(wrong[0]).__name__}. Pass it by name, as in dataset=data.")
    command = _call(overrides, ({"config_dir": config_dir} if config_dir else {}) | axes)
    live = LiveCurves()

    def watch(runs: Sequence[PlannedRun]) -> None:
        live.update(lambda: Results(records_so_far(runs)))

    with Keywords() as keywords:
        keywords.callback(live.close)
        texts = [*keywords.overrides(axes), *overrides]
        records = execute(Composer(config_dir), texts, True, command, keywords.objects, watch)
    if records and all(record.status == "failed" for record in records):
        first = records[0].about
        error = (ValueError if str(first.error).startswith("ValueError") else RuntimeError)(failures(records))
        error.add_note(first.traceback or "")
        raise error
    if trouble := failures(records):
        warnings.warn(trouble, stacklevel=2)
    factories = {
        r.path.name: keywords.objects.get(("model.factory", r.config["model"].get("factory"))) for r in records
    }
    return Results(records, {run: factory for run, factory in factories.items() if factory})


def _call(overrides: Sequence[str], axes: dict[str, Any]) -> str:
    """The call as it might have been typed, for the report."""
    named = [
        f"{key}={_code(value)}" if key.isidentifier() else f"**{_code({key: value})}" for key, value in axes.items()
    ]
    return f"wb.sweep({', '.join([*map(repr, overrides), *named])})"


def _code(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_code(inner)}' for key, inner in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_code, value))}]"
    return repr(os.fspath(value)) if isinstance(value, os.PathLike) else getattr(value, "__name__", repr(value))
