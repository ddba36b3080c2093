"""Matches what a policy is given to the observation that it was trained on, by name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data.arrays import listed
from workbench.data.categories import encode, recode
from workbench.data.episodes import Episodes
from workbench.data.images import Images
from workbench.data.parts import (
    TASK,
    UNNAMED,
    Parts,
    check_categories,
    columns_of,
    has_keys,
    image_parts,
    in_words,
    leaves,
    separate,
    task_names,
    width,
)
from workbench.data.tasks import step_tasks, without_tasks
from workbench.models.signature import Signature

POSITION = re.compile(r"(.*\[\d+\]|(obs\w*|state)[_./]?\d+|\d+)")  # a name such as obs[2], which only gives a position
GROUP = re.compile(r"^obs(ervations?)?[./]")


def read_observation(observation: Any, signature: Signature, task: Any = None) -> tuple[np.ndarray, list[np.ndarray]]:
    """The flat vector, [obs_dim] or [batch, obs_dim], and each camera's frames, [batch, height, width, channels]."""
    if task is None and not signature.tasks:
        return _read_parts(observation, signature)
    if not signature.tasks:
        raise ValueError("The policy's data had one task, or none, so the policy takes no task. Leave out task=.")
    if isinstance(observation, Mapping) and TASK in observation:
        task = observation[TASK] if task is None else task
        observation = {key: value for key, value in observation.items() if key != TASK}
    if task is None:
        if isinstance(observation, Mapping) or _lacks_last_value(observation, signature):
            raise ValueError(
                f"The policy knows the tasks {listed(map(repr, signature.tasks), 12)}. Say which one to do, as in "
                f'act(observation, task={signature.tasks[0]!r}), or under the key "task" of a dict.'
            )
        return _read_parts(observation, signature)
    values, frames = _read_parts(observation, signature.without_task())
    codes = encode(TASK, task, signature.parts[TASK])
    if codes.size != 1 and codes.shape != values.shape[:-1]:
        raise ValueError(f"Expected one task, or one for each observation, got {codes.size} tasks.")
    return np.concatenate([values, np.resize(codes, (*values.shape[:-1], 1))], axis=-1), frames


def _lacks_last_value(observation: Any, signature: Signature) -> bool:
    return np.array(observation, object).shape[-1:] == (signature.obs_dim - 1,) and not (
        isinstance(observation, list) and observation and isinstance(observation[0], Mapping)
    )


def _read_parts(observation: Any, signature: Signature) -> tuple[np.ndarray, list[np.ndarray]]:
    parts = signature.parts
    if hasattr(observation, "iloc"):
        observation = _encode_row(_from_pandas(observation, signature.observation_names), parts, has_codes=False)
    elif isinstance(observation, Mapping):
        observation, parts = _from_dict(observation, signature)
        if labelled := {name: part for name, part in parts.items() if part.has_text and name in observation}:
            observation = {
                **observation,
                **{name: encode(name, observation[name], labelled[name]) for name in labelled},
            }
    elif isinstance(observation, list) and observation and isinstance(observation[0], Mapping):
        vectors, images = zip(*(read_observation(each, signature) for each in observation), strict=True)
        return np.stack(vectors), [np.concatenate(camera) for camera in zip(*images, strict=True)]
    else:
        observation = _encode_row(observation, parts, has_codes=True)
    values, frames = separate(observation, parts)
    check_categories(np.atleast_2d(values), parts)
    return values, frames


def _encode_row(observation: Any, parts: Parts, has_codes: bool) -> Any:
    """A flat observation, or a batch of them, with the text of its categories encoded.

    With `has_codes`, a number in such a column is taken as encoded already, as it is in `Episodes.observations`.
    """
    texts = {name: columns.start for name, columns in columns_of(parts).items() if parts[name].has_text}
    if not texts or image_parts(parts):
        return observation
    cells = np.array(observation, object, ndmin=1)
    if cells.shape[-1] != width(parts):
        return observation
    for name, column in texts.items():
        if not has_codes or any(isinstance(cell, str) for cell in cells[..., column].flat):
            cells[..., column] = encode(name, cells[..., column], parts[name])
    return cells


def _from_pandas(table: Any, names: Sequence[str]) -> Any:
    """A row of the user's file also holds the action and the like, so further columns are no mistake."""
    labels = {str(label): label for label in table.keys()}  # noqa: SIM118 (iterating over a Series gives its values)
    missing = [name for name in names if name not in labels]
    if names and not missing and _are_unique(names):
        return table[[labels[name] for name in names]]
    if _are_descriptive(names) and _are_descriptive(list(labels)):
        raise ValueError(f"The observation has no column {listed(missing)}. The policy takes {listed(names)}.")
    return table


