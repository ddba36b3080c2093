"""A group's choices are the files of a package: `algo=iql` is the `Config` in `algorithms/iql.py`."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TypeVar

from workbench.config.mistakes import did_you_mean
from workbench.config.values import Keys

C = TypeVar("C", bound=Keys)


def choose(package: str, base: type[C], key: str, name: object) -> type[C]:
    """The choice that `key=name` asks for. No other choice's file is imported."""
    kind = _config_in(package, str(name))
    if kind is None or not issubclass(kind, base):
        names = choices(package, base)
        raise ValueError(f"{key} must be one of {', '.join(names)}, got {name!r}.{did_you_mean(name, names)}")
    return kind


def choices(package: str, base: type[C]) -> dict[str, type[C]]:
    """Every choice in `package`, by its file's name."""
    found = {name: _config_in(package, name) for name in _files(package)}
    return {name: kind for name, kind in found.items() if kind is not None and issubclass(kind, base)}


@cache
def _files(package: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(import_module(package).__path__)]


def _config_in(package: str, name: str) -> type | None:
    if name not in _files(package):
        return None
    return getattr(import_module(f"{package}.{name}"), "Config", None)
