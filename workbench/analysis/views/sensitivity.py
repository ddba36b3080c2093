"""Final scores against a config key, with their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from matplotlib.transforms import ScaledTranslation

from workbench.analysis.frames import Keys, categories, follows, labels
from workbench.analysis.results import Results
from workbench.analysis.settings import references
from workbench.analysis.views.layout import Layout, fit_scores, left_out
from workbench.analysis.views.style import Panels, mark, plain

MOST_TICKS = 8
DODGE = 3  # points between the lines' intervals, which would otherwise hide each other


def draw_sensitivity(results: Results, table: pd.DataFrame, x: str, color: Keys, facet: Keys, ax: Panels) -> np.ndarray:
    """Draw `Results.curves` for the key `x`, with a line for each combination of the other keys."""
    runs, metrics = results.runs, list(table["metric"].cat.categories)
    keys = [key for key in results.varied if not follows(runs, [key], [x])]
    units = {metric: [key for key in results.scales(metric) if not follows(runs, [key], [x])] for metric in metrics}
    layout = Layout.choose(runs, keys, max(units.values(), key=len), color, facet)
    axes = layout.grid(metrics, x, f"Points: mean over seeds. Bars: 95% interval. {left_out(runs)}", ax)

    settings = runs.drop_duplicates("setting").set_index("setting")
    places, lines = _places(settings, x), labels(settings, keys)
    is_numeric = settings[x].dtype.kind in "if"
    for panel, metric, points, own in layout.cells(axes, table):
        drawn = points.groupby(points["setting"].map(lines), sort=False)
        for index, (name, line) in enumerate(drawn):
            hue, dash = layout.looks[line["setting"].iloc[0]]
            xs, style = places[line["setting"]].to_numpy(), dash if is_numeric else ""
            shift = (index - (drawn.ngroups - 1) / 2) * min(DODGE, 20 / drawn.ngroups)
            dots = panel.plot(xs, line["mean"], color=hue, ls=style, lw=1.5, marker="o", ms=5, label=plain(name))
            bars = panel.vlines(xs, line["low"], line["high"], color=hue, lw=1.2)
            for artist in (dots[0], bars):
                artist.set_transform(panel.transData + ScaledTranslation(shift / 72, 0, panel.figure.dpi_scale_trans))
        _label_places(panel, settings, x, places)
        span = points if units[metric] else table[table["metric"] == metric]
        ends = span[["mean", "low", "high"]]
        low = ends.min(axis=None)
        kind = results.describe(metric)
        if kind.logarithmic and 0 < 10 * span["mean"].min() < span["mean"].max():
            low = ends[ends > 0].min(axis=None)  # on a log axis, an interval that reaches 0 runs off the bottom
        fit_scores(panel, low, ends.max(axis=None), kind)
        mark(panel, references(own, results.varied, metric))
    return axes


def _places(settings: pd.DataFrame, x: str) -> pd.Series:
    """Where each setting goes along the axis: at its value if they are all numbers, and otherwise at its rank."""
    if settings[x].dtype.kind in "if" and settings[x].notna().all():
        return settings[x]
    return categories(settings, [x]).cat.codes


def _label_places(ax: Axes, settings: pd.DataFrame, x: str, places: pd.Series) -> None:
    ticks = dict(sorted(zip(places, labels(settings, [x], named=False), strict=True)))
    low, high = places.min(), places.max()
    if 0 < 8 * low <= high:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    shown = list(ticks)[:: -(-len(ticks) // MOST_TICKS)] if settings[x].dtype.kind in "if" else list(ticks)
    is_crowded = sum(len(ticks[place]) + 1 for place in shown) > 36
    ax.set_xticks(shown, [plain(ticks[place]) for place in shown], size=7 if is_crowded else 9)
    ax.update_datalim([(low, 0), (high, 0)], updatey=False)
    ax.margins(x=0.25 if len(ticks) < 4 else 0.08)
