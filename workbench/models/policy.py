"""A trained network with all that it needs to act on raw observations."""

from __future__ import annotations

import warnings
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.data.envs import check_fit, env_facts
from workbench.data.episodes import Episodes
from workbench.data.numeric import Array, library, pick
from workbench.data.scales import Scales
from workbench.data.windows import episode_bounds
from workbench.models.choices import network_config
from workbench.models.networks.custom import Factory
from workbench.models.networks.network import Network, Weights
from workbench.models.signature import Signature, read_signature
from workbench.runs import store
from workbench.runs.code import fingerprint

if TYPE_CHECKING:
    from torch import nn

    from workbench.data.envs.animation import Animation

AT_ONCE = 1024  # steps in one forward pass of `predict`: their activations stay in cache


class Policy:
    """Turns raw observations into actions in the data's own units. It is deterministic, and doesn't clip."""

    def __init__(self, network: Network, scales: Scales, signature: Signature) -> None:
        self.scales, self.signature = scales, signature
        self._network, self._head, self._window = network, signature.make_head(), signature.window
        self._history: deque[np.ndarray] = deque(maxlen=self._window.history)

    @property
    def env(self) -> str | None:
        """The name of the env that the policy's data came from."""
        return self.signature.env

    @property
    def network(self) -> nn.Module:
        """The network as a torch module, from normalised observations to the head's outputs."""
        return self._network.module

    def reset(self) -> None:
        """Start an episode: forget the observations so far."""
        self._history.clear()

    def act(self, observation: ArrayLike) -> Any:
        """The action for one observation, or for each of a batch (of parallel episodes, if the policy has memory)."""
        values = np.array(observation, dtype=np.float32, ndmin=1)
        self._check(values.shape)
        if not np.isfinite(values[..., self.scales.inputs]).all():
            raise ValueError("Expected a finite observation, got NaN or infinity.")
        batch = np.atleast_2d(values)
        if self._window.is_one_step:
            actions = self.decide(batch)
        else:
            if self._history and len(batch) != len(self._history[0]):
                raise ValueError(f"Expected {len(self._history[0])} observations, got {len(batch)}. Call reset().")
            self._history.append(batch)
            actions = self.decide_last(np.stack(self._history, axis=1))
        if self.signature.labels is not None:
            actions = np.array(self.signature.labels)[actions]
        return actions if values.ndim == 2 else actions[0]

    __call__ = act

    def decide(self, observations: Array, positions: Array | None = None) -> Array:
        """Raw observations -> class indices or raw actions. `positions` picks one step of each sequence."""
        inputs = self.scales.observations(observations)
        outputs = self._network(inputs) if isinstance(inputs, np.ndarray) else self.network(inputs)
        if positions is not None:
            outputs = pick(outputs, positions)
        return self.scales.raw_actions(self._head.action(outputs))

    def decide_last(self, episodes: Array) -> Array:
        """`decide` at the last step of episodes so far, [batch, steps, obs_dim]."""
        xp = library(episodes)
        step = xp.full((1,), episodes.shape[1] - 1)
        first = xp.zeros_like(step)
        rows = self._window.observed(step, first)[0]
        return self.decide(episodes[:, rows], self._window.place(step, first))

    def predict(self, episodes: Episodes) -> np.ndarray:
        """The action that the policy would take at each step; a discrete one as its index in the training data."""
        self._check(episodes.observations.shape)
        blocks = np.split(np.arange(len(episodes)), range(AT_ONCE, len(episodes), AT_ONCE))
        if self._window.is_one_step:
            return np.concatenate([self.decide(episodes.observations[steps]) for steps in blocks])
        episodes.require_episodes("A policy with memory")
        first, _ = episode_bounds(episodes.lengths)
        actions = []
        for steps in blocks:
            rows = self._window.observed(steps, first[steps])
            actions.append(self.decide(episodes.observations[rows], self._window.place(steps, first[steps])))
        return np.concatenate(actions)

    def rollout(self, env: str | None = None, seed: int = 0) -> Animation:
        """One episode in the env, as an animation that a notebook shows."""
        from workbench.data.envs.animation import animate

        return animate(self.fitting_env(env), self, seed)

    def fitting_env(self, env: str | None = None) -> str:
        """`env`, or else the data's own, once it is seen to fit. Only one that is passed may import its module."""
        if not (name := env or self.env):
            raise ValueError('This policy\'s data names no env. Pass one: env="CartPole-v1", or --env CartPole-v1.')
        ours, discrete = self.signature, self.signature.head == "categorical"
        actions = tuple(ours.labels or range(ours.size)) if discrete else ours.size
        check_fit(name, env_facts(name, trusted=env is not None), ours.obs_dim, actions)
        return name

    def export(self, path: str | Path) -> Path:
        """Write the policy, normalisation included, as an ONNX model."""
        from workbench.models.export import export

        return export(self, Path(path))

    def _check(self, shape: tuple[int, ...]) -> None:
        if len(shape) > 2 or shape[-1] != self.signature.obs_dim:
            size = self.signature.obs_dim
            raise ValueError(f"Expected observations of shape ({size},) or (batch, {size}), got {shape}.")

    def __repr__(self) -> str:
        return f"Policy(obs_dim={self.signature.obs_dim}, head={self.signature.head!r}, env={self.env!r})"


def policy_arrays(weights: Weights, scales: Scales) -> store.Arrays:
    """What `policy.safetensors` holds."""
    return vars(scales) | {f"network.{name}": array for name, array in weights.items()}


def split_policy_arrays(arrays: store.Arrays) -> tuple[Weights, Scales]:
    weights = {name.removeprefix("network."): array for name, array in arrays.items() if name.startswith("network.")}
    return weights, Scales(**{name: array for name, array in arrays.items() if not name.startswith("network.")})


def load_policy(run_dir: str | Path, model: Factory | None = None) -> Policy:
    """The policy that a run trained. A model of your own needs its factory, since the store holds no code."""
    record = store.read_run(Path(run_dir).expanduser())
    info = record.about
    if info.status != "done" or info.policy is None:
        raise ValueError(f"The run {record.path} has no policy: its status is {info.status}.")

    def find_factory(key: str, label: str) -> Factory:
        if model is None:
            raise ValueError(
                f"The run {record.path} trained your own model, {label}, and the store holds no code. "
                "Pass the same factory: load_policy(run_dir, model=factory)."
            )
        return model

    config = network_config(record.config["model"], find_factory)
    # Format 1's fingerprints were taken another way, and can't be compared.
    if info.format > 1 and info.model_code and info.model_code != fingerprint(model):
        warnings.warn(
            f"The model, or a value that it uses, isn't what trained {record.path}, so the policy may act otherwise.",
            stacklevel=2,
        )
    weights, scales = split_policy_arrays(store.read_policy(record.path, info))
    signature = read_signature(info.policy)
    network = config.load(weights, len(scales.inputs), signature.make_head().outputs, record.config["seed"])
    return Policy(network, scales, signature)
