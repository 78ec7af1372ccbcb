"""Panels from arrays, for data sets that need no reading."""

from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.panel.grid import Grid, zone_name
from ssol.panel.items import Item, Panel


def panel_of_array(values: Any, channels: Any, start: Any = None, freq: str | None = None) -> Panel:
    """Rows as they stand, one step apart from `start`, with no repairs."""
    values, names = np.asarray(values, dtype=np.float64), tuple(map(str, channels))
    if values.ndim != 2 or values.shape[1] != len(names):
        raise DataError(f"Values of shape {values.shape} do not fit {len(names)} channels; give [time, channel].")
    if start is None or freq is None:
        return Panel((Item(None, pd.RangeIndex(len(values)), values),), names)
    start = pd.Timestamp(start)
    grid = Grid(freq, start.tz and zone_name(start.tz))
    return Panel((Item(None, grid.shifted(start, np.arange(len(values))), values),), names, grid=grid)
