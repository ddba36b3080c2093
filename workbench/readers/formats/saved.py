"""The workbench's own format: an .npz of plain arrays, with a JSON header."""

import json
import os
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from workbench.data.envs.fitting import STILL_NORMALIZED
from workbench.data.envs.source import NO_ROLLOUTS, EnvSource
from workbench.data.episodes import ARRAY_FIELDS, Episodes
from workbench.data.frame_cache import store_images
from workbench.data.images import in_blocks
from workbench.data.parts import image_parts, parts_from_json, parts_to_json
from workbench.data.shrinking import Size
from workbench.readers.files import READERS
from workbench.readers.images import npy_blocks
from workbench.readers.limits import require_memory
from workbench.store.files import replacing
from workbench.store.migrations import migrate_dataset

FORMAT = 3
HEADER = "workbench"
IMAGES = "images_"  # the prefix of each image part's array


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
        "observation_names": data.observation_names if data.has_observation_names else (),
        "action_names": data.action_names if data.has_action_names else (),
        "fps": data.fps,
        "tasks": data.tasks,
        "episode_ids": data.episode_ids,
        "normalized_actions": data.normalized_actions,
    }
    arrays: dict[str, Any] = {name: array for name in ARRAY_FIELDS if (array := getattr(data, name)) is not None}
    arrays[HEADER] = np.array(json.dumps(header))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
        with zipfile.ZipFile(draft, "a") as archive:
            for index, frames in enumerate(data.images.values()):
                with archive.open(f"{IMAGES}{index}.npy", "w", force_zip64=True) as member:
                    npy.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": frames.shape})
                    member.writelines(block.tobytes() for block in in_blocks(frames))


def read(archive: "np.lib.npyio.NpzFile", version: str | None, size: Size | None) -> Episodes:
    """`version` identifies the file's contents, so that frames that are already in the cache can be reused."""
    members: zipfile.ZipFile = archive.zip  # type: ignore[assignment]
    require_memory(sum(each.file_size for each in members.infolist() if not each.filename.startswith(IMAGES)))
    header = json.loads(archive[HEADER].item())
    if header["format"] > FORMAT:
        raise ValueError(f"It is in format {header['format']}, and this release reads {FORMAT}. Upgrade bc-workbench.")
    arrays: dict[str, Any] = {name: archive.get(name) for name in ARRAY_FIELDS}
    header = migrate_dataset(header, arrays["observations"].shape[1])
    splits = {name: np.array(members, np.int64) for name, members in header["splits"].items()}
    env = EnvSource.from_json(header["env"]) if header["env"] else None
    parts, images = parts_from_json(header["parts"]), {}
    for index, name in enumerate(image_parts(parts)):
        blocks = partial(npy_blocks, partial(members.open, f"{IMAGES}{index}.npy"))
        images[name] = store_images(name, blocks, version and f"{version} {index}", size)
        images[name] = replace(images[name], is_shrunk=bool(size) or parts[name].is_shrunk)
    notices = [f"{NO_ROLLOUTS} {env.problem()}"] if env and env.recipe.needs else []
    notices += [STILL_NORMALIZED] if header["normalized_actions"] else []
    return Episodes(
        **arrays,
        classes=tuple(header["classes"]),
        choices=tuple(map(tuple, header["choices"])),
        env=env.name if env else None,
        env_source=env,
        splits=splits,
        parts=parts,
        images=images,
        observation_names=tuple(header["observation_names"]),
        action_names=tuple(header["action_names"]),
        fps=header["fps"],
        tasks=tuple(header["tasks"]) if header["tasks"] else None,
        episode_ids=tuple(header["episode_ids"]) if header["episode_ids"] else None,
        normalized_actions=header["normalized_actions"],
        notices=tuple(notices),
    )
