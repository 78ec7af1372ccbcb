"""Finding a panel's structure. The items of a channel choose their terms together, and each then has its own sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, product
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from ssol.config import Settings
from ssol.panel.grid import DAY, WEEK
from ssol.panel.grid import YEAR as YEAR_LENGTH
from ssol.panel.items import Item
from ssol.prepare.schema import Schema
from ssol.prepare.special_days import all_holidays
from ssol.prepare.structure.candidates import (
    PLAIN_BAR,
    Bars,
    column_terms,
    day_terms,
    on_one_scale,
    peak_terms,
    relatives,
    trend_terms,
    turning,
)
from ssol.prepare.structure.days import FAMILIES, Calendar, covered_days, families_for
from ssol.prepare.structure.regression import Filter, Normal, deviations, filter_for, forward_selection, robust_weights
from ssol.prepare.structure.terms import (
    COLUMN,
    TIMED,
    WAVES,
    YEAR,
    Structure,
    Term,
    day_steps,
    design,
    slopes,
    timed_values,
)
from ssol.training.rows import spread_indices

_MOST_CELLS, _MOST_SERIES, _MOST_SIZED = 60_000, 200, 40_000_000
_MOST_CHANNELS = 8
"""More choose their terms together."""
_ROUNDS, _MOST_TRIED, _SCREENED_TOGETHER = 4, 256, 32
_LEAST_ROWS = 12
_NEAR_ZERO, _SPARSE = 0.02, 1.0
_SLOW_ROWS = 10_000

Series = tuple[int, int]
"""An item's place, and a channel's."""


class _Stack:
    """Some series, each ending in the last row. Arrays end in [series, row]."""

    def __init__(
        self, schema: Schema, items: Sequence[Item], series: Sequence[Series], sieve: Filter, every: int
    ) -> None:
        self.schema, self.sieve = schema, sieve
        longest = min(_MOST_CELLS, -(-max(len(items[item].values) for item, _ in series) // every) + 1)
        shape = len(series), -(-longest // sieve.period) * sieve.period
        self.values, self.clock, self.days = np.full(shape, np.nan), np.zeros(shape, int), np.zeros((2, *shape), int)
        self.known = np.zeros((schema.encoder.column_width, *shape), np.float32)
        encoder = replace(schema.encoder, holidays=None)  # Their flags are slow to make, and no term reads them.
        for place, (number, channel) in enumerate(series):
            item = items[number]
            rows = len(item.values) - 1 - every * np.arange(shape[1])[::-1]
            inside, rows = rows >= 0, rows.clip(0)
            self.values[place, inside] = item.values[rows[inside], channel]
            self.clock[place] = schema.grid.clock(item.timestamps)[rows]
            if (days := covered_days(item.timestamps, schema.grid)) is not None:
                self.days[:, place] = days[:, rows]
            if len(self.known):
                # A burst in the first row must not count as having always been there: it would take long to fade.
                known = encoder.encode(item.known)
                self.known[:, place] = np.where(inside, known[rows].T, np.median(known[:_LEAST_ROWS], 0)[:, None])
        self.seen = ~np.isnan(self.values)
        self.values[~self.seen] = 0

    def design(self, terms: Sequence[Term], calendar: Calendar) -> np.ndarray:
        timed = timed_values([term for term in terms if term.source in TIMED], self.days, calendar)
        return design(terms, self.known, timed, self.clock, self.schema.grid)

    def linked(self, offset: float) -> tuple[np.ndarray, np.ndarray]:
        """The values on the scale where terms add, and [series, 1] the unit of that scale if it is not the log."""
        count = self.seen.sum(1, keepdims=True).clip(1)
        mean = self.values.sum(1, keepdims=True) / count
        if offset:
            return np.log(self.values.clip(0) / (mean.clip(0) + 1e-300) + offset).astype(np.float32), np.ones_like(mean)
        centred = (self.values - mean) * self.seen
        largest = np.abs(centred).max(1, keepdims=True) + 1e-300
        unit = largest * np.sqrt(np.square(centred / largest).sum(1, keepdims=True) / count) + 1e-300
        return (centred / unit).astype(np.float32), unit

    def stops(self, flags: np.ndarray) -> np.ndarray:
        """[series, term]: where a series was zero under a flag [term, series, row], too often to be chance."""
        zero, on = self.seen & (self.values == 0), (flags == 1) & self.seen
        times, hits = on.sum(2), (on & zero).sum(2)
        otherwise = (zero.sum(1) - hits + 1) / (self.seen.sum(1) - times + 2)
        return ((hits >= 0.97 * times) & (otherwise < 0.5) & (hits * np.log(otherwise) < -7)).T


class _Choice(NamedTuple):
    terms: list[Term]
    common: np.ndarray
    offset: float
    misfit: float
    """The negative log likelihood of a value, up to a constant that all offsets share."""


class _Stage(NamedTuple):
    choice: _Choice
    sieve: Filter
    every: int
    """Which rows it reads."""


def _likeliest(
    bars: Bars, stack: _Stack, calendar: Calendar, errors: np.ndarray, weights: np.ndarray, precision: np.ndarray
) -> Bars:
    """By what each alone would explain of the `errors`. Trying all together takes the square of their number."""
    terms, evidence, counts = list(bars), [], (weights * precision).ravel()
    for first in range(0, len(terms), _SCREENED_TOGETHER):
        some = terms[first : first + _SCREENED_TOGETHER]
        columns = stack.sieve(stack.design(some, calendar), weights).reshape(len(some), -1)
        evidence.append((columns @ (errors.ravel() * counts)) ** 2 / (np.square(columns) @ counts + 1e-6))
    ranked = np.argsort([*bars.values()] - np.concatenate(evidence))
    return {terms[place]: bars[terms[place]] for place in np.sort(ranked[:_MOST_TRIED])}


def _choose(stack: _Stack, offset: float, plain: Bars, calendar: Calendar, less: np.ndarray | None = None) -> _Choice:
    """In rounds. Each weighs the cells by the last one's errors, and tries the terms that those suggest.

    With `less`, the effect of terms chosen before, it tries only the `plain` ones.
    """
    (target, unit), grid = stack.linked(offset), stack.schema.grid
    target, seen, weights = target if less is None else target - less, stack.seen, stack.seen.astype(np.float32)
    cells = np.flatnonzero(seen)[np.argsort(stack.clock[seen], kind="stable")]
    times, days, known = stack.clock.flat[cells], stack.days.reshape(2, -1)[:, cells], stack.known[:, seen]
    clusters = np.unique(days[0] if day_steps(grid) > 1 else times, return_inverse=True)[1]
    searching = less is None
    families = families_for(grid) if searching and days.any() else ()
    is_weekly = abs(stack.sieve.period * grid.step.length / WEEK - 1) < 0.01 and grid.step.length < WEEK
    chosen: Bars = {}
    origins: dict[int, float] = {}
    errors, common = stack.sieve(target, weights), np.zeros(0)
    for turn in count():
        spread = deviations(errors, seen)
        precision = (1 / np.maximum(spread, np.median(spread) / 2) ** 2 * (spread > 2e-4)).astype(np.float32)
        chosen = on_one_scale(chosen, origins, known)
        bars = relatives(chosen, known, day_steps(grid) > 1, int(np.diff(days, axis=0).max()))
        bars = on_one_scale((bars if searching else {}) | (plain if turn < 2 else {}) | chosen, origins, known)
        if families and precision.any():
            bars = (
                day_terms(families, days, errors.flat[cells], (weights * precision).flat[cells], calendar, is_weekly)
                | bars
            )
        if not bars:
            break
        if len(bars) > _MOST_TRIED:
            bars = _likeliest(bars, stack, calendar, errors, weights, precision) | chosen
        terms, root = list(bars), np.sqrt(weights * precision).flat[cells]
        columns, errors = stack.sieve(stack.design(terms, calendar), weights), stack.sieve(target, weights)
        weighted = columns.reshape(len(terms), -1)[:, cells] * root, errors.flat[cells] * root
        rare = np.array(
            [
                term.source in (COLUMN, "holiday", "weekday") and term.form in ("", "until") and not term.wave
                for term in terms
            ]
        )
        places, common = forward_selection(*weighted, times, clusters, np.array([*bars.values()]), rare)
        errors -= np.tensordot(common.astype(np.float32), columns[places], 1)
        earlier, chosen = chosen, {terms[place]: bars[terms[place]] for place in places}
        origins |= (mixed := turning([*chosen], common, known))
        if turn and not mixed and (turn + 1 >= _ROUNDS or chosen.keys() == earlier.keys()):
            break
        weights = robust_weights(errors, seen)
    levels = stack.values.sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    stretch = np.log(stack.values + offset * levels + 1e-300) if offset else np.log(unit)
    moving = seen & (deviations(stack.sieve(stack.linked(0)[0], weights), seen) > 2e-4)
    return _Choice(list(chosen), common, offset, float(((np.log(deviations(errors, seen)) + stretch) * moving).sum()))


def _switches(stack: _Stack) -> list[Term]:
    """The ends of known columns at which some series are off."""
    terms = [
        Term(COLUMN, code, "equals", float(end))
        for code, column in enumerate(stack.known[:, stack.seen])
        for end in (column.min(), column.max())
    ]
    stopping: Any = stack.stops(stack.design(terms, Calendar())).any(0) if terms else []
    return [term for term, stops in zip(terms, stopping, strict=True) if stops]


class _Found(NamedTuple):
    terms: list[Term]
    by_series: dict[Series, tuple[np.ndarray, np.ndarray]]
    """The terms' sizes and stops. Item −1 is any other."""
    offset: float


