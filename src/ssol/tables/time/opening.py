"""Business hours and business days: the steps of the week at which a table has rows at all."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ssol.messages import Notes, counted
from ssol.panel.grid import DAY, MINUTE, WEEK, from_instants, wall_micros
from ssol.tables.time.placing import Placing

_FILLED = 0.8  # of the open steps: with fewer rows than that, the others may be absent by chance too
_CLOSED = 1 / 8  # of the week, at least
_SIGHTINGS = 3  # days that must agree


def open_steps(placing: Placing) -> tuple[int, ...]:
    """The steps of the week, from Monday 00:00, outside which the rows never fall; none if they fall at any."""
    grid, size = placing.grid, placing.grid.step.size
    if grid.step.kind not in ("time", "day") or DAY % size or size < MINUTE:
        return ()
    if np.count_nonzero(np.diff(placing.slots) > 1) < _SIGHTINGS - 1:
        return ()
    stamps = pd.unique(placing.snapped)
    wall = _wall(stamps, placing)
    if len(pd.unique(wall)) < len(stamps):  # open while the clocks go back
        return ()
    steps, per_day = np.unique(grid.units(wall) // size), DAY // size
    days, within = np.divmod(steps, per_day)
    seen = np.bincount(np.unique(days) % 7, minlength=7)
    passed = np.bincount(np.arange(days[0], days[-1] + 1) % 7, minlength=7)
    if seen.sum() < _SIGHTINGS:
        return ()
    week = np.tile(np.bincount(within, minlength=per_day) > 0, (7, 1))
    for weekday in np.flatnonzero(seen >= _SIGHTINGS):  # a short Saturday
        own = within[days % 7 == weekday]
        week[weekday, : own.min()] = week[weekday, own.max() + 1 :] = False
    week[(seen == 0) & (passed >= _SIGHTINGS)] = False
    if per_day > 1 and not seen[5:].any() and (passed[5:].all() or not week.all()):  # the usual weekend needs less
        week[5:] = False
    opened = np.flatnonzero(week)
    weeks, ranks = steps[[0, -1]] // week.size, np.searchsorted(opened, steps[[0, -1]] % week.size)
    spanned = np.ptp(weeks * len(opened) + ranks) + 1
    return tuple(opened.tolist()) if week.mean() <= 1 - _CLOSED and len(steps) >= _FILLED * spanned else ()


def while_open(placing: Placing, steps: tuple[int, ...], notes: Notes) -> Placing:
    """The same rows on a grid that has only these steps of the week."""
    grid, wall = replace(placing.grid, open_steps=steps), _wall(placing.snapped, placing)
    closed = ~np.isin(placing.grid.units(wall) % WEEK // grid.step.size, steps)
    if closed.any():
        notes.warn(
            f"Left out the rows at {counted(len(np.unique(wall[closed])), 'time')} outside the model's calendar "
            f"({grid.describe()}), first {from_instants(wall[closed], None).min()}; fit a new one if that has changed."
        )
    dropped = closed if placing.dropped is None else closed | placing.dropped
    return replace(placing, grid=grid, slots=grid.units(wall) // grid.step.size, snapped=wall, dropped=dropped)


def _wall(stamps: np.ndarray, placing: Placing) -> np.ndarray:
    return stamps if placing.grid.follows_wall else wall_micros(from_instants(stamps, placing.grid.timezone))
