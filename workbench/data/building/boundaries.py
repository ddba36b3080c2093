"""Finds where episodes end, whether each terminated or was truncated, and which steps stop bootstrapping."""

from functools import reduce

import numpy as np

from workbench.data.arrays import counted
from workbench.data.building.autoreset import drop_reset_steps
from workbench.data.building.roles import END_FLAGS, SPLIT, Arrays

SHORTEST_LIMIT = 50  # Gymnasium's shortest; a shorter common length isn't taken for a time limit


def cut_into_episodes(
    arrays: Arrays, limit: int | None, is_timed: bool, notices: list[str]
) -> dict[str, np.ndarray | Arrays]:
    """Build the array fields of `Episodes` from arrays by role. `limit` is the env's time limit, if it is known.

    `is_timed` says that the steps were recorded at a frame rate.
    The role "frames" has an image index for each observation, and is returned with the indices of the kept steps.
    The role "tasks" is returned with a text for each kept step.
    The role "episode_labels" is by default the ids, and is returned with a value for each episode.
    """
    at_resets = None  # the final observations that reset steps held
    if len(arrays["observations"]) == len(arrays["actions"]):
        arrays, at_resets = drop_reset_steps(regroup(arrays, notices), notices)
    count = len(arrays["actions"])
    kept = ("observations", "actions", "rewards", "next_observations", "successes", "bootstrap_ends", "bad", "frames")
    steps = {role: array for role, array in arrays.items() if role in (*kept, "tasks") or role.startswith(SPLIT)}
    if (labels := arrays.get("episode_labels", arrays.get("episode_ids"))) is not None:
        steps["episode_labels"] = labels
    final_observations = None  # each episode's final observation
    if (ends := find_ends(arrays, limit, notices)) is None:
        steps["terminated"] = steps["truncated"] = np.zeros(count, bool)
    else:
        steps |= _classify_ends(arrays, ends, limit, is_timed, notices)
        last = np.flatnonzero(ends)
        if len(observations := steps["observations"]) == count + len(last):
            is_final = np.zeros(len(observations), bool)
            is_final[last + np.arange(1, len(last) + 1)] = True
            steps["observations"], final_observations = observations.compress(~is_final, axis=0), observations[is_final]
            if "frames" in steps:
                steps["frames"] = steps["frames"][~is_final]
        elif at_resets is not None and "next_observations" not in steps:
            final_observations = np.full((len(last), at_resets.shape[1]), np.nan, np.float32)
            final_observations[arrays["before_reset"][last]] = at_resets
        if "successes" in steps:
            lengths = np.diff(last, prepend=-1)
            steps["successes"] = np.logical_or.reduceat(steps["successes"], last + 1 - lengths).repeat(lengths)
    if len(steps["observations"]) != count:
        raise ValueError(
            f"There are {len(steps['observations'])} observations and {count} actions. Give one of each per step."
        )
    if "bad" in steps:
        steps, final_observations = _without_bad_rows(steps, final_observations)
    return _fields(steps, final_observations)


def _fields(steps: Arrays, final_observations: np.ndarray | None) -> dict[str, np.ndarray | Arrays]:
    per_step = ("observations", "actions", "rewards", "terminated", "truncated", "frames", "tasks")
    fields: dict[str, np.ndarray | Arrays] = {role: steps[role] for role in per_step if role in steps}
    if (successors := steps.get("next_observations") if final_observations is None else final_observations) is not None:
        fields["successors"] = successors
    if (ends := steps["terminated"] | steps["truncated"]).any():
        splits = {role: array for role, array in steps.items() if role.startswith(SPLIT)}
        fields["splits"] = {role.removeprefix(SPLIT): np.flatnonzero(array[ends]) for role, array in splits.items()}
        if "successes" in steps:
            fields["successes"] = steps["successes"][ends]
        if "episode_labels" in steps:
            fields["episode_labels"] = steps["episode_labels"][ends]
        if "bootstrap_ends" in steps and (inside := steps["bootstrap_ends"] & ~steps["terminated"]).any():
            fields["bootstrap_ends"] = inside
    return fields


