"""Kinds of day, in families. A row of any step counts the days of a kind that it covers."""

from calendar import day_name, month_name
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil.easter import easter

from ssol.panel.grid import DAY, WEEK, Grid, wall_micros
from ssol.prepare.special_days import Dated, holiday_starts, special_days

_ORDINALS = ("first", "second", "third", "fourth", "last")
_HOLIDAY_KINDS = (
    *("holiday", "holiday on a weekday", "working day on a weekend", "eve", "day after", "bridge day"),
    "between Christmas and New Year",
)
_COUNTS = ("working days", "Saturdays", "days")
_QUARTER_ENDS = ("last day of the quarter", "last working day of the quarter")
_YEARLY = ("holiday", "named holiday", "Easter")
_DAILY = ("date", "weekday date", "weekend date", "nth", "day of month", "pay day", "quarter")
FAMILIES = (*_YEARLY, *_DAILY, "count", "weekday")


class Calendar(NamedTuple):
    place: str | None = None
    dated: Dated = ()


class Occurrences(NamedTuple):
    days: np.ndarray
    """Counted from 1970."""
    codes: np.ndarray
    """Which of the family's kinds each is."""


def covered_days(stamps: pd.Index, grid: Grid) -> np.ndarray | None:
    """[2, row]: each row's first day, and the one after its last. A week is taken to end on its stamp."""
    step = grid.step
    if step.kind in ("row", "half month") or (step.kind == "month" and step.size >= 12):
        return None
    days = wall_micros(stamps) // DAY
    if step.kind != "month":
        return np.stack((days + 1 - max(1, int(step.length // DAY)), days + 1))
    first = grid.walls(grid.first_units(stamps)).view("M8[us]").astype("M8[M]")
    return np.stack((first, first + step.size)).astype("M8[D]").view(np.int64)


def families_for(grid: Grid) -> tuple[str, ...]:
    """Those that a step can tell from its own cycle."""
    return _YEARLY + _DAILY if grid.step.length <= WEEK else _YEARLY


def years_of(days: np.ndarray) -> range:
    first, last = np.array([days.min(), days.max()]).view("M8[D]").astype("M8[Y]").view(np.int64) + 1970
    return range(max(first - 1, 2), min(last + 2, 9999))


def _listed(groups: list[np.ndarray]) -> Occurrences:
    days = np.concatenate([np.zeros(0, np.int64), *groups])
    return Occurrences(days, np.repeat(np.arange(len(groups)), [len(group) for group in groups]))


@lru_cache(256)
def occurrences(family: str, years: range, calendar: Calendar) -> Occurrences:
    dates = np.arange(np.datetime64(f"{years[0]:04}-01-01"), np.datetime64(f"{years[-1]:04}-12-31") + 1)
    days, months = dates.view(np.int64), dates.astype("M8[M]")
    month, weekday = months.view(np.int64) % 12, (days + 3) % 7
    day, left = (dates - months).view(np.int64), ((months + 1) - dates).view(np.int64) - 1
    friday_before = days - (weekday - 4).clip(0)
    special = (
        special_days(calendar.place, years[0], years[-1]) if calendar.place and family in (*_YEARLY, "count") else {}
    )
    match family:
        case "holiday":
            return _listed([special[kind] for kind in _HOLIDAY_KINDS if special])
        case "named holiday":
            return _listed(holiday_starts(calendar.place, calendar.dated, years) if calendar.place else [])
        case "Easter":
            return _listed([np.array([easter(year) for year in years], "M8[D]").view(np.int64)])
        case "date" | "weekday date" | "weekend date":
            kept = (family == "date") | ((weekday < 5) == (family == "weekday date"))
            return Occurrences(days[kept], (31 * month + day)[kept])
        case "nth":
            codes, nth, last = 35 * month + weekday, day < 28, left < 7
            return Occurrences(np.r_[days[nth], days[last]], np.r_[(codes + day // 7 * 7)[nth], codes[last] + 28])
        case "day of month" | "pay day":
            return Occurrences(days if family == "day of month" else friday_before, np.where(left, day, 30))
        case "weekday":
            return Occurrences(days, weekday)
        case "quarter":
            return _listed([its[(left == 0) & (month % 3 == 2)] for its in (days, friday_before)])
    working = np.setdiff1d(days[weekday < 5], special.get("holiday", ()))
    return _listed([np.union1d(working, special.get("working day on a weekend", working)), days[weekday == 5], days])


def kind_counts(calendar: Calendar) -> dict[str, int]:
    """How many codes each family has."""
    counts = dict.fromkeys(("date", "weekday date", "weekend date"), 12 * 31) | {"nth": 12 * 35, "weekday": 7}
    counts |= {"day of month": 31, "pay day": 31, "quarter": len(_QUARTER_ENDS), "count": len(_COUNTS), "Easter": 1}
    return counts | ({"holiday": len(_HOLIDAY_KINDS), "named holiday": len(calendar.dated)} if calendar.place else {})


def day_label(family: str, code: int, calendar: Calendar) -> str:
    match family:
        case "holiday":
            return _HOLIDAY_KINDS[code]
        case "named holiday":
            return calendar.dated[code].kind.removeprefix("on ")
        case "date" | "weekday date" | "weekend date":
            when = {"weekday date": " on a weekday", "weekend date": " on a weekend"}.get(family, "")
            return f"{code % 31 + 1} {month_name[code // 31 + 1]}{when}"
        case "nth":
            return f"{_ORDINALS[code % 35 // 7]} {day_name[code % 7]} of {month_name[code // 35 + 1]}"
        case "day of month" | "pay day":
            day = "last day of the month" if code == 30 else f"day {code + 1} of the month"
            return day + " or the Friday before" * (family == "pay day")
        case "weekday":
            return f"{day_name[code]}s before their change"
        case "quarter" | "count":
            return (_QUARTER_ENDS if family == "quarter" else _COUNTS)[code]
    return family
