"""Learning curves: a line a setting, with a band over its seeds."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.analysis.frames import Keys
from workbench.analysis.results import Results
from workbench.analysis.settings import references, spell
from workbench.analysis.views.layout import Layout, fit_scores, left_out
from workbench.analysis.views.style import Panels, mark, plain
from workbench.config.metrics import Scale

TASK, LOSS = ["env", "action_kind"], ["algo", "algo.loss", "model.head", "objective_code"]
MOST_BANDS = 10


def draw_curves(results: Results, table: pd.DataFrame, x: str, color: Keys, facet: Keys, ax: Panels) -> np.ndarray:
    """Draw `Results.curves`, and return the axes."""
    units = {metric: _units(results, metric) for metric in table["metric"].cat.categories}
    layout = Layout.choose(results.runs, results.varied, max(units.values(), key=len), color, facet)
    banded = results.runs["setting"].groupby(layout.columns, observed=True).nunique().max() <= MOST_BANDS
    if not banded:
        table = table.assign(min=table["mean"], max=table["mean"])
    kept = _kept_early(results.epochs)
    axes = layout.grid(list(units), "updates" if x == "step" else x, _caption(results, table, banded, kept), ax)
    for panel, metric, points, runs in layout.cells(axes, table):
        _draw_lines(panel, points, x, layout, banded)
        marked = kept[kept["run_id"].isin(runs["run_id"])].dropna(subset=metric)
        if len(marked):
            colors = [layout.looks[setting][0] for setting in marked["setting"]]
            panel.scatter(marked[x], marked[metric], 18, colors, marker="D", ec="white", lw=0.6, zorder=3, label="kept")
        span = points if units[metric] else table[table["metric"] == metric]  # panels in one unit share their axes
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=x != "seconds", steps=[1, 2, 5, 10], min_n_ticks=1))
        panel.update_datalim([(span[x].min(), 0), (span[x].max(), 0)], updatey=False)
        fit_scores(panel, span["min"].min(), span["max"].max(), results.describe(metric))
        mark(panel, references(runs, results.varied, metric))
    return axes


def _units(results: Results, metric: str) -> list[str]:
    """The keys whose groups share no axis: those of another task, or for a loss, of another loss."""
    is_loss = results.describe(metric).scale in (Scale.HELD_OUT_LOSS, Scale.TRAINING_LOSS)
    return spell(results.runs, results.varied, TASK + LOSS if is_loss else TASK)


def _kept_early(epochs: pd.DataFrame) -> pd.DataFrame:
    """The epochs whose weights were kept, where those aren't simply a run's last."""
    return epochs[(epochs["epoch"] == epochs["kept_epoch"]) & epochs["run_id"].duplicated(keep="last")]


def _caption(results: Results, table: pd.DataFrame, banded: bool, kept: pd.DataFrame) -> str:
    sentences, seeds = [], table.groupby("setting")["n"].max()
    if seeds.max() > 1:
        spread = f"{seeds.min()} to " if seeds.min() < seeds.max() else ""
        sentences.append(f"Lines: mean of {spread}{seeds.max()} seeds.")
        if banded:
            sentences.append("Bands: lowest to highest.")
    if len(kept):
        sentences.append("Diamonds: the epoch that a run kept.")
    ends = results.epochs.query("status == 'done'").drop_duplicates("run_id", keep="last")
    if (ends.groupby("setting")["epoch"].nunique() > 1).any():
        sentences.append("A seed that stopped early keeps its last value.")
    return " ".join([*sentences, left_out(results.runs)])


def _draw_lines(ax: Axes, points: pd.DataFrame, x: str, layout: Layout, banded: bool) -> None:
    xs, mean, low, high = points[[x, "mean", "min", "max"]].to_numpy().T
    for setting, rows in points.groupby("setting", sort=False).indices.items():
        (color, dash), marker = layout.looks[setting], "o" if len(rows) == 1 else ""
        width = 1.7 if banded else 1
        ax.plot(xs[rows], mean[rows], color=color, ls=dash, lw=width, marker=marker, label=plain(setting))
        if banded:
            ax.fill_between(xs[rows], low[rows], high[rows], color=color, alpha=0.17, lw=4 if marker else 0)
