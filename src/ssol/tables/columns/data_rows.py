"""Telling rows of data from totals, footers and blanks."""

import re
from dataclasses import replace

import numpy as np

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, quoted
from ssol.tables.columns.ids import Ids
from ssol.tables.formats.headers import NUMBER, WORDS, cell_kind
from ssol.tables.raw import RawTable, as_text
from ssol.tables.time.parsing import NO_TIME, Stamps

TOTAL = re.compile(r"(grand |sub)?totals?\b.*|sum|summe|gesamt|average|mean|合计|合計", re.IGNORECASE)
_EARLIEST, _LATEST = (np.datetime64(year, "us").astype(np.int64) for year in ("0100", "9000"))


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


def rows_without_footer(table: RawTable, notes: Notes) -> np.ndarray:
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
