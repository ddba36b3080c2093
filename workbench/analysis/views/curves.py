"""Learning curves, laid out from what the sweep varied."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from workbench.analysis.settings import Keys, as_list, categories, follows, references, spell
from workbench.analysis.views.style import INK, mark, panels, plain
from workbench.analysis.wording import PALETTE, caption

DASHES = ("-", "--", ":", "-.")
TASK, OBJECTIVE = ["env", "discrete"], ["algo", "algo.loss", "model.head", "objective_code"]
COMMON = ("accuracy", "val_accuracy", "val_error", "return_mean", "return_std", "seconds")  # to all objectives
MOST_FACETS, MOST_BANDS, MOST_NAMES = 5, 10, 10


def draw_curves(
    table: pd.DataFrame, runs: pd.DataFrame, keys: Sequence[str], x: str, color: Keys, facet: Keys, ax: Any
) -> np.ndarray:
    """Draw `Results.curves`: a row of panels a metric and a column a facet, or with no facets a single row."""
    # Curves in different units share no axis: those of another task, or of another objective's loss.
    units = {m: spell(runs, keys, TASK if m in COMMON else TASK + OBJECTIVE) for m in table["metric"].cat.categories}
    color, facet, rest = _roles(runs, keys, max(units.values(), key=len), color, facet)
    hue, column, dash = (categories(runs, role) for role in (color, facet, rest))
    colors = _colors(list(hue.cat.categories), ordered=len(color) == 1 and runs[color[0]].dtype.kind in "if")
    dashes = dict(zip(dash.cat.categories, DASHES, strict=False)) if 1 < dash.nunique() <= len(DASHES) else {}
    looks = {s: (colors[h], dashes.get(d, "-")) for s, h, d in zip(runs["setting"], hue, dash, strict=True)}
    names = list(colors)[:: -(-len(colors) // MOST_NAMES)] if color else []  # of a long ramp of colours, a sample
    legend = [Line2D([], [], label=plain(f" {name}"), color=colors[name], lw=2) for name in names]
    legend += [Line2D([], [], label=plain(f" {dash.name}={name}"), color=INK, ls=ls) for name, ls in dashes.items()]

    if not (banded := runs["setting"].groupby(column, observed=True).nunique().max() <= MOST_BANDS):
        table = table.assign(min=table["mean"], max=table["mean"])
    metrics, facets = list(units), list(column.cat.categories)
    shape = (len(metrics), len(facets)) if facet else (1, len(metrics))
    axes = _grid(*shape, max([len(str(hue.name)), *(len(str(entry.get_label())) + 6 for entry in legend)]), ax)
    for metric, row in zip(metrics, axes.reshape(len(metrics), -1), strict=True):
        points = table[table["metric"] == metric]
        for name, panel in zip(facets, row, strict=True):
            own = points[points["setting"].isin(runs["setting"][column == name])]
            if own.empty:
                panel.text(0.5, 0.5, f"no {plain(metric)}", ha="center", color=INK, transform=panel.transAxes)
                panel.set(xticks=[], yticks=[])
                continue
            _draw_lines(panel, own, x, looks, banded)
            _scale(panel, own if units[metric] else points, metric, x)
            mark(panel, references(runs[column == name], metric))
        row[0].set_ylabel(plain(metric))
    for name, top, bottom in zip(facets * shape[1], axes[0], axes[-1], strict=False):
        top.set_title(plain(f"{column.name} = {name}") if facet else "", size=10, pad=12)
        bottom.set_xlabel("updates" if x == "step" else x)
    if legend:
        axes[0, -1].legend(handles=legend, title=plain(hue.name), alignment="left", fontsize=9, frameon=False)
        axes[0, -1].get_legend().set(loc="upper left", bbox_to_anchor=(1.02, 1.04))
    text = plain(caption(table, runs, banded, [] if dashes else rest))
    axes[-1, 0].annotate(text, (0, 0), (-30, -48), "axes fraction", "offset points", size=8, color=INK, wrap=True)
    return axes


def _roles(runs: pd.DataFrame, keys: Sequence[str], units: list[str], color: Keys, facet: Keys) -> list[list[str]]:
    """Which keys pick the colour, the column and the dashes. The key with the most values gets the colours."""
    for key in [*as_list(color), *as_list(facet)]:
        if key not in runs or not follows(runs, [key], keys):
            raise ValueError(f"{key!r} doesn't tell settings apart. These do: {', '.join(keys) or 'none'}.")
    sizes = {key: runs[key].nunique(dropna=False) for key in keys}
    columns = units if facet is None else as_list(facet)
    free = sorted((key for key in keys if key not in [*columns, *as_list(color)]), key=lambda key: -sizes[key])
    hues = free[:1] if color is None else as_list(color)
    if facet is None and not units:
        columns = [key for key in free if key not in hues and sizes[key] <= MOST_FACETS][:1]
    return [hues, columns, [key for key in free if key not in [*hues, *columns]]]


def _colors(names: list[str], ordered: bool) -> dict[str, Any]:
    ramp = colormaps["viridis" if ordered else "turbo"](np.linspace(0.05, 0.9, len(names)))
    return dict(zip(names, ramp if len(names) > (3 if ordered else len(PALETTE)) else PALETTE, strict=False))


def _grid(rows: int, columns: int, legend_letters: int, ax: Any) -> np.ndarray:
    """Panels with margins, in inches, for the titles, the caption and the legend."""
    legend = 0.3 + 0.08 * legend_letters
    width, height = max(3.2 * columns, 5) + 0.3 + legend, max(2.2 * rows, 2.8) + 0.9
    margins = {"left": 0.8 / width, "right": 1 - legend / width, "top": 1 - 0.4 / height, "bottom": 0.9 / height}
    return panels(rows, columns, (width, height), ax, wspace=0.22 if rows > 1 else 0.33, hspace=0.25, **margins)


def _draw_lines(ax: Any, points: pd.DataFrame, x: str, looks: dict[str, tuple[Any, str]], banded: bool) -> None:
    xs, mean, low, high = points[[x, "mean", "min", "max"]].to_numpy().T
    for setting, rows in points.groupby("setting", sort=False).indices.items():
        (color, dash), marker = looks[setting], "o" if len(rows) == 1 else ""
        ax.plot(xs[rows], mean[rows], color=color, ls=dash, lw=1 + 0.7 * banded, marker=marker, label=plain(setting))
        if banded:
            ax.fill_between(xs[rows], low[rows], high[rows], color=color, alpha=0.17, lw=4 if marker else 0)


def _scale(ax: Any, points: pd.DataFrame, metric: str, x: str) -> None:
    """Fit the axes to `points`, on a log scale where errors span more than a factor of ten."""
    ax.grid(axis="y")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=x != "seconds", steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    low, high = points["min"].min(), points["max"].max()
    if ("loss" in metric or "error" in metric) and 0 < 10 * low < high:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        ax.yaxis.set(minor_locator=NullLocator(), major_formatter="{x:g}")
    ax.update_datalim([(points[x].min(), low), (points[x].max(), high)])
    ax.autoscale_view()
