"""Draws the histograms of `Episodes.plot`, and the curves of `Episodes.plot_episode`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from workbench.data.actions import Label
from workbench.data.arrays import whole
from workbench.data.audit.faults import Audit
from workbench.data.episode_names import episode_name
from workbench.data.episodes import Episodes
from workbench.data.parts import columns_of

MAX_ACTIONS, MAX_OBSERVATIONS, MAX_BARS, MAX_CAMERAS, COLUMNS = 6, 12, 20, 4, 4
MAX_CURVES = 48  # panels of one episode
DARK = 32  # a frame with only lower values is treated as a grid of integer codes


@dataclass(frozen=True)
class Panel:
    title: str
    values: np.ndarray
    colour: str
    y_label: str = "share of steps"
    labels: Sequence[Label] = ()  # the name of each class, if `values` are class indices


def plot(data: Episodes) -> np.ndarray:
    """Draw histograms of returns, lengths, and the first dimensions of the action and the observation.

    Below them is a row for each camera, with frames from the first episode.
    """
    panels = [panel for panel in _panels(data) if len(panel.values)]
    cameras = list(data.images)[:MAX_CAMERAS] if len(data) else []
    histogram_rows = math.ceil(len(panels) / COLUMNS)
    total_rows = histogram_rows + len(cameras)
    figure = plt.figure(figsize=(2.6 * COLUMNS, 2 * total_rows + 0.4), layout="constrained")
    for index, panel in enumerate(panels):
        _draw(figure.add_subplot(total_rows, COLUMNS, index + 1), panel)
    for row, name in enumerate(cameras, histogram_rows):
        last = (data.lengths[0] if data.num_episodes else len(data)) - 1
        for column, step in enumerate(np.unique(np.linspace(0, last, COLUMNS).round().astype(int)).tolist()):
            ax = figure.add_subplot(total_rows, COLUMNS, row * COLUMNS + column + 1)
            _draw_frame(ax, data.images[name][step], f"{name}, step {step}")
    title = f"{data.name or 'Episodes'}: {len(data):,} steps"
    if data.obs_dim > MAX_OBSERVATIONS or data.action_dim > MAX_ACTIONS:
        title += " (first dimensions)"
    figure.suptitle(title, parse_math=False)
    return np.array(figure.axes)


def plot_episode(data: Episodes, index: int) -> np.ndarray:
    """A panel for each value, and a row of frames for each camera. A joint shares its panel with its target."""
    data.require_episodes("plot_episode")
    episode = data.select([whole("The episode's index", index, -data.num_episodes, data.num_episodes - 1)])
    index, audit = index % data.num_episodes, Audit(data)
    curves, cameras = _curves(episode, audit), list(data.images)[:MAX_CAMERAS]
    shown, columns = curves[:MAX_CURVES], 3 if len(curves) <= 9 else COLUMNS
    total_rows = (curve_rows := math.ceil(len(shown) / columns)) + len(cameras)
    figure = plt.figure(figsize=(2.6 * COLUMNS, 1.7 * total_rows + 1), layout="constrained")
    times, labelled = np.arange(len(episode)) / (data.fps or 1), {}
    for place, (title, lines) in enumerate(shown, 1):
        ax = figure.add_subplot(total_rows, columns, place)
        for role, values in lines.items():
            style = "steps-post" if role == "action" and data.action_kind != "continuous" else "default"
            colour = "C1" if role == "action" else "C0"
            (labelled[role],) = ax.plot(times, values, color=colour, drawstyle=style, linewidth=1.2)
        for label in ax.get_yticklabels():
            label.set_parse_math(False)
        ax.set_title(title, fontsize="medium", parse_math=False)
        ax.set_xlabel(("seconds" if data.fps else "step") if place > len(shown) - columns else "")
        ax.spines[["top", "right"]].set_visible(False)
    for row, name in enumerate(cameras, curve_rows):
        for column, step in enumerate(np.unique(np.linspace(0, len(episode) - 1, columns).astype(int)).tolist()):
            ax = figure.add_subplot(total_rows, columns, row * columns + column + 1)
            _draw_frame(ax, episode.images[name][step], f"{name}, step {step}")
    title = f"Episode {episode_name(data, index)}" + (f": {episode.tasks[0]}" if episode.tasks else "")
    title += f" (the first {MAX_CURVES} of {len(curves):,} values)" if len(curves) > MAX_CURVES else ""
    figure.suptitle(title + (f"\n{audit.faults[index].reason}" if index in audit.faults else ""), parse_math=False)
    figure.legend(labelled.values(), labelled.keys(), loc="outside lower center", ncols=2, frameon=False)
    return np.array(figure.axes)


def _curves(episode: Episodes, audit: Audit) -> list[tuple[str, dict[str, np.ndarray]]]:
    """Each panel's title and lines. The panels of the action come first."""
    names, observed = episode.observation_names, episode.observations
    followers = {name: name for name in episode.action_names if name in names}
    for column, driver in audit.pairs.drivers.items():  # those in the same units
        name, spans = audit.observation.names[column], (audit.observation.span[column], audit.action.span[driver])
        if max(spans) < 2 * min(spans) and name not in followers.values():
            followers.setdefault(episode.action_names[driver], name)
    curves = []
    for name, values in zip(episode.action_names, episode.raw_actions.reshape(len(episode), -1).T, strict=True):
        if (follower := followers.get(name)) and episode.action_kind == "continuous":
            title = name if follower == name else f"{follower}, {name}"
            curves.append((title, {"observation": observed[:, names.index(follower)], "action": values}))
        else:
            followers.pop(name, None)
            curves.append((name, {"action": values}))
    for name, columns in columns_of(episode.parts).items():
        own = [column for column in columns if names[column] not in followers.values()]
        curves += [] if episode.parts[name].is_task else [(names[i], {"observation": observed[:, i]}) for i in own]
    return curves


