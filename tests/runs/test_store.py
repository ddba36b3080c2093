import errno
import json
from pathlib import Path

import pytest

import workbench as wb
from workbench.runs.ids import run_id


def test_a_run_is_four_files_and_a_sweep_stays_in_its_folder(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = sweep(output_dir="my résultats=1").best()
    assert sorted(file.name for file in run.path.iterdir()) == [
        "config.yaml",
        "epochs.csv",
        "policy.safetensors",
        "run.json",
    ]
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")] == ["my résultats=1/default"]
    info = json.loads((run.path / "run.json").read_text())
    assert (info["format"], info["status"], info["data"]["train_steps"]) == (1, "done", 360)


def test_ids_stay_the_same_from_release_to_release():
    config = {"batch_size": 64, "optimizer": {"name": "adam", "lr": 1e-3}, "dataset": {"top_fraction": 1.0}}
    noise = {"name": "x", "fuse": False, "added_later": None, "dataset": {"top_fraction": 1, "path": "a", "name": "b"}}
    assert run_id(config, "data", None) == run_id(config | noise, "data", None) == "5f502e494487d7aa"
    assert len({run_id(config, "data", None), run_id(config, "other", None), run_id(config, "data", "code")}) == 3


@pytest.mark.parametrize("name", ["run.json", "config.yaml", "epochs.csv", "policy.safetensors"])
def test_a_damaged_run_is_skipped_and_trained_again(sweep, tmp_path, name):
    first = sweep(seed=[0, 1])
    file = first.best().path / name
    file.write_bytes(file.read_bytes()[:120])
    with pytest.warns(UserWarning, match=f"damaged: {name}"):
        assert len(wb.load_results(tmp_path / "default").runs) == 1
    with pytest.warns(UserWarning, match="trained again"):
        assert sweep(seed=[0, 1]).runs.loss.tolist() == first.runs.loss.tolist()


def test_a_later_format_is_neither_read_nor_overwritten(sweep):
    file = sweep().best().path / "run.json"
    later = file.read_text().replace('"format": 1', '"format": 2')
    file.write_text(later)
    with pytest.raises(ValueError, match="later release"):
        sweep()
    assert file.read_text() == later


def test_a_full_disk_is_named_and_damages_nothing(sweep, tmp_path, monkeypatch):
    first, write = sweep(), Path.write_bytes

    def full(path, content):
        write(path, content[:10_000])
        if len(content) > 10_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        with pytest.raises(OSError, match=r"policy.safetensors: No space left on device"):
            sweep(seed=[0, 1])
    assert not list(tmp_path.rglob("*.tmp"))
    assert wb.load_results(tmp_path / "default").best().path == first.best().path
    assert sweep(seed=[0, 1]).runs.status.tolist() == ["done", "done"]
