"""From raw histories to everything that the prior's network reads and weighs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ssol.methods.forecaster.experts.cycles import ALIKE, SHAPES, SUMMARY, Cycle
from ssol.methods.forecaster.experts.drivers import Effects, effects
from ssol.methods.forecaster.experts.levels import LEAST_ROWS, SIZES, describe_rest
from ssol.methods.forecaster.experts.plain import FORECASTS, plain_forecasts
from ssol.methods.forecaster.experts.rows import picked, ratio, squash

SUMMARY_FEATURES, CELL_FEATURES = 217, 60
TERMS, WHOLES, WIDTHS = 2 * SHAPES + 2, 5 + FORECASTS, SIZES + 12
_ABSURD_RANGES = 30
_FARTHEST_ZERO = np.float32(1e6)
_SHARE_MEMORIES = np.array([4, 16, 64, 1000], np.float32)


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


class Record(NamedTuple):
    """Every array is [feature, series, lead or 1]. Values are measured from `centre` in `unit`s."""

    summary: Tensor
    cells: Tensor
    levels: Tensor
    slopes: Tensor
    terms: Tensor
    """Shapes and effects, to be added."""
    wholes: Tensor
    """Forecasts that are complete in themselves."""
    widths: Tensor
    """Sizes of error to expect."""
    by_lead: Tensor
    """The rows since the last value, and the known columns' effect."""
    frame: Tensor
    """The centre, the unit, one over the height above zero, and each cycle's level."""

    def take(self, series: Tensor) -> "Record":
        return Record(*(part.index_select(1, series) for part in self))

    def to(self, device: torch.device) -> "Record":
        return Record(*(part.to(device) for part in self))

    def in_units(self, values: Tensor) -> Tensor:
        return (values - self.frame[0]) / self.frame[1]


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


