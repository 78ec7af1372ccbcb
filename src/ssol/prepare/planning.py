"""What the table decides before training: the split, the cycles, the lookback and the model's size."""

import logging
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ssol.config import Layout, Settings, whole_number
from ssol.errors import DataError, SettingError
from ssol.limits import check_horizon
from ssol.messages import counted
from ssol.panel.items import Panel
from ssol.prepare.calendar import calendar_width, choose_calendar
from ssol.prepare.cycles import find_cycles
from ssol.prepare.known import KnownEncoder
from ssol.prepare.periods import calendar_periods, offered_periods, prior_lookback, stated_periods
from ssol.prepare.scaling import Bounds, Scaling, is_whole, learnable
from ssol.prepare.schema import Schema
from ssol.tables import ReadOptions

LEAST_HISTORY = 3
"""The fewest rows that the prior forecasts from."""
_LEAST_LOOKBACK = 4
_LEAST_WINDOWS = 8
_USUAL_LOOKBACK, _LONGEST_LOOKBACK = 512, 2016
_REPEATS = 7
_GAP_WINDOW, _LEAST_GAP_WINDOW = 48, 8
_LEAST_VALUES = 30
_VALIDATION_SHARE = 0.15
_MOST_VALIDATION_ROWS = 10_000
_MOST_SEARCHED_ITEMS = 64
_LEAST_PATHS = 20
# With fewer rows in an item, or fewer horizons, the table's own network adds nothing to the prior.
_TABLE_ROWS, _TABLE_HORIZONS = 400, 6
# Nor does it with more items, which differ too much for one small network, and teach the prior enough.
_TABLE_ITEMS = 50
# The dependence within a shorter path is mostly the shipped operator's, and the rest is soon learnt.
_LONG_PATH, _SHORT_PATH_EFFORT = 96, 0.4
# The networks' dense layers grow with the window, and their batches with the window times the channels.
MAX_WINDOW = 20_000
MAX_WINDOW_CELLS = 5_000_000


@dataclass(frozen=True)
class Plan:
    """`held` rows at the end of each item are kept for early stopping and calibration; `ends` rows come before them."""

    schema: Schema
    held: int
    ends: list[int]
    described: list[int]
    """The rows of each item that scaling and the like may see: all of them, if the model is to learn from all."""

    def teaches_dependence(self, panel: Panel) -> bool:
        """Whether there are enough held-out paths to tell a better operator than the shipped one."""
        layout = self.schema.layout
        return (
            bool(layout.table_lookback)
            or self.held * len(panel.items) * layout.channels >= _LEAST_PATHS * layout.horizon
        )

    def sized(self, settings: Settings, panel: Panel) -> Settings:
        """Narrower networks and fewer steps for a table with few values, or for short paths."""
        layout = self.schema.layout
        if layout.pretrained and layout.horizon < _LONG_PATH:
            brief = settings.scaled(_SHORT_PATH_EFFORT)
            settings = replace(settings, denoiser=brief.denoiser, operator=brief.operator)
        cells = sum(item.values.size for item in panel.items)
        if not settings.conditioned or cells >= 20_000:
            return settings
        width = min(settings.location.width, 32 if cells < 1000 else 96)
        return settings.scaled(max(0.5, (cells / 20_000) ** 0.5)).changed({"location": {"width": width}})


