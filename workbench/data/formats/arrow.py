"""Parquet and Arrow files and folders: RLlib's, Hugging Face's and LeRobot's."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workbench.data import cells
from workbench.data.formats import READERS, data_files, signature
from workbench.data.formats.objects import unpack
from workbench.data.table import IMAGE, Column, Table, require_memory


def read(path: Path, files: ExitStack, allow_pickle: bool = False) -> Table:
    info = path / "meta" / "info.json"  # LeRobot
    paths = data_files(path / "data" if info.is_file() else path) if path.is_dir() else [path]
    shards = [shard for shard in paths if shard is path or shard.suffix.lower() in READERS["arrow"]]
    table, parts, size = Table({}), [], 0
    for shard in shards:
        if (start := signature(shard)).startswith(b"PAR1"):
            file = files.enter_context(pq.ParquetFile(shard)) if len(shards) == 1 else pq.ParquetFile(shard)
            images = [field.name for field in file.schema_arrow if _is_image(field.type)]
            size = size or 4 * file.metadata.num_rows * file.metadata.num_columns * len(shards)
            require_memory(size)
            part = file.read([name for name in file.schema_arrow.names if name not in images])
            table.columns |= dict.fromkeys(images, IMAGE)
        else:
            part = (pa.ipc.open_file if start.startswith(b"ARROW1") else pa.ipc.open_stream)(
                pa.memory_map(str(shard))
            ).read_all()
        for folder in shard.relative_to(path).parts[:-1]:  # a partitioned dataset keeps a column in its folder names
            if "=" in folder and (name := folder.partition("=")[0]) not in part.column_names:
                part = part.append_column(name, pa.repeat(folder.partition("=")[2], len(part)))
        parts.append(part)
    whole = pa.concat_tables(parts, promote_options="permissive")
    require_memory(whole.nbytes)
    while any(pa.types.is_struct(field.type) for field in whole.schema):
        whole = whole.flatten()
    for name, column in zip(whole.column_names, whole.columns, strict=True):
        if _is_image(column.type):
            table.columns[name] = IMAGE
        elif len(column):
            table.columns[name] = Column.of(unpack(name, _to_numpy(column.combine_chunks()), allow_pickle))
    if info.is_file():
        _add_lerobot_metadata(table, json.loads(info.read_bytes()))
    return table


def _add_lerobot_metadata(table: Table, info: dict) -> None:
    table.columns |= {name: IMAGE for name, kind in info.get("features", {}).items() if kind["dtype"] == "video"}
    if len(splits := info.get("splits", {})) > 1:  # the usual lone "train" is just everything
        episodes = np.unique(table.columns["episode_index"].read())
        for name, span in splits.items():
            table.splits[name] = np.flatnonzero(np.isin(episodes, range(*map(int, span.split(":")))))


def _is_image(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or len(getattr(kind, "shape", ())) > 2


def _to_numpy(values: pa.Array) -> np.ndarray:
    """Lists of equal length become an axis. Others become a cell each."""
    values = getattr(values, "storage", values)
    if not hasattr(values, "flatten") or pa.types.is_struct(values.type):
        return values.to_numpy(zero_copy_only=False)
    inner, lengths = _to_numpy(values.flatten()), values.value_lengths().fill_null(0).to_numpy()
    if len(lengths) and (lengths == lengths[0]).all():
        return inner.reshape(len(values), lengths[0], *inner.shape[1:])
    return cells.objects(np.split(inner, lengths.cumsum()[:-1]))
