"""Verdicts as text and as HTML, for a terminal, a notebook and the report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

import pandas as pd

from workbench.analysis.conclusion import conclude
from workbench.analysis.frames import number, texts
from workbench.analysis.scores import Scores
from workbench.analysis.statistics import MORE_SEEDS, too_few_seeds
from workbench.config.metrics import Metric
from workbench.data.arrays import counted
from workbench.notebook.display import LITERAL


@dataclass(frozen=True)
class Summary:
    conclusion: str
    title: str
    table: pd.DataFrame  # of text
    notes: list[str]

    def text(self) -> str:
        parts = [self.conclusion, self.title, self.table.to_string(index=False), "\n".join(self.notes)]
        return "\n\n".join(parts).strip()

    def conclusion_html(self) -> str:
        return "".join(f"<p><b>{escape(line)}</b></p>" for line in self.conclusion.splitlines())

    def table_html(self) -> str:
        notes = "<br>".join(map(escape, self.notes))
        return f"<p>{escape(self.title)}</p>{scrolling(self.table)}<p>{notes}</p>"

    def html(self) -> str:
        return LITERAL.format(self.conclusion_html() + self.table_html())


def summarise(scores: Scores, rows: int) -> Summary:
    """The conclusion, the first `rows` of the table of verdicts, and what to keep in mind while reading them."""
    table = scores.table.drop(columns="setting")
    statuses = scores.runs["status"].replace("unmeasured", "done").value_counts()
    title = (
        f"{counted(len(scores.runs), 'run')} of {counted(len(table), 'setting')}: "
        f"{', '.join(f'{n:,} {status}' for status, n in statuses.items())}. "
        f"Mean {scores.metric} over seeds, with a 95% interval ({better(scores.kind)})."
    )
    for key in table.columns[: table.columns.get_loc("n")]:
        table[key] = texts(table, key)
    table = table.assign(**table[["mean", "low", "high"]].map(number), verdict=table["verdict"].fillna("-"))
    return Summary(conclude(scores), title, table[:rows], list(_notes(scores, rows)))


def _notes(scores: Scores, rows: int) -> Iterator[str]:
    table, runs = scores.table, scores.runs
    if len(table) > rows:
        yield f"... and {counted(len(table) - rows, 'more setting')}: see .compare()."
    if scores.references:
        yield f"For reference: {', '.join(f'{name} {number(value)}' for name, value in scores.references.items())}."
    if table["n"].any() and runs["return_mean"].isna().all():
        yield weak_proxy(scores)
    for objective in runs["objective"].dropna().unique():
        if table["n"].any() and (objective not in runs or runs[objective].isna().all()):
            yield f"No run measured objective={objective}, so this table goes by {scores.metric}."
    if scores.apart:
        yield f"Each {' and '.join(scores.apart)} is judged apart: their scores share no scale."
    if len(table) > 1 and too_few_seeds(table):
        yield MORE_SEEDS
    if table["failed"].any():
        yield "A setting with failed runs shows the mean of its survivors, and can't be best."
    if (runs["status"] == "running").any():
        yield "Runs that are still running, or were interrupted, are not scored."
    if (runs["status"] == "unmeasured").any():
        yield f"Runs that didn't measure {scores.metric} are not scored."


def weak_proxy(scores: Scores) -> str:
    runs, advice = scores.runs, "Set eval.episodes=10, with the env installed,"
    if runs["env"].isna().any():
        advice = "Set dataset.env and eval.episodes=10" if (runs["eval.episodes"] == 0).any() else "Set dataset.env"
    return f"Without rollouts, runs are ranked by {scores.metric}, a weak proxy for return. {advice} to roll out."


def reason(scores: Scores, leader: pd.Series) -> str:
    """Why a run of the setting `leader` was chosen."""
    rivals = scores.table[(scores.table["n"] > 0) & (scores.table["verdict"] != "worse")]
    mean = f"{number(leader['mean'])} (n={leader['n']})"
    sentences = [f"The top run of the setting with the best mean {scores.metric}: {mean}."]
    if leader.name != rivals.index[0]:
        sentences.append("Settings that fail more often were passed over.")
    if len(rivals) > 1:
        sentences.append(f"It is tied with {counted(len(rivals) - 1, 'other setting')}.")
    if not scores.kind.from_rollouts:
        sentences.append(f"{scores.metric} is a weak proxy for return.")
    return " ".join(sentences)


def better(kind: Metric) -> str:
    return f"{'higher' if kind.higher_is_better else 'lower'} is better"


def scrolling(table: pd.DataFrame) -> str:
    """HTML of a table that scrolls sideways by itself where the page is too narrow for it."""
    with pd.option_context("display.max_colwidth", None):
        return f'<div style="overflow-x: auto">{table.to_html(index=False, border=0)}</div>'


def facts_table(facts: Mapping[str, object]) -> str:
    """HTML with a row for each fact that is known."""
    rows = ""
    for name, value in facts.items():
        if value not in (None, {}):
            text = number(value) if isinstance(value, float) else str(value)
            rows += f'<tr><th>{escape(name)}</th><td style="text-align: left">{escape(text)}</td></tr>'
    return f'<table class="facts">{rows}</table>'
