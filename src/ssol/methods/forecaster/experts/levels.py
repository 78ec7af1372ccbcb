"""Levels, slopes and sizes of error at many memories, of a series without its cycles."""

from functools import lru_cache

import numpy as np

from ssol.compiled import compiled
from ssol.methods.forecaster.experts.arrays import log, named, put, ratio, squash
from ssol.methods.forecaster.experts.changes import centred_wander, changes_ahead, step_sizes, usual_changes

_FORGETTING = np.array([1.0, 0.7, 0.5, 0.3, 0.18, 0.1, 0.05, 0.02, 0.007, 0.0])
_LINE_MEMORIES = np.array([3, 8, 24, 80, 1000])
_TELLING_MEANS = np.flatnonzero(np.isin(_FORGETTING, (1.0, 0.02, 0.0)))
_TELLING_LINES = np.flatnonzero(np.isin(_LINE_MEMORIES, (8, 24, 1000)))
_CHANGE_MEMORIES = np.array([3, 10, 40, 200, 2000])
_BLOCK_EDGES = np.r_[0:13, 14, 16, 19, 23, 28, 34, 42, 54, 72, 96, 128, 192, 288, 448, 768, 1400]
_MEDIAN_SPANS, _POINTS = np.array([3, 5, 9, 31, 101]), np.array([0.499, 0.501, 0.1, 0.25, 0.75, 0.9])
LEAST_ROWS, _SORTED = 104, 128
_FLOOR = np.float32(0.02)
_LINES, _MEDIANS, _FADING, _CYCLES, _BLOCKS = (
    len(_LINE_MEMORIES),
    len(_MEDIAN_SPANS),
    len(_FORGETTING),
    6,
    len(_BLOCK_EDGES) - 1,
)
_LEVELS, _SLOPES, _SIZES = _FADING + _CYCLES + _MEDIANS + _LINES, _LINES + 4, 7
_SLOPE_ROWS = np.array([1, 2, 4, 8, 8, 2, 4, 8, 4], np.float32)
_GROUPS = {
    "levels": _LEVELS + _BLOCKS + 12,
    "slopes": _SLOPES,
    "sizes of steps": 11,
    "spikes": 2,
    "rises": 2,
    "wander": 12,
    "changes by lag": 40,
}
_FEATURES = sum(_GROUPS.values())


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
def _order_statistics(rest: np.ndarray, first: np.ndarray) -> np.ndarray:
    """[series, span, point] of the last rows."""
    found = np.empty((len(rest), _MEDIANS, len(_POINTS)), np.float32)
    last, ordered = np.empty(_SORTED, np.float32), np.empty(_SORTED, np.float32)
    for series in range(len(rest)):
        for place, span in enumerate(_MEDIAN_SPANS):
            count = min(span, rest.shape[1] - first[series, 0])
            for back in range(_SORTED):
                last[back], ordered[back] = rest[series, -1 - back] if back < count else np.inf, np.nan
            # Each value goes after those that are smaller. Counting them has no branch, as sorting would have.
            for back in range(count):
                smaller = np.int32(0)
                for other in range(_SORTED):
                    smaller = np.int32(smaller + (last[other] < last[back]))
                ordered[smaller] = last[back]
            for point in range(len(_POINTS)):
                rank = round((count - 1) * _POINTS[point])
                while rank and np.isnan(ordered[rank]):  # Equal values took one place.
                    rank -= 1
                found[series, place, point] = ordered[rank]
    return found


