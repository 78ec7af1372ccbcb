"""A panel of series that another library has already checked, so that the reader has nothing to guess or repair."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.panel.grid import WEEK, Grid, zone_name
from ssol.panel.items import Item, Panel

_YEARS = range(1700, 2200)


class Series(NamedTuple):
    times: pd.Index
    """Evenly spaced: periods, times with a `freq`, or whole numbers."""
    values: np.ndarray
    """[time, channel]"""
    known: pd.DataFrame | None = None
    """Row by row from the first time, running on over the horizon where there is one."""


def _grid_and_stamps(times: pd.Index) -> tuple[Grid, pd.Index]:
    """Rows are numbered where there is no calendar, as in years that pandas has no timestamps for."""
    if isinstance(times, pd.PeriodIndex) and times[0].year in _YEARS and times[-1].year in _YEARS:
        grid = Grid(times.freq)  # For a week or more, that is the offset of its last day.
        stamps = times.to_timestamp(how="end").normalize() if grid.step.length >= WEEK else times.to_timestamp()
        return grid, stamps.as_unit("us")
    if isinstance(times, pd.DatetimeIndex):
        return Grid(times.freq, times.tz and zone_name(times.tz)), times.as_unit("us")
    return Grid(), pd.RangeIndex(len(times))


def panel_of(series: Mapping[str | None, Series], has_calendar: bool = True) -> Panel:
    placed = [_grid_and_stamps(one.times if has_calendar else pd.RangeIndex(len(one.times))) for one in series.values()]
    grid, items = placed[0][0], []
    if has_calendar and any(other.freq is None for other, _ in placed):
        return panel_of(series, has_calendar=False)
    for (name, (_, values, known)), (_, stamps) in zip(series.items(), placed, strict=True):
        past = ahead = None
        if known is not None:
            known, rows = known.rename(columns=lambda column: f"known {column}"), len(stamps)
            past = known.iloc[:rows].set_axis(stamps)
            ahead = known.iloc[rows:].set_axis(grid.after(stamps[-1], len(known) - rows)) if len(known) > rows else None
        values = np.asarray(values, np.float64)
        if np.isinf(values).any():
            raise DataError("A series holds an infinite value; give NaN where a value is missing.")
        items.append(Item(name, stamps, values, past, ahead))
    channels = tuple(f"channel {at}" for at in range(items[0].values.shape[1]))
    columns = () if items[0].known is None else tuple(items[0].known.columns)
    return Panel(tuple(items), channels, known=columns, grid=grid, has_ids=items[0].id is not None)
