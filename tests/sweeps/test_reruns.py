import errno
from pathlib import Path

import pytest

import workbench as wb
from workbench.training import loop

GRID = {"batch_size": [32, 64], "workers": 1}


def stored(folder):
    """Each run's status, and whether a rerun wrote it."""
    return [(run.status, run.config["rerun"]) for run in wb.load_results(folder / "default")]


def test_an_interrupted_rerun_keeps_the_old_runs_and_resumes(sweep, interrupt, tmp_path):
    old = sweep(**GRID)
    with interrupt(after=3) as epochs:
        sweep(**GRID, rerun=True)
    assert stored(tmp_path) == [("done", False)] * 2
    new = sweep(**GRID, rerun=True)
    assert epochs == [1, 2, 1, 2]
    assert stored(tmp_path) == [("done", True)] * 2
    assert [run.path for run in new] == [run.path for run in old]
    sweep(**GRID, rerun=True)
    assert len(epochs) == 8


def test_a_rerun_that_fails_keeps_the_old_runs(sweep, tmp_path, monkeypatch):
    sweep(**GRID)
    monkeypatch.setattr(loop, "run_epoch", lambda *_: 1 / 0)
    with pytest.raises(RuntimeError, match="2 of 2 runs failed"):
        sweep(**GRID, rerun=True)
    assert stored(tmp_path) == [("done", False)] * 2


def test_a_rerun_onto_a_full_disk_keeps_the_old_runs(sweep, tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    sweep(**GRID)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="Free some space"):
        sweep(**GRID, rerun=True)
    assert stored(tmp_path) == [("done", False)] * 2
