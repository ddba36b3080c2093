"""NumPy files: stable-baselines', imitation's, the workbench's own, and plain arrays."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from workbench.data.episodes import Episodes
from workbench.data.formats import objects, saved, signature
from workbench.data.table import Column, Table, require_memory


def read(path: Path, files: ExitStack, allow_pickle: bool) -> Table | Episodes:
    if not signature(path).startswith(b"PK"):
        if not signature(path).startswith(npy.MAGIC_PREFIX):
            raise ValueError("This is not a NumPy file. Check what wrote it, and give it the right ending.")
        require_memory(path.stat().st_size)
        return objects.to_table(np.load(path, allow_pickle=allow_pickle), allow_pickle)
    archive = files.enter_context(np.load(files.enter_context(path.open("rb")), allow_pickle=allow_pickle))
    if saved.HEADER in archive:
        require_memory(path.stat().st_size)
        return saved.read(archive)
    if not all(name.endswith(".npy") for name in archive.zip.namelist()):
        raise ValueError("This zip file doesn't hold NumPy arrays. Save the data as .npz, CSV or Parquet.")
    columns = {name: _column(archive, name) for name in archive}
    # Single values, and pickled dicts or episodes, have to be opened to see what they hold.
    opened = [name for name, column in columns.items() if column.dtype == object or not column.shape]
    table = objects.to_table({name: archive[name] for name in opened if "info" not in name}, allow_pickle)
    table.columns |= {name: column for name, column in columns.items() if name not in opened}
    if {"obs", "acts", "indices", "terminal"} <= set(columns):  # imitation: where episodes start, and a flag for each
        lengths = np.diff([0, *archive["indices"], columns["acts"].shape[0]])
        table.columns["episode"] = Column.of(np.repeat(np.arange(len(lengths)), lengths))
        table.columns["terminal"] = Column.of(np.repeat(archive["terminal"], lengths))
        del table.columns["indices"]
    return table


def _column(archive: Any, name: str) -> Column:
    with archive.zip.open(f"{name}.npy") as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(file)
    if dtype.hasobject and not archive.allow_pickle:  # refused only if it turns out to be needed
        return Column(shape or (1,), np.dtype("V"), lambda: objects.refuse_pickle(f'The array "{name}"'))
    return Column(shape, dtype, lambda: archive[name])
