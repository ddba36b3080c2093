"""The column that says which episode a row belongs to: the one that the user names, or one to suggest."""

import re
from dataclasses import replace

import numpy as np

from workbench.data.arrays import listed
from workbench.data.building.roles import END_FLAGS, Arrays
from workbench.readers import cells, names
from workbench.readers.columns import Roles
from workbench.readers.options import Options
from workbench.readers.table import Column, Table

_EPISODE_MARKS = {"episode_ids", "episode_starts", "cuts", *END_FLAGS}
_NAMED_AS_ID = re.compile(r"(.+_)?(lap|game|match|session|run|patient|stay|subject|user|player)(_(id|no|num|number))?")


def with_id_column(table: Table, roles: Roles, options: Options) -> Table:
    """Join the columns of `episodes=` into one of labels, and give it their role. With no ids, look for some."""
    if options.episodes is None:
        if _EPISODE_MARKS.isdisjoint([*roles, *table.marks]):
            unused = [name for name in table.columns if name not in (*roles["actions"], *roles.get("rewards", ()))]
            return replace(
                table, possible_ids=_possible_id_columns(table, unused, len(table.columns[roles["actions"][0]]))
            )
        return table
    group = {name: table.columns[name] for name in roles["episode_ids"]}
    if both := [name for name in group if name in roles["actions"]]:
        raise ValueError(f"episodes: {listed(both)} is the action. Name the column that has each episode's id.")
    if not all(column.is_scalar for column in group.values()):
        raise ValueError(f"episodes: {listed(group)} has several values in a row. Name a column with one id in each.")
    roles["episode_ids"] = [name := " and ".join(group)]
    ids = Column.of(cells.joined_labels([column.read() for column in group.values()]))
    return replace(table, columns=table.columns | {name: ids})


def with_only_named_ids(arrays: Arrays) -> Arrays:
    """Remove the marks that would overrule the user's column of ids, so that rows with one id are one episode.

    A step counter is kept if ids come back later. It then orders shuffled rows, or shows that ids were used twice.
    """
    ids = arrays["episode_ids"]
    kept = {role: array for role, array in arrays.items() if role not in ("episode_starts", "steps")}
    if _count_runs(ids) > len(np.unique(ids)):
        kept["steps"] = arrays["steps"] if _is_counter(arrays.get("steps"), ids) else np.arange(len(ids))
    return kept


def _is_counter(steps: np.ndarray | None, ids: np.ndarray) -> bool:
    """A coarse clock is no counter: it gives an episode's consecutive rows the same value."""
    order = ids.argsort(kind="stable")
    return steps is not None and not ((np.diff(steps[order]) == 0) & (ids[order][1:] == ids[order][:-1])).any()


def _count_runs(values: np.ndarray) -> int:
    return int((values[1:] != values[:-1]).sum()) + 1


def _possible_id_columns(table: Table, columns: list[str], steps: int) -> list[str]:
    """The columns that look like episode ids: each value has one run of rows, or the name is such as `game_id`."""
    scalar = [name for name in columns if table.columns[name].shape in ((steps,), (steps, 1))]
    found = [name for name in scalar if _looks_like_ids(name, table.columns[name])]
    return sorted(found, key=lambda name: not _NAMED_AS_ID.fullmatch(names.normalize(name)))


def _looks_like_ids(name: str, column: Column) -> bool:
    if column.dtype.kind not in "iufOSU":
        return False
    values = column.read().ravel()
    if values.dtype.kind == "f" and ((values[:100] % 1 != 0) | (np.spacing(abs(values[:100])) >= 1)).any():
        return False  # fractions, or numbers so large that rounding has made them whole, as a Unix time is
    if values.dtype == object:
        if not all(isinstance(cell, str | int | float | None) for cell in values[:100]):
            return False
        values = cells.joined_labels([values])
    is_named, runs = bool(_NAMED_AS_ID.fullmatch(names.normalize(name))), _count_runs(values)
    has_long_runs = runs <= len(values) / 2 if names.is_bookkeeping(name) else 3 <= runs <= len(values) / 5
    if not is_named and not has_long_runs:
        return False
    distinct = len(np.unique(values))
    return 2 <= distinct <= len(values) / 2 and (is_named or distinct == runs)
