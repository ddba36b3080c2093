import pytest
import yaml

SEARCH = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.seed=0"]
RATES = "optimizer.lr=tag(log,interval(1e-5,1e-1))"


def best_value(folder):
    (summary,) = folder.rglob("optimization_results.yaml")
    return yaml.safe_load(summary.read_text())["best_value"]


@pytest.mark.parametrize(
    ("objective", "overrides", "best"),
    [
        ("val_accuracy", [], max),
        ("val_error", [], min),
        ("val_accuracy", ["hydra.sweeper.direction=minimize"], min),
        ("val_accuracy", ["+experiment=downhill"], min),
    ],
)
def test_the_direction_is_the_objectives_unless_the_user_set_one(sweep, tmp_path, objective, overrides, best):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/downhill.yaml").write_text("# @package _global_\nhydra: {sweeper: {direction: minimize}}")
    scores = sweep(*SEARCH, RATES, *overrides, objective=objective, config_dir=str(tmp_path)).runs[objective]
    assert scores.nunique() > 1
    assert best_value(tmp_path) == pytest.approx(best(scores))


def test_a_diverged_trial_is_the_worst(sweep, controls, tmp_path):
    with pytest.warns(UserWarning, match="diverged"):
        runs = sweep(*SEARCH, "optimizer.lr=1e9,1e-2", dataset=controls, optimizer="sgd", objective="val_error").runs
    assert best_value(tmp_path) == pytest.approx(runs.val_error[runs.status == "done"].item())


def test_a_trial_gets_the_keys_that_its_choices_have(sweep):
    results = sweep(*SEARCH, "optimizer=adam,sgd", "optimizer.momentum=interval(0.1,0.2)", objective="loss")
    optimizers = [run.config["optimizer"] for run in results]
    assert {(each["name"], "momentum" in each) for each in optimizers} == {("adam", False), ("sgd", True)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hydra/launcher=joblib", "Leave hydra/launcher out"),
        ("hydra.sweeper.storage=sqlite:///study.db", "sqlalchemy<2"),
        ("hydra.sweeper.direction=[minimize,maximize]", "must be minimize or maximize"),
        ("optimizer.beta=1", "Unknown key optimizer.beta"),
    ],
)
def test_what_the_plugin_cannot_do_is_refused_beforehand(sweep, tmp_path, monkeypatch, override, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        sweep(*SEARCH, RATES, override, objective="loss")
    assert not list(tmp_path.iterdir())
