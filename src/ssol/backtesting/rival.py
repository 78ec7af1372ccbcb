"""The user's own forecasts: reading their table, and matching it to the cells that a backtest scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ssol.backtesting.origins import BacktestCase, Trials
from ssol.backtesting.result import stamp_text
from ssol.errors import DataError, InputError
from ssol.inference.trained import periods
from ssol.messages import Notes, listed, log
from ssol.panel.grid import Grid
from ssol.panel.items import ID_COLUMN, TIME_COLUMN, Expected, Panel
from ssol.results.item_paths import ticks
from ssol.tables import ReadOptions, read_panel
from ssol.tables.columns.ids import read_ids
from ssol.tables.formats.sources import load
from ssol.tables.long import OWN_OPTIONS, numbers_in, one_of, times_in
from ssol.tables.raw import RawTable, as_text, unmarked

_POINT_COLUMNS = ("forecast", "0.5", "median", "mean", "value")


@dataclass(frozen=True, eq=False)
class RivalTable:
    values: pd.DataFrame
    """A column for each target. The index has `item` ("" for none), `time`, and `origin` if the table does."""
    columns: list[str]
    """Those of the table that were taken as its forecasts."""
    grid: Grid


def read_rival(source: Any, panel: Panel, targets: tuple[str, ...], reading: ReadOptions) -> RivalTable:
    options = replace(reading, id=panel.id_columns, **OWN_OPTIONS)
    try:
        table = load(source, options, panel.grid.freq, Notes())
        if table.cells.empty:
            raise DataError("The table has no rows; give one with a forecast in each.")
        roles = {name for name in ("origin", "channel") if table.find(name)} - {*panel.id_columns, *panel.channels}
        if roles or (table.find(ID_COLUMN) and table.find("origin")):
            return _read_long(table, panel, targets, options)
        return _read_wide(source, table, panel, targets, options)
    except InputError as error:
        raise DataError(f"Cannot use the rival's forecasts. {error}") from None


def _value_columns(table: RawTable, targets: tuple[str, ...]) -> dict[str, str]:
    """By target. A column called `forecast` comes first, since one with the target's name may then hold the actuals."""
    found = {name: column for name in targets if (column := table.find(name))}
    if len(targets) == 1 and (not found or table.find("forecast")):
        found = dict(zip(targets, filter(None, map(table.find, _POINT_COLUMNS)), strict=False))
    if not found:
        raise DataError(f"No column is named {listed(targets)}; the table has {listed(table.names, 30)}.")
    return found


def _read_wide(
    source: Any, table: RawTable, panel: Panel, targets: tuple[str, ...], options: ReadOptions
) -> RivalTable:
    ours, across = panel.origin, panel.origin and panel.grid.freq and not panel.origin.stamps
    if ours and ours.stamps:  # a short table may leave open what the data has settled
        options = replace(options, date_order=options.date_order or ours.stamps.date_order)
    if ours and set(ours.decimals.values()) == {","} and table.text and table.text.separator != ",":
        options = replace(options, decimal=options.decimal or ",")
    named = any(map(table.find, (*targets, *_POINT_COLUMNS)))
    columns = {name: name for name in targets} if across and not named else _value_columns(table, targets)
    theirs = read_panel(source, options, expect=Expected(tuple(columns.values()), panel.grid))
    if panel.grid.freq and ours and ours.stamps and theirs.origin.stamps:
        # Put on the data's grid, a week's figure would pass for a forecast of its first day.
        gap = _least_gap(theirs.origin.stamps.wall)
        if gap >= 2 * max(panel.grid.step.length, _least_gap(ours.stamps.wall)):
            _refuse_step(gap, panel.grid)
    lengths, rows = [len(item.values) for item in theirs.items], {item.id: len(item.values) for item in panel.items}
    if not panel.grid.freq and any(rows.get(item.id, max(rows.values())) != len(item.values) for item in theirs.items):
        raise DataError("Rows without times are matched by their number; give one for each of the data's, or --time.")
    for warning in theirs.warnings:
        log.warning("In the rival's forecasts: %s", warning)
    first, *others = (item.timestamps for item in theirs.items)
    stamps = first.append(others)
    stamps = stamps.tz_localize(None) if panel.grid.freq and not panel.grid.timezone else stamps
    ids = np.array([item.id or "" for item in theirs.items], object).repeat(lengths)
    index = pd.MultiIndex.from_arrays([ids, periods(stamps, theirs.grid)], names=["item", "time"])
    values = pd.DataFrame(np.concatenate([item.values for item in theirs.items]), index, list(columns))
    return RivalTable(values.reindex(columns=list(targets)), list(columns.values()), panel.grid)


def _least_gap(times: np.ndarray) -> float:
    """Zero if there are too few times to tell."""
    gaps = np.diff(np.unique(times))
    return gaps.min() if len(gaps) > 2 else 0


def _refuse_step(gap: float, grid: Grid) -> None:
    raise DataError(
        f"Its times are {gap / grid.step.length:.3g} steps apart, where the data has a row {grid.describe()}; "
        "give forecasts at the data's step, or a --freq that is theirs."
    )


