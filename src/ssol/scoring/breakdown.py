"""One forecaster's metrics overall, by channel, by lead time, by item and by block, added up batch by batch."""

from collections import defaultdict
from typing import Any

import numpy as np

from ssol.scoring.quantiles import band_quantiles, score_quantiles, sorted_last
from ssol.scoring.scorer import BAND, LEVELS, cell_scores, count_below, energy_scores, ratio

# Past this many usual changes, an error's square would overflow float32.
_LARGEST = 1e15
POINT_METRICS = ("mae", "rmse", "mase", "wape", "bias", "cells")
"""Those that need no more than the median."""


class Means:
    """Running ratios of several metrics, each of a total to a count or a weight of the same shape."""

    def __init__(self, places: int = 0) -> None:
        """With `places`, what is added goes to chosen places along one axis."""
        self._totals: dict[str, Any] = defaultdict(float)
        self._counts: dict[str, Any] = defaultdict(float)
        self._places = places

    def add(self, name: str, values: np.ndarray, weights: np.ndarray, over: Any = None, at: Any = None) -> None:
        """`values` are zero where they do not count."""
        for sums, part in ((self._totals, values), (self._counts, weights)):
            total = part.sum(over, dtype=np.float64)
            sums[name] += total if at is None else np.bincount(at, total, self._places)

    def scores(self) -> dict[str, np.ndarray]:
        means = {name: ratio(total, self._counts[name]) for name, total in self._totals.items()}
        return means | {"rmse": np.sqrt(means["rmse"]), "cells": self._counts["mae"].astype(int)}


class Breakdown:
    """Its size is set by the channels, the horizon, the `items` and the blocks, whatever the number of windows."""

    def __init__(self, items: int, ways: int, blocks: int) -> None:
        self.overall, self.by_channel, self.by_lead, self.by_item = Means(), Means(), Means(), Means(items)
        self.losses = {name: np.zeros((ways, blocks)) for name in ("scaled_crps", "mase", "cells")}
        """The totals in each block, for each way of cutting the cells into blocks."""
        self._below = np.zeros(len(LEVELS))

    def update(
        self, paths: np.ndarray, truth: np.ndarray, scale: np.ndarray, items: np.ndarray, blocks: np.ndarray
    ) -> None:
        """Add paths [window, sample, time, channel] and their truth, where that is not NaN.

        `scale` [window, channel] divides the metrics that have no unit. They leave out a channel whose scale is zero.
        `items` [window] and `blocks` [way, window, time] say where each belongs.
        """
        counted, scale = ~np.isnan(truth), scale[:, None]
        scaled, unit = counted & (scale > 0), np.where(scale > 0, scale, 1.0)
        errors = _errors(paths, truth, unit)
        ordered, zero = sorted_last(errors, 0), np.where(counted, 0, np.nan).astype(np.float32)
        bands, quantiles = band_quantiles(ordered, LEVELS), score_quantiles(ordered, LEVELS)
        del ordered
        self._below += count_below(bands, zero)
        cells = {name: np.where(counted, part, 0) for name, part in cell_scores(quantiles, bands, zero).items()}
        missed, size = quantiles[..., len(LEVELS) // 2] * unit, np.abs(np.nan_to_num(truth))
        metrics = {
            "mae": (np.abs(missed), counted),
            "rmse": (np.square(missed), counted),
            "mase": (cells["absolute"] * scaled, scaled),
            "wape": (np.abs(missed), size),
            "bias": (missed, size),
            "crps": (cells["crps"] * unit, counted),
            "scaled_crps": (cells["crps"] * scaled, scaled),
            "coverage": (cells["inside"], counted),
            "width": (cells["width"] * unit, counted),
        }
        for name, parts in metrics.items():
            self.by_channel.add(name, *parts, (0, 1))
            self.by_lead.add(name, *parts, (0, 2))
            self._add_windows(name, *parts, items)
        for name, losses in self.losses.items():
            values = (scaled if name == "cells" else metrics[name][0]).sum(2, dtype=np.float64).ravel()
            losses += [np.bincount(way.ravel(), values, losses.shape[1]) for way in blocks]

        by_window, by_channel, by_lead = energy_scores(errors, scaled, [(1, 2), (1,), (2,)])
        weights = (unit / unit.max(2, keepdims=True))[:, 0].astype(np.float32)
        over_time = _covers_zero(np.einsum("swtc->swc", errors)) & counted.any(1), counted.any(1)
        over_channels = _covers_zero(np.einsum("swtc,wc->swt", errors, weights)) & counted.any(2), counted.any(2)
        self.by_channel.add("energy_score", by_channel, scaled.any(1), 0)
        self.by_channel.add("coverage_time_sum", *over_time, 0)
        self.by_lead.add("energy_score", by_lead, scaled.any(2), 0)
        self.by_lead.add("coverage_channel_sum", *over_channels, 0)
        self._add_windows("energy_score", by_window, scaled.any((1, 2)), items)
        self._add_windows("coverage_time_sum", *over_time, items)
        self._add_windows("coverage_channel_sum", *over_channels, items)

    def _add_windows(self, name: str, values: np.ndarray, weights: np.ndarray, items: np.ndarray) -> None:
        self.overall.add(name, values, weights)
        self.by_item.add(name, values, weights, tuple(range(1, values.ndim)), items)

    def reliability(self) -> np.ndarray:
        """For each of LEVELS, the share of true values below that quantile."""
        return self._below / self.overall.scores()["cells"]


def _errors(paths: np.ndarray, truth: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """[sample, window, time, channel], zero in gaps. Neither an offset nor a unit is left, so float32 is enough."""
    errors = np.empty((paths.shape[1], *truth.shape), np.float32)
    step = max(1, 1_000_000 // truth.size)
    for first in range(0, len(errors), step):
        part = (paths[:, first : first + step].swapaxes(0, 1) - truth) / unit
        errors[first : first + step] = part.clip(-_LARGEST, _LARGEST, out=part)
    errors[:, np.isnan(truth)] = 0
    return errors


def _covers_zero(totals: np.ndarray) -> np.ndarray:
    """Whether the band of these sums of errors, [sample, ...], covers the true sum."""
    band = band_quantiles(sorted_last(totals, 0), BAND)
    return (band[..., 0] <= 0) & (band[..., 1] >= 0)
