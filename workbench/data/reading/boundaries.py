"""Where episodes end, and whether each one terminated or was cut short."""

from functools import reduce

import numpy as np

from workbench.data.arrays import counted

Arrays = dict[str, np.ndarray]  # by role; a row a step
END_FLAGS = ("terminated", "truncated", "dones", "terminals")  # the last two may mean either of the first two
SHORTEST_LIMIT = 50  # of Gymnasium's own envs; a shorter length that episodes share is not taken for one


def cut(arrays: Arrays, limit: int | None, notices: list[str]) -> Arrays:
    """The array fields of `Episodes`, from arrays by role. `limit` is the env's time limit, if it is known."""
    steps = len(arrays["actions"])
    if len(arrays["observations"]) == steps:
        arrays = regroup(arrays, notices)
    fields: Arrays = {role: arrays[role] for role in ("observations", "actions", "rewards") if role in arrays}
    if "next_observations" in arrays:
        fields["successors"] = arrays["next_observations"]
    if (ends := find_ends(arrays, limit, notices)) is None:
        fields["terminated"] = fields["truncated"] = np.zeros(steps, bool)
    else:
        fields["terminated"], fields["truncated"] = classify_ends(arrays, ends, limit, notices)
        last = np.flatnonzero(ends)
        if len(observations := fields["observations"]) == steps + len(last):  # each episode has its final one too
            finals = last + np.arange(1, len(last) + 1)
            is_step = np.ones(len(observations), bool)
            is_step[finals] = False
            fields["observations"], fields["successors"] = observations.compress(is_step, axis=0), observations[finals]
        if "successes" in arrays:
            fields["successes"] = np.logical_or.reduceat(arrays["successes"], np.append(0, last[:-1] + 1))
        if "bootstrap_ends" in arrays and (inside := arrays["bootstrap_ends"] & ~fields["terminated"]).any():
            fields["bootstrap_ends"] = inside
    if len(fields["observations"]) != steps:
        raise ValueError(
            f"There are {len(fields['observations'])} observations and {steps} actions. Give one of each a step."
        )
    return fields


def regroup(arrays: Arrays, notices: list[str]) -> Arrays:
    """Bring each episode's rows together, where parallel envs or a shuffle mixed them."""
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
    # An id also comes back where logs that each count from 0 were joined. Those episodes must stay apart.
    if "steps" in arrays:
        mixed = not ((np.diff(grouped["steps"]) == 0) & (np.diff(inverse[order]) == 0)).any()
    elif "next_observations" in arrays:
        mixed = _breaks(grouped).sum() < _breaks(arrays).sum()
    else:
        mixed = len(runs) > len(ids) / 2
    notices.append(
        "The rows of different episodes were mixed, and were grouped by episode id."
        if mixed
        else "Some episode ids come back later. Each unbroken run of an id was taken as its own episode."
    )
    return grouped if mixed else arrays


def find_ends(arrays: Arrays, limit: int | None, notices: list[str]) -> np.ndarray | None:
    """True on each episode's last row. None where nothing marks episodes."""
    marks = []  # each [N - 1]: does an episode end between this row and the next?
    if "episode_ids" in arrays:
        marks.append(arrays["episode_ids"][1:] != arrays["episode_ids"][:-1])
    if "episode_starts" in arrays:
        marks.append(arrays["episode_starts"][1:])
    is_explicit = bool(marks)
    if "steps" in arrays and (restarts := _restarts(arrays["steps"])).any():
        marks.append(restarts)
    flags = [arrays[role] for role in END_FLAGS if role in arrays]
    if marks and flags:  # many recorders raise a flag on an episode's last few rows, so only the last of those counts
        lowered = _union(flags)[:-1] & ~_union(flags)[1:]
        if not is_explicit:
            marks.append(lowered)
        elif ignored := (lowered & ~_union(marks)).sum():
            notices.append(f"Ignored {counted(ignored, 'done flag')} in the middle of the file's own episodes.")
    elif not marks:
        marks = [flag[:-1] for flag in flags]
        if "next_observations" in arrays and len(arrays["observations"]) == len(arrays["actions"]):
            marks += _unflagged_breaks(arrays, marks, notices)
    if marks and "env_ids" in arrays:
        marks.append(arrays["env_ids"][1:] != arrays["env_ids"][:-1])
    if not marks:
        return None
    ends = np.append(_union(marks), True)
    if limit and not (is_explicit or {"truncated", "steps", "next_observations"} & set(arrays)):
        lengths = np.diff(np.flatnonzero(ends), prepend=-1)  # a time limit may have left no trace
        if lengths.max() > limit:
            ends |= (np.arange(1, len(ends) + 1) - np.repeat(lengths.cumsum() - lengths, lengths)) % limit == 0
            notices.append(f"Nothing marks time limits, so episodes were also ended every {limit:,} steps.")
    return ends


