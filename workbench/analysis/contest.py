"""The maths of verdicts: which settings the seeds show to be behind, and where more seeds would decide.

docs/verdicts.md gives the reasons for each choice here, and tests/benchmarks/calibration.py measures them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit  # Student's t, at a fraction of the import time of scipy.stats

ALPHA = 0.05
FEWEST_SEEDS = 3  # two seeds of each of two equal settings that work half the time disagree wholly once in eight


def looks(max_seeds: int) -> list[int]:
    """The numbers of seeds at which a race is judged: 3, 5, 8, 12 and 20, for a limit of 20."""
    sizes = [FEWEST_SEEDS]
    while 1.25 * (size := math.ceil(1.5 * sizes[-1])) <= max_seeds:
        sizes.append(size)
    return [*(size for size in sizes if size < max_seeds), max_seeds]


@dataclass(frozen=True)
class Contest:
    """Settings whose scores share a scale, on which higher is better. Each result has an entry a setting."""

    scores: np.ndarray  # [settings, seeds], NaN where a setting has fewer
    failed: np.ndarray  # [settings], how many runs failed
    bounds: tuple[float, float] = (-math.inf, math.inf)
    max_seeds: int | None = None  # of a race

    @cached_property
    def n(self) -> np.ndarray:
        return np.isfinite(self.scores).sum(axis=1)

    @cached_property
    def mean(self) -> np.ndarray:
        return _moments(self.scores)[0]

    @cached_property
    def variance(self) -> np.ndarray:
        return _moments(self.scores)[1]

    @cached_property
    def interval(self) -> np.ndarray:
        """Student's 95% interval of each mean, cut at the bounds. [2, settings]."""
        half = margin(self.variance, self.n)
        return np.clip([self.mean - half, self.mean + half], *self.bounds)

    @property
    def level(self) -> float:
        """The chance of a false verdict that one look at the scores may spend. A race's looks share it equally."""
        return ALPHA / len(looks(self.max_seeds)) if self.max_seeds else ALPHA

    @cached_property
    def verdicts(self) -> np.ndarray:
        """`best`, `tied` or `worse`, or None for a setting that has neither a score nor a failure."""
        worse = (self.n == 0) & (self.failed > 1) & (self.n > 1).any()
        standing = np.flatnonzero(self.n >= FEWEST_SEEDS)
        while len(standing) > 1 and (behind := self._behind(standing)).any():
            worse[standing[behind]] = True
            standing = standing[~behind]

        # What is lower than a worse setting, and known as precisely, is worse too.
        width = self.interval[1] - self.interval[0]
        worse |= ((self.mean[:, None] <= self.mean[worse]) & (width[:, None] <= width[worse] * (1 + 1e-9))).any(axis=1)

        entered = self.n + self.failed > 0
        verdicts = np.full(len(worse), None)
        verdicts[entered], verdicts[worse] = "tied", "worse"
        if worse.any() and (left := entered & ~worse).sum() == 1 and not self.failed[left].any():
            verdicts[left] = "best"
        return verdicts

    @np.errstate(all="ignore")  # scores that never vary give an infinite t
    def _behind(self, rows: np.ndarray) -> np.ndarray:
        """Which of these settings trail another: Welch tests of every ordered pair, with Bonferroni's correction."""
        scores, n, failed, k = self.scores[rows], self.n[rows], self.failed[rows], len(rows)
        mean, variance = self.mean[rows], self.variance[rows]

        # So that none leads on its survivors alone, a pair's leader scores the table's lowest for each failed run.
        lead_n, drop = n + failed, mean - np.nanmin(self.scores)
        lead_mean = mean - failed / lead_n * drop
        lead_variance = ((n - 1) * variance + n * failed / lead_n * drop**2) / (lead_n - 1)

        gap = lead_mean[:, None] - mean
        leader, trailer = np.nonzero(gap > 1e-12 * np.abs(mean))  # means of equal scores may differ by rounding
        floor = _floors(scores)[trailer]
        noise = np.maximum(lead_variance[leader], floor) / lead_n[leader]
        noise += np.maximum(variance[trailer], floor) / n[trailer]
        freedom = _freedom(lead_variance[leader], lead_n[leader], variance[trailer], n[trailer])
        freedom += np.log2(k / 2)  # for what the other settings tell of the noise
        p = stdtr(freedom, -gap[leader, trailer] / np.sqrt(noise))
        return np.bincount(trailer[p < self.level / (k * (k - 1))], minlength=k) > 0

    @cached_property
    def open_gap(self) -> float:
        """How far one tied setting could still be ahead of another. NaN where the seeds are too few to say."""
        tied = (self.verdicts == "tied") & (self.n > 0)
        n, mean, variance = self.n[tied], self.mean[tied], self.variance[tied]
        if len(n) < 2 or n.min() < FEWEST_SEEDS:
            return math.nan
        noise = np.maximum(variance, variance.mean()) / n
        freedom = _freedom(variance[:, None], n[:, None], variance, n)
        highest = mean[:, None] - mean + stdtrit(freedom, 1 - self.level) * np.sqrt(noise[:, None] + noise)
        return min(float(highest[~np.eye(len(n), dtype=bool)].max()), self.bounds[1] - self.bounds[0])

    def further_seeds(self, tolerance: float) -> np.ndarray:
        """How many more seeds each setting needs to reach its next look. All are 0 once the race is over."""
        tied, runs = self.verdicts == "tied", self.n + self.failed
        if not self.max_seeds or tied.sum() < 2 or not self.n.any() or self.open_gap < tolerance:
            return np.zeros_like(runs)
        sizes = looks(self.max_seeds)
        wanted = np.array([next((size for size in sizes if size > own), own) for own in runs])
        # A setting that lags, because it is new or is tied once more, catches up before the others go on.
        return np.where(tied & (wanted == wanted[tied & (wanted > runs)].min(initial=self.max_seeds)), wanted - runs, 0)


