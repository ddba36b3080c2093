"""Brings a run or a saved dataset of an earlier format up to date as it is read. Its files are never changed.

This is the only module that knows the earlier formats.
"""

import hashlib
import json
import math
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from workbench.config.run import PlainConfig, flatten, training_keys

Info = dict[str, Any]  # the plain values of run.json

# The last key that formats 1 and 2 wrote for each algorithm, near the end of config.yaml.
LAST_KEYS = {"bc": "loss", "dagger": "loss", "iql": "cosine_decay", "td3bc": "policy_delay"}


def migrate(folder: Path, info: Info, config: PlainConfig) -> tuple[Info, PlainConfig]:
    """`format` keeps its stored value. The rollouts of formats 1 and 2 are columns of their epochs, and stay there."""
    if info["format"] < 2:
        info, config = _to_format_2(info, config)
    if info["format"] < 3:
        info, config = _to_format_3(folder, info, config)
    return info, config


def check_config(version: int, text: bytes, config: PlainConfig) -> None:
    """Formats 1 and 2 have no checksum of config.yaml, so look for its last lines."""
    if version < 3:
        groups = [config[group]["name"] for group in ("dataset", "model", "optimizer", "algo")]
        if not text.endswith(b"\n") or LAST_KEYS.get(groups[-1], "name") not in config["algo"]:
            raise ValueError("its end is missing")


def check_policy(version: int, content: bytes) -> None:
    """Format 1 has no checksum of the policy, but its file ends with scales that are all positive."""
    if version < 2 and not (safetensors.numpy.load(content)["obs_scale"] > 0).all():
        raise ValueError("its end has been overwritten")


def migrate_policy(version: int, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """In format 2, every angle was in radians, and its sine and cosine had one fixed scale."""
    if version >= 3 or not len(phases := arrays.get("phases", np.zeros(0))):
        return arrays
    return arrays | {
        "obs_mean": np.where(np.isnan(phases), arrays["obs_mean"], 0),
        "obs_scale": np.where(np.isnan(phases), arrays["obs_scale"], math.sqrt(0.5)),
        "frequencies": np.ones_like(phases),
    }


def held_out_at_random(count: int, val_fraction: float) -> np.ndarray:
    """The episodes, or the rows of bare pairs, that a run of format 1 or 2 held out. It stored no split."""
    size = min(math.floor(round(val_fraction * count, 9)), count - 1)
    return np.random.default_rng(0).permutation(count)[:size]


def migrate_dataset(header: Info, obs_dim: int) -> Info:
    """The header of a saved dataset. Format 1 recorded a Dict env's observation as one vector, with sorted keys."""
    parts = [{"name": "obs", "shape": [obs_dim], "sorts_keys": True}] if header["env"] else []
    added: Info = {"choices": [], "observation_names": [], "action_names": [], "fps": None, "normalized_actions": False}
    return added | {"parts": parts, "tasks": None, "episode_ids": None} | header


def _to_format_2(info: Info, config: PlainConfig) -> tuple[Info, PlainConfig]:
    done = info["status"] == "done"
    added = {
        "data": {"action_kind": "discrete" if info["data"]["discrete"] else "continuous", **info["data"]},
        "package_code": f"release {info['versions'].get('bc-workbench')}",
        "model_code": None,  # it was taken another way, and can't be compared with today's
        "epochs_trained": config["epochs"] if done else None,
        "kept_epoch": config["epochs"] if done else None,
        "policy": info.get("policy") and _signature_of_format_2(info["policy"]),
    }
    return info | added, config


def _signature_of_format_2(stored: Info) -> Info:
    """In format 1, an observation was one vector, and `head` was "categorical", "bounded", "deterministic" or "gmm"."""
    actions: Info
    if stored["head"] == "categorical":
        classes = stored["labels"] or list(range(stored["size"]))
        actions = {"kind": "discrete", "names": ["action"], "choices": [classes], "never": [[]], "squashed": False}
    else:
        names = [f"action[{index}]" for index in range(stored["size"])]
        actions = {"kind": "continuous", "names": names, "squashed": stored["head"] == "bounded"}
    return stored | {
        "parts": [{"name": "obs", "shape": [stored["obs_dim"]]}],
        "observation_names": [f"obs[{index}]" for index in range(stored["obs_dim"])],
        "actions": actions,
        "window": {"history": stored["seq_len"], "sequence": True} if stored["seq_len"] else {},
        "head": "gmm" if stored["head"] == "gmm" else "deterministic",
        "env_source": stored["env"],
    }


def _to_format_3(folder: Path, info: Info, config: PlainConfig) -> tuple[Info, PlainConfig]:
    """These runs were scored as they trained, so their `eval.*` keys and their env belong to their identity."""
    rollouts = flatten(config["eval"])
    identity = [training_keys(config), rollouts, info["data"]["fingerprint"], info.get("code"), info["package_code"]]
    written = datetime.fromtimestamp((folder / "config.yaml").stat().st_mtime, UTC)
    # `code` covered the env and the metrics too. It can be taken apart unless it also covered a model.
    has_model = info["format"] < 2 or info.get("model_code") or "factory" in config["model"] or config.get("init_from")
    is_squashed = bool(info.get("policy") and info["policy"]["actions"]["squashed"])
    added: Info = {
        "offline_rl": config["algo"]["name"] in ("iql", "td3bc") or ("target" in config["algo"] and is_squashed),
        "code": info.get("code") if has_model else info.get("objective_code"),
        "metrics_code": info.get("code") if config["eval"].get("metrics") else None,
        "id": hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16],
        "started": written.isoformat(timespec="seconds"),
        "policy": info.get("policy") and {"features": 0, "fps": None, "sorts_keys": True, **info["policy"]},
    }
    if policy := added["policy"]:  # no network of these formats tells the cameras apart
        policy["camera_features"] = [policy["features"]] if policy["features"] else []
    if config["optimizer"]["name"] == "sgd":  # without the key, these runs had no momentum
        config = config | {"optimizer": {"momentum": 0.0, **config["optimizer"]}}
    return info | added, config
