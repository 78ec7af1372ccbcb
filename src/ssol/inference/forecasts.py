"""Drawing the future of each item of a panel."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ssol.devices import in_threads
from ssol.errors import DataError
from ssol.files import PathLike
from ssol.inference.cases import SHARED, Case, Stacked, batch_size, noise_run, stack
from ssol.inference.effects import effects_of
from ssol.inference.launches import Launching, new_items
from ssol.inference.timing import Ahead, Timing
from ssol.limits import check_path_cells
from ssol.messages import counted, listed, log, quoted
from ssol.nets.network import Network
from ssol.panel.items import Item, Panel
from ssol.prepare.column_bounds import column_limits, narrowed
from ssol.prepare.planning import enough_history
from ssol.prepare.schema import Schema, item_rows
from ssol.prepare.special_days import warn_if_lost
from ssol.results.frames import Parts
from ssol.results.item_paths import ItemPaths
from ssol.results.result import Result
from ssol.results.totals import IdColumns, has_stopped
from ssol.tables import ReadOptions, future_known, read_future
from ssol.training.loop import derive_seed

_BLOCK_CELLS, _KEPT_CELLS = 32_000_000, 100_000_000
_AHEAD = 12
"""Batches that are drawn in one go. Threads wait for each other after the last."""
_NAMED = 10


class Forecast(Result):
    """The paths of a forecast."""

    def to_excel(self, path: PathLike) -> None:
        """Write a workbook: `to_frame()`, a summary, and the items and every level of totals with time across."""
        from ssol.results.workbook import write_workbook

        write_workbook(self, path)


def _repeat_cycles(history: Tensor, present: int, cycles: tuple[int, ...]) -> None:
    """Fill all but the last `present` rows with copies of those. Left as a gap, they would flatten the mean cycle."""
    period, absent = max((period for period in cycles if period <= present), default=1), history.shape[1] - present
    later = torch.arange(-absent, 0, device=history.device) % (present // period * period)
    history[:, :absent] = history[:, absent + later]


class _Drawing:
    """The paths of all items, drawn in batches when they are first asked for, a batch to each of torch's threads."""

    def __init__(
        self, schema: Schema, network: Network, cases: list[Case], samples: int, steps: int, bounds: Any
    ) -> None:
        check_path_cells(samples * steps * len(schema.targets))
        self.schema, self.network, self.cases, self.samples, self.bounds = schema, network, cases, samples, bounds
        self.rows = slice(steps)
        self.size = batch_size(network, samples, max(len(case.history) for case in cases))
        self.block_rows = max(1, _BLOCK_CELLS // (samples * len(schema.targets)))
        self.keeps = len(cases) * samples * steps * len(schema.targets) <= _KEPT_CELLS
        self._drawn: dict[int, np.ndarray] = {}
        self._limits: dict[int, np.ndarray] = {}
        self._effects: dict[int, Parts] = {}

    def _stacked(self, batch: int) -> Stacked:
        stacked = stack(self.schema, self.cases[batch * self.size : (batch + 1) * self.size], self.bounds)
        self._limits[batch], layout = stacked.units.limits, self.schema.layout
        for place, case in enumerate(stacked.cases):
            if len(case.history) < self.schema.least_history:
                _repeat_cycles(stacked.windows.values[place, :, : layout.lookback], len(case.history), layout.cycles)
        return stacked

    def limits(self, number: int) -> np.ndarray:
        batch, place = divmod(number, self.size)
        if batch not in self._limits:
            self._stacked(batch)
        return self._limits[batch][:, place, self.schema.chosen]

    def effects(self, number: int) -> Parts:
        batch, place = divmod(number, self.size)
        if batch not in self._effects:
            self._effects[batch] = effects_of(self._stacked(batch), self.network)
        return {name: part[place] for name, part in self._effects[batch].items()}

    def paths(self, number: int) -> np.ndarray:
        """All rows at once, since the network draws them together."""
        batch, place = divmod(number, self.size)
        if batch not in self._drawn:
            ahead = range(batch, -(-len(self.cases) // self.size))[: max(_AHEAD, 4 * torch.get_num_threads())]
            ahead = ahead if self.size > 1 else ahead[:1]
            self._drawn = self._drawn if self.keeps else {}
            self._drawn |= dict(zip(ahead, in_threads(self._draw, ahead), strict=True))
        return self._drawn[batch][place]

    def _draw(self, batch: int) -> np.ndarray:
        return self._stacked(batch).draw(self.network, self.samples, noise_run(self.network), rows=self.rows)


class _FuturePaths(ItemPaths):
    def __init__(self, drawing: _Drawing, number: int, item: Item, ahead: Ahead) -> None:
        self.drawing, self.number, self.item, self.block_rows = drawing, number, item, drawing.block_rows
        self.timestamps, self.shape = ahead.asked, (drawing.samples, len(ahead.asked), len(drawing.schema.targets))
        self.rows, self.kept, self._summaries = ahead.rows, None, {}

    # Neither is often needed, and for thousands of items they would cost as much as the paths.
    @cached_property
    def history(self) -> tuple[pd.Index, np.ndarray]:  # type: ignore[override]
        rows = slice(-self.drawing.schema.layout.lookback, None)  # The case's rows hold estimates, never observed.
        return self.item.timestamps[rows], self.item.values[rows, self.drawing.schema.chosen]

    @property
    def actuals(self) -> tuple[pd.Index, np.ndarray]:
        return self.item.timestamps, self.item.values[:, self.drawing.schema.chosen]

    @cached_property
    def limits(self) -> np.ndarray:  # type: ignore[override]
        by_row = self.drawing.cases[self.number].limits
        return narrowed(self.drawing.limits(self.number), None if by_row is None else by_row[:, self.rows])

    def draw(self, rows: slice) -> np.ndarray:
        places = self.rows[rows]
        in_a_row = places[-1] - places[0] + 1 == len(places)  # and so needs no copy
        return self.drawing.paths(self.number)[:, slice(places[0], places[-1] + 1) if in_a_row else places]

    def effects(self) -> Parts:
        return {name: part[self.rows] for name, part in self.drawing.effects(self.number).items()}


class _Asked(NamedTuple):
    """One forecast: of what follows all of the item's rows."""

    item: Item
    ahead: Ahead
    future: pd.DataFrame | None
    seed: int


def _future_paths(
    schema: Schema, network: Network, asked: Sequence[_Asked], samples: int, bounds: Any
) -> list[ItemPaths]:
    """Items that end together share the work on their times."""
    if not asked:
        return []
    layout, cases = schema.layout, []
    shared = {seed: derive_seed(seed, SHARED) for seed in {one.seed for one in asked}}
    timelines: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}
    for item, ahead, future, seed in asked:
        history = item.completed()[-layout.lookback :]
        timeline = timelines.get((id(ahead), len(history)))
        if timeline is None or item.known is not None:
            if future is not None and len(future) != layout.horizon:  # The rows that nobody asked for repeat the last.
                future = future.reindex(ahead.drawn, method="ffill")
            timeline = schema.timeline(item_rows(item, slice(-layout.lookback, None)), ahead.drawn, future)
            timelines[id(ahead), len(history)] = timeline
        seeds = derive_seed(seed, item.id), shared[seed]
        limits = column_limits(schema, item, future, layout.horizon, bounds)
        units = schema.units_to_keep(item.values, bounds)
        cases.append(Case(item.id, history, *timeline, *seeds, units, limits, item.static))
    steps = min(layout.horizon, max(one.ahead.steps.stop for one in asked))
    drawing = _Drawing(schema, network, cases, samples, steps, bounds)
    found: list[ItemPaths] = [_FuturePaths(drawing, number, one.item, one.ahead) for number, one in enumerate(asked)]
    for paths, case, one in zip(found, cases, asked, strict=True):
        paths.again = partial(_drawn_again, drawing, case, one)
    return found


def _drawn_again(drawing: _Drawing, case: Case, asked: _Asked, samples: int, turn: int) -> np.ndarray:
    seed = derive_seed(asked.seed, "turn", turn)
    case = case._replace(seed=derive_seed(seed, case.item_id), shared_seed=derive_seed(seed, SHARED))
    again = _Drawing(drawing.schema, drawing.network, [case], samples, drawing.rows.stop, drawing.bounds)
    return again.paths(0)[:, asked.ahead.rows]


def _lent_paths(
    schema: Schema, network: Network, ahead: Ahead, bounds: Any, lent: Sequence[Any], samples: int, seed: int
) -> list[ItemPaths]:
    return _future_paths(schema, network, [_Asked(item, ahead, future, seed) for item, future in lent], samples, bounds)


def paths_within(
    schema: Schema,
    network: Network,
    origins: Iterable[tuple[Item, int]],
    ahead_of: Callable[[Any], Ahead],
    samples: int,
    seed: int,
) -> list[ItemPaths]:
    """As they would have been forecast from each origin, given the true known columns but for those of a gap."""
    asked = []
    for item, origin in origins:
        ahead, future = ahead_of(last := item.timestamps[origin - 1]), None
        if item.known is not None:
            later = item.known.iloc[origin : origin + ahead.steps.stop]
            future = later.iloc[ahead.steps.start :].reindex(later.index)
        asked.append(_Asked(item_rows(item, slice(origin)), ahead, future, derive_seed(seed, str(last))))
    return _future_paths(schema, network, asked, samples, "auto")


def _is_silent(schema: Schema, item: Item) -> bool:
    return math.isnan(item.values[-1, 0]) and bool(np.isnan(item.values[-schema.layout.lookback :]).all())


def obstacle(schema: Schema, item: Item) -> str | None:
    least = schema.least_history
    if schema.layout.cycles and len(item.values) < least:
        least = min(least, enough_history(schema.layout))
    if len(item.values) < least:
        return f"has {counted(len(item.values), 'row')}, and the model needs at least {least}"
    return f"has no value in its last {schema.layout.lookback} rows" if _is_silent(schema, item) else None


def _warn_of_skipped(skipped: Mapping[str, str]) -> None:
    for item_id, reason in list(skipped.items())[:_NAMED]:
        log.warning("Item %s is not forecast: %s.", quoted(item_id), reason)
    by_reason: dict[str, list[str]] = {}
    for item_id, reason in list(skipped.items())[_NAMED:]:
        by_reason.setdefault(reason, []).append(item_id)
    for reason, ids in by_reason.items():
        log.warning("Nor %s %s: %s.", "is" if len(ids) == 1 else "are", listed(ids), reason)


def _warn_of_short(schema: Schema, items: Sequence[Item], horizon: int) -> None:
    layout, rows = schema.layout, min((len(item.values) for item in items), default=schema.layout.lookback)
    if rows < schema.least_history:
        message = (
            "A history has %d rows and the model reads %d, so its cycles were repeated; give more for better bands."
        )
        log.warning(message, rows, layout.lookback)
    if rows < (enough := schema.ample_history(horizon)):
        short = [item.id for item in items if len(item.values) < enough]
        how = f"with {rows} rows" if short == [None] else f"under {enough} rows, for {listed(short)}"
        message = "The history is short, %s, so the forecast leans on what series usually do, and its bands are wide."
        log.warning(message, how)


def forecast_panel(
    schema: Schema,
    network: Network,
    panel: Panel,
    future: Any,
    reading: ReadOptions,
    samples: int,
    seed: int,
    quantiles: tuple[float, ...],
    bounds: Any,
    quiet: bool,
    timing: Timing,
) -> Forecast:
    timing = timing.of_model(schema)
    schema.bounds.overridden(schema.channels, bounds)
    obstacles = {item.id: reason for item in panel.items if (reason := obstacle(schema, item))}
    usable = tuple(item for item in panel.items if item.id not in obstacles)
    if not usable:
        item_id, reason = next(iter(obstacles.items()))
        whose = "The history" if item_id is None else f"No item can be forecast: {quoted(item_id)}, for one,"
        raise DataError(f"{whose} {reason}; give a longer history.")
    ends, steps = panel.ends, timing.steps_by_end(panel)
    following = {end: timing.ahead(panel.grid, end, its, schema.layout.horizon) for end, its in steps.items()}
    futures: dict[str | None, pd.DataFrame] = {}
    latest, future = max(following), read_future(panel, future, reading)
    old = [item for item in usable if ends[item.id] == latest]
    short = (item for item in panel.items if item.id in obstacles and not _is_silent(schema, item))
    new = new_items(schema, panel, old, [item for item in short if ends[item.id] == latest], future)
    launched = {item.id for item in new}
    lacking = {one: f"it {reason}" for one, reason in obstacles.items() if one not in launched}
    if future is not None or panel.known:
        futures, without = future_known(replace(panel, items=(*usable, *new)), future, reading, steps)
        lacking = {one: reason for one, reason in without.items() if one not in panel.skipped} | lacking
        usable = tuple(item for item in usable if item.id in futures)
        new = [item for item in new if item.id in futures]
    over = {end for end in following if has_stopped(panel.grid, end, latest)}
    stopped = {
        item.id: (item.timestamps, item.values[:, schema.chosen])
        for item in panel.items
        if ends[item.id] in over or (item.id in obstacles and _is_silent(schema, item))
    }
    skipped = {str(one): f"it has stopped, and {why}" if ends.get(one) in over else why for one, why in lacking.items()}
    _warn_of_skipped(skipped)
    _warn_of_short(schema, usable, steps[latest].stop)
    if behind := [item.id for item in usable if ends[item.id] < latest]:
        message = "Some items end before the others, so their forecasts begin at times already past: %s."
        log.warning(message, listed(behind))
    asked = [_Asked(item, following[ends[item.id]], futures.get(item.id), seed) for item in usable]
    items = dict(zip((item.id for item in usable), _future_paths(schema, network, asked, samples, bounds), strict=True))
    if new:
        draw = partial(_lent_paths, schema, network, following[latest], bounds)
        launching = Launching(schema, old, following[latest], bounds, draw, seed)
        items |= launching.paths(new, obstacles, futures, future, samples)
        unused = {one: why for one, why in panel.skipped.items() if one not in items}
        panel = replace(panel, items=(*panel.items, *new), skipped=unused)
    schema.encoder.warn_if_strange(futures.values(), [ahead.asked for ahead in following.values()])
    if (calendar := schema.structure.calendar).place:
        warn_if_lost(calendar.place, calendar.dated)
    about = panel.skipped | skipped, IdColumns.of(panel), network.items_move_together, quiet, stopped
    return Forecast(items, schema.targets, panel.grid, quantiles, *about).keep_if_small()
