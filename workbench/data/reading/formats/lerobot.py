"""LeRobot v2 and v3: Parquet files under `data/`, described by `meta/info.json`."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from workbench.data.reading.files import READERS, blaming, data_files
from workbench.data.reading.table import IMAGE, SPLIT, Table


def is_dataset(folder: Path) -> bool:
    """Whether a folder is a dataset, or the `data` folder of one."""
    return _has_info(folder) or (folder.name == "data" and _has_info(folder.parent))


def _has_info(folder: Path) -> bool:
    info = folder / "meta" / "info.json"
    return info.is_file() and b'"features"' in info.read_bytes()


def read(folder: Path, files: ExitStack, allow_pickle: bool) -> Table:
    from workbench.data.reading.formats import arrow

    is_whole = _has_info(folder)  # its `data` folder is how to ask for just what is there
    folder = folder if is_whole else folder.parent
    with blaming("meta/info.json"):
        info = json.loads((folder / "meta" / "info.json").read_bytes())
    shards = [path for path in data_files(folder / "data") if path.suffix.lower() in READERS["arrow"]]
    if not shards:
        raise ValueError("There are no Parquet files under data/. Finish the download or the recording.")
    table = arrow.read_shards(shards, folder, allow_pickle)
    episodes = table.columns["episode_index"].read().ravel()
    for unit, found in (("episodes", len(np.unique(episodes))), ("frames", len(episodes))):
        if (promised := info.get(f"total_{unit}", found)) != found and is_whole:
            raise ValueError(
                f"meta/info.json promises {promised:,} {unit}, and the files under data/ hold {found:,}. "
                f"Finish the download or the recording. To load just what is there, pass {folder / 'data'}."
            )

    features = info["features"]
    table.columns |= {name: IMAGE for name, feature in features.items() if feature["dtype"] in ("video", "image")}
    declared = [name for name in table.columns if name in features]
    actions = [name for name in declared if re.match(r"actions?\.", name) and features[name]["dtype"] != "string"]
    table.actions = ["action"] if "action" in declared else actions
    if any(name.startswith("observation.") and table.columns[name] is not IMAGE for name in declared):
        table.observations = [name for name in declared if name.startswith("observation.")]
    if len(splits := info.get("splits", {})) > 1:  # the usual lone "train" is just everything
        for name, span in splits.items():
            start, stop = map(int, span.split(":"))
            table.marks[f"{SPLIT}{name}"] = (start <= episodes) & (episodes < stop)
    return table
