"""Quantiles of samples, the baselines that a model has to beat, and the metrics.

Metrics are added up batch by batch, so that memory does not grow with the number of windows.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

LEVELS = np.arange(1, 20) / 20
"""The quantile levels of CRPS, and of the reliability diagram."""
BAND = (0.05, 0.95)
# Past this many usual changes, an error's square would overflow float32.
_LARGEST = 1e15
POINT_METRICS = ("mae", "rmse", "mase", "wape", "bias", "cells")
"""Those that need no more than the median."""
_MEMORY = 2000


def sorted_last(paths: np.ndarray, axis: int) -> np.ndarray:
    """The samples moved to the last axis and sorted, which is where numpy sorts fastest."""
    ordered = np.array(np.moveaxis(paths, axis, -1), order="C")
    ordered.sort()
    return ordered


def _at_positions(ordered: np.ndarray, positions: np.ndarray) -> np.ndarray:
    positions = positions.clip(0, ordered.shape[-1] - 1)
    left = np.floor(positions).astype(int)
    low, high = ordered.take(left, -1), ordered.take(np.minimum(left + 1, ordered.shape[-1] - 1), -1)
    return low + (positions - left).astype(ordered.dtype) * (high - low)


def score_quantiles(ordered: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """numpy's default rule, as published CRPS figures use: [..., level]."""
    return _at_positions(ordered, np.asarray(levels) * (ordered.shape[-1] - 1))


def band_quantiles(ordered: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
    """The position k/(n+1), at which a band covers its stated share for independent and for antithetic samples.

    By numpy's default rule a perfect sampler's 90% band would cover 88% with 100 paths, and 81% with 20.
    """
    return _at_positions(ordered, np.asarray(levels) * (ordered.shape[-1] + 1) - 1)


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
    sides = bands < truth[..., None], bands <= truth[..., None]
    under, up_to = (np.einsum("...l->...", side.view(np.uint8))[counted].astype(int) for side in sides)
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


def fill_forward(series: np.ndarray, period: int = 1) -> np.ndarray:
    """Fill gaps in [time, channel] from the past alone: the same phase if there is one, else the last value."""
    if not np.isnan(series).any():
        return series
    for step in dict.fromkeys((period, 1)):
        padded = np.pad(series, ((0, -len(series) % step), (0, 0)), constant_values=np.nan)
        cycles = padded.reshape(-1, step, series.shape[1])
        latest = np.maximum.accumulate(np.where(np.isnan(cycles), 0, np.arange(len(cycles))[:, None, None]))
        series = np.take_along_axis(cycles, latest, 0).reshape(padded.shape)[: len(series)]
    return series


def naive_paths(history: np.ndarray, horizon: int, period: int, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Repeat the last `period` rows of a filled history [time, channel]: paths [sample, time, channel].

    Each path adds, with either sign, the whole error that this forecast made from a random earlier origin. So the bands
    are as wide as its record warrants, and the median is the plain forecast. A channel with no value yet gives NaN.
    """
    rows = len(history)
    period = period if period < rows else 1
    repeated = np.arange(horizon) % period - period
    latest = max(period, rows - horizon)
    origins = rng.integers(max(period, latest - max(_MEMORY, 4 * horizon)), latest + 1, (samples + 1) // 2)[:, None]
    outcomes = np.minimum(origins + np.arange(horizon), rows - 1)
    errors = np.nan_to_num(history[outcomes] - history[origins + repeated])
    return history[repeated] + np.stack((errors, -errors), axis=1).reshape(-1, horizon, history.shape[1])[:samples]
