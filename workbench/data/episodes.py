"""The one in-memory form of a dataset."""

import hashlib
import html
import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.data.actions import encode
from workbench.data.arrays import as_array, at_row, counted, listed, whole
from workbench.data.demonstrations import Demonstrations

if TYPE_CHECKING:
    import pandas as pd

    from workbench.data.checks import Finding

STEP_FIELDS = ("observations", "actions", "rewards", "terminated", "truncated")


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Read-only steps, episode after episode. Make one with `from_arrays`, `load_dataset` or `collect`.

    An episode's last row is terminated, truncated or both, and no other row is either. Bare pairs have no such row.
    """

    observations: np.ndarray  # float32 [N, obs_dim]
    actions: np.ndarray  # int64 [N], indices into `classes`; or float32 [N, action_dim]
    rewards: np.ndarray | None  # float32 [N]
    terminated: np.ndarray  # bool [N]
    truncated: np.ndarray  # bool [N]
    successors: np.ndarray | None = None  # recorded next observations: of every step, or of each episode's last
    classes: tuple[Any, ...] = ()  # the user's own value for each discrete action
    env: str | None = None
    splits: dict[str, np.ndarray] = field(default_factory=dict)  # named sets of episode indices
    name: str | None = None
    path: str | None = None
    notices: tuple[str, ...] = ()  # what was assumed in reading it
    sources: str = ""  # which of the file's columns played which role
    observation_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (*vars(self).values(), *self.splits.values()):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))  # a copy is read-only too

    @staticmethod
    def from_arrays(
        observations: Any,
        actions: Any,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        next_observations: Any = None,
        episode_ids: Any = None,
        env: str | None = None,
    ) -> "Episodes":
        """Copies of these arrays, a row a step. Unless `env` says otherwise, float actions are continuous."""
        from workbench.data.reading.assembly import assemble, convert

        given = dict(zip(STEP_FIELDS, (observations, actions, rewards, terminated, truncated), strict=True))
        given |= {"next_observations": next_observations, "episode_ids": episode_ids}
        arrays = {role: convert(role, role, as_array(role, each)) for role, each in given.items() if each is not None}
        kind = "continuous" if arrays["actions"].dtype.kind == "f" else "discrete"
        return assemble(arrays, env=env, named_kind=kind)

    def __len__(self) -> int:
        return len(self.actions)

    obs_dim = property(lambda self: self.observations.shape[1])
    discrete = property(lambda self: self.actions.ndim == 1)
    action_dim = property(lambda self: 1 if self.discrete else self.actions.shape[1])
    num_actions = property(lambda self: len(self.classes), doc="The number of classes; 0 for continuous actions.")
    num_episodes = property(lambda self: len(self._ends))
    lengths = property(lambda self: np.diff(self._ends, prepend=-1), doc="Steps in each episode.")

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.flatnonzero(self.terminated | self.truncated)

    @property
    def action_labels(self) -> tuple[Any, ...] | None:
        """What each action index stands for, unless it is just itself."""
        return None if self.classes == tuple(range(self.num_actions)) else self.classes

    @property
    def raw_actions(self) -> np.ndarray:
        """The actions as the user gave them: labels in place of indices."""
        return self.actions if self.action_labels is None else np.array(self.classes)[self.actions]

    @property
    def returns(self) -> np.ndarray:
        """Each episode's sum of rewards. Empty without episodes or rewards."""
        if self.rewards is None or not self.num_episodes:
            return np.zeros(0)
        return np.add.reduceat(self.rewards, self._ends - self.lengths + 1, dtype=np.float64)

    @property
    def next_observations(self) -> np.ndarray:
        """A fresh [N, obs_dim] array, NaN where the next observation is unknown."""
        if self.successors is not None and len(self.successors) == len(self):
            return self.successors.copy()
        following = np.roll(self.observations, -1, axis=0)
        following[self._ends if self.num_episodes else slice(None)] = (
            np.nan if self.successors is None else self.successors
        )
        return following

    def observation_name(self, index: int) -> str:
        return self.observation_names[index] if self.observation_names else f"obs[{index}]"

    def require_episodes(self, purpose: str) -> None:
        if not self.num_episodes:
            raise ValueError(f"{purpose} needs episodes, and this data is bare pairs. Add episode ids or done flags.")

    def demonstrations(self) -> Demonstrations:
        return Demonstrations(self.observations, self.actions)

    def select(self, episode_indices: Any) -> "Episodes":
        """These episodes, in this order."""
        self.require_episodes("Selecting")
        chosen = np.arange(self.num_episodes)[np.asarray(episode_indices) if len(episode_indices) else []]
        lengths = self.lengths[chosen]
        rows = np.repeat(self._ends[chosen] + 1 - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        splits = {name: np.flatnonzero(np.isin(chosen, members)) for name, members in self.splits.items()}
        return replace(self._take(rows, chosen), splits=splits)

    def _take(self, rows: np.ndarray, episodes: np.ndarray) -> "Episodes":
        taken = {name: array[rows] for name in STEP_FIELDS if (array := getattr(self, name)) is not None}
        if self.successors is not None:
            taken["successors"] = self.successors[rows if len(self.successors) == len(self) else episodes]
        return replace(self, **taken)

    def split(self, val_fraction: float, seed: int) -> tuple["Episodes", "Episodes"]:
        """(train, val), with floor(val_fraction x episodes) whole episodes in val; rows, if there are no episodes."""
        if not 0 <= val_fraction < 1:
            raise ValueError(f"val_fraction must be at least 0 and below 1, got {val_fraction}.")
        order = np.random.default_rng(whole("seed", seed, least=0)).permutation(self.num_episodes or len(self))
        held = min(math.floor(round(val_fraction * len(order), 9)), len(order) - 1)  # 0.29 * 100 is 28.999...
        train, val = np.sort(order[held:]), np.sort(order[:held])
        if self.num_episodes:
            return self.select(train), self.select(val)
        return self._take(train, train), self._take(val, val)

    def top(self, fraction: float) -> "Episodes":
        """The floor(fraction x episodes) episodes with the highest returns, and at least one, in their own order."""
        if not 0 < fraction <= 1:
            raise ValueError(f"The top fraction must be above 0 and at most 1, got {fraction}.")
        self.require_episodes("Ranking by return")
        if self.rewards is None:
            raise ValueError("Ranking by return needs rewards, and this data has none.")
        count = max(1, math.floor(round(fraction * self.num_episodes, 9)))
        return self.select(np.sort(np.argsort(-self.returns, kind="stable")[:count]))

    def with_env(self, env_id: str) -> "Episodes":
        """The same steps for this env, which decides the kind of action and must fit them."""
        from workbench.data.reading.assembly import assemble

        fitted = assemble({"observations": self.observations, "actions": self.raw_actions}, env=env_id)
        return replace(self, env=env_id, actions=fitted.actions, classes=fitted.classes)

    def fingerprint(self) -> str:
        """A hash of all that decides training: not the name, the path or the notices."""
        arrays = [getattr(self, name) for name in (*STEP_FIELDS, "successors")]
        splits = {name: members.tolist() for name, members in self.splits.items()}
        about = [self.classes, self.env, splits, [None if array is None else array.shape for array in arrays]]
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
        for array in arrays:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def summary(self) -> dict[str, Any]:
        returns = self.returns
        return {
            "steps": len(self),
            "episodes": self.num_episodes,
            "obs_dim": self.obs_dim,
            "discrete": self.discrete,
            **({"num_actions": self.num_actions} if self.discrete else {"action_dim": self.action_dim}),
            "action_labels": self.action_labels and list(self.action_labels),
            "env": self.env,
            "mean_return": float(returns.mean()) if len(returns) else None,
            "terminated": int(self.terminated.sum()),
            "splits": {name: len(members) for name, members in self.splits.items()},
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row a step, under names that `load_dataset` reads back."""
        import pandas as pd

        columns: dict[str, Any] = {}
        if self.num_episodes:
            episode = np.repeat(np.arange(self.num_episodes), self.lengths)
            columns |= {"episode": episode, "step": np.arange(len(self)) - episode.searchsorted(episode)}
        columns |= {f"obs_{i}": values for i, values in enumerate(self.observations.T)}
        columns |= (
            {"action": self.raw_actions} if self.discrete else {f"action_{i}": a for i, a in enumerate(self.actions.T)}
        )
        if self.rewards is not None:
            columns["reward"] = self.rewards
        if self.num_episodes:
            columns |= {"terminated": self.terminated, "truncated": self.truncated}
        return pd.DataFrame(columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file that `load_dataset` reads back unchanged."""
        from workbench.data.reading.formats.saved import write

        write(self, path)

    def check(self) -> list["Finding"]:
        """What in this data would spoil cloning, the serious findings first."""
        from workbench.data.checks import check

        return check(self)

    def plot(self) -> Any:
        """Returns, lengths, actions and observations, on a new pyplot figure. Returns its axes."""
        from workbench.data.plots import plot

        return plot(self)

    def overview(self) -> dict[str, str]:
        """The summary in words, as the rows of a short table."""
        rows = {"steps": f"{len(self):,}", "episodes": "none: bare (observation, action) pairs"}
        if self.num_episodes:
            lengths = " to ".join(f"{steps:,}" for steps in sorted({self.lengths.min(), self.lengths.max()}))
            rows["episodes"] = f"{self.num_episodes:,}, of {lengths} steps; {self.terminated.sum():,} terminated"
        if len(returns := self.returns):
            rows["return"] = f"mean {returns.mean():,.2f}, from {returns.min():,.2f} to {returns.max():,.2f}"
        rows["observation"] = counted(self.obs_dim, "value")
        rows["action"] = (
            f"one of {listed(self.classes)}" if self.discrete else counted(self.action_dim, "continuous value")
        )
        rows["env"] = self.env or "none, so no rollouts"
        if self.sources:
            rows["columns"] = self.sources
        if self.splits:
            rows["splits"] = listed(f"{name} ({len(members)})" for name, members in self.splits.items())
        return rows

    def __repr__(self) -> str:
        shown = ("steps", "episodes", "obs_dim", "num_actions", "action_dim", "env")
        return f"Episodes({', '.join(f'{key}={value!r}' for key, value in self.summary().items() if key in shown)})"

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = {"Episodes": self.name or "", **self.overview()}.items()
        body = "".join(f"<tr>{cell('th', key)}{cell('td', html.escape(text))}</tr>" for key, text in rows)
        return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def concat(*datasets: Episodes | Iterable[Episodes]) -> Episodes:
    """Join datasets, given one by one or as a list. What only some of them have, such as rewards, is left out."""
    parts = [part for each in datasets for part in ([each] if isinstance(each, Episodes) else each)]
    if not parts or not all(isinstance(part, Episodes) for part in parts):
        raise ValueError("concat takes one or more Episodes. Load files with load_dataset first.")
    parts = [part for part in parts if len(part)] or parts[:1]
    envs = {part.env for part in parts} - {None}
    kinds = {(part.obs_dim, part.discrete, part.action_dim, part.raw_actions.dtype.kind == "U") for part in parts}
    if len(envs) > 1 or len(kinds) > 1 or len({part.num_episodes > 0 for part in parts}) > 1:
        raise ValueError(
            f"Can't join {listed(map(repr, parts))}: they need the same env, observation size and kind of action, "
            "and episodes in all or none."
        )
    joined: dict[str, Any] = {name: [getattr(part, name) for part in parts] for name in STEP_FIELDS}
    joined = {name: None if any(a is None for a in each) else np.concatenate(each) for name, each in joined.items()}
    notices = [notice for part in parts for notice in part.notices]
    if joined["rewards"] is None and any(part.rewards is not None for part in parts):
        notices.append("Only some of the joined datasets had rewards, so the rewards were left out.")
    if any(part.successors is not None for part in parts):
        joined["successors"] = np.concatenate([part.next_observations for part in parts])
    joined["classes"] = tuple(sorted({value for part in parts for value in part.classes}))
    if any(part.classes != joined["classes"] for part in parts):
        joined["actions"], _ = encode(np.concatenate([part.raw_actions for part in parts]), joined["classes"], at_row)
    splits: dict[str, np.ndarray] = {}
    for part, offset in zip(parts, np.cumsum([0, *(part.num_episodes for part in parts)]), strict=False):
        for name, members in part.splits.items():
            splits[name] = np.append(splits.get(name, members[:0]), members + offset)
    data = Episodes(**joined, env=next(iter(envs), None), splits=splits, notices=tuple(dict.fromkeys(notices)))
    return data.with_env(data.env) if data.env and any(part.env is None for part in parts) else data
