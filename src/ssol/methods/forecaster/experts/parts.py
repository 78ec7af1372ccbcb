"""The parts of a series that can be foreseen: what known columns do to it, and its cycles.

Series are [series, row]. They end together and may begin at different rows. Known columns act by ridge regression
within each series' own history.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

TINY = np.float32(1e-12)
_RIDGE = 0.01
_SHRINKAGE = 2.0
_USUAL_SPAN = 7
_MEMORIES = np.array([0.0, 0.5, 0.8, 0.95])
_RECORD = 3
_PAST_CYCLES = 7
# The clock of a 28 February before a leap day, so that a period of 365.25 days follows the calendar exactly.
_LEAP = 1153


def squash(values: np.ndarray) -> np.ndarray:
    """Linear near zero and logarithmic far from it."""
    return np.copysign(np.log1p(np.abs(values)), values)


def picked(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each series' values at its own `places` [series or 1, any], which must lie within it."""
    if len(places) == 1:
        return values.take(places[0], 1)
    return values.take(places + np.arange(0, values.size, values.shape[1])[:, None])


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Zero over zero is zero."""
    return top / (bottom + TINY)


def middle_of_three(values: np.ndarray) -> np.ndarray:
    """The median of each inner row and its two neighbours, which no lone spike moves."""
    before, here, after = values[:, :-2], values[:, 1:-1], values[:, 2:]
    return np.maximum(np.minimum(before, here), np.minimum(np.maximum(before, here), after))


def window_sums(values: np.ndarray, width: int) -> np.ndarray:
    """[..., row − width + 1]"""
    total = values.cumsum(-1)
    sums = total[..., width - 1 :].copy()
    sums[..., 1:] -= total[..., :-width]
    return sums


class MovingMean:
    """The centred mean of `width` rows, carried on in a straight line to both ends of each series."""

    def __init__(self, seen: np.ndarray, first: np.ndarray, width: int) -> None:
        self.width, rows = width, seen.shape[1]
        self.share = np.float32(1 / width) if seen.all() else 1 / np.maximum(window_sums(seen, width), 1)
        # Places among the whole windows, of which the first is centred on row `width // 2`.
        last = rows - width
        self.first = np.minimum(first, last)
        self.inner = np.concatenate((np.minimum(self.first + width, last), np.maximum(last - width, self.first)), 1)
        self.apart = np.maximum(self.inner[:, :1] - self.first, width / 2).astype(np.float32)
        early = np.arange(int(self.first.max()) + width // 2, dtype=np.float32) - width // 2
        self.early: np.ndarray = early - self.first.astype(np.float32)
        self.late = np.arange(1, width - width // 2, dtype=np.float32)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`values` are zero where they are not seen."""
        means = window_sums(values, self.width) * self.share
        start, inner, end = picked(means, self.first), picked(means, self.inner), means[:, -1:]
        after = end + (end - inner[:, 1:]) / self.apart * self.late
        trend: np.ndarray = np.concatenate((values[:, : self.width // 2], means, after), 1)
        before = start + (inner[:, :1] - start) / self.apart * self.early
        np.copyto(trend[:, : self.early.shape[1]], before, where=self.early < 0)
        return trend


class Effect(NamedTuple):
    """Each is [series, lead]."""

    total: np.ndarray
    change: np.ndarray
    """From the last rows."""
    disagreement: np.ndarray
    """What slow and quick swings differ by."""
    doubt: np.ndarray


class Effects(NamedTuple):
    past: np.ndarray
    """[series, row or 1]"""
    future: Effect
    explained: np.ndarray
    """[series, 2]: the share of the quick and of the slow swings."""


def _without_cycle(columns: np.ndarray, seen: np.ndarray, period: int, least: int) -> np.ndarray:
    pad = ((0, 0), (0, 0), (-columns.shape[2] % period, 0))
    cells, counted = (np.pad(part, pad).reshape(*part.shape[:2], -1, period) for part in (columns, seen))
    count = counted.sum(2, keepdims=True)
    cells -= ratio(cells.sum(2, keepdims=True), count) * (count >= least) * counted
    return cells.reshape(*columns.shape[:2], -1)[..., pad[2][0] :]


def _regression(swings: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the first column on the others: coefficients, each shrunk by its doubt; that doubt; the share explained."""
    weights = seen / (1 + np.arange(seen.shape[2], 0, -1, dtype=np.float32) / 400)
    for robust in (True, False):
        products = ((swings * weights) @ swings.swapaxes(1, 2)).astype(np.float64)
        gram = products[:, 1:, 1:]
        inverse = np.linalg.inv(gram + np.eye(gram.shape[1]) * (_RIDGE * gram + 1e-3))
        # The second step takes back what the ridge took from columns that are not collinear.
        slopes = inverse @ products[:, 1:, :1]
        slopes = (slopes + inverse @ (products[:, 1:, :1] - gram @ slopes)).astype(np.float32).swapaxes(1, 2)
        errors = swings[:, :1] - slopes @ swings[:, 1:]
        if robust:  # One step of Huber's weights.
            limit = 2.5 * ratio((np.abs(errors) * weights).sum(2, keepdims=True), weights.sum(2, keepdims=True))
            weights = weights * ratio(limit + 1e-9, np.maximum(np.abs(errors), limit + 1e-9))
    squares, rows = (errors**2 * weights).sum(2), seen.sum(2)
    memory = ratio((errors[..., 1:] * errors[..., :-1]).sum(2), (errors**2).sum(2)).clip(0, 0.9)
    variance = ratio(squares, weights.sum(2)) * rows / np.maximum(0.8 * rows - gram.shape[1] - 1, 0.1)
    doubt = (variance * (1 + memory) / (1 - memory) * inverse.diagonal(0, 1, 2)).astype(np.float32)
    slopes = slopes[:, 0] * (1 - _SHRINKAGE * ratio(doubt, slopes[:, 0] ** 2)).clip(0)
    return slopes, doubt, (1 - ratio(squares + 1e-9, products[:, 0, :1] + 1e-9)).astype(np.float32)


def effects(
    values: np.ndarray, seen: np.ndarray, known: np.ndarray | None, periods: tuple[float, ...], leads: np.ndarray
) -> Effects:
    """`known` is [series, column, row], and runs on into the future.

    Level and cycles are taken out of the columns and the series alike, or a rising price would explain a trend.
    """
    if known is None:
        past, none, shares = (np.zeros((len(values), width), np.float32) for width in (1, len(leads), 2))
        return Effects(past, Effect(none, none, none, none), shares)
    rows, seen = values.shape[1], seen[:, None]
    known = known - ratio((known[..., :rows] * seen).sum(2, keepdims=True), seen.sum(2, keepdims=True))
    columns = np.concatenate((values[:, None], known[..., :rows] * seen), 1)
    cycles = [int(period) for period in periods if period == int(period) and period < rows]
    span = max(_USUAL_SPAN, int(periods[0])) if periods else _USUAL_SPAN
    found = []
    for width in (span, 5 * span):
        pad = ((0, 0), (0, 0), (width // 2, (width - 1) // 2))
        sums, counts = (window_sums(np.pad(part, pad), width) for part in (columns, seen))
        swings = (columns - ratio(sums, counts)) * seen
        for period, least in zip(cycles, (2, 3), strict=False):
            swings = _without_cycle(swings, seen, period, least)
        found.append(_regression(swings, seen))
    (quick, quick_doubt, quick_share), (slow, slow_doubt, slow_share) = found
    # Halfway between trusting both alike and trusting each by its precision.
    share = ratio(np.sqrt(quick_doubt), np.sqrt(quick_doubt) + np.sqrt(slow_doubt))
    slopes = (quick + share * (slow - quick))[:, None]
    ahead = known[..., rows + leads]
    change = ahead - ratio(columns[:, 1:, -span:].sum(2, keepdims=True), seen[..., -span:].sum(2, keepdims=True))
    doubt = np.sqrt(np.minimum(np.minimum(quick_doubt, slow_doubt), 1)[:, None] @ change**2)
    future = (slopes @ ahead, slopes @ change, (slow - quick)[:, None] @ change, doubt)
    past, explained = (slopes @ columns[:, 1:])[:, 0], np.hstack((quick_share, slow_share))
    return Effects(past, Effect(*np.stack(future)[:, :, 0]), explained)


def place_in_cycle(clock: np.ndarray, period: float) -> np.ndarray:
    """A clock on which the period is whole, since it now and then stands still for a row, as on a leap day."""
    return np.floor((clock - _LEAP) * (int(period) / period) + 1e-7).astype(np.int64)


class Folding:
    """Between rows and [series, past cycle, phase], where phase 0 is that of the first future row."""

    def __init__(self, period: float, rows: int, clock: np.ndarray) -> None:
        self.period, self.length, self.rows = period, int(period), rows
        self.cycles = -(-rows // self.length)
        self.whole = period == self.length
        if not self.whole:
            self.clock = (clock[:1] if (clock == clock[0]).all() else clock)[:, None]
            self.origin = place_in_cycle(self.clock, period)
            places = self.origin + np.arange(-self.cycles * self.length, 0)
            sources = np.ceil(places * (period / self.length) - 1e-7).astype(np.int64) + _LEAP - self.clock + rows
            self.sources, self.inside = sources.clip(0), sources >= 0
            self.past = self.phases(np.arange(-rows, 0))

    def phases(self, leads: np.ndarray) -> np.ndarray:
        """[series or 1, lead]"""
        places = leads[None] if self.whole else place_in_cycle(self.clock + leads, self.period) - self.origin
        return places % self.length

    def fold(self, values: np.ndarray) -> np.ndarray:
        """Zeros stand for the rows before the first."""
        if not self.whole:
            values = picked(values, self.sources) * self.inside
        elif short := -self.rows % self.length:
            values = np.concatenate((np.zeros((len(values), short), values.dtype), values), 1)
        return values.reshape(len(values), self.cycles, self.length)

    def unfold(self, shape: np.ndarray) -> np.ndarray:
        return np.tile(shape, self.cycles)[:, -self.rows :] if self.whole else picked(shape, self.past)


@lru_cache(64)
def _cycle_weights(cycles: int) -> tuple[np.ndarray, np.ndarray]:
    """The steady shape's weights, and those of each memory as it stood 0 to `_RECORD` cycles ago."""
    age = np.arange(cycles - 1, -1, -1)
    since = age - np.arange(_RECORD + 1)[:, None, None]
    memories = np.where(since >= 0, (_MEMORIES[:, None] + 0.01) ** np.minimum(since.clip(0), 200), 0)
    memories[memories < 1e-8] = 0
    return (1 / (1 + age / 8)).astype(np.float32), memories.reshape(-1, cycles).astype(np.float32)


@lru_cache(64)
def _bands(harmonics: int) -> np.ndarray:
    """Averages power over neighbouring harmonics; the higher, the more of them."""
    number = np.arange(1, harmonics + 1)
    near = np.exp(-0.5 * ((number[:, None] - number) / (0.3 + 0.2 * number)) ** 2)
    near[near < 1e-4] = 0
    return (near / near.sum(0)).astype(np.float32)


def _power(values: np.ndarray) -> np.ndarray:
    spectrum = np.fft.rfft(values)[..., 1:]
    return spectrum.real**2 + spectrum.imag**2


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
        self.folding = folding = Folding(period, values.shape[1], clock)
        self.mean = MovingMean(seen, first, folding.length)
        self.repeats = ((values.shape[1] - first) / folding.length).astype(np.float32)
        self.present = (self.repeats >= 1).astype(np.float32)
        self.seen = folding.fold(seen * self.present)
        self.weights, self.memories = _cycle_weights(folding.cycles)
        self.count = self.weights @ self.seen
        trend = self.mean(values)
        self.level = trend[:, -1:]
        height = np.maximum(self.level - zero, np.float32(0.05))
        growth = ((trend - self.level) / height).clip(-0.95, 20)
        departures, grown = folding.fold(values - trend) * self.seen, folding.fold(growth) * self.seen
        (_, flat), (_, scaled) = self._fitted(departures, self.seen), self._fitted(departures, self.seen + grown)
        flat, scaled = self._size(flat), self._size(scaled)
        self.proportional = 1 / (1 + ratio(scaled + 1e-6, flat + 1e-6).clip(0, 3) ** 20 / 2)
        sizes = self.seen + self.proportional[..., None] * grown
        self.plain, errors = self._fitted(departures, sizes)
        # A spike, or the step to a new level, is no part of the shape.
        limit = 4 * self._size(errors)[..., None]
        self.plain += ratio(self.weights @ errors.clip(-limit, limit), self.weights @ sizes)
        errors = (departures - sizes * self.plain[:, None]).clip(-2 * limit, 2 * limit)
        self.plain -= self.plain.mean(1, keepdims=True)
        self.shape = self._trusted(errors)
        self.steady = folding.unfold(self.shape) * (1 + self.proportional * growth)
        self._departure = self._size(departures)

    def _fitted(self, departures: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape = ratio(self.weights @ departures, self.weights @ sizes)
        return shape, departures - sizes * shape[:, None]

    def _size(self, cells: np.ndarray) -> np.ndarray:
        return ratio((self.weights @ np.abs(cells)).sum(1, keepdims=True), self.count.sum(1, keepdims=True))

    def _trusted(self, errors: np.ndarray) -> np.ndarray:
        """Wiener's filter: each harmonic is kept as far as it stands above the same harmonic of the errors."""
        length, recent = self.folding.length, self.seen[:, -16:]
        spare = (recent.sum(1) * (1 - ratio(self.weights[-1], self.count).clip(0, 1) ** 2)).sum(1, keepdims=True)
        spare = np.minimum(spare, np.maximum(self.seen.sum((1, 2))[:, None] - length, 0))
        share = ratio(self.weights**2 @ self.seen, self.count**2).mean(1, keepdims=True)
        bands, spectrum = _bands(length // 2), np.fft.rfft(self.plain)
        noise = _power(errors[:, -16:]).sum(1) * (share * length / np.maximum(spare, 1))
        kept = 1 - ratio(noise @ bands, np.abs(spectrum[:, 1:]) ** 2 @ bands)
        spectrum[:, 1:] *= kept.clip(0, 1) * (spare**2 / (spare**2 + length / 4))
        return np.fft.irfft(spectrum, length)

    def describe(
        self,
        values: np.ndarray,
        rest: np.ndarray,
        resting: np.ndarray,
        centre: np.ndarray,
        unit: np.ndarray,
        leads: np.ndarray,
        ahead: np.ndarray,
    ) -> Seasonal:
        """`rest` is `values` without any steady shape, and `resting` marks the rows at zero."""
        folding, seen, series = self.folding, self.seen, len(values)
        errors = folding.fold(rest - self.mean(rest)) * seen
        means = ratio(self.memories @ errors, self.memories @ seen).reshape(series, _RECORD + 1, len(_MEMORIES), -1)
        count = min(_RECORD, folding.cycles)
        later, counted = errors[:, : -count - 1 : -1, None], seen[:, : -count - 1 : -1, None]
        missed = (np.abs(later - means[:, 1 : count + 1]) * counted).sum((1, 3))
        repeated = ratio((later * means[:, 1 : count + 1]).sum((1, 3)), (later**2).sum((1, 3)))
        spread, size = ratio(self.weights @ np.abs(errors), self.count), self._size(errors)
        spectrum = np.fft.rfft(means[:, 0, 1])
        spectrum[:, 2 + int(folding.length**0.5 / 2) :] = 0
        shapes = [self.plain - self.shape, *means[:, 0].transpose(1, 0, 2)]
        shapes += [np.fft.irfft(spectrum, folding.length), self._ranked(errors, means[:, 0, 3], [3])[0]]
        past = folding.fold(values) * seen
        usual = np.where(self.count > 0, ratio(self.weights @ past, self.count), self.level * self.present)
        least, low, median, high, most = self._ranked(past, usual, [0, 1, 3, 5, 6])
        latest = np.where(seen[:, -1] > 0, past[:, -1], median)
        at_rest = ratio(self.weights @ (folding.fold(resting) * seen), self.count)
        alike = np.stack((latest, least, median, most)) - centre * self.present
        cells = np.concatenate((np.stack((*shapes, self.shape, *alike, high - low, spread)) / unit, at_rest[None]))
        phases = folding.phases(leads)
        cells = cells.take(phases[0], 2) if len(phases) == 1 else np.take_along_axis(cells, phases[None], 2)
        strength = np.abs(self.shape).mean(1, keepdims=True)
        sizes = (strength, size, self._departure, self.shape[:, -1:], spread[:, -1:])
        along, whole = ((part * self.shape).mean(1, keepdims=True) for part in (errors[:, -1], self.shape))
        lately = along / (whole + (0.05 * unit) ** 2)
        summary = (
            np.log1p(self.repeats) * self.present,
            np.log(np.float32(folding.length)) / 2 * self.present,
            self.proportional * self.present,
            squash(np.concatenate(sizes, 1) / unit),
            squash(lately.clip(-5, 5)) * 2,
            3 * np.log((missed + 1e-6) / (np.abs(later).sum((1, 3)) + 1e-6)).clip(-1.5, 1.5),
            2 * repeated.clip(-2, 2),
        )
        level, turned = (self.level - centre) / unit * self.present, ahead / np.float32(folding.period)
        turns = np.stack((np.cos(np.float32(2 * np.pi) * turned), np.log1p(turned))) * self.present
        return Seasonal(np.concatenate(summary, 1), level, cells[: len(shapes)], turns, *cells[len(shapes) :])

    def _ranked(self, cells: np.ndarray, usual: np.ndarray, ranks: list[int]) -> np.ndarray:
        """[rank, series, phase] among the last seven cycles, where `usual` stands in for those not seen."""
        count = min(_PAST_CYCLES, self.folding.cycles)
        last = np.repeat(usual[..., None], _PAST_CYCLES, 2)
        np.copyto(last[..., :count], cells[:, -count:].swapaxes(1, 2), where=self.seen[:, -count:].swapaxes(1, 2) > 0)
        last.sort()
        return last.transpose(2, 0, 1)[ranks]


@cache
def _any_cycle() -> Seasonal:
    rows, one, lead = np.ones((1, 2), np.float32), np.ones((1, 1), np.float32), np.zeros(1, int)
    return Cycle(2, rows, rows, lead[None], one, lead).describe(rows, rows, rows, one, one, lead, one)


def no_cycle(ahead: np.ndarray) -> Seasonal:
    """Zeros, in the shapes that a cycle would give."""
    summary, level, *by_lead = _any_cycle()
    by_series = (np.zeros((len(ahead), part.shape[1]), np.float32) for part in (summary, level))
    return Seasonal(*by_series, *(np.zeros(part.shape[:-2] + ahead.shape, np.float32) for part in by_lead))
