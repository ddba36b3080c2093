"""Plots of final scores. Each draws a table that the user can have too."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from workbench.analysis.frames import categories, labels, number
from workbench.analysis.scores import Scores
from workbench.analysis.views.colors import PALETTE
from workbench.analysis.views.style import KEY_POINTS, Panels, cells_size, draw_cells, mark, panels, plain
from workbench.analysis.wording import better

VERDICTS = {"best": PALETTE[2], "tied": PALETTE[0], "worse": "#8c8c8c", "no score": "#8c8c8c"}


def draw_comparison(scores: Scores, top: int, ax: Panels) -> np.ndarray:
    """A row a setting: its mean and interval over its seeds' scores, and its verdict."""
    groups, metric = dict(scores.groups()), scores.metric
    keys = [key for key in scores.varied if key not in scores.apart]
    height = len(groups) * (1.5 + 0.3 * max(len(group.table[:top]) for group in groups.values()))
    width = max(8, 6 + 0.07 * labels(scores.table, keys, named=False).str.len().max())
    axes = panels(len(groups), 1, (width, height), ax)[:, 0]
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
        references = group.references if len(seeds) else {}
        panel.set_title(plain(": ".join(filter(None, [scale, cut]))), size=10, pad=8 + KEY_POINTS * len(references))
        panel.grid(axis="x")
        mark(panel, references, vertical=True)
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
    panel = panels(1, 1, cells_size(shades), ax)[0, 0]
    draw_cells(panel, shades, texts)
    failures = ", † has failed runs" if table["failed"].any() else ""
    panel.set_title(plain(f"mean {scores.metric}: darker is better{failures}"), fontsize=10)
    return panel
