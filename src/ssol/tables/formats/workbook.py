"""Excel workbooks."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ssol.errors import DataError
from ssol.limits import FREE_BYTES, check_channels, check_unpacked
from ssol.messages import Notes, listed, quoted
from ssol.panel.items import TEXT
from ssol.tables.formats.delimited import is_quoted_by_line, read_delimited
from ssol.tables.formats.layout import NUMBER, cell_kind, choose_table, find_layout
from ssol.tables.options import ReadOptions
from ssol.tables.raw import TABLE_SHEET, RawTable, Text, unique_names

_SAMPLE_ROWS = 200
_STACKED_CELLS = 20_000  # as far as other tables are looked for


def read_workbook(data: bytes, name: str, options: ReadOptions, notes: Notes) -> RawTable:
    try:
        _check_size(data, name)
        sheet, rows = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), options.sheet, notes)
        if any(type(cell) is datetime.time for row in rows[:_SAMPLE_ROWS] + rows[-_SAMPLE_ROWS:] for cell in row):
            _restore_early_dates(rows, data, sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError) as error:
        raise DataError(f"{name} is damaged or locked ({quoted(error)}); save the workbook again.") from None
    width = len(rows[0]) if rows else 0
    check_channels(width)
    if width == 1:  # a CSV file that was opened with another separator has each line in one cell
        lines = ['"{}"\n'.format(cell.replace('"', '""')) for (cell,) in _as_text(rows)]
        if is_quoted_by_line(lines[:_SAMPLE_ROWS]):
            return read_delimited(Text("".join(lines).encode(), "", "utf_8", b"", False), options, notes)
    start, end = choose_table(_as_text(rows[: _STACKED_CELLS // max(1, width)]), options.header, notes)
    head = _as_text(rows[:end][start : max(start, options.header or 0) + _SAMPLE_ROWS])
    labels, first = find_layout([*[[]] * start, *head], options.header, notes)
    body = rows[first:end]
    columns = zip(*body, strict=True) if body else [()] * len(labels)
    cells = pd.DataFrame(dict(zip(unique_names(labels), map(_as_column, columns), strict=True)))
    return RawTable(cells.set_axis(pd.RangeIndex(first + 1, first + 1 + len(body))), labels)


def _check_size(data: bytes, name: str) -> None:
    """The library allocates the whole rectangle that a sheet's cells span, so one far cell can cost gigabytes."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise DataError(f"{name} is an archive but no xlsx workbook; unpack it, or save it as xlsx or CSV.")
        check_unpacked(name, len(data), sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if "sheets/" in member.filename and member.filename.endswith(".xml"):
                xml = archive.read(member)
                filled = re.findall(rb"""c [^>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^>]*(?<!/)>""", xml)
                width = max(map(_column_number, {letters for letters, _ in filled}), default=0)
                height = max((int(row) for _, row in filled), default=0)
                if width * height > max(FREE_BYTES // 8, 10 * len(filled)):
                    raise DataError(
                        f"A sheet of {name} spreads {len(filled):,} cells over {height:,} rows and {width:,} columns; "
                        "delete the stray cells far from the table."
                    )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def _choose_sheet(book: CalamineWorkbook, wanted: str | None, notes: Notes) -> tuple[str, list[list[Any]]]:
    """The sheet that the user names, or else the first with a table of numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        chosen = {**{str(number): name for number, name in enumerate(names, 1)}, **{name: name for name in names}}
        if wanted not in chosen:
            raise DataError(f"There is no sheet {quoted(wanted)}; the workbook has {listed(names)}.")
        return chosen[wanted], book.get_sheet_by_name(chosen[wanted]).to_python(skip_empty_area=False)
    best: tuple[int, str, list[list[Any]]] = (-1, "", [])
    for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
        rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        numeric = sum(NUMBER in map(cell_kind, row) for row in _as_text(rows[:_SAMPLE_ROWS]))
        best = max(best, (numeric, sheet.name, rows), key=lambda entry: entry[0])
        if numeric >= (1 if sheet.name == TABLE_SHEET else 8):
            break
    if len(names) > 1:
        notes.say(f"Read the sheet {quoted(best[1])} of {listed(names)}; --sheet picks another.")
    return best[1], best[2]


def _restore_early_dates(rows: list[list[Any]], data: bytes, sheet: str) -> None:
    """The library takes a negative day number for a time of day. Without the styles, it gives the number."""
    unstyled = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(unstyled, "w") as copy:
        parts = {name: archive.read(name) for name in archive.namelist() if not name.endswith("styles.xml")}
        if not any(b"v>-" in part for part in parts.values()):
            return
        for name, part in parts.items():
            copy.writestr(name, part)
    numbers = CalamineWorkbook.from_filelike(io.BytesIO(unstyled.getvalue())).get_sheet_by_name(sheet)
    from_1904 = re.search(rb'date1904="(1|true)"', parts["xl/workbook.xml"])
    for column, cells in enumerate(zip(*numbers.to_python(skip_empty_area=False), strict=True)):
        dated = [at for at, row in enumerate(rows) if isinstance(row[column], datetime.time | datetime.date)]
        days = np.array([cells[at] if isinstance(cells[at], int | float) else np.nan for at in dated])
        if (days <= -1).any() and (np.abs(days) < 690_000).all():
            stamps = _from_days(days, "1904-01-01") if from_1904 else _from_days_of_1900(days)
            for at, stamp in zip(dated, stamps.to_pydatetime(), strict=True):
                rows[at][column] = stamp


def _from_days(days: np.ndarray, zero: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.datetime64(zero, "ms") + np.rint(days * 86_400_000).astype("m8[ms]"))


def _from_days_of_1900(days: np.ndarray) -> pd.DatetimeIndex:
    """Excel's day 60 is a 29 February that never was, so writers differ by a day on the two months before it."""
    readings = [_from_days(days + late * ((days >= 1) & (days < 60)), "1899-12-30") for late in (1, 0)]
    readings = readings[1:] if (days // 1 == 60).any() else readings
    return min(readings, key=lambda stamps: (stamps.day.nunique(), len(np.unique(np.diff(stamps.asi8)))))


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in rows]


def _as_column(cells: Sequence[Any]) -> pd.Series:
    column = pd.Series([None if cell == "" else cell for cell in cells], dtype=object)
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {int, float}:
        return column.astype("float64")
    if kinds <= {datetime.date, datetime.datetime}:
        return pd.Series(np.array(column, "M8[us]")).dt.round("ms")  # a workbook holds a time as a fraction of a day
    return column.astype(TEXT) if kinds == {str} else column
