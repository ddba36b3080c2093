from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import workbench as wb

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real, public datasets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def demos():
    """Twenty short episodes with a discrete action that follows from the observation, and no env."""
    observations = np.random.default_rng(0).normal([0, 50, 7], [1, 10, 0], (400, 3))
    actions = (observations[:, 0] > 0).astype(int) + (observations[:, 1] > 50)
    return wb.Episodes.from_arrays(observations, actions, np.ones(400), episode_ids=np.arange(400) // 20)


@pytest.fixture(scope="session")
def controls():
    """Twenty short episodes with a continuous action, whose second dimension is constant, and no env."""
    observations = np.random.default_rng(0).normal(size=(400, 3))
    actions = np.stack([100 + 10 * observations[:, 0], np.full(400, 0.3)], axis=1)
    return wb.Episodes.from_arrays(observations, actions, observations[:, 1], episode_ids=np.arange(400) // 20)


@pytest.fixture
def sweep(tmp_path, demos):
    """`wb.sweep` into a fresh folder, by default two epochs on `demos`."""

    def run(*overrides, **axes):
        return wb.sweep(*overrides, **{"output_dir": tmp_path, "dataset": demos, "epochs": 2, **axes})

    return run
