"""HDF5 files whose datasets are columns, as in D4RL and ALOHA, or that have a numbered group for each episode."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from workbench.data.images import in_blocks
from workbench.readers import names
from workbench.readers.formats import aloha, d3rlpy, maniskill, robomimic
from workbench.readers.limits import SMALL, require_memory, require_written, size_of
from workbench.readers.metadata import names_in
from workbench.readers.options import Options
from workbench.readers.table import Column, NoSteps, Table, describes_episode, stack


def read(path: Path, files: ExitStack, options: Options) -> Table:
    file = files.enter_context(h5py.File(path, "r"))
    if "PYTABLES_FORMAT_VERSION" in file.attrs and any("pandas_type" in each.attrs for each in file.values()):
        raise ValueError("This is pandas' own HDF5 layout. Pass the DataFrame that pandas.read_hdf gives for it.")
    root = file["data"] if isinstance(file.get("data"), h5py.Group) else file
    if groups := _episode_groups(root):
        return _read_episodes(path, file, root, groups)
    found = _columns(file)
    scalars = {name: column for name, column in found.items() if not column.shape}
    table = Table({name: column for name, column in found.items() if column.shape})
    table.is_self_contained = partial(_is_self_contained, file)
    _add_metadata(table, file, file)
    for name, column in scalars.items():
        if column.is_numeric and (value := np.asarray(column.read())).dtype != object:
            table.scalars[name] = value.item()
            if describes_episode(name, value):
                table.columns[name] = Column.of(value.reshape(1))
    d3rlpy.declare(table, scalars)
    aloha.declare(table)
    return table


def _episode_groups(root: h5py.Group) -> list[str]:
    """The longest series of numbered groups. If an action lies beside them, they are cameras or robots instead."""
    stems = {name: match[1] for name in root if (match := re.fullmatch(r"(\D*)\d+", name))}
    if not stems or names.matching(root, names.ACTIONS[:1]):
        return []
    usual = Counter(stems.values()).most_common(1)[0][0]
    series = sorted((name for name, stem in stems.items() if stem == usual), key=names.natural_order)
    return series if isinstance(root[series[0]], h5py.Group) else []


def _read_episodes(path: Path, file: h5py.File, root: h5py.Group, groups: list[str]) -> Table:
    members = {name: _links(root[name]) for name in groups}
    episodes = [name for name in groups if members[name]]
    first = _columns(root[episodes[0]]) if episodes else {}
    arrays = {name: len(column) for name, column in first.items() if column.shape and not column.is_encoded}
    if not arrays:
        raise NoSteps("There are no steps: the episodes are empty.")
    # Count the steps by the action, or else by a column that has no extra row for the final observation.
    plausible = [name for name in arrays if arrays[name] >= max(arrays.values()) - 1]
    counter = (names.actions_among(arrays) or sorted(plausible, key=arrays.__getitem__))[0]

    def find(episode: str, name: str) -> h5py.Dataset:
        if name not in members[episode]:
            advice = "Remove that episode, or pick other columns with observations=[...] and actions=[...]."
            raise ValueError(f'{episode} has no "{name}", which {episodes[0]} has. {advice}')
        return root[f"{episode}/{name}"]

    def pieces(name: str) -> Iterator[np.ndarray]:
        for episode in episodes:
            is_attribute = name not in members[episode] and name in root[episode].attrs
            yield root[episode].attrs[name] if is_attribute else _read(find(episode, name))

    sizes = {name: len(find(name, counter)) for name in episodes}
    episodes = [name for name in episodes if sizes[name]]
    lengths = [sizes[name] for name in episodes]
    if not episodes:
        raise NoSteps("There are no steps: the episodes are empty.")
    require_memory(8 * sum(lengths))
    first = _columns(root[episodes[0]])
    table = Table(
        stack(first, lengths, pieces, episodes.__getitem__), is_self_contained=partial(_is_self_contained, file)
    )
    table.marks["episode_labels"] = np.array(episodes, object).repeat(lengths)
    later = {name: episode for episode in episodes for name in members[episode] - members[episodes[0]]}
    table.left_out += [name for name in first if name not in table.columns]
    table.left_out += sorted(name for name in later if isinstance(root[later[name]].get(name), h5py.Dataset))
    table.left_out += _outside_episodes(file, root, set(groups))
    _add_metadata(table, root[episodes[0]], root, file)
    robomimic.declare(table, file, episodes, lengths)
    maniskill.declare(table, path, groups)
    return table


def _add_metadata(table: Table, group: h5py.Group, *parents: h5py.Group) -> None:
    """Add the names in the attributes of the group's datasets, and the numeric attributes of it and its parents."""
    table.value_names = {name: names_in(group[name].attrs) for name in table.columns if name in group}
    for attributes in (each.attrs for each in (group, *parents)):
        numeric = (name for name in attributes if attributes.get_id(name).dtype.kind in "biuf")
        table.scalars |= {name: attributes[name].item() for name in numeric if attributes.get_id(name).shape == ()}


