"""Finds the observation columns that a policy must ignore, because normalising them would let noise steer it."""

import math
from collections.abc import Mapping
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from workbench.data.episodes import Episodes

Reason = Literal["constant", "jitter", "clock"]

TINY = 1e-5  # a deviation below this, or below this share of the mean, may be nothing but jitter
LARGEST_EXACT = 2**24  # float32 skips whole numbers above this
FEWEST_EPISODES = 5  # among fewer, a position may well rise throughout
SAMPLE_ROWS, SAMPLE_COLUMNS = 4096, 16  # the most that the test for a signal looks at
BLOCKS, SIGNIFICANT = 64, 5  # that test's blocks of rows, and the t statistic that it asks for

_found: WeakKeyDictionary[Episodes, Mapping[int, Reason]] = WeakKeyDictionary()


def ignored_columns(train: Episodes) -> Mapping[int, Reason]:
    """Why each such column is ignored, by its index."""
    if train not in _found:
        _found[train] = _search(train)
    return _found[train]


def moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. The deviation is 0 if it is only float32's rounding."""
    pairs = [(column.mean(dtype=np.float64), column.std(dtype=np.float64)) for column in table.T]
    mean, std = np.reshape(pairs, (-1, 2)).T
    return mean, np.where(std > np.finfo(np.float32).eps * np.abs(mean), std, 0)


def _search(train: Episodes) -> dict[int, Reason]:
    mean, std = moments(train.observations)
    size = np.abs(mean)
    reasons: dict[int, Reason] = dict.fromkeys(np.flatnonzero(std == 0).tolist(), "constant")
    is_magnitude = np.array([part.kind == "vector" for part in train.parts.values() for _ in range(part.size)], bool)
    for column in np.flatnonzero(is_magnitude & (size > 2**16)).tolist():
        if _is_clock(train, train.observations[:, column]):
            reasons[column] = "clock"

    # Size can't tell jitter from nanoamperes, nor shuffled timestamps from gigahertz, so these must show a signal.
    is_large = (size > LARGEST_EXACT) & (std < 0.05 * size)
    may_be_clock = is_large | _rises_throughout(train)
    is_doubtful = is_magnitude & (may_be_clock | (std < TINY * np.maximum(size, 1)))
    varying = [column for column in range(train.obs_dim) if column not in reasons]
    if doubtful := [column for column in varying if is_doubtful[column]]:
        trusted = [column for column in varying if not is_doubtful[column]]
        silent = _without_signal(train, doubtful, trusted)
        if len(silent) < len(varying) or train.images:  # otherwise the whole observation is in such units
            reasons |= {column: "clock" if may_be_clock[column] else "jitter" for column in silent}
    return dict(sorted(reasons.items()))


def _rises_throughout(train: Episodes) -> np.ndarray:
    """For each column, whether it only rises, from each episode to the next too, as a clock that starts at 0 does."""
    if train.num_episodes < FEWEST_EPISODES:
        return np.zeros(train.obs_dim, bool)
    changes = np.diff(train.observations[:: math.ceil(len(train) / SAMPLE_ROWS)], axis=0)
    return (changes >= 0).all(axis=0) & ((changes > 0).mean(axis=0) > 0.5)


def _is_clock(train: Episodes, values: np.ndarray) -> bool:
    """Whether a column only counts upwards, at a size where float32 has lost its last digits."""
    if _is_revisited(train, values):
        return False
    changes = np.diff(values)
    if values.min() > LARGEST_EXACT:  # its episodes may be in any order
        within = changes[~(train.terminated | train.truncated)[:-1]]
        changes = within if within.any() else changes
    elif not changes.any() or np.median(np.abs(changes[changes != 0])) > 8 * np.spacing(values.max()):
        return False
    rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
    is_narrow = np.ptp(values) < 1e-3 * values.min()
    return bool(rises >= (1 if is_narrow else 20) and falls <= 0.02 * rises)


def _is_revisited(train: Episodes, values: np.ndarray) -> bool:
    """Whether most episodes cover the same values, as laps do with a position, and never with the time."""
    if train.num_episodes < 2:
        return False
    starts = train.lengths.cumsum() - train.lengths
    spans = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    return bool(spans.sum(dtype=np.float64) > max(1.5, train.num_episodes / 4) * np.ptp(values))


def _without_signal(train: Episodes, doubtful: list[int], trusted: list[int]) -> list[int]:
    """The doubtful columns that are unrelated to the action, the reward and the way that the trusted columns change."""
    rows = np.linspace(0, len(train) - 1, min(len(train), SAMPLE_ROWS)).astype(int)
    known = train.observations[rows][:, trusted[: 4 * SAMPLE_COLUMNS]]
    following = train.observations[np.minimum(rows + 1, len(train) - 1)][:, trusted[:SAMPLE_COLUMNS]]
    outcomes = [train.actions[rows].reshape(len(rows), -1), following - known[:, :SAMPLE_COLUMNS]]
    if train.rewards is not None:
        outcomes.append(train.rewards[rows, None])
    targets, known = _standardised(np.hstack(outcomes)), _standardised(known)
    # A weak signal shows more clearly in what the trusted columns leave unexplained.
    explained = np.hstack([known, _standardised(known**2)])
    targets = np.hstack([targets, targets - explained @ np.linalg.lstsq(explained, targets, rcond=1e-6)[0]])

    waves = {column: _waves(train.observations[rows, column]) for column in doubtful}
    partners = np.column_stack([known[:, :SAMPLE_COLUMNS], *(waves[each][:, 0] for each in doubtful[:SAMPLE_COLUMNS])])
    features = ((column, np.hstack([each, each[:, :1] * partners])) for column, each in waves.items())
    return [column for column, each in features if not _correlate(_standardised(each), targets)]


def _waves(values: np.ndarray) -> np.ndarray:
    """Cosines of each value's rank, which together can follow any simple curve. [rows] -> [rows, 6]."""
    ordered = np.sort(values)
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values))
    return np.cos(np.pi * ranks[:, None] * np.arange(1, 7))


def _correlate(features: np.ndarray, targets: np.ndarray) -> bool:
    """Whether any feature correlates with any target. Neighbouring rows are alike, so a block is one sample."""
    count = min(BLOCKS, len(features))
    blocks = zip(np.array_split(features, count), np.array_split(targets, count), strict=True)
    products = np.stack([ours.T @ theirs for ours, theirs in blocks])
    return bool((np.abs(products.mean(axis=0)) > SIGNIFICANT * products.std(axis=0) / np.sqrt(count) + 1e-6).any())


def _standardised(table: np.ndarray) -> np.ndarray:
    mean, std = moments(table)
    return (table - mean) / np.where(std > 0, std, np.inf)
