"""What a table decides before training, for any model: the split and its windows, the cycles and the lookback."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ssol.config import Settings, whole_number
from ssol.errors import DataError
from ssol.messages import counted
from ssol.nets.windows import Layout
from ssol.panel.items import Panel
from ssol.prepare.cycles import find_cycles
from ssol.prepare.scaling import learnable
from ssol.prepare.schema import Schema, join_rows
from ssol.tables import ReadOptions
from ssol.training.rows import ForecastWindows, GapWindows, Rows, WindowSource

LEAST_LOOKBACK = 4
LEAST_WINDOWS = 8
_USUAL_LOOKBACK, _LONGEST_LOOKBACK = 512, 2016
_REPEATS = 7


@dataclass(frozen=True)
class Plan:
    """`held` rows at the end of each item are kept for early stopping and calibration; `ends` rows come before them."""

    schema: Schema
    held: int
    ends: list[int]
    described: list[int]
    """The rows of each item that scaling and the like may see: all of them, if the model is to learn from all."""

    def __str__(self) -> str:
        layout, held = self.schema.layout, self.held
        window = f"Lookback {layout.lookback}, horizon {layout.horizon}"
        cycles = " and ".join(map(str, layout.cycles)) + " steps" if layout.cycles else "no fixed length"
        split = f"the last {counted(held, 'row')} {'is' if held == 1 else 'are'} held out"
        shape = window if layout.horizon else f"Windows of {layout.lookback} rows"
        return f"{shape}; cycles of {cycles}; {split if held else 'nothing is trained'}."


def training_ends(panel: Panel, held: int) -> list[int]:
    """An item too short to give the rows up keeps at least half of its own for training."""
    return [max(len(item.values) - held, (len(item.values) + 1) // 2 * (item.id is not None)) for item in panel.items]


def typical_length(panel: Panel) -> int:
    """The length of the item that the middle row belongs to, so that a crowd of tiny items decides nothing."""
    lengths = np.sort([len(item.values) for item in panel.items])
    return int(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)])


def choose_lookback(training_rows: int, horizon: int, cycles: tuple[int, ...], repeats: int = _REPEATS) -> int:
    """Some 500 rows, or more for a long cycle or horizon, in whole cycles, and leaving most rows to learn from.

    The spread reads the values at the same phase of past cycles, and wants `repeats` of them where that is cheap.
    """
    repeated = min(repeats * min(cycles, default=0), _LONGEST_LOOKBACK // 2)
    wanted = min(max(_USUAL_LOOKBACK, 2 * horizon, repeated, *cycles), _LONGEST_LOOKBACK)
    possible = training_rows - horizon - LEAST_WINDOWS
    lookback = min(wanted, (training_rows - horizon) // 3)
    if cycles and lookback < cycles[0] <= min(possible, _LONGEST_LOOKBACK):
        return cycles[0]
    longest = max((period for period in cycles if period <= lookback), default=1)
    return max(LEAST_LOOKBACK, lookback // longest * longest)


def enough_history(layout: Layout) -> int:
    """The part of a long lookback that a forecast cannot do without; older rows may be absent."""
    return min(layout.lookback, choose_lookback(sys.maxsize, layout.horizon, layout.cycles, repeats=1))


def steps_of(panel: Panel, span: Any, what: str) -> int | None:
    return None if span is None else whole_number(what, panel.grid.steps(span, what), 1 if what == "horizon" else 2)


@dataclass(frozen=True)
class Request:
    """What the user gave to `fit` beside the table."""

    task: str
    recipe: str
    horizon: Any
    lookback: Any
    validation: Any
    holidays: str | None
    bounds: Any
    season: Any
    settings: Settings | Mapping[str, Any] | None
    effort: float
    seed: int
    reading: ReadOptions


def check_values(panel: Panel, ends: list[int], least: int) -> None:
    observed = cells = 0
    for item, end in zip(panel.items, ends, strict=True):
        observed, cells = observed + int((~np.isnan(item.values[:end])).sum()), cells + item.values[:end].size
        if observed >= least:
            return
    if observed < cells:
        raise DataError(f"Only {observed} values are there to learn from, and at least {least} are needed; give more.")


def cycles_of(panel: Panel, ends: list[int], every: int = 1, snap_to: Sequence[float] = ()) -> tuple[int, ...]:
    by_name, items = np.argsort(np.array(panel.channels, dtype=object)), list(zip(panel.items, ends, strict=True))
    clocked = [(item.values[:end, by_name], panel.grid.clock(item.timestamps[:end])) for item, end in items[::every]]
    return find_cycles(clocked, panel.grid.calendar_cycles(), snap_to)


def known_frames(panel: Panel, ends: list[int]) -> list[pd.DataFrame]:
    if panel.items[0].known is None:
        return [pd.DataFrame(index=panel.items[0].timestamps)]
    return [item.known.iloc[:end] for item, end in zip(panel.items, ends, strict=True) if item.known is not None]


def _counts(present: np.ndarray, length: int) -> np.ndarray:
    """For each start, how many of the next `length` rows are present."""
    total = np.concatenate(([0], present.cumsum()))
    return total[length:] - total[:-length]


def usable_starts(rows: Rows, schema: Schema) -> np.ndarray:
    """The starts of the windows that have something both to go on and to score."""
    layout, present = schema.layout, (~rows.values.isnan()).any(0).numpy()
    if len(present) < layout.window:
        return np.zeros(0, int)
    if not layout.horizon:
        return np.flatnonzero(_counts(present, layout.window) >= 2)
    to_go_on = _counts(present[: -layout.horizon], layout.lookback) > 0
    return np.flatnonzero(to_go_on & (_counts(present[layout.lookback :], layout.horizon) > 0))


def window_sources(plan: Plan, panel: Panel, device: torch.device) -> tuple[WindowSource, WindowSource]:
    """No training window reaches into held-out rows. A held-out forecast's history may reach back out of them."""
    schema, layout = plan.schema, plan.schema.layout
    before = layout.lookback - schema.least_history if layout.horizon else 0
    parts, training, held_out, offset = [], [], [], 0
    for item, end in zip(panel.items, plan.ends, strict=True):
        units = replace(schema.units(item.values), scaling=schema.units(learnable(item.values, end)).scaling)
        rows, boundary = schema.rows(item, units, before), before + end
        starts = usable_starts(rows, schema)
        training.append(offset + starts[starts + layout.window <= boundary])
        held_out.append(offset + starts[starts + layout.window - layout.targets >= boundary])
        parts.append(rows)
        offset += len(rows.clock)
    rows = join_rows(parts).to(device)
    first, second = (torch.from_numpy(np.concatenate(starts)) for starts in (training, held_out))
    if not len(first):
        raise DataError(
            "Too few values come before the held-out rows to learn from; give more, or a shorter validation."
        )
    if not len(second):
        raise DataError(f"The last {plan.held} rows hold too few values to check on; give a longer validation.")
    if layout.horizon:
        return ForecastWindows(rows, first, layout), ForecastWindows(rows, second, layout)
    return GapWindows(rows, first, layout), GapWindows(rows, second, layout, like_real_gaps=0.6)
