"""The one table of metrics: which way each is better, what it can be compared across, its bounds and its name."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto


class Scale(Enum):
    """What two runs must share before their scores can be ranked together."""

    NOTHING = auto()
    ENV = auto()  # the env that the rollouts play in
    HELD_OUT = auto()  # the data, and its held-out episodes
    TRAINING = auto()  # the data, and its training episodes
    HELD_OUT_LOSS = auto()  # the held-out episodes, and the loss that is minimised
    TRAINING_LOSS = auto()  # the training episodes, and the loss that is minimised


@dataclass(frozen=True)
class Metric:
    """How to read one column of scores."""

    label: str  # as a sentence or an axis names it
    higher_is_better: bool
    scale: Scale
    bounds: tuple[float, float] = (-math.inf, math.inf)
    logarithmic: bool = False  # whether it falls by factors, and so suits a log axis

    @property
    def sign(self) -> int:
        """1 where more is better, and -1 where less is."""
        return 1 if self.higher_is_better else -1

    @property
    def from_rollouts(self) -> bool:
        """Whether it measures the policy at play. Any other metric is only a proxy for that."""
        return self.scale is Scale.ENV


SHARE, POSITIVE = (0.0, 1.0), (0.0, math.inf)

METRICS = {
    "epoch": Metric("epoch", True, Scale.NOTHING, POSITIVE),
    "step": Metric("updates", True, Scale.NOTHING, POSITIVE),
    "loss": Metric("training loss", False, Scale.TRAINING_LOSS, logarithmic=True),
    "accuracy": Metric("training accuracy", True, Scale.TRAINING, SHARE),
    "val_loss": Metric("validation loss", False, Scale.HELD_OUT_LOSS, logarithmic=True),
    "val_accuracy": Metric("validation accuracy", True, Scale.HELD_OUT, SHARE),
    "val_error": Metric("validation error", False, Scale.HELD_OUT, POSITIVE, logarithmic=True),
    "val_balanced_error": Metric("balanced validation error", False, Scale.HELD_OUT, SHARE, logarithmic=True),
    "return_mean": Metric("return", True, Scale.ENV),
    "return_std": Metric("spread of returns", False, Scale.ENV, POSITIVE),
    "success_rate": Metric("success rate", True, Scale.ENV, SHARE),
    "max_reward_mean": Metric("highest reward", True, Scale.ENV),
    "length_mean": Metric("episode length", True, Scale.ENV, POSITIVE),
    "labels": Metric("labelled steps", False, Scale.NOTHING, POSITIVE),
    "seconds": Metric("training time in seconds", False, Scale.NOTHING, POSITIVE),
}


def describe(name: str, rollout_metrics: Collection[str] = ()) -> Metric:
    """The table's entry for a metric, or else what its name suggests.

    `rollout_metrics` are the names in `eval.metrics`. Any other unknown metric is taken for an algorithm's own.
    """
    if name in METRICS:
        return METRICS[name]
    text = str(name).lower()
    is_error = "loss" in text or "error" in text
    is_share = "success" in text or "accuracy" in text
    return Metric(
        label=str(name),
        higher_is_better=not is_error and "seconds" not in text,
        scale=Scale.ENV if name in rollout_metrics else Scale.TRAINING_LOSS,
        bounds=SHARE if is_share else (-math.inf, math.inf),
        logarithmic=is_error,
    )
