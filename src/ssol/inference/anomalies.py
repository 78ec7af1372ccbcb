"""Walking through a table, and flagging the values that the rows before them did not lead the model to expect.

Surprise is a normal score: a value at the model's 97.5% quantile has 1.96, and one at its 2.5% quantile has −1.96.
The gate of retraining asks for it too.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import erfc, gammaincc

from ssol.errors import DataError
from ssol.inference.cases import Case, cases_at, quantiles_of
from ssol.messages import counted, listed, log
from ssol.nets.network import Network
from ssol.nets.quantiles import KNOT_SPACING
from ssol.panel.items import ID_COLUMN, TIME_COLUMN, Item, Panel
from ssol.prepare.column_bounds import column_limits, narrowed
from ssol.prepare.schema import Schema
from ssol.results.frames import LONGEST_GLITCH, Anomalies, Checked

# Every third of the model's quantiles. The tails go on from the outermost gap, and a wide one is the steadier guide.
_EVERY, SIDE = 3, 3
_SPACING = _EVERY * KNOT_SPACING
_WINDOWS_KEPT, _LEAST_CHANGES = 4, 8
_RAREST, _LEAST_BEYOND = (0.002, 0.01), 8
"""The line goes through quantiles as far out as leave so many values beyond them, within these shares."""
_GROSS = 6.0
"""Scores beyond this are what is looked for, and say nothing of the usual noise."""
_MOST_ODD, _GAP_RANKS, _GAP_CHANCE = 0.05, 6, 0.05
"""Up to this share of smaller ones are too, beyond a gap over so many ranks that has no more than this chance."""
_TRUST_IN_MODEL = 150
"""The number of values at which the table counts as much as the model."""
_SLOPES = (0.75, 3.0)
_SUSPECT, _BACK = 3.0, 2.5
"""A glitch begins with a score beyond the first, and ends before the next one within the second."""
_LEAST_ROWS = 8
_FEWEST_ORIGINS, _MOST_CELLS, _ITEMS_AT_ONCE = 8, 200_000, 8


def _cases_ahead(schema: Schema, item: Item, origins: np.ndarray) -> list[Case]:
    """Up to the item's very end."""
    first, last = max(0, int(origins.min()) - _WINDOWS_KEPT * schema.layout.window), int(origins.max())
    rows = np.arange(first, last + schema.layout.horizon)
    beyond = max(0, int(rows[-1]) + 1 - len(item.values))
    stamps = item.timestamps[first : rows[-1] + 1].append(schema.grid.after(item.timestamps[-1], beyond))
    values = np.full((len(rows), item.values.shape[1]), np.nan)
    values[: last - first] = item.values[first:last]
    known = item.known
    if known is not None:
        known = pd.concat((known, item.ahead)) if beyond else known
        known = known.iloc[rows.clip(max=len(known) - 1)].set_axis(stamps)
    near = Item(item.id, stamps, values, known, static=item.static, estimates=item.estimates)
    return cases_at(schema, near, origins - first, 0)


def _knots(schema: Schema, network: Network, cases: Sequence[Case], leads: int) -> np.ndarray:
    batches = quantiles_of(schema, network, cases)
    return np.concatenate([batch[:, ::_EVERY, :leads].copy() for batch in batches]).swapaxes(0, 1)


def quantiles_ahead(schema: Schema, network: Network, item: Item, origins: np.ndarray, leads: int) -> np.ndarray:
    """[knot, origin, lead, target]: what the rows before each origin lead one to expect."""
    return _knots(schema, network, _cases_ahead(schema, item, origins), leads)


def grain_of(values: np.ndarray) -> np.ndarray:
    """[channel]: the least step between values, such as 1 for counts; next to nothing where they hardly ever move."""
    grain = np.maximum(1e-9 * np.nan_to_num(np.fmax.reduce(np.abs(values))), 1e-150)
    for channel, column in enumerate(values.T):
        column = column[~np.isnan(column)]
        if np.count_nonzero(np.diff(column)) >= _LEAST_CHANGES:
            grain[channel] = max(grain[channel], np.diff(np.unique(column)).min())
    return grain


