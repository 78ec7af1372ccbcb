"""Times that are written in two parts: a year and its months, a day and its half hours."""

import numpy as np

from ssol.messages import Notes
from ssol.panel.grid import DAY, WEEK
from ssol.tables.cells.labels import TimeLabels
from ssol.tables.time.parsing import NO_TIME

_PARTS_OF_A_DAY = (24, 48, 96, 144, 288, 1440)


def within(starts: np.ndarray, parts: TimeLabels, notes: Notes) -> np.ndarray | None:
    """[start, part]: the time of each part of each year, month, week or day; None if they are no parts of those."""
    timed = starts != NO_TIME
    if not timed.any() or (starts[timed] % DAY).any():
        return None
    wall = np.where(timed, starts, starts[timed][0])[:, None]
    found = _added(wall, parts.kind, np.array(parts.values), notes) if parts.kind not in ("date", "year") else None
    return None if found is None else np.where(timed[:, None], found, NO_TIME)


def _added(wall: np.ndarray, kind: str, values: np.ndarray, notes: Notes) -> np.ndarray | None:
    if kind == "clock":
        return wall + _from_midnight(values, notes)
    if kind == "weekday":
        weekday = (wall // DAY + 3) % 7
        if (weekday == values[0]).all():
            return wall + (values - weekday) % 7 * DAY
        return wall - (weekday - values) % 7 * DAY if (weekday >= values[-1]).all() and np.ptp(weekday) == 0 else None
    months = wall.view("M8[us]").astype("M8[M]")
    monthly, count = (_micros(months) == wall).all(), len(values)
    if monthly and not (months.astype(int) % 12).any():
        if kind == "month":
            return _micros(months + _from_january(values, notes))
        if values.min() == 1 and count in (4, 12):
            return _micros(months + (values - 1) * (12 // count))
        if values.min() == 1 and count in (52, 53):  # ISO week 1 holds the fourth of January
            first, following = (
                _micros(np.busday_offset((months + later).astype("M8[D]") + 3, 0, "backward", "Mon"))
                for later in (0, 12)
            )
            return _before(first + (values - 1) * WEEK, following)
    if kind != "number" or values.min() > 1:
        return None
    if monthly:
        return _before(wall + (values - 1) * DAY, _micros(months + 1)) if values.min() == 1 and count == 31 else None
    daily = (np.diff(np.unique(wall)) == DAY).any()
    return wall + (values - values.min()) * (DAY // count) if daily and count in _PARTS_OF_A_DAY else None


def _micros(times: np.ndarray) -> np.ndarray:
    return times.astype("M8[us]").view(np.int64)


def _before(wall: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.where(wall < end, wall, NO_TIME)


def _from_midnight(clocks: np.ndarray, notes: Notes) -> np.ndarray:
    step = int(np.median(np.diff(np.unique(clocks))))
    if step in clocks and 0 not in clocks[:-1] and (clocks.max() == DAY or (clocks[0] == step and clocks[-1] == 0)):
        notes.say("The times of day name the end of each interval, and were moved to its start.")
        return np.where(clocks == 0, DAY, clocks) - step
    return clocks + DAY * _turns(clocks, "midnight", "day", notes)


def _from_january(months: np.ndarray, notes: Notes) -> np.ndarray:
    return months - 1 + 12 * _turns(months, "January", "year", notes)


def _turns(values: np.ndarray, start: str, period: str, notes: Notes) -> np.ndarray:
    """1 for the parts that follow the turn of the day or the year, as in April to March."""
    falls = np.diff(values) < 0
    if falls.sum() != 1 or values[-1] >= values[0]:
        return np.zeros(len(values), int)
    notes.warn(f"The columns from {start} on were taken to lie in the next {period}; if not, put them first.")
    return np.r_[0, np.cumsum(falls)]
