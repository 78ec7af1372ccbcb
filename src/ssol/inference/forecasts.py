"""Drawing the future of each item of a panel."""

import logging
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ssol.devices import in_threads
from ssol.errors import DataError
from ssol.inference.cases import Case, Stacked, batch_size, noise_run, stack
from ssol.inference.effects import effects_of
from ssol.messages import counted, listed, quoted
from ssol.nets.network import Network
from ssol.panel.items import Item, Panel
from ssol.prepare.planning import enough_history
from ssol.prepare.schema import Schema, item_rows
from ssol.prepare.windows import least_history
from ssol.results.explanation import Parts
from ssol.results.ids import IdColumns
from ssol.results.item_paths import ItemPaths
from ssol.results.result import Result
from ssol.tables import future_known
from ssol.training.loop import derive_seed

_BLOCK_CELLS, _KEPT_CELLS = 32_000_000, 100_000_000
_AHEAD = 4
_NAMED = 10
_TELLING_ROWS = 12


class Forecast(Result):
    """The paths of a forecast."""


def _repeat_cycles(history: Tensor, present: int, cycles: tuple[int, ...]) -> None:
    """Fill all but the last `present` rows with copies of those. Left as a gap, they would flatten the mean cycle."""
    period, absent = max((period for period in cycles if period <= present), default=1), history.shape[1] - present
    later = torch.arange(-absent, 0, device=history.device) % (present // period * period)
    history[:, :absent] = history[:, absent + later]


class _Drawing:
    """The paths of all items, drawn in batches when they are first asked for, a batch to each of torch's threads."""

    def __init__(self, schema: Schema, network: Network, cases: list[Case], samples: int, bounds: Any) -> None:
        self.schema, self.network, self.cases, self.samples, self.bounds = schema, network, cases, samples, bounds
        self.size = batch_size(network, samples, max(len(case.history) for case in cases))
        self.block_rows = max(1, _BLOCK_CELLS // (samples * len(schema.targets)))
        self.keeps = len(cases) * samples * schema.layout.horizon * len(schema.targets) <= _KEPT_CELLS
        self._drawn: dict[tuple[int, int], np.ndarray] = {}
        self._limits: dict[int, np.ndarray] = {}
        self._effects: dict[int, Parts] = {}

    def _stacked(self, batch: int) -> Stacked:
        stacked = stack(self.schema, self.cases[batch * self.size : (batch + 1) * self.size], self.bounds)
        self._limits[batch], layout = stacked.units.limits, self.schema.layout
        for values, case in zip(stacked.windows.values, stacked.cases, strict=True) if not layout.pretrained else ():
            if len(case.history) < least_history(self.schema):
                _repeat_cycles(values[:, : layout.lookback], len(case.history), layout.cycles)
        return stacked

    def limits(self, number: int) -> np.ndarray:
        batch, place = divmod(number, self.size)
        if batch not in self._limits:
            self._stacked(batch)
        return self._limits[batch][:, place, self.schema.chosen]

    def effects(self, number: int) -> Parts:
        batch, place = divmod(number, self.size)
        if batch not in self._effects:
            self._effects = {batch: effects_of(self._stacked(batch), self.network)}
        return {name: part[place] for name, part in self._effects[batch].items()}

    def paths(self, number: int, rows: slice) -> np.ndarray:
        batch, place = divmod(number, self.size)
        if (batch, rows.start) not in self._drawn:
            ahead = range(batch, min(batch + _AHEAD * torch.get_num_threads(), -(-len(self.cases) // self.size)))
            ahead = ahead if self.size > 1 else ahead[:1]
            drawn = in_threads(lambda one: self._draw(one, rows), ahead)
            self._drawn = self._drawn if self.keeps else {}
            self._drawn |= {(one, rows.start): paths for one, paths in zip(ahead, drawn, strict=True)}
        return self._drawn[batch, rows.start][place]

    def _draw(self, batch: int, rows: slice) -> np.ndarray:
        return self._stacked(batch).draw(self.network, self.samples, noise_run(self.network), rows=rows)


class _FuturePaths(ItemPaths):
    def __init__(self, drawing: _Drawing, number: int, item: Item, stamps: pd.Index) -> None:
        self.drawing, self.number, self.item, self.block_rows = drawing, number, item, drawing.block_rows
        self.timestamps, self.shape = stamps, (drawing.samples, len(stamps), len(drawing.schema.targets))
        self.kept, self._summaries = None, {}

    # Neither is often needed, and for thousands of items they would cost as much as the paths.
    @cached_property
    def history(self) -> tuple[pd.Index, np.ndarray]:  # type: ignore[override]
        values = self.drawing.cases[self.number].history
        return self.item.timestamps[-len(values) :], values[:, self.drawing.schema.chosen]

    @cached_property
    def limits(self) -> np.ndarray:  # type: ignore[override]
        return self.drawing.limits(self.number)

    def draw(self, rows: slice) -> np.ndarray:
        return self.drawing.paths(self.number, rows)

    def effects(self) -> Parts:
        parts = self.drawing.effects(self.number)
        return {name: part[: self.shape[1]] for name, part in parts.items()}


def _cases(
    schema: Schema,
    items: Sequence[Item],
    ends: Mapping[str | None, Any],
    futures: Mapping[str | None, pd.DataFrame],
    horizon: int,
    seed: int,
    bounds: Any,
) -> Iterator[tuple[Case, pd.Index]]:
    """Each with the stamps of its first `horizon` rows. Items that end together share the work on their times."""
    layout, shared_seed = schema.layout, derive_seed(seed, "shared by the items")
    stamps: dict[Hashable, tuple[pd.Index, pd.Index]] = {}
    timelines: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}
    for item in items:
        history, last = item.values[-layout.lookback :], ends[item.id]
        if last not in stamps:
            after = schema.grid.after(last, layout.horizon)
            stamps[last] = after, after[:horizon]
        after, asked = stamps[last]
        timeline = timelines.get((last, len(history)))
        if timeline is None or item.known is not None:
            future = futures.get(item.id)
            if future is not None and horizon < layout.horizon:  # The rows that nobody asked for repeat the last.
                future = future.iloc[np.arange(layout.horizon).clip(max=horizon - 1)].set_axis(after)
            timeline = schema.timeline(item_rows(item, slice(-layout.lookback, None)), after, future)
            timelines[last, len(history)] = timeline
        units = None if layout.pretrained else schema.units(item.values, bounds)
        yield Case(item.id, history, *timeline, derive_seed(seed, item.id), shared_seed, units), asked


def forecast_within(schema: Schema, network: Network, item: Item, origin: int, samples: int, seed: int) -> Forecast:
    """Of the rows of an item from `origin` on, with their true known columns."""
    past, horizon = item_rows(item, slice(origin)), schema.layout.horizon
    futures = {} if item.known is None else {item.id: item.known.iloc[origin : origin + horizon]}
    [(case, stamps)] = _cases(schema, [past], {item.id: past.timestamps[-1]}, futures, horizon, seed, "auto")
    paths = _FuturePaths(_Drawing(schema, network, [case], samples, "auto"), 0, past, stamps)
    return Forecast({item.id: paths}, schema.targets, schema.grid, quiet=True)


def _obstacle(schema: Schema, item: Item) -> str | None:
    least, recent = least_history(schema), item.values[-schema.layout.lookback :]
    if schema.layout.cycles and len(item.values) < least:
        least = min(least, enough_history(schema.layout))
    if len(item.values) < least:
        return f"has {counted(len(item.values), 'row')}, and the model needs at least {least}"
    if math.isnan(recent[-1, 0]) and np.isnan(recent).all():
        return f"has no value in its last {len(recent)} rows"
    return None


def _warn_of_skipped(skipped: Mapping[str, str]) -> None:
    for item_id, reason in list(skipped.items())[:_NAMED]:
        logging.getLogger("ssol").warning("Item %s is not forecast: %s.", quoted(item_id), reason)
    by_reason: dict[str, list[str]] = {}
    for item_id, reason in list(skipped.items())[_NAMED:]:
        by_reason.setdefault(reason, []).append(item_id)
    for reason, ids in by_reason.items():
        logging.getLogger("ssol").warning("Nor %s %s: %s.", "is" if len(ids) == 1 else "are", listed(ids), reason)


def _warn_of_short(schema: Schema, items: Sequence[Item], horizon: int) -> None:
    layout, warn, rows = schema.layout, logging.getLogger("ssol").warning, min(len(item.values) for item in items)
    if not layout.pretrained and rows < least_history(schema):
        message = (
            "A history has %d rows and the model reads %d, so its cycles were repeated; give more for better bands."
        )
        warn(message, rows, layout.lookback)
    enough = min(layout.lookback, max(_TELLING_ROWS, horizon))
    if layout.pretrained and rows < enough:
        short = [item.id for item in items if len(item.values) < enough]
        whose = (
            f"The history is short, with {rows} rows"
            if short == [None]
            else f"The history is short, under {enough} rows, for {listed(short)}"
        )
        warn("%s, so the forecast leans on what series usually do, and its bands are wide.", whose)


def forecast_panel(
    schema: Schema,
    network: Network,
    panel: Panel,
    future: Any,
    samples: int,
    seed: int,
    quantiles: tuple[float, ...],
    bounds: Any,
    quiet: bool = False,
    horizon: int | None = None,
) -> Forecast:
    horizon = horizon or schema.layout.horizon
    schema.bounds.overridden(schema.channels, bounds)
    obstacles = {item.id: reason for item in panel.items if (reason := _obstacle(schema, item))}
    usable = tuple(item for item in panel.items if item.id not in obstacles)
    if not usable:
        item_id, reason = next(iter(obstacles.items()))
        whose = "The history" if item_id is None else f"No item can be forecast: {quoted(item_id)}, for one,"
        raise DataError(f"{whose} {reason}; give a longer history.")
    ends = {item.id: item.timestamps[-1] for item in usable}
    latest = max(ends.values())
    stopped = {item_id for item_id, end in ends.items() if end < latest}
    futures = {}
    if future is not None or panel.known:
        futures = future_known(replace(panel, items=usable), future, schema.reading, horizon, optional=stopped)
        obstacles |= {one: "has stopped, and its known columns with it" for one in stopped if one not in futures}
        usable = tuple(item for item in usable if item.id not in obstacles)
    skipped = {str(item_id): f"it {reason}" for item_id, reason in obstacles.items()}
    _warn_of_skipped(skipped)
    _warn_of_short(schema, usable, horizon)
    if behind := [item.id for item in usable if item.id in stopped]:
        message = "Some items end before the others, so their forecasts begin at times already past: %s."
        logging.getLogger("ssol").warning(message, listed(behind))
    cases, stamps = zip(*_cases(schema, usable, ends, futures, horizon, seed, bounds), strict=True)
    schema.encoder.warn_if_strange(futures.values())
    drawing = _Drawing(schema, network, list(cases), samples, bounds)
    items = {item.id: _FuturePaths(drawing, number, item, stamps[number]) for number, item in enumerate(usable)}
    about = panel.skipped | skipped, IdColumns.of(panel), network.items_move_together, quiet
    return Forecast(items, schema.targets, panel.grid, quantiles, *about).keep_if_small()
