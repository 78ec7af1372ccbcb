"""From a source to a panel: the order of the reader's steps, and the short cut for a frame that needs none.

The values of known columns over the horizon are read by the same steps.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ssol.errors import DataError, SettingError
from ssol.messages import Notes, log, quoted
from ssol.panel.grid import DAY, zone_name
from ssol.panel.items import Expected, Item, Panel, log_notes
from ssol.tables.cells.numbers import sentinel_values
from ssol.tables.columns.across import read_across, turned
from ssol.tables.columns.channels import clear_sentinels, find_sentinels
from ssol.tables.columns.down import Readings, read_down
from ssol.tables.columns.gridding import NOWHERE, PlacedRows, build_items
from ssol.tables.columns.ids import point_out_look_alikes, read_static, split_ids, static_columns
from ssol.tables.columns.stock import stock_column, without_stock_outs
from ssol.tables.formats.sources import load
from ssol.tables.options import NO_OPTIONS, ReadOptions
from ssol.tables.raw import RawTable, as_text
from ssol.tables.time.timeline import place_rows
from ssol.tables.write.filled import Origin

_SAMPLED_CELLS = 64


def read(source: Any, **options: Any) -> pd.DataFrame:
    """The cleaned table: ascending, on its regular grid, with gaps empty. Notes go to the logger "ssol"."""
    panel = read_panel(source, NO_OPTIONS.merged(**options))
    log_notes(panel)
    return panel.to_frame()


def read_panel(
    source: Any,
    options: ReadOptions = NO_OPTIONS,
    *,
    expect: Expected | None = None,
    whole: bool = False,
    keep_sentinels: bool = False,
) -> Panel:
    """Read a path, "-" (standard input), or a table of pandas, polars or pyarrow. A Panel is returned as it is.

    With `expect`, the table is a history for a fitted model: it must have those channels and that step. Where other
    columns run on, an item ends with the last value of what is forecast, unless it is wanted `whole`, to be filled.
    """
    if isinstance(source, Panel):
        return source
    fully = partial(_read_fully, source, options, expect, whole, keep_sentinels)
    if expect is not None and isinstance(source, pd.DataFrame) and (panel := read_tidy(source, options, expect)):
        return replace(panel, _origin=fully)
    return fully()


def _read_fully(source: Any, options: ReadOptions, expect: Expected | None, whole: bool, keep_sentinels: bool) -> Panel:
    notes = Notes()
    table = load(source, options, options.freq or (expect.grid.freq if expect else None), notes)
    if table.cells.empty:
        raise DataError("The table has no rows of data; give one with a row for each time and a numeric column.")
    table = turned(table, options, notes)
    readings = read_across(table, options, expect, notes) or read_down(table, options, expect, notes)
    columns, sentinels = clear_sentinels(readings.columns, options, expect is not None, keep_sentinels, notes)
    if readings.across and stock_column(table, options):
        raise SettingError("--out-of-stock needs a row for each time, and this table's time runs across its columns.")
    if (out := readings.out_of_stock) is not None:
        out = out[:, None] & np.isin(columns.channels, readings.targets or columns.channels)
        # Until the items are built, or one that is still out of stock would end where that began.
        columns = replace(columns, values=np.where(out, np.nan_to_num(columns.values), columns.values))
    readings = replace(readings, columns=columns)
    rows = _placed(readings, options, expect, notes)
    point_out_look_alikes(rows.ids, notes)
    targets = [] if whole else [at for at, name in enumerate(columns.channels) if name in readings.targets]
    items, skipped, positions = build_items(rows, columns, targets, options, expect is not None, notes)
    if out is not None:
        items, skipped = without_stock_outs(items, skipped, rows, positions, out, notes)
        readings = replace(readings, columns=replace(columns, values=np.where(out, np.nan, columns.values)))
    if static := static_columns(table, options, expect):
        attributes = _attributes(table, readings, static, options)
        places = {name: at for at, name in enumerate(rows.ids.names)}
        items = [replace(item, static=attributes[places[item.id]]) for item in items]
    channels = dict(zip(expect.channels if expect else columns.channels, columns.channels, strict=True))
    return Panel(
        items=tuple(items),
        channels=tuple(channels),
        targets=tuple(name for name, column in channels.items() if column in readings.targets),
        known=tuple(columns.known),
        grid=rows.placing.grid,
        has_ids=bool(rows.ids.columns),
        notes=tuple(notes.sentences),
        skipped=skipped,
        warnings=tuple(notes.warnings),
        id_columns=tuple(rows.ids.columns),
        sentinels=sentinels,
        static=tuple(static),
        percents=tuple(name for name, column in channels.items() if _in_percent(table, readings, column)),
        _origin=_origin(table, readings, channels, positions, options.aggregate == "sum"),
    )


def _in_percent(table: RawTable, readings: Readings, column: str) -> bool:
    """By its name, or by some of its cells."""
    name = readings.across[len(readings.across) // 2] if readings.across else column
    if "%" in name or (cells := table.cells[name]).dtype.kind != "O":
        return "%" in name
    text = as_text(cells.iloc[readings.rows[:: len(readings.rows) // _SAMPLED_CELLS + 1]]).dropna()
    return bool(2 * text.str.endswith("%").sum() > len(text))


def _attributes(table: RawTable, readings: Readings, static: dict[str, str], options: ReadOptions) -> list[dict]:
    """Each item's values in the `static` columns."""
    cells = table.take(readings.rows)
    ids = replace(readings.ids, codes=readings.ids.codes[:: len(readings.across) or 1])
    decimal = "," if "," in readings.columns.decimals.values() else None
    columns = [read_static(table, cells[column], ids, options, decimal) for column in static.values()]
    return [dict(zip(static, values, strict=True)) for values in zip(*columns, strict=True)]


