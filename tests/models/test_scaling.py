"""Inputs and targets are scaled safely: nothing steers that shouldn't, and angles wrap."""

import numpy as np
import pytest

import workbench as wb
from workbench.data.angles import find_angles
from workbench.data.ignored import ignored_columns
from workbench.data.scales import Scales
from workbench.store.migrations import migrate_policy
from workbench.training.validation import baselines

ROWS = 1000
X, Y, Z = np.random.default_rng(0).normal(size=(3, ROWS))
STEPS = np.arange(ROWS)
WALK = np.cumsum(0.05 + 0.1 * Z)  # goes round about eight times


def episodes(columns, actions, **options):
    actions = np.column_stack(actions) if isinstance(actions, list) else actions[:, None]
    return wb.Episodes.from_arrays(np.column_stack(columns), actions, episode_ids=STEPS // 50, **options)


def wrap(angle, low=-np.pi, period=2 * np.pi):
    return (angle - low) % period + low


@pytest.mark.parametrize(
    ("column", "later", "note"),
    [
        (np.full(ROWS, 1500), 1501, "constant"),
        (1e-9 * Z, 1e-3, "jitter"),
        (1 + 3e-7 * Z, 1.001, "jitter"),
        (1.7e9 + STEPS / 2, 1.7e9 + 86_400, "clocks"),
        (STEPS / 20, 86_400, "clocks"),
    ],
)
def test_a_column_without_a_signal_never_steers(sweep, capsys, column, later, note):
    policy = sweep(dataset=episodes([X, column], np.sin(X)))[0].policy()
    assert policy.act([0.3, column[0]]) == policy.act([0.3, later]) != policy.act([0.4, later])
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "ignores" in line)
    assert note in line
    assert "obs[1]" in line


@pytest.mark.parametrize(
    "clock",
    [1.7e12 + 2000 * STEPS, 1.7e18 + 1e8 * STEPS, 1.7e9 + 3600 * STEPS, 1.7e9 + 1e4 * Z, 2.46e6 + STEPS / 24],
    ids=["milliseconds", "nanoseconds", "hours", "shuffled", "julian days"],
)
def test_clocks_are_found_in_any_unit(clock):
    assert ignored_columns(episodes([X, clock], X)) == {1: "clock"}


@pytest.mark.parametrize("action", [Y, X + Y / 4, Y**2, X * Y], ids=["linear", "weak", "even", "product"])
@pytest.mark.parametrize("column", [1e-9 * Y, 47.3 + 1e-4 * Y, 1.5e9 + 1e6 * Y], ids=["nano", "latitude", "giga"])
def test_a_real_signal_is_kept_in_any_unit(column, action):
    assert ignored_columns(episodes([X, column, 1e-9 * Z], action)) == {2: "jitter"}


@pytest.mark.parametrize(("start", "step"), [(5.4e6, 1.5), (3e7, 500), (101_325, 0.03)], ids=["UTM", "encoder", "Pa"])
def test_a_large_value_that_rises_in_every_episode_is_no_clock(start, step):
    data = wb.Episodes.from_arrays(
        np.c_[X, start + step * (STEPS % 100)], np.sin(STEPS % 100 / 20)[:, None], episode_ids=STEPS // 100
    )
    assert not ignored_columns(data)


def test_nanoamperes_are_learnt(sweep):
    assert sweep(dataset=episodes([X, 1e-9 * Y], Y), epochs=10).runs.val_error.item() < 0.05


def test_fine_tuning_learns_a_column_that_was_constant(sweep):
    parent = sweep(dataset=episodes([X, 0 * Y], X)).best()
    assert sweep(dataset=episodes([X, Y], Y), init_from=parent, epochs=20).runs.val_error.item() < 0.05


@pytest.mark.parametrize(("low", "period"), [(-np.pi, 2 * np.pi), (0, 2 * np.pi), (-180, 360), (0, 360)])
def test_angles_are_found_in_each_convention(low, period):
    turning, aimed, steady = (
        wrap(each * period / (2 * np.pi), low, period)
        for each in (WALK, np.arctan2(Y, X), 2 * np.pi * low / period + 0.2 * Z)
    )
    angles = find_angles(episodes([X, turning, Y], [aimed, X, turning, steady]))
    assert (angles.observation, angles.action) == ({1: period}, {0: period, 2: period, 3: period})


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(1).uniform(-np.pi, np.pi, ROWS),
        np.random.default_rng(1).uniform(0, 360, ROWS),
        np.random.default_rng(1).uniform(-180, 180, 100).repeat(10),
        np.pi * np.sin(WALK),
        np.pi * np.tanh(10 * X),
        np.clip(4 * X, -np.pi, np.pi),
        np.pi * np.sign(X),
        3.1 * np.sign(np.sin(WALK)),
        np.clip(3 * np.sign(X) + 0.04 * Y, -np.pi, np.pi),
        STEPS % 7,
        STEPS % 50 * 2 * np.pi / 50,  # it starts again only with a new episode
    ],
)
def test_bounded_and_random_values_are_no_angles(values):
    assert not find_angles(episodes([values], Y)).observation
    assert not find_angles(episodes([X, np.sin(WALK), STEPS % 50], values.astype(float))).action


