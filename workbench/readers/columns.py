"""Gives each column its role: observation, action, reward, or a mark of episodes."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from workbench.config.mistakes import did_you_mean
from workbench.data.arrays import listed
from workbench.readers import cells, names
from workbench.readers.images import cameras_among, holds_pixels, looks_like_image, robot_cameras
from workbench.readers.picking import Columns, Observed, as_list, parse_slice
from workbench.readers.table import Column, NoSteps, Table

Roles = dict[str, list[str]]  # the columns of each role


@dataclass(frozen=True)
class ColumnFinder:
    """Finds the columns that the user's options name. Positions count the columns in the file's own order."""

    table: Table
    prefix: str = ""  # the group that held the steps; the user may include it in a name

    def chosen(self, argument: str, wanted: Columns) -> list[str]:
        """The columns for these positions, names, groups (`obs`) or members of a group (`eef_pos`)."""
        columns = self.table.columns
        found: list[str] = []
        for item in as_list(wanted):
            if isinstance(item, int | np.integer):
                order = self.table.positions or list(columns)
                matches = [order[item]] if -len(order) <= int(item) < len(order) else []
            elif item in self.table.aliases:
                matches = self.table.aliases[item]
            else:
                matches = _columns_named(str(item), columns) or _columns_named(
                    str(item).removeprefix(self.prefix), columns
                )
            if not matches:
                refusal = NoSteps if argument == "actions" else ValueError
                hint = f"{did_you_mean(item, columns)} The columns are: {listed(columns, 40)}."
                raise refusal(f"{argument}: there is no column {item!r}.{hint}")
            found += matches
        return list(dict.fromkeys(found))

    def existing(self, wanted: Columns) -> list[str]:
        """Like `chosen`, but items that name no column are passed over."""
        found = []
        for item in as_list(wanted):
            with suppress(ValueError):
                found += self.chosen("", item)
        return found

    def actions(self, wanted: Columns | None) -> list[str]:
        columns = self.table.columns
        found = self.chosen("actions", wanted) if wanted is not None else self.table.actions
        if not (found := found or names.actions_among(columns)):
            shapes = (name if each.is_scalar else f"{name} {list(each.shape)}" for name, each in columns.items())
            example = "actions=[1]" if "0" in columns else "actions=[...]"
            raise NoSteps(
                f"Can't tell which column is the action. The columns are: {listed(shapes, 40)}. Pass their "
                f"names or positions, as {example}, and as observations=[...] unless that is all the rest."
            )
        if not len(columns[found[0]]):
            raise NoSteps("There are no steps: the table has no rows.")
        return found

    def observations(self, wanted: Observed) -> list[str]:
        return list(dict.fromkeys(name for group in self.observed_groups(wanted) for name in group))

    def observed_groups(self, wanted: Observed) -> list[list[str]]:
        """For each item of `observations=`, the columns that it stands for."""
        if isinstance(wanted, Mapping):
            wanted = [parse_slice(item, self.table.columns)[0] for items in wanted.values() for item in as_list(items)]
        found = []
        for item in as_list(wanted):
            path = re.sub(r"\.|/_index_", "/", str(item))  # as Minari's storages spell a part's column
            declared = [name for name in self.table.parts if f"/{item}/" in f"/{name}/" or f"/{path}/" in f"/{name}/"]
            declared = declared if isinstance(item, str) else []
            exact = [name for name in declared if name.partition("/")[2] == item]
            found.append(exact or declared or self.chosen("observations", item))
        return found


def _columns_named(item: str, columns: Mapping[str, Column]) -> list[str]:
    exact = [name for name in columns if name == item]
    loose = [name for name in columns if name.casefold() == item.strip().casefold()]
    group = [name for name in columns if name.startswith((f"{item}/", f"{item}."))]
    member = [name for name in columns if name.endswith(f"/{item}") and not names.is_next(name)]
    return exact or loose or group or names.matching(member, names.OBSERVATIONS) or member


def default_observation(table: Table, among: list[str]) -> list[str]:
    """The columns that `assign_roles` would observe, for a table whose columns don't have the same rows yet."""
    among = [name for name in among if not names.is_next(name)]
    images = [name for name in among if looks_like_image(table, name)]
    visible = [name for name in among if name not in images and not names.role(name.rpartition("/")[2])]
    declared = [name for name in visible if name in (table.parts or table.observations)]
    return declared or _guess_observation(table, visible, 0, [], []) or cameras_among(images)


