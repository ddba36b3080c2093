"""One HTML page, with nothing to fetch, that says what a sweep found."""

import base64
import io
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from workbench.analysis.results import Results
from workbench.analysis.settings import categories
from workbench.analysis.wording import facts_table
from workbench.runs.files import write_atomically

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd; font-size: 1.2rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid #eee }
td, pre { overflow-wrap: break-word } pre { background: #f5f5f5; padding: .8rem; white-space: pre-wrap }
img { display: block; max-width: 100%; margin: 1.5rem 0 }
"""


def write_report(results: Results, out: Path) -> None:
    """Write the verdicts, plots, data, failures and commands of `results` to the file `out`."""
    if out.is_dir():
        raise ValueError(f"{out} is a folder. Name a file, such as {out / 'report.html'}.")
    title = escape(str(results[0].config.get("name", "Sweep")))
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    body = "\n".join(_sections(results))
    page = f'<!doctype html><html lang="en"><head>{head}<style>{STYLE}</style></head><body><h1>{title}</h1>{body}'
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, f"{page}</body></html>".encode(errors="replace"))


def _sections(results: Results) -> Iterator[str]:
    runs = results.runs
    yield "<h2>Verdicts</h2>" + results._summary(len(results)).html()
    yield "<p><i>worse</i>: shown to be behind another. <i>best</i>: all others are worse. <i>tied</i>: neither.</p>"
    scored = runs.loc[runs["status"] == "done", results.default_metric].notna().any()
    if scored:
        yield _image(results.plot_comparison(), "Each setting's mean, interval and seeds")

    values = {key: ", ".join(categories(runs, [key]).cat.categories) for key in [*results.varied, "seed"]}
    yield "<h2>What varied</h2>" + facts_table(values)
    if scored and results.varied and not results.scales(results.default_metric):
        shares = ", ".join(f"{source} {share:.0%}" for source, share in results.variance_explained().dropna().values)
        yield f"<p>{escape(f'Shares of the variance of {results.default_metric}: {shares}.')}</p>" if shares else ""
        yield _image(results.plot_heatmap(), "The settings' means as a grid") if len(results.varied) > 1 else ""
    yield "<h2>Curves</h2>" + _image(results.plot(), "Learning curves")

    yield "<h2>Data</h2>"
    for row, name in runs.drop_duplicates(["dataset", "data_fingerprint"])["dataset"].items():
        # The sizes of the splits may differ from run to run.
        facts = {key: v for key, v in results[row].info["data"].items() if not key.startswith(("train_", "val_"))}
        yield f"<h3>{escape(str(name))}</h3>" + facts_table(facts)

    failures = runs.loc[runs["status"].isin(["failed", "diverged"]), ["run_id", "setting", "seed", "status", "error"]]
    yield "<h2>Failures</h2>" + (failures.to_html(index=False, border=0) if len(failures) else "<p>None.</p>")

    yield "<h2>To reproduce</h2>"
    for cwd, command in dict.fromkeys((run.info.get("cwd"), run.info.get("command")) for run in results):
        yield f"<p>In <code>{escape(str(cwd))}</code>:</p><pre>{escape(str(command))}</pre>" if command else ""
    versions = dict.fromkeys(f"{name} {v}" for run in results for name, v in run.info.get("versions", {}).items())
    yield f"<p>{escape(', '.join(versions))}</p>"


def _image(axes: Any, description: str) -> str:
    figure, png = np.ravel(axes)[0].figure, io.BytesIO()
    figure.savefig(png, format="png", dpi=160)
    plt.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return f'<img src="{source}" width="{figure.get_figwidth() * 96:.0f}" alt="{escape(description)}">'
