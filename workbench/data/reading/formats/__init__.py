"""A reader for each kind of file. Each yields a `Table`, and leaves the meaning of its columns to `columns`."""

import json
import re
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from workbench.data.arrays import listed
from workbench.data.episodes import Episodes
from workbench.data.reading import names
from workbench.data.reading.table import Table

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
    start = signature(path)[:4]
    if (reader := _BY_SUFFIX.get(path.suffix.lower(), _BY_SIGNATURE.get(start))) is None:
        raise ValueError(f"Can't read this kind of file. Save it as one of: {', '.join(_BY_SUFFIX)}.")
    return import_module(f"{__name__}.{reader}").read(path, files, allow_pickle)


def signature(path: Path) -> bytes:
    """A file's first bytes. An empty file, or one that only stands for the real one, is refused."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise ValueError(f"The file {path.name} is empty. Copy or record it again.")
    if re.match(rb"version https://git-lfs", start):
        raise ValueError(
            f"The file {path.name} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository."
        )
    return start


def data_files(folder: Path) -> list[Path]:
    """The readable files under a folder, in natural order, but for hidden ones and Hugging Face's caches."""
    found = [path for path in folder.rglob("*") if path.suffix.lower() in _BY_SUFFIX and path.is_file()]
    hidden = re.compile(r"(^|/)(\.|_|cache-)")
    return sorted((path for path in found if not hidden.search(path.relative_to(folder).as_posix())), key=names.natural)


def _read_folder(folder: Path, files: ExitStack, allow_pickle: bool) -> Table | Episodes:
    for data in (folder / "data", folder):
        if (data / "metadata.json").is_file() and "total_episodes" in json.loads((data / "metadata.json").read_bytes()):
            return import_module(f"{__name__}.minari").read(data, files)
    paths = data_files(folder)
    if any(path.suffix.lower() in READERS["arrow"] for path in paths):
        return import_module(f"{__name__}.arrow").read(folder, files, allow_pickle)
    if len(paths) != 1:
        held = (
            listed(path.name for path in paths) + ". Load each, and join them with concat" if paths else "no data files"
        )
        raise ValueError(f"This is not a Minari, LeRobot, Parquet or Arrow folder. It holds {held}.")
    return read(paths[0], files, allow_pickle)
