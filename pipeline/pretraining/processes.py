"""The random parts that simulated series are made of. Arrays are [series, row], and parameters [series, 1]."""

import numpy as np

from ssol.methods.forecaster.experts.cycles import place_in_cycle


class Dice:
    def __init__(self, rng: np.random.Generator, series: int, rows: int) -> None:
        self.rng, self.series, self.rows = rng, series, rows
        self.time = np.arange(rows, dtype=np.float32)

    def chance(self, probability: float | np.ndarray) -> np.ndarray:
        return self.rng.random((self.series, 1)) < probability

    def between(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, (self.series, 1)).astype(np.float32)

    def size(self, low: float, high: float) -> np.ndarray:
        """Uniform in the logarithm."""
        return np.exp(self.between(np.log(low), np.log(high)))

    def about(self, mean: float = 0.0, deviation: float = 1.0) -> np.ndarray:
        return self.rng.normal(mean, deviation, (self.series, 1)).astype(np.float32)

    def sign(self, upward: float = 0.5) -> np.ndarray:
        return np.where(self.chance(upward), np.float32(1), np.float32(-1))

    def normal(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal((self.series, *(shape or (self.rows,))), np.float32)

    def events(self, rate: np.ndarray | float) -> np.ndarray:
        return self.rng.random((self.series, self.rows), np.float32) < rate

    def shocks(self, heavy: float = 0.6) -> np.ndarray:
        """Of unit variance; for some series with heavy tails."""
        tails = self.chance(heavy) * self.between(0.1, 0.7)
        return self.normal() * np.exp(tails * self.normal() - tails**2)

    def hovering(self, memory: np.ndarray, shocks: np.ndarray | None = None) -> np.ndarray:
        """An autoregression of unit variance that forgets in `memory` rows."""
        kept = np.exp(-1 / memory)
        shocks = (self.normal() if shocks is None else shocks) * np.sqrt(1 - kept**2)
        shocks[:, :1] = self.about()
        return faded(shocks, kept)

    def smooth(self, memory: np.ndarray) -> np.ndarray:
        """As `hovering`, but with momentum."""
        kept = np.exp(-2 / memory)
        return faded(self.hovering(memory / 2) * (1 - kept), kept) * np.float32(1.3)

    def held(self, changes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The value at the latest change."""
        return np.take_along_axis(values, np.maximum.accumulate(changes * np.arange(self.rows), 1), 1)

    def shapes(self, count: int, period: int, decay: np.ndarray) -> np.ndarray:
        """[series, count, phase] of unit variance, whose harmonics fall off as a power of their number."""
        sizes = np.arange(1, period // 2 + 1, dtype=np.float32) ** -decay[..., None]
        waves = (self.normal(count, period // 2) + 1j * self.normal(count, period // 2)) * sizes
        waves *= period / 2 / np.sqrt((sizes**2).sum(-1, keepdims=True))
        return np.fft.irfft(np.pad(waves, ((0, 0), (0, 0), (1, 0))), period).astype(np.float32)


def faded(shocks: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each row adds its shock to the share `kept` of the row before, along axis 1."""
    total, reach = shocks.astype(np.float32), 1
    kept = kept.reshape(len(kept), *[1] * (shocks.ndim - 1)).astype(np.float32)
    while reach < shocks.shape[1] and kept.max() > 1e-4:
        total[:, reach:] += kept * total[:, :-reach]
        kept, reach = np.where(kept > 1e-6, kept * kept, np.float32(0)), 2 * reach
    return total


class Calendar:
    """Where each row lies in one cycle."""

    def __init__(self, period: float, clock: np.ndarray) -> None:
        self.period, places = int(period), place_in_cycle(clock, period)
        self.places = places - places[0] // self.period * self.period
        self.phase, self.cycle = self.places % self.period, self.places // self.period
        self.cycles = int(self.cycle[-1]) + 1

    def spread(self, shapes: np.ndarray) -> np.ndarray:
        """[series, cycle, phase] as rows."""
        return shapes.reshape(len(shapes), -1)[:, self.places]


def season(dice: Dice, calendar: Calendar, *, weekly: bool) -> tuple[np.ndarray, np.ndarray]:
    """A cycle of about unit size that may evolve, and its unchanging part."""
    period, phase = calendar.period, np.arange(calendar.period)
    decay = dice.between(0.0, 2.2) if period <= 13 else dice.between(0.7, 2.8)
    shape = dice.shapes(1, period, decay)[:, 0]
    shape /= shape.std(1, keepdims=True) + 1e-6
    # Busy hours and idle ones.
    shape = np.where(dice.chance(0.2), np.tanh(dice.size(1, 5) * (shape + dice.about(0, 0.5))) * 1.3, shape)
    place = (phase + dice.rng.integers(period, size=(dice.series, 1))) % period
    if weekly:
        weekend = (place == 0) + (place == 1) * dice.between(0.3, 1.2)
        shape = np.where(dice.chance(0.65), dice.size(0.05, 0.5) * shape + 2.2 * dice.sign(0.3) * weekend, shape)
    else:
        great = np.exp(-place / dice.size(0.1, max(0.5, period / 25))) * dice.size(1.5, 8) * dice.sign(0.8)
        shape = shape + dice.chance(0.18 if period <= 53 else 0.3) * great
    if period > 40:
        feasts = dice.rng.random((dice.series, period)) < dice.size(0.005, 0.04)
        shape = shape + dice.chance(0.25) * feasts * dice.size(0.7, 5) * dice.sign(0.4) * (
            1 + 0.3 * dice.normal(period)
        )
    shape = (shape - shape.mean(1, keepdims=True)).astype(np.float32)
    kept = np.exp(-1 / dice.size(1, 60))
    changes = dice.shapes(calendar.cycles, period, decay * dice.between(0.4, 1))
    changes[:, 1:] *= np.sqrt(1 - kept**2)[..., None]
    evolving = faded(changes, kept) * (dice.chance(0.75) * dice.size(0.06, 0.8))[..., None]
    return calendar.spread(shape[:, None] + evolving), shape[:, calendar.phase]
