"""Reads a dataset as trajectories: whether it allows an estimate, and where its episodes start and end."""

from dataclasses import replace

import numpy as np

from workbench.data.angles import angle_difference, find_angles
from workbench.data.episodes import Episodes
from workbench.data.ignored import ignored_columns

FEWEST_TRANSITIONS, MOST_INPUTS = 100, 2000
SAMPLE_ROWS = 5000  # that are looked at to tell a log from unordered pairs
IN_ORDER = 0.4  # in a log, consecutive rows differ by less than this share of what distant rows do, in squares
JUMP = 8  # a log starts afresh at a step that is this many times as long as nine in ten of its steps
LONGEST_EPISODE, STRETCH = 2000, 200


def why_no_estimate(data: Episodes) -> str:
    """Why no model can be fitted to this data, as a clause. Empty if one can."""
    if data.images:
        return "the observations have images, and the estimate can only predict numbers"
    inputs = sum(part.count or part.size for part in data.parts.values()) + sum(action_classes(data))
    if inputs > MOST_INPUTS:
        return f"the model would have {inputs:,} inputs, with one for each class, and its limit is {MOST_INPUTS:,}"
    if not data.num_episodes and not _is_in_order(data):
        return "the data is bare pairs in no order of time, so it doesn't show what an action leads to"
    if (transitions := len(data) - max(data.num_episodes, 1)) < FEWEST_TRANSITIONS:
        return f"it takes {FEWEST_TRANSITIONS} steps that another step follows, and the data has {transitions}"
    return ""


def action_classes(data: Episodes) -> list[int]:
    """The number of classes in each dimension of the action. Empty for continuous actions."""
    return [len(classes) for classes in data.choices or [data.classes] if classes]


def with_episodes(data: Episodes) -> Episodes:
    """A log that marks no episodes, cut wherever its observation jumps. Any other data is returned as it is."""
    if data.num_episodes:
        return data
    lengths = np.sqrt(_squared_distances(data, data.observations[1:], data.observations[:-1]))
    is_jump = lengths > max(JUMP * np.quantile(lengths, 0.9), 0.5)
    return replace(data, truncated=np.append(is_jump, True), successors=None)


def is_continuous(data: Episodes) -> bool:
    """Whether the data is one long log, so that rollouts start anywhere in it and last for one stretch of it."""
    return data.num_episodes == 1 or np.median(data.lengths) > LONGEST_EPISODE


def early_ends(data: Episodes) -> np.ndarray:
    """A flag for each step at which the task itself may have ended the episode, rather than a time limit.

    Many files mark no terminations, and some mark the time limit as one.
    """
    last, lengths = data.lengths.cumsum() - 1, data.lengths
    ends = (data.terminated if data.terminated.any() else data.truncated).copy()
    if (lengths == lengths.max()).sum() > 1 or is_continuous(data):
        ends[last[lengths == lengths.max()]] = False
    return ends


def horizon(data: Episodes, predicts_ends: bool) -> int:
    """How many steps a rollout may take."""
    lengths = data.lengths
    if is_continuous(data):
        return min(STRETCH, int(lengths.max()) // 4)
    if data.rewards is None:
        steps = lengths.max()
    elif not predicts_ends:
        steps = lengths.mean()  # so that returns are on the scale of the data's own
    elif early_ends(data)[lengths.cumsum()[lengths.argmax()] - 1]:
        steps = 2 * lengths.max()  # the data never reaches a time limit, and a policy may take longer than it does
    else:
        steps = lengths.max()
    return min(round(float(steps)), LONGEST_EPISODE)


def _is_in_order(data: Episodes) -> bool:
    rows = np.unique(np.linspace(0, max(len(data) - 2, 0), SAMPLE_ROWS).astype(int))
    here, following = data.observations[rows], data.observations[np.minimum(rows + 1, len(data) - 1)]
    shuffled = np.random.default_rng(0).permutation(here)
    near, far = (_squared_distances(data, here, other).mean() for other in (following, shuffled))
    return bool(near < IN_ORDER * far)


def _squared_distances(data: Episodes, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean over the columns of their squared differences, in standard deviations. [rows]."""
    scale = data.observations.std(axis=0, dtype=np.float64)
    scale[list(ignored_columns(data))] = np.inf
    differences = angle_difference(first, second, find_angles(data).observation)
    return np.square(differences / scale).mean(axis=1)
