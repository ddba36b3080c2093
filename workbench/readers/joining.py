"""Joins the steps of several files into those of one dataset."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from workbench.data.arrays import listed
from workbench.data.building.roles import END_FLAGS, SPLIT, VECTORS, Arrays
from workbench.data.categories import recode, shared_categories, with_labels
from workbench.data.episode_names import id_texts
from workbench.data.images import join_images
from workbench.data.tasks import refuse_mixing
from workbench.readers import names
from workbench.readers.files import with_location
from workbench.readers.splits import splits_by_name
from workbench.readers.steps import Steps
from workbench.readers.table import start_flags

_SHARD = re.compile(r"(^|_)(part|shard|chunk|batch|of)_\d")  # matches a normalized name
_FLAGS = (*END_FLAGS, "episode_starts", "cuts", "bad", "parallel")  # false in a file that lacks them
_LOAD_APART = "Load only the files that belong together, as a glob or a list"


def join(pieces: list[Steps]) -> Steps:
    """Concatenate the pieces, matching their columns by name. A file ends an episode unless the next continues it."""
    first, categories = pieces[0], shared_categories(piece.parts for piece in pieces)
    for piece in pieces:
        piece.arrays |= {
            role: recode(piece.arrays[role], piece.parts, categories) for role in VECTORS if role in piece.arrays
        }
        piece.parts = with_labels(piece.parts, categories)
        _align_columns(piece, first)
        _check_rows(piece, first)
    notices = _deduplicate(notice for piece in pieces for notice in piece.header.notices)
    fps = _shared_fps(pieces)
    lengths = np.array([len(piece) for piece in pieces])
    splits = splits_by_name([piece.name for piece in pieces], [piece.split for piece in pieces])
    groups = [piece.arrays.pop("episode_labels", None) for piece in pieces]
    roles = _shared_roles(pieces, notices)
    marks = _split_marks(splits, lengths)
    if "episode_ids" in roles:
        are_local = _ids_are_local(pieces)
        labels = _labels(pieces, [piece.arrays["episode_ids"] for piece in pieces], with_files=are_local)
        _renumber(pieces, range(len(pieces)) if are_local else splits)
    else:
        labels = _labels(pieces, groups, with_files=True)
        marks |= _file_ends(pieces, splits, lengths, notices)

    arrays: Arrays = {} if labels is None else {"episode_labels": labels}
    for role in roles:  # one role at a time, to free the pieces' memory early
        defaults = (np.zeros(length, bool) for length in lengths)
        arrays[role] = np.concatenate(
            [piece.arrays.pop(role, default) for piece, default in zip(pieces, defaults, strict=True)]
        )
    arrays |= {role: arrays.get(role, False) | mark for role, mark in marks.items()}

    places, stops = [piece.name for piece in pieces], lengths.cumsum()

    def locate(row: int) -> str:
        index = stops.searchsorted(row, "right")
        return f"{places[index]}, row {row - stops[index] + lengths[index]}"

    left_out = list(dict.fromkeys(name for piece in pieces for name in piece.header.left_out))
    rates = [rate for piece in pieces for rate in piece.header.clock_rates]
    timings = [timing for piece in pieces for timing in piece.header.timings]
    return replace(
        first,
        arrays=arrays,
        images={name: join_images(name, [piece.images[name] for piece in pieces]) for name in first.images},
        roles={role: group for piece in reversed(pieces) for role, group in piece.roles.items() if role in arrays},
        header=replace(
            first.header, notices=notices, left_out=left_out, locate=locate, fps=fps, timings=timings, clock_rates=rates
        ),
        bad_rows=sum(piece.bad_rows for piece in pieces),
        first_fault=next((with_location(piece.name, piece.first_fault) for piece in pieces if piece.first_fault), ""),
    )


def _shared_fps(pieces: list[Steps]) -> float | None:
    """The frame rate of the pieces that give one. Actions at different rates mean different things."""
    rates = [(piece.name, piece.header.fps) for piece in pieces if piece.header.fps]
    for name, fps in rates:
        if not math.isclose(fps, rates[0][1], rel_tol=0.01):  # 29.97 is the same rate as 30
            raise ValueError(
                f"The frame rates differ: {name} has {fps:g} fps, and {rates[0][0]} has {rates[0][1]:g} fps. "
                f"{_LOAD_APART}, or resample them to one rate."
            )
    return rates[0][1] if rates else None


def _deduplicate(notices: Iterable[str]) -> list[str]:
    """Keep only the first of the notices that differ just in their numbers, since there may be thousands of files."""
    kinds: dict[str, str] = {}
    for notice in dict.fromkeys(notices):
        kinds.setdefault(re.sub(r"[\d,]+", "", notice), notice)
    return list(kinds.values())


def _align_columns(piece: Steps, first: Steps) -> None:
    """Reorder a piece's columns to match the first piece's. Refuse pieces that can't form one dataset."""
    own_env, env = piece.header.env, first.header.env
    if own_env and env and str(own_env) != str(env):
        raise ValueError(f"{piece.name} is from {own_env}, and {first.name} from {env}. {_LOAD_APART}.")
    if _action_units(piece) != _action_units(first):
        raise ValueError(
            f"{piece.name} holds {_action_units(piece)}, and {first.name} holds {_action_units(first)}. "
            "Load each with its env, and join them with wb.concat."
        )
    if piece.images.keys() != first.images.keys():
        ours, theirs = (listed(each.images) or "none" for each in (piece, first))
        raise ValueError(f"{piece.name} has the images {ours}, and {first.name} has {theirs}. {_LOAD_APART}.")
    for role, own, wanted in (
        ("observations", piece.observation_names, first.observation_names),
        ("actions", piece.action_names, first.action_names),
    ):
        if own == wanted:
            continue
        if sorted(own) != sorted(wanted) and piece.roles[role] == first.roles[role] and len(own) == len(wanted):
            raise ValueError(
                f"The {role} have different names: {piece.name} has {listed(own)}, and {first.name} has "
                f"{listed(wanted)}. {_LOAD_APART}, or give their values the same names."
            )
        if sorted(own) != sorted(wanted):
            shared = [name for name in first.roles[role] if name in piece.roles[role]]
            can_use_shared = shared and not len(shared) == len(first.roles[role]) == len(piece.roles[role])
            raise ValueError(
                f"{piece.name} has {listed(piece.roles[role])} as its {role} ({len(own)} values), and {first.name} has "
                f"{listed(first.roles[role])} ({len(wanted)}). {_LOAD_APART}"
                + (f", or pass {role}={shared}." if can_use_shared else ".")
            )
        order = [own.index(name) for name in wanted]
        for each in VECTORS if role == "observations" else (role,):
            if each in piece.arrays:
                piece.arrays[each] = piece.arrays[each][:, order]


