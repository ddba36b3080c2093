"""What every format's reader returns: a table of named columns, which are read lazily."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from workbench.data.actions import Label
from workbench.data.arrays import Locate, at_row
from workbench.data.building.roles import END_FLAGS
from workbench.data.envs.source import EnvSource
from workbench.data.images import Blocks, in_blocks
from workbench.data.parts import Part
from workbench.readers import cells, names
from workbench.readers.normalization import Normalization

Layout = Literal["episodes", "time"]  # what the first axis of nested arrays counts
UNNAMED_COLUMN = ""  # the column name of an unnamed array


class NoSteps(ValueError):
    """The source is readable, but holds no steps. Such a file is skipped if it is in a folder."""


@dataclass(frozen=True)
class Column:
    """A lazy array: its shape and dtype are known before it is read. Its methods return new lazy columns."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]
    blocks: Blocks | None = None  # reads the rows a few at a time, for images
    is_encoded: bool = False
    frame_rows: np.ndarray | None = None  # for images that several steps share, each step's row of `blocks`

    def __len__(self) -> int:
        return self.shape[0]

    @staticmethod
    def of(values: np.ndarray) -> "Column":
        return Column(values.shape, values.dtype, lambda: values, partial(in_blocks, values))

    @staticmethod
    def encoded(blocks: Blocks) -> "Column":
        """A column of encoded images or video frames. Its shape is a placeholder, since only decoding reveals it."""
        return Column((0, 2, 2, 3), np.dtype(np.uint8), lambda: np.concatenate(list(blocks())), blocks, True)

    def in_blocks(self) -> Iterable[np.ndarray]:
        return self.blocks() if self.blocks else [self.read()]

    @property
    def is_image(self) -> bool:
        sides, is_bytes = [side for side in self.shape[1:] if side > 1], self.dtype == np.uint8
        if len(sides) == 2:
            return is_bytes or min(sides) >= 16
        return len(sides) > 2 or (is_bytes and math.prod(sides) > 128)  # more bytes than Atari's RAM: a JPEG

    @property
    def is_scalar(self) -> bool:
        """Whether each row is a single value."""
        return math.prod(self.shape[1:]) == 1

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf"

    def cached(self) -> "Column":
        return replace(self, read=cache(self.read))

    def take(self, rows: np.ndarray) -> "Column":
        """These rows, which may repeat. A frame is still decoded and stored only once."""
        shape, read = (len(rows), *self.shape[1:]), cache(lambda: self.read()[rows])
        if not self.is_image:
            return Column(shape, self.dtype, read)
        frame_rows = rows if self.frame_rows is None else self.frame_rows[rows]
        return replace(self, shape=shape, read=read, blocks=self.in_blocks, frame_rows=frame_rows)

    def where(self, kept: np.ndarray) -> "Column":
        if self.frame_rows is not None:
            return self.take(np.flatnonzero(kept))

        def blocks() -> Iterator[np.ndarray]:
            start = 0
            for block in self.in_blocks():
                yield block[kept[start : start + len(block)]]
                start += len(block)

        return replace(self, shape=(int(kept.sum()), *self.shape[1:]), read=lambda: self.read()[kept], blocks=blocks)

    def transposed(self) -> "Column":
        """The column with its first two axes swapped."""
        return Column((self.shape[1], self.shape[0], *self.shape[2:]), self.dtype, lambda: self.read().swapaxes(0, 1))


@dataclass(frozen=True)
class Timing:
    """What joining one recording's signals by time came to. Times are in seconds."""

    intervals: dict[str, float]  # each signal's usual interval
    staleness: dict[str, float]  # the greatest age of each signal's value at an action
    early: int  # how many actions came before the first observation
    stale: int  # how many came during a long gap in the observation
    assumed_seconds: str  # the name of a clock whose unit is unknown
    gaps: int = 0  # how many long gaps ended an episode


