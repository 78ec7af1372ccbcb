"""How the default forecaster plans for a table: its cycles, its lookback, and the parts that the table can teach."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, pairwise
from typing import Any, ClassVar, cast

import numpy as np
import torch

from ssol.config import Settings
from ssol.errors import DataError
from ssol.messages import counted
from ssol.methods.forecaster.correlations import correlate
from ssol.methods.forecaster.network import ForecasterNetwork
from ssol.methods.forecaster.prior import load_prior
from ssol.methods.forecaster.schema import LEAST_HISTORY, PriorLayout, PriorSchema
from ssol.methods.forecaster.surprises import shared_surprise
from ssol.methods.forecaster.trainer import ForecasterTrainer
from ssol.methods.forecaster.trials import choose_view
from ssol.methods.method import Method, Start
from ssol.methods.structure import find_structures
from ssol.nets.network import Network
from ssol.nets.windows import Layout
from ssol.panel.grid import DAY, WEEK, YEAR, Grid
from ssol.panel.items import Item, Panel
from ssol.prepare.cycles import MOST_PERIODS, stated_periods
from ssol.prepare.planning import LEAST_WINDOWS, Plan, cycles_of, training_ends, typical_length, usable_starts
from ssol.prepare.scaling import is_whole, learnable
from ssol.prepare.schema import Schema, join_rows
from ssol.training.rows import ForecastWindows, spread_indices
from ssol.training.trainer import Trainer

LONGEST_LOOKBACK = 2688
_USUAL_LOOKBACK, _REPEATS, _LONG_REPEATS = 512, 28, 6
_MOST_SEARCHED_ITEMS = 64
# With fewer rows in an item, or fewer horizons, the table's own network adds nothing to the prior.
_TABLE_ROWS, _TABLE_HORIZONS = 400, 6
# Nor does it with more items, which differ too much for one small network, and teach the prior enough.
_TABLE_ITEMS = 50
_TABLE_EFFORT = 2
# The dependence within a shorter path is mostly the shipped operator's, and the rest is soon learnt.
_LONG_PATH, _SHORT_PATH_EFFORT = 96, 0.4
_MOST_CELLS, _LEAST_ITEMS = 6_000_000, 200
_LEAST_VALUES = 30
_TRIED_ITEMS = 64


class Forecaster(Method):
    schema_kind = PriorSchema
    network_kind: ClassVar[Any] = ForecasterNetwork
    trainer_kind: ClassVar[Any] = ForecasterTrainer
    least_values = LEAST_HISTORY
    correlated_rows = 2 * _USUAL_LOOKBACK

    @classmethod
    def build(cls, layout: Any, settings: Settings, parts: Collection[str]) -> Network:
        return cls.network_kind(layout, settings, has_blocks="block" in parts)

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
        schema, layout = plan.schema, plan.schema.layout
        stated = stated_periods(panel.grid, self.request.season)
        periods = offered_periods(panel.grid, layout.cycles) if stated is None else stated
        least = max(_TABLE_ROWS, _TABLE_HORIZONS * layout.horizon, layout.window + LEAST_WINDOWS)
        is_ample = typical_length(panel) - plan.held >= least and plan.held >= layout.horizon
        wanted = prior_lookback(periods, layout.horizon, max(plan.described))
        own = layout.lookback * (is_ample and len(panel.items) <= _TABLE_ITEMS and self._table_pays(wanted))
        lookback = self._steps("lookback") or max(own, wanted)
        shape: Any = vars(layout) | {"lookback": lookback}
        layout = PriorLayout(**shape, periods=periods, drivers=schema.encoder.width, table_lookback=own)
        counts = tuple(np.all([is_whole(item.values, 0) for item in panel.items], axis=0).tolist())
        totals = np.sum([np.nansum(item.values, 0) for item in panel.items], 0)
        turned = tuple(compress(panel.channels, totals < 0)) if self.sees_kinds else ()
        about: Any = vars(schema) | {"layout": layout, "counts": counts, "turned": turned}
        return replace(plan, schema=self._with_items(PriorSchema(**about)))

    def _table_pays(self, wanted_lookback: int) -> bool:
        """The table's own network takes several times as long as all else, and adds little to a long history."""
        lookback = self._steps("lookback") or wanted_lookback
        return 2 * lookback <= wanted_lookback or self.request.effort >= _TABLE_EFFORT

    def _ends(self, held: int, settings: Settings) -> tuple[list[int], list[int]]:
        return training_ends(self.panel, held), training_ends(self.panel, 0 if settings.refit else held)

    def _cycles(self, ends: list[int]) -> tuple[int, ...]:
        return cycles_of(self.panel, ends, len(ends) // _MOST_SEARCHED_ITEMS or 1, calendar_periods(self.panel.grid))

    def _with_items(self, schema: Any) -> Schema:
        known = super()._with_items(schema)
        return replace(known, layout=replace(schema.layout, items=len(known.items)))

    def _sized(self, defaults: Settings, layout: Layout) -> Settings:
        if layout.horizon < _LONG_PATH:
            brief = defaults.scaled(_SHORT_PATH_EFFORT)
            defaults = replace(defaults, denoiser=brief.denoiser, operator=brief.operator)
        return super()._sized(defaults, layout)

    def _new_network(self, plan: Plan, settings: Settings, seed: int) -> Network:
        network = self.network_kind(plan.schema.layout, settings, seed, self._has_blocks(plan))
        load_prior(network.conditioner.prior)
        return network

    def _has_blocks(self, plan: Plan) -> bool:
        """A trained operator seldom beats the shipped one, so it is tried only where the table's own network is."""
        return bool(cast(PriorLayout, plan.schema.layout).table_lookback)

    def _started(self, plan: Plan, network: Any, warm: bool) -> Start:
        if self.request.effort or not warm:
            plan = self._learnt(plan, network.to(self.device))
        correlate(
            network.channel_ties, network.item_ties, plan.schema, self.panel, plan.described, self.correlated_rows
        )
        start = super()._started(plan, network, warm)
        if start.trainer is None:
            self._share_surprises(plan, network)
        return start

    def _share_surprises(self, plan: Plan, network: Any) -> None:
        """Last of all, since the errors that items have in common are partly the forecaster's own."""
        if (ties := network.item_ties) is not None:
            ties.share(0)
            origins = partial(_origins, device=self.device)
            ties.share(shared_surprise(network, ties.loadings, plan.schema, self._described(plan), origins))

    def _learnt(self, plan: Plan, network: Any) -> Plan:
        """All that needs no training: the structure, and how the prior is to see the rest."""
        schemas = find_structures(plan.schema, seen := self._described(plan), network.settings)
        attributes = schemas[0].attributes.shown_anew()
        some = [seen[at] for at in spread_indices(len(seen), _TRIED_ITEMS).tolist()]
        network.conditioner.prior.forget()
        sources = partial(_origins, items=some, device=self.device)
        schema = choose_view(network.conditioner.prior, schemas, sources, network.settings, self.request.seed)
        layout = replace(cast(PriorLayout, schema.layout), attributes=len(attributes.numbers()))
        return replace(plan, schema=replace(schema, layout=layout, attributes=attributes))

    def _trainer(self, plan: Plan, network: Any, warm: bool) -> Trainer | None:
        sources = _sources(plan, self.panel, self.device) if self.request.effort else None
        share = partial(self._share_surprises, plan, network)
        return sources and self.trainer_kind(network, *sources, warm, np.sort(plan.schema.drawn), share)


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
    short, long = min(periods, default=0), max(periods, default=0)
    wanted = max(_USUAL_LOOKBACK, 2 * horizon, _REPEATS * short, _LONG_REPEATS * long)
    return math.ceil(min(wanted, max(LONGEST_LOOKBACK, 2 * long), max(_USUAL_LOOKBACK // 2, 4 * rows)))


def _sources(plan: Plan, panel: Panel, device: torch.device) -> tuple[ForecastWindows, ForecastWindows] | None:
    """As `window_sources`, but a short item lends windows with only a part of their horizon. None if there are too few.

    Of very many items, an even spread is enough to learn from.
    """
    schema, layout = plan.schema, cast(PriorLayout, plan.schema.layout)
    cells = sum(item.values.size + layout.window * layout.channels for item in panel.items)
    chosen = spread_indices(len(panel.items), max(_LEAST_ITEMS, len(panel.items) * _MOST_CELLS // cells)).tolist()
    items = [panel.items[at] for at in chosen]
    ends, described = np.array([plan.ends, plan.described])[:, chosen].tolist()
    training, held_out = _stretches(schema, items, [ends], described, layout.table_lookback, device)
    values = sum(int((~np.isnan(item.values)).sum()) for item in items)
    return (training, held_out) if len(training) and len(held_out) and values >= _LEAST_VALUES else None


def _origins(schema: Schema, items: Sequence[Item], device: torch.device) -> ForecastWindows:
    return _stretches(schema, items, [], [len(item.values) for item in items], 0, device)[0]


def _stretches(
    schema: Schema, items: Sequence[Item], cuts: list[Any], scaled_by: list[int], least: int, device: torch.device
) -> list[ForecastWindows]:
    """The windows before, between and after the `cuts` [cut][item]. None sees a truth beyond its stretch.

    They have `least` rows of history, or else a quarter of a lookback, as far as the item can spare them.
    """
    layout, parts, found, offset = schema.layout, [], [], 0
    for item, seen, *ends in zip(items, scaled_by, *cuts, strict=True):
        units, ends = schema.units(item.values), [*ends, len(item.values)]
        if seen < len(item.values):
            units = replace(units, scaling=schema.units(learnable(item.values, seen)).scaling)
        parts.append(schema.rows(item, units, layout.lookback, layout.horizon))
        origins = usable_starts(parts[-1], schema)
        for begin, stop in pairwise([max(LEAST_HISTORY, min(ends[0] // 3, least or layout.lookback // 4)), *ends]):
            within = origins[(origins >= begin) & (origins < stop)]
            whole = within[within + layout.horizon <= stop]
            found.append(
                (offset + (whole if len(whole) >= layout.horizon else within), offset + layout.lookback + stop)
            )
        offset += len(parts[-1].clock)
    rows, count = join_rows(parts).to(device), len(cuts) + 1
    return [
        ForecastWindows(rows, torch.from_numpy(np.concatenate(starts)), layout, torch.tensor(stops))
        for starts, stops in (zip(*found[at::count], strict=True) for at in range(count))
    ]