def _action_units(piece: Steps) -> str:
    if (normalization := piece.header.normalization) is None or piece.arrays["actions"].dtype.kind != "f":
        return "the env's own actions"
    bounds = " from {} to {}".format(*normalization.bounds) if normalization.bounds else ""
    return f"{normalization.library}'s normalized actions{bounds}"


def _check_rows(piece: Steps, first: Steps) -> None:
    """Check the row counts now, while a wrong count can still be traced to its file."""
    for name, frames in piece.images.items():
        if len(frames) != (count := len(piece.arrays["observations"])):
            raise ValueError(f"{piece.name} has {len(frames)} frames of {name} for {count} rows. Give one per step.")
    extra, usual = (len(each.arrays["observations"]) - len(each) for each in (piece, first))
    is_marked = {"episode_starts", "episode_ids", "cuts", "steps", *END_FLAGS} & set(piece.arrays)
    if extra < 0 or (extra > 1 and not is_marked) or (extra > 0) != (usual > 0):
        raise ValueError(
            f"{piece.name} has {len(piece) + extra} observations and {len(piece)} actions. Give one of each per step, "
            "and a final observation in every episode or in none."
        )
    for role, array in piece.arrays.items():
        if role != "observations" and len(array) != len(piece):
            raise ValueError(
                f"{piece.name} has {len(array)} rows of {role} and {len(piece)} actions. Give one of each per step."
            )


def _shared_roles(pieces: list[Steps], notices: list[str]) -> list[str]:
    shared = []
    for role in dict.fromkeys(role for piece in pieces for role in piece.arrays):
        lacking = [piece.name for piece in pieces if role not in piece.arrays]
        if not lacking or role in _FLAGS or role.startswith(SPLIT):
            shared.append(role)
        else:
            if role == "tasks":
                known = [piece.arrays[role] for piece in pieces if role in piece.arrays]
                refuse_mixing(known, lacking[0], f"{_LOAD_APART}, or pass tasks=False.")
            notices.append(f"Left out the {role.replace('_', ' ')}, as there are none in {listed(lacking, 3)}.")
    return shared


def _split_marks(splits: list[str], lengths: np.ndarray) -> Arrays:
    return {f"{SPLIT}{name}": np.repeat(np.equal(splits, name), lengths) for name in dict.fromkeys(splits) if name}


