"""Questions that only whole paths can answer: totals, peaks, the chance of passing a threshold, a band for a path."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.config import check_choice
from ssol.errors import SettingError
from ssol.messages import listed, log, quoted
from ssol.panel.grid import Grid
from ssol.results.actuals import Actuals, check_observed
from ssol.results.item_paths import ItemPaths, batches, column_names, mean_and_quantiles, side_by_side
from ssol.results.selection import OutsideError, Period, choose_names, choose_period, choose_rows
from ssol.results.totals import IdColumns
from ssol.scoring import band_quantiles, sorted_last

_ACROSS: dict[str, Callable[..., np.ndarray]] = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}
_PIECE_CELLS = 1_000_000
_SHARED = (
    "A row that straddles two periods is shared between their totals by its days. A week ends on its stamp, "
    "unless that is a Monday; with --freq 7D it begins there."
)


class _Shape(NamedTuple):
    floor: float
    """The share of the channel's usual spread that is added to each, against spreads that rest on a few paths."""
    tight: bool
    """Whether the band has no width on a side to which no path goes, as for sunlight at night."""
    handicap: float
    """A later shape must be clearly narrower to be taken, so that the choice does not chase noise."""


_SHAPES = (_Shape(0.1, True, 1.0), _Shape(0.1, False, 1.2), _Shape(2.0, False, 1.4))
_SIDES = np.array([-1.0, 1.0])[:, None, None]


def check_band(level: float, samples: int) -> None:
    if isinstance(level, bool) or not isinstance(level, int | float) or not 0 < level < 1:
        raise SettingError(f"The band's level is {level!r}; give a number between 0 and 1, such as 0.9.")
    if samples < (least := max(10, math.ceil(round(2 / (1 - level), 6)))):
        raise SettingError(f"A band of level {level} needs at least {least} paths, not {samples}; draw more samples.")


def _beyond(paths: np.ndarray, median: np.ndarray) -> np.ndarray:
    """[sample, side, time, channel]: how far each path lies below and above the median."""
    return np.maximum((paths - median)[:, None] * _SIDES, 0)


