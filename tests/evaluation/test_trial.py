import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import workbench as wb
from workbench.evaluation.trials.elimination import Elimination
from workbench.evaluation.trials.intervals import confidence_interval
from workbench.store import trials

BENCHMARK = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "trials.py"))
RATES = {"good": 0.9, "fair": 0.6, "poor": 0.0}


def play(trial, turns=10_000, seed=0):
    """Each candidate is its own success rate. Returns the turns."""
    generator, played = np.random.default_rng(seed), []
    while not trial.finished and len(played) < turns:
        played.append(turn := trial.next())
        trial.record(generator.random() < turn.policy)
    return played


def test_seven_straight_wins_decide_and_six_dont():
    """0.05 * 1.15 ** 7 + 0.65 * 1.55 ** 7 + 0.3 * 1.9 ** 7 is 40.9, and the threshold for two candidates is 40."""
    state = Elimination.start(2)
    for _ in range(6):
        state = state.after(np.array([1.0, 0.0]))
    assert state.remaining.tolist() == [True, True]
    assert state.after(np.array([1.0, 0.0])).remaining.tolist() == [True, False]
    assert state.after(np.array([0.9, 0.0])).remaining.tolist() == [True, True]


@pytest.mark.parametrize("kind", BENCHMARK["EQUAL"])
def test_equal_candidates_seldom_get_a_verdict_and_intervals_seldom_miss(kind):
    assert BENCHMARK["false_verdicts"](kind, 2, 1500) < 0.05
    assert BENCHMARK["false_verdicts"](kind, 4, 600) < 0.05
    assert BENCHMARK["missed_means"](kind, 400) < 0.05


def test_real_gaps_are_found_at_least_as_fast_as_by_likelihood_ratios():
    medium, large = (BENCHMARK["power"](rates, 3000) for rates in [(0.8, 0.5), (0.9, 0.4)])
    assert medium["won"] > max(0.95, medium["baseline won"])
    assert medium["rounds"] < 42
    assert large["rounds"] < 17


def test_intervals_have_width_at_the_bounds_and_narrow_for_steady_scores():
    low, high = confidence_interval(np.ones(20))
    assert (0.7 < low < 0.025 ** (1 / 20), high) == (True, 1)  # wider than the exact interval of a single look
    assert confidence_interval(np.zeros(20)) == pytest.approx((0, 1 - low))
    assert np.ptp(confidence_interval(np.full(60, 0.5))) < 0.55 * np.ptp(confidence_interval(np.arange(60) % 2))


def test_each_round_plays_the_remaining_candidates_once_until_one_is_left():
    trial = wb.Trial(RATES, seed=0)
    turns = play(trial)
    rounds = [[turn.policy for turn in turns if turn.round == number] for number in range(1, turns[-1].round + 1)]
    assert all(len(set(each)) == len(each) for each in rounds)
    assert [len(each) for each in rounds] == sorted(map(len, rounds), reverse=True)
    assert (len(rounds[0]), sorted(rounds[-1])) == (3, [0.6, 0.9])
    assert len({tuple(each) for each in rounds if len(each) == 3}) > 3
    table = trial.compare()
    assert table[["candidate", "verdict"]].to_numpy().tolist() == [
        ["good", "best"],
        ["fair", "worse"],
        ["poor", "worse"],
    ]
    assert table["n"].sum() == len(turns)
    assert trial.best() is RATES["good"]
    assert trial.conclusion().startswith("good is best, with a success rate of")
    with pytest.raises(ValueError, match="finished: it is decided"):
        trial.next()


def test_a_candidate_that_was_dropped_while_times_were_good_doesnt_lead():
    trial = wb.Trial({"a": 1.0, "b": 1.0, "early": 0.5}, max_rounds=60, seed=0)
    while not trial.finished:
        trial.record(trial.next().policy * (trial.next().round < 16))
    table = trial.compare()
    assert (table["candidate"].iloc[-1], table["mean"].idxmax(), trial.best()) == ("early", 2, 1.0)
    assert "out of rounds while 2 candidates are tied" in trial.conclusion()


def test_labels_and_order_dont_follow_from_the_names():
    first = [wb.Trial({"A": 0, "K": 1, 7: 2}, seed=seed).next() for seed in range(60)]
    assert {turn.policy for turn in first} == {0, 1, 2}
    assert not any(name in turn.label for turn in first for name in "AK7")
    assert "policy" not in repr(first[0])
    smallest = set()
    for seed in range(20):
        trial = wb.Trial(RATES, seed=seed)
        smallest.add(min(play(trial, 3), key=lambda turn: turn.label).policy)
    assert len(smallest) == 3
    assert set(trial.outcomes()["label"]) == {""}
    many = wb.Trial(dict.fromkeys(range(100), 0.5), seed=0)
    assert len({turn.label for turn in play(many, 100)}) == 100


@pytest.mark.parametrize("outcome", [True, np.True_, 1, np.float32(1), np.array([1.0]), torch.tensor(True)])
def test_an_outcome_may_be_any_kind_of_number(outcome):
    trial = wb.Trial(RATES)
    trial.next()
    trial.record(outcome)
    assert trial.outcomes()["outcome"].tolist() == [1.0]


