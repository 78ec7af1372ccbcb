"""Which rows a backtest keeps back, and from which of them it forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ssol.backtesting.verdict import LEAST_ORIGINS
from ssol.errors import DataError, SettingError
from ssol.inference.record import comes_after
from ssol.inference.trained import Trained
from ssol.panel.grid import Grid
from ssol.panel.items import Item, Panel
from ssol.prepare.planning import typical_length
from ssol.prepare.schema import item_rows
from ssol.prepare.windows import least_history
from ssol.training.rows import spread_indices

USUAL_ORIGINS = 100
_MOST_EACH, _LEAST_EACH, _MOST_FORECASTS = 200, 5, 2000
_USUAL_CELLS = 2_000_000
_MOST_SUMMED = 20_000


def _test_rows(rows: int, horizon: int, least_to_fit: int) -> int:
    """A fifth of the rows, or up to a third for ten horizons, or up to a half for the usual number of origins."""
    for_origins = horizon + USUAL_ORIGINS - 1
    wanted = max(rows // 5, min(10 * horizon, rows // 3), for_origins if for_origins <= rows // 2 else rows // 3)
    return max(horizon, min(wanted, rows - least_to_fit))


def earlier_rows(panel: Panel, horizon: int, test: int | None, least_to_fit: int, together: bool = False) -> Panel:
    """The rows to fit on. Items are cut at the same time, so that none tells the model of another's future.

    An item that would then have nothing to test is cut before its own last rows, unless all must be tested `together`.
    """
    if test is not None and test < horizon:
        raise SettingError(f"test is {test} rows; give at least {horizon}, so that one forecast fits.")
    rows = typical_length(panel)
    held = test or _test_rows(rows, horizon, least_to_fit)
    if rows < held + least_to_fit:
        whose = "The typical item" if panel.has_ids else "The table"
        raise DataError(
            f"{whose} has {rows} rows, and a backtest of {horizon} steps needs at least {held + least_to_fit}; "
            f"give more rows or a shorter {'test' if test else 'horizon'}."
        )
    # The time at which the middle row's item would be cut, if each went its own way.
    long_enough = [item for item in panel.items if len(item.values) > held]
    long_enough.sort(key=lambda item: item.timestamps[-held])
    weights = np.cumsum([len(item.values) for item in long_enough])
    cut = long_enough[np.searchsorted(weights, weights[-1] / 2)].timestamps[-held]

    def kept(item: Item) -> int:
        common = item.timestamps.searchsorted(cut)
        end = np.flatnonzero(~np.isnan(item.values).all(1)).max(initial=-1) + 1
        own = end - max(horizon, min(held, end // 3, end - least_to_fit))
        return own if not together and own > 0 and end - common < horizon else common

    items = (item_rows(item, slice(kept(item))) for item in panel.items)
    return replace(panel, items=tuple(item for item in items if not np.isnan(item.values).all()))


def first_unseen(item: Item, grid: Grid, models: Sequence[Trained]) -> int:
    """The first row that no model's training, early stopping or calibration can have seen."""
    unseen = (comes_after(item.timestamps, grid, model.record.seen_until, model.schema.grid) for model in models)
    return max(int((~rows).sum()) for rows in unseen)


def any_within(present: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    total = np.concatenate(([0], present.cumsum()))
    return total[stop] > total[first.clip(0)]


def possible_origins(item: Item, unseen_from: int, models: Sequence[Trained]) -> np.ndarray:
    """Unseen rows with something before them to go on, and something to score in a whole horizon from them."""
    schema, horizon = models[0].schema, models[0].horizon
    first = max(unseen_from, *(least_history(model.schema) for model in models))
    rows = np.arange(first, len(item.values) - horizon + 1)
    present = ~np.isnan(item.values[:, schema.chosen]).all(1)
    lookback = min(model.lookback for model in models)
    return rows[any_within(present, rows - lookback, rows) & any_within(present, rows, rows + horizon)]


@lru_cache(maxsize=1024)
def _spread(total: int, count: int) -> np.ndarray:
    return spread_indices(total, count).numpy()


def choose_origins(possible: Sequence[np.ndarray], each: int | None, cells: int) -> list[np.ndarray]:
    """For each item, up to `each` of its possible origins, for forecasts of so many `cells`. No seed moves them."""
    counts = np.array([len(rows) for rows in possible])
    if each is None:
        forecasts = np.clip(_USUAL_CELLS // cells, USUAL_ORIGINS, _MOST_FORECASTS)
        each = int(np.clip(forecasts // len(counts), _LEAST_EACH, _MOST_EACH))
        while counts.clip(max=each).sum() < min(USUAL_ORIGINS, counts.sum()):
            each += 1
    # Items with few origins each must not all take the same few times, or there would be too few for a verdict.
    return [np.sort(rows[(_spread(len(rows), each) + number) % len(rows)]) for number, rows in enumerate(possible)]


def origins_for_totals(possible: Sequence[np.ndarray], each: int | None, items: int) -> list[np.ndarray]:
    """Each origin of the totals costs a forecast of all their `items`. Every level of totals gets the same times."""
    each = each or int(np.clip(_MOST_SUMMED // items, LEAST_ORIGINS, USUAL_ORIGINS))
    return [rows[_spread(len(rows), each)] for rows in possible]
