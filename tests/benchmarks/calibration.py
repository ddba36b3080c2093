"""How often verdicts and races are right, by seeded simulation: `python tests/benchmarks/calibration.py [tables]`."""

import sys
import warnings

import numpy as np
import pandas as pd

import workbench as wb

SETTINGS, SEEDS = (2, 3, 9, 30), (2, 3, 5, 10)
GAPS = (0, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30)

# Each draws scores of the shape [tables, settings, seeds], in which every setting has the same true mean.
KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "spreads from 1 to 10": lambda rng, shape: rng.normal(size=shape) * np.geomspace(1, 10, shape[1])[:, None],
    "one spread of 10, the rest 1": lambda rng, shape: rng.normal(0, [[10]] + [[1]] * (shape[1] - 1), shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "lognormal, as an error": lambda rng, shape: -rng.lognormal(size=shape),
    "half at a ceiling": lambda rng, shape: np.minimum(rng.normal(size=shape), 0),
    "0 or 500, evenly": lambda rng, shape: 500.0 * (rng.random(shape) < 0.5),
    "0 or 500, one to four": lambda rng, shape: 500.0 * (rng.random(shape) < 0.8),
    "N(1000, 100) or N(3000, 100)": lambda rng, shape: rng.normal(rng.choice([1000, 3000], shape), 100),
    "success in 10 episodes, at 0.5": lambda rng, shape: rng.binomial(10, 0.5, shape) / 10,
    "success in 10 episodes, at 0.9": lambda rng, shape: rng.binomial(10, 0.9, shape) / 10,
    "0, 1 or 2": lambda rng, shape: rng.integers(3, size=shape).astype(float),
}


def verdicts(scores: np.ndarray) -> np.ndarray:
    """Judge each table apart. [tables, settings, seeds] -> [tables, settings]."""
    table, setting, _ = np.indices(scores.shape).reshape(3, -1)
    runs = pd.DataFrame({"table": table, "setting": setting, "score": scores.ravel()})
    rows = wb.compare(runs, "score", by="setting", within="table")
    return rows.pivot(index="table", columns="setting", values="verdict").to_numpy()


def false_tables(scores: np.ndarray) -> float:
    return (verdicts(scores) != "tied").any(axis=1).mean()


def race(scores: np.ndarray) -> pd.DataFrame:
    """Race settings whose scores, [settings, seeds], are drawn beforehand."""
    return wb.race(lambda setting, seed: scores[setting, seed], range(len(scores)), max_seeds=scores.shape[1])


def main(tables: int = 2000) -> None:
    rng = np.random.default_rng(0)
    print(f"False tables, in % of {tables:,}, with {SEEDS} seeds\n| scores |", *(f"{k} settings |" for k in SETTINGS))
    for name, draw in KINDS.items():
        cells = [[100 * false_tables(draw(rng, (tables, k, n))) for n in SEEDS] for k in SETTINGS]
        print(f"| {name} |", *(", ".join(f"{rate:.1f}" for rate in cell) + " |" for cell in cells), flush=True)

    print("\nCalled worse, when 1, 2, 3 and 4 deviations behind eight others")
    for n in SEEDS[1:]:
        tried = [rng.normal(size=(tables, 9, n)) - gap * (np.arange(9) == 0)[:, None] for gap in (1, 2, 3, 4)]
        print(f"| {n} seeds |", *(f"{(verdicts(scores)[:, 0] == 'worse').mean():.0%} |" for scores in tried))

    print("\nCalled best, when 1, 2, 3 and 4 deviations ahead of eight others")
    for n in SEEDS[1:]:
        tried = [rng.normal(size=(tables, 9, n)) + gap * (np.arange(9) == 0)[:, None] for gap in (1, 2, 3, 4)]
        print(f"| {n} seeds |", *(f"{(verdicts(scores)[:, 0] == 'best').mean():.0%} |" for scores in tried))

    print("\nFalse verdicts among three equal leaders, with six settings far behind, at the worst number of seeds")
    for name, draw in KINDS.items():
        tried = [np.hstack([draw(rng, (tables, 3, n)), rng.normal(-1e4, 1, (tables, 6, n))]) for n in SEEDS[1:]]
        print(f"| {name} | {max((verdicts(scores)[:, :3] != 'tied').any(axis=1).mean() for scores in tried):.1%} |")

    print(f"\nFalse tables after races of equal settings to 20 seeds, of {tables:,}, for 2 and 9 settings")
    for name, draw in KINDS.items():
        false = [[(race(scores)["verdict"] != "tied").any() for scores in draw(rng, (tables, k, 20))] for k in (2, 9)]
        print(f"| {name} |", *(f"{np.mean(each):.1%} |" for each in false), flush=True)

    ends = [race(scores) for scores in rng.normal(size=(tables, len(GAPS), 20)) - np.array(GAPS)[:, None]]
    named = np.mean([end.loc[0, ["setting", "verdict"]].tolist() == [0, "best"] for end in ends])
    runs = np.mean([end["n"].sum() for end in ends])
    print(f"\nSettings {GAPS} deviations behind: the best is named in {named:.1%} of races, from {runs:.1f} runs")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "One seed or two")
    main(*map(int, sys.argv[1:]))
