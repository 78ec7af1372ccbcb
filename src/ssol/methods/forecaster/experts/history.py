"""A history made ready for the experts: without absurd values, in its own scale, and with a record of its gaps."""

from functools import lru_cache

import numpy as np

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, Number, clipped, dot, named, picked, ratio

_ABSURD_RANGES = np.float32(30)
_FARTHEST_ZERO = np.float32(1e6)
_SHARE_MEMORIES = np.array([4, 16, 64, 1000], np.float32)
_LATELY, _ALWAYS = 2, 3
_GROUPS = {"durations": 4, "shortness": 1, "share at zero": 4, "share of repeats": 2, "share seen": 1}


@inner
def _hide_absurd(values: np.ndarray, ordered: np.ndarray, zero: Number) -> tuple[Number, Number]:
    """Hide a few values so far out that they would drown the others, unless they go on. A rare sale is not such.

    Gives the least and the greatest of those that stay.
    """
    count = 0
    for row in range(len(values)):
        count += values[row] == values[row]
    if not count:
        return ZERO, ZERO
    spare = min(1 + count // 40, count // 3)
    least, low, high, most = ordered[0], ordered[spare], ordered[count - 1 - spare], ordered[count - 1]
    reach = _ABSURD_RANGES * (high - low)
    if high == low or max(most - low, low - least) <= reach:
        return least, most
    lowest = above = 0
    for value in values:
        lowest, above = lowest + (value == max(low, zero)), above + (value > low)
    if above <= max(8, lowest):
        return least, most
    lasts, least, most = abs(values[-2] - low) > reach, low, high
    for row in range(len(values) - 1, -1, -1):
        value = values[row]
        lasts &= abs(value - low) > reach
        if abs(value - low) > reach and not lasts:
            values[row] = np.nan
        elif value == value:
            least, most = min(least, value), max(most, value)
    return least, most


@compiled
def _examined(
    values: np.ndarray, ordered: np.ndarray, zero: np.ndarray, grain: np.ndarray, memories: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Scale `values` in place, with zeros in gaps. `History` names the rest."""
    every, rows = values.shape
    marks, features = np.empty((2, every, rows), np.float32), np.empty((every, 15), np.float32)
    edges, figures = np.empty((2, every, 1), np.int64), np.empty((9, every, 1), np.float32)
    work = np.zeros(rows, np.float32)
    for series in range(every):
        its, seen, resting, level = values[series], marks[0, series], marks[1, series], zero[series, 0]
        least, most = _hide_absurd(its, ordered[series], level)
        work[0] = 0
        for row in range(rows - 1):
            work[row + 1] = ONE if its[row + 1] == its[row] else ZERO
        for row in range(rows):
            seen[row], resting[row] = ONE if its[row] == its[row] else ZERO, ONE if its[row] == level else ZERO
        first, stale, idle, quiet = 0, 0, 0, 0
        while first < rows - 1 and not seen[first]:
            first += 1
        seen[first] = 1
        while not seen[-1 - stale]:
            stale += 1
        while idle < rows and seen[idle] == resting[idle]:
            idle += 1
        while quiet < rows - first and seen[-1 - quiet] == resting[-1 - quiet]:
            quiet += 1
        edges[0, series, 0], edges[1, series, 0], length, out = first, stale, rows - first - stale, features[series]
        for place, duration in enumerate((length, stale, quiet, rows - idle)):
            out[place] = np.log1p(duration) / 2
        out[4], out[11], count, repeats = 4 / length, dot(seen, seen) / length, ZERO, ZERO
        for memory in range(len(memories)):  # The last is the longest.
            count = dot(seen, memories[memory])
            repeats = ratio(dot(work, memories[memory]), count)
            out[5 + memory], out[9 + memory // 2] = 2 * ratio(dot(resting, memories[memory]), count), 2 * repeats

        # In double precision, so that the mean of a series that never moves is its value exactly.
        total = weight = 0.0
        for row in range(rows):
            its[row] = its[row] if its[row] == its[row] else ZERO
            total += np.float64(its[row]) * memories[_LATELY, row]
            weight += np.float64(seen[row]) * memories[_LATELY, row]
        origin, size = np.float32(total / weight), ZERO
        for row in range(rows):
            its[row] = (its[row] - origin) * seen[row]
            size += abs(its[row]) * memories[_ALWAYS, row]
        size, height = np.float32(size / count), abs(origin - level)
        still = size <= 1e-6 * abs(origin)
        usual: Number = (0.05 * height if height > 0 else 1.0) if still else size
        scale = np.float32(max(usual, 0.05 * grain[series, 0]) + 1e-30)
        for row in range(rows):
            its[row] /= scale
        least, most, step = (least - origin) / scale, (most - origin) / scale, grain[series, 0] / scale
        level = clipped((level - origin) / scale, _FARTHEST_ZERO)
        out[12], out[13], out[14] = least >= level - np.float32(1e-4), step > 0, still
        floor, moving = level if out[12] else np.float32(-np.inf), np.float32(max(1 - float(repeats), 0.02))
        least_unit = np.float32(0.002 + 0.02 * step + 0.5 * (still or count < 2.5))
        for place, figure in enumerate((level, least, most, origin, scale, step, floor, moving, least_unit)):
            figures[place, series, 0] = figure
    return marks, edges, figures, features


@compiled
def _without_gaps(values: np.ndarray, seen: np.ndarray, first: np.ndarray, stale: np.ndarray) -> np.ndarray:
    filled = np.empty(values.shape, np.float32)
    for series in range(len(values)):
        last, out = values[series, first[series, 0]], filled[series, stale[series, 0] :]
        for row in range(stale[series, 0]):
            filled[series, row] = last
        for row in range(len(out)):
            out[row] = last = values[series, row] if seen[series, row] else last
    return filled


@lru_cache(32)
def _memories(rows: int) -> np.ndarray:
    return np.exp(np.maximum(np.arange(-rows, 0, dtype=np.float32) / _SHARE_MEMORIES[:, None], -20))


class History:
    """`values` are in units of the whole history's deviation, so that nothing overflows. They, `seen` and `resting`
    (at zero) are [series, row], and the figures are [series, 1]."""

    def __init__(self, values: np.ndarray, zero: np.ndarray, grain: np.ndarray) -> None:
        self.values, zero, grain = (np.array(part, np.float32, order="C") for part in (values, zero, grain))
        self.rows, self.memories = values.shape[1], _memories(values.shape[1])
        marks, edges, figures, features = _examined(self.values, np.sort(self.values), zero, grain, self.memories)
        # The first row with a value, and the rows since the last.
        (self.seen, self.resting), (self.first, self.stale) = marks, edges
        # Zero, the least value and the greatest. `floor` is that zero, or −inf if a value lies below it.
        self.marks, (self.origin, self.scale, self.grain, self.floor, self.moving, self.least_unit) = (
            figures[:3],
            figures[3:],
        )
        self.presence, self.kind = named(features, _GROUPS), features[:, 12:]

    def without_gaps(self, *parts: np.ndarray) -> tuple[np.ndarray, ...]:
        """`seen`, and then `parts`. The last value goes to the last row, and gaps repeat the value before them."""
        seen = self.seen
        if seen.min() > 0:
            return seen, *parts
        if self.stale.any():
            moved = np.arange(self.rows) - self.stale
            seen = picked(seen, moved.clip(0)) * (moved >= 0)
        return seen, *(_without_gaps(part, self.seen, self.first, self.stale) for part in parts)
