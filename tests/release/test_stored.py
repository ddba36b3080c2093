"""format_1/ holds what release 0.1 stored: datasets, a run of every learner, and one that was interrupted.

Never write it anew.
"""

import json
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

STORED = Path(__file__).with_name("format_1")
LEARNERS = json.loads((STORED / "learners.json").read_text())


@pytest.mark.parametrize(("file", "fingerprint"), json.loads((STORED / "fingerprints.json").read_text()).items())
def test_a_saved_dataset_keeps_its_fingerprint(file, fingerprint, tmp_path):
    data = wb.load_dataset(STORED / file)
    data.save(tmp_path / "again.npz")
    assert data.fingerprint() == wb.load_dataset(tmp_path / "again.npz").fingerprint() == fingerprint


@pytest.mark.filterwarnings("ignore:The model, or a value")  # another Python compiles the factory otherwise
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_stored_policy_acts_as_it_did(learner, monkeypatch):
    monkeypatch.syspath_prepend(STORED.parent)
    expected = LEARNERS[learner]
    run = wb.load_results(STORED / "learners")[expected["run"]]
    assert run.epochs[-1]["loss"] == expected["loss"]
    policy = run.policy(pkgutil.resolve_name("own_code:model") if learner == "own model" else None)
    actions = [policy.act(row) for row in np.linspace(-2, 2, 3 * policy.signature.obs_dim).reshape(3, -1)]
    if np.ndim(actions) == 1:
        assert actions == expected["actions"]
    else:
        np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


@pytest.mark.filterwarnings("ignore:One seed")
def test_every_learner_is_its_own_setting():
    assert wb.load_results(STORED / "learners").compare("loss")["n"].tolist() == [1] * len(LEARNERS)


def test_an_unfinished_run_is_listed_and_left_intact(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    finished, interrupted = wb.load_results(tmp_path / "sweep")
    assert finished.policy().act([0.5, 0.5]) == pytest.approx([-0.7431993], abs=1e-5)
    assert (interrupted.info["status"], len(interrupted.epochs)) == ("running", 1)
    files = {file: file.read_bytes() for file in (tmp_path / "sweep").rglob("*.*")}
    wb.sweep("model.hidden=[2]", dataset=tmp_path / "demos.npz", output_dir=tmp_path, name="sweep", epochs=2, seed=1)
    assert {file: file.read_bytes() for file in files} == files
    assert len(wb.load_results(tmp_path / "sweep")) == 3
