import subprocess
import sys

import gymnasium
from gymnasium.utils.env_checker import check_env

import workbench as wb
from workbench.data.envs import slalom


def test_slalom_is_a_sound_env():
    check_env(gymnasium.make(slalom.ID).unwrapped)


def test_the_expert_keeps_to_the_lane_and_going_straight_does_not():
    assert wb.load_dataset("slalom").returns.mean() > 57
    assert wb.collect(slalom.ID, lambda observation: 1, episodes=20).returns.mean() < 15


def test_another_process_knows_the_env(tmp_path):
    wb.load_dataset("slalom").save(tmp_path / "slalom.npz")
    code = "import sys, workbench as wb; assert wb.load_dataset(sys.argv[1]).env_source.problem() is None"
    subprocess.run([sys.executable, "-c", code, tmp_path / "slalom.npz"], check=True)
