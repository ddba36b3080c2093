"""Keys that only some choices of a group have. Each goes to the runs that obey it, and stays out of the others."""

from collections.abc import Mapping, Sequence

from workbench.config.run import Config
from workbench.config.values import Keys
from workbench.data.episodes import Episodes
from workbench.engines.recipe import Recipe, algo_kind, require_groups
from workbench.models.choices import head_defaults, network_kind


def without_others_keys(configs: Sequence[Config]) -> list[Config]:
    """Leave out of each config the keys that only another of the sweep's algorithms or networks has."""
    for config in configs:
        require_groups(config)
    trimmed = [dict(config) for config in configs]
    for group, kind_of in (("algo", algo_kind), ("model", network_kind)):
        kinds: list[type[Keys]] = [kind_of(config[group]) for config in configs]
        known = {key for kind in set(kinds) for key in kind.model_fields}
        for config, kind in zip(trimmed, kinds, strict=True):
            if kind.model_config.get("extra") != "allow":
                config[group] = _without(config[group], known - set(kind.model_fields))
    return trimmed


def without_idle_keys(config: Config, recipe: Recipe, data: Episodes) -> tuple[Config, list[str]]:
    """The config less the keys that it accepts but would only seem to obey, and a notice for each."""
    config, notices = dict(config), []
    for group, keys in (("optimizer", recipe.optimizer), ("model", recipe.model)):
        for key in sorted(keys.idle_keys()):
            notices.append(f"{group}={config[group]['name']} has no use for {group}.{key}, and leaves it out.")
        config[group] = _without(config[group], keys.idle_keys())
    for key, default in head_defaults().items():
        if key not in recipe.head.obeyed_keys(data.action_kind) and config["model"].get(key, default) != default:
            notices.append(f"model.head={recipe.head.head} has no use for model.{key} here, and leaves it out.")
            config["model"][key] = default
    for key, default in (("encoder", None), ("shift", 0)):
        if not data.images and getattr(recipe.model, key) != default:
            notices.append(
                f"{recipe.dataset.name} has no images, so model.{key} is left out. "
                "Beside other parts, images are used once dataset.observations names them."
            )
            config["model"][key] = default
    if recipe.model.input_noise and not data.obs_dim:
        notices.append(
            f"{recipe.dataset.name} has only images, so model.input_noise is left out. They have model.shift."
        )
        config["model"]["input_noise"] = 0.0
    return config, notices


def _without(keys: Mapping[str, object], unwanted: set[str]) -> dict[str, object]:
    return {key: value for key, value in keys.items() if key not in unwanted}
