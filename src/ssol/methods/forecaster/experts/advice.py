"""From raw histories to their parts, and from those to the prior's features and experts, in named groups.

The parts are the known columns' effect, the cycles, and the rest.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.compiled import compiled
from ssol.methods.forecaster.experts.arrays import beyond_rounding, dot, squash
from ssol.methods.forecaster.experts.changes import record_misses
from ssol.methods.forecaster.experts.covariates import effects
from ssol.methods.forecaster.experts.cycles import Cycle
from ssol.methods.forecaster.experts.history import History
from ssol.methods.forecaster.experts.levels import LEAST_ROWS, Rest
from ssol.methods.forecaster.experts.plain import Plain
from ssol.methods.forecaster.experts.seasons import described, no_cycle

_LAST_VALUE, _MEDIAN = 5, 8
"""Their places among the wholes."""
KINDS = ("levels", "slopes", "terms", "wholes", "widths")
"""Of experts. A level, a slope and terms add up to one forecast, which competes with those that are whole by
themselves. Widths are sizes of error to expect."""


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


@compiled
def _squashed(rows: np.ndarray, yard: np.ndarray) -> np.ndarray:
    """[row, cell] over `yard` [cell]."""
    found = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for cell in range(len(yard)):
            found[row, cell] = squash(rows[row, cell] / yard[cell])
    return found


@compiled
def _calming(rest: np.ndarray, whole: np.ndarray, memories: np.ndarray) -> np.ndarray:
    """[series, memory]: whether taking the cycles out has made the last rows any calmer."""
    found, first = np.empty((len(rest), len(memories)), np.float32), rest.shape[1] - LEAST_ROWS
    jumps = np.empty((2, LEAST_ROWS - 1), np.float32)
    for series in range(len(rest)):
        for place, values in enumerate((rest[series, first:], whole[series, first:])):
            for row in range(LEAST_ROWS - 1):
                jumps[place, row] = np.sqrt(abs(beyond_rounding(values[row + 1] - values[row])))
        for memory in range(len(memories)):
            weights = memories[memory, first + 1 :]
            found[series, memory] = 3 * np.log((dot(jumps[0], weights) + 1e-3) / (dot(jumps[1], weights) + 1e-3))
    return found


def _measured(yard: np.ndarray, *blocks: np.ndarray) -> np.ndarray:
    """Blocks of rows in the shape of `yard`, joined and squashed."""
    rows = np.concatenate(blocks)
    return _squashed(rows.reshape(len(rows), -1), yard.ravel()).reshape(rows.shape)


class Analysis:
    """What the features and the experts are made of. But for `history`, it is in the units of `rest`."""

    def __init__(self, histories: Histories, leads: np.ndarray) -> None:
        (values, known), periods = _trimmed(histories), histories.periods
        self.history = history = History(values, histories.zero, histories.grain)
        driven = effects(history.values, history.seen, known, periods, leads)
        rest = values = history.values if known is None else history.values - driven.past
        cycles = []
        for period in periods:
            if period <= history.rows:
                cycles.append(Cycle(period, rest, history.seen, history.first, history.floor, histories.clock))
                rest = cycles[-1].rest
        ahead = leads + 1 + (history.stale if history.stale.any() else history.stale[:1])
        self._describe_levels(values, rest, periods, ahead)

        centre, unit = self.rest.centre, self.rest.unit
        seasons = [described(one, values, rest, history.resting, centre, unit, leads, ahead) for one in cycles]
        self.short, self.long = seasons + [no_cycle(*self.ahead.shape) for _ in range(len(cycles), 2)]
        future = driven.future / unit
        self.effect, self.effect_changes, self.doubt, self.explained = (
            future[0],
            future[1:3],
            future[3:],
            driven.explained,
        )
        self.steady = self.short.shapes[:1] + self.long.shapes[:1] + self.effect
        self.zero, self.lowest, self.highest = (history.marks - centre) / unit
        self.past = np.concatenate((self.short.past, self.long.past, self.plain.forecasts)) + self.effect

    def _describe_levels(
        self, whole: np.ndarray, rest: np.ndarray, periods: tuple[float, ...], ahead: np.ndarray
    ) -> None:
        """Of the series with their cycles and without."""
        history, short = self.history, int(periods[0]) if periods else 10
        seen, rest, whole = history.without_gaps(rest, whole)
        spans, first = (short, int(periods[-1]) if len(periods) > 1 else 14 * short), history.first + history.stale
        length = history.rows - first
        self.rest = Rest(rest, seen, first, history.moving, history.least_unit, spans, ahead)
        self.record = record_misses(rest, seen, ahead) / self.rest.unit
        self.plain = Plain(whole, length, short, ahead, self.rest.centre, self.rest.unit)
        self.ahead, self.length = ahead.astype(np.float32).repeat(len(rest) // len(ahead), 0), length.astype(np.float32)
        self.calming = _calming(rest, whole, history.memories)


def series_features(found: Analysis) -> dict[str, np.ndarray]:
    """Each is [series, feature]."""
    history, over_unit = found.history, 1 / found.rest.unit
    distances = found.lowest, found.highest, found.zero.clip(-1e3, 1e3), over_unit, 3 * history.grain * over_unit
    return {
        **found.rest.summary,
        "short cycle": found.short.summary,
        "long cycle": found.long.summary,
        **history.presence,
        "range, zero, scale and grain": _measured(np.ones_like(over_unit), np.array(distances))[..., 0].T / 1.5,
        "positive, counted or still": history.kind,
        "share that known columns explain": 2 * found.explained,
        "plain offsets": found.plain.offsets,
        "analogues' lags and fit": found.plain.ratios,
        "calm without the cycles": found.calming,
    }


def lead_features(found: Analysis) -> dict[str, Any]:
    """Each is a sequence of [series, lead]."""
    rest, ahead, steady, short, long = found.rest, found.ahead, found.steady, found.short, found.long
    yard, ones, departures = (rest.changes[1] + 1) / 2, np.ones_like(ahead), found.past - steady
    return {
        "cycles' shapes": _measured(yard, short.shapes, long.shapes),
        "known columns' changes": _measured(yard, found.effect_changes),
        "past cycles": _measured(yard, departures[:8]),
        "past cycles' scatter": _measured(yard, short.scatter, long.scatter),
        "plain forecasts": _measured(yard, departures[8:]),
        "analogues' disagreement": _measured(yard, found.plain.doubts[:1]),
        "trends": _measured(yard, rest.telling_slopes * ahead),
        "levels": _measured(yard, rest.telling_levels * ones),
        "known columns' doubt": _measured(yard, found.doubt),
        "room below": _measured(yard, (steady - found.zero).clip(-1e3, 1e3), found.lowest - steady),
        "lead": (np.log(ahead) / 2 - 1, 1 / ahead, np.log(1 + ahead / found.length)),
        "usual changes": np.log(rest.changes + 0.02),
        "steady part": _measured(ones, steady) / 2,
        "share at zero in past cycles": 2 * np.concatenate((short.at_rest, long.at_rest)),
        "cycles ahead": np.concatenate((short.turns, long.turns)),
    }


def experts(found: Analysis) -> dict[tuple[str, str], Any]:
    """By kind and name. Each is a sequence of [series, lead], or for levels and slopes of [series, 1]."""
    rest, short, long, plain = found.rest, found.short, found.long, found.past[8:]
    reach, by_lead = found.highest - found.lowest + 1, np.ones_like(found.steady)
    nothing = np.minimum(np.maximum(found.zero, found.lowest - reach), found.highest + reach) * by_lead
    return {
        ("levels", "means, medians and lines"): rest.levels,
        ("slopes", "lines and drifts"): rest.slopes,
        ("terms", "short cycle"): short.shapes[:1],
        ("terms", "short cycle's adjustments"): short.shapes[1:],
        ("terms", "long cycle"): long.shapes[:1],
        ("terms", "long cycle's adjustments"): long.shapes[1:],
        ("terms", "known columns' changes"): found.effect_changes,
        ("wholes", "past cycles"): found.past[:8:2],
        ("wholes", "zero"): nothing,
        ("wholes", "plain forecasts"): plain,
        ("widths", "recent sizes"): rest.sizes * by_lead,
        ("widths", "usual changes"): rest.changes,
        ("widths", "cycles' errors"): (short.scatter[1], long.scatter[1]),
        ("widths", "past cycles' ranges"): (short.scatter[0] / 2, long.scatter[0] / 2),
        ("widths", "analogues"): found.plain.doubts,
        ("widths", "distance from the median"): 0.2 * np.abs(plain[:1] - plain[3:4]),
        ("widths", "random walk"): np.sqrt(found.ahead[None]),
        ("widths", "known columns"): found.doubt + 0.2 * np.abs(found.effect_changes[:1]),
        ("widths", "distance from zero"): 0.2 * np.abs(found.steady - nothing),
    }


class GroupWidths(NamedTuple):
    series_features: dict[str, int]
    lead_features: dict[str, int]
    experts: dict[tuple[str, str], int]


@cache
def group_widths() -> GroupWidths:
    """As they come out for one made-up series."""
    one = np.ones((1, 1), np.float32)
    found = Analysis(Histories(one, one, one, np.zeros(1, int), ()), np.arange(1))
    by_lead: Any = ({name: len(rows) for name, rows in table(found).items()} for table in (lead_features, experts))
    return GroupWidths({name: group.shape[1] for name, group in series_features(found).items()}, *by_lead)


class Advice(NamedTuple):
    """The tables, joined. Every array ends in [series, lead or 1]. Values are measured from `centre` in `unit`s."""

    series_features: Tensor
    lead_features: Tensor
    levels: Tensor
    slopes: Tensor
    terms: Tensor
    wholes: Tensor
    widths: Tensor
    ahead: Tensor
    """The rows since the last value."""
    effect: Tensor
    centre: Tensor
    unit: Tensor
    nearness: Tensor
    """One over the height above zero."""
    cycle_level: Tensor
    length: Tensor
    """The rows since the first value."""
    breadth: Tensor
    """The history's range, and one step more."""
    record: Tensor
    """The worst miss that a naive forecast has made on it, cycles aside."""

    @classmethod
    def of(cls, histories: Histories, leads: np.ndarray) -> "Advice":
        """For these `leads`, of which 0 is the first future row."""
        found = Analysis(histories, leads)
        groups, history, unit = experts(found).items(), found.history, found.rest.unit
        step = np.maximum(history.grain / unit, 1)
        summary, by_lead = (
            np.concatenate([*series_features(found).values()], 1),
            np.concatenate([*lead_features(found).values()]),
        )
        parts = (
            *(features.clip(-12, 12, out=features) for features in (summary.T[..., None], by_lead)),
            *(np.concatenate([group for (its, _), group in groups if its == kind]) for kind in KINDS),
            *(found.ahead, found.effect, history.origin + history.scale * found.rest.centre, history.scale * unit),
            history.kind[:, :1] / np.maximum(-found.zero, 0.05 / unit),
            *(found.short.level, found.length),
            *(found.highest - found.lowest + step, np.maximum(found.record, step)),
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(part, np.float32)) for part in parts))

    @property
    def summary(self) -> Tensor:
        """[series, feature]"""
        return self.series_features[..., 0].T

    @property
    def last_value(self) -> Tensor:
        """[series, lead]: the naive forecast, with the known columns' effect."""
        return self.wholes[_LAST_VALUE]

    @property
    def median(self) -> Tensor:
        """[series, lead]: that of a long stretch, likewise."""
        return self.wholes[_MEDIAN]

    def take(self, series: Tensor) -> "Advice":
        return Advice(*(part.index_select(-2, series) for part in self))

    def to(self, device: torch.device) -> "Advice":
        return Advice(*(part.to(device) for part in self))

    def times(self, sign: Tensor) -> "Advice":
        """As for the histories times `sign` [series, 1]. The features stay as they are."""
        signed = ("levels", "slopes", "terms", "wholes", "effect", "centre", "cycle_level")
        return self._replace(**{name: sign * getattr(self, name) for name in signed})

    def in_units(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.unit
