"""Dates, tags, several sweeps together, deleting, and the commands `list` and `clean`."""

import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import workbench as wb
from workbench.analysis.results import Results
from workbench.cli import main
from workbench.cli.spelling import for_shell
from workbench.store.locks import lock

needs_links = pytest.mark.skipif(os.name == "nt", reason="making a symbolic link needs privileges")


@pytest.fixture
def outputs(sweep, tmp_path):
    """The sweep `a` with seeds 0 and 1, and `week/b` with seeds 1 and 2."""
    for name, seeds in (("a", [0, 1]), ("week/b", [1, 2])):
        sweep(output_dir=tmp_path / "outputs", name=name, seed=seeds)
    return tmp_path / "outputs"


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_in_several_sweeps_counts_once(outputs):
    (outputs / "tensorboard" / "runs" / "first").mkdir(parents=True)  # not a sweep
    for source in (outputs, [outputs / "a", str(outputs / "week/b"), outputs / "a"], f"{outputs}/[aw]*"):
        results = wb.load_results(source)
        assert (results.runs["seed"].tolist(), results.varied) == ([0, 1, 2], [])
    with pytest.raises(FileNotFoundError, match="absent"):
        wb.load_results([outputs / "a", outputs / "absent"])
    with pytest.raises(ValueError, match="no runs"):
        wb.load_results([])


def test_results_that_are_joined_by_hand_count_a_run_once(sweep):
    joined = Results([*sweep(name="a", seed=[0, 1]), *sweep(name="b", seed=[1, 2])])
    assert joined.runs["seed"].tolist() == [0, 1, 2]


def test_one_sweeps_objective_isnt_applied_to_the_others(records):
    assert Results(records({"objective": ["loss"]}) + records({"batch_size": [8]})).default_metric == "return_mean"


def test_the_same_data_under_two_names_is_one_setting(sweep, demos, tmp_path):
    sweep(name="a", dataset={"monday": demos}, seed=0)
    sweep(name="b", dataset={"tuesday": demos}, seed=1)
    assert wb.load_results(tmp_path).varied == []


@pytest.mark.parametrize(
    ("second", "labels"),
    [
        ("2031-05-09T12:00:00", r"data_date=2031-05-0[23] \d\d:\d\d; data_date=2031-05-\d\d \d\d:\d\d"),
        ("2031-05-02T12:00:07", r"data_date=.*:00; data_date=.*:07"),
        ("2031-05-02T12:00:00", r"data_date=.*:00 \(1\); data_date=.*:00 \(2\)"),
    ],
)
def test_two_versions_of_a_file_are_told_apart_by_date(records, second, labels):
    first = records({"seed": [0]}, info={"started": "2031-05-02T12:00:00+00:00"})
    later_seed = records({"seed": [1]}, info={"started": "2031-06-01T12:00:00+00:00"})
    edited = records({"seed": [0]}, info={"started": f"{second}+00:00", "data.fingerprint": "e" * 16})
    results = Results(first + later_seed + edited)
    assert re.fullmatch(labels, "; ".join(results.runs["setting"].unique()))
    assert results.scales("val_error") == ["data_date"]
    assert results.runs["started"][0] == datetime(2031, 5, 2, 12, tzinfo=UTC).astimezone().replace(tzinfo=None)
    assert len(results.filter("started > '2031-05-20'")) == 1


def test_tags_are_stored_and_outlast_a_rerun(outputs, sweep):
    results = wb.load_results(outputs)
    results.filter(seed=[1, 2]).tag("größer, <b>")
    results.filter(seed=1).tag("keep")
    results.filter(seed=1).tag("keep")
    assert results.runs["tags"].tolist() == [(), ("größer, <b>", "keep"), ("größer, <b>",)]
    rerun = sweep(output_dir=outputs, name="week/b", seed=[1, 2], rerun=True)
    assert (rerun.filter(tags="keep").runs["seed"].tolist(), rerun.varied) == ([1], [])
    results.untag("größer, <b>")
    assert wb.load_results(outputs / "a").runs["tags"].tolist() == [(), ("keep",)]
    with pytest.raises(ValueError, match="A tag is"):
        results.tag("")


