"""Reads one table into `Steps`: an array for each role, such as "observations" or "rewards"."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from workbench.data.building.roles import VECTORS, Arrays
from workbench.data.categories import as_text, decode
from workbench.data.images import Images, count_frames
from workbench.data.parts import Part, Parts, columns_of, has_keys, image_parts, value_names
from workbench.readers import metadata, names, signals
from workbench.readers.arrays import ArrayReader
from workbench.readers.categories import blank_labels, encode_columns, encode_values, holds_words
from workbench.readers.clocks import steady_rate
from workbench.readers.columns import ColumnFinder, Roles, assign_roles
from workbench.readers.episode_ids import with_id_column
from workbench.readers.formats import drq, imitation, ogbench, rlds, rllib, sb3
from workbench.readers.images import read_images
from workbench.readers.layouts import flat, groups, nested
from workbench.readers.limits import require_memory, size_of
from workbench.readers.options import Options
from workbench.readers.picking import Columns, as_list, named_images, named_parts, parts_from_columns
from workbench.readers.splits import mark_splits
from workbench.readers.table import NoSteps, Table

Shapes = Mapping[str, tuple[int, ...]]  # the shape of one row of each column


@dataclass
class Steps:
    """The contents of one file or group. They aren't cut into episodes yet, since one may continue in the next file."""

    arrays: Arrays
    roles: Roles  # the columns that the arrays came from
    shapes: Shapes  # of the observation's columns, without its images
    parts: dict[str, Part]
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    header: Table  # the table's metadata, without its columns
    bad_rows: int
    first_fault: str
    kinds: Mapping[str, str]  # the dtype kind that each column of the observation had in the source
    images: dict[str, Images]  # by part, with a frame for each row of the observations
    name: str = ""  # its file or group, if the source has several
    split: str = ""  # the split that the source puts it in

    def __len__(self) -> int:
        return len(self.arrays["actions"])