def _file_ends(pieces: list[Steps], splits: list[str], lengths: np.ndarray, notices: list[str]) -> Arrays:
    """For data with no episode ids, mark the files whose last row ends an episode."""
    if all(names.names_an_episode(piece.name) for piece in pieces):
        return {"episode_starts": start_flags(lengths)}
    are_shards = all(_SHARD.search(names.normalize(piece.name)) for piece in pieces)
    has_inner_ends = any(map(_has_inner_ends, pieces))
    stops = np.array([not _continues(*pair, are_shards, has_inner_ends) for pair in pairwise(pieces)], bool)
    stops |= np.array([before != after for before, after in pairwise(splits)], bool)
    if not stops.all():
        notices.append("The files were taken as parts of one table, so that episodes may span them.")
    elif not has_inner_ends and len(pieces) > 1:
        notices.append(f"Each of the {len(pieces):,} files or groups was taken as one episode.")
    cuts = np.zeros(lengths.sum(), bool)
    cuts[lengths.cumsum()[:-1][stops] - 1] = True
    return {"cuts": cuts} if stops.any() else {}


def _ids_are_local(pieces: list[Steps]) -> bool:
    """Whether each file numbers its own episodes, as opposed to all files sharing one numbering."""
    ids = [piece.arrays["episode_ids"] for piece in pieces]
    start_alike = len({each[0] for each in ids}) == 1
    counters = [piece.arrays.get("steps", np.zeros(0)) for piece in pieces]
    if any((np.diff(counter) == 1).any() for counter in counters):  # `regroup` uses the counter for other cases
        return start_alike and len({tuple(counter[:1]) for counter in counters}) == 1
    return start_alike or (_ids_recur(np.concatenate(ids)) and not any(map(_ids_recur, ids)))


def _labels(pieces: list[Steps], ids: Sequence[np.ndarray | None], with_files: bool) -> np.ndarray | None:
    """For each row, what the user calls its episode: its id, its file, or both."""
    if len(pieces) == 1:
        return ids[0]
    labels = []
    for piece, own in zip(pieces, ids, strict=True):
        if own is None:
            labels.append(np.full(len(piece), piece.name, object))
            continue
        starts = np.flatnonzero(np.append(True, own[1:] != own[:-1]))
        texts = [f"{text} in {piece.name}" if with_files else text for text in id_texts(own[starts])]
        labels.append(np.array(texts, object).repeat(np.diff(starts, append=len(own))))
    return np.concatenate(labels)


def _ids_recur(ids: np.ndarray) -> bool:
    runs = ids[np.append(True, ids[1:] != ids[:-1])]
    return len(np.unique(runs)) < len(runs)


def _renumber(pieces: list[Steps], owners: Iterable[object]) -> None:
    """Renumber the episodes so that different owners, which are files or splits, share no id."""
    numbers: dict[tuple[object, object], int] = {}
    for piece, owner in zip(pieces, owners, strict=True):
        distinct, inverse = np.unique(piece.arrays["episode_ids"], return_inverse=True)
        new_ids = [numbers.setdefault((owner, each), len(numbers)) for each in distinct.tolist()]
        piece.arrays["episode_ids"] = np.array(new_ids)[inverse]


def _has_inner_ends(piece: Steps) -> bool:
    """Whether a file marks several episodes. A flag that stays set until the file's last row doesn't count."""
    arrays = piece.arrays
    falling_edges = [arrays[role][:-1] & ~arrays[role][1:] for role in (*END_FLAGS, "cuts") if role in arrays]
    started = [arrays["episode_starts"][1:]] if "episode_starts" in arrays else []
    restarted = [arrays["steps"][1:] < arrays["steps"][:-1]] if "steps" in arrays else []
    return any(marks.any() for marks in (*falling_edges, *started, *restarted))


def _continues(before: Steps, after: Steps, are_shards: bool, has_inner_ends: bool) -> bool:
    """Whether an episode may continue from one file into the next. Without ids, a file is usually one episode."""
    if not (are_shards or has_inner_ends) or "cuts" in before.arrays:
        return False
    if "next_observations" in before.arrays:
        return bool(np.allclose(before.arrays["next_observations"][-1], after.arrays["observations"][0]))
    is_counted = "steps" in before.arrays and "steps" in after.arrays
    counter_continues = is_counted and bool(after.arrays["steps"][0] == before.arrays["steps"][-1] + 1)
    return counter_continues or are_shards or before.header.is_shard