def test_a_damaged_file_of_tags_is_reported_and_not_overwritten(outputs):
    (outputs / "a" / "tags.json").write_text('{"half')
    with pytest.warns(UserWarning, match="damaged"):
        results = wb.load_results(outputs / "a")
    with pytest.raises(ValueError, match="damaged"):
        results.tag("new")


def test_delete_removes_every_copy_and_nothing_else(outputs, sweep):
    doomed = wb.load_results(outputs).filter(seed=1)
    doomed.tag("old")
    assert doomed.delete() == 1
    assert wb.load_results(outputs).runs["seed"].tolist() == [0, 2]
    assert [len(list(outputs.glob(f"**/{pattern}"))) for pattern in ("runs/*", "states/*/*")] == [2, 2]
    assert doomed.delete() == 0
    assert sweep(output_dir=outputs, name="a", seed=1).runs["tags"].tolist() == [()]


def test_delete_keeps_a_run_that_is_training_but_not_one_that_was_interrupted(sweep, interrupt, tmp_path):
    with interrupt(after=1):
        sweep(epochs=3, workers=1)
    results = wb.load_results(tmp_path)
    before = files(results[0].path)
    with lock(tmp_path / "default", results[0].path.name), pytest.warns(UserWarning, match="still in training"):
        assert results.delete() == 0
    assert files(results[0].path) == before
    assert results.delete() == 1


@needs_links
@pytest.mark.filterwarnings("ignore:Kept")
@pytest.mark.parametrize("linked", [".", "runs", "runs/*", "runs/*/policy.safetensors", "states", "states/*"])
def test_delete_and_clean_follow_no_link(linked, sweep, tmp_path):
    sweep(output_dir=tmp_path / "outputs")
    folder, outside = tmp_path / "outputs" / "default", tmp_path / "outside"
    link = folder if linked == "." else next(folder.glob(linked))
    outside.mkdir()
    link.symlink_to(shutil.move(link, outside))
    before = files(outside)
    assert main(["clean", str(folder.parent)]) == 0
    assert wb.load_results(folder.parent).delete() == (linked not in (".", "runs"))
    assert files(outside) == before


def test_list_shows_each_sweep_with_its_date_size_tags_and_conclusion(outputs, monkeypatch, capsys):
    monkeypatch.chdir(outputs.parent)
    wb.load_results("outputs/a").tag("baseline")
    (outputs / "week/b/sweep.json").write_text('{"format": 99}')
    assert main(["list"]) == 0
    first, conclusion, second, reason = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r'outputs.a: 2 runs, \d{4}-\d\d-\d\d .*, tagged "baseline", [\d.]+ kB', first)
    assert conclusion.strip() == for_shell("list", wb.load_results("outputs/a").conclusion())
    assert (second.startswith(f"{Path('outputs/week/b')}: unreadable"), "later release" in reason) == (True, True)
    assert main(["list", "output"]) == 2


def test_clean_frees_only_what_can_be_made_again(sweep, interrupt, tmp_path, monkeypatch):
    sweep(output_dir=(outputs := tmp_path / "outputs"))
    with interrupt(after=1):
        sweep(output_dir=outputs, epochs=3, seed=5, workers=1)
    mine = [outputs / "default" / "notes.tmp", outputs / "other" / "states" / "x" / "1.safetensors"]
    abandoned, fresh = (outputs / "default" / f".{letter * 12}.tmp" for letter in "ab")
    for path in (*mine, abandoned, fresh):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    for path in (*mine, abandoned):
        os.utime(path, (0, 0))
    cleared = []
    monkeypatch.setattr("workbench.data.frame_cache.clear_frame_cache", lambda: cleared.append(True) or 0)
    before, (state,) = files(outputs), outputs.glob("default/states/*/*")
    assert main(["clean", str(outputs)]) == 0
    assert files(outputs) == {path: before[path] for path in before if outputs / path not in (state, abandoned)}
    assert cleared
    assert sweep(output_dir=outputs, epochs=3).runs["status"].tolist() == ["done"]
