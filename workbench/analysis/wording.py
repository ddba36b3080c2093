"""Verdicts as text and as HTML, for a terminal, a notebook and the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from workbench.analysis.evidence import GRADES, how_to_roll_out
from workbench.analysis.frames import as_text, format_score
from workbench.analysis.scores import Scores
from workbench.analysis.statistics import MORE_SEEDS, too_few_seeds
from workbench.analysis.trials import SweepTrial
from workbench.analysis.tuning import only_tuning
from workbench.config.metrics import Grade
from workbench.data.arrays import counted
from workbench.notebook.display import LITERAL
from workbench.store.records import Record


@dataclass(frozen=True)
class Summary:
    """The parts of the display of `Results`."""

    conclusion: str
    title: str
    table: pd.DataFrame  # every cell is text
    notes: list[str]
    warnings: list[str]  # serious findings about the data
    trials: list[tuple[str, pd.DataFrame]]  # the title and the table of each real trial

    def text(self) -> str:
        table = self.table.to_string(index=False)
        trials = [f"{title}\n\n{standings.to_string(index=False)}" for title, standings in self.trials]
        parts = [self.conclusion, "\n".join(self.warnings), *trials, self.title, table, "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))

    def conclusion_html(self) -> str:
        conclusion = "".join(f"<p><b>{escape(line)}</b></p>" for line in self.conclusion.splitlines())
        return conclusion + "".join(f'<p class="warning">{escape(line)}</p>' for line in self.warnings)

    def table_html(self) -> str:
        notes = "<br>".join(map(escape, self.notes))
        return f"<p>{escape(self.title)}</p>{table_html(self.table)}<p>{notes}</p>"

    def html(self) -> str:
        trials = "".join(f"<p>{escape(title)}</p>{table_html(standings)}" for title, standings in self.trials)
        return LITERAL.format(self.conclusion_html() + trials + self.table_html())


def summarise(
    conclusion: str, scores: Scores, records: Sequence[Record], rows: int, trials: Sequence[SweepTrial]
) -> Summary:
    """The conclusion, warnings about the data of `records`, the first `rows` verdicts, and notes on the table."""
    table = scores.table.drop(columns="setting")
    statuses = scores.runs["status"].replace("unmeasured", "done").value_counts()
    title = (
        f"{counted(len(scores.runs), 'run')} of {counted(len(table), 'setting')}: "
        f"{', '.join(f'{n:,} {status}' for status, n in statuses.items())}. "
        f"Mean {scores.metric} over seeds, with a 95% interval ({direction(scores)})."
    )
    for key in table.columns[: table.columns.get_loc("n")]:
        table[key] = as_text(table, key)
    table = table.assign(**table[["mean", "low", "high"]].map(format_score), verdict=table["verdict"].fillna("-"))
    findings = dict.fromkeys(
        f"Warning about {record.config['dataset']['name']}: {finding}"
        for record in records
        for finding in record.data.findings
    )
    tuning = only_tuning(records)
    notes = [*(tuning.differences() if tuning else ()), *_notes(scores, rows)]
    return Summary(conclusion, title, table[:rows], notes, list(findings), list(map(trial_table, trials)))


def trial_table(trial: SweepTrial) -> tuple[str, pd.DataFrame]:
    """A title, and the trial's standings as text."""
    table = trial.compare().drop(columns="failed")
    title = f'The real trial "{trial.name}". Mean outcome over turns, with a 95% interval (higher is better).'
    return title, table.assign(**table[["mean", "low", "high"]].map(format_score))


def _notes(scores: Scores, rows: int) -> Iterator[str]:
    table, runs = scores.table, scores.runs
    if len(table) > rows:
        yield f"... and {counted(len(table) - rows, 'more setting')}: see .compare()."
    if scores.references:
        references = (f"{name} {format_score(value)}" for name, value in scores.references.items())
        yield f"For reference: {', '.join(references)}."
    is_unplayed = runs["return_mean"].isna().all() and runs["trial_score"].isna().all()
    if table["verdict"].notna().any() and table["n"].any() and is_unplayed:
        yield no_rollouts(scores)
    for objective in runs["objective"].dropna().unique():
        if table["n"].any() and (objective not in runs or runs[objective].isna().all()):
            yield f"No run measured objective={objective}, so this table goes by {scores.metric}."
    if scores.scale_keys and table["verdict"].notna().any():
        yield f"Each {' and '.join(scores.scale_keys)} is judged separately, since their scores have no common scale."
    if len(table) > 1 and too_few_seeds(table):
        yield MORE_SEEDS
    if table["failed"].any():
        yield "A setting with failed runs shows the mean of its other runs, and can't be best."
    if (runs["status"] == "running").any():
        yield "Runs that are still running, or were interrupted, are not scored."
    if (runs["status"] == "unmeasured").any():
        yield f"Runs that didn't measure {scores.metric} are not scored."


def no_rollouts(scores: Scores) -> str:
    """What the ranking of runs without rollouts does and doesn't show."""
    ranking = f"Without rollouts, runs are ranked by {scores.metric} ({GRADES[scores.spec.grade]})"
    return f"{ranking}. {how_to_roll_out(scores.runs)}."


def reason(scores: Scores, leader: pd.Series) -> str:
    """Why `Results.best` chose a run of the setting `leader`."""
    contenders = scores.contenders()
    mean = f"{format_score(leader['mean'])} (n={leader['n']})"
    sentences = [f"The top run of the setting with the best mean {scores.metric}: {mean}."]
    if leader.name != contenders.index[0]:
        sentences.append("Settings that fail more often were passed over.")
    if scores.why_no_verdict:
        return " ".join([*sentences, scores.why_no_verdict])
    if len(contenders) > 1:
        sentences.append(f"It is tied with {counted(len(contenders) - 1, 'other setting')}.")
    if scores.spec.grade is not Grade.MEASURED:
        sentences.append(f"{scores.metric} is {GRADES[scores.spec.grade]}.")
    return " ".join(sentences)


def direction(scores: Scores) -> str:
    """Which way is better, for a title or an axis."""
    if scores.table["n"].any() and scores.table["verdict"].isna().all():
        return "not ranked"
    return f"{'higher' if scores.spec.sign > 0 else 'lower'} is better"


def table_html(table: pd.DataFrame) -> str:
    """An HTML table that scrolls sideways if the page is too narrow."""
    with pd.option_context("display.max_colwidth", None):
        return f'<div style="overflow-x: auto">{table.to_html(index=False, border=0)}</div>'


def facts_html(facts: Mapping[str, object]) -> str:
    """An HTML table with one row for each fact that has a value."""
    rows = ""
    for name, value in facts.items():
        if value not in (None, {}):
            text = format_score(value) if isinstance(value, float) else str(value)
            rows += f'<tr><th>{escape(name)}</th><td style="text-align: left">{escape(text)}</td></tr>'
    return f'<table class="facts">{rows}</table>'
