"""What a sweep found, in two or three plain sentences."""

import math

import pandas as pd

from workbench.analysis.contest import MIN_SEEDS
from workbench.analysis.estimates import ESTIMATE, against_the_logs
from workbench.analysis.evidence import GRADES
from workbench.analysis.frames import format_score
from workbench.analysis.scores import Scores
from workbench.analysis.settings import references
from workbench.analysis.shortlist import shortlist
from workbench.config.metrics import Grade
from workbench.data.arrays import counted

CEILING_MARGIN = 0.03  # a score within this share of the ceiling counts as having reached it
SHORTLIST = 3
MANY_SETTINGS, ENOUGH_SEEDS = 9, 5  # among so many settings, fewer seeds miss most gaps of four deviations
MORE_HELD_OUT = 0.3
COMPETENT = 0.5  # a policy with this success rate, or this share of the demonstrations' return, is not trivial


def conclude(scores: Scores) -> str:
    """What won and by how much, or else what is undecided and what to run next. Each scale gets its own line."""
    lines = {label: _conclude(group) for label, group in scores.groups()}
    if len(set(lines.values())) == 1 and scores.table["verdict"].isna().all():  # the same reason for no verdict
        return next(iter(lines.values()))
    return "\n".join(
        line if line.startswith(f"{label} ") or not label else f"For {label}: {line}" for label, line in lines.items()
    )


def _conclude(scores: Scores) -> str:
    leader = scores.leader()
    if leader is None:
        return _no_score(scores)
    is_estimate = scores.metric == ESTIMATE
    if reason := scores.why_no_verdict:
        return f"{reason} {_what_to_try(scores)}" if is_estimate else reason
    if scores.table["verdict"].count() == 1:
        sentences = _single_setting(scores, leader)
    elif leader["verdict"] == "best":
        sentences = _winner(scores, leader)
    else:
        sentences = [_tie(scores, leader), _next_step(scores, leader)]
    if is_estimate:
        sentences[1:1] = filter(None, [against_the_logs(scores.scored_runs(leader), leader)])
        sentences.append(_what_to_try(scores))
    if caveats := [text for text in (_unscored(scores), _behind_baseline(scores, leader)) if text]:
        sentences.append(f"However, {', and '.join(caveats)}.")
    return " ".join(sentences)


def _what_to_try(scores: Scores) -> str:
    rows = shortlist(scores, SHORTLIST, scores.runs["run_id"])
    contenders = set(scores.contenders()["setting"])
    settings = [setting for setting in scores.runs.loc[rows, "setting"].unique() if setting in contenders]
    if len(settings) == 1:
        return "Try it for real before you rely on it: results.trial() runs a blind trial."
    return f"Try these for real, as results.trial() does in a blind trial: {'; '.join(settings)}."


def _no_score(scores: Scores) -> str:
    if failed := scores.table["failed"].sum():
        advice = f"{counted(failed, 'run')} failed: the error column of .runs says why."
    elif (scores.runs["status"] == "running").any():
        advice = "Wait for the sweep to end, or run it again if it was interrupted."
    else:
        advice = "These runs didn't measure it."
    chosen = f" for {scores.metric}" if scores.named or scores.spec.grade else ""
    return f"No run has a score{chosen} yet, so there is no verdict. {advice}"


def _single_setting(scores: Scores, leader: pd.Series) -> list[str]:
    name = leader["setting"] if scores.varied else "The one setting"
    low, high = format_score(leader["low"]), format_score(leader["high"])
    interval = f", with a 95% interval of {low} to {high}" if pd.notna(leader["low"]) else ""
    return [
        f"{name} has {_mean(scores, leader)}{interval}.",
        "There is nothing to compare it with: sweep a key over several values, with seed=range(5).",
    ]


