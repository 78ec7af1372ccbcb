"""How much to order: a quantile of the demand until stock can next arrive, less what is on hand."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.messages import listed, log, quoted
from ssol.panel.grid import Grid
from ssol.panel.items import ID_COLUMN
from ssol.results.item_paths import ItemPaths, batches
from ssol.results.selection import OutsideError, choose_rows
from ssol.results.totals import IdColumns
from ssol.tables.by_item import read_by_item

_LEAST_PATHS, _MOST_PATHS, _LEAST_BEYOND, _GROWTH = 2000, 200_000, 100, 3
_PIECE_CELLS = 4_000_000
_TOLERANCE, _DEVIATIONS = 0.08, 2
"""Drawing goes on until so many standard errors to each side span this share of the order, or one unit of a count."""


def check_service(service: Any) -> float:
    if isinstance(service, bool) or not isinstance(service, Real) or not 0.001 <= float(service) <= 0.999:
        raise SettingError(f"The service level is {quoted(service)}; give a chance from 0.001 to 0.999, such as 0.95.")
    return float(service)


def _quantile(totals: np.ndarray, service: float, stock: np.ndarray) -> tuple[np.ndarray, bool]:
    """Of totals [sample, channel], and whether other draws would give about the same order."""
    doubt = _DEVIATIONS * math.sqrt(service * (1 - service) / len(totals))
    levels = np.clip([service - doubt, service, service + doubt], 0, 1)
    low, needed, high = np.quantile(totals, levels, axis=0, method="inverted_cdf")
    # An order that stock nearly covers cannot be pinned to a share of itself.
    allowed = _TOLERANCE * np.maximum(np.minimum(needed - stock, needed), np.abs(needed) / 3)
    return needed, not (high - low > np.maximum(allowed, ~(totals % 1 > 0).any(0))).any()


def _demand(item: ItemPaths, rows: slice, channels: list[int], service: float, stock: np.ndarray) -> tuple[Any, ...]:
    """The mean of the total, its quantile, and whether that has settled. Of the paths only their totals are kept."""
    if item.again is None:
        totals = item.unkept()[:, rows][..., channels].sum(1)
        return totals.mean(0), *_quantile(totals, service, stock)
    wanted, most = (
        max(_LEAST_PATHS, _LEAST_BEYOND / min(service, 1 - service)),
        _PIECE_CELLS // math.prod(item.shape[1:]),
    )
    totals, turns = np.zeros((0, len(channels))), count()
    while True:
        pieces = math.ceil((lacking := round(wanted) - len(totals)) / max(1, most))
        drawn = (item.again(math.ceil(lacking / pieces), next(turns)) for _ in range(pieces))
        totals = np.concatenate([totals, *(paths[:, rows][..., channels].sum(1) for paths in drawn)])
        needed, settled = _quantile(totals, service, stock)
        if settled or len(totals) >= _MOST_PATHS:
            return totals.mean(0), needed, settled
        wanted = min(_MOST_PATHS, _GROWTH * len(totals))


def _stock_of(on_hand: Any, ids: IdColumns, summed: bool, channels: list[str]) -> Callable[[str | None, str], float]:
    """By item and channel. A total's stock is that of all its rows in a table."""
    if isinstance(on_hand, Real):
        if isinstance(on_hand, bool) or not math.isfinite(on_hand):
            raise SettingError(f"The stock on hand is {quoted(on_hand)}; give a finite number, or a table.")
        return lambda *_: float(on_hand)
    if isinstance(on_hand, Mapping | pd.Series):
        series = pd.Series(on_hand, name="on_hand")
        name = ids.names[0] if len(ids.names) == 1 else ID_COLUMN if ids.names else "channel"
        on_hand = (series if series.index.nlevels > 1 else series.rename_axis(name)).reset_index()
    table = read_by_item(on_hand, [*ids.names, ID_COLUMN, "channel"], "on_hand", "--on-hand")

    @cache
    def by(*names: str) -> dict[Any, float]:
        if lacking := [name for name in names if name not in table]:
            raise DataError(f"The table for --on-hand has no column {listed(lacking)}; add it, to tell its rows apart.")
        groups = table.assign(all="").groupby(["all", *names])["on_hand"]
        if not summed and (sizes := groups.size()).max() > 1:
            raise DataError(f"The table for --on-hand has several rows for {listed(sizes.idxmax()[1:])}; give one.")
        return groups.sum(skipna=False).to_dict() if names else {("",): table["on_hand"].sum(skipna=False)}

    def stock(item_id: str | None, channel: str) -> float:
        keys = dict(zip(ids.names, ids.keys.get(item_id, ()), strict=True))
        if ID_COLUMN in table and not summed and keys and not {*keys} <= {*table}:
            keys = {ID_COLUMN: str(item_id)}
        if summed:  # Of several levels, each names only its own columns.
            keys = {name: key for name, key in keys.items() if key and (name != "level" or name in table)}
        keys |= {"channel": channel} if len(channels) > 1 or "channel" in table else {}
        if math.isnan(found := by(*keys).get(("", *keys.values()), math.nan)):
            raise DataError(
                f"The table for --on-hand has no stock for {listed(keys.values())}; add it, even if it is 0."
            )
        return found

    return stock


def order_table(
    items: Mapping[str | None, ItemPaths],
    ids: IdColumns,
    summed: bool,
    grid: Grid,
    channels: Mapping[str, int],
    service: float,
    lead_time: Any,
    on_hand: Any,
    quiet: bool,
) -> pd.DataFrame:
    """`channels` has the place of each in the paths."""
    stock_of, lead = _stock_of(on_hand, ids, summed, [*channels]), None
    stocks = {one: np.array([stock_of(one, name) for name in channels]) for one in items}
    first = next(iter(items.values()))
    after_gap = len(seen := first.history[0]) and grid.after(seen[-1], 1)[0] < first.timestamps[0]
    if after_gap and any(stock.any() for stock in stocks.values()):
        raise SettingError("The stock on hand runs down over the gap, which is not forecast; leave out --gap.")
    rows, unsettled = [], []
    for names, batch in batches(items, "Drawing for the order", quiet):
        for name, item in zip(names, batch, strict=True):
            if lead_time is not None:
                lead = (
                    f"+{grid.steps_from(grid.shifted(item.timestamps[0], np.array([-1]))[0], lead_time, 'lead time')}"
                )
            try:
                period = choose_rows(item.timestamps, grid, None, lead)
            except OutsideError:
                steps = len(item.timestamps)
                raise SettingError(
                    f"The lead time is longer than the forecast's {steps} steps; forecast further."
                ) from None
            mean, needed, settled = _demand(item, period, [*channels.values()], service, stocks[name])
            unsettled += [name or "the series"] * (not settled)
            ends = item.timestamps[period][[0, -1]]
            rows += [(*ends, *its) for its in zip(channels, mean, needed, stocks[name], strict=True)]
    if unsettled:
        log.warning("The order of %s rests on too few paths, and may move with the seed.", listed(unsettled, 5))
    table = pd.DataFrame(rows, columns=["start", "end", "channel", "mean", "needed", "on_hand"])
    short = (table["needed"] - table["on_hand"]).clip(0)
    table["quantity"] = short.where(table["needed"] % 1 > 0, np.ceil(short))
    return ids.labelled([*items], len(channels), dict(table.items()))
