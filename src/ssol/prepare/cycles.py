"""A table's cycles, stated or found. A period counts if the shape of half its cycles predicts the other half."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.messages import quoted
from ssol.panel.grid import Grid

MOST_PERIODS = 2
_LONGEST_STATED = 5000
_MOST_SERIES, _MOST_ROWS = 32, 40_000
_LEAST_CYCLES = 2
# The share of variance that a cycle must explain out of sample. One picked from the spectrum has had many chances.
_CALENDAR_GAIN, _SEARCHED_GAIN = 0.01, 0.08
_PEAK_HEIGHT = 12
_NEAR_MISS = 0.05

Series = tuple[np.ndarray, np.ndarray]
"""One channel of one item: its values and its clock."""


def stated_periods(grid: Grid, season: Any) -> tuple[float, ...] | None:
    """`season` is one or two numbers of steps or durations, as a list or with commas; "none" stands for no cycle."""
    if season is None:
        return None
    parts = season.split(",") if isinstance(season, str) else season if hasattr(season, "__iter__") else [season]
    periods = sorted({_steps(grid, part) for part in parts if part != "none"} - {1})
    if len(periods) > MOST_PERIODS or not all(2 <= period <= _LONGEST_STATED for period in periods):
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


def find_cycles(items: list[Series], calendar: tuple[int, ...], snap_to: Sequence[float] = ()) -> tuple[int, ...]:
    """Periods in steps, ascending, from items of values [time, channel]: the calendar's, and at most one other.

    A near miss of a period in `snap_to` counts as that, unless it explains far more.
    """
    series = [(column[-_MOST_ROWS:], clock[-_MOST_ROWS:]) for values, clock in items for column in values.T]
    series = [(values, clock) for values, clock in series if len(values) >= 8 and pd.Series(values).nunique() > 1]
    series = series[:: max(1, len(series) // _MOST_SERIES)]
    found = []
    for period in calendar:
        gain, rest = _try_period(series, period)
        if gain > _CALENDAR_GAIN:
            found.append(period)
            series = rest
    # What is left of a known cycle, such as a day's shape changing with the season, is no new one.
    others = [p for p in _spectral_candidates(series) if not any(_in_step(p, known) for known in found)]
    gains = {period: _try_period(series, period)[0] for period in others}
    best = max(gains.values(), default=0.0)
    if best > _SEARCHED_GAIN:
        period = min(period for period, gain in gains.items() if gain > 0.9 * best)
        near = next((int(one) for one in snap_to if abs(period / one - 1) < _NEAR_MISS), period)
        is_another = near != period and near not in found
        missed = is_another and gains[period] > 2 * _try_period(series, near)[0] + _SEARCHED_GAIN
        found.append(period if missed else near)
    return tuple(sorted(set(found)))


def _in_step(first: int, second: int) -> bool:
    """Whether one period is all but a multiple of the other. Lost rows make two days look like 287 steps of 288."""
    ratio = max(first, second) / min(first, second)
    return abs(ratio - round(ratio)) < 0.04


def _try_period(series: list[Series], period: int) -> tuple[float, list[Series]]:
    """The gain on the better half of the series, and the series without this cycle."""
    gains, rest = [], []
    for values, clock in series:
        if len(values) < _LEAST_CYCLES * period:
            rest.append((values, clock))
            continue
        detrended = values - pd.Series(values).rolling(period, center=True, min_periods=1).mean().to_numpy()
        seen = ~np.isnan(detrended)
        limit = 6 * np.quantile(np.abs(detrended[seen]), 0.95) or np.inf
        wiggle, place = detrended[seen].clip(-limit, limit), (clock % (2 * period))[seen]
        # Places run over two cycles, so turning them by one swaps the odd cycles with the even ones.
        shape = np.bincount(place, wiggle, 2 * period) / np.maximum(np.bincount(place, minlength=2 * period), 1)
        other = np.roll(shape, period)
        gains.append(1 - np.square(wiggle - other[place]).sum() / max(np.square(wiggle).sum(), 1e-300))
        rest.append((values - ((shape + other) / 2)[clock % period], clock))
    return (float(np.mean(sorted(gains)[len(gains) // 2 :])) if gains else 0.0), rest


def _spectral_candidates(series: list[Series]) -> list[int]:
    """Whole periods near the strongest sharp peak of the spectrum, and their multiples, as it may be a harmonic."""
    if not series:
        return []
    rows = max(len(values) for values, _ in series)
    size = 8 * rows
    power = np.zeros(size // 2 + 1)
    for values, _ in series:
        filled = pd.Series(values).interpolate(limit_direction="both").to_numpy()
        filled = filled - np.linspace(filled[0], filled[-1], len(filled))
        tapered = (filled - filled.mean()) * np.hanning(len(filled)) / (filled.std() or 1)
        power += np.abs(np.fft.rfft(tapered, size)) ** 2
    background = pd.Series(power[::8]).rolling(25, center=True, min_periods=1).median().to_numpy().repeat(8)
    frequency = np.arange(len(power))
    sharp = (power > _PEAK_HEIGHT * background[: len(power)]) & (frequency >= 8 * 5)
    if not sharp.any():
        return []
    period = size / np.argmax(np.where(sharp, power, 0))
    return sorted({round(period * multiple) for multiple in range(1, 7) if period * multiple <= rows / 5})
