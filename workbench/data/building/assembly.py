"""Builds `Episodes` from arrays, whatever format they were read from."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.data.actions import ACTION_KINDS, Label, guess_kind, read_actions
from workbench.data.arrays import Locate, as_array, at_row, flags, floats, listed, rows, whole
from workbench.data.building.boundaries import cut_into_episodes
from workbench.data.building.roles import FLAGS, VECTORS, Arrays
from workbench.data.envs.fitting import STILL_NORMALIZED, fitted
from workbench.data.envs.source import NO_ROLLOUTS, EnvSource
from workbench.data.episode_names import id_texts
from workbench.data.frame_cache import frames_notices, store_images
from workbench.data.images import Images, count_frames, in_blocks
from workbench.data.parts import UNNAMED, Part, Parts, check_categories, leaves
from workbench.data.pixels import PICTURE_SIDE, is_image
from workbench.data.tasks import with_step_tasks

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes


def assemble(
    cls: type[Episodes],
    arrays: Arrays,
    *,
    env: EnvSource | None = None,
    action_kind: str | None = None,
    declared_env: EnvSource | str | None = None,
    declared_kind: str | None = None,
    declared_choices: Sequence[Sequence[Label]] = (),
    parts: Parts | None = None,
    images: Mapping[str, Images] | None = None,
    locate: Locate = at_row,
    normalized_actions: bool = False,
    is_timed: bool = False,
) -> Episodes:
    """Find the episodes in checked arrays, and encode their actions. The result may share the arrays' memory.

    `env` and `action_kind` come from the user. They override the `declared_` arguments, which come from the file.
    """
    check_kind(action_kind)
    notices: list[str] = []
    source = env or (EnvSource(declared_env) if isinstance(declared_env, str) else declared_env)
    facts = source.facts if source and (env or not source.problem()) else None
    arrays, images = _aligned(arrays, needs_values=not images), images or {}
    if images:
        arrays["frames"] = np.arange(count_frames(images, len(arrays["observations"])))

    kind, choices = action_kind or declared_kind, declared_choices
    if facts and (env or not kind):
        kind, choices = action_kind or facts.action_kind, facts.choices
    elif facts and kind == facts.action_kind and not choices:
        choices = facts.choices
    actions = read_actions(arrays["actions"], kind or guess_kind(arrays["actions"], notices), choices, locate)

    if actions.respelled:
        merged = listed(f"{spelling!r} as {label!r}" for spelling, label in actions.respelled)
        notices.append(f"Labels that differ only in spelling are one action. Read {merged}.")

    fields: dict[str, Any] = {"rewards": None}
    if normalized_actions and not (actions.classes or actions.choices):
        fields["normalized_actions"] = True
        notices.append(STILL_NORMALIZED)
    limit = facts.time_limit if facts else None
    fields |= cut_into_episodes(arrays | {"actions": actions.values}, limit, is_timed, notices)
    frames, tasks = fields.pop("frames", None), fields.pop("tasks", None)
    if (labels := fields.pop("episode_labels", None)) is not None and 2 * len(labels) <= len(fields["actions"]):
        # A log of single decisions has as many ids as rows, and no audit to name them.
        fields["episode_ids"] = id_texts(labels)
    fields["images"] = {name: each.select(frames) for name, each in images.items()}
    data = cls(**fields, classes=actions.classes, choices=actions.choices, parts=parts or {})
    data = replace(data, notices=(*notices, *frames_notices(images.values())))
    try:
        check_categories(data.observations, data.parts)
    except ValueError as error:
        raise ValueError(f"The data contradicts its own metadata: {error}. Record it again.") from None
    return with_step_tasks(fitted(data, env) if env else with_declared_env(data, source), tasks)


def from_arrays(
    cls: type[Episodes], given: Mapping[str, object], env: EnvSource | None, action_kind: str | None
) -> Episodes:
    """Copy and check a user's arrays, which are given by role. A role that the data lacks is None."""
    vectors, parts, images = _separate_parts(given["observations"], given["next_observations"])
    given = {**given, "next_observations": None, **vectors}
    arrays = {role: convert(role, role, as_array(role, each)) for role, each in given.items() if each is not None}
    kind = "continuous" if arrays["actions"].dtype.kind == "f" else "discrete"
    return assemble(cls, arrays, env=env, action_kind=action_kind, declared_kind=kind, parts=parts, images=images)


