"""`wb.tune` beside the defaults and a random search of the same time, or against its targets. See docs/tuning.md.

Each method's choice is scored on fresh episodes in the env, also where the method never saw the env.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
from estimate_tasks import TASKS, public

import workbench as wb

HOPPER = replace(TASKS["hopper"], load=public("cs285/expert_data_Hopper-v4.pkl", "Hopper-v4", allow_pickle=True))
# Each task, whether the methods get its env, and their minutes.
COMPARISON = {
    "Push-T": (TASKS["pusht"], True, 1),
    "Hopper, two episodes": (HOPPER, True, 1),
    "CartPole, mixed": (TASKS["cartpole_mixed"], True, 1),
    "Pendulum, random": (TASKS["pendulum_random"], False, 1),
    "HalfCheetah, two episodes": (TASKS["half_cheetah"], False, 1),
    "MountainCar, a noisy script": (TASKS["mountain_car"], False, 1),
}
TARGETS = {
    "Push-T": (TASKS["pusht"], True, 10),
    "Push-T, no env": (TASKS["pusht"], False, 10),
    "Pendulum, random": (TASKS["pendulum_random"], False, 3),
    "Hopper, two episodes": (HOPPER, True, 2),
}


def random_keys(data, generator):
    def pick(*values):
        return values[generator.integers(len(values))]

    is_continuous = data.action_kind == "continuous"
    keys = {"optimizer.lr": float(10 ** generator.uniform(-4, -2)), "batch_size": pick(64, 128, 256)}
    keys |= {"model.hidden": pick([64, 64], [128, 128], [256, 256]), "model.activation": pick("tanh", "relu")}
    keys |= {"steps_per_epoch": 500, "epochs": pick(2, 6, 20), "optimizer.schedule": pick("constant", "cosine")}
    if data.rewards is not None and pick(True, False):
        return keys | {"algo": pick("iql", "td3bc" if is_continuous else "cql"), "epochs": pick(2, 6)}
    keys |= {"model.chunk": pick(1, 4, 8), "model.history": pick(1, 2)}
    return keys | ({"model.head": pick("deterministic", "gmm", "flow")} if is_continuous else {})


def random_search(data, minutes, **keys):
    """Four settings at a time, on all cores. The last four may overrun the time."""
    generator, deadline = np.random.default_rng(0), time.monotonic() + 60 * minutes
    while time.monotonic() < deadline:
        methods = {f"random {generator.integers(10**9)}": random_keys(data, generator) for _ in range(4)}
        with suppress(RuntimeError):  # all four diverged
            wb.sweep(dataset=data, method=methods, **keys)
    return wb.load_results(keys["output_dir"])


METHODS = {
    "defaults": lambda data, minutes, **keys: wb.sweep(dataset=data, **keys),
    "random search": random_search,
    "wb.tune": lambda data, minutes, **keys: wb.tune(data, minutes=minutes, **keys),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="by default, all")
    parser.add_argument("--targets", action="store_true")
    args = parser.parse_args()
    tasks = TARGETS if args.targets else COMPARISON
    for name in args.tasks or tasks:
        task, has_env, minutes = tasks[name]
        whole = task.load()
        data = whole if has_env else replace(whole, env=None)
        for method in ["wb.tune"] if args.targets else METHODS:
            # Push-T's return punishes success. The baselines are told so, and tuning has to find it out.
            keys = {"objective": task.metric} if has_env and method != "wb.tune" else {}
            with tempfile.TemporaryDirectory() as folder:
                start = time.monotonic()
                results = METHODS[method](data, minutes, output_dir=folder, **keys)
                seconds, best = time.monotonic() - start, results.best()
                episodes = best.policy().evaluate(100 if args.targets else 30, env=whole.env_source)
                score = episodes[task.metric.removesuffix("_mean")]
                print(f"| {name} | {method} | {score.mean():.4g} ± {score.sem():.2g} | {seconds:.0f} s", end=" | ")
                print(f"{len(results)} runs | {best.setting} |", flush=True)
