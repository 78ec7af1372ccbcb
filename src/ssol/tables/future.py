"""The values of known columns over the horizon."""

import logging
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.messages import quoted
from ssol.panel.items import Expected, Panel
from ssol.tables.options import ReadOptions
from ssol.tables.reading import read_panel


def future_known(
    panel: Panel, future: Any, options: ReadOptions, horizon: Any
) -> tuple[dict[str | None, pd.DataFrame], dict[str | None, str]]:
    """The known columns over the `horizon` after each item's end, from `future` or else from its rows ahead.

    With them comes why any item has none: it lacks a value, or it is only in `future`.
    """
    if future is not None and not panel.known:
        raise SettingError("A future table was given but no known column; name the columns with --known.")
    given, grid = None if future is None else _read_future(panel, future, options), panel.grid
    after = cache(lambda last: grid.after(last, grid.steps_from(last, horizon)))
    found: dict[str | None, pd.DataFrame] = {}
    lacking: dict[str | None, str] = {}
    for item in panel.items:
        stamps = after(item.timestamps[-1])
        rows = item.ahead if given is None else given.get(item.id, given.get(None))
        if rows is None:
            rows = pd.DataFrame(index=stamps[:0], columns=list(panel.known))
        elif given is not None and grid.freq is None:
            rows = rows.set_axis(grid.after(item.timestamps[-1], len(rows)))
        rows = rows.reindex(stamps)
        if (holes := rows.isna().to_numpy(bool)).any():
            at, column = divmod(int(holes.argmax()), holes.shape[1])
            lacking[item.id] = f"known column {quoted(rows.columns[column])} has no value at {stamps[at]}"
        else:
            found[item.id] = rows
    if not found:
        item = max(panel.items, key=lambda item: item.timestamps[-1])
        stamps, whose = after(item.timestamps[-1]), "" if item.id is None else f" for item {quoted(item.id)}"
        where = "--future, or rows at the end that fill only the known columns" if given is None else "--future"
        raise DataError(
            f"The {lacking[item.id]}{whose}; give one for every step from {stamps[0]} to {stamps[-1]} in {where}."
        )
    new = [one for one in given or () if one is not None and one not in found and one not in lacking]
    reasons = {one: f"its {hole}" for one, hole in lacking.items()}
    return found, reasons | dict.fromkeys(new, "it is only in the future table, and has no history")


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
    for warning in table.warnings if panel.grid.freq else ():
        logging.getLogger("ssol").warning("In the future table: %s", warning)
    if table.has_ids and not panel.has_ids and len(table.items) > 1:
        raise DataError("The future table holds several items but the history has one; keep only its rows.")
    frames = {item.id if panel.has_ids else None: item.known for item in table.items if item.known is not None}
    if panel.grid.timezone is None and table.grid.timezone is not None:
        frames = {key: frame.tz_localize(None) for key, frame in frames.items()}
    return {key: frame[~frame.index.duplicated()] for key, frame in frames.items()}
