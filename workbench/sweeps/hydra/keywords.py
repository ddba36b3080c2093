"""`wb.sweep`'s keywords as Hydra overrides. An object in memory becomes a config of its group, for one call."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from hydra.core.config_store import ConfigStore

from workbench.data.demonstrations import Demonstrations
from workbench.data.envs.experts import EXPERTS
from workbench.data.episodes import Episodes
from workbench.data.reading.loading import read_dataset
from workbench.sweeps.hydra.compose import escaped, literal

LIST_KEYS = ("model.hidden", "model.inputs", "optimizer.betas", "dataset.observations", "dataset.actions")
GROUP_KEYS = {
    "dataset": ("name", "path", "env", "observations", "actions", "action_kind", "max_episodes", "val_split"),
    "model": ("name", "factory", "activation", "head", "inputs", "seq_len"),
    "algo": ("name", "loss"),
}
OBJECT_KEYS = ("dataset", "model", "algo", "algo.loss")


class Keywords(ExitStack):
    """Leaving it takes its configs out of Hydra's store again."""

    def __init__(self) -> None:
        super().__init__()
        self.objects: dict[tuple[str, str], Any] = {}
        self._stored = 0

    def overrides(self, axes: Mapping[str, Any]) -> Iterator[str]:
        for key, value in axes.items():
            value = value.tolist() if hasattr(value, "tolist") else value
            if isinstance(value, range):
                yield f"{key}=range({value.start},{value.stop},{value.step})"  # counted before it is ever listed
            elif isinstance(value, Mapping) and not (key in OBJECT_KEYS and _are_choices(key, value)):
                yield from self.overrides({f"{key}.{name}": inner for name, inner in value.items()})
            elif not (choices := _labelled(key, value)):
                raise ValueError(f"The axis {key} is empty. Give it at least one value.")
            else:
                yield f"{key}={','.join(self._choice(key, *choice) for choice in choices)}"

    def _choice(self, key: str, label: str | None, value: Any) -> str:
        if key == "dataset":
            return self._dataset(label, value)
        if key not in OBJECT_KEYS or not callable(value):
            return literal(value)
        if key == "model" and hasattr(value, "forward") and not isinstance(value, type):
            raise ValueError("model= takes a function (obs_dim, outputs) -> nn.Module, so that each run gets its own.")
        if key == "algo" and not isinstance(value, type):
            raise ValueError('algo= takes a name or a class. A loss of your own goes in algo={"loss": function}.')
        label = label or getattr(value, "__name__", type(value).__name__).strip("<>")
        if key == "algo.loss":
            return literal(self._keep(key, label, value))
        field = {"model": "factory", "algo": "target"}[key]
        options = getattr(value, "defaults", {}) if key == "algo" else {}
        name = escaped(self._keep(f"{key}.{field}", label, value))
        return self._store(key, {"defaults": ["custom", "_self_"], field: name, **options})

    def _dataset(self, label: str | None, value: Any) -> str:
        named = {"name": escaped(label)} if label else {}
        if isinstance(value, Episodes | Demonstrations):
            data = read_dataset(value)
            name = self._keep("dataset.path", label or data.name or "data", data, "<{}>")
            return self._store("dataset", {"name": escaped(name), "path": escaped(f"<{name}>")})
        if not isinstance(value, str | os.PathLike):
            raise ValueError(f"dataset= takes Episodes or a path, got {type(value).__name__}. Use load_dataset.")
        is_word = isinstance(value, str) and re.fullmatch(r"[\w-]+", value)
        if is_word and (value in ("file", *EXPERTS) or not os.path.exists(value)):  # a config's name
            return self._store("dataset", {"defaults": [value, "_self_"], **named}) if label else literal(value)
        return self._store("dataset", {"path": escaped(os.fspath(value)), **named})

    def _keep(self, key: str, label: str, value: Any, form: str = "{}") -> str:
        """Remember an object under a label that no other has."""
        name, number = label, 1
        while (key, form.format(name)) in self.objects:
            name = f"{label} {(number := number + 1)}"
        self.objects[key, form.format(name)] = value
        return name

    def _store(self, group: str, node: dict[str, Any]) -> str:
        self._stored += 1
        name, configs = f"in_memory_{self._stored}", ConfigStore.instance()
        configs.store(name, node, group=group)
        self.callback(configs.repo[group].pop, f"{name}.yaml")
        return name


def _are_choices(key: str, values: Mapping[str, Any]) -> bool:
    """Whether a dict labels an axis, as against setting keys of a group: `model={"hidden": [32]}`."""
    if any(isinstance(value, Episodes | Demonstrations) for value in values.values()):
        return True
    could_be = all(
        value is None or callable(value) or isinstance(value, str | os.PathLike) for value in values.values()
    )
    return could_be and not any(name in GROUP_KEYS.get(key, ()) for name in values)


def _labelled(key: str, value: Any) -> list[tuple[str | None, Any]]:
    if isinstance(value, Mapping):
        return [(str(label), choice) for label, choice in value.items()]
    is_axis = isinstance(value, list | tuple)
    if is_axis and key in LIST_KEYS:
        is_axis = any(item is None or isinstance(item, list | tuple | range) for item in value)
    return [(None, choice) for choice in (value if is_axis else [value])]
