"""`Trial`: a blind comparison in the real world, which may be stopped after any outcome."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from workbench.data.arrays import counted, listed, whole
from workbench.evaluation.trials.conclusion import conclude
from workbench.evaluation.trials.forecast import forecast
from workbench.evaluation.trials.intervals import confidence_interval
from workbench.evaluation.trials.schedule import Schedule, blind_labels
from workbench.notebook.bar import print_note
from workbench.notebook.display import Prose
from workbench.notebook.errors import public
from workbench.store.trials import Candidate, Outcome, TrialRecord, lock_trial, parse_trial, write_trial

if TYPE_CHECKING:
    from workbench.models.policy import Policy

MOST_CANDIDATES = 100


class Default(int):
    """A number that the caller didn't pass. A trial that resumes keeps its own value in its place."""


MAX_ROUNDS = Default(100)


@dataclass(frozen=True, eq=False)
class Turn:
    """One episode to play. Printing a turn doesn't give its candidate away."""

    label: str
    round: int  # from 1
    policy: Any = field(repr=False)


@public
class Trial:
    """Compares candidates in the real world: blind, in random order, and until one is shown to be best.

    `candidates` is a dict from a name to anything, such as a policy. You may look after every outcome and stop when you
    like, and the chance of a false verdict is still at most 5%. With `path`, the trial is saved to that file at each
    outcome, and resumes from it with the seed that it began with. `max_rounds` may then be raised.

    Example:
        >>> trial = wb.Trial({"old": 0.1, "new": 0.9}, path="trial.json", seed=0)
        >>> while not trial.finished:
        ...     trial.record(trial.next().policy > 0.5)  # in practice, whether an episode on your robot succeeded
        >>> trial.conclusion()
        new is best, with a success rate of 100% (7 of 7) ...
    """

    def __init__(
        self,
        candidates: Mapping[Any, Any],
        path: str | PathLike[str] | None = None,
        max_rounds: int = MAX_ROUNDS,
        seed: int | None = None,
    ) -> None:
        self._names = _checked_names(candidates)  # the user's own keys, by their text
        self._candidates = {text: candidates[name] for text, name in self._names.items()}
        self.path = None if path is None else _file(path)
        limit = whole("max_rounds", max_rounds)
        seed = secrets.randbits(53) if seed is None else whole("seed", seed, least=0)
        labels = blind_labels(list(self._names), seed)
        described = [Candidate(name=name, label=labels[name], **self._identify(name)) for name in self._names]
        self._turn: Turn | None = None
        self._content = b""  # of the file, when it was last read or written
        self._adopt(TrialRecord(seed=seed, max_rounds=limit, candidates=described, outcomes=[]))
        self._refresh()
        # Only a turn that `next` has given can be recorded. Before a restart, another process may have given it.
        self._can_record = bool(self._content)
        if not self._content or not (isinstance(max_rounds, Default) or limit == self.max_rounds):
            with self._lock():
                self._refresh()
                self._save(record := self._with(max_rounds=limit))
                self._record = record

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Trial":
        """Open a saved trial without its candidates, to read the outcomes. Each candidate is then just its name.

        Example:
            >>> wb.Trial({"old": 0.1, "new": 0.9}, path="unplayed.json").path.name
            'unplayed.json'
            >>> wb.Trial.load("unplayed.json").compare()["n"].tolist()
            [0, 0]
        """
        if not (file := _file(path)).is_file():
            raise FileNotFoundError(f"There is no trial at {file}. A sweep's are in <output_dir>/<name>/trials.")
        return Trial({each.name: each.name for each in parse_trial(file, file.read_bytes()).candidates}, file)

    @property
    def max_rounds(self) -> int:
        """The number of rounds after which an undecided trial is finished."""
        return self._record.max_rounds

    @property
    def finished(self) -> bool:
        """Whether the trial is decided, or out of rounds."""
        self._refresh()
        return self._schedule.decided or self._schedule.rounds >= self.max_rounds

    def next(self) -> Turn:
        """The turn to play, with its `policy`, its blind `label` and its `round`. It is the same until `record`.

        Example:
            >>> trial = wb.Trial({"old": 0.1, "new": 0.9}, seed=0)
            >>> trial.next()
            Turn(label='...', round=1)
        """
        self._require_unfinished()
        if self._turn is None:
            name = self._schedule.up_next
            self._turn = Turn(self._labels[name], self._schedule.rounds + 1, self._policy(name))
        self._can_record = True
        return self._turn

    def record(self, outcome: float, note: str = "") -> None:
        """Save how the turn went: true or false, or a score from 0 to 1, where higher is better.

        Example:
            >>> trial = wb.Trial({"old": 0.1, "new": 0.9})
            >>> turn = trial.next()
            >>> trial.record(False, note="dropped the cup")
        """
        value = _checked_outcome(outcome)
        if not isinstance(note, str):
            raise ValueError(f'A note is text, such as note="dropped the cup". Got {note!r}.')
        with self._lock():
            if self._refresh() or not self._can_record:
                self._require_unfinished()
                elsewhere = " Another process may have recorded it." if self.path else ""
                raise ValueError(
                    f"No turn is waiting for its outcome.{elsewhere} Call trial.next(), and play that turn. To correct "
                    "the last outcome, call trial.undo() first."
                )
            self._require_unfinished()
            text = note.encode(errors="replace").decode()
            new = Outcome(candidate=self._schedule.up_next, value=value, note=text, time=datetime.now(UTC))
            if self.path:
                self._save(self._with(outcomes=[*self._schedule.outcomes, new]))
            self._schedule.add(new)
            self._turn, self._can_record = None, False

    def undo(self) -> None:
        """Take the last outcome back, with any verdict that it led to. Its turn is then the next one again.

        Example:
            >>> trial = wb.Trial({"old": 0.1, "new": 0.9})
            >>> turn = trial.next()
            >>> trial.record(False)
            >>> trial.undo()
            >>> trial.next().label == turn.label
            True
        """
        with self._lock():
            if self._refresh():
                raise ValueError("Another process has changed this trial. See trial.outcomes() before you undo.")
            if not self._schedule.outcomes:
                raise ValueError("There is no outcome to undo.")
            self._save(record := self._with(outcomes=self._schedule.outcomes[:-1]))
            self._adopt(record)
            self._can_record = True

    def compare(self) -> pd.DataFrame:
        """The table of `wb.compare`, with a row for each `candidate` and the leader first.

        `n` counts the candidate's outcomes, and `low` to `high` is a 95% interval that holds whenever you look.
        `failed` is always 0, since an episode that goes badly is an outcome like any other.

        Example:
            >>> list(wb.Trial({"old": 0.1, "new": 0.9}).compare())
            ['candidate', 'n', 'failed', 'mean', 'low', 'high', 'verdict']
        """
        self._refresh()
        schedule, rows = self._schedule, []
        for name in schedule.ranking():
            values = np.array(schedule.values[name])
            interval = confidence_interval(values)
            rows.append([self._names[name], len(values), 0, schedule.mean(name), *interval, schedule.verdict(name)])
        return pd.DataFrame(rows, columns=["candidate", "n", "failed", "mean", "low", "high", "verdict"])

    def conclusion(self) -> str:
        """Who won or leads, in plain sentences. Before the first outcome, how many turns the trial will take.

        Example:
            >>> wb.Trial({"old": 0.1, "new": 0.9}).conclusion()
            The trial has no outcomes yet. ... 80% from 50% takes about ... rounds ...
        """
        self._refresh()
        return Prose(conclude(self._schedule, self.max_rounds))

    def best(self) -> Any:
        """The winner, or so far the remaining candidate with the highest mean, which it then says in a note.

        Example:
            >>> trial = wb.Trial({"old": 0.1, "new": 0.9})
            >>> while not trial.finished:
            ...     trial.record(trial.next().policy)
            >>> trial.best()
            0.9
        """
        self._refresh()
        if not self._schedule.outcomes:
            raise ValueError("No candidate leads yet. Play trial.next().policy, and trial.record() its outcome.")
        leader = self._schedule.ranking()[0]
        if not self._schedule.decided:
            turns = counted(len(self._schedule.outcomes), "turn")
            print_note(f"The trial is undecided after {turns}, so {leader} is only the leader so far.")
        return self._policy(leader)

    def outcomes(self) -> pd.DataFrame:
        """A row for each turn played. Its `label` is empty until the trial is finished, to keep the labels blind.

        Example:
            >>> list(wb.Trial({"old": 0.1, "new": 0.9}).outcomes())
            ['round', 'candidate', 'label', 'outcome', 'note', 'time']
        """
        labels, outcomes = self._labels if self.finished else {}, self._schedule.outcomes
        rows = [
            [self._names[each.candidate], labels.get(each.candidate, ""), each.value, each.note, _local(each.time)]
            for each in outcomes
        ]
        table = pd.DataFrame(rows, columns=["candidate", "label", "outcome", "note", "time"])
        table.insert(0, "round", table.groupby("candidate", sort=False, dropna=False).cumcount() + 1)
        return table

    def forecast(self, gap: float | Iterable[float] = (0.1, 0.2, 0.3, 0.4), others: float = 0.5) -> pd.DataFrame:
        """How long a whole trial takes if one success rate is `gap` above the rate of all the `others`.

        `rounds` and `turns` are medians, with no limit. `decided` is the chance of a right verdict within `max_rounds`.

        Example:
            >>> list(wb.Trial({"old": 0.1, "new": 0.9}).forecast(gap=0.15, others=0.8))
            ['gap', 'best', 'others', 'rounds', 'turns', 'decided']
        """
        rows = []
        for each in gap if isinstance(gap, Iterable) else [gap]:
            are_numbers = isinstance(each, Real) and isinstance(others, Real)
            if not (are_numbers and 0 <= others < (best := round(others + each, 9)) <= 1):
                raise ValueError(
                    f"Expected a gap above 0, and rates from 0 to 1, as in gap=0.3, others=0.5 for 80% against 50%. "
                    f"Got gap={each!r}, others={others!r}."
                )
            rows.append({"gap": each, **asdict(forecast(best, others, len(self._names), self.max_rounds))})
        return pd.DataFrame(rows)

    def export(self, folder: str | PathLike[str]) -> dict[str, Path]:
        """Write each policy as `<label>.onnx`, with the same inputs, outputs, metadata and size. Returns the files.

        Example:
            >>> files = results.trial(candidates=2, name="exported").export("for_the_robot")
            The trial has no outcomes yet...
            >>> [file.suffix for file in files.values()]
            ['.onnx', '.onnx']
        """
        from workbench.evaluation.trials.export import export_blind

        policies = {}
        for name in self._names:
            with nullcontext() if name in self._schedule.remaining else suppress(ValueError):  # its run may be deleted
                policies[self._labels[name]] = self._policy(name)
        return export_blind(policies, Path(folder).expanduser())

    def __repr__(self) -> str:
        table = self.compare().drop(columns="failed").to_string(index=False, na_rep="-", float_format="{:.3f}".format)
        return f"{self.conclusion()}\n\n{table}"

    def _policy(self, name: str) -> Any:
        return self._candidates[name]

    def _identify(self, name: str) -> dict[str, Any]:
        """What the file keeps of a candidate, besides its name, to know it again."""
        from workbench.models.policy import Policy  # here, since reading results needs no models

        candidate = self._candidates[name]
        return {"checksum": _weights_checksum(candidate)} if self.path and isinstance(candidate, Policy) else {}

    def _require_unfinished(self) -> None:
        if self.finished:
            reason = "decided" if self._schedule.decided else f"out of rounds, with max_rounds={self.max_rounds}"
            raise ValueError(f"The trial is finished: it is {reason}. See trial.conclusion() and trial.best().")

    def _with(self, **changes: object) -> TrialRecord:
        return self._record.model_copy(update={"outcomes": self._schedule.outcomes, **changes})

    def _adopt(self, record: TrialRecord) -> None:
        self._schedule = Schedule(record)
        self._record = record  # its outcomes fall behind those of the schedule
        self._labels = {each.name: each.label for each in record.candidates}
        self._turn = None

    def _lock(self) -> AbstractContextManager[None]:
        return lock_trial(self.path) if self.path else nullcontext()

    def _save(self, record: TrialRecord) -> None:
        if self.path:
            self._content = write_trial(self.path, record)

    def _refresh(self) -> bool:
        """Read the file again if another process has written it. Returns whether the outcomes have changed."""
        if not self.path or not self.path.exists() or (content := self.path.read_bytes()) in (self._content, b""):
            return False
        record, earlier = parse_trial(self.path, content), self._schedule.outcomes
        _require_same_candidates(self.path, record.candidates, self._record.candidates)
        try:
            self._adopt(record)
        except ValueError as error:
            raise ValueError(f"{self.path} is damaged: {error}. It is left as it is, for you to repair.") from None
        self._content = content
        if changed := record.outcomes != earlier:
            self._can_record = False
        return changed


