"""From a path, a glob or a list of paths to the steps in each file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

from workbench.data.arrays import counted, listed
from workbench.data.episodes import Episodes
from workbench.data.reading import files, names
from workbench.data.reading.formats import huggingface, lerobot, minari
from workbench.data.reading.layouts.groups import separate
from workbench.data.reading.options import Options
from workbench.data.reading.steps import Steps, read_steps
from workbench.data.reading.table import BARE, Column, NoSteps, Table, require_memory

Piece = Steps | Episodes
# A folder's notes, settings and statistics come in these kinds. One that can't be read needn't be a recording.
_SIDECARS = (".json", ".txt", ".pkl", ".pickle", ".p", ".pt", ".pth", ".zip", ".gz")


@dataclass(frozen=True)
class Entry:
    """A file, or a folder that one format reads as a whole."""

    name: str  # its place in the source, with "/" between folders
    path: Path

    @property
    def stem(self) -> str:
        """The name without the endings that tell its kind."""
        stem, dot, suffix = self.name.rpartition(".")
        return replace(self, name=stem).stem if f"{dot}{suffix.lower()}" in files.BY_SUFFIX else self.name


def read_paths(paths: Sequence[Path], root: Path, options: Options, notices: list[str]) -> list[Piece]:
    """The steps in these files and folders, which are named from `root`. Files that hold none are skipped."""
    entries = [Entry(each.relative_to(root).as_posix(), each) for path in paths for each in _walk(path)]
    return _read_entries(entries, options, notices)


def is_whole(path: Path) -> bool:
    """Whether a path is read as one thing, and not as the files under it."""
    return not path.is_dir() or _folder_format(path) is not None


def read_whole(path: Path, stack: ExitStack, options: Options, notices: list[str]) -> list[Piece]:
    """The steps in one file, or in a folder of one format. What later reads need stays open in `stack`."""
    found = _open(path, stack, options.allow_pickle)
    if isinstance(found, list):
        return _read_entries([Entry(each.stem, each) for each in found], options, notices)
    return [found] if isinstance(found, Episodes) else read_table(found, options)


def read_table(table: Table, options: Options) -> list[Piece]:
    """The steps of a table, or of each of the tables inside it."""
    pieces: list[Piece] = []
    for name, inner in separate(table, options.action_keys).items():
        try:
            with files.blaming(name):
                pieces.append(replace(read_steps(inner, options), name=name))
        except NoSteps as error:  # unlike a file in a folder, a part of a table is never skipped
            raise ValueError(str(error)) from None
    return pieces or [read_steps(table, options)]


def _folder_format(folder: Path) -> str | None:
    if any((folder / mark).is_file() for mark in files.ZARR_MARKS):
        return "zarr"
    if lerobot.is_dataset(folder):
        return "lerobot"
    return "minari" if minari.data_folder(folder) else None


def _walk(path: Path) -> Iterator[Path]:
    if is_whole(path):
        yield path
        return
    huggingface.require_complete(path)
    inside = [path / name for name in os.listdir(path) if not files.is_hidden(name)]
    for each in sorted(inside, key=lambda each: (huggingface.split_order(each.name), names.natural(each.name))):
        if not (each.is_symlink() and each.resolve() in (resolved := path.resolve(), *resolved.parents)):
            yield from _walk(each)


def _open(path: Path, stack: ExitStack, allow_pickle: bool) -> Table | Episodes | list[Path]:
    """What a reader yields: a table, a saved dataset, or the several files that it unpacked."""
    reader = _folder_format(path) if path.is_dir() else files.reader_of(path)
    found = import_module(f"workbench.data.reading.formats.{reader}").read(path, stack, allow_pickle)
    return _open(found[0], stack, allow_pickle) if isinstance(found, list) and len(found) == 1 else found


def _read_entries(entries: list[Entry], options: Options, notices: list[str]) -> list[Piece]:
    known = [
        entry
        for entry in entries
        if entry.stem != entry.name or entry.path.is_dir() or entry.path.suffix in files.BY_SUFFIX
    ]
    pieces: list[Piece] = []
    read: set[str] = set()
    refusals: dict[Entry, ValueError] = {}
    size = 0
    for name, group in _tables(known, options).items():
        try:
            found = _read_group(name, group, options, notices)
        except ValueError as error:
            if not isinstance(error, NoSteps) and (len(group) > 1 or group[0].path.suffix.lower() not in _SIDECARS):
                raise
            refusals[group[0]] = error
            continue
        pieces += found
        read.update(entry.name for entry in group)
        size += sum(array.nbytes for piece in found if isinstance(piece, Steps) for array in piece.arrays.values())
        require_memory(size // 2)  # what is held is copied once more, when the pieces are joined

    failures = {entry: error for entry, error in refusals.items() if not isinstance(error, NoSteps)}
    families = {_family(name) for name in read}
    if siblings := [entry for entry in failures if _family(entry.name) in families]:
        raise failures[siblings[0]]
    if not pieces and refusals:
        raise (failures or refusals)[max(failures or refusals, key=lambda entry: entry.path.stat().st_size)]
    if not pieces:
        held = f"only {listed(entry.name for entry in entries)}" if entries else "no files"
        raise NoSteps(f"It holds {held}. Save the data as one of: {', '.join(files.BY_SUFFIX)}.")
    notices += [f"Skipped {error}" for error in failures.values()]
    if skipped := [entry for entry in entries if entry.name not in read and entry not in failures]:
        first = sorted(skipped, key=lambda entry: (_family(entry.name) not in families, entry not in refusals))
        notices.append(f"Skipped {counted(len(skipped), 'file')} with no steps: {listed(each.name for each in first)}.")
    return pieces


def _family(name: str) -> str:
    """What the names of a series of recordings have in common."""
    return re.sub(r"\d+", "#", name)


def _read_group(name: str, group: list[Entry], options: Options, notices: list[str]) -> list[Piece]:
    with ExitStack() as stack, files.blaming(name):
        if len(group) > 1:
            found = read_table(_as_columns(name, group, stack, options), options)
        elif partitions := dict(re.findall(r"([^/=]+)=([^/]*)/", name)):
            found = _read_partition(group[0].path, partitions, stack, options, notices)
        else:
            found = read_whole(group[0].path, stack, options, notices)
    for piece in found:
        if isinstance(piece, Steps):
            piece.name = f"{name}, {piece.name}" if piece.name else name
            piece.about.locate = str  # the file is closed, and its text needn't be kept
    return found


def _read_partition(
    path: Path, partitions: dict[str, str], stack: ExitStack, options: Options, notices: list[str]
) -> list[Piece]:
    """A partitioned Parquet dataset keeps a column in the names of its folders, such as `episode=3`."""
    table = _open(path, stack, options.allow_pickle) if files.reader_of(path) == "arrow" else None
    if not isinstance(table, Table):
        return read_whole(path, stack, options, notices)
    count = max(map(len, table.columns.values()), default=0)
    for column, value in partitions.items():
        table.columns.setdefault(column, Column.of(np.full(count, value, object)))
    return read_table(table, options)


def _tables(entries: list[Entry], options: Options) -> dict[str, list[Entry]]:
    """The files of each table, by its name. Most tables are one file. Beside `actions.npy`, each file is a column."""

    def owner(entry: Entry) -> str | None:
        """The folder in which a file, or a folder above it, is named as the action."""
        *folders, _ = parts = entry.stem.split("/")
        for depth, part in enumerate(parts):
            plain = names.numbered(part)[0]
            if plain in options.action_keys or names.matching([plain], names.ACTIONS[:1]):
                return "".join(f"{folder}/" for folder in folders[:depth])
        return None

    owners = {entry: owner(entry) for entry in entries}
    folders = set(owners.values())
    members: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        above = ["", *(entry.name[: index + 1] for index, character in enumerate(entry.name) if character == "/")]
        members[next((folder for folder in reversed(above) if folder in folders), entry.name)].append(entry)

    tables: dict[str, list[Entry]] = defaultdict(list)
    for folder, group in members.items():
        actions = [entry for entry in group if owners[entry] is not None]
        kinds = {entry.path.suffix for entry in actions}
        has_columns = any(
            owners[entry] is None and (entry.path.suffix in kinds or entry.path.suffix not in _SIDECARS)
            for entry in group
        )
        is_numbered = any(names.numbered(entry.stem.removeprefix(folder))[1] is not None for entry in actions)
        for entry in group:
            number = names.numbered(entry.stem.removeprefix(folder))[1]
            is_sidecar = entry.path.suffix in _SIDECARS and entry.path.suffix not in kinds
            if not (actions and has_columns) or is_sidecar or (is_numbered and number is None):
                tables[entry.name] = [entry]
            else:
                tables[f"{folder}*{number}*" if is_numbered else f"{folder}*"].append(entry)
    return {group[0].name if len(group) == 1 else name: group for name, group in tables.items()}


def _as_columns(name: str, group: list[Entry], stack: ExitStack, options: Options) -> Table:
    """One table from files that each hold a column, or a few, named after the file."""
    folder, _, number = name.partition("*")
    merged = Table({})
    for entry in group:
        stem = entry.stem.removeprefix(folder)
        stem = names.numbered(stem)[0] if number else stem
        try:
            with files.blaming(entry.name.removeprefix(folder)):
                table = _open(entry.path, stack, options.allow_pickle)
        except NoSteps:
            table = None
        if not isinstance(table, Table) or not table.columns:
            merged.left_out.append(entry.name.removeprefix(folder))
            continue
        merged.decimal_comma |= table.decimal_comma
        for inner, column in table.columns.items():
            if inner == BARE or len(table.columns) == 1:
                merged.columns[stem] = column
            elif names.is_bookkeeping(inner) and not names.role(stem):  # such as each file's own timestamps
                merged.columns.setdefault(inner, column)
            else:
                merged.columns[f"{stem}/{inner}"] = column
    return merged
