"""Finds the problems in a dataset that would spoil cloning, and says what to do about each."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from workbench.data.actions import Label
from workbench.data.arrays import counted, listed
from workbench.data.audit.faults import Audit
from workbench.data.copies import original_episodes
from workbench.data.episode_names import episode_name
from workbench.notebook.display import LITERAL

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes

SAMPLE = 20_000  # the number of rows that the slower checks look at
UNEXPLAINED = 0.01  # a column that leaves less of the action's variance unexplained leaks the action
MAX_PAIRED = 2000  # the most observation values for which the difference of every pair is tested
PAUSE_STEPS, PAUSE_SHARE = 5, 0.05  # the shortest pause, and the share of the data that pauses must make up
AUDITED_EPISODES, AUDITED_VALUES = 500, 4_000_000  # the most that a check audits
WILD_JUMP = 3  # in spans. Such a value upsets the normalisation of all the data
NOTHING_FOUND = "No problems found."
Rows = np.ndarray  # the indices of the sampled rows


@dataclass(frozen=True)
class Finding:
    """One thing in the data that could spoil cloning, and what to do about it."""

    kind: str
    serious: bool
    problem: str
    advice: str

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"

    @property
    def level(self) -> str:
        return "Warning" if self.serious else "Hint"

    def _repr_html_(self) -> str:
        problem, advice = html.escape(self.problem), html.escape(self.advice)
        return LITERAL.format(f"<p><b>{self.level}</b> <code>{self.kind}</code> {problem}<br>{advice}</p>")


class Findings(list[Finding]):
    """A list of findings, which shows as sentences."""

    def __repr__(self) -> str:
        return "\n".join(f"{finding.level} ({finding.kind}): {finding}" for finding in self) or NOTHING_FOUND

    def _repr_html_(self) -> str:
        return "".join(finding._repr_html_() for finding in self) or f"<p>{NOTHING_FOUND}</p>"


def check(data: Episodes) -> Findings:
    if not len(data):
        return Findings()
    rows = np.arange(len(data)) if len(data) <= SAMPLE else np.random.default_rng(0).integers(len(data), size=SAMPLE)
    checks: tuple[Callable[[Episodes, Rows], Iterator[Finding]], ...]
    checks = (_redundant_columns, _lost_digits, _leaks, _classes, _action_range, _rewards, _repeated_actions)
    checks += (_pauses, _episodes, _suspects)
    found = [finding for each in checks for finding in each(data, rows)]
    return Findings(sorted(found, key=lambda finding: not finding.serious))


def describe(episodes: Episodes, findings: Sequence[Finding]) -> str:
    """The summary, what was assumed, and the findings, as text."""
    lines = [episodes.name or "Episodes", *(f"  {key:<12} {text}" for key, text in episodes.overview().items())]
    lines += [f"Note: {notice}" for notice in episodes.notices]
    lines += [f"{finding.level}: {finding}" for finding in findings]
    return "\n".join(lines)


def _redundant_columns(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """Constant and duplicate columns. They are found in the sample, and confirmed on all the rows."""
    constant, duplicates, seen = [], [], dict[bytes, int]()
    for index, (sample, column) in enumerate(zip(data.observations[rows].T, data.observations.T, strict=True)):
        twin = seen.setdefault(sample.tobytes(), index)
        if np.ptp(sample) == 0 and np.ptp(column) == 0:
            constant.append(data.observation_name(index))
        elif twin != index and np.array_equal(column, data.observations[:, twin]):
            duplicates.append(f"{data.observation_name(index)} = {data.observation_name(twin)}")
    advice = "They tell the policy nothing. If that is unexpected, check the recording."
    if constant:
        yield Finding("constant_columns", False, f"Constant observation columns: {listed(constant)}.", advice)
    if duplicates:
        yield Finding("duplicate_columns", False, f"Duplicate observation columns: {listed(duplicates)}.", advice)


def _lost_digits(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """Columns that change by little more than float32's rounding error, such as a Unix clock."""
    rows = rows[rows > 0]
    coarse: list[str] = []
    tables = [(data.observations, data.observation_name)]
    tables += [(data.actions, data.action_name)] if data.action_kind == "continuous" else []
    for values, name in tables:
        now, before = values[rows], values[rows - 1]
        for index in np.flatnonzero(np.abs(now).min(axis=0, initial=np.inf) >= 16).tolist() if len(rows) else ():
            column = now[:, index]
            steps = np.abs(column - before[:, index]) / np.spacing(np.abs(column))
            if np.median(steps[steps > 0]) <= 8 if steps.any() else np.abs(column).max() > 2**24:
                coarse.append(name(index))
    if coarse:
        problem = f"Digits are lost in float32, which keeps about seven, in {listed(coarse)}."
        advice = "The policy can't learn from lost digits. If they matter, subtract the first value before saving."
        yield Finding("lost_precision", True, problem, advice)


