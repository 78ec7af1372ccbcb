"""Paths with another tool's quantiles: in each cell, ssol's own paths give the order, and the quantiles the values."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ssol.prepare.scaling import is_whole
from ssol.prepare.schema import Units
from ssol.results.item_paths import ItemPaths

_HEAVIEST_TAIL = 3
"""Student's degrees of freedom."""


def rank_levels(samples: int, levels: np.ndarray) -> np.ndarray:
    """The level of each rank. A result reads a quantile between two ranks, so both of those get a given level."""
    ranks, places = np.arange(1, samples + 1) / (samples + 1), (levels * (samples + 1) - 1).round(9)
    for place, level in zip(places, levels, strict=True):
        if 0 <= place <= samples - 1:
            ranks[[int(np.floor(place)), int(np.ceil(place))]] = level
    return ranks


def _tail(own: np.ndarray, ranks: np.ndarray, outer: float) -> np.ndarray:
    """[rank, 1, channel]: how many times as far from the median as the level `outer` each rank beyond it lies.

    It is as heavy as that of the sorted paths `own`, but no lighter than a Gaussian's or heavier than Student's.
    """
    beyond = (ranks - outer) * (outer - 0.5) > 0
    light = ndtri(ranks[beyond]) / ndtri(outer)
    heavy = stdtrit(_HEAVIEST_TAIL, ranks[beyond]) / stdtrit(_HEAVIEST_TAIL, outer)
    reach = np.abs(own - np.median(own, 0))
    unit = reach[np.abs(ranks - outer).argmin()].sum(0)
    seen = np.divide(reach[beyond].sum((0, 1)), unit, out=np.zeros_like(unit), where=unit > 0)
    weight = ((seen - light.sum()) / max(1e-9, (heavy - light).sum())).clip(0, 1)
    return light[:, None, None] + (heavy - light)[:, None, None] * weight


class GivenPaths(ItemPaths):
    """`own` are neither rounded nor bounded, so that few are equal. `quantiles` are [level, time, channel]."""

    source = "given quantiles"

    def __init__(
        self, own: ItemPaths, levels: np.ndarray, quantiles: np.ndarray, units: Units, is_assumed: np.ndarray, seed: int
    ) -> None:
        super().__init__(own.timestamps, own.shape[0], own.shape[2], own.history)
        self.own, self.levels, self.quantiles, self.block_rows = own, levels, quantiles, own.block_rows
        self.kept_to, self.is_assumed, self.seed = units.limits, is_assumed, seed
        if again := own.again:
            self.again = lambda samples, turn: self._in_the_order_of(again(samples, turn), quantiles, 0, 1 + turn)
        self.counts = np.zeros(own.shape[2], bool) if units.whole is None else units.whole
        self.rounded = self.counts & is_whole(quantiles.reshape(-1, own.shape[2]), 0)
        widest = np.minimum(units.limits[0], quantiles.min((0, 1))), np.maximum(units.limits[1], quantiles.max((0, 1)))
        self.limits = np.where(is_assumed, widest, units.limits)[:, None]

    @property
    def actuals(self) -> tuple[pd.Index, np.ndarray]:
        return self.own.actuals

    def draw(self, rows: slice) -> np.ndarray:
        return self._in_the_order_of(self.own.draw(rows), self.quantiles[:, rows], rows.start or 0)

    def _in_the_order_of(self, drawn: np.ndarray, given: np.ndarray, *key: int) -> np.ndarray:
        levels = self.levels
        order, ranks = drawn.argsort(0), rank_levels(len(drawn), levels)
        # A history that never moved gives equal paths, and left in their order all such cells would move as one.
        is_still, rng = np.ptp(drawn, axis=0) == 0, np.random.default_rng((self.seed, *key))
        order[:, is_still] = rng.permuted(order[:, is_still], axis=0)
        own, median = np.take_along_axis(drawn, order, 0), given[levels == 0.5]
        # Linear in the normal score, which is exact for a Gaussian forecast.
        place = np.interp(ndtri(ranks), ndtri(levels), np.arange(len(levels)))
        low, high = given[np.floor(place).astype(int)], given[np.ceil(place).astype(int)]
        values, is_top = low + (place % 1)[:, None, None] * (high - low), ranks > levels[-1]
        for outer, beyond in ((0, ranks < levels[0]), (-1, is_top)):
            values[beyond] = median + (given[outer] - median) * _tail(own, ranks, levels[outer])
        # A slow seller's quantiles can all be on the floor, and then only its history says what a sale would be.
        floor, ceiling = self.kept_to
        values[is_top] = np.where(given[-1] <= floor + self.counts / 2, np.maximum(values, own)[is_top], values[is_top])
        np.rint(values, out=values, where=self.rounded)
        # A bound that ssol has only assumed gives way to the quantiles.
        widest = np.minimum(floor, given[0]), np.maximum(ceiling, given[-1])
        values = values.clip(*np.where(self.is_assumed, widest, self.kept_to[:, None])) + 0.0
        paths = np.empty_like(values)
        np.put_along_axis(paths, order, values, 0)
        return paths
