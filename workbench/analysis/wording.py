"""Verdicts in words, for a terminal, a notebook and the report."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import pandas as pd

from workbench.analysis.settings import labels, number, references
from workbench.analysis.statistics import MORE_SEEDS, direction

# Okabe and Ito's colours, which colour-blind readers tell apart, less the yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
LITERAL = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'  # or Jupyter typesets what lies between two $
WEAK_PROXY = "Without rollouts, runs are ranked by {}, a weak proxy for return. Set dataset.env to roll out."


class Summary(NamedTuple):
    title: str
    table: pd.DataFrame  # of text
    notes: list[str]

    def text(self) -> str:
        return "\n".join([self.title, "", self.table.to_string(index=False), "", *self.notes]).strip()

    def html(self) -> str:
        notes = "<br>".join(map(escape, self.notes))
        return LITERAL.format(f"<p>{escape(self.title)}</p>{self.table.to_html(index=False, border=0)}<p>{notes}</p>")


def summarise(table: pd.DataFrame, runs: pd.DataFrame, metric: str, apart: Sequence[str], rows: int) -> Summary:
    """Put the first `rows` of a table of verdicts into words."""
    statuses = runs["status"].replace("unmeasured", "done").value_counts()
    title = (
        f"{count(len(runs), 'run')} of {count(len(table), 'setting')}: "
        f"{', '.join(f'{n:,} {status}' for status, n in statuses.items())}. "
        f"Mean {metric} over seeds, with a 95% interval ({better(metric)})."
    )
    against = ", ".join(f"{name} {number(value)}" for name, value in references(runs, metric).items())
    notes = {
        f"... and {count(len(table) - rows, 'more setting')}: see .compare().": len(table) > rows,
        f"For reference: {against}.": against,
        WEAK_PROXY.format(metric): table["n"].any() and runs["return_mean"].isna().all(),
        f"Each {' and '.join(apart)} is judged apart: their scores share no scale.": apart,
        MORE_SEEDS: ((table["n"] == 1) & (table["failed"] == 0)).any(),
        "A setting with failed runs shows the mean of its survivors, and can't be best.": table["failed"].any(),
        "Runs that are still running, or were interrupted, are not scored.": "running" in statuses,
        f"Runs that didn't measure {metric} are not scored.": (runs["status"] == "unmeasured").any(),
    }
    keys = {key: labels(table, [key], named=False) for key in table.columns[: table.columns.get_loc("n")]}
    texts = table.assign(**keys, **table[["mean", "low", "high"]].map(number))
    return Summary(title, texts[:rows], _that_apply(notes))


def reason(metric: str, top: pd.Series, rivals: pd.DataFrame) -> str:
    """Why a run of the setting `top` was chosen, among the `rivals` that aren't worse than any other."""
    parts = {
        f"The top run of the setting with the best mean {metric}: {number(top['mean'])} (n={top['n']}).": True,
        "Settings that fail more often were passed over.": top.name != rivals.index[0],
        f"It is tied with {count(len(rivals) - 1, 'other setting')}.": len(rivals) > 1,
        f"{metric} is a weak proxy for return.": "loss" in metric or "error" in metric,
    }
    return " ".join(_that_apply(parts))


def caption(curves: pd.DataFrame, runs: pd.DataFrame, banded: bool, unmarked: Sequence[str]) -> str:
    seeds, failed = curves["n"].max(), runs["status"].isin(["failed", "diverged"]).sum()
    parts = {
        f"Lines: mean of {seeds} seeds.": seeds > 1,
        "Bands: lowest to highest.": seeds > 1 and banded,
        f"Lines of one colour differ in {', '.join(unmarked)}.": unmarked,
        f"Left out: {count(failed, 'run')} that failed or diverged.": 0 < failed < len(runs),
        "Every run failed or diverged.": failed == len(runs),
    }
    return " ".join(_that_apply(parts))


def facts_table(facts: Mapping[str, object]) -> str:
    """HTML with a row for each fact that is known."""
    texts = {name: number(v) if isinstance(v, float) else str(v) for name, v in facts.items() if v not in (None, {})}
    row = '<tr><th>{}</th><td style="text-align: left">{}</td></tr>'
    return f"<table>{''.join(row.format(escape(name), escape(text)) for name, text in texts.items())}</table>"


def better(metric: str) -> str:
    return f"{'higher' if direction(metric) > 0 else 'lower'} is better"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _that_apply(sentences: Mapping[str, object]) -> list[str]:
    return [sentence for sentence, applies in sentences.items() if applies]