def _reaches(knots: np.ndarray, upward: np.ndarray | bool, grain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the quantiles on one side lie from the median, and how far a unit of score goes beyond them."""
    reaches = np.where(upward, knots[SIDE:] - knots[SIDE], knots[SIDE] - knots[SIDE::-1])
    # One outer gap may be narrow by chance, and would make a common value look impossible.
    both = np.sqrt(np.abs((knots[-1] - knots[-2]) * (knots[1] - knots[0])))
    return reaches, np.maximum(np.maximum(reaches[-1] - reaches[-2], both) / _SPACING, grain)


def surprise(knots: np.ndarray, values: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """The scores of `values` [..., target] under `knots` [knot, ..., target]; NaN in gaps.

    A value that several quantiles share, as zero does at night, gets the mildest of their scores. A rounded value
    may have been half a grain nearer to the median.
    """
    offset = values - knots[SIDE]
    distance = np.maximum(np.abs(offset) - grain / 2, 0)
    reaches, slope = _reaches(knots, offset > 0, grain)
    with np.errstate(over="ignore"):
        passed = ((distance - reaches[:-1]) / np.maximum(np.diff(reaches, axis=0), 1e-300)).clip(0, 1)
        return np.sign(offset) * (_SPACING * passed.sum(0) + np.maximum(distance - reaches[-1], 0) / slope)


def value_at(knots: np.ndarray, score: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """The inverse of `surprise`, for one `score` a target."""
    reaches, slope = _reaches(knots, score > 0, grain)
    passed = (np.abs(score) / _SPACING - np.arange(SIDE).reshape(-1, *[1] * (knots.ndim - 1))).clip(0, 1)
    distance = (passed * np.diff(reaches, axis=0)).sum(0) + np.maximum(np.abs(score) - SIDE * _SPACING, 0) * slope
    return knots[SIDE] + np.sign(score) * (distance + grain / 2)


def score_of_rate(rate: float) -> float:
    """The size that this share of normal scores exceeds."""
    return -NormalDist().inv_cdf(rate / 2)


def _usual(sizes: np.ndarray) -> np.ndarray:
    """Without the scores that stand apart from the tail of the others. Taken for noise, they would hide each other.

    The tail may be so heavy that its square roots are exponential. The gap from the k-th largest of those to the j-th
    is then about their scale times ln(j / k).
    """
    ordered = np.sort(sizes[sizes < _GROSS])[::-1]
    most = int(_MOST_ODD * len(ordered))
    ranks = 1 + np.flatnonzero(ordered[:most] > _BACK)
    if not len(ranks):
        return ordered
    roots = np.sqrt(ordered)
    scale = (roots[most] - roots[4 * most]) / np.log(4) + 1e-9
    gaps = (roots[ranks - 1] - roots[ranks - 1 + _GAP_RANKS]) / (scale * np.log1p(_GAP_RANKS / ranks))
    apart = ranks[len(ranks) * gammaincc(_GAP_RANKS, _GAP_RANKS * gaps) < _GAP_CHANCE]
    return ordered[ordered < max(ordered[apart[-1] + _GAP_RANKS - 2], _SUSPECT)] if len(apart) else ordered


@dataclass(frozen=True)
class Rarity:
    """For each target, the model's score is `offset + slope * the true one`.

    A model is not exact three deviations out, where a tenth of error in the score triples the false alarms. So a line
    is fitted through the upper quantiles of the table's own scores, and carried on outwards.
    """

    offset: np.ndarray
    slope: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray) -> "Rarity":
        """`scores` is [row, target], with NaN where there is none."""
        lines = []
        for column in np.abs(scores).T:
            usual = _usual(column)
            shares = np.geomspace(10, 1, 8) * np.clip(_LEAST_BEYOND / max(1, len(usual)), *_RAREST)
            normal = np.array([score_of_rate(share) for share in shares])
            found = np.quantile(usual, 1 - shares) if len(usual) else np.zeros(len(shares))
            # Where most values are just what was expected, as in dry weather, those say nothing of the tail.
            telling = found > 0
            weight = len(usual) / (len(usual) + _TRUST_IN_MODEL) if telling.sum() >= 4 else 0.0
            blended = normal + weight * (found - normal)
            x, y = (normal[telling], blended[telling]) if weight else (normal, normal)
            slope = np.clip(np.polyfit(x, y, 1)[0], *_SLOPES)
            lines.append((y.mean() - slope * x.mean(), slope))
        return cls(*np.array(lines).T)

    def limit(self, rate: float) -> np.ndarray:
        """[target]: the size of score that this share of sound values exceeds."""
        return np.maximum(self.offset + self.slope * score_of_rate(rate), 1e-6)

    def probability(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """That a sound value is at least as surprising as each of these."""
        true = ((np.abs(scores) - self.offset[targets]) / self.slope[targets]).clip(0)
        return erfc(true / 2**0.5)


class _Walk(NamedTuple):
    knots: np.ndarray
    """[knot, row, target]; NaN in the rows that were not judged."""
    grain: np.ndarray
    scores: np.ndarray


def _first_judged(schema: Schema) -> int:
    """Until a cycle has come round twice, every sunrise is a surprise."""
    layout = schema.layout
    return max(schema.least_history, min(layout.lookback, max(_LEAST_ROWS, 2 * min(layout.cycles, default=0))))


def _glitch_rows(scores: np.ndarray, follows_one: bool) -> int:
    """How many rows a suspect and its followers, with these scores, stay astray; 0 if they do not come back."""
    back = np.flatnonzero(~(np.abs(scores) > _BACK))
    if len(back):
        return int(back[0])
    # A model of one step cannot look ahead, and takes the first such value for a glitch and the second for a move.
    return int(len(scores) == 1 and not follows_one)


def _likely_glitches(values: np.ndarray) -> np.ndarray:
    """The rows that stand out from their neighbours. A batch that ends at one is not worked out again after it."""
    bends = np.nan_to_num(np.abs(np.diff(values, 2, axis=0)))
    stands_out = (bends > _SUSPECT * np.sqrt(np.square(bends).mean(0))) & (bends >= np.roll(bends, -1, 0))
    return np.flatnonzero(stands_out.any(1)) + 1


def _walk(schema: Schema, item: Item, leads: int) -> Generator[list[Case], np.ndarray, _Walk]:
    """Each row by the forecast from just before it. It yields cases, and is sent their `_knots`.

    Values that stray and come back are a glitch. They and the next are judged by the forecast from before it, and
    later forecasts read its median in their place. Values that stay away are a real move, which the model is shown.
    """
    rows = len(item.values)
    values = np.pad(item.values[:, schema.chosen], ((0, leads), (0, 0)), constant_values=np.nan)
    grain, history = grain_of(values), replace(item, values=item.values.copy())
    knots, settled = np.full((2 * SIDE + 1, *values.shape), np.nan), np.zeros(values.shape, bool)
    row, count = _first_judged(schema), 4 * _FEWEST_ORIGINS
    stops = np.append(_likely_glitches(values) + 1, rows)
    while row < rows:
        origins = np.arange(row, min(row + count, stops[stops.searchsorted(row, "right")]))
        ahead = yield _cases_ahead(schema, history, origins)
        scores = surprise(ahead, values[origins[:, None] + np.arange(leads)], grain)
        # A row that is judged again, after a glitch or by the next batch, is written over.
        span, row = slice(origins[0], origins[-1] + 1), origins[-1] + 1
        fresh = ~settled[span]
        np.copyto(knots[:, span], ahead[:, :, 0], where=fresh)
        for window, target in np.argwhere(fresh & (np.abs(scores[:, 0]) > _SUSPECT)).tolist():
            if (origin := origins[window]) >= row:  # the rest of the batch read a glitch
                break
            if astray := _glitch_rows(scores[window, :, target], settled[origin - 1, target]):
                judged, expected = slice(origin, origin + min(astray + 1, leads)), ahead[:, window, :, target]
                knots[:, judged, target], settled[judged, target] = expected[:, : astray + 1], True
                history.values[origin : origin + astray, schema.chosen[target]] = expected[SIDE, :astray]
                row = origin + 1
        wanted = 2 * (row - origins[0]) if row <= origins[-1] or len(origins) == count else count
        count = max(_FEWEST_ORIGINS, min(wanted, _MOST_CELLS // (leads * len(grain))))
    # After a long gap there was nothing to go on.
    seen = np.pad((~np.isnan(values)).cumsum(0), ((1, 0), (0, 0)))
    knots[:, seen[:-1] == seen[np.maximum(np.arange(len(values)) - schema.layout.lookback, 0)]] = np.nan
    return _Walk(knots[:, :rows], grain, surprise(knots, values, grain)[:rows])


def _walks(schema: Schema, network: Network, items: Sequence[Item]) -> list[_Walk]:
    """Side by side, so that the items' short batches make one that fills the processor."""
    leads, done = min(schema.layout.horizon, LONGEST_GLITCH + 1), {}
    walks = [_walk(schema, item, leads) for item in items]
    asked = dict(enumerate(map(next, walks)))
    while asked:
        knots = _knots(schema, network, [case for cases in asked.values() for case in cases], leads)
        answers = np.split(knots, np.cumsum([len(cases) for cases in asked.values()])[:-1], 1)
        for number, answer in zip(list(asked), answers, strict=True):
            try:
                asked[number] = walks[number].send(answer)
            except StopIteration as end:
                done[number] = end.value
                del asked[number]
    return [done[number] for number in range(len(items))]


def find_anomalies(schema: Schema, network: Network, panel: Panel, rate: float) -> Anomalies:
    first = _first_judged(schema)
    items = [item for item in panel.items if len(item.values) > first]
    if not items:
        whose = "No item has" if panel.has_ids else "The table does not have"
        raise DataError(f"{whose} more than {first} rows, which the model reads before it judges one; give more.")
    if short := [item.id for item in panel.items if len(item.values) <= first]:
        log.warning("Too short to check, with %d rows or fewer: %s.", first, listed(short))
    network = network.for_rare_values()
    groups = (items[start : start + _ITEMS_AT_ONCE] for start in range(0, len(items), _ITEMS_AT_ONCE))
    walks = [walk for group in groups for walk in _walks(schema, network, group)]
    # A band of no width, as at night, tells nothing of how far sound values stray.
    rarity = Rarity.fit(np.concatenate([np.where(w.knots[-1] > w.knots[0], w.scores, np.nan) for w in walks]))
    limit, checked, tables = rarity.limit(rate), {}, []
    for item, (knots, grain, scores) in zip(items, walks, strict=True):
        values, by_row = item.values[:, schema.chosen], column_limits(schema, item, item.known, len(item.values))
        floor, ceiling = narrowed(schema.units(item.values).limits[:, schema.chosen], by_row)
        lower, upper = (value_at(knots, side * limit, grain).clip(floor, ceiling) for side in (-1, 1))
        odd = np.abs(scores) > limit
        checked[item.id] = Checked(item.timestamps, values, knots[SIDE].copy(), lower, upper, odd)
        rows, targets = np.nonzero(odd)
        labels = {ID_COLUMN: pd.array([item.id] * len(rows), dtype="str")} if panel.has_ids else {}
        labels |= {TIME_COLUMN: item.timestamps[rows], "channel": pd.array(schema.targets, dtype="str")[targets]}
        figures = {"value": values[odd], "expected": knots[SIDE][odd], "lower": lower[odd], "upper": upper[odd]}
        tables.append(pd.DataFrame(labels | figures | {"probability": rarity.probability(scores[odd], targets)}))
    found = Anomalies(pd.concat(tables, ignore_index=True))
    found.checked, found.channels, found.grid, found.rate = checked, schema.targets, panel.grid, rate
    found.judged = sum(int((~np.isnan(walk.scores)).sum()) for walk in walks)
    flagged = f"{len(found):,} of {counted(found.judged, 'value')} {'is' if len(found) == 1 else 'are'} odd"
    by_chance = f"chance alone would flag about {found.judged * rate:,.1f}"
    log.info("%s; %s. The first %d rows%s are not judged.", flagged, by_chance, first, " of each item" * panel.has_ids)
    return found
