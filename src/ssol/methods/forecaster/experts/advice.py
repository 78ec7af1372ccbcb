"""From raw histories to their parts, and from those to the prior's features and experts, in named groups.

The parts are the known columns' effect, the cycles, and the rest.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.methods.forecaster.experts.arrays import squash
from ssol.methods.forecaster.experts.covariates import Effect, effects
from ssol.methods.forecaster.experts.cycles import Cycle
from ssol.methods.forecaster.experts.history import History
from ssol.methods.forecaster.experts.levels import LEAST_ROWS, Rest, record_misses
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


class Analysis:
    """What the features and the experts are made of. But for `history` and `plain`, it is in the units of `rest`."""

    def __init__(self, histories: Histories, leads: np.ndarray) -> None:
        values, known = _trimmed(histories)
        self.history = history = History(values, histories.zero, histories.grain)
        driven = effects(history.values, history.seen, known, histories.periods, leads)
        rest = values = history.values if known is None else history.values - driven.past
        cycles, zero = [], np.where(history.positive, history.zero, -np.inf)
        for period in histories.periods:
            if period <= history.rows:
                cycles.append(Cycle(period, rest, history.seen, history.first, zero, histories.clock))
                rest = rest - cycles[-1].steady * history.seen
        self._describe_levels(values, rest, histories.periods, leads)

        centre, unit = self.rest.centre, self.rest.unit
        seasons = [described(one, values, rest, history.resting, centre, unit, leads, self.ahead) for one in cycles]
        self.short, self.long = seasons + [no_cycle(self.ahead) for _ in range(len(cycles), 2)]
        self.effect, self.explained = Effect(*(part / unit for part in driven.future)), driven.explained
        self.steady = self.short.steady + self.long.steady + self.effect.total
        self.zero, self.lowest, self.highest = (
            np.array((history.zero, history.lowest, history.highest)) - centre
        ) / unit
        forecasts = self.plain.forecasts.items()
        self.plain_forecasts = {name: (one - centre) / unit + self.effect.total for name, one in forecasts}

    def _describe_levels(
        self, whole: np.ndarray, rest: np.ndarray, periods: tuple[float, ...], leads: np.ndarray
    ) -> None:
        """Of the series with their cycles and without."""
        history, stale = self.history, self.history.stale
        seen, rest, whole = history.without_gaps(rest, whole)
        short = int(periods[0]) if periods else 10
        spans = short, int(periods[-1]) if len(periods) > 1 else 14 * short
        ahead, first = leads + 1 + (stale if stale.any() else stale[:1]), history.first + stale
        least_unit = 0.002 + 0.02 * history.grain + 0.5 * history.unknown.astype(np.float32)
        self.rest = Rest(rest, seen, first, history.moving, least_unit, spans, ahead)
        self.record = record_misses(rest, seen, ahead) / self.rest.unit
        self.plain = Plain(whole, history.rows - first, short, ahead)
        self.ahead, self.length = (leads + 1 + stale).astype(np.float32), (history.rows - first).astype(np.float32)
        # Whether taking the cycles out has made the series any calmer.
        memories = history.memories[:, 1 - LEAST_ROWS :].T
        after, before = (np.sqrt(np.abs(np.diff(part[:, -LEAST_ROWS:]))) @ memories for part in (rest, whole))
        self.calming = np.log((after + 1e-3) / (before + 1e-3))


def series_features(found: Analysis) -> dict[str, np.ndarray]:
    """Each is [series, feature]."""
    history, unit = found.history, found.rest.unit
    distances = found.lowest, found.highest, found.zero.clip(-1e3, 1e3), 1 / unit, 3 * history.grain / unit
    return {
        **found.rest.summary,
        "short cycle": found.short.summary,
        "long cycle": found.long.summary,
        "durations": np.log1p(np.hstack((found.length, history.stale, history.quiet, history.begun), dtype=np.float32))
        / 2,
        "shortness": 4 / found.length,
        "share at zero": 2 * history.at_rest,
        "share of repeats": 2 * history.repeats[:, 1::2],
        "share seen": history.seen.sum(1, keepdims=True) / found.length,
        "range, zero, scale and grain": squash(np.hstack(distances)) / 1.5,
        "positive, counted or still": np.hstack((history.positive, history.grain > 0, history.still), dtype=np.float32),
        "share that known columns explain": 2 * found.explained,
        "plain offsets": squash(found.plain.offsets / unit),
        "analogues' lags and fit": found.plain.ratios,
        "calm without the cycles": 3 * found.calming,
    }


def lead_features(found: Analysis) -> dict[str, Any]:
    """Each is a sequence of [series, lead]."""
    rest, effect, ahead, steady, cycles = found.rest, found.effect, found.ahead, found.steady, (found.short, found.long)
    yard = (rest.change_without_drift + 1) / 2

    def measured(*rows: np.ndarray) -> np.ndarray:
        return squash(np.array(rows) / yard)

    alike = (row + effect.total - steady for one in cycles for row in (one.latest, one.least, one.median, one.most))
    return {
        "cycles' shapes": measured(*(row for one in cycles for row in (one.steady, *one.adjustments))),
        "known columns' changes": measured(effect.change, effect.disagreement),
        "past cycles": measured(*alike),
        "past cycles' scatter": measured(*(row for one in cycles for row in (one.middle_range, one.error))),
        "plain forecasts": measured(*(row - steady for row in found.plain_forecasts.values())),
        "analogues' disagreement": measured(found.plain.disagreement / rest.unit),
        "trends": measured(*rest.telling_slopes.T[..., None] * ahead),
        "levels": measured(*rest.telling_levels.T[..., None]),
        "known columns' doubt": measured(effect.doubt),
        "room below": measured((steady - found.zero).clip(-1e3, 1e3), found.lowest - steady),
        "lead": (np.log(ahead) / 2 - 1, 1 / ahead, np.log1p(ahead / found.length)),
        "usual changes": (np.log(rest.change + 0.02), np.log(rest.change_without_drift + 0.02)),
        "steady part": (squash(steady) / 2,),
        "share at zero in past cycles": [2 * one.at_rest for one in cycles],
        "cycles ahead": [row for one in cycles for row in one.turns],
    }


def experts(found: Analysis) -> dict[tuple[str, str], Any]:
    """By kind and name. Each is a sequence of [series, lead], or for levels and slopes of [series, 1]."""
    rest, effect, plain, cycles = found.rest, found.effect, found.plain_forecasts, (found.short, found.long)
    reach, by_lead = found.highest - found.lowest + 1, np.ones_like(found.ahead)
    nothing = found.zero.clip(found.lowest - reach, found.highest + reach) * by_lead
    return {
        ("levels", "means, medians and lines"): rest.levels.T[..., None],
        ("slopes", "lines and drifts"): rest.slopes.T[..., None],
        ("terms", "short cycle"): (found.short.steady,),
        ("terms", "short cycle's adjustments"): found.short.adjustments,
        ("terms", "long cycle"): (found.long.steady,),
        ("terms", "long cycle's adjustments"): found.long.adjustments,
        ("terms", "known columns' changes"): (effect.change, effect.disagreement),
        ("wholes", "past cycles"): [row + effect.total for one in cycles for row in (one.latest, one.median)],
        ("wholes", "zero"): (nothing,),
        ("wholes", "plain forecasts"): list(plain.values()),
        ("widths", "recent sizes"): rest.sizes.T[..., None] * by_lead,
        ("widths", "usual changes"): (rest.change, rest.change_without_drift),
        ("widths", "cycles' errors"): [one.error for one in cycles],
        ("widths", "past cycles' ranges"): [one.middle_range / 2 for one in cycles],
        ("widths", "analogues"): (found.plain.disagreement / rest.unit, found.plain.misfit / rest.unit * by_lead),
        ("widths", "distance from the median"): (0.2 * np.abs(plain["last value"] - plain["median"]),),
        ("widths", "random walk"): (np.sqrt(found.ahead),),
        ("widths", "known columns"): (effect.doubt + 0.2 * np.abs(effect.change),),
        ("widths", "distance from zero"): (0.2 * np.abs(found.steady - nothing),),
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
        step = (history.grain / unit).clip(1)
        parts = (
            np.hstack(list(series_features(found).values())).T[..., None].clip(-12, 12),
            np.concatenate(list(lead_features(found).values())).clip(-12, 12),
            *(np.concatenate([group for (its, _), group in groups if its == kind]) for kind in KINDS),
            *(
                found.ahead,
                found.effect.total,
                history.origin + history.scale * found.rest.centre,
                history.scale * unit,
            ),
            np.where(history.positive, 1 / np.maximum(-found.zero, 0.05 / unit), np.float32(0)),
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
