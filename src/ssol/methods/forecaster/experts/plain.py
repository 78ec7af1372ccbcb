"""The forecasts that take no cycle on trust: the last values, and what followed the stretches most like them."""

from functools import lru_cache

import numpy as np

from ssol.compiled import compiled
from ssol.methods.forecaster.experts.arrays import ZERO, middle, put, squash

_ANALOGUES = 4
_SEARCHED_ROWS, _RANKED_ROWS = 768, 384
_FORECASTS = 8


@lru_cache(32)
def _handicaps(longest: int) -> np.ndarray:
    """For each lag from the longest down."""
    return np.arange(longest, 0, -1) ** 0.15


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
def _forecasts(
    values: np.ndarray,
    ordered: np.ndarray,
    length: np.ndarray,
    lags: np.ndarray,
    fits: np.ndarray,
    rises: np.ndarray,
    span: int,
    period: int,
    ahead: np.ndarray,
    centre: np.ndarray,
    unit: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """[series, lead] for each forecast, for the analogues' disagreement and for their misfit; and the features."""
    found, features = (
        np.empty((_FORECASTS + 2, len(values), ahead.shape[1]), np.float32),
        np.empty((len(values), 15), np.float32),
    )
    by_level = np.empty(_ANALOGUES, np.float32)
    for series in range(len(values)):
        its, out, level, over_unit = (
            values[series],
            features[series],
            centre[series, 0],
            np.float32(1 / unit[series, 0]),
        )
        last, top, rows = its[-1], min(length[series, 0], ordered.shape[1]) - 1, min(period, 96)
        median, low, high = (
            ordered[series, round(top * 0.5)],
            ordered[series, round(top * 0.1)],
            ordered[series, round(top * 0.9)],
        )
        of_five = middle(
            last, max(min(its[-2], its[-3]), min(its[-4], its[-5])), min(max(its[-2], its[-3]), max(its[-4], its[-5]))
        )
        of_cycle = total = square = 0.0
        for back in range(rows):
            of_cycle += its[-1 - back] / rows
        for back in range(span):
            total, square = total + (its[-1 - back] - last), square + np.float64(its[-1 - back] - last) ** 2
        deviation = np.float32(np.sqrt(max(square / span - (total / span) ** 2, 0.0)))
        best, usual = fits[series, 0], fits[series, -1] if length[series, 0] >= period + span else ZERO
        at = put(out, 0, median - last, low - last, high - last, its[-2] - last)
        at = put(out, at, its[-3] - last, its[-5] - last, best, fits[series, _ANALOGUES - 1])
        out[at], out[at + 1] = usual, deviation
        for place in range(10):
            out[place] = squash(out[place] * over_unit)
        for rank in range(2):
            out[10 + rank], out[12 + rank] = np.log(lags[series, rank]) / 2, lags[series, rank] % period == 0
        out[14] = np.log((best + 3e-3) / (usual + 3e-3))

        for lead in range(ahead.shape[1]):
            mean = from_last = by_last = apart = ZERO
            for rank in range(_ANALOGUES - 1, -1, -1):
                lag = lags[series, rank]
                followed = its[(ahead[series % len(ahead), lead] - 1) % lag - lag]
                by_level[rank], by_last = followed + rises[series, rank], followed + (last - its[-1 - lag])
                mean, from_last = mean + by_level[rank], from_last + by_last
            mean, from_last = mean / np.float32(_ANALOGUES), from_last / np.float32(_ANALOGUES)
            for rank in range(_ANALOGUES):
                apart += abs(by_level[rank] - mean)
            for place, value in enumerate(
                (last, of_five, np.float32(of_cycle), median, by_level[0], by_last, mean, from_last)
            ):
                found[place, series, lead] = (value - level) * over_unit
            found[-2, series, lead], found[-1, series, lead] = apart * over_unit / _ANALOGUES, best * over_unit
    return found, features


class Plain:
    """Measured from `centre` in `unit`s.

    `forecasts` [forecast, series, lead] are the last value, the median of five, the mean of a cycle and a long median;
    then what followed the best analogue, from the level and from the last value; and the same for the mean of four.
    """

    def __init__(
        self,
        values: np.ndarray,
        length: np.ndarray,
        period: int,
        ahead: np.ndarray,
        centre: np.ndarray,
        unit: np.ndarray,
    ) -> None:
        """`values` end with a value and repeat the last in gaps. `length` is [series, 1], and `ahead` counts from 1."""
        span = min(max(2 * period, 8), 48)
        values = np.ascontiguousarray(values[:, -max(_SEARCHED_ROWS, 4 * period) :])
        analogues = _analogues(values, length, span, period, _handicaps(values.shape[1] - span))
        ranked = min(values.shape[1], _RANKED_ROWS)
        ordered = np.where(np.arange(ranked, 0, -1) <= length, values[:, -ranked:], np.inf)
        ordered.sort()
        found, features = _forecasts(values, ordered, length, *analogues, span, period, ahead, centre, unit)
        self.forecasts, self.doubts = found[:_FORECASTS], found[_FORECASTS:]
        self.offsets, self.ratios = features[:, :10], features[:, 10:]