def _read_long(table: RawTable, panel: Panel, targets: tuple[str, ...], options: ReadOptions) -> RivalTable:
    time = one_of(table, (TIME_COLUMN, *options.time[:1], "time", "date"), "the time that is forecast")
    ids = table.resolve([ID_COLUMN], "", required=False) or [*filter(None, map(table.find, panel.id_columns))]
    items = read_ids(table.cells, ids)
    names = np.array([*(name or "" for name in items.names), ""], object)
    times = times_in(table, time, panel.grid)
    if 0 < 2 * (gap := _least_gap(ticks(times)[items.codes == items.codes[0]])) <= panel.grid.step.length:
        _refuse_step(gap, panel.grid)
    keys = {"item": names[items.codes], "time": periods(times, panel.grid)}
    if origin := table.find("origin"):
        keys["origin"] = periods(times_in(table, origin, panel.grid), panel.grid)
        if (early := keys["time"] <= keys["origin"]).any():
            place = table.place(table.cells.index[early.argmax()])
            raise DataError(f"In {place} the time is not after the origin; give as origin the last time seen.")
    channel = table.find("channel") if table.find("channel") not in ids else None
    columns = _value_columns(table, targets) if channel is None else {"": one_of(table, _POINT_COLUMNS, "forecasts")}
    if channel is not None:
        keys["channel"] = unmarked(as_text(table.cells[channel])).to_numpy()
    index = pd.MultiIndex.from_frame(pd.DataFrame(keys))
    if index.has_duplicates:
        place = table.place(table.cells.index[index.duplicated().argmax()])
        raise DataError(f"The forecast in {place} is for the same cell as an earlier one; give each once.")
    values = pd.DataFrame(dict(zip(columns, numbers_in(table, list(columns.values()), options), strict=True)), index)
    values = values if channel is None else values[""].unstack("channel")
    return RivalTable(values.reindex(columns=list(targets)), list(columns.values()), panel.grid)


def named_like(rival: RivalTable, cases: Sequence[BacktestCase]) -> RivalTable:
    """Under the cases' ids. Forecasts of a total's items are added up; a lone series needs no name."""
    values, names = rival.values, set(rival.values.index.unique("item"))
    groups = {item.id: case.id or "" for case in cases for item, _ in case.parts}
    if names & {case.id or "" for case in cases}:
        return rival
    if names & set(groups):
        return replace(rival, values=_summed(values, groups))
    if len(names) == len(cases) == 1 and (cases[0].id is None or names == {""}):
        return replace(rival, values=values.rename(lambda _: cases[0].id or "", level="item"))
    ours = listed((case.id for case in cases), 3) if cases[0].id else "one series"
    theirs = "has no id column" if names == {""} else f"has the items {listed(sorted(names), 3)}"
    raise DataError(f"The rival's table {theirs}, and the backtest is of {ours}; give it the data's id columns.")


def _summed(values: pd.DataFrame, groups: Mapping[Any, str]) -> pd.DataFrame:
    item, *others = (values.index.get_level_values(name) for name in values.index.names)
    grouped = values.groupby([item.map(groups), *others])
    totals, counts = grouped.sum(), grouped.count()
    return totals.where(counts.eq(totals.index.get_level_values("item").map(Counter(groups.values())), axis=0))


def from_its_origins(rival: RivalTable, cases: Sequence[BacktestCase]) -> list[BacktestCase]:
    """Each case at just those of its origins from which the rival forecast it."""
    pairs = rival.values.index.droplevel("time").unique().to_frame(index=False)
    origins, places = pairs["origin"].to_numpy(), pairs.groupby("item").indices

    def shared(case: BacktestCase) -> np.ndarray:
        return np.isin(periods(case.timestamps[case.rows - 1], rival.grid), origins[places.get(case.id or "", [])])

    return [case.at(case.rows[shared(case)]) for case in cases]


def points_of(rival: RivalTable, trials: Trials) -> np.ndarray:
    """[window, time, target], NaN where the rival has no forecast."""
    index, ids = rival.values.index, pd.Categorical([name or "" for name in trials.ids])
    keys = {
        "item": ids[trials.case.repeat(trials.horizon)],
        "time": periods(trials.stamps(trials.leads), rival.grid),
        "origin": periods(trials.stamps(0), rival.grid).repeat(trials.horizon),
    }
    wanted = pd.MultiIndex.from_arrays([keys[name] for name in index.names])
    return rival.values.reindex(wanted).to_numpy(np.float64).reshape(len(trials), trials.horizon, -1)


def describe_lacking(lacking: np.ndarray, trials: Trials, channels: Sequence[str]) -> list[dict[str, Any]]:
    """For each item and channel with cells among `lacking`, their number and their first and last time."""
    window, lead, channel = np.nonzero(lacking)
    times = trials.stamps(trials.leads).take(window * trials.horizon + lead)
    found = pd.Series(times).groupby([trials.case[window], channel]).agg(["size", "min", "max"])
    return [
        {"item_id": trials.cases[case].id, "channel": channels[place], "cells": cells}
        | {"first": stamp_text(first), "last": stamp_text(last)}
        for (case, place), cells, first, last in found.itertuples()
    ]
