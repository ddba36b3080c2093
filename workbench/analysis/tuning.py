"""A tuning's results. Only its finalists are rivals: the search's runs are short, and were picked for their luck."""

from collections.abc import Sequence

import pandas as pd

from workbench.analysis.frames import format_score
from workbench.analysis.intervals import half_interval
from workbench.analysis.scores import Scores
from workbench.config.metrics import Grade
from workbench.data.arrays import counted
from workbench.store.records import Record
from workbench.store.tunings import Tuning


def rival_rows(records: Sequence[Record]) -> list[int]:
    """The rows that verdicts go by: finalists, and the runs of ordinary sweeps. If there are none, every row."""
    rows = [row for row, record in enumerate(records) if record.role is None or record.role.stage == "final"]
    return rows or list(range(len(records)))


def only_tuning(records: Sequence[Record]) -> Tuning | None:
    """The tuning that all of these runs belong to, if there is one."""
    tunings = [record.role.tuning if record.role else None for record in records]
    return tunings[0] if all(each is tunings[0] for each in tunings) else None


def conclude_tuning(conclusion: str, tuning: Tuning, finalists: Scores, everything: Scores) -> str:
    """The finalists' conclusion, with what the tuning's other runs add to it."""
    if tuning.winner is None:
        return f"The tuning has not finished, and the same call resumes it. So far: {conclusion}"
    if tuning.is_too_short and tuning.winner in set(finalists.runs["setting"]):
        return (
            f"The time was too short to learn anything. The answer, {tuning.winner}, is only the best of "
            f"{counted(len(everything.runs), 'brief run')}. Run it again with more minutes, and it carries on."
        )
    sentences = [conclusion, _confirmation(tuning, finalists, everything)]
    if finalists.spec.grade is Grade.IMITATION and "results.trial()" not in conclusion:
        shortlist = "; ".join(finalists.table["setting"])
        sentences.append(f"Try these for real, as results.trial() does in a blind trial: {shortlist}.")
    return " ".join(filter(None, sentences))


def _confirmation(tuning: Tuning, finalists: Scores, everything: Scores) -> str:
    runs, metric, spec = everything.runs, everything.metric, everything.spec
    fresh = runs[(runs["stage"] == "confirmation") & (runs["setting"] == tuning.winner)]
    if not any(each.phase == "confirmation" and not each.is_cut for each in tuning.attempts):
        return "The time ran out before the winner could be confirmed on fresh seeds."
    values = fresh.loc[fresh["status"] == "done", metric].dropna()
    if (failed := int(fresh["status"].isin(["failed", "diverged"]).sum())) and values.empty:
        return f"{tuning.winner} failed on each of {counted(failed, 'fresh seed')}, so it is not confirmed."
    if values.empty:
        return ""
    mean, half = values.mean(), half_interval(values.var(), len(values))
    low, high = (format_score(min(max(end, spec.bounds[0]), spec.bounds[1])) for end in (mean - half, mean + half))
    interval = f" (95% interval over seeds: {low} to {high})" if pd.notna(half) else ""
    starts = " and their starts" if spec.from_rollouts else ""
    sentence = (
        f"On {counted(len(values), 'fresh seed')}{starts}, which played no part in choosing it, {tuning.winner} has a "
        f"mean {spec.label} of {format_score(mean)}{interval}{f', and {failed} more failed' if failed else ''}."
    )
    others = finalists.table.loc[finalists.table["setting"] != tuning.winner, "mean"]
    if (spec.sign * (others - mean) > half).any():
        return f"{sentence} That is behind another finalist's mean, so its lead may have been luck."
    return sentence
