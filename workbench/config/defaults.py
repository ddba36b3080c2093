"""What each key is when nobody sets it, read from conf/ without Hydra."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from types import MappingProxyType

import yaml

from workbench.config.mistakes import did_you_mean
from workbench.config.run import GROUPS, flatten

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # in a wheel, or a checkout
# What other libraries call a key.
OTHER_NAMES = {
    "learning_rate": "optimizer.lr",
    "gamma": "algo.discount",
    "algorithm": "algo",
    "data": "dataset",
    "hidden_sizes": "model.hidden",
    "net_arch": "model.hidden",
    "n_jobs": "workers",
}


@cache
def defaults(algo: str, model: str, optimizer: str) -> Mapping[str, object]:
    """The default of each key, such as `optimizer.lr`, given a run's choices. A user's own choice brings none."""
    # In the order of conf/config.yaml's defaults list.
    names = ["config", f"model/{model}", f"optimizer/{optimizer}", f"algo/{algo}"]
    names += [f"paper/model/{algo}_{model}", f"paper/optimizer/{algo}_{optimizer}"]
    leaves = [leaf for name in names if name in _files() for leaf in _leaves(name)]
    values = {key: value for key, value in leaves if value != "???" and "${" not in str(value)}
    return MappingProxyType(values)


def keyword_defaults() -> dict[str, object]:
    """The keys at the top of the config, each with its default. A group's is its choice, or else its own keys."""
    config = yaml.safe_load(_files()["config"].read_bytes())
    chosen = {key: value for entry in config.pop("defaults") if isinstance(entry, dict) for key, value in entry.items()}
    others = {key: value for key, value in config.items() if key not in (*GROUPS, "hydra")}
    return {group: chosen[group] for group in GROUPS} | others


@cache
def built_in_keys() -> tuple[str, ...]:
    """Every key that any of the built-in choices has, by its dotted name, and the groups themselves."""
    keys = dict.fromkeys([*GROUPS, *(key for key, _ in _leaves("config"))])
    for name in sorted(_files()):
        if name.partition("/")[0] in GROUPS:
            keys |= dict.fromkeys(key for key, _ in _leaves(name))
    return tuple(keys)


def key_hint(key: str) -> str:
    """A question that suggests what an unknown key may stand for, or nothing."""
    name = key.rpartition(".")[2]
    return f" Did you mean {OTHER_NAMES[name]}?" if name in OTHER_NAMES else did_you_mean(key, built_in_keys())


@cache
def _files() -> dict[str, Path]:
    return {file.relative_to(CONF).with_suffix("").as_posix(): file for file in CONF.rglob("*.yaml")}


@cache
def _leaves(name: str) -> tuple[tuple[str, object], ...]:
    """A file's values by their dotted names, less Hydra's own. Its folder names the group that it fills."""
    text, group = _files()[name].read_text("utf-8"), PurePosixPath(name).parent.name
    prefix = f"{group}." if group and not text.startswith("# @package _global_") else ""
    node = {key: value for key, value in yaml.safe_load(text).items() if key not in ("defaults", "hydra")}
    return tuple(flatten(node, prefix).items())
