"""What one finished tuning holds, and what can be done with it."""

import re
import shlex
import shutil

import pytest

import workbench as wb
from workbench.analysis.views.report import write_report
from workbench.cli import main


def of_stage(results, stage):
    return results.runs[results.runs["stage"] == stage]


def test_it_takes_its_time_and_no_more(tuned):
    assert tuned.seconds == pytest.approx(6 * 60, rel=0.15)


def test_one_value_is_fixed_and_a_list_or_an_interval_is_searched(tuned):
    runs = tuned.results.runs
    assert set(runs["model.hidden"]) == {(16, 16)}
    assert set(runs["batch_size"]) == {16, 32}
    assert runs["optimizer.lr"].between(1e-5, 1e-2).all()
    assert runs["optimizer.lr"].nunique() > 4


def test_poor_settings_get_short_runs_and_finalists_every_seed(tuned):
    search, final = of_stage(tuned.results, "search"), of_stage(tuned.results, "final")
    assert search["epochs"].median() < final["epochs"].max() / 3
    assert final.groupby("setting")["seed"].agg(sorted).tolist() == [[0, 1, 2]] * final["setting"].nunique()
    assert final["setting"].nunique() > 1
    assert final["return_mean"].mean() > search["return_mean"].mean()


def test_the_winner_is_confirmed_on_seeds_and_starts_that_did_not_choose_it(tuned):
    results, fresh = tuned.results, of_stage(tuned.results, "confirmation")
    starts = [set(run.scores["rollouts"].episodes["seed"]) for run in results]
    others = results.runs.drop(fresh.index)
    assert len(fresh) >= 2
    assert set(fresh["setting"]) == {results.best().setting}
    assert not set(fresh["seed"]) & set(others["seed"])
    assert not any(starts[row] & starts[other] for row in fresh.index for other in others.index)
    assert f"On {len(fresh)} fresh seeds" in results.conclusion()
    assert f"mean return of {fresh['return_mean'].mean():.2f}" in results.conclusion()


def test_only_finalists_are_rivals_also_when_loaded_later(tuned, tmp_path):
    finalists = set(of_stage(tuned.results, "final")["setting"])
    for results in (tuned.results, wb.load_results(tuned.folder)):
        assert len(results) == len(tuned.results)
        assert set(results.compare()["method"]) == set(results.curves()["setting"]) == finalists
        assert set(results.compare()["n"]) == {3}
        assert results.best().path.name in set(of_stage(results, "final")["run_id"])
        assert results.conclusion() == tuned.results.conclusion()
        assert results.conclusion() in results.summary()
    assert len(results.filter(stage="search").compare()) > 2 * len(finalists)
    assert {"optimizer.lr", "batch_size"} <= set(results.importance()["key"])
    write_report(results, tmp_path / "report.html")
    assert "wb.tune(" in (tmp_path / "report.html").read_text()


def test_a_trial_is_of_finalists_unless_other_runs_are_named(tuned, tmp_path):
    results = wb.load_results(shutil.copytree(tuned.folder, tmp_path / "copy"))
    trial = results.trial(candidates=2)
    assert {each.run for each in trial.entrants.values()} <= set(of_stage(results, "final")["run_id"])
    brief = results[of_stage(results, "search").index[0]]
    trial = results.trial([brief, results.best()], name="second", seed=0)
    while not trial.finished:
        trial.next()
        trial.record(trial._schedule.up_next.startswith(brief.setting))
    assert results.best().path == brief.path


def test_an_undecided_trial_gets_its_own_line_after_all_that_the_tuning_found(tuned, tmp_path):
    results = wb.load_results(shutil.copytree(tuned.folder, tmp_path / "copy"))
    trial = results.trial(candidates=2)
    trial.next()
    trial.record(True)
    found, played = results.conclusion().splitlines()
    assert found == tuned.results.conclusion()
    assert played.endswith("Until a trial is decided, results.best() goes by the return.")


def test_the_finalists_are_told_apart_by_their_keys(tuned):
    finalists = of_stage(tuned.results, "final").drop_duplicates("setting")
    assert finalists["optimizer.lr"].nunique() > 1
    for text in (tuned.results.summary(), str(tuned.results.tuning)):
        for name, rate in zip(finalists["setting"], finalists["optimizer.lr"], strict=True):
            (line,) = [line for line in text.splitlines() if line.removeprefix("- ").startswith(f"{name} has ")]
            assert float(re.search(r"optimizer.lr=([^,]+?)(,|\.$)", line)[1]) == rate
            assert "model.hidden" not in line


def test_it_says_what_it_tried_and_why_and_the_same_call_trains_nothing(tuned, clock, capsys):
    again = tuned.call()
    assert clock.now == clock.epochs == 0
    assert again.runs["run_id"].tolist() == tuned.results.runs["run_id"].tolist()
    printed = capsys.readouterr().out
    assert "because a network can learn 50 episodes by heart" in printed
    assert again.tuning.call in printed
    assert again.tuning.command in printed


def test_the_printed_call_and_command_ask_for_the_winners_very_runs(tuned, clock, tmp_path):
    final = of_stage(tuned.results, "final")
    winners = final[final["setting"] == tuned.results.best().setting].sort_values("seed")
    copy = shutil.copytree(tuned.folder, tmp_path / "default")
    call, command = (
        text.replace(str(tuned.folder.parent), str(tmp_path))
        for text in (tuned.results.tuning.call, tuned.results.tuning.command)
    )
    columns = ["run_id", "return_mean"]
    assert eval(call).runs[columns].to_numpy().tolist() == winners[columns].to_numpy().tolist()
    assert main(shlex.split(command.replace("\\\n", ""))[1:]) == 0
    assert clock.now == 0
    assert len(wb.load_results(copy)) == len(tuned.results)


def test_the_printed_call_and_command_read_the_users_own_file(tune, clock, tmp_path):
    wb.load_dataset("slalom").to_frame().rename(columns={"action": "turn"}).to_csv(file := tmp_path / "mine.csv")
    data = wb.load_dataset(file, actions=["turn"], env="workbench/Slalom-v0")
    tuning, clock.epochs = tune(data, "model.hidden=[8]").tuning, 0
    assert ("mine.csv" in tuning.call, "mine.csv" in tuning.command) == (True, True)
    exec(tuning.call)
    assert main(shlex.split(tuning.command.replace("\\\n", ""))[1:]) == 0
    assert clock.epochs == 0


def test_more_minutes_carry_on_and_the_winner_competes_again(tuned, clock, tmp_path):
    shutil.copytree(tuned.folder, tmp_path / "default")
    clock.step_seconds = 0.01
    longer = tuned.call(tmp_path, minutes=8)
    assert tuned.seconds + clock.now == pytest.approx(8 * 60, rel=0.1)
    assert set(tuned.results.runs["run_id"]) < set(longer.runs["run_id"])
    assert tuned.results.best().setting in set(longer.compare()["method"])
    assert longer.compare()["mean"].max() >= tuned.results.compare()["mean"].max()


def test_another_sweep_in_the_folder_meets_only_the_finalists(tuned, tmp_path):
    folder = shutil.copytree(tuned.folder, tmp_path / "default")
    wb.sweep(dataset="slalom", output_dir=tmp_path, epochs=1, seed=range(3))
    table = wb.load_results(folder).compare()
    assert len(table) == len(tuned.results.compare()) + 1
    assert table["verdict"].iloc[-1] == "worse"