@pytest.mark.parametrize("command", [np.clip(40 * X, -3.14, 3.14), 3.1 * np.tanh(20 * X), 179 * np.tanh(100 * X)])
def test_a_command_that_saturates_near_half_a_turn_is_no_angle(command):
    assert not find_angles(episodes([X], command)).action


@pytest.mark.parametrize("noise", [0.7, 3, 30])
def test_a_heading_in_whole_degrees_is_an_angle(noise):
    assert find_angles(episodes([X], np.round(noise * X) % 360, action_kind="continuous")).action == {0: 360}


@pytest.mark.parametrize("keys", ["engine=compiled", "engine=torch", "model.chunk=2 model.execute=1"])
def test_a_heading_near_pi_is_not_cloned_as_its_opposite(sweep, capsys, keys):
    run = sweep(*keys.split(), dataset=episodes([X], wrap(np.pi + 0.3 * X)), epochs=5)
    assert run.runs.val_error.item() < 0.01
    actions = run[0].policy().act(np.linspace(-0.3, 0.3, 31)[:, None])[:, 0]
    assert np.abs(actions).max() <= np.pi
    assert np.abs(wrap(actions - np.pi - 0.3 * np.linspace(-0.3, 0.3, 31))).max() < 0.1
    assert "sine and a cosine: action (radians)" in capsys.readouterr().err


def test_offline_rl_learns_an_angle_and_the_override_switches_angles_off(sweep):
    data = episodes([X], wrap(np.pi + 0.3 * X), rewards=Y)
    run = sweep("model.hidden=[16]", "optimizer.lr=0.01", dataset=data, algo="iql", epochs=8)
    assert run.runs.val_error.item() < 0.05
    assert sweep("model.angles=[]", dataset=data)[0].policy().network[-1].out_features == 1


def test_fine_tuning_says_which_angles_are_not_learnt_as_angles(sweep, capsys):
    heading = wrap(np.degrees(WALK), 0, 360)
    parent = sweep(dataset=episodes([X, heading], Y), engine="torch")[0]
    capsys.readouterr()
    sweep(dataset=episodes([X, heading], wrap(np.pi + 0.3 * X)), init_from=parent, engine="torch")
    notes = capsys.readouterr().err
    assert "a sine and a cosine: obs[1] (degrees)." in notes
    assert "as init_from learnt them: action." in notes


def test_an_observed_angle_in_degrees_has_no_seam(sweep):
    policy = sweep(dataset=episodes([wrap(np.degrees(WALK), 0, 360)], np.sin(WALK)), epochs=5)[0].policy()
    assert policy.act([359.9]) == pytest.approx(policy.act([0.1]), abs=0.02)
    assert policy.act([30]) == pytest.approx(0.5, abs=0.1)


def test_the_baselines_go_the_short_way_round():
    data = wb.Episodes.from_arrays(np.zeros((4, 1)), [[359.0], [1.0], [359.0], [1.0]], episode_ids=[0] * 4)
    assert baselines(data, data, {0: 360}) == pytest.approx({"constant": 1, "previous": (1 + 3 * 4) / 4}, abs=1e-3)


def test_stored_scales_without_units_keep_their_meaning():
    stored = {"obs_mean": [5, 5, 1], "obs_scale": [3, 3, 2], "action_mean": [], "action_scale": []}
    arrays = {name: np.float32(values) for name, values in (stored | {"phases": [0, np.pi / 2, np.nan]}).items()}
    scales = Scales(**migrate_policy(2, arrays | {"inputs": np.array([0, 0, 1])}))
    assert scales.observations(np.float32([np.pi / 6, 5])) == pytest.approx([0.5**0.5, 1.5**0.5, 2])


def test_a_column_that_rises_throughout_is_kept_if_the_action_depends_on_it():
    assert ignored_columns(episodes([X, STEPS / 20], X + STEPS / 500)) == {}
