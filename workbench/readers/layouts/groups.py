"""Finds steps inside a table's groups or numbered arrays, or along the axes of an unnamed array."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.data.arrays import listed
from workbench.readers import cells, names
from workbench.readers.table import UNNAMED_COLUMN, Column, Table, array

Groups = dict[str, dict[str, str]]  # for each group, each member's name inside it and its full name
_WITH_SPLIT = re.compile("(?P<prefix>{0})_(?P<after>.+)|(?P<before>.+)_(?P<suffix>{0})".format("|".join(names.SPLITS)))


def separate(table: Table, actions: list[str | int]) -> dict[str, Table]:
    """Split a table in which sibling groups, splits or `states_0`, `states_1`, ... each hold their own steps."""
    if table.actions or table.clocks or any(not isinstance(key, str) or key in table.columns for key in actions):
        return {}  # they are known to be columns
    groups = _by_group(table.columns, actions) or _by_split(table.columns) or _by_number(table.columns)
    used = {name for members in groups.values() for name in members.values()}
    left_out = [*table.left_out, *(name for name in table.columns if name not in used)]
    examples = listed((name for members in groups.values() for name in members.values()), 3)
    notice = (
        f"Took {examples} as {len(groups):,} separate runs of steps. If they are columns of the same steps, "
        "name them in observations=[...] and actions=[...]."
    )
    shared = replace(table, left_out=left_out, notices=[*table.notices, notice])
    return {
        group: replace(shared, columns={name: table.columns[full] for name, full in members.items()})
        for group, members in groups.items()
    }


def _by_split(columns: dict[str, Column]) -> Groups:
    """Arrays such as `train_obs`, `train_actions`, `obs_test` and `actions_test`."""
    groups: Groups = defaultdict(dict)
    for name in columns:
        if match := _WITH_SPLIT.fullmatch(name):
            groups[match["prefix"] or match["suffix"]][match["after"] or match["before"]] = name
    is_complete = len(groups) > 1 and all(names.actions_among(members) for members in groups.values())
    return {split: groups[split] for split in names.SPLITS if split in groups} if is_complete else {}


def _by_number(columns: dict[str, Column]) -> Groups:
    """Numbered arrays are episodes if their lengths differ, or if they are matrices and no other column matches."""
    stems: dict[str, dict[int, str]] = defaultdict(dict)
    plain_lengths = set()
    for name, column in columns.items():
        stem, number = names.split_number(name)
        if number is not None and stem:
            stems[stem][number] = name
        else:
            plain_lengths.add(len(column))
    series = [[columns[name] for name in each.values()] for each in stems.values() if len(each) > 1]
    if len(series) < 2 or names.matching(columns, names.ACTIONS[:1]):
        return {}
    if all(len(column) == len(each[0]) for each in series for column in each):
        matrices = sum(math.prod(each[0].shape[1:]) > 1 for each in series)
        is_paired = len({len(each) for each in series}) == 1
        is_uniform = all(column.shape == each[0].shape for each in series for column in each)
        if not is_uniform or matrices < (1 if is_paired else 2) or len(series[0][0]) in plain_lengths:
            return {}
    numbers = sorted({number for each in stems.values() if len(each) > 1 for number in each})
    return {f"number {n}": {stem: each[n] for stem, each in stems.items() if n in each} for n in numbers}


def _by_group(columns: dict[str, Column], actions: list[str | int]) -> Groups:
    """The groups that each have an action. A few of equal length, such as `left` and `right`, are taken for arms."""
    found = _actions_by_group(columns, actions)
    are_splits = all(group.rpartition("/")[2] in names.SPLITS for group in found)
    are_numbered = all(names.split_number(group)[1] is not None for group in found)
    differ = len({len(columns[name]) for name in found.values()}) > 1
    if len(found) < 2 or not (are_splits or are_numbered or differ or len(found) > 3):
        return {}
    groups: Groups = {group: {} for group in sorted(found, key=names.natural_order)}
    for name in columns:
        owners = (name[:index] for index, character in enumerate(name) if character == "/")
        if owner := next((each for each in owners if each in groups), None):
            groups[owner][name.removeprefix(f"{owner}/")] = name
    return groups


def _actions_by_group(columns: dict[str, Column], actions: list[str | int]) -> dict[str, str]:
    """The action column of each outermost group that has one. Empty if there is an action outside all groups."""
    if names.actions_among(columns):
        return {}
    found = {}
    for name in columns:
        *groups, _ = parts = name.split("/")
        for depth, part in enumerate(parts[1:], 1):
            if part in actions or names.matching([part], names.ACTIONS[:2]):
                if not names.matching(groups[depth - 1 : depth], names.OBSERVATIONS[:1]):
                    found["/".join(groups[:depth])] = name
                break
    return {group: name for group, name in found.items() if group.rpartition("/")[0] not in found}


def unnest(table: Table) -> tuple[Table, str]:
    """If the steps are in one group, as in `{"env": ..., "episodes": [...]}`, remove and return its prefix."""
    if UNNAMED_COLUMN in table.columns:
        return _by_position(table), ""
    if table.actions or len(groups := _actions_by_group(table.columns, [])) != 1:
        return table, ""
    prefix = f"{next(iter(groups))}/"
    inside = {name.removeprefix(prefix): each for name, each in table.columns.items() if name.startswith(prefix)}
    outside = {name: each for name, each in table.columns.items() if not name.startswith(prefix)}
    columns = inside | {name: each for name, each in outside.items() if name not in inside}
    value_names = {name.removeprefix(prefix): each for name, each in table.value_names.items()}
    scalars = {name.removeprefix(prefix): each for name, each in table.scalars.items()}
    return replace(table, columns=columns, value_names=value_names, scalars=scalars), prefix


def _by_position(table: Table) -> Table:
    """Split an unnamed array into columns along its last axis. If it has three axes, the first counts episodes."""
    values = table.columns[UNNAMED_COLUMN].read()
    is_ragged = values.ndim == 1 and values.dtype == object and array(values[0]).ndim > 0
    shape = (len(values), *array(values[0]).shape) if is_ragged else values.shape
    if len(shape) == 1:
        return replace(table, columns={"0": Column.of(values)})

    def pick(position: int) -> np.ndarray:
        if not is_ragged:
            return values[..., position]
        return cells.objects([array(entry)[..., position][()] for entry in values])

    outer = values.shape if is_ragged else shape[:-1]
    columns = {str(position): Column(outer, values.dtype, partial(pick, position)) for position in range(shape[-1])}
    return replace(table, columns=columns, layout="episodes" if len(shape) > 2 else None)
