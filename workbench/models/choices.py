"""The network and the head that the `model.*` keys choose."""

from collections.abc import Mapping

from workbench.config.choices import choices, choose
from workbench.config.values import FindCode, checked
from workbench.models.heads.head import HeadConfig
from workbench.models.networks.network import ModelConfig

HEADS, NETWORKS = "workbench.models.heads", "workbench.models.networks"


def head_defaults() -> dict[str, object]:
    """The keys of `model` that belong to some head, with their defaults."""
    fields = {key: field for head in choices(HEADS, HeadConfig).values() for key, field in head.model_fields.items()}
    return {key: field.default for key, field in fields.items() if key != "head"}


def head_config(keys: Mapping[str, object]) -> HeadConfig:
    kind = choose(HEADS, HeadConfig, "model.head", keys.get("head"))
    return checked(kind, {key: keys[key] for key in keys if key in kind.model_fields}, "model")


def network_kind(keys: Mapping[str, object]) -> type[ModelConfig]:
    """A model of the user's own has their label for its name."""
    return choose(NETWORKS, ModelConfig, "model.name", "custom" if "factory" in keys else keys.get("name"))


def network_config(keys: Mapping[str, object], find_code: FindCode) -> ModelConfig:
    of_heads = {"head", *head_defaults()}
    return checked(network_kind(keys), {key: keys[key] for key in keys if key not in of_heads}, "model", find_code)