def _winner(scores: Scores, leader: pd.Series) -> list[str]:
    won = f"{leader['setting']} {_claim(scores)}, with {_mean(scores, leader)}."
    others = scores.table[scores.table["verdict"] == "worse"]
    if not others["n"].any():
        return [won, "Every run of the other settings failed."]
    second = others.iloc[0]
    gap = f"{format_score(abs(leader['mean'] - second['mean']))} {'higher' if scores.spec.sign > 0 else 'lower'}"
    rest = ", and every other setting is shown to be worse" if len(others) > 1 else ""
    return [won, f"That is {gap} than the {format_score(second['mean'])} of the runner-up, {second['setting']}{rest}."]


def _claim(scores: Scores) -> str:
    """What the metric's grade allows the conclusion to say of a winner."""
    return {
        Grade.MEASURED: "is best",
        Grade.ESTIMATED: "is estimated to be best",
        Grade.IMITATION: "copies the demonstrator most closely",
        Grade.NONE: f"has the {'highest' if scores.spec.sign > 0 else 'lowest'} {scores.spec.label}",
    }[scores.spec.grade]


def _tie(scores: Scores, leader: pd.Series) -> str:
    table = scores.table
    tied, worse = table[table["verdict"] == "tied"], (table["verdict"] == "worse").sum()
    leads = f"{_claim(scores)} so far," if scores.spec.grade is Grade.IMITATION else "leads"
    leading = f"{leader['setting']} {leads} with {_mean(scores, leader)}"
    if (top := scores.contenders().iloc[0])["setting"] != leader["setting"]:
        failures = counted(top["failed"], "failed run")
        leading += f", since {top['setting']}, whose mean is {format_score(top['mean'])}, had {failures}"
    if len(tied) == 1:
        return f"{leading}, and all the others are shown to be worse."
    untested, total = (tied["n"] < MIN_SEEDS).sum(), len(tied) + worse
    counts = {"tied": len(tied) - untested, "untested": untested, "shown to be worse": worse}
    if counts["tied"] == 1 and not worse:  # it has nothing to be tied with
        counts = {"untested": untested}
    (word, count), *others = [(word, count) for word, count in counts.items() if count]
    if count == total:
        who = f"all {count} are {word}" if count > 2 else f"the two are {word}"
    else:
        groups = [f"{count} of {total} {'is' if count == 1 else 'are'} {word}", *(f"{n} {word}" for word, n in others)]
        who = " and ".join(filter(None, [", ".join(groups[:-1]), groups[-1]]))
    claim = "best" if scores.spec.grade > Grade.IMITATION else "ahead"
    return f"No setting is shown to be {claim}: {who}, and {leading}."


def _next_step(scores: Scores, leader: pd.Series) -> str:
    tied = scores.table[scores.table["verdict"] == "tied"]
    if len(tied) == 1:
        return f"It doesn't win because {leader['failed']} of its runs failed: see the error column of .runs."
    if scores.metric == ESTIMATE and _is_within_error(scores, leader, tied[tied["n"] > 0]):
        return "The gap to the runner-up is within the estimate's own error, so more seeds can't settle it."
    if reason := _why_seeds_wont_help(scores, tied[tied["n"] > 0]):
        return reason
    untested, tested = tied[tied["n"] < MIN_SEEDS], tied[tied["n"] >= MIN_SEEDS]
    if (untested["n"] + untested["failed"] < MIN_SEEDS).any():
        if (scores.runs["status"] == "running").any():
            return f"The true gaps could be of any size, until {MIN_SEEDS} seeds of each setting have finished."
        return f"With under {MIN_SEEDS} seeds the true gaps could be of any size: run it again with seed=range(5)."
    limit = max(20, 2 * int(tied["n"].max()))
    more = f"run it again with max_seeds={limit}, which adds seeds to the tied settings only"
    if len(tested) < 2:
        failed = untested["failed"].sum()
        return f"With {counted(failed, 'failed run')}, too few are left to compare: see the error column of .runs."
    if (gap := scores.possible_gap()) < scores.tolerance:
        return f"The tied settings are shown to be within the tolerance of {scores.tolerance:g}, so any will do."
    if len(scores.table) >= MANY_SETTINGS and (seeds := tested["n"].max()) < ENOUGH_SEEDS:
        return f"{seeds} seeds are too few for {len(scores.table)} settings, so even large gaps stay tied: {more}."
    differ = f"Tied settings could still differ by up to {format_score(gap)} in {scores.spec.label}"
    return f"{differ}: if that matters, {more}."


