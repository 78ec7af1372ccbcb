"""Boosted symmetric trees as plain arrays, and what they are shown of each future cell.

Each tree asks every cell the same few questions, whose answers name a leaf. Values are measured from the prior's
median, in its spreads.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ssol.compiled import compiled
from ssol.devices import as_array
from ssol.errors import ModelError
from ssol.methods.forecaster.experts.advice import Advice
from ssol.methods.forecaster.experts.arrays import ratio
from ssol.methods.forecaster.schema import PriorLayout
from ssol.nets.quantiles import KNOTS
from ssol.nets.windows import Windows

DEPTH = 6
_CELLS = 512
MOST_NEIGHBOURS = 8
"""A table with more channels shows the trees none but the one that is forecast."""
# Stored trees know their inputs by place, so experts that are added later stay out.
_SHOWN = {"levels": slice(0, 26, 3), "slopes": slice(0, 9, 2), "terms": slice(18), "wholes": slice(13)}
_SHOWN["widths"] = slice(0, 19, 2)


def middle_and_spread(knots: Any) -> tuple[Any, Any]:
    return knots[KNOTS // 2], (knots[-5] - knots[4]) / 3 + 1e-3


@compiled
def _add_leaves(
    sums: np.ndarray, cells: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray, shifting: int
) -> None:
    places = np.zeros((1, _CELLS), np.uint8)[0]
    for first in range(0, cells.shape[1], _CELLS):
        for tree in range(len(leaves)):
            for level in range(DEPTH):
                values, threshold = cells[features[tree, level], first : first + _CELLS], thresholds[tree, level]
                for cell in range(len(values)):
                    places[cell] = (places[cell] if level else 0) | (1 << level if values[cell] > threshold else 0)
            own = sums[int(tree >= shifting), first : first + _CELLS]
            for cell in range(len(own)):
                own[cell] += leaves[tree, places[cell]]


class Trees(nn.Module):
    """The first `shifting` move a cell's quantiles, in its spreads. The others add up to the log of their stretch."""

    features: Tensor
    """[tree, level]"""
    thresholds: Tensor
    leaves: Tensor
    """[tree, leaf]. The first level's answer is the lowest bit of a leaf's number."""
    shifting: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(0, DEPTH, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(0, DEPTH))
        self.register_buffer("leaves", torch.zeros(0, 1 << DEPTH))
        self.register_buffer("shifting", torch.zeros((), dtype=torch.long))

    def make_room(self, stored: Mapping[str, Tensor], prefix: str) -> None:
        """For stored trees, whose count no setting gives."""
        for name in ("features", "thresholds", "leaves"):
            own = getattr(self, name)
            setattr(self, name, own.new_zeros(len(stored[prefix + "leaves"]), own.shape[1]))

    def _load_from_state_dict(self, stored: Mapping[str, Tensor], prefix: str, *others: Any) -> None:
        self.make_room(stored, prefix)
        super()._load_from_state_dict(stored, prefix, *others)

    def outputs(self, cells: np.ndarray) -> np.ndarray:
        """The shift and the log of the factor [2, cell], for `cells` [feature, cell]."""
        features, thresholds, leaves = map(as_array, (self.features, self.thresholds, self.leaves))
        if ((features < 0) | (features >= len(cells))).any():  # The kernel would read whatever lies there.
            raise ModelError("The model's trees read a feature that it lacks; restore it from a copy, or fit again.")
        found = np.zeros((2, cells.shape[1]), np.float32)
        _add_leaves(found, np.ascontiguousarray(cells, np.float32), features, thresholds, leaves, int(self.shifting))
        return found

    def corrected(self, knots: Tensor, features: np.ndarray) -> Tensor:
        """Quantiles [knot, series, lead], with `features` [feature, series, lead]."""
        median, spread = middle_and_spread(knots)
        shift, stretch = (
            torch.from_numpy(self.outputs(features.reshape(len(features), -1))).to(knots.device).view(2, *median.shape)
        )
        return torch.addcmul(median + shift * spread, knots - median, stretch.exp())


def recent_rows(layout: PriorLayout) -> int:
    return min(layout.lookback, 8 * int(layout.periods[0] if layout.periods else 4))


