"""Another tool's quantiles, as ssol, Chronos, AutoGluon and Nixtla's libraries write them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ssol.errors import DataError
from ssol.messages import Notes, listed, quoted
from ssol.panel.items import ID_COLUMN, TIME_COLUMN, Item, Panel
from ssol.tables.columns.ids import read_ids
from ssol.tables.formats.sources import load
from ssol.tables.long import OWN_OPTIONS, numbers_in, one_of, refuse_cell, times_in
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_text, unmarked

_ID_NAMES = (ID_COLUMN, "unique_id")
_NUMBER = r"(\d+(?:\.\d+)?)"
# Each gives the forecaster's name and a number, which stands for the level `base + factor * number`.
_LEVEL_NAMES = {
    r"()(0?\.\d+)": (0, 1),
    rf"(.*)-lo-{_NUMBER}": (0.5, -0.005),
    rf"(.*)-hi-{_NUMBER}": (0.5, 0.005),
    r"(.*)-median()": (0.5, 0),
    r"(.*)_ql(0\.\d+)": (0, 1),
}
_ROUNDING = 1e-6
"""The share of their size by which quantiles may cross, as those of float32 do when they are equal."""


@dataclass(frozen=True, eq=False)
class Quantiles:
    levels: np.ndarray
    """Ascending, with the median among them."""
    channels: tuple[str, ...]
    by_item: dict[str | None, np.ndarray]
    """[level, step, channel]"""


def load_quantiles(source: Any, reading: ReadOptions) -> RawTable:
    table = load(source, replace(reading, **OWN_OPTIONS), None, Notes())
    if table.cells.empty:
        raise DataError("The table of quantiles has no rows; give one for each time that is forecast.")
    return table


def with_its_numbers(panel: Panel, table: RawTable) -> Panel:
    """The reader numbers rows without dates from 0. Where the quantiles go on counting in a column, that holds."""
    origin = None if panel.grid.freq else panel.origin
    if origin is None or not (column := origin.table.find(_time_column(table, panel))):
        return panel
    counts = pd.Series(times_in(origin.table, column, panel.grid)[origin.rows])
    ends = {origin.ids[code]: end + 1 for code, end in counts.groupby(origin.codes).max().items()}
    steps = (pd.RangeIndex(ends[item.id] - len(item.values), ends[item.id]) for item in panel.items)
    return replace(
        panel, items=tuple(replace(one, timestamps=its) for one, its in zip(panel.items, steps, strict=True))
    )


def _time_column(table: RawTable, panel: Panel) -> str:
    own = panel.origin.stamps.writers if panel.origin and panel.origin.stamps else ()
    return one_of(table, (TIME_COLUMN, "ds", *own, "time", "date"), "the time that is forecast")


def read_quantiles(table: RawTable, panel: Panel, reading: ReadOptions, forecaster: str | None) -> Quantiles:
    """For the steps that follow each item of the history, `panel`."""
    levels, values = _values(table, reading, forecaster)
    time = _time_column(table, panel)
    rows = pd.DataFrame({"item": _items(table, panel), "channel": _channels(table, panel)})
    rows["time"] = times_in(table, time, panel.grid)
    refuse_cell(table, time, rows.duplicated().to_numpy(), "each time once for an item and a channel")
    channels = tuple(name for name in panel.channels if name in set(rows["channel"].unique()))
    places = rows.sort_values("time", kind="stable").reset_index()
    found, order = places.groupby(["item", "channel"]).indices, places["index"].to_numpy()
    horizon, times, by_item = max(map(len, found.values())), pd.Index(places["time"]), {}
    for number in np.unique(rows["item"]).tolist():
        item, own = panel.items[number], [found.get((number, name), []) for name in channels]
        wanted = panel.grid.after(item.timestamps[-1], horizon)
        for name, its in zip(channels, own, strict=True):
            _check_times(times[its], wanted, item, name)
        by_item[item.id] = values[:, order[np.transpose(own)]]
    return Quantiles(levels, channels, by_item)


def _values(table: RawTable, reading: ReadOptions, forecaster: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The levels, and the quantiles [level, row]. Where no median is given, the point forecast stands for it."""
    forecaster, columns = _level_columns(table, forecaster)
    levels, names = sorted(columns), [columns[level] for level in sorted(columns)]
    if not 0 < levels[0] < 0.5 < levels[-1] < 1:
        raise DataError(f"The quantiles are {listed(names)}; give levels between 0 and 1, on both sides of the median.")
    point = None if 0.5 in columns else next(filter(None, map(table.find, (forecaster, "mean", "predictions"))), None)
    read = [*names, point] if point else names
    values = np.stack(numbers_in(table, read, reading))
    for name, column in zip(read, values, strict=True):
        refuse_cell(table, name, np.isnan(column), "a number there, since no quantile may be missing")
    given = values[: len(names)]
    if (crossed := np.diff(given, axis=0) < -_ROUNDING * np.abs(given).max(0)).any():
        row, at = np.argwhere(crossed.T)[0]
        raise DataError(
            f"The quantiles cross in {table.place(table.cells.index[row])}: {quoted(names[at])} is {given[at, row]:g} "
            f"and {quoted(names[at + 1])} is {given[at + 1, row]:g}; sort the quantiles of each row."
        )
    given = np.sort(given, 0)
    if 0.5 in columns:
        return np.array(levels), given
    at = int(np.searchsorted(levels, 0.5))
    below, above = ndtri(levels[at - 1 : at + 1])
    between = given[at - 1] + (given[at] - given[at - 1]) * below / (below - above)
    median = values[-1].clip(given[at - 1], given[at]) if point else between
    return np.insert(levels, at, 0.5), np.insert(given, at, median, 0)


