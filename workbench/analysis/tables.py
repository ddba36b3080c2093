"""The tables behind learning curves, behind a score against a key, and for a paper."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from workbench.analysis.contest import margin
from workbench.analysis.frames import follows, group_ids, natural, number, require_columns, texts, varies
from workbench.analysis.scores import Scores
from workbench.analysis.statistics import settings_and_runs

CLOCKS = ("epoch", "step", "seconds")  # what a learning curve may run along


def learning_curve(epochs: pd.DataFrame, metric: str, x: str) -> pd.DataFrame:
    """A row a setting and epoch: the `mean`, `min` and `max` of `n` seeds.

    A seed that stopped early keeps its last value, or else the mean would jump to that of the seeds that went on.
    """
    measured = epochs[np.isfinite(epochs[metric])]
    runs = measured.drop_duplicates("run_id").set_index("run_id")
    values = pd.Series(measured[metric].to_numpy(), [measured["run_id"], measured["epoch"]]).unstack()  # [runs, epochs]
    values = values.reindex(runs.index)
    done = (runs["status"] == "done").to_numpy()[:, None]
    carried = values.mask(done & values.bfill(axis=1).isna(), values.ffill(axis=1))
    # An epoch counts where a seed of the setting was measured, and none that finished lacks a value.
    counts = values.notna().groupby(runs["setting"]).transform("any")
    counts &= ~(carried.isna() & done).groupby(runs["setting"]).transform("any")
    points = carried.where(counts).set_index(runs["setting"]).melt(var_name="epoch", ignore_index=False).dropna()
    table = points.astype({"epoch": int}).groupby(["setting", "epoch"])["value"]
    table = table.agg(n="count", mean="mean", min="min", max="max")
    if x != "epoch":
        table[x] = measured[x].groupby([measured["setting"], measured["epoch"]]).mean().groupby("setting").cummax()
    return table.reset_index()


def against_key(scores: Scores, x: str) -> pd.DataFrame:
    """A row a setting, in the order of the key `x`: `n`, `failed`, the `mean`, its interval and the `verdict`."""
    if not varies(scores.runs, x) or not follows(scores.runs, [x], scores.varied):
        raise ValueError(
            f"x is {x!r}. It must be 'epoch', 'step' (updates so far), 'seconds', or a key that tells these settings "
            f"apart: {', '.join(scores.varied) or 'there is none'}."
        )
    table = scores.table
    if x not in table:
        table = scores.runs[["setting", x]].drop_duplicates("setting").merge(table)
    return table.iloc[sorted(range(len(table)), key=lambda row: natural(table[x].iloc[row]))]


def paper_table(scores: Scores, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """A cell a setting, with "mean ± half its interval". A key that neither side names joins the rows."""
    runs, rows = scores.runs, list(rows)
    require_columns(runs, [*rows, *columns])
    if both := [key for key in rows if key in columns]:
        raise ValueError(f"{both[0]} is in both rows and columns. Name it in one.")
    for key in scores.varied:
        if not follows(runs, [key], [*rows, *columns]):
            rows.append(key)
    table, each = settings_and_runs(runs, scores.metric, [*rows, *columns])
    mean, variance = each.groupby("setting")["score"].agg(["mean", "var"]).to_numpy().T
    cells = list(map(_cell, mean, margin(variance, table["n"].to_numpy()), table["failed"]))
    (row_of, index), (column_of, header) = _side(table, rows, "all runs"), _side(table, columns, scores.metric)
    grid = np.full((len(index), len(header)), "-", object)
    grid[row_of, column_of] = cells
    return pd.DataFrame(grid, index, header)


def _cell(mean: float, half: float, failed: int) -> str:
    size = max(abs(mean), half) if math.isfinite(half) else math.nan
    if size == 0 or 1e-4 <= size < 1e6:
        decimals = max(0, 3 - math.floor(math.log10(size or 1)))
        text = f"{mean:.{decimals}f} ± {half:.{decimals}f}"
    else:
        text = f"{number(mean)} ± {number(half)}" if math.isfinite(half) else number(mean)
    return f"{text} ({failed} failed)" if failed else text


def _side(table: pd.DataFrame, keys: Sequence[str], alone: str) -> tuple[np.ndarray, pd.Index]:
    """Where each row of `table` goes along one side of the grid, and that side's sorted labels."""
    if not keys:
        return np.zeros(len(table), int), pd.Index([alone])
    ids = group_ids(table, keys)
    distinct = table[list(keys)].iloc[np.unique(ids, return_index=True)[1]].reset_index(drop=True)
    values = distinct.to_numpy(object).tolist()
    order = sorted(range(len(values)), key=lambda row: natural(values[row]))
    for key in keys:  # lists and nulls make poor labels, so a key that has any is given as text
        if distinct[key].dtype == object or distinct[key].isna().any():
            distinct[key] = texts(distinct, key)
    return np.argsort(order)[ids], distinct.iloc[order].set_index(list(keys)).index