def _without_bad_rows(steps: Arrays, final_observations: np.ndarray | None) -> tuple[Arrays, np.ndarray | None]:
    """Drop the bad rows, and truncate the episode at each gap, so that no transition or window spans one.

    A bad observation is marked by NaN.
    """
    good = ~steps["bad"] & ~np.isnan(steps["observations"]).any(axis=1)
    ends = steps["terminated"] | steps["truncated"]
    before_gap = np.append(~good[1:], False) & ~ends & ends.any()
    if final_observations is not None:
        by_end = np.full(((ends | before_gap).sum(), final_observations.shape[1]), np.nan, np.float32)
        by_end[ends[ends | before_gap]] = np.where(
            np.isnan(final_observations).any(axis=1, keepdims=True), np.nan, final_observations
        )
        final_observations = by_end[good[ends | before_gap]]
    steps = steps | {"truncated": steps["truncated"] | before_gap}
    return {role: array[good] for role, array in steps.items()}, final_observations


def regroup(arrays: Arrays, notices: list[str]) -> Arrays:
    """Sort the rows by episode, if parallel envs or a shuffle have interleaved them."""
    if "env_ids" in arrays and (np.diff(arrays["env_ids"].astype(float)) < 0).any():
        order = arrays["env_ids"].argsort(kind="stable")
        arrays = {role: array[order] for role, array in arrays.items()}
        notices.append("The rows of parallel envs were mixed, and were grouped by env.")
    if (ids := arrays.get("episode_ids")) is None:
        return arrays
    runs = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    if "env_ids" in arrays or len(np.unique(ids[runs])) == len(runs):
        return arrays
    _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
    order = np.lexsort([arrays.get("steps", inverse), first[inverse]])
    grouped = {role: array[order] for role, array in arrays.items()}
    # An id also recurs if logs that each count from 0 were concatenated. Those episodes must stay apart.
    if "steps" in arrays:
        mixed = not ((np.diff(grouped["steps"]) == 0) & (np.diff(inverse[order]) == 0)).any()
    elif "next_observations" in arrays:
        mixed = _discontinuities(grouped).sum() < _discontinuities(arrays).sum()
    else:
        mixed = len(runs) > len(ids) / 2
    notices.append(
        "The rows of different episodes were mixed, and were grouped by episode id."
        if mixed
        else "Some episode ids come back later. Each unbroken run of an id was taken as its own episode."
    )
    return grouped if mixed else arrays


def find_ends(arrays: Arrays, limit: int | None, notices: list[str]) -> np.ndarray | None:
    """A flag for each row, which is true on each episode's last row. None if nothing marks episodes."""
    marks = []  # each [N - 1]: does an episode end between this row and the next?
    if "episode_ids" in arrays:
        marks.append(arrays["episode_ids"][1:] != arrays["episode_ids"][:-1])
    if "episode_starts" in arrays:
        marks.append(arrays["episode_starts"][1:])
    is_explicit = bool(marks)
    if is_counted := bool("steps" in arrays and (restarts := _restarts(arrays["steps"])).any()):
        marks.append(restarts)
    if "cuts" in arrays:
        marks.append(arrays["cuts"][:-1])
    flags = [arrays[role] for role in END_FLAGS if role in arrays]
    if not is_explicit:
        marks += _flagged_ends(arrays, marks, is_counted, notices)
    elif flags and _has_next(arrays) and (inside := _union(flags)[:-1] & ~_union(marks)).any():
        marks.append(inside & _discontinuities(arrays))  # the env was reset there, whatever the ids say
    if marks and "env_ids" in arrays:
        marks.append(arrays["env_ids"][1:] != arrays["env_ids"][:-1])
    marks += [split[1:] != split[:-1] for role, split in arrays.items() if role.startswith(SPLIT)]
    if not marks:
        return None
    ends = np.append(_union(marks), True)
    if limit and flags and not (is_explicit or {"truncated", "steps", "next_observations", "cuts"} & set(arrays)):
        lengths = np.diff(np.flatnonzero(ends), prepend=-1)  # a truncation may have no flag
        if lengths.max() > limit:
            ends |= (np.arange(1, len(ends) + 1) - np.repeat(lengths.cumsum() - lengths, lengths)) % limit == 0
            notices.append(f"Nothing marks time limits, so episodes were also ended every {limit:,} steps.")
    return ends


