"""How far a series moves: from row to row, over each lag, between blocks of rows, and at worst."""

import numpy as np

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, Number, beyond_rounding, clipped, dot, middle, ratio

_LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 17, 25, 37, 55, 83, 125, 190, 380])
# The ages at which changes over each lag are measured: all recent rows, and fewer and fewer old ones.
_AGES = np.r_[0:56, np.geomspace(57, 1500, 72).astype(int)]
_WANDER_SPANS, _WANDER_BLOCKS = np.array([1, 2, 4, 8, 16, 32, 96]), 160
_RECENCY = np.exp(-(_AGES + 1) / 16).astype(np.float32)
_RECENCY[_RECENCY < 1e-9] = 0


@compiled
def step_sizes(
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
            steps[row] = beyond_rounding(here[row] - before[row]) * paired[row]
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
            spike = here[row] - middle(before[row], here[row], after[row])
            spikes[row] = spike - clipped(spike, limit)
        for row in range(rows - 2):
            out[row], sizes[row] = here[row] - spikes[row], abs(spikes[row])
        smooth[series, 0], out[rows - 2] = before[0], here[rows - 2]
        for kind in range(1, 6):
            for memory in range(memories):
                means[kind, series, memory] = ratio(dot(work[kind], weights[memory]), pairs[memory])
    return smooth, units, means


@compiled
def usual_changes(rest: np.ndarray, seen: np.ndarray, unit: np.ndarray) -> np.ndarray:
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
def centred_wander(rest: np.ndarray, centre: np.ndarray, first: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Move `rest` by `centre`, with zeros before its first row, and give its wander [series, span].

    That is how far the means of neighbouring blocks differ, over what white noise would give, as a log. It tells noise
    from a level that moves a little, which the changes between single rows are too noisy to do.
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
            wander[series, place] = np.log((size / np.sqrt(span) / unit[series, 0] + 1) / (pairs + 1) + 0.02)
    return wander


@inner
def _farthest(values: np.ndarray, others: np.ndarray) -> Number:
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


@compiled
def changes_ahead(changes: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """[2, series, lead]: between those of the two nearest lags, by their logarithms."""
    found = np.empty((2, changes.shape[1], ahead.shape[1]), np.float32)
    for lead in range(ahead.shape[1]):
        left, share = 0, 0.0
        for series in range(changes.shape[1]):
            if series < len(ahead):
                rows, left = min(ahead[series, lead], _LAGS[-1]), 0
                while _LAGS[left + 1] < rows:
                    left += 1
                share = np.log(rows / _LAGS[left]) / np.log(_LAGS[left + 1] / _LAGS[left])
            for kind in range(2):
                low, high = changes[kind, series, left], changes[kind, series, left + 1]
                found[kind, series, lead] = low + (high - low) * share
    return found
