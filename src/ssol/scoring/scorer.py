"""Metrics that are added up batch by batch, so that memory does not grow with the number of windows."""

from collections import defaultdict
from typing import Any

import numpy as np

from ssol.scoring.quantiles import band_quantiles, score_quantiles, sorted_last

LEVELS = np.arange(1, 20) / 20
"""The quantile levels of CRPS, and of the reliability diagram."""
BAND = (0.05, 0.95)


def crps(quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The mean over LEVELS of twice the pinball loss, for quantiles [..., level]."""
    error = truth[..., None] - quantiles
    weights = np.full(len(LEVELS), 2 / len(LEVELS), dtype=error.dtype)
    return error @ (weights * LEVELS).astype(error.dtype) - np.minimum(error, 0) @ weights


def cell_scores(quantiles: np.ndarray, bands: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """What each cell adds to the metrics, from its quantiles at LEVELS. Only cells with a `count` mean anything."""
    counted = ~np.isnan(truth)
    if not np.isfinite(quantiles[counted] if not counted.all() else quantiles).all():
        raise ValueError("The forecast holds values that are not finite, so it cannot be scored.")
    error = quantiles[..., len(LEVELS) // 2] - truth
    inside = (bands[..., 0] <= truth) & (truth <= bands[..., -1])
    return {
        "count": counted,
        "absolute": np.abs(error),
        "squared": np.square(error),
        "crps": crps(quantiles, truth),
        "magnitude": np.abs(truth),
        "inside": inside,
        "width": bands[..., -1] - bands[..., 0],
    }


def count_below(bands: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each of LEVELS, how many true values lie below that quantile."""
    # A value that equals several quantiles is spread evenly over their levels. Otherwise a forecast of exactly zero
    # at night would look miscalibrated.
    places, counted = len(LEVELS) + 1, ~np.isnan(truth)
    under, up_to = (
        np.einsum("...l->...", side.view(np.uint8))[counted].astype(int)
        for side in (bands < truth[..., None], bands <= truth[..., None])
    )
    cells = np.bincount(under * places + up_to, minlength=places**2)
    under, up_to = np.divmod(np.arange(places**2)[:, None], places)
    return cells @ ((np.arange(1, places) - under) / np.maximum(up_to + 1 - under, 1)).clip(0, 1)


def _ratio(numerator: Any, denominator: Any) -> Any:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(np.asarray(denominator) > 0, np.divide(numerator, denominator), np.nan)


class Scorer:
    """Scores paths against the truth, wherever that is not NaN. The point forecast is the median.

    `sum_steps` is the length of the stretches whose totals are checked. `bounds` (lower and upper, by channel) add the
    coverage of the cells that lie on neither, since those on one are easy.
    """

    def __init__(self, sum_steps: int = 24, bounds: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        self.sum_steps, self.bounds, self.windows = sum_steps, bounds, 0
        self._cells: dict[str, Any] = defaultdict(float)
        self._totals: dict[str, Any] = defaultdict(float)

    def update(self, paths: np.ndarray, truth: np.ndarray) -> None:
        """Add paths [window, sample, time, channel] and their truth [window, time, channel]."""
        ordered = sorted_last(paths, 1)
        self.update_quantiles(score_quantiles(ordered, LEVELS), truth, band_quantiles(ordered, LEVELS))
        counted = ~np.isnan(truth)
        if not counted.all():
            paths, truth = np.where(counted[:, None], paths, 0), np.where(counted, truth, 0)
        self._totals["path_squared"] += np.square(paths[:, 0] - truth).sum(dtype=np.float64)
        self._totals["path_absolute"] += np.abs(paths[:, 0] - truth).sum(dtype=np.float64)
        across = np.ones(paths.shape[-1], dtype=paths.dtype)
        self._add_sums("channel_sum", paths @ across, truth.sum(-1), counted.any(-1))
        steps = min(self.sum_steps, truth.shape[1])

        def by_stretch(cells: np.ndarray) -> np.ndarray:
            whole = cells[..., : cells.shape[-2] // steps * steps, :]
            return np.einsum("...tc->...c", whole.reshape(*cells.shape[:-2], -1, steps, cells.shape[-1]))

        self._add_sums("time_sum", by_stretch(paths), by_stretch(truth), by_stretch(counted.astype(int)) > 0)

    def update_quantiles(self, quantiles: np.ndarray, truth: np.ndarray, bands: np.ndarray | None = None) -> None:
        """Add a forecaster's quantiles at LEVELS, [window, time, channel, level]. Without paths, sums go unscored."""
        bands = quantiles if bands is None else bands
        cells = cell_scores(quantiles, bands, truth)
        counted, inside = cells["count"], cells["inside"]
        for name, values in cells.items():
            self._cells[name] += np.where(counted, values, 0).sum(0, dtype=np.float64)
        self._totals["below"] += count_below(bands, truth)
        if self.bounds is not None:
            off_bound = (truth > self.bounds[0]) & (truth < self.bounds[1])
            self._totals["off_bound"] += off_bound.sum()
            self._totals["off_bound_inside"] += (inside & off_bound).sum()
        self.windows += len(truth)

    def _add_sums(self, name: str, paths: np.ndarray, truth: np.ndarray, counted: np.ndarray) -> None:
        ordered, truth = sorted_last(paths, 1)[counted], truth[counted]
        low, high = band_quantiles(ordered, BAND).T
        # The two sums round differently, which must not put a total on the band's edge outside it.
        slack = 16 * np.finfo(paths.dtype).eps * np.abs(truth)
        self._totals[f"{name}_count"] += len(truth)
        self._totals[f"{name}_inside"] += ((low - slack <= truth) & (truth <= high + slack)).sum()
        self._totals[f"{name}_crps"] += crps(score_quantiles(ordered, LEVELS), truth).sum(dtype=np.float64)
        self._totals[f"{name}_magnitude"] += np.abs(truth).sum(dtype=np.float64)

    def _over(self, axis: int | None) -> dict[str, np.ndarray]:
        total = {name: np.sum(values, axis=axis) for name, values in self._cells.items()}
        mean = {name: _ratio(values, total["count"]) for name, values in total.items()}
        return {
            "mse": mean["squared"],
            "mae": mean["absolute"],
            "rmse": np.sqrt(mean["squared"]),
            "crps": mean["crps"],
            "ncrps": _ratio(total["crps"], total["magnitude"]),
            "coverage": mean["inside"],
            "width": mean["width"],
            "cells": total["count"],
        }

    def by_channel(self) -> dict[str, np.ndarray]:
        return self._over(0)

    def by_lead(self) -> dict[str, np.ndarray]:
        return self._over(1)

    def reliability(self) -> np.ndarray:
        """For each of LEVELS, the share of true values below that quantile."""
        return _ratio(self._totals["below"], np.sum(self._cells["count"]))

    def scores(self) -> dict[str, float]:
        """Every metric that what was added defines."""
        if not self.windows:
            return {}
        totals, scores = self._totals, self._over(None)
        scores |= {
            "ncrps_sum": _ratio(totals["channel_sum_crps"], totals["channel_sum_magnitude"]),
            "coverage_channel_sum": _ratio(totals["channel_sum_inside"], totals["channel_sum_count"]),
            "coverage_time_sum": _ratio(totals["time_sum_inside"], totals["time_sum_count"]),
            "coverage_off_bound": _ratio(totals["off_bound_inside"], totals["off_bound"]),
        }
        if totals["channel_sum_count"]:
            scores["one_path_mse"] = _ratio(totals["path_squared"], scores["cells"])
            scores["one_path_mae"] = _ratio(totals["path_absolute"], scores["cells"])
        return {name: float(value) for name, value in scores.items() if np.isfinite(value)}
