"""The one step from arrays, whatever they were read from, to `Episodes`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data.actions import encode, guess_kind
from workbench.data.arrays import Locate, at_row, flags, floats, rows, whole
from workbench.data.boundaries import END_FLAGS, Arrays, classify_ends, find_ends, regroup
from workbench.data.envs import check_fit, env_facts
from workbench.data.episodes import Episodes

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
    """Check the arrays, find their episodes and encode their actions. The result may share their memory.

    `env` and `action_kind` are the user's word. The `named_` ones are the source's, and give way to it.
    """
    notices: list[str] = []
    facts = None if env is None else env_facts(env, trusted=True)
    arrays = _checked(arrays, locate)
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
        arrays["actions"], classes = floats("actions", rows(actions), locate), ()

    if len(arrays["observations"]) == len(actions):
        arrays = regroup(arrays, notices)
    ends = find_ends(arrays, notices)
    observations, successors = arrays["observations"], arrays.get("next_observations")
    if ends is None:
        terminated = truncated = np.zeros(len(actions), bool)
    else:
        terminated, truncated = classify_ends(arrays, ends, facts.time_limit if facts else None, notices)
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
            check_fit(data, facts)
    except ValueError:
        if env:
            raise
        return replace(data, env=None, notices=(*notices, f"The data names {named_env}, whose spaces don't fit it."))
    return data


def _checked(arrays: Arrays, locate: Locate) -> Arrays:
    """Each array but the actions in its final type and shape."""
    steps = len(arrays["actions"]) if arrays["actions"].ndim else 0
    if not arrays["actions"].size or not steps:
        raise ValueError("There are no steps: expected at least one observation and action.")
    checked = {}
    for role, array in arrays.items():
        if array.ndim == 0 or (len(array) != steps and role != "observations"):
            raise ValueError(f"{role}: expected {steps} rows, one for each action, got shape {array.shape}.")
        if role in VECTORS:
            array = floats(role, rows(array), locate)
        elif role != "actions":
            if array.size != steps:
                raise ValueError(f"{role}: expected one value a step, got shape {array.shape}.")
            array = array.ravel()
            if role in FLAGS:
                array = flags(role, array, locate)
            elif role == "rewards":
                array = floats(role, array, locate)
            elif array.dtype.kind == "f":
                floats(role, array, locate)  # ids and counters keep their precision
        checked[role] = array
    obs_dim = whole("obs_dim", checked["observations"].shape[1])
    if (width := checked.get("next_observations", checked["observations"]).shape[1]) != obs_dim:
        raise ValueError(f"next_observations: expected {obs_dim} values a step, as in the observations, got {width}.")
    return checked