def _leaks(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """Columns, or differences of two, that explain nearly all of the action's variance."""
    if not data.obs_dim:
        return
    if data.action_kind == "continuous":
        leaks, followers = _continuous_leaks(data, rows) if len(rows) >= 20 else ([], [])
    else:
        leaks, followers = _discrete_leaks(data, rows), []
    if leaks:
        advice = "If it isn't known before acting, leave it out with observations=[...]: the policy would only copy it."
        yield Finding("action_leak", True, f"The observation gives the action away in {listed(leaks)}.", advice)
    if followers:
        problem = f"The action stays close to {listed(followers)}, as when it is a target position."
        advice = "A policy that stands still then has a low error too, so judge by rollouts or real trials."
        yield Finding("action_near_observation", False, problem, advice)


def _discrete_leaks(data: Episodes, rows: Rows) -> list[str]:
    columns = _standardised(data.observations[rows])
    explained = np.zeros(data.obs_dim)
    for actions, classes in _choices(data):
        if len(rows) >= 10 * max(2, len(classes)):
            counts = np.bincount(taken := actions[rows]).clip(min=1)
            between = [(np.bincount(taken, column) ** 2 / counts).sum() / len(rows) for column in columns.T]
            explained = np.maximum(explained, between)
    return [data.observation_name(index) for index in np.flatnonzero(explained > 1 - UNEXPLAINED).tolist()]


def _continuous_leaks(data: Episodes, rows: Rows) -> tuple[list[str], list[str]]:
    """The columns that leak the action, and those that only follow a slow action, as a teleoperated joint does."""
    rows = rows[: max(2000, 4_000_000 // data.obs_dim**2)]
    observations = data.observations[rows] - data.observations[rows].mean(axis=0, dtype=np.float64)
    actions = _standardised(data.actions[rows])
    covariances = observations.T @ actions / len(rows)  # [obs_dim, action_dim]
    variances = observations.var(axis=0)
    pair_variances = None  # the variance of each difference of two columns
    if data.obs_dim <= MAX_PAIRED:
        pair_variances = variances[:, None] + variances - 2 * observations.T @ observations / len(rows)
        pair_variances[pair_variances <= 1e-12 * variances] = np.inf
    following = _rows_with_previous(data, rows)
    moves = (data.actions[following] - data.actions[following - 1]).astype(np.float64) ** 2
    changes = moves.sum(axis=0) / max(1, len(moves)) / data.actions[rows].var(axis=0, dtype=np.float64).clip(min=1e-30)

    leaks: list[str] = []
    followers: list[str] = []
    for covariance, change in zip(covariances.T, changes, strict=True):
        left = 1 - covariance**2 / variances.clip(min=1e-30)
        suspects = {data.observation_name(index): left[index] for index in np.flatnonzero(left < UNEXPLAINED).tolist()}
        if pair_variances is not None and not suspects:
            left = 1 - (covariance[:, None] - covariance) ** 2 / pair_variances
            left[covariance[:, None] <= covariance] = 1  # count each pair once, with the sign that the action has
            if left.min() < UNEXPLAINED:
                one, other = divmod(int(left.argmin()), data.obs_dim)
                suspects = {f"{data.observation_name(one)} - {data.observation_name(other)}": left.min()}
        for name, unexplained in suspects.items():
            is_follower = change < 0.5 and unexplained > 1e-4 * change  # a copy would be exact
            (followers if is_follower else leaks).append(name)
    return list(dict.fromkeys(leaks)), list(dict.fromkeys(followers))


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / centred.std(axis=0).clip(min=1e-30)


def _rows_with_previous(data: Episodes, rows: Rows) -> Rows:
    """The rows that aren't the first of an episode."""
    return rows[(rows > 0) & ~data.terminated[rows - 1] & ~data.truncated[rows - 1]]


def _choices(data: Episodes) -> Iterator[tuple[np.ndarray, tuple[Label, ...]]]:
    """For each dimension of a discrete action, its values and its classes. Continuous actions have none."""
    if data.action_kind != "continuous":
        yield from zip(data.actions.reshape(len(data), -1).T, data.choices or (data.classes,), strict=True)


def _classes(data: Episodes, rows: Rows) -> Iterator[Finding]:
    rare, dominant, top = [], [], 0.0
    for choice, (actions, classes) in enumerate(_choices(data)):
        prefix = f"{data.action_name(choice)}=" if data.choices else ""
        shares = np.bincount(actions, minlength=len(classes)) / len(data)
        is_rare = (shares < min(0.02, 0.1 / len(classes))) & ((shares > 0) | (data.env is not None))
        rare += [f"{prefix}{classes[index]!r} ({shares[index]:.2%})" for index in np.flatnonzero(is_rare)]
        if 0.8 < shares.max() < 1:
            dominant.append(f"{prefix}{classes[shares.argmax()]!r} in {shares.max():.0%} of the steps")
            top = max(top, shares.max())
    if rare:
        advice = "The policy may never learn to take them. Record more of the situations that need them."
        yield Finding("rare_actions", False, f"Rare actions: {listed(rare)}.", advice)
    if dominant:
        problem = f"The classes are imbalanced: the action is {listed(dominant)}."
        advice = (
            "A policy that never does anything else has a low error. "
            'Train with "algo.class_weight=balanced", and judge by "objective=val_balanced_error".'
        )
        yield Finding("class_imbalance", bool(top > 0.9), problem, advice)


def _action_range(data: Episodes, rows: Rows) -> Iterator[Finding]:
    env = data.env_source
    if data.action_kind != "continuous" or env is None or env.problem() or not env.facts.bounds:
        return
    low, high = env.facts.bounds
    if outside := ((data.actions[rows] < low - 1e-5) | (data.actions[rows] > high + 1e-5)).any(axis=1).mean():
        problem = f"{outside:.1%} of the actions are outside the bounds of {data.env}."
        advice = "Rollouts clip them. Check their units, or clip them before training."
        yield Finding("actions_out_of_bounds", bool(outside > 0.01), problem, advice)


def _rewards(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """A reward that never varies. That is fine in an env or if episodes terminate, since it counts the steps."""
    if data.rewards is None or np.ptp(data.rewards[rows]) or np.ptp(data.rewards):
        return
    if data.rewards[0] == 0 or not (data.env or (data.terminated.any() and np.ptp(data.lengths))):
        advice = "Offline RL and top_fraction need rewards that vary. Check the data, or pick a column with rewards=."
        yield Finding("constant_rewards", False, f"The reward never varies: it is always {data.rewards[0]:g}.", advice)


def _repeated_actions(data: Episodes, rows: Rows) -> Iterator[Finding]:
    rows = _rows_with_previous(data, rows)
    if len(rows) < 20:
        return
    now, before = (data.actions[each].reshape(len(rows), -1).astype(np.float64) for each in (rows, rows - 1))
    advice = "A low error then proves little: judge by rollouts or real trials, or by the previous-action baseline."
    if (repeats := (now == before).all(axis=1).mean()) > 0.9:
        yield Finding("repeated_actions", True, f"{repeats:.0%} of the actions repeat the previous one.", advice)
    elif data.action_kind == "continuous" and ((now - before) ** 2).mean() < 0.02 * now.var(axis=0).mean():
        yield Finding("repeated_actions", False, "Each action nearly repeats the previous one.", advice)


def _pauses(data: Episodes, rows: Rows) -> Iterator[Finding]:
    """Stretches in which the demonstrator waits and then continues. Resting at an episode's end isn't a pause."""
    steps = min(len(data), 5 * SAMPLE)
    if not data.num_episodes or steps < 4 * PAUSE_STEPS:
        return
    ends = (data.terminated | data.truncated)[: steps - 1]
    movement = np.where(ends, 0, _movement(data, steps))
    fast = np.percentile(movement, 90)
    waits = movement < 0.02 * fast
    if data.action_kind == "continuous":  # with no action, the observation may still drift or be noisy
        effort = np.abs(data.actions[: steps - 1]).max(axis=1)
        waits |= effort < 0.01 * np.percentile(effort, 90)
    edges = np.flatnonzero(np.diff(waits & ~ends, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    moves = np.append(np.flatnonzero((movement > 0.25 * fast) & ~waits), steps)
    last = np.append(np.flatnonzero(ends), steps - 1)
    resumes = moves[moves.searchsorted(stops)] < last[last.searchsorted(starts)]
    travelled = np.append(0, movement.cumsum())
    is_slow = travelled[stops] - travelled[starts] < 0.4 * fast * (stops - starts)  # coasting isn't a pause
    lengths = (stops - starts)[resumes & is_slow & (stops - starts >= PAUSE_STEPS)]
    if (share := lengths.sum() / steps) >= PAUSE_SHARE:
        chunk = min(2 ** int(np.log2(np.median(lengths)) + 1), 64)  # longer than the usual pause
        head = "model.head=flow" if data.action_kind == "continuous" else "model.sample=true"
        problem = f"The demonstrator pauses: {share:.0%} of the steps are in {counted(len(lengths), 'long pause')}"
        advice = (
            "A policy that picks one action at a time can stand still there for ever. "
            f'Predict chunks of actions, with "model.chunk={chunk}" and "{head}".'
        )
        yield Finding("long_pauses", False, f"{problem}, of up to {lengths.max():,} steps.", advice)


def _movement(data: Episodes, steps: int) -> np.ndarray:
    """How much the observation changes at each of the first `steps` steps, [steps - 1]. For images it is 0 or 1."""
    if not data.obs_dim:
        digests = np.column_stack([frames.select(np.arange(steps)).digests() for frames in data.images.values()])
        return np.asarray((digests[1:] != digests[:-1]).any(axis=1), np.float64)
    values = data.observations[:steps, :: -(-data.obs_dim // 64)]  # some of the columns are enough
    return np.linalg.norm(np.diff(values, axis=0) / values.std(axis=0).clip(min=1e-12), axis=1)


def _episodes(data: Episodes, rows: Rows) -> Iterator[Finding]:
    if not data.num_episodes:
        advice = "Histories, chunks and top_fraction need them. If the rows are several attempts, add episode ids."
        yield Finding("no_episodes", False, "Nothing marks episodes.", advice)
        return
    if data.num_episodes < 10:
        problem = f"There {'is' if data.num_episodes == 1 else 'are'} only {counted(data.num_episodes, 'episode')}."
        advice = "So few may cover few situations, both in training and in validation. Record more."
        yield Finding("few_episodes", False, problem, advice)
    originals = original_episodes(data)
    if copies := np.flatnonzero(originals != np.arange(data.num_episodes)).tolist():
        copied, firsts = (listed((episode_name(data, n) for n in each), 5) for each in (copies, originals[copies]))
        problem = f"Episode {copied} is a copy of episode {firsts}."
        if len(copies) > 1:
            problem = f"Episodes {copied} are copies of episodes {firsts}."
        advice = "A copy gives its steps more weight in training. If that is a mistake, leave it out with select()."
        yield Finding("duplicate_episodes", False, problem, advice)
    if len(data.returns) > 1:
        low, high = np.percentile(data.returns, [10, 90])
        if high - low > 0.5 * max(abs(low), abs(high)):
            problem = f"Returns vary widely: {low:,.1f} at the 10th percentile and {high:,.1f} at the 90th."
            advice = 'If that is skill and not luck, clone the best episodes, as with "dataset.top_fraction=0.3".'
            yield Finding("varied_returns", False, problem, advice)


def _suspects(data: Episodes, rows: Rows) -> Iterator[Finding]:
    within = data.lengths.cumsum().searchsorted(AUDITED_VALUES // (data.obs_dim + data.action_dim), "right")
    if (count := min(int(within), AUDITED_EPISODES)) < 3:
        return
    audit = Audit(data if count == data.num_episodes else data.select(range(count)))
    if faults := audit.faults:
        first, among = min(faults), f"{'' if count == data.num_episodes else 'the first '}{count:,}"
        problem = (
            f"Of {among} episodes, {len(faults):,} may be faulty: {listed(episode_name(data, n) for n in faults)}. "
        )
        problem += f"Episode {episode_name(data, first)}: {faults[first].reason}"
        advice = (
            f"data.audit() gives each reason, and data.plot_episode({first}) shows one. "
            'To leave them out, load the data with drop="suspects".'
        )
        # In a game or a simulation, a sound episode may well be short, or have values that rest.
        is_serious = count >= 5 and (data.fps is not None or bool(audit.measures["jump"].max() > WILD_JUMP))
        yield Finding("suspect_episodes", is_serious, problem, advice)
