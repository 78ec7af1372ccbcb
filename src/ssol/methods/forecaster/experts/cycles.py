"""The steady shape of a series' cycle."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft

from ssol.compiled import compiled, inner
from ssol.methods.forecaster.experts.arrays import ONE, ZERO, Number, beyond_rounding, clipped, dot, ratio

_NOISY_CYCLES = 16
REPEATS, LEVEL, PROPORTIONAL, DEPARTURE, _OVER_HEIGHT, _NOISE_SHARE, _BELIEF = range(7)
"""The rows of a cycle's figures: how often it has come round, the trend's last value, how far the shape grows with the
trend, and the usual distance from the trend; and those that its fit needs."""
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


class Folding(NamedTuple):
    """Between rows and cells [past cycle × phase], where phase 0 is that of the first future row."""

    period: float
    clock: np.ndarray
    """[series or 1, 1]"""
    sources: np.ndarray
    """[series or 1, cell]: the row of each, or a negative number before the first."""
    past: np.ndarray
    """[series or 1, row]: the phase of each."""
    weights: np.ndarray
    """[cell]: in the steady shape."""

    def phases(self, leads: np.ndarray) -> np.ndarray:
        """[series or 1, lead]"""
        return _phases(self.period, self.clock, leads)


def _phases(period: float, clock: np.ndarray, leads: np.ndarray) -> np.ndarray:
    places = (
        leads[None] if period == int(period) else place_in_cycle(clock + leads, period) - place_in_cycle(clock, period)
    )
    return (places % int(period)).astype(np.uint32)


@lru_cache(8)
def _folding(period: float, rows: int, clocks: tuple[int, ...]) -> Folding:
    length, clock = int(period), np.array(clocks)[:, None]
    cycles = -(-rows // length)
    places = place_in_cycle(clock, period) + np.arange(-cycles * length, 0)
    sources = np.ceil(places * (period / length) - 1e-7).astype(np.int64) + (_LEAP + rows - clock)
    weights = (1 / (1 + np.arange(cycles, dtype=np.float32)[::-1] / 8)).repeat(length)
    return Folding(period, clock, sources.astype(np.int32), _phases(period, clock, np.arange(-rows, 0)), weights)


@inner
def fold(values: np.ndarray, sources: np.ndarray, seen: np.ndarray, out: np.ndarray) -> None:
    """One series' rows as cells, which are 0 where they are not `seen`. Rows are copied in unbroken runs."""
    start = 0
    while sources[start] < 0:
        out[start], start = 0, start + 1
    while start < len(sources):
        count = len(sources) - start
        while sources[start + count - 1] - sources[start] != count - 1:
            count //= 2
        rows, marks, cells = values[sources[start] :], seen[start:], out[start:]
        for cell in range(count):
            cells[cell] = rows[cell] * marks[cell]
        start += count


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
) -> Number:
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
        out[cell] = beyond_rounding(departures[cell] - sizes[cell] * out[cell])
        total += weights[cell] * abs(out[cell])
    return total


@inner
def _growth(trend: Number, level: Number, over_height: Number) -> Number:
    return min(max((trend - level) * over_height, _LEAST_GROWTH), _MOST_GROWTH)


@compiled
def _fit(
    values: np.ndarray,
    seen: np.ndarray,
    trend: np.ndarray,
    first: np.ndarray,
    zero: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    length: int,
) -> tuple[np.ndarray, ...]:
    """The cells seen; the last cycles' errors and then the shape; the weight by phase; and the figures."""
    every, cells = len(values), len(weights)
    noisy = min(cells, _NOISY_CYCLES * length)
    folded, noise = np.empty((every, cells), np.float32), np.empty((every, noisy + length), np.float32)
    counts = np.empty((every, length), np.float32)
    figures, work = np.empty((_BELIEF + 1, every), np.float32), np.empty((9, cells), np.float32)
    departures, grown, sizes, errors, room = work[0], work[1], work[2], work[3], work[4]
    sums, growths, trial, squares = work[5, :length], work[6, :length], work[7, :length], work[8]
    for cell in range(cells):
        squares[cell] = weights[cell] * weights[cell]
    for series in range(every):
        rows, there, count, shape = (
            sources[series % len(sources)],
            folded[series],
            counts[series],
            noise[series, noisy:],
        )
        level, repeats = trend[series, -1], np.float32((values.shape[1] - first[series, 0]) / length)
        steepness, counted = np.float32(1 / max(level - zero[series, 0], 0.05)), ONE if repeats >= 1 else ZERO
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
        spare = share = mean = ZERO
        for phase in range(length):
            mean += shape[phase]
        for phase in range(length):
            shape[phase] -= mean / np.float32(length)
            spare += trial[phase] * (ONE - min(ratio(ONE, count[phase]), ONE) ** 2)
            share += ratio(sums[phase], count[phase] * count[phase])
        spare = min(spare, max(dot(there, there) - np.float32(length), ZERO))
        departure, share, belief = (
            ratio(departure, total),
            share / max(spare, ONE),
            np.float32(spare**2 / (spare**2 + length / 4)),
        )
        for place, figure in enumerate((repeats, level, proportional, departure, steepness, share, belief)):
            figures[place, series] = figure
    return folded, noise, counts, figures


