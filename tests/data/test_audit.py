import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from arms import as_data, as_list, faults, humanoid, small_arm
from quietly import load_quietly

import workbench as wb
from workbench.cli import main

FAULTS = list(faults(None, []))
WORDS = {"short": "short", "units": "radians", "spike": "4095", "lag": "usual lag", "frozen": "frozen"}
ARM = small_arm(0, 24)


def planted(episodes, names, joints=(0, 1, 2, 5), second=30):
    """The episodes, with a fault in each of the first."""
    plant = faults(np.random.default_rng(0), joints, second)
    return [*(plant[name][1](*pair) for name, pair in zip(names, episodes, strict=False)), *episodes[len(names) :]]


@pytest.fixture(scope="module")
def faulty():
    return as_data(planted(ARM, ["spike in the state", "broken off"]))


@pytest.mark.parametrize("names", [FAULTS[::2], FAULTS[1::2]])
@pytest.mark.parametrize("robot", [small_arm, humanoid])
def test_each_planted_fault_is_named_and_few_sound_episodes_are(robot, names):
    audit = as_data(planted(robot(2, 40), names)).audit()
    for name, reason in zip(names, audit["reason"], strict=False):
        kind = faults(None, [])[name][0]
        assert WORDS.get(kind, "frozen" if "frozen" in name else "Nothing moves") in reason, name
    assert audit["suspect"].tolist() == [bool(reason) for reason in audit["reason"]]
    assert audit["suspect"][len(names) :].mean() <= 0.1


def test_faults_are_found_among_peoples_pushes_without_a_frame_rate(shared):
    pytest.importorskip("zarr")
    episodes = as_list(load_quietly(shared / "pusht/pusht_cchi_v7_replay.zarr", observations=["state"]))[:80]
    suspect = as_data(planted(episodes, FAULTS, [0, 1], second=10), fps=None).audit()["suspect"]
    assert suspect[: len(FAULTS)].all()
    assert suspect[len(FAULTS) :].mean() <= 0.1


def waves(episodes=8, delay=3, steps=200, period=70):
    """Two joints that repeat a movement, and follow the action exactly."""
    clocks = [np.arange(-delay, steps)[:, None] + [10 * index, 17] for index in range(episodes)]
    return [
        (np.sin(2 * np.pi * clock[:steps] / period), np.sin(2 * np.pi * clock[delay:] / period)) for clock in clocks
    ]


def test_the_lag_is_exact_and_a_repeating_movement_doesnt_confuse_it():
    audit = as_data([*waves(), *waves(1, delay=30)]).audit()
    assert audit["lag"].tolist() == [3] * 8 + [30]
    assert audit["reason"].tolist()[7:] == [
        "",
        "The observation comes 30 steps (1.0 s) after the action, where the usual lag is 3.",
    ]
    assert not as_data(waves(delay=12)).audit()["suspect"].any()


def test_a_speed_command_shows_in_the_next_observation():
    speeds = np.random.default_rng(0).normal(size=(6, 100, 2))
    episodes = [(each.cumsum(axis=0) - each, each) for each in speeds]
    assert (
        as_data(planted(episodes, ["state a second late"], second=10), fps=10).audit()["lag"].tolist() == [11] + [1] * 5
    )


def test_idle_steps_are_counted_at_both_ends():
    ramp = np.concatenate([np.zeros(20), np.linspace(0, 1, 41), np.ones(35)])[:, None]
    audit = as_data([(np.vstack([ramp[:2], ramp[:-2]]), ramp)] * 3).audit()
    assert audit.loc[0, ["steps", "lag", "idle_start", "idle_end"]].tolist() == [96, 2, 20, 35]


def test_a_joint_that_is_stuck_is_found_though_its_sensor_jitters():
    episodes = waves()
    episodes[0][0][:, 1] = np.random.default_rng(0).normal(0.3, 0.003, 200)
    assert as_data(episodes).audit()["reason"].str[:18].tolist() == ["state[1] is frozen"] + [""] * 7


def test_one_joint_in_degrees_is_found_and_an_angle_that_wraps_is_sound():
    episodes = waves()
    episodes[0][0][:, 1] *= 57.3
    for values in episodes[1]:
        values[:, 0] = (values[:, 0] + 2.5 + np.pi) % (2 * np.pi) - np.pi
    reasons = as_data(episodes).audit()["reason"]
    assert reasons[0].startswith("state[1] in the observation is 5")
    assert not any(reasons[1:])


def test_a_joint_that_only_some_episodes_use_is_sound():
    episodes = waves(40)
    for index, pair in enumerate(episodes):
        hand = np.where(np.arange(200) > 100, 1000.0 * (index % 7 == 0), 0)  # in other units than the joints
        episodes[index] = tuple(np.column_stack([values, hand]) for values in pair)
    assert not as_data(episodes).audit()["suspect"].any()


def test_length_and_movement_are_compared_within_a_task():
    data = as_data([*waves(12), *[(state / 8, action / 8) for state, action in waves(4, steps=60)]])
    assert data.audit()["suspect"].tolist() == [False] * 12 + [True] * 4
    audit = data.with_tasks(["stir"] * 12 + ["tap"] * 4).audit()
    assert audit["task"].tolist() == ["stir"] * 12 + ["tap"] * 4
    assert not audit["suspect"].any()


def test_discrete_actions_are_audited_by_their_observations():
    data = load_quietly("cartpole")
    assert not data.audit()["suspect"].any()
    observations = data.observations.copy()
    observations[600:800], observations[1200, 2] = observations[600], 4095
    audit = replace(data, observations=observations).audit()
    assert audit.index[audit["suspect"]].tolist() == [1, 2]
    assert audit["lag"].median() == 1


