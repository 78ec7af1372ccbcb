"""Walking through a table, and flagging the values that the rows before them did not lead the model to expect."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.inference.rarity import Rarity
from ssol.inference.surprise import SIDE, grain_of, quantiles_ahead, surprise, value_at
from ssol.messages import counted, listed
from ssol.nets.network import Network
from ssol.panel.items import ID_COLUMN, TIME_COLUMN, Item, Panel
from ssol.prepare.schema import Schema
from ssol.results.anomalies import LONGEST_GLITCH, Anomalies, Checked

_SUSPECT, _BACK = 3.0, 2.5
"""A glitch begins with a score beyond the first, and ends before the next one within the second."""
_LEAST_ROWS = 8
_FEWEST_ORIGINS, _MOST_CELLS = 8, 200_000


class _Walk(NamedTuple):
    knots: np.ndarray
    """[knot, row, target]; NaN in the rows that were not judged."""
    grain: np.ndarray
    scores: np.ndarray


def _first_judged(schema: Schema) -> int:
    """Until a cycle has come round twice, every sunrise is a surprise."""
    layout = schema.layout
    return max(schema.least_history, min(layout.lookback, max(_LEAST_ROWS, 2 * min(layout.cycles, default=0))))


def _glitch_rows(scores: np.ndarray, follows_one: bool) -> int:
    """How many rows a suspect and its followers, with these scores, stay astray; 0 if they do not come back."""
    back = np.flatnonzero(~(np.abs(scores) > _BACK))
    if len(back):
        return int(back[0])
    # A model of one step cannot look ahead, and takes the first such value for a glitch and the second for a move.
    return int(len(scores) == 1 and not follows_one)


def _walk(schema: Schema, network: Network, item: Item) -> _Walk:
    """Each row by the forecast from just before it.

    Values that stray and come back are a glitch. They and the next are judged by the forecast from before it, and
    later forecasts read its median in their place. Values that stay away are a real move, which the model is shown.
    """
    rows, leads = len(item.values), min(schema.layout.horizon, LONGEST_GLITCH + 1)
    values = np.pad(item.values[:, schema.chosen], ((0, leads), (0, 0)), constant_values=np.nan)
    grain, history = grain_of(values), replace(item, values=item.values.copy())
    knots, settled = np.full((2 * SIDE + 1, *values.shape), np.nan), np.zeros(values.shape, bool)
    row, count = _first_judged(schema), 4 * _FEWEST_ORIGINS
    while row < rows:
        origins = np.arange(row, min(row + count, rows))
        ahead = quantiles_ahead(schema, network, history, origins, leads)
        scores = surprise(ahead, values[origins[:, None] + np.arange(leads)], grain)
        for window, origin in enumerate(origins.tolist()):
            fresh, row, mended = ~settled[origin], origin + 1, False
            knots[:, origin, fresh] = ahead[:, window, 0, fresh]
            for target in np.flatnonzero(fresh & (np.abs(scores[window, 0]) > _SUSPECT)):
                if astray := _glitch_rows(scores[window, :, target], settled[origin - 1, target]):
                    judged, expected = slice(origin, origin + min(astray + 1, leads)), ahead[:, window, :, target]
                    knots[:, judged, target], settled[judged, target] = expected[:, : astray + 1], True
                    history.values[origin : origin + astray, schema.chosen[target]] = expected[SIDE, :astray]
                    mended = True
            if mended:  # the rest of the batch read the glitch
                break
        count = max(_FEWEST_ORIGINS, min(2 * (row - origins[0]), _MOST_CELLS // (leads * len(grain))))
    # After a long gap there was nothing to go on.
    seen = np.pad((~np.isnan(values)).cumsum(0), ((1, 0), (0, 0)))
    knots[:, seen[:-1] == seen[np.maximum(np.arange(len(values)) - schema.layout.lookback, 0)]] = np.nan
    return _Walk(knots[:, :rows], grain, surprise(knots, values, grain)[:rows])


def find_anomalies(schema: Schema, network: Network, panel: Panel, rate: float) -> Anomalies:
    first = _first_judged(schema)
    items = [item for item in panel.items if len(item.values) > first]
    if not items:
        whose = "No item has" if panel.has_ids else "The table does not have"
        raise DataError(f"{whose} more than {first} rows, which the model reads before it judges one; give more.")
    if short := [item.id for item in panel.items if len(item.values) <= first]:
        logging.getLogger("ssol").warning("Too short to check, with %d rows or fewer: %s.", first, listed(short))
    walks = [_walk(schema, network, item) for item in items]
    # A band of no width, as at night, tells nothing of how far sound values stray.
    rarity = Rarity.fit(np.concatenate([np.where(w.knots[-1] > w.knots[0], w.scores, np.nan) for w in walks]))
    limit, checked, tables = rarity.limit(rate), {}, []
    for item, (knots, grain, scores) in zip(items, walks, strict=True):
        values, (floor, ceiling) = item.values[:, schema.chosen], schema.units(item.values).limits[:, schema.chosen]
        lower, upper = (value_at(knots, side * limit, grain).clip(floor, ceiling) for side in (-1, 1))
        odd = np.abs(scores) > limit
        checked[item.id] = Checked(item.timestamps, values, knots[SIDE].copy(), lower, upper, odd)
        rows, targets = np.nonzero(odd)
        labels = {ID_COLUMN: pd.array([item.id] * len(rows), dtype="str")} if panel.has_ids else {}
        labels |= {TIME_COLUMN: item.timestamps[rows], "channel": pd.array(schema.targets, dtype="str")[targets]}
        figures = {"value": values[odd], "expected": knots[SIDE][odd], "lower": lower[odd], "upper": upper[odd]}
        tables.append(pd.DataFrame(labels | figures | {"probability": rarity.probability(scores[odd], targets)}))
    found = Anomalies(pd.concat(tables, ignore_index=True))
    found.checked, found.channels, found.grid, found.rate = checked, schema.targets, panel.grid, rate
    found.judged = sum(int((~np.isnan(walk.scores)).sum()) for walk in walks)
    logging.getLogger("ssol").info(
        "%s of %s %s odd; chance alone would flag about %s. The first %d rows%s are not judged.",
        f"{len(found):,}",
        counted(found.judged, "value"),
        "is" if len(found) == 1 else "are",
        f"{found.judged * rate:,.1f}",
        first,
        " of each item" * panel.has_ids,
    )
    return found
