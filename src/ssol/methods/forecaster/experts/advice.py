"""The features that the prior reads and the experts that it weighs, in named groups.

Stored weights follow the order of the three tables here. To add a feature or an expert, append a group to its table:
`combiner.migrated` then gives it no weight in stored priors. A group that has been released keeps its place and width.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.methods.forecaster.experts.analysis import Analysis, Histories
from ssol.methods.forecaster.experts.arithmetic import squash

KINDS = ("levels", "slopes", "terms", "wholes", "widths")
"""Of experts. A level, a slope and terms add up to one forecast, which competes with those that are whole by
themselves. Widths are sizes of error to expect."""


def series_features(found: Analysis) -> dict[str, np.ndarray]:
    """Each is [series, feature]."""
    presence, scaled, unit = found.presence, found.scaled, found.rest.unit
    distances = found.lowest, found.highest, found.zero.clip(-1e3, 1e3), 1 / unit, 3 * scaled.grain / unit
    return {
        **found.rest.summary,
        "short cycle": found.short.summary,
        "long cycle": found.long.summary,
        "durations": np.log1p(presence.durations()) / 2,
        "shortness": 4 / found.length,
        "share at zero": 2 * presence.at_rest,
        "share of repeats": 2 * presence.repeats[:, 1::2],
        "share seen": presence.seen.sum(1, keepdims=True) / found.length,
        "range, zero, scale and grain": squash(np.hstack(distances)) / 1.5,
        "positive, counted or still": np.hstack((scaled.positive, scaled.grain > 0, scaled.still), dtype=np.float32),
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

    @classmethod
    def of(cls, histories: Histories, leads: np.ndarray) -> "Advice":
        """For these `leads`, of which 0 is the first future row."""
        found = Analysis(histories, leads)
        groups, scaled, unit = experts(found).items(), found.scaled, found.rest.unit
        parts = (
            np.hstack(list(series_features(found).values())).T[..., None].clip(-12, 12),
            np.concatenate(list(lead_features(found).values())).clip(-12, 12),
            *(np.concatenate([group for (its, _), group in groups if its == kind]) for kind in KINDS),
            *(found.ahead, found.effect.total, scaled.origin + scaled.scale * found.rest.centre, scaled.scale * unit),
            np.where(scaled.positive, 1 / np.maximum(-found.zero, 0.05 / unit), np.float32(0)),
            found.short.level,
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(part, np.float32)) for part in parts))

    @property
    def summary(self) -> Tensor:
        """[series, feature]"""
        return self.series_features[..., 0].T

    def take(self, series: Tensor) -> "Advice":
        return Advice(*(part.index_select(-2, series) for part in self))

    def to(self, device: torch.device) -> "Advice":
        return Advice(*(part.to(device) for part in self))

    def in_units(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.unit
