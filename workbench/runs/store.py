"""A run's folder: how it is written, and how it is read while others may be writing."""

import csv
import io
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from workbench.runs.files import write_atomically

FORMAT = 1
STATUSES = ("running", "done", "failed", "diverged")
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
COLUMNS = (
    *("epoch", "step", "loss", "accuracy", "val_loss", "val_accuracy", "val_error"),
    *("return_mean", "return_std", "seconds"),
)
# These say where a run is kept and how it is scheduled, never what it computes.
HOUSEKEEPING = ("name", "output_dir", "fuse", "rerun", "workers", "max_runs", "objective")
# These say how the data was found and read. The data's fingerprint stands for them.
DATA_SOURCE = tuple(
    f"dataset.{key}" for key in ("name", "path", "observations", "actions", "action_kind", "allow_pickle")
)

Row = dict[str, float]


class LaterFormat(ValueError):
    """A run that a later release wrote: not damaged, and not ours to overwrite."""


@dataclass(frozen=True)
class Record:
    """What a run's folder holds, but for the weights."""

    path: Path
    config: dict[str, Any]
    info: dict[str, Any]  # run.json
    epochs: list[Row]  # a metric that wasn't measured is absent from its row


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The config's values by the names that an override gives them, such as `optimizer.lr`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text = yaml.dump(config, Dumper=dumper, sort_keys=False, allow_unicode=True)
    write_atomically(folder / "config.yaml", text.encode())


def write_info(folder: Path, info: Mapping[str, Any], status: str, error: str | None = None) -> None:
    content = {"format": FORMAT, **info, "status": status, "error": error}
    write_atomically(folder / "run.json", json.dumps(content, indent=1).encode())


def write_epochs(folder: Path, rows: list[Row]) -> None:
    text = io.StringIO()
    columns = dict.fromkeys([*COLUMNS, *(key for row in rows for key in row)])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(folder / "epochs.csv", text.getvalue().encode())


def read_run(folder: Path) -> Record:
    """Read one run. A folder that is damaged, or from a later release, is a `ValueError`."""
    if not folder.is_dir() or (folder / "runs").is_dir():
        raise FileNotFoundError(f"There is no run at {folder}. A run's folder is <output_dir>/<name>/runs/<id>.")
    name = "run.json"
    try:
        info = json.loads((folder / name).read_bytes())
        if info["format"] > FORMAT:
            raise LaterFormat(f"{folder} was written by a later release. Upgrade bc-workbench to read it.")
        if info["status"] not in STATUSES or not {"fingerprint", "steps"} <= info["data"].keys():
            raise ValueError("it has no status, or no summary of the data")
        name = "config.yaml"
        config = yaml.load((folder / name).read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        if not {"dataset", "algo", "model", "optimizer", "batch_size", "epochs", "seed"} <= config.keys():
            raise ValueError("keys are missing")
        name = "epochs.csv"
        header, *lines = csv.reader((folder / name).read_text("utf-8").splitlines())
        rows = [{key: float(cell) for key, cell in zip(header, line, strict=True) if cell} for line in lines]
        if not set(COLUMNS) <= set(header) or (info["status"] == "done" and len(rows) != config["epochs"]):
            raise ValueError("columns or epochs are missing")
        name = POLICY
        if info["status"] == "done" and (folder / name).stat().st_size != info["policy_bytes"]:
            raise ValueError("its size has changed")
    except LaterFormat:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error, yaml.YAMLError) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).partition("\n")[0]
        raise ValueError(f"{folder} is damaged: {name} can't be read ({reason}).") from None
    return Record(folder, config, info, rows)


def run_folders(sweep: Path) -> list[Path]:
    """The runs under `<output_dir>/<name>`. One that is still being set up has a hidden name."""
    if not (sweep / "runs").is_dir():
        return []
    return sorted(Path(entry) for entry in os.scandir(sweep / "runs") if entry.is_dir() and entry.name[0] != ".")


def read_runs(folders: Iterable[Path]) -> list[Record]:
    """Read the runs that can be read, and warn of each that can't."""
    records = []
    for folder in folders:
        try:
            records.append(read_run(folder))
        except (ValueError, FileNotFoundError) as error:
            warnings.warn(f"{error} It is skipped.", stacklevel=3)
    return records
