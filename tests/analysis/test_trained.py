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
