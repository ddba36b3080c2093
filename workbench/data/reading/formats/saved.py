"""The workbench's own file: an .npz of plain arrays, with a JSON header."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.episodes import STEP_FIELDS, Episodes
from workbench.data.reading.formats import READERS
from workbench.runs.files import replacing

FORMAT = 1
HEADER = "workbench"


def write(data: Episodes, destination: str | os.PathLike[str]) -> None:
    path = Path(destination).expanduser()
    if path.suffix.lower() != ".npz" and any(path.suffix.lower() in suffixes for suffixes in READERS.values()):
        raise ValueError(f"{path}: save writes .npz files. Use that ending, or write a table with to_frame().")
    splits = {name: members.tolist() for name, members in data.splits.items()}
    header = {"format": FORMAT, "classes": data.classes, "env": data.env, "splits": splits}
    arrays: dict[str, Any] = {
        name: array for name in (*STEP_FIELDS, "successors") if (array := getattr(data, name)) is not None
    }
    arrays[HEADER] = np.array(json.dumps(header))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read(archive: "np.lib.npyio.NpzFile") -> Episodes:
    header = json.loads(archive[HEADER].item())
    if header["format"] > FORMAT:
        raise ValueError(f"It is in format {header['format']}, and this release reads {FORMAT}. Upgrade bc-workbench.")
    arrays: dict[str, Any] = {name: archive.get(name) for name in (*STEP_FIELDS, "successors")}
    splits = {name: np.array(members, np.int64) for name, members in header["splits"].items()}
    return Episodes(**arrays, classes=tuple(header["classes"]), env=header["env"], splits=splits)
