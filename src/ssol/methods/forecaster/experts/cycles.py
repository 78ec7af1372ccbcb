"""The steady shape of a series' cycle."""

from functools import lru_cache

import numpy as np
from scipy.fft import irfft, rfft

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, clipped, dot, ratio

_NOISY_CYCLES = 16
_LEAST_GROWTH, _MOST_GROWTH = np.float32(-0.95), np.float32(20)
# The clock of a 28 February before a leap day, so that a period of 365.25 days follows the calendar exactly.
_LEAP = 1153


@compiled
def moving_mean(values: np.ndarray, seen: np.ndarray, first: np.ndarray, width: int) -> np.ndarray:
    """The centred mean of `width` rows, carried on in a straight line to both ends. `values` are 0 where not seen."""
    trend, half, last = np.empty(values.shape, np.float32), width // 2, values.shape[1] - width
    for series in range(len(values)):
        means, total, count = trend[series, half:], 0.0, ZERO
        for row in range(width - 1):
            total += values[series, row]
            count += seen[series, row]
        entering, counted = values[series, width - 1 :], seen[series, width - 1 :]
        for row in range(last + 1):
            means[row] = np.float32(total + entering[row]) / max(count + counted[row], ONE)
            total += np.float64(entering[row]) - values[series, row]
            count += counted[row] - seen[series, row]
        start = min(first[series, 0], last)
        apart = max(min(width, last - start), width / 2)
        early, late = means[start], means[last]
        before = (means[min(start + width, last)] - early) / apart
        after = (late - means[max(last - width, start)]) / apart
        for row in range(start + half):
            trend[series, row] = early + before * (row - half - start)
        for step in range(1, width - half):
            means[last + step] = late + after * step
    return trend


def place_in_cycle(clock: np.ndarray, period: float) -> np.ndarray:
    """A clock on which the period is whole, since it now and then stands still for a row, as on a leap day."""
    return np.floor((clock - _LEAP) * (int(period) / period) + 1e-7).astype(np.int64)


