"""Takes some of a dataset's episodes or steps."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.config.mistakes import NotFound
from workbench.data.arrays import as_array, counted, flags, shaped
from workbench.data.tasks import episodes_by_task

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes


def select_episodes(data: Episodes, indices: Sequence[int] | np.ndarray) -> Episodes:
    data.require_episodes("Selecting")
    chosen = _parse_indices(data, indices)
    lengths = data.lengths[chosen]
    rows = np.repeat(data.lengths.cumsum()[chosen] - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    return _take(data, rows, chosen)


def drop_episodes(data: Episodes, indices: int | Sequence[int] | np.ndarray) -> Episodes:
    return select_episodes(data, np.setdiff1d(np.arange(data.num_episodes), indices_to_drop(data, indices)))


def indices_to_drop(data: Episodes, indices: int | Sequence[int] | np.ndarray) -> np.ndarray:
    data.require_episodes("Dropping")
    given = list(indices) if isinstance(indices, Set | Iterator) else [indices] if np.isscalar(indices) else indices
    return np.unique(_parse_indices(data, given, "drop"))


def select_steps(data: Episodes, mask: np.ndarray) -> Episodes:
    mask = flags("mask", shaped("mask", mask, len(data)))
    rows = np.flatnonzero(mask)
    if not data.num_episodes:
        return _take(data, rows, rows[:0])
    is_end = data.terminated[rows] | data.truncated[rows]
    is_cut = ~is_end & ~np.append(mask[1:], False)[rows]
    taken = _take(data, rows, data.lengths.cumsum().searchsorted(rows[is_end | is_cut], "right"))
    successors = taken.successors
    if successors is not None and is_cut.any():  # the observation after a cut belongs to the other side
        successors = successors.copy()
        successors[is_cut if len(successors) == len(rows) else is_cut[is_end | is_cut]] = np.nan
    return replace(taken, truncated=taken.truncated | is_cut, successors=successors)


def top_episodes(data: Episodes, fraction: float, among: np.ndarray) -> np.ndarray:
    """The sorted indices of the best `fraction` of these episodes, by return. Each task is ranked on its own."""
    if not isinstance(fraction, Real) or not 0 < fraction <= 1:
        raise ValueError(f"The top fraction must be above 0 and at most 1, got {fraction!r}.")
    data.require_episodes("Ranking by return")
    if data.rewards is None:
        raise ValueError("Ranking by return needs rewards, and this data has none.")
    returns, best = data.returns, []
    for episodes in episodes_by_task(data).values():
        episodes = np.intersect1d(episodes, among)
        count = max(1, math.floor(round(fraction * len(episodes), 9)))  # 0.29 * 100 is 28.999...
        best.append(episodes[np.argsort(-returns[episodes], kind="stable")[:count]])
    return np.sort(np.concatenate(best))


def _parse_indices(data: Episodes, indices: object, method: str = "select") -> np.ndarray:
    given, count = as_array(method, indices), data.num_episodes
    if given.ndim == 1 and given.dtype.kind in "UO" and all(isinstance(each, str) for each in given.tolist()):
        ids = np.array(data.episode_ids or (), str)
        if data.episode_ids and np.isin(given.astype(str), ids).all():
            return np.concatenate([np.flatnonzero(ids == each) for each in given.tolist()] or [np.arange(0)])
    if given.ndim == 0 and given.dtype.kind in "iu":
        raise ValueError(
            f"select takes a list of episodes. Use select([{given}]) for episode {given}, "
            f"or select(range({given})) for the first {given}."
        )
    try:
        if given.ndim == 1:
            return np.arange(count)[given if len(given) else []]
    except IndexError:
        pass
    raise NotFound(
        f"{method} takes a list of indices from 0 to {count - 1}, or a flag for each of the "
        f"{counted(count, 'episode')}{', or their episode_ids as text' if data.episode_ids else ''}, "
        f"got {reprlib.repr(indices)}."
    )


def _take(data: Episodes, rows: np.ndarray, episodes: np.ndarray) -> Episodes:
    """These rows, which make up these episodes or stretches of them."""
    per_step = ("observations", "actions", "rewards", "terminated", "truncated", "bootstrap_ends")
    taken: dict[str, Any] = {name: array[rows] for name in per_step if (array := getattr(data, name)) is not None}
    for name in ("successes", "full_returns"):
        if (array := getattr(data, name)) is not None:
            taken[name] = array[episodes]
    for name in ("tasks", "episode_ids"):
        if (texts := getattr(data, name)) is not None:
            taken[name] = tuple(texts[episode] for episode in episodes.tolist())
    if data.successors is not None:
        taken["successors"] = data.successors[rows if len(data.successors) == len(data) else episodes]
    splits = {name: np.flatnonzero(np.isin(episodes, members)) for name, members in data.splits.items()}
    images = {name: frames.select(rows) for name, frames in data.images.items()}
    return replace(data, **taken, splits=splits, images=images)