def _flagged_ends(arrays: Arrays, known: list[np.ndarray], is_counted: bool, notices: list[str]) -> list[np.ndarray]:
    """For data with no ids or start flags: the ends that end flags and next observations add to the `known` ones."""
    marks = []
    if "truncated" in arrays:
        marks.append(_falling_edges(arrays["truncated"]) if known else arrays["truncated"][:-1])
    flags = [arrays[role] for role in END_FLAGS if role in arrays]
    if _has_next(arrays) and not is_counted:
        marks += _unflagged_discontinuities(arrays, [*known, *(flag[:-1] for flag in flags)], notices)
    if not flags:
        return marks
    flagged, others = _union(flags), [*known, *marks]
    if not (others and _union(others).any()):
        return [*marks, flagged[:-1]]
    inside = flagged[:-1] & ~_union(others)
    if not inside.any() or _marks_success(arrays, flagged, inside, bool(known), notices):
        return marks
    # Many recorders flag an episode's last few rows. Beside other marks, only the last of those rows counts.
    return [*marks, _falling_edges(flagged) if known else flagged[:-1]]


def _marks_success(
    arrays: Arrays, flagged: np.ndarray, inside: np.ndarray, has_marks: bool, notices: list[str]
) -> bool:
    """Whether the end flags `inside` episodes only stop bootstrapping, as in D4RL's AntMaze, and end no episode."""
    padded = np.pad(flagged, 1)
    run_lengths = np.flatnonzero(flagged & ~padded[2:]) - np.flatnonzero(flagged & ~padded[:-2]) + 1
    in_runs = (padded[2:] | padded[:-2])[:-1][inside].mean()
    flags_persist = in_runs > 0.5 and run_lengths.max() > 2
    timeouts = np.flatnonzero(arrays["truncated"]) if "truncated" in arrays else np.zeros(0, int)
    periods = np.diff(timeouts, prepend=-1)
    # A real end would restart the time limit, so evenly spaced timeouts show that these flags ended nothing.
    is_periodic = len(periods) > 1 and periods[0] >= 10 and (periods == periods[0]).all()
    if flags_persist and (has_marks or is_periodic or "terminated" not in arrays):
        return True
    if len(timeouts) and timeouts[0] < len(inside) and _has_next(arrays) and _discontinuities(arrays)[timeouts[0]]:
        return True  # resets are visible in the next observations, and these flags have none
    if is_periodic and (in_runs or np.array_equal(arrays.get("rewards", ()), flagged)):
        return True
    if is_periodic:
        notices.append(
            f"Time limits come every {periods[0]:,} steps, and {counted(inside.sum(), 'flag')} between them also "
            "ended episodes. If those only mark success, add a column of episode ids."
        )
    return False


def _falling_edges(flags: np.ndarray) -> np.ndarray:
    return flags[:-1] & ~flags[1:]


def _has_next(arrays: Arrays) -> bool:
    return "next_observations" in arrays and len(arrays["observations"]) == len(arrays["actions"])


def _restarts(counter: np.ndarray) -> np.ndarray:
    """[N - 1]: true where a step counter or a clock falls back to its start."""
    elapsed = counter - counter.min()
    restarts, repeats = elapsed[1:] <= elapsed[:-1] / 2, elapsed[1:] == elapsed[:-1]
    if (repeats & ~restarts).any():  # a coarse clock; in a counter, a repeated 0 means a one-step episode
        restarts &= ~repeats
    is_counter = (~restarts).any() and (restarts | (elapsed[1:] >= elapsed[:-1])).mean() > 0.9
    return restarts & is_counter


