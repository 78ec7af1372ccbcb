"""The columns of another tool's forecasts, a row for each time, read strictly and on the data's grid."""

from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import listed, quoted
from ssol.panel.grid import Grid, from_wall, wall_micros
from ssol.tables.cells.numbers import read_numbers, settle_decimals
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, distinct_text

# It is another file, with columns of its own. All else is read as the data is.
OWN_OPTIONS: dict[str, Any] = dict.fromkeys(("columns", "known", "static", "separator", "encoding", "header", "sheet"))
OWN_OPTIONS["out_of_stock"] = None
_OFFSET = r"[T ].*(?:Z|[+-]\d\d(?::?\d\d)?)$"


def one_of(table: RawTable, names: tuple[str, ...], what: str) -> str:
    for column in filter(None, map(table.find, names)):
        return column
    raise DataError(f"No column holds {what}; call it {quoted(names[0])}. The table has {listed(table.names, 30)}.")


def refuse_cell(table: RawTable, name: str, wrong: np.ndarray, wanted: str) -> None:
    if wrong.any():
        at = wrong.argmax()
        cell, place = quoted(table.cells[name].iloc[at]), table.place(table.cells.index[at])
        raise DataError(f"In {place}, the column {quoted(name)} has {cell}; give {wanted}.")


def numbers_in(table: RawTable, names: list[str], options: ReadOptions) -> list[np.ndarray]:
    columns = {name: read_numbers(table.cells[name], options.missing) for name in names}
    settle_decimals(columns, options.decimal, table.text.separator if table.text else None)
    for name, numbers in columns.items():
        wrong = np.isinf(numbers.values) | (False if numbers.unreadable is None else numbers.unreadable)
        refuse_cell(table, name, wrong, "a number, or nothing")
    return [numbers.values for numbers in columns.values()]


def times_in(table: RawTable, name: str, grid: Grid) -> pd.Index:
    codes, text = distinct_text(table.cells[name])
    if grid.freq is None:
        refuse_cell(table, name, np.append(~text.str.fullmatch(r"-?\d{1,18}"), True)[codes], "a row number")
        return pd.Index(text.astype(np.int64))[codes]
    stamps = pd.DatetimeIndex(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))
    zoned = text.str.contains(_OFFSET)
    refuse_cell(table, name, np.append(stamps.isna(), True)[codes], "a time such as 2024-03-01 or 2024-03-01 18:00")
    if grid.timezone and zoned.all():
        return stamps.tz_convert(grid.timezone)[codes]
    refuse_cell(table, name, zoned.to_numpy()[codes], "every time with an offset if the data has a zone, or else none")
    return from_wall(wall_micros(stamps), grid.timezone)[codes]
