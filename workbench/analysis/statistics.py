"""What a handful of seeds supports. Each function takes any table with a row a run, and returns a table."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit  # Student's t, at a fraction of the import time of scipy.stats

from workbench.analysis.settings import Keys, as_list, group_ids, labels, require_columns

ALPHA = 0.05
MORE_SEEDS = "One seed can't tell a setting from luck, so it is tied. More seeds are needed: try seed=range(5)."


def direction(metric: str, higher_is_better: bool | None = None) -> int:
    """1 where more is better, -1 where less is."""
    if higher_is_better is None:
        higher_is_better = not any(word in str(metric).lower() for word in ("loss", "error", "seconds"))
    return 1 if higher_is_better else -1


def compare(
    frame: pd.DataFrame, metric: str, by: Keys, within: Keys = None, higher_is_better: bool | None = None
) -> pd.DataFrame:
    """A row a setting, best first: `n` scores, `failed` runs, the `mean`, its 95% interval and a `verdict`.

    The verdict is `worse` where the data shows that the setting is behind another, `best` where all the others are
    `worse`, and otherwise `tied`. The groups of the `within` columns are judged apart.
    """
    table = judge(frame, metric, by, within, higher_is_better)
    if (table["n"] + table["failed"] == 1).any():
        warnings.warn(MORE_SEEDS, stacklevel=2)
    return table


def judge(
    frame: pd.DataFrame, metric: str, by: Keys, within: Keys = None, higher_is_better: bool | None = None
) -> pd.DataFrame:
    """`compare`, without its advice."""
    table, runs = _settings(frame, metric, [*as_list(within), *as_list(by)])
    sign = direction(metric, higher_is_better)
    n, failed = table["n"].to_numpy(), table["failed"].to_numpy()
    mean, variance, lowest = (sign * runs["score"]).groupby(runs["setting"]).agg(["mean", "var", "min"]).to_numpy().T
    group, verdict = group_ids(table, as_list(within)), np.empty(len(table), object)
    for rows in table.groupby(group).indices.values():
        verdict[rows] = _verdicts(n[rows], failed[rows], mean[rows], variance[rows], np.fmin.reduce(lowest[rows]))
    margin = stdtrit(n - 1, 1 - ALPHA / 2) * np.sqrt(variance / n)
    table = table.assign(mean=sign * mean, low=sign * mean - margin, high=sign * mean + margin, verdict=verdict)
    return table.iloc[np.lexsort((failed, -mean, group))].reset_index(drop=True)


@np.errstate(all="ignore")  # a setting with under two scores has a NaN variance, which fails every comparison
def _verdicts(n: np.ndarray, failed: np.ndarray, mean: np.ndarray, variance: np.ndarray, lowest: float) -> np.ndarray:
    """One-sided Welch tests of every ordered pair, with Bonferroni's correction. Higher is better."""
    # So that none leads on its survivors alone, the leader of a pair scores the table's lowest for each failed run.
    lead_n = n + failed
    lead_mean = mean - failed / lead_n * (mean - lowest)
    lead_variance = ((n - 1) * variance + n * failed / lead_n * (mean - lowest) ** 2) / (lead_n - 1)

    gap = lead_mean[:, None] - mean  # [leader, trailer]
    leader, trailer = np.nonzero(gap > 1e-12 * np.abs(mean))  # means of equal scores may differ by rounding
    a, b = (lead_variance / lead_n)[leader], (variance / n)[trailer]
    freedom = (a + b) ** 2 / (a**2 / (lead_n[leader] - 1) + b**2 / (n[trailer] - 1))
    p = np.where(a + b == 0, 0, stdtr(freedom, -gap[leader, trailer] / np.sqrt(a + b)))

    worse = (n == 0) & (failed > 1) & (n > 1).any()
    worse[trailer[p * len(n) * (len(n) - 1) < ALPHA]] = True
    best = (failed == 0) & (worse.sum() == len(n) - 1) & worse.any()
    return np.where(worse, "worse", np.where(best, "best", "tied"))


