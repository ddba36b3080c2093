"""CSV, TSV and space-separated text, as people and spreadsheets save it."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import pandas as pd

from workbench.data import names
from workbench.data.cells import is_value
from workbench.data.table import Column, Table, require_memory

SAMPLE = 200  # rows that decide the layout
Rows = list[list[str]]


def read(path: Path, files: ExitStack, allow_pickle: bool) -> Table:
    require_memory(path.stat().st_size)
    samples = {mark: [row for _, row in islice(_records(path, mark), SAMPLE)] for mark in "\t;|, "}
    delimiter = max(samples, key=lambda mark: _plausibility(samples[mark], mark))
    sample, width = samples[delimiter], _width(samples[delimiter])
    header, start = _header(sample, width)
    decimal_comma = _has_decimal_commas(sample[start:], delimiter)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            path,
            sep=r"\s+" if delimiter == " " else delimiter,
            decimal="," if decimal_comma else ".",
            names=range(max(width, len(header), *map(len, sample[start : start + 1]))),
            skiprows=start,
            skip_blank_lines=False,  # so that the index counts records
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            encoding="utf-8-sig",
        )
    if frame[0].hasnans:
        frame = frame.dropna(how="all")
    records, columns = frame.index, {}

    def locate(row: int) -> str:
        return f"line {next(islice(_records(path, delimiter), start + records[row], None))[0]}"

    for position, values in frame.items():
        name = header[position] if position < len(header) else ""
        if name in columns:
            raise ValueError(f'Two columns are named "{name}". Rename one.')
        if header and position >= len(header) and values.notna().any():
            raise ValueError(
                f"{locate(values.notna().argmax())}: more cells than the header's {len(header)}. "
                "Put quotes around cells that hold the delimiter."
            )
        if name or values.notna().any():
            columns[name or (f"Unnamed: {position}" if header else str(position))] = Column.of(values.to_numpy())
    return Table(columns, locate=locate, decimal_comma=decimal_comma)


def _records(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line, and its cells up to the last that holds anything. A quoted cell may span lines."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = (line.replace("\t", " ").strip() for line in file) if delimiter == " " else file
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        try:
            for row in reader:
                while row and not row[-1].strip():
                    row.pop()
                yield line, [cell.strip() for cell in row]
                line = reader.line_num + 1
        except csv.Error:  # one endless cell: this isn't the delimiter
            return


def _width(rows: Rows) -> int:
    counts = Counter(len(row) for row in rows if any(map(is_value, row)))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _plausibility(rows: Rows, delimiter: str) -> tuple[bool, float]:
    """The delimiter is the one that splits rows into the largest share of values. Space is the last resort."""
    cells = [cell for row in rows for cell in row]
    if _width(rows) < 2:
        return False, -1.0
    is_mixed = any(re.fullmatch(r"[-\d]+ +[-\d]+", cell) for cell in cells)  # "0,5 1,5" split at its commas
    return delimiter != " " and not is_mixed, sum(map(is_value, cells)) / len(cells)


def _header(rows: Rows, width: int) -> tuple[list[str], int]:
    """The column names, if there are any, and the index of the first row of data. Titles above them are skipped."""
    values = [sum(map(is_value, row)) for row in rows]
    usual = sorted(count for count in values if count)[sum(map(bool, values)) // 2] if any(values) else 1
    start = next((i for i, row in enumerate(rows) if 2 * values[i] >= usual and 2 * len(row) > width), len(rows))
    for index in reversed(range(min(start + 1, len(rows)))):
        header = [cell.lstrip("#% ") for cell in rows[index] if cell not in ("#", "%") or len(rows[index]) <= width]
        # pandas names columns 0, 1, 2, so a header can look like data.
        is_counting = [cell for cell in header if cell] == [str(n) for n in range(max(3, sum(map(bool, header))))]
        if index < start or is_counting or names.matching(header, names.ACTIONS[:3]):
            if 2 * sum(map(bool, header)) < width or len(header) < 2:
                continue
            has_row_names = len(header) == width - 1 and _is_numbering([row[0] for row in rows[index + 1 :] if row])
            return [""] * has_row_names + header, index + 1
    return [], start


def _is_numbering(cells: list[str]) -> bool:
    """Whether these are R's row names, which have no cell in the header."""
    return cells == [str(number + 1) for number in range(len(cells))]


def _has_decimal_commas(rows: Rows, delimiter: str) -> bool:
    """`1,234` alone might be a thousand, unless semicolons separate the cells."""
    commas = [cell for row in rows for cell in row if re.fullmatch(r"[-+−]?[\d.]*,\d+([eE][-+]?\d+)?", cell)]
    points = [cell for row in rows for cell in row if re.fullmatch(r"[-+−]?\d*\.\d+([eE][-+]?\d+)?", cell)]
    certain = any(not re.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    return len(commas) > len(points) and (certain or delimiter == ";")
