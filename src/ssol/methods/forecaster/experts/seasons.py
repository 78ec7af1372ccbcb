"""What a series' past cycles say of the coming ones, beyond their steady shape."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft

from ssol.compiled import compiled
from ssol.methods.forecaster.experts.arrays import ZERO, dot, ratio, squash
from ssol.methods.forecaster.experts.cycles import Cycle, by_phase, fold, moving_mean

_MEMORIES = np.array([0.0, 0.5, 0.8, 0.95])
_KINDS, _RECORD = len(_MEMORIES), 3
_PAST_CYCLES = 7


class Seasonal(NamedTuple):
    """What a cycle says of the future, [series, lead]. From `latest` on, it is what past cycles held at that phase."""

    summary: np.ndarray
    """[series, feature]"""
    level: np.ndarray
    """[series, 1]"""
    adjustments: np.ndarray
    """[kind, series, lead]: shapes to add to the steady one."""
    turns: np.ndarray
    """[2, series, lead]: how far each lead is round the cycle, and how many cycles ahead."""
    steady: np.ndarray
    latest: np.ndarray
    least: np.ndarray
    median: np.ndarray
    most: np.ndarray
    middle_range: np.ndarray
    error: np.ndarray
    at_rest: np.ndarray


@lru_cache(64)
def _memories(cycles: int) -> np.ndarray:
    """[record × kind, cycle]: the weights of each memory as it stood 0 to `_RECORD` cycles ago."""
    since = np.arange(cycles - 1, -1, -1) - np.arange(_RECORD + 1)[:, None, None]
    memories = np.where(since >= 0, (_MEMORIES[:, None] + 0.01) ** np.minimum(since.clip(0), 200), 0)
    memories[memories < 1e-8] = 0
    return memories.reshape(-1, cycles).astype(np.float32)


@compiled
def _folded(
    values: np.ndarray,
    errors: np.ndarray,
    resting: np.ndarray,
    sources: np.ndarray,
    seen: np.ndarray,
    weights: np.ndarray,
    length: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of the values and the errors; and by phase, the sums of the values, the errors' sizes and `resting`."""
    cells, sums = np.empty((2, *seen.shape), np.float32), np.empty((3, len(seen), length), np.float32)
    work = np.empty((2, len(weights)), np.float32)
    for series in range(len(seen)):
        rows = sources[series % len(sources)]
        fold(values[series], rows, seen[series], cells[0, series])
        by_phase(weights, cells[0, series], work[1], sums[0, series])
        fold(errors[series], rows, seen[series], cells[1, series])
        for cell in range(len(weights)):
            work[0, cell] = abs(cells[1, series, cell])
        by_phase(weights, work[0], work[1], sums[1, series])
        fold(resting[series], rows, seen[series], work[0])
        by_phase(weights, work[0], work[1], sums[2, series])
    return cells, sums


