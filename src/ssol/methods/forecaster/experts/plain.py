"""The forecasts that take no cycle on trust: the last values, and what followed the stretches most like them."""

import numpy as np

from ssol.compiled import compiled
from ssol.methods.forecaster.experts.arrays import ZERO, picked

_ANALOGUES = 4
_SEARCHED_ROWS, _RANKED_ROWS = 768, 384
_SHARES = np.array([0.5, 0.1, 0.9])


@compiled
def _analogues(
    values: np.ndarray, length: np.ndarray, span: int, period: int, handicaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[series, analogue]: the lags at which the last `span` rows fit best, levels aside; the root mean squared misfit
    at each, and then at the period; and the rise of the level since.

    Each lag fits better than its neighbours. The nearer of two equals wins; 1 stands for none.
    """
    every, rows = values.shape
    last, lags = rows - span, np.ones((every, _ANALOGUES), np.int64)
    fits, rises = np.empty((every, _ANALOGUES + 1), np.float32), np.empty((every, _ANALOGUES), np.float32)
    work = np.empty((5, rows))
    centred, sums, misfits, costs, best = work[0], work[1], work[2], work[3], work[4]
    for series in range(every):
        level = 0.0
        for row in range(last, rows):
            level += values[series, row]
        for row in range(rows):
            centred[row] = values[series, row] - level / span
        total = square = 0.0
        for row in range(span - 1):
            total, square = total + centred[row], square + centred[row] ** 2
        for start in range(last + 1):
            total, square = total + centred[start + span - 1], square + centred[start + span - 1] ** 2
            sums[start], misfits[start] = total, square - total * total * (1 / span)
            total, square = total - centred[start], square - centred[start] ** 2
        for row in range(span):
            earlier, factor = centred[row:], 2 * centred[last + row]
            for start in range(last):
                misfits[start] -= factor * earlier[start]
        for start in range(last):
            misfits[start] = max((misfits[start] + misfits[last]) * (1 / span), 0.0)
            costs[start] = (misfits[start] + 1e-5) * handicaps[start]
        for rank in range(_ANALOGUES):
            best[rank] = np.inf
        for lag in range(2, min(last, length[series, 0] - span + 1)):
            cost, rank = costs[last - lag], _ANALOGUES - 1
            if cost < best[rank] and cost < costs[last - lag + 1] and cost <= costs[last - lag - 1]:
                while rank and cost < best[rank - 1]:
                    best[rank], lags[series, rank] = best[rank - 1], lags[series, rank - 1]
                    rank -= 1
                best[rank], lags[series, rank] = cost, lag
        for rank in range(_ANALOGUES):
            start = last - lags[series, rank]
            fits[series, rank], rises[series, rank] = np.sqrt(misfits[start]), (sums[last] - sums[start]) / span
        fits[series, _ANALOGUES] = np.sqrt(misfits[max(last - period, 0)])
    return lags, fits, rises


@compiled
def _followed(values: np.ndarray, lags: np.ndarray, rises: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """[5, series, lead]: what followed the best analogue, from the level and from the last value; the same for the
    mean of all; and their disagreement."""
    found, by_level = np.zeros((5, len(values), ahead.shape[1]), np.float32), np.empty(_ANALOGUES, np.float32)
    for series in range(len(values)):
        for lead in range(ahead.shape[1]):
            mean = from_last = apart = ZERO
            for rank in range(_ANALOGUES - 1, -1, -1):
                lag = lags[series, rank]
                followed = values[series, (ahead[series % len(ahead), lead] - 1) % lag - lag]
                by_level[rank], by_last = (
                    followed + rises[series, rank],
                    followed + (values[series, -1] - values[series, -1 - lag]),
                )
                mean, from_last = mean + by_level[rank], from_last + by_last
            mean /= np.float32(_ANALOGUES)
            for rank in range(_ANALOGUES):
                apart += abs(by_level[rank] - mean)
            for place, value in enumerate(
                (by_level[0], by_last, mean, np.float32(from_last / _ANALOGUES), np.float32(apart / _ANALOGUES))
            ):
                found[place, series, lead] = value
    return found


class Plain:
    """`forecasts` are [series, lead or 1]. Of the features, `offsets` are in the series' units and `ratios` in none."""

    def __init__(self, values: np.ndarray, length: np.ndarray, period: int, ahead: np.ndarray) -> None:
        """`values` end with a value and repeat the last in gaps. `length` is [series, 1], and `ahead` counts from 1."""
        span = min(max(2 * period, 8), 48)
        values = np.ascontiguousarray(values[:, -max(_SEARCHED_ROWS, 4 * period) :])
        rows, last = values.shape[1], values[:, -1:]
        lags, fits, rises = _analogues(values, length, span, period, np.arange(rows - span, 0, -1) ** 0.15)
        followed = _followed(values, lags, rises, ahead)
        ranked = min(rows, _RANKED_ROWS)
        ordered = np.sort(np.where(np.arange(ranked, 0, -1) <= length, values[:, -ranked:], np.inf))
        points = picked(ordered, ((np.minimum(length, ranked) - 1) * _SHARES).round().astype(int))
        usual = fits[:, -1:] * (length >= period + span)
        self.forecasts = {
            "last value": last,
            "median of five": np.sort(values[:, -5:])[:, 2:3],
            "mean of a cycle": values[:, -min(period, 96) :].mean(1, keepdims=True),
            "median": points[:, :1],
            "best analogue, from the level": followed[0],
            "best analogue, from the last value": followed[1],
            "analogues, from the level": followed[2],
            "analogues, from the last value": followed[3],
        }
        self.disagreement, self.misfit = followed[4], fits[:, :1]
        earlier = values[:, [-2, -3, -5]] - last
        offsets = (points - last, earlier, fits[:, :_ANALOGUES:3], usual, values[:, -span:].std(1, keepdims=True))
        ratios = (np.log(lags[:, :2]) / 2, lags[:, :2] % period == 0, np.log((fits[:, :1] + 3e-3) / (usual + 3e-3)))
        self.offsets, self.ratios = np.hstack(offsets), np.hstack(ratios, dtype=np.float32)
