"""Public holidays, and the working days round them that are not quite usual.

The calendar's library renames holidays from one version to the next, so a model knows each by dates on which it fell.
"""

import re
from collections.abc import Collection
from datetime import MAXYEAR, MINYEAR, date
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import ModelError, SettingError
from ssol.messages import ignoring_warnings, listed, log, quoted
from ssol.panel.grid import DAY, wall_micros

HOLIDAY = "holiday"
_NAMED = "on "
_EVER = range(1900, 2061)


class Holiday(NamedTuple):
    """A kind of day that is one named holiday, with dates on which it fell."""

    kind: str
    dates: tuple[date, ...]


Dated = tuple[Holiday, ...]


def _calendar(place: str, years: range, language: str | None = None, marks_estimates: bool = False) -> Any:
    import holidays

    country, _, subdivision = place.partition("-")
    try:
        whole = holidays.country_holidays(country.upper())
        names = {name.casefold(): name for name in (*whole.subdivisions_aliases, *whole.subdivisions)}
        part = names.get(subdivision.casefold(), subdivision.upper() or None)
        # Not the language of the machine, which is the library's default.
        found = holidays.country_holidays(country.upper(), subdiv=part, language=language or whole.default_language)
    except NotImplementedError:
        raise SettingError(
            f"There is no holiday calendar for {quoted(place)}; give an ISO country code such as DE, or DE-BY."
        ) from None
    if not marks_estimates:  # Next year's Eid is the same holiday as last year's, though its date is not yet sure.
        found.estimated_label = "%s"
    for year in range(max(years.start, MINYEAR), min(years.stop, MAXYEAR + 1)):
        found.get(date(year, 1, 1))
    return found


@lru_cache(maxsize=64)
def _named(
    place: str, years: range, language: str | None = None, marks_estimates: bool = False
) -> dict[str, set[date]]:
    found, dates = _calendar(place, years, language, marks_estimates), dict[str, set[date]]()
    for day in list(found):
        for name in found.get_list(day):
            dates.setdefault(_NAMED + name, set()).add(day)
    return dates


@lru_cache(maxsize=64)
def special_days(place: str, first_year: int, last_year: int) -> dict[str, np.ndarray]:
    """The days, counted from 1970, of each kind. A day has a broad kind and a narrow one, so that one never seen before
    acts like its relatives. Holidays are told apart by name only where they would be working days."""
    found = _calendar(place, range(first_year - 1, last_year + 2))
    start, stop = np.datetime64(f"{first_year:04}-01-01") - 31, np.datetime64(f"{last_year:04}-12-31") + 32
    dates = np.arange(max(start, np.datetime64(date.min)), min(stop, np.datetime64(date.max) + 1)).tolist()
    days, by_date = np.array(dates, "M8[D]").astype(np.int64), np.array([100 * day.month + day.day for day in dates])
    by_day = [(day in found, found.is_weekend(day), found.is_working_day(day)) for day in dates]
    holiday, weekend, working = np.array(by_day).T
    christmas = working & holiday[by_date == 1225].any()
    kinds = {
        HOLIDAY: holiday,
        "holiday on a weekday": holiday & ~weekend,
        "working day on a weekend": working & weekend,
        "eve": working & np.roll(holiday, -1),
        "day after": working & np.roll(holiday, 1),
        "bridge day": (working & ~np.roll(working, 1) & ~np.roll(working, -1)) | (christmas & (by_date >= 1224)),
        "Christmas Eve": christmas & (by_date == 1224),
        "between Christmas and New Year": christmas & (by_date > 1225),
        "New Year's Eve": christmas & (by_date == 1231),
    }
    for place_in_days in np.flatnonzero(holiday & ~weekend):
        for name in found.get_list(dates[place_in_days]):
            kinds.setdefault(_NAMED + name, np.zeros(len(days), bool))[place_in_days] = True
    return {kind: days[flags] for kind, flags in kinds.items()}


def _of_times(place: str, stamps: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    return wall_micros(stamps) // DAY, special_days(place, int(stamps.year.min()), int(stamps.year.max()))


def kinds_among(place: str, stamps: pd.Index) -> tuple[str, ...]:
    """Those that these times can teach, besides HOLIDAY."""
    days, kinds = _of_times(place, stamps)
    return tuple(sorted(kind for kind, its in kinds.items() if kind != HOLIDAY and np.isin(its, days).any()))


def dates_of(place: str, kinds: Collection[str], stamps: Any) -> Dated:
    """In the years of these times and those on each side, where two holidays that once fell together fall apart."""
    named = _named(place, range(int(stamps.year.min()) - 1, int(stamps.year.max()) + 2))
    return tuple(Holiday(kind, tuple(sorted(named[kind]))) for kind in kinds if kind in named)


@lru_cache(maxsize=64)
def _kinds_by_date(place: str, dated: Dated) -> dict[str, str]:
    """From today's names to the kinds with most of their dates. Only among equals does the spelling decide."""
    years = [day.year for _, dates in dated for day in dates]
    kinds = {}
    for name, its in _named(place, range(min(years, default=0), max(years, default=0) + 1)).items():
        matches = []
        for kind, dates in dated:
            meanwhile = {day for day in its if dates[0].year <= day.year <= dates[-1].year}
            if 2 * (shared := len(meanwhile.intersection(dates))) > len(meanwhile):
                matches.append((shared / len(meanwhile.union(dates)), SequenceMatcher(None, name, kind).ratio(), kind))
        if matches:
            kinds[name] = max(matches)[-1]
    return kinds


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r"['’]", "", name.casefold()))) - {"day"}