@np.errstate(all="ignore")
def margin(variance: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Half the width of Student's 95% interval for the mean of `n` scores. NaN for fewer than two."""
    return stdtrit(n - 1, 1 - ALPHA / 2) * np.sqrt(variance / n)


def _floors(scores: np.ndarray) -> np.ndarray:
    """The least variance that a test against each setting assumes. [settings, seeds] -> [settings].

    A few seeds that either work or don't often agree by chance, and it is the other settings that show the true spread.
    Only their spread above this setting's lowest score counts, so that one that blows up hides no gap among the rest.
    """
    floors = np.empty(len(scores))
    lowest, highest = np.fmin.reduce(scores, axis=1), np.fmax.reduce(scores, axis=1)
    for start in range(0, len(scores), 64):  # in blocks, to bound the memory
        low = lowest[start : start + 64, None]
        variances, reach = _moments(np.maximum(scores, low[..., None]))[1], highest >= low
        floors[start : start + 64] = (variances * reach).sum(axis=1) / reach.sum(axis=1)
    return floors


@np.errstate(all="ignore")
def _moments(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sample variance over the last axis, which skip NaN."""
    known = ~np.isnan(scores)
    n = known.sum(axis=-1)
    mean = scores.sum(axis=-1, where=known) / n
    return mean, np.square(scores - mean[..., None]).sum(axis=-1, where=known) / np.maximum(n - 1, 0)


@np.errstate(all="ignore")
def _freedom(variance: np.ndarray, n: np.ndarray, other_variance: np.ndarray, other_n: np.ndarray) -> np.ndarray:
    """Welch's degrees of freedom, or the fewest that they can be where neither setting varies."""
    a, b = variance / n, other_variance / other_n
    return np.fmax((a + b) ** 2 / (a**2 / (n - 1) + b**2 / (other_n - 1)), np.minimum(n, other_n) - 1)
