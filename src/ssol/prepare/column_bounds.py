"""Bounds that name a known or static column, and so differ by item and by row."""

from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.messages import quoted
from ssol.panel.items import Item
from ssol.prepare.schema import Schema


def column_limits(
    schema: Schema, item: Item, known: pd.DataFrame | None, rows: int, bounds: Any = "auto"
) -> np.ndarray | None:
    """[2, row, target] for `rows` of the item that have these `known` columns; None if no bound names a column.

    A hole in a known column bounds nothing.
    """
    given = schema.bounds.overridden(schema.channels, bounds)
    if not given.columns:
        return None
    limits = given.limits[:, None].repeat(rows, 1)
    for channel, names in given.columns.items():
        its = limits[..., schema.channels.index(channel)]
        for side, name in enumerate(names):
            if name is not None:
                values = _numbers(schema, item, known, name)
                its[side] = np.where(np.isnan(values), its[side], values)
        if (crossed := its[0] > its[1]).any():
            low, high = its[:, crossed.argmax()]
            raise DataError(f"The bounds of {quoted(channel)}{_of(item)} come to {low:g}:{high:g}; mend the column.")
    return limits[..., schema.chosen]


def _of(item: Item) -> str:
    return "" if item.id is None else f" for item {quoted(item.id)}"


def _numbers(schema: Schema, item: Item, known: pd.DataFrame | None, name: str) -> np.ndarray:
    if known is not None and name in known:
        column = known[name]
    elif name in schema.reading.static:
        column = pd.Series([schema.attributes.of(item.id, item.static).get(name)])
        if column.isna().all():
            raise DataError(f"The bound {quoted(name)} has no value{_of(item)}; give one in that column.")
    else:
        raise SettingError(
            f"The bound {quoted(name)} is neither a number nor a known or static column; "
            "give a number, or name the column with --known or --static."
        )
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError(f"The bound {quoted(name)} holds text{_of(item)}; give numbers in that column.") from None


def narrowed(limits: np.ndarray, by_row: np.ndarray | None) -> np.ndarray:
    """[2, row, target]: an item's own `limits` [2, target], within those of its columns. Without any, one row."""
    return limits[:, None] if by_row is None else limits[:, None].clip(*by_row)
