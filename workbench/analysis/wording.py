"""Verdicts in words, for a terminal, a notebook and the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import pandas as pd

from workbench.analysis.settings import labels, number, references
from workbench.analysis.statistics import MORE_SEEDS, direction

# Okabe and Ito's colours, which colour-blind readers tell apart, less the yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")


@dataclass(frozen=True)
class Summary:
    title: str
    table: pd.DataFrame  # of text
    notes: list[str]

    def text(self, rows: int | None = None) -> str:
        return "\n".join([self.title, "", self.table[:rows].to_string(index=False), "", *self._notes(rows)]).strip()

    def html(self, rows: int | None = None) -> str:
        table = self.table[:rows].to_html(index=False, border=0, classes=["tex2jax_ignore", "mathjax_ignore"])
        notes = "<br>".join(map(escape, self._notes(rows)))
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self.title)}</p>{table}<p>{notes}</p></div>'

    def _notes(self, rows: int | None) -> list[str]:
        hidden = len(self.table[rows:]) if rows else 0
        return [f"... and {count(hidden, 'more setting')}: see .compare().", *self.notes] if hidden else self.notes


def summarise(
    table: pd.DataFrame, scores: pd.DataFrame, statuses: Counter[str], metric: str, apart: Sequence[str]
) -> Summary:
    """Put a table of verdicts into words. `scores` has a row for each of its runs."""
    title = (
        f"{count(len(scores), 'run')} of {count(len(table), 'setting')}"
        f" ({', '.join(f'{n} {status}' for status, n in sorted(statuses.items()))})."
        f" Mean {metric} over seeds with its 95% interval; {better(metric)}."
    )
    against = ", ".join(f"{name} {number(value)}" for name, value in references(scores, metric).items())
    notes = {
        f"For reference: {against}.": against,
        weak_proxy(metric): metric in ("val_error", "loss") and scores["return_mean"].isna().all(),
        f"Each {' and '.join(apart)} is judged apart: their scores share no scale.": apart,
        MORE_SEEDS: ((table["n"] == 1) & (table["failed"] == 0)).any(),
        "A setting with failed runs shows the mean of its survivors, and can't be best.": table["failed"].any(),
        "Runs that are still running, or were interrupted, are not scored.": statuses["running"],
        f"Runs that didn't measure {metric} are not scored.": (scores["status"] == "unmeasured").any(),
    }
    keys = table.columns[: table.columns.get_loc("n")]
    shown = table.assign(
        **{key: labels(table, [key], named=False) for key in keys},
        **{column: table[column].map(number) for column in ("mean", "low", "high")},
    )
    return Summary(title, shown, [note for note, applies in notes.items() if applies])


def reason(metric: str, top: pd.Series, rivals: pd.DataFrame) -> str:
    """Why a run of the setting `top` was chosen, among the `rivals` that aren't worse than any other."""
    text = f"the top run of the setting with the best mean {metric} ({number(top['mean'])}, {count(top['n'], 'seed')})"
    if top.name != rivals.index[0]:
        text += " among those that fail least"
    if len(rivals) > 1:
        text += f", tied with {count(len(rivals) - 1, 'other')}"
    return f"{text}. {metric} is a weak proxy for return." if "loss" in metric or "error" in metric else f"{text}."


def weak_proxy(metric: str) -> str:
    return f"Without rollouts, runs are ranked by {metric}, a weak proxy for return. Set dataset.env to roll out."


def better(metric: str) -> str:
    return f"{'higher' if direction(metric) > 0 else 'lower'} is better"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * int(n != 1)}"
