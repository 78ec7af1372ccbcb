"""Public holidays, and the working days round them that are not quite usual."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.messages import quoted
from ssol.panel.grid import DAY, wall_micros

HOLIDAY = "holiday"
_THURSDAY = 3  # the weekday of day 0


def _calendar(place: str, years: range) -> Any:
    import holidays

    country, _, subdivision = place.partition("-")
    try:
        whole = holidays.country_holidays(country.upper())
        names = {name.casefold(): name for name in (*whole.subdivisions_aliases, *whole.subdivisions)}
        part = names.get(subdivision.casefold(), subdivision.upper() or None)
        # A model keeps the holidays' names, so they must not follow the language of the machine.
        return holidays.country_holidays(country.upper(), subdiv=part, years=years, language=whole.default_language)
    except NotImplementedError:
        raise SettingError(
            f"There is no holiday calendar for {quoted(place)}; give an ISO country code such as DE, or DE-BY."
        ) from None


@lru_cache(maxsize=64)
def special_days(place: str, first_year: int, last_year: int) -> dict[str, np.ndarray]:
    """The days, counted from 1970, of each kind. A day has a broad kind and a narrow one, so that one never seen before
    acts like its relatives. All kinds but HOLIDAY are of days that would be working days."""
    found = _calendar(place, range(first_year - 1, last_year + 2))
    dates = pd.date_range(f"{first_year - 1:04}-12-01", f"{last_year + 1:04}-01-31", unit="s")
    days, by_date = dates.to_numpy("M8[D]").astype(np.int64), 100 * dates.month.to_numpy() + dates.day.to_numpy()
    holiday = np.isin(days, np.array(list(found), "M8[D]").astype(np.int64))
    weekday = ~np.isin((days + _THURSDAY) % 7, list(found.weekend))
    working = weekday & ~holiday
    christmas = working & holiday[by_date == 1225].any()
    kinds = {
        HOLIDAY: holiday,
        "holiday on a weekday": holiday & weekday,
        "eve": working & np.roll(holiday, -1),
        "day after": working & np.roll(holiday, 1),
        "bridge day": (working & ~np.roll(working, 1) & ~np.roll(working, -1)) | (christmas & (by_date >= 1224)),
        "Christmas Eve": christmas & (by_date == 1224),
        "between Christmas and New Year": christmas & (by_date > 1225),
        "New Year's Eve": christmas & (by_date == 1231),
    }
    for place_in_days in np.flatnonzero(holiday & weekday):
        for name in found.get_list(dates[place_in_days].date()):
            kinds.setdefault(f"on {name}", np.zeros(len(days), bool))[place_in_days] = True
    return {kind: days[flags] for kind, flags in kinds.items()}


def _of_times(place: str, stamps: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    return wall_micros(stamps) // DAY, special_days(place, int(stamps.year.min()), int(stamps.year.max()))


def kinds_among(place: str, stamps: pd.Index) -> tuple[str, ...]:
    """Those that these times can teach, besides HOLIDAY."""
    days, kinds = _of_times(place, stamps)
    return tuple(sorted(kind for kind, its in kinds.items() if kind != HOLIDAY and np.isin(its, days).any()))


def day_flags(place: str, kinds: tuple[str, ...], stamps: pd.Index) -> np.ndarray:
    """[time, 1 + kind], with HOLIDAY first."""
    days, found = _of_times(place, stamps)
    return np.stack([np.isin(days, found.get(kind, ())) for kind in (HOLIDAY, *kinds)], 1)
