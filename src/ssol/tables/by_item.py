"""A table with no time, that gives a number for each item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, listed
from ssol.tables.columns.ids import read_ids
from ssol.tables.formats.sources import load
from ssol.tables.long import numbers_in
from ssol.tables.options import NO_OPTIONS


def read_by_item(source: Any, keys: Sequence[str], name: str, flag: str) -> pd.DataFrame:
    """Those of the `keys` that it has, as text; and as `name` the column so called, or else its only other one."""
    table = load(source, NO_OPTIONS, None, Notes())
    found = {key: column for key in keys if (column := table.find(key))}
    others = [column for column in table.names if column not in found.values()]
    if (column := table.find(name) or (others[0] if len(others) == 1 else None)) is None or table.cells.empty:
        raise DataError(
            f"The table for {flag} needs a row for each item and a column {name!r}; it has {listed(table.names)}."
        )
    frame = pd.DataFrame({name: numbers_in(table, [column], NO_OPTIONS)[0]})
    for key, column in found.items():
        ids = read_ids(table.cells, [column])
        frame[key] = np.array([*ids.names, ""], object)[ids.codes]
    return frame
