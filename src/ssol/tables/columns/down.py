"""Reading a table whose time runs down the rows, and telling its rows of data from totals, footers and blanks."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, printable, quoted
from ssol.panel.grid import SECOND
from ssol.panel.items import Expected
from ssol.tables.cells.vocabulary import TIME, suggests
from ssol.tables.columns.channels import Columns, Roles, read_columns
from ssol.tables.columns.ids import Ids, find_id, named_ids, read_ids, static_columns
from ssol.tables.columns.stock import read_flags, stock_column
from ssol.tables.formats.layout import NUMBER, WORDS, cell_kind
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_slice, as_text
from ssol.tables.time.finding import TimeFinder
from ssol.tables.time.parsing import NO_TIME, Stamps, read_counted

TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum|summe|gesamt|average|mean|合计|合計", re.IGNORECASE)
_EARLIEST, _LATEST = (np.datetime64(year, "us").astype(np.int64) for year in ("0100", "9000"))


@dataclass(frozen=True, eq=False)
class Readings:
    """One for each of `rows`; or where time runs across, for each of their cells in the columns `across`."""

    rows: np.ndarray  # positions in the table's cells
    ids: Ids
    stamps: Stamps | None  # of each reading, or only of those in one row if all rows share them
    columns: Columns
    targets: list[str]
    across: tuple[str, ...] = ()
    impossible: np.ndarray | None = None  # the cells for a time that does not exist, such as 30 February
    out_of_stock: np.ndarray | None = None


def read_down(table: RawTable, options: ReadOptions, expect: Expected | None, notes: Notes) -> Readings:
    # A model remembers the options it was fitted with, but a history may be laid out otherwise.
    id_columns, restating = named_ids(table, options, required=expect is None)
    known = table.resolve(options.known, "--known")
    expected = None if expect is None else _find_expected(table, expect)
    targets = table.resolve(options.columns, "--columns")
    static = list(static_columns(table, options, expect).values())
    stock = stock_column(table, options)
    spoken_for = {*id_columns, *restating, *known, *static, *stock, *targets, *(expected or ())}
    stamps = _find_time(table, options, expect, spoken_for, notes)
    time_columns = list(stamps.writers) if stamps else []
    _check_roles(time=time_columns, id=id_columns, known=known, columns=targets)
    _check_roles(time=time_columns, known=known, columns=targets, static=static)  # an id may be an attribute too
    _check_roles(time=time_columns, id=id_columns, known=known, columns=targets, **{"out-of-stock": stock})

    rows = rows_with_time(table, stamps, notes) if stamps else _rows_without_footer(table, notes)
    if stamps is not None:
        free = [name for name in table.names if name not in spoken_for and name not in time_columns]
        id_columns = find_id(table.take(rows), free, stamps.wall[as_slice(rows)], id_columns, options, expect, notes)
    rows, ids = rows_with_id(table, rows, read_ids(table.take(rows), id_columns), notes)
    stamps = stamps and stamps.take(as_slice(rows))

    taken = {*time_columns, *id_columns, *restating, *known, *static, *stock}
    roles = Roles([name for name in table.names if name not in taken], targets, known, expected)
    columns = read_columns(table, table.take(rows), roles, stamps, options, notes)
    if expect is not None:
        given = {table.find(name): name for name in options.known}
        columns.known.columns = [given.get(name, name) for name in known]
    flags = read_flags(table, table.take(rows)[stock[0]]) if stock else None
    return Readings(rows, ids, stamps, columns, targets, out_of_stock=flags)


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
        notes.warn("No time column was found, so the rows are numbered and taken as evenly spaced; --time names one.")
    elif stamps.is_number:
        notes.say(f"The rows are ordered by {listed(stamps.writers)}, which holds no dates, and numbered from 0.")
        name, numbers = next(iter(stamps.writers)), stamps.wall[stamps.wall != NO_TIME] / SECOND
        if expect is None and suggests(name, TIME) and read_counted(name, numbers, serials=True):
            notes.warn(f"If {quoted(name)} holds a spreadsheet's day numbers, give --time {printable(name)}.")
    else:
        notes.say(f"The time is in {listed(stamps.writers)}{f' ({stamps.form})' if stamps.form else ''}.")
    return stamps


def rows_with_time(table: RawTable, stamps: Stamps, notes: Notes) -> np.ndarray:
    """The positions of the rows that have a time. Too many others mean that the times were misread."""
    timed = (stamps.wall != NO_TIME) & (stamps.wall > _EARLIEST) & (stamps.wall < _LATEST)
    if timed.all():
        return np.arange(len(timed), dtype=np.int32)
    rows = np.flatnonzero(timed).astype(np.int32)
    others = table.cells[~timed].apply(as_text)
    others = others[others.notna().any(axis=1)]
    if len(others):
        first = others.iloc[0]
        shown = quoted(" ".join(first[list(stamps.writers)].dropna()) or " ".join(first.dropna()), 40)
        where = f"{shown} ({table.place(others.index[0])})"
        written = others[list(stamps.writers)].apply(lambda cells: cells.str.contains(r"\d")).any(axis=1)
        if not len(rows) or written.sum() > max(5, 0.05 * len(rows)):
            raise DataError(
                f"Cannot read the time in {counted(len(others), 'row')} of {listed(stamps.writers)}, first {where}; "
                "write all times in one form, or give --time-format."
            )
        notes.warn(f"Left out {counted(len(others), 'row')} with no readable time, first {where}.")
    return rows


def _rows_without_footer(table: RawTable, notes: Notes) -> np.ndarray:
    """For a table with no time: all rows down to the last one of data."""
    end = len(table.cells)
    if not table.from_frame:
        end = int(np.flatnonzero(np.r_[True, table.cells.notna().any(axis=1)])[-1])
        for _ in range(min(20, end - 1)):
            cells = [str(cell).strip() for cell in table.cells.iloc[end - 1].dropna()]
            kinds = set(map(cell_kind, cells))
            if cells and not any(map(TOTAL.fullmatch, cells)) and (NUMBER in kinds or WORDS not in kinds):
                break
            end -= 1
            if cells:
                place = table.place(table.cells.index[end])
                notes.warn(f"Left out the footer {quoted(' '.join(cells), 40)} ({place}).")
    return np.arange(max(end, 1))


def rows_with_id(table: RawTable, rows: np.ndarray, ids: Ids, notes: Notes) -> tuple[np.ndarray, Ids]:
    blank = ids.codes < 0
    if not blank.any():
        return rows, ids
    if blank.all():
        raise DataError("The id column is empty; name another with --id.")
    first = table.place(table.cells.index[rows[blank.argmax()]])
    notes.warn(f"Left out {counted(blank.sum(), 'row')} with no id, first {first}.")
    return rows[~blank], replace(ids, codes=ids.codes[~blank])
