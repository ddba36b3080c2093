"""Runs as rows: which of them are seeds of one setting, what to call a setting, and which scores share a scale."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workbench.runs.store import COLUMNS, DATA_SOURCE, HOUSEKEEPING, Record, flatten

Keys = str | Sequence[str] | None
GROUPS = ("dataset", "algo", "model", "optimizer")
FINGERPRINTS = ("data_fingerprint", "code", "objective_code")


def hashable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    return str(value) if isinstance(value, dict) else value


def natural(value: Any) -> tuple[int, Any]:
    """A sort key for config values of any type: numbers by size, then lists, then text, then null."""
    if isinstance(value, list | tuple):
        return 1, [natural(item) for item in value]
    return (3, 0) if pd.isna(value) else (0, value) if isinstance(value, Real) else (2, str(value))


def as_list(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else [] if keys is None else list(keys)


def require_columns(frame: pd.DataFrame, keys: Sequence[str]) -> None:
    for key in keys:
        if key not in frame:
            raise ValueError(f"There is no column {key!r}. The columns are: {', '.join(map(str, frame))}.")


def config_columns(record: Record) -> dict[str, Any]:
    """The config as an override spells it, where `optimizer` is that group's name. A metric keeps its own name."""
    flat = flatten(record.config)
    columns = {group: flat.pop(f"{group}.name", None) for group in GROUPS}
    columns |= {"dataset.name": columns["dataset"], **flat}
    taken = {*COLUMNS, *FINGERPRINTS, "run_id", "status", "error", "setting", "env", "discrete", "version"}
    columns["seed"] = columns.pop("seed")  # last, so that a setting's runs sort together
    return {f"config.{key}" if key in taken else key: hashable(value) for key, value in columns.items()}


def info_columns(record: Record) -> dict[str, Any]:
    info, data = record.info, record.info["data"]
    return {
        "env": data.get("env"),
        "discrete": data.get("discrete"),
        "data_return": data.get("mean_return"),
        **{f"baseline_{name}": (info.get("baselines") or {}).get(name) for name in ("constant", "previous")},
        **dict(zip(FINGERPRINTS, (data["fingerprint"], info.get("code"), info.get("objective_code")), strict=True)),
        "version": (info.get("versions") or {}).get("bc-workbench"),
        "error": info.get("error"),
    }


def group_ids(frame: pd.DataFrame, keys: Sequence[str]) -> np.ndarray:
    """Number the combinations of the keys' values as they first appear. Null is a value like any other."""
    ids = np.zeros(len(frame), int)
    for key in keys:
        column = frame[key].map(hashable) if frame[key].dtype == object else frame[key]
        ids = pd.factorize(ids * (len(frame) + 1) + pd.factorize(column)[0])[0]
    return ids


def follows(frame: pd.DataFrame, keys: Sequence[str], parents: Sequence[str]) -> bool:
    """Whether the values of `parents` decide those of `keys`. With no parents, whether they are constant."""
    return np.array_equal(group_ids(frame, [*parents, *keys]), group_ids(frame, parents))


def setting_keys(runs: pd.DataFrame, configs: Sequence[dict[str, Any]]) -> list[str]:
    """The keys that tell settings apart, less those that come with a choice, as `momentum` comes with `sgd`."""
    differing = [key for key in runs if len({config.get(key) for config in configs}) > 1]
    keys: list[str] = []
    for key in [*differing, "data_fingerprint", "code", "env"]:
        group = key.partition(".")[0]
        if group == "seed" or group in HOUSEKEEPING:
            continue
        if key in DATA_SOURCE and not follows(runs, [key], ["dataset", "data_fingerprint"]):
            continue  # the same data, found or read another way
        if key in ("data_fingerprint", "code", "env"):
            parents = [other for other in keys if other.startswith(("algo", "model") if key == "code" else "dataset")]
        elif key in GROUPS or group not in (*GROUPS, "batch_size"):
            parents = []
        else:
            parents = {"dataset": ["dataset"], "batch_size": ["algo"]}.get(group, ["algo", group])
        if not follows(runs, [key], parents):
            keys.append(key)
    # One config has two runs only where a release changed what it computes.
    repeated = not follows(runs, ["run_id"], [*keys, "seed"]) and not follows(runs, ["version"], keys)
    return [*keys, "version"] if repeated else keys


