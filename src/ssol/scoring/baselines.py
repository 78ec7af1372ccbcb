"""What a model has to beat: the naive and seasonal naive forecasts with bands of their own, and straight lines."""

import numpy as np

_MEMORY = 2000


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
