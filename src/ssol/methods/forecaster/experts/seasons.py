"""What a series' past cycles say of the coming ones, beyond their steady shape."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, beyond_rounding, clipped, dot, put, ratio, squash
from ssol.methods.forecaster.experts.cycles import (
    DEPARTURE,
    LEVEL,
    PROPORTIONAL,
    REPEATS,
    Cycle,
    by_phase,
    fold,
    moving_mean,
)

_MEMORIES = np.array([0.0, 0.5, 0.8, 0.95])
_KINDS, _RECORD = len(_MEMORIES), 3
_PAST_CYCLES, _TABLES, _FIGURES = 7, 15, 10 + 2 * _KINDS


class Seasonal(NamedTuple):
    """What a cycle says of the future. From `turns` on, each is [row, series, lead]."""

    summary: np.ndarray
    """[series, feature]"""
    level: np.ndarray
    """[series, 1]"""
    turns: np.ndarray
    """How far each lead is round the cycle, and how many cycles ahead."""
    shapes: np.ndarray
    """The steady one, and then those to add to it."""
    past: np.ndarray
    """What past cycles held at that phase: the latest, the least, the median and the most."""
    scatter: np.ndarray
    """Their middle range, and the steady shape's error."""
    at_rest: np.ndarray

    @classmethod
    def of(cls, figures: np.ndarray, tables: np.ndarray) -> "Seasonal":
        return cls(
            figures[:, :-1], figures[:, -1:], tables[15:], tables[:8], tables[8:12], tables[12:14], tables[14:15]
        )