def assign_roles(
    table: Table, given: Roles, asked: list[list[str]], categories: list[str], notices: list[str]
) -> tuple[Roles, list[str]]:
    """Complete the roles that the user has `given`. Return the columns of each role, and the unused images.

    `asked` has the columns of each item of `observations=`. The role "images" lists the observation's image columns.
    If the user named no observation, the `categories` are observed beside the columns that the reader chooses.
    """
    columns, action_columns = table.columns, given["actions"]
    if both := set(action_columns) & set(given.get("observations", ())):
        raise ValueError(f"{listed(sorted(both))} can't be in both the observation and the action.")
    if missing := [name for group in given.values() for name in group if name not in columns]:
        raise ValueError(
            f"{listed(missing)} must have a row for each step, as {action_columns[0]} has. Pick other columns."
        )
    roles = {role: [name] for role, name in table.roles.items() if name in columns} | given
    declared = [name for name in table.parts or table.observations if name not in action_columns]
    taken = {*declared, *categories, *(name for group in roles.values() for name in group)}
    roles |= _scalar_roles(table, roles, [name for name in columns if name not in taken])
    taken.update(name for group in roles.values() for name in group)
    unassigned = [name for name in columns if name not in taken]
    present = [name for name in unassigned if not names.is_next(name)]

    candidates = given.get("observations", [*declared, *present])
    extra = [] if "observations" in given else [name for name in categories if name not in action_columns]
    images = list(
        dict.fromkeys(name for name in candidates if name not in categories and looks_like_image(table, name))
    )
    used = _named_images(table, asked, images)
    if "observations" in given:
        in_image_groups = {
            name for group in asked if set(group) & set(used) for name in group
        }  # such as an image's path
        observed = [name for name in candidates if name in used or name not in (*images, *in_image_groups)]
    elif declared:
        observed = [name for name in declared if name not in images and not _is_text(columns[name])]
    else:
        visible = [name for name in columns if (name in present and name not in images) or name in extra]
        observed = _guess_observation(table, visible, len(columns[action_columns[0]]), extra, notices)
    if added := [name for name in extra if name not in observed]:
        observed = [*observed, *added]
    camera_notices: list[str] = []
    if table.cameras and "observations" not in given:
        used = robot_cameras(table, observed, camera_notices)
        observed = [*observed, *used]
    if not observed and "observations" not in given:
        cameras = cameras_among([name for name in images if name in declared or not declared])
        observed = used = names.matching(cameras, names.OBSERVATIONS) or cameras
    if not observed:
        refusal = ValueError if images else NoSteps
        raise refusal(f"There is no observation. The columns are: {listed(columns, 40)}. Pass observations=[...].")
    if left_out := [name for name in images if name not in used]:
        notices.append(f"Left out the images {listed(left_out, 40)}. To use one, name it in observations=[...].")
    notices += camera_notices
    image_columns = [name for name in used if holds_pixels(table, name)]
    vectors = [name for name in observed if name not in image_columns]
    next_columns = {
        names.base_name(name): name for name in unassigned if names.is_next(name) and not columns[name].is_image
    }
    if vectors and all(names.base_name(name) in next_columns for name in vectors):
        roles["next_observations"] = [next_columns[names.base_name(name)] for name in vectors]
    roles.pop("observations", None)
    return {"observations": observed} | roles | {"images": image_columns}, left_out