@lru_cache(maxsize=64)
@ignoring_warnings()  # of years that the library does not cover, and that no table asked for
def _recalled(place: str, kind: str) -> tuple[date, ...]:
    """For a model that stored a name alone: the dates of the holiday with those words, in any of its languages."""
    if kind in (today := _named(place, _EVER)):
        return tuple(sorted(today[kind]))
    for language in (None, *_calendar(place, range(0)).supported_languages):
        named = _named(place, _EVER, language, marks_estimates=True)
        alike = [named[kind]] if kind in named else [its for name, its in named.items() if _words(name) == _words(kind)]
        if len(alike) == 1:
            return tuple(sorted(alike[0]))
    raise ModelError(
        f"The model knows the holiday {quoted(kind.removeprefix(_NAMED))} only by a name that the calendar of "
        f"{quoted(place)} no longer has; fit again, or install the version of `holidays` that it was fitted with."
    )


def _kinds_by_name(place: str, kinds: tuple[str, ...], found: Collection[str]) -> dict[str, str]:
    """The same for a model without dates. Its names are looked into only if one may stand for a holiday `found`."""
    strangers = [name for name in found if name.startswith(_NAMED) and name not in kinds]
    absent = [kind for kind in kinds if strangers and kind.startswith(_NAMED) and kind not in found]
    renamed = _kinds_by_date(place, tuple(Holiday(kind, _recalled(place, kind)) for kind in absent))
    return {name: renamed[name] for name in strangers if name in renamed}


def day_flags(place: str, kinds: tuple[str, ...], dated: Dated, stamps: pd.Index) -> np.ndarray:
    """[time, 1 + kind], with HOLIDAY first."""
    days, of_years = _of_times(place, stamps)
    found = {name: flag for name, its in of_years.items() if (flag := np.isin(days, its)).any()}
    renamed = _kinds_by_date(place, dated) if dated else _kinds_by_name(place, kinds, found)
    flags = {kind: np.zeros(len(days), bool) for kind in (HOLIDAY, *kinds)}
    for name, flag in found.items():
        if (kind := renamed.get(name, name)) in flags:
            flags[kind] |= flag
    return np.stack(list(flags.values()), 1)


def all_holidays(place: str, spans: Collection[Any]) -> Dated:
    """Each named holiday from the first to the last of these times."""
    years = range(min(span[0].year for span in spans) - 1, max(span[-1].year for span in spans) + 2)
    return tuple(Holiday(kind, tuple(sorted(dates))) for kind, dates in sorted(_named(place, years).items()))


def holiday_starts(place: str, dated: Dated, years: range) -> list[np.ndarray]:
    """For each of these holidays the days, counted from 1970, on which it begins."""
    kinds, days = _kinds_by_date(place, dated), {kind: set[date]() for kind, _ in dated}
    for name, dates in _named(place, years).items():
        days.get(kinds.get(name, ""), set()).update(dates)
    every = (np.array(sorted(its), "M8[D]").view(np.int64) for its in days.values())
    return [its[np.diff(its, prepend=its[:1] - 2) > 1] for its in every]


def warn_if_lost(place: str, dated: Dated) -> None:
    kept = set(_kinds_by_date(place, dated).values())
    if lost := [kind.removeprefix(_NAMED) for kind, _ in dated if kind not in kept]:
        log.warning(
            "The calendar of %s has dropped or moved %s since the fit, and the forecast follows the calendar; "
            "fit again to learn its holidays as they are now.",
            *(quoted(place), listed(lost)),
        )


def warn_if_empty(place: str, spans: Collection[Any]) -> None:
    """Of the years, from the first to the last of these times, in which the calendar has no holiday."""
    first, last = min(span[0].year for span in spans), max(span[-1].year for span in spans)
    holidays = special_days(place, first, last)[HOLIDAY].astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970
    if len(empty := np.setdiff1d(np.arange(first, last + 1), holidays)):
        log.warning(
            "The calendar of %s has no holidays in %s, so all days there count as usual ones; if some are not, mark "
            "them in a column and name it with --known.",
            *(quoted(place), listed(empty).replace("'", "")),
        )
