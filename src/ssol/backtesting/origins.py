"""Which rows a backtest keeps back, from which of them it forecasts, and the items or totals that it scores there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from ssol.backtesting.schedule import Schedule
from ssol.backtesting.verdict import LEAST_ORIGINS
from ssol.errors import DataError, SettingError
from ssol.inference.trained import Trained, comes_after
from ssol.panel.grid import Grid
from ssol.panel.items import Item, Panel
from ssol.prepare.planning import typical_length
from ssol.prepare.schema import Schema, item_rows
from ssol.results.item_paths import ticks
from ssol.training.rows import spread_indices

USUAL_ORIGINS = 100
_MOST_EACH, _LEAST_EACH, _MOST_FORECASTS = 200, 5, 2000
_USUAL_CELLS = 2_000_000
_MOST_SUMMED = 20_000


def _test_rows(rows: int, horizon: int, least_to_fit: int, apart: int) -> int:
    """A fifth of the rows, or up to a third for ten horizons, or up to a half for the usual number of origins."""
    for_origins = horizon + apart * USUAL_ORIGINS - 1
    wanted = max(rows // 5, min(10 * horizon, rows // 3), for_origins if for_origins <= rows // 2 else rows // 3)
    return max(horizon, min(wanted, rows - least_to_fit))


def earlier_rows(
    panel: Panel, horizon: int, test: int | None, least_to_fit: int, together: bool = False, apart: int = 1
) -> Panel:
    """The rows to fit on. Items are cut at the same time, so that none tells the model of another's future.

    An item that would then have nothing to test is cut before its own last rows, unless all must be tested `together`.
    Origins are at least `apart` rows from each other.
    """
    if test is not None and test < horizon:
        raise SettingError(f"test is {test} rows; give at least {horizon}, so that one forecast fits.")
    rows = typical_length(panel)
    tested = test or _test_rows(rows, horizon, least_to_fit, apart)
    if rows < tested + least_to_fit:
        whose = "The typical item" if panel.has_ids else "The table"
        raise DataError(
            f"{whose} has {rows} rows, and a backtest of {horizon} steps needs at least {tested + least_to_fit}; "
            f"give more rows or a shorter {'test' if test else 'horizon'}."
        )
    # The time at which the middle row's item would be cut, if each went its own way.
    long_enough = [item for item in panel.items if len(item.values) > tested]
    long_enough.sort(key=lambda item: item.timestamps[-tested])
    weights = np.cumsum([len(item.values) for item in long_enough])
    cut = long_enough[np.searchsorted(weights, weights[-1] / 2)].timestamps[-tested]

    def kept(item: Item) -> int:
        common = item.timestamps.searchsorted(cut)
        end = np.flatnonzero(~np.isnan(item.values).all(1)).max(initial=-1) + 1
        own = end - max(horizon, min(tested, end // 3, end - least_to_fit))
        return own if not together and own > 0 and end - common < horizon else common

    items = (item_rows(item, slice(kept(item))) for item in panel.items)
    return replace(panel, items=tuple(item for item in items if not np.isnan(item.values).all()))


def first_unseen(item: Item, grid: Grid, models: Sequence[Trained]) -> int:
    """The first row that no model's training, early stopping or calibration can have seen."""
    unseen = (comes_after(item.timestamps, grid, model.record.seen_until, model.schema.grid) for model in models)
    return max(int((~rows).sum()) for rows in unseen)


