"""A panel's training and held-out windows."""

from dataclasses import replace

import numpy as np
import torch

from ssol.errors import DataError
from ssol.panel.items import Panel
from ssol.prepare.planning import LEAST_HISTORY, Plan
from ssol.prepare.scaling import learnable
from ssol.prepare.schema import Schema, Units, join_rows
from ssol.training.masks import GapWindows
from ssol.training.rows import ForecastWindows, Rows, WindowSource, spread_indices

_MOST_CELLS, _LEAST_ITEMS = 6_000_000, 200
_LEAST_VALUES = 30


def least_history(schema: Schema) -> int:
    """The fewest rows to forecast from. Among many items some are short, so such a model learns to do with less."""
    lookback = schema.layout.lookback
    if schema.layout.pretrained:
        return min(lookback, LEAST_HISTORY)
    return min(lookback, max(4, lookback // 8)) if schema.layout.pooled else lookback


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
    before = layout.lookback - least_history(schema) if layout.horizon else 0
    parts, training, held_out, offset = [], [], [], 0
    for item, end in zip(panel.items, plan.ends, strict=True):
        units = Units(schema.units(learnable(item.values, end)).scaling, schema.units(item.values).limits)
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


def prior_sources(plan: Plan, panel: Panel, device: torch.device) -> tuple[ForecastWindows, ForecastWindows] | None:
    """As `window_sources`, but a short item lends windows with only a part of their horizon. None if there are too few.

    Of very many items, an even spread is enough to learn from.
    """
    schema, layout = plan.schema, plan.schema.layout
    cells = sum(item.values.size + layout.window * layout.channels for item in panel.items)
    chosen = spread_indices(len(panel.items), max(_LEAST_ITEMS, len(panel.items) * _MOST_CELLS // cells)).tolist()
    parts, starts, stops, offset, values = [], ([], []), ([], []), 0, 0  # type: ignore[var-annotated]
    for item, end, described in ((panel.items[at], plan.ends[at], plan.described[at]) for at in chosen):
        units = replace(schema.units(item.values), scaling=schema.units(learnable(item.values, described)).scaling)
        parts.append(schema.rows(item, units, layout.lookback, layout.horizon))
        origins, length = usable_starts(parts[-1], schema), len(item.values)
        first = max(LEAST_HISTORY, min(end // 3, layout.of_table.lookback or layout.lookback // 4))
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
