"""Lets a policy, or any function of an observation, act on a batch of imagined observations."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench.data.actions import label_key
from workbench.data.arrays import counted, listed
from workbench.data.envs.actors import PolicyLike, start_episode
from workbench.data.episodes import Episodes
from workbench.data.parts import image_parts
from workbench.models.inputs import read_vectors
from workbench.models.policy import Policy

Player = Callable[[np.ndarray], np.ndarray]  # from observations to actions, both in the form that the data has


def plays_in_parallel(policy: PolicyLike) -> bool:
    """An object of the user's that has `reset` may remember its episode, so it plays one episode at a time."""
    return isinstance(policy, Policy) or not hasattr(policy, "reset")


def start_player(policy: PolicyLike, data: Episodes, seeds: Sequence[int]) -> Player:
    """Start an episode for each seed. Only the columns and the classes of `data` are used, and none of its steps."""
    if not isinstance(policy, Policy):
        act, _ = start_episode(policy, seeds[0])
        return lambda observations: _as_in_data([act(row) for row in observations.copy()], data)
    if image_parts(policy.signature.parts):
        raise ValueError("There is no estimate for a policy that sees images, since it can only predict numbers.")
    player, names = policy.fresh(), policy.signature.actions.names
    player.reset(seeds)
    takes_as_it_is = read_vectors(data, policy.signature) is data.observations
    is_reordered = names != data.action_names and sorted(names) == sorted(data.action_names)

    def play(observations: np.ndarray) -> np.ndarray:
        if not takes_as_it_is:
            observations = read_vectors(replace(data, observations=observations), policy.signature)
        actions = player.act(observations)
        return _as_in_data(actions[:, list(map(names.index, data.action_names))] if is_reordered else actions, data)

    return play


def _as_in_data(given: Sequence[object] | np.ndarray, data: Episodes) -> np.ndarray:
    """Continuous actions as float32, and discrete ones as indices of the data's classes. [batch, action_dim]."""
    is_continuous = data.action_kind == "continuous"
    try:
        actions = np.asarray(given, np.float32 if is_continuous else None).reshape(len(given), data.action_dim)
    except (TypeError, ValueError):
        wanted = counted(data.action_dim, "number" if is_continuous else "choice")
        raise ValueError(f"The policy returned {given[0]!r}, and an action of this data is {wanted}.") from None
    if not is_continuous:
        pairs = zip(actions.T, data.choices or [data.classes], strict=True)
        return np.column_stack([_indices(column, classes) for column, classes in pairs])
    if not np.isfinite(actions).all():
        raise ValueError("The policy returned NaN or infinity. It must return finite actions.")
    return actions


def _indices(labels: np.ndarray, classes: Sequence[int | float | str]) -> np.ndarray:
    """An action that is none of the classes gets -1, and the model then knows nothing of what follows."""
    known = {label_key(label): index for index, label in enumerate(classes)}
    if (labels.dtype.kind == "U") != isinstance(classes[0], str) or labels.dtype == object:
        raise ValueError(f"The policy returned {labels.tolist()[0]!r}, and the data's actions are {listed(classes)}.")
    distinct, inverse = np.unique(labels, return_inverse=True)
    return np.array([known.get(label_key(label), -1) for label in distinct.tolist()])[inverse]
