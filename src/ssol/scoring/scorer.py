"""Metrics that are added up batch by batch, so that memory does not grow with the number of windows."""

from collections import defaultdict
from collections.abc import Sequence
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


def ratio(numerator: Any, denominator: Any) -> Any:
    """NaN where nothing was counted."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(np.asarray(denominator) > 0, np.divide(numerator, denominator), np.nan)


class Scorer:
    """Scores paths against the truth, cell by cell, wherever that is not NaN. The point forecast is the median."""

    def __init__(self) -> None:
        self.windows = 0
        self._cells: dict[str, Any] = defaultdict(float)

    def update(self, paths: np.ndarray, truth: np.ndarray) -> None:
        """Add paths [window, sample, time, channel] and their truth [window, time, channel]."""
        ordered = sorted_last(paths, 1)
        self.update_quantiles(score_quantiles(ordered, LEVELS), truth, band_quantiles(ordered, LEVELS))

    def update_quantiles(self, quantiles: np.ndarray, truth: np.ndarray, bands: np.ndarray | None = None) -> None:
        """Add a forecaster's quantiles at LEVELS, [window, time, channel, level]."""
        cells = cell_scores(quantiles, quantiles if bands is None else bands, truth)
        for name, values in cells.items():
            self._cells[name] += np.where(cells["count"], values, 0).sum(0, dtype=np.float64)
        self.windows += len(truth)

    def _over(self, axis: int | None) -> dict[str, np.ndarray]:
        total = {name: np.sum(values, axis=axis) for name, values in self._cells.items()}
        mean = {name: ratio(values, total["count"]) for name, values in total.items()}
        return {
            "mse": mean["squared"],
            "mae": mean["absolute"],
            "rmse": np.sqrt(mean["squared"]),
            "crps": mean["crps"],
            "ncrps": ratio(total["crps"], total["magnitude"]),
            "coverage": mean["inside"],
            "width": mean["width"],
            "cells": total["count"],
        }

    def scores(self) -> dict[str, float]:
        """Every metric that what was added defines."""
        found = self._over(None) if self.windows else {}
        return {name: float(value) for name, value in found.items() if np.isfinite(value)}


def energy_scores(errors: np.ndarray, counted: np.ndarray, over: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """E‖X − y‖ − ½ E‖X − X′‖ for the errors X − y, [sample, ...], once for each set of axes that spans a vector.

    It judges a path as a whole, where CRPS judges one cell at a time.
    The axes in `over` are those of `counted`, which says which cells take part. The norm is the root of the mean
    square, so the score of one cell is its CRPS, and gaps do not lower it. A vector with no cell scores zero.
    """
    errors = errors if counted.all() else np.where(counted, errors, 0)
    # Each path is paired with one other, which is unbiased at a cost linear in the paths. Its neighbour would not do:
    # that may be its antithetic twin.
    apart = errors - np.roll(errors, 2 if len(errors) > 3 else 1, axis=0)
    to_truth, to_other = np.square(errors), np.square(apart, out=apart)

    def mean_norm(squares: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        kept = [axis for axis in range(squares.ndim) if axis - 1 not in axes]
        totals = np.einsum(squares, range(squares.ndim), kept)
        return np.sqrt(totals / np.maximum(counted.sum(axes), 1)).mean(0)

    return [mean_norm(to_truth, axes) - mean_norm(to_other, axes) / 2 for axes in over]
