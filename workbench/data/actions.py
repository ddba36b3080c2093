"""Whether actions are classes or numbers, and which class each one is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.data.arrays import Locate, listed, rows

FEW = 32  # a column with at most this many distinct whole numbers is taken for classes
MAX_CLASSES = 10_000


def guess_kind(actions: np.ndarray, notices: list[str]) -> str:
    """The kind of action that these values suggest."""
    if actions.dtype.kind not in "iuf":
        return "discrete"
    if any((part != part.round()).any() for part in (actions[:1000], actions)):  # the first look usually settles it
        return "continuous"
    if rows(actions).shape[1] > 1:
        notices.append("The actions are several whole numbers a step, and were taken as continuous.")
        return "continuous"
    values = _distinct(actions.ravel())
    discrete = len(values) <= FEW or (actions.dtype.kind != "f" and values[0] >= 0)
    kind, other = ("discrete", "continuous") if discrete else ("continuous", "discrete")
    notices.append(
        f"The actions are whole numbers ({len(values):,} distinct), and were taken as {kind}. "
        f"If they are {other}, pass action_kind={other!r}."
    )
    return kind


def encode(actions: np.ndarray, classes: Sequence[Any] | None, locate: Locate) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each action's index among the classes, and the classes: those given, or else those that occur."""
    if rows(actions).shape[1] != 1:
        raise ValueError(
            f"A discrete action is one value a step, and these have {rows(actions).shape[1]}. "
            "Check env and action_kind, or pick one column with actions=[...]."
        )
    actions = actions.ravel()
    if actions.dtype.kind not in "biuf":
        actions = actions.astype(str)
    elif actions.dtype.kind != "f" or ((actions == actions.round()) & (abs(actions) < 2**53)).all():
        actions = actions.astype(np.int64, copy=False)
    values = _distinct(actions)
    if len(values) > MAX_CLASSES:
        raise ValueError(
            f"There are {len(values):,} distinct discrete actions, and the limit is {MAX_CLASSES:,}. "
            "If they are quantities, pass action_kind='continuous'."
        )
    if classes is None:  # small indices stay as they are, also where some never occur
        are_indices = values.dtype.kind == "i" and values[0] >= 0 and values[-1] < max(FEW, 2 * len(values))
        classes = range(values[-1] + 1) if are_indices else values.tolist()
    index = {value: position for position, value in enumerate(classes)}
    if unknown := [value for value in values.tolist() if value not in index]:
        raise ValueError(
            f"{locate(int((actions == unknown[0]).argmax()))}: the action {unknown[0]!r} doesn't fit the env, whose "
            f"discrete actions are {listed(classes)}. Pass the env that the data came from, or renumber the actions."
        )
    positions = np.array([index[value] for value in values.tolist()])
    unchanged = values.dtype.kind == "i" and (positions == values).all()
    return actions if unchanged else positions[values.searchsorted(actions)], tuple(classes)


def _distinct(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "i" and values.min() >= 0 and values.max() < MAX_CLASSES:
        return np.flatnonzero(np.bincount(values))  # far quicker than sorting
    return np.unique(values)
