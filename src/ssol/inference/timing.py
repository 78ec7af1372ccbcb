"""Which steps after a last row are forecast: those of a horizon or until a time, after a gap that is left out."""

import datetime
import re
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.messages import counted
from ssol.panel.grid import Grid, from_wall, wall_micros
from ssol.panel.items import Panel
from ssol.prepare.schema import Schema
from ssol.results.selection import steps_until
from ssol.results.totals import has_stopped


class Ahead(NamedTuple):
    """The times that follow one last row."""

    asked: pd.Index
    drawn: pd.Index
    """Those of the model's whole horizon."""
    rows: np.ndarray
    """Where each of `asked` is among them."""
    steps: range
    """Where they are among all the rows that follow."""


def _is_duration(span: Any) -> bool:
    return not isinstance(span, Real) and not re.fullmatch(r"[\s\d.+-]*", str(span))


@dataclass(frozen=True)
class Timing:
    """As the user gave them. What is None is the model's own."""

    horizon: Any = None
    gap: Any = None
    until: Any = None

    def __post_init__(self) -> None:
        if self.horizon is not None and self.until is not None:
            raise SettingError("Both a horizon and a time to forecast until were given; leave one out.")
        if isinstance(self.gap, datetime.timedelta | np.timedelta64):
            object.__setattr__(self, "gap", str(pd.Timedelta(self.gap)) if self.gap else 0)
        elif re.fullmatch(r"0+[a-z]*", str(self.gap)):
            object.__setattr__(self, "gap", 0)

    def usual_gap(self, grid: Grid) -> int:
        """In steps, where the clocks do not change."""
        return 0 if self.gap in (None, 0) else grid.steps(self.gap, "gap")

    def _gap_after(self, grid: Grid, last: Any) -> int:
        """A duration follows the wall clock, so that the forecast begins at the same time on every day."""
        steps = self.usual_gap(grid)
        if steps and grid.calendar_span(self.gap):
            return grid.steps_from(last, self.gap, "gap")
        if not (steps and grid.timezone and _is_duration(self.gap)) or grid.follows_wall:
            return steps
        seen = pd.DatetimeIndex([last])
        first = from_wall(wall_micros(seen) + (1 + steps) * grid.step.size, grid.timezone)
        return int(np.ceil((first[0] - seen[0]) / pd.Timedelta(microseconds=grid.step.size))) - 1

    def steps(self, grid: Grid, last: Any) -> range:
        """Those that are forecast, where 0 is the one that follows `last`."""
        gap = self._gap_after(grid, last)
        before = grid.after(last, gap)[-1] if gap else last
        count = grid.steps_from(before, self.horizon) if self.until is None else steps_until(grid, before, self.until)
        return range(gap, gap + count)

    def steps_by_end(self, panel: Panel) -> dict[Any, range]:
        """For each time at which an item ends. One that has stopped is not carried all the way to `until`."""
        grid, ends = panel.grid, set(panel.ends.values())
        latest = max(ends)
        over = {end for end in ends if self.until is not None and has_stopped(grid, end, latest)}
        return {end: self.steps(grid, latest if end in over else end) for end in ends}

    def reach(self, panel: Panel) -> int:
        """The steps that a model needs, with those of the gap."""
        if self.until is not None:
            return max(steps.stop for steps in self.steps_by_end(panel).values())
        steps, gap = panel.grid.steps(self.horizon), self.usual_gap(panel.grid)
        return steps + (gap and panel.grid.steps(self.gap))  # which has room for the longest months

    def of_model(self, schema: Schema) -> "Timing":
        """With what was left out taken from the model. One that was fitted with no gap gives all its steps after it."""
        timing = self if self.gap is not None else replace(self, gap=schema.gap)
        if self.horizon is not None or self.until is not None:
            return timing
        gap = 0 if schema.gap else timing.usual_gap(schema.grid)
        return replace(timing, horizon=schema.span if schema.span and not gap else max(1, schema.layout.horizon - gap))

    def kept_in(self, schema: Schema, panel: Panel) -> Schema:
        """So that the model forecasts these steps unless it is asked for others."""
        if not self.usual_gap(panel.grid):
            return replace(schema, gap=None, span=self.horizon if panel.grid.calendar_span(self.horizon) else None)
        if self.until is not None:
            span = len(self.steps(panel.grid, max(panel.ends.values())))
        else:
            span = self.horizon if panel.grid.calendar_span(self.horizon) else panel.grid.steps(self.horizon)
        return replace(schema, gap=str(self.gap), span=str(span))

    def ahead(self, grid: Grid, last: Any, steps: range, own: int) -> Ahead:
        """For a model of `own` steps, on the table's own grid, whose months or weeks may be stamped on another day."""
        if steps.stop <= own:
            drawn = grid.after(last, own)
            return Ahead(drawn[steps.start : steps.stop], drawn, np.array(steps), steps)
        by_calendar = self.until is not None or grid.calendar_span(self.horizon) or _is_duration(self.gap or 0)
        if not by_calendar or np.ptp(grid.clock(grid.shifted(last, np.array([1, steps.stop])))) >= own:
            asked = f"{steps.stop}" + f" (a gap of {steps.start}, and {len(steps)} more)" * bool(steps.start)
            raise SettingError(
                f"The model forecasts {counted(own, 'step')}, not {asked}; "
                f"give {'a shorter horizon' if self.until is None else 'an earlier time'}, or fit another model."
            )
        # The clocks go back. The hour that comes twice is drawn once, and the rest keep their time of day.
        every = grid.after(last, steps.stop + own)
        rows = (grid.clock(every) - grid.clock(every[:1])).clip(0)
        drawn = every[np.maximum.accumulate(rows).searchsorted(np.arange(own))]
        return Ahead(every[steps.start : steps.stop], drawn, rows[steps.start : steps.stop], steps)
