"""The one step from arrays, whatever they were read from, to `Episodes`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data.actions import encode, guess_kind
from workbench.data.arrays import Locate, at_row, flags, floats, rows, whole
from workbench.data.envs import check_fit, env_facts
from workbench.data.episodes import Episodes
from workbench.data.reading.boundaries import END_FLAGS, Arrays, classify_ends, find_ends, regroup

VECTORS = ("observations", "next_observations")
FLAGS = (*END_FLAGS, "episode_starts")


def assemble(
    arrays: Arrays,
    *,
    env: str | None = None,
    action_kind: str | None = None,
    named_env: str | None = None,
    named_kind: str | None = None,
    named_classes: Sequence[Any] | None = None,
    locate: Locate = at_row,
) -> Episodes:
    """Find the episodes of converted arrays, and encode their actions. The result may share their memory.

    `env` and `action_kind` are the user's word. The `named_` ones are the source's, and give way to it.
    """
    notices: list[str] = []
    facts = None if env is None else env_facts(env, trusted=True)
    arrays = _aligned(arrays)
    actions = arrays["actions"]
    if facts is None and named_env:
        with suppress(ValueError):
            facts = env_facts(named_env)

    classes, kind = named_classes, action_kind or named_kind
    if facts and (env or not kind):
        classes, kind = facts.classes, action_kind or ("continuous" if facts.bounds else "discrete")
    if (kind or guess_kind(actions, notices)) == "discrete":
        arrays["actions"], classes = encode(actions, classes, locate)
    else:
        arrays["actions"], classes = _quantities(rows(actions)), ()

    if len(arrays["observations"]) == len(actions):
        arrays = regroup(arrays, notices)
    limit = facts.time_limit if facts else None
    ends = find_ends(arrays, limit, notices)
    observations, successors = arrays["observations"], arrays.get("next_observations")
    if ends is None:
        terminated = truncated = np.zeros(len(actions), bool)
    else:
        terminated, truncated = classify_ends(arrays, ends, limit, notices)
        if len(observations) == len(actions) + ends.sum():  # each episode has its final observation too
            finals = np.flatnonzero(ends) + np.arange(1, ends.sum() + 1)
            is_step = np.ones(len(observations), bool)
            is_step[finals] = False
            observations, successors = observations.compress(is_step, axis=0), observations[finals]
    if len(observations) != len(actions):
        raise ValueError(
            f"There are {len(observations)} observations and {len(actions)} actions. Give one of each a step."
        )

    fields = observations, arrays["actions"], arrays.get("rewards"), terminated, truncated, successors
    data = Episodes(*fields, classes=classes, env=env or named_env, notices=tuple(notices))
    try:
        if facts:
            check_fit(str(data.env), facts, data.obs_dim, data.classes or data.action_dim)
    except ValueError:
        if env:
            raise
        return replace(data, env=None, notices=(*notices, f"The data names {named_env}, whose spaces don't fit it."))
    return data


def convert(role: str, name: str, values: np.ndarray, locate: Locate = at_row) -> np.ndarray:
    """An array with its values checked, in the type that its role calls for."""
    if values.ndim == 0:
        raise ValueError(f"{name}: expected a row a step, got the single value {values}.")
    if role in FLAGS:
        return flags(name, values, locate)
    if role in (*VECTORS, "rewards"):
        return floats(name, values, locate)
    if values.dtype.kind == "f":
        floats(name, values, locate)  # ids, counters and classes keep their precision
    return values


def _quantities(actions: np.ndarray) -> np.ndarray:
    if actions.dtype.kind not in "biuf":
        raise ValueError(f"Continuous actions must be numbers, got {actions.flat[0]}. Check env and action_kind.")
    return actions.astype(np.float32, copy=False)


def _aligned(arrays: Arrays) -> Arrays:
    """Observations as [N, obs_dim], and rewards, flags and ids as [N]."""
    if not arrays["actions"].size:
        raise ValueError("There are no steps: expected at least one observation and action.")
    aligned, steps = {"actions": arrays["actions"]}, len(arrays["actions"])
    obs_dim = whole("obs_dim", rows(arrays["observations"]).shape[1])
    for role, array in arrays.items():
        expected = (steps, obs_dim) if role in VECTORS else (steps,)
        if role == "observations":
            aligned[role] = rows(array)  # may have a final one for each episode
        elif role != "actions":
            if len(array) != steps or array.size != math.prod(expected):
                raise ValueError(f"{role}: expected shape {expected}, a row for each action, got {array.shape}.")
            aligned[role] = array.reshape(expected)
    return aligned