def read_steps(table: Table, options: Options) -> Steps:
    if not table.columns:
        raise NoSteps("There are no steps: expected named columns, such as `obs` and `action`, with one row per step.")
    if options.env_lacks_images:
        table = replace(table, cameras=[])
    if options.tasks is False:
        table = replace(table, roles={role: name for role, name in table.roles.items() if role != "tasks"})
    if "tasks" in table.roles or options.task_key is not None:
        options = options.without_task_part()
    if table.clocks or options.time is not None:
        options = _with_values_as_columns(table, options)
        table, options = signals.align(table, options)
    table, prefix = groups.unnest(table)
    table = metadata.declare(rllib.declare(sb3.declare(imitation.declare(table), options.layout)))
    options = _with_values_as_columns(table, options)
    finder = ColumnFinder(table, prefix)
    given = {"actions": finder.actions(options.actions)}
    asked = [] if options.observations is None else finder.observed_groups(options.observations)
    if options.observations is not None:
        given["observations"] = finder.observations(options.observations)
    if options.rewards is not None:
        given["rewards"] = finder.chosen("rewards", options.rewards)
    if options.episodes is not None:
        given["episode_ids"] = finder.chosen("episodes", options.episodes)
    if options.task_key is not None:
        given["tasks"] = finder.chosen("tasks", options.task_key)[:1]
    require_memory(size_of((action_columns := table.columns[given["actions"][0]]).shape, action_columns.dtype))
    layout_column = _observation_for_layout(table, given)
    table = _to_one_row_per_step(table, given["actions"][0], layout_column, options)

    notices: list[str] = []
    labelled = [name for name in [*finder.existing(options.category_keys), *table.categories] if name in table.columns]
    labelled = [name for name in labelled if table.columns[name].is_scalar]
    roles, unused_images = assign_roles(table, given, asked, labelled, notices)
    table = with_id_column(table, roles, options)
    layout = [given["actions"], layout_column, options.layout, options.time]
    frames, missing_frames = read_images(table, roles.pop("images"), layout, options)
    numbers = roles | {"observations": [name for name in roles["observations"] if name not in frames]}
    used = [table.columns[name] for group in numbers.values() for name in group]
    require_memory(sum(math.prod(column.shape) * max(4, column.dtype.itemsize) for column in used))
    kinds = {name: table.columns[name].dtype.kind for name in numbers["observations"]}
    if options.observations is not None:
        labelled += [name for name in numbers["observations"] if holds_words(table.columns[name])]
    table, categories = encode_columns(table, numbers["observations"], numbers.get("next_observations", []), labelled)
    reader = ArrayReader(table)
    for bad, fault in [*missing_frames, *blank_labels(table, categories)]:
        reader.mark_bad(bad, fault)
    arrays = reader.read(numbers, count_frames(frames, None) if frames else 0)
    roles = {role: group for role, group in roles.items() if role in arrays}
    if "tasks" in arrays:
        arrays["tasks"] = _task_texts(arrays["tasks"], categories.get(roles["tasks"][0]), table)

    shapes = reader.shapes["observations"]
    parts = _parts(roles["observations"], shapes, frames, categories, table)
    images = dict(
        zip(image_parts(parts), (frames[name] for name in roles["observations"] if name in frames), strict=True)
    )
    declared = metadata.declared_names(table, shapes)
    defaults = value_names(parts) if has_keys(parts) else metadata.default_names(shapes)
    if isinstance(wanted := options.observations, Mapping):
        picked, parts, images = _pick_named_parts(wanted, finder, shapes, parts, frames)
        arrays |= {role: arrays[role].take(picked, axis=1) for role in VECTORS if role in arrays}
        declared, defaults = [declared[index] for index in picked], value_names(parts)
    observation_names = metadata.merge_names(declared, defaults)
    if others := [item for item in options.category_keys if not {*finder.existing(item)} & categories.keys()]:
        vectors = [role for role in VECTORS if role in arrays]  # these name parts, or values inside a vector
        encoded, parts = encode_values(others, parts, observation_names, [arrays[role] for role in vectors])
        arrays |= zip(vectors, encoded, strict=True)
    notices += _flattened_notices(reader.shapes["actions"])
    mentioned = {*unused_images, *(name for group in roles.values() for name in group)}
    left_out = [name for name in (*table.columns, *table.left_out) if name not in mentioned]
    header = replace(
        table, columns={}, marks={}, final_rows=None, notices=[*notices, *table.notices], left_out=left_out
    )
    header.clock_rates = table.clock_rates or [_clock_rate(table, roles, arrays)]
    header.files_version, header.is_self_contained = (
        Table.files_version,
        Table.is_self_contained,
    )  # lets the columns be freed
    action_shapes = reader.shapes["actions"]
    action_names = metadata.merge_names(
        metadata.declared_names(table, action_shapes), metadata.default_names(action_shapes)
    )
    return Steps(
        arrays,
        roles,
        shapes,
        parts,
        observation_names,
        action_names,
        header,
        reader.bad_rows,
        reader.first_fault,
        kinds,
        images,
    )


def _clock_rate(table: Table, roles: Roles, arrays: Arrays) -> float | None:
    if table.fps is not None or not (clocks := names.matching(table.columns, names.CLOCKS)):
        return None
    name, column = clocks[0], table.columns[clocks[0]]
    if roles.get("steps") == [name]:  # it has been read already
        return steady_rate(name, arrays["steps"])
    return steady_rate(name, column.read()) if column.is_scalar and column.is_numeric else None


def _task_texts(values: np.ndarray, category: Part | None, table: Table) -> np.ndarray:
    """Each step's task, as an object array. `category` is the column's part, if the column is observed too."""
    distinct, inverse = np.unique(values, return_inverse=True)
    labels = (decode(distinct, category) if category else distinct).tolist()
    return np.array([table.task_texts.get(label) or as_text(label) for label in labels], object)[inverse]


