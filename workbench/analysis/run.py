"""One run: its config, its epochs, its policy and where that policy errs."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.analysis.columns import kept_row
from workbench.analysis.frames import number
from workbench.analysis.wording import LITERAL, facts_table
from workbench.runs.records import Record

if TYPE_CHECKING:
    from workbench.models.policy import Policy

Factory = Callable[..., Any]


@dataclass(frozen=True, repr=False)
class Run(Record):
    """A run's `path`, `config`, `info` and `epochs`. One from `Results.best` says why, in `metric` and `reason`."""

    setting: str = ""
    model: Factory | None = None
    metric: str | None = None
    reason: str | None = None
    env: object = None

    def policy(self, model: Factory | None = None) -> "Policy":
        """The trained policy. `model` is the factory of your own model, for results that were loaded from disk."""
        from workbench.models.policy import load_policy

        return load_policy(self.path, model=model or self.model)

    def predictions(self, data: Any) -> pd.DataFrame:
        """The `true` and `predicted` action at each `step` of `data`, a row a `dimension` if they are continuous."""
        from workbench.data.reading.loading import read_dataset

        keys = ("observations", "actions", "action_kind") if isinstance(data, str | PathLike) else ()
        data = read_dataset(data, **{key: self.config["dataset"].get(key) for key in keys})
        predicted = self.policy().predict(data)
        if predicted.shape != data.actions.shape:
            raise ValueError(f"Expected actions of shape {predicted.shape}, got {data.actions.shape}. Check the data.")
        if data.discrete:
            # Compare labels, not indices: this data may lack a class that the policy was trained on.
            names = self.info["data"].get("action_labels")
            predicted = np.take(names, predicted) if names else predicted
            return pd.DataFrame({"step": np.arange(len(data)), "true": data.raw_actions, "predicted": predicted})
        (step, dimension), true = np.indices(predicted.shape).reshape(2, -1), data.actions.ravel()
        return pd.DataFrame({"step": step, "dimension": dimension, "true": true, "predicted": predicted.ravel()})

    def plot_predictions(self, data: Any, ax: Any = None) -> Any:
        """Draw `predictions(data)`: a confusion matrix, or predicted against true actions."""
        from workbench.analysis.views import plots

        table = self.predictions(data)
        return plots.draw_actions(table, ax) if "dimension" in table else plots.draw_confusion(table, ax)

    def _facts(self) -> dict[str, str]:
        last = kept_row(self)
        facts = {
            "run": self.path.name,
            "setting": f"{self.setting}, seed={self.config['seed']}".removeprefix("all runs, "),
            "status": f"{self.status} after {len(self.epochs)} of {self.config['epochs']} epochs",
            "error": self.info.get("error"),
            "scores": ", ".join(
                f"{key} {number(value)}" for key, value in last.items() if key not in ("epoch", "step")
            ),
            "chosen": self.reason,
            "path": str(self.path),
        }
        return {name: text for name, text in facts.items() if text}

    def __repr__(self) -> str:
        return "\n".join(f"{name:8} {text}" for name, text in self._facts().items())

    def _repr_html_(self) -> str:
        return LITERAL.format(facts_table(self._facts()))
