"""Excel workbooks."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ssol.errors import DataError
from ssol.limits import FREE_BYTES, check_channels, check_unpacked
from ssol.messages import Notes, listed, quoted
from ssol.tables.formats.headers import NUMBER, cell_kind, find_layout
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, unique_names

_SAMPLE_ROWS = 200


def read_workbook(data: bytes, name: str, options: ReadOptions, notes: Notes) -> RawTable:
    try:
        _check_size(data, name)
        rows = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), options.sheet, notes)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError) as error:
        raise DataError(f"{name} is damaged or locked ({quoted(error)}); save the workbook again.") from None
    check_channels(len(rows[0]) if rows else 0)
    layout = find_layout(_as_text(rows[: _SAMPLE_ROWS + (options.header or 0)]), options.header, notes)
    body = rows[layout.first :]
    columns = zip(*body, strict=True) if body else [()] * len(layout.labels)
    cells = pd.DataFrame(dict(zip(unique_names(layout.labels), map(_as_column, columns), strict=True)))
    return RawTable(cells.set_axis(pd.RangeIndex(layout.first + 1, layout.first + 1 + len(body))), layout.labels)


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


def _choose_sheet(book: CalamineWorkbook, wanted: str | None, notes: Notes) -> list[list[Any]]:
    """The sheet that the user names, or else the first with a table of numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        chosen = {**{str(number): name for number, name in enumerate(names, 1)}, **{name: name for name in names}}
        if wanted not in chosen:
            raise DataError(f"There is no sheet {quoted(wanted)}; the workbook has {listed(names)}.")
        return book.get_sheet_by_name(chosen[wanted]).to_python(skip_empty_area=False)
    best: tuple[int, str, list[list[Any]]] = (-1, "", [])
    for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
        rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        numeric = sum(NUMBER in map(cell_kind, row) for row in _as_text(rows[:_SAMPLE_ROWS]))
        best = max(best, (numeric, sheet.name, rows), key=lambda entry: entry[0])
        if numeric >= 8:
            break
    if len(names) > 1:
        notes.say(f"Read the sheet {quoted(best[1])} of {listed(names)}; --sheet picks another.")
    return best[2]


def _as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in rows]


def _as_column(cells: Sequence[Any]) -> pd.Series:
    column = pd.Series([None if cell == "" else cell for cell in cells], dtype=object)
    kinds = set(map(type, column)) - {type(None)}
    if kinds <= {int, float}:
        return column.astype("float64")
    if kinds <= {datetime.date, datetime.datetime}:
        return pd.to_datetime(column).dt.round("ms")  # a workbook holds a time as a fraction of a day
    return column.astype("str") if kinds == {str} else column
