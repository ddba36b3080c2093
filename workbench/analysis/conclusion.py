"""What a sweep found, in two or three plain sentences."""

import math

import pandas as pd

from workbench.analysis.contest import FEWEST_SEEDS
from workbench.analysis.frames import number
from workbench.analysis.scores import Scores
from workbench.analysis.settings import references
from workbench.data.arrays import counted

NEAR = 0.03  # a score within this share of the ceiling has reached it
WELL = 0.5  # a policy that gets this share of the demonstrations' return, or of success, is no trivial one


def conclude(scores: Scores) -> str:
    """What won and by how much, or else what is still open and what to run next. A line for each scale."""
    return "\n".join(
        f"For {label}: {_conclude(group)}" if label else _conclude(group) for label, group in scores.groups()
    )


def _conclude(scores: Scores) -> str:
    leader = scores.leader()
    if leader is None:
        return _no_score(scores)
    if scores.table["verdict"].count() == 1:
        sentences = _alone(scores, leader)
    elif leader["verdict"] == "best":
        sentences = _won(scores, leader)
    else:
        sentences = [_tie(scores, leader), _what_next(scores, leader)]
    if caveats := [text for text in (_behind_baseline(scores, leader), _unscored(scores)) if text]:
        sentences.append(f"However, {', and '.join(caveats)}.")
    return " ".join(sentences)


def _no_score(scores: Scores) -> str:
    if failed := scores.table["failed"].sum():
        advice = f"{counted(failed, 'run')} failed: the error column of .runs says why."
    elif (scores.runs["status"] == "running").any():
        advice = "Wait for the sweep to end, or run it again if it was interrupted."
    else:
        advice = "These runs didn't measure it."
    return f"No run has a score for {scores.metric} yet, so there is no verdict. {advice}"


def _alone(scores: Scores, leader: pd.Series) -> list[str]:
    name = leader["setting"] if scores.varied else "The one setting"
    interval = f" (95% interval {number(leader['low'])} to {number(leader['high'])})" if leader["n"] > 1 else ""
    return [
        f"{name} has {_mean(scores, leader)}{interval}.",
        "There is nothing to compare it with: sweep a key over several values, with seed=range(5).",
    ]


def _won(scores: Scores, leader: pd.Series) -> list[str]:
    won = f"{leader['setting']} is best, with {_mean(scores, leader)}."
    others = scores.table[scores.table["verdict"] == "worse"]
    if not others["n"].any():
        return [won, "Every run of the other settings failed."]
    second = others.iloc[0]
    gap = f"{number(abs(leader['mean'] - second['mean']))} {'higher' if scores.kind.higher_is_better else 'lower'}"
    rest = ", and every other setting is shown to be worse" if len(others) > 1 else ""
    return [won, f"That is {gap} than the {number(second['mean'])} of the runner-up, {second['setting']}{rest}."]


def _tie(scores: Scores, leader: pd.Series) -> str:
    verdicts = scores.table["verdict"]
    tied, worse = (verdicts == "tied").sum(), (verdicts == "worse").sum()
    if tied == 1:
        return f"{leader['setting']} leads with {_mean(scores, leader)}, and all the others are shown to be worse."
    if worse:
        who = f"{tied} of {tied + worse} are tied and {worse} shown to be worse"
    else:
        who = f"all {tied} are tied" if tied > 2 else "the two are tied"
    return f"No setting is shown to be best: {who}, and {leader['setting']} leads with {_mean(scores, leader)}."


def _what_next(scores: Scores, leader: pd.Series) -> str:
    tied = scores.table[scores.table["verdict"] == "tied"]
    if len(tied) == 1:
        return f"It isn't called best because {leader['failed']} of its runs failed: see the error column of .runs."
    if too_easy := _too_easy(scores, tied[tied["n"] > 0]):
        return too_easy
    contest = scores.contest()[1]
    if math.isnan(gap := contest.open_gap):
        if (tied["n"] + tied["failed"] >= FEWEST_SEEDS).all() or (tied["n"] > 0).sum() < 2:
            return "Too many runs failed to say how large the gaps could be: see the error column of .runs."
        if (scores.runs["status"] == "running").any():
            return f"A gap of any size could still be hiding, until {FEWEST_SEEDS} seeds of each have finished."
        return f"With under {FEWEST_SEEDS} seeds a gap of any size could be hiding: run it again with seed=range(5)."
    if gap < scores.tolerance:
        return f"The tied settings are shown to be within the tolerance of {scores.tolerance:g}, so any will do."
    limit = max(20, 2 * int(tied["n"].max()))
    return (
        f"A gap of up to {number(gap)} could still be hiding among them: if that matters, run it again with "
        f"max_seeds={limit}, which adds seeds to the tied settings only."
    )


def _too_easy(scores: Scores, tied: pd.DataFrame) -> str:
    """Why more seeds won't help, where the leading settings sit at one end of the scale."""
    if len(tied) < 2:
        return ""
    runs = scores.runs[scores.runs["setting"].isin(tied["setting"]) & (scores.runs["status"] == "done")]
    worst, best = scores.kind.bounds[:: scores.kind.sign]
    ceiling = max(scores.references.values(), default=best) if scores.metric == "return_mean" else best
    harder = "make it harder, as with dataset.max_episodes=2"
    if scores.kind.from_rollouts and runs["val_error"].notna().all():
        harder += ", or compare them by objective=val_error"
    reach = NEAR * abs(ceiling) if scores.kind.from_rollouts else 0  # the last points of accuracy still matter
    reached = (tied["mean"] - ceiling).abs() <= reach
    if math.isfinite(ceiling) and reached.iloc[:2].all():  # the two best
        who = "they all" if reached.all() else f"{reached.sum()} of them"
        return f"The task is too easy to tell them apart, since {who} reach about {number(ceiling)}: {harder}."
    if runs[scores.metric].nunique() > 1 or tied["n"].min() < FEWEST_SEEDS:
        return ""
    score = tied["mean"].iloc[0]
    if score == worst or (math.isfinite(ceiling) and scores.kind.sign * (ceiling - score) > 0):
        return "Their runs all score the same and fall short, so seeds won't tell them apart: try more epochs or data."
    return f"Their runs all score the same, so the task is too easy to tell them apart: {harder}."


def _behind_baseline(scores: Scores, leader: pd.Series) -> str:
    """Whether the leader errs as much as a policy that ignores the observation."""
    runs = scores.seeds(leader)
    expert = runs["data_return"].astype(float).mean()
    plays_well = runs["return_mean"].mean() >= expert - (1 - WELL) * abs(expert) or runs["success_rate"].mean() >= WELL
    if scores.metric == "val_balanced_error" or (scores.kind.from_rollouts and plays_well):
        return ""
    baselines, error = references(runs, [], "val_error"), runs["val_error"].mean()
    beaten_by = [name for name, baseline in baselines.items() if error >= baseline > 0 or error > baseline]
    if not beaten_by:
        return ""
    return (
        f"even the leader is behind a trivial baseline: its validation error is {number(error)}, "
        f"and repeating the {beaten_by[0]} gets {number(baselines[beaten_by[0]])}"
    )


def _unscored(scores: Scores) -> str:
    waiting = scores.table["verdict"].isna().sum()
    return f"{counted(waiting, 'setting')} {'has' if waiting == 1 else 'have'} no score yet" if waiting else ""


def _mean(scores: Scores, row: pd.Series) -> str:
    return f"a mean {scores.kind.label} of {number(row['mean'])} over {counted(row['n'], 'seed')}"
