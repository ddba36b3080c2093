"""Joins signals that were logged at different rates. Each action gets the latest value of every other signal.

A signal is the rows of one clock at which a column has a value. So the signals may be files, groups or topics with a
clock each, or columns of one table that are blank between their values.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from workbench.data.arrays import counted, listed
from workbench.data.building.roles import END_FLAGS, SPLIT
from workbench.readers import cells, names
from workbench.readers.clocks import Clock, longest_wait, read_clock, steady_rate, usual_interval
from workbench.readers.columns import ColumnFinder, default_observation
from workbench.readers.options import Options
from workbench.readers.table import Column, Table, Timing, as_flags


@dataclass(frozen=True)
class Signal:
    name: str
    rows: np.ndarray  # its rows in its columns, sorted by episode and time
    times: np.ndarray
    episodes: np.ndarray | None  # for each of those rows, the episode that its source puts it in
    unit: float  # of its times, in seconds

    @property
    def interval(self) -> float:
        """The usual seconds between two values."""
        intervals = np.diff(self.times)
        if self.episodes is not None:
            intervals = intervals[self.episodes[1:] == self.episodes[:-1]]
        return usual_interval(intervals) * self.unit


def align(table: Table, options: Options) -> tuple[Table, Options]:
    """A table with one row for each action, and the options for reading that table."""
    clock_names = table.clocks or _clocks_by_group(table, options)
    finder = ColumnFinder(table)
    actions = finder.actions(options.actions)
    rewards = [] if options.rewards is None else finder.chosen("rewards", options.rewards)[:1]
    ids = [] if options.episodes is None else finder.chosen("episodes", options.episodes)
    task_key = table.roles.get("tasks") if options.task_key is None else options.task_key
    tasks = [] if task_key is None else finder.chosen("tasks", task_key)[:1]
    others = [name for name in clock_names if name not in (*actions, *rewards, *ids, *tasks, *clock_names.values())]
    if options.observations is None:
        observed = [*default_observation(table, others), *finder.existing(options.category_keys)]
    else:
        observed = finder.observations(options.observations)
    if missing := [name for name in (*actions, *observed, *rewards, *ids, *tasks) if name not in clock_names]:
        raise ValueError(f"time: there is no {options.time!r} for each row of {listed(missing)}. Pick other columns.")

    own_clock = clock_names[actions[0]]
    outcomes = {_leaf(name): name for name in others if clock_names[name] == own_clock and name not in observed}
    outcomes = {
        leaf: name for leaf, name in outcomes.items() if names.role(leaf) in ("successes", "rewards", *END_FLAGS)
    }
    if rewards:
        outcomes = {leaf: name for leaf, name in outcomes.items() if names.role(leaf) != "rewards"}
        outcomes[rewards[0]] = rewards[0]
    ids = [name for name in ids if clock_names[name] == own_clock] or ids[:1]
    sources = _Sources(table, clock_names, options)
    steps = sources.signal(actions[0])
    if not len(steps.rows):
        raise ValueError(f"There are no steps: {actions[0]} has no values.")
    rows, kept, timing = _match(sources, steps, list(dict.fromkeys([*actions, *observed, *ids, *tasks])))

    columns = {name: table.columns[name].take(rows[name][kept]) for name in rows}
    columns |= {leaf: Column.of(_sum_by_step(sources, steps, name, leaf)[kept]) for leaf, name in outcomes.items()}
    for name in names.matching(others, names.SPLIT_COLUMNS):
        if clock_names[name] == own_clock:
            columns.setdefault(name, table.columns[name].take(steps.rows[kept]))
    is_new = np.zeros(len(kept) - 1, bool) if steps.episodes is None else steps.episodes[1:] != steps.episodes[:-1]
    is_pause = np.diff(steps.times) * steps.unit > longest_wait(steps.interval)
    stretches = np.append(0, (is_new | is_pause | ~kept[1:]).cumsum())[kept]
    cuts = np.append(stretches[1:] != stretches[:-1], True)
    marks = {role: mark[steps.rows[kept]] for role, mark in table.marks.items() if role.startswith(SPLIT)}
    marks["cuts"] = cuts
    if not any(names.role(leaf) in END_FLAGS for leaf in outcomes):
        marks["truncated"] = cuts  # the recording stopped, and nothing says that the task was over
    gaps = int(cuts.sum()) - len(np.unique(np.append(0, is_new.cumsum())[kept]))
    times, used = (
        table.columns[own_clock].read().ravel()[steps.rows[kept]],
        {*columns, *outcomes.values(), *clock_names.values()},
    )
    aligned = replace(
        table,
        columns=columns,
        marks=marks,
        clocks={},
        layout=None,
        actions=actions,
        timings=[replace(timing, gaps=gaps)],
        clock_rates=[steady_rate(own_clock, steps.times, sources.clocks[own_clock].unit)],
        left_out=[*table.left_out, *(name for name in table.columns if name not in used)],
        aliases={alias: [name for name in group if name in columns] for alias, group in table.aliases.items()},
        positions=list(table.columns),
        locate=lambda row: f"the step at time {times[row]}",
    )
    return aligned, replace(options, episodes=ids or None, rewards=rewards[0] if rewards else None)


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def _clocks_by_group(table: Table, options: Options) -> dict[str, str]:
    """The clock of each column: the `time` column of its own group, or else of the nearest group around it."""
    assert options.time is not None
    found = [name for name in table.columns if _leaf(name) == options.time]
    found = found or ColumnFinder(table).chosen("time", options.time)
    by_group = {name.removesuffix(_leaf(name)) if len(found) > 1 else "": name for name in found}
    clocks = {}
    for name, column in table.columns.items():
        group = max((group for group in by_group if name.startswith(group)), key=len, default=None)
        if group is not None and (column.is_encoded or len(column) == len(table.columns[by_group[group]])):
            clocks[name] = by_group[group]
    return clocks


class _Sources:
    """Makes the signal of each column. Columns with the same clock and the same blanks share one."""

    def __init__(self, table: Table, clock_names: dict[str, str], options: Options) -> None:
        self.table, self.clock_names, self.options = table, clock_names, options
        self.clocks: dict[str, Clock] = {}
        self._signals: dict[tuple[str, bytes], Signal] = {}

    def signal(self, name: str) -> Signal:
        column, clock_name = self.table.columns[name], self.clock_names[name]
        clock = self._clock(clock_name)
        has_value = ~clock.is_blank if column.is_image else ~clock.is_blank & ~cells.blank_rows(column.read())
        if (key := (clock_name, np.packbits(has_value).tobytes())) not in self._signals:
            rows = np.flatnonzero(has_value)
            episodes = self._episodes(clock_name)
            episodes = _numbered_restarts(clock.times[rows]) if episodes is None else episodes[rows]
            order = np.lexsort([clock.times[rows]] + ([] if episodes is None else [_first_seen(episodes)]))
            is_whole = "/" in clock_name and (has_value | clock.is_blank).all()
            self._signals[key] = Signal(
                clock_name.rpartition("/")[0] if is_whole else name,
                rows[order],
                clock.times[rows[order]],
                None if episodes is None else episodes[order],
                clock.unit or 1.0,
            )
        return self._signals[key]

    def _clock(self, name: str) -> Clock:
        if name not in self.clocks:
            column = self.table.columns[name]
            if not column.is_scalar:
                raise ValueError(
                    f'time: "{name}" has the shape {list(column.shape)}. Name a column with one time a row.'
                )
            self.clocks[name] = clock = read_clock(name, column.read(), self.table.locate, self.table.decimal_comma)
            if clock.is_blank.any() and self.options.bad_rows == "refuse":
                raise ValueError(
                    f'{self.table.locate(int(clock.is_blank.argmax()))}, column "{name}": there is no time. Bad rows: '
                    f'{clock.is_blank.sum():,} of {len(column):,}. To go on without them, pass bad_rows="drop".'
                )
        return self.clocks[name]

    def _episodes(self, clock: str) -> np.ndarray | None:
        """Each row's episode, as text, if a column of this clock says."""
        columns = {name: self.table.columns[name] for name, own in self.clock_names.items() if own == clock}
        if self.options.episodes is None:
            found = [name for name in columns if names.role(_leaf(name)) == "episode_ids"][:1]
        else:
            found = [
                name for name in ColumnFinder(self.table).chosen("episodes", self.options.episodes) if name in columns
            ]
        if found:
            return cells.joined_labels([columns[name].read() for name in found])
        starts = as_flags(columns["episode_starts"]) if "episode_starts" in columns else None
        starts = self.table.marks.get("episode_starts") if starts is None else starts
        if "cuts" in self.table.marks:
            starts = np.roll(self.table.marks["cuts"], 1) | (False if starts is None else starts.ravel())
        return None if starts is None else starts.ravel().cumsum()