def _training_ends(panel: Panel, held: int) -> list[int]:
    """An item too short to give the rows up keeps at least half of its own for training."""
    return [max(len(item.values) - held, (len(item.values) + 1) // 2 * (item.id is not None)) for item in panel.items]


def typical_length(panel: Panel) -> int:
    """The length of the item that the middle row belongs to, so that a crowd of tiny items decides nothing."""
    lengths = np.sort([len(item.values) for item in panel.items])
    return int(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])


def least_rows(horizon: int, lookback: int | None, validation: int | None, pretrained: bool = False) -> int:
    """The fewest rows to fit on."""
    if pretrained:
        return LEAST_HISTORY + (validation or 0)
    least_lookback = lookback or (_LEAST_LOOKBACK if horizon else _LEAST_GAP_WINDOW)
    return least_lookback + horizon + _LEAST_WINDOWS + (validation or (horizon or least_lookback) + 3)


def held_out_rows(
    panel: Panel, horizon: int, lookback: int | None, validation: int | None, pretrained: bool = False
) -> int:
    """Raises if the table is too short. A `horizon` of zero means imputation."""
    rows = typical_length(panel)
    least_lookback = lookback or (_LEAST_LOOKBACK if horizon else _LEAST_GAP_WINDOW)
    least_training, least_held = least_lookback + horizon + _LEAST_WINDOWS, horizon or least_lookback
    if validation is not None and validation < least_held:
        raise SettingError(f"validation is {validation} rows; give at least {least_held}, so that one window fits.")
    needed = least_rows(horizon, lookback, validation, pretrained)
    if pretrained and rows < LEAST_HISTORY:
        whose = "The typical item" if panel.has_ids else "The table"
        raise DataError(
            f"{whose} has {counted(rows, 'row')}, and a forecast needs at least {LEAST_HISTORY}; give more."
        )
    if rows < needed:
        whose = "The table has" if not panel.has_ids else "The typical item has"
        purpose, cure = (f"a horizon of {horizon}", "a shorter horizon") if horizon else ("imputation", "")
        given = [name for name, value in (("lookback", lookback), ("validation", validation)) if value]
        cures = " or ".join(filter(None, ["more rows", cure, *(f"a shorter {name}" for name in given)]))
        raise DataError(f"{whose} {rows} rows, and {purpose} needs at least {needed}; give {cures}.")
    wanted = max(min(int(_VALIDATION_SHARE * rows), _MOST_VALIDATION_ROWS), min(2 * least_held, rows // 3))
    if pretrained:
        return validation or min(wanted, rows - LEAST_HISTORY)
    return validation or min(max(wanted, least_held + 3), rows - least_training)


def choose_lookback(training_rows: int, horizon: int, cycles: tuple[int, ...], repeats: int = _REPEATS) -> int:
    """Some 500 rows, or more for a long cycle or horizon, in whole cycles, and leaving most rows to learn from.

    The spread reads the values at the same phase of past cycles, and wants `repeats` of them where that is cheap.
    """
    repeated = min(repeats * min(cycles, default=0), _LONGEST_LOOKBACK // 2)
    wanted = min(max(_USUAL_LOOKBACK, 2 * horizon, repeated, *cycles), _LONGEST_LOOKBACK)
    possible = training_rows - horizon - _LEAST_WINDOWS
    lookback = min(wanted, (training_rows - horizon) // 3)
    if cycles and lookback < cycles[0] <= min(possible, _LONGEST_LOOKBACK):
        return cycles[0]
    longest = max((period for period in cycles if period <= lookback), default=1)
    return max(_LEAST_LOOKBACK, lookback // longest * longest)


def enough_history(layout: Layout) -> int:
    """The part of a long lookback that a forecast cannot do without; older rows may be absent."""
    return min(layout.lookback, choose_lookback(sys.maxsize, layout.horizon, layout.cycles, repeats=1))


def steps_of(panel: Panel, span: Any, what: str) -> int | None:
    return None if span is None else whole_number(what, panel.grid.steps(span, what), 1 if what == "horizon" else 2)


@dataclass(frozen=True)
class Request:
    """The user's part of a plan, as given to `fit`."""

    task: str
    horizon: Any
    lookback: Any
    validation: Any
    holidays: str | None
    bounds: Any
    season: Any


def plan(panel: Panel, request: Request, reading: ReadOptions, settings: Settings, trains: bool = True) -> Plan:
    if request.task == "forecast" and request.horizon is None:
        raise SettingError("A forecast needs a horizon; give a number of steps or a duration, such as 24 or 2d.")
    if request.task == "impute" and request.horizon is not None:
        raise SettingError("Imputation has no horizon; leave it out, or use the task forecast.")
    horizon, lookback = steps_of(panel, request.horizon, "horizon") or 0, steps_of(panel, request.lookback, "lookback")
    if horizon:
        check_horizon(horizon)
    _check_size(horizon + (lookback or 0), len(panel.channels))
    pretrained = bool(horizon) and settings.conditioned and settings.pretrained
    held = (
        held_out_rows(panel, horizon, lookback, steps_of(panel, request.validation, "validation"), pretrained) * trains
    )
    ends = _training_ends(panel, held)
    described = _training_ends(panel, 0) if pretrained and settings.refit else ends
    _check_values(panel, described, LEAST_HISTORY if pretrained else _LEAST_VALUES)

    stated = stated_periods(panel.grid, request.season)
    cycles = _cycles(panel, described, pretrained) if stated is None else tuple(dict.fromkeys(map(int, stated)))
    encoder = KnownEncoder.fit(_known_frames(panel, described), request.holidays)
    longest = int(np.argmax(described))
    if pretrained:
        encoder = encoder.telling_days_apart(panel.items[longest].timestamps[: ends[longest]])
    calendar = choose_calendar(panel.items[longest].timestamps[: described[longest]]) if trains else ()
    typical, pooled = typical_length(panel) - held, len(panel.items) > 1 or panel.has_ids
    most_for_gaps = min(_GAP_WINDOW, held, typical - _LEAST_WINDOWS)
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
    counts: tuple[bool, ...] = ()
    if pretrained:
        periods = offered_periods(panel.grid, cycles) if stated is None else stated
        least = max(_TABLE_ROWS, _TABLE_HORIZONS * horizon, layout.window + _LEAST_WINDOWS)
        own = layout.lookback * (typical >= least and held >= horizon and len(panel.items) <= _TABLE_ITEMS)
        lookback = lookback or max(own, prior_lookback(periods, horizon, max(described)))
        layout = replace(layout, lookback=lookback, pretrained=True, periods=periods, drivers=encoder.width)
        layout = replace(layout, table_lookback=own, items=len(panel.items) * panel.has_ids)
        counts = tuple(np.all([is_whole(item.values, 0) for item in panel.items], axis=0).tolist())
    scaling = None if pooled else Scaling.fit(learnable(panel.items[0].values, described[0]))
    limits = Bounds.fit([item.values for item in panel.items], panel.channels, request.bounds)
    # How one file was laid out need not hold for the next.
    reading = replace(reading, header=None, sheet=None, separator=None, encoding=None, known=panel.known)
    logging.getLogger("ssol").info(
        "%s; cycles of %s; %s.",
        f"Lookback {layout.lookback}, horizon {horizon}" if horizon else f"Windows of {layout.lookback} rows",
        " and ".join(map(str, cycles)) + " steps" if cycles else "no fixed length",
        f"the last {counted(held, 'row')} {'is' if held == 1 else 'are'} held out" if held else "nothing is trained",
    )
    ids = tuple(str(item.id) for item in panel.items) if layout.items else ()
    about = panel.channels, panel.targets, panel.grid, reading, encoder, calendar, scaling, limits, counts, ids
    span = request.horizon if panel.grid.calendar_span(request.horizon) else None
    return Plan(Schema(layout, *about, span), held, ends, described)


def _check_values(panel: Panel, ends: list[int], least: int) -> None:
    observed = cells = 0
    for item, end in zip(panel.items, ends, strict=True):
        observed, cells = observed + int((~np.isnan(item.values[:end])).sum()), cells + item.values[:end].size
        if observed >= least:
            return
    if observed < cells:
        raise DataError(f"Only {observed} values are there to learn from, and at least {least} are needed; give more.")


def _cycles(panel: Panel, ends: list[int], pretrained: bool) -> tuple[int, ...]:
    by_name, every = np.argsort(np.array(panel.channels, dtype=object)), len(ends) // _MOST_SEARCHED_ITEMS * pretrained
    items = list(zip(panel.items, ends, strict=True))[:: every or 1]
    clocked = [(item.values[:end, by_name], panel.grid.clock(item.timestamps[:end])) for item, end in items]
    return find_cycles(clocked, panel.grid.calendar_cycles(), calendar_periods(panel.grid) if pretrained else ())


def _known_frames(panel: Panel, ends: list[int]) -> list[pd.DataFrame]:
    if panel.items[0].known is None:
        return [pd.DataFrame(index=panel.items[0].timestamps)]
    return [item.known.iloc[:end] for item, end in zip(panel.items, ends, strict=True) if item.known is not None]


def plan_again(panel: Panel, request: Request, earlier: Schema, settings: Settings) -> Plan:
    """For a warm start, which keeps the earlier model's shape."""
    layout = earlier.layout
    for name in ("horizon", "lookback"):
        if steps_of(panel, getattr(request, name), name) not in (None, steps := getattr(layout, name)):
            raise SettingError(f"The model to start from has a {name} of {steps} steps; keep that, or fit afresh.")
    if stated_periods(panel.grid, request.season) not in (None, layout.periods, layout.cycles):
        raise SettingError("The model to start from has other cycles; leave the season out, or fit afresh.")
    if len(panel.items) > 1 and not layout.pooled:
        raise DataError("The model to start from learned one series, and this table has several; fit afresh.")
    schema = replace(earlier, bounds=earlier.bounds.overridden(earlier.channels, request.bounds))
    if layout.items:
        ids = tuple(str(item.id) for item in panel.items)
        schema = replace(schema, layout=replace(layout, items=len(ids)), items=ids)
    validation = steps_of(panel, request.validation, "validation")
    held = held_out_rows(panel, layout.horizon, layout.lookback, validation, layout.pretrained)
    ends = _training_ends(panel, held)
    return Plan(schema, held, ends, _training_ends(panel, 0) if layout.pretrained and settings.refit else ends)


def _check_size(window: int, channels: int) -> None:
    if window > MAX_WINDOW or window * channels > MAX_WINDOW_CELLS:
        raise SettingError(
            f"A window of {window:,} rows by {channels:,} channels is above the limit of {MAX_WINDOW:,} rows or "
            f"{MAX_WINDOW_CELLS:,} cells; use a shorter horizon or lookback, or a coarser --freq."
        )
