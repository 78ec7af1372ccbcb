"""Levels, slopes and usual changes of a series at many memories, and the forecasts that take no cycle on trust."""

from functools import lru_cache

import numpy as np

from ssol.methods.forecaster.experts.parts import middle_of_three, picked, ratio, squash, window_sums

_FORGETTING = np.array([1.0, 0.7, 0.5, 0.3, 0.18, 0.1, 0.05, 0.02, 0.007, 0.0])
_LINE_MEMORIES = np.array([3, 8, 24, 80, 1000])
_TELLING_MEANS, _TELLING_LINES = np.isin(_FORGETTING, (1.0, 0.02, 0.0)), np.isin(_LINE_MEMORIES, (8, 24, 1000))
_CHANGE_MEMORIES = np.array([3, 10, 40, 200, 2000])
_BLOCK_EDGES = np.r_[0:13, 14, 16, 19, 23, 28, 34, 42, 54, 72, 96, 128, 192, 288, 448, 768, 1400]
_MEDIAN_SPANS = (3, 5, 9, 31, 101)
LEAST_ROWS = 104
_LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 17, 25, 37, 55, 83, 125, 190, 380])
# The ages at which changes over each lag are measured: all recent rows, and fewer and fewer old ones.
_AGES = np.r_[0:56, np.geomspace(57, 1500, 72).astype(int)]
_WANDER_SPANS, _WANDER_BLOCKS = (1, 2, 4, 8, 16, 32, 96), 160
_ANALOGUES = 4
_SEARCHED_ROWS, _RANKED_ROWS = 768, 384


@lru_cache(32)
def _weights(rows: int, short: int, long: int) -> tuple[np.ndarray, np.ndarray]:
    """[row, mean] for the values, and [row, memory] for their changes."""
    age = np.arange(rows - 1, -1, -1.0)[:, None]
    lines = np.exp(-age / _LINE_MEMORIES)
    cycles = age < np.array([short, 2 * short, 4 * short, 7 * short, long, 2 * long])
    blocks = (age >= _BLOCK_EDGES[:-1]) & (age < _BLOCK_EDGES[1:])
    means = np.hstack(((1 - _FORGETTING) ** age, cycles, blocks, lines, lines * age, lines * age**2))
    changes = np.exp(-age[1:] / _CHANGE_MEMORIES)
    return tuple(np.where(part < 1e-9, 0, part).astype(np.float32) for part in (means, changes))  # type: ignore[return-value]


