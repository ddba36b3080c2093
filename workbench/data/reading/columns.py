"""From named columns to roles: which are the observation, the action, the reward and the marks of episodes."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.data.arrays import listed, rows
from workbench.data.envs.source import EnvSource
from workbench.data.episodes import Episodes
from workbench.data.parts import Part, columns_of, has_keys, value_names
from workbench.data.reading import cells, names
from workbench.data.reading.assembly import VECTORS, assemble, convert
from workbench.data.reading.picking import Columns, Observed, as_list, named_parts, parts_from_columns, unsliced
from workbench.data.reading.table import Column, Table, require_memory, unroll


def interpret(
    table: Table,
    *,
    env: EnvSource | None,
    observations: Observed | None,
    actions: Columns | None,
    action_kind: str | None,
) -> Episodes:
    if not table.columns:
        raise ValueError("There are no steps: expected named columns, such as `obs` and `action`, with a row a step.")
    notices: list[str] = []
    columns = table.columns if actions is not None else _action_group(table.columns)
    acted = _chosen("actions", actions, columns) if actions is not None else names.matching(columns, names.ACTIONS)
    if not acted:
        example = "actions=[2, 3]" if all(name.isdigit() for name in columns) else "actions=[...]"
        raise ValueError(
            f"Can't tell which column is the action. The columns are: {listed(columns, 40)}. Pass their "
            f"names or positions, as {example}, and as observations=[...] unless that is all the rest."
        )
    if not len(columns[acted[0]]):
        raise ValueError("There are no steps: the table has no rows.")
    if (steps := unroll(columns, acted[0])) is not columns:
        notices.append(f"Each of the {len(columns[acted[0]]):,} entries was taken as a run of consecutive steps.")
    table = replace(table, columns=steps)
    roles = _roles(table, acted, _observed(table, observations), notices)
    used = [steps[name] for group in roles.values() for name in group]
    require_memory(sum(math.prod(column.shape) * max(4, column.dtype.itemsize) for column in used))

    arrays, shapes = {}, {}
    for role, group in roles.items():
        read = {name: _read(table, name, role) for name in group}
        arrays[role], shapes[role] = _side_by_side(read), {name: array.shape[1:] for name, array in read.items()}
    parts = parts_from_columns(shapes["observations"], table.parts)
    observation_names = value_names(parts) if has_keys(parts) else _value_names(shapes["observations"])
    if isinstance(observations, Mapping):
        places, parts = _named_parts(table, observations, shapes["observations"], parts)
        arrays |= {role: arrays[role].take(places, axis=1) for role in VECTORS if role in arrays}
        observation_names = value_names(parts)
    data = assemble(
        arrays,
        env=env,
        action_kind=action_kind,
        named_env=table.env,
        named_kind=table.action_kind,
        named_choices=table.choices if actions is None else (),
        parts=parts,
        locate=table.locate,
    )
    action_names = _value_names(shapes["actions"])
    return replace(
        data,
        sources="; ".join(listed(group, 4) + f" as {role}" * (group != [role]) for role, group in roles.items()),
        observation_names=observation_names,
        action_names=action_names if len(action_names) == data.action_dim else (),  # else they were one-hot
        splits=table.splits,
        notices=(*notices, *data.notices),
    )


def _value_names(shapes: Mapping[str, tuple[int, ...]]) -> tuple[str, ...]:
    return value_names({name: Part(shape) for name, shape in shapes.items()})


def _observed(table: Table, wanted: Observed | None) -> list[str] | None:
    """The columns that the user, or else the format, takes for the observation."""
    if wanted is None:
        return list(table.parts) or None
    if isinstance(wanted, Mapping):
        wanted = [unsliced(item, table.columns)[0] for items in wanted.values() for item in as_list(items)]
    found = []
    for item in as_list(wanted):
        declared = [name for name in table.parts if f"/{item}/" in f"/{name}/" and isinstance(item, str)]
        exact = [name for name in declared if name.partition("/")[2] == item]
        found += exact or declared or _chosen("observations", item, table.columns)
    return list(dict.fromkeys(found))


def _named_parts(
    table: Table, wanted: Mapping[str, Columns], shapes: Mapping[str, tuple[int, ...]], parts: dict[str, Part]
) -> tuple[list[int], dict[str, Part]]:
    places = columns_of({name: Part(shape) for name, shape in shapes.items()})

    def find(item: str | int) -> list[int]:
        return [place for name in _observed(table, item) or () for place in places.get(name, ())]

    return named_parts(wanted, table.columns, find, parts)


def _action_group(columns: dict[str, Column]) -> dict[str, Column]:
    """Where the steps are nested, as in `{"env": ..., "episodes": [...]}`, the columns beside the action."""
    paths = [name.rpartition("/") for name in columns]
    groups = {f"{group}/" for group, _, leaf in paths if names.matching([leaf], names.ACTIONS[:2])}
    if len(groups) != 1 or names.matching(columns, names.ACTIONS):
        return columns
    group = groups.pop()
    return {name.removeprefix(group): column for name, column in columns.items() if name.startswith(group)}


def _chosen(argument: str, wanted: Columns, columns: dict[str, Column]) -> list[str]:
    """The columns that the user means by these positions, names, groups (`obs`) or members of one (`eef_pos`)."""
    found: list[str] = []
    for item in as_list(wanted):
        if isinstance(item, int | np.integer):
            matches = [list(columns)[item]] if -len(columns) <= int(item) < len(columns) else []
        else:
            exact = [name for name in columns if name == item]
            loose = [name for name in columns if name.casefold() == str(item).strip().casefold()]
            group = [name for name in columns if name.startswith((f"{item}/", f"{item}."))]
            member = [name for name in columns if name.endswith(f"/{item}") and not names.is_next(name)]
            matches = exact or loose or group or names.matching(member, names.OBSERVATIONS) or member
        if not matches:
            raise ValueError(f"{argument}: there is no column {item!r}. The columns are: {listed(columns, 40)}.")
        found += matches
    return list(dict.fromkeys(found))


def _roles(table: Table, acted: list[str], observed: list[str] | None, notices: list[str]) -> dict[str, list[str]]:
    columns = table.columns
    if both := set(acted) & set(observed or ()):
        raise ValueError(f"{listed(sorted(both))} can't be in both the observation and the action.")
    taken = {*acted, *(observed or ()), *table.parts, *table.roles.values()}
    free = [name for name in columns if name not in taken]
    roles = {"actions": acted} | {role: [name] for role, name in table.roles.items()}
    for role, patterns in names.ONE_VALUE_A_STEP.items():
        if role in roles:
            continue
        if role in names.SHORTHAND and names.matching(acted, names.ACTIONS[-1:]):
            patterns = [*patterns, f"{names.SHORTHAND[role]}(_t)?"]
        found = names.matching(free, patterns)[:1]
        if found and role in ("steps", "env_ids") and (columns[found[0]].is_image or _is_text(columns[found[0]])):
            continue  # a video's `frame`, a `time` that is a date, an `env_id` that is a name
        if found:
            roles[role] = found
            free.remove(found[0])
    present = [name for name in free if not names.is_next(name)]
    visible = [name for name in present if not columns[name].is_image]
    others = [name for name in visible if not names.is_bookkeeping(name)]
    images = [name for name in (present if observed is None else observed) if _is_image(table, name)]
    if images:
        notices.append(f"Left out images, which aren't supported: {listed(images)}.")

    if observed is None:
        named = names.matching([name for name in visible if not names.is_outcome(name)], names.OBSERVATIONS)
        candidates = named or [name for name in others if not names.is_outcome(name)]
        observed = [name for name in candidates if not _is_text(columns[name])] or named
        if observed and not named:
            notices.append(f"No column is named as the observation, so it is: {listed(observed)}.")
        if unused := [name for name in dict.fromkeys([*named, *others]) if name not in observed]:
            notices.append(f"Left out {listed(unused)}. To choose, pass observations=[...] and actions=[...].")
    if not (observed := [name for name in observed if name not in images]):
        reason = f"{listed(images)}: images aren't supported, and there is no other" if images else "There is no"
        raise ValueError(f"{reason} observation. The columns are: {listed(columns, 40)}. Pass observations=[...].")
    twins = {names.quantity(name): name for name in free if names.is_next(name) and not columns[name].is_image}
    if all(names.quantity(name) in twins for name in observed):
        roles["next_observations"] = [twins[names.quantity(name)] for name in observed]
    return {"observations": observed} | roles


def _is_image(table: Table, name: str) -> bool:
    return table.parts[name].kind == "image" if name in table.parts else table.columns[name].is_image


def _is_text(column: Column) -> bool:
    return column.dtype.kind not in "biuf" and cells.is_text(column.read())


def _read(table: Table, name: str, role: str) -> np.ndarray:
    values, label = table.columns[name].read(), f'column "{name}"'
    if role in ("actions", "episode_ids") and cells.is_text(values):
        return cells.labels(label, values, table.locate)
    return convert(role, label, cells.numbers(label, values, table.locate, table.decimal_comma), table.locate)


def _side_by_side(parts: dict[str, np.ndarray]) -> np.ndarray:
    arrays = [rows(part) for part in parts.values()]
    if len({len(array) for array in arrays}) > 1:
        lengths = listed(f"{name} has {len(part)}" for name, part in parts.items())
        raise ValueError(f"The columns differ in length: {lengths}.")
    if len(arrays) == 1:
        return arrays[0]
    joined = np.empty((len(arrays[0]), sum(array.shape[1] for array in arrays)), np.result_type(*arrays))
    for start in range(0, len(joined), block := 4096):  # in blocks that stay in the cache: several times quicker
        np.concatenate([array[start : start + block] for array in arrays], axis=1, out=joined[start : start + block])
    return joined
