"""Whether actions are classes or numbers, and which class each one is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.data.arrays import Locate, at_row, listed, rows

FEW = 32  # a column with at most this many distinct whole numbers is taken for classes
MAX_CLASSES = 10_000
ACTION_KINDS = ("discrete", "continuous", "multi")

ActionKind = Literal["discrete", "continuous", "multi"]
Label = int | float | str  # the user's own value for a discrete action


@dataclass(frozen=True)
class Actions:
    """Actions as `Episodes` holds them."""

    values: np.ndarray
    classes: tuple[Label, ...] = ()
    choices: tuple[tuple[Label, ...], ...] = ()


def read_actions(
    actions: np.ndarray, kind: str, choices: Sequence[Sequence[Label]] = (), locate: Locate = at_row
) -> Actions:
    """The user's values as actions of this kind. `choices` has the classes of each choice a step, if they are known."""
    table = rows(actions)
    if kind == "continuous":
        if actions.dtype.kind not in "biuf":
            raise ValueError(f"Continuous actions must be numbers, got {actions.flat[0]}. Check env and action_kind.")
        return Actions(table.astype(np.float32, copy=False))
    if kind == "discrete":
        classes = choices[0] if len(choices) == 1 else None
        if is_one_hot(table) and (classes is None or len(classes) == table.shape[1]):
            return Actions(table.argmax(axis=1), tuple(classes or range(table.shape[1])))
        return Actions(*encode(actions, classes, locate))
    if choices and len(choices) != table.shape[1]:
        raise ValueError(
            f"The actions have {table.shape[1]} values a step, and the env takes {len(choices)} choices. "
            "Pass the env that the data came from, or pick the columns with actions=[...]."
        )
    encoded = [encode(column, choices[i] if choices else None, locate) for i, column in enumerate(table.T)]
    return Actions(np.column_stack([indices for indices, _ in encoded]), (), tuple(each for _, each in encoded))


def is_one_hot(table: np.ndarray) -> bool:
    if table.shape[1] < 2 or table.dtype.kind not in "biuf":
        return False
    return bool(((table == 0) | (table == 1)).all() and (table.sum(axis=1) == 1).all())


def guess_kind(actions: np.ndarray, notices: list[str]) -> ActionKind:
    """The kind of action that these values suggest."""
    is_several = rows(actions).shape[1] > 1
    if actions.dtype.kind not in "iuf":
        return "multi" if is_several else "discrete"
    if any((part != part.round()).any() for part in (actions[:1000], actions)):  # the first look usually settles it
        return "continuous"
    if is_several:
        advice = "If they are choices, such as buttons, pass action_kind='multi'."
        if is_one_hot(rows(actions)):
            advice = "If they are one-hot, pass action_kind='discrete'."
        notices.append(f"The actions are several whole numbers a step, and were taken as continuous. {advice}")
        return "continuous"
    values = _distinct(actions.ravel())
    discrete = len(values) <= FEW or (actions.dtype.kind != "f" and values[0] >= 0)
    kind, other = ("discrete", "continuous") if discrete else ("continuous", "discrete")
    notices.append(
        f"The actions are whole numbers ({len(values):,} distinct), and were taken as {kind}. "
        f"If they are {other}, pass action_kind={other!r}."
    )
    return "discrete" if discrete else "continuous"


def encode(
    actions: np.ndarray, classes: Sequence[Label] | None, locate: Locate
) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Each action's index among the classes, and the classes: those given, or else those that occur."""
    if rows(actions).shape[1] != 1:
        raise ValueError(
            f"A discrete action is one value a step, or one-hot, and these have {rows(actions).shape[1]}. Check env, "
            "pass action_kind='multi' for several choices a step, or pick one column with actions=[...]."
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