def _restarts(counter: np.ndarray) -> np.ndarray:
    """[N - 1]: where a step counter or a clock falls back to its start."""
    elapsed = counter - counter.min()
    restarts, repeats = elapsed[1:] <= elapsed[:-1] / 2, elapsed[1:] == elapsed[:-1]
    if (repeats & ~restarts).any():  # a coarse clock; in a counter, 0 after 0 follows an episode of one step
        restarts &= ~repeats
    is_counter = (~restarts).any() and (restarts | (elapsed[1:] >= elapsed[:-1])).mean() > 0.9
    return restarts & is_counter


def _unflagged_breaks(arrays: Arrays, flags: list[np.ndarray], notices: list[str]) -> list[np.ndarray]:
    breaks = _breaks(arrays)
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


def classify_ends(arrays: Arrays, ends: np.ndarray, limit: int | None, notices: list[str]) -> tuple[np.ndarray, ...]:
    """`terminated` and `truncated`. Each episode's last row has one or both, and no other row has either."""
    last = np.flatnonzero(ends)
    flag = {role: arrays[role][last] for role in END_FLAGS if role in arrays}
    timed_out = flag.get("truncated", np.zeros(len(last), bool))
    done = flag.get("terminals", flag.get("dones"))
    if "terminated" in flag:
        fell = flag["terminated"]
    elif "truncated" in flag:
        fell = flag.get("terminals", flag.get("dones", True) & ~timed_out)
    else:
        fell = _guess_terminations(np.diff(last, prepend=-1), done, limit, notices)
    terminated, truncated = np.zeros_like(ends), np.zeros_like(ends)
    terminated[last], truncated[last] = fell, timed_out | ~fell
    return terminated, truncated


def _guess_terminations(
    lengths: np.ndarray, done: np.ndarray | None, limit: int | None, notices: list[str]
) -> np.ndarray:
    source = "the env's limit"
    if limit is None or lengths.max() > limit:
        shared = lengths.max() >= SHORTEST_LIMIT and (lengths == lengths.max()).sum() >= max(2, len(lengths) / 20)
        limit, source = lengths.max() if shared else None, "the longest; pass env= to be sure"
    fell = (lengths != limit) & (limit is not None if done is None else done)
    notices.append(
        f"Nothing tells a time limit from a termination. Took {counted(fell.sum(), 'episode')} as terminated, and "
        f"{(~fell).sum():,} as cut short" + (f" (time limit {limit:,} steps: {source})." if limit else ".")
    )
    return fell


def _breaks(arrays: Arrays) -> np.ndarray:
    """[N - 1]: where a row's next observation is not the following row's observation, rounding aside."""
    expected, found = arrays["next_observations"][:-1], arrays["observations"][1:]
    breaks = np.zeros(len(found), bool)
    for start in range(0, len(found), block := 16_384):
        differ = np.flatnonzero(expected[start : start + block] != found[start : start + block])
        suspects = start + np.unique(differ // found.shape[1])
        breaks[suspects] = ~np.isclose(expected[suspects], found[suspects], rtol=1e-5, atol=1e-6).all(axis=1)
    return breaks
