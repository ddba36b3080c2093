"""A run's whole config, typed. It is made once, from the plain values that Hydra composes, and used from there on."""

from collections.abc import Iterator, Mapping
from typing import Any

from workbench.algorithms.learner import AlgoConfig
from workbench.config.choices import choose
from workbench.config.optimizer import OptimizerConfig
from workbench.config.run import GROUPS, DatasetConfig, EvalConfig, RunConfig
from workbench.config.values import FindCode, OwnCode, checked
from workbench.models.choices import head_config, network_config
from workbench.models.heads.head import HeadConfig
from workbench.models.networks.network import ModelConfig


class Recipe(RunConfig):
    dataset: DatasetConfig
    algo: AlgoConfig
    model: ModelConfig
    head: HeadConfig
    optimizer: OptimizerConfig
    eval: EvalConfig

    def own_code(self) -> Iterator[OwnCode]:
        for group in (self.model, self.algo, self.eval):
            yield from group.own_code()


def algo_kind(keys: Mapping[str, object]) -> type[AlgoConfig]:
    """An algorithm of the user's own has their label for its name."""
    return choose("workbench.algorithms", AlgoConfig, "algo.name", "custom" if "target" in keys else keys.get("name"))


def make_recipe(config: Mapping[str, Any], find_code: FindCode) -> Recipe:
    """Keys that the user adds are welcome at the top, and in their own algorithm. Elsewhere they would do nothing."""
    require_groups(config)
    groups = {
        "dataset": checked(DatasetConfig, config["dataset"], "dataset"),
        "algo": checked(algo_kind(config["algo"]), config["algo"], "algo", find_code),
        "model": network_config(config["model"], find_code),
        "head": head_config(config["model"]),
        "optimizer": checked(OptimizerConfig, config["optimizer"], "optimizer"),
        "eval": checked(EvalConfig, config["eval"], "eval", find_code),
    }
    return checked(Recipe, {key: config[key] for key in RunConfig.model_fields if key in config} | groups)


def require_groups(config: Mapping[str, Any]) -> None:
    for group in (*GROUPS, "eval"):
        if not isinstance(config.get(group), Mapping):
            raise ValueError(f"{group} must be a group of keys, got {config.get(group)!r}.")
