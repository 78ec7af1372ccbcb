"""Scores of what planners ask of paths: the sum over the horizon, the peak, and the total over items."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from benchmarks.suite.orders import SAMPLES, autoregressive, past_stretches, reordered, through_quantiles
from benchmarks.suite.windows import Exam, Series, Sitting
from pipeline.joint_scores import crps_of_draws, is_covered

FIGURES = ("sum", "peak", "total")
LEAST_ITEMS = 5


def _naive_error(changes: np.ndarray) -> np.ndarray:
    """MASE's scale, from the changes [row, target] over a season; NaN where there is none."""
    sizes = np.nansum(np.abs(changes), 0)
    return np.where(sizes > 0, sizes, np.nan) / (~np.isnan(changes)).sum(0).clip(1)


def _together(window: Sequence[Series]) -> np.ndarray:
    """The places of the largest group of items that end at one time."""
    ends = pd.Series([one.stamps[-1] for one in window])
    return np.flatnonzero(ends == ends.mode()[0])


def _of_window(
    paths: np.ndarray, truth: np.ndarray, window: Sequence[Series], season: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Each figure's draws, truth and scale, from paths [sample, item, row, target]. Cells with no truth are out."""
    seen, changes = ~np.isnan(truth), [one.targets[season:] - one.targets[:-season] for one in window]
    scale = np.where(seen.any(1), np.stack([*map(_naive_error, changes)]), np.nan)
    yield "sum", *(np.where(seen, one, 0).sum(-2) for one in (paths, truth)), scale * seen.sum(1)
    yield "peak", *(np.where(seen, one, -np.inf).max(-2) for one in (paths, truth)), scale
    if len(items := _together(window)) >= LEAST_ITEMS:
        of_total = np.zeros_like(max((changes[item] for item in items), key=len))
        for item in items:
            of_total[len(of_total) - len(changes[item]) :] += np.nan_to_num(changes[item])
        drawn, real = (np.where(seen, one, 0)[..., items, :, :].sum(-3) for one in (paths, truth))
        # Any band holds the zero of a night or of a closed day.
        yield "total", drawn, real, np.where(real != 0, _naive_error(of_total), np.nan)


def figures_of(paths: Iterator[np.ndarray], truths: Sequence[np.ndarray], exam: Exam) -> dict[str, float]:
    """The mean scaled CRPS of each figure, and the share in its 90% band, from each window's [item, sample, ...]."""
    cells: dict[str, list[np.ndarray]] = {}
    for drawn, truth, window in zip(paths, truths, exam.windows, strict=True):
        for name, draws, real, scale in _of_window(drawn.swapaxes(0, 1), truth, window, exam.season):
            counted = ~np.isnan(scale)
            draws, real = draws[:, counted].astype(np.float64), real[counted]
            cells.setdefault(name, []).append(crps_of_draws(draws, real) / scale[counted])
            cells.setdefault(f"{name}_coverage", []).append(is_covered(draws, real))
    return {name: float(np.concatenate(parts).mean()) for name, parts in cells.items() if any(map(len, parts))}


def planning_scores(sitting: Sitting, truths: Sequence[np.ndarray], exam: Exam, baselines: bool) -> dict[str, dict]:
    """By the order of the paths. Quantiles get the copula's; paths keep their own, and take both `baselines`."""
    rng, horizon = np.random.default_rng(0), exam.horizon

    def from_quantiles(quantiles: np.ndarray, history: np.ndarray) -> np.ndarray:
        return through_quantiles(autoregressive(history, horizon, SAMPLES, rng), quantiles, sitting.levels, history)

    orders = {"own": lambda paths, history: paths} if sitting.paths else {"copula": from_quantiles}
    if sitting.paths and baselines:
        orders["copula"] = lambda paths, history: reordered(paths, autoregressive(history, horizon, len(paths), rng))
        orders["shuffle"] = lambda paths, history: reordered(
            paths, past_stretches(history, horizon, len(paths), exam.season)
        )
    found = {}
    for name, order in orders.items():
        windows = zip(sitting.paths or sitting.quantiles, exam.windows, strict=True)
        paths = (np.stack([order(own, one.targets) for own, one in zip(*pair, strict=True)]) for pair in windows)
        found[name] = figures_of(paths, truths, exam)
    return found