def any_within(present: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    total = np.concatenate(([0], present.cumsum()))
    return total[stop.clip(max=len(present))] > total[first.clip(0, len(present))]


def _scores_any(present: np.ndarray, origins: np.ndarray, schedule: Schedule) -> np.ndarray:
    return any_within(present, origins + schedule.gap, origins + schedule.gap + schedule.horizon)


def possible_origins(item: Item, unseen_from: int, models: Sequence[Trained], schedule: Schedule) -> np.ndarray:
    """Unseen rows with something before them to go on, and something to score in a whole horizon from them."""
    schema = models[0].schema
    first = max(unseen_from, *(model.schema.least_history for model in models))
    rows = schedule.origins(item.timestamps, first)
    present = ~np.isnan(item.values[:, schema.chosen]).all(1)
    lookback = min(model.lookback for model in models)
    return rows[any_within(present, rows - lookback, rows) & _scores_any(present, rows, schedule)]


@lru_cache(maxsize=1024)
def _spread(total: int, count: int) -> np.ndarray:
    return spread_indices(total, count).numpy()


def choose_origins(possible: Sequence[np.ndarray], each: int | None, cells: int) -> list[np.ndarray]:
    """For each item, up to `each` of its possible origins, for forecasts of so many `cells`. No seed moves them."""
    counts = np.array([len(rows) for rows in possible])
    if each is None:
        forecasts = np.clip(_USUAL_CELLS // cells, USUAL_ORIGINS, _MOST_FORECASTS)
        each = int(np.clip(forecasts // len(counts), _LEAST_EACH, _MOST_EACH))
        while counts.clip(max=each).sum() < min(USUAL_ORIGINS, counts.sum()):
            each += 1
    # Items with few origins each must not all take the same few times, or there would be too few for a verdict.
    return [np.sort(rows[(_spread(len(rows), each) + number) % len(rows)]) for number, rows in enumerate(possible)]


def days_each(forecasts_a_day: int) -> int:
    """Forecasts that are issued once a day are tested on every day, unless that would be too many."""
    return max(LEAST_ORIGINS, _MOST_SUMMED // forecasts_a_day)


def origins_for_totals(possible: Sequence[np.ndarray], each: int | None, items: int) -> list[np.ndarray]:
    """Each origin of the totals costs a forecast of all their `items`. Every level of totals gets the same times."""
    each = each or int(np.clip(_MOST_SUMMED // items, LEAST_ORIGINS, USUAL_ORIGINS))
    return [rows[_spread(len(rows), each)] for rows in possible]


@dataclass(frozen=True, eq=False)
class BacktestCase:
    id: str | None
    timestamps: pd.Index
    values: np.ndarray
    """[time, target]"""
    rows: np.ndarray
    """The row at which each forecast begins."""
    parts: Sequence[tuple[Item, int]]
    """The items that add up to it, each with the row at which it begins."""

    def at(self, rows: np.ndarray) -> "BacktestCase":
        return replace(self, rows=rows)

    def item_origins(self) -> list[tuple[Item, np.ndarray]]:
        return [(item, self.rows - first) for item, first in self.parts]


def item_case(schema: Schema, item: Item, possible: np.ndarray) -> BacktestCase:
    values = item.values if schema.targets == schema.channels else item.values[:, schema.chosen]
    return BacktestCase(item.id, item.timestamps, values, possible, [(item, 0)])


def total_case(schema: Schema, schedule: Schedule, name: str | None, members: Sequence[BacktestCase]) -> BacktestCase:
    """An item adds nothing before it begins. The total ends with the first to end; its origins are those of all."""
    starts = np.array([ticks(member.timestamps)[0] for member in members])
    stamps = members[int(starts.argmin())].timestamps
    firsts = ticks(stamps).searchsorted(starts).tolist()
    in_step = np.isin(starts, ticks(stamps)).all()
    stop = min(first + len(member.values) for first, member in zip(firsts, members, strict=True))
    values, votes = np.zeros((stop, len(schema.targets))), np.zeros(stop, int)
    for first, member in zip(firsts, members, strict=True):
        if first < stop and in_step:
            values[first:] += member.values[: stop - first]
            votes[first + member.rows[member.rows < stop - first]] += 1
    rows = np.flatnonzero(votes == len(members))
    rows = rows[_scores_any(np.isnan(values).sum(1) < values.shape[1], rows, schedule)]
    parts = [(member.parts[0][0], first) for first, member in zip(firsts, members, strict=True)]
    return BacktestCase(name, stamps[:stop], values, rows, parts)


def total_cases(
    schema: Schema, schedule: Schedule, cases: Sequence[BacktestCase], groups: Mapping[str | None, str | None]
) -> list[BacktestCase]:
    members: dict[str | None, list[BacktestCase]] = {}
    for case in cases:
        members.setdefault(groups[case.id], []).append(case)
    return [total_case(schema, schedule, name, its) for name, its in members.items()]


class Trials:
    """Every forecast to be tested, as a window each: case by case, and in each by origin.

    A window has the `horizon` of the longest forecast. After its own `steps`, it has no actual values.
    """

    def __init__(self, cases: Sequence[BacktestCase], schedule: Schedule) -> None:
        self.cases, self.schedule = cases, schedule
        self.gaps, stops = np.concatenate([schedule.steps(case.timestamps, case.rows) for case in cases], 1)
        self.steps, reach = stops - self.gaps, stops.max()
        self.horizon = int(self.steps.max())
        self.counts = np.array([len(case.rows) for case in cases])
        self.case = np.arange(len(cases)).repeat(self.counts)
        self.row = np.concatenate([case.rows for case in cases])
        spans = [slice(case.rows[0] - 1, min(case.rows[-1] + reach, len(case.values))) for case in cases]
        first, *others = (case.timestamps[span] for case, span in zip(cases, spans, strict=True))
        self._stamps = first.append(others)
        self._values = np.concatenate([case.values[span] for case, span in zip(cases, spans, strict=True)])
        shifts = np.cumsum([0, *(span.stop - span.start for span in spans[:-1])]) - [span.start for span in spans]
        self._at = self.row + shifts[self.case]

    def __len__(self) -> int:
        return len(self.row)

    @property
    def ids(self) -> list[str | None]:
        return [case.id for case in self.cases]

    def stamps(self, lead: int | np.ndarray) -> pd.Index:
        """[window and lead]. Lead 0 is the last time seen."""
        return self._stamps.take(self._places(slice(None), lead).ravel())

    def _places(self, windows: slice, lead: int | np.ndarray) -> np.ndarray:
        after = np.where(lead, self.gaps[windows, None] + np.minimum(lead, self.steps[windows, None]), 0)
        return self._at[windows, None] + after - 1

    @property
    def leads(self) -> np.ndarray:
        return np.arange(1, self.horizon + 1)

    def actual(self, windows: slice = slice(None)) -> np.ndarray:
        """[window, time, target]"""
        return np.where(self.asked(windows)[..., None], self._values[self._places(windows, self.leads)], np.nan)

    def asked(self, windows: slice = slice(None)) -> np.ndarray:
        """[window, time]"""
        return self.leads <= self.steps[windows, None]

    @cached_property
    def _begun(self) -> np.ndarray:
        return np.array([np.argmax(~np.isnan(case.values), axis=0) for case in self.cases])

    def truth(self, windows: slice = slice(None)) -> np.ndarray:
        """Until a channel has had a value no baseline can forecast it, so nobody is scored on it."""
        begun = self.row[windows, None] > self._begun[self.case[windows]]
        return np.where(begun[:, None], self.actual(windows), np.nan)