def _without_pair(values: np.ndarray) -> np.ndarray:
    """For each sample, the sum over all but it and its partner."""
    pairs = values[0::2].copy()
    pairs[: len(values) // 2] += values[1::2]
    return (pairs.sum(0) - pairs).repeat(2, 0)[: len(values)]


def envelope(
    pieces: Callable[[], Iterable[np.ndarray]], fixed: np.ndarray, level: float, jointly: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower edge, the median and the upper edge, each [time, channel].

    `pieces` gives the paths as consecutive runs of rows, and is called twice. `fixed` marks the cells that are certain.

    The band is the median ± k spreads, with a spread for each time and side. Each path needs some least k to fit, and
    the band takes the quantile of those. A path is measured against spreads made without it and its antithetic partner,
    as a fresh path would be: against its own it would look tamer than it is, and the band would hold too few.
    """
    medians, spreads = [], []
    for paths in pieces():
        medians.append(band_quantiles(sorted_last(paths, 0), [0.5])[..., 0])
        spreads.append(_beyond(paths, medians[-1]).mean(0))
    median, spread, samples = np.concatenate(medians), np.nan_to_num(np.concatenate(spreads, 1)), len(paths)
    usual = spread.sum((0, 1)) / np.maximum((spread > 0).sum((0, 1)), 1)

    needed = np.zeros((len(_SHAPES), samples, len(usual)))
    for paths, centre in zip(pieces(), medians, strict=True):
        beyond = _beyond(paths, centre)
        moved = beyond > 0
        others, alone = _without_pair(beyond) / (samples - 2), moved & (_without_pair(moved.astype(np.int32)) == 0)
        for shape, need in zip(_SHAPES, needed, strict=True):
            ratio = np.divide(beyond, others + shape.floor * usual, out=np.zeros_like(beyond), where=moved)
            if shape.tight:
                ratio[alone] = np.inf
            np.maximum(need, ratio.max((1, 2)), out=need)

    with np.errstate(invalid="ignore"):  # a tight shape may need an infinite k, which rules it out
        factors = band_quantiles(sorted_last(needed.max(2, keepdims=True) if jointly else needed, 1), [level])[..., 0]
        sides = [(spread + shape.floor * usual, spread > 0 if shape.tight else ~fixed) for shape in _SHAPES]
        reaches = np.stack([factor * size * free for (size, free), factor in zip(sides, factors, strict=True)])
    widths = reaches.mean((1, 2)) / np.where(usual > 0, usual, 1) * [[shape.handicap] for shape in _SHAPES]
    widths = np.where(np.isnan(widths), np.inf, widths)
    best = (widths.sum(1, keepdims=True) if jointly else widths).argmin(0)
    below, above = np.take_along_axis(reaches, best[None, None, None], 0)[0]
    return median - below, median, median + above


@dataclass(frozen=True, eq=False)
class _Subject:
    """What a question is about, in items that have the same times. `item` has their channels side by side."""

    ids: list[str | None]
    places: np.ndarray
    """Where the items stand in the result."""
    item: ItemPaths
    period: Period
    channels: list[int]
    across: str | None
    names: list[str]
    actual: np.ndarray | None = None
    """[time, item and channel] for those of the period's first rows that come before the paths."""

    def combine(self, values: np.ndarray) -> np.ndarray:
        """[..., item and channel] as [..., item and name]."""
        chosen = values.reshape(*values.shape[:-1], len(self.ids), -1)[..., self.channels]
        if self.across is not None:
            chosen = _ACROSS[self.across](chosen, axis=-1, keepdims=True)
        return chosen.reshape(*values.shape[:-1], -1)

    def pieces(self) -> Iterator[np.ndarray]:
        """[sample, time, name] for one run of rows after another."""
        (_, rows, _, days), (samples, _, channels) = self.period, self.item.shape
        step = max(1, _PIECE_CELLS // (samples * channels))
        for held, block in self.item.blocks(rows.start // days, -(-rows.stop // days)):
            wanted = np.arange(max(rows.start, held.start * days), min(rows.stop, held.stop * days))
            for first in range(0, len(wanted), step):
                yield self.combine(block[:, wanted[first : first + step] // days - held.start])

    def reduced(self, reducer: np.ufunc) -> Iterator[np.ndarray]:
        """[sample, part, name], as the period's parts are completed."""
        starts, first, unfinished = self.period.starts, 0, None
        for piece in self.pieces():
            inside = starts[slice(*np.searchsorted(starts, (first, first + piece.shape[1])))] - first
            continues = not len(inside) or inside[0] > 0
            parts = reducer.reduceat(piece, np.r_[0, inside] if continues else inside, axis=1)
            if continues:
                parts[:, :1] = reducer(parts[:, :1], unfinished)
            elif unfinished is not None:
                yield unfinished
            yield parts[:, :-1]
            first, unfinished = first + piece.shape[1], parts[:, -1:]
        assert unfinished is not None
        yield unfinished

    def observed(self) -> np.ndarray:
        """[part, name]: the sum of the actuals in each part of the period."""
        assert self.actual is not None
        values, (stamps, _, starts, _) = self.combine(self.actual), self.period
        return np.add.reduceat(np.pad(values, ((0, len(stamps) - len(values)), (0, 0))), starts)

    def sums(self) -> Iterator[np.ndarray]:
        """As `reduced`, with the actuals. The period's rows count from the first of the paths, so some are negative."""
        observed, (stamps, rows, starts, days) = self.observed()[None], self.period
        done = int((np.r_[starts[1:], len(stamps)] <= -rows.start).sum())
        yield observed[:, :done]
        if rows.stop > 0:
            rest = Period(stamps[-rows.stop :], slice(0, rows.stop), (starts[done:] + rows.start).clip(0), days)
            for parts in replace(self, period=rest).reduced(np.add):
                yield parts + observed[:, done : (done := done + parts.shape[1])]

    def frame(self, id_columns: IdColumns, times: Mapping[str, Any], values: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """A row for each item, time and name, indexed by the item's place. `values` are [time, item and name]."""
        shape = (len(self.ids), len(next(iter(times.values()))), len(self.names))
        _, time, name = np.indices(shape).reshape(3, -1)
        columns = {title: column.take(time) for title, column in times.items()}
        columns["channel"] = pd.array(self.names, dtype="str").take(name)
        for title, column in values.items():
            columns[title] = column.reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1).ravel()
        rows = shape[1] * shape[2]
        return id_columns.labelled(self.ids, rows, columns).set_axis(self.places.repeat(rows))


def _whole_rows(timestamps: pd.Index, grid: Grid, start: Any, end: Any) -> Period:
    rows = choose_rows(timestamps, grid, start, end)
    return Period(timestamps[rows], rows, np.zeros(1, int))


def _passing(above: Any, below: Any) -> Callable[[np.ndarray, Sequence[str | None]], np.ndarray]:
    """Gives the share of the figures [sample, part, item and name] that pass their item's threshold."""
    if (above is None) == (below is None):
        raise SettingError("A chance needs one threshold; give either above or below.")
    given, passes = (below, np.less) if above is None else (above, np.greater)
    by_item = {str(key): one for key, one in given.items()} if isinstance(given, Mapping | pd.Series) else None
    for one in [given] if by_item is None else by_item.values():
        if isinstance(one, bool) or not isinstance(one, Real) or not math.isfinite(one):
            raise SettingError(f"The threshold is {quoted(one)}; give a finite number.")

    def share(figures: np.ndarray, ids: Sequence[str | None]) -> np.ndarray:
        if by_item is not None and (absent := [one for one in ids if one not in by_item]):
            raise SettingError(f"There is no threshold for {listed(absent, 5)}; give one for each item's id.")
        each = np.array([given if by_item is None else by_item[str(one)] for one in ids], float)
        shares = passes(figures, each.repeat(figures.shape[2] // len(ids))).mean(0)
        return np.where(np.isnan(figures[0]), np.nan, shares)[None]

    return share


def _in_order(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames).sort_index(kind="stable", ignore_index=True)


class Questions(ABC):
    """The questions of a result. Each answers with a table, for every item, and takes these keywords:

    start, end: the period, both included. A time, a date for all of that day, or a lead such as `"+2d"` or `"+48"`.
    per: an answer for each `"step"`, `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`, or for each `"6h"`.
    channels: the channels to ask about; all if left out.
    across: first make one series of those channels, by their `"sum"`, `"mean"`, `"max"` or `"min"` at each time.
    """

    _items: dict[str | None, ItemPaths]
    channels: list[str]
    grid: Grid
    id_columns: IdColumns
    quiet: bool

    @abstractmethod
    def _levels(self, quantiles: Any) -> tuple[float, ...]:
        """The quantiles asked for, or the result's own."""

    def total(self, *, quantiles: Any = None, above: Any = None, below: Any = None, **scope: Any) -> pd.DataFrame:
        """The mean and quantiles of each path's sum over the period.

        A period that began before the forecast includes the actuals, whose sum is the column `observed`.
        above, below: a number, or one for each item's id. Adds the column `chance`, that the total passes it.
        """
        return self._spread_of(np.add, quantiles, scope, None if above is below is None else _passing(above, below))

    def peak(self, *, quantiles: Any = None, **scope: Any) -> pd.DataFrame:
        """The mean and quantiles of each path's highest value in the period."""
        return self._spread_of(np.maximum, quantiles, scope)

    def lowest(self, *, quantiles: Any = None, **scope: Any) -> pd.DataFrame:
        """The mean and quantiles of each path's lowest value in the period."""
        return self._spread_of(np.minimum, quantiles, scope)

    def chance(self, *, above: Any = None, below: Any = None, **scope: Any) -> pd.DataFrame:
        """The share of paths that go above, or below, a threshold at any time in the period."""
        return self._answer(np.minimum if above is None else np.maximum, _passing(above, below), ["chance"], **scope)

    def path_band(
        self,
        level: float = 0.9,
        *,
        start: Any = None,
        end: Any = None,
        channels: Any = None,
        across: str | None = None,
        jointly: bool = False,
    ) -> pd.DataFrame:
        """A band that a fresh path stays within, all through the period, with chance `level`.

        That holds for each channel alone, or with `jointly` for all the channels at once.
        """
        check_band(level, next(iter(self._items.values())).shape[0])
        frames = []
        for subject in self._subjects(jointly, _whole_rows, False, start, end, channels, across):
            item, period = subject.item, subject.period
            fixed = np.zeros((1, 1), bool)
            if item.observed is not None:
                fixed = ~np.isnan(subject.combine(item.observed[period.rows]))
            lower, median, upper = envelope(subject.pieces, fixed, level, jointly)
            if (limits := item.limits_at(period.rows)) is not None:
                floor, ceiling = subject.combine(limits)
                # Observed cells may lie outside the bounds, which hold only what is drawn.
                lower, upper = lower.clip(np.minimum(floor, median)), upper.clip(None, np.maximum(ceiling, median))
            edges = {"lower": lower, "median": median, "upper": upper}
            frames.append(subject.frame(self.id_columns, {"timestamp": period.timestamps}, edges))
        return _in_order(frames)

    def _spread_of(
        self, reducer: np.ufunc, quantiles: Any, scope: Mapping[str, Any], share: Any = None
    ) -> pd.DataFrame:
        levels = self._levels(quantiles)

        def summarise(figures: np.ndarray, ids: Sequence[str | None]) -> np.ndarray:
            return np.concatenate([mean_and_quantiles(figures, levels), *([share(figures, ids)] if share else [])])

        return self._answer(reducer, summarise, column_names(levels) + ["chance"] * bool(share), **scope)

    def _answer(
        self,
        reducer: np.ufunc,
        summarise: Callable[[np.ndarray, Sequence[str | None]], np.ndarray],
        columns: list[str],
        per: Any = None,
        **scope: Any,
    ) -> pd.DataFrame:
        """`summarise` turns each path's figure, [sample, part, name], into [column, part, name]."""
        frames = []
        for subject in self._subjects(False, partial(choose_period, per=per), reducer is np.add, **scope):
            stamps, _, starts, days = subject.period
            stops, shares = np.r_[starts[1:], len(stamps)], days if reducer is np.add else 1
            figures = subject.reduced(reducer) if subject.actual is None else subject.sums()
            summaries = np.concatenate([summarise(parts / shares, subject.ids) for parts in figures], axis=1)
            values = {} if subject.actual is None else {"observed": subject.observed() / shares}
            steps = stops - starts if days == 1 else (stops - starts) / days
            times = {"start": stamps[starts], "end": stamps[stops - 1], "steps": steps}
            frames.append(subject.frame(self.id_columns, times, values | dict(zip(columns, summaries, strict=True))))
        if days > 1:
            log.info(_SHARED)
        if not any("observed" in frame for frame in frames):
            return _in_order(frames)
        for frame in (frame for frame in frames if "observed" not in frame):
            frame.insert(frame.columns.get_loc("mean"), "observed", 0.0)
        return check_observed(_in_order(frames))

    def _subjects(
        self,
        singly: bool,
        choose: Callable[..., Period],
        with_actuals: bool,
        /,
        start: Any = None,
        end: Any = None,
        channels: Any = None,
        across: str | None = None,
        **unknown: Any,
    ) -> Iterator[_Subject]:
        """Items whose paths do not cover the period are named and left out, unless that is all of them."""
        if unknown:
            raise SettingError(f"A question has no option {listed(unknown)}; use start, end, per, channels or across.")
        names = choose_names(channels, self.channels, "channel")
        places = pd.Index(self.channels).get_indexer(names).tolist()
        if across is not None:
            check_choice("across", across, tuple(_ACROSS))
            names = [f"{across}({', '.join(names) if len(names) <= 4 else f'{len(names)} channels'})"]
        outside: dict[str | None, OutsideError] = {}
        done, actuals = 0, Actuals(self._items, self.grid) if with_actuals and start is not None else None
        for ids, items in batches(self._items, "Answering", self.quiet):
            for alike, item in (([at], one) for at, one in enumerate(items)) if singly else side_by_side(items):
                named = [ids[at] for at in alike]
                try:
                    within = partial(choose, grid=self.grid, start=start, end=end)
                    period, actual = actuals.period(within, named) if actuals else (within(item.timestamps), None)
                except OutsideError as error:
                    outside.update(dict.fromkeys(named, error))
                else:
                    yield _Subject(named, done + np.array(alike), item, period, places, across, names, actual)
            done += len(ids)
        if len(outside) == done:
            raise next(iter(outside.values()))
        if outside:
            log.warning("Left out, as their paths do not cover the period: %s.", listed(outside))
        if actuals and actuals.begun_late:
            log.warning("These begin within the period, and add nothing before: %s.", listed(actuals.begun_late, 5))