@lru_cache(16)
def _memories(cycles: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """[record, kind, cell]: the weights of each memory as it stood 0 to `_RECORD` cycles ago; and its first cell."""
    since = np.arange(cycles - 1, -1, -1) - np.arange(_RECORD + 1)[:, None, None]
    memories = np.where(since >= 0, (_MEMORIES[:, None] + 0.01) ** np.minimum(since.clip(0), 200), 0)
    memories[memories < 1e-8] = 0
    return memories.astype(np.float32).repeat(length, 2), (memories > 0).argmax(2) * length


@lru_cache(16)
def _slow_waves(length: int) -> np.ndarray:
    """[wave, phase]: an orthonormal basis of the lowest harmonics."""
    harmonics = np.arange(min(1 + int(length**0.5 / 2), length // 2) + 1)[:, None]
    angles = 2 * np.pi * harmonics * np.arange(length) / length
    waves = np.vstack((np.cos(angles), np.sin(angles[1 : (length + 1) // 2])))
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)


@inner
def _mean(weights: np.ndarray, cells: np.ndarray, counts: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    by_phase(weights, cells, room, out)
    for phase in range(len(out)):
        out[phase] = ratio(out[phase], counts[phase])


@inner
def _rank(cells: np.ndarray, seen: np.ndarray, usual: np.ndarray, out: np.ndarray) -> None:
    """[rank, phase] among the last seven cycles, where `usual` stands in for those not seen."""
    for back in range(_PAST_CYCLES):
        start = len(cells) - (back + 1) * len(usual)
        its, marks, newest = cells[max(start, 0) :], seen[max(start, 0) :], out[back]
        for phase in range(len(usual)):
            value, otherwise = its[phase], usual[phase]
            newest[phase] = value if (marks[phase] > 0) & (start >= 0) else otherwise
        for rank in range(back, 0, -1):  # An insertion sort with no branch, on all phases at once.
            low, high = out[rank - 1], out[rank]
            for phase in range(len(usual)):
                low[phase], high[phase] = min(low[phase], high[phase]), max(low[phase], high[phase])


@inner
def _recent_shapes(
    errors: np.ndarray,
    seen: np.ndarray,
    memories: np.ndarray,
    starts: np.ndarray,
    room: np.ndarray,
    counts: np.ndarray,
    shapes: np.ndarray,
    record: np.ndarray,
) -> None:
    """The `shapes` of the errors by each memory, and the `record` [4, kind] of each on the last cycles: its misses,
    the errors' size, and their products with it and with themselves."""
    cells, length = len(errors), len(counts)
    record.fill(0)
    for back in range(min(_RECORD, cells // length), -1, -1):
        for kind in range(_KINDS):
            start, stop, means = starts[back, kind], max(cells - back * length, length), shapes[kind]
            by_phase(memories[back, kind, start:], seen[start:stop], room, counts)
            _mean(memories[back, kind, start:], errors[start:stop], counts, room, means)
            later, counted = errors[cells - back * length :], seen[cells - back * length :]
            missed = size = product = square = ZERO
            for phase in range(length if back else 0):
                missed += abs(later[phase] - means[phase]) * counted[phase]
                size += abs(later[phase])
                product += later[phase] * means[phase]
                square += later[phase] * later[phase]
            for place, figure in enumerate((missed, size, product, square)):
                record[place, kind] += figure


@compiled
def _described(
    values: np.ndarray,
    rest: np.ndarray,
    trend: np.ndarray,
    resting: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    seen: np.ndarray,
    counts: np.ndarray,
    plain: np.ndarray,
    steady: np.ndarray,
    fitted: np.ndarray,
    memories: np.ndarray,
    starts: np.ndarray,
    waves: np.ndarray,
    phases: np.ndarray,
    turns: np.ndarray,
    centre: np.ndarray,
    unit: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What `Seasonal.of` takes."""
    (every, length), cells = counts.shape, len(weights)
    figures, found = (
        np.zeros((every, _FIGURES), np.float32),
        np.zeros((_TABLES + 2, every, phases.shape[1]), np.float32),
    )
    work, record = np.empty((2, cells + values.shape[1]), np.float32), np.empty((4, _KINDS), np.float32)
    tables, ranked = np.empty((_TABLES + 1, length), np.float32), np.empty((_PAST_CYCLES, length), np.float32)
    past, room, smooth, spread, usual = work[0, :cells], work[1], tables[6], tables[13], tables[_TABLES]
    for series in range(every):
        repeats, level, over_unit = fitted[REPEATS, series], fitted[LEVEL, series], np.float32(1 / unit[series, 0])
        if repeats < 1:
            continue
        rows, there, count, shape = sources[series % len(sources)], seen[series], counts[series], steady[series]
        for row in range(rest.shape[1]):
            room[row] = beyond_rounding(rest[series, row] - trend[series, row])
        fold(room, rows, there, past)
        _recent_shapes(past, there, memories, starts, room, usual, tables[2:], record)
        for phase in range(length):
            smooth[phase] = 0
        for wave in range(len(waves)):
            height = dot(waves[wave], tables[3])
            for phase in range(length):
                smooth[phase] += height * waves[wave, phase]
        _rank(past, there, tables[5], ranked)
        strength = total = ZERO
        for phase in range(length):
            tables[0, phase], tables[1, phase], tables[7, phase] = (
                shape[phase],
                plain[series, phase] - shape[phase],
                ranked[3, phase],
            )
            strength, total = strength + abs(shape[phase]), total + count[phase]
        lately = dot(past[cells - length :], shape) / (dot(shape, shape) + length * (0.05 / over_unit) ** 2)
        for cell in range(cells):
            past[cell] = abs(past[cell])
        _mean(weights, past, count, room, spread)

        out = figures[series]
        out[0], out[1], out[2] = np.log1p(repeats), np.log(length) / 2, fitted[PROPORTIONAL, series]
        out[7], out[8] = spread[-1], 2 * squash(np.float32(min(max(lately, -5.0), 5.0)))
        put(
            out,
            3,
            strength / np.float32(length),
            ratio(dot(weights, past), total),
            fitted[DEPARTURE, series],
            shape[-1],
        )
        for place in range(3, 8):
            out[place] = squash(out[place] * over_unit)
        for kind in range(_KINDS):
            out[9 + kind] = 3 * min(max(np.log((record[0, kind] + 1e-6) / (record[1, kind] + 1e-6)), -1.5), 1.5)
            out[9 + _KINDS + kind] = 2 * clipped(ratio(record[2, kind], record[3, kind]), np.float32(2))
        out[-1] = (level - centre[series, 0]) * over_unit

        fold(resting[series], rows, there, past)
        _mean(weights, past, count, room, tables[14])
        fold(values[series], rows, there, past)
        _mean(weights, past, count, room, usual)
        for phase in range(length):
            usual[phase] = usual[phase] if count[phase] > 0 else level
        _rank(past, there, usual, ranked)
        its = phases[series % len(phases)]
        for phase in its:
            latest = cells - length + phase
            tables[8, phase], tables[12, phase] = (
                past[latest] if there[latest] else ranked[3, phase],
                ranked[5, phase] - ranked[1, phase],
            )
            tables[9, phase], tables[10, phase], tables[11, phase] = (
                ranked[0, phase],
                ranked[3, phase],
                ranked[6, phase],
            )
        for table in range(_TABLES):
            shift, factor = centre[series, 0] if 8 <= table < 12 else ZERO, over_unit if table < 14 else ONE
            for lead in range(len(its)):
                found[table, series, lead] = (tables[table, its[lead]] - shift) * factor
        for table in range(2):
            for lead in range(len(its)):
                found[_TABLES + table, series, lead] = turns[table, series % turns.shape[1], lead]
    return figures, found


def described(
    cycle: Cycle,
    values: np.ndarray,
    rest: np.ndarray,
    resting: np.ndarray,
    centre: np.ndarray,
    unit: np.ndarray,
    leads: np.ndarray,
    ahead: np.ndarray,
) -> Seasonal:
    """`rest` is `values` without any steady shape, and `resting` marks the rows at zero."""
    folding, length, turned = cycle.folding, cycle.shape.shape[1], (ahead / cycle.folding.period).astype(np.float32)
    rows = values, rest, moving_mean(rest, cycle.rows_seen, cycle.first, length), resting
    fitted = folding.sources, folding.weights, cycle.seen, cycle.count, cycle.plain, cycle.shape, cycle.figures
    weights = *_memories(len(folding.weights) // length, length), _slow_waves(length)
    turns = np.array((np.cos(np.float32(2 * np.pi) * turned), np.log1p(turned)))
    return Seasonal.of(*_described(*rows, *fitted, *weights, folding.phases(leads), turns, centre, unit))


def no_cycle(series: int, leads: int) -> Seasonal:
    return Seasonal.of(np.zeros((series, _FIGURES), np.float32), np.zeros((_TABLES + 2, series, leads), np.float32))
