"""What a trial has shown so far, in plain sentences."""

import math

import numpy as np

from workbench.data.arrays import counted, listed
from workbench.evaluation.trials.forecast import LONGEST, forecast
from workbench.evaluation.trials.intervals import confidence_interval
from workbench.evaluation.trials.schedule import Schedule

FORECASTS = ((0.9, 0.4), (0.8, 0.5), (0.7, 0.5))  # success rates of the best candidate and of the others


def conclude(schedule: Schedule, max_rounds: int) -> str:
    if not schedule.outcomes:
        return f"The trial has no outcomes yet. {what_it_takes(len(schedule.names), max_rounds)}"
    leader, *others = schedule.ranking()
    played = f"{counted(schedule.rounds, 'round')} ({counted(len(schedule.outcomes), 'turn')})"
    if schedule.decided:
        rest = ", and every other candidate is shown to be worse too" if len(others) > 1 else ""
        return (
            f"{leader} is best, with {_score(schedule, leader)}. The trial was decided after {played}. "
            f"The runner-up, {others[0]}, had {_mean(schedule, others[0])}{rest}."
        )
    dropped = [name for name in others if name not in schedule.remaining]
    level = [name for name in schedule.remaining if schedule.mean(name) == schedule.mean(leader)]
    leads = "leads" if len(level) == 1 else "shares the lead"
    sentences = [f"The trial is undecided after {played}: {leader} {leads} with {_score(schedule, leader)}."]
    if dropped:
        sentences.append(f"Shown to be worse, and no longer played: {listed(dropped, 5)}.")
    tied = f"{len(schedule.remaining)} candidates are tied"
    if schedule.rounds < max_rounds:
        return " ".join([*sentences, f"{tied}, with up to {counted(max_rounds - schedule.rounds, 'round')} to go."])
    advice = "which doesn't show them to be equal. To play on, open the trial with a higher max_rounds"
    return " ".join([*sentences, f"It is out of rounds while {tied}, {advice}."])


def what_it_takes(candidates: int, max_rounds: int) -> str:
    """How many turns a large, a medium and a small gap take."""
    sentences = []
    for best, others in FORECASTS:
        expected = forecast(best, others, candidates, max_rounds)
        length = f"over {LONGEST:,} rounds"
        if math.isfinite(expected.rounds):
            length = f"about {expected.rounds:,.0f} rounds ({expected.turns:,.0f} turns)"
        sentences.append(f"{best:.0%} from {others:.0%} takes {length}")
    best, others = FORECASTS[1]
    chance = forecast(best, others, candidates, max_rounds).decided
    return (
        f"With {candidates} candidates, telling a success rate of {sentences[0]}, {sentences[1]}, and {sentences[2]}. "
        f"The limit of {counted(max_rounds, 'round')} is enough to tell {best:.0%} from {others:.0%} in {chance:.0%} "
        "of trials."
    )


def _is_binary(schedule: Schedule) -> bool:
    return all(outcome.value in (0, 1) for outcome in schedule.outcomes)


def _mean(schedule: Schedule, name: str) -> str:
    values, mean = schedule.values[name], schedule.mean(name)
    if _is_binary(schedule):
        return f"a success rate of {mean:.0%} ({sum(values):,.0f} of {len(values):,})"
    return f"a mean score of {mean:.2f} in {counted(len(values), 'turn')}"


def _score(schedule: Schedule, name: str) -> str:
    low, high = confidence_interval(np.array(schedule.values[name]))
    style = ".0%" if _is_binary(schedule) else ".2f"
    return f"{_mean(schedule, name)} and a 95% interval of {low:{style}} to {high:{style}}, measured in real trials"
