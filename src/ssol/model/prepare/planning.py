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
from ssol.model.prepare.calendar import calendar_width, choose_calendar
from ssol.model.prepare.cycles import find_cycles
from ssol.model.prepare.known import KnownEncoder
from ssol.model.prepare.scaling import Bounds, Scaling, learnable
from ssol.model.prepare.schema import Schema
from ssol.panel.items import Panel
from ssol.tables import ReadOptions

_LEAST_LOOKBACK = 4
_LEAST_WINDOWS = 8
_USUAL_LOOKBACK, _LONGEST_LOOKBACK = 512, 2016
_REPEATS = 7
_GAP_WINDOW, _LEAST_GAP_WINDOW = 48, 8
_LEAST_VALUES = 30
_VALIDATION_SHARE = 0.15
_MOST_VALIDATION_ROWS = 10_000
# The networks' dense layers grow with the window, and their batches with the window times the channels.
MAX_WINDOW = 20_000
MAX_WINDOW_CELLS = 5_000_000


@dataclass(frozen=True)
class Plan:
    """`held` rows at the end of each item are kept for early stopping and calibration; `ends` rows come before them."""

    schema: Schema
    held: int
    ends: list[int]

    def sized(self, settings: Settings, panel: Panel) -> Settings:
        """Narrower networks and fewer steps for a table with few values."""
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


def least_rows(horizon: int, lookback: int | None, validation: int | None) -> int:
    """The fewest rows to fit on."""
    least_lookback = lookback or (_LEAST_LOOKBACK if horizon else _LEAST_GAP_WINDOW)
    return least_lookback + horizon + _LEAST_WINDOWS + (validation or (horizon or least_lookback) + 3)


def held_out_rows(panel: Panel, horizon: int, lookback: int | None, validation: int | None) -> int:
    """Raises if the table is too short. A `horizon` of zero means imputation."""
    rows = typical_length(panel)
    least_lookback = lookback or (_LEAST_LOOKBACK if horizon else _LEAST_GAP_WINDOW)
    least_training, least_held = least_lookback + horizon + _LEAST_WINDOWS, horizon or least_lookback
    if validation is not None and validation < least_held:
        raise SettingError(f"validation is {validation} rows; give at least {least_held}, so that one window fits.")
    needed = least_rows(horizon, lookback, validation)
    if rows < needed:
        whose = "The table has" if not panel.has_ids else "The typical item has"
        purpose, cure = (f"a horizon of {horizon}", "a shorter horizon") if horizon else ("imputation", "")
        given = [name for name, value in (("lookback", lookback), ("validation", validation)) if value]
        cures = " or ".join(filter(None, ["more rows", cure, *(f"a shorter {name}" for name in given)]))
        raise DataError(f"{whose} {rows} rows, and {purpose} needs at least {needed}; give {cures}.")
    wanted = max(min(int(_VALIDATION_SHARE * rows), _MOST_VALIDATION_ROWS), min(2 * least_held, rows // 3))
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


def plan(
    panel: Panel,
    task: str,
    horizon: Any,
    lookback: Any,
    validation: Any,
    reading: ReadOptions,
    holidays: str | None,
    bounds: Any,
) -> Plan:
    if task == "forecast" and horizon is None:
        raise SettingError("A forecast needs a horizon; give a number of steps or a duration, such as 24 or 2d.")
    if task == "impute" and horizon is not None:
        raise SettingError("Imputation has no horizon; leave it out, or use the task forecast.")
    horizon, lookback = steps_of(panel, horizon, "horizon") or 0, steps_of(panel, lookback, "lookback")
    if horizon:
        check_horizon(horizon)
    _check_size(horizon + (lookback or 0), len(panel.channels))
    held = held_out_rows(panel, horizon, lookback, steps_of(panel, validation, "validation"))
    ends = _training_ends(panel, held)
    training = [item.values[:end] for item, end in zip(panel.items, ends, strict=True)]
    stamps = [item.timestamps[:end] for item, end in zip(panel.items, ends, strict=True)]
    observed = sum(int((~np.isnan(values)).sum()) for values in training)
    if observed < min(_LEAST_VALUES, sum(values.size for values in training)):
        raise DataError(
            f"Only {observed} values are there to learn from, and at least {_LEAST_VALUES} are needed; give more."
        )

    by_name = np.argsort(np.array(panel.channels, dtype=object))
    clocked = [(values[:, by_name], panel.grid.clock(index)) for values, index in zip(training, stamps, strict=True)]
    cycles = find_cycles(clocked, panel.grid.calendar_cycles())
    typical = typical_length(panel) - held
    if lookback is None:
        most_for_gaps = min(_GAP_WINDOW, held, typical - _LEAST_WINDOWS)
        lookback = choose_lookback(typical, horizon, cycles) if horizon else most_for_gaps
    known = [
        pd.DataFrame(index=index) if item.known is None else item.known.iloc[: len(index)]
        for item, index in zip(panel.items, stamps, strict=True)
    ]
    encoder, calendar = KnownEncoder.fit(known, holidays), choose_calendar(max(stamps, key=len))
    pooled = len(panel.items) > 1 or panel.has_ids
    layout = Layout(
        task=task,
        channels=len(panel.channels),
        lookback=lookback,
        horizon=horizon,
        cycles=cycles,
        anchored=panel.grid.freq is not None,
        pooled=pooled,
        known=encoder.width + calendar_width(calendar),
    )
    scaling = None if pooled else Scaling.fit(learnable(panel.items[0].values, ends[0]))
    limits = Bounds.fit([item.values for item in panel.items], panel.channels, bounds)
    # How one file was laid out need not hold for the next.
    reading = replace(reading, header=None, sheet=None, separator=None, encoding=None, known=panel.known)
    logging.getLogger("ssol").info(
        "%s; cycles of %s; the last %d rows are held out.",
        f"Lookback {lookback}, horizon {horizon}" if horizon else f"Windows of {lookback} rows",
        " and ".join(map(str, cycles)) + " steps" if cycles else "no fixed length",
        held,
    )
    schema = Schema(layout, panel.channels, panel.targets, panel.grid, reading, encoder, calendar, scaling, limits)
    return Plan(schema, held, ends)


def plan_again(panel: Panel, earlier: Schema, horizon: Any, lookback: Any, validation: Any, bounds: Any) -> Plan:
    """For a warm start, which keeps the earlier model's shape."""
    layout = earlier.layout
    for name, span, steps in (("horizon", horizon, layout.horizon), ("lookback", lookback, layout.lookback)):
        if span is not None and steps_of(panel, span, name) != steps:
            raise SettingError(f"The model to start from has a {name} of {steps} steps; keep that, or fit afresh.")
    if len(panel.items) > 1 and not layout.pooled:
        raise DataError("The model to start from learned one series, and this table has several; fit afresh.")
    schema = replace(earlier, bounds=earlier.bounds.overridden(earlier.channels, bounds))
    held = held_out_rows(panel, layout.horizon, layout.lookback, steps_of(panel, validation, "validation"))
    return Plan(schema, held, _training_ends(panel, held))


def _check_size(window: int, channels: int) -> None:
    if window > MAX_WINDOW or window * channels > MAX_WINDOW_CELLS:
        raise SettingError(
            f"A window of {window:,} rows by {channels:,} channels is above the limit of {MAX_WINDOW:,} rows or "
            f"{MAX_WINDOW_CELLS:,} cells; use a shorter horizon or lookback, or a coarser --freq."
        )