def _separate_parts(
    observations: object, next_observations: object
) -> tuple[dict[str, object], dict[str, Part], dict[str, Images]]:
    """Split arrays, or dicts of them, into the vector `observations` and `next_observations`, parts and images."""
    is_dict = isinstance(observations, Mapping)
    given = leaves(observations) if is_dict else {UNNAMED: observations}
    parts, images, vectors = {}, {}, {}
    for name, values in given.items():
        # An array on a disk is never read whole.
        is_lazy = isinstance(getattr(values, "dtype", None), np.dtype) and hasattr(values, "shape")
        array: Any = values if is_lazy else as_array("observations", values)
        shape = tuple(array.shape[1:])
        is_picture = is_dict and len(shape) == 3 and sorted(shape)[1] >= PICTURE_SIDE
        if is_picture or is_image(shape, array.dtype):
            images[name] = array if isinstance(array, Images) else store_images(name, partial(in_blocks, array))
            parts[name] = images[name].part(is_key=is_dict)
        else:
            vectors[name], parts[name] = array, Part(shape or (1,), is_key=True)
    if not (is_dict or images):
        return {"observations": vectors[UNNAMED], "next_observations": next_observations}, {}, {}
    if not vectors:
        return {"observations": np.zeros((count_frames(images, None), 0), np.float32)}, parts, images

    def concatenate(role: str, arrays: Mapping[str, object]) -> np.ndarray:
        found = {name: np.atleast_1d(as_array(name, arrays[name])) for name in vectors if name in arrays}
        if len(found) < len(vectors) or len({len(array) for array in found.values()}) > 1:
            raise ValueError(f"{role}: expected a dict with {listed(vectors)}, each with one row per step.")
        return np.concatenate([rows(array) for array in found.values()], axis=1)

    next_vectors = None if next_observations is None else concatenate("next_observations", leaves(next_observations))
    return {"observations": concatenate("observations", vectors), "next_observations": next_vectors}, parts, images


def with_declared_env(data: Episodes, env: EnvSource | None) -> Episodes:
    """Attach the env that the file names. If that env doesn't fit or can't be made, the data still loads."""
    if env is None:
        return data
    if problem := env.problem():
        notices = (f"{NO_ROLLOUTS} {problem}",) if env.recipe.needs else ()
        return replace(data, env=env.name, env_source=env, notices=(*data.notices, *notices))
    try:
        return fitted(data, env)
    except ValueError:
        return replace(data, notices=(*data.notices, f"The data names {env.name}, whose spaces don't fit it."))


def check_kind(action_kind: str | None) -> None:
    if action_kind not in (None, *ACTION_KINDS):
        raise ValueError(f"action_kind must be 'discrete', 'continuous' or 'multi', got {action_kind!r}.")


def convert(role: str, name: str, values: np.ndarray, locate: Locate = at_row) -> np.ndarray:
    """Check an array's values, and cast it to the dtype for its role."""
    if values.ndim == 0:
        raise ValueError(f"{name}: expected one row per step, got the single value {values}.")
    if role in FLAGS:
        return flags(name, values, locate)
    if role in (*VECTORS, "rewards"):
        return floats(name, values, locate)
    if values.dtype.kind == "f":
        floats(name, values, locate)  # ids, counters and classes keep their precision
    return values


def _aligned(arrays: Arrays, needs_values: bool) -> Arrays:
    """Reshape observations to [N, obs_dim], and rewards, flags and ids to [N]."""
    if not arrays["actions"].size:
        raise ValueError("There are no steps: expected at least one observation and action.")
    aligned, steps = {"actions": arrays["actions"]}, len(arrays["actions"])
    obs_dim = whole("obs_dim", rows(arrays["observations"]).shape[1], least=int(needs_values))
    for role, array in arrays.items():
        expected = (steps, obs_dim) if role in VECTORS else (steps,)
        if role == "observations":
            aligned[role] = rows(array)  # may include a final observation for each episode
        elif role != "actions":
            if len(array) != steps or array.size != math.prod(expected):
                raise ValueError(f"{role}: expected shape {expected}, a row for each action, got {array.shape}.")
            aligned[role] = array.reshape(expected)
    return aligned