@compiled
def _record(errors: np.ndarray, seen: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[4, series, kind], of each memory on the last cycles: its misses, their errors, and the products of the errors
    with it and with themselves."""
    found = np.zeros((4, len(errors), _KINDS), np.float32)
    for series in range(len(errors)):
        for back in range(1, min(_RECORD, errors.shape[1]) + 1):
            later, counted = errors[series, -back], seen[series, -back]
            for kind in range(_KINDS):
                total, count = sums[series, back * _KINDS + kind], counts[series, back * _KINDS + kind]
                missed = size = product = ZERO
                for phase in range(len(later)):
                    mean = ratio(total[phase], count[phase])
                    missed += abs(later[phase] - mean) * counted[phase]
                    size += abs(later[phase])
                    product += later[phase] * mean
                found[0, series, kind] += missed
                found[1, series, kind] += size
                found[2, series, kind] += product
                found[3, series, kind] += dot(later, later)
    return found


@compiled
def _ranked(cells: np.ndarray, seen: np.ndarray, usual: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """[rank, series, phase] among the last seven cycles, where `usual` stands in for those not seen."""
    ranked = np.empty((_PAST_CYCLES, len(cells), len(phases)), np.float32)
    for back in range(_PAST_CYCLES):
        for series in range(len(cells)):
            for place, phase in enumerate(phases):
                is_seen = back < cells.shape[1] and seen[series, -1 - back, phase] > 0
                ranked[back, series, place] = cells[series, -1 - back, phase] if is_seen else usual[series, place]
    # An insertion sort with no branch, on all series and phases at once.
    flat = ranked.reshape(_PAST_CYCLES, -1)
    for newest in range(1, _PAST_CYCLES):
        for rank in range(newest, 0, -1):
            low, high = flat[rank - 1], flat[rank]
            for cell in range(len(low)):
                low[cell], high[cell] = min(low[cell], high[cell]), max(low[cell], high[cell])
    return ranked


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
    folding, present, shape, length = cycle.folding, cycle.present, cycle.shape, cycle.folding.length
    errors = rest - moving_mean(rest, cycle.rows_seen, cycle.first, length)
    cells, totals = _folded(values, errors, resting, folding.sources, cycle.seen, cycle.weights, length)
    past, errors, seen = (part.reshape(len(values), -1, length) for part in (*cells, cycle.seen))
    sums, counts = _memories(folding.cycles) @ errors, _memories(folding.cycles) @ seen
    missed, later, product, square = _record(errors, seen, sums, counts)
    spectrum = rfft(ratio(sums[:, 1], counts[:, 1]))
    spectrum[:, 2 + int(length**0.5 / 2) :] = 0

    # A long cycle has many phases that no lead falls on.
    phases = folding.phases(leads)
    used, places = np.unique(phases, return_inverse=True)
    means, count = ratio(sums[:, :_KINDS, used], counts[:, :_KINDS, used]).swapaxes(0, 1), cycle.count[:, used]
    usual, spread, at_rest = ratio(totals.take(used, 2), count)
    least, low, _, median, _, high, most = _ranked(
        past, seen, np.where(count > 0, usual, cycle.level * present).copy(), used
    )
    latest, steady = np.where(seen[:, -1, used] > 0, past[:, -1, used], median), shape[:, used]
    shapes = (
        cycle.plain[:, used] - steady,
        *means,
        irfft(spectrum, length)[:, used],
        _ranked(errors, seen, means[3].copy(), used)[3],
    )
    alike = np.array((latest, least, median, most)) - centre * present
    cells = np.array((*shapes, steady, *alike, high - low, spread, at_rest))
    cells[:-1] /= unit
    cells = cells.take(places[0], 2) if len(places) == 1 else np.take_along_axis(cells, places[None], 2)

    size = ratio(totals[1].sum(1), cycle.count.sum(1))
    sizes = (
        np.abs(shape).mean(1),
        size,
        cycle.departure[:, 0],
        shape[:, -1],
        ratio(totals[1, :, -1], cycle.count[:, -1]),
    )
    along, whole = (np.vecdot(part, shape)[:, None] / length for part in (errors[:, -1], shape))
    summary = (
        np.log1p(cycle.repeats) * present,
        np.log(np.float32(length)) / 2 * present,
        cycle.proportional * present,
        squash(np.array(sizes).T / unit),
        squash((along / (whole + (0.05 * unit) ** 2)).clip(-5, 5)) * 2,
        3 * np.log((missed + 1e-6) / (later + 1e-6)).clip(-1.5, 1.5),
        2 * ratio(product, square).clip(-2, 2),
    )
    level, turned = (cycle.level - centre) / unit * present, ahead / np.float32(folding.period)
    turns = np.array((np.cos(np.float32(2 * np.pi) * turned), np.log1p(turned))) * present
    return Seasonal(np.concatenate(summary, 1), level, cells[: len(shapes)], turns, *cells[len(shapes) :])


@cache
def _any_cycle() -> Seasonal:
    rows, one, lead = np.ones((1, 2), np.float32), np.ones((1, 1), np.float32), np.zeros(1, int)
    return described(Cycle(2, rows, rows, lead[None], one, lead), rows, rows, rows, one, one, lead, one)


def no_cycle(ahead: np.ndarray) -> Seasonal:
    """Zeros, in the shapes that a cycle would give."""
    summary, level, *by_lead = _any_cycle()
    by_series = (np.zeros((len(ahead), part.shape[1]), np.float32) for part in (summary, level))
    return Seasonal(*by_series, *(np.zeros(part.shape[:-2] + ahead.shape, np.float32) for part in by_lead))
