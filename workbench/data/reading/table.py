"""What every reader yields: named columns, of which only those that turn out to be needed are read."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.data.actions import Label
from workbench.data.arrays import Locate, at_row
from workbench.data.envs.source import EnvSource
from workbench.data.parts import Part
from workbench.data.reading import cells, names


@dataclass(frozen=True)
class Column:
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]

    def __len__(self) -> int:
        return self.shape[0]

    @staticmethod
    def of(values: np.ndarray) -> "Column":
        return Column(values.shape, values.dtype, lambda: values)

    @property
    def is_image(self) -> bool:
        sides, is_bytes = [side for side in self.shape[1:] if side > 1], self.dtype == np.uint8
        if len(sides) == 2:
            return is_bytes or min(sides) >= 16
        return len(sides) > 2 or (is_bytes and math.prod(sides) > 128)  # Atari's RAM is 128 bytes; more is a JPEG


IMAGE = Column((0, 2, 2, 3), np.dtype(np.uint8), lambda: np.zeros(0))  # stands for an encoded image or a video


@dataclass
class Table:
    columns: dict[str, Column]
    env: EnvSource | str | None = None
    action_kind: str | None = None
    choices: Sequence[Sequence[Label]] = ()  # the classes of each choice a step; one choice, for discrete actions
    parts: dict[str, Part] = field(default_factory=dict)  # by column: the observation, where the format declares it
    roles: dict[str, str] = field(default_factory=dict)  # the columns that it declares, such as for "successes"
    splits: dict[str, np.ndarray] = field(default_factory=dict)
    locate: Locate = at_row
    decimal_comma: bool = False


def require_memory(size: int) -> None:
    """Refuse arrays or text of `size` bytes unless they fit twice over: as read, and as converted."""
    if size > 50e6:
        import psutil

        if 2 * size > (free := psutil.virtual_memory().available):
            raise ValueError(
                f"Loading needs about {2 * size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
                "Pick fewer columns with observations=[...], or save a part of the data."
            )


def stack(
    first: Mapping[str, Column], lengths: Sequence[int], read: Callable[[str], Iterable[Any]]
) -> dict[str, Column]:
    """Join episodes, given the first one's columns. `read(name)` yields a column of each episode in turn."""

    def join(name: str) -> np.ndarray:
        parts = [np.asarray(part) for part in read(name)]
        if not first[name].shape:
            return np.repeat(parts, lengths)
        extra = int(parts[0].shape[:1] == (lengths[0] + 1,))  # the final observation
        for episode, (part, length) in enumerate(zip(parts, lengths, strict=True)):
            if part.shape[:1] != (length + extra,):
                raise ValueError(
                    f'Episode {episode}, "{name}": expected {length + extra} rows, got shape {part.shape}.'
                )
        if len({part.shape[1:] for part in parts}) > 1:  # some cell is bad, and is reported with its row
            return cells.objects([row for part in parts for row in part])
        return np.concatenate(parts)

    def starts() -> np.ndarray:
        marks = np.zeros(sum(lengths) + 1, bool)
        marks[np.cumsum([0, *lengths])] = True
        return marks[:-1]

    columns = {"episode_starts": Column((sum(lengths),), np.dtype(bool), starts)}
    for name, column in first.items():
        if column.shape or names.role(name) not in (None, "rewards", "steps"):  # one flag or id may cover an episode
            columns.setdefault(name, Column((sum(lengths), *column.shape[1:]), column.dtype, partial(join, name)))
    return columns


def unroll(columns: dict[str, Column], action: str) -> dict[str, Column]:
    """A row a step, where a row is a whole episode or a batch of steps. Other tables come back as they are."""
    is_ragged = len(columns[action].shape) == 1
    if (is_ragged and columns[action].dtype != object) or columns[action].shape[1:2] == (1,):
        return columns
    first = {  # the first row of each column
        name: Column.of(array(each.read()[0])) if each.dtype == object else replace(each, shape=each.shape[1:])
        for name, each in columns.items()
        if each.shape[:1] == columns[action].shape[:1]
    }
    if not (acts := first[action]).shape:
        return columns
    alike = [name for name, each in first.items() if name != action and each.shape and len(each) - len(acts) in (0, 1)]
    # A row of floats may be one action. It is a run of them if it varies in length, or has a reward or flag for each.
    has_matrix = any(len(first[name].shape) == 2 for name in alike) and (len(acts.shape) == 2 or acts.dtype.kind != "f")
    if not (has_matrix or (is_ragged and alike) or any(map(names.role, alike))):
        return columns
    lengths = [len(row) if row.ndim else 1 for row in map(array, columns[action].read())]
    steps = stack(first, lengths, lambda name: map(array, columns[name].read()))
    if "episode_ids" in map(names.role, alike) and "episode_starts" not in columns:  # batches, which episodes may span
        del steps["episode_starts"]
    return steps | {name: each for name, each in columns.items() if each is IMAGE}


def array(values: Any) -> np.ndarray:
    """A list as a numeric array where it is one, and otherwise as an array of its cells."""
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    try:
        numeric = np.array(values) if values and not isinstance(values[0], str) else cells.objects(values)
    except ValueError:
        return cells.objects(values)
    return numeric if numeric.dtype.kind in "biuf" else cells.objects(values)
