"""One forecaster's metrics overall, by channel, by lead time, by item and by period, added up batch by batch."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from ssol.scoring.energy import energy_scores
from ssol.scoring.quantiles import band_quantiles, score_quantiles, sorted_last
from ssol.scoring.scorer import BAND, LEVELS, cell_scores, count_below

# Past this many usual changes, an error's square would overflow float32.
_LARGEST = 1e15


class Means:
    """Running means of several metrics, each a total and a count of the same shape."""

    def __init__(self) -> None:
        self._totals: dict[str, Any] = defaultdict(float)
        self._counts: dict[str, Any] = defaultdict(int)

    def add(self, name: str, values: np.ndarray, counted: np.ndarray, over: tuple[int, ...] | None = None) -> None:
        self._totals[name] += np.where(counted, values, 0).sum(over, dtype=np.float64)
        self._counts[name] += counted.sum(over)

    def scores(self) -> dict[str, np.ndarray]:
        """NaN where nothing was counted."""
        with np.errstate(invalid="ignore"):
            means = {name: total / self._counts[name] for name, total in self._totals.items()}
        means["rmse"] = np.sqrt(means["rmse"])
        return means | {"cells": self._counts["mae"]}


class Breakdown:
    """Its size is set by the channels, the horizon, the items and the `periods`, whatever the number of windows."""

    def __init__(self, periods: int) -> None:
        self.overall, self.by_channel, self.by_lead = Means(), Means(), Means()
        self.by_item: dict[Hashable, Means] = defaultdict(Means)
        self.period_loss, self.period_cells = np.zeros(periods), np.zeros(periods)
        """The total of scaled CRPS in each period, and its number of cells."""
        self._below = np.zeros(len(LEVELS))

    def update(self, paths: np.ndarray, truth: np.ndarray, scale: np.ndarray, item: Hashable, periods: Any) -> None:
        """Add paths [window, sample, time, channel] of one item, their truth (NaN is left out) and each one's period.

        `scale` [channel] divides the metrics that have no unit. They leave out a channel whose scale is zero.
        """
        counted = ~np.isnan(truth)
        scaled, unit = counted & (scale > 0), np.where(scale > 0, scale, 1.0)
        errors = _errors(paths, truth, unit)
        ordered, zero = sorted_last(errors, 0), np.where(counted, 0, np.nan).astype(np.float32)
        bands = band_quantiles(ordered, LEVELS)
        cells = cell_scores(score_quantiles(ordered, LEVELS), bands, zero)
        del ordered
        self._below += count_below(bands, zero)
        whole = (self.overall, self.by_item[item])
        for name, (values, mask) in {
            "mae": (cells["absolute"] * unit, counted),
            "rmse": (np.square(cells["absolute"] * unit), counted),
            "mase": (cells["absolute"], scaled),
            "crps": (cells["crps"] * unit, counted),
            "scaled_crps": (cells["crps"], scaled),
            "coverage": (cells["inside"], counted),
            "width": (cells["width"] * unit, counted),
        }.items():
            self.by_channel.add(name, values, mask, (0, 1))
            self.by_lead.add(name, values, mask, (0, 2))
            for means in whole:
                means.add(name, values, mask)
        np.add.at(self.period_loss, periods, np.where(scaled, cells["crps"], 0).sum((1, 2), dtype=np.float64))
        np.add.at(self.period_cells, periods, scaled.sum((1, 2)))

        by_window, by_channel, by_lead = energy_scores(errors, scaled, [(1, 2), (1,), (2,)])
        over_time = _holds_zero(np.einsum("swtc->swc", errors)), counted.any(1)
        over_channels = _holds_zero(errors @ (unit / unit.max()).astype(np.float32)), counted.any(2)
        self.by_channel.add("energy_score", by_channel, scaled.any(1), (0,))
        self.by_channel.add("coverage_time_sum", *over_time, (0,))
        self.by_lead.add("energy_score", by_lead, scaled.any(2), (0,))
        self.by_lead.add("coverage_channel_sum", *over_channels, (0,))
        for means in whole:
            means.add("energy_score", by_window, scaled.any((1, 2)))
            means.add("coverage_time_sum", *over_time)
            means.add("coverage_channel_sum", *over_channels)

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


def _holds_zero(totals: np.ndarray) -> np.ndarray:
    """Whether the band of these sums of errors, [sample, ...], holds the true sum."""
    band = band_quantiles(sorted_last(totals, 0), BAND)
    return (band[..., 0] <= 0) & (band[..., 1] >= 0)