def _is_within_error(scores: Scores, leader: pd.Series, tied: pd.DataFrame) -> bool:
    others = [row for _, row in tied.iterrows() if row["setting"] != leader["setting"]]
    low = scores.scored_runs(leader)["estimate_low"].mean()
    return bool(others) and scores.scored_runs(others[0])["estimate_high"].mean() >= low


def _why_seeds_wont_help(scores: Scores, tied: pd.DataFrame) -> str:
    """A sentence for when the leading settings are all at the ceiling, or all have the same score. Otherwise empty."""
    if len(tied) < 2:
        return ""
    runs = scores.runs[scores.runs["setting"].isin(tied["setting"]) & (scores.runs["status"] == "done")]
    worst, best = scores.spec.bounds[:: scores.spec.sign]
    ceiling = max(scores.references.values(), default=best) if scores.metric == "return_mean" else best
    harder = 'make it harder, as with "dataset.max_episodes=2"'
    margin = CEILING_MARGIN * abs(ceiling) if scores.spec.from_rollouts else 0  # the last points of accuracy matter
    reached = (tied["mean"] - ceiling).abs() <= margin
    if math.isfinite(ceiling) and reached.iloc[:2].all():  # the two best
        who = "they all" if reached.all() else f"{reached.sum()} of them"
        return f"The task is too easy to tell them apart, since {who} reach about {format_score(ceiling)}: {harder}."
    if runs[scores.metric].nunique() > 1 or tied["n"].min() < MIN_SEEDS:
        return ""
    score = tied["mean"].iloc[0]
    if score == worst or (math.isfinite(ceiling) and scores.spec.sign * (ceiling - score) > 0):
        return "Their runs all score the same and fall short, so seeds won't tell them apart: try more epochs or data."
    return f"Their runs all score the same, so the task is too easy to tell them apart: {harder}."


def _behind_baseline(scores: Scores, leader: pd.Series) -> str:
    """A clause for when the leader's validation error is no lower than that of a policy that ignores observations."""
    runs = scores.scored_runs(leader)
    expert = runs["data_return"].astype(float).mean()
    near_expert = runs["return_mean"].mean() >= expert - (1 - COMPETENT) * abs(expert)
    plays_well = near_expert or runs["success_rate"].mean() >= COMPETENT
    if scores.metric == "val_balanced_error" or (scores.spec.from_rollouts and plays_well) or runs["offline_rl"].any():
        return ""
    baselines, error = references(runs, [], "val_error"), runs["val_error"].mean()
    if scores.metric == ESTIMATE:  # which would have shown the harm in only repeating the previous action
        baselines.pop("previous action", None)
    beaten_by = [name for name, baseline in baselines.items() if error >= baseline > 0 or error > baseline]
    if not beaten_by:
        return ""
    if beaten_by[0] == "previous action":
        meaning = "where actions change slowly, a policy that works can be behind it too"
        meaning += "" if scores.spec.from_rollouts else ", so only playing it will tell"
    else:
        meaning = "either the policy has learnt little, or the held-out steps are unlike the rest"
        if runs["val_fraction"].max() < MORE_HELD_OUT:
            meaning += (
                f': look for faulty episodes with data.audit(), and hold out more with "val_fraction={MORE_HELD_OUT}"'
            )
    return (
        f"even the leader is behind a trivial baseline: its validation error is {format_score(error)}, "
        f"and repeating the {beaten_by[0]} gets {format_score(baselines[beaten_by[0]])}; {meaning}"
    )


def _unscored(scores: Scores) -> str:
    waiting = scores.table["verdict"].isna().sum()
    return f"{counted(waiting, 'setting')} {'has' if waiting == 1 else 'have'} no score yet" if waiting else ""


def _mean(scores: Scores, row: pd.Series) -> str:
    mean = f"a mean {scores.spec.label} of {format_score(row['mean'])}"
    return f"{mean} over {counted(row['n'], 'seed')} ({GRADES[scores.spec.grade]})"