def interquartile_mean(frame: pd.DataFrame, metric: str, by: Keys) -> pd.DataFrame:
    """A row a setting, with `iqm`: the mean of its scores less the highest and the lowest quarter."""
    table, runs = _settings(frame, metric, as_list(by))
    scores = runs.groupby("setting")["score"]
    rank, n = scores.rank(method="first"), scores.transform("count")
    middle = runs["score"].where((rank > n // 4) & (rank <= n - n // 4))
    return table.assign(iqm=middle.groupby(runs["setting"]).mean())


def probability_of_improvement(
    frame: pd.DataFrame, metric: str, by: Keys, higher_is_better: bool | None = None
) -> pd.DataFrame:
    """The chance that a run of the row's setting beats one of the column's. A draw counts half; a failed run loses."""
    table, runs = _settings(frame, metric, as_list(by))
    runs = runs[runs["failed"] | runs["score"].notna()]
    score = (direction(metric, higher_is_better) * runs["score"]).fillna(-np.inf).to_numpy()
    wins = pd.DataFrame((score[:, None] > score) + 0.5 * (score[:, None] == score))
    setting, names = runs["setting"].to_numpy(), labels(table, as_list(by))
    return wins.groupby(setting).mean().T.groupby(setting).mean().T.rename(index=names, columns=names)


def variance_explained(frame: pd.DataFrame, metric: str, by: Keys) -> pd.DataFrame:
    """The `share` of the scores' variance that is due to each key, to their interactions and to the seed.

    These are sequential sums of squares, so in an incomplete grid a key gets what those before it left unexplained.
    """
    table, runs = _settings(frame, metric, as_list(by))
    runs = runs.dropna()
    score, setting = runs["score"].to_numpy(), runs["setting"].to_numpy()
    design = np.ones((len(runs), 1))
    unexplained = [np.square(score - runs["score"].mean()).sum()]
    for key in as_list(by):
        design = np.hstack([design, pd.get_dummies(group_ids(table, [key])[setting]).to_numpy(float)])
        unexplained.append(np.square(score - design @ np.linalg.lstsq(design, score)[0]).sum())
    unexplained.append(np.square(score - runs.groupby("setting")["score"].transform("mean")).sum())
    total = unexplained[0] if runs["score"].nunique() > 1 else np.nan
    share = (-np.diff([*unexplained, 0]) / total).round(12).clip(0)
    if table["n"].max() < 2:
        share[-1] = np.nan  # with one seed, its part can't be told from the rest
    return pd.DataFrame({"source": [*as_list(by), "interactions", "seed"], "share": share})


def _settings(frame: pd.DataFrame, metric: str, keys: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row a setting (its keys, `n`, `failed`), and a row a run (its `setting`'s row, `score`, `failed`)."""
    keys = list(dict.fromkeys(keys))
    try:
        score = frame[metric].astype("Float64").to_numpy(float, na_value=np.nan)
    except (KeyError, ValueError, TypeError):
        metrics = ", ".join(str(column) for column in frame.select_dtypes("number") if column not in keys)
        raise ValueError(f"There is no numeric column {metric!r}. The metrics are: {metrics}.") from None
    require_columns(frame, keys)
    if taken := {"n", "failed", "mean", "low", "high", "verdict"}.intersection(keys):
        raise ValueError(f"The result has its own column {taken.pop()!r}. Rename yours.")
    if frame.empty:
        raise ValueError("The table has no rows. It needs a row a run.")
    status = frame.get("status", pd.Series("done", frame.index))
    pending = status.isin(["running", "unmeasured"]).to_numpy()
    failed = ~pending & (status.isin(["failed", "diverged"]).to_numpy() | ~np.isfinite(score))
    setting = group_ids(frame, keys)
    runs = pd.DataFrame({"setting": setting, "score": np.where(failed | pending, np.nan, score), "failed": failed})
    table = frame[keys].iloc[np.unique(setting, return_index=True)[1]].reset_index(drop=True)
    return table.join(runs.groupby("setting").agg(n=("score", "count"), failed=("failed", "sum"))), runs
