"""A trained network with all that it needs to act on raw observations."""

import warnings
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from workbench.data.envs import check_fit, env_facts
from workbench.data.episodes import Episodes
from workbench.models.heads import Head, make_head
from workbench.models.networks import Factory, Forward, ModelConfig
from workbench.runs import store
from workbench.runs.code import fingerprint

if TYPE_CHECKING:
    from workbench.data.envs.animation import Animation

CHUNK = 512  # examples in one forward pass when nothing is learnt: a stack's activations stay in cache


@dataclass(frozen=True)
class Scales:
    """Between the data's units and the network's. The action's are unused where actions are discrete."""

    inputs: Tensor  # the indices of the observation that the network sees
    obs_mean: Tensor
    obs_scale: Tensor
    action_mean: Tensor
    action_scale: Tensor  # 0 for a constant dimension, which the policy then repeats exactly

    def observations(self, raw: Tensor) -> Tensor:
        return (raw.index_select(-1, self.inputs) - self.obs_mean) / self.obs_scale

    def actions(self, raw: Tensor) -> Tensor:
        if not raw.is_floating_point():
            return raw
        return (raw - self.action_mean) / torch.where(self.action_scale > 0, self.action_scale, 1)

    def raw_actions(self, actions: Tensor) -> Tensor:
        return actions * self.action_scale + self.action_mean if actions.is_floating_point() else actions


@dataclass(frozen=True)
class Signature:
    """What a policy takes and gives, as `run.json` keeps it."""

    obs_dim: int
    head: str
    size: int  # the number of discrete actions, or the dimension of a continuous one
    modes: int
    seq_len: int | None
    labels: list[Any] | None
    env: str | None

    def make_head(self) -> Head:
        return make_head(self.head, self.size, self.modes)


class Policy:
    """Turns raw observations into actions in the data's own units. It is deterministic, and doesn't clip."""

    def __init__(self, network: Forward, scales: Scales, signature: Signature) -> None:
        self.network, self.scales, self.signature = network, scales, signature
        self._head = signature.make_head()
        self._history: deque[Tensor] = deque(maxlen=signature.seq_len)

    @property
    def env(self) -> str | None:
        return self.signature.env

    def reset(self) -> None:
        """Start an episode: forget the observations so far."""
        self._history.clear()

    @torch.no_grad()
    def act(self, observation: ArrayLike) -> Any:
        """The action for one observation, or for each of a batch (of parallel episodes, if the policy has memory)."""
        values = np.array(observation, dtype=np.float32, ndmin=1)
        self._check(values.shape)
        if not np.isfinite(values[..., self.scales.inputs.numpy()]).all():
            raise ValueError("Expected a finite observation, got NaN or infinity.")
        raw = torch.from_numpy(values)
        batch = torch.atleast_2d(raw)
        if self.signature.seq_len:
            if self._history and len(batch) != len(self._history[0]):
                raise ValueError(f"Expected {len(self._history[0])} observations, got {len(batch)}. Call reset().")
            self._history.append(batch)
            actions = self.decide(torch.stack(list(self._history), dim=1))[:, -1].numpy()
        else:
            actions = self.decide(batch).numpy()
        if self.signature.labels is not None:
            actions = np.array(self.signature.labels)[actions]
        return actions if raw.dim() == 2 else actions[0]

    __call__ = act

    def decide(self, observations: Tensor, positions: Tensor | None = None) -> Tensor:
        """Raw observations -> class indices or raw actions. `positions` picks one step of each window."""
        outputs = self.network(self.scales.observations(observations))
        if positions is not None:
            outputs = outputs.gather(-2, positions[:, None, None].expand_as(outputs[..., :1, :])).squeeze(-2)
        return self.scales.raw_actions(self._head.action(outputs))

    @torch.no_grad()
    def predict(self, episodes: Episodes) -> np.ndarray:
        """The action that it would take at each step; a discrete one as its index in the training data."""
        self._check(episodes.observations.shape)
        observations, seq_len = torch.tensor(episodes.observations), self.signature.seq_len
        if seq_len is None:
            chunks = [self.decide(chunk) for chunk in observations.split(CHUNK)]
        elif episodes.num_episodes:
            firsts = torch.tensor(np.repeat(np.cumsum(episodes.lengths) - episodes.lengths, episodes.lengths))
            windows = (window(firsts[last], last, seq_len) for last in torch.arange(len(episodes)).split(CHUNK))
            chunks = [self.decide(observations[rows], positions) for rows, positions in windows]
        else:
            raise ValueError("A policy with memory needs episodes, and this data is bare pairs.")
        return torch.cat(chunks, dim=-2 if chunks[0].is_floating_point() else -1).numpy()

    def rollout(self, env: str | None = None, seed: int = 0) -> "Animation":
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


def window(first: Tensor, last: Tensor, seq_len: int) -> tuple[Tensor, Tensor]:
    """The rows of the latest `seq_len` steps from `first` to `last`, padded at the end, and `last`'s place there."""
    start = torch.maximum(first, last - seq_len + 1)
    return torch.minimum(start[:, None] + torch.arange(seq_len), last[:, None]), last - start


def policy_tensors(network: nn.Module, scales: Scales) -> dict[str, Tensor]:
    """What `policy.safetensors` holds."""
    return vars(scales) | {f"network.{name}": tensor for name, tensor in network.state_dict().items()}


def load_policy(run_dir: str | Path, model: Factory | None = None) -> Policy:
    """The policy that a run trained. A model of your own needs its factory, since the store holds no code."""
    record = store.read_run(Path(run_dir).expanduser())
    if record.info["status"] != "done":
        raise ValueError(f"The run {record.path} has no policy: its status is {record.info['status']}.")
    keys = record.config["model"]
    if keys.get("factory") and model is None:
        raise ValueError(
            f"The run {record.path} trained your own model, {keys['factory']}, and the store holds no code. "
            "Pass the same factory: load_policy(run_dir, model=factory)."
        )
    if not keys.get("factory"):
        model = None
    elif record.info.get("model_code") not in (None, fingerprint(model)):
        warnings.warn(
            f"The model, or a value that it uses, isn't what trained {record.path}, so the policy may act otherwise.",
            stacklevel=2,
        )
    try:
        tensors = safetensors.torch.load((record.path / store.POLICY).read_bytes())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{record.path / store.POLICY} is damaged ({error}). Train it with rerun=true.") from None
    weights = {name.removeprefix("network."): tensors.pop(name) for name in list(tensors) if "." in name}
    scales, signature = Scales(**tensors), Signature(**record.info["policy"])
    config = ModelConfig(**{**keys, "factory": model})
    network = config.build(len(scales.inputs), signature.make_head().outputs, record.config["seed"])
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The model doesn't fit the weights in {record.path}: {error}") from None
    return Policy(network.eval(), scales, signature)