def _flattened_notices(shapes: Shapes) -> list[str]:
    """A notice for each action column whose rows are matrices."""
    matrices = {name: shape for name, shape in shapes.items() if sum(side > 1 for side in shape) > 1}
    return [
        f"Each row of {name} is {' x '.join(map(str, shape))}, and was flattened to one action of {math.prod(shape)} "
        f"values. If it is [horizon, action], save only each sample's first action, and train with "
        f'"model.chunk={shape[0]}".'
        for name, shape in matrices.items()
    ]


def _parts(
    observed: list[str], shapes: Shapes, frames: Mapping[str, Images], categories: Parts, table: Table
) -> dict[str, Part]:
    """The parts of the observation. Each `observed` column is either in `frames` or in `shapes`."""
    declared = dict(table.parts)
    for name, category in categories.items():
        (plain,) = parts_from_columns({name: ()}, table.parts).values()
        declared[name] = plain if plain.kind == "category" else replace(category, is_key=plain.is_key)
    for name, each in frames.items():
        (plain,) = parts_from_columns({name: each.shape[1:]}, table.parts).values()
        declared[name] = each.part(plain.is_key)
    return parts_from_columns({name: shapes.get(name, ()) for name in observed}, declared)


def _pick_named_parts(
    wanted: Mapping[str, Columns], finder: ColumnFinder, shapes: Shapes, parts: Parts, frames: Mapping[str, Images]
) -> tuple[list[int], dict[str, Part], dict[str, Images]]:
    """Apply `observations={name: column}`. Return the indices into the flat vector, the parts, and the images."""
    places = columns_of({name: Part(shape) for name, shape in shapes.items()})

    def find_places(item: str | int) -> list[int]:
        return [place for name in finder.observations(item) for place in places.get(name, ())]

    def find_images(item: str | int) -> list[str]:
        return [] if find_places(item) else [name for name in finder.observations(item) if name in frames]

    images = {name: frames[column] for name, column in named_images(wanted, finder.table.columns, find_images).items()}
    picked, named = named_parts(wanted, finder.table.columns, find_places, parts)
    named |= {name: each.part(is_key=True) for name, each in images.items()}
    return picked, {name: named[name] for name in map(str, wanted) if name in named}, images


def _observation_for_layout(table: Table, given: Roles) -> str | None:
    """The observation column from which the layout is inferred: the one with most axes, preferably not an image."""
    others = [name for name in table.columns if name not in given["actions"] and not names.is_bookkeeping(name)]
    named = given.get("observations") or table.observations or names.matching(others, names.OBSERVATIONS) or others
    return max(named, key=lambda name: (not table.columns[name].is_image, len(table.columns[name].shape)), default=None)


def _to_one_row_per_step(table: Table, action: str, observation: str | None, options: Options) -> Table:
    unrolled = nested.unroll(table, action, observation, options.layout)
    if unrolled.columns is table.columns:
        unrolled = flat.mark_episodes(unrolled, action)
    unrolled = flat.drop_padding(unrolled, action, observation)
    unrolled = mark_splits(unrolled, len(unrolled.columns[action]))
    return rlds.declare(ogbench.declare(drq.declare(unrolled)), action)


def _with_values_as_columns(table: Table, options: Options) -> Options:
    """Let `observations=` and `actions=` pick single values by the file's names for them, such as "elbow.pos"."""
    if not table.value_names:
        return options
    action_columns = table.actions or names.actions_among(table.columns)
    observed = [name for name in table.columns if name not in action_columns and not names.is_next(name)]

    def resolve(wanted: Columns, columns: list[str]) -> Columns:
        return [metadata.select_value(table, x, columns) if isinstance(x, str) else x for x in as_list(wanted)]

    observations = options.observations
    if isinstance(observations, Mapping):
        observations = {name: resolve(wanted, observed) for name, wanted in observations.items()}
    elif observations is not None:
        observations = resolve(observations, observed)
    actions = None if options.actions is None else resolve(options.actions, action_columns)
    return replace(options, observations=observations, actions=actions)
