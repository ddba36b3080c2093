"""A reader for each kind of file. Each yields a `Table`, and leaves the meaning of its columns to `columns`."""

import json
import re
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import numpy as np

from workbench.data import names
from workbench.data.episodes import Episodes
from workbench.data.table import Table, stack

READERS = {
    "npz": (".npz", ".npy"),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "arrow": (".parquet", ".pq", ".arrow", ".feather"),
    "objects": (".json", ".jsonl", ".ndjson", ".pkl", ".pickle", ".p"),
    "text": (".csv", ".tsv", ".txt", ".dat", ".tab"),
}
_BY_SUFFIX = {suffix: reader for reader, suffixes in READERS.items() for suffix in suffixes}
_BY_SIGNATURE = {b"PK\x03\x04": "npz", b"\x89HDF": "hdf5", b"PAR1": "arrow"}


def read(path: Path, files: ExitStack, allow_pickle: bool) -> Table | Episodes:
    """What a file or folder holds. Files that later reads need stay open in `files`."""
    if path.is_dir():
        return _read_folder(path, files, allow_pickle)
    reader = _BY_SIGNATURE.get(signature(path)[:4]) if path.suffix.lower() not in (".xlsx", ".pt", ".zip") else None
    if (reader := reader or _BY_SUFFIX.get(path.suffix.lower())) is None:
        raise ValueError(f"Can't read this kind of file. Save it as one of: {', '.join(_BY_SUFFIX)}.")
    return import_module(f"{__name__}.{reader}").read(path, files, allow_pickle)


def signature(path: Path) -> bytes:
    """A file's first bytes. An empty file, or one that only stands for the real one, is refused."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise ValueError(f"{path.name} is empty. Copy or record it again.")
    if re.match(rb"version https://git-lfs", start):
        raise ValueError(f"{path.name} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
    return start


def data_files(folder: Path) -> list[Path]:
    """The readable files under a folder, in natural order, but for hidden ones and Hugging Face's caches."""
    found = [path for path in folder.rglob("*") if path.suffix.lower() in _BY_SUFFIX and path.is_file()]
    hidden = re.compile(r"(^|/)(\.|_|cache-)")
    return sorted((path for path in found if not hidden.search(path.relative_to(folder).as_posix())), key=names.natural)


def _read_folder(folder: Path, files: ExitStack, allow_pickle: bool) -> Table:
    for data in (folder / "data", folder):
        if (data / "metadata.json").is_file() and "total_episodes" in json.loads((data / "metadata.json").read_bytes()):
            return import_module(f"{__name__}.minari").read(data, files)
    paths = data_files(folder)
    if any(path.suffix.lower() in READERS["arrow"] for path in paths):
        return import_module(f"{__name__}.arrow").read(folder, files, allow_pickle)
    if len(suffixes := {path.suffix.lower() for path in paths}) != 1:
        held = f"several kinds of file ({', '.join(sorted(suffixes))})" if paths else "no data files"
        raise ValueError(f"The folder holds {held}. Pass the path of one file.")
    return _join(paths, [read(path, files, allow_pickle) for path in paths])


def _join(paths: list[Path], parts: list[Table | Episodes]) -> Table:
    """Files of an episode each."""
    tables = [part for part in parts if isinstance(part, Table) and names.matching(part.columns, names.ACTIONS)]
    if len(tables) < len(parts) or len({frozenset(table.columns) for table in tables}) > 1:
        raise ValueError("The folder's files aren't alike tables with an action. Load each, and join them with concat.")
    action = names.matching(tables[0].columns, names.ACTIONS)[0]
    lengths = [table.columns[action].shape[0] for table in tables]
    starts = np.cumsum([0, *lengths])

    def locate(row: int) -> str:
        index = min(int(starts.searchsorted(row, "right")), len(paths)) - 1
        return f"{paths[index].name}, {tables[index].locate(row - starts[index])}"

    columns = stack(tables[0].columns, lengths, lambda name: (table.columns[name].read() for table in tables))
    return Table(columns, env=tables[0].env, locate=locate, decimal_comma=tables[0].decimal_comma)
