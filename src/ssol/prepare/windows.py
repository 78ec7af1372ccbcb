"""A panel's training and held-out windows."""

import numpy as np
import torch

from ssol.errors import DataError
from ssol.panel.items import Panel
from ssol.prepare.planning import Plan
from ssol.prepare.scaling import learnable
from ssol.prepare.schema import Schema, Units, join_rows
from ssol.training.masks import GapWindows
from ssol.training.rows import ForecastWindows, Rows, WindowSource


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