@compiled
def _experts(
    sums: np.ndarray, counts: np.ndarray, points: np.ndarray, steps: np.ndarray, unit: np.ndarray, cycle: int
) -> tuple[np.ndarray, np.ndarray]:
    """[series, expert] in `unit`s: levels, slopes and sizes; and the means of blocks, and then the outer points."""
    experts = np.empty((len(sums), _LEVELS + _SLOPES + _SIZES), np.float32)
    details, lines = np.empty((len(sums), _BLOCKS + 12), np.float32), _FADING + _CYCLES + _BLOCKS
    for series in range(len(sums)):
        out, total, count, centre = (
            experts[series],
            sums[series],
            counts[series],
            (points[series, 0, 0] + points[series, 0, 1]) / 2,
        )
        for mean in range(_FADING + _CYCLES):
            out[mean] = ratio(total[mean], count[mean])
        for block in range(_BLOCKS):
            details[series, block] = (
                ratio(total[lines - _BLOCKS + block], count[lines - _BLOCKS + block]) / unit[series, 0]
            )
        for span in range(_MEDIANS):
            out[_FADING + _CYCLES + span] = (points[series, span, 0] + points[series, span, 1]) / 2 - centre
        for line in range(_LINES):
            at = lines + line
            age, level = count[at + _LINES] / count[at], total[at] / count[at]
            slope = (level * age - total[at + _LINES] / count[at]) / max(
                count[at + 2 * _LINES] / count[at] - age * age, 1e-3
            )
            out[_LEVELS - _LINES + line], out[_LEVELS + line] = level + slope * age, slope
        raw, calm, drifts = steps[0, series], steps[1, series], steps[2, series]
        by_cycle = np.float32(2 * (out[_FADING] - out[_FADING + 1]) / cycle)
        at = put(out, _LEVELS + _LINES, drifts[1], drifts[2], drifts[4], by_cycle)
        # Sizes: of the change from row to row, and of the departures from a recent median.
        at = put(out, at, calm[0], calm[1], calm[3], raw[4])
        for span in range(3):
            out[at + span] = (points[series, span + 2, 5] - points[series, span + 2, 2]) / 3
            for point in range(4):
                details[series, _BLOCKS + 4 * span + point] = (points[series, span + 2, point + 2] - centre) / unit[
                    series, 0
                ]
        for expert in range(len(out)):
            out[expert] /= unit[series, 0]
    return experts, details


@compiled
def _summary(
    experts: np.ndarray,
    details: np.ndarray,
    steps: np.ndarray,
    wander: np.ndarray,
    changes: np.ndarray,
    unit: np.ndarray,
    least_unit: np.ndarray,
) -> np.ndarray:
    """[series, feature], in the order of `_GROUPS`."""
    summary = np.empty((len(experts), _FEATURES), np.float32)
    for series in range(len(experts)):
        out, its, at = summary[series], unit[series, 0], _LEVELS + details.shape[1]
        for level in range(_LEVELS):
            out[level] = experts[series, level]
        for detail in range(details.shape[1]):
            out[_LEVELS + detail] = details[series, detail]
        for slope in range(_SLOPES):
            out[at + slope] = experts[series, _LEVELS + slope] * _SLOPE_ROWS[slope]
        at += _SLOPES
        for place in range(at):
            out[place] = squash(out[place])
        for size in range(11):
            out[at + size] = log(
                (steps[size // 5, series, size % 5] if size < 10 else least_unit[series, 0]) / its + _FLOOR
            )
        for kind in range(2):
            out[at + 11 + kind] = 2 * squash(np.float32(3) * steps[4 + kind, series, 3] / its)
            out[at + 13 + kind] = 2 * steps[3, series, 1 + 2 * kind]
        at += 15
        out[at] = wander[series, 0]
        for span in range(1, 7):
            out[at + span] = 2 * (wander[series, span] - wander[series, span - 1])
        for span in range(2, 7):
            out[at + 5 + span] = wander[series, span] - wander[series, 0]
        for place in range(40):
            usual, its_own = (
                log(changes[0, series, place % 15] + _FLOOR),
                log(changes[place // 15, series, place % 15] + _FLOOR),
            )
            out[at + 12 + place] = usual if place < 15 else 2 * (its_own - usual)
    return summary


class Rest:
    """All but `centre` and `unit`, which are [series, 1], is measured from the one in the other.

    Levels, slopes and sizes are [expert, series, 1].
    """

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
        by_mean, from_row, by_change = _weights(rest.shape[1], *spans)
        rest, unit, steps = step_sizes(rest, seen, moving, least_unit, by_change)
        points, changes = _order_statistics(rest, first), usual_changes(rest, seen, unit)
        self.centre, self.unit = (points[:, 0, :1] + points[:, 0, 1:2]) / 2, unit
        wander = centred_wander(rest, self.centre, first, unit)
        experts, details = _experts(rest @ by_mean, from_row.take(first[:, 0], 0), points, steps, unit, spans[0])
        self.summary = named(_summary(experts, details, steps, wander, changes, unit, least_unit), _GROUPS)
        experts = experts.T.copy()[..., None]
        self.levels, self.slopes, self.sizes = experts[:_LEVELS], experts[_LEVELS:-_SIZES], experts[-_SIZES:]
        # A few of them, which each lead reads as features.
        self.telling_levels, self.telling_slopes = self.levels[_TELLING_MEANS], self.slopes[_TELLING_LINES]
        # [2, series, lead]: the usual change over as many rows as each lead, and the same without the drift.
        self.changes = changes_ahead(changes, leads)
