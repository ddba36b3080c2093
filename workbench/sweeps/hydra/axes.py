"""A sweep's axes: how many values each has, which configs have its key, and their product."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.types import Override, OverrideType, RangeSweep
from omegaconf import DictConfig

Place = tuple[int, ...]  # a run's index on each axis


@dataclass(frozen=True, eq=False)
class Branch:
    """The part of a sweep that has one choice from each config group."""

    composed: DictConfig
    axes: Sequence[Override]  # with each group's axis narrowed to the choice
    origin: Place  # of its first run

    def count(self, skipped: Collection[int]) -> int:
        """How many runs it has without the axes at the skipped indices."""
        return count(axis for index, axis in enumerate(self.axes) if index not in skipped)

    def runs(self, skipped: Collection[int]) -> Iterator[tuple[Place, list[str]]]:
        """Each of those runs' place in the sweep, and its overrides."""
        steps = [
            [(first, "")] if index in skipped else list(enumerate(values(axis), first))
            for index, (axis, first) in enumerate(zip(self.axes, self.origin, strict=True))
        ]
        for run in itertools.product(*steps):
            yield tuple(position for position, _ in run), [text for _, text in run if text]


def values(axis: Override) -> list[str]:
    """An override for each of the axis' values."""
    return [text for (text,) in BasicSweeper.split_arguments([axis], None)[0]]


def count(axes: Iterable[Override]) -> int:
    """How many runs the axes make, without listing the values of a range."""
    return math.prod(map(_length, axes))


def _length(axis: Override) -> int:
    value = axis._value
    if isinstance(value, RangeSweep):
        if not value.step:
            raise ValueError(f"The range in {axis.input_line} has a step of 0.")
        return max(0, math.ceil(round((value.stop - value.start) / value.step, 9)))  # type: ignore[operator]
    return len(values(axis))


def latest(overrides: Iterable[Override]) -> list[Override]:
    """The last override of each key, in the place of its first, as Hydra's basic sweeper has it."""
    return list({override.get_key_element(): override for override in overrides}.values())


def lacks(config: DictConfig, override: Override) -> bool:
    """Whether the override changes or deletes a key that the config doesn't have."""
    if override.type not in (OverrideType.CHANGE, OverrideType.DEL):
        return False
    node: object = config
    for name in override.key_or_group.split("."):
        if not isinstance(node, DictConfig):
            return False
        if name not in set(node):
            return True
        node = node._get_node(name)
    return False
