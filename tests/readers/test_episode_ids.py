"""`episodes=`, the note that suggests it, and what is said about how episodes ended."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from quietly import load_quietly

import workbench as wb

X = np.linspace(0, 1, 30)


def log(**columns):
    return pd.DataFrame({"x": X, "action": X + 0.5, **columns})


@pytest.mark.parametrize("ids", [[7, 3, 5], ["g-b", "g-a", "g-c"], ["1.1", "1.10", "007"], [2**53 + 1, 2**53, 1]])
def test_the_named_column_marks_episodes_and_is_not_observed(tmp_path, ids):
    log(lap=np.repeat(ids, [5, 10, 15])).to_csv(tmp_path / "log.csv", index=False)
    data = load_quietly(tmp_path / "log.csv", episodes="lap")
    assert (data.lengths.tolist(), data.observation_names) == ([5, 10, 15], ("x",))
    assert data.episode_ids == tuple(map(str, ids))


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (None, ("a.csv", "b.csv")),
        ([[1, 2], [3, 4]], ("1", "2", "3", "4")),
        ([[1, 2], [1, 2]], ("1 in a.csv", "2 in a.csv", "1 in b.csv", "2 in b.csv")),
    ],
)
def test_episodes_of_several_files_keep_what_the_user_calls_them(tmp_path, ids, expected):
    for index, name in enumerate("ab"):
        columns = {"episode": np.repeat(ids[index], 15)} if ids else {}
        log(**columns).assign(x=X + index).to_csv(tmp_path / f"{name}.csv", index=False)
    assert load_quietly(tmp_path).episode_ids == expected


def test_ids_follow_their_episodes_and_leave_the_fingerprint_alone(tmp_path):
    data, plain = (load_quietly(log(episode=np.repeat(ids, 10))) for ids in ([4, 9, 2], [0, 1, 2]))
    assert data.drop(["9"]).episode_ids == ("4", "2")
    with pytest.raises(ValueError, match="or their episode_ids as text"):
        data.drop(["1"])
    assert data.fingerprint() == plain.fingerprint()
    wb.concat([data.drop(0), data.select([0])]).save(tmp_path / "saved.npz")
    assert load_quietly(tmp_path / "saved.npz").episode_ids == ("9", "2", "4")
    assert wb.concat([data, replace(plain, episode_ids=None)]).episode_ids is None


@pytest.mark.parametrize(
    ("column", "times", "fps"),
    [
        ("time", np.arange(30) / 20, 20),
        ("Timestamp", np.round(np.arange(30) / 30, 3), 30),
        ("time_ms", np.arange(30) * 80, 12.5),
        ("timestamp", 1_700_000_000_000 + np.arange(30) * 20, 50),
        ("time", np.arange(30) * 20, None),  # in an unknown unit
        ("time", np.cumsum(np.arange(30) % 5 + 1) / 100, None),  # not steady
        ("t", np.arange(30) / 29, None),  # perhaps a phase
        ("step", 700_000_000 + np.arange(30), None),
    ],
)
def test_a_steady_clock_gives_the_frame_rate(column, times, fps):
    assert load_quietly(log(**{column: times})).fps == fps
    if column != "step":
        assert load_quietly(log(**{column: times}), time=column).fps == fps


def test_a_clock_beside_a_counter_gives_the_frame_rate():
    assert load_quietly(log(frame=np.arange(30), timestamp=np.arange(30) / 20)).fps == 20


def test_recordings_share_a_rate_only_if_their_clocks_about_agree(tmp_path):
    for name, rate in {"a": 29.3, "b": 29.6, "c": 29.9, "slow": 10}.items():
        log(time=np.arange(30) / rate).to_csv(tmp_path / f"{name}.csv", index=False)
    assert (load_quietly(tmp_path / "?.csv").fps, load_quietly(tmp_path).fps) == (30, None)
    assert wb.concat([load_quietly(tmp_path / f"{name}.csv") for name in "ab"]).fps == 29


def test_hdf5_episodes_keep_their_groups_names(tmp_path):
    for path in (tmp_path / "a.h5", tmp_path / "b.h5"):
        with h5py.File(path, "w") as file:
            for name in ("demo_10", "demo_2"):
                file[f"data/{name}/obs"], file[f"data/{name}/actions"] = X[:, None], X[:, None] ** 2
    assert load_quietly(tmp_path / "a.h5").episode_ids == ("demo_2", "demo_10")
    assert load_quietly(tmp_path).episode_ids[1:3] == ("demo_10 in a.h5", "demo_2 in b.h5")


def test_rows_with_one_id_are_one_episode_wherever_they_are():
    data = load_quietly(log(patient=np.repeat(["b", "a", "b"], 10)), episodes="patient")
    assert data.lengths.tolist() == [20, 10]
    assert data.observations[:, 0] == pytest.approx(np.r_[X[:10], X[20:], X[10:20]])


def test_the_named_column_overrules_other_marks():
    table = log(game=np.repeat([1, 2], 15), episode=np.arange(30) // 5, step=np.arange(30) % 5)
    assert load_quietly(table, episodes="game").lengths.tolist() == [15, 15]


def test_several_columns_may_make_up_the_id():
    table = log(driver=np.repeat(["a", "b"], 15), lap=np.repeat([1, 2, 2, 3], [5, 10, 10, 5]))
    assert load_quietly(table, episodes=["driver", "lap"]).lengths.tolist() == [5, 10, 10, 5]


@pytest.mark.parametrize(
    ("name", "ids"),
    [("lap", np.arange(30) // 10), ("game_id", np.arange(30) % 3), ("clip", np.repeat(list("abc"), 10))],
)
def test_a_note_names_a_column_that_looks_like_ids(name, ids):
    data = load_quietly(log(**{name: ids}, gear=np.arange(30) // 3 % 2))
    assert [notice for notice in data.notices if "episodes=" in notice] == [
        f"Nothing marks episodes. If {name} says which episode a row belongs to, pass episodes={name!r}."
    ]


def test_an_unknown_or_blank_id_is_refused():
    with pytest.raises(ValueError, match=r"episodes: there is no column 'game'\..*The columns are: x, action, lap"):
        load_quietly(log(lap=1), episodes="game")
    with pytest.raises(ValueError, match='row 3, column "lap": the cell is empty'):
        load_quietly(log(lap=np.where(np.arange(30) == 3, np.nan, 1)), episodes="lap")


def recordings(lengths, **more):
    steps = sum(lengths)
    return {"obs": np.linspace(0, 1, steps), "action": np.full(steps, 0.5), "episode_lengths": lengths, **more}


def test_a_timer_cuts_recordings_short_though_their_lengths_differ_by_a_frame():
    lengths, reward = [300, 299, 300, 120], np.ones(1019)
    assert load_quietly(recordings(lengths, reward=reward, fps=30)).terminated.sum() == 1
    assert load_quietly(recordings(lengths[:3])).terminated.sum() == 0
    assert load_quietly(recordings(lengths, reward=reward)).terminated.sum() == 2  # an env counts its steps exactly


def test_time_limits_are_mentioned_only_if_there_are_rewards():
    assert "time limit" not in " ".join(load_quietly(recordings([60, 60])).notices)
    assert "time limit" in " ".join(load_quietly(recordings([60, 60], reward=np.ones(120))).notices)


def test_a_unix_time_is_not_suggested_as_the_episodes_id(tmp_path):
    table = log(logged=1.7e9 + np.repeat([0, 1000, 2000], 10) + np.arange(30) / 20, take=np.repeat([1, 2, 3], 10))
    table.to_csv(tmp_path / "log.csv", index=False)
    assert "pass episodes='take'." in (notices := " ".join(load_quietly(tmp_path / "log.csv").notices))
    assert "could also be" not in notices


def test_a_stamp_is_a_clock_and_a_task_column_is_pointed_out():
    data = load_quietly(log(stamp_s=np.arange(30) / 20, task=["wave"] * 30))
    assert (data.observation_names, data.fps) == (("x",), 20)
    assert "pass tasks='task'" in " ".join(data.notices)
