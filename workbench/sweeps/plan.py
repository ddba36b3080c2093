"""From configs to checked runs with ids. This reads the data and the user's code, but trains nothing."""

import functools
import importlib.metadata
import json
import os
import platform
import uuid
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from workbench import __version__
from workbench.data.envs import env_available, make_env
from workbench.data.episodes import Episodes
from workbench.data.reading.loading import read_dataset
from workbench.runs.code import fingerprint, import_code
from workbench.runs.folder import RunFolder
from workbench.runs.ids import run_id
from workbench.sweeps.hydra.compose import Config
from workbench.sweeps.rules import check_config, unused_keys
from workbench.training.selection import Selection, baselines

Objects = Mapping[tuple[str, str], Any]  # what is in memory, by the config key and the value that stand for it
CODE_KEYS = (("model", "factory"), ("algo", "loss"), ("algo", "target"))
UNKNOWN = "?"  # marks the random stand-in for a fingerprint
READ_OPTIONS = ("env", "observations", "actions", "action_kind", "allow_pickle")


@dataclass(frozen=True)
class PlannedRun(RunFolder):
    data: Episodes
    selection: Selection
    code: dict[str, Any]  # the user's own factory, loss and target, where they have any, and the env's spec


class Planner:
    """Plans a sweep's runs. Each dataset is read once, and each piece of code fingerprinted once."""

    def __init__(self, objects: Objects, command: str) -> None:
        self.notices: list[str] = []  # what the user should know
        self._objects = objects
        libraries = {name: importlib.metadata.version(name) for name in ("torch", "numpy", "gymnasium")}
        versions = {"bc-workbench": __version__, "python": platform.python_version(), **libraries}
        self._about = {"versions": versions, "command": command, "cwd": os.getcwd()}
        self._data, self._split = functools.cache(self._read), functools.cache(self._describe)
        self._code, self._env = functools.cache(self._resolve), functools.cache(self._find_env)

    def plan(self, config: Config) -> PlannedRun:
        check_config(config)
        for group, key in unused_keys(config):
            self.notices.append(f"{group}={config[group]['name']} has no use for {group}.{key}, and leaves it out.")
            config = {**config, group: {name: value for name, value in config[group].items() if name != key}}
        _check_device(config["device"])
        keys = config["dataset"]
        data, data_print = self._data(str(keys["path"]), json.dumps({key: keys[key] for key in READ_OPTIONS}))
        val_split = None if keys["val_split"] is None else str(keys["val_split"])
        selection = Selection(config["val_fraction"], val_split, keys["top_fraction"], keys["max_episodes"])
        summary, trivial, spread = self._split(data, selection)
        own = {
            key: self._code(f"{group}.{key}", str(config[group][key]))
            for group, key in CODE_KEYS
            if config[group].get(key) and (key != "loss" or "target" not in config["algo"])
        }
        code = {key: value for key, (value, _) in own.items()}
        _check_fit(config, data, code, spread)
        if config["eval"]["episodes"] and data.env:
            code["env"], _ = own["env"] = self._env(data.env)
            if code["env"] is None:
                config = {**config, "eval": {**config["eval"], "episodes": 0}}
        prints = {
            "code": "".join(digest for _, digest in own.values()) or None,
            "model_code": own["factory"][1] if "factory" in own and UNKNOWN not in own["factory"][1] else None,
            "objective_code": "".join(own[key][1] for key in ("loss", "target") if key in own) or None,
        }
        info = {**self._about, **prints, "data": {"fingerprint": data_print, **summary}, "baselines": trivial}
        path = sweep_folder(config) / "runs" / run_id(config, data_print, prints["code"])
        return PlannedRun(path, config, info, data, selection, code)

    def _read(self, path: str, options_json: str) -> tuple[Episodes, str]:
        options = json.loads(options_json)
        if (data := self._objects.get(("dataset.path", path))) is None:
            data = read_dataset(path, **options)
            self.notices += [f"{data.name}: {notice}" for notice in data.notices]
        elif unused := [key for key in ("observations", "actions", "action_kind") if options[key] is not None]:
            raise ValueError(f"dataset.{unused[0]} is for reading a file. Pass it to load_dataset instead.")
        elif options["env"]:
            data = data.with_env(options["env"])
        return data, data.fingerprint()

    def _describe(self, data: Episodes, selection: Selection) -> tuple[dict[str, Any], dict[str, Any], float]:
        """The data's summary, the baselines, and the range of the training episodes' returns."""
        train, val = selection.apply(data)
        if selection.val_fraction and not len(val):
            held = f"{data.num_episodes} episodes" if data.num_episodes else f"{len(data)} rows"
            self.notices.append(f"No validation: val_fraction={selection.val_fraction} of {held} is less than one.")
        sizes = {"train_steps": len(train), "train_episodes": train.num_episodes}
        sizes |= {"val_steps": len(val), "val_episodes": val.num_episodes}
        spread = float(np.ptp(train.returns)) if len(train.returns) else 0.0
        return {"path": data.path, **data.summary(), **sizes}, baselines(train, val), spread

    def _resolve(self, key: str, name: str) -> tuple[Any, str]:
        """The user's code that a key names, and its fingerprint."""
        code = self._objects.get((key, name)) or import_code(key, name)
        if not callable(code):
            raise ValueError(f"{key}={name} must be a function or a class, got {type(code).__name__}.")
        return code, self._fingerprint(name, code)

    def _find_env(self, env_id: str) -> tuple[Any, str]:
        """The env's registration, which a worker may lack, and its fingerprint."""
        if not env_available(env_id):
            self.notices.append(f"No rollouts: the file names the env {env_id}, which isn't installed.")
            return None, ""
        with closing(make_env(env_id)) as env:
            spec = gymnasium.spec(env.spec.id)
        creator: Any = spec.entry_point
        if isinstance(creator, str) and not creator.startswith("gymnasium."):
            creator = load_env_creator(creator)
        return spec, self._fingerprint(env_id, (creator, spec.kwargs, spec.max_episode_steps))

    def _fingerprint(self, name: str, code: object) -> str:
        if (digest := fingerprint(code)) is None:
            self.notices.append(f"{name} uses files or objects that can't be fingerprinted, so it trains afresh.")
        return digest or uuid.uuid4().hex + UNKNOWN


