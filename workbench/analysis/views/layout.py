"""A grid of line plots, laid out from what the sweep varied: keys pick the colour, the column and the dashes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from workbench.analysis.frames import Keys, as_list, categories, count, follows, group_ids
from workbench.analysis.views.colors import PALETTE
from workbench.analysis.views.style import INK, Panels, panels, plain
from workbench.config.metrics import Metric

DASHES = ("-", "--", ":", "-.")
MOST_FACETS, MOST_NAMES = 5, 10


@dataclass(frozen=True)
class Layout:
    runs: pd.DataFrame
    color: list[str]
    facet: list[str]
    rest: list[str]

    @classmethod
    def choose(cls, runs: pd.DataFrame, keys: Sequence[str], units: list[str], color: Keys, facet: Keys) -> "Layout":
        """Give the `keys` their roles. Groups of `units` get columns, and the key with the most values the colours."""
        for key in [*as_list(color), *as_list(facet)]:
            if key not in runs or not follows(runs, [key], ["setting"]):
                raise ValueError(f"{key!r} doesn't tell settings apart. These do: {', '.join(keys) or 'none'}.")
        sizes = {key: group_ids(runs, [key]).max() + 1 for key in keys}
        columns = units if facet is None else as_list(facet)

        def left(*given: str) -> list[str]:
            return sorted((key for key in keys if not follows(runs, [key], given)), key=lambda key: -sizes[key])

        hues = as_list(color)
        if color is None and (free := left(*columns)):  # with the keys that merely go along with it
            hues = [key for key in keys if key in free and follows(runs, [key], free[:1])]
        if facet is None and not units:
            columns = [key for key in left(*hues) if sizes[key] <= MOST_FACETS][:1]
        return cls(runs, hues, columns, left(*hues, *columns))

    @cached_property
    def columns(self) -> pd.Series:
        """Each run's column of panels."""
        return categories(self.runs, self.facet)

    @cached_property
    def colors(self) -> dict[str, str]:
        names = list(categories(self.runs, self.color).cat.categories)
        ordered = len(self.color) == 1 and self.runs[self.color[0]].dtype.kind in "if"
        if len(names) <= (3 if ordered else len(PALETTE)):
            return dict(zip(names, PALETTE, strict=False))
        ramp = colormaps["viridis" if ordered else "turbo"](np.linspace(0.05, 0.9, len(names)))
        return dict(zip(names, map(to_hex, ramp), strict=True))

    @cached_property
    def dashes(self) -> dict[str, str]:
        """Empty where there are too many kinds of line to tell by their dashes."""
        names = categories(self.runs, self.rest).cat.categories
        return dict(zip(names, DASHES, strict=False)) if 1 < len(names) <= len(DASHES) else {}

    @cached_property
    def looks(self) -> dict[str, tuple[str, str]]:
        """Each setting's colour and dash."""
        roles = zip(
            self.runs["setting"], *(categories(self.runs, keys) for keys in (self.color, self.rest)), strict=True
        )
        return {setting: (self.colors[hue], self.dashes.get(dash, "-")) for setting, hue, dash in roles}

    def grid(self, metrics: Sequence[str], x: str, caption: str, ax: Panels) -> np.ndarray:
        """Labelled, empty panels: a row a metric and a column a facet, or with no facets a single row."""
        facets, title, legend = list(self.columns.cat.categories), ", ".join(self.color), self._legend()
        rows, columns = (len(metrics), len(facets)) if self.facet else (1, len(metrics))
        # The margins, in inches, leave room for the titles, the caption and the legend.
        right = 0.3 + 0.08 * max([len(title), *(len(str(entry.get_label())) + 6 for entry in legend)])
        width, height = max(3.2 * columns, 5) + 0.3 + right, max(2.2 * rows, 2.8) + 1.0
        margins = {"left": 0.8 / width, "right": 1 - right / width, "top": 1 - 0.4 / height, "bottom": 1.0 / height}
        axes = panels(rows, columns, (width, height), ax, wspace=0.22 if rows > 1 else 0.33, hspace=0.25, **margins)
        for metric, row in zip(metrics, axes.reshape(len(metrics), -1), strict=True):
            row[0].set_ylabel(plain(metric))
        for bottom in axes[-1]:
            bottom.set_xlabel(plain(x))
        if self.facet:
            for name, top in zip(facets, axes[0], strict=True):
                top.set_title(plain(f"{self.columns.name} = {name}"), size=10, pad=12)
        if legend:
            options = {"loc": "upper left", "bbox_to_anchor": (1.02, 1.04), "alignment": "left", "frameon": False}
            axes[0, -1].legend(handles=legend, title=plain(title), fontsize=9, **options)
        if self.rest and not self.dashes:
            caption += f" Lines of one colour differ in {', '.join(self.rest)}."
        place = ((0, 0), (-30, -40), "axes fraction", "offset points")
        axes[-1, 0].annotate(plain(caption.strip()), *place, size=8, color=INK, va="top", wrap=True)
        return axes

    def cells(self, axes: np.ndarray, table: pd.DataFrame) -> Iterator[tuple[Axes, str, pd.DataFrame, pd.DataFrame]]:
        """Each panel that has something to show, with its metric, its rows of `table` and its runs."""
        metrics = table["metric"].cat.categories
        for metric, row in zip(metrics, axes.reshape(len(metrics), -1), strict=True):
            for name, panel in zip(self.columns.cat.categories, row, strict=True):
                runs = self.runs[self.columns == name]
                points = table[(table["metric"] == metric) & table["setting"].isin(runs["setting"])]
                if points["mean"].notna().any():
                    yield panel, metric, points, runs
                else:
                    panel.text(0.5, 0.5, f"no {plain(metric)}", ha="center", color=INK, transform=panel.transAxes)
                    panel.set(xticks=[], yticks=[])

    def _legend(self) -> list[Line2D]:
        # Of a long ramp of colours, a sample is named. The leading space keeps a name that starts with _ in sight.
        names = list(self.colors)[:: -(-len(self.colors) // MOST_NAMES)] if self.color else []
        entries = [Line2D([], [], label=plain(f" {name}"), color=self.colors[name], lw=2) for name in names]
        for name, dash in self.dashes.items():
            entries.append(Line2D([], [], label=plain(f" {', '.join(self.rest)}={name}"), color=INK, ls=dash))
        return entries


def fit_scores(ax: Axes, low: float, high: float, kind: Metric) -> None:
    """Fit the vertical axis to this range, on a log scale where errors span more than a factor of ten."""
    ax.grid(axis="y")
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if kind.logarithmic and 0 < 10 * low < high:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        ax.yaxis.set(minor_locator=NullLocator(), major_formatter="{x:g}")
    ax.update_datalim([(0, low), (0, high)], updatex=False)
    ax.autoscale_view()


def left_out(runs: pd.DataFrame) -> str:
    """For a caption: how many runs aren't drawn."""
    failed = runs["status"].isin(["failed", "diverged"]).sum()
    if failed == len(runs):
        return "Every run failed or diverged."
    return f"Left out: {count(failed, 'run')} that failed or diverged." if failed else ""