def _named_images(table: Table, asked: list[list[str]], images: list[str]) -> list[str]:
    """The images that the user named, either one by one or as a group that holds no vectors."""
    named = []
    for group in asked:
        if all(name in images or (len(group) > 1 and _is_text(table.columns[name])) for name in group):
            named += [name for name in (group if len(group) == 1 else cameras_among(group)) if name in images]
    return list(dict.fromkeys(named))


def _scalar_roles(table: Table, known: Roles, unassigned: list[str]) -> Roles:
    """Find the reward, the flags, the ids and the step counter by their names."""
    columns, action_columns, roles = table.columns, known["actions"], {}
    for role, patterns in names.SCALAR_ROLES.items():
        if role in names.SHORTHAND and names.matching(action_columns, names.ACTIONS[-1:]):
            patterns = [*patterns, f"{names.SHORTHAND[role]}(_t)?"]
        found = (
            [] if role in known else _best_matches(unassigned, patterns, columns, len(columns[action_columns[0]]))[:1]
        )
        if found and role in ("steps", "env_ids") and (columns[found[0]].is_image or _is_text(columns[found[0]])):
            continue  # a video's `frame`, a `time` that is a date, an `env_id` that is a name
        if found:
            roles[role] = found
            unassigned.remove(found[0])
    return roles


def _best_matches(among: list[str], patterns: list[str], columns: Mapping[str, Column], steps: int) -> list[str]:
    """The names that match. A column with one row per step, such as `state`, wins over one such as `obs_mean`."""
    long = (name for name in among if len(columns[name]) >= steps)
    return names.matching(long, patterns) or names.matching(among, patterns)


def _guess_observation(
    table: Table, visible: list[str], steps: int, labelled: list[str], notices: list[str]
) -> list[str]:
    """Guess the observation's columns from their names."""
    possible = [name for name in visible if not names.is_outcome(name)]
    named = _best_matches(possible, names.OBSERVATIONS, table.columns, steps)
    if _is_scalar_s(table, named):
        named = []
    # An episode's length would leak the future. But in a plain table, `length` may be that of a pole.
    lengths = names.matching(possible, names.LENGTHS)
    lengths = [name for name in lengths if len(table.columns[name]) < steps or "episode_starts" in table.columns]
    candidates = named or [name for name in possible if not names.is_bookkeeping(name) and name not in lengths]
    observed = [name for name in candidates if name in labelled or not _is_text(table.columns[name])]
    if not named and all(len(table.columns[name]) < steps for name in observed):
        return []
    if not named and observed != names.matching(observed, names.OBSERVATIONS):
        notices.append(f"No column is named as the observation, so it is: {listed(observed, 40)}.")
    return observed or named


def _is_scalar_s(table: Table, found: list[str]) -> bool:
    """Whether `s` may be one value among others, such as a distance. A vector `s`, or one with an `s'`, is a state."""
    if not found or names.matching(found, names.OBSERVATIONS[:-1]):
        return False
    later = {names.base_name(name) for name in table.columns if names.is_next(name)}
    return all(table.columns[name].is_scalar and names.base_name(name) not in later for name in found)


def _is_text(column: Column) -> bool:
    return not column.is_numeric and cells.is_text(column.read())


def left_out_notice(unused: Iterable[str]) -> str:
    """A notice that lists the unused columns, or only their patterns if there are very many."""
    if len(every := list(unused)) > 40:
        every = list(dict.fromkeys(re.sub(r"\d+|(?<=/).+", "*", name) for name in every))
    notice = f"Left out {listed(every, 80)}. To choose, pass observations=[...] and actions=[...]."
    if tasks := names.matching(every, ["task(_name)?|(language_)?instruction"]):
        notice += f" If {tasks[0]} says what each episode was to do, pass tasks={tasks[0]!r}."
    return notice
