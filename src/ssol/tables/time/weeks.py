"""Numbered weeks, in the calendar that their numbers bear out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ssol.errors import DataError
from ssol.panel.grid import DAY, WEEK


@dataclass(frozen=True)
class Weeks:
    """Every week is stamped with its Monday, since a few weeks alone do not tell the calendars apart."""

    early: int  # the days by which a week starts before Monday
    january: int  # the day of January that week 1 holds

    def mondays(self, years: np.ndarray, weeks: np.ndarray | int = 1) -> np.ndarray:
        held = new_years(years) // DAY + self.january - 1 + self.early
        return (held - (held + 3) % 7) * DAY + (np.asarray(weeks, np.int64) - 1) * WEEK

    def has(self, years: np.ndarray, weeks: np.ndarray) -> np.ndarray:
        """With the fourth of January, a week belongs to one year. Otherwise the turn of the year cuts it in two."""
        if self.january == 4:
            return (weeks >= 1) & (self.mondays(years, weeks) < self.mondays(years + 1))
        starts = self.mondays(years, weeks) - self.early * DAY
        return (starts + WEEK > new_years(years)) & (starts < new_years(years + 1))

    def numbers(self, mondays: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
        """The year and the number of each week."""
        telling = mondays + pd.Timedelta(days=7 - self.january - self.early)
        return telling.year.to_numpy(), (telling.day_of_year.to_numpy() - 1) // 7 + 1


# ISO 8601; epidemiological weeks from Sunday or Saturday; then a spreadsheet's WEEKNUM and strftime's %U and %W.
_CALENDARS = [Weeks(0, 4), Weeks(1, 4), Weeks(2, 4), Weeks(1, 1), Weeks(0, 1), Weeks(1, 7), Weeks(0, 7)]


def new_years(years: ArrayLike) -> np.ndarray:
    return (np.asarray(years, np.int64) - 1970).astype("M8[Y]").astype("M8[us]").view(np.int64)


def calendar_of(years: np.ndarray, weeks: np.ndarray) -> Weeks:
    """Of those that have all these weeks, the one that leaves the fewest out; ISO or epidemiological if they do."""
    years, weeks = np.divmod(np.unique(years.astype(np.int64) * 100 + weeks.astype(np.int64)), 100)
    fitting = [calendar for calendar in _CALENDARS if calendar.has(years, weeks).all()]
    if not fitting:
        at = int(_CALENDARS[0].has(years, weeks).argmin())
        raise DataError(
            f"No calendar has week {weeks[at]} of {years[at]} and all the table's others; "
            "mend the weeks, or give --time none to number the rows."
        )
    usual = [calendar for calendar in fitting if calendar in _CALENDARS[:2]]
    return min(usual or fitting, key=lambda calendar: np.abs(np.diff(calendar.mondays(years, weeks)) - WEEK).sum())
