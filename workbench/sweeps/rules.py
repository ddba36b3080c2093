"""What a config may hold. Every run's is checked before any trains."""

import math
import re
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any

from workbench.runs.store import flatten
from workbench.sweeps.hydra.compose import Config

Rule = tuple[str, Callable[[Any], Any]]  # what the value must be, in words and as a test


def _whole(least: int) -> Rule:
    return f"a whole number, at least {least}", lambda value: type(value) is int and least <= value < 2**63


def _number(words: str, test: Callable[[float], bool]) -> Rule:
    return f"a number {words}", lambda value: type(value) in (int, float) and math.isfinite(value) and test(value)


def _one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


def _list_of(rule: Rule, least: int = 0, most: float = math.inf) -> Rule:
    words = f"a list of {least}" if least == most else "a list that isn't empty" if least else "a list"
    return f"{words}, each {rule[0]}", lambda v: type(v) is list and least <= len(v) <= most and all(map(rule[1], v))


def _or_null(rule: Rule) -> Rule:
    return f"{rule[0]}, or null", lambda value: value is None or rule[1](value)


def _stays_inside(name: Any) -> bool:
    path = PureWindowsPath(str(name))  # which knows both separators, and drives
    return TEXT[1](name) and bool(path.parts) and not path.anchor and ".." not in path.parts


TEXT: Rule = "text", lambda value: type(value) in (str, int, float) and value != "" and "\0" not in str(value)
FLAG: Rule = "true or false", lambda value: type(value) is bool
ANY: Rule = "anything", lambda value: True  # `load_dataset` checks these
POSITIVE = _number("above 0", lambda value: value > 0)
NOT_NEGATIVE = _number("of at least 0", lambda value: value >= 0)
BELOW_ONE = _number("of at least 0 and below 1", lambda value: 0 <= value < 1)
UP_TO_ONE = _number("above 0 and at most 1", lambda value: 0 < value <= 1)

RULES: dict[str, Rule] = {
    "name": ("a folder's name that stays inside output_dir", _stays_inside),
    "device": ("cpu, cuda or cuda:N", lambda value: re.fullmatch(r"cpu|cuda(:\d+)?", str(value))),
    **dict.fromkeys(["output_dir", "dataset.name", "dataset.path"], TEXT),
    **dict.fromkeys(["batch_size", "epochs", "max_runs", "model.modes", "algo.policy_delay"], _whole(1)),
    **dict.fromkeys(["seed", "eval.episodes", "eval.every", "eval.seed"], _whole(0)),
    **dict.fromkeys(["steps_per_epoch", "workers", "dataset.max_episodes", "model.seq_len"], _or_null(_whole(1))),
    **dict.fromkeys(["fuse", "rerun", "dataset.allow_pickle", "algo.scale_rewards", "algo.cosine_decay"], FLAG),
    **dict.fromkeys(["objective", "dataset.env", "dataset.val_split", "algo.loss"], _or_null(TEXT)),
    **dict.fromkeys(["dataset.observations", "dataset.actions", "dataset.action_kind"], ANY),
    **dict.fromkeys(["optimizer.lr", "optimizer.eps", "algo.max_weight"], POSITIVE),
    **dict.fromkeys(["val_fraction", "optimizer.momentum", "optimizer.alpha", "algo.expectile"], BELOW_ONE),
    **dict.fromkeys(["dataset.top_fraction", "algo.tau"], UP_TO_ONE),
    **dict.fromkeys(["optimizer.weight_decay", "algo.alpha", "algo.beta"], NOT_NEGATIVE),
    **dict.fromkeys(["algo.policy_noise", "algo.noise_clip"], NOT_NEGATIVE),
    "algo.discount": _number("from 0 to 1", lambda value: 0 <= value <= 1),
    "algo.name": _one_of("bc", "td3bc", "iql"),
    "model.name": _one_of("mlp", "gru"),
    "model.factory": TEXT,
    "model.hidden": _list_of(_whole(1)),
    "model.inputs": _or_null(_list_of(_whole(0), least=1)),
    "model.activation": _one_of("tanh", "relu"),
    "model.head": _one_of("deterministic", "gmm"),
    "optimizer.name": _one_of("adam", "adamw", "sgd", "rmsprop"),
    "optimizer.betas": _list_of(BELOW_ONE, least=2, most=2),
}
IDLE = {
    "adam": ["momentum", "alpha"],
    "adamw": ["momentum", "alpha"],
    "sgd": ["betas", "eps", "alpha"],
    "rmsprop": ["betas"],
}
GROUPS = ("dataset", "model", "optimizer", "algo", "eval")
OPTIONAL = r"algo\.(?!name)|optimizer\.(?!name|lr)|model\.(hidden|activation|seq_len|factory)"  # only in some choices


def check_config(config: Config) -> None:
    """Keys that the user adds are welcome at the top, and in their own algorithm. Elsewhere they would do nothing."""
    flat = flatten(config)
    if missing := [key for key in RULES if key not in flat and not re.match(OPTIONAL, key)]:
        raise ValueError(f"The config has no {missing[0]}. Set it, or start the group's file from a built-in one.")
    for key, value in flat.items():
        group = key.partition(".")[0]
        if (group == "algo" and "algo.target" in flat) or (key == "model.name" and "model.factory" in flat):
            continue
        if key in RULES:
            check_value(key, value)
        elif group in GROUPS:
            valid = ", ".join(known for known in RULES if known.startswith(f"{group}.") and known in flat)
            raise ValueError(f"Unknown key {key}. The valid keys there are {valid}.")
    if flat["model.name"] == "gru" and not (flat.get("model.hidden") and flat.get("model.seq_len")):
        raise ValueError("model=gru needs model.seq_len, and at least one layer in model.hidden.")


def unused_keys(config: Config) -> list[tuple[str, str]]:
    """Keys that one choice of a swept group needs, and this one would only seem to obey."""
    idle = [("optimizer", key) for key in IDLE[config["optimizer"]["name"]]]
    if "factory" not in config["model"] and config["model"]["name"] == "mlp":
        idle.append(("model", "seq_len"))
    return [(group, key) for group, key in idle if config[group].get(key) is not None]


def check_value(key: str, value: object) -> None:
    words, test = RULES[key]
    if not test(value):
        raise ValueError(f"{key} must be {words}, got {value!r}.")
