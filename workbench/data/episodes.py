"""`Episodes`, which is how every dataset is held in memory."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.data import checks, subsets, summaries
from workbench.data.actions import ActionKind, Label
from workbench.data.audit.faults import Audit
from workbench.data.building import assembly
from workbench.data.demonstrations import Demonstrations
from workbench.data.envs import fitting
from workbench.data.envs.source import EnvSource
from workbench.data.flattening import flatten_images
from workbench.data.images import Images
from workbench.data.parts import (
    Part,
    image_parts,
    is_plain,
    parts_to_json,
    unnamed,
    value_names,
    width,
)
from workbench.data.splitting import split_masks
from workbench.data.tasks import with_episode_tasks
from workbench.notebook.display import already_shown
from workbench.notebook.errors import public

if TYPE_CHECKING:
    import pandas as pd

    from workbench.data.envs.facts import EnvFacts
    from workbench.data.envs.source import EnvLike

STEP_FIELDS = ("observations", "actions", "rewards", "terminated", "truncated")
ARRAY_FIELDS = (*STEP_FIELDS, "successors", "bootstrap_ends", "successes")


class _DefaultNames(tuple[str, ...]):
    """Names that weren't given, but follow from the parts or the size."""


@public
@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """A read-only dataset of steps. Make one with `load_dataset`, `collect` or `Episodes.from_arrays`.

    `observations`, `actions`, `rewards`, `terminated` and `truncated` are arrays with a row for each step. An episode's
    last row is terminated, truncated or both, and no other row is either. Bare (observation, action) pairs have
    no such row. `parts` says what the observation's columns hold, `images` has each camera's frames, and `successes`
    has a flag for each episode. `observation_names` and `action_names` name each value, and `fps` is the frame rate.
    `tasks` has each episode's task as text, and `episode_ids` its id or file in the source. Either may be None.

    Example:
        >>> data.observations.shape, data.num_episodes, data.action_kind
        ((3000, 2), 50, 'discrete')
    """

    observations: np.ndarray  # float32 [N, obs_dim]
    actions: np.ndarray  # int64 [N], indices into `classes`; float32 [N, action_dim]; or int64 [N, choices]
    rewards: np.ndarray | None  # float32 [N]
    terminated: np.ndarray  # bool [N]
    truncated: np.ndarray  # bool [N]
    successors: np.ndarray | None = None  # recorded next observations: of every step, or of each episode's last
    classes: tuple[Label, ...] = ()  # the user's own value for each discrete action
    env: str | None = None  # the short name of `env_source`
    splits: dict[str, np.ndarray] = field(default_factory=dict)  # named sets of episode indices
    name: str | None = None
    path: str | None = None
    notices: tuple[str, ...] = ()  # what the reader assumed
    sources: str = ""  # which of the file's columns became the observation, the action and so on
    observation_names: tuple[str, ...] = ()  # one for each column of `observations`: the source's, or obs[0], ...
    action_names: tuple[str, ...] = ()  # one for each value of an action: the source's, or action[0], ...
    parts: Mapping[str, Part] = field(default_factory=dict)  # in the order of the columns; by default, one vector
    choices: tuple[tuple[Label, ...], ...] = ()  # for multi-discrete actions, the classes of each dimension
    env_source: EnvSource | None = None  # how to make the env again
    successes: np.ndarray | None = None  # bool [episodes]
    bootstrap_ends: np.ndarray | None = None  # bool [N]: steps that end the bootstrap, though they aren't terminated
    images: Mapping[str, Images] = field(default_factory=dict)  # each image part's frames, one for each step
    fps: float | None = None  # steps per second, if the source says
    full_returns: np.ndarray | None = None  # in a run's training set, the return of the episode each stretch is from
    normalized_actions: bool = False  # whether the actions are still in [-1, 1], until an env gives their bounds
    tasks: tuple[str, ...] | None = None  # each episode's task, or its first if it has several
    episode_ids: tuple[str, ...] | None = None  # what the source calls each episode: its id, or its file

    def __post_init__(self) -> None:
        for array in (*vars(self).values(), *self.splits.values()):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        # `replace` may have changed the observations or the env, so what describes them is brought up to date.
        if width(self.parts) != self.obs_dim:
            object.__setattr__(self, "parts", (unnamed(self.obs_dim) if self.obs_dim else {}) | image_parts(self.parts))
        if self.images or image_parts(self.parts):
            self._sync_image_parts()
        self._name_values()
        if self.episode_ids is not None and len(self.episode_ids) != self.num_episodes:
            object.__setattr__(self, "episode_ids", None)
        if self.env is None:
            object.__setattr__(self, "env_source", None)
        elif self.env_source is None or self.env_source.name != self.env:
            object.__setattr__(self, "env_source", EnvSource(self.env))

    def _name_values(self) -> None:
        """Give default names where the source had none. They are made anew, since `replace` may change the parts."""
        actions = [f"action[{index}]" for index in range(self.action_dim)] if self.action_dim > 1 else ["action"]
        for name, default in (("observation_names", value_names(self.parts)), ("action_names", tuple(actions))):
            given = getattr(self, name)
            is_default = isinstance(given, _DefaultNames) or len(given) != len(default)
            object.__setattr__(self, name, _DefaultNames(default) if is_default else tuple(given))

    def _sync_image_parts(self) -> None:
        """Make the image parts match `images`, and put `images` in the order of the parts."""
        parts = {name: part for name, part in self.parts.items() if part.kind != "image" or name in self.images}
        for name, frames in self.images.items():
            if len(frames) != len(self):
                raise ValueError(f"{name} has {len(frames):,} frames for {len(self):,} actions. Give one per step.")
            parts[name] = replace(parts.get(name) or frames.part(), shape=frames.shape[1:], kind="image")
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "images", {name: self.images[name] for name in image_parts(parts)})

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))  # so that a copy is read-only too

    @classmethod
    def from_arrays(
        cls,
        observations: ArrayLike | Mapping[str, ArrayLike],
        actions: ArrayLike,
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        next_observations: ArrayLike | Mapping[str, ArrayLike] | None = None,
        episode_ids: ArrayLike | None = None,
        env: "EnvLike | None" = None,
        env_kwargs: Mapping[str, object] | None = None,
        action_kind: ActionKind | None = None,
    ) -> "Episodes":
        """Make a dataset from copies of these arrays, which have one row for each step.

        Float actions are continuous, unless `env` or `action_kind` says otherwise. `observations` may be a dict of
        parts. Arrays of uint8 [N, height, width, channels] are images.

        Example:
            >>> wb.Episodes.from_arrays(np.zeros((5, 3)), [0, 1, 1, 0, 1], episode_ids=[0, 0, 0, 1, 1]).lengths
            array([3, 2])
        """
        given = {"observations": observations, "next_observations": next_observations, "actions": actions}
        given |= {"rewards": rewards, "terminated": terminated, "truncated": truncated, "episode_ids": episode_ids}
        source = None if env is None and not env_kwargs else EnvSource.of(env, env_kwargs)
        return assembly.from_arrays(cls, given, source, action_kind)

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def obs_dim(self) -> int:
        """How many values the flat observation has."""
        return self.observations.shape[1]

    @property
    def action_kind(self) -> ActionKind:
        """Whether an action is one class ("discrete"), several ("multi"), or real numbers ("continuous")."""
        if self.choices:
            return "multi"
        return "discrete" if self.discrete else "continuous"

    @property
    def discrete(self) -> bool:
        """Whether an action is one choice among `classes`."""
        return self.actions.ndim == 1

    @property
    def action_dim(self) -> int:
        """How many numbers or choices an action has."""
        return 1 if self.discrete else self.actions.shape[1]

    @property
    def num_actions(self) -> int:
        """The number of classes; 0 unless the actions are discrete."""
        return len(self.classes)

    @property
    def num_episodes(self) -> int:
        """The number of episodes; 0 for bare pairs."""
        return len(self._ends)

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps in each episode."""
        return np.diff(self._ends, prepend=-1)

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.flatnonzero(self.terminated | self.truncated)

    @property
    def action_labels(self) -> tuple[Label, ...] | None:
        """The label of each action index, or None if the labels are the indices."""
        return None if self.classes == tuple(range(self.num_actions)) else self.classes

    @property
    def raw_actions(self) -> np.ndarray:
        """The actions as the user gave them: labels in place of indices."""
        if self.choices:
            pairs = zip(self.choices, self.actions.T, strict=True)
            return np.column_stack([np.array(classes)[indices] for classes, indices in pairs])
        return self.actions if self.action_labels is None else np.array(self.classes)[self.actions]

    def answerable(self, env: "EnvFacts | None" = None) -> tuple[np.ndarray, ...]:
        """A class mask for each dimension of the action: true where the class is in the data, or the env has it.

        Example:
            >>> data.answerable()
            (array([ True,  True,  True]),)
        """
        choices = (self.classes,) if self.discrete else self.choices
        allowed = []
        for index, classes in enumerate(choices):
            taken = self.actions if self.discrete else self.actions[:, index]
            known = env.choices[index] if env and len(env.choices) == len(choices) else ()
            allowed.append((np.bincount(taken, minlength=len(classes)) > 0) | [each in known for each in classes])
        return tuple(allowed)

    @property
    def returns(self) -> np.ndarray:
        """Each episode's sum of rewards. Empty without episodes or rewards."""
        if self.full_returns is not None:
            return self.full_returns
        if self.rewards is None or not self.num_episodes:
            return np.zeros(0)
        return np.add.reduceat(self.rewards, self._ends - self.lengths + 1, dtype=np.float64)

    @property
    def next_observations(self) -> np.ndarray:
        """A new [N, obs_dim] array, which is NaN where the next observation is unknown."""
        if self.successors is not None and len(self.successors) == len(self):
            return self.successors.copy()
        following = np.roll(self.observations, -1, axis=0)
        following[self._ends if self.num_episodes else slice(None)] = (
            np.nan if self.successors is None else self.successors
        )
        return following

    @property
    def has_observation_names(self) -> bool:
        """Whether `observation_names` came from the source."""
        return not isinstance(self.observation_names, _DefaultNames)

    @property
    def has_action_names(self) -> bool:
        """Whether `action_names` came from the source."""
        return not isinstance(self.action_names, _DefaultNames)

    def observation_name(self, index: int) -> str:
        """The name of one column of `observations`.

        Example:
            >>> data.observation_name(1)
            'obs[1]'
        """
        return self.observation_names[index]

    def action_name(self, index: int) -> str:
        """The name of one of an action's numbers or choices.

        Example:
            >>> data.action_name(0)
            'action'
        """
        return self.action_names[index]

    def require_episodes(self, purpose: str) -> None:
        """Raise a `ValueError` for bare pairs, which says that `purpose` needs episodes.

        Example:
            >>> data.require_episodes("My windowing")
        """
        if not self.num_episodes:
            raise ValueError(f"{purpose} needs episodes, and this data is bare pairs. Add episode ids or done flags.")

    def flattened(self) -> "Episodes":
        """The same steps, with each image's pixels among the columns of `observations`.

        Example:
            >>> wb.Episodes.from_arrays(np.zeros((2, 6, 6, 3), np.uint8), [0, 1]).flattened().observations.shape
            (2, 108)
        """
        return flatten_images(self) if self.images else self

    def demonstrations(self) -> Demonstrations:
        """The (observation, action) pairs, for `BcTrainer`.

        Example:
            >>> data.demonstrations()
            Demonstrations(len=3000, obs_dim=2, discrete=True)
        """
        if self.choices:
            raise ValueError(
                "Demonstrations hold one discrete choice per step, and this data has several. Pick one with "
                "load_dataset(data, actions=[0], action_kind='discrete'), or train on them all with sweep."
            )
        return Demonstrations(self.flattened().observations, self.actions)

    def select(self, episode_indices: Sequence[int] | np.ndarray) -> "Episodes":
        """Select episodes by a list of indices, in that order, or by a boolean mask.

        Example:
            >>> data.select([0, 2]).num_episodes, data.select(data.returns > 0).num_episodes
            (2, 50)
        """
        return subsets.select_episodes(self, episode_indices)

    def drop(self, indices: int | Sequence[int] | np.ndarray) -> "Episodes":
        """The data without these episodes, which are given by their indices, their ids as text, or a boolean mask.

        Example:
            >>> data.drop([0, 2]).num_episodes, data.drop(data.audit()["suspect"]).num_episodes
            (48, 50)
        """
        return subsets.drop_episodes(self, indices)

    def select_steps(self, mask: np.ndarray) -> "Episodes":
        """The steps where `mask` is true. Each stretch of an episode becomes an episode, truncated where it is cut.

        Example:
            >>> data.select_steps(np.arange(len(data)) < 100).lengths
            array([60, 40])
        """
        return subsets.select_steps(self, mask)

    def split(self, val_fraction: float, seed: int) -> tuple["Episodes", "Episodes"]:
        """(train, val), with about `val_fraction` of the data in `val`. With `seed=0`, this is a sweep's split.

        Whole episodes are held out, or stretches of time if there are too few. Copies of an episode stay on one side.
        If the data has its own validation split, that is used instead. Its test split is in neither part.

        Example:
            >>> train, val = data.split(0.1, seed=0)
            >>> train.num_episodes, val.num_episodes
            (45, 5)
        """
        train, val = split_masks(self, val_fraction, seed)
        return self.select_steps(train), self.select_steps(val)

    def top(self, fraction: float) -> "Episodes":
        """The floor(fraction x episodes) episodes with the highest returns, and at least one, in their own order.

        Example:
            >>> data.top(0.2).num_episodes
            10
        """
        return self.select(subsets.top_episodes(self, fraction, np.arange(self.num_episodes)))

    def with_env(self, env_id: "EnvLike", env_kwargs: Mapping[str, object] | None = None) -> "Episodes":
        """The same steps, with this env attached. The env decides the kind of action, and must fit the data.

        Example:
            >>> wb.Episodes.from_arrays(np.zeros((2, 4)), [0, 1]).with_env("CartPole-v1").env
            'CartPole-v1'
        """
        return fitting.with_env(self, EnvSource.of(env_id, env_kwargs))

    def with_tasks(self, tasks: str | Sequence[str] | np.ndarray | None) -> "Episodes":
        """The same steps with one task for all episodes, a task for each, or none.

        Where there are several tasks, the observation gains a last part: a category named `task`.

        Example:
            >>> data.with_tasks(["go left"] * 20 + ["go right"] * 30).observation_names
            ('obs[0]', 'obs[1]', 'task')
        """
        return with_episode_tasks(self, tasks)

    def fingerprint(self) -> str:
        """A hash of everything that affects training. Names, the path, notices and successes don't count.

        Example:
            >>> data.fingerprint() == data.select(range(50)).fingerprint()
            True
        """
        arrays = [getattr(self, name) for name in (*STEP_FIELDS, "successors")]
        splits = {name: members.tolist() for name, members in self.splits.items()}
        about = [self.classes, self.env, splits, [None if array is None else array.shape for array in arrays]]
        # Fields that format 1 lacks count only if they are set, so that its data keeps its fingerprint.
        if not is_plain(self.parts):
            about.append({"parts": parts_to_json(self.parts)})
        if self.choices:
            about.append({"choices": self.choices})
        if len(set(self.tasks or ())) > 1:
            about.append({"tasks": self.tasks})
        if self.env_source and not self.env_source.is_bare_id:
            about.append({"env": self.env_source.to_json()})
        if self.bootstrap_ends is not None and self.bootstrap_ends.any():
            arrays.append(self.bootstrap_ends)
        arrays += [frames.digests().view(np.uint8) for frames in self.images.values()]
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
        for array in arrays:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def summary(self) -> dict[str, Any]:
        """The data's sizes, env and mean return, as plain values for JSON.

        Example:
            >>> data.summary()["steps"]
            3000
        """
        return summaries.summary(self)

    def to_frame(self) -> "pd.DataFrame":
        """A DataFrame with one row for each step, which `load_dataset` can read back. Images are left out.

        The columns have the data's own names, with `obs_` or `action_` in front where that is needed to tell the role.

        Example:
            >>> data.to_frame()[["episode", "obs_0", "action", "reward"]].shape
            (3000, 4)
        """
        from workbench.readers.dataframe import to_frame

        return to_frame(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file that `load_dataset` reads back unchanged.

        Example:
            >>> data.save("demos.npz")
        """
        from workbench.readers.formats.saved import write

        write(self, path)

    def check(self) -> checks.Findings:
        """Find the problems in this data that would spoil cloning. The serious findings come first.

        Each finding has a `kind`, a `problem` and `advice`, and says whether it is `serious`.

        Example:
            >>> data.select([0, 0]).check()
            Hint (few_episodes): There are only 2 episodes. ...
            Hint (duplicate_episodes): Episode 1 is a copy of episode 0. ...
        """
        return checks.check(self)

    def audit(self) -> "pd.DataFrame":
        """Compare each episode with the others. A row has its measures, whether it is `suspect`, and the `reason`.

        It finds a take that was broken off, other units, a spike, an episode in which nothing moves, an unusual lag and
        a frozen sensor. `lag` is how many steps the observation comes after the action, and `idle_start` and `idle_end`
        count the steps without movement at each end. The index counts from 0, as `drop` and `plot_episode` do. Where
        the source calls the episodes otherwise, the column `id` says how.

        Example:
            >>> audit = data.audit()
            >>> audit[audit["suspect"]].index.tolist()
            []
        """
        import pandas as pd

        return pd.DataFrame(Audit(self).columns()).rename_axis("episode")

    def plot_episode(self, index: int) -> np.ndarray:
        """Draw one episode's observations and actions over time, and some frames. Returns the figure's axes.

        A joint shares its panel with the action that it follows.

        Example:
            >>> axes = data.plot_episode(0)
        """
        from workbench.data.plots import plot_episode

        return already_shown(plot_episode(self, index))

    def plot(self) -> np.ndarray:
        """Draw histograms of returns, lengths, actions and observations, and some frames. Returns the figure's axes.

        Example:
            >>> axes = data.plot()
        """
        from workbench.data.plots import plot

        return already_shown(plot(self))

    def overview(self) -> dict[str, str]:
        """The summary in words, as the rows of a short table.

        Example:
            >>> data.overview()["action"]
            'one of 0, 1, 2'
        """
        return summaries.overview(self)

    def __repr__(self) -> str:
        shown = ("steps", "episodes", "obs_dim", "num_actions", "action_dim", "env")
        return f"Episodes({', '.join(f'{key}={value!r}' for key, value in self.summary().items() if key in shown)})"

    def _repr_html_(self) -> str:
        return summaries.to_html(self)
