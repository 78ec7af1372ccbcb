"""The plain ways from quantiles to paths, which ssol's own have to beat. Paths are [sample, row, target]."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

SAMPLES = 200


def autoregressive(history: np.ndarray, horizon: int, samples: int, rng: np.random.Generator) -> np.ndarray:
    """Normal scores whose coefficient is the history's autocorrelation at lag one, in antithetic pairs."""
    seen = ~np.isnan(history)
    centred = np.nan_to_num(history - np.nansum(history, 0) / seen.sum(0).clip(1))
    kept = (centred[1:] * centred[:-1]).sum(0) / np.square(centred).sum(0).clip(1e-300)
    scores = rng.normal(size=(horizon, (samples + 1) // 2, history.shape[1]))
    for row in range(1, horizon):
        scores[row] = kept * scores[row - 1] + np.sqrt(1 - kept**2) * scores[row]
    return np.concatenate((scores, -scores), 1)[:, :samples].swapaxes(0, 1)


def past_stretches(history: np.ndarray, horizon: int, samples: int, season: int) -> np.ndarray:
    """The newest that began whole seasons before the origin, for a Schaake shuffle. Too few of them are repeated."""
    filled = pd.DataFrame(history).ffill().bfill().fillna(0).to_numpy()
    backs = np.arange(-(-horizon // season) * season, len(history) + 1, season)[:samples]
    if not len(backs):
        return np.zeros((samples, horizon, history.shape[1]))
    return filled[len(history) - np.resize(backs, samples)[:, None] + np.arange(horizon)]


def reordered(paths: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Each cell keeps its values, and takes the template's ranks. Ties fall the same way in every cell."""
    result = np.empty_like(paths)
    np.put_along_axis(result, np.argsort(template, 0, kind="stable"), np.sort(paths, 0), 0)
    return result


def through_quantiles(
    scores: np.ndarray, quantiles: np.ndarray, levels: list[float], history: np.ndarray
) -> np.ndarray:
    """Values by quantiles [row, target, level], straight in the normal score between them and beyond.

    What has never been negative stays so, as in ssol's paths.
    """
    knots, quantiles = ndtri(levels), np.sort(quantiles, -1)[None]
    left = np.searchsorted(knots[1:-1], scores)
    low, high = (np.take_along_axis(quantiles, at[..., None], -1)[..., 0] for at in (left, left + 1))
    values = low + (high - low) * (scores - knots[left]) / np.diff(knots)[left]
    return np.maximum(values, np.where((history < 0).any(0), -np.inf, 0))