def test_an_episode_that_begins_at_its_goal_is_sound():
    data = load_quietly("pendulum")
    assert data.audit()["suspect"].mean() < 0.1 < replace(data, rewards=None).audit()["suspect"].mean()


@pytest.mark.parametrize("has_state", [True, False])
def test_a_frozen_camera_is_found(has_state):
    data = as_data(waves(5, steps=40))
    frames = np.random.default_rng(0).integers(255, size=(200, 16, 16, 3), dtype=np.uint8)
    frames[50:70] = frames[50]
    observations = {"top": frames} | ({"state": data.observations} if has_state else {})
    data = wb.Episodes.from_arrays(observations, data.actions, truncated=data.truncated | data.terminated)
    assert data.audit()["reason"].str[:41].tolist() == ["", "top is frozen for 20 steps from step 10, ", "", "", ""]
    assert sum(len(ax.images) for ax in data.plot_episode(1)) == 3
    plt.close("all")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lengths", [[1], [50], [1, 1, 1], [2, 3], [40, 50]])
@pytest.mark.parametrize("scale", [0, 1, 1e30])
def test_few_short_or_constant_episodes_raise_nothing(lengths, scale):
    values = scale * np.sin(np.arange(sum(lengths))[:, None] / [5, 7])
    audit = wb.Episodes.from_arrays(values, values, episode_ids=np.repeat(range(len(lengths)), lengths)).audit()
    assert audit["steps"].tolist() == lengths
    assert not audit["suspect"].any()


def test_bare_pairs_are_refused():
    with pytest.raises(ValueError, match="An audit needs episodes"):
        wb.Episodes.from_arrays(np.zeros((5, 2)), np.zeros(5)).audit()


def test_drop_takes_indices_or_flags(faulty):
    audit, rest = faulty.audit(), faulty.select(range(2, 24)).fingerprint()
    for dropped in ([1, 0, 0], {0, 1}, audit["suspect"], audit.index[audit["suspect"]]):
        assert faulty.drop(dropped).fingerprint() == rest
    assert (faulty.drop([]).num_episodes, faulty.drop(1).lengths.min() > 11) == (24, True)
    with pytest.raises(ValueError, match="drop takes a list of indices from 0 to 23"):
        faulty.drop([24])


def test_check_points_to_the_audit_and_its_advice_works(faulty):
    (finding,) = [each for each in faulty.check() if each.kind == "suspect_episodes"]
    assert finding.serious
    assert "2 may be faulty: 0, 1." in finding.problem
    assert "data.audit()" in finding.advice
    assert 'drop="suspects"' in finding.advice
    mended = load_quietly(faulty, drop="suspects")
    assert (mended.num_episodes, mended.notices[-1]) == (22, "Dropped 2 of 24 episodes: 0, 1.")
    assert "suspect_episodes" not in [each.kind for each in mended.check()]
    with pytest.raises(ValueError, match='or "suspects"'):
        load_quietly(faulty, drop="bad")


def test_a_shell_lists_the_suspects_and_drops_them(faulty, tmp_path, capsys, sweep):
    faulty.save(path := str(tmp_path / "arm.npz"))
    assert main(["inspect", path]) == 0
    shown = capsys.readouterr().out
    assert "episode 1    It is too short: 11 steps" in shown
    assert "usual lag    4 steps (0.13 s)" in shown
    assert main(["inspect", path, "--json", "--drop", "0"]) == 0
    assert [(each["episode"], each["kind"]) for each in json.loads(capsys.readouterr().out)["suspects"]] == [
        (0, "short")
    ]
    results = sweep("dataset.drop=[0],suspects", dataset=path, epochs=1, workers=1)
    assert sorted(results.runs["data_steps"]) == [len(faulty.drop([0, 1])), len(faulty.drop([0]))]
    assert len(results[0].predictions(path)) == 6 * len(faulty)


def test_an_episodes_plot_pairs_each_joint_with_its_target_and_gives_the_reason(faulty):
    axes = faulty.plot_episode(1)
    assert [ax.get_title() for ax in axes] == [f"state[{joint}], action[{joint}]" for joint in range(6)]
    state, action = (line.get_xydata() for line in axes[2].lines)
    np.testing.assert_allclose(state, np.column_stack([np.arange(11) / 30, ARM[1][0][:11, 2]]), rtol=1e-6)
    np.testing.assert_allclose(action[:, 1], ARM[1][1][:11, 2], rtol=1e-6)
    assert "too short" in axes[0].figure.get_suptitle()
    assert len(load_quietly("slalom").plot_episode(-1)) == 3
    with pytest.raises(ValueError, match="at most 23"):
        faulty.plot_episode(24)
    plt.close("all")


def test_a_suspect_is_named_by_the_files_own_id_too(faulty, tmp_path, capsys):
    assert "id" not in faulty.audit()
    table = faulty.to_frame()
    table.assign(episode=table["episode"] + 1).to_csv(path := tmp_path / "takes.csv", index=False)
    data = load_quietly(path)
    assert data.audit().query("suspect")["id"].to_dict() == {0: "1", 1: "2"}
    assert "may be faulty: 0 (id 1), 1 (id 2)." in str(data.check())
    assert data.plot_episode(1)[0].figure.get_suptitle().startswith("Episode 1 (id 2)")
    assert load_quietly(path, drop=[1]).notices[-1] == "Dropped 1 of 24 episodes: 1 (id 2)."
    main(["inspect", str(path)])
    assert "episode 1 (id 2) It is too short" in capsys.readouterr().out
