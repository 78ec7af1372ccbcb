"""The values of known columns over the horizon."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.messages import quoted
from ssol.panel.items import Expected, Panel
from ssol.tables.options import ReadOptions
from ssol.tables.reading import read_panel


def future_known(
    panel: Panel, future: Any, options: ReadOptions, horizon: int, optional: Container[str | None] = ()
) -> dict[str | None, pd.DataFrame]:
    """The known columns at the `horizon` stamps after each item's end, from `future` or else from its rows ahead.

    An `optional` item that lacks some is left out.
    """
    if future is not None and not panel.known:
        raise SettingError("A future table was given but no known column; name the columns with --known.")
    given = None if future is None else _read_future(panel, future, options)
    result = {}
    for item in panel.items:
        stamps = panel.grid.after(item.timestamps[-1], horizon)
        rows = item.ahead if given is None else given.get(item.id, given.get(None))
        if rows is None:
            rows = pd.DataFrame(index=stamps[:0], columns=list(panel.known))
        elif given is not None and panel.grid.freq is None:
            rows = rows.set_axis(panel.grid.after(item.timestamps[-1], len(rows)))
        result[item.id] = rows = rows.reindex(stamps)
        holes = rows.isna().to_numpy(bool)
        if holes.any() and item.id in optional:
            del result[item.id]
        elif holes.any():
            at, column = divmod(int(holes.argmax()), holes.shape[1])
            whose = "" if item.id is None else f" for item {quoted(item.id)}"
            where = "--future, or rows at the end that fill only the known columns" if given is None else "--future"
            raise DataError(
                f"The known column {quoted(rows.columns[column])} has no value at {stamps[at]}{whose}; "
                f"give one for every step from {stamps[0]} to {stamps[-1]} in {where}."
            )
    return result


def _read_future(panel: Panel, future: Any, options: ReadOptions) -> dict[str | None, pd.DataFrame]:
    # What describes the layout of the history's file need not hold for this one.
    options = replace(options, known=panel.known, columns=(), header=None, sheet=None, separator=None)
    origin = panel.origin
    if origin is not None:  # a short table may leave open what the history has settled
        marks = set(origin.decimals.values())
        options = options.merged(
            date_order=options.date_order or (origin.stamps and origin.stamps.date_order),
            decimal=options.decimal or ("," if marks == {","} else None),
            id=options.id or origin.id_columns,
        )
    table = read_panel(future, options, expect=Expected((), panel.grid))
    if table.has_ids and not panel.has_ids and len(table.items) > 1:
        raise DataError("The future table holds several items but the history has one; keep only its rows.")
    frames = {item.id if panel.has_ids else None: item.known for item in table.items if item.known is not None}
    if panel.grid.timezone is None and table.grid.timezone is not None:
        frames = {key: frame.tz_localize(None) for key, frame in frames.items()}
    return {key: frame[~frame.index.duplicated()] for key, frame in frames.items()}