def _level_columns(table: RawTable, wanted: str | None) -> tuple[str, dict[float, str]]:
    """The forecaster's name, which is empty outside Nixtla's tables, and its column for each level."""
    found: dict[str, dict[float, str]] = {}
    for name in table.names:
        for pattern, (base, factor) in _LEVEL_NAMES.items():
            if match := re.fullmatch(pattern, name):
                found.setdefault(match[1], {})[round(base + factor * float(match[2] or 0), 9)] = name
    if not found:
        raise DataError(
            f"No column holds a quantile; name them by level, as 0.1, or by band, as model-lo-80. "
            f"The table has {listed(table.names, 30)}."
        )
    if wanted is None and len(found) == 1:
        return next(iter(found.items()))
    if wanted not in found:
        cure = f"choose one of {listed(found)} with --forecaster" if any(found) else "leave out --forecaster"
        cause = "several forecasters" if wanted is None else f"no forecaster {quoted(wanted)}"
        raise DataError(f"The table of quantiles names {cause}; {cure}.")
    return wanted, found[wanted]


def _items(table: RawTable, panel: Panel) -> np.ndarray:
    """Each row's place among the panel's items. A lone series needs no name."""
    ids = table.resolve(panel.id_columns, "", required=False) or [*filter(None, map(table.find, _ID_NAMES))][:1]
    items = read_ids(table.cells, ids)
    if ids:
        refuse_cell(table, ids[0], items.codes < 0, "the id of an item")
    if len(items.names) == len(panel.items) == 1 and None in (items.names[0], panel.items[0].id):
        return np.zeros(len(table.cells), int)
    if not ids:
        raise DataError(f"The history has several items, and the quantiles name none; add {listed(panel.id_columns)}.")
    places = pd.Index([item.id for item in panel.items]).get_indexer(items.names)
    if unknown := [name for name, place in zip(items.names, places, strict=True) if place < 0]:
        raise DataError(f"The history lacks {listed(unknown, 5)}; give the rows of every item, and their --id.")
    return places[items.codes]


def _channels(table: RawTable, panel: Panel) -> Any:
    if column := next((name for name in map(table.find, ("channel", "target_name")) if name), None):
        names = unmarked(as_text(table.cells[column]))
        if column not in panel.id_columns:
            refuse_cell(table, column, ~names.isin(panel.channels).to_numpy(), f"one of {listed(panel.channels)}")
            return names.to_numpy()
    usual = panel.targets if len(panel.targets) == 1 else [name for name in ("y", "target") if name in panel.targets]
    if len(usual) != 1:
        raise DataError(f"The quantiles may be those of {listed(panel.targets)}; name their column with --columns.")
    return usual[0]


def _check_times(given: pd.Index, wanted: pd.Index, item: Item, channel: str) -> None:
    if len(given) == len(wanted) and (given == wanted).all():
        return
    whose = quoted(channel) + ("" if item.id is None else f" for item {quoted(item.id)}")
    at = int(np.append(given == wanted[: len(given)], False).argmin())
    if at == len(given) or (at and given[at] > wanted[at]):
        raise DataError(f"The quantiles of {whose} are missing at {wanted[at]}; give every step up to {wanted[-1]}.")
    raise DataError(
        f"The quantiles of {whose} do not follow the history, which ends at {item.timestamps[-1]}: they have "
        f"{given[at]} where {wanted[at]} is due; give the history that they were made from."
    )
