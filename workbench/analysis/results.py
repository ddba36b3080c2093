"""`Results`: a sweep's runs as tables, with methods to compare, plot, tag and delete them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from workbench.analysis import settings, statistics, tables, wording
from workbench.analysis.aggregate import Normalize, aggregate
from workbench.analysis.columns import (
    config_columns,
    data_dates,
    default_columns,
    display_order,
    info_columns,
    kept_row,
    unused_keys,
)
from workbench.analysis.conclusion import conclude
from workbench.analysis.frames import (
    KeyNames,
    as_list,
    determined_by,
    labels,
    require_columns,
    require_keywords,
    sort_key,
)
from workbench.analysis.importance import importance
from workbench.analysis.run import Run
from workbench.analysis.scores import Scores
from workbench.analysis.tasks import by_task
from workbench.analysis.trial_setup import CANDIDATES, open_trial
from workbench.analysis.trials import (
    SweepTrial,
    conclude_with_trials,
    join_trials,
    played_trials,
    ruling,
    trial_columns,
)
from workbench.analysis.tuning import conclude_tuning, only_tuning, rival_rows
from workbench.config.metrics import SHARE, Grade, Metric
from workbench.config.mistakes import NotFound, did_you_mean
from workbench.data.arrays import counted, listed
from workbench.evaluation.metrics import METRICS, default_metric
from workbench.evaluation.trials import TRIAL_SCORE
from workbench.evaluation.trials.trial import MAX_ROUNDS, Trial
from workbench.notebook.display import Prose, already_shown
from workbench.notebook.errors import public
from workbench.store.calls import first_calls
from workbench.store.records import Record
from workbench.store.removal import delete_runs
from workbench.store.search import Source, find_sweeps, read_sweeps
from workbench.store.tags import change_tags, read_tags

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from workbench.analysis.views.style import AxesLike
    from workbench.models.encoder import Factory as EncoderFactory
    from workbench.models.networks.custom import Factory


@public
def load_results(path: Source) -> "Results":
    """Read stored runs, also while a sweep is writing them.

    `path` is a sweep's folder `<output_dir>/<name>`, a folder of sweeps, a glob, or a list of these. A run that is in
    several sweeps counts once.

    Example:
        >>> len(wb.load_results("outputs/example"))
        12
    """
    folders = find_sweeps(path)
    if not (records := read_sweeps(folders)):
        raise ValueError(f"There are no runs in {listed(folders) or path}. Give a folder such as <output_dir>/<name>.")
    records.sort(key=lambda record: sort_key([*config_columns(record).values(), record.info.get("started")]))
    return Results(records, folders)


def _row_identity(record: Record) -> str:
    """Records with the same identity are copies of one run with the same scores, and so not two seeds."""
    scoring = {key: value for key, value in record.config["eval"].items() if key != "better"}
    return repr([record.path.name, scoring, record.info.get("env_code"), record.info.get("metrics_code")])


@public
class Results:
    """A sweep's runs, as `wb.sweep` and `wb.load_results` return them.

    `runs` is a DataFrame with a row for each run, and `epochs` has a row for each of their epochs. Runs of one
    setting differ only in their seed. `varied` lists the keys that tell the settings apart, and `metrics` what was
    measured. A method's `metric` defaults to `default_metric`. `results[row]` and iteration give a `Run`.

    After `wb.tune`, the column `stage` marks the finalists, which the verdicts and plots go by. `tuning` then shows
    what was tried and why, and has the winning settings as `tuning.call` and `tuning.command`.

    Example:
        >>> results.varied
        ['optimizer', 'batch_size']
        >>> results.runs[["setting", "seed", "return_mean"]].shape
        (12, 3)
    """

    def __init__(self, records: Sequence[Record], folders: Sequence[Path] = ()) -> None:
        """`folders` are the sweeps that were read, any of which may hold a copy of a run."""
        if not records:
            raise ValueError("There are no runs to analyse.")
        self._records = list({_row_identity(record): record for record in records}.values())
        self._folders = list(dict.fromkeys([*folders, *(record.path.parents[1] for record in records)]))
        self._filtered_from: Results | None = None
        records = self._records = join_trials(self._records, played_trials(self._folders))
        measured = dict.fromkeys(key for record in records for row in record.epochs for key in row)
        self._columns = list(dict.fromkeys([*METRICS, *measured]))
        self.metrics = [key for key in self._columns if key in measured and key not in ("epoch", "step")]

        names = pd.DataFrame([{"run_id": record.path.name, "status": record.status} for record in records])
        scores = pd.DataFrame(map(kept_row, records), columns=self._columns, dtype=float)
        facts = pd.DataFrame(map(info_columns, records))
        facts["started"] = pd.to_datetime(facts["started"])
        facts = facts.assign(data_date=data_dates(facts), asked_in=first_calls(records), tags=self._stored_tags())
        taken = {"setting", *names, *scores, *facts}
        self._configs = [config_columns(record, taken) for record in records]
        runs = pd.concat([names, scores, pd.DataFrame(self._configs), facts], axis=1)
        self.varied = settings.setting_keys(runs, self._configs, [default_columns(record) for record in records])
        self.runs = runs.assign(setting=settings.setting_labels(runs, self.varied, self._configs))
        self.tuning, self._rivals, self._rival_keys = only_tuning(records), rival_rows(records), self.varied
        if any(record.role for record in records):
            self._name_rivals()
        self.runs = self.runs.assign(**trial_columns(records))
        self._order_columns()

    def _name_rivals(self) -> None:
        """Only a tuning's finalists are compared. They differ in many keys, so they go by short names."""
        roles = [record.role for record in self._records]
        self.runs = self.runs.assign(stage=[role and role.stage for role in roles])
        if self.tuning:
            names = [role and role.setting for role in roles]
            self.runs = self.runs.assign(setting=names, method=names)
        if self.tuning and "final" in set(self.runs["stage"]):
            self._rival_keys = ["method"]
        elif len(self._rivals) < len(self):
            rivals = self._only_rivals()
            self._rival_keys = rivals.varied
            self.runs.loc[self._rivals, "setting"] = rivals.runs["setting"].to_numpy()
        if len(self._rivals) == len(self):
            self.varied = self._rival_keys

    def _only_rivals(self) -> "Results":
        is_all = len(self._rivals) == len(self)
        return self if is_all else Results([self._records[row] for row in self._rivals], self._folders)

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """One row for each run and epoch, with the columns of `runs`."""
        rows = pd.DataFrame([row for r in self._records for row in r.epochs], columns=self._columns, dtype=float)
        runs = self.runs.iloc[np.repeat(np.arange(len(self)), [len(record.epochs) for record in self._records])]
        runs = runs.drop(columns="asked_in").reset_index(drop=True)
        return runs.assign(**rows.astype({"epoch": int, "step": int}))

    @property
    def default_metric(self) -> str | None:
        """The sweep's `objective`, or else the best evidence at hand: `return_mean`, `estimate` or `val_error`."""
        return self._objective or default_metric(self.metrics)

    @property
    def _objective(self) -> str | None:
        """None if it wasn't measured, or if the runs come from several sweeps that don't all have it."""
        objectives = self.runs["objective"].unique()
        return objectives[0] if len(objectives) == 1 and objectives[0] in self.metrics else None

    def fixed(self) -> dict[str, str]:
        """The settings that weren't swept, as text by their keys.

        Example:
            >>> results.fixed()["model.activation"]
            'tanh'
        """
        return settings.fixed_settings(self.runs, self.varied, self._configs)

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Run]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, run: int | str) -> Run:
        """A run, by its row of `runs` or by its id."""
        row = self._row(run)
        return Run(**vars(self._records[row]) | {"setting": self.runs["setting"].iloc[row]})

    def filter(self, where: str | pd.Series | None = None, /, **values: object) -> "Results":
        """The runs that match a pandas query or a mask of `runs`, and have these values.

        A list allows any of its values. `tags=` selects the runs that have that tag.

        Example:
            >>> len(results.filter(optimizer="adam")), len(results.filter("batch_size > 100", seed=[0, 1]))
            (6, 4)
        """
        require_keywords(self.runs, values)
        try:
            mask = self.runs.eval(where, level=2) if isinstance(where, str) else where  # for the caller's @names
            keep = np.ones(len(self), bool) & np.asarray(True if mask is None else mask)
        except (NameError, SyntaxError, AttributeError, TypeError, ValueError) as error:
            advice = "Name columns of .runs, compare with ==, and quote dotted keys: `optimizer.lr` == 0.1."
            raise ValueError(f"Can't filter .runs by that ({error}). {advice}") from None
        for key, value in values.items():
            allowed = [sort_key(item) for item in [value, *(value if isinstance(value, list | range) else [])]]
            cells = self.runs[key] if key == "tags" else [[cell] for cell in self.runs[key]]
            keep &= [any(sort_key(item) in allowed for item in cell) for cell in cells]
        if not keep.any():
            has = [f"{key} is one of {', '.join(labels(self.runs, [key], False).unique())}" for key in values]
            hint = "; ".join(has) or "Look at .runs to see those there are"
            raise ValueError(f"No runs match the filter{f' {values}' if values else ''}. {hint}.")
        kept = [self._records[row] for row in np.flatnonzero(keep)]
        filtered = Results(kept, self._folders)
        filtered._filtered_from = self
        if not filtered.varied:  # its one setting keeps its name
            filtered.runs["setting"] = self.runs["setting"][keep].iloc[0]
        return filtered

    def tag(self, text: str) -> None:
        """Add a label to these runs in the store. It appears in the column `tags`.

        Example:
            >>> results.filter(optimizer="adam").tag("for the paper")
            >>> len(results.filter(tags="for the paper"))
            6
        """
        self._change_tag(text, present=True)

    def untag(self, text: str) -> None:
        """Remove a label from these runs.

        Example:
            >>> results.untag("for the paper")
        """
        self._change_tag(text, present=False)

    def delete(self) -> int:
        """Delete these runs, with their policies and scores, from the folders that they were read from.

        It asks no question, and returns how many runs it deleted. A run is kept, with a warning, if it is training, or
        if it has further rows that aren't among these, such as its scores in another env.

        Example:
            >>> wb.sweep(name="mistake", dataset="slalom", epochs=1, seed=[0, 1]).filter(seed=1).delete()
            1
        """
        ids, stored = Counter(self.runs["run_id"]), read_sweeps(self._folders)
        shared = Counter(record.path.name for record in stored) - ids
        deleted, kept = delete_runs(self._folders, [run_id for run_id in ids if run_id not in shared])
        if partial := {record.path for record in self._records if record.path.name in shared}:
            kept["whose other scores aren't among these rows (to delete a run, select all its rows)"] = sorted(partial)
        for reason, paths in kept.items():
            warnings.warn(f"Kept {counted(len(paths), 'run')} {reason}: {listed(paths, 3)}.", stacklevel=3)
        return deleted

    def scales(self, metric: str) -> list[str]:
        """The columns of `runs` whose groups have no common scale for `metric`, and so are judged separately.

        Example:
            >>> results.scales("return_mean")  # every run played in the same env
            []
        """
        return settings.scale_keys(self.runs, self.varied, metric, self.describe(metric).scale)

    def describe(self, metric: str) -> Metric:
        """A metric's direction, grade, scale, bounds and display name.

        Example:
            >>> results.describe("val_error").higher_is_better
            False
        """
        spec = statistics.describe_column(self.runs, metric)
        is_share_of_steps = metric == "val_error" and (self.runs["action_kind"] != "continuous").all()
        return replace(spec, bounds=SHARE) if is_share_of_steps else spec

    def scores(self, metric: str | None = None) -> Scores:
        """The final scores on one metric, from which the tables, the plots and the report are made.

        Example:
            >>> results.scores("return_mean").references  # what the plots mark
            {'demonstrations': ...}
        """
        scores = self._all_scores(metric)
        if len(self._rivals) == len(self):
            return scores
        runs = scores.runs.loc[self._rivals]
        scale_keys = settings.scale_keys(runs, self._rival_keys, scores.metric, scores.spec.scale)
        return replace(scores, runs=runs, varied=self._rival_keys, scale_keys=scale_keys)

    def _all_scores(self, metric: str | None) -> Scores:
        """The scores of a tuning's other runs too."""
        named = bool(metric or self._objective)
        metric = self._checked(metric) if metric else self.default_metric or "loss"  # shown, though it ranks nothing
        unmeasured = [r.status == "done" and metric not in kept_row(r) for r in self._records]
        runs = self.runs.assign(status=self.runs["status"].mask(unmeasured, "unmeasured"))
        return Scores(runs, metric, self.describe(metric), named, self.varied, self.scales(metric))

    def conclusion(self, metric: str | None = None) -> str:
        """What won, by how much and on what grade of evidence, or else what is undecided and what to run next.

        Unless you name a metric, a decided real trial outranks it, here and in `best`.

        Example:
            >>> "with a mean return of" in results.conclusion()
            True
        """
        trials, scores = self._trials(metric), self.scores(metric)
        return Prose(self._conclusion(metric, scores, trials))

    def compare(
        self,
        metric: str | None = None,
        by: KeyNames = None,
        within: KeyNames = None,
        higher_is_better: bool | None = None,
    ) -> pd.DataFrame:
        """`wb.compare` of the settings. Only seeds are pooled: a key that `by` leaves out is judged `within`.

        The verdict is None where the default metric can't rank the settings. `conclusion()` then says why.

        Example:
            >>> list(results.compare("val_error"))
            ['optimizer', 'batch_size', 'n', 'failed', 'mean', 'low', 'high', 'verdict']
        """
        if metric == TRIAL_SCORE and (trials := self._trials(metric)):
            return trials[0].compare()
        scores = self.scores(metric)
        by = list(scores.varied) if by is None else as_list(by)
        require_columns(self.runs, [*by, *as_list(within)])
        by = [*by, *(key for key in scores.varied if key not in by and determined_by(scores.runs, [key], by))]
        within = [*as_list(within), *scores.scale_keys, *(key for key in scores.varied if key not in by)]
        return statistics.warn_if_few_seeds(self._with_direction(scores, higher_is_better).compare(by, within))

    def table(
        self,
        metric: str | None = None,
        rows: KeyNames = None,
        columns: KeyNames = None,
        normalize: Normalize | Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Each setting's "mean ± half its 95% interval" as text.

        `normalize` is the (random, expert) scores, which become 0 and 100, or a dict of them by dataset or by env.

        Example:
            >>> results.table("return_mean", rows="optimizer", columns="batch_size", normalize=(11, 59)).shape
            (2, 2)
        """
        return tables.paper_table(self._evidence(metric), as_list(rows), as_list(columns), normalize)

    def latex(
        self,
        metric: str | None = None,
        rows: KeyNames = None,
        columns: KeyNames = None,
        normalize: Normalize | Sequence[float] | None = None,
    ) -> str:
        """`table` as LaTeX, for a document that uses the booktabs package. Labels such as "10% BC" are escaped.

        Example:
            >>> text = results.latex("return_mean", rows="optimizer", columns="batch_size", normalize=(11, 59))
        """
        return Prose(tables.to_latex(self.table(metric, rows, columns, normalize)))

    def aggregate(
        self, metric: str | None = None, over: str = "dataset", normalize: Normalize | None = None
    ) -> pd.DataFrame:
        """`wb.aggregate` of the settings, across the tasks that the column `over` names.

        Example:
            >>> list(results.aggregate("return_mean", over="dataset", normalize={"slalom": (11, 59)}))
            ['optimizer', 'batch_size', 'n', 'failed', 'iqm', 'low', 'high']
        """
        scores = self._evidence(metric)
        require_columns(self.runs, [over])
        by = [key for key in scores.varied if not determined_by(scores.runs, [key], [over])]
        return aggregate(scores.runs, scores.metric, by, over, normalize)

    def by_task(self, metric: str | None = None) -> pd.DataFrame:
        """For data with several tasks, each setting's mean score on each task.

        For a verdict on one task, use its column of `runs` as a metric: `compare("val_error/go left")`.

        Example:
            >>> both = data.with_tasks(["go left", "go right"] * 25)
            >>> list(wb.sweep(name="tasks", dataset=both, epochs=1).by_task("val_error"))
            ['go left', 'go right']
        """
        return by_task(
            self._only_rivals().runs, self._checked(metric) if metric else self.default_metric or "val_error"
        )

    def interquartile_mean(self, metric: str | None = None) -> pd.DataFrame:
        """One row for each setting, with the mean of the middle half of its scores.

        Example:
            >>> list(results.interquartile_mean("return_mean"))
            ['optimizer', 'batch_size', 'n', 'failed', 'iqm']
        """
        scores = self._evidence(metric)
        return statistics.interquartile_mean(scores.runs, scores.metric, scores.varied)

    def probability_of_improvement(self, metric: str | None = None) -> pd.DataFrame:
        """The chance that a run of the row's setting beats a run of the column's.

        Example:
            >>> results.probability_of_improvement().shape
            (4, 4)
        """
        scores = self._evidence(metric).on_one_scale()
        return statistics.probability_of_improvement(scores.runs, scores.metric, scores.varied)

    def variance_explained(self, metric: str | None = None) -> pd.DataFrame:
        """The share of the variance that is due to each key of a grid, beside the seed's. See also `importance`.

        Example:
            >>> results.variance_explained()["source"].tolist()
            ['optimizer', 'batch_size', 'interactions', 'seed']
        """
        scores = self._evidence(metric).on_one_scale()
        return statistics.variance_explained(scores.runs, scores.metric, scores.varied)

    def importance(self, metric: str | None = None) -> pd.DataFrame:
        """One row for each varied `key`: its `share` of what can be predicted of the score, from `low` to `high`.

        A forest of extremely randomised trees learns the score from the keys. A key's share is in proportion to how
        much the forest's squared error on held-out settings grows when that key is shuffled, so it includes the key's
        interactions. A grid of under 16 settings has runs held out instead. The 95% interval resamples the held-out
        errors, and not the forest. If the forest predicts no better than the mean, every share is 0, from 0 to 1.

        Errors and losses are taken as logarithms, and a failed run gets the worst score. Keys that always change
        together split their share.

        Example:
            >>> list(results.importance("loss"))
            ['key', 'share', 'low', 'high']
        """
        unused = [unused_keys(record, self.varied) for record in self._records]
        applies = {key: [key not in own for own in unused] for key in self.varied}
        return importance(self._evidence(metric, self._all_scores).on_one_scale(), applies)

    def best(self, metric: str | None = None, higher_is_better: bool | None = None) -> Run:
        """The top run of the setting with the best mean. Among tied settings, those that fail least come first.

        Example:
            >>> results.best("val_error").reason
            'The top run of the setting with the best mean val_error: ...'
        """
        if (trials := self._trials(metric)) and (ruled := ruling(self.scores(metric), self._records, trials)):
            return replace(self[ruled.row], metric=TRIAL_SCORE, reason=ruled.trial.conclusion())
        scores = (self._evidence(metric) if self.varied else self.scores(metric)).on_one_scale()
        scores = self._with_direction(scores, higher_is_better)
        if (leader := scores.leader()) is None:
            raise ValueError(f"No run has finished with a {scores.metric}. See the status and error columns of .runs.")
        if not scores.named and scores.spec.grade is Grade.NONE:  # one setting, and nothing to choose its seed by
            return replace(
                self[scores.scored_runs(leader).index[0]], reason="The first finished run of the one setting."
            )
        if not scores.named and scores.spec.grade is Grade.IMITATION:
            ranking = f"{scores.why_no_verdict} This run merely has a low {scores.metric}."
            warnings.warn(ranking if scores.why_no_verdict else wording.no_rollouts(scores), stacklevel=3)
        return replace(self[scores.top_run(leader)], metric=scores.metric, reason=wording.reason(scores, leader))

    def trial(
        self,
        candidates: int | Iterable[Run | str] = CANDIDATES,
        name: str = "default",
        max_rounds: int = MAX_ROUNDS,
        seed: int | None = None,
        model: "Factory | None" = None,
        encoder: "EncoderFactory | None" = None,
    ) -> Trial:
        """A `Trial` of the most promising and most different policies, which is kept in the sweep's folder.

        `candidates` is how many to pick, or else a list of runs. If the sweep has a trial of this `name`, that trial
        resumes. After `load_results`, pass the factories of your own model and encoder.

        Example:
            >>> trial = results.trial(candidates=2)
            The trial has no outcomes yet. With 2 candidates, ...
            >>> action = trial.next().policy.act([0.1, 0.0])
        """
        return open_trial(self, candidates, name, max_rounds, seed, model, encoder)

    def curves(self, metrics: KeyNames = None, x: str = "epoch") -> pd.DataFrame:
        """One row for each metric, setting and epoch: the `mean`, `min` and `max` of the `n` seeds that didn't fail.

        If `x` is a config key, one row for each metric and setting: the final `mean`, and its interval `low` to `high`.

        Example:
            >>> list(results.curves("loss"))
            ['setting', 'optimizer', 'batch_size', 'epoch', 'n', 'mean', 'min', 'max', 'metric']
        """
        if (rivals := self._only_rivals()) is not self:
            return rivals.curves(metrics, x)
        names = list(dict.fromkeys(map(self._checked, as_list(metrics))))
        if x in tables.TIME_AXES:
            not_failed = self.epochs["status"].isin(["done", "running"])
            epochs = self.epochs[not_failed] if not_failed.any() else self.epochs
            names = names or self._curve_metrics()
            table = pd.concat(tables.learning_curve(epochs, name, x).assign(metric=name) for name in names)
            table = self.runs[["setting", *self.varied]].drop_duplicates("setting").merge(table)
        else:
            each = [self.scores(name) for name in names] or [self.scores()]
            names = [scores.metric for scores in each]
            parts = [tables.against_key(scores, x).assign(metric=scores.metric) for scores in each]
            table = pd.concat(parts, ignore_index=True)
        return table.assign(metric=pd.Categorical(table["metric"], names))

    def plot(
        self,
        metrics: KeyNames = None,
        x: str = "epoch",
        color: KeyNames = None,
        facet: KeyNames = None,
        ax: "AxesLike" = None,
    ) -> np.ndarray:
        """Draw `curves(metrics, x)`, and return the axes: learning curves, or the final scores against the key `x`.

        `x` may also be "step" or "seconds". `color` and `facet` name the keys that pick a line's colour and its column
        of panels. `ax` gives axes of your own to draw on.

        Example:
            >>> axes = results.plot(["loss", "val_error"], color="optimizer")
            >>> axes = results.plot("return_mean", x="batch_size")
        """
        from workbench.analysis.views.curves import draw_curves
        from workbench.analysis.views.sensitivity import draw_sensitivity

        draw = draw_curves if x in tables.TIME_AXES else draw_sensitivity
        rivals = self._only_rivals()
        return already_shown(draw(rivals, rivals.curves(metrics, x), x, color, facet, ax))

    def plot_comparison(self, metric: str | None = None, top: int = 25, ax: "AxesLike" = None) -> np.ndarray:
        """Draw the `top` rows of `compare(metric)` with each seed's score, one panel for each scale.

        Example:
            >>> axes = results.plot_comparison("val_error")
        """
        from workbench.analysis.views.plots import draw_comparison

        return already_shown(draw_comparison(self.scores(metric), top, ax))

    def plot_heatmap(self, metric: str | None = None, x: str | None = None, ax: "AxesLike" = None) -> "Axes":
        """Draw `compare(metric)` with a column for each value of `x` and a row for each of the other keys'.

        Example:
            >>> ax = results.plot_heatmap("return_mean", x="batch_size")
        """
        from workbench.analysis.views.plots import draw_heatmap

        return already_shown(draw_heatmap(self.scores(metric).on_one_scale(), x, ax))

    def summary(self, metric: str | None = None) -> str:
        """The conclusion and the verdicts as plain text, with warnings about the data and notes on the table.

        Example:
            >>> "12 runs of 4 settings: 12 done" in results.summary()
            True
        """
        summary = self._summary(metric, rows=len(self))
        text = Prose(summary.text())
        text.html = summary.html()
        return text

    def __repr__(self) -> str:
        return self._summary(None, rows=12).text()

    def _repr_html_(self) -> str:
        return self._summary(None, rows=12).html()

    def _summary(self, metric: str | None, rows: int) -> wording.Summary:
        trials, scores = self._trials(metric), self.scores(metric)
        return wording.summarise(self._conclusion(metric, scores, trials), scores, self._records, rows, trials)

    def _conclusion(self, metric: str | None, scores: Scores, trials: Sequence[SweepTrial]) -> str:
        by_metric = conclude(scores)
        if self.tuning:
            by_metric = conclude_tuning(by_metric, self.tuning, scores, self._all_scores(metric))
        return conclude_with_trials(by_metric, scores, self._records, trials)

    def _best_rows(self) -> list[int]:
        """The row of the run that a real trial chose, or else of the best run on each scale."""
        trials, scores = self._trials(), self.scores()
        return [ruled.row] if (ruled := ruling(scores, self._records, trials)) else scores.top_runs()

    def _trials(self, metric: str | None = None) -> list[SweepTrial]:
        """The played trials of any of these runs, as they are now on disk. None bears on another named metric."""
        ids = set(self.runs["run_id"])
        trials = played_trials(self._folders)
        results: Results | None = self
        while results is not None:
            results._take_outcomes(trials)
            results = results._filtered_from
        is_whole = self._filtered_from is None  # then a trial shows even if its runs were deleted
        own = [trial for trial in trials if is_whole or any(each.run in ids for each in trial.entrants.values())]
        return own if metric in (None, TRIAL_SCORE) else []

    def _take_outcomes(self, trials: Sequence[SweepTrial]) -> None:
        records = join_trials(self._records, trials)
        if (columns := trial_columns(records)).equals(trial_columns(self._records)):
            return
        self._records, self.runs = records, self.runs.assign(**columns)
        if columns[TRIAL_SCORE].notna().any() != (TRIAL_SCORE in self.metrics):
            self.metrics = [key for key in self._columns if (key in self.metrics) != (key == TRIAL_SCORE)]
            self._order_columns()
        vars(self).pop("epochs", None)  # it is rebuilt from `runs`

    def _order_columns(self) -> None:
        self.runs = self.runs[display_order(self.runs, self.varied, [self.default_metric or "loss", *self.metrics])]

    def _row(self, run: object) -> int:
        ids = self.runs["run_id"].tolist() if isinstance(run, str) else []
        if isinstance(run, int | np.integer) and -len(self) <= run < len(self):
            return int(run)
        if run in ids:
            return ids.index(run)
        if isinstance(run, str | list) and all(isinstance(key, str) and key in self.runs for key in as_list(run)):
            raise NotFound(f"results[...] picks one run. For a column, use results.runs[{run!r}].")
        raise NotFound(
            f"results[...] picks one run, by its id or by its row from 0 to {len(self) - 1}, and got {repr(run)[:60]}. "
            "For several runs use results.filter(...), and for a column results.runs[...]."
        )

    def _checked(self, metric: str) -> str:
        if metric not in ("loss", "epoch", "step", *self.metrics):
            hint = f"{did_you_mean(metric, self.metrics)} They have: {', '.join(self.metrics) or 'none'}."
            raise ValueError(f"These runs have no metric {metric!r}.{hint}")
        return metric

    def _evidence(self, metric: str | None, of: Callable[[str | None], Scores] | None = None) -> Scores:
        """Like `scores`, but refuses to fall back on the training loss, for tables that wouldn't show that they did."""
        scores = (of or self.scores)(metric)
        if metric is None and self.default_metric is None and scores.table["n"].any():
            raise ValueError(f'{scores.why_no_verdict} To use the training loss all the same, pass metric="loss".')
        return scores

    def _with_direction(self, scores: Scores, higher_is_better: bool | None) -> Scores:
        direction = statistics.require_direction(self.runs, scores.metric, higher_is_better).higher_is_better
        return replace(scores, spec=replace(scores.spec, higher_is_better=direction))

    def _stored_tags(self) -> list[tuple[str, ...]]:
        tags = read_tags(self._folders)
        return [tags.get(record.path.name, ()) for record in self._records]

    def _change_tag(self, text: str, present: bool) -> None:
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f'A tag is a piece of text, such as "baseline". Got {text!r}.')
        change_tags(self._folders, self.runs["run_id"].tolist(), text, present)
        results: Results | None = self
        while results is not None:
            results.runs["tags"] = results._stored_tags()
            vars(results).pop("epochs", None)  # it is rebuilt from `runs`
            results = results._filtered_from

    def _curve_metrics(self) -> list[str]:
        """The metrics that `plot` draws by default."""
        names = dict.fromkeys(["accuracy", "val_error", "return_mean", "success_rate", self.default_metric or "loss"])
        return ["loss", *(name for name in names if name in self.metrics and name != "loss")]
