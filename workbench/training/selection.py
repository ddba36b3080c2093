"""Which of the data a run trains and validates on."""

from dataclasses import dataclass

import numpy as np

from workbench.config.run import DatasetConfig
from workbench.data.episodes import Episodes

SPLIT_SEED = 0  # never the run's own: every run is judged on the same episodes


@dataclass(frozen=True)
class Selection:
    val_fraction: float = 0.1
    val_split: str | None = None
    top_fraction: float = 1.0
    max_episodes: int | None = None

    @staticmethod
    def of(dataset: DatasetConfig, val_fraction: float) -> "Selection":
        return Selection(val_fraction, dataset.val_split, dataset.top_fraction, dataset.max_episodes)

    def apply(self, data: Episodes) -> tuple[Episodes, Episodes]:
        """(train, val). Validation is set aside first, so it stays the same however little is trained on."""
        if self.val_split is None:
            train, val = data.split(self.val_fraction, SPLIT_SEED)
        elif self.val_split in data.splits:
            held = data.splits[self.val_split]
            train, val = data.select(np.setdiff1d(np.arange(data.num_episodes), held)), data.select(held)
        else:
            splits = ", ".join(data.splits) or "it has none"
            raise ValueError(f"dataset.val_split={self.val_split} is not one of the data's splits: {splits}.")
        if not len(train):
            raise ValueError("No steps are left to train on. Hold out less for validation, or bring more data.")
        if self.top_fraction < 1:
            train = train.top(self.top_fraction)
        if self.max_episodes is not None:
            train.require_episodes("dataset.max_episodes")
            order = np.random.default_rng(SPLIT_SEED).permutation(train.num_episodes)  # each set holds the smaller
            train = train.select(np.sort(order[: self.max_episodes]))
        return train, val
