"""Learning curves, laid out from what the sweep varied."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from workbench.analysis.settings import Keys, as_list, categories, follows, references, require_columns, spell
from workbench.analysis.style import INK, mark, panels, plain
from workbench.analysis.wording import PALETTE, count

DASHES = ("-", "--", ":", "-.")
UNITS = ("env", "algo", "algo.loss", "model.head", "objective_code")  # curves that differ in these share no axis
MOST_FACETS, MOST_BANDS, MOST_NAMES = 5, 10, 12


def draw_curves(
    table: pd.DataFrame, runs: pd.DataFrame, keys: Sequence[str], x: str, color: Keys, facet: Keys, ax: Any
) -> np.ndarray:
    """Draw `Results.curves`: a row of panels a metric and a column a facet, or with no facets a single row."""
    units = spell(runs, keys, UNITS)
    color, facet, rest = _roles(runs, keys, units, color, facet)
    hue, column, dash = (categories(runs, role) for role in (color, facet, rest))
    colors = _colors(list(hue.cat.categories), ordered=len(color) == 1 and runs[color[0]].dtype.kind in "if")
    dashes = dict(zip(dash.cat.categories, DASHES, strict=False)) if dash.nunique() <= len(DASHES) else {}
    looks = pd.DataFrame({"hue": hue, "column": column, "dash": dash}).groupby(runs["setting"]).first()
    metrics, facets = list(table["metric"].cat.categories), list(column.cat.categories)

    rows, columns = (len(metrics), len(facets)) if facet else (1, len(metrics))
    size = (max(3.2 * columns, 4.5) + 1.5 * bool(color), 2.2 * rows + 1.1)
    axes = panels(rows, columns, size, ax)
    for metric, row in zip(metrics, axes.reshape(len(metrics), -1), strict=True):
        points = table[table["metric"] == metric].join(looks, on="setting", rsuffix="_")
        for name, panel in zip(facets, row, strict=True):
            own = points[points["column"] == name]
            _draw_lines(panel, own, x, colors, dashes)
            _scale(panel, own if units else points, metric, x)
            mark(panel, references(runs[column == name], metric) if len(own) else {})
        row[0].set_ylabel(plain(metric))
    for name, top, bottom in zip(facets * columns, axes[0], axes[-1], strict=False):
        top.set_title(plain(f"{column.name} = {name}") if facet else "", fontsize=10)
        bottom.set_xlabel("updates" if x == "step" else x)

    legend = _legend(colors, str(hue.name), dashes if rest else {}, str(dash.name)) if color else []
    if ax is not None:
        axes[0, -1].legend(handles=legend, frameon=False, fontsize=9)
        return axes
    figure = axes[0, 0].figure
    if legend:
        figure.legend(handles=legend, loc="outside right upper", frameon=False, fontsize=9)
    figure.supxlabel(plain(_caption(table, runs, "" if dashes else str(dash.name))), fontsize=8, color=INK)
    return axes


def _roles(
    runs: pd.DataFrame, keys: Sequence[str], units: list[str], color: Keys, facet: Keys
) -> tuple[list[str], list[str], list[str]]:
    """Which keys pick the colour, the column and the dashes. The key with the most values gets the colours."""
    require_columns(runs, [*as_list(color), *as_list(facet)])
    if extra := [key for key in [*as_list(color), *as_list(facet)] if not follows(runs, [key], keys)]:
        raise ValueError(f"A line pools the seeds of a setting, so {extra[0]} can't set it apart. Use .filter().")
    sizes = {key: runs[key].nunique(dropna=False) for key in keys}
    columns = units if facet is None else as_list(facet)
    free = sorted((key for key in keys if key not in [*columns, *as_list(color)]), key=lambda key: -sizes[key])
    hues = free[:1] if color is None else as_list(color)
    if facet is None and not units:
        columns = [key for key in free if key not in hues and sizes[key] <= MOST_FACETS][:1]
    return hues, columns, [key for key in free if key not in [*hues, *columns]]


def _colors(names: list[str], ordered: bool) -> dict[str, Any]:
    if len(names) > (3 if ordered else len(PALETTE)):
        return dict(
            zip(names, colormaps["viridis" if ordered else "turbo"](np.linspace(0.05, 0.9, len(names))), strict=True)
        )
    return dict(zip(names, PALETTE, strict=False))


def _draw_lines(ax: Axes, points: pd.DataFrame, x: str, colors: dict[str, Any], dashes: dict[str, str]) -> None:
    lines = points.groupby("setting", sort=False).indices
    xs, mean, low, high, hue, dash = (points[key].to_numpy() for key in (x, "mean", "min", "max", "hue", "dash"))
    few = len(lines) <= MOST_BANDS
    for setting, rows in lines.items():
        color, style = colors[hue[rows[0]]], dashes.get(dash[rows[0]], "-")
        look = {"lw": 1.7 if few else 1, "alpha": 1 if few else 0.8, "marker": "o" if len(rows) == 1 else ""}
        ax.plot(xs[rows], mean[rows], color=color, ls=style, label=plain(setting), **look)
        if few:
            ax.fill_between(xs[rows], low[rows], high[rows], color=color, alpha=0.17, lw=3 * (len(rows) == 1))
    if not lines:
        ax.text(0.5, 0.5, "nothing measured", ha="center", color=INK, transform=ax.transAxes)


def _scale(ax: Axes, points: pd.DataFrame, metric: str, x: str) -> None:
    """Fit the y axis to `points`, on a log scale where errors span more than a factor of ten."""
    ax.grid(axis="y")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=x != "seconds", steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if points.empty:
        return
    low, high = points["min"].min(), points["max"].max()
    if ("loss" in metric or "error" in metric) and 0 < 10 * low < high:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        ax.yaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter("{x:g}")
    ax.update_datalim([(points[x].min(), low), (points[x].max(), high)])
    ax.autoscale_view()


def _legend(colors: dict[str, Any], hue: str, dashes: dict[str, str], dash: str) -> list[Line2D]:
    names = list(colors)[:: -(-len(colors) // MOST_NAMES)]  # of a long ramp of colours, a sample
    entries = [(hue, "none", "-"), *((name, colors[name], "-") for name in names)]
    if dashes:
        entries += [("", "none", "-"), (dash, "none", "-"), *((name, INK, style) for name, style in dashes.items())]
    return [Line2D([], [], label=f" {plain(name)}", color=color, ls=style, lw=2) for name, color, style in entries]


def _caption(table: pd.DataFrame, runs: pd.DataFrame, unmarked: str) -> str:
    seeds, failed = table["n"].max(), runs["status"].isin(["failed", "diverged"]).sum()
    parts = {
        f"Lines: mean of {seeds} seeds. Bands: lowest to highest.": seeds > 1,
        f"Lines of one colour differ in {unmarked}.": unmarked,
        f"{count(failed, 'failed or diverged run')}{' left out' * int(failed < len(runs))}.": failed,
    }
    return " ".join(part for part, applies in parts.items() if applies)