@pytest.mark.parametrize("outcome", [1.01, -0.1, np.nan, None, "False", "0.5", [1, 0], np.ones(2)])
def test_any_other_outcome_is_refused_and_the_turn_stays(outcome):
    trial = wb.Trial(RATES)
    turn = trial.next()
    with pytest.raises(ValueError, match="true or false, or a score from 0 to 1"):
        trial.record(outcome)
    assert trial.next() is turn


def test_a_cell_that_runs_twice_records_nothing_for_an_unplayed_turn():
    trial = wb.Trial(RATES)
    play(trial, 1)
    with pytest.raises(ValueError, match="No turn is waiting"):
        trial.record(True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": [1, 2]}, "dict from names"),
        ({"candidates": {"a": 1}}, "from 2 to 100"),
        ({"candidates": {1: 0, "1": 0}}, "differ as text"),
        ({"candidates": RATES, "max_rounds": 0}, "max_rounds must be"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        wb.Trial(**arguments)


def test_undo_takes_back_a_verdict_and_everything_before_it(tmp_path):
    trial = wb.Trial(RATES, tmp_path, seed=0)
    turns = play(trial)
    for turn in turns[:-4:-1]:
        trial.undo()
        assert (trial.finished, trial.next().label, trial.next().round) == (False, turn.label, turn.round)
    assert len(wb.Trial.load(tmp_path).outcomes()) == len(turns) - 3
    with pytest.raises(ValueError, match="no outcome to undo"):
        wb.Trial(RATES).undo()


def test_a_trial_resumes_with_the_same_turns_labels_and_limit(tmp_path):
    path = tmp_path / "new" / "trial.json"
    whole = [(turn.label, turn.policy) for turn in play(wb.Trial(RATES, max_rounds=4, seed=3))]
    wb.Trial(RATES, path, max_rounds=4, seed=3)
    backwards = dict(reversed(RATES.items()))
    resumed = [(turn.label, turn.policy) for _ in range(20) for turn in play(wb.Trial(backwards, path), 1)]
    assert (len(resumed), resumed) == (12, whole)
    assert not wb.Trial(RATES, path, max_rounds=100).finished
    assert wb.Trial.load(path).max_rounds == 100


def test_a_failed_write_leaves_the_file_and_the_turn_as_they_were(tmp_path, monkeypatch):
    trial = wb.Trial(RATES, tmp_path)
    play(trial, 4)
    turn = trial.next()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(trials.os, "fsync", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        trial.record(True)
    resumed = wb.Trial(RATES, tmp_path)
    assert (len(trial.outcomes()), len(resumed.outcomes()), resumed.next().label) == (4, 4, turn.label)


def test_two_processes_never_overwrite_each_others_outcomes(tmp_path):
    one, other = wb.Trial(RATES, tmp_path), wb.Trial(RATES, tmp_path)
    one.next()
    play(other, 1)
    assert not one.finished
    with pytest.raises(ValueError, match="Another process"):
        one.record(True)
    play(one, 1)
    with pytest.raises(ValueError, match="Another process"):
        other.undo()
    assert len(other.outcomes()) == 2


def test_other_candidates_are_refused(tmp_path, sweep):
    first, second = (run.policy() for run in sweep(seed=[0, 1]))
    wb.Trial({"a": first, "b": second}, tmp_path)
    assert wb.Trial({"a": first.fresh(), "b": second}, tmp_path).next().policy is not first
    with pytest.raises(ValueError, match="a had other weights"):
        wb.Trial({"a": second, "b": first}, tmp_path)
    with pytest.raises(ValueError, match="other candidates: a, b, and not a, c"):
        wb.Trial({"a": first, "c": second}, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plain: json.dumps(plain)[:-9], "is damaged"),
        (lambda plain: json.dumps(plain | {"outcomes": plain["outcomes"][1:]}), "outcome 1 is out of turn"),
        (lambda plain: json.dumps(plain | {"format": 2}), "later release"),
    ],
)
def test_a_file_that_cant_be_read_is_left_alone(tmp_path, change, message):
    play(trial := wb.Trial(RATES, tmp_path), 5)
    trial.path.write_text(text := change(json.loads(trial.path.read_text())))
    with pytest.raises(ValueError, match=message):
        wb.Trial(RATES, tmp_path)
    assert trial.path.read_text() == text


def test_the_forecast_agrees_with_trials_that_are_played():
    candidates = {"best": 0.9, "other": 0.4}
    trial = wb.Trial(candidates, max_rounds=15)
    expected = trial.forecast(gap=0.5, others=0.4).iloc[0]
    turns = np.array([len(play(wb.Trial(candidates, seed=seed), seed=seed)) for seed in range(200)])
    assert (turns <= expected["turns"]).mean() == pytest.approx(0.5, abs=0.1)
    assert expected["decided"] == pytest.approx((turns <= 30).mean(), abs=0.1)
    assert f"90% from 40% takes about {expected['rounds']:.0f} rounds" in trial.conclusion()
    with pytest.raises(ValueError, match="Expected a gap above 0"):
        trial.forecast(gap=30)


def test_best_says_when_it_is_only_the_leader_so_far(capsys):
    trial = wb.Trial({"old": 0, "new": 1}, seed=0)
    for _ in range(2):
        trial.record(trial.next().policy)
    assert trial.best() == 1
    assert "undecided after 2 turns, so new is only the leader so far" in capsys.readouterr().err
    while not trial.finished:
        trial.record(trial.next().policy)
    assert (trial.best(), capsys.readouterr().err) == (1, "")
