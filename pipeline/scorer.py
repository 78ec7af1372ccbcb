"""The scores that published tables have beside those of single cells: of sums, of one path, and by lead time."""

from collections import defaultdict
from typing import Any

import numpy as np

from ssol.scoring import (
    BAND,
    LEVELS,
    Scorer,
    band_quantiles,
    count_below,
    crps,
    ratio,
    score_quantiles,
    sorted_last,
)


class ProtocolScorer(Scorer):
    """`sum_steps` is the length of the stretches whose totals are checked.

    `bounds` (lower and upper, by channel) add the coverage of the cells on neither, since those on one are easy.
    """

    def __init__(self, sum_steps: int = 24, bounds: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        super().__init__()
        self.sum_steps, self.bounds = sum_steps, bounds
        self._totals: dict[str, Any] = defaultdict(float)

    def update(self, paths: np.ndarray, truth: np.ndarray) -> None:
        super().update(paths, truth)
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
        """Without paths, sums go unscored."""
        super().update_quantiles(quantiles, truth, bands)
        bands = quantiles if bands is None else bands
        inside = (bands[..., 0] <= truth) & (truth <= bands[..., -1])
        self._totals["below"] += count_below(bands, truth)
        if self.bounds is not None:
            off_bound = (truth > self.bounds[0]) & (truth < self.bounds[1])
            self._totals["off_bound"] += off_bound.sum()
            self._totals["off_bound_inside"] += (inside & off_bound).sum()

    def _add_sums(self, name: str, paths: np.ndarray, truth: np.ndarray, counted: np.ndarray) -> None:
        ordered, truth = sorted_last(paths, 1)[counted], truth[counted]
        low, high = band_quantiles(ordered, BAND).T
        # The two sums round differently, which must not put a total on the band's edge outside it.
        slack = 16 * np.finfo(paths.dtype).eps * np.abs(truth)
        self._totals[f"{name}_count"] += len(truth)
        self._totals[f"{name}_inside"] += ((low - slack <= truth) & (truth <= high + slack)).sum()
        self._totals[f"{name}_crps"] += crps(score_quantiles(ordered, LEVELS), truth).sum(dtype=np.float64)
        self._totals[f"{name}_magnitude"] += np.abs(truth).sum(dtype=np.float64)

    def by_channel(self) -> dict[str, np.ndarray]:
        return self._over(0)

    def by_lead(self) -> dict[str, np.ndarray]:
        return self._over(1)

    def reliability(self) -> np.ndarray:
        """For each of LEVELS, the share of true values below that quantile."""
        return ratio(self._totals["below"], np.sum(self._cells["count"]))

    def scores(self) -> dict[str, float]:
        """Every metric that what was added defines."""
        if not self.windows:
            return {}
        totals, scores = self._totals, self._over(None)
        scores |= {
            "ncrps_sum": ratio(totals["channel_sum_crps"], totals["channel_sum_magnitude"]),
            "coverage_channel_sum": ratio(totals["channel_sum_inside"], totals["channel_sum_count"]),
            "coverage_time_sum": ratio(totals["time_sum_inside"], totals["time_sum_count"]),
            "coverage_off_bound": ratio(totals["off_bound_inside"], totals["off_bound"]),
        }
        if totals["channel_sum_count"]:
            scores["one_path_mse"] = ratio(totals["path_squared"], scores["cells"])
            scores["one_path_mae"] = ratio(totals["path_absolute"], scores["cells"])
        return {name: float(value) for name, value in scores.items() if np.isfinite(value)}
