import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import workbench as wb

CALIBRATION = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "calibration.py")
NAN = float("nan")
NOISE = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])


def runs(metric="score", **settings):
    return pd.DataFrame([{"setting": name, metric: score} for name, scores in settings.items() for score in scores])


def verdicts(frame, metric="score", **options):
    return wb.compare(frame, metric, "setting", **options).set_index("setting")["verdict"].to_dict()


def simulate(scores):
    table, setting, _ = np.indices(scores.shape).reshape(3, -1)
    frame = pd.DataFrame({"table": table, "setting": setting, "score": scores.ravel()})
    return wb.compare(frame, "score", "setting", within="table")


def test_a_row_a_setting_best_first_with_students_interval():
    table = wb.compare(runs(a=NOISE, b=NOISE + 10), "score", "setting")
    assert list(table) == ["setting", "n", "failed", "mean", "low", "high", "verdict"]
    assert table[["setting", "n", "failed", "verdict"]].to_numpy().tolist() == [
        ["b", 5, 0, "best"],
        ["a", 5, 0, "worse"],
    ]
    assert table.loc[0, ["low", "high"]].tolist() == pytest.approx(
        stats.ttest_1samp(NOISE + 10, 0).confidence_interval()
    )


def test_two_settings_get_scipys_welch_test_where_their_spreads_are_alike():
    for gap in np.linspace(0, 5, 30):
        is_significant = stats.ttest_ind(NOISE + gap, NOISE, equal_var=False).pvalue < 0.05
        assert verdicts(runs(a=NOISE + gap, b=NOISE))["b"] == ("worse" if is_significant else "tied")


def test_intervals_cover_the_true_mean():
    table = simulate(np.random.default_rng(0).normal(size=(500, 9, 5)) * np.geomspace(1, 10, 9)[:, None])
    assert 0.94 < ((table["low"] < 0) & (table["high"] > 0)).mean() < 0.96


