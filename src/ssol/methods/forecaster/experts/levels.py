"""Levels, slopes and usual changes of a series at many memories."""

from functools import lru_cache

import numpy as np

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, clipped, dot, picked, ratio, squash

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
_WANDER_SPANS, _WANDER_BLOCKS = np.array([1, 2, 4, 8, 16, 32, 96]), 160
_RECENCY = np.exp(-(_AGES + 1) / 16).astype(np.float32)
_RECENCY[_RECENCY < 1e-9] = 0


@lru_cache(32)
def _weights(rows: int, short: int, long: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[row, mean] for the values; their sums from each row on; and [memory, row] for the changes."""
    age = np.arange(rows - 1, -1, -1.0)[:, None]
    lines = np.exp(-age / _LINE_MEMORIES)
    cycles = age < np.array([short, 2 * short, 4 * short, 7 * short, long, 2 * long])
    blocks = (age >= _BLOCK_EDGES[:-1]) & (age < _BLOCK_EDGES[1:])
    means = np.hstack(((1 - _FORGETTING) ** age, cycles, blocks, lines, lines * age, lines * age**2))
    changes = np.exp(-age[1:, 0] / _CHANGE_MEMORIES[:, None])
    means, changes = (np.where(part < 1e-9, 0, part) for part in (means, changes))
    return means.astype(np.float32), means[::-1].cumsum(0)[::-1].astype(np.float32), changes.astype(np.float32)


@compiled
def _steps(
    rest: np.ndarray, seen: np.ndarray, moving: np.ndarray, least_unit: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The series without lone spikes; their units; and [kind, series, memory]: the mean size of a step, the same
    within limits, that step itself, its sign, a spike and a spike's size."""
    (every, rows), memories = rest.shape, len(weights)
    smooth, units = np.empty((every, rows), np.float32), np.empty((every, 1), np.float32)
    means, work = np.empty((6, every, memories), np.float32), np.zeros((9, rows - 1), np.float32)
    paired, steps, pairs = work[6], work[7], work[8]
    for series in range(every):
        before, here, after, out = rest[series], rest[series, 1:], rest[series, 2:], smooth[series, 1:]
        for row in range(rows - 1):
            paired[row] = seen[series, row] * seen[series, row + 1]
            steps[row] = (here[row] - before[row]) * paired[row]
            work[0, row] = abs(steps[row])
        for memory in range(memories):
            pairs[memory] = dot(paired, weights[memory])
            means[0, series, memory] = ratio(dot(work[0], weights[memory]), pairs[memory])
        limit = np.float32(3) * max(means[0, series, 2], means[0, series, 3])
        for row in range(rows - 1):
            work[1, row] = min(work[0, row], limit)
        tamed = ratio(dot(work[1], weights[2]), pairs[2]) + ratio(dot(work[1], weights[3]), pairs[3])
        units[series, 0] = tamed / 2 + least_unit[series, 0]
        limit = np.float32(4 * units[series, 0] / moving[series, 0] ** 2)
        for row in range(rows - 1):
            step = clipped(steps[row], limit)
            work[1, row], work[2, row] = abs(step), step
            work[3, row] = (ONE if step > 0 else ZERO) - (ONE if step < 0 else ZERO)
        # A lone spike tells of the tails, and nothing of the level.
        limit, spikes, sizes = np.float32(1.5) * limit, work[4, 1:], work[5, 1:]
        for row in range(rows - 2):
            spike = here[row] - max(min(before[row], here[row]), min(max(before[row], here[row]), after[row]))
            spikes[row] = spike - clipped(spike, limit)
        for row in range(rows - 2):
            out[row], sizes[row] = here[row] - spikes[row], abs(spikes[row])
        smooth[series, 0], out[rows - 2] = before[0], here[rows - 2]
        for kind in range(1, 6):
            for memory in range(memories):
                means[kind, series, memory] = ratio(dot(work[kind], weights[memory]), pairs[memory])
    return smooth, units, means


@compiled
def _usual_changes(rest: np.ndarray, seen: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """[3, series, lag] in `unit`s: over all rows, the same less the drift, and over recent rows."""
    last, changes = rest.shape[1] - 1, np.empty((3, len(rest), len(_LAGS)), np.float32)
    moves, counted = np.empty(len(_AGES), np.float32), np.empty(len(_AGES), np.float32)
    for place, lag in enumerate(_LAGS):
        ages, guess = 0, 0.2 * lag**0.35
        while ages < len(_AGES) and _AGES[ages] + lag <= last:
            ages += 1
        for series in range(len(rest)):
            for age in range(ages):
                later, earlier = np.uint32(last - _AGES[age]), np.uint32(last - _AGES[age] - lag)
                counted[age] = seen[series, earlier] * seen[series, later]
                moves[age] = (rest[series, later] - rest[series, earlier]) * counted[age]
            count = size = total = recent_count = recent = steady = ZERO
            for age in range(ages):
                count, size, total = count + counted[age], size + abs(moves[age]), total + moves[age]
                recent_count += counted[age] * _RECENCY[age]
                recent += abs(moves[age]) * _RECENCY[age]
            drift = ratio(total, count)
            for age in range(ages):
                steady += abs(moves[age] - drift * counted[age])
            changes[0, series, place] = (size / unit[series, 0] + guess) / (count + 0.2)
            changes[1, series, place] = (steady / unit[series, 0] + guess) / (max(count - ONE, ZERO) + 0.2)
            changes[2, series, place] = (recent / unit[series, 0] + guess) / (recent_count + 0.2)
    return changes


@compiled
def _centred(rest: np.ndarray, centre: np.ndarray, first: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Move `rest` by `centre`, with zeros before its first row, and give its wander [series, span].

    That is how far the means of neighbouring blocks differ, over what white noise would give. It tells noise from a
    level that moves a little, which the changes between single rows are too noisy to do.
    """
    rows = rest.shape[1]
    wander, totals = np.empty((len(rest), len(_WANDER_SPANS)), np.float32), np.zeros(rows + 1)
    for series in range(len(rest)):
        start, middle, total = first[series, 0], centre[series, 0], 0.0
        for row in range(rows):
            rest[series, row] = rest[series, row] - middle if row >= start else ZERO
        for row in range(rows):
            total += rest[series, rows - 1 - row]
            totals[row + 1] = total
        for place, span in enumerate(_WANDER_SPANS):
            pairs, size = max(min(_WANDER_BLOCKS, (rows - start) // span - 1), 0), 0.0
            for back in range(pairs):
                size += abs(totals[span * back] + totals[span * (back + 2)] - 2 * totals[span * (back + 1)])
            wander[series, place] = (size / np.sqrt(span) / unit[series, 0] + 1) / (pairs + 1)
    return wander


def _order_statistics(rest: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each span, and the 10, 25, 75 and 90% points of the last three spans."""
    masked = np.where(np.arange(_MEDIAN_SPANS[-1], 0, -1) <= rows, rest[:, -_MEDIAN_SPANS[-1] :], np.inf)
    ordered = np.concatenate([np.sort(masked[:, -span:]) for span in _MEDIAN_SPANS], 1)
    starts = np.cumsum((0, *_MEDIAN_SPANS[:-1]))[:, None]
    ranks = (np.minimum(rows, _MEDIAN_SPANS) - 1)[..., None] * np.array([0.499, 0.501, 0.1, 0.25, 0.75, 0.9])
    found = picked(ordered, (starts + ranks.round().astype(int)).reshape(len(rest), -1)).reshape(ranks.shape)
    return (found[..., 0] + found[..., 1]) / 2, found[:, 2:, 2:]


@inner
def _farthest(values: np.ndarray, others: np.ndarray) -> float:
    """Sizes are in the order of their bits as integers, whose greatest is found with vector instructions."""
    most = np.int32(0)
    for row in range(len(values)):
        most = max(most, np.float32(abs(values[row] - others[row])).view(np.int32))
    return np.int32(most).view(np.float32)


@compiled
def record_misses(values: np.ndarray, seen: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """[series, lead]: the worst miss of the last value so far ahead, or that of the mean where it did better."""
    records, rows = np.empty((len(values), ahead.shape[1]), np.float32), values.shape[1]
    earlier, worst = np.empty(rows, np.float32), np.zeros(32, np.float32)
    for series in range(len(values)):
        its, known = values[series], 0
        mean = dot(its, seen[series]) / dot(seen[series], seen[series])
        for row in range(rows):
            earlier[row] = mean
        strays = _farthest(its, earlier)
        for row in range(rows):
            earlier[row] = its[0]
        for lead in range(ahead.shape[1]):
            # Lags are powers of four, up to the first that reaches the lead.
            power = 0
            while 1 << 2 * power < ahead[series % len(ahead), lead]:
                power += 1
            while known <= power:
                lag = min(1 << 2 * known, rows)
                miss = max(_farthest(its[:lag], earlier), _farthest(its[lag:], its))
                worst[known], known = max(miss, worst[known - 1]) if known else miss, known + 1
            records[series, lead] = min(worst[power], strays)
    return records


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
        by_mean, from_row, by_change = _weights(rows, *spans)
        rest, unit, (raw, calm, drifts, rises, *spikes) = _steps(rest, seen, moving, least_unit, by_change)
        medians, points = _order_statistics(rest, rows - first)
        centre = medians[:, :1].copy()
        self.centre, self.unit = centre, unit
        changes, wander = _usual_changes(rest, seen, unit), np.log(_centred(rest, centre, first, unit) + 0.02)
        sums, counts = rest @ by_mean, from_row[first[:, 0]]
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

        points = (points - centre[..., None]) / unit[..., None]
        # Of the change from row to row, and of the departures from a recent median.
        self.sizes = np.hstack((calm[:, [0, 1, 3]] / unit, raw[:, 4:] / unit, (points[..., 3] - points[..., 0]) / 3))
        usual, without_drift, recent = np.log(changes + 0.02)
        self.summary = {
            "levels": squash(np.hstack((levels, blocks / unit, points.reshape(len(rest), -1)))),
            "slopes": squash(slopes * np.array([1, 2, 4, 8, 8, 2, 4, 8, 4], np.float32)),
            "sizes of steps": np.log(np.hstack((raw, calm, least_unit)) / unit + 0.02),
            "spikes": 2 * squash(3 * np.hstack([part[:, 3:4] for part in spikes]) / unit),
            "rises": 2 * rises[:, 1::2],
            "wander": np.hstack((wander[:, :1], 2 * np.diff(wander), wander[:, 2:] - wander[:, :1])),
            "changes by lag": np.hstack((usual, 2 * (without_drift - usual), 2 * (recent - usual)[:, :10])),
        }
        place = np.interp(np.log(leads), np.log(_LAGS), np.arange(len(_LAGS))).astype(np.float32)
        left = np.minimum(place.astype(int), len(_LAGS) - 2)
        low, high = (np.stack([picked(part, at) for part in changes[:2]]) for at in (left, left + 1))
        # [series, lead]: the usual change over as many rows as each lead.
        self.change, self.change_without_drift = low + (high - low) * (place - left.astype(np.float32))
