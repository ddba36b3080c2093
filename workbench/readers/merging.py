"""Merges files that each hold a few of a recording's columns into one table."""

from collections import Counter

from workbench.data.arrays import listed
from workbench.readers import names
from workbench.readers.columns import ColumnFinder
from workbench.readers.folders import Entry, Group
from workbench.readers.options import Options
from workbench.readers.table import UNNAMED_COLUMN, NoSteps, Table

Tables = dict[Entry, Table | None]  # None for a file that holds no table
_MAIN_ROLES = [*names.OBSERVATIONS[:-1], *names.ACTIONS[:-1]]  # without the ambiguous `s` and `a`


def as_columns(group: Group, tables: Tables, options: Options) -> Table:
    """Files with the same rows. A column is named after its file, unless only the column's own name gives its role."""
    merged = _without_columns(group, tables)
    for entry, table in tables.items():
        stem = group.column_name(entry)
        file_names_role = stem in options.action_keys or _names_a_role(stem)
        for inner, column in table.columns.items() if table else ():
            if not file_names_role and names.matching([inner], _MAIN_ROLES) and inner not in merged.columns:
                merged.columns[inner] = column
            elif inner == UNNAMED_COLUMN or (table and len(table.columns) == 1):
                merged.columns[stem] = column
            elif names.is_bookkeeping(inner) and not names.role(stem):  # such as each file's own timestamps
                merged.columns.setdefault(inner, column)
            else:
                merged.columns[f"{stem}/{inner}"] = column
    return merged


def as_signals(group: Group, tables: Tables, options: Options) -> Table:
    """Files with a clock each. A column keeps its own name if no other file uses it, and is `file/column` otherwise."""
    assert options.time is not None
    clocks = {entry: ColumnFinder(table).existing(options.time) for entry, table in tables.items() if table}
    timed = {entry: table for entry, table in tables.items() if table and clocks[entry]}
    if not timed:
        held = (f"{entry.name} has {listed(table.columns, 20)}" for entry, table in tables.items() if table)
        raise NoSteps(f"time: no file has a column {options.time!r}. The columns are: {'; '.join(held)}.")
    merged = _without_columns(group, {entry: timed.get(entry) for entry in tables})
    counts = Counter(name for table in timed.values() for name in table.columns)
    for entry, table in timed.items():
        stem, own_clock = group.column_name(entry), clocks[entry][0]
        merged.columns[clock := f"{stem}/{own_clock}"] = table.columns[own_clock]
        for inner, column in table.columns.items():
            if inner != own_clock:
                is_plain = counts[inner] == 1 and not inner.isdigit() and not _names_a_role(stem)
                merged.columns[name := inner if is_plain else f"{stem}/{inner}"] = column
                merged.clocks[name], merged.aliases[f"{stem}/{inner}"] = clock, [name]
                if counts[stem] == 0 and not names.is_bookkeeping(inner):
                    merged.aliases.setdefault(stem, []).append(name)
    for argument in ("observations", "actions"):
        for item in options.named_columns()[argument]:
            holders = [entry for entry, table in tables.items() if table and item in table.columns]
            if holders and not counts[str(item)]:
                raise ValueError(f"time: {holders[0].name} has {item!r}, and no column {options.time!r}. Give it one.")
            if counts[str(item)] > 1:
                spellings = [name for name in merged.columns if name.endswith(f"/{item}")]
                raise ValueError(f"{argument}: several files have a column {item!r}. Pick among {listed(spellings)}.")
    return merged


def whole_recordings(tables: Tables, options: Options) -> dict[Entry, Table]:
    """If several files have the same action and an observation beside it, each is a recording. Otherwise empty."""
    found = {}
    for entry, table in tables.items():
        if table:
            finder, wanted = ColumnFinder(table), options.named_columns()
            actions = finder.existing(options.action_keys) or names.actions_among(table.columns)
            if actions and all(finder.existing(item) for item in (*wanted["actions"], *wanted["observations"])):
                found[entry] = table
    return found if len(found) > 1 else {}


def _names_a_role(stem: str) -> bool:
    return names.is_next(stem) or bool(names.matching([stem], _MAIN_ROLES))


def _without_columns(group: Group, tables: Tables) -> Table:
    """A table with what the files say beside their columns."""
    present = [table for table in tables.values() if table]
    versions = [table.files_version for table in present]
    return Table(
        {},
        scalars={name: value for table in present for name, value in table.scalars.items()},
        left_out=[entry.name.removeprefix(group.folder) for entry, table in tables.items() if not table],
        folder=present[0].folder if present else None,
        decimal_comma=any(table.decimal_comma for table in present),
        is_text_file=any(table.is_text_file for table in present),
        files_version=lambda: repr(each) if all(each := [version() for version in versions]) else None,
    )