def _placed(readings: Readings, options: ReadOptions, expect: Expected | None, notes: Notes) -> PlacedRows:
    ids, stamps, values = split_ids(readings.ids, options.id), readings.stamps, readings.columns.values
    filled = ~np.isnan(values).all(axis=1) | (not values.shape[1])
    if stamps is not None and (width := len(stamps.wall)) < len(values):  # every row of the table has these times
        empty = ~filled.reshape(-1, width).any(axis=0)
        placing = place_rows(stamps, np.zeros(width, int), empty, options, expect, notes)
        entries = placing.entries_of(np.arange(width)).astype(np.int16)
        placing = replace(placing, entries=np.tile(entries, len(values) // width))
    else:
        placing = place_rows(stamps, ids.codes, ~filled, options, expect, notes)
    # Where time runs across, an empty cell is what an absent row is elsewhere.
    used = filled if readings.across else np.ones(len(filled), bool)
    if placing.dropped is not None:
        used = used & ~placing.dropped[placing.entries_of(slice(None))]
    return PlacedRows(ids, placing, used, filled)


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


def read_tidy(frame: pd.DataFrame, options: ReadOptions, expect: Expected) -> Panel | None:
    """The panel, if the frame has just the model's channels and evenly spaced times; else None."""
    grid, channels = expect.grid, tuple(expect.channels)
    if grid.freq is None or grid.open_steps or options.known or options.freq or not channels or len(frame) < 2:
        return None
    if (
        options.out_of_stock
        or options.timezone not in (None, grid.timezone)
        or not set(options.columns) <= set(channels)
    ):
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
    targets = tuple(name for name in channels if name in options.columns)
    if find_sentinels(values, channels) or (targets and np.isnan(values[-1, list(map(channels.index, targets))]).all()):
        return None
    return Panel((Item(None, index, values),), channels, targets, grid=grid)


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


def future_known(
    panel: Panel, future: Any, options: ReadOptions, steps: Mapping[Any, range]
) -> tuple[dict[str | None, pd.DataFrame], dict[str | None, str]]:
    """The known columns after each item's end, from `future` or else from its rows ahead.

    `steps` has those that are forecast, by that end. The gap before them may have holes.
    With them comes why any item has none: it lacks a value, or it is only in `future`.
    """
    table, grid = read_future(panel, future, options), panel.grid
    given = None if table is None else {one.id if panel.has_ids else None: one.known for one in table.items}
    after = cache(lambda last: grid.after(last, steps[last].stop))
    found: dict[str | None, pd.DataFrame] = {}
    lacking: dict[str | None, str] = {}
    for item in panel.items:
        stamps, gap = after(item.timestamps[-1]), steps[item.timestamps[-1]].start
        rows = item.ahead if given is None else given.get(item.id, given.get(None))
        if rows is None:
            rows = pd.DataFrame(index=stamps[:0], columns=list(panel.known))
        elif given is not None and grid.freq is None:
            rows = rows.set_axis(grid.after(item.timestamps[-1] + gap, len(rows)))
        rows = rows.reindex(stamps)
        if item.known is None:  # A new item's rows begin with its launch.
            rows = rows.bfill(limit_area="outside")
        if gap and given is not None and item.ahead is not None:
            rows = rows.fillna(item.ahead.reindex(stamps[:gap]))
        if (holes := rows.isna().to_numpy(bool)[gap:]).any():
            at, column = divmod(int(holes.argmax()), holes.shape[1])
            lacking[item.id] = f"known column {quoted(rows.columns[column])} has no value at {stamps[gap + at]}"
        else:
            found[item.id] = rows
    if not found:
        item = max(panel.items, key=lambda item: item.timestamps[-1])
        stamps = after(item.timestamps[-1])[steps[item.timestamps[-1]].start :]
        whose = "" if item.id is None else f" for item {quoted(item.id)}"
        where = "--future, or rows at the end that fill only the known columns" if given is None else "--future"
        raise DataError(
            f"The {lacking[item.id]}{whose}; give one for every step from {stamps[0]} to {stamps[-1]} in {where}."
        )
    new = [one for one in given or () if one is not None and one not in found and one not in lacking]
    reasons = {one: f"its {hole}" for one, hole in lacking.items()}
    return found, reasons | dict.fromkeys(new, "it is only in the future table, and has no history")


def read_future(panel: Panel, future: Any, options: ReadOptions) -> Panel | None:
    """The known columns after a history, and the attributes of any new items."""
    if future is None or isinstance(future, Panel):
        return future
    if not (panel.known or options.static):
        raise SettingError("A future table was given but no known column; name the columns with --known.")
    # What describes the layout of the history's file need not hold for this one.
    options = replace(
        options, known=panel.known, columns=(), out_of_stock=None, header=None, sheet=None, separator=None
    )
    origin = panel.origin
    if origin is not None:  # a short table may leave open what the history has settled
        marks = set(origin.decimals.values())
        options = options.merged(
            date_order=options.date_order or (origin.stamps and origin.stamps.date_order),
            decimal=options.decimal or ("," if marks == {","} else None),
            id=options.id or origin.id_columns,
        )
    table = read_panel(future, options, expect=Expected((), panel.grid))
    for warning in table.warnings if panel.grid.freq else ():
        log.warning("In the future table: %s", warning)
    if table.has_ids and not panel.has_ids and len(table.items) > 1:
        raise DataError("The future table holds several items but the history has one; keep only its rows.")
    if panel.grid.timezone is not None or table.grid.timezone is None:
        return table
    items = []
    for item in table.items:
        once = ~(wall := item.timestamps.tz_localize(None)).duplicated()
        known = None if item.known is None else item.known.set_axis(wall)[once]
        items.append(replace(item, timestamps=wall[once], values=item.values[once], known=known))
    return replace(table, items=tuple(items))