class Folding:
    """Between rows and [past cycle, phase], where phase 0 is that of the first future row."""

    def __init__(self, period: float, rows: int, clock: np.ndarray) -> None:
        self.period, self.length = period, int(period)
        self.cycles = -(-rows // self.length)
        self.clock = (clock[:1] if period == self.length or (clock == clock[0]).all() else clock)[:, None]
        self.origin = place_in_cycle(self.clock, period)
        places = self.origin + np.arange(-self.cycles * self.length, 0)
        sources = np.ceil(places * (period / self.length) - 1e-7).astype(np.int64) + (_LEAP + rows - self.clock)
        # [series or 1, cell]: the row of each, or a negative number before the first.
        self.sources = sources.astype(np.int32)

    def phases(self, leads: np.ndarray) -> np.ndarray:
        """[series or 1, lead]"""
        return (place_in_cycle(self.clock + leads, self.period) - self.origin) % self.length


@inner
def fold(values: np.ndarray, sources: np.ndarray, seen: np.ndarray, out: np.ndarray) -> None:
    """One series' rows as cells, which are 0 where they are not `seen`."""
    for cell in range(len(sources)):
        out[cell] = values[max(sources[cell], 0)] * seen[cell]


@inner
def by_phase(weights: np.ndarray, cells: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """The weighted sum over the cycles. Halves are added, since loops over a short cycle are slow."""
    for cell in range(len(cells)):
        room[cell] = weights[cell] * cells[cell]
    cycles = len(cells) // len(out)
    while cycles > 1:
        moved, cycles = cycles // 2, cycles - cycles // 2
        later = room[cycles * len(out) :]
        for cell in range(moved * len(out)):
            room[cell] += later[cell]
    for phase in range(len(out)):
        out[phase] = room[phase]


@inner
def _errors(
    departures: np.ndarray, sizes: np.ndarray, shape: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> float:
    """Of a shape that is repeated in these sizes. Gives the weighted sum of their own sizes."""
    done = len(shape)
    for phase in range(done):
        out[phase] = shape[phase]
    while done < len(out):
        later = out[done:]
        for cell in range(min(done, len(later))):
            later[cell] = out[cell]
        done *= 2
    total = ZERO
    for cell in range(len(out)):
        out[cell] = departures[cell] - sizes[cell] * out[cell]
        total += weights[cell] * abs(out[cell])
    return total


@inner
def _growth(trend: float, level: float, over_height: float) -> float:
    return min(max((trend - level) * over_height, _LEAST_GROWTH), _MOST_GROWTH)


@compiled
def _fit(
    values: np.ndarray,
    seen: np.ndarray,
    trend: np.ndarray,
    over_height: np.ndarray,
    present: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    length: int,
) -> tuple[np.ndarray, ...]:
    """The cells seen, the last errors, the weight and the shape by phase, and the figures named at the end."""
    every, cells = len(values), len(weights)
    noisy = min(cells, _NOISY_CYCLES * length)
    folded, noise = np.empty((every, cells), np.float32), np.empty((every, noisy), np.float32)
    counts, shapes = np.empty((every, length), np.float32), np.empty((every, length), np.float32)
    figures, work = np.empty((4, every), np.float32), np.empty((9, cells), np.float32)
    departures, grown, sizes, errors, room = work[0], work[1], work[2], work[3], work[4]
    sums, growths, trial, squares = work[5, :length], work[6, :length], work[7, :length], work[8]
    for cell in range(cells):
        squares[cell] = weights[cell] * weights[cell]
    for series in range(every):
        rows, there, count, shape = sources[series % len(sources)], folded[series], counts[series], shapes[series]
        level, steepness, counted = trend[series, -1], over_height[series, 0], present[series, 0]
        for cell in range(cells):
            room[cell] = counted if rows[cell] >= 0 else ZERO
        fold(seen[series], rows, room, there)
        fold(values[series], rows, there, departures)
        fold(trend[series], rows, there, grown)
        total, departure = ZERO, ZERO
        for cell in range(cells):
            departures[cell] -= grown[cell]
            grown[cell] = _growth(grown[cell], level, steepness) * there[cell]
            sizes[cell] = there[cell] + grown[cell]
            total += weights[cell] * there[cell]
            departure += weights[cell] * abs(departures[cell])
        by_phase(weights, there, room, count)
        by_phase(weights, departures, room, sums)
        by_phase(weights, grown, room, growths)
        for phase in range(length):
            shape[phase] = ratio(sums[phase], count[phase])
            trial[phase] = ratio(sums[phase], count[phase] + growths[phase])
        flat = ratio(_errors(departures, there, shape, weights, errors), total)
        scaled = ratio(_errors(departures, sizes, trial, weights, errors), total)
        proportional = np.float32(1 / (1 + min((scaled + 1e-6) / (flat + 1e-6 + 1e-12), 3.0) ** 20 / 2))
        for cell in range(cells):
            sizes[cell] = there[cell] + proportional * grown[cell]
        for phase in range(length):
            growths[phase] = count[phase] + proportional * growths[phase]
            shape[phase] = ratio(sums[phase], growths[phase])
        # A spike, or the step to a new level, is no part of the shape.
        limit = np.float32(4) * ratio(_errors(departures, sizes, shape, weights, errors), total)
        for cell in range(cells):
            errors[cell] = clipped(errors[cell], limit)
        by_phase(weights, errors, room, sums)
        for phase in range(length):
            shape[phase] += ratio(sums[phase], growths[phase])
        last = cells - noisy
        _errors(departures[last:], sizes[last:], shape, weights, errors[:noisy])
        for cell in range(noisy):
            noise[series, cell] = clipped(errors[cell], limit + limit)

        by_phase(squares, there, room, sums)
        by_phase(there[last:], there[last:], room, trial)
        spare, share = ZERO, ZERO
        for phase in range(length):
            spare += trial[phase] * (ONE - min(ratio(ONE, count[phase]), ONE) ** 2)
            share += ratio(sums[phase], count[phase] * count[phase])
        spare = min(spare, max(dot(there, there) - np.float32(length), ZERO))
        figures[0, series], figures[1, series] = proportional, ratio(departure, total)
        figures[2, series], figures[3, series] = share / max(spare, ONE), spare**2 / (spare**2 + length / 4)
    return folded, noise, counts, shapes, figures


@compiled
def _steady(
    shapes: np.ndarray, phases: np.ndarray, trend: np.ndarray, over_height: np.ndarray, proportional: np.ndarray
) -> np.ndarray:
    steady = np.empty(trend.shape, np.float32)
    for series in range(len(trend)):
        level, steepness, share = trend[series, -1], over_height[series, 0], proportional[series, 0]
        for row in range(trend.shape[1]):
            steady[series, row] = ONE + share * _growth(trend[series, row], level, steepness)
        fold(shapes[series], phases[series % len(phases)], steady[series], steady[series])
    return steady


@lru_cache(64)
def _bands(harmonics: int) -> np.ndarray:
    """Averages power over neighbouring harmonics; the higher, the more of them."""
    number = np.arange(1, harmonics + 1)
    near = np.exp(-0.5 * ((number[:, None] - number) / (0.3 + 0.2 * number)) ** 2)
    near[near < 1e-4] = 0
    return (near / near.sum(0)).astype(np.float32)


def _power(spectra: np.ndarray) -> np.ndarray:
    """Of [series, cycle, harmonic], summed over the cycles and without the mean."""
    parts = spectra.view(np.float32)
    squares = np.einsum("scp,scp->sp", parts, parts)
    return squares[:, 2::2] + squares[:, 3::2]


class Cycle:
    """`steady` [series, row] is the part of `values` that the cycle explains."""

    def __init__(
        self,
        period: float,
        values: np.ndarray,
        seen: np.ndarray,
        first: np.ndarray,
        zero: np.ndarray,
        clock: np.ndarray,
    ) -> None:
        """`zero` [series, 1] is −inf for a series whose cycle cannot be a ratio to its level."""
        values, seen = (np.ascontiguousarray(part, np.float32) for part in (values, seen))
        self.folding = folding = Folding(period, values.shape[1], clock)
        length, self.first, self.rows_seen = folding.length, first, seen
        self.repeats = ((values.shape[1] - first) / length).astype(np.float32)
        self.present = (self.repeats >= 1).astype(np.float32)
        self.weights = (1 / (1 + np.arange(folding.cycles, dtype=np.float32)[::-1] / 8)).repeat(length)
        trend = moving_mean(values, seen, first, length)
        self.level = trend[:, -1:]
        over_height = 1 / np.maximum(self.level - zero, 0.05, dtype=np.float32)
        fitted = _fit(values, seen, trend, over_height, self.present, folding.sources, self.weights, length)
        self.seen, errors, self.count, plain, figures = fitted
        self.proportional, self.departure, noise_share, belief = figures[..., None]
        self.plain = plain - plain.mean(1, keepdims=True)
        # Wiener's filter: each harmonic is kept as far as it stands above the same harmonic of the errors.
        spectrum, bands = rfft(self.plain), _bands(length // 2)
        noise = _power(rfft(errors.reshape(len(values), -1, length))) * noise_share
        spectrum[:, 1:] *= (1 - ratio(noise @ bands, _power(spectrum[:, None]) @ bands)).clip(0, 1) * belief
        self.shape = irfft(spectrum, length)
        phases = folding.phases(np.arange(-values.shape[1], 0)).astype(np.int32)
        self.steady = _steady(self.shape, phases, trend, over_height, self.proportional)