def _means(rows: np.ndarray, spans: Sequence[int]) -> list[np.ndarray]:
    """[..., 1] for each span of last rows; 0 where all are gaps."""
    parts = (rows[..., -span:] for span in spans)
    return [ratio(np.nansum(part, -1, keepdims=True), (~np.isnan(part)).sum(-1, keepdims=True)) for part in parts]


def _standardised(rows: np.ndarray) -> np.ndarray:
    """By themselves: training scales an item by all of its rows, the later ones too."""
    rows = rows - _means(rows, [rows.shape[-1]])[0]
    return rows / (_means(np.abs(rows), [rows.shape[-1]])[0] + 1e-4)


def _changes(columns: np.ndarray, origin: int, leads: np.ndarray, periods: Sequence[int]) -> list[np.ndarray]:
    """Of [..., row]: each value ahead, and its change from the last rows and from the same place in past cycles."""
    ahead, short = columns[..., origin + leads], periods[0] if periods else 4
    past = columns[..., np.arange(origin - 4 * short, origin).clip(0)]  # as if padded, which training's rows are
    found = [ahead, *(ahead - mean for mean in _means(past, (1, short, 4 * short)))]
    for period in periods:
        found.append(ahead - columns[..., (origin - period + leads % period).clip(0)])
    return [*found, ahead - columns[..., (origin + leads - 1).clip(0)]]


def features_of(
    layout: PriorLayout,
    windows: Windows,
    advice: Advice,
    knots: Tensor,
    leads: np.ndarray,
    channels: Tensor,
    neighbours: Tensor,
    acting: Tensor,
) -> np.ndarray:
    (count, width, rows), periods = windows.values.shape, [int(period) for period in layout.periods]
    origin, short = rows - layout.horizon, periods[0] if periods else 4
    found: Any = Advice(*map(as_array, advice))  # type: ignore[arg-type]
    levels, slopes, terms, wholes, widths = (getattr(found, kind)[shown] for kind, shown in _SHOWN.items())
    median, spread = middle_and_spread(quantiles := as_array(knots))
    history = found.in_units(as_array(windows.values[..., max(0, origin - 8 * short) : origin].flatten(0, 1)))
    ends = (np.nan_to_num(pick.reduce(history[:, -short:], 1, keepdims=True)) for pick in (np.fmin, np.fmax))
    past = np.array([*_means(history, (1, 2, 4, short, 8 * short)), *ends])
    level = median - (terms[0] + found.effect)
    skew = quantiles[-4] + quantiles[3] - 2 * median
    in_spreads = wholes - median, past - median, levels - level, slopes * found.ahead, terms, widths, skew
    by_series = [*in_spreads, spread, spread * found.nearness, (median - past[0]) * found.nearness, median, found.ahead]
    by_series.append(as_array(channels.expand(count, width)).reshape(-1, 1))
    for part in (windows.gain, windows.shift):
        effect = None if part is None else part.cpu().numpy().reshape(-1, rows)
        by_series += [np.zeros((3, 1, 1))] if effect is None else _changes(effect, origin, leads, ())[:3]
    clock = windows.clock.cpu().numpy()
    by_window = [clock[:, origin + leads] % period for period in layout.periods if layout.anchored]
    if periods and layout.anchored:
        by_window.append(clock[:, origin, None] % short)
    if acting.any():
        first = max(0, origin - max((4 * short, *periods)))
        columns = windows.known.cpu().numpy()[:, first:].transpose(2, 0, 1)[as_array(acting)]
        by_window.append(np.stack(_changes(columns, origin - first, leads, periods[:2]), 1))
    if windows.attributes is not None:
        by_window.append(as_array(windows.attributes).T[..., None])
    if 1 < layout.channels <= MOST_NEIGHBOURS:
        last, recent = _means(_standardised(neighbours.cpu().numpy()), (1, short))
        by_window += [(last - recent).swapaxes(0, 1), recent.swapaxes(0, 1)]
    groups = [group.reshape(-1, *group.shape[-2:]) for group in by_series]
    groups += [group.reshape(-1, *group.shape[-2:]).repeat(width, 1) for group in by_window]
    stops = [*accumulate(map(len, groups))]
    features = np.empty((stops[-1], count * width, len(leads)), np.float32)
    for stop, group in zip(stops, groups, strict=True):
        features[stop - len(group) : stop] = group
    features[: stops[len(in_spreads) - 1]] /= spread
    return features
