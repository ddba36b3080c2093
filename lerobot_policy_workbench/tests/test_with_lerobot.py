"""The workbench beside the real LeRobot. `make lerobot` runs this, and sets LEROBOT to that environment's folder."""

import json
import os
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from scipy import stats

import workbench as wb

HERE = Path(__file__).resolve().parent
PUSHT = HERE.parents[2] / "shared/data/pusht/pusht_cchi_v7_replay.zarr"
JOINTS = ("shoulder.pos", "elbow.pos", "gripper.pos")
FIRST_SEED = 1000  # lerobot-eval's default


@pytest.fixture(scope="module")
def lerobot(tmp_path_factory):
    """Run a program of LeRobot's environment, which has no workbench, with no network and a home of its own."""
    home = tmp_path_factory.mktemp("home")
    variables = {"HF_HOME": str(home), "HF_HUB_OFFLINE": "1", "SDL_VIDEODRIVER": "dummy", "PYTHONPATH": ""}

    def run(program, *arguments, fails=False):
        command = [Path(os.environ["LEROBOT"], "bin", program).absolute(), *arguments]
        done = subprocess.run(command, cwd=home, env=os.environ | variables, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr[-4000:]
        return done.stderr

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_CACHE", str(home))
        patch.setenv("WORKBENCH_RECORDINGS", str(home))
        yield run


@pytest.fixture(scope="module")
def recording(lerobot, tmp_path_factory):
    """A dataset from LeRobot's writer, and each of its columns as LeRobot reads it."""
    folder = tmp_path_factory.mktemp("recording")
    lerobot("python", HERE / "record.py", folder / "arm", folder / "read.npz")
    return folder / "arm", np.load(folder / "read.npz")


@pytest.fixture(scope="module")
def arm_policy(recording, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("arm"), wb.load_dataset(recording[0], image_size=(32, 32), quiet=True)
    keys = ["model.head=flow", "model.history=2", "model.chunk=4", "model.execute=3", "eval.estimate=false"]
    policy = wb.sweep(*keys, dataset=data, epochs=2, output_dir=folder)[0].policy()
    return policy, policy.export(folder / "policy", format="lerobot")


def test_the_reader_reads_what_lerobot_reads(recording):
    folder, theirs = recording
    data = wb.load_dataset(folder, quiet=True)
    assert (data.fps, data.observation_names, data.action_names) == (20, (*JOINTS, "task"), JOINTS)
    assert data.lengths.tolist() == np.bincount(theirs["episode_index"]).tolist()
    assert np.repeat(data.tasks, data.lengths).tolist() == theirs["task"].tolist()
    assert data.observations[:, :3].tolist() == theirs["observation.state"].tolist()
    assert data.actions.tolist() == theirs["action"].tolist()
    assert list(data.images) == ["images.top", "images.wrist"]
    for name, frames in data.images.items():  # each frame has one colour, whatever size it is shrunk to
        colours = 255 * theirs[f"observation.{name}"].mean(axis=(2, 3))
        np.testing.assert_allclose(frames[:].mean(axis=(1, 2)), colours, atol=1)


def roll_out(lerobot, folder, log, joints, *options, fails=False):
    robot = ["--robot.type=logging_arm", f"--robot.log={log}", f"--robot.joints={json.dumps(joints)}"]
    usual = ["--fps=20", "--duration=2", "--task=drop the cube.", '--robot.views=["wrist", "side", "top"]']
    usual = [each for each in usual if not any(option.startswith(each.split("=")[0]) for option in options)]
    quiet = ["--play_sounds=false", "--return_to_initial_position=false"]
    return lerobot(
        "python", HERE / "rollout.py", f"--policy.path={folder}", *robot, *usual, *options, *quiet, fails=fails
    )


@pytest.mark.parametrize(("elbow", "top"), [("elbow.pos", "top"), ("second.pos", "above")])
def test_lerobot_rollout_sends_each_joint_what_act_gives(lerobot, arm_policy, tmp_path, elbow, top):
    policy, folder = arm_policy
    joints, options = ["shoulder.pos", elbow, "gripper.pos"], []
    if elbow not in JOINTS:
        options = [
            f"--policy.joint_map={json.dumps({'elbow.pos': elbow})}",
            f"--rename_map={json.dumps({f'observation.images.{top}': 'observation.images.top'})}",
            f"--robot.views={json.dumps([top, 'wrist'])}",
        ]
    roll_out(lerobot, folder, tmp_path / "log", [*joints[1:], joints[0]], *options)
    steps = [np.load(file) for file in sorted((tmp_path / "log").iterdir())]
    assert len(steps) > 6
    policy.reset(FIRST_SEED)
    for step in steps:
        seen = {"state": [step[name] for name in joints], "images.top": step[top], "images.wrist": step["wrist"]}
        expected = policy.act(seen, task="Drop the cube")
        np.testing.assert_allclose([step[f"sent {name}"] for name in joints], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("joints", "fps", "message"),
    [(["hip.pos", "knee.pos", "ankle.pos"], 20, "joints don't match"), (JOINTS, 30, "Pass --fps=20")],
)
def test_lerobot_rollout_refuses_before_it_connects(lerobot, arm_policy, tmp_path, joints, fps, message):
    assert message in roll_out(lerobot, arm_policy[1], tmp_path / "log", joints, f"--fps={fps}", fails=True)
    assert not (tmp_path / "log").exists()


def test_lerobot_saves_and_loads_the_policy(lerobot, arm_policy, tmp_path):
    program = (
        "import sys, lerobot_policy_workbench; from lerobot.policies import get_policy_class;"
        "load = get_policy_class('workbench').from_pretrained;"
        "load(sys.argv[1]).save_pretrained(sys.argv[2]); assert load(sys.argv[2]).config.fps == 20"
    )
    lerobot("python", "-c", program, arm_policy[1], tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {file.name for file in arm_policy[1].iterdir()}


def pusht(obs_type):
    """The demonstrations with one of the observations that LeRobot's Push-T gives, as the env computes it."""
    import zarr

    if not PUSHT.is_dir():
        pytest.skip("the real datasets are not in ../shared/data")
    env = {"env": "gym_pusht:gym_pusht/PushT-v0", "env_kwargs": {"obs_type": obs_type}}
    if obs_type == "pixels_agent_pos":
        return wb.load_dataset(PUSHT, observations={"pixels": "img", "agent_pos": "state[0:2]"}, quiet=True, **env)
    file, world = zarr.open(PUSHT, mode="r"), gymnasium.make(env["env"], obs_type=obs_type).unwrapped
    states, keypoints = file["data/state"][:], []
    world.reset(seed=0)
    for *_, x, y, angle in states.tolist():
        world.block.angle, world.block.position = angle, (x, y)
        keypoints.append(world.get_obs()["environment_state"])
    episodes = np.searchsorted(file["meta/episode_ends"][:], np.arange(len(states)), side="right")
    parts = {"agent_pos": states[:, :2], "environment_state": np.array(keypoints)}
    return wb.Episodes.from_arrays(parts, file["data/action"][:], episode_ids=episodes, **env)


@pytest.mark.parametrize(
    ("obs_type", "epochs", "episodes"), [("environment_state_agent_pos", 100, 20), ("pixels_agent_pos", 3, 10)]
)
def test_lerobot_eval_gives_the_score_of_evaluate(lerobot, tmp_path, obs_type, epochs, episodes):
    model = {"hidden": [256] * 3, "activation": "relu", "head": "flow", "history": 2, "chunk": 8, "execute": 4}
    keys = ["optimizer.lr=2e-3", "optimizer.schedule=cosine", "batch_size=128", "val_fraction=0", "eval.episodes=0"]
    keys += [f"model.{key}={value}" for key, value in model.items()]
    policy = wb.sweep(*keys, dataset=pusht(obs_type), epochs=epochs, workers=1, output_dir=tmp_path)[0].policy()
    ours = policy.evaluate(episodes, seed=FIRST_SEED)

    lerobot(
        "lerobot-eval",
        f"--policy.path={policy.export(tmp_path / 'policy', format='lerobot')}",
        *("--env.type=pusht", f"--env.obs_type={obs_type}", "--env.visualization_width=96"),
        *("--env.visualization_height=96", f"--eval.n_episodes={episodes}"),
        *("--eval.use_async_envs=false", f"--output_dir={tmp_path / 'eval'}"),
        # Unless it records a dataset, lerobot-eval makes videos of the first camera, and fails if there is none.
        # It can record only one batch of episodes.
        *(
            ["--eval.batch_size=5"]
            if "pixels" in obs_type
            else ["--eval.recording=true", f"--eval.batch_size={episodes}"]
        ),
    )
    (task,) = json.loads((tmp_path / "eval/eval_info.json").read_bytes())["per_task"]
    rewards, successes = np.array(task["metrics"]["max_rewards"]), task["metrics"]["successes"]

    low, high = stats.t.interval(0.95, episodes - 1, ours.max_reward.mean(), ours.max_reward.sem())
    alike = np.isclose(rewards, ours.max_reward, atol=0.01)
    print(f"\n{obs_type}, {episodes} episodes, of which {alike.sum()} have the same max_reward to within 0.01")
    print(f"evaluate:     {ours.max_reward.mean():.3f} ({low:.3f} to {high:.3f}), {ours.success.sum():.0f} successes")
    print(f"lerobot-eval: {rewards.mean():.3f}, {sum(successes)} successes")
    assert low <= rewards.mean() <= high
    # Both have the same starts and the same noise, so only rounding, which contacts amplify, can set episodes apart.
    assert alike.mean() >= 0.5