def _unflagged_discontinuities(arrays: Arrays, flags: list[np.ndarray], notices: list[str]) -> list[np.ndarray]:
    breaks = _discontinuities(arrays)
    count = (breaks & ~_union(flags) if flags else breaks).sum()
    if count > len(breaks) / 2:
        notices.append(
            "Most next observations are not the following row's observation. If the rows were shuffled, "
            "their episodes and returns mean nothing."
        )
        return []
    if count:
        notices.append(f"Ended {counted(count, 'episode')} where the next observation is not the following row's.")
    return [breaks]


def _union(marks: list[np.ndarray]) -> np.ndarray:
    return reduce(np.logical_or, marks)


def _classify_ends(arrays: Arrays, ends: np.ndarray, limit: int | None, is_timed: bool, notices: list[str]) -> Arrays:
    """Return `terminated` and `truncated`, set only on last rows, and any other steps that stop bootstrapping."""
    last = np.flatnonzero(ends)
    timed_out = arrays.get("truncated", np.zeros_like(ends))
    terminated = arrays.get("terminated", arrays.get("terminals"))
    if terminated is None and "dones" in arrays:
        terminated = arrays["dones"] & ~timed_out
    found = {"terminated": np.zeros_like(ends), "truncated": np.zeros_like(ends)}
    if has_inner := terminated is not None and (inside := terminated & ~ends).any():
        found["bootstrap_ends"] = inside
        notices.append(f"Done flags on {counted(inside.sum(), 'step')} inside episodes end only the bootstrap.")
    if has_inner or {"terminated", "truncated"} & set(arrays):
        terminated = ~timed_out[last] if terminated is None else terminated[last]
    else:
        has_rewards, done = "rewards" in arrays, None if terminated is None else terminated[last]
        is_timed |= not has_rewards  # data with no rewards is seldom from an env, whose limit is exact
        terminated = _guess_terminations(
            np.diff(last, prepend=-1), done, limit, is_timed, notices if has_rewards else []
        )
    found["terminated"][last], found["truncated"][last] = terminated, timed_out[last] | ~terminated
    return found


def _guess_terminations(
    lengths: np.ndarray, done: np.ndarray | None, limit: int | None, is_timed: bool, notices: list[str]
) -> np.ndarray:
    source, at_limit = "the env's limit", lengths == limit
    if limit is None or lengths.max() > limit:
        slack = max(2, lengths.max() // 100) if is_timed else 0  # a timer gives a few frames more or fewer
        at_limit = lengths >= lengths.max() - slack
        at_limit &= lengths.max() >= SHORTEST_LIMIT and at_limit.sum() >= max(2, len(lengths) / 20)
        limit, source = lengths.max() if at_limit.any() else None, "the longest; pass env= to be sure"
    terminated = ~at_limit & (limit is not None if done is None else done)
    notices.append(
        f"Nothing tells a time limit from a termination. Took {counted(terminated.sum(), 'episode')} as terminated, "
        f"and {(~terminated).sum():,} as cut short" + (f" (time limit {limit:,} steps: {source})." if limit else ".")
    )
    return terminated


def _discontinuities(arrays: Arrays) -> np.ndarray:
    """[N - 1]: true where a row's next observation differs from the following row's observation, beyond rounding."""
    expected, found = arrays["next_observations"][:-1], arrays["observations"][1:]
    breaks = np.zeros(len(found), bool)
    for start in range(0, len(found), block := 16_384):
        differ = np.flatnonzero(expected[start : start + block] != found[start : start + block])
        suspects = start + np.unique(differ // found.shape[1])
        breaks[suspects] = ~np.isclose(expected[suspects], found[suspects], rtol=1e-5, atol=1e-6).all(axis=1)
    return breaks
