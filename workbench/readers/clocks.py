"""Reads a column of times, and finds its rate and its long gaps."""

import re
from dataclasses import dataclass

import numpy as np

from workbench.data.arrays import Locate
from workbench.readers import cells, names

GAP_INTERVALS = 10  # a gap is long if it is more than this many of the signal's usual intervals
GAP_SECONDS = 0.5  # and more than this, since a fast signal's timing jitters by many intervals
STEADY, JITTER = 0.8, 0.4  # a clock has a rate if this share of its intervals are that near the usual one
RATE_ROWS = 100_000  # the most that a rate is measured on
_UNITS = {"ns|nsec|nanos(ec(ond)?s?)?": 1e-9, "us|usec|micros(ec(ond)?s?)?": 1e-6, "ms|msec|millis(ec(ond)?s?)?": 1e-3}
_LONG_UNITS = {"s|secs?|seconds?": 1.0, "mins?|minutes?": 60.0, "h|hrs?|hours?": 3600.0, "days?": 86400.0}
_UNIX_SECONDS = (5e8, 5e9)  # from 1985 to 2128


@dataclass(frozen=True)
class Clock:
    times: np.ndarray  # int64 or float64 [N], in the file's own unit, so that no digit is lost
    is_blank: np.ndarray  # bool [N]
    unit: float | None  # in seconds. None if neither the column's name nor its values say


def read_clock(name: str, values: np.ndarray, locate: Locate, decimal_comma: bool) -> Clock:
    """The times in a column of numbers, of ISO 8601 dates, or of durations such as `00:01:02.5`."""
    values, is_blank = values.ravel(), cells.blank_rows(values)
    known, unit = values[~is_blank], None
    if known.dtype.kind in "mM":
        known, unit = known.astype(f"{known.dtype.kind}8[ns]").astype(np.int64), 1e-9
    elif cells.is_text(known):
        known, unit = _nanoseconds(name, known), 1e-9
    else:
        rows = np.flatnonzero(~is_blank)
        known = cells.numbers(f'column "{name}"', known, lambda row: locate(rows[row]), decimal_comma)
        known = known.astype(np.float64 if known.dtype.kind == "f" else np.int64)
    times = np.zeros(len(values), known.dtype)
    times[~is_blank] = known
    return Clock(times, is_blank | ~np.isfinite(times), unit or _unit(name, known))


def _nanoseconds(name: str, values: np.ndarray) -> np.ndarray:
    import pandas as pd

    is_duration = len(values) and re.match(r"\s*\d+(:\d\d:| days)", str(values[0]))
    try:
        times = pd.to_timedelta(values) if is_duration else pd.to_datetime(values, format="ISO8601", utc=True)
    except (ValueError, TypeError):
        dates = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        raise ValueError(
            f'time: the column "{name}" holds "{values[dates.isna().argmax()]}", which is no number and no ISO 8601 '
            "date. Write the times as numbers, or as in 2024-03-01 14:05:00.250."
        ) from None
    return np.asarray(times.as_unit("ns").asi8)


def _unit(name: str, times: np.ndarray) -> float | None:
    words = re.findall(r"[a-z]+", f"{names.normalize(name)} {name.lower().replace('µ', 'u')}")
    for pattern, unit in (_UNITS | _LONG_UNITS).items():
        if any(re.fullmatch(pattern, word) for word in words):
            return unit
    units = (1.0, *_UNITS.values()) if len(times) else ()
    return next((unit for unit in units if _UNIX_SECONDS[0] < times[0] * unit < _UNIX_SECONDS[1]), None)


def steady_rate(name: str, times: np.ndarray, unit: float | None = None) -> float | None:
    """The steps per second of a clock that ticks steadily, or None.

    A `time` with no unit counts seconds if its ticks are below 1. A bare `t` may as well be a phase.
    """
    if times.dtype.kind not in "iuf" or len(times) < 3:
        return None
    intervals = np.diff(times.ravel()[:RATE_ROWS]).astype(np.float64)
    interval = usual_interval(intervals)
    unit = unit or _unit(name, times.ravel()) or (1.0 if interval < 1 and "time" in name.lower() else None)
    ticks = intervals[np.abs(intervals - interval) < JITTER * interval]
    if unit is None or len(ticks) < STEADY * len(intervals):
        return None
    rate = 1 / (ticks.mean() * unit)  # the mean, since times are often rounded, as 1/30 is to 0.033 and 0.034
    return float(round(rate) if abs(rate - round(rate)) < 0.02 * rate else f"{rate:.3g}")


def usual_interval(intervals: np.ndarray) -> float:
    """The median of the intervals that are above zero. Infinite if there are none, as for a value that is sent once."""
    return float(np.median(rising)) if len(rising := intervals[intervals > 0]) else np.inf


def longest_wait(interval: float) -> float:
    """How many seconds a signal with this usual interval may be silent before that counts as a long gap."""
    return max(GAP_INTERVALS * interval, GAP_SECONDS)
