"""A sweep's runs as tables, and the questions that one asks of them."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis import settings, statistics, wording
from workbench.analysis.run import Run
from workbench.analysis.settings import Keys, as_list, labels, natural
from workbench.runs.store import COLUMNS, Record
from workbench.runs.sweep import read_sweep


def load_results(path: str | os.PathLike[str]) -> "Results":
    """Read the runs in an `<output_dir>/<name>` folder, also while a sweep is writing to it."""
    folder = Path(path).expanduser().absolute()
    if not folder.is_dir():
        raise FileNotFoundError(f"There are no runs at {folder}: it isn't a folder. Give <output_dir>/<name>.")
    if not (records := read_sweep(folder)):
        inside = ", ".join(str(runs.parent) for runs in sorted(folder.glob("*/runs")))
        raise ValueError(f"There are no runs in {folder}. Give a sweep's folder: {inside or '<output_dir>/<name>'}.")
    return Results(sorted(records, key=lambda record: natural([*settings.config_columns(record).values()])))


class Results:
    """Runs: `runs` has a row for each, and `epochs` a row for each of their epochs.

    A setting is all that decides a run but its seed. `varied` lists the keys that tell the settings apart, and
    `metrics` what was measured. Where a method's `metric` is left out, it is `default_metric`.
    """

    def __init__(self, records: Sequence[Record], models: Mapping[str, Callable[..., Any]] | None = None) -> None:
        if not records:
            raise ValueError("There are no runs to analyse.")
        self._records, self._models = list(records), dict(models or {})
        measured = dict.fromkeys(key for record in records for row in record.epochs for key in row)
        self._columns = list(dict.fromkeys([*COLUMNS, *measured]))
        self.metrics = [key for key in self._columns if key in measured and key not in ("epoch", "step")]
        configs = [settings.config_columns(record) for record in records]
        last = pd.DataFrame([r.epochs[-1] if r.epochs else {} for r in records], columns=self._columns, dtype=float)
        ids = pd.DataFrame({"run_id": [r.path.name for r in records], "status": [r.info["status"] for r in records]})
        runs = pd.concat([ids, last, pd.DataFrame(configs), pd.DataFrame(map(settings.info_columns, records))], axis=1)
        self.runs = runs.loc[:, ~runs.columns.duplicated()]
        self.varied = settings.setting_keys(self.runs, configs)
        self.runs.insert(2, "setting", labels(self.runs, self.varied))

    @cached_property
    def epochs(self) -> pd.DataFrame:
        rows = pd.DataFrame([row for r in self._records for row in r.epochs], columns=self._columns, dtype=float)
        runs = self.runs.iloc[np.repeat(np.arange(len(self)), [len(record.epochs) for record in self._records])]
        return runs.reset_index(drop=True).assign(**rows.astype({"epoch": int, "step": int}))

    @property
    def default_metric(self) -> str:
        return next((metric for metric in ("return_mean", "val_error") if metric in self.metrics), "loss")

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Run]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, run: int | str) -> Run:
        """A run, by its row of `runs` or by its id."""
        row = {id_: row for row, id_ in enumerate(self.runs["run_id"])}[run] if isinstance(run, str) else run
        record = self._records[row]
        return Run(**vars(record), setting=self.runs["setting"].iloc[row], model=self._models.get(record.path.name))

    def filter(self, where: str | pd.Series | None = None, /, **values: Any) -> "Results":
        """The runs that meet a pandas query or mask of `runs`, and have these values, or any in a list of them."""
        settings.require_columns(self.runs, list(values))
        try:
            mask = self.runs.eval(where, level=1) if isinstance(where, str) else True if where is None else where
            keep = np.ones(len(self), bool) & np.asarray(mask)
        except (NameError, SyntaxError, AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"Can't filter .runs by that ({error}). Quote dotted keys: `optimizer.lr` > 0.") from None
        for key, value in values.items():
            allowed = [natural(item) for item in [value, *(value if isinstance(value, list | range) else [])]]
            keep &= [natural(cell) in allowed for cell in self.runs[key]]
        if not keep.any():
            has = [f"{key} is one of {', '.join(labels(self.runs, [key], False).unique())}" for key in values]
            raise ValueError(f"No runs match the filter. {'; '.join(has) or 'Look at .runs to see those there are'}.")
        return Results([self._records[row] for row in np.flatnonzero(keep)], self._models)

    def scales(self, metric: str) -> list[str]:
        """The columns of `runs` whose groups have no common scale for `metric`, and so are judged apart."""
        return settings.scale_keys(self.runs, self.varied, metric)

    def compare(
        self, metric: str | None = None, by: Keys = None, within: Keys = None, higher_is_better: bool | None = None
    ) -> pd.DataFrame:
        """`wb.compare` of the settings. Only seeds are pooled: a key that `by` leaves out is judged `within`."""
        scores, metric = self._scores(metric)
        by = self.varied if by is None else as_list(by)
        apart = [*as_list(within), *self.scales(metric), *(key for key in self.varied if key not in by)]
        return statistics.compare(scores, metric, by, apart, higher_is_better)

    def interquartile_mean(self, metric: str | None = None) -> pd.DataFrame:
        """A row a setting, with the mean of the middle half of its scores."""
        return statistics.interquartile_mean(*self._scores(metric), self.varied)

    def probability_of_improvement(self, metric: str | None = None) -> pd.DataFrame:
        """The chance that a run of the row's setting beats a run of the column's."""
        return statistics.probability_of_improvement(*self._scores(metric, one_scale=True), self.varied)

    def variance_explained(self, metric: str | None = None) -> pd.DataFrame:
        """The share of the variance that is due to each swept key, beside the seed's."""
        return statistics.variance_explained(*self._scores(metric, one_scale=True), self.varied)

    def best(self, metric: str | None = None) -> Run:
        """The top run of the setting with the best mean. Among tied settings, those that fail least come first."""
        if metric is None and self.default_metric != "return_mean":
            warnings.warn(wording.WEAK_PROXY.format(self.default_metric), stacklevel=2)
        scores, metric = self._scores(metric, one_scale=True)
        table = statistics.judge(scores, metric, "setting").query("n > 0")
        if table.empty:
            raise ValueError(f"No run has finished with a {metric}. See the status and error columns of .runs.")
        rivals = table[table["verdict"] != "worse"]
        top = rivals.loc[(rivals["failed"] / rivals["n"]).idxmin()]
        seeds = scores.loc[(scores["setting"] == top["setting"]) & (scores["status"] == "done"), metric]
        run = self[(statistics.direction(metric) * seeds[np.isfinite(seeds)]).idxmax()]
        return replace(run, metric=metric, reason=wording.reason(metric, top, rivals))

    def curves(self, metrics: Keys = None, x: str = "epoch") -> pd.DataFrame:
        """A row a metric, setting and epoch: the `mean`, `min` and `max` of `n` seeds, less those that failed."""
        if x not in ("epoch", "step", "seconds"):
            raise ValueError(f"x is {x!r}. It must be 'epoch', 'step' (updates so far) or 'seconds'.")
        epochs, sound = self.epochs, self.epochs["status"].isin(["done", "running"])
        epochs, tables = epochs[sound] if sound.any() else epochs, []
        extras = ["accuracy", "val_error"]
        if epochs.dropna(subset="return_mean")["run_id"].duplicated().any():  # one rollout a run makes no curve
            extras.append("return_mean")
        metrics = list(map(self._metric, as_list(metrics))) or ["loss", *(m for m in extras if m in self.metrics)]
        for metric in metrics:
            seeds = epochs[np.isfinite(epochs[metric])].groupby(["setting", "epoch"], sort=False)
            table = seeds[metric].agg(n="count", mean="mean", min="min", max="max")
            table = table if x == "epoch" else table.join(seeds[x].mean().rename(x))
            tables.append(table.reset_index().assign(metric=metric))
        table = self.runs[["setting", *self.varied]].drop_duplicates("setting").merge(pd.concat(tables))
        return table.assign(metric=pd.Categorical(table["metric"], list(dict.fromkeys(metrics))))

    def plot(
        self, metrics: Keys = None, x: str = "epoch", color: Keys = None, facet: Keys = None, ax: Any = None
    ) -> np.ndarray:
        """Draw `curves(metrics, x)`, a line a setting with a band over its seeds, and return the axes."""
        from workbench.analysis.views.curves import draw_curves

        return draw_curves(self.curves(metrics, x), self.runs, self.varied, x, color, facet, ax)

    def plot_comparison(self, metric: str | None = None, top: int = 25, ax: Any = None) -> np.ndarray:
        """Draw the `top` rows of `compare(metric)` over their seeds, a panel a scale, and return the axes."""
        from workbench.analysis.views.plots import draw_comparison

        scores, metric = self._scores(metric)
        table = statistics.judge(scores, metric, ["setting", *self.varied], self.scales(metric))
        return draw_comparison(table, scores, metric, self.varied, self.scales(metric), top, ax)

    def plot_heatmap(self, metric: str | None = None, x: str | None = None, ax: Any = None) -> Any:
        """Draw `compare(metric)` with a column for each value of `x` and a row for each of the other keys'."""
        from workbench.analysis.views.plots import draw_heatmap

        scores, metric = self._scores(metric, one_scale=True)
        return draw_heatmap(statistics.judge(scores, metric, self.varied), metric, self.varied, x, ax)

    def summary(self, metric: str | None = None) -> str:
        """The verdicts as plain text, with what to keep in mind while reading them."""
        return self._summary(len(self), metric).text()

    def __repr__(self) -> str:
        return self._summary(rows=12).text()

    def _repr_html_(self) -> str:
        return self._summary(rows=12).html()

    def _summary(self, rows: int, metric: str | None = None) -> wording.Summary:
        scores, metric = self._scores(metric)
        apart = self.scales(metric)
        return wording.summarise(statistics.judge(scores, metric, self.varied, apart), scores, metric, apart, rows)

    def _metric(self, metric: str | None) -> str:
        if metric not in (None, "loss", "epoch", "step", *self.metrics):
            raise ValueError(f"These runs have no metric {metric!r}. They have: {', '.join(self.metrics) or 'none'}.")
        return metric or self.default_metric

    def _scores(self, metric: str | None, one_scale: bool = False) -> tuple[pd.DataFrame, str]:
        """`runs`, in which a run that finished without measuring the metric hasn't failed; and the metric's name."""
        metric = self._metric(metric)
        unmeasured = [r.info["status"] == "done" and metric not in r.epochs[-1] for r in self._records]
        scores = self.runs.assign(status=self.runs["status"].mask(unmeasured, "unmeasured"))
        if one_scale and not settings.follows(scores[scores["status"] == "done"], apart := self.scales(metric), []):
            raise ValueError(
                f"{metric} has no common scale across {', '.join(apart)}, so these runs can't be ranked together. "
                f"Keep one with .filter(), or see .compare(), which judges them apart."
            )
        return scores, metric