def scale_keys(runs: pd.DataFrame, keys: Sequence[str], metric: str) -> list[str]:
    """The columns whose groups can't be ranked together on `metric`."""
    held_out = ["data_fingerprint", "val_fraction", "dataset.val_split"]
    trained_on = [*held_out, "dataset.top_fraction", "dataset.max_episodes"]
    objective = ["objective_code", "model.head", *(key for key in runs if key.partition(".")[0] == "algo")]
    columns = {
        **dict.fromkeys(["epoch", "step", "seconds"], ()),
        **dict.fromkeys(["return_mean", "return_std"], ("env",)),
        **dict.fromkeys(["val_error", "val_accuracy"], held_out),
        "accuracy": trained_on,
        "val_loss": [*(held_out if runs["discrete"].all() else trained_on), *objective],  # training scales floats
    }.get(metric, [*trained_on, *objective])
    return spell(runs, keys, columns)


def spell(runs: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The groups of `columns`, in terms of the swept `keys` if they can say it: `dataset` before a fingerprint."""
    columns = [column for column in columns if column in runs and not follows(runs, [column], [])]
    swept = [key for key in keys if follows(runs, [key], columns)]
    return swept if follows(runs, columns, swept) else columns


def labels(frame: pd.DataFrame, keys: Sequence[str], named: bool = True) -> pd.Series:
    """A label a row, such as `optimizer=adam, batch_size=64`, or `adam, 64` if not `named`."""
    parts = []
    for key in keys:
        values, ids = frame[key].tolist(), group_ids(frame, [key])
        for digits in (4, 64):  # as short as tells the values apart
            texts = [_text(value, digits, key in FINGERPRINTS) for value in values]
            if len(set(texts)) == len(set(ids)):
                break
        parts.append([f"{key}={text}" if named else text for text in texts])
    return pd.Series([", ".join(row) for row in zip(*parts, strict=True)] if keys else "all runs", frame.index)


def _text(value: Any, digits: int, fingerprint: bool = False) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(_text(item, digits) for item in value)}]"
    if isinstance(value, float) and np.isfinite(value):
        return str(int(value) if value.is_integer() and abs(value) < 1e7 else float(f"{value:.{digits}g}"))
    return "null" if pd.isna(value) else str(value)[: 2 * digits if fingerprint else None]


def number(value: float) -> str:
    """A score to four significant digits."""
    return "-" if pd.isna(value) else f"{value:.0f}" if 999.9 < abs(value) < 1e6 else f"{value:#.4g}"


def references(runs: pd.DataFrame, metric: str) -> dict[str, float]:
    """What a score is to be held against: the demonstrations' return, or the trivial policies."""
    trivial = {"constant action": "baseline_constant", "previous action": "baseline_previous"}
    columns = {"return_mean": {"demonstrations": "data_return"}, "val_error": trivial, "val_accuracy": trivial}
    found = {}
    for (dataset, _), rows in (datasets := runs.groupby(["dataset", "data_fingerprint"], sort=False)):
        for name, column in columns.get(metric, {}).items():
            if pd.notna(value := rows[column].astype(float).min()):
                label = f"{name} ({dataset})" if datasets.ngroups > 1 else name
                found[label] = 1 - value if metric == "val_accuracy" else value
    return found


def categories(frame: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """Short labels that sort as the keys' values do, so that 32 comes before 256."""
    texts = labels(frame, keys, named=False)
    values = dict(zip(texts, frame[list(keys)].itertuples(index=False), strict=False)) or dict.fromkeys(texts, ())
    order = sorted(values, key=lambda text: natural(values[text]))
    return pd.Series(pd.Categorical(texts, order, ordered=True), frame.index, name=", ".join(keys))
