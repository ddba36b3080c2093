"""A sweep's real trials: playing its runs in one, and what the outcomes mean for the sweep's answer."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from workbench.analysis.scores import Scores
from workbench.evaluation.trials import TRIAL_SCORE
from workbench.evaluation.trials.trial import MAX_ROUNDS, Trial
from workbench.notebook.errors import public
from workbench.store.records import Record, Score
from workbench.store.trials import parse_trial, trial_paths

if TYPE_CHECKING:
    from workbench.models.policy import Policy

EVALUATOR = "trial"


@dataclass(frozen=True)
class Entrant:
    """A run in a trial. A run that is trained again with other weights is no longer the same entrant."""

    run: str
    checksum: str | None

    @classmethod
    def of(cls, record: Record) -> "Entrant":
        return cls(record.path.name, record.info.get("policy_sha256"))


@public
class SweepTrial(Trial):
    """A trial whose candidates are stored runs. Each turn gets a policy that is in no episode yet."""

    def __init__(
        self,
        entrants: Mapping[str, Entrant],
        path: Path,
        max_rounds: int = MAX_ROUNDS,
        seed: int | None = None,
        load: Callable[[Entrant], "Policy"] | None = None,
        on_change: Callable[[], object] = lambda: None,
    ) -> None:
        """`load` gives an entrant's policy, and may be left out to read the outcomes only."""
        self.name, self.entrants = path.stem, entrants
        self._load, self._on_change = load, on_change
        self._policies: dict[str, Policy] = {}
        super().__init__(entrants, path, max_rounds, seed)

    def record(self, outcome: float, note: str = "") -> None:
        super().record(outcome, note)
        self._on_change()

    def undo(self) -> None:
        super().undo()
        self._on_change()

    @property
    def last_played(self) -> datetime:
        return self._schedule.outcomes[-1].time

    def standings(self) -> Iterator[tuple[Entrant, str, list[float]]]:
        """Each entrant with its verdict and its outcomes, the leader first."""
        schedule = self._schedule
        return ((self.entrants[name], schedule.verdict(name), schedule.values[name]) for name in schedule.ranking())

    def _identify(self, name: str) -> dict[str, Any]:
        return vars(self.entrants[name])

    def _policy(self, name: str) -> "Policy":
        assert self._load is not None
        for each in [name, *self._schedule.remaining]:  # all at once, so that one that can't load is found early
            if each not in self._policies:
                self._policies[each] = self._load(self.entrants[each])
        policy = self._policies[name].fresh()
        policy.reset(seed=len(self._schedule.outcomes))  # or a policy that draws its actions would repeat its draws
        return policy


def stored_entrants(path: Path) -> dict[str, Entrant]:
    candidates = parse_trial(path, path.read_bytes()).candidates
    return {each.name: Entrant(each.run or "", each.checksum) for each in candidates}


def played_trials(sweeps: Sequence[Path]) -> list[SweepTrial]:
    """The trials in these sweeps that have outcomes, the one played last first. An unreadable one gets a warning."""
    trials = []
    for path in dict.fromkeys(path.resolve() for sweep in sweeps for path in trial_paths(sweep)):
        try:
            trials.append(SweepTrial(stored_entrants(path), path))
        except (ValueError, OSError) as error:
            warnings.warn(f"{error} Its outcomes are left out.", stacklevel=2)
    played = [trial for trial in trials if any(values for _, _, values in trial.standings())]
    return sorted(played, key=lambda trial: trial.last_played, reverse=True)


def join_trials(records: Sequence[Record], trials: Sequence[SweepTrial]) -> list[Record]:
    """The records, each with the outcomes of the last trial that played it as a score, and with no earlier ones."""
    latest: dict[Entrant, Score] = {}
    for trial in reversed(trials):
        for entrant, verdict, values in trial.standings():
            if values:
                score = {"episodes": {"outcome": values}, "means": {TRIAL_SCORE: sum(values) / len(values)}}
                named = {"evaluator": EVALUATOR, "policy_sha256": entrant.checksum or "", "verdict": verdict}
                latest[entrant] = Score.model_validate(score | named)
    return [_with_score(record, latest.get(Entrant.of(record))) for record in records]


