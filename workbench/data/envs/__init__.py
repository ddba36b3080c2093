"""Stepping real Gymnasium envs, for collecting, evaluating and animating."""

import importlib
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.data.arrays import listed, whole

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes

STEP_CAP = 10_000  # ends an episode of an env that has no time limit of its own


@dataclass(frozen=True)
class EnvFacts:
    obs_dim: int
    classes: range | None  # of a Discrete action space
    bounds: tuple[np.ndarray, np.ndarray] | None  # of a Box action space, flat
    time_limit: int | None


def make_env(env_id: str, **options: Any) -> Any:
    """The registered env. The name may come from a file, so the module in `module:Env-v0` is never imported."""
    import gymnasium

    module, _, name = env_id.rpartition(":")
    if module and module not in sys.modules:
        raise ValueError(
            f"The env {env_id!r} needs the module {module}. If you trust it, import it, or name the env yourself."
        )
    try:
        if "mujoco" in str(getattr(gymnasium.registry.get(name), "entry_point", "")):
            with suppress(ImportError):  # by default it prints each warning, and logs it in the working folder
                importlib.import_module("mujoco").set_mju_user_warning(warnings.warn)
        # Such as "out of date": old data needs the env that it came from.
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        advice = "Check the id, or import the package that registers it."
        if isinstance(error, gymnasium.error.DependencyNotInstalled) and "mujoco" in str(error).lower():
            advice = "Install the extra: pip install 'bc-workbench[mujoco]'."
        raise ValueError(f"Can't make the env {env_id!r}: {str(error).rstrip('.')}. {advice}") from None


def env_facts(env_id: str, *, trusted: bool = False) -> EnvFacts:
    """What data for this env must look like. Only a `trusted` id, one that the user typed, may import its module."""
    from gymnasium.spaces import Box, Discrete

    if not isinstance(env_id, str):
        raise ValueError(f"env must be a Gymnasium id such as 'CartPole-v1', got {env_id!r}.")
    if trusted and ":" in env_id:
        try:
            importlib.import_module(env_id.rpartition(":")[0])
        except ImportError as error:
            raise ValueError(f"Can't make the env {env_id!r}: {error}. Install its package.") from None
    with closing(make_env(env_id)) as env:
        space, obs_dim, limit = env.action_space, flat(env.observation_space.sample()).size, env.spec.max_episode_steps
    if isinstance(space, Discrete):
        return EnvFacts(obs_dim, range(int(space.start), int(space.start + space.n)), None, limit)
    if isinstance(space, Box):
        return EnvFacts(obs_dim, None, (space.low.ravel(), space.high.ravel()), limit)
    raise ValueError(f"{env_id} takes actions from {space}. Only Discrete and Box action spaces are supported.")


def env_available(env_id: str) -> bool:
    try:
        env_facts(env_id)
    except ValueError:
        return False
    return True


def check_fit(env_id: str, facts: EnvFacts, obs_dim: int, actions: int | tuple[Any, ...]) -> None:
    """Refuse data that doesn't fit the env's spaces. `actions` is their classes, or their dimension."""
    wanted = len(facts.bounds[0]) if facts.bounds else tuple(facts.classes or ())
    if (facts.obs_dim, wanted) != (obs_dim, actions):
        ours, theirs = (
            f"{n}-dimensional continuous actions" if isinstance(n, int) else f"{len(n)} discrete actions ({listed(n)})"
            for n in (actions, wanted)
        )
        raise ValueError(
            f"The data doesn't fit {env_id}: it has {obs_dim} observation values and {ours}, and the "
            f"env has {facts.obs_dim} and {theirs}. Pass the env that it came from, or choose its columns."
        )


def flat(observation: Any) -> np.ndarray:
    """An env's observation as a fresh float32 vector. A dict's values go in the order of its sorted keys."""
    if isinstance(observation, dict):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple):
        return np.concatenate([flat(part) for part in observation])
    return np.array(observation, np.float32).ravel()


def _commands(space: Any, actions: Any, count: int) -> Any:
    """A policy's `count` actions as the env takes them: clipped to a Box, or plain integers."""
    actions = np.asarray(actions)
    if hasattr(space, "low"):
        shaped = actions.astype(space.dtype, copy=False).reshape(count, *space.shape)
        return np.minimum(np.maximum(shaped, space.low), space.high)
    return actions.reshape(count).tolist()


def rollout_returns(env_id: str, act: Callable[[np.ndarray], Any], seeds: Sequence[int]) -> np.ndarray:
    """The return of one episode a seed. `act` sees all of them at once; a finished one keeps its last observation."""
    from gymnasium.wrappers import OrderEnforcing, TimeLimit

    if not len(seeds):
        return np.zeros(0)
    with ExitStack() as stack:
        envs = [stack.enter_context(closing(make_env(env_id))) for _ in seeds]
        space, limit = envs[0].action_space, envs[0].spec.max_episode_steps
        observations = np.stack([flat(env.reset(seed=int(seed))[0]) for env, seed in zip(envs, seeds, strict=True)])
        is_vector = envs[0].observation_space.shape == observations.shape[1:]
        for wrapper in (TimeLimit, OrderEnforcing):  # this loop does their jobs, without two calls a step
            envs = [env.env if type(env) is wrapper else env for env in envs]
        running, returns = {index: env.step for index, env in enumerate(envs)}, [0.0] * len(envs)
        for _ in range(limit or STEP_CAP):
            commands = _commands(space, act(observations.copy()), len(envs))
            for index, step in list(running.items()):
                observation, reward, terminated, truncated, _ = step(commands[index])
                observations[index] = observation if is_vector else flat(observation)
                returns[index] += float(reward)
                if terminated or truncated:
                    del running[index]
            if not running:
                break
    return np.array(returns)


def play(env: Any, policy: Any, seed: int) -> Iterator[tuple[Any, ...]]:
    """One episode, as (observation, action, reward, terminated, truncated, next observation) for each step."""
    act, space, limit = getattr(policy, "act", policy), env.action_space, env.spec and env.spec.max_episode_steps
    if hasattr(policy, "reset"):
        policy.reset()
    observation = flat(env.reset(seed=seed)[0])
    for step in range(1, (limit or STEP_CAP) + 1):
        action = _commands(space, act(observation.copy()), 1)[0]
        following, reward, terminated, truncated, _ = env.step(action)
        following = flat(following)
        yield observation, action, float(reward), terminated, truncated or step == (limit or STEP_CAP), following
        if terminated or truncated:
            return
        observation = following


def collect(env: Any, policy: Any, episodes: int, seed: int = 0) -> "Episodes":
    """Record `policy` in an env, given by id or as an object. Episode i resets with `seed + i`.

    The policy is a callable on one observation, or has `act` and perhaps `reset`. The action recorded is the one that
    the env received, after clipping.
    """
    from workbench.data.reading.assembly import assemble, convert

    seeds = range(whole("seed", seed, least=0), seed + whole("episodes", episodes))
    with ExitStack() as stack:
        env_id = env if isinstance(env, str) else None
        if env_id is not None:
            env_facts(env_id, trusted=True)
            env = stack.enter_context(closing(make_env(env_id)))
        steps = [step for episode_seed in seeds for step in play(env, policy, episode_seed)]
    roles = ("observations", "actions", "rewards", "terminated", "truncated", "next_observations")
    arrays = {role: convert(role, role, np.array([step[index] for step in steps])) for index, role in enumerate(roles)}
    kind = "continuous" if hasattr(env.action_space, "low") else "discrete"
    return assemble(arrays, env=env_id, named_env=env.spec and env.spec.id, action_kind=kind)
