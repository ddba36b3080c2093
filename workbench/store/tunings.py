"""The record of a tuning, in `tunings/<id>.json`: which runs it asked for, and why.

A tuning's choices depend on the clock, so they can't be worked out again. It writes each down before it trains it.
"""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pydantic

from workbench.store import run_files
from workbench.store.files import write_atomically, writing
from workbench.store.records import FORMAT, Record, Role

FOLDER = "tunings"
Keys = dict[str, str]  # each value as an override spells it
Phase = Literal["first", "short", "longer", "final", "confirmation"]


class Candidate(pydantic.BaseModel):
    """Settings to try, without their length and seed. It is a recipe, or a variation of the recipe `parent`."""

    name: str
    keys: Keys
    branch: int  # which combination of the choices that the user listed
    parent: int  # an index into the candidates, which for a recipe is its own
    reason: str = ""  # why a recipe is tried


class Attempt(pydantic.BaseModel):
    """One run of a candidate."""

    candidate: int
    phase: Phase
    round: int
    epochs: int
    seed: int
    episodes: int | None  # None leaves `eval.episodes` as it is, and 0 turns the estimate off too
    run: str = ""  # its id
    is_cut: bool = False  # the time ran out before it had a score


class Tuning(pydantic.BaseModel):
    """Each call with more minutes adds a round."""

    format: int = FORMAT
    minutes: float
    seconds: float = 0.0  # spent so far, in all calls
    round: int = 0
    round_began: float = 0.0  # at this value of `seconds`
    slowness: float | None = None  # how many seconds this machine takes for one that `Cost` predicts
    episode_seconds: float = 0.0  # to score one rollout
    earlier_winner: str | None = None  # of the round before
    is_scoring_too_slow: bool = False  # for the time given, so that the runs are judged by their validation error
    objective: str | None = None
    candidates: list[Candidate] = pydantic.Field(default_factory=list)
    attempts: list[Attempt] = pydantic.Field(default_factory=list)

    # These are set when it ends.
    winner: str | None = None  # the name of its setting
    is_too_short: bool = False
    account: str = ""  # what was tried, and why
    call: str = ""  # the winner as a call of `wb.sweep`
    command: str = ""  # and for a shell. Empty if it has code that a shell can't name

    def carry_on(self, minutes: float) -> None:
        """Take this as the total time. If the tuning had ended, that begins a new round."""
        self.minutes = minutes
        if self.winner is not None:
            self.round, self.round_began = self.round + 1, self.seconds
            self.earlier_winner, self.winner = self.winner, None
            if self.is_scoring_too_slow:  # it may not be so now
                self.slowness, self.is_scoring_too_slow = None, False

    def setting(self, attempt: Attempt) -> str:
        """The name that all seeds of this candidate and length share."""
        return f"{self.candidates[attempt.candidate].name} ({attempt.epochs:,} epoch{'s' * (attempt.epochs > 1)})"

    def finals(self) -> list[Attempt]:
        """The finalists' runs, from the latest round that had time for any."""
        finals = [each for each in self.attempts if each.phase == "final" and not each.is_cut]
        return [each for each in finals if each.round == finals[-1].round]

    def differences(self) -> list[str]:
        """For each finalist, a sentence with the keys that set it apart."""
        finalists = {self.setting(each): self.candidates[each.candidate].keys for each in self.finals()}
        sentences = []
        for name, keys in finalists.items():
            own = {
                key: value for key, value in keys.items() if any(each.get(key) != value for each in finalists.values())
            }
            if own:
                sentences.append(
                    f"{name} has {', '.join(f'{key}={value}' for key, value in own.items())}.".replace("'", "")
                )
        return sentences

    def __repr__(self) -> str:
        if self.winner is None:
            return "The tuning has not finished. The same call resumes it."
        command = f"In a shell:\n\n{self.command}" if self.command else ""
        finalists = "".join(f"\n- {sentence}" for sentence in self.differences())
        finalists = finalists and f"What sets the finalists apart:{finalists}"
        leader = f"The settings of the leader, {self.winner}, in Python:"
        return "\n\n".join(filter(None, [self.account, finalists, leader, self.call, command]))

    __str__ = __repr__


def with_roles(records: Sequence[Record], tunings: Sequence[Tuning]) -> list[Record]:
    """The records, each with the part that its run played in a tuning."""
    roles = {}
    for tuning in tunings:
        for attempt in tuning.attempts:
            stage: Literal["search", "confirmation"] = "confirmation" if attempt.phase == "confirmation" else "search"
            roles[attempt.run] = Role(stage, tuning.setting(attempt), tuning)
    for tuning in tunings:
        roles |= {attempt.run: Role("final", tuning.setting(attempt), tuning) for attempt in tuning.finals()}
    return [replace(record, role=roles.get(record.path.name)) for record in records] if roles else list(records)


def tuning_path(sweep: Path, tuning_id: str) -> Path:
    return sweep / FOLDER / f"{tuning_id}.json"


def write_tuning(path: Path, tuning: Tuning) -> None:
    with writing(path.parent):
        path.parent.mkdir(exist_ok=True)
    write_atomically(path, tuning.model_dump_json().encode())


def read_tuning(path: Path) -> Tuning | None:
    """None if there is no such file, or if it is damaged."""
    try:
        plain = json.loads(path.read_bytes())
        run_files.require_known_format(path, plain["format"])
        return Tuning.model_validate(plain)
    except FileNotFoundError:
        return None
    except run_files.LaterFormat:
        raise
    except run_files.DAMAGE:
        warnings.warn(f"{path} is damaged, so that tuning's runs count as an ordinary sweep's.", stacklevel=2)
        return None


def read_tunings(sweep: Path) -> list[Tuning]:
    return list(filter(None, map(read_tuning, sorted((sweep / FOLDER).glob("*.json")))))
