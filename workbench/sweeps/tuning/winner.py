"""Writes a run's settings as a call of `wb.sweep`, and as a command. Both ask for the very same runs."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.config.defaults import built_in_keys
from workbench.config.run import PlainConfig
from workbench.data.episodes import Episodes
from workbench.readers.loading import arguments_of
from workbench.sweeps.command import Command, wrapped
from workbench.sweeps.hydra.grammar import KEYWORDS, is_open, literal
from workbench.sweeps.hydra.search import changed_keys
from workbench.sweeps.user_code import Objects

IN_PYTHON = {"model.factory": "model", "algo.target": "algo"}  # the keywords that take these objects
LEFT_OUT = ("seed", "max_seeds", "tolerance", "method", "dataset.name")


def as_call(config: PlainConfig, seeds: Sequence[int], objects: Objects, folder: Path) -> str:
    keys, own = _keys(config, objects)
    keywords: dict[str, object] = {"dataset": own.pop("dataset.path", keys.pop("dataset.path"))}
    for key, value in own.items():
        keys.pop(IN_PYTHON.get(key, ""), None)
        keywords[IN_PYTHON.get(key, key)] = value
    overrides = [_override(key, value) for key, value in keys.items() if key not in own]
    return Command(overrides, keywords | {"seed": _compact(seeds)}).standalone(folder)


def as_command(config: PlainConfig, seeds: Sequence[int], objects: Objects, folder: Path) -> str:
    """Empty if the run has data or code that only Python can pass."""
    keys, own = _keys(config, objects)
    if isinstance(data := own.pop("dataset.path", None), Episodes):
        arguments = dict(arguments_of(data) or {})
        source = arguments.pop("source", None)
        if not isinstance(source, str | os.PathLike):
            source, arguments = next(iter(Command([data], {}).keep_data(folder).values()), None), {}
        if source is None:
            return ""
        own = {f"dataset.{key}": value for key, value in arguments.items() if f"dataset.{key}" not in keys} | own
        keys["dataset.path"] = source
    keys = {"dataset": "file", "dataset.path": keys["dataset.path"]} | keys
    try:
        overrides = [_override(key, _named(value)) for key, value in (keys | own).items()]
    except ValueError:
        return ""
    seed = f"range({len(seeds)})" if isinstance(_compact(seeds), range) else ",".join(map(str, seeds))
    return " \\\n    ".join(wrapped(["workbench train -m", *map(shlex.quote, [*overrides, f"seed={seed}"])]))


def _keys(config: PlainConfig, objects: Objects) -> tuple[dict[str, object], dict[str, object]]:
    """The keys that aren't at their defaults, and the objects that some of them stand for."""
    groups = [key for key in config if isinstance(config[key], Mapping)]
    whole = {f"{group}.{key}": value for group in groups for key, value in config[group].items()}
    keys = {}
    for key, value in changed_keys(config).items():
        if is_open(key):  # a dict of the user's, whose keys may hold dots themselves
            key = ".".join(key.split(".")[:2])
            value = whole[key]
        if key not in LEFT_OUT and (key in built_in_keys() or key.startswith("algo.")):
            keys[key] = value
    own = {
        key: objects[key, value] for key, value in keys.items() if isinstance(value, str) and (key, value) in objects
    }
    data = own.get("dataset.path")
    if isinstance(data, Episodes) and not arguments_of(data) and data.env_source and data.env_source.factory:
        own.setdefault("dataset.env", data.env_source.factory)  # a saved copy of the data holds no code
    if metrics := config["eval"].get("metrics"):
        own["eval.metrics"] = {
            name: objects.get((f"eval.metrics.{name}", each), each) for name, each in metrics.items()
        }
    return keys, own


def _override(key: str, value: object) -> str:
    return f"{'' if key in built_in_keys() else '++'}{key}={_spelt(value)}"


def _spelt(value: object) -> str:
    """Like `literal`, but a plain word gets no quotes."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelt, value))}]"
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else ""
    is_word = re.fullmatch(r"[A-Za-z_/][\w./:-]*", text, re.ASCII) and text.lower() not in KEYWORDS
    return text if is_word else literal(value)


def _named(value: object) -> object:
    """A function or class as `module:name`, if it can be imported. `literal` refuses any other object."""
    if isinstance(value, Mapping):
        return {key: _named(inner) for key, inner in value.items()}
    with suppress(AttributeError, KeyError):
        module, name = value.__module__, value.__name__  # type: ignore[attr-defined]
        if module != "__main__" and getattr(sys.modules[module], name) is value:
            return f"{module}:{name}"
    return value


def _compact(seeds: Sequence[int]) -> Sequence[int]:
    return range(len(seeds)) if list(seeds) == list(range(len(seeds))) else list(seeds)
