"""A method is one model's way from a table to a network that is ready to train.

The base serves a network that learns from this table alone, and so needs whole windows of it.
"""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from ssol.config import Settings, with_changes
from ssol.errors import DataError, SettingError
from ssol.limits import check_horizon, check_window
from ssol.nets.network import Network
from ssol.nets.windows import Layout
from ssol.panel.items import Item, Panel
from ssol.prepare import planning
from ssol.prepare.cycles import stated_periods
from ssol.prepare.kinds import Kinds
from ssol.prepare.known import KnownEncoder, calendar_width, choose_calendar
from ssol.prepare.planning import LEAST_LOOKBACK, LEAST_WINDOWS, Plan, Request, choose_lookback, typical_length
from ssol.prepare.scaling import Bounds, Scaling, learnable
from ssol.prepare.schema import Schema, item_rows
from ssol.training.loop import derive_seed
from ssol.training.trainer import Trainer

_GAP_WINDOW, _LEAST_GAP_WINDOW = 48, 8
_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.15, 10_000
_AMPLE_CELLS = 20_000


class Start(NamedTuple):
    plan: Plan
    network: Network
    trainer: Trainer | None
    """None where nothing is to be trained."""


class Method:
    schema_kind: ClassVar[type[Schema]] = Schema
    network_kind: ClassVar[Any]
    trainer_kind: ClassVar[Any]
    least_values = 30
    sees_kinds = True
    """Not where it goes on with a fit that 0.3.0 or an earlier release began."""

    def __init__(self, panel: Panel, request: Request, device: torch.device) -> None:
        items = tuple(replace(item, values=item.completed(), estimates=None) for item in panel.items)
        self.panel, self.request, self.device = replace(panel, items=items), request, device

    @classmethod
    def build(cls, layout: Layout, settings: Settings, parts: Collection[str]) -> Network:
        """An empty network for stored weights."""
        return cls.network_kind(layout, settings)

    @classmethod
    def _least_split(cls, horizon: int, lookback: int | None) -> tuple[int, int]:
        """The fewest rows to train on, and to hold out. A `horizon` of zero means imputation."""
        lookback = lookback or (LEAST_LOOKBACK if horizon else _LEAST_GAP_WINDOW)
        return lookback + horizon + LEAST_WINDOWS, (horizon or lookback) + 3

    @classmethod
    def least_rows(cls, horizon: int, lookback: int | None, validation: int | None) -> int:
        least_training, least_held = cls._least_split(horizon, lookback)
        return least_training + (validation or least_held)

    @classmethod
    def held_out_rows(cls, panel: Panel, horizon: int, lookback: int | None, validation: int | None) -> int:
        """Raises if the table is too short."""
        rows, window = typical_length(panel), horizon or lookback or _LEAST_GAP_WINDOW
        if validation is not None and validation < window:
            raise SettingError(f"validation is {validation} rows; give at least {window}, so that one window fits.")
        if rows < (needed := cls.least_rows(horizon, lookback, validation)):
            whose = "The table has" if not panel.has_ids else "The typical item has"
            purpose, cure = (f"a horizon of {horizon}", "a shorter horizon") if horizon else ("imputation", "")
            given = [name for name, value in (("lookback", lookback), ("validation", validation)) if value]
            cures = " or ".join(filter(None, ["more rows", cure, *(f"a shorter {name}" for name in given)]))
            raise DataError(f"{whose} {rows} rows, and {purpose} needs at least {needed}; give {cures}.")
        least_training, least_held = cls._least_split(horizon, lookback)
        wanted = max(min(int(_VALIDATION_SHARE * rows), _MOST_VALIDATION_ROWS), min(2 * window, rows // 3))
        return validation or min(max(wanted, least_held), rows - least_training)

    @classmethod
    def for_effort(cls, settings: Settings, effort: float) -> Settings:
        """Raises for an effort that this model cannot do with."""
        return replace(settings, pretrained=False).scaled(effort)

    def begin(self, defaults: Settings) -> Start:
        """A new network, with the user's changes to these settings."""
        request = self.request
        plan = self._plan(with_changes(defaults, request.settings))
        sized = with_changes(self._sized(defaults, plan.schema.layout), request.settings)
        settings = self.for_effort(sized, request.effort)
        start = self._started(plan, self._new_network(plan, settings, derive_seed(request.seed, "weights")), warm=False)
        if start.trainer is not None:
            start.trainer.prepare()
        return start

    def go_on(self, schema: Schema, network: Network) -> Start:
        """A warm start, which keeps the earlier model's shape."""
        panel, request, layout = self.panel, self.request, schema.layout
        for name in ("horizon", "lookback"):
            if self._steps(name) not in (None, steps := getattr(layout, name)):
                raise SettingError(f"The model to start from has a {name} of {steps} steps; keep that, or fit afresh.")
        if stated_periods(panel.grid, request.season) not in (None, schema.periods, layout.cycles):
            raise SettingError("The model to start from has other cycles; leave the season out, or fit afresh.")
        if len(panel.items) > 1 and not layout.pooled:
            raise DataError("The model to start from learned one series, and this table has several; fit afresh.")
        schema = self._with_items(replace(schema, bounds=schema.bounds.overridden(schema.channels, request.bounds)))
        held = self.held_out_rows(panel, layout.horizon, layout.lookback, self._steps("validation"))
        network = copy.deepcopy(network)
        network.serve(schema.layout)
        self.for_effort(network.settings, request.effort)
        return self._started(Plan(schema, held, *self._ends(held, network.settings)), network, warm=True)

    def resume(self, schema: Schema, network: Network, held: int, warm: bool) -> Start:
        """From the start that a checkpoint kept."""
        plan = Plan(schema, held, *self._ends(held, network.settings))
        return Start(plan, network.to(self.device), self._trainer(plan, network, warm))

    def _started(self, plan: Plan, network: Network, warm: bool) -> Start:
        return Start(plan, network.to(self.device), self._trainer(plan, network, warm))

    def _described(self, plan: Plan) -> list[Item]:
        return [item_rows(item, slice(end)) for item, end in zip(self.panel.items, plan.described, strict=True)]

    def _steps(self, name: str) -> int | None:
        return planning.steps_of(self.panel, getattr(self.request, name), name)

    def _plan(self, settings: Settings) -> Plan:
        panel, request = self.panel, self.request
        if request.task == "forecast" and request.horizon is None:
            raise SettingError("A forecast needs a horizon; give a number of steps or a duration, such as 24 or 2d.")
        if request.task == "impute" and request.horizon is not None:
            raise SettingError("Imputation has no horizon; leave it out, or use the task forecast.")
        horizon, lookback = self._steps("horizon") or 0, self._steps("lookback")
        if horizon:
            check_horizon(horizon)
        check_window(horizon + (lookback or 0), len(panel.channels))
        held = self.held_out_rows(panel, horizon, lookback, self._steps("validation")) * bool(request.effort)
        ends, described = self._ends(held, settings)
        planning.check_values(panel, described, self.least_values)

        stated, longest = stated_periods(panel.grid, request.season), int(np.argmax(described))
        cycles = self._cycles(described) if stated is None else tuple(dict.fromkeys(map(int, stated)))
        encoder = KnownEncoder.fit(planning.known_frames(panel, described), request.holidays)
        calendar = choose_calendar(panel.items[longest].timestamps[: described[longest]]) if request.effort else ()
        typical, pooled = typical_length(panel) - held, len(panel.items) > 1 or panel.has_ids
        most_for_gaps = min(_GAP_WINDOW, held, typical - LEAST_WINDOWS)
        layout = Layout(
            task=request.task,
            channels=len(panel.channels),
            lookback=lookback or (choose_lookback(typical, horizon, cycles) if horizon else most_for_gaps),
            horizon=horizon,
            cycles=cycles,
            anchored=panel.grid.freq is not None,
            pooled=pooled,
            known=encoder.width + calendar_width(calendar),
        )
        scaling = None if pooled else Scaling.fit(learnable(panel.items[0].values, described[0]))
        values, in_percent = [item.values for item in panel.items], [name in panel.percents for name in panel.channels]
        kinds = Kinds.fit(values, in_percent) if self.sees_kinds else None
        limits = Bounds.fit(values, panel.channels, request.bounds, kinds)
        # How one file was laid out need not hold for the next.
        reading = replace(request.reading, header=None, sheet=None, separator=None, encoding=None, known=panel.known)
        reading = replace(reading, static=panel.static)
        reading = replace(reading, missing=(*reading.missing, *panel.sentinels))  # a short history may not show them
        schema = Schema(layout, panel.channels, panel.targets, panel.grid, reading, encoder, calendar, scaling, limits)
        span = request.horizon if panel.grid.calendar_span(request.horizon) else None
        return Plan(replace(schema, span=span), held, ends, described)

    def _ends(self, held: int, settings: Settings) -> tuple[list[int], list[int]]:
        """`Plan.ends` and `Plan.described`."""
        ends = planning.training_ends(self.panel, held)
        return ends, ends

    def _cycles(self, ends: list[int]) -> tuple[int, ...]:
        return planning.cycles_of(self.panel, ends)

    def _with_items(self, schema: Any) -> Schema:
        """Knowing this panel's items, and of those that it knew before what it had found."""
        ids = tuple(str(item.id) for item in self.panel.items) if schema.layout.pooled else ()
        places = schema.places(ids or [None])
        scales = (schema.scale_of(self.panel.items[new]) for new in np.flatnonzero(places < 0))
        attributes = schema.attributes.with_items(self.panel.items if ids else ())
        return replace(schema, items=ids, structure=schema.structure.of_items(places, scales), attributes=attributes)

    def _sized(self, defaults: Settings, layout: Layout) -> Settings:
        """Narrower networks and fewer steps for a table with few values."""
        cells = sum(item.values.size for item in self.panel.items)
        if cells >= _AMPLE_CELLS:
            return defaults
        width = min(defaults.location.width, 32 if cells < 1000 else 96)
        return defaults.scaled(max(0.5, (cells / _AMPLE_CELLS) ** 0.5)).changed({"location": {"width": width}})

    def _new_network(self, plan: Plan, settings: Settings, seed: int) -> Network:
        return self.network_kind(plan.schema.layout, settings, seed)

    def _trainer(self, plan: Plan, network: Network, warm: bool) -> Trainer | None:
        return self.trainer_kind(network, *planning.window_sources(plan, self.panel, self.device), warm)
