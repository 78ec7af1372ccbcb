"""Forecasts that take no cycle on trust: plain levels, and what followed the past stretches most like the last."""

import numpy as np

from ssol.methods.forecaster.experts.arithmetic import picked, window_sums

_ANALOGUES = 4
_SEARCHED_ROWS, _RANKED_ROWS = 768, 384


def _misfits(values: np.ndarray, span: int) -> np.ndarray:
    """[series, lag − 1]: the mean squared difference, levels aside, of the last `span` rows from those a lag before."""
    values = values.astype(np.float64) - values[:, -span:].mean(1, keepdims=True, dtype=np.float64)
    rows = values.shape[1]
    size = 64 * -(-rows // 64)
    products = np.fft.irfft(np.fft.rfft(values, size) * np.fft.rfft(values[:, -span:], size).conj())
    squares = window_sums(values**2, span) - window_sums(values, span) ** 2 / span
    return ((squares + squares[:, -1:] - 2 * products[:, : rows - span + 1]) / span)[:, -2::-1].clip(0)


def _best_lags(misfits: np.ndarray, longest: np.ndarray) -> np.ndarray:
    """[series, analogue]: each fits better than its neighbours. The nearer of two equals wins; 1 stands for none."""
    lags = np.arange(1, misfits.shape[1] + 1)
    cost = (misfits + 1e-5) * lags**0.15
    dips = (cost[:, 1:-1] < cost[:, :-2]) & (cost[:, 1:-1] <= cost[:, 2:]) & (lags[1:-1] < longest)
    cost[:, 1:-1][~dips], cost[:, 0], cost[:, -1] = np.inf, 1e300, np.inf
    best, every = np.empty((len(cost), _ANALOGUES), np.int64), np.arange(len(cost))
    for rank in range(_ANALOGUES):
        best[:, rank] = cost.argmin(1)
        cost[every, best[:, rank]], cost[:, 0] = np.inf, 1e300
    return best + 1


class Plain:
    """`forecasts` are [series, lead or 1]. Of the features, `offsets` are in the series' units and `ratios` in none."""

    def __init__(self, values: np.ndarray, length: np.ndarray, period: int, ahead: np.ndarray) -> None:
        """`values` end with a value and repeat the last in gaps. `length` is [series, 1], and `ahead` counts from 1."""
        span = min(max(2 * period, 8), 48)
        values = np.ascontiguousarray(values[:, -max(_SEARCHED_ROWS, 4 * period) :])
        (series, rows), last = values.shape, values[:, -1:]
        misfits = _misfits(values, span)
        lags = _best_lags(misfits, length - span + 1)
        places = rows - lags[..., None] + (ahead[:, None] - 1) % lags[..., None]
        followed = picked(values, places.reshape(series, -1)).reshape(places.shape)
        means = window_sums(values - last, span) / np.float32(span)
        by_level = followed + (means[:, -1:] - picked(means, rows - span - lags))[..., None]
        by_last = followed + (last - picked(values, rows - 1 - lags))[..., None]

        ranked = min(rows, _RANKED_ROWS)
        ordered = np.sort(np.where(np.arange(ranked, 0, -1) <= length, values[:, -ranked:], np.inf))
        points = picked(ordered, ((np.minimum(length, ranked) - 1) * np.array([0.5, 0.1, 0.9])).round().astype(int))
        fits = np.sqrt(picked(misfits, lags - 1)).astype(np.float32)
        usual = np.sqrt(misfits[:, min(period, misfits.shape[1]) - 1, None]).astype(np.float32) * (
            length >= period + span
        )
        self.forecasts = {
            "last value": last,
            "median of five": np.sort(values[:, -5:])[:, 2:3],
            "mean of a cycle": values[:, -min(period, 96) :].mean(1, keepdims=True),
            "median": points[:, :1],
            "best analogue, from the level": by_level[:, 0],
            "best analogue, from the last value": by_last[:, 0],
            "analogues, from the level": by_level.mean(1),
            "analogues, from the last value": by_last.mean(1),
        }
        self.disagreement, self.misfit = np.abs(by_level - by_level.mean(1, keepdims=True)).mean(1), fits[:, :1]
        earlier = values[:, [-2, -3, -5]] - last
        offsets = (points - last, earlier, fits[:, ::3], usual, values[:, -span:].std(1, keepdims=True))
        ratios = (np.log(lags[:, :2]) / 2, lags[:, :2] % period == 0, np.log((fits[:, :1] + 3e-3) / (usual + 3e-3)))
        self.offsets, self.ratios = np.hstack(offsets), np.hstack(ratios, dtype=np.float32)
