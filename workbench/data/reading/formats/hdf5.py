"""HDF5 files: flat arrays (D4RL, d3rlpy 1.x), numbered arrays (d3rlpy 2.x), or a group an episode (robomimic)."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from workbench.data.reading import names
from workbench.data.reading.table import IMAGE, Column, Table, stack


def read(path: Path, files: ExitStack, allow_pickle: bool = False) -> Table:
    file = files.enter_context(h5py.File(path, "r"))
    if "num_episodes" in file and "columns" in file:
        return _d3rlpy_2(file)
    root = file["data"] if isinstance(file.get("data"), h5py.Group) else file
    numbered = sorted((name for name in root if re.fullmatch(r"\D*\d+", name)), key=names.natural)
    if numbered and isinstance(root[numbered[0]], h5py.Group):
        return _episode_groups(file, root, numbered)
    table = Table({name: column for name, column in _columns(file).items() if column.shape})
    if "discrete_action" in file:
        table.action_kind = "discrete" if file["discrete_action"][()] else "continuous"
    if "episode_terminals" in file and "terminals" in file:  # d3rlpy 1.x: every end, and which ends are terminations
        table.columns["episode_starts"] = Column.of(np.roll(table.columns.pop("episode_terminals").read(), 1))
        table.columns["terminated"] = table.columns.pop("terminals")
    return table


def _episode_groups(file: h5py.File, root: h5py.Group, episodes: list[str]) -> Table:
    episodes = [name for name in episodes if len(root[name])]
    first = _columns(root[episodes[0]]) if episodes else {}
    steps = names.matching(first, names.ACTIONS) or [name for name in first if first[name].shape]
    if not steps:
        raise ValueError("There are no steps: the episodes are empty.")
    lengths = {name: len(root[f"{name}/{steps[0]}"]) for name in episodes}
    episodes = [name for name in episodes if lengths[name]]
    table = _stacked(first, episodes, [lengths[name] for name in episodes], lambda e, name: root[f"{e}/{name}"])
    table.env = json.loads(root.attrs.get("env_args", "{}")).get("env_name") or None
    for split, members in file.get("mask", {}).items():
        table.splits[split] = np.flatnonzero(np.isin(episodes, members.asstr()[()] if members.size else []))
    return table


def _d3rlpy_2(file: h5py.File) -> Table:
    """Episode i is `actions_i`, `rewards_i`, `terminated_i`, and `observations_i` or a tuple `observations_i_j`."""
    matches = [match for name in file if (match := re.fullmatch(r"(\D+)_0(_\d+)?", name))]
    templates = {match.expand(r"\1\2"): match.expand(r"\1_{}\2") for match in matches}
    first = {name: _column(file[template.format(0)]) for name, template in templates.items()}
    episodes = range(file["num_episodes"][()])
    lengths = [len(file[f"actions_{episode}"]) for episode in episodes]
    return _stacked(first, episodes, lengths, lambda episode, name: file[templates[name].format(episode)])


def _stacked(
    first: dict[str, Column], episodes: Sequence[Any], lengths: list[int], find: Callable[[Any, str], h5py.Dataset]
) -> Table:
    return Table(stack(first, lengths, lambda name: (_read(find(episode, name)) for episode in episodes)))


def _columns(group: h5py.Group) -> dict[str, Column]:
    paths: list[str] = []
    group.visit_links(paths.append)
    return {path: _column(group[path]) for path in paths if isinstance(group.get(path), h5py.Dataset)}


def _column(dataset: h5py.Dataset) -> Column:
    if h5py.check_vlen_dtype(dataset.dtype) == np.uint8:
        return IMAGE
    return Column(dataset.shape or (), dataset.dtype, partial(_read, dataset))


def _read(dataset: h5py.Dataset) -> np.ndarray:
    return dataset.asstr()[()] if dataset.dtype.kind in "OS" and h5py.check_string_dtype(dataset.dtype) else dataset[()]
