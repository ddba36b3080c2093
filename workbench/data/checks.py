"""What in a dataset would spoil cloning, and what to do about it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from workbench.data.arrays import counted, listed
from workbench.data.envs import env_facts
from workbench.data.episodes import Episodes

SAMPLE = 20_000  # rows that the costlier checks look at
Rows = np.ndarray


@dataclass(frozen=True)
class Finding:
    kind: str
    serious: bool
    problem: str
    advice: str

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


def check(data: Episodes) -> list[Finding]:
    if not len(data):
        return []
    rows = np.arange(len(data)) if len(data) <= SAMPLE else np.random.default_rng(0).integers(len(data), size=SAMPLE)
    checks = (_redundant_columns, _leaks, _action_range, _repeated_actions, _episodes)
    return sorted((finding for each in checks for finding in each(data, rows)), key=lambda found: not found.serious)


def describe(episodes: Episodes, findings: Sequence[Finding]) -> str:
    """The summary, what was assumed, and the findings, as text."""
    lines = [episodes.name or "Episodes", *(f"  {key:<12} {text}" for key, text in episodes.overview().items())]
    lines += [f"Note: {notice}" for notice in episodes.notices]
    lines += [f"{'Warning' if finding.serious else 'Hint'}: {finding}" for finding in findings]
    return "\n".join(lines)


def _redundant_columns(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """Suspects come from the sample, and are confirmed on all the rows."""
    constant, duplicates, seen = [], [], dict[bytes, int]()
    for index, (sample, column) in enumerate(zip(data.observations[rows].T, data.observations.T, strict=True)):
        twin = seen.setdefault(sample.tobytes(), index)
        if np.ptp(sample) == 0 and np.ptp(column) == 0:
            constant.append(data.observation_name(index))
        elif twin != index and np.array_equal(column, data.observations[:, twin]):
            duplicates.append(f"{data.observation_name(index)} = {data.observation_name(twin)}")
    advice = "Check the recording, or leave them out with observations=[...] or model.inputs."
    if constant:
        yield Finding("constant_columns", False, f"Constant observation columns: {listed(constant)}.", advice)
    if duplicates:
        yield Finding("duplicate_columns", False, f"Duplicate observation columns: {listed(duplicates)}.", advice)


def _leaks(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """Columns with nearly all of their variance explained by the action."""
    if len(rows) < 10 * max(2, data.num_actions):
        return
    columns, actions = _standardised(data.observations[rows]), data.actions[rows]
    if data.discrete:
        counts = np.bincount(actions).clip(min=1)
        explained = np.array([(np.bincount(actions, column) ** 2 / counts).sum() for column in columns.T]) / len(rows)
    else:
        explained = ((columns.T @ _standardised(actions) / len(rows)) ** 2).max(axis=1)
    if leaks := [data.observation_name(index) for index in np.flatnonzero(explained > 0.99).tolist()]:
        advice = "If it isn't known before acting, leave it out with observations=[...]: the policy would only copy it."
        yield Finding("action_leak", True, f"The observation gives the action away in {listed(leaks)}.", advice)


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / centred.std(axis=0).clip(min=1e-30)


def _action_range(data: Episodes, rows: Rows) -> Iterator[Finding]:
    if data.discrete:
        shares = np.bincount(data.actions, minlength=data.num_actions) / len(data)
        is_rare = (shares < min(0.02, 0.1 / data.num_actions)) & ((shares > 0) | (data.env is not None))
        if rare := [f"{data.classes[index]!r} ({shares[index]:.2%})" for index in np.flatnonzero(is_rare)]:
            advice = "The policy may never learn to take them. Record more of the situations that need them."
            yield Finding("rare_actions", False, f"Rare actions: {listed(rare)}.", advice)
        spellings = Counter(str(label).casefold().rstrip(".") for label in data.classes)
        if alike := [repr(label) for label in data.classes if spellings[str(label).casefold().rstrip(".")] > 1]:
            advice = "Each is its own action. If some mean the same, spell them one way."
            yield Finding("similar_labels", True, f"Action labels that look alike: {listed(alike)}.", advice)
    elif data.env:
        with suppress(ValueError):  # the env isn't installed
            low, high = env_facts(data.env).bounds or (-np.inf, np.inf)
            outside = ((data.actions[rows] < low - 1e-5) | (data.actions[rows] > high + 1e-5)).any(axis=1).mean()
            if outside:
                problem = f"{outside:.1%} of the actions are outside the bounds of {data.env}."
                advice = "Rollouts clip them. Check their units, or clip them before training."
                yield Finding("actions_out_of_bounds", bool(outside > 0.01), problem, advice)


def _repeated_actions(data: Episodes, rows: Rows) -> Iterator[Finding]:
    rows = rows[(rows > 0) & ~data.terminated[rows - 1] & ~data.truncated[rows - 1]]
    if len(rows) < 20:
        return
    now, before = (data.actions[each].reshape(len(rows), -1).astype(np.float64) for each in (rows, rows - 1))
    advice = "A low error then proves little: judge by rollouts, or beside the previous-action baseline."
    if (repeats := (now == before).all(axis=1).mean()) > 0.9:
        yield Finding("repeated_actions", True, f"{repeats:.0%} of the actions repeat the previous one.", advice)
    elif not data.discrete and ((now - before) ** 2).mean() < 0.02 * now.var(axis=0).mean():
        yield Finding("repeated_actions", False, "Each action nearly repeats the previous one.", advice)


def _episodes(data: Episodes, rows: Rows) -> Iterator[Finding]:
    if not data.num_episodes:
        advice = "Validation rows will have their neighbours in training, and flatter the policy. Add episode ids."
        yield Finding("no_episodes", False, "Nothing marks episodes.", advice)
        return
    if data.num_episodes < 10:
        advice = "That leaves none for validation at val_fraction=0.1, and may cover few situations. Record more."
        problem = f"Very few episodes: only {data.num_episodes}."
        yield Finding("few_episodes", data.num_episodes < 5, problem, advice)
    if copies := _duplicate_episodes(data):
        advice = "Copies on both sides of the validation split flatter the policy. Drop them with select()."
        problem = f"{counted(len(copies), 'duplicate episode')}: {listed(copies, 5)}."
        yield Finding("duplicate_episodes", True, problem, advice)
    if len(data.returns) > 1:
        low, high = np.percentile(data.returns, [10, 90])
        if high - low > 0.5 * max(abs(low), abs(high)):
            problem = f"Returns vary widely: {low:,.1f} at the 10th percentile and {high:,.1f} at the 90th."
            advice = "If that is skill and not luck, clone the best episodes with dataset.top_fraction."
            yield Finding("varied_returns", False, problem, advice)


def _duplicate_episodes(data: Episodes) -> list[str]:
    """Only episodes that start and end alike are compared in full."""
    stops = data.lengths.cumsum()[: 5 * SAMPLE]
    starts = np.append(0, stops[:-1])
    outline = np.column_stack([data.observations[starts], data.observations[stops - 1], stops - starts])
    _, groups, sizes = np.unique(outline, axis=0, return_inverse=True, return_counts=True)
    copies, seen = [], dict[int, int]()
    for episode in np.flatnonzero(sizes[groups.ravel()] > 1).tolist():
        steps = slice(starts[episode], stops[episode])
        original = seen.setdefault(hash((data.observations[steps].tobytes(), data.actions[steps].tobytes())), episode)
        if original != episode:
            copies.append(f"{episode} = {original}")
    return copies
