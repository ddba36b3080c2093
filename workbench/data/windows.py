"""Which steps an example spans. Training, validation, `Policy.act` and the export all ask here."""

from dataclasses import dataclass

import numpy as np

from workbench.data.numeric import Array, library


@dataclass(frozen=True)
class Window:
    """The observations that a policy sees at a step. They never reach back before the episode's `first` step.

    A `sequence` is for a network with memory, which answers at each step. Early in an episode it is padded at the end.
    """

    history: int = 1
    sequence: bool = False

    @property
    def is_one_step(self) -> bool:
        return self == Window()

    def observed(self, step: Array, first: Array) -> Array:
        """The rows of the observations that are seen at each `step`, oldest first. [...] -> [..., history]."""
        xp = library(step)
        rows = (step - self.place(step, first))[..., None] + xp.arange(self.history, device=step.device)
        return xp.minimum(rows, step[..., None])

    def place(self, step: Array, first: Array) -> Array:
        """Where in `observed` the step itself is."""
        return (step - first).clip(max=self.history - 1)

    def real(self, step: Array, first: Array) -> Array:
        """Which of the `observed` rows aren't padding. [...] -> [..., history]."""
        return library(step).arange(self.history, device=step.device) <= self.place(step, first)[..., None]

    def anchors(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The steps that each give one training example, from every step's `first` and `last` in its episode.

        A sequence teaches all of its steps, so it is padded only where its whole episode is shorter.
        """
        steps = np.arange(len(first))
        if not self.sequence:
            return steps
        return steps[(steps - first >= self.history - 1) | (steps == last)]


def episode_bounds(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step of episodes that lie end to end, the rows of its episode's first and last steps."""
    ends = np.cumsum(lengths)
    return np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths)
