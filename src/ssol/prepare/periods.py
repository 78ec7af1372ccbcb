"""The cycles that the prior is offered: stated, or else from the calendar and from the data."""

import math
from typing import Any

from ssol.errors import SettingError
from ssol.messages import quoted
from ssol.panel.grid import DAY, WEEK, YEAR, Grid

_SLOTS = 2
LONGEST_LOOKBACK = 2688
_USUAL_LOOKBACK, _REPEATS, _LONG_REPEATS = 512, 28, 6
_LONGEST_STATED = 5000


def stated_periods(grid: Grid, season: Any) -> tuple[float, ...] | None:
    """`season` is one or two numbers of steps or durations, as a list or with commas; "none" stands for no cycle."""
    if season is None:
        return None
    parts = season.split(",") if isinstance(season, str) else season if hasattr(season, "__iter__") else [season]
    periods = sorted({_steps(grid, part) for part in parts if part != "none"} - {1})
    if len(periods) > _SLOTS or not all(2 <= period <= _LONGEST_STATED for period in periods):
        raise SettingError(
            f"The season {quoted(season)} is not one or two cycles of 2 to {_LONGEST_STATED:,} steps; "
            "give such as 7,364 or 1d,1w, or none."
        )
    return tuple(periods)


def _steps(grid: Grid, part: Any) -> float:
    if isinstance(part, bool):
        raise SettingError(f"The season is {part}; give such as 7,364 or 1d,1w, or none.")
    try:
        steps = float(part)
    except (TypeError, ValueError):
        return grid.steps(part, "season")
    return int(steps) if steps.is_integer() else steps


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
    return tuple(sorted([*reversed(seen), *spare][:_SLOTS]))


def prior_lookback(periods: tuple[float, ...], horizon: int, rows: int) -> int:
    """Many short cycles and a few long ones. A short table's model still serves it when it has grown fourfold."""
    wanted = max(
        _USUAL_LOOKBACK, 2 * horizon, _REPEATS * min(periods, default=0), _LONG_REPEATS * max(periods, default=0)
    )
    return math.ceil(
        min(wanted, max(LONGEST_LOOKBACK, 2 * max(periods, default=0)), max(_USUAL_LOOKBACK // 2, 4 * rows))
    )
