"""From a source to a panel."""

from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.tables.grid import Grid, zone_name
from ssol.tables.options import NO_OPTIONS, ReadOptions
from ssol.tables.panel import Expected, Item, Panel, log_notes


def read_panel(source: Any, options: ReadOptions = NO_OPTIONS, *, expect: Expected | None = None) -> Panel:
    """Read a tidy table whose first column, or index, is the time."""
    if isinstance(source, Panel):
        return source
    if not isinstance(source, pd.DataFrame | pd.Series):
        source = pd.read_parquet(source) if str(source).endswith(".parquet") else pd.read_csv(source)
    frame = pd.DataFrame(source).rename(columns=str)
    key = options.id[0] if options.id and options.id[0] in frame else "item_id" if "item_id" in frame else None
    if not isinstance(frame.index, pd.DatetimeIndex):
        time = options.time[0] if options.time else next(name for name in frame if name != key)
        frame = frame.set_index(pd.DatetimeIndex(frame[time])).drop(columns=time)
    numeric = [name for name in frame.select_dtypes("number") if name != key and name not in options.known]
    channels = tuple(expect.channels if expect else numeric)
    if not set(channels) <= set(frame):
        raise DataError(f"The model needs the columns {channels}; the table has {list(frame)}.")
    groups = [(str(name), rows) for name, rows in frame.groupby(key)] if key else [(None, frame)]
    freq = expect.grid.freq if expect else pd.infer_freq(groups[0][1].index[:3])
    items = []
    for name, rows in groups:
        rows = rows[~rows.index.duplicated()].sort_index().asfreq(freq)
        values, known = rows[list(channels)].to_numpy(np.float64), rows[list(options.known)]
        end = np.flatnonzero(~np.isnan(values).all(1))[-1] + 1 if options.known and channels else len(rows)
        parts = (known.iloc[:end], known.iloc[end:] if end < len(rows) else None) if options.known else ()
        items.append(Item(name, rows.index[:end], values[:end], *parts))
    grid = Grid(freq, frame.index.tz and zone_name(frame.index.tz))
    return Panel(tuple(items), channels, options.columns, options.known, grid, key is not None)


def read(source: Any, **options: Any) -> pd.DataFrame:
    """The cleaned table: ascending, on its regular grid, with gaps empty. Notes go to the logger "ssol"."""
    panel = read_panel(source, NO_OPTIONS.merged(**options))
    log_notes(panel)
    return panel.to_frame()
