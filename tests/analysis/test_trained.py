"""The analysis of runs that really trained."""

import numpy as np
import pytest

import workbench as wb


def test_a_trained_policys_predictions_keep_the_datas_labels(tmp_path):
    observations = np.random.default_rng(0).normal(size=(400, 1))
    data = wb.Episodes.from_arrays(
        observations, np.array(["left", "stay", "up"])[np.digitize(observations[:, 0], [-1, 1])]
    )
    wb.sweep(dataset=data, output_dir=tmp_path, workers=1, seed=range(2), **{"optimizer.lr": [1e-7, 1e-2]})
    best = wb.load_results(tmp_path / "default").best("val_error")
    assert best.setting == "optimizer.lr=0.01"
    table = best.predictions(data)
    assert table["true"].tolist() == data.raw_actions.tolist()
    assert table["predicted"].tolist() == best.policy().act(observations).tolist()
    assert (table["true"] == table["predicted"]).mean() == pytest.approx(1, abs=0.1)

    without_left = wb.Episodes.from_arrays(np.array([[0.0], [3.0], [-3.0]]), ["stay", "up", "up"])
    assert best.predictions(without_left)["predicted"].tolist() == ["stay", "up", "left"]
    assert best.plot_predictions(without_left).get_title() == "66.7% of 3 actions match"
    with pytest.raises(ValueError, match=r"Expected actions of shape \(400,\), got \(400, 1\)"):
        best.predictions(wb.Episodes.from_arrays(observations, observations))
