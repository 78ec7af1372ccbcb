"""How the default forecaster plans for a table: its cycles, its lookback, and the parts that the table can teach."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch

from ssol.config import Settings
from ssol.errors import DataError
from ssol.messages import counted
from ssol.methods.forecaster.network import ForecasterNetwork
from ssol.methods.forecaster.schema import LEAST_HISTORY, PriorLayout, PriorSchema
from ssol.methods.forecaster.shipped import load_prior
from ssol.methods.forecaster.ties import tie
from ssol.methods.forecaster.trainer import ForecasterTrainer
from ssol.methods.method import Method, Start
from ssol.nets.network import Network
from ssol.nets.windows import Layout
from ssol.panel.grid import DAY, WEEK, YEAR, Grid
from ssol.panel.items import Panel
from ssol.prepare.calendar import calendar_width
from ssol.prepare.cycles import MOST_PERIODS, stated_periods
from ssol.prepare.planning import LEAST_WINDOWS, Plan, cycles_of, training_ends, typical_length
from ssol.prepare.scaling import is_whole, learnable
from ssol.prepare.schema import Schema, join_rows
from ssol.prepare.windows import usable_starts
from ssol.training.rows import ForecastWindows, spread_indices
from ssol.training.trainer import Trainer

LONGEST_LOOKBACK = 2688
_USUAL_LOOKBACK, _REPEATS, _LONG_REPEATS = 512, 28, 6
_MOST_SEARCHED_ITEMS = 64
# With fewer rows in an item, or fewer horizons, the table's own network adds nothing to the prior.
_TABLE_ROWS, _TABLE_HORIZONS = 400, 6
# Nor does it with more items, which differ too much for one small network, and teach the prior enough.
_TABLE_ITEMS = 50
# The held-out paths that it takes to tell a better operator than the shipped one.
_LEAST_PATHS = 20
# The dependence within a shorter path is mostly the shipped operator's, and the rest is soon learnt.
_LONG_PATH, _SHORT_PATH_EFFORT = 96, 0.4
_MOST_CELLS, _LEAST_ITEMS = 6_000_000, 200
_LEAST_VALUES = 30


class Forecaster(Method):
    schema_kind = PriorSchema
    least_values = LEAST_HISTORY

    @classmethod
    def build(cls, layout: Any, settings: Settings, parts: Collection[str]) -> Network:
        return ForecasterNetwork(layout, settings, has_blocks="block" in parts)

    @classmethod
    def _least_split(cls, horizon: int, lookback: int | None) -> tuple[int, int]:
        return LEAST_HISTORY, 0

    @classmethod
    def held_out_rows(cls, panel: Panel, horizon: int, lookback: int | None, validation: int | None) -> int:
        if (rows := typical_length(panel)) < LEAST_HISTORY:
            whose, length = "The typical item" if panel.has_ids else "The table", counted(rows, "row")
            raise DataError(f"{whose} has {length}, and a forecast needs at least {LEAST_HISTORY}; give more.")
        return super().held_out_rows(panel, horizon, lookback, validation)

    @classmethod
    def for_effort(cls, settings: Settings, effort: float) -> Settings:
        return settings.scaled(effort) if effort else settings

    def _plan(self, settings: Settings) -> Plan:
        panel, plan = self.panel, super()._plan(settings)
        schema, layout, longest = plan.schema, plan.schema.layout, int(np.argmax(plan.described))
        encoder = schema.encoder.telling_days_apart(panel.items[longest].timestamps[: plan.ends[longest]])
        stated = stated_periods(panel.grid, self.request.season)
        periods = offered_periods(panel.grid, layout.cycles) if stated is None else stated
        least = max(_TABLE_ROWS, _TABLE_HORIZONS * layout.horizon, layout.window + LEAST_WINDOWS)
        is_ample = typical_length(panel) - plan.held >= least and plan.held >= layout.horizon
        own = layout.lookback * (is_ample and len(panel.items) <= _TABLE_ITEMS)
        lookback = self._steps("lookback") or max(own, prior_lookback(periods, layout.horizon, max(plan.described)))
        shape: Any = vars(layout) | {"lookback": lookback, "known": encoder.width + calendar_width(schema.calendar)}
        layout = PriorLayout(**shape, periods=periods, drivers=encoder.width, table_lookback=own)
        counts = tuple(np.all([is_whole(item.values, 0) for item in panel.items], axis=0).tolist())
        about: Any = vars(schema) | {"layout": layout, "encoder": encoder, "counts": counts}
        return replace(plan, schema=self._with_items(PriorSchema(**about)))

    def _ends(self, held: int, settings: Settings) -> tuple[list[int], list[int]]:
        return training_ends(self.panel, held), training_ends(self.panel, 0 if settings.refit else held)

    def _cycles(self, ends: list[int]) -> tuple[int, ...]:
        return cycles_of(self.panel, ends, len(ends) // _MOST_SEARCHED_ITEMS or 1, calendar_periods(self.panel.grid))

    def _with_items(self, schema: PriorSchema) -> Schema:
        ids = tuple(str(item.id) for item in self.panel.items) if schema.layout.pooled and self.panel.has_ids else ()
        return replace(schema, layout=replace(schema.layout, items=len(ids)), items=ids)

    def _sized(self, defaults: Settings, layout: Layout) -> Settings:
        if layout.horizon < _LONG_PATH:
            brief = defaults.scaled(_SHORT_PATH_EFFORT)
            defaults = replace(defaults, denoiser=brief.denoiser, operator=brief.operator)
        return super()._sized(defaults, layout)

    def _new_network(self, plan: Plan, settings: Settings, seed: int) -> Network:
        layout = cast(PriorLayout, plan.schema.layout)
        paths = plan.held * len(self.panel.items) * layout.channels / layout.horizon
        network = ForecasterNetwork(layout, settings, seed, bool(layout.table_lookback) or paths >= _LEAST_PATHS)
        load_prior(network.conditioner.prior)
        return network

    def _started(self, plan: Plan, network: Any, warm: bool) -> Start:
        tie(network.channel_ties, network.item_ties, plan.schema, self.panel, plan.described)
        return super()._started(plan, network, warm)

    def _trainer(self, plan: Plan, network: Any, warm: bool) -> Trainer | None:
        sources = _sources(plan, self.panel, self.device) if self.request.effort else None
        return sources and ForecasterTrainer(network, *sources, warm)


def calendar_periods(grid: Grid) -> list[float]:
    """With the year as long as it really is."""
    step, periods = grid.step, list[float](grid.calendar_cycles())
    if step.kind in ("day", "business day") or (step.kind == "time" and step.size >= DAY / 3):
        year = YEAR / step.length
        periods = periods * (step.length < WEEK) + [year] * (year >= 2)
    return periods


def offered_periods(grid: Grid, found: tuple[int, ...]) -> tuple[float, ...]:
    """Those found in the data come first. The prior sees how well each repeats, so an idle one does little harm."""
    calendar = [period for period in calendar_periods(grid) if period <= LONGEST_LOOKBACK / 2]
    seen = [next((one for one in calendar if int(one) == period), period) for period in found]
    seen = [period for period in seen if period <= LONGEST_LOOKBACK / 2]
    # Of three, the calendar's shortest is the one to spare, such as the hour beside the day and the week.
    spare = [period for period in reversed(calendar) if period not in seen]
    return tuple(sorted([*reversed(seen), *spare][:MOST_PERIODS]))


def prior_lookback(periods: tuple[float, ...], horizon: int, rows: int) -> int:
    """Many short cycles and a few long ones. A short table's model still serves it when it has grown fourfold."""
    wanted = max(
        _USUAL_LOOKBACK, 2 * horizon, _REPEATS * min(periods, default=0), _LONG_REPEATS * max(periods, default=0)
    )
    return math.ceil(
        min(wanted, max(LONGEST_LOOKBACK, 2 * max(periods, default=0)), max(_USUAL_LOOKBACK // 2, 4 * rows))
    )


def _sources(plan: Plan, panel: Panel, device: torch.device) -> tuple[ForecastWindows, ForecastWindows] | None:
    """As `window_sources`, but a short item lends windows with only a part of their horizon. None if there are too few.

    Of very many items, an even spread is enough to learn from.
    """
    schema, layout = plan.schema, cast(PriorLayout, plan.schema.layout)
    cells = sum(item.values.size + layout.window * layout.channels for item in panel.items)
    chosen = spread_indices(len(panel.items), max(_LEAST_ITEMS, len(panel.items) * _MOST_CELLS // cells)).tolist()
    parts, starts, stops, offset, values = [], ([], []), ([], []), 0, 0  # type: ignore[var-annotated]
    for item, end, described in ((panel.items[at], plan.ends[at], plan.described[at]) for at in chosen):
        units = replace(schema.units(item.values), scaling=schema.units(learnable(item.values, described)).scaling)
        parts.append(schema.rows(item, units, layout.lookback, layout.horizon))
        origins, length = usable_starts(parts[-1], schema), len(item.values)
        first = max(LEAST_HISTORY, min(end // 3, layout.table_lookback or layout.lookback // 4))
        for part, (begin, stop) in enumerate(((first, end), (end, length))):
            within = origins[(origins >= begin) & (origins < stop)]
            whole = within[within + layout.horizon <= stop]
            starts[part].append(offset + (whole if len(whole) >= layout.horizon else within))
            stops[part].append(offset + layout.lookback + stop)
        offset, values = offset + len(parts[-1].clock), values + int((~np.isnan(item.values)).sum())
    rows = join_rows(parts).to(device)
    training, held_out = (
        ForecastWindows(rows, torch.from_numpy(np.concatenate(its)), layout, torch.tensor(its_stops))
        for its, its_stops in zip(starts, stops, strict=True)
    )
    return (training, held_out) if len(training) and len(held_out) and values >= _LEAST_VALUES else None
