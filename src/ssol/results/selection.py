"""Choosing channels, items and a period of a result, as questions and pictures do."""

import datetime
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.limits import MAX_HORIZON
from ssol.messages import listed, quoted
from ssol.panel.grid import DAY, WEEK, YEAR, Grid, from_wall, wall_micros

_PERIODS = {"day": DAY, "week": WEEK, "month": YEAR / 12, "quarter": YEAR / 4, "year": YEAR}
_ISO = re.compile(r"\d{4}(-\d\d(-\d\d([ T]\d\d.*)?)?)?")


class OutsideError(SettingError):
    """A period reaches beyond one item's rows."""


def choose_names(wanted: Any, names: Sequence[str], what: str) -> list[str]:
    """`wanted` is None for all, one name, a list, or names separated by commas."""
    if wanted is None:
        return list(names)
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in names else [part.strip() for part in wanted.split(",")]
    chosen, present = list(dict.fromkeys(map(str, wanted if isinstance(wanted, Iterable) else [wanted]))), set(names)
    if (absent := [name for name in chosen if name not in present]) or not chosen:
        cure = f"choose from {listed(names)}" if names else f"the table has no {what}s, so leave that out"
        raise SettingError(f"There is no {what} {listed(absent) if chosen else 'in that list'}; {cure}.")
    return chosen


def choose_rows(timestamps: pd.Index, grid: Grid, start: Any = None, end: Any = None, past: int = 0) -> slice:
    """The rows from `start` to `end`, both included, so that a date stands for its whole day.

    `"+2d"` or `"+48"` is that long after the paths begin, which is after `past` rows of actuals. A period that sticks
    out is refused, since a total of part of it would pass for the whole.
    """
    if start is None and end is None:
        return slice(0, len(timestamps))
    around = grid.shifted(timestamps[0], np.array([-1])).append([timestamps, grid.after(timestamps[-1], 1)])
    first = 0 if start is None else _edge(around, grid, start, "left", past)
    stop = len(timestamps) if end is None else _edge(around, grid, end, "right", past)
    span = f"the {'actuals and the ' * bool(past)}paths run from {timestamps[0]} to {timestamps[-1]}"
    if not (0 <= first < len(timestamps) and 0 < stop <= len(timestamps)):
        raise OutsideError(f"The period reaches beyond the paths: {span}; choose a start and an end within that.")
    if first >= stop:
        raise SettingError(f"The period holds no row: {span}, {grid.describe()}; give a start that is before its end.")
    return slice(first, stop)


def _is_lead(when: Any) -> bool:
    return isinstance(when, str) and when.startswith("+")


def _edge(around: pd.Index, grid: Grid, when: Any, side: str, past: int = 0) -> int:
    what = "start" if side == "left" else "end"
    if _is_lead(when):
        return past + (0 if when == "+0" else grid.steps_from(around[past], when[1:], what))
    try:
        if grid.freq is None:
            return int(around.get_slice_bound(int(str(when)), side)) - 1
        if isinstance(when, datetime.date) and not isinstance(when, datetime.datetime):
            when = when.isoformat()
        if not (_ISO.fullmatch(when) if isinstance(when, str) else isinstance(when, datetime.datetime | np.datetime64)):
            raise ValueError(when)
        stamp = pd.Timestamp(when)
        if stamp.tz is not None:
            return int(around.searchsorted(stamp, side)) - 1
        # On the wall clock, where an hour may come twice: a period takes in both.
        wall = around.tz_localize(None)
        if side == "left":
            return int((wall >= stamp).argmax() if wall[-1] >= stamp else len(wall)) - 1
        last = pd.Period(when).end_time if isinstance(when, str) and len(when) <= len("2000-01-01") else stamp
        return int(np.flatnonzero(wall <= last).max(initial=-1))
    except (ValueError, TypeError, OverflowError):
        form = "a row number" if grid.freq is None else "a time such as 2024-03-01 or '2024-03-01 18:00'"
        raise SettingError(f"Cannot use {quoted(when)} as the {what}; give {form}, or a lead such as +24.") from None


def _split_rows(timestamps: pd.Index, grid: Grid, per: Any) -> np.ndarray:
    """The row at which each part begins."""
    if per is None:
        return np.zeros(1, int)
    if isinstance(per, str) and per in _PERIODS:
        periods = timestamps.tz_localize(None).to_period(per[0].upper()).asi8
        return np.flatnonzero(np.r_[True, np.diff(periods) > 0])
    steps = 1 if per == "step" else grid.steps(per, "length of a part")
    if (offset := grid.calendar_span(per)) is None:
        return np.arange(0, len(timestamps), steps)
    edges = pd.date_range(*timestamps[[0, -1]].tz_localize(None), freq=offset)[1:]
    return np.r_[0, timestamps.searchsorted(from_wall(wall_micros(edges), timestamps.tz))]


class Period(NamedTuple):
    """The rows that a question is about. Where weeks must be shared between months, they are each row's days."""

    timestamps: pd.Index
    rows: slice
    starts: np.ndarray
    """Where among `timestamps` each part begins."""
    days: int = 1
    """How many of `rows` one row of the paths makes."""


def choose_period(timestamps: pd.Index, grid: Grid, start: Any, end: Any, per: Any = None, past: int = 0) -> Period:
    """As `choose_rows`, in parts. `per` is None, "step", a day or week and so on, a count of steps or a duration."""
    length, step, days = _PERIODS.get(per, 0) if isinstance(per, str) else 0, grid.step, 1
    if length and grid.freq is None:
        raise SettingError(f"The table has no time column, so it has no {per}s; give a count of rows.")
    if 0 < 1.5 * length < step.length:
        raise SettingError(f"The rows come {grid.describe()}, so there is no answer for each {per}; ask per step.")
    if step.kind == "day" and step.size > DAY:
        dates = {str(when)[:10] for when in (start, end) if when is not None and not _is_lead(when)}
        if length > step.size or not dates <= set(timestamps.strftime("%Y-%m-%d")):
            days = step.size // DAY
    if days > 1:
        start, end = (
            f"+{days * grid.steps(when[1:], 'lead')}" if _is_lead(when) and when != "+0" else when
            for when in (start, end)
        )
        per = per if per is None or length else days * grid.steps(1 if per == "step" else per, "length of a part")
        closes = "W-" in str(grid.freq) and (grid.binned or timestamps[0].weekday() > 0)
        grid = Grid("D", grid.timezone)
        timestamps = grid.shifted(timestamps[0], np.arange(days * len(timestamps)) - (days - 1) * closes)
    rows = choose_rows(timestamps, grid, start, end, past * days)
    return Period(timestamps[rows], rows, _split_rows(timestamps[rows], grid, per), days)


def steps_until(grid: Grid, last: Any, until: Any) -> int:
    """How many rows after `last` a period needs that ends with `until`."""
    room = 16
    while _edge(grid.shifted(last, np.arange(room + 1)), grid, until, "right") >= room:
        if room > MAX_HORIZON:
            raise SettingError(f"{quoted(until)} is beyond the limit of {MAX_HORIZON:,} steps; give an earlier time.")
        room *= 2
    stamps = grid.after(last, room)
    try:
        period = choose_period(stamps, grid, None, until)
    except OutsideError:
        raise SettingError(f"The forecast begins at {stamps[0]}, after {quoted(until)}; give a later time.") from None
    return -(-period.rows.stop // period.days)
