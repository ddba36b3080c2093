"""`concat` joins datasets, and matches their values by name."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.data.actions import read_actions
from workbench.data.arrays import listed
from workbench.data.categories import relabelled, shared_categories
from workbench.data.envs.source import EnvSource
from workbench.data.episodes import STEP_FIELDS, Episodes
from workbench.data.images import join_images
from workbench.data.parts import columns_of, has_keys, in_words, is_plain, task_names, value_names, with_sorted_keys
from workbench.data.tasks import refuse_mixing, step_tasks, with_step_tasks, without_tasks
from workbench.notebook.errors import public

# Names such as `obs[0]`, `state_1` or `2`, which give a value's position and say nothing of its meaning.
_POSITIONAL = re.compile(r"(?i)((obs(ervations?)?|states?|act(ion)?s?|acs|[sa])[_. ]?)*(_t)?\d*")

SAME_RATE = 0.05  # how far frame rates may differ, as those that are measured on a wall clock do


@public
def concat(*datasets: Episodes | Iterable[Episodes]) -> Episodes:
    """Join datasets, given one by one or as a list. Named values are matched by name, and others by position.

    Names that don't match are refused, as are different frame rates. What only some of the datasets have, such as
    rewards, is left out. Tasks are matched by their text.

    Example:
        >>> wb.concat(data, data.top(0.1)).num_episodes
        55
    """
    sets = [data for each in datasets for data in (each if isinstance(each, Iterable) else [each])]
    if not sets or not all(isinstance(data, Episodes) for data in sets):
        raise ValueError("concat takes one or more Episodes. Load files with load_dataset first.")
    sets = [data for data in sets if len(data)] or sets[:1]
    notices: list[str] = []
    tasks, known_tasks = _join_tasks(sets, notices), [task for data in sets for task in task_names(data.parts)]
    sets = [without_tasks(data) for data in sets]
    _check_compatible(sets)
    fps = _shared_fps(sets)
    env = _shared_env([data.env_source for data in sets if data.env_source], notices)
    if env and any(data.env is None for data in sets):
        sets = [data if data.env else data.with_env(env) for data in sets]
    categories = shared_categories(data.parts for data in sets)
    sets, layout = _align_observations([relabelled(data, categories) for data in sets])
    sets, action_names = _align_actions(sets)

    fields = _join_steps(sets, notices) | _join_actions(sets) | layout
    joined = Episodes(
        **fields,
        action_names=action_names,
        normalized_actions=sets[0].normalized_actions,
        fps=fps,
        episode_ids=tuple(each for data in sets for each in data.episode_ids or ()) or None,  # if all have them
        env=env.name if env else None,
        env_source=env,
        splits=_join_splits(sets),
        notices=tuple(dict.fromkeys([*(notice for data in sets for notice in data.notices), *notices])),
    )
    return with_step_tasks(joined, tasks, known_tasks)


def _join_tasks(sets: list[Episodes], notices: list[str]) -> np.ndarray | None:
    """Each step's task, if all of the datasets have tasks."""
    known = [texts for data in sets if (texts := step_tasks(data)) is not None]
    if len(known) == len(sets):
        return np.concatenate(known)
    if known:
        refuse_mixing(known, "one of the datasets", 'Name its task first, as in data.with_tasks("stack the cups").')
        notices.append("Only some of the joined datasets named their task, so the task was left out.")
    return None


def _check_compatible(sets: list[Episodes]) -> None:
    kinds = {
        (data.obs_dim, data.action_kind, data.action_dim, data.raw_actions.dtype.kind == "U", data.num_episodes > 0)
        for data in sets
    }
    if len(kinds) > 1 or len({data.env for data in sets} - {None}) > 1:
        raise ValueError(
            f"Can't join {listed(map(repr, sets))}: they need the same env, observation size and kind of action, "
            "and episodes in all or none."
        )
    if len({frozenset(data.images) for data in sets}) > 1:
        each = " with those of ".join(dict.fromkeys(in_words(data.parts) for data in sets))
        raise ValueError(
            f"Can't join observations of {each}. "
            "Load each dataset with the same images, as observations={name: column}."
        )
    if len({data.normalized_actions for data in sets}) > 1:
        raise ValueError("Can't join actions that are still in [-1, 1] with others. Give each dataset its env first.")


