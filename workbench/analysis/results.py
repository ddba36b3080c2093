"""A sweep's runs as tables, and the questions that one asks of them."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.analysis import settings, statistics, tables, wording
from workbench.analysis.aggregate import Normalize, aggregate
from workbench.analysis.columns import config_columns, default_columns, info_columns, kept_row
from workbench.analysis.conclusion import conclude
from workbench.analysis.frames import Keys, as_list, follows, labels, natural, require_columns
from workbench.analysis.run import Run
from workbench.analysis.scores import Scores
from workbench.config.metrics import METRICS, SHARE, Metric, describe
from workbench.runs.records import Record
from workbench.runs.sweep import read_sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from workbench.analysis.views.style import Panels
    from workbench.data.envs.scores import OwnMetrics
    from workbench.data.envs.source import EnvLike
    from workbench.models.encoder import Factory as EncoderFactory
    from workbench.models.networks.custom import Factory


def load_results(path: str | os.PathLike[str]) -> "Results":
    """Read the runs in an `<output_dir>/<name>` folder, also while a sweep is writing to it."""
    folder = Path(path).expanduser().absolute()
    if not folder.is_dir():
        raise FileNotFoundError(f"There are no runs at {folder}: it isn't a folder. Give <output_dir>/<name>.")
    if not (records := read_sweep(folder)):
        inside = ", ".join(str(runs.parent) for runs in sorted(folder.glob("*/runs")))
        raise ValueError(f"There are no runs in {folder}. Give a sweep's folder: {inside or '<output_dir>/<name>'}.")
    return Results(sorted(records, key=lambda record: natural([*config_columns(record).values()])))


class Results:
    """Runs: `runs` has a row for each, and `epochs` a row for each of their epochs.

    A setting is all that decides a run but its seed. `varied` lists the keys that tell the settings apart, and
    `metrics` what was measured. Where a method's `metric` is left out, it is `default_metric`.

        results = wb.load_results("outputs/default")
        print(results.conclusion())
    """

    def __init__(
        self,
        records: Sequence[Record],
        models: Mapping[str, "Factory"] | None = None,
        envs: Mapping[str, "EnvLike"] | None = None,
        metrics: Mapping[str, "OwnMetrics"] | None = None,
        encoders: Mapping[str, "EncoderFactory"] | None = None,
    ) -> None:
        """`models`, `envs`, `metrics` and `encoders` are the user's own code, by run id, which no folder holds."""
        if not records:
            raise ValueError("There are no runs to analyse.")
        self._records, self._encoders = list(records), dict(encoders or {})
        self._models, self._envs, self._own_metrics = dict(models or {}), dict(envs or {}), dict(metrics or {})
        measured = dict.fromkeys(key for record in records for row in record.epochs for key in row)
        self._columns = list(dict.fromkeys([*METRICS, *measured]))
        self.metrics = [key for key in self._columns if key in measured and key not in ("epoch", "step")]

        names = pd.DataFrame([{"run_id": record.path.name, "status": record.status} for record in records])
        scores = pd.DataFrame(map(kept_row, records), columns=self._columns, dtype=float)
        facts = pd.DataFrame(map(info_columns, records))
        taken = {"setting", *names, *scores, *facts}
        self._configs = [config_columns(record, taken) for record in records]
        runs = pd.concat([names, scores, pd.DataFrame(self._configs), facts], axis=1)
        self.varied = settings.setting_keys(runs, self._configs, [default_columns(record) for record in records])
        self.runs = runs.assign(setting=settings.setting_labels(runs, self.varied, self._configs))
        first = ["run_id", "status", "setting", "seed", self.default_metric, "epoch", "step", *self.metrics]
        self.runs = self.runs[list(dict.fromkeys([*first, *runs]))]

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """A row a run and epoch, with the columns of `runs`."""
        rows = pd.DataFrame([row for r in self._records for row in r.epochs], columns=self._columns, dtype=float)
        runs = self.runs.iloc[np.repeat(np.arange(len(self)), [len(record.epochs) for record in self._records])]
        return runs.reset_index(drop=True).assign(**rows.astype({"epoch": int, "step": int}))

    @property
    def default_metric(self) -> str:
        """The sweep's `objective`, or else the first of `return_mean`, `val_error` and `loss` that was measured."""
        wanted = [*self.runs["objective"].dropna().unique(), "return_mean", "val_error"]
        return next((metric for metric in wanted if metric in self.metrics), "loss")

    def fixed(self) -> dict[str, str]:
        """The settings that weren't swept, as text by their keys."""
        return settings.fixed_settings(self.runs, self.varied, self._configs)

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Run]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, run: int | str) -> Run:
        """A run, by its row of `runs` or by its id."""
        row = {id_: row for row, id_ in enumerate(self.runs["run_id"])}[run] if isinstance(run, str) else run
        record = self._records[row]
        return Run(
            *(record.path, record.config, record.info, record.epochs),
            setting=self.runs["setting"].iloc[row],
            model=self._models.get(record.path.name),
            env=self._envs.get(record.path.name),
            own_metrics=self._own_metrics.get(record.path.name),
            encoder=self._encoders.get(record.path.name),
        )

    def filter(self, where: str | pd.Series | None = None, /, **values: object) -> "Results":
        """The runs that meet a pandas query or mask of `runs`, and have these values, or any in a list of them."""
        require_columns(self.runs, list(values))
        try:
            mask = self.runs.eval(where, level=1) if isinstance(where, str) else where
            keep = np.ones(len(self), bool) & np.asarray(True if mask is None else mask)
        except (NameError, SyntaxError, AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"Can't filter .runs by that ({error}). Quote dotted keys: `optimizer.lr` > 0.") from None
        for key, value in values.items():
            allowed = [natural(item) for item in [value, *(value if isinstance(value, list | range) else [])]]
            keep &= [natural(cell) in allowed for cell in self.runs[key]]
        if not keep.any():
            has = [f"{key} is one of {', '.join(labels(self.runs, [key], False).unique())}" for key in values]
            raise ValueError(f"No runs match the filter. {'; '.join(has) or 'Look at .runs to see those there are'}.")
        kept = [self._records[row] for row in np.flatnonzero(keep)]
        return Results(kept, self._models, self._envs, self._own_metrics, self._encoders)

    def scales(self, metric: str) -> list[str]:
        """The columns of `runs` whose groups have no common scale for `metric`, and so are judged apart."""
        return settings.scale_keys(self.runs, self.varied, metric, self.describe(metric).scale)

    def describe(self, metric: str) -> Metric:
        """A metric's direction, scale, bounds and display name."""
        own = [key.removeprefix("eval.metrics.") for key in self.runs if key.startswith("eval.metrics.")]
        if (
            metric == "val_error" and (self.runs["action_kind"] != "continuous").all()
        ):  # it is then a share of the steps
            return replace(describe(metric), bounds=SHARE)
        return describe(metric, rollout_metrics=own)

    def scores(self, metric: str | None = None) -> Scores:
        """The final scores on one metric, as the tables, the plots and the report take them."""
        metric = self._metric(metric)
        unmeasured = [r.status == "done" and metric not in kept_row(r) for r in self._records]
        runs = self.runs.assign(status=self.runs["status"].mask(unmeasured, "unmeasured"))
        return Scores(runs, metric, self.describe(metric), self.varied, self.scales(metric))

    def conclusion(self, metric: str | None = None) -> str:
        """What won and by how much, or else how large a gap could still be hiding and what to run next."""
        return conclude(self.scores(metric))

    def compare(
        self, metric: str | None = None, by: Keys = None, within: Keys = None, higher_is_better: bool | None = None
    ) -> pd.DataFrame:
        """`wb.compare` of the settings. Only seeds are pooled: a key that `by` leaves out is judged `within`."""
        scores, by = self.scores(metric), self.varied if by is None else as_list(by)
        require_columns(self.runs, by)
        by = [*by, *(key for key in self.varied if key not in by and follows(self.runs, [key], by))]
        apart = [*as_list(within), *scores.apart, *(key for key in self.varied if key not in by)]
        kind = scores.kind if higher_is_better is None else replace(scores.kind, higher_is_better=higher_is_better)
        return statistics.advised(statistics.judge(scores.runs, scores.metric, by, apart, kind))

    def table(self, metric: str | None = None, rows: Keys = None, columns: Keys = None) -> pd.DataFrame:
        """Each setting's "mean ± half its 95% interval" as text, for `.to_latex()` or `.to_markdown()`."""
        return tables.paper_table(self.scores(metric), as_list(rows), as_list(columns))

    def aggregate(
        self, metric: str | None = None, over: str = "dataset", normalize: Normalize | None = None
    ) -> pd.DataFrame:
        """`wb.aggregate` of the settings, across the tasks that the column `over` names."""
        scores = self.scores(metric)
        require_columns(self.runs, [over])
        by = [key for key in self.varied if not follows(self.runs, [key], [over])]
        return aggregate(scores.runs, scores.metric, by, over, normalize)

    def interquartile_mean(self, metric: str | None = None) -> pd.DataFrame:
        """A row a setting, with the mean of the middle half of its scores."""
        scores = self.scores(metric)
        return statistics.interquartile_mean(scores.runs, scores.metric, self.varied)

    def probability_of_improvement(self, metric: str | None = None) -> pd.DataFrame:
        """The chance that a run of the row's setting beats a run of the column's."""
        scores = self.scores(metric).on_one_scale()
        return statistics.probability_of_improvement(scores.runs, scores.metric, self.varied)

    def variance_explained(self, metric: str | None = None) -> pd.DataFrame:
        """The share of the variance that is due to each swept key, beside the seed's."""
        scores = self.scores(metric).on_one_scale()
        return statistics.variance_explained(scores.runs, scores.metric, self.varied)

    def best(self, metric: str | None = None) -> Run:
        """The top run of the setting with the best mean. Among tied settings, those that fail least come first."""
        scores = self.scores(metric).on_one_scale()
        if metric is None and not scores.kind.from_rollouts and scores.metric not in set(self.runs["objective"]):
            warnings.warn(wording.weak_proxy(scores), stacklevel=2)
        if (leader := scores.leader()) is None:
            raise ValueError(f"No run has finished with a {scores.metric}. See the status and error columns of .runs.")
        return replace(self[scores.top_run(leader)], metric=scores.metric, reason=wording.reason(scores, leader))

    def curves(self, metrics: Keys = None, x: str = "epoch") -> pd.DataFrame:
        """A row a metric, setting and epoch: the `mean`, `min` and `max` of `n` seeds, less those that failed.

        Where `x` is a config key, a row a metric and setting: the final `mean`, with its interval `low` to `high`.
        """
        names = list(dict.fromkeys(map(self._metric, as_list(metrics))))
        if x in tables.CLOCKS:
            sound = self.epochs["status"].isin(["done", "running"])
            epochs = self.epochs[sound] if sound.any() else self.epochs
            names = names or self._curve_metrics(epochs)
            table = pd.concat(tables.learning_curve(epochs, name, x).assign(metric=name) for name in names)
            table = self.runs[["setting", *self.varied]].drop_duplicates("setting").merge(table)
        else:
            names = names or [self.default_metric]
            each = [tables.against_key(self.scores(name), x).assign(metric=name) for name in names]
            table = pd.concat(each, ignore_index=True)
        return table.assign(metric=pd.Categorical(table["metric"], names))

    def plot(
        self, metrics: Keys = None, x: str = "epoch", color: Keys = None, facet: Keys = None, ax: "Panels" = None
    ) -> np.ndarray:
        """Draw `curves(metrics, x)`, and return the axes: learning curves, or the final scores against the key `x`."""
        from workbench.analysis.views.curves import draw_curves
        from workbench.analysis.views.sensitivity import draw_sensitivity

        draw = draw_curves if x in tables.CLOCKS else draw_sensitivity
        return draw(self, self.curves(metrics, x), x, color, facet, ax)

    def plot_comparison(self, metric: str | None = None, top: int = 25, ax: "Panels" = None) -> np.ndarray:
        """Draw the `top` rows of `compare(metric)` over their seeds, a panel a scale, and return the axes."""
        from workbench.analysis.views.plots import draw_comparison

        return draw_comparison(self.scores(metric), top, ax)

    def plot_heatmap(self, metric: str | None = None, x: str | None = None, ax: "Panels" = None) -> "Axes":
        """Draw `compare(metric)` with a column for each value of `x` and a row for each of the other keys'."""
        from workbench.analysis.views.plots import draw_heatmap

        return draw_heatmap(self.scores(metric).on_one_scale(), x, ax)

    def summary(self, metric: str | None = None) -> str:
        """The conclusion and the verdicts as plain text, with what to keep in mind while reading them."""
        return wording.summarise(self.scores(metric), rows=len(self)).text()

    def __repr__(self) -> str:
        return wording.summarise(self.scores(), rows=12).text()

    def _repr_html_(self) -> str:
        return wording.summarise(self.scores(), rows=12).html()

    def _metric(self, metric: str | None) -> str:
        if metric not in (None, "loss", "epoch", "step", *self.metrics):
            raise ValueError(f"These runs have no metric {metric!r}. They have: {', '.join(self.metrics) or 'none'}.")
        return metric or self.default_metric

    def _curve_metrics(self, epochs: pd.DataFrame) -> list[str]:
        """What `plot` draws unless told. Rollouts make a curve only where a run has more than one."""
        names = ["loss"]
        for name in dict.fromkeys(["accuracy", "val_error", "return_mean", "success_rate", self.default_metric]):
            is_curve = not self.describe(name).from_rollouts or epochs.dropna(subset=name)["run_id"].duplicated().any()
            if name in self.metrics and name not in names and is_curve:
                names.append(name)
        return names
