"""From a source to a panel: the order of the reader's steps."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, listed
from ssol.panel.grid import Grid
from ssol.panel.items import ID_COLUMN, Expected, Panel, log_notes
from ssol.tables.cells.dates import looks_like_date
from ssol.tables.columns.channels import Roles, read_columns
from ssol.tables.columns.data_rows import rows_with_id, rows_with_time, rows_without_footer
from ssol.tables.columns.gridding import Rows, build_items
from ssol.tables.columns.ids import find_id, read_ids
from ssol.tables.formats.sources import load
from ssol.tables.options import NO_OPTIONS, ReadOptions
from ssol.tables.origin import Origin
from ssol.tables.raw import RawTable
from ssol.tables.tidy import read_tidy
from ssol.tables.time.finding import TimeFinder
from ssol.tables.time.parsing import Stamps
from ssol.tables.time.placing import Placing, Spacing
from ssol.tables.time.zones import to_instants


def read(source: Any, **options: Any) -> pd.DataFrame:
    """The cleaned table: ascending, on its regular grid, with gaps empty. Notes go to the logger "ssol"."""
    panel = read_panel(source, NO_OPTIONS.merged(**options))
    log_notes(panel)
    return panel.to_frame()


def read_panel(source: Any, options: ReadOptions = NO_OPTIONS, *, expect: Expected | None = None) -> Panel:
    """Read a path, "-" (standard input), a DataFrame or a Series. A Panel is returned as it is.

    With `expect`, the table is a history for a fitted model: it must have those channels and that step.
    """
    if isinstance(source, Panel):
        return source
    if expect is not None and isinstance(source, pd.DataFrame) and (panel := read_tidy(source, options, expect)):
        return replace(panel, _origin=partial(_read_fully, source, options, expect))
    return _read_fully(source, options, expect)


def _read_fully(source: Any, options: ReadOptions, expect: Expected | None) -> Panel:
    notes = Notes()
    table = load(source, options, notes)
    if table.cells.empty:
        raise DataError("The table has no rows of data; give one with a row for each time and a numeric column.")
    # A model remembers the options it was fitted with, but a history may be laid out otherwise.
    id_columns = table.resolve(options.id, "--id", required=expect is None)
    id_columns = id_columns or [ID_COLUMN] * (ID_COLUMN in table.names)
    known = table.resolve(options.known, "--known")
    expected = None if expect is None else _find_expected(table, expect)
    targets = table.resolve(options.columns, "--columns")
    stamps = _find_time(table, options, expect, {*id_columns, *known, *targets, *(expected or ())}, notes)
    time_columns = list(stamps.writers) if stamps else []
    _check_roles(time=time_columns, id=id_columns, known=known, columns=targets)

    rows = rows_with_time(table, stamps, notes) if stamps else rows_without_footer(table, notes)
    taken = {*time_columns, *id_columns, *known}
    if stamps is not None:
        free = [name for name in table.names if name not in {*taken, *targets, *(expected or ())}]
        id_columns = find_id(_take(table, rows), free, stamps.wall[rows], id_columns, notes)
    rows, named = rows_with_id(table, rows, read_ids(_take(table, rows), id_columns), notes)
    codes, ids = named.codes.astype(np.int64), named.names
    stamps = stamps and stamps.take(rows)

    taken.update(id_columns)
    roles = Roles([name for name in table.names if name not in taken], targets, known, expected)
    order, placing = _place(stamps, codes, options, expect, notes)
    columns = read_columns(table, _take(table, rows), roles, stamps, options, notes)
    known_names = _names_as_fitted(table, known, options.known) if expect else known
    columns.known.columns = known_names
    items, skipped, positions = build_items(Rows(order, codes[order], ids, named.keys, placing), columns, notes)

    channels = dict(zip(expect.channels if expect else columns.channels, columns.channels, strict=True))
    unsorted = np.empty_like(positions)
    unsorted[order] = positions
    origin = Origin(
        table, stamps, id_columns, list(ids), channels, columns.decimals, rows, codes, unsorted, columns.values
    )
    return Panel(
        items=tuple(items),
        channels=tuple(channels),
        targets=tuple(name for name, column in channels.items() if column in targets),
        known=tuple(known_names),
        grid=placing.grid,
        has_ids=bool(id_columns),
        notes=tuple(notes.sentences),
        empty_channels=tuple(columns.empty),
        skipped=skipped,
        warnings=tuple(notes.warnings),
        id_columns=tuple(id_columns),
        _origin=origin,
    )


def _take(table: RawTable, rows: np.ndarray) -> pd.DataFrame:
    return table.cells.iloc[rows[0] : rows[-1] + 1] if rows[-1] - rows[0] < len(rows) else table.cells.iloc[rows]


def _names_as_fitted(table: RawTable, columns: list[str], wanted: tuple[str, ...]) -> list[str]:
    given = {table.find(name): name for name in wanted}
    return [given.get(column, column) for column in columns]


def _find_expected(table: RawTable, expect: Expected) -> list[str]:
    found = {name: table.find(name) for name in expect.channels}
    own = set(table.names).intersection(found)
    absent = [name for name, column in found.items() if column is None or (column != name and column in own)]
    if absent:
        raise DataError(
            f"The model needs the column{'s' * (len(absent) > 1)} {listed(absent)}, but the table has "
            f"{listed(table.names, 30)}; give a table with the columns that it was trained on."
        )
    return [str(column) for column in found.values()]


def _check_roles(**roles: list[str]) -> None:
    seen: dict[str, str] = {}
    for role, names in roles.items():
        for name in names:
            if seen.setdefault(name, role) != role:
                raise DataError(f"The column {listed([name])} cannot serve both --{seen[name]} and --{role}.")


def _find_time(
    table: RawTable, options: ReadOptions, expect: Expected | None, taken: set[str], notes: Notes
) -> Stamps | None:
    if options.time == ("none",) and "none" not in table.names:
        return None
    named = table.resolve(options.time, "--time", required=expect is None)
    step = expect.grid.step.length if expect and expect.grid.freq else None
    names = named or [name for name in table.names if name not in taken]
    stamps = TimeFinder(table, names, bool(named), options, step).find(notes)
    if stamps is None:
        across = [name for name in table.names if looks_like_date(name) or re.fullmatch(r"(19|20)\d\d", name)]
        if len(across) > max(3, len(table.names) / 2):
            raise DataError(
                f"Time runs across the columns ({listed(across, 3)}); transpose the table so that it runs down the "
                "rows, or give --time none."
            )
        notes.warn("No time column was found, so the rows are numbered and taken as evenly spaced; --time names one.")
    elif stamps.is_number:
        notes.say(f"The rows are ordered by {listed(stamps.writers)}, which holds no dates, and numbered from 0.")
    else:
        notes.say(f"The time is in {listed(stamps.writers)}{f' ({stamps.form})' if stamps.form else ''}.")
    return stamps


def _place(
    stamps: Stamps | None, codes: np.ndarray, options: ReadOptions, expect: Expected | None, notes: Notes
) -> tuple[np.ndarray, Placing]:
    """The order that sorts the rows by item and time, and their places on the grid in that order."""
    dated = stamps is not None and not stamps.is_number
    if expect is not None and dated != (expect.grid.freq is not None) and (expect.channels or not dated):
        raise DataError(
            "The model was trained on numbered rows, but this table has times; give --time none."
            if dated
            else f"The model was trained on rows {expect.grid.describe()}, but this table has no time; add its column."
        )
    if not dated and (options.freq or options.timezone):
        raise DataError("--freq and --timezone need dates, and no time column has any; name one with --time.")
    if stamps is None or (dated and expect is not None and expect.grid.freq is None):
        numbers = np.arange(len(codes))
        return np.argsort(codes, kind="stable"), Placing(Grid(), numbers, numbers, np.zeros(len(codes)))

    zone = options.timezone or (expect.grid.timezone if expect else None)
    instants, zone = to_instants(stamps, codes, zone, expect is None, notes)
    if stamps.zone not in (None, zone):
        notes.say(f"Times were converted from {stamps.zone} to {zone}.")
    ascending = (np.diff(codes) >= 0).all() and ((np.diff(instants) >= 0) | (np.diff(codes) > 0)).all()
    order = np.arange(len(codes)) if ascending else np.lexsort((instants, codes))
    if (np.diff(order)[np.diff(codes[order]) == 0] < 0).any():
        notes.say("The rows were sorted by time.")
    spacing = Spacing(instants[order], codes[order], zone)
    if dated:
        expected = expect.grid if expect else None
        return order, spacing.place(options.freq, expected, bool(expect and not expect.channels), notes)
    return order, spacing.place_numbers(notes)
