"""The short cut for a DataFrame that already is what a model expects: forecasting from it is a hot path."""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ssol.messages import Notes
from ssol.panel.grid import DAY, zone_name
from ssol.panel.items import Expected, Item, Panel
from ssol.tables.cells.numbers import sentinel_values
from ssol.tables.columns.channels import point_out_sentinels
from ssol.tables.options import ReadOptions


def read_tidy(frame: pd.DataFrame, options: ReadOptions, expect: Expected) -> Panel | None:
    """The panel, if the frame has just the model's channels and evenly spaced times; else None."""
    grid, channels = expect.grid, tuple(expect.channels)
    if grid.freq is None or grid.open_steps or options.known or options.freq or not channels or len(frame) < 2:
        return None
    if options.timezone not in (None, grid.timezone) or not set(options.columns) <= set(channels):
        return None
    names, index = frame.columns.tolist(), frame.index
    others = [name for name in names if name not in channels]
    if len(set(names)) != len(names) or len(names) - len(others) != len(channels):
        return None
    if len(others) == 1 and isinstance(index, pd.RangeIndex):
        times = frame[others[0]].array
        if not isinstance(times, pd.arrays.DatetimeArray):
            return None
        index = pd.DatetimeIndex(times, copy=False)
        at = names.index(others[0])
        frame = frame.iloc[:, 1:] if at == 0 else frame.drop(columns=others)
        del names[at]
    elif others or not isinstance(index, pd.DatetimeIndex):
        return None
    index = index if index.unit == "us" else index.as_unit("us")
    if (index.tz and zone_name(index.tz)) != grid.timezone or not _is_on_grid(index, expect):
        return None

    values = frame.to_numpy()
    if values.dtype.kind not in "iuf":
        return None
    if tuple(names) != channels:
        values = values[:, [names.index(name) for name in channels]]
    values = np.array(values, dtype=np.float64, order="C")
    if not np.isfinite(values).all() and (np.isinf(values).any() or np.isnan(values).all()):
        return None
    if options.missing and np.isin(values, sentinel_values(options.missing)).any():
        return None
    notes = Notes()
    point_out_sentinels(values, list(channels), options.missing, notes)
    targets = tuple(name for name in channels if name in options.columns)
    said = tuple(notes.sentences)
    return Panel((Item(None, index, values),), channels, targets, grid=grid, notes=said, warnings=said)


def _is_on_grid(index: pd.DatetimeIndex, expect: Expected) -> bool:
    grid, step = expect.grid, expect.grid.step
    times = index.asi8
    if step.length > DAY and not to_offset(grid.freq).is_on_offset(index[0]):  # stamped on another day than the model's
        return False
    if not grid.follows_wall or (step.kind == "day" and grid.timezone is None):
        return bool((times[1:] - times[:-1] == step.size).all())
    if index.hasnans or times[-1] - times[0] < 0.8 * step.length * (len(times) - 1) or index[0].day > 28:
        return False
    return bool((grid.shifted(index[0], np.arange(len(index))).asi8 == times).all())