def _outside_episodes(file: h5py.File, root: h5py.Group, groups: set[str]) -> Iterator[str]:
    """The datasets that are outside every episode's group."""
    others = [root.get(name) for name in root if name not in groups]
    others += [] if root is file else [file.get(name) for name in file if name != "data"]
    for other in others:
        if isinstance(other, h5py.Group):
            yield from (f"{other.name[1:]}/{name}" for name in _columns(other))
        elif other is not None:
            yield other.name[1:]


def _links(group: h5py.Group) -> set[str]:
    paths: list[bytes] = []
    group.id.links.visit(paths.append)
    return {path.decode() for path in paths}


def _columns(group: h5py.Group) -> dict[str, Column]:
    """A column for each dataset or compound field, and for attributes of an episode, such as Isaac Lab's `success`."""
    columns: dict[str, Column] = {}
    for path in sorted(_links(group), key=lambda path: path.split("/")):
        if not isinstance(dataset := group.get(path), h5py.Dataset):
            columns |= {} if dataset is None else _attributes(dataset, f"{path}/")
        elif h5py.check_vlen_dtype(dataset.dtype) == np.uint8:
            columns[path] = Column.encoded(partial(_blocks, dataset))
        elif dataset.dtype.names:
            for field in dataset.dtype.names:
                kind = dataset.dtype[field]
                columns[f"{path}/{field}"] = Column(
                    (*dataset.shape, *kind.shape), kind.base, partial(_read_field, dataset, field)
                )
        else:
            columns[path] = Column(
                dataset.shape or (), dataset.dtype, partial(_read, dataset), partial(_blocks, dataset)
            )
    return columns | {name: column for name, column in _attributes(group, "").items() if name not in columns}


def _attributes(group: h5py.Group, prefix: str) -> dict[str, Column]:
    wanted = [name for name in group.attrs if names.role(name) == "successes" or name in ("length", "split")]
    values = {f"{prefix}{name}": np.asarray(group.attrs[name]) for name in wanted}
    return {
        name: Column.of(value) for name, value in values.items() if name == "split" or describes_episode(name, value)
    }


def _is_self_contained(file: h5py.File) -> bool:
    """Whether no link or dataset points to another file."""
    members = (file.get(path) for path in _links(file))
    return not any(
        each.file != file or (isinstance(each, h5py.Dataset) and (each.is_virtual or each.external))
        for each in members
        if each is not None
    )


def _blocks(dataset: h5py.Dataset) -> Iterator[np.ndarray]:
    _require_written(dataset)
    require_memory(size_of((*(dataset.chunks or ())[:1], *dataset.shape[1:]), dataset.dtype))
    if dataset.dtype == object:  # variable-length rows are far larger than their dtype says
        return (dataset[start : start + 64] for start in range(0, len(dataset), 64))
    return in_blocks(dataset, dataset.chunks[0] if dataset.chunks else 1)


def _require_written(dataset: h5py.Dataset) -> None:
    def written() -> int:
        if dataset.is_virtual or dataset.external:  # the values are in other files
            return int(dataset.nbytes)
        if dataset.chunks:
            return int(dataset.id.get_num_chunks()) * size_of(dataset.chunks, dataset.dtype)
        return int(dataset.id.get_storage_size())

    require_written(dataset.name[1:], size_of(dataset.shape or (), dataset.dtype), written)


def _read_field(dataset: h5py.Dataset, field: str) -> np.ndarray:
    _require_written(dataset)
    require_memory(size_of(dataset.shape, dataset.dtype[field]))
    return dataset[field]


def _read(dataset: h5py.Dataset) -> np.ndarray:
    if (size := size_of(dataset.shape or (), dataset.dtype)) > SMALL:
        _require_written(dataset)
        require_memory(size)
    return dataset.asstr()[()] if dataset.dtype.kind in "OS" and h5py.check_string_dtype(dataset.dtype) else dataset[()]