def sweep_folder(config: Any) -> Path:
    return Path(str(config["output_dir"])).expanduser().absolute() / str(config["name"])


def _check_device(device: str) -> None:
    if device != "cpu":
        import torch

        if int(device.partition(":")[2] or 0) >= (count := torch.cuda.device_count()):
            raise ValueError(f"device={device}, but torch finds {count or 'no'} GPU here. Use device=cpu.")


def _check_fit(config: Config, data: Episodes, code: Mapping[str, Any], spread: float) -> None:
    """Refuse a model or an algorithm that this data can't serve."""
    model, algo, name = config["model"], config["algo"], config["dataset"]["name"]
    memory = model.get("seq_len") and (model["name"] == "gru" or "factory" in code)
    if max(model["inputs"] or [0]) >= data.obs_dim:
        raise ValueError(
            f"model.inputs={model['inputs']}, but {name}'s observation has indices 0 to {data.obs_dim - 1}."
        )
    if model["head"] == "gmm" and data.discrete:
        raise ValueError(f"model.head=gmm is for continuous actions, and {name}'s are discrete.")
    if memory:
        data.require_episodes(f"model={model['name']}")
    if not (getattr(code["target"], "transitions", False) if "target" in code else algo["name"] != "bc"):
        return
    refusals = {
        f"needs continuous actions, and {name}'s are discrete": data.discrete,
        f"needs rewards, and {name} has none": data.rewards is None,
        f"needs episodes or next observations, and {name} has neither": not data.num_episodes
        and data.successors is None,
        "learns from single transitions, so it can't train a model with memory": memory,
        "has its own loss, and no use for algo.loss": "loss" in code,
        "has no use for model.head=gmm": model["head"] == "gmm",
        "can't scale rewards by the range of the returns, which is 0": algo.get("scale_rewards") and not spread,
    }
    for reason, refused in refusals.items():
        if refused:
            raise ValueError(f"algo={algo['name']} {reason}. algo=bc works here.")
