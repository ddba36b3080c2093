import numpy as np
import pytest

import workbench as wb
from workbench.models.networks import mlp


@pytest.mark.parametrize("hidden", [[], [1], [5], [8, 7], [64, 64]])
@pytest.mark.parametrize("keys", [{}, {"activation": "relu", "layer_norm": True}])
def test_it_starts_with_little_opinion_and_still_learns(sweep, controls, hidden, keys):
    config = mlp.Config(name="mlp", inputs=None, hidden=hidden, **keys)
    outputs = config.in_numpy(config.initial_weights(3, 2, seed=0))(controls.observations)
    assert np.sqrt(np.square(outputs).mean()) < 0.25
    if hidden != [1]:
        results = sweep("optimizer.lr=0.03", dataset=controls, model={"hidden": [hidden], **keys}, epochs=10)
        assert results.runs.loss.item() < 0.1


def test_a_hundred_pairs_are_cloned_as_well_as_from_torchs_own_start(sweep, shared):
    pairs = wb.load_dataset(shared / "csv/gym_cartpole_data.txt", actions=[4], env="CartPole-v1")
    assert sweep(dataset=pairs, batch_size=32, epochs=20, seed=range(10)).runs.return_mean.mean() > 350  # torch's: 367


def test_the_default_network_generalises_from_few_points_of_a_linear_function(sweep):
    points = np.random.default_rng(0).normal(size=(2000, 6))
    pairs = wb.Demonstrations(points, points[:, :2] + points[:, 2:4])
    keys = {"batch_size": 32, "epochs": 20, "val_fraction": 0.9, "seed": range(3), "eval": {"episodes": 0}}
    assert sweep(dataset=pairs, **keys).runs.val_error.mean() < 0.1  # with one gain for all first units, it is 0.18
