"""Rules for the MLP's initial weights, alone and together: `python tests/benchmarks/initial_weights.py [TASK ...]`.

The rules change orthogonal weights with the activation's usual gain, and a last layer with a gain of 0.01.
"""

import math
import sys
import tempfile
from itertools import combinations, pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np

import workbench as wb
from workbench.models.networks import mlp
from workbench.models.randomness import derive

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
CARTPOLE, PENDULUM = (SHARED / f"stable-baselines/expert_{name}.npz" for name in ("cartpole", "pendulum"))
RULES = (
    "pairs",  # the last hidden units come in identical pairs whose outputs nearly cancel, at full gain
    "spread",  # the gains of a first tanh layer range over a factor of 100
    "widening",  # each unit of a layer that widens has the variance of an input
)


def with_rules(rules):
    def initial_weights(config, inputs, outputs, seed, *_):
        generator, matrices = np.random.default_rng(derive(seed)), []
        for depth, (before, after) in enumerate(pairwise([inputs, *config.hidden])):
            units = after // 2 if "pairs" in rules and depth == len(config.hidden) - 1 else after
            gain = mlp.GAINS[config.activation]
            if "spread" in rules and depth == 0 and config.activation == "tanh":
                gain = gain * mlp.spread_gains(units)
            gain *= max(1, math.sqrt(units / before)) if "widening" in rules else 1
            matrices.append(np.tile(gain * mlp.orthogonal(generator, before, units, 1), (after // units, 1)))
        if "pairs" in rules:
            half = mlp.orthogonal(generator, config.hidden[-1] // 2, outputs, outputs**-0.25)
            return named([*matrices, np.hstack([half, -0.9 * half])])
        return named([*matrices, mlp.orthogonal(generator, config.hidden[-1], outputs, 0.01)])

    return initial_weights


def torchs_default(config, inputs, outputs, seed, *_):
    generator, sizes = np.random.default_rng(derive(seed)), list(pairwise([inputs, *config.hidden, outputs]))
    layers = [generator.uniform(-1, 1, (after, before + 1)) / math.sqrt(before) for before, after in sizes]
    return named([layer[:, 1:] for layer in layers], [layer[:, 0] for layer in layers])


def named(matrices, biases=None):
    biases = biases or [np.zeros(len(matrix)) for matrix in matrices]
    layers = enumerate(zip(matrices, biases, strict=True))
    pairs = {
        f"{2 * depth}.{name}": array
        for depth, layer in layers
        for name, array in zip(("weight", "bias"), layer, strict=True)
    }
    return {name: np.ascontiguousarray(array, np.float32) for name, array in pairs.items()}


def load(path, **options):
    return wb.load_dataset(path, **options, quiet=True)


def some_steps(data, held_out):
    """Most of the steps are held out, so that the errors are measured well."""
    rows = np.random.default_rng(0).choice(len(data), 2000, replace=False)
    return SMALL | {"dataset": wb.Demonstrations(data.observations[rows], data.actions[rows]), "val_fraction": held_out}


def linear():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(2000, 6))
    return SMALL | {"dataset": wb.Demonstrations(points, points @ generator.normal(size=(6, 2))), "val_fraction": 0.9}


def arm():
    """Three joints move to a goal that differs in each of 50 episodes. An action is a target near the joints."""
    joints, goals = np.random.default_rng(0).uniform(-1, 1, (2, 50, 3))
    observations, actions = [], []
    for _ in range(90):
        observations.append(np.hstack([joints, goals]))
        actions.append(joints + 0.15 * np.tanh(3 * (goals - joints)))
        joints = joints + 0.3 * (actions[-1] - joints)
    arrays = (np.stack(each, axis=1).reshape(50 * 90, -1) for each in (observations, actions))
    return {"dataset": wb.Episodes.from_arrays(*arrays, episode_ids=np.arange(50).repeat(90)), "seed": range(10)}


SMALL = {"batch_size": 32, "epochs": 20, "seed": range(20)}
FEW = {"seed": range(20), "dataset.max_episodes": 2}
# Each task's metric, and its keys.
TASKS = {
    "100 CartPole pairs": (
        "return_mean",
        lambda: SMALL | {"dataset": load(SHARED / "csv/gym_cartpole_data.txt", actions=[4], env="CartPole-v1")},
    ),
    "100 CartPole steps": ("val_error", lambda: some_steps(load(CARTPOLE), 0.95)),
    "300 Pendulum steps": ("val_error", lambda: some_steps(load(PENDULUM), 0.85)),
    "300 Hopper steps": (
        "val_error",
        lambda: some_steps(load(SHARED / "cs285/expert_data_Hopper-v4.pkl", allow_pickle=True), 0.85),
    ),
    "200 linear points": ("val_error", linear),
    "A simulated arm": ("val_error", arm),
    "2 CartPole episodes": ("return_mean", lambda: FEW | {"dataset": load(CARTPOLE, env="CartPole-v1")}),
    "2 Pendulum episodes": ("val_error", lambda: FEW | {"dataset": load(PENDULUM)}),
    "All of Pendulum": ("val_error", lambda: {"dataset": load(PENDULUM), "seed": range(10)}),
    "Built-in pendulum": ("return_mean", lambda: {"dataset": "pendulum", "seed": range(20)}),
    "Built-in slalom": ("return_mean", lambda: {"dataset": "slalom", "seed": range(20)}),
    "Push-T": (
        "max_reward_mean",
        lambda: {
            "dataset": load(
                SHARED / "pusht/pusht_cchi_v7_replay.zarr", observations=["state"], env="gym_pusht:gym_pusht/PushT-v0"
            ),
            "model": {
                "hidden": [256, 256, 256],
                "activation": "relu",
                "head": "flow",
                "history": 2,
                "chunk": 8,
                "execute": 4,
            },
            "optimizer": {"lr": 2e-3, "schedule": "cosine", "warmup": 0.01},
            "eval": {"episodes": 40},
            **{"batch_size": 128, "epochs": 50, "seed": range(4)},
        },
    ),
}


if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        metric, make_keys = TASKS[task]
        keys = make_keys()
        rules = [rule for rule in RULES if rule != "spread" or "model" not in keys]  # a ReLU has no spread
        subsets = [subset for size in range(len(rules) + 1) for subset in combinations(rules, size)]
        starts = {" + ".join(subset) or "no rule": with_rules(subset) for subset in subsets}
        for name, start in (starts | {"torch's default": torchs_default}).items():
            with tempfile.TemporaryDirectory() as folder, patch.object(mlp.Config, "initial_weights", start):
                runs = wb.sweep("eval.estimate=false", **keys, output_dir=folder, workers=1).runs
            print(f"| {task} | {metric} | {name} | {runs[metric].mean():.4g} ± {runs[metric].sem():.2g} |", flush=True)