def _first_seen(values: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def _numbered_restarts(times: np.ndarray) -> np.ndarray | None:
    """If the clock starts again for each episode, each row's episode. None if the rows are merely out of order."""
    changes = np.diff(times)
    if not (changes < 0).any() or (changes < 0).mean() > 1 / 3:
        return None
    elapsed = times - times.min()
    restarts = (elapsed[1:] < elapsed[:-1] / 2) & (changes < -1.5 * usual_interval(changes))
    return np.append(0, restarts.cumsum()) if restarts.any() else None


def _match(
    sources: _Sources, steps: Signal, columns: Iterable[str]
) -> tuple[dict[str, np.ndarray], np.ndarray, Timing]:
    """Each column's row for each action, a mask of the actions for which all are recent, and the timing."""
    rows, ages, intervals = {}, {}, {steps.name: steps.interval}
    is_early, is_stale = np.zeros((2, len(steps.rows)), bool)
    matched = {id(steps): steps.rows}
    for name in columns:
        if id(signal := sources.signal(name)) not in matched:
            if not len(signal.rows):
                raise ValueError(f"{name} has no values. Leave it out with observations=[...].")
            latest = _latest(steps, signal)
            matched[id(signal)], intervals[signal.name] = signal.rows[latest], signal.interval
            ages[signal.name] = (steps.times - signal.times[latest]) * steps.unit
            is_early |= latest < 0
            is_stale |= ages[signal.name] > longest_wait(signal.interval)
            if (is_early | is_stale).all():
                raise ValueError(
                    f"No action has a recent value of {signal.name}, whose times run from {signal.times.min()} to "
                    f"{signal.times.max()}, and those of {steps.name} from {steps.times.min()} to "
                    f"{steps.times.max()}. Give them one clock, in one unit."
                )
        rows[name] = matched[id(signal)]
    kept = ~(is_early | is_stale)
    staleness = {name: float(age[kept].max()) for name, age in ages.items()}
    unknown = next((_leaf(name) for name, clock in sources.clocks.items() if clock.unit is None), "")
    return rows, kept, Timing(intervals, staleness, int(is_early.sum()), int((is_stale & ~is_early).sum()), unknown)


def _latest(wanted: Signal, signal: Signal) -> np.ndarray:
    """For each of `wanted`'s rows, the index of the signal's last row at or before it in its episode, or -1."""
    count, ours, theirs = len(signal.rows), wanted.episodes, signal.episodes
    is_numbered = [each is not None and each.dtype.kind == "i" for each in (ours, theirs)]
    if any(is_numbered) and not (all(is_numbered) and ours.max() == theirs.max()):  # type: ignore[union-attr]
        raise ValueError(
            f"The clocks of {wanted.name} and {signal.name} don't start again equally often, so their rows can't be "
            "matched. Give both a column of episode ids, and name it as episodes=."
        )
    times = np.concatenate([signal.times, wanted.times])
    episodes = np.zeros(len(times), int) if ours is None or theirs is None else np.concatenate([theirs, ours])
    order = np.lexsort([times, episodes])  # stable, so that a value comes before an action of the same time
    before = order[np.maximum.accumulate(np.where(order < count, np.arange(len(order)), 0))]
    latest = np.empty(len(order), int)
    latest[order] = np.where((before < count) & (episodes[before] == episodes[order]), before, -1)
    return latest[count:]


def _sum_by_step(sources: _Sources, steps: Signal, name: str, leaf: str) -> np.ndarray:
    """A reward or a flag is an event, which belongs to the latest action, and mustn't be repeated."""
    signal, table = sources.signal(name), sources.table
    values = table.columns[name].read()[signal.rows]
    values = cells.numbers(f'column "{name}"', values, lambda row: table.locate(signal.rows[row]), table.decimal_comma)
    owners = np.arange(len(values)) if signal is steps else _latest(signal, steps)
    sums = np.bincount(owners[owners >= 0], values.ravel()[owners >= 0], len(steps.rows))
    return sums > 0 if names.role(leaf) in ("successes", *END_FLAGS) else sums


def timing_notice(timings: list[Timing]) -> str:
    """The rates, the worst staleness and what was dropped, over all the recordings."""
    signals = list(dict.fromkeys(name for each in timings for name in each.intervals))

    def rate(name: str) -> str:
        rates = [1 / each.intervals[name] for each in timings if name in each.intervals]
        span = " to ".join(dict.fromkeys(f"{float(f'{value:.3g}'):g}" for value in (min(rates), max(rates))))
        return f"{name} at {span} Hz" if max(rates) else f"{name} once"

    sentences = [f"Joined by time: {listed(map(rate, signals), 12)}."]
    if ages := [(age, name) for each in timings for name, age in each.staleness.items()]:
        age, name = max(ages)
        shown = f"{age:.3g} s" if age >= 1 else f"{1000 * age:.3g} ms"
        sentences.append(f"Each action has the latest observation, which is at worst {shown} stale ({name}).")
    if early := sum(each.early for each in timings):
        sentences.append(f"Dropped {counted(early, 'action')} before the first observation.")
    if stale := sum(each.stale for each in timings):
        sentences.append(f"Dropped {counted(stale, 'action')} during long gaps in the observation.")
    if gaps := sum(each.gaps for each in timings):
        sentences.append(f"Ended {counted(gaps, 'episode')} at a long gap.")
    if timings[0].assumed_seconds:
        sentences.append(f'These figures take "{timings[0].assumed_seconds}" to count seconds.')
    return " ".join(sentences)
