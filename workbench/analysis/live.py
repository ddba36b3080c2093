"""Curves that grow in a notebook while a sweep trains.

A frame is a few lines of SVG, which take milliseconds where a Matplotlib figure takes most of a second. Within a
budget of 5% of the sweep's time, that is a frame every second or two in place of three a minute.
"""

import sys
import time
from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.results import Results
from workbench.analysis.settings import number
from workbench.analysis.wording import LITERAL, PALETTE

BUDGET = 0.05  # of the time elapsed
WIDTH, HEIGHT, MARGIN = 230, 150, 62  # of a panel, in pixels


class LiveCurves:
    """Shows a sweep's curves below the cell that runs it. Outside a Jupyter kernel it does nothing."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        ipython = sys.modules.get("IPython")
        self._active = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
        self._handle: Any = None
        self._clock, self._start = clock, clock()
        self._spent, self._last = 0.0, 0.05  # seconds on all frames, and on the last; a guess until there is one

    def update(self, load: Callable[[], Results]) -> None:
        """Load and draw, if the budget has room for a frame half as dear again as the last."""
        start = self._clock()
        if not self._active or self._spent + 1.5 * self._last > BUDGET * (start - self._start):
            return
        from IPython.display import HTML, display

        try:
            curves = load().curves()
        except ValueError:  # no run has been written yet
            curves = pd.DataFrame()
        if len(curves) and self._handle:
            self._handle.update(HTML(frame(curves)))
        elif len(curves):
            self._handle = display(HTML(frame(curves)), display_id=True)
        self._last = self._clock() - start
        self._spent += self._last

    def close(self) -> None:
        """Take the curves away: the last frame is out of date, and `Results.plot` draws the finished ones."""
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)
        self._active, self._handle = False, None


def frame(curves: pd.DataFrame) -> str:
    """`Results.curves` as a panel a metric, a line a setting."""
    colors = {setting: PALETTE[i % len(PALETTE)] for i, setting in enumerate(curves["setting"].unique())}
    epochs, panels = curves["epoch"].max(), []
    for metric, points in curves.groupby("metric", observed=True):
        mean = points["mean"].to_numpy()
        y = np.log(mean) if "loss" in metric and mean.min() > 0 else mean
        y = 24 + HEIGHT * (y.max() - y) / (np.ptp(y) or 1)
        x = MARGIN + WIDTH * (points["epoch"].to_numpy() - 1) / max(epochs - 1, 1)
        lines = "".join(
            f'<path d="M{" ".join(f"{x[i]:.1f},{y[i]:.1f}" for i in rows)}h0" stroke="{colors[setting]}">'
            f"<title>{escape(setting)}</title></path>"
            for setting, rows in points.groupby("setting", sort=False).indices.items()
        )
        panels.append(
            f'<svg width="{MARGIN + WIDTH + 4}" height="{HEIGHT + 44}" font-size="11" fill="currentColor">'
            f'<text x="{MARGIN}" y="12" font-weight="bold">{escape(metric)}</text><g text-anchor="end">'
            f'<text x="{MARGIN - 6}" y="28">{number(mean.max())}</text>'
            f'<text x="{MARGIN - 6}" y="{HEIGHT + 24}">{number(mean.min())}</text>'
            f'<text x="{MARGIN + WIDTH}" y="{HEIGHT + 40}">epoch {epochs}</text></g>'
            f'<g fill="none" stroke-width="2" stroke-linecap="round">'
            f'<path d="M{MARGIN},24v{HEIGHT}h{WIDTH}" stroke="#8884"/>{lines}</g></svg>'
        )
    names = [f'<span style="color: {color}">■</span> {escape(setting)}' for setting, color in colors.items()]
    legend = " &emsp; ".join(names) if len(names) <= len(PALETTE) else "Point at a line to see its setting."
    return LITERAL.format(f"{''.join(panels)}<br><small>{legend}</small>")
