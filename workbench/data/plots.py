"""A dataset at a glance."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator

from workbench.data.episodes import Episodes

MAX_ACTIONS, MAX_OBSERVATIONS, ACROSS = 6, 12, 4


def plot(data: Episodes) -> Any:
    """A histogram each of returns, lengths, and the first dimensions of the action and the observation."""
    rows = np.random.default_rng(0).permutation(len(data))[:100_000]
    panels = [("return", data.returns, "C2"), ("episode length", data.lengths, "C2")]
    actions = data.actions[rows].reshape(len(rows), data.action_dim).T[:MAX_ACTIONS]
    panels += [(f"action[{i}]" if data.action_dim > 1 else "action", each, "C1") for i, each in enumerate(actions)]
    panels += [
        (data.observation_name(i), each, "C0") for i, each in enumerate(data.observations[rows].T[:MAX_OBSERVATIONS])
    ]
    panels = [panel for panel in panels if len(panel[1])]
    down = math.ceil(len(panels) / ACROSS)
    figure = plt.figure(figsize=(2.6 * ACROSS, 2 * down + 0.4), layout="constrained")
    for index, (title, values, colour) in enumerate(panels):
        ax = figure.add_subplot(down, ACROSS, index + 1, ylabel="episodes" if colour == "C2" else "share of steps")
        weights = None if colour == "C2" else np.full(len(values), 1 / len(values))
        if colour == "C1" and data.discrete and data.num_actions <= 20:
            ax.bar(range(data.num_actions), np.bincount(values, weights, data.num_actions), color=colour)
            labels = [str(label) for label in data.classes]
            ax.set_xticks(range(len(labels)), labels, parse_math=False, rotation=90 * (len("".join(labels)) > 20))
        else:
            ax.hist(values.astype(np.float64), bins=31, weights=weights, color=colour)
            ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=colour == "C2"))
        ax.set_title(title, fontsize="medium", parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
    is_cut = data.obs_dim > MAX_OBSERVATIONS or data.action_dim > MAX_ACTIONS
    figure.suptitle(f"{data.name or 'Episodes'}: {len(data):,} steps{' (first dimensions)' * is_cut}", parse_math=False)
    return np.array(figure.axes)