def _shared_fps(sets: list[Episodes]) -> float | None:
    rates = [data.fps for data in sets if data.fps]
    for fps in rates:
        if not math.isclose(fps, rates[0], rel_tol=SAME_RATE):
            raise ValueError(
                f"Can't join datasets whose frame rates differ: {rates[0]:g} fps and {fps:g} fps. A step would last "
                "longer in one than in the other. Record or resample them at one rate."
            )
    return rates[0] if rates else None


def _shared_env(sources: list[EnvSource], notices: list[str]) -> EnvSource | None:
    if not sources:
        return None
    shared = max(sources, key=lambda source: source.factory is not None)  # prefer one that can be made
    for source in sources:
        if not source.is_like(shared):
            raise ValueError(
                f"Can't join data from different envs: {shared}, and {source}. "
                "If one env suits them all, give it to each dataset with with_env."
            )
    if len({id(source.factory) for source in sources if source.factory}) > 1:
        notices.append(f"The joined datasets each had their own {shared.name}. Rollouts use that of the first.")
    return shared


def _align_observations(sets: list[Episodes]) -> tuple[list[Episodes], dict[str, Any]]:
    """The datasets with their observation columns in one order, and the `parts` and names of the result."""
    structured = max(sets, key=lambda data: not is_plain(data.parts))  # the first whose parts have keys or categories
    sets = [_align_parts(data, structured) for data in sets]
    # Names that only repeat the names of keyed parts have been matched with those parts.
    own_names = [
        () if has_keys(data.parts) and data.observation_names == value_names(data.parts) else data.observation_names
        for data in sets
    ]
    first = max(range(len(sets)), key=lambda i: (_are_meaningful(own_names[i]), not is_plain(sets[i].parts)))
    advice = "Load each dataset with the same names, as observations={name: column}."
    orders = [_order_by_name(names, own_names[first], "observations", advice) for names in own_names]
    sets = [_reorder_observations(data, order) for data, order in zip(sets, orders, strict=True)]

    reference, layout = sets[first], dict[str, Any]()
    if is_plain(reference.parts) and not is_plain(structured.parts):
        layout["parts"] = structured.parts
    elif not is_plain(reference.parts) or all(dict(data.parts) == dict(reference.parts) for data in sets):
        layout["parts"] = reference.parts
    if reference.has_observation_names:
        layout["observation_names"] = reference.observation_names
    return sets, layout


def _align_parts(data: Episodes, reference: Episodes) -> Episodes:
    """`data` with its parts in the reference's order, if they have the same names."""
    sizes, wanted = ({name: part.size for name, part in each.parts.items()} for each in (data, reference))
    if sizes == wanted and list(sizes) != list(wanted):
        places = columns_of(data.parts)
        order = [column for name in reference.parts for column in places[name]]
        return replace(_reorder_observations(data, order), parts=reference.parts)
    if sizes != wanted and has_keys(reference.parts):
        if _are_meaningful(data.observation_names) and not has_keys(data.parts):
            advice = "Load each dataset with the same parts, as observations={name: column}."
            by_name = _order_by_name(data.observation_names, reference.observation_names, "observations", advice)
            return _reorder_observations(data, by_name)
        if has_keys(data.parts) or list(wanted) != _flattening_order(data, reference):
            raise ValueError(
                f"Can't join observations of {in_words(reference.parts)} with those of {in_words(data.parts)}. "
                "Load each dataset with the same parts, as observations={name: column}."
            )
    return data


def _flattening_order(data: Episodes, reference: Episodes) -> list[str]:
    """The order in which the unnamed vector of `data` holds the reference's parts: that of their env."""
    env = reference.env_source
    parts = env.facts.parts if env and not env.problem() else with_sorted_keys(reference.parts)
    return list(with_sorted_keys(parts) if any(part.sorts_keys for part in data.parts.values()) else parts)


