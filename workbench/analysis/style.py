"""What the plots share. Nothing here changes Matplotlib's global settings."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from workbench.analysis.settings import number

INK, FAINT = "#555555", "#e6e6e6"


def panels(rows: int, columns: int, size: tuple[float, float], ax: Any) -> np.ndarray:
    """Axes as `[rows, columns]`: the caller's, or those of a new pyplot figure of `size` inches."""
    if ax is None:
        ax = plt.subplots(rows, columns, figsize=size, layout="constrained")[1]
    if np.size(ax) != rows * columns:
        raise ValueError(f"This plot needs {rows} × {columns} axes and got {np.size(ax)}. Pass those, or leave out ax.")
    for panel in np.ravel(ax):
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[["left", "bottom"]].set_color("#bbbbbb")
        panel.tick_params(length=0, pad=5, labelsize=9, labelcolor=INK, grid_color=FAINT)
        panel.set_axisbelow(True)
    return np.reshape(ax, (rows, columns))


def plain(text: object) -> str:
    """Text that Matplotlib won't take for mathematics."""
    return str(text).replace("$", r"\$")


def mark(ax: Axes, references: Mapping[str, float], vertical: bool = False) -> None:
    """Rule a labelled line at each reference. One so far off that it would flatten the scores is named at the edge."""
    axis, set_limits = (ax.xaxis, ax.set_xlim) if vertical else (ax.yaxis, ax.set_ylim)
    scale = axis.get_transform()
    low, high = scale.transform(axis.get_view_interval())
    span = high - low
    places = {name: scale.transform([value])[0] for name, value in references.items()}
    near = {name: place for name, place in places.items() if low - span < place < high + span}
    low, high = (
        min([low, *(p - span / 10 for p in near.values())]),
        max([high, *(p + span / 10 for p in near.values())]),
    )
    set_limits(*scale.inverted().transform([low, high]))
    text: dict[str, Any] = {"fontsize": 8, "color": INK, "textcoords": "offset points"}
    for i, (name, value) in enumerate(references.items()):
        label, place = f"{plain(name)} {number(value)}", np.clip((places[name] - low) / (high - low), 0, 1)
        if name in near:
            (ax.axvline if vertical else ax.axhline)(value, color=INK, lw=0.8, ls=(0, (4, 3)), zorder=1, label=name)
        else:
            label += (" ←", " →", " ↓", " ↑")[2 * (not vertical) + int(place)]
        if vertical:
            side = {"xytext": (-4, 3 + 10 * i), "ha": "right"} if place > 0.5 else {"xytext": (4, 3 + 10 * i)}
            ax.annotate(label, (place, 0), xycoords="axes fraction", **side, **text)
        else:
            crowded = sum(
                abs(np.clip((places[other] - low) / (high - low), 0, 1) - place) < 0.08
                for other in list(references)[:i]
            )
            ax.annotate(label, (1, place), (-2, 2 - 11 * crowded), xycoords="axes fraction", ha="right", **text)
