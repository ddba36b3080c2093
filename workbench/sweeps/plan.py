"""From configs to checked runs with ids. This reads the data and the user's code, but trains nothing."""

import functools
import hashlib
import importlib.metadata
import json
import os
import platform
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from workbench.config.run import DatasetConfig
from workbench.config.values import OwnCode
from workbench.data.envs import make_env
from workbench.data.episodes import Episodes
from workbench.data.reading.loading import read_dataset
from workbench.engines.recipe import Recipe, make_recipe
from workbench.models.signature import make_signature
from workbench.runs import package
from workbench.runs.code import fingerprint, import_code
from workbench.runs.folder import RunFolder
from workbench.runs.ids import run_id
from workbench.runs.records import DataSummary, RunInfo
from workbench.sweeps.choices import Config, without_idle_keys, without_others_keys
from workbench.sweeps.cost import Cost
from workbench.sweeps.fit import check_device, check_fit
from workbench.training.selection import Selection, baselines

Objects = Mapping[tuple[str, str], object]  # what is in memory, by the config key and the label that stand for it


@dataclass(frozen=True)
class PlannedRun(RunFolder):
    recipe: Recipe
    data: Episodes
    env: EnvSpec | None
    cost: Cost

    def own_code(self) -> list[object]:
        """All of the user's code that a worker needs."""
        return [*(code.value for code in self.recipe.own_code()), self.env]


class _Split(NamedTuple):
    train: Episodes
    summary: DataSummary
    baselines: dict[str, float | None]


class Planner:
    """Plans a sweep's runs. Each dataset is read once, and each piece of code fingerprinted once."""

    def __init__(self, objects: Objects, command: str) -> None:
        self._objects, self._command, self._package = objects, command, package.fingerprint()
        libraries = {name: importlib.metadata.version(name) for name in ("torch", "numpy", "gymnasium")}
        self._versions = {"bc-workbench": package.VERSION, "python": platform.python_version(), **libraries}
        self._notices: dict[str, bool] = {}  # and whether each has been handed out
        self._datasets: dict[str, Episodes] = {}
        self._fingerprints: dict[int, tuple[object, str | None]] = {}  # holds each object, so its id stays its own
        self._this_sweep = uuid.uuid4().hex  # stands for code that has no fingerprint
        self._data_fingerprint = functools.cache(Episodes.fingerprint)
        self._split, self._env = functools.cache(self._describe), functools.cache(self._find_env)

    def plan(self, configs: Sequence[Config]) -> list[PlannedRun]:
        """Every run once, in the order asked for."""
        distinct = {json.dumps(config, default=repr): config for config in without_others_keys(configs)}
        runs = {run.path: run for run in map(self._plan, distinct.values())}
        if repeats := len(distinct) - len(runs):
            self.notify(f"{repeats} of the runs asked for are the same as others, and count once.")
        return list(runs.values())

    def notify(self, *notices: str) -> None:
        for notice in notices:
            self._notices.setdefault(notice, False)

    def new_notices(self) -> list[str]:
        """What the user should know, and hasn't been told."""
        new = [notice for notice, told in self._notices.items() if not told]
        self._notices = dict.fromkeys(self._notices, True)
        return new

    def _plan(self, config: Config) -> PlannedRun:
        recipe = make_recipe(config, self._find_code)
        config, notices = without_idle_keys(config, recipe)
        self.notify(*notices)
        check_device(recipe.device)
        data = self._read(recipe.dataset)
        split = self._split(data, Selection.of(recipe.dataset, recipe.val_fraction))
        check_fit(recipe, split.train)

        env = self._env(data.env) if data.env and recipe.eval.episodes else None
        if data.env and recipe.eval.episodes and env is None:
            config["eval"] = {**config["eval"], "episodes": 0}
            recipe = make_recipe(config, self._find_code)
        env_code = [OwnCode(str(data.env), env)] if env else []
        model_code = [self._fingerprint(code) for code in recipe.model.own_code()]
        info = RunInfo(
            status="running",
            versions=self._versions,
            command=self._command,
            cwd=os.getcwd(),
            data=split.summary,
            baselines=split.baselines,
            package_code=self._package,
            code=self._joint_fingerprint([*recipe.own_code(), *env_code]),
            model_code=model_code[0] if model_code else None,
            objective_code=self._joint_fingerprint(recipe.algo.own_code()),
            env_code=self._joint_fingerprint(env_code),
        )
        signature = make_signature(split.train, recipe.head, recipe.model.window, recipe.algo.needs.transitions)
        cost = Cost.of(recipe, signature, len(split.train))
        return PlannedRun(recipe.folder / "runs" / run_id(config, info), config, info, recipe, data, env, cost)

    def _read(self, keys: DatasetConfig) -> Episodes:
        options = keys.reading_options()
        source = json.dumps([keys.path, options])
        if source in self._datasets:
            return self._datasets[source]
        data = self._objects.get(("dataset.path", keys.path))
        if not isinstance(data, Episodes):
            data = read_dataset(keys.path, **options)
            self.notify(*(f"{data.name}: {notice}" for notice in data.notices))
        elif unused := [key for key in ("observations", "actions", "action_kind") if options[key] is not None]:
            raise ValueError(f"dataset.{unused[0]} is for reading a file. Pass it to load_dataset instead.")
        elif keys.env:
            data = data.with_env(keys.env)
        self._datasets[source] = data
        return data

    def _describe(self, data: Episodes, selection: Selection) -> _Split:
        train, val = selection.apply(data)
        if selection.val_fraction and not len(val):
            held = f"{data.num_episodes} episodes" if data.num_episodes else f"{len(data)} rows"
            self.notify(f"No validation: val_fraction={selection.val_fraction} of {held} is less than one.")
        summary = DataSummary(
            fingerprint=self._data_fingerprint(data),
            path=data.path,
            **data.summary(),
            train_steps=len(train),
            train_episodes=train.num_episodes,
            val_steps=len(val),
            val_episodes=val.num_episodes,
        )
        return _Split(train, summary, baselines(train, val))

    def _find_code(self, key: str, label: str) -> object:
        code = self._objects.get((key, label)) or import_code(key, label)
        if not callable(code):
            raise ValueError(f"{key}={label} must be a function or a class, got {type(code).__name__}.")
        return code

    def _find_env(self, env_id: str) -> EnvSpec | None:
        """The env's registration, which a worker may lack."""
        try:
            with closing(make_env(env_id)) as env:
                return gymnasium.spec(env.spec.id)
        except ValueError:
            self.notify(f"No rollouts: the file names the env {env_id}, which isn't installed.")
            return None

    def _fingerprint(self, code: OwnCode) -> str | None:
        if id(code.value) not in self._fingerprints:
            self._fingerprints[id(code.value)] = code.value, fingerprint(code.value)
        _, digest = self._fingerprints[id(code.value)]
        if digest is None:
            self.notify(f"{code.label} uses files or objects that can't be fingerprinted, so it trains afresh.")
        return digest

    def _joint_fingerprint(self, codes: Iterable[OwnCode]) -> str | None:
        """One hash for these pieces of code. A piece that has no fingerprint matches nothing outside this sweep."""
        digests = [self._fingerprint(code) or f"{self._this_sweep} {code.label}" for code in codes]
        return hashlib.sha256(json.dumps(digests).encode()).hexdigest() if digests else None
