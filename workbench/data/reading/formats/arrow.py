"""Parquet and Arrow files and folders: RLlib's, Hugging Face's and LeRobot's."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from workbench.data.reading import cells
from workbench.data.reading.formats import READERS, data_files, signature
from workbench.data.reading.formats.objects import unpack
from workbench.data.reading.table import IMAGE, Column, Table, require_memory


def read(path: Path, files: ExitStack, allow_pickle: bool = False) -> Table:
    info = path / "meta" / "info.json"  # LeRobot
    paths = data_files(path / "data" if info.is_file() else path) if path.is_dir() else [path]
    shards = [shard for shard in paths if shard is path or shard.suffix.lower() in READERS["arrow"]]
    if not shards:
        raise ValueError("There are no Parquet files under data/. Finish the download or the recording.")
    table, parts = Table({}), []
    for shard in shards:
        if (start := signature(shard)).startswith(b"PAR1"):
            part = _read_parquet(shard, table)
        else:
            ipc = pa.ipc.open_file if start.startswith(b"ARROW1") else pa.ipc.open_stream
            require_memory(shard.stat().st_size)
            part = ipc(pa.py_buffer(shard.read_bytes())).read_all()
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


def _read_parquet(path: Path, table: Table) -> pa.Table:
    """All but the images. In batches, because decoding lists takes several times their size."""
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        table.columns |= {field.name: IMAGE for field in file.schema_arrow if _is_image(field.type)}
        schema = pa.schema(field for field in file.schema_arrow if not _is_image(field.type))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        require_memory(4 * sum(g.column(i).num_values for g in groups for i in range(g.num_columns)))
        batches = file.iter_batches(max(file.metadata.num_rows // 64, 1024), columns=schema.names)
        return pa.Table.from_batches(batches, schema)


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
