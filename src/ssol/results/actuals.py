"""What was observed before a forecast, for the total of a period that has begun."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import counted, log, quoted
from ssol.panel.grid import Grid
from ssol.panel.items import ID_COLUMN
from ssol.results.item_paths import ItemPaths, ticks
from ssol.results.selection import OutsideError, Period

Series = tuple[pd.Index, np.ndarray]
"""Stamps, and their values [time, channel]."""


def laid_on(times: np.ndarray, series: Series, after: float) -> np.ndarray:
    """Its values at these ticks of its grid: zero before it begins, and `after` once it has ended."""
    own, values = ticks(series[0]), series[1]
    places = own.searchsorted(times)
    laid = np.concatenate((values, np.full((1, values.shape[1]), after if len(own) else 0.0)))[places]
    laid[times < own.min(initial=times.max(initial=0) + 1)] = 0
    return laid


class Actuals:
    def __init__(self, items: Mapping[str | None, ItemPaths], grid: Grid) -> None:
        self.items, self.grid = items, grid
        self.begun_late: list[str | None] = []

    @cached_property
    def _firsts(self) -> dict[str | None, int]:
        """The tick of each item's first row. Filled gaps have none before them."""
        own = ((key, item.actuals[0], item.timestamps) for key, item in self.items.items() if item.observed is None)
        return {key: int(ticks((past if len(past) else later)[:1])[0]) for key, past, later in own}

    def period(self, choose: Callable[..., Period], ids: Sequence[str | None]) -> tuple[Period, np.ndarray | None]:
        """For items with the same times. If it begins before those, its rows do too, and their actuals come with it."""
        later = self.items[ids[0]].timestamps
        with suppress(OutsideError):
            return choose(later), None
        # Back to the first row of any item: before that, nothing says whether there were values.
        first = ticks(later)[0]
        earliest = min(self._firsts.values(), default=first)
        past = self.grid.shifted(later[0], np.arange(-int((first - earliest) / self.grid.step.length) - 4, 0))
        past = past[ticks(past) >= earliest]
        period = choose(past.append(later), past=len(past))
        rows, before = period.rows, len(past) * period.days
        times = ticks(past)[np.arange(rows.start, min(rows.stop, before)) // period.days]
        if rows.stop <= before and min(self._firsts[one] for one in ids) > times[-1]:
            raise OutsideError("The period ends before the first row; choose a later one.")
        self.begun_late += [one for one in ids if self._firsts[one] > times[0]]
        actual = np.concatenate([laid_on(times, self.items[one].actuals, np.nan) for one in ids], 1)
        return period._replace(rows=slice(rows.start - before, rows.stop - before)), actual


def check_observed(answer: pd.DataFrame) -> pd.DataFrame:
    """A sum with a gap in it is not known. That is an error if it leaves no answer at all."""
    lacking = answer[answer["observed"].isna()]
    if len(lacking):
        row = lacking.iloc[0]
        whose = quoted(row["channel"]) + (f" of {quoted(row[ID_COLUMN])}" if ID_COLUMN in row else "")
        cause = (
            f"actuals lack values, as {whose} does between {row['start']} and {row['end']}; fill them with "
            "`ssol impute`, give --absent zero if no row means that nothing happened, or leave out a --gap. "
            "Sales while out of stock count only with --out-of-stock none."
        )
        if len(lacking) == len(answer):
            raise DataError(f"There is no total, since the {cause}")
        log.warning("%s left empty, since the %s", counted(len(lacking), "total"), cause)
    return answer
