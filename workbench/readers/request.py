"""The last stage of loading: applies the user's env and options to the steps that were read, to give `Episodes`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from workbench.data.actions import denormalize
from workbench.data.arrays import counted, listed, rows
from workbench.data.building.assembly import assemble
from workbench.data.concatenation import SAME_RATE, concat
from workbench.data.envs.facts import EnvFacts
from workbench.data.envs.fitting import KEEP_ACTIONS, fitted
from workbench.data.envs.source import EnvSource
from workbench.data.episodes import Episodes
from workbench.data.frame_cache import frames_notices
from workbench.data.parts import TASK, task_names, width
from workbench.data.tasks import keeping_tasks, without_tasks
from workbench.readers.categories import encode_values, may_be_ids
from workbench.readers.columns import left_out_notice
from workbench.readers.copies import without_action_copies
from workbench.readers.episode_ids import with_only_named_ids
from workbench.readers.images import shrunk
from workbench.readers.joining import join
from workbench.readers.options import Options
from workbench.readers.picking import pick
from workbench.readers.signals import timing_notice
from workbench.readers.sources import Piece
from workbench.readers.steps import Steps


@dataclass(frozen=True)
class Request:
    """The user's options, and how they are applied to what was read to give `Episodes`."""

    options: Options
    env: EnvSource | None
    env_kwargs: Mapping[str, object] | None
    action_kind: str | None

    def finish(self, pieces: list[Piece], notices: list[str]) -> Episodes:
        datasets = [self._from_saved(piece) for piece in pieces if isinstance(piece, Episodes)]
        if steps := [piece for piece in pieces if isinstance(piece, Steps)]:
            datasets.append(self._from_steps(join(steps) if steps[0].name or len(steps) > 1 else steps[0]))
        data = datasets[0] if len(datasets) == 1 else concat(datasets)
        return replace(data, notices=(*data.notices, *notices)) if notices else data

    def _user_env(self, named: EnvSource | str | None) -> EnvSource | None:
        """The env that the user gave, or else the source's env with the user's `env_kwargs`.

        None if the user gave neither.
        """
        if self.env or not self.env_kwargs:
            return self.env
        if named is None:
            raise ValueError("env_kwargs goes with an id, and the data names no env. Pass env= too.")
        return EnvSource.of(EnvSource(named) if isinstance(named, str) else named, self.env_kwargs)

    def _from_saved(self, data: Episodes) -> Episodes:
        """Options pick among the observation's other parts, and the task stays its last."""
        if self.options.task_key not in (None, TASK):
            raise ValueError("tasks: built-in or saved data has no columns to pick from. Use data.with_tasks([...]).")
        if self.options.tasks is False:
            data = without_tasks(data)
        if task_names(data.parts) and (self.options.observations is not None or self.options.category_keys):
            return keeping_tasks(replace(self, options=self.options.without_task_part())._from_episodes, data)
        return self._from_episodes(data)

    def _from_episodes(self, data: Episodes) -> Episodes:
        env, observations, actions = self._user_env(data.env_source), self.options.observations, self.options.actions
        if self.options.rewards not in (None, "reward", "rewards"):
            raise ValueError(f"rewards: built-in or saved data has no column {self.options.rewards!r}. Leave it out.")
        if observations is not None or actions is not None or self.action_kind is not None:
            data = pick(replace(data, env=None) if env else data, observations, actions, self.action_kind)
        data = self._with_categories_and_size(data)
        if notices := [notice for notice in frames_notices(data.images.values()) if notice not in data.notices]:
            data = replace(data, notices=(*data.notices, *notices))
        if self.options.normalized_actions is not None and data.env is None and data.action_kind == "continuous":
            data = replace(data, normalized_actions=self.options.normalized_actions)
        if env is None:
            return data
        return data.with_env(env) if self.action_kind in (None, env.facts.action_kind) else fitted(data, env)

    def _with_categories_and_size(self, data: Episodes) -> Episodes:
        if self.options.episodes is not None or self.options.time is not None:
            notice = "The data is in steps and episodes already, so episodes= and time= were not used."
            data = replace(data, notices=(*data.notices, notice))
        if wanted := self.options.category_keys:
            vectors = [data.observations] if data.successors is None else [data.observations, data.successors]
            (observations, *successors), parts = encode_values(wanted, data.parts, data.observation_names, vectors)
            data = replace(data, observations=observations, successors=next(iter(successors), None), parts=parts)
        if size := self.options.frame_size:
            images = {name: shrunk(name, frames, size) for name, frames in data.images.items()}
            parts = {name: replace(part, is_shrunk=name in images) for name, part in data.parts.items()}
            data = replace(data, images=images, parts=parts)
        return data

    def _from_steps(self, steps: Steps) -> Episodes:
        facts = self._env_facts(steps.header.env)
        is_declared = steps.header.parts or steps.header.observations or (facts and facts.obs_dim == width(steps.parts))
        if self.options.observations is None and not is_declared:
            steps = without_action_copies(steps)
        if self.options.episodes is not None:
            steps = replace(steps, arrays=with_only_named_ids(steps.arrays))
        steps, is_normalized = self._with_action_units(steps, facts)
        header, notices = steps.header, list(steps.header.notices)
        if header.timings:
            notices.append(timing_notice(header.timings))
        if steps.bad_rows:
            notices.append(self._bad_rows_notice(steps))
        if self.options.observations is None and self.options.categories is None and facts is None:
            _refuse_lone_integer(steps)
        if header.left_out:
            notices.append(left_out_notice(header.left_out))
        data = assemble(
            Episodes,
            steps.arrays,
            env=self._user_env(header.env),
            action_kind=self.action_kind,
            declared_env=header.env,
            declared_kind=header.action_kind,
            declared_choices=header.choices if self.options.actions is None else (),
            parts=steps.parts,
            images=steps.images,
            locate=header.locate,
            normalized_actions=is_normalized,
            is_timed=header.fps is not None,  # a simulator's log has a steady clock too, and an exact limit
        )
        if header.possible_ids and not data.num_episodes:
            first, *others = header.possible_ids
            notices.append(
                f"Nothing marks episodes. If {first} says which episode a row belongs to, pass episodes={first!r}."
                + (f" It could also be {listed(others, 3)}." if others else "")
            )
        columns = (role if group == [role] else f"{listed(group, 4)} as {role}" for role, group in steps.roles.items())
        return replace(
            data,
            sources="; ".join(columns),
            observation_names=(*steps.observation_names, TASK) if task_names(data.parts) else steps.observation_names,
            action_names=steps.action_names if len(steps.action_names) == data.action_dim else (),  # none if one-hot
            fps=header.fps or _shared_rate(header.clock_rates),
            notices=(*notices, *data.notices),
        )

    def _env_facts(self, named: EnvSource | str | None) -> EnvFacts | None:
        """The spaces of the user's env, or else of the source's. None if there is no env that can be made."""
        env = self._user_env(named) or (EnvSource(named) if isinstance(named, str) else named)
        return env.facts if env and not env.problem() else None

    def _with_action_units(self, steps: Steps, facts: EnvFacts | None) -> tuple[Steps, bool]:
        """Rescale normalized actions if the file has their bounds. The flag is true if they need an env's bounds."""
        normalization, actions = steps.header.normalization, steps.arrays["actions"]
        bounds = normalization.bounds if normalization else None
        is_normalized = self.options.normalized_actions
        if is_normalized is None:
            known = bounds or (facts.bounds if facts else None)
            is_normalized = normalization is not None and normalization.applies_to(actions, known)
        if not is_normalized or bounds is None:
            return steps, is_normalized
        notice = f"The actions were stored in [-1, 1], and were rescaled to the file's action space. {KEEP_ACTIONS}"
        arrays = steps.arrays | {"actions": denormalize(rows(actions), *bounds)}
        return replace(steps, arrays=arrays, header=steps.header.with_notice(notice)), False

    def _bad_rows_notice(self, steps: Steps) -> str:
        share = f"{steps.bad_rows:,} of {counted(len(steps), 'row')}"
        if steps.bad_rows >= len(steps):
            raise ValueError(f"{steps.first_fault} Every row is bad, so pick other columns.")
        if self.options.bad_rows == "refuse":
            raise ValueError(f'{steps.first_fault} Bad rows: {share}. To go on without them, pass bad_rows="drop".')
        return f"Dropped {share} as bad. Episodes are cut short at each gap, so returns are those of the pieces."


def _shared_rate(clock_rates: list[float | None]) -> float | None:
    """The frame rate that the times show, if all the recordings that have a steady one agree."""
    rates = sorted(filter(None, clock_rates))
    is_shared = 2 * len(rates) > len(clock_rates) and math.isclose(rates[0], rates[-1], rel_tol=SAME_RATE)
    return rates[len(rates) // 2] if is_shared else None


def _refuse_lone_integer(steps: Steps) -> None:
    """One column of integers may be a state's id or a magnitude, and a policy that takes one for the other is poor."""
    (part, *others), columns = steps.parts.values(), list(steps.shapes)
    if others or part.kind != "vector" or part.size != 1 or steps.header.parts:
        return
    if may_be_ids(steps.arrays["observations"], steps.kinds[columns[0]], steps.header.is_text_file):
        raise ValueError(
            f'The observation is one column of whole numbers, "{columns[0]}", which may be ids or magnitudes. If they '
            f"are ids or labels, pass categories=[{columns[0]!r}]. If they are magnitudes, pass categories=[]."
        )
