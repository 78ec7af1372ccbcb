"""From a source to a panel: the order of the reader's steps."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes
from ssol.panel.items import Expected, Panel, log_notes
from ssol.tables.columns.across import read_across
from ssol.tables.columns.down import read_down
from ssol.tables.columns.gridding import NOWHERE, Rows, build_items
from ssol.tables.columns.ids import point_out_look_alikes, split_ids
from ssol.tables.columns.readings import Readings
from ssol.tables.formats.sources import load
from ssol.tables.options import NO_OPTIONS, ReadOptions
from ssol.tables.origin import Origin
from ssol.tables.raw import RawTable
from ssol.tables.tidy import read_tidy
from ssol.tables.time.timeline import place_rows


def read(source: Any, **options: Any) -> pd.DataFrame:
    """The cleaned table: ascending, on its regular grid, with gaps empty. Notes go to the logger "ssol"."""
    panel = read_panel(source, NO_OPTIONS.merged(**options))
    log_notes(panel)
    return panel.to_frame()


def read_panel(source: Any, options: ReadOptions = NO_OPTIONS, *, expect: Expected | None = None) -> Panel:
    """Read a path, "-" (standard input), or a table of pandas, polars or pyarrow. A Panel is returned as it is.

    With `expect`, the table is a history for a fitted model: it must have those channels and that step.
    """
    if isinstance(source, Panel):
        return source
    if expect is not None and isinstance(source, pd.DataFrame) and (panel := read_tidy(source, options, expect)):
        return replace(panel, _origin=partial(_read_fully, source, options, expect))
    return _read_fully(source, options, expect)


def _read_fully(source: Any, options: ReadOptions, expect: Expected | None) -> Panel:
    notes = Notes()
    table = load(source, options, options.freq or (expect.grid.freq if expect else None), notes)
    if table.cells.empty:
        raise DataError("The table has no rows of data; give one with a row for each time and a numeric column.")
    readings = read_across(table, options, expect, notes) or read_down(table, options, expect, notes)
    rows, columns = _placed(readings, options, expect, notes), readings.columns
    point_out_look_alikes(rows.ids, notes)
    items, skipped, positions = build_items(rows, columns, options, notes)
    channels = dict(zip(expect.channels if expect else columns.channels, columns.channels, strict=True))
    return Panel(
        items=tuple(items),
        channels=tuple(channels),
        targets=tuple(name for name, column in channels.items() if column in readings.targets),
        known=tuple(columns.known),
        grid=rows.placing.grid,
        has_ids=bool(rows.ids.columns),
        notes=tuple(notes.sentences),
        empty_channels=tuple(columns.empty),
        skipped=skipped,
        warnings=tuple(notes.warnings),
        id_columns=tuple(rows.ids.columns),
        _origin=_origin(table, readings, channels, positions, options.aggregate == "sum"),
    )


def _placed(readings: Readings, options: ReadOptions, expect: Expected | None, notes: Notes) -> Rows:
    ids, stamps, values = split_ids(readings.ids, options.id), readings.stamps, readings.columns.values
    filled = ~np.isnan(values).all(axis=1) | (not values.shape[1])
    if stamps is not None and (width := len(stamps.wall)) < len(values):  # every row of the table has these times
        placing = place_rows(
            stamps, np.zeros(width, int), ~filled.reshape(-1, width).any(axis=0), options, expect, notes
        )
        entries = placing.entries_of(np.arange(width)).astype(np.int16)
        placing = replace(placing, entries=np.tile(entries, len(values) // width))
    else:
        placing = place_rows(stamps, ids.codes, ~filled, options, expect, notes)
    # Where time runs across, an empty cell is what an absent row is elsewhere.
    used = filled if readings.across else np.ones(len(filled), bool)
    if placing.dropped is not None:
        used = used & ~placing.dropped[placing.entries_of(slice(None))]
    return Rows(ids, placing, used, filled)


def _origin(
    table: RawTable, readings: Readings, channels: dict[str, str], positions: np.ndarray, summed: bool
) -> Origin:
    ids, columns, stamps = readings.ids, readings.columns, readings.stamps
    codes, values = ids.codes, columns.values
    if readings.across:
        if readings.impossible is not None:
            positions[readings.impossible] = NOWHERE
        stamps, channels, width = None, {name: name for name in readings.across}, len(readings.across)
        codes, positions, values = codes[::width], positions.reshape(-1, width), values.reshape(-1, width)
    return Origin(
        table,
        stamps,
        ids.columns,
        ids.names,
        channels,
        columns.decimals,
        readings.rows,
        codes,
        positions,
        values,
        columns.set_aside,
        summed,
    )
