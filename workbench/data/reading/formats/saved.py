"""The workbench's own file: an .npz of plain arrays, with a JSON header."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.envs.source import NO_ROLLOUTS, EnvSource
from workbench.data.episodes import ARRAY_FIELDS, Episodes
from workbench.data.parts import parts_from_json, parts_to_json
from workbench.data.reading.files import READERS
from workbench.runs.files import replacing

FORMAT = 2  # 2 added the parts, the names, the whole env, several choices a step, successes and bootstrap ends
HEADER = "workbench"


def write(data: Episodes, destination: str | os.PathLike[str]) -> None:
    path = Path(destination).expanduser()
    if path.suffix.lower() != ".npz" and any(path.suffix.lower() in suffixes for suffixes in READERS.values()):
        raise ValueError(f"{path}: save writes .npz files. Use that ending, or write a table with to_frame().")
    splits = {name: members.tolist() for name, members in data.splits.items()}
    header = {
        "format": FORMAT,
        "classes": data.classes,
        "choices": data.choices,
        "env": data.env_source.to_json() if data.env_source else None,
        "splits": splits,
        "parts": parts_to_json(data.parts),
        "observation_names": data.observation_names,
        "action_names": data.action_names,
    }
    arrays: dict[str, Any] = {name: array for name in ARRAY_FIELDS if (array := getattr(data, name)) is not None}
    arrays[HEADER] = np.array(json.dumps(header))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read(archive: "np.lib.npyio.NpzFile") -> Episodes:
    header = json.loads(archive[HEADER].item())
    if header["format"] > FORMAT:
        raise ValueError(f"It is in format {header['format']}, and this release reads {FORMAT}. Upgrade bc-workbench.")
    arrays: dict[str, Any] = {name: archive.get(name) for name in ARRAY_FIELDS}
    splits = {name: np.array(members, np.int64) for name, members in header["splits"].items()}
    env = EnvSource.from_json(header["env"]) if header["env"] else None
    return Episodes(
        **arrays,
        classes=tuple(header["classes"]),
        choices=tuple(map(tuple, header.get("choices", ()))),
        env=env.name if env else None,
        env_source=env,
        splits=splits,
        parts=parts_from_json(header.get("parts", [])),
        observation_names=tuple(header.get("observation_names", ())),
        action_names=tuple(header.get("action_names", ())),
        notices=(f"{NO_ROLLOUTS} {env.problem()}",) if env and env.recipe.needs else (),
    )