@pytest.mark.parametrize(("settings", "seeds"), [(2, 3), (3, 3), (9, 3), (30, 5)])
@pytest.mark.parametrize("kind", ["spreads from 1 to 10", "0 or 500, evenly", "N(1000, 100) or N(3000, 100)"])
def test_equal_settings_are_rarely_told_apart(kind, settings, seeds):
    scores = CALIBRATION["KINDS"][kind](np.random.default_rng(0), (2400 // settings, settings, seeds))
    assert CALIBRATION["false_tables"](scores) <= 0.06


def test_seeds_that_agree_by_chance_are_not_believed_where_others_disagree():
    assert set(verdicts(runs(a=[500] * 3, b=[0] * 3, c=[0, 500, 500])).values()) == {"tied"}
    far_behind = {f"far{i}": -9000 + NOISE[:3] for i in range(20)}
    assert verdicts(runs(a=[500, 501, 502], b=[0, 1, 2], c=[0, 500, 500], **far_behind))["b"] == "tied"


def test_a_setting_that_blows_up_hides_no_gap_among_the_others():
    frame = runs("loss", good=10 + NOISE, poor=30 + NOISE, wild=[50, 1e3, 1e4, 1e6, 1e9])
    assert verdicts(frame, "loss")["poor"] == "worse"


def test_settings_shown_to_be_worse_no_longer_count_against_the_leaders():
    far_behind = {f"far{i}": NOISE - 100 for i in range(20)}
    assert verdicts(runs(a=NOISE + 3, b=NOISE, **far_behind))["a"] == "best"


@pytest.mark.filterwarnings("ignore:One seed")
def test_a_lower_mean_with_no_wider_an_interval_than_a_worse_one_is_worse():
    rng, found = np.random.default_rng(0), 0
    for _ in range(60):
        scores = {f"s{i}": rng.normal(rng.uniform(0, 20), rng.lognormal(), rng.integers(2, 9)) for i in range(8)}
        table = wb.compare(runs(**scores), "score", "setting").eval("width = high - low")
        for worse in table.query("verdict == 'worse'").itertuples():
            below = table[(table["mean"] < worse.mean) & (table["width"] <= worse.width)]
            assert (below["verdict"] == "worse").all()
            found += len(below)
    assert found > 100


def test_an_interval_stays_within_its_metrics_bounds():
    def interval(metric, scores):
        return wb.compare(runs(metric, a=scores), metric, "setting").loc[0, ["low", "high"]].tolist()

    assert interval("success_rate", [0.4, 0.7, 1.0]) == [0, 1]
    assert interval("val_error", [0.1, 0.1, 4.0]) == [0, pytest.approx(6.993, abs=1e-3)]
    assert interval("accuracy", [40, 70, 100]) == pytest.approx([-4.52, 144.52], abs=0.01)  # in percent


def test_a_setting_with_no_score_yet_has_no_verdict():
    frame = runs(a=NOISE + 20, b=NOISE, c=[NAN]).assign(status=["done"] * 10 + ["running"])
    assert verdicts(frame) == {"a": "best", "b": "worse", "c": None}


def test_a_setting_four_deviations_behind_is_found():
    table = simulate(np.random.default_rng(0).normal(size=(1000, 9, 5)) - 4 * (np.arange(9) == 0)[:, None])
    assert (table.loc[table["setting"] == 0, "verdict"] == "worse").mean() > 0.9


def test_two_leaders_are_tied_though_a_third_is_worse():
    assert verdicts(runs(a=NOISE + 20, b=NOISE + 21, c=NOISE)) == {"a": "tied", "b": "tied", "c": "worse"}


@pytest.mark.parametrize(
    ("metric", "higher", "winner"),
    [("val_loss", None, "low"), ("val_error", None, "low"), ("seconds", None, "low"), ("accuracy", None, "high"),
     ("loss", True, "high"), ("regret", False, "low")],
)  # fmt: skip
def test_direction_comes_from_the_name_unless_given(metric, higher, winner):
    table = wb.compare(runs(metric, low=NOISE, high=NOISE + 20), metric, "setting", higher_is_better=higher)
    assert table.loc[0, ["setting", "verdict"]].tolist() == [winner, "best"]
    assert (table["low"] < table["high"]).all()


def test_one_seed_or_two_is_tied_and_asks_for_more():
    with pytest.warns(UserWarning, match="More seeds"):
        assert set(verdicts(runs(a=[500.0], b=[9.0], c=[NAN])).values()) == {"tied"}
    with pytest.warns(UserWarning, match="More seeds"):
        assert set(verdicts(runs(a=[500, 500], b=[9, 9])).values()) == {"tied"}


@pytest.mark.filterwarnings("error")
def test_identical_scores_and_a_lone_setting_are_tied():
    assert set(verdicts(runs(a=[500] * 5, b=[500] * 5)).values()) == {"tied"}
    assert set(verdicts(runs(a=[0.1] * 3, b=[0.1] * 7)).values()) == {"tied"}
    assert verdicts(runs(a=NOISE)) == {"a": "tied"}
    assert verdicts(runs(a=[500] * 5, b=[9] * 5)) == {"a": "best", "b": "worse"}


def test_failures_are_counted_and_running_runs_are_not():
    frame = runs(a=[1, 3, 99, 99, NAN, np.inf, 99])
    frame["status"] = ["done", "done", "failed", "diverged", "done", "done", "running"]
    assert wb.compare(frame, "score", "setting").loc[0, ["n", "failed", "mean"]].tolist() == [2, 4, 2]


def test_no_setting_wins_on_its_survivors():
    assert verdicts(runs(a=[500, 501, NAN, NAN, NAN], b=NOISE)) == {"a": "tied", "b": "tied"}
    assert verdicts(runs(a=[500] * 19 + [NAN], b=NOISE)) == {"a": "tied", "b": "worse"}
    assert verdicts(runs(a=[NAN] * 5, b=NOISE)) == {"b": "best", "a": "worse"}
    assert verdicts(runs(a=[NAN] * 5, b=[NAN] * 5)) == {"a": "tied", "b": "tied"}


def test_groups_are_judged_apart():
    frame = pd.concat([runs(a=NOISE, b=NOISE + 20).assign(env="x"), runs(a=NOISE - 80, b=NOISE - 99).assign(env="y")])
    table = wb.compare(frame, "score", "setting", within="env")
    assert table.loc[table["verdict"] == "best", ["env", "setting"]].to_numpy().tolist() == [["x", "b"], ["y", "a"]]


@pytest.mark.filterwarnings("ignore:One seed")
def test_nulls_and_lists_are_settings_too():
    frame = pd.DataFrame({"hidden": [[8], [8], [8, 8], [8, 8], None, None], "score": [5, 6, 3, 4, 1, 2]})
    assert wb.compare(frame, "score", "hidden")["mean"].tolist() == [5.5, 3.5, 1.5]


@pytest.mark.parametrize(
    ("frame", "metric", "by", "message"),
    [
        (runs(a=NOISE), "reward", "setting", "metrics are: score"),
        (runs(a=NOISE), "setting", "setting", "no numeric column"),
        (runs(a=NOISE), "score", "lr", "no column 'lr'"),
        (runs(a=NOISE).assign(n=1), "score", "n", "Rename"),
        (runs(a=NOISE)[:0], "score", "setting", "no rows"),
    ],
)
def test_mistakes_are_named(frame, metric, by, message):
    with pytest.raises(ValueError, match=message):
        wb.compare(frame, metric, by)


@pytest.mark.parametrize("n", [1, 3, 4, 5, 8, 11])
def test_interquartile_mean_is_scipys_trimmed_mean(n):
    scores = np.random.default_rng(n).integers(0, 6, n)
    table = wb.interquartile_mean(runs(a=[*scores, NAN]), "score", "setting")
    assert table.loc[0, ["n", "failed", "iqm"]].tolist() == pytest.approx([n, 1, stats.trim_mean(scores, 0.25)])


def test_probability_of_improvement_halves_draws_and_failures_lose():
    table = wb.probability_of_improvement(runs(a=[2, 3], b=[1, 2], c=[9, NAN]), "score", "setting")
    assert table.loc["setting=a"].tolist() == [0.5, 3.5 / 4, 2 / 4]
    assert np.allclose(table + table.T, 1)
    assert wb.probability_of_improvement(runs("loss", a=[1], b=[2]), "loss", "setting").iloc[0, 1] == 1


def test_variance_is_shared_among_keys_their_interaction_and_the_seed():
    a, b, seed = 2.0 * np.indices((2, 2, 2)).reshape(3, -1) - 1
    frame = pd.DataFrame({"a": a, "b": b, "score": 4 * a + 2 * b + a * b + 3 * seed})
    shares = wb.variance_explained(frame, "score", ["a", "b"]).set_index("source")["share"]
    assert shares.to_dict() == pytest.approx({"a": 16 / 30, "b": 4 / 30, "interactions": 1 / 30, "seed": 9 / 30})
    assert wb.variance_explained(frame[1:], "score", ["a", "b"])["share"].sum() == pytest.approx(1)
    assert np.isnan(wb.variance_explained(frame[::2], "score", ["a", "b"])["share"].iloc[-1])
    assert wb.variance_explained(frame.assign(score=0.1), "score", "a")["share"].isna().all()