def _reorder_observations(data: Episodes, order: list[int] | None) -> Episodes:
    if order is None:
        return data
    return replace(
        data,
        observations=data.observations[:, order],
        successors=None if data.successors is None else data.successors[:, order],
        observation_names=tuple(data.observation_names[i] for i in order) if data.has_observation_names else (),
    )


def _align_actions(sets: list[Episodes]) -> tuple[list[Episodes], tuple[str, ...]]:
    """The datasets with their action columns in one order, and the names of those columns."""
    reference = max(sets, key=lambda data: _are_meaningful(data.action_names))
    advice = "Pick the same columns with actions=[...], or rename them: dataclasses.replace(data, action_names=...)."
    aligned = []
    for data in sets:
        if order := _order_by_name(data.action_names, reference.action_names, "actions", advice):
            choices = data.choices and tuple(data.choices[i] for i in order)
            aligned.append(replace(data, actions=data.actions[:, order], choices=choices))
        else:
            aligned.append(data)
    return aligned, reference.action_names if reference.has_action_names else ()


def _order_by_name(names: Sequence[str], wanted: Sequence[str], what: str, advice: str) -> list[int] | None:
    """The index in `names` of each wanted name. None if the columns stay as they are."""
    ours, theirs = ([_plain_name(name) for name in each] for each in (names, wanted))
    if ours == theirs:
        return None
    if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
        places = {name: index for index, name in enumerate(ours)}
        return [places[name] for name in theirs]
    if _are_meaningful(names) and _are_meaningful(wanted):
        raise ValueError(f"Can't join {what} named {listed(wanted)} with those named {listed(names)}. {advice}")
    return None


def _plain_name(name: str) -> str:
    """The name without what `to_frame` changes in it, so that a dataset matches a table that was made from it."""
    return re.sub(r"^(obs|action)[_/]", "", re.sub(r"\[(\d+)\]$", r"_\1", name))


def _are_meaningful(names: Sequence[str]) -> bool:
    return not all(_POSITIONAL.fullmatch(_plain_name(name)) for name in names)


def _join_steps(sets: list[Episodes], notices: list[str]) -> dict[str, Any]:
    joined: dict[str, Any] = {}
    joined["images"] = {name: join_images(name, [data.images[name] for data in sets]) for name in sets[0].images}
    for name in (*STEP_FIELDS, "successes"):
        arrays = [array for data in sets if (array := getattr(data, name)) is not None]
        joined[name] = np.concatenate(arrays) if len(arrays) == len(sets) else None
        if 0 < len(arrays) < len(sets):
            notices.append(f"Only some of the joined datasets had {name}, so the {name} were left out.")
    if any(data.successors is not None for data in sets):
        joined["successors"] = np.concatenate([data.next_observations for data in sets])
    if any(data.bootstrap_ends is not None for data in sets):
        masks = [np.zeros(len(data), bool) if data.bootstrap_ends is None else data.bootstrap_ends for data in sets]
        joined["bootstrap_ends"] = np.concatenate(masks)
    return joined


def _join_actions(sets: list[Episodes]) -> dict[str, Any]:
    """The classes of the joined actions, and the actions numbered anew if the datasets' classes differ."""
    first = sets[0]
    if all((data.classes, data.choices) == (first.classes, first.choices) for data in sets):
        return {"classes": first.classes, "choices": first.choices}
    labels = np.concatenate([data.raw_actions for data in sets])
    by_choice = zip(*(data.choices or (data.classes,) for data in sets), strict=True)
    known = [sorted(set().union(*classes)) for classes in by_choice]
    # Text labels are read anew, which merges those that differ only in spelling.
    actions = read_actions(labels, first.action_kind, () if labels.dtype.kind == "U" else known)
    return {"actions": actions.values, "classes": actions.classes, "choices": actions.choices}


def _join_splits(sets: list[Episodes]) -> dict[str, np.ndarray]:
    splits: dict[str, np.ndarray] = {}
    for data, offset in zip(sets, np.cumsum([0, *(data.num_episodes for data in sets)]), strict=False):
        for name, members in data.splits.items():
            splits[name] = np.append(splits.get(name, members[:0]), members + offset)
    return splits
