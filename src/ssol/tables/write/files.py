"""Writing tables, chunk by chunk, in the format that the file's suffix names."""

import datetime
import gzip
import math
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssol.errors import OutputError
from ssol.files import PathLike, atomic_path, check_output
from ssol.messages import printable, quoted
from ssol.panel.items import TEXT
from ssol.tables.raw import TABLE_SHEET

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx")
XLSX_ROWS, XLSX_COLUMNS, _XLSX_LETTERS = 1_048_576, 16_384, 32_767
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CHUNK_CELLS = 1_000_000
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_PLAIN_NUMBER = r"^\s*[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?\s*$"


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame],
    path: PathLike | None,
    add_sheets: Callable[[Any], None] | None = None,
    daily: bool = False,
) -> None:
    """Write a frame, or a stream of frames with the same columns, without the index. None is CSV on stdout.

    `add_sheets` is given a workbook, once the table is its first sheet. `daily` says of a stream that its times
    are days apart, so that midnight need not be written.
    """
    if path is not None:
        check_output(path, suffixes=TABLE_SUFFIXES)
    name = "" if path is None else Path(path).name.lower()
    dates: Container[int] = range(sys.maxsize * daily)  # else only a whole table shows that no time of day is to come
    if isinstance(table, pd.DataFrame):
        dates = [at for at in range(table.shape[1]) if _dates_only(table.iloc[:, at])]
        if is_workbook(path):
            _check_sheet(*table.shape)
        table = [table]
    chunks = _chunks(table)
    if path is None:
        terminal = sys.stdout.isatty()
        sys.stdout.flush()
        for text in _delimited(chunks, ",", dates, terminal):
            if terminal or not hasattr(sys.stdout, "buffer"):
                sys.stdout.write(text)
            else:  # UTF-8, as in a file, whatever the locale
                sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
        return
    with atomic_path(path) as temporary:
        if name.endswith(".parquet"):
            _write_parquet(chunks, temporary)
        elif is_workbook(path):
            _write_xlsx(chunks, temporary, add_sheets)
        else:
            with open_binary(temporary, compress=name.endswith(".gz")) as file:
                for text in _delimited(chunks, "\t" if name.endswith(".tsv") else ",", dates):
                    file.write(text.encode())


def is_workbook(path: PathLike | None) -> bool:
    return str(path).lower().endswith(".xlsx")


@contextmanager
def open_binary(path: Path, compress: bool) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        if not compress:
            yield file
            return
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
            yield cast(IO[bytes], packed)


