"""Plots of final scores and of a policy's actions. Each draws a table that the user can have too."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.analysis.frames import categories, labels, number
from workbench.analysis.scores import Scores
from workbench.analysis.views.colors import PALETTE
from workbench.analysis.views.style import INK, Panels, mark, panels, plain
from workbench.analysis.wording import better

VERDICTS = {"best": PALETTE[2], "tied": PALETTE[0], "worse": "#8c8c8c", "no score": "#8c8c8c"}
MOST_CELLS, MOST_POINTS = 200, 5000


def draw_comparison(scores: Scores, top: int, ax: Panels) -> np.ndarray:
    """A row a setting: its mean and interval over its seeds' scores, and its verdict."""
    groups, metric = dict(scores.groups()), scores.metric
    keys = [key for key in scores.varied if key not in scores.apart]
    height = len(groups) * (1.2 + 0.3 * max(len(group.table[:top]) for group in groups.values()))
    axes = panels(len(groups), 1, (8, height), ax)[:, 0]
    for panel, (scale, group) in zip(axes, groups.items(), strict=True):
        shown = group.table[:top].fillna({"verdict": "no score"})
        seeds = group.runs.loc[group.runs["status"] == "done", ["setting", metric]]
        seeds = seeds.merge(shown["setting"].reset_index(name="setting"))
        colors = shown["verdict"].map(VERDICTS)
        panel.scatter(seeds[metric], seeds["index"] + 0.25, s=9, c=list(colors[seeds["index"]]), alpha=0.45, lw=0)
        panel.hlines(shown.index, shown["low"], shown["high"], list(colors), lw=2)
        panel.scatter(shown["mean"], shown.index, s=40, c=list(colors), zorder=3)
        for y, (verdict, failed) in enumerate(zip(shown["verdict"], shown["failed"], strict=True)):
            text = f"{verdict}, {failed} failed" if failed else verdict
            panel.text(1.02, y, text, color=colors[y], size=9, va="center", transform=panel.get_yaxis_transform())
        panel.set_yticks(shown.index, labels(shown, keys, named=False).map(plain))
        panel.set(ylim=(len(shown) + 0.3, -0.6), ylabel=plain(", ".join(keys)))
        panel.set_xlabel(plain(f"{metric} ({better(scores.kind)}): mean, 95% interval and seeds"))
        cut = f"the top {top} of {len(group.table)} settings" if len(group.table) > top else ""
        panel.set_title(plain(": ".join(filter(None, [scale, cut]))), fontsize=10)
        panel.grid(axis="x")
        mark(panel, group.references if len(seeds) else {}, vertical=True)
    return axes


def draw_heatmap(scores: Scores, x: str | None, ax: Panels) -> Axes:
    """The settings' means as a grid, darker where they are better."""
    table, keys = scores.table, scores.varied
    if len(keys) < 2 or x not in (None, *keys):
        raise ValueError(f"A heatmap needs two swept keys, of which x is one. These runs have: {list(keys)}.")
    x = x or max(keys, key=lambda key: table[key].nunique(dropna=False))
    index = [categories(table, [key for key in keys if key != x]), categories(table, [x])]
    grid = table[["mean", "failed"]].set_index(index).unstack()
    means = grid["mean"].astype(float)
    texts = means.map(number) + grid["failed"].map(lambda failed: "†" if failed > 0 else "")
    # Colours go by rank, so that one terrible setting doesn't make all the others look alike.
    rank = pd.Series(scores.kind.sign * means.to_numpy().ravel()).rank(method="dense", pct=True)
    shades = pd.DataFrame(rank.to_numpy().reshape(means.shape), means.index, means.columns)
    panel = _draw_cells(shades, texts, ax)
    failures = ", † has failed runs" if table["failed"].any() else ""
    panel.set_title(plain(f"mean {scores.metric}: darker is better{failures}"), fontsize=10)
    return panel


def draw_confusion(predictions: pd.DataFrame, ax: Panels) -> Axes:
    """How often each true action was taken for each other. A row's shades sum to one."""
    counts = pd.crosstab(predictions["true"], predictions["predicted"])
    names = counts.index.union(counts.columns)
    counts = counts.reindex(index=names.rename("true"), columns=names.rename("predicted"), fill_value=0)
    shares = counts.div(counts.sum(axis=1), axis=0)
    panel = _draw_cells(shares, counts.map("{:,}".format), ax)
    panel.set_title(f"{np.trace(counts) / len(predictions):.1%} of {len(predictions):,} actions match", fontsize=10)
    return panel


def draw_actions(predictions: pd.DataFrame, ax: Panels) -> np.ndarray:
    """Predicted against true actions, a panel a dimension."""
    dimensions = predictions.groupby("dimension")
    rows = -(-dimensions.ngroups // 4)
    columns = -(-dimensions.ngroups // rows)
    axes = panels(rows, columns, (2.8 * columns + 0.8, 2.8 * rows + 0.6), ax).ravel()
    for panel, (dimension, steps) in zip(axes, dimensions, strict=False):
        shown = steps.sample(min(len(steps), MOST_POINTS), random_state=0)
        panel.scatter(shown["true"], shown["predicted"], s=5, color=PALETTE[0], alpha=0.3, lw=0, rasterized=True)
        panel.axline([steps["true"].mean()] * 2, slope=1, color=INK, lw=0.8)
        error = np.square(steps["true"] - steps["predicted"]).mean()
        panel.set_title(f"action {dimension}: squared error {number(error)}", fontsize=10)
        panel.set(xlabel="true", ylabel="predicted")
        panel.set_aspect("equal", "datalim")
    for panel in axes[dimensions.ngroups :]:
        panel.set_visible(False)
    return axes[: dimensions.ngroups]


def _draw_cells(shades: pd.DataFrame, texts: pd.DataFrame, ax: Panels) -> Axes:
    """A table of `texts` on `shades` from 0 to 1. One too large to read is drawn without them."""
    rows, columns = shades.shape
    panel = panels(1, 1, (min(0.8 * columns + 3.2, 14), min(0.34 * rows + 2, 12)), ax)[0, 0]
    panel.imshow(shades, cmap="Blues", vmin=0, vmax=1.15, aspect="auto", interpolation="nearest")
    for (y, x), shade in np.ndenumerate(shades) if shades.size <= MOST_CELLS else ():
        panel.text(x, y, texts.iat[y, x], color="white" if shade > 0.65 else "black", ha="center", va="center", size=9)
    for axis, names, most in ((panel.xaxis, shades.columns, 14), (panel.yaxis, shades.index, 50)):
        ticks = range(0, len(names), -(-len(names) // most))
        axis.set_ticks(ticks, [plain(names[tick]) for tick in ticks])
        axis.set_label_text(plain(names.name))
    panel.spines[:].set_visible(False)
    return panel
