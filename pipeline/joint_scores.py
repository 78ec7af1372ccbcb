"""Scores of how the cells of a path go together, which no score of single cells can see."""

from typing import Any

import numpy as np

from ssol.scoring import band_quantiles, energy_scores, sorted_last

_BAND = (0.05, 0.95)


def variogram_score(paths: np.ndarray, truth: np.ndarray) -> float:
    """Scheuerer and Hamill's, of order ½, for paths [sample, time, channel].

    The pairs are each channel's rows 1, 2, 4, … apart, and neighbouring channels in one row. Each kind counts alike.
    """
    lags = 2 ** np.arange((len(truth) - 1).bit_length())
    pairs: list[tuple[Any, Any]] = [(np.s_[..., lag:, :], np.s_[..., :-lag, :]) for lag in lags]
    pairs += [(np.s_[..., 1:], np.s_[..., :-1])] * (truth.shape[1] > 1)
    gaps = ([np.sqrt(np.abs(cells[one] - cells[other])) for cells in (paths, truth)] for one, other in pairs)
    return float(np.mean([np.square(drawn.mean(0) - real).mean() for drawn, real in gaps]))


def crps_of_draws(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each cell, of draws [sample, ...]."""
    ordered = sorted_last(draws, 0)
    weights = (2 * np.arange(len(draws)) + 1 - len(draws)) / len(draws) ** 2
    return np.abs(draws - truth).mean(0) - ordered @ weights


def is_covered(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    band = band_quantiles(sorted_last(draws, 0), _BAND)
    return (band[..., 0] <= truth) & (truth <= band[..., 1])


def joint_scores(paths: np.ndarray, truth: np.ndarray, day: int) -> dict[str, float]:
    """Of one window without gaps. Sums and peaks are those of its last whole runs of `day` rows; a sum is per row."""

    def by_day(cells: np.ndarray) -> np.ndarray:
        return cells[..., len(truth) % day :, :].reshape(*cells.shape[:-2], -1, day, cells.shape[-1])

    sums, peaks = ([reduce(by_day(cells), -2) for cells in (paths, truth)] for reduce in (np.mean, np.max))
    scores: dict[str, Any] = {
        "variogram": variogram_score(paths, truth),
        "energy": energy_scores(paths - truth, np.ones(truth.shape, bool), [(0, 1)])[0],
        "crps_sums": crps_of_draws(*sums),
        "crps_ramps": crps_of_draws(np.diff(paths, axis=-2), np.diff(truth, axis=-2)),
        "crps_peaks": crps_of_draws(*peaks),
        "covers_cells": is_covered(paths, truth),
        "covers_sums": is_covered(*sums),
        "covers_peaks": is_covered(*peaks),
    }
    return {name: float(np.mean(own)) for name, own in scores.items()}
