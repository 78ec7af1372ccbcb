"""From raw histories to their parts: the known columns' effect, the cycles, and the rest."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ssol.methods.forecaster.experts.arithmetic import picked, ratio
from ssol.methods.forecaster.experts.cycles import Cycle, no_cycle
from ssol.methods.forecaster.experts.drivers import Effect, effects
from ssol.methods.forecaster.experts.levels import LEAST_ROWS, Rest
from ssol.methods.forecaster.experts.plain import Plain

_ABSURD_RANGES = 30
_FARTHEST_ZERO = np.float32(1e6)
_SHARE_MEMORIES = np.array([4, 16, 64, 1000], np.float32)
_LATELY, _ALWAYS = np.s_[:, 2:3], np.s_[:, 3:]


class Histories(NamedTuple):
    """Series that share their cycles."""

    values: np.ndarray
    """[series, row] in float32, with NaN in gaps."""
    zero: np.ndarray
    """[series, 1]: where the data's own zero lies among `values`."""
    grain: np.ndarray
    """[series, 1]: the size of a count's step among `values`, or 0 for other data."""
    clock: np.ndarray
    """[series]: that of the first future row."""
    periods: tuple[float, ...]
    known: np.ndarray | None = None
    """[series, column, row], running on into the future."""


def _trimmed(histories: Histories) -> tuple[np.ndarray, np.ndarray | None]:
    """Without the rows before any value, but never shorter than the longest median. No result depends on either."""
    values, known = histories.values, histories.known
    spare = min(int(np.isnan(values).all(0).argmin()), values.shape[1] - LEAST_ROWS)
    if spare >= 0:
        return values[:, spare:], None if known is None else known[..., spare:]
    values = np.concatenate((np.full((len(values), -spare), np.nan, np.float32), values), 1)
    return values, None if known is None else np.pad(known, ((0, 0), (0, 0), (-spare, 0)))


