"""How often `wb.compare` is right, by seeded simulation: `python tests/benchmarks/calibration.py [tables]`."""

import sys

import numpy as np
import pandas as pd

import workbench as wb


def simulate(scores: np.ndarray) -> pd.DataFrame:
    """Judge scores of shape [tables, settings, seeds], each table apart."""
    table, setting, _ = np.indices(scores.shape).reshape(3, -1)
    runs = pd.DataFrame({"table": table, "setting": setting, "score": scores.ravel()})
    return wb.compare(runs, "score", by="setting", within="table")


def main(tables: int = 20_000) -> None:
    rng = np.random.default_rng(0)

    def normal(settings: int = 9, seeds: int = 5) -> np.ndarray:
        return rng.normal(size=(tables, settings, seeds))

    equal = {  # every setting's true mean is 0
        "9 settings, 5 seeds, normal": normal(),
        "  spreads from 1 to 10": normal() * np.geomspace(1, 10, 9)[:, None],
        "  four spreads of 1, five of 10": normal() * np.repeat([1, 10], [4, 5])[:, None],
        "  one spread of 10, eight of 1": normal() * np.repeat([10, 1], [1, 8])[:, None],
        "  a shared seed effect": (normal() + normal(settings=1)) / np.sqrt(2),
        "  skewed (exponential)": 1 - rng.exponential(size=(tables, 9, 5)),
        "  half the runs at a ceiling": np.minimum(normal(), 0) + 1 / np.sqrt(2 * np.pi),
        "2 settings, 5 seeds": normal(settings=2),
        "30 settings, 5 seeds": normal(settings=30),
        **{f"9 settings, {seeds} seeds": normal(seeds=seeds) for seeds in (2, 3, 10)},
        "9 settings, 3 seeds, spreads 1 to 10": normal(seeds=3) * np.geomspace(1, 10, 9)[:, None],
    }
    print(f"{tables:,} tables a line\n{'equal settings':40}{'coverage':>10}{'false tables':>14}")
    for name, scores in equal.items():
        rows = simulate(scores)
        covered = ((rows["low"] <= 0) & (rows["high"] >= 0)).mean()
        false = (rows["verdict"] != "tied").groupby(rows["table"]).any().mean()
        print(f"{name:40}{covered:10.1%}{false:14.1%}")

    gaps = (1, 2, 3, 4)
    print(f"\ncalled worse, when this many standard deviations behind eight others\n{'':10}", *(f"{g:7}" for g in gaps))
    for seeds in (3, 5, 10):
        behind = [simulate(normal(seeds=seeds) - gap * (np.arange(9) == 0)[:, None]) for gap in gaps]
        rates = [(rows.loc[rows["setting"] == 0, "verdict"] == "worse").mean() for rows in behind]
        print(f"{seeds:4} seeds", *(f"{rate:7.1%}" for rate in rates))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
