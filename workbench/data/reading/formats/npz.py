"""NumPy files: stable-baselines', imitation's, the workbench's own, and plain arrays."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from workbench.data.episodes import Episodes
from workbench.data.reading.formats import objects, saved, signature
from workbench.data.reading.table import Column, Table, require_memory


def read(path: Path, files: ExitStack, allow_pickle: bool) -> Table | Episodes:
    if signature(path).startswith(npy.MAGIC_PREFIX):
        require_memory(path.stat().st_size)
        whole = _column("array", path.open("rb"), lambda: np.load(path, allow_pickle=allow_pickle), allow_pickle)
        return objects.to_table(whole.read(), allow_pickle)
    archive: Any = files.enter_context(NpzFile(files.enter_context(path.open("rb")), allow_pickle=allow_pickle))
    if saved.HEADER in archive:
        require_memory(path.stat().st_size)
        return saved.read(archive)
    if not all(name.endswith(".npy") for name in archive.zip.namelist()):
        raise ValueError("This zip file doesn't hold NumPy arrays. Save the data as .npz, CSV or Parquet.")
    columns = {n: _column(n, archive.zip.open(f"{n}.npy"), partial(archive.get, n), allow_pickle) for n in archive}
    # Single values, and pickled dicts or episodes, have to be opened to see what they hold.
    opened = [name for name, column in columns.items() if column.dtype == object or not column.shape]
    table = objects.to_table({name: archive[name] for name in opened if "info" not in name}, allow_pickle)
    table.columns |= {name: column for name, column in columns.items() if name not in opened}
    if {"obs", "acts", "indices", "terminal"} <= set(columns):  # imitation: where episodes start, and a flag for each
        lengths = np.diff([0, *archive["indices"], len(columns["acts"])])
        table.columns["episode"] = Column.of(np.repeat(np.arange(len(lengths)), lengths))
        table.columns["terminal"] = Column.of(np.repeat(archive["terminal"], lengths))
        del table.columns["indices"]
    return table


def _column(name: str, file: IO[bytes], load: Callable[[], Any], allow_pickle: bool) -> Column:
    with file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(file)
    if dtype.hasobject and not allow_pickle:  # refused only if it turns out to be needed
        return Column(shape or (1,), np.dtype("V"), lambda: objects.refuse_pickle(f'"{name}"'))
    return Column(shape, dtype, load)