def _with_score(record: Record, score: Score | None) -> Record:
    if score is None and EVALUATOR not in record.scores:
        return record
    scores = {name: each for name, each in record.scores.items() if name != EVALUATOR}
    rows = [{key: value for key, value in row.items() if key != TRIAL_SCORE} for row in record.epochs]
    if score:
        scores[EVALUATOR] = score
        next((row for row in rows if row["epoch"] == record.info.get("kept_epoch")), rows[-1]).update(score.means)
    return replace(record, epochs=rows, scores=scores)


def trial_columns(records: Sequence[Record]) -> pd.DataFrame:
    """The columns of `Results.runs` that come from trials."""
    scores = [record.scores.get(EVALUATOR) for record in records]
    return pd.DataFrame(
        {
            TRIAL_SCORE: pd.Series([each and each.means[TRIAL_SCORE] for each in scores], dtype=float),
            "trial_turns": pd.Series([each and len(each.episodes["outcome"]) for each in scores], dtype=float),
            "trial_verdict": pd.Series([getattr(each, "verdict", None) for each in scores], dtype=object),
        }
    )


@dataclass(frozen=True)
class Ruling:
    """A trial's leader, which takes the place of the run that the sweep's metric would choose."""

    trial: SweepTrial
    row: int  # in `Results.runs`


def ruling(scores: Scores, records: Sequence[Record], trials: Sequence[SweepTrial]) -> Ruling | None:
    """What the latest trial that overrules the metric says, if there is one.

    A decided trial overrules the metric, and so does one that has dropped the metric's first choice. A trial says
    nothing of other settings, so it gives way where the metric shows all of its candidates to be worse than those.
    """
    rows = {Entrant.of(record): row for row, record in enumerate(records)}
    for trial in trials:
        verdicts = {rows[entrant]: verdict for entrant, verdict, _ in trial.standings() if entrant in rows}
        leader = next((row for row, verdict in verdicts.items() if verdict != "worse"), None)
        if leader is None:
            continue
        if scores.metric == TRIAL_SCORE:
            return Ruling(trial, leader)
        settings = scores.runs["setting"].reindex(range(len(records)))  # a tuning's scores have only its finalists
        dropped = {settings[row] for row, verdict in verdicts.items() if verdict == "worse"}
        first_choices = {top["setting"] for _, group in scores.groups() if (top := group.leader()) is not None}
        by_metric = scores.table.loc[scores.table["setting"].isin(settings[list(verdicts)]), "verdict"]
        if (verdicts[leader] == "best" or dropped & first_choices) and set(by_metric) != {"worse"}:
            return Ruling(trial, leader)
    return None


def conclude_with_trials(
    by_metric: str, scores: Scores, records: Sequence[Record], trials: Sequence[SweepTrial]
) -> str:
    """The conclusion of a trial that overrules the metric, or else `by_metric`. Other trials get a line each."""
    ruled = ruling(scores, records, trials)
    first = f"{ruled.trial.conclusion()}{_against_metric(scores, ruled)}" if ruled else by_metric
    others = [trial for trial in trials if not ruled or trial is not ruled.trial]
    lines = [first, *(f'In the real trial "{trial.name}": {trial.conclusion()}' for trial in others)]
    if not ruled and not all(trial.finished for trial in others):
        lines[-1] += f" Until a trial is decided, results.best() goes by the {scores.spec.label}."
    return "\n".join(lines)


def _against_metric(scores: Scores, ruled: Ruling) -> str:
    """A sentence on whether the sweep's own metric had the same leader."""
    if scores.metric == TRIAL_SCORE or scores.scale_keys or (leader := scores.leader()) is None:
        return ""
    row = scores.top_run(leader)
    if row == ruled.row:
        return f" The trial's leader also leads by the {scores.spec.label}."
    played = scores.runs["run_id"][row] in {entrant.run for entrant in ruled.trial.entrants.values()}
    other = "another of its candidates" if played else f"{leader['setting']}, in a run that it didn't play"
    return f" The trial outranks the {scores.spec.label}, which favours {other}."