def _panels(data: Episodes) -> Iterator[Panel]:
    yield Panel("return", data.returns, "C2", "episodes")
    yield Panel("episode length", data.lengths, "C2", "episodes")
    rows = np.random.default_rng(0).permutation(len(data))[:100_000]
    actions = data.actions[rows].reshape(len(rows), data.action_dim)
    for index, values in enumerate(actions.T[:MAX_ACTIONS]):
        yield Panel(data.action_name(index), values, "C1", labels=data.choices[index] if data.choices else data.classes)
    parts = [part for part in data.parts.values() for _ in range(part.size)]  # each column's part
    for index, part in enumerate(parts[:MAX_OBSERVATIONS]):
        values = data.observations[rows, index]
        if part.kind == "category" and part.count <= MAX_BARS:
            indices = np.searchsorted(part.codes, values)
            yield Panel(data.observation_name(index), indices, "C0", labels=part.labels or part.codes)
        else:
            yield Panel(data.observation_name(index), values, "C0")


def _draw_frame(ax: Axes, frame: np.ndarray, title: str) -> None:
    """A grid of small numbers would look black, so it is brightened. Unless it is RGB, its first channel is drawn."""
    brightest = max(1, int(frame.max())) if frame.max() < DARK else 255
    shown = frame[..., :3] if frame.shape[-1] == 3 else frame[..., 0]
    ax.imshow(shown / brightest, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize="medium", parse_math=False)


def _draw(ax: Axes, panel: Panel) -> None:
    counts_episodes = panel.y_label == "episodes"
    weights = None if counts_episodes else np.full(len(panel.values), 1 / len(panel.values))
    if 0 < len(panel.labels) <= MAX_BARS:
        labels = [str(label) for label in panel.labels]
        ax.bar(range(len(labels)), np.bincount(panel.values, weights, len(labels)), color=panel.colour)
        ax.set_xticks(range(len(labels)), labels, parse_math=False, rotation=90 if len("".join(labels)) > 20 else 0)
    else:
        ax.hist(panel.values.astype(np.float64), bins=31, weights=weights, color=panel.colour)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=counts_episodes))
    ax.set_ylabel(panel.y_label)
    ax.set_title(panel.title, fontsize="medium", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
