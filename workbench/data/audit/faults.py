"""Measures each episode, and names its fault if a measure is far from that of the other episodes.

The references are medians and quantiles over the episodes, so that a few faulty ones don't hide each other.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from workbench.data.arrays import counted
from workbench.data.audit.frozen import are_frozen, find_stretches
from workbench.data.audit.lag import find_lags, find_pairs
from workbench.data.audit.signals import Signal, ratio, seldom_exceeded, signals, usual
from workbench.data.episode_names import has_other_ids
from workbench.data.tasks import episodes_by_task

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes

FEWEST_PEERS = 3  # the episodes of a smaller task are compared with those of all tasks
DEVIATIONS = 3.5  # how many robust standard deviations from the median are unusual
# The share of the usual length, or movement, below which an episode is always suspect, and above which it never is.
SHORT, STILL = (0.15, 0.4), (0.03, 0.2)
AT_GOAL = 0.005  # the least movement of an episode that began near its goal
OTHER_UNITS, DEGREES_PER_RADIAN = 10, math.degrees(1)
SPIKE = 1.25  # in spans of the column, or in twice its usual largest change, whichever is more
LAG_SECONDS, LAG_STEPS = 0.3, 4  # how far a lag may be from the usual one; in steps if there is no frame rate
IDLE = 0.01  # the share of their spans within which the values stay, on average, while nothing happens

Faults = Iterator[tuple[int | np.integer, str]]  # episodes, each with the reason for suspecting it


class Fault(NamedTuple):
    kind: str  # "short", "units", "spike", "still", "lag" or "frozen"
    reason: str


class Audit:
    """`measures` has an array for each measure, and `faults` has each suspect episode's first fault."""

    def __init__(self, data: Episodes) -> None:
        data.require_episodes("An audit")
        self.data, self.measures, self.faults = data, dict[str, np.ndarray](), dict[int, Fault]()
        observation, self.action = signals(data)
        self.pairs, width = find_pairs(observation, self.action), len(observation.names)
        driven = self.pairs.responses[self.pairs.responses >= width] - width
        self.observation = replace(observation, driven=tuple(driven.tolist()))
        self.numbers = [self.observation] if width else []  # the signals that hold magnitudes, and not classes
        self.numbers += [self.action] if data.action_kind == "continuous" else []
        ends = data.lengths.cumsum()[:-1]
        self.cameras = {name: np.split(frames.digests(), ends) for name, frames in data.images.items()}
        # One fault upsets the later measures too, so the order decides which reason is given.
        finders = (self._short, self._units, self._spike, self._still, self._lag, self._frozen)
        for kind, find in zip(("short", "units", "spike", "still", "lag", "frozen"), finders, strict=True):
            for episode, reason in list(find()):
                self.faults.setdefault(int(episode), Fault(kind, reason))
        self.faults = dict(sorted(self.faults.items()))
        self.measures["idle_start"], self.measures["idle_end"] = self._idle_steps(1), self._idle_steps(-1)

    def columns(self) -> dict[str, Any]:
        """The columns of `Episodes.audit`."""
        reasons = [self.faults[index].reason if index in self.faults else "" for index in range(self.data.num_episodes)]
        tasks = {"task": self.data.tasks} if self.data.tasks else {}
        ids = {"id": self.data.episode_ids} if has_other_ids(self.data) else {}
        return ids | tasks | self.measures | {"suspect": list(map(bool, reasons)), "reason": reasons}

    def _short(self) -> Faults:
        self.measures["steps"] = lengths = self.data.lengths
        for episodes, peers in self._by_task():
            for episode in episodes[lengths[episodes] < _lower_limit(lengths[peers], SHORT)]:
                steps, median = counted(lengths[episode], "step"), np.median(lengths[peers])
                yield episode, f"It is too short: {steps}, where {median:,.0f} are usual. Was it broken off?"

    def _units(self) -> Faults:
        self.measures["scale"] = measure = np.ones(self.data.num_episodes)
        for signal in self.numbers:
            # The spans must agree with the sizes, which are also small where an arm rests near zero.
            scales, stretches = _scales(signal.sizes), _scales(signal.spans)
            np.copyto(measure, scales, where=_factor(scales) > _factor(measure))
            in_radians = (_factor(scales * DEGREES_PER_RADIAN) < 2) & (_factor(stretches * DEGREES_PER_RADIAN) < 4)
            for episode in np.flatnonzero((np.minimum(scales, stretches) > OTHER_UNITS) | in_radians):
                yield episode, _other_units(f"The {signal.noun}", scales[episode])
            sizes = ratio(signal.sizes, np.maximum(seldom_exceeded(signal.sizes), signal.wide_span / 2))
            for episode in np.flatnonzero(sizes.max(axis=1) > OTHER_UNITS):
                column = sizes[episode].argmax()
                yield episode, _other_units(_name(signal, column), sizes[episode, column])

    def _spike(self) -> Faults:
        self.measures["jump"] = measure = np.zeros(self.data.num_episodes)
        for signal in self.numbers:
            rounding = 1e-6 * usual(signal.sizes)  # float32 moves a large value in jumps
            limits = np.max([signal.span, 2 * seldom_exceeded(signal.jumps), rounding], axis=0).clip(
                min=signal.wide_span
            )
            jumps = ratio(signal.jumps, limits)
            np.maximum(measure, jumps.max(axis=1), out=measure)
            for episode in np.flatnonzero(jumps.max(axis=1) > SPIKE):
                values = signal.episodes[episode][:, (column := jumps[episode].argmax())]
                step = np.abs(np.diff(values)).argmax()
                step += np.abs(values[step : step + 2] - np.median(values)).argmax()
                yield episode, f"{_name(signal, column)} has a spike: it jumps to {values[step]:.4g} at step {step}."

    def _still(self) -> Faults:
        movements = {
            each.noun: each.beyond_noise(each.spans[:, each.moving], slice(None)).clip(max=2).mean(axis=1)
            for each in self.numbers
            if len(each.moving)
        }
        if self.cameras and not self.observation.names:  # the share of the frames that differ from the first
            changes = [[np.mean(frames != frames[0]) for frames in camera] for camera in self.cameras.values()]
            movements["observation"] = np.max(changes, axis=0)
        returns = self.data.returns
        self.measures["motion"] = measure = np.full(self.data.num_episodes, np.nan)
        for episodes, peers in self._by_task() if movements else ():
            shares = [ratio(each[episodes], np.median(each[peers])) for each in movements.values()]
            measure[episodes] = np.min(shares, axis=0)
            limits = {noun: _lower_limit(each[peers], STILL) for noun, each in movements.items()}
            usual_return = np.median(returns[peers]) if len(returns) else None
            for episode in episodes:
                if usual_return is not None and returns[episode] > usual_return and measure[episode] > AT_GOAL:
                    continue  # it did well with little movement, so it began near its goal
                if still := [noun for noun, each in movements.items() if each[episode] < limits[noun]]:
                    what = "Nothing moves" if measure[episode] < 0.1 else "Little moves"
                    what = what if len(still) == len(movements) else f"The {still[0]} is frozen or at rest"
                    yield episode, f"{what}: it covers {measure[episode]:.0%} of the usual range."

    def _lag(self) -> Faults:
        fps = self.data.fps
        tolerance = max(2, LAG_SECONDS * fps) if fps else LAG_STEPS
        self.measures["lag"] = lags = find_lags(self.observation, self.action, self.pairs, tolerance)
        if np.isfinite(lags).sum() < FEWEST_PEERS:
            return
        median = np.nanmedian(lags)
        for episode in np.flatnonzero(np.abs(lags - median) > max(tolerance, DEVIATIONS * _deviation(lags))):
            lag = int(lags[episode])
            steps = counted(abs(lag), "step") + (f" ({abs(lag) / fps:.1f} s)" if fps else "")
            side = "after" if lag >= 0 else "before"
            yield episode, f"The observation comes {steps} {side} the action, where the usual lag is {median:g}."

    def _frozen(self) -> Faults:
        lags = self.measures["lag"]
        lag = int(np.nanmedian(lags)) if np.isfinite(lags).any() else 0
        found = find_stretches(self.observation, self.action, self.cameras, self.pairs.drivers, lag)
        width = len(self.observation.names)
        self.measures["frozen"] = found.shares[:, width:].max(axis=1)
        for episodes, peers in self._by_task():
            flags = are_frozen(found, self.observation, peers)
            for episode in episodes[flags[episodes].any(axis=1)]:
                shares = found.shares[episode] * flags[episode]
                sensor = width if flags[episode, width] else np.where(flags[episode], shares, -1).argmax()
                self.measures["frozen"][episode] = shares[sensor]
                steps, start = found.steps[episode, sensor], found.starts[episode, sensor]
                what = f"{found.sensors[sensor]} is frozen for {steps:,.0f} steps from step {start:.0f}"
                yield episode, f"{what}, while the rest goes on."

    def _idle_steps(self, direction: int) -> np.ndarray:
        """How many steps pass before anything moves. With a `direction` of -1, that is counted from the end."""
        idle = self.data.lengths.copy()
        # A follower arm moves at the start to catch up with its leader, while the person is still waiting.
        has_targets = self.pairs.drivers and self.action.is_smooth.any()
        watched = [self.action] if has_targets else [self.observation, self.action]
        for index in range(len(idle)):
            moves = [np.zeros(idle[index], bool)]
            for signal in (each for each in watched if len(each.moving)):
                values = signal.episodes[index][::direction, signal.moving]
                moves.append(np.square(signal.beyond_noise(np.abs(values - values[0]), index)).mean(axis=1) > IDLE**2)
            if not self.observation.names:
                moves += [(frames := each[index][::direction]) != frames[0] for each in self.cameras.values()]
            if (is_moved := np.any(moves, axis=0)).any():
                idle[index] = is_moved.argmax() - 1
        return idle

    def _by_task(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Groups of episodes, each with the episodes to compare them with, which aren't suspect so far."""
        is_sound = ~np.isin(np.arange(self.data.num_episodes), list(self.faults))
        groups = list(episodes_by_task(self.data).values())
        for episodes in groups:
            if is_sound[episodes].sum() >= FEWEST_PEERS:
                yield episodes, episodes[is_sound[episodes]]
        if small := [episodes for episodes in groups if is_sound[episodes].sum() < FEWEST_PEERS]:
            yield np.concatenate(small), np.flatnonzero(is_sound | (not is_sound.any()))


def _scales(values: np.ndarray) -> np.ndarray:
    """How many times the usual each episode's values are, in the median column. [episodes, columns] -> [episodes]."""
    medians = np.median(values, axis=0)
    return usual((values[:, medians > 0] / medians[medians > 0]).T, 0.5) if medians.any() else np.ones(len(values))


def _lower_limit(values: np.ndarray, shares: tuple[float, float]) -> float:
    """The more these values vary, the further below their median one must be to be unusual."""
    deviation = _deviation(np.log(values.clip(min=1e-9)))
    return float(np.median(values) * np.clip(math.exp(-DEVIATIONS * deviation), *shares))


def _deviation(values: np.ndarray) -> float:
    """The median absolute deviation, scaled to be the standard deviation of normal values."""
    return 1.4826 * float(np.nanmedian(np.abs(values - np.nanmedian(values))))


def _factor(ratios: Any) -> np.ndarray:
    """How many times larger or smaller than 1 each ratio is."""
    return np.maximum(ratios, 1 / np.maximum(ratios, 1e-30))


def _name(signal: Signal, column: int | np.integer) -> str:
    return f"{signal.names[column]} in the {signal.noun}"


def _other_units(what: str, scale: float) -> str:
    size, guess = f"{_factor(scale):,.0f} times {'larger' if scale > 1 else 'smaller'}", ""
    if _factor(_factor(scale) / DEGREES_PER_RADIAN) < 2:
        guess = (
            " Is it in degrees, and the rest in radians?"
            if scale > 1
            else " Is it in radians, and the rest in degrees?"
        )
    return f"{what} is {size} than usual, as if in other units.{guess}"