def _chunks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for frame in frames:
        rows = max(1, _CHUNK_CELLS // max(1, frame.shape[1]))
        for start in range(0, max(1, len(frame)), rows):
            yield frame.iloc[start : start + rows]


def _dates_only(column: pd.Series) -> bool:
    return pd.api.types.is_datetime64_dtype(column) and column.dt.normalize().equals(column)


def _delimited(
    chunks: Iterator[pd.DataFrame], mark: str, dates: Container[int], terminal: bool = False
) -> Iterator[str]:
    for number, chunk in enumerate(chunks):
        if number == 0:
            yield mark.join(_as_cells(pd.Series(map(str, chunk.columns)), False, terminal).to_pylist()) + "\n"
        if len(chunk):
            cells = [_as_cells(column, at in dates, terminal) for at, (_, column) in enumerate(chunk.items())]
            lines = pc.binary_join_element_wise(*cells, mark, null_handling="replace")
            yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py() + "\n"


def _as_cells(column: pd.Series, date_only: bool, terminal: bool) -> pa.Array:
    if column.dtype.kind in "iuf":
        numbers = pa.array(column, from_pandas=True)
        return pc.cast(numbers.combine_chunks() if isinstance(numbers, pa.ChunkedArray) else numbers, pa.string())
    codes, distinct = pd.factorize(column)
    text = pd.Series(distinct).astype(TEXT)
    if isinstance(distinct, pd.DatetimeIndex):
        if not date_only:
            text = text.where(text.str.len() > 10, text + " 00:00:00")
    else:
        text = text.map(printable).astype(TEXT) if terminal else text
        # A leading apostrophe is how spreadsheets mark text; the reader takes it off again.
        text = text.where(~text.str.contains(_FORMULA) | text.str.contains(_PLAIN_NUMBER), "'" + text)
        text = text.where(~text.str.contains('[",;\t\r\n]'), '"' + text.str.replace('"', '""') + '"')
    return pa.array(text.tolist(), pa.string()).take(pa.array(codes, mask=codes < 0))


def _write_parquet(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    tables = (_as_arrow(chunk) for chunk in chunks)
    first = next(tables, pa.table({}))
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _as_arrow(chunk: pd.DataFrame) -> pa.Table:
    if chunk.columns.has_duplicates:
        raise OutputError("Parquet cannot hold two columns of one name; rename one, or write .csv.")
    chunk = chunk.rename(columns=str)
    mixed = [name for name, column in chunk.items() if column.dtype == object and _is_loose(column)]
    return pa.Table.from_pandas(chunk.astype(dict.fromkeys(mixed, TEXT)), preserve_index=False)


def _is_loose(column: pd.Series) -> bool:
    """Whether only text can hold it: cells of several kinds, or whole numbers too long for a float to keep."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "mixed-integer-float"):
        longest = 2**63 if kind == "integer" else 2**53
        return any(isinstance(cell, int) and abs(cell) >= longest for cell in column)
    return kind in ("mixed", "mixed-integer", "empty")


def _check_sheet(rows: int, columns: int) -> None:
    if rows >= XLSX_ROWS or columns > XLSX_COLUMNS:
        raise OutputError(
            f"A worksheet holds at most {XLSX_ROWS:,} rows and {XLSX_COLUMNS:,} columns, and this table has more; "
            "write .parquet or .csv."
        )


def _write_xlsx(chunks: Iterator[pd.DataFrame], path: Path, add_sheets: Callable[[Any], None] | None) -> None:
    book = _openpyxl().Workbook(write_only=True)
    sheet, rows = book.create_sheet(TABLE_SHEET), 0
    try:
        for number, chunk in enumerate(chunks):
            rows += len(chunk)
            _check_sheet(rows, chunk.shape[1])
            if number == 0:
                for at, (_, column) in enumerate(chunk.items(), 1):
                    sheet.column_dimensions[_openpyxl().utils.get_column_letter(at)].width = column_width(column)
                sheet.freeze_panes = "A2"
                sheet.append([sheet_cell(sheet, str(name)) for name in chunk.columns])
            for row in chunk.itertuples(index=False, name=None):
                sheet.append([sheet_cell(sheet, value) for value in row])
        if add_sheets:
            add_sheets(book)
    except BaseException:
        for begun in book.worksheets:
            begun.close()
        raise
    book.save(path)


@cache
def _openpyxl() -> Any:
    """It takes a while to import, and few tables need it."""
    return import_module("openpyxl")


def column_width(column: pd.Series) -> int:
    """In letters. A spreadsheet rounds a number to fit, but shows #### for a time that does not."""
    if column.dtype.kind in "fM":
        return max(len(str(column.name)) + 2, 13 if column.dtype.kind == "f" else 26 if column.dt.tz else 20)
    return min(40, 2 + max(len(str(cell)) for cell in (column.name, *column.unique()[:10_000])))


def sheet_cell(sheet: Any, value: Any, style: str | None = None) -> Any:
    """Text stays text, whatever it begins with."""
    kind = None
    if pd.isna(value):
        value = None
    elif isinstance(value, float) and math.isfinite(value):
        value, kind = repr(float(value)), "n"  # openpyxl would keep 16 digits; a float needs up to 17
    elif isinstance(value, str | float) or getattr(value, "tzinfo", None) or _too_long(value) or _too_early(value):
        value, kind = _NOT_XML.sub(lambda found: printable(found[0]), str(value)), "s"
        if len(value) > _XLSX_LETTERS:
            raise OutputError(
                f"{quoted(value)} is longer than a cell's {_XLSX_LETTERS:,} letters; write .parquet or .csv."
            )
    if kind is None and style is None:
        return value
    made = _openpyxl().cell.WriteOnlyCell(sheet, value)
    made.data_type = kind or made.data_type
    if style is not None:
        made.style = style
    return made


def _too_long(value: Any) -> bool:
    """Spreadsheets round whole numbers to 15 digits."""
    return isinstance(value, int | np.integer) and abs(int(value)) >= 10**15


def _too_early(value: Any) -> bool:
    """Spreadsheets disagree on the day numbers before March 1900, or have none."""
    return isinstance(value, datetime.date) and (value.year, value.month) < (1900, 3)
