"""A sweep's final scores on one metric, with all that it takes to judge them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.analysis import settings, statistics
from workbench.analysis.contest import Contest
from workbench.analysis.frames import follows, labels
from workbench.config.metrics import Metric


@dataclass(frozen=True)
class Scores:
    runs: pd.DataFrame  # `Results.runs`, where a run that finished without the metric has the status `unmeasured`
    metric: str
    kind: Metric
    varied: Sequence[str]  # the columns that tell settings apart
    apart: Sequence[str]  # the columns whose groups share no scale

    @cached_property
    def table(self) -> pd.DataFrame:
        """`compare`'s table, with each setting's label."""
        return statistics.judge(self.runs, self.metric, ["setting", *self.varied], self.apart, self.kind)

    @property
    def references(self) -> dict[str, float]:
        return settings.references(self.runs, self.varied, self.metric)

    @property
    def tolerance(self) -> float:
        """The gap that a race was told not to care about."""
        return float(self.runs["tolerance"].astype(float).fillna(0).max()) if "tolerance" in self.runs else 0.0

    def contest(self) -> tuple[pd.DataFrame, Contest]:
        """A row a `setting`, and the contest among them in that order. The runs must share a scale."""
        return statistics.contest_of(self.runs, self.metric, "setting", self.kind)

    def groups(self) -> Iterator[tuple[str, "Scores"]]:
        """Each group of runs that share a scale, after its label. The label is empty where all the runs do."""
        for label, runs in self.runs.groupby(labels(self.runs, self.apart), sort=False):
            yield str(label) if self.apart else "", replace(self, runs=runs, apart=[])

    def on_one_scale(self) -> "Scores":
        """These scores, if they can all be ranked together."""
        if not follows(self.runs[self.runs["status"] == "done"], self.apart, []):
            raise ValueError(
                f"{self.metric} has no common scale across {', '.join(self.apart)}, so these runs can't be ranked "
                "together. Keep one with .filter(), or see .compare(), which judges them apart."
            )
        return replace(self, apart=[])

    def leader(self) -> pd.Series | None:
        """The row of `table` with the best mean, among those that aren't worse and fail least. None if none scored."""
        rivals = self.table[(self.table["n"] > 0) & (self.table["verdict"] != "worse")]
        return None if rivals.empty else rivals.loc[(rivals["failed"] / rivals["n"]).idxmin()]

    def seeds(self, setting: pd.Series) -> pd.DataFrame:
        """The runs that give a row of `table` its scores."""
        runs = self.runs[(self.runs["setting"] == setting["setting"]) & (self.runs["status"] == "done")]
        return runs[np.isfinite(runs[self.metric])]

    def top_runs(self) -> list[int]:
        """For each group of runs that share a scale, the row of its leading setting's best run."""
        return [group.top_run(leader) for _, group in self.groups() if (leader := group.leader()) is not None]

    def top_run(self, setting: pd.Series) -> int:
        """The row of `runs` that has this setting's best score."""
        return (self.kind.sign * self.seeds(setting)[self.metric]).idxmax()