def _usual_changes(rest: np.ndarray, seen: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """[3, series, lag]: over all rows, the same less the drift, and over recent rows."""
    rows = rest.shape[1]
    later = rows - 1 - _AGES[rows > _AGES]
    earlier = later - _LAGS[:, None]
    counted = seen.take(earlier.clip(0), 1) * seen.take(later, 1)[:, None] * (earlier >= 0)
    moves = (rest.take(later, 1)[:, None] - rest.take(earlier.clip(0), 1)) * counted
    weights = np.stack((np.ones(len(later)), np.exp((later - rows) / 16))).astype(np.float32).T
    weights[weights < 1e-9] = 0
    counts, sizes = counted @ weights, np.abs(moves) @ weights
    drift = ratio(moves @ weights[:, :1], counts[..., :1])
    steady = np.abs(moves - drift * counted) @ weights[:, 0]
    guess = 0.2 * unit * (_LAGS**0.35).astype(np.float32)
    totals = np.stack((sizes[..., 0], steady, sizes[..., 1])) + guess
    return totals / (np.stack((counts[..., 0], np.maximum(counts[..., 0] - 1, 0), counts[..., 1])) + 0.2)


@lru_cache(32)
def _blocks(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges [3, pair] of neighbouring blocks, counted back from the last row, and the span [pair, span] of each."""
    pairs = [
        (rows - span * (back + np.arange(2, -1, -1)), span)
        for span in _WANDER_SPANS
        for back in range(min(_WANDER_BLOCKS, rows // span - 1))
    ]
    edges, spans = map(np.array, zip(*pairs, strict=True))
    return edges.T, (spans[:, None] == _WANDER_SPANS).astype(np.float32)


def _wander(rest: np.ndarray, first: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """[series, span]: how far the means of neighbouring blocks differ, over what white noise would give, as a log.

    It tells noise from a level that moves a little, which the changes between single rows are too noisy to do.
    """
    edges, spans = _blocks(rest.shape[1])
    totals = np.zeros((len(rest), rest.shape[1] + 1), np.float32)
    rest.cumsum(1, out=totals[:, 1:])
    early, middle, late = (totals.take(edge, 1) for edge in edges)
    counted = (edges[0] >= first).astype(np.float32)
    sizes = (np.abs(early + late - 2 * middle) * counted) @ spans / np.sqrt(np.array(_WANDER_SPANS, np.float32))
    return np.log((sizes / unit + 1) / (counted @ spans + 1) + 0.02)


def _order_statistics(rest: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each span, and the 10, 25, 75 and 90% points of the last three spans."""
    masked = np.where(np.arange(_MEDIAN_SPANS[-1], 0, -1) <= rows, rest[:, -_MEDIAN_SPANS[-1] :], np.inf)
    ordered = np.concatenate([np.sort(masked[:, -span:]) for span in _MEDIAN_SPANS], 1)
    starts = np.cumsum((0, *_MEDIAN_SPANS[:-1]))[:, None]
    ranks = (np.minimum(rows, _MEDIAN_SPANS) - 1)[..., None] * np.array([0.499, 0.501, 0.1, 0.25, 0.75, 0.9])
    found = picked(ordered, (starts + ranks.round().astype(int)).reshape(len(rest), -1)).reshape(ranks.shape)
    return (found[..., 0] + found[..., 1]) / 2, found[:, 2:, 2:]


def record_misses(values: np.ndarray, seen: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """[series, lead]: the worst miss of the last value so far ahead, or that of the mean where it did better."""
    lags = 4 ** np.arange(np.ceil(np.log2(ahead.max()) / 2) + 1).astype(int)
    moves = [np.abs(values - values.take((np.arange(values.shape[1]) - lag).clip(0), 1)).max(1) for lag in lags]
    strays = np.abs(values - np.average(values, 1, seen, keepdims=True)).max(1, keepdims=True)
    return np.minimum(picked(np.maximum.accumulate(moves).T, np.searchsorted(lags, ahead)), strays)


class Rest:
    """All but `centre` and `unit`, which are [series, 1], is measured from the one in the other."""

    def __init__(
        self,
        rest: np.ndarray,
        seen: np.ndarray,
        first: np.ndarray,
        moving: np.ndarray,
        least_unit: np.ndarray,
        spans: tuple[int, int],
        leads: np.ndarray,
    ) -> None:
        """`rest` ends with a value, and repeats the last one in gaps. `moving` is the share of rows that differ from
        the one before, and `leads` [series or 1, lead] count from 1."""
        rows = rest.shape[1]
        by_mean, by_change = _weights(rows, *spans)
        paired = seen[:, 1:] * seen[:, :-1]
        pairs, steps = paired @ by_change, (rest[:, 1:] - rest[:, :-1]) * paired
        jumps = np.abs(steps)
        raw = ratio(jumps @ by_change, pairs)
        limit = 3 * raw[:, 2:4].max(1, keepdims=True)
        tamed = ratio(np.minimum(jumps, limit) @ by_change, pairs)
        self.unit = unit = (tamed[:, 2:3] + tamed[:, 3:4]) / 2 + least_unit
        limit = 4 * unit / moving**2
        steps = steps.clip(-limit, limit)
        calm, drifts = ratio(np.abs(steps) @ by_change, pairs), ratio(steps @ by_change, pairs)
        rises = ratio(np.sign(steps) @ by_change[:, [1, 3]], pairs[:, [1, 3]])
        # A lone spike tells of the tails, and nothing of the level.
        middle = middle_of_three(rest)
        spikes = rest[:, 1:-1] - middle
        spikes -= spikes.clip(-1.5 * limit, 1.5 * limit)
        rest = rest.copy()
        rest[:, 1:-1] -= spikes
        spiking = ratio(np.hstack([part @ by_change[1:, 3:4] for part in (spikes, np.abs(spikes))]), pairs[:, 3:4])

        medians, points = _order_statistics(rest, rows - first)
        self.centre = centre = medians[:, :1]
        begun = (np.arange(rows) >= first).astype(np.float32)
        centred = (rest - centre) * begun
        sums, counts, wander = centred @ by_mean, begun @ by_mean, _wander(centred, first, unit)
        lines = 3 * len(_LINE_MEMORIES)
        means = ratio(sums[:, :-lines], counts[:, :-lines])
        (count, ages, squares), (total, moment, _) = (np.split(part[:, -lines:], 3, 1) for part in (counts, sums))
        age, mean = ages / count, total / count
        slopes = (mean * age - moment / count) / np.maximum(squares / count - age**2, 1e-3)
        fading, cycles, blocks = np.split(means, (len(_FORGETTING), 1 - len(_BLOCK_EDGES)), 1)
        # A few of them, which each lead reads as features.
        self.telling_levels, self.telling_slopes = fading[:, _TELLING_MEANS] / unit, slopes[:, _TELLING_LINES] / unit
        by_cycle = 2 * (cycles[:, :1] - cycles[:, 1:2]) / spans[0]
        self.levels = levels = np.hstack((fading, cycles, medians - centre, mean + slopes * age)) / unit
        self.slopes = slopes = np.hstack((slopes, drifts[:, [1, 2, 4]], by_cycle)) / unit

        changes = _usual_changes(rest, seen, unit) / unit
        points = (points - centre[..., None]) / unit[..., None]
        # Of the change from row to row, and of the departures from a recent median.
        self.sizes = np.hstack((calm[:, [0, 1, 3]] / unit, raw[:, 4:] / unit, (points[..., 3] - points[..., 0]) / 3))
        usual, without_drift, recent = np.log(changes + 0.02)
        self.summary = {
            "levels": squash(np.hstack((levels, blocks / unit, points.reshape(len(rest), -1)))),
            "slopes": squash(slopes * np.array([1, 2, 4, 8, 8, 2, 4, 8, 4], np.float32)),
            "sizes of steps": np.log(np.hstack((raw, calm, least_unit)) / unit + 0.02),
            "spikes": 2 * squash(3 * spiking / unit),
            "rises": 2 * rises,
            "wander": np.hstack((wander[:, :1], 2 * np.diff(wander), wander[:, 2:] - wander[:, :1])),
            "changes by lag": np.hstack((usual, 2 * (without_drift - usual), 2 * (recent - usual)[:, :10])),
        }
        place = np.interp(np.log(leads), np.log(_LAGS), np.arange(len(_LAGS))).astype(np.float32)
        left = np.minimum(place.astype(int), len(_LAGS) - 2)
        low, high = (np.stack([picked(part, at) for part in changes[:2]]) for at in (left, left + 1))
        # [series, lead]: the usual change over as many rows as each lead.
        self.change, self.change_without_drift = low + (high - low) * (place - left.astype(np.float32))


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
        at_cycle = np.sqrt(misfits[:, min(period, misfits.shape[1]) - 1, None]).astype(np.float32)
        usual = at_cycle * (length >= period + span)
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