@dataclass
class Table:
    columns: dict[str, Column]
    # What the format declares. The user's options override it, and it overrides guesses from names and values.
    env: EnvSource | str | None = None
    action_kind: str | None = None
    choices: Sequence[Sequence[Label]] = ()  # the classes of each discrete dimension of the action
    observations: list[str] = field(default_factory=list)  # the names of the observation's columns
    actions: list[str] = field(default_factory=list)
    parts: dict[str, Part] = field(default_factory=dict)  # the observation's columns, each with its kind and shape
    roles: dict[str, str] = field(default_factory=dict)  # the columns of other roles, such as "successes"
    task_texts: Mapping[int, str] = field(default_factory=dict)  # if the column of the role "tasks" holds indices
    value_names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by column, a name for each of its values
    categories: list[str] = field(default_factory=list)  # the columns that hold labels
    clocks: dict[str, str] = field(default_factory=dict)  # if the columns have different rates, each one's clock column
    aliases: dict[str, list[str]] = field(default_factory=dict)  # other names by which options may pick columns
    positions: list[str] = field(default_factory=list)  # the source's columns in order, if some were taken out
    folder: Path | None = None  # where the paths in its cells start from; by default, the working folder
    is_text_file: bool = False  # whether its numbers were parsed from text, which has no types
    fps: float | None = None
    clock_rates: list[float | None] = field(default_factory=list)  # each recording's, if its clock is steady
    cameras: list[str] = field(default_factory=list)  # a robot's, which are used unless a vector shows the scene
    missing_cameras: dict[str, str] = field(default_factory=dict)  # for each one whose frames can't be had, the reason
    scalars: dict[str, object] = field(default_factory=dict)  # the file's single values and attributes
    normalization: Normalization | None = None
    swaps_red_and_blue: bool = False  # whether its JPEG or PNG frames decode with those two channels exchanged
    layout: Layout | None = None
    is_shard: bool = False  # whether the format's files are usually parts of one table
    # Derived flags for each step: "episode_starts", "cuts" (an episode must end here), "parallel" and splits.
    # "episode_labels" is no flag, but the name of the step's episode.
    marks: dict[str, np.ndarray] = field(default_factory=dict)
    final_rows: np.ndarray | None = None  # the rows that only hold an episode's final observation
    # For messages to the user.
    notices: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # the source's arrays that aren't among the columns
    timings: list[Timing] = field(default_factory=list)
    possible_ids: list[str] = field(default_factory=list)  # columns that look like episode ids, if nothing marks any
    locate: Locate = at_row
    decimal_comma: bool = False
    # For the key under which decoded frames are cached.
    files_version: Callable[[], str | None] = lambda: None  # identifies its files' contents; None if that is unreliable
    place: str = ""  # which table in those files it is
    is_self_contained: Callable[[], bool] = lambda: True  # false if it links to files outside the source

    def with_notice(self, notice: str) -> "Table":
        return replace(self, notices=[*self.notices, notice])

    def where(self, kept: np.ndarray) -> "Table":
        """Keep only these rows. The table must have one row per step."""
        places = np.flatnonzero(kept)
        cut = {
            name: each.where(kept) for name, each in self.columns.items() if len(each) == len(kept) or each.is_encoded
        }
        return replace(
            self,
            columns=self.columns | cut,
            marks={role: mark[kept] for role, mark in self.marks.items()},
            final_rows=None if self.final_rows is None else self.final_rows[kept],
            locate=lambda row: self.locate(places[row]),
        )

    def with_final_rows(self, final_rows: np.ndarray) -> "Table":
        """Mark the rows that hold only an episode's final observation. An episode with no other row is dropped."""
        starts = np.append(True, final_rows[:-1])
        return replace(self, final_rows=final_rows, marks=self.marks | {"episode_starts": starts}).where(
            ~(final_rows & starts)
        )