def _from_dict(observation: Mapping[str, Any], signature: Signature) -> tuple[Mapping[str, Any], Parts]:
    """The observation with one entry for each part, and those parts. Each is given whole, or as its named values."""
    parts, names = signature.parts, signature.observation_names
    given = _without_groups(leaves(observation), parts, names)
    found, used, missing = {}, set(), []
    for part, columns in columns_of(parts).items():
        own = names[columns.start : columns.stop]
        if part in given and not (part in own and len(own) > 1):
            found[part] = given[part]
            used.add(part)
        elif own and _are_unique(names) and (_are_descriptive(own) or given.keys() & own):
            used.update(own)
            if absent := [name for name in own if name not in given]:
                missing += absent
            else:
                found[part] = _side_by_side({name: given[name] for name in own})
        else:
            missing.append(part)
    unknown = [key for key in given if key not in used]

    if not has_keys(parts) and (missing or unknown):  # the env may know what the data's columns are
        if signature.env and not signature.env.problem() and has_keys(signature.env.facts.parts):
            return observation, signature.parts_in(signature.env)
        is_one_part = len(given) == len(parts) == 1 and not _are_descriptive(names)
        if is_one_part or (signature.sorts_keys and not _are_descriptive(names) and not found.keys() - {"observation"}):
            return observation, parts
        if list(parts) == [UNNAMED] and not _are_descriptive(names):
            raise ValueError(
                f"The policy's data didn't name its values, so the keys {listed(given)} can't be matched to them. "
                "Pass a flat vector in the data's order, or name the env that gives this dict: load_policy(env=...)."
            )
    if signature.env and has_keys(parts) and used <= parts.keys():
        unknown = []  # an env may observe more than the policy uses
    if missing or unknown:
        problems = [f"has no {listed(missing)}"] if missing else []
        problems += [f"has the unknown {'keys' if unknown[1:] else 'key'} {listed(unknown)}"] if unknown else []
        expected = listed([*names, *image_parts(parts)]) if _are_descriptive(names) else in_words(parts)
        raise ValueError(f"The observation {', and '.join(problems)}. The policy takes a dict of {expected}.")
    return found, {name: replace(part, is_key=True) for name, part in parts.items()}


def _without_groups(given: dict[str, Any], parts: Parts, names: Sequence[str]) -> dict[str, Any]:
    """A part is named without the group that it has in the file, as `state` is for LeRobot's `observation.state`."""
    renamed = {}
    for key, value in given.items():
        short = key[group.end() :] if (group := GROUP.match(key)) else key
        is_part = short in parts and short not in given and key not in parts and key not in names
        renamed[short if is_part else key] = value
    return renamed


def _side_by_side(values: Mapping[str, Any]) -> np.ndarray:
    """Numbers as a vector, or batches of numbers as [batch, values]."""
    try:
        return np.stack([np.asarray(value, np.float32) for value in values.values()], axis=-1)
    except (TypeError, ValueError):
        raise ValueError(f"Expected one number for each of {listed(values)}, or equally long lists of them.") from None


def read_vectors(data: Episodes, signature: Signature) -> np.ndarray:
    """The data's observations, with their columns in the policy's order."""
    if signature.tasks:
        return np.column_stack([read_vectors(without_tasks(data), signature.without_task()), _tasks(data, signature)])
    parts, names = signature.parts, signature.observation_names
    theirs = {data.observation_name(index): index for index in range(data.obs_dim)}
    if theirs.keys() >= set(names) and _are_unique(names) and (_are_descriptive(names) or len(data.parts) > 1):
        columns = [theirs[name] for name in names]
    elif has_keys(parts) and has_keys(data.parts) and not (signature.env is None and _both_named(names, theirs)):
        places = columns_of(data.parts)
        columns = [column for name in parts for column in places.get(name, ())]
    elif _both_named(names, theirs) and not (signature.env and signature.env.name == data.env):
        missing = listed(name for name in names if name not in theirs)
        raise ValueError(f"The data has no observation column {missing}. The policy takes {listed(names)}.")
    else:
        columns = list(range(data.obs_dim))
    if len(columns) != signature.obs_dim:
        raise ValueError(f"Expected the observation {in_words(parts)}, and the data has {in_words(data.parts)}.")
    vectors = data.observations if columns == list(range(data.obs_dim)) else data.observations[:, columns]
    by_column = [part for part in data.parts.values() for _ in range(part.size)]
    given = {
        name: by_column[columns[at.start]] if len(at) == 1 else parts[name] for name, at in columns_of(parts).items()
    }
    given = {name: part if part.size == parts[name].size else parts[name] for name, part in given.items()}
    if texts := [name for name, part in given.items() if part.has_text and not parts[name].labels]:
        raise ValueError(f"The policy takes numbers for {listed(texts)}, and the data has text there.")
    return recode(vectors, given, parts)


def _tasks(data: Episodes, signature: Signature) -> np.ndarray:
    """The policy's code for each row's task. The data may have just one of its tasks, and so no column for it."""
    if task_names(data.parts):
        return recode(data.observations[:, -1:], {TASK: data.parts[TASK]}, signature.parts)[:, 0]
    if (texts := step_tasks(data)) is None:
        raise ValueError(
            f"The policy knows several tasks, and the data names none. Use data.with_tasks({signature.tasks[0]!r})."
        )
    return np.resize(encode(TASK, texts, signature.parts[TASK]), len(data.observations))


def read_images(data: Episodes, signature: Signature) -> list[Images]:
    """The data's images, in the policy's order. Where both have only one, its name doesn't matter."""
    parts, theirs = image_parts(signature.parts), data.images
    if len(parts) == len(theirs) == 1:
        theirs = dict(zip(parts, theirs.values(), strict=True))
    if any(name not in theirs or not part.accepts_image(theirs[name].shape[1:]) for name, part in parts.items()):
        raise ValueError(
            f"Expected the images {in_words(parts)}, and the data has {in_words(data.parts)}. "
            "Load it with the images named in observations=."
        )
    return [theirs[name] for name in parts]


def _are_unique(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names)


def _are_descriptive(names: Sequence[str]) -> bool:
    """Whether the names identify the values, and don't merely number them."""
    return _are_unique(names) and not all(map(POSITION.fullmatch, names))


def _both_named(ours: Sequence[str], theirs: Mapping[str, int]) -> bool:
    return _are_descriptive(ours) and _are_descriptive(list(theirs))