class _Group:
    """Series that choose their terms together."""

    def __init__(self, schema: Schema, items: Sequence[Item], channels: Sequence[int], calendar: Calendar) -> None:
        self.schema, self.items, self.channels, self.calendar = schema, items, channels, calendar
        long_enough = [place for place, item in enumerate(items) if len(item.values) >= _LEAST_ROWS]
        self.series = [(place, channel) for place in long_enough for channel in channels]
        rows = max((len(items[place].values) for place in long_enough), default=1)
        self.size = min(_MOST_SERIES, max(1, _MOST_CELLS // rows))
        self.sample = [self.series[at] for at in spread_indices(len(self.series), self.size).tolist()]
        self.rows, self.sieve = rows, filter_for(schema.periods, rows)

    def _stack(
        self, series: Sequence[Series], sieve: Filter, every: int, switches: list[Term]
    ) -> tuple[_Stack, np.ndarray]:
        """Without the rows that are switched off, and which of the `switches` act on each series."""
        stack = _Stack(self.schema, self.items, series, sieve, every)
        flags = stack.design(switches, self.calendar)
        stops = stack.stops(flags)
        stack.seen &= ~(stops.T[..., None] & (flags == 1)).any(0)
        return stack, stops

    def found(self) -> list[_Found]:
        """With terms that multiply or that add, the likelier first. Both, if known columns act either way."""
        if not self.sample or not (stack := _Stack(self.schema, self.items, self.sample, self.sieve, 1)).seen.any():
            return [_Found([], {}, 0.0)]
        if switches := _switches(stack):
            stack = self._stack(self.sample, self.sieve, 1, switches)[0]
        plain, values = column_terms(stack.known[:, stack.seen], self.schema.encoder.zeros), stack.values[stack.seen]
        if self.schema.grid.step.length > WEEK and stack.days.any():
            plain |= {self._centred(stack, Term("count", code)): PLAIN_BAR for code in range(3)}
        # Gaps are bridged from both sides, so a shift serves them as well as a factor.
        offsets = (
            [0.0]
            if values.min() < 0 or not self.schema.layout.horizon
            else [_SPARSE if (values == 0).mean() > 0.1 else _NEAR_ZERO, 0.0]
        )
        choices = sorted((_choose(stack, one, plain, self.calendar) for one in offsets), key=lambda one: one.misfit)
        found = []
        for choice in choices[:1] + [one for one in choices[1:] if any(term.source == COLUMN for term in one.terms)]:
            stages = [_Stage(choice, self.sieve, 1), *self._further(choice, stack, switches)]
            terms = [*(term for stage in stages for term in stage.choice.terms), *switches]
            found.append(_Found(terms, self._sized(stages, switches) if terms else {}, choice.offset))
        return found

    def _centred(self, stack: _Stack, term: Term) -> Term:
        return replace(term, rest=float(stack.design([term], self.calendar)[0][stack.seen].mean()))

    def _further(self, main: _Choice, stack: _Stack, switches: list[Term]) -> Iterator[_Stage]:
        """What the main filter takes out and the model would not put back: great peaks, the year, a gap's trend."""
        schema, target = self.schema, stack.linked(0)[0]
        layout, step, stages = schema.layout, schema.grid.step.length, []
        if layout.anchored:  # Without times, a later history may begin anywhere in the cycle.
            stages.append((peak_terms(target, stack.seen, stack.clock, schema.periods), Filter(1, self.sieve.reach), 1))
        year, every = (
            YEAR_LENGTH / step,
            next(one for one in count(self.rows // _SLOW_ROWS + 1) if gcd(one, self.sieve.period) == 1),
        )
        is_far = layout.anchored and step <= DAY and not 0 < layout.horizon * step < 2 * WEEK
        if is_far and self.rows >= 1.9 * year and max(schema.periods, default=0) < year / 2:
            waves = {Term(YEAR, code): PLAIN_BAR for code in range(1, WAVES + 1)}
            stages.append((waves, Filter(1, int(year / every / 2)), every))
        if not layout.horizon:
            stages.append(
                (trend_terms(target, stack.seen, stack.clock, self.sieve.period), Filter(1, self.rows), every)
            )
        for plain, sieve, every in (stage for stage in stages if stage[0]):
            stack = self._stack(self.sample, sieve, every, switches)[0]
            less = np.tensordot(main.common.astype(np.float32), stack.design(main.terms, self.calendar), 1)
            yield _Stage(_choose(stack, main.offset, plain, self.calendar, less), sieve, every)

    def _sized(self, stages: list[_Stage], switches: list[Term]) -> dict[Series, tuple[np.ndarray, np.ndarray]]:
        """Each series' sizes are drawn towards the common ones. Of very many, the rest just take those."""
        terms = [term for choice, _, _ in stages for term in choice.terms]
        common = np.concatenate([choice.common for choice, _, _ in stages])
        is_day = np.array([term.source in FAMILIES and term.form != "until" for term in terms], bool)
        is_day &= np.array([not (term.rest or term.wave) for term in terms], bool)
        scatters: list[np.ndarray] = []
        found: dict[Series, tuple[np.ndarray, np.ndarray]] = {}
        units: list[float] = []
        others = sorted({*self.series} - {*self.sample})[: _MOST_SIZED // (self.rows * (len(terms) + 4))]
        for series in (self.sample, *(others[at : at + self.size] for at in range(0, len(others), self.size))):
            sizes, first = np.tile(common, (len(series), 1)), 0
            for number, (choice, sieve, every) in enumerate(stages):
                stack, stops = self._stack(series, sieve, every, switches)
                (target, unit), values = stack.linked(choice.offset), stack.design(terms, self.calendar)
                own, first = slice(first, first + len(choice.terms)), first + len(choice.terms)
                target = target - np.einsum("sk,ksr->sr", sizes.astype(np.float32), values)
                weights = robust_weights(sieve(target, stack.seen.astype(np.float32)), stack.seen)
                normal = Normal.of(sieve(values[own], weights), sieve(target, weights), weights)
                if series is self.sample:
                    scatters.append(normal.scatter(choice.common))
                sizes[:, own] = normal.sizes(choice.common, scatters[number], slopes(choice.terms, choice.common))
                if not number:
                    off, scale = np.hstack((stack.stops(values) & is_day, stops)), unit
            sizes = np.pad(sizes * scale, ((0, 0), (0, len(switches))))
            found |= dict(zip(series, zip(sizes, off, strict=True), strict=True))
            units += scale[:, 0].tolist()
        usually_off = np.mean([off for _, off in found.values()], 0) > 0.5

        @cache
        def scales(item: int) -> np.ndarray:
            """What multiplies needs no unit."""
            needs_none = item < 0 or stages[0].choice.offset
            return np.ones(len(self.schema.channels)) if needs_none else self.schema.scale_of(self.items[item])

        ratios = [unit / scales(item)[channel] for (item, channel), unit in zip(self.sample, units, strict=False)]
        common = np.pad(common, (0, len(switches))) * np.median(ratios)
        unsized = (one for one in product(range(-1, len(self.items)), self.channels) if one not in found)
        return found | {(item, channel): (common * scales(item)[channel], usually_off) for item, channel in unsized}


def find_structures(schema: Schema, items: Sequence[Item], settings: Settings) -> list[Schema]:
    """The schema with each of one or two, the likelier first, from all rows of its `items`. Only targets get any."""
    if not settings.structure:
        return [replace(schema, structure=Structure())]
    upright, items = replace(schema, turned=()), [replace(item, values=item.values * schema.signs) for item in items]
    place, targets = schema.encoder.holidays, schema.chosen.tolist()
    calendar = Calendar(place, all_holidays(place, [item.timestamps for item in items]) if place else ())
    groups = [[channel] for channel in targets] if len(targets) <= _MOST_CHANNELS else [targets]
    found = [_Group(upright, items, channels, calendar).found() for channels in groups]
    picks = [[its[pick] for its in found] for pick in (0, -1)[: max(map(len, found))]]
    shape = len(items) + 1, len(schema.channels)
    return [replace(schema, structure=_assembled(pick, groups, shape, calendar)) for pick in picks]


def _assembled(found: list[_Found], groups: list[list[int]], shape: tuple[int, int], calendar: Calendar) -> Structure:
    terms = list(dict.fromkeys(term for its, _, _ in found for term in its))
    if not terms:
        return Structure()
    sizes, offsets = np.zeros((*shape, len(terms))), np.zeros(shape[1])
    stops = np.zeros(sizes.shape, bool)
    for channels, (its, by_series, offset) in zip(groups, found, strict=True):
        places, offsets[channels] = [terms.index(term) for term in its], offset
        for (item, channel), sized in by_series.items():
            sizes[item, channel, places], stops[item, channel, places] = sized
    named = any(term.source in ("holiday", "named holiday", "count") for term in terms)
    return Structure(tuple(terms), sizes, stops, tuple(offsets.tolist()), calendar if named else Calendar())
