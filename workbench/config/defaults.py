"""What each key is when nobody sets it, read from conf/ without Hydra."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType

import yaml

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # in a wheel, or a checkout


@cache
def defaults(algo: str, model: str, optimizer: str) -> Mapping[str, object]:
    """The default of each key, such as `optimizer.lr`, given a run's choices. A user's own choice brings none."""
    layers = [  # in the order of conf/config.yaml's defaults list: a file, and the group that it fills
        ("config", ""),
        (f"model/{model}", "model."),
        (f"optimizer/{optimizer}", "optimizer."),
        (f"algo/{algo}", "algo."),
        (f"paper/model/{algo}_{model}", "model."),
        (f"paper/optimizer/{algo}_{optimizer}", "optimizer."),
    ]
    values: dict[str, object] = {}
    for name, prefix in layers:
        if file := _files().get(name):
            text = file.read_text("utf-8")
            values.update(_leaves(yaml.safe_load(text), "" if text.startswith("# @package _global_") else prefix))
    return MappingProxyType(values)


@cache
def _files() -> dict[str, Path]:
    return {file.relative_to(CONF).with_suffix("").as_posix(): file for file in CONF.rglob("*.yaml")}


def _leaves(node: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    """The values by their dotted names, less Hydra's own and those that are required or computed."""
    for key, value in node.items():
        if key in ("defaults", "hydra"):
            continue
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value != "???" and "${" not in str(value):
            yield f"{prefix}{key}", value
