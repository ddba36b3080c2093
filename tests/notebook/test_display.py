"""What a cell shows, and what Tab and Shift-Tab offer."""

import re

import pytest


def test_a_sweep_leaves_one_bar_of_plain_html_however_many_rounds_it_has(kernel):
    sweep = "_ = wb.sweep(name='rounds', dataset=data, epochs=1, batch_size=[127, 128], seed=range(3), max_seeds=5)"
    for reused in ("", r" \(10 reused\)"):
        (bar,) = kernel.run(sweep).displays
        assert set(bar) == {"text/html", "text/plain"}
        assert re.fullmatch(rf"100% · 10 of 10 runs done{reused} · [\d:]+", bar["text/plain"])
        assert '<progress value="100"' in bar["text/html"]
    assert not kernel.run("wb.sweep(epochs=0)").displays


def test_tuning_doesnt_ask_for_widgets(kernel):
    assert "IProgress" not in kernel.run("import workbench.sweeps.tuning.sampler").printed


def test_a_loaded_dataset_is_summarised_once(kernel):
    for code in ('wb.load_dataset("demos.npz")', 'loaded = wb.load_dataset("slalom")\nloaded'):
        cell = kernel.run(code)
        assert (cell.printed.count("3,000"), cell.results, cell.displays) == (1, [], [])
    assert "3,000" in kernel.run("loaded").results[0]["text/html"]


@pytest.mark.parametrize(
    "plot",
    ["data.plot()", "results.plot()", "results.plot_comparison()", "results[0].plot_predictions(data)"],
)
def test_a_plot_shows_its_picture_and_not_its_axes(kernel, plot):
    cell = kernel.run(f"axes = {plot}\naxes")
    assert (cell.results, ["image/png" in each for each in cell.displays]) == ([], [True])
    assert "<Axes" in kernel.run("axes").results[0]["text/plain"]


def test_findings_show_as_sentences(kernel):
    (shown,) = kernel.run("data.select([0, 1]).check()").results
    assert shown["text/plain"].startswith("Hint (few_episodes): There are only 2 episodes.")
    assert "<b>Hint</b>" in shown["text/html"]
    assert kernel.run("data.check()").results[0]["text/plain"] == "No problems found."


def test_the_table_of_runs_shows_scores_and_hides_hashes_and_empty_columns(kernel):
    (shown,) = kernel.run("results.runs").results
    assert all(f"<th>{name}</th>" in shown["text/html"] for name in ("setting", "seed", "return_mean", "val_error"))
    assert not any(text in shown["text/html"] for text in ("run_id", "_code", "NaN", "None"))


def test_tab_completes_sweeps_keywords_and_shift_tab_shows_their_defaults(kernel):
    assert "max_seeds=" in kernel.client.complete("wb.sweep(max_s", reply=True)["content"]["matches"]
    shown = kernel.client.inspect("wb.sweep(", reply=True)["content"]["data"]["text/plain"]
    assert all(text in shown for text in ("batch_size", "64", "'adam'", "optimizer.lr=0.001"))
