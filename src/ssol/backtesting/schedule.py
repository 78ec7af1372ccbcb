"""When a backtest's forecasts are issued, and which steps each of them covers."""

import datetime
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.inference.timing import Ahead, Timing
from ssol.messages import quoted
from ssol.panel.grid import DAY, SECOND, Grid, wall_micros
from ssol.prepare.schema import Schema


def time_of_day(given: Any) -> datetime.time:
    try:
        time = given if isinstance(given, datetime.time) else datetime.time.fromisoformat(given.zfill(5))
        if time.tzinfo is None and ":" in str(given):
            return time
    except (AttributeError, ValueError):
        pass
    raise SettingError(f"Cannot issue forecasts at {quoted(given)}; give a time on the table's clock, such as 09:00.")


def daily_rows(grid: Grid) -> int:
    if grid.step.kind != "time":
        raise SettingError(f"The table ({grid.describe()}) has no times of day; leave out --issued-at.")
    return max(1, DAY // grid.step.size)


class Schedule:
    """A `plain` one has all of the model's steps from any origin. Others follow the calendar, as forecasts do."""

    def __init__(self, schema: Schema, grid: Grid, timing: Timing, issued_at: datetime.time | None) -> None:
        own, timing = schema.layout.horizon, timing.of_model(schema)
        self.gap, self.horizon, self.issued_at = timing.usual_gap(grid), grid.steps(timing.horizon), issued_at
        self.plain = issued_at is None and (self.gap, self.horizon) == (0, own)
        self._grid, self._own, self._timing = grid, own, Timing(own) if self.plain else timing
        self.ahead = cache(self._ahead)
        if issued_at is not None:
            daily_rows(grid)

    def _ahead(self, last: Any) -> Ahead:
        return self._timing.ahead(self._grid, last, self._timing.steps(self._grid, last), self._own)

    def steps(self, timestamps: pd.Index, origins: np.ndarray) -> np.ndarray:
        """[2, origin]: how far after each the steps forecast begin, and stop."""
        if self.plain:
            return np.array([[0], [self.horizon]]).repeat(len(origins), 1)
        each = (self.ahead(last).steps for last in timestamps[origins - 1])
        return np.array([(steps.start, steps.stop) for steps in each], int).reshape(-1, 2).T

    def origins(self, timestamps: pd.Index, first: int) -> np.ndarray:
        """The rows from `first` on that follow a time of issue, and leave room for the forecast."""
        rows = np.arange(first, len(timestamps))
        if (at := self.issued_at) is not None:
            wall, once = np.unique(wall_micros(timestamps[rows - 1]), return_index=True)  # an hour may come twice
            rows = rows[once[wall % DAY == ((at.hour * 60 + at.minute) * 60 + at.second) * SECOND]]
        sure = rows + 2 * self._own <= len(timestamps)
        return np.r_[rows[sure], rows[~sure][rows[~sure] + self.steps(timestamps, rows[~sure])[1] <= len(timestamps)]]

    def notes(self, steps: np.ndarray, has_known: bool) -> Iterator[str]:
        if steps.min() < steps.max():
            yield f"The forecasts follow the calendar, and have from {steps.min()} to {steps.max()} steps."
        if self.gap and has_known:
            yield "The known columns were withheld over the gap."
