"""What a history shows before any expert reads it: which way is up, and whether it has any memory."""

import numpy as np

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, Number

_RESTING = np.float32(0.1)
_NO_MEMORY = 1.2
"""A mean change over the mean distance from the mean. Independent values have 1.4."""
_WHITE_ROWS, _CHANCE, _PEAK, _MOST_TIES = 384, 3.0, 4.5, 0.1
"""The rows that are tested; the deviations that a test, and one value, may reach; and the share of repeats."""
_BLOCKS = np.array([2, 8, 32])


@compiled
def upright(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """[2, series]: each one's sign and zero for the prior, which knows best what rises from zero.

    `marks` [series, 3] are the floor, the ceiling and the data's zero. A bound that it mostly rests on is its zero.
    """
    found = np.empty((2, len(values)), np.float32)
    for series in range(len(values)):
        floor, ceiling, zero = marks[series, 0], marks[series, 1], marks[series, 2]
        on_floor = on_ceiling = count = height = ZERO
        for row in range(values.shape[1]):
            value = values[series, row]
            on_floor += ONE if value == floor else ZERO
            on_ceiling += ONE if value == ceiling else ZERO
            count += ONE if value == value else ZERO
            height += value - zero if value == value else ZERO
        rests = max(on_floor, on_ceiling) > _RESTING * count
        is_turned = on_ceiling > on_floor if rests and on_floor != on_ceiling else height < 0
        found[0, series] = -1 if is_turned else 1
        found[1, series] = (ceiling if is_turned else floor) if rests else zero
    return found


@inner
def _is_white_noise(history: np.ndarray, periods: np.ndarray, scores: np.ndarray) -> bool:
    """Whether the last rows show no drift, cycle, peak or new level. `scores` is room to work in."""
    if len(history) < _WHITE_ROWS:
        return False
    rows, mean, square, ties = history[-_WHITE_ROWS:], 0.0, 0.0, 0
    for row in range(_WHITE_ROWS):
        mean += rows[row] * (1 / _WHITE_ROWS)
    for row in range(_WHITE_ROWS):
        square += (rows[row] - mean) ** 2
    over_deviation, peaks = np.sqrt((_WHITE_ROWS - 1) / square), 0
    for row in range(_WHITE_ROWS):
        scores[row] = (rows[row] - mean) * over_deviation
        peaks += not abs(scores[row]) < _PEAK
    for row in range(_WHITE_ROWS - 1):
        ties += rows[row] == rows[row + 1]
    if peaks or ties >= _MOST_TIES * (_WHITE_ROWS - 1):
        return False
    total = 0.0
    for span in range(1, 17):
        total += scores[-span]
        if span in (1, 4, 16) and abs(total) >= _CHANCE * span**0.5:
            return False
    # The sums of blocks, and of each place in a cycle, vary as chance has it.
    for test in range(len(_BLOCKS) + len(periods)):
        is_block = test < len(_BLOCKS)
        period = _WHITE_ROWS / _BLOCKS[test] if is_block else periods[test - len(_BLOCKS)]
        if period != int(period) or 2 * period > _WHITE_ROWS:
            continue
        groups, size = int(period), _WHITE_ROWS // int(period)
        first, total, square = _WHITE_ROWS - groups * size, 0.0, 0.0
        for group in range(groups):
            its = 0.0
            for member in range(size):
                its += scores[first + (group * size + member if is_block else member * groups + group)]
            total, square = total + its, square + its * its
        variance = (square - total * total / groups) / (groups - 1) / size
        if not abs(variance - 1) * ((groups - 1) / 2) ** 0.5 < _CHANCE:
            return False
    return True


@inner
def _mean_distance(values: np.ndarray, others: np.ndarray) -> Number:
    total = count = ZERO
    for row in range(len(values)):
        distance = abs(values[row] - others[row])
        total += distance if distance == distance else ZERO
        count += ONE if distance == distance else ZERO
    return total / count


@compiled
def without_memory(histories: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """[2, series]: which are white noise; and in which no value tells of the next, nor of a cycle later."""
    every, rows = histories.shape
    forgets, room = np.zeros((2, every), np.bool_), np.empty(max(rows, _WHITE_ROWS), np.float32)
    for series in range(every):
        history, total, count = histories[series], ZERO, ZERO
        forgets[0, series] = _is_white_noise(history, periods, room[:_WHITE_ROWS])
        for row in range(rows):
            total += history[row] if history[row] == history[row] else ZERO
            count += ONE if history[row] == history[row] else ZERO
        for row in range(rows):
            room[row] = total / count
        least = _NO_MEMORY * _mean_distance(history, room)
        forgets[1, series] = _mean_distance(history[1:], history) > least
        for period in periods:
            forgets[1, series] &= not _mean_distance(history[int(period) :], history) <= least
    return forgets