def _without_absurd(values: np.ndarray, zero: np.ndarray) -> np.ndarray:
    """Hide a few values so far out that they would drown the others, unless they go on. A rare sale is not such."""
    count = (~np.isnan(values)).sum(1, keepdims=True)
    spare = np.minimum(1 + count // 40, count // 3)
    low, high = np.split(picked(np.sort(values), np.hstack((spare, count - 1 - spare)).clip(0)), 2, 1)
    absurd = np.abs(values - low) > _ABSURD_RANGES * (high - low)
    if not absurd.any():
        return values
    usual = (values > low).sum(1, keepdims=True) > np.maximum(
        8, (values == np.maximum(low, zero)).sum(1, keepdims=True)
    )
    lasting = np.logical_and.accumulate(absurd[:, ::-1], 1)[:, ::-1] & absurd[:, -2:-1]
    return np.where(absurd & usual & (high > low) & ~lasting, np.float32(np.nan), values)


@lru_cache(32)
def _memories(rows: int) -> np.ndarray:
    return np.exp(np.maximum(np.arange(-rows, 0, dtype=np.float32)[:, None] / _SHARE_MEMORIES, -20))


class Presence:
    """Which rows have a value, are at zero or repeat the one before. Shares are [series, memory]."""

    def __init__(self, values: np.ndarray, zero: np.ndarray) -> None:
        self.rows, self.present = rows, present = values.shape[1], ~np.isnan(values)
        present[~present.any(1), -1] = True
        self.seen, self.resting = present.astype(np.float32), (values == zero).astype(np.float32)
        self.first, self.stale = present.argmax(1)[:, None], present[:, ::-1].argmax(1)[:, None]
        self.memories = _memories(rows)
        self.counts = self.seen @ self.memories
        self.repeats = ratio((values[:, 1:] == values[:, :-1]).astype(np.float32) @ self.memories[1:], self.counts)
        self.at_rest = ratio(self.resting @ self.memories, self.counts)

    def durations(self) -> np.ndarray:
        """The rows from the first value to the last; since the last; and since the last and the first off zero."""
        rows, busy = self.rows, self.present & (self.resting == 0)
        quiet, begun = np.where(busy.any(1), busy[:, ::-1].argmax(1), rows - self.first[:, 0]), rows - busy.argmax(1)
        return np.column_stack((rows - self.first - self.stale, self.stale, quiet, begun * busy.any(1))).astype("f4")

    def without_gaps(self, *parts: np.ndarray) -> tuple[np.ndarray, ...]:
        """`seen`, and then `parts`. The last value goes to the last row, and gaps repeat the value before them."""
        if self.present.all():
            return self.seen, *parts
        places, seen = np.maximum.accumulate(np.where(self.present, np.arange(self.rows), self.first), 1), self.seen
        if self.stale.any():
            moved = np.arange(self.rows) - self.stale
            places, seen = picked(places, moved.clip(0)), picked(seen, moved.clip(0)) * (moved >= 0)
        return seen, *(picked(part, places) for part in parts)


class Scaled:
    """In units of the whole history's deviation, so that nothing overflows. All but `values` is [series, 1]."""

    def __init__(self, values: np.ndarray, zero: np.ndarray, grain: np.ndarray, presence: Presence) -> None:
        values = np.where(np.isnan(values), np.float32(0), values)
        self.origin = origin = (values @ presence.memories[_LATELY]) / presence.counts[_LATELY]
        values, height = (values - origin) * presence.seen, np.abs(origin - zero)
        scale = np.abs(values) @ presence.memories[_ALWAYS] / presence.counts[_ALWAYS]
        self.still = scale <= 1e-6 * np.abs(origin)
        scale = np.where(self.still, np.where(height > 0, 0.05 * height, 1), scale)
        self.scale = scale = np.maximum(scale, 0.05 * grain) + np.float32(1e-30)
        self.values, self.grain = values / scale, grain / scale
        self.zero = ((zero - origin) / scale).clip(-_FARTHEST_ZERO, _FARTHEST_ZERO)
        self.lowest = np.where(presence.present, self.values, np.inf).min(1, keepdims=True)
        self.highest = np.where(presence.present, self.values, -np.inf).max(1, keepdims=True)
        self.positive = self.lowest >= self.zero - 1e-4


class Analysis:
    """What the features and the experts are made of. But for `scaled` and `plain`, it is in the units of `rest`."""

    def __init__(self, histories: Histories, leads: np.ndarray) -> None:
        values, known = _trimmed(histories)
        values = _without_absurd(values, histories.zero)
        self.presence = presence = Presence(values, histories.zero)
        self.scaled = scaled = Scaled(values, histories.zero, histories.grain, presence)
        driven = effects(scaled.values, presence.seen, known, histories.periods, leads)
        rest = values = scaled.values - driven.past
        cycles, zero = [], np.where(scaled.positive, scaled.zero, -np.inf)
        for period in histories.periods:
            if period <= presence.rows:
                cycles.append(Cycle(period, rest, presence.seen, presence.first, zero, histories.clock))
                rest = rest - cycles[-1].steady * presence.seen
        self._describe_levels(values, rest, histories.periods, leads)

        centre, unit = self.rest.centre, self.rest.unit
        described = [
            cycle.describe(values, rest, presence.resting, centre, unit, leads, self.ahead) for cycle in cycles
        ]
        self.short, self.long = described + [no_cycle(self.ahead) for _ in range(len(cycles), 2)]
        self.effect, self.explained = Effect(*(part / unit for part in driven.future)), driven.explained
        self.steady = self.short.steady + self.long.steady + self.effect.total
        self.zero, self.lowest, self.highest = (np.array((scaled.zero, scaled.lowest, scaled.highest)) - centre) / unit
        forecasts = self.plain.forecasts.items()
        self.plain_forecasts = {name: (one - centre) / unit + self.effect.total for name, one in forecasts}

    def _describe_levels(
        self, whole: np.ndarray, rest: np.ndarray, periods: tuple[float, ...], leads: np.ndarray
    ) -> None:
        """Of the series with their cycles and without."""
        presence, scaled, stale = self.presence, self.scaled, self.presence.stale
        seen, rest, whole = presence.without_gaps(rest, whole)
        short = int(periods[0]) if periods else 10
        spans = short, int(periods[-1]) if len(periods) > 1 else 14 * short
        ahead, first = leads + 1 + (stale if stale.any() else stale[:1]), presence.first + stale
        unknown = scaled.still | (presence.counts[_ALWAYS] < 2.5)
        least_unit = 0.002 + 0.02 * scaled.grain + 0.5 * unknown.astype(np.float32)
        moving = (1 - presence.repeats[_ALWAYS]).clip(0.02)
        self.rest = Rest(rest, seen, first, moving, least_unit, spans, ahead)
        self.plain = Plain(whole, presence.rows - first, short, ahead)
        self.ahead, self.length = (leads + 1 + stale).astype(np.float32), (presence.rows - first).astype(np.float32)
        # Whether taking the cycles out has made the series any calmer.
        memories = presence.memories[1 - LEAST_ROWS :]
        after, before = (np.sqrt(np.abs(np.diff(part[:, -LEAST_ROWS:]))) @ memories for part in (rest, whole))
        self.calming = np.log((after + 1e-3) / (before + 1e-3))
