"""How surprising values are to a model. `anomalies` and the gate of retraining both ask this.

Surprise is a normal score: a value at the model's 97.5% quantile has 1.96, and one at its 2.5% quantile has −1.96.
"""

import numpy as np
import pandas as pd

from ssol.inference.rolling import rolling_quantiles
from ssol.nets.network import Network
from ssol.nets.quantiles import KNOT_SPACING
from ssol.panel.items import Item
from ssol.prepare.schema import Schema

# Every third of the model's quantiles. The tails go on from the outermost gap, and a wide one is the steadier guide.
_EVERY, SIDE = 3, 3
_SPACING = _EVERY * KNOT_SPACING
_WINDOWS_KEPT, _LEAST_CHANGES = 4, 8


def quantiles_ahead(schema: Schema, network: Network, item: Item, origins: np.ndarray, leads: int) -> np.ndarray:
    """[knot, origin, lead, target]: what the rows before each origin lead one to expect, up to the item's very end."""
    first, last = max(0, int(origins.min()) - _WINDOWS_KEPT * schema.layout.window), int(origins.max())
    rows = np.arange(first, last + schema.layout.horizon)
    beyond = max(0, int(rows[-1]) + 1 - len(item.values))
    stamps = item.timestamps[first : rows[-1] + 1].append(schema.grid.after(item.timestamps[-1], beyond))
    values = np.full((len(rows), item.values.shape[1]), np.nan)
    values[: last - first] = item.values[first:last]
    known = item.known
    if known is not None:
        known = pd.concat((known, item.ahead)) if beyond else known
        known = known.iloc[rows.clip(max=len(known) - 1)].set_axis(stamps)
    near = Item(item.id, stamps, values, known, static=item.static)
    batches = rolling_quantiles(schema, network, near, origins - first)
    return np.concatenate([batch.paths[:, ::_EVERY, :leads].copy() for batch in batches]).swapaxes(0, 1)


def grain_of(values: np.ndarray) -> np.ndarray:
    """[channel]: the least step between values, such as 1 for counts; next to nothing where they hardly ever move."""
    grain = np.maximum(1e-9 * np.nan_to_num(np.fmax.reduce(np.abs(values))), 1e-150)
    for channel, column in enumerate(values.T):
        column = column[~np.isnan(column)]
        if np.count_nonzero(np.diff(column)) >= _LEAST_CHANGES:
            grain[channel] = max(grain[channel], np.diff(np.unique(column)).min())
    return grain


def _reaches(knots: np.ndarray, upward: np.ndarray | bool, grain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the quantiles on one side lie from the median, and how far a unit of score goes beyond them."""
    reaches = np.where(upward, knots[SIDE:] - knots[SIDE], knots[SIDE] - knots[SIDE::-1])
    return reaches, np.maximum((reaches[-1] - reaches[-2]) / _SPACING, grain)


def surprise(knots: np.ndarray, values: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """The scores of `values` [..., target] under `knots` [knot, ..., target]; NaN in gaps.

    A value that several quantiles share, as zero does at night, gets the mildest of their scores. A rounded value
    may have been half a grain nearer to the median.
    """
    offset = values - knots[SIDE]
    distance = np.maximum(np.abs(offset) - grain / 2, 0)
    reaches, slope = _reaches(knots, offset > 0, grain)
    with np.errstate(over="ignore"):
        passed = ((distance - reaches[:-1]) / np.maximum(np.diff(reaches, axis=0), 1e-300)).clip(0, 1)
        return np.sign(offset) * (_SPACING * passed.sum(0) + np.maximum(distance - reaches[-1], 0) / slope)


def value_at(knots: np.ndarray, score: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """The inverse of `surprise`, for one `score` a target."""
    reaches, slope = _reaches(knots, score > 0, grain)
    passed = (np.abs(score) / _SPACING - np.arange(SIDE).reshape(-1, *[1] * (knots.ndim - 1))).clip(0, 1)
    distance = (passed * np.diff(reaches, axis=0)).sum(0) + np.maximum(np.abs(score) - SIDE * _SPACING, 0) * slope
    return knots[SIDE] + np.sign(score) * (distance + grain / 2)