def record_of(histories: Histories, leads: np.ndarray) -> Record:
    """For these `leads`, of which 0 is the first future row."""
    values, known = _trimmed(histories)
    values = _without_absurd(values, histories.zero)
    (series, rows), present = values.shape, ~np.isnan(values)
    empty = ~present.any(1)
    present[empty, -1] = True
    seen, first = present.astype(np.float32), present.argmax(1)[:, None]
    stale = present[:, ::-1].argmax(1)[:, None]
    resting = (values == histories.zero).astype(np.float32)
    memories = np.exp(np.maximum(np.arange(-rows, 0, dtype=np.float32)[:, None] / _SHARE_MEMORIES, -20))
    counts = seen @ memories
    repeats = ratio((values[:, 1:] == values[:, :-1]).astype(np.float32) @ memories[1:], counts)
    at_rest, busy = ratio(resting @ memories, counts), present & (resting == 0)

    # First in units of the whole history's deviation, so that nothing overflows.
    values = np.where(present & ~empty[:, None], values, np.float32(0))
    origin = (values @ memories[:, 2:3]) / counts[:, 2:3]
    values = (values - origin) * seen
    height = np.abs(origin - histories.zero)
    scale = np.abs(values) @ memories[:, 3:] / counts[:, 3:]
    still = scale <= 1e-6 * np.abs(origin)
    scale = np.where(still, np.where(height > 0, 0.05 * height, 1), scale)
    scale = np.maximum(scale, 0.05 * histories.grain) + np.float32(1e-30)
    values /= scale
    zero, grain = ((histories.zero - origin) / scale).clip(-_FARTHEST_ZERO, _FARTHEST_ZERO), histories.grain / scale
    extremes = np.stack([np.where(present, values * sign, -np.inf).max(1) * sign for sign in (-1, 1)], 1)
    positive = extremes[:, :1] >= zero - 1e-4

    if known is None:
        driven = Effects(
            values[:, :0], np.zeros((4, series, len(leads)), np.float32), np.zeros((series, 2), np.float32)
        )
    else:
        driven = effects(values, seen, known, histories.periods, leads)
        values = values - driven.past
    rest, cycles = values, []
    for period in histories.periods:
        if period <= rows:
            cycles.append(Cycle(period, rest, seen, first, np.where(positive, zero, -np.inf), histories.clock))
            rest = rest - cycles[-1].steady * seen

    # The last value goes to the last row, and gaps repeat the value before them.
    filled, whole, counted = rest, values, seen
    if not present.all():
        places = np.maximum.accumulate(np.where(present, np.arange(rows), first), 1)
        if stale.any():
            moved = np.arange(rows) - stale
            places, counted = picked(places, moved.clip(0)), picked(seen, moved.clip(0)) * (moved >= 0)
        filled, whole = picked(rest, places), picked(values, places)
    short = int(histories.periods[0]) if histories.periods else 10
    spans = short, int(histories.periods[-1]) if len(histories.periods) > 1 else 14 * short
    ahead = leads + 1 + (stale if stale.any() else stale[:1])
    least_unit = 0.002 + 0.02 * grain + 0.5 * (still | (counts[:, 3:] < 2.5)).astype(np.float32)
    moving = (1 - repeats[:, 3:]).clip(0.02)
    left = describe_rest(filled, counted, first + stale, moving, least_unit, spans, ahead)
    centre, unit = left.centre, left.unit
    plain = plain_forecasts(whole, rows - first - stale, short, ahead)
    # Whether taking the cycles out has made the series any calmer.
    roots = [np.sqrt(np.abs(np.diff(part[:, -LEAST_ROWS:]))) @ memories[1 - LEAST_ROWS :] for part in (filled, whole)]

    summaries = np.zeros((2, series, SUMMARY), np.float32)
    shapes, alike = (np.zeros((2, count, series, len(leads)), np.float32) for count in (SHAPES, ALIKE))
    cycle_levels, turns = np.zeros((2, series, 1), np.float32), np.zeros((2, 2, series, len(leads)), np.float32)
    ahead = np.broadcast_to(ahead.astype(np.float32), (series, len(leads)))
    for slot, cycle in enumerate(cycles):
        summaries[slot], shapes[slot], alike[slot] = cycle.describe(values, rest, resting, unit, leads)
        alike[slot, :4] -= centre * cycle.present
        cycle_levels[slot] = (cycle.level - centre) / unit * cycle.present
        turned = ahead / np.float32(cycle.folding.period)
        turns[slot] = np.stack((np.cos(np.float32(2 * np.pi) * turned), np.log1p(turned))) * cycle.present
    shapes /= unit
    alike[:, :6] /= unit
    effect, zero = driven.future / unit, (zero - centre) / unit
    extremes = (extremes - centre) / unit
    reach = extremes[:, 1:] - extremes[:, :1] + 1

    terms = np.concatenate((*shapes, effect[1:3]))
    nothing = np.broadcast_to(zero.clip(extremes[:, :1] - reach, extremes[:, 1:] + reach), ahead.shape)
    wholes = np.stack((*(alike[:, [0, 2]] + effect[0]).reshape(4, *ahead.shape), nothing))
    wholes = np.concatenate((wholes, (plain.forecasts - centre) / unit + effect[0]))
    plain_sizes = plain.sizes / unit
    steady = shapes[0, 0] + shapes[1, 0] + effect[0]
    widths = np.concatenate(
        (
            np.broadcast_to(left.sizes.T[..., None], (SIZES, *ahead.shape)),
            left.changes,
            alike[:, 5],
            alike[:, 4] / 2,
            plain_sizes,
            0.2 * np.abs(wholes[5:6] - wholes[8:9]),
            np.stack((np.sqrt(ahead), effect[3] + 0.2 * np.abs(effect[1]), 0.2 * np.abs(steady - nothing))),
        )
    )
    yard = (left.changes[1] + 1) / 2
    length = (rows - first - stale).astype(np.float32)
    measured = (
        terms,
        (alike[:, :4] + effect[0] - steady).reshape(8, *ahead.shape),
        alike[:, 4:6].reshape(4, *ahead.shape),
        wholes[-FORECASTS:] - steady,
        plain_sizes[:1],
        left.slopes.T[[1, 2, 4], :, None] * ahead,
        left.levels.T[[0, 7, 9], :, None] + 0 * ahead,
        np.stack((effect[3], (steady - zero).clip(-1e3, 1e3), extremes[:, :1] - steady)),
    )
    timing = (np.log(ahead) / 2 - 1, 1 / ahead, np.log1p(ahead / length), *np.log(left.changes + 0.02))
    cells = (
        squash(np.concatenate(measured) / yard),
        np.stack((*timing, squash(steady) / 2)),
        2 * alike[:, 6],
        turns.reshape(4, *ahead.shape),
    )
    quiet, begun = np.where(busy.any(1), busy[:, ::-1].argmax(1), rows - first[:, 0]), rows - busy.argmax(1)
    durations = np.column_stack((length, stale, quiet, begun * busy.any(1))).astype(np.float32)
    summary = (
        left.summary,
        *summaries,
        np.log1p(durations) / 2,
        4 / length,
        2 * at_rest,
        2 * repeats[:, 1::2],
        seen.sum(1, keepdims=True) / length,
        squash(np.hstack((extremes, zero.clip(-1e3, 1e3), 1 / unit, 3 * grain / unit))) / 1.5,
        np.hstack((positive, grain > 0, still)).astype(np.float32),
        2 * driven.explained,
        squash(plain.offsets / unit),
        plain.ratios,
        3 * np.log((roots[0] + 1e-3) / (roots[1] + 1e-3)),
    )
    nearness = np.where(positive, 1 / np.maximum(-zero, 0.05 / unit), np.float32(0))
    parts = (
        np.hstack(summary).T[..., None].clip(-12, 12),
        np.concatenate(cells).clip(-12, 12),
        left.levels.T[..., None],
        left.slopes.T[..., None],
        terms,
        wholes,
        widths,
        np.stack((ahead, effect[0])),
        np.stack((origin + scale * centre, scale * unit, nearness, *cycle_levels)),
    )
    return Record(*(torch.from_numpy(np.ascontiguousarray(part, np.float32)) for part in parts))
