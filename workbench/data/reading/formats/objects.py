"""Python objects: JSON, JSON Lines, pickles, DataFrames, and dicts of arrays."""

import base64
import json
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import is_dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from workbench.data.reading import names
from workbench.data.reading.table import Column, Table, array, require_memory


def read(path: Path, files: ExitStack, allow_pickle: bool) -> Table:
    is_json = "json" in path.suffix.lower()
    require_memory(path.stat().st_size * (3 if is_json else 1))  # Python's numbers are far larger than their text
    if not is_json:
        return to_table(_unpickle(path.read_bytes, allow_pickle), allow_pickle)
    text, decoder, documents, starts, position = path.read_text("utf-8-sig"), json.JSONDecoder(), [], [], 0
    gap = re.compile(r"[^\s]")
    while start := gap.search(text, position):  # one document, or one a line
        try:
            document, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).") from None
        documents.append(document)
        starts.append(start.start())
    is_lines = len(documents) != 1 or path.suffix.lower() != ".json"
    table = to_table(documents if is_lines else documents[0], allow_pickle)
    if is_lines and any(column.shape == (len(starts),) for column in table.columns.values()):
        table.locate = lambda row: f"line {text.count(chr(10), 0, starts[row]) + 1}"
    return table


def refuse_pickle(what: str) -> NoReturn:
    raise ValueError(f"{what} is pickled, so reading it can run code. If you trust it, pass allow_pickle=True.")


def _unpickle(content: Callable[[], bytes], allow_pickle: bool, what: str = "This file") -> Any:
    if not allow_pickle:
        refuse_pickle(what)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy 1 arrays
            return pickle.loads(content(), encoding="latin1")
    except (ImportError, AttributeError) as error:
        raise ValueError(f"The pickle needs missing code ({error}). Install the package that wrote it.") from None


def unpack(name: str, values: np.ndarray, allow_pickle: bool) -> np.ndarray:
    """RLlib may store a cell as base64 of LZ4 of a pickle. Other columns come back as they are."""
    if values.dtype != object or not (isinstance(first := values.flat[0], str) and first.startswith("BCJNG")):
        return values
    import pyarrow as pa

    streams = (pa.input_stream(pa.py_buffer(base64.b64decode(cell)), compression="lz4") for cell in values)
    return array([_unpickle(stream.read, allow_pickle, f'The column "{name}"') for stream in streams])


def to_table(source: Any, allow_pickle: bool = False) -> Table:
    """Columns from a table, a mapping of arrays, or a list of steps or of episodes. Arrays are not copied."""
    table = Table({})
    for name, leaf in _leaves(source, ""):
        values = array(leaf)
        if name.rpartition("/")[2] in ("env", "env_id", "env_name") and values.size and isinstance(values.flat[0], str):
            table.env = str(values.flat[0])
        elif not name and values.ndim == 2 and not table.columns:  # no header
            table.columns = {str(index): Column.of(column) for index, column in enumerate(values.T)}
        elif name in table.columns:
            raise ValueError(f'Two columns are named "{name}". Rename one.')
        elif name and values.ndim:
            table.columns[name] = Column.of(unpack(name, values, allow_pickle) if values.size else values)
    return table


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Nested records as `outer/inner` names, with lists of records turned into records of lists."""
    if hasattr(value, "iloc") and value.ndim == 1:  # a pandas Series; pd.NA becomes None
        value = value.to_numpy(object, na_value=None) if value.hasnans else value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, Mapping) and _is_numbered(value):
        value = [value[key] for key in sorted(value, key=names.natural)]
    fields = _fields(value)
    if fields is None and _holds_records(value):
        records = [item if type(item) is dict else dict(_leaves(item, "")) for item in value]
        if isinstance(value[0], list) or hasattr(value[0], "iloc"):  # tables of steps, so an episode each
            for record, item in zip(records, value, strict=True):
                record["episode_starts"] = np.arange(len(item)) == 0
        keys = dict.fromkeys(chain.from_iterable(records))
        fields = ((key, [record.get(key) for record in records]) for key in keys)
    if fields is None:
        yield name, value.detach().cpu().numpy() if hasattr(value, "detach") else value
    for key, item in fields or ():
        yield from _leaves(item, f"{name}/{key}" if name else str(key))


def _fields(value: Any) -> Any:
    """The (name, value) pairs of a record. None for anything else."""
    if hasattr(value, "iloc") and value.ndim == 2:  # a DataFrame, whose index may hold the episode and step
        return (value if value.index.names == [None] else value.reset_index()).items()
    if is_dataclass(value) or hasattr(value, "_asdict"):
        return (vars(value) if is_dataclass(value) else value._asdict()).items()
    return value.items() if isinstance(value, Mapping) else None


def _holds_records(value: Any) -> bool:
    if _fields(value) is not None:
        return True
    return isinstance(value, list | tuple) and len(value) > 0 and _holds_records(value[0])


def _is_numbered(record: Mapping[Any, Any]) -> bool:
    """Whether a mapping is really a list: pandas' `{"0": 1.5, "1": 2.5}`, or `{"demo_0": {...}, "demo_1": {...}}`."""
    stems = {re.sub(r"\d+$", "#", str(key)) for key in record}
    return stems == {"#"} or (len(stems) == 1 and "#" in min(stems) and all(map(_holds_records, record.values())))