def _file(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise ValueError(f'path is a file, such as "trial.json". Got {path!r}.')
    file = Path(path).expanduser().resolve()
    return file / "trial.json" if file.is_dir() else file


def _local(time: datetime) -> datetime:
    return time.astimezone().replace(tzinfo=None, microsecond=0)


def _checked_names(candidates: object) -> dict[str, Any]:
    if not isinstance(candidates, Mapping):
        raise ValueError(
            f'candidates is a dict from names to policies, such as {{"old": old, "new": new}}. '
            f"Got a {type(candidates).__name__}."
        )
    if not 2 <= len(candidates) <= MOST_CANDIDATES:
        raise ValueError(f"A trial compares from 2 to {MOST_CANDIDATES} candidates, and got {len(candidates):,}.")
    names = {str(name): name for name in candidates}
    if len(names) < len(candidates):
        raise ValueError(f"The candidates' names must differ as text. Rename one of {listed(map(repr, candidates))}.")
    return names


def _checked_outcome(outcome: Any) -> float:
    number = outcome.item() if getattr(outcome, "shape", None) in ((), (1,)) else outcome  # NumPy's, or a tensor
    if not isinstance(number, Real) or not 0 <= float(number) <= 1:
        raise ValueError(
            f"An outcome is true or false, or a score from 0 to 1. Got {repr(outcome)[:60]}. Nothing was recorded. "
            "For a score with other bounds, record (score - lowest) / (highest - lowest)."
        )
    return float(number)


def _weights_checksum(policy: "Policy") -> str:
    modules = [policy.network, *([policy.encoder] if policy.encoder else [])]
    digest = hashlib.sha256()
    for tensor in (tensor for module in modules for tensor in module.state_dict().values()):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def _require_same_candidates(path: Path, stored: list[Candidate], given: list[Candidate]) -> None:
    advice = "Pass the same candidates to resume it, or another path to start a new trial."
    known = {each.name: each for each in stored}
    if sorted(each.name for each in stored) != sorted(each.name for each in given):
        names = listed(each.name for each in given)
        raise ValueError(f"{path} is a trial of other candidates: {listed(known)}, and not {names}. {advice}")
    for each in given:
        other = known[each.name]
        if each.run == other.run and each.checksum and other.checksum and each.checksum != other.checksum:
            raise ValueError(f"{path} is a trial of other candidates: {each.name} had other weights. {advice}")
