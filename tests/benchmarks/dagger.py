"""DAgger beside cloning, from the first 100 steps of the Hopper file. See docs/algorithms/dagger.md."""

import tempfile
from pathlib import Path

import numpy as np

import workbench as wb

CS285 = Path(__file__).resolve().parents[3] / "shared" / "data" / "cs285"
WEIGHTS = dict(np.load(CS285 / "expert_weights_Hopper-v4.npz"))


def expert(observation):
    values = (observation - WEIGHTS["mean"]) / WEIGHTS["std"]
    for layer in range(2):
        values = np.tanh(values @ WEIGHTS[f"w{layer}"] + WEIGHTS[f"b{layer}"])
    return values @ WEIGHTS["w2"] + WEIGHTS["b2"]


if __name__ == "__main__":
    whole = wb.load_dataset(CS285 / "expert_data_Hopper-v4.pkl", env="Hopper-v4", allow_pickle=True)
    first = wb.Episodes.from_arrays(whole.observations[:100], whole.actions[:100], env="Hopper-v4")
    with tempfile.TemporaryDirectory() as folder:
        keys = {"algo.expert": expert, "steps_per_epoch": 500, "epochs": 10, "val_fraction": 0, "output_dir": folder}
        results = wb.sweep(dataset=first, algo=["bc", "dagger"], seed=range(5), **keys)
    print(results.runs[["algo", "seed", "return_mean", "labels"]].to_string(index=False))
    print(results.conclusion())