@compiled
def _without_shape(
    values: np.ndarray, seen: np.ndarray, trend: np.ndarray, shapes: np.ndarray, phases: np.ndarray, figures: np.ndarray
) -> np.ndarray:
    rest = np.empty(trend.shape, np.float32)
    for series in range(len(trend)):
        level, steepness, share = figures[LEVEL, series], figures[_OVER_HEIGHT, series], figures[PROPORTIONAL, series]
        shape, its = shapes[series], phases[series % len(phases)]
        for row in range(len(its)):
            rest[series, row] = shape[its[row]]
        for row in range(len(its)):
            steady = rest[series, row] * (ONE + share * _growth(trend[series, row], level, steepness))
            rest[series, row] = values[series, row] - steady * seen[series, row]
    return rest


@lru_cache(64)
def _bands(harmonics: int) -> np.ndarray:
    """Averages power over neighbouring harmonics; the higher, the more of them."""
    number = np.arange(1, harmonics + 1)
    near = np.exp(-0.5 * ((number[:, None] - number) / (0.3 + 0.2 * number)) ** 2)
    near[near < 1e-4] = 0
    return (near / near.sum(0)).astype(np.float32)


@compiled
def _powers(spectra: np.ndarray) -> np.ndarray:
    """[2, series, harmonic] without the mean: of the errors, and of the shape, which is the last of each series."""
    powers = np.zeros((2, len(spectra), spectra.shape[2] - 1), np.float32)
    for series in range(len(spectra)):
        for cycle in range(spectra.shape[1]):
            power, its = powers[int(cycle == spectra.shape[1] - 1), series], spectra[series, cycle, 1:]
            for harmonic in range(len(its)):
                power[harmonic] += its[harmonic].real * its[harmonic].real + its[harmonic].imag * its[harmonic].imag
    return powers


@compiled
def _trusted(spectra: np.ndarray, powers: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """Wiener's filter: each harmonic of the shape is kept as far as it stands above the same harmonic of the errors."""
    kept = np.zeros((len(spectra), spectra.shape[2]), np.complex64)
    for series in range(len(spectra)):
        for harmonic in range(powers.shape[2]):
            noise = ratio(powers[0, series, harmonic] * figures[_NOISE_SHARE, series], powers[1, series, harmonic])
            kept[series, harmonic + 1] = spectra[series, -1, harmonic + 1] * (
                max(ONE - noise, ZERO) * figures[_BELIEF, series]
            )
    return kept


class Cycle:
    """`shape` is [series, phase], and `rest` [series, row] is what it leaves of `values`."""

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
        values, seen, zero = (np.ascontiguousarray(part, np.float32) for part in (values, seen, zero))
        length, rows = int(period), values.shape[1]
        clocks = [0] if period == length else clock[:1].tolist() if (clock == clock[0]).all() else clock.tolist()
        self.folding = folding = _folding(period, rows, tuple(clocks))
        self.first, self.rows_seen, trend = first, seen, moving_mean(values, seen, first, length)
        fitted = _fit(values, seen, trend, first, zero, folding.sources, folding.weights, length)
        self.seen, last_cycles, self.count, self.figures = fitted
        self.plain, spectra = last_cycles[:, -length:].copy(), rfft(last_cycles.reshape(len(values), -1, length))
        self.shape = irfft(_trusted(spectra, _powers(spectra) @ _bands(length // 2), self.figures), length)
        self.rest = _without_shape(values, seen, trend, self.shape, folding.past, self.figures)
