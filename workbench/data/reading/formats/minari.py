"""Minari datasets, read without Minari: opening one through it may import the module that the dataset names."""

import json
from contextlib import ExitStack
from pathlib import Path

from workbench.data.reading.formats import data_files, signature
from workbench.data.reading.table import Table, stack


def locate(dataset_id: str) -> Path:
    """The folder of a dataset that Minari has downloaded."""
    try:
        from minari.storage import get_dataset_path
    except ImportError:
        advice = "If it is a Minari id, install the extra: pip install 'bc-workbench[minari]'."
        raise FileNotFoundError(f"{dataset_id}: no such file or folder. {advice}") from None
    if not (folder := Path(get_dataset_path(dataset_id))).is_dir():
        raise FileNotFoundError(
            f"{dataset_id}: no such file. If it is a Minari id, run `minari download {dataset_id}`."
        )
    return folder


def read(folder: Path, files: ExitStack) -> Table:
    metadata = json.loads((folder / "metadata.json").read_bytes())
    if metadata.get("data_format", "hdf5") == "hdf5":
        from workbench.data.reading.formats import hdf5

        signature(folder / "main_data.hdf5")
        table = hdf5.read(folder / "main_data.hdf5", files)
    else:
        from workbench.data.reading.formats import arrow

        parts = [arrow.read(path, files).columns for path in data_files(folder) if path.suffix != ".json"]
        if not parts:
            raise ValueError("There are no steps: the dataset has no episodes.")

        def episodes(name: str) -> list[object]:  # each has a row for its final observation, padded in other columns
            return [part[name].read()[: None if name.startswith("observations") else -1] for part in parts]

        table = Table(stack(parts[0], [len(part["rewards"]) - 1 for part in parts], episodes))
    table.env = json.loads(metadata.get("env_spec") or "{}").get("id")
    space = json.loads(metadata.get("action_space") or "{}")
    if space.get("type") == "Discrete":
        table.action_kind, table.classes = "discrete", range(space["start"], space["start"] + space["n"])
    elif space.get("type") == "Box":
        table.action_kind = "continuous"
    return table
