"""Reading the attributes of items: columns that hold one value an item."""

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import quoted
from ssol.panel.items import Expected
from ssol.tables.cells.numbers import read_numbers, sentinel_values, settle_decimals
from ssol.tables.columns.channels import is_categorical, read_categories
from ssol.tables.columns.ids import Ids
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, distinct_text, spread


def static_columns(table: RawTable, options: ReadOptions, expect: Expected | None) -> dict[str, str]:
    """By the attribute's name. A fitted model keeps its own names, and its tables need not repeat the columns."""
    if expect is None:
        return {column: column for column in table.resolve(options.static, "--static")}
    return {name: column for name in options.static if (column := table.find(name))}


def read_static(table: RawTable, column: pd.Series, ids: Ids, options: ReadOptions, decimal: str | None) -> list:
    """Each item's one value: numbers if all of them are, and else text."""
    codes, distinct = distinct_text(column)
    numbers = read_numbers(distinct, options.missing)
    if numbers.share == 1 and not is_categorical(table, column):
        decimal = "." if column.dtype.kind == "f" else options.decimal or decimal
        settle_decimals({column.name: numbers}, decimal, table.text.separator if table.text else None)
        gap = np.isinf(numbers.values) | np.isin(numbers.values, sentinel_values(options.missing))
        values = np.where(gap, np.nan, numbers.values)
    else:
        values = read_categories(distinct, options)
    merged, values = pd.factorize(values)
    codes, own = spread(merged, codes, np.int32(-1)), np.full(len(ids.names), -1, np.int32)
    np.maximum.at(own, ids.codes, codes)
    if (other := (codes >= 0) & (codes != own[ids.codes])).any():
        item = ids.codes[at := int(other.argmax())]
        whose = "" if ids.names[item] is None else f" for item {quoted(ids.names[item])}"
        raise DataError(
            f"The static column {quoted(column.name)} has both {table.cite(column, at)} and {quoted(values[own[item]])}"
            f"{whose}; give each item one value, or name a column that changes with --known."
        )
    return np.array([*values.tolist(), np.nan], object)[own].tolist()
