"""Which rows a backtest keeps back, and from which of them it forecasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ssol.errors import DataError, SettingError
from ssol.model.prepare.planning import typical_length
from ssol.model.prepare.schema import item_rows
from ssol.model.prepare.windows import least_history
from ssol.model.trained import Trained
from ssol.panel.items import Item, Panel
from ssol.training.rows import spread_indices

USUAL_ORIGINS = 100
_MOST_EACH, _LEAST_EACH, _MOST_FORECASTS = 200, 5, 2000
_USUAL_CELLS = 2_000_000


def _test_rows(rows: int, horizon: int, least_to_fit: int) -> int:
    """A fifth of the rows, or up to a third for ten horizons, or up to a half for the usual number of origins."""
    for_origins = horizon + USUAL_ORIGINS - 1
    wanted = max(rows // 5, min(10 * horizon, rows // 3), for_origins if for_origins <= rows // 2 else rows // 3)
    return max(horizon, min(wanted, rows - least_to_fit))


def earlier_rows(panel: Panel, horizon: int, test: int | None, least_to_fit: int) -> Panel:
    """The rows to fit on. Every item is cut at the same time, so that none tells the model of another's future."""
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
    items = (item_rows(item, slice(item.timestamps.searchsorted(cut))) for item in panel.items)
    return replace(panel, items=tuple(item for item in items if not np.isnan(item.values).all()))


def unseen_rows(item: Item, models: Sequence[Trained]) -> np.ndarray:
    return np.all([model.record.is_unseen(item.timestamps) for model in models], axis=0)


def _any_within(present: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    total = np.concatenate(([0], present.cumsum()))
    return total[stop] > total[first.clip(0)]


def _possible_origins(item: Item, models: Sequence[Trained]) -> np.ndarray:
    """Unseen rows with something before them to go on, and something to score in a whole horizon from them."""
    schema, horizon = models[0].schema, models[0].horizon
    rows = np.flatnonzero(unseen_rows(item, models))
    rows = rows[(rows >= max(least_history(model.schema) for model in models)) & (rows + horizon <= len(item.values))]
    present = ~np.isnan(item.values[:, schema.chosen]).all(1)
    lookback = min(model.lookback for model in models)
    return rows[_any_within(present, rows - lookback, rows) & _any_within(present, rows, rows + horizon)]


def choose_origins(panel: Panel, models: Sequence[Trained], each: int | None) -> list[np.ndarray]:
    """For each item, up to `each` origins spread over the rows that none of the models saw. No seed moves them."""
    possible = [_possible_origins(item, models) for item in panel.items]
    counts = np.array([len(rows) for rows in possible])
    if each is None:
        forecasts = np.clip(_USUAL_CELLS // (models[0].horizon * len(panel.channels)), USUAL_ORIGINS, _MOST_FORECASTS)
        each = int(np.clip(forecasts // max(1, np.count_nonzero(counts)), _LEAST_EACH, _MOST_EACH))
        while counts.clip(max=each).sum() < min(USUAL_ORIGINS, counts.sum()):
            each += 1
    # Items with few origins each must not all take the same few times, or there would be too few for a verdict.
    return [
        np.sort(rows[(spread_indices(len(rows), each).numpy() + number) % len(rows)]) if len(rows) else rows
        for number, rows in enumerate(possible)
    ]
