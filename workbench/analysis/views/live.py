"""Curves that grow in a notebook while a sweep trains. They are plain SVG: Matplotlib would eat the time budget."""

import sys
import time
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from workbench.analysis.frames import number
from workbench.analysis.results import Results
from workbench.analysis.views.colors import PALETTE
from workbench.analysis.wording import LITERAL

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

BUDGET = 0.05  # of the time elapsed
WIDTH, HEIGHT, LEFT, TOP = 230, 150, 62, 24  # of a panel, in pixels


class LiveCurves:
    """Shows a sweep's curves below the cell that runs it. Outside a Jupyter kernel it does nothing."""

    def __init__(self) -> None:
        ipython = sys.modules.get("IPython")
        self._active = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
        self._handle: DisplayHandle | None = None
        self._start = time.perf_counter()
        self._spent, self._last = 0.0, 0.08  # seconds on all frames, and on the last; a guess until there is one

    def update(self, load: Callable[[], Results]) -> None:
        """Load and draw, if the budget has room for a frame half as dear again as the last."""
        start = time.perf_counter()
        if not self._active or self._spent + 1.5 * self._last > BUDGET * (start - self._start):
            return
        from IPython.display import HTML, display

        try:
            page = frame(load())
        except ValueError:  # no run has been written yet
            page = ""
        if page and self._handle:
            self._handle.update(HTML(page))
        elif page:
            self._handle = display(HTML(page), display_id=True)
        self._last = time.perf_counter() - start
        self._spent += self._last

    def close(self) -> None:
        """Take the curves away: the last frame is out of date, and `Results.plot` draws the finished ones."""
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)
        self._active, self._handle = False, None


def frame(results: Results) -> str:
    """A panel a metric and a line a setting, or nothing while there is no curve yet."""
    colors = {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(results.runs["setting"].unique())}
    panels = ""
    for metric, points in results.curves().groupby("metric", observed=True):
        route = points[["epoch", "mean"]].to_numpy()
        lines = {name: route[rows] for name, rows in points.groupby("setting", sort=False).indices.items()}
        if any(len(line) > 1 for line in lines.values()):
            panels += _panel(metric, results.describe(metric).logarithmic, lines, colors)
    names = [f'<span style="color: {color}">■</span> {escape(name)}' for name, color in colors.items()]
    legend = " &emsp; ".join(names) if len(names) <= len(PALETTE) else "Point at a line to see its setting."
    return panels and LITERAL.format(f"{panels}<br><small>{legend}</small>")


def _panel(metric: str, logarithmic: bool, lines: dict[str, np.ndarray], colors: dict[str, str]) -> str:
    points = np.concatenate(list(lines.values()))
    (first, low), (last, high) = points.min(axis=0), points.max(axis=0)
    scale = np.log if logarithmic and low > 0 else np.asarray
    paths = ""
    for name, line in lines.items():
        xs = np.interp(line[:, 0], [first, last], [LEFT, LEFT + WIDTH])
        ys = np.interp(scale(line[:, 1]), scale([low, high]), [TOP + HEIGHT, TOP])
        route = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        paths += f'<path d="M{route}h0" stroke="{colors[name]}"><title>{escape(name)}</title></path>'
    return f"""<svg width="{LEFT + WIDTH + 4}" height="{TOP + HEIGHT + 20}" font-size="11" fill="currentColor">
        <text x="{LEFT}" y="12" font-weight="bold">{escape(metric)}</text><g text-anchor="end">
        <text x="{LEFT - 6}" y="{TOP + 4}">{number(high)}</text>
        <text x="{LEFT - 6}" y="{TOP + HEIGHT}">{number(low)}</text>
        <text x="{LEFT + WIDTH}" y="{TOP + HEIGHT + 16}">epoch {last:.0f}</text></g>
        <g fill="none" stroke-width="2" stroke-linecap="round">
        <path d="M{LEFT},{TOP}v{HEIGHT}h{WIDTH}" stroke="#8884"/>{paths}</g></svg>"""
