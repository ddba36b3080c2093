"""IQL and TD3+BC beside d3rlpy's, on the same files: returns, and the time of an update. See docs/algorithms/."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import peers

import workbench as wb

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
FILES = {"random": "agilerl/pendulum_random_v1.1.0.h5", "expert": "stable-baselines/expert_pendulum.npz"}
EPISODES = 20


def measure(python, algo, name, width, seeds, updates, threads):
    data = wb.load_dataset(SHARED / FILES[name], env="Pendulum-v1")
    with tempfile.TemporaryDirectory() as folder:
        keys = {"model.hidden": [width, width], "eval.episodes": EPISODES, "val_fraction": 0, "output_dir": folder}
        # Stacked seeds share one process. Wide ones go one by one, as d3rlpy's do, each with every core.
        sweeps = [{"seed": range(seeds), "workers": 1}] if width <= 64 else [{"seed": seed} for seed in range(seeds)]
        ours = [
            wb.sweep(dataset=data, algo=algo, epochs=1, steps_per_epoch=updates, **keys, **each).runs for each in sweeps
        ]
        settings = {"algo": algo, "width": width, "seeds": seeds, "updates": updates, "threads": threads}
        theirs = peers.ask(python, "d3rlpy_offline", data, Path(folder), episodes=EPISODES, **settings)
    ours = {
        "seconds": sum(runs.seconds.sum() for runs in ours),
        "returns": np.concatenate([r.return_mean for r in ours]),
    }
    print(f"== {algo} on {name} data, {width} wide, {seeds} seeds of {updates} updates")
    for label, result in (("workbench", ours), ("d3rlpy", theirs)):
        update = 1000 * result["seconds"] / seeds / updates
        print(f"== {label:10} {update:6.2f} ms an update; returns {np.round(result['returns']).tolist()}")
    print(f"== {theirs['seconds'] / ours['seconds']:.2f} times as fast", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("d3rlpy", metavar="PYTHON", help="an interpreter that has d3rlpy")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=5000)
    parser.add_argument("--narrow-updates", type=int, default=200, help="for five stacked seeds, 64 wide")
    parser.add_argument("--peer-threads", type=int, default=2)
    args = parser.parse_args()
    for algo, name, share in (("iql", "random", 1), ("td3bc", "expert", 1), ("td3bc", "random", 0.4)):
        measure(args.d3rlpy, algo, name, 256, args.seeds, int(share * args.updates), args.peer_threads)
    for algo in ("iql", "td3bc"):
        measure(args.d3rlpy, algo, "expert", 64, 5, args.narrow_updates, 1)
