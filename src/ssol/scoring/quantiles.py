"""Quantiles of samples, by the two rules that scores and bands need."""

from collections.abc import Sequence

import numpy as np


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
