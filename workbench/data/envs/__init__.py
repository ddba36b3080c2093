"""Making Gymnasium envs, and stepping them to collect, evaluate and animate."""

from typing import Any

from workbench.data.envs import fitting
from workbench.data.envs.facts import EnvFacts
from workbench.data.envs.loop import rollout_returns
from workbench.data.envs.recording import collect
from workbench.data.envs.source import EnvSource, env_available, make_env
from workbench.data.parts import unnamed

__all__ = ["EnvSource", "collect", "env_available", "make_env", "rollout_returns"]

# Release 0.1 had the two functions below.


def env_facts(env_id: str, *, trusted: bool = False) -> EnvFacts:
    return (EnvSource.of(env_id) if trusted else EnvSource(env_id)).facts


def check_fit(env_id: str, facts: EnvFacts, obs_dim: int, actions: int | tuple[Any, ...]) -> None:
    if isinstance(actions, int):
        fitting.check_fit(EnvSource(env_id), unnamed(obs_dim), "continuous", actions)
    else:
        fitting.check_fit(EnvSource(env_id), unnamed(obs_dim), "discrete", [actions])