def stack(
    first: Mapping[str, Column],
    lengths: Sequence[int],
    read: Callable[[str], Iterable[ArrayLike]],
    place: Locate = "Episode {}".format,
) -> dict[str, Column]:
    """Concatenate episodes lazily, given the first episode's columns. `read(name)` yields that column of each episode.

    Arrays that don't have one row per step, such as an episode's seed or its initial state, are left out.
    """

    def episodes(name: str) -> Iterator[np.ndarray]:
        for episode, (part, length) in enumerate(zip(map(np.asarray, read(name)), lengths, strict=True)):
            if episode == 0:
                extra = int(part.shape[:1] == (length + 1,))  # the final observation
            if part.shape[:1] != (length + extra,):
                raise ValueError(f'{place(episode)}, "{name}": expected {length + extra} rows, got shape {part.shape}.')
            yield part

    def join(name: str) -> np.ndarray:
        if _is_per_episode(name, first[name], lengths[0]):
            return expand_to_steps(name, np.ravel([np.asarray(part) for part in read(name)]), lengths)
        parts = list(episodes(name))
        if len({part.shape[1:] for part in parts}) > 1:  # a malformed cell, which is reported later with its row
            return cells.objects([row for part in parts for row in part])
        return np.concatenate(parts)

    columns = {"episode_starts": Column((sum(lengths),), np.dtype(bool), partial(start_flags, lengths))}
    for name, column in first.items():
        is_named = names.role(name) or names.is_observation_key(name) or names.matching([name], names.OBSERVATIONS[:1])
        has_steps = column.shape and (is_named or column.is_encoded or len(column) - lengths[0] in (0, 1))
        if has_steps or _is_per_episode(name, column, lengths[0]):
            shape, blocks = (sum(lengths), *column.shape[1:]), partial(episodes, name) if has_steps else None
            columns.setdefault(name, Column(shape, column.dtype, partial(join, name), blocks, column.is_encoded))
    return columns


def _is_per_episode(name: str, column: Column, length: int) -> bool:
    """Whether a column is one flag, id, length or split for the whole episode."""
    is_single = not column.shape or (column.shape == (1,) and length > 1)
    is_length = names.matching([name], names.LENGTHS)
    is_split = not column.is_numeric and names.matching([name], names.SPLIT_COLUMNS)
    return is_single and (bool(is_length or is_split) or names.role(name) not in (None, "rewards", "steps"))


def describes_episode(name: str, value: np.ndarray) -> bool:
    """Whether a scalar is an episode's length, or says how the episode ended, as opposed to being a setting."""
    if value.ndim or value.dtype.kind not in "biuf":
        return False
    plain = names.split_number(name.rpartition("/")[2])[0]
    if names.role(plain) in END_FLAGS:
        return value.dtype == bool
    return value in (0, 1) if names.role(plain) == "successes" else bool(names.matching([plain], names.LENGTHS))


def start_flags(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """A flag for each step, which is true on the first step of each episode."""
    marks = np.zeros(int(np.sum(lengths)) + 1, bool)
    marks[np.cumsum(lengths) - lengths] = True
    return marks[:-1]


def expand_to_steps(name: str, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Expand one value per episode to one per step. An end flag is set only on the episode's last step."""
    repeated = np.repeat(values, lengths)
    if names.role(name) in END_FLAGS and repeated.dtype.kind in "biuf":
        return repeated * np.roll(start_flags(lengths), -1)
    return repeated


def array(values: object) -> np.ndarray:
    """Convert a list to a numeric array if possible, and otherwise to an object array."""
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    try:
        numeric = np.array(values) if values and not isinstance(values[0], str) else cells.objects(values)
    except ValueError:
        return cells.objects(values)
    return numeric if numeric.dtype.kind in "biuf" else cells.objects(values)


def as_integers(column: Column) -> np.ndarray | None:
    """The column as int64 [N] if each row is one whole number, and otherwise None."""
    if column.dtype.kind not in "iuf" or not column.is_scalar:
        return None
    values = column.read().ravel()
    return values.astype(np.int64) if np.isfinite(values).all() and (values == values.round()).all() else None


def as_flags(column: Column) -> np.ndarray | None:
    """The column as booleans if it holds only 0 and 1, and otherwise None."""
    if not column.is_numeric:
        return None
    values = column.read()
    return values.astype(bool) if ((values == 0) | (values == 1)).all() else None
