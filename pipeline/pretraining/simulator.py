"""Batches of made-up series: a hidden process, the way it is measured, and the accidents that befall it."""

from typing import NamedTuple

import numpy as np

from pipeline.pretraining.kinds import Kind, draw_kind
from pipeline.pretraining.processes import Calendar, Dice, faded, season
from ssol.methods.forecaster.experts.advice import Histories
from ssol.methods.forecaster.prior import COUNT_SPREAD, LEADS


class Simulated(NamedTuple):
    histories: Histories
    leads: np.ndarray
    truth: np.ndarray
    """[series, lead]. Counts are spread as `spread_counts` spreads them."""
    floor: np.ndarray
    """[series, 1]"""


def _row_starts(dice: Dice) -> np.ndarray:
    return np.arange(dice.series)[:, None] * dice.rows


def _cycles(dice: Dice, kind: Kind, calendars: list[Calendar]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The short cycle, its unchanging part and the long cycle, each of unit size or absent."""
    short = steady = long = np.zeros((dice.series, dice.rows), np.float32)
    if calendars:
        short, steady = season(dice, calendars[0], weekly=calendars[0].period in (5, 7))
        # Lost rows and tides make a cycle that is not quite the calendar's.
        if 12 <= calendars[0].period <= dice.rows:
            pace = 1 + dice.sign() * dice.size(0.005, 0.08)
            detuned = steady.take((dice.time * pace).round().astype(int) % calendars[0].period + _row_starts(dice))
            short = np.where(dice.chance(0.07 if kind.year > 400 else 0.01), detuned + 0.02 * short, short)
        swelling = dice.hovering(calendars[0].period * dice.size(0.5, 40)) * dice.chance(0.6) * dice.size(0.05, 0.5)
        present = dice.chance(kind.cyclic[0])
        short, steady = short * np.exp(swelling) * present, steady * present
    if len(calendars) > 1:
        present = dice.chance(kind.cyclic[1])
        if calendars[1].period == 7 * calendars[0].period:
            # Weekends and holidays have a level and a shape of their own.
            day = calendars[0].cycle
            weekday = (np.arange(calendars[0].cycles) + dice.rng.integers(7, size=(dice.series, 1))) % 7
            off = (weekday == 0) + (weekday == 1) * dice.between(0.4, 1.1)
            off = np.maximum(off, dice.rng.random(off.shape) < 0.025 * dice.chance(0.6))[:, day] * present
            other = season(dice, calendars[0], weekly=False)[0]
            short = short * (1 - off * dice.between(0, 0.8)) + off * other * dice.size(0.05, 0.6)
            wobble = dice.shapes(1, calendars[1].period, dice.between(0.6, 1.5))[:, 0, calendars[1].phase]
            long = (dice.sign(0.2) * dice.size(0.2, 2) * off + present * wobble * dice.size(0.03, 0.3)).astype("f4")
        else:
            long = season(dice, calendars[1], weekly=False)[0] * present
    # A rhythm of the series' own, which no calendar has.
    angle = (2 * np.pi / dice.size(3, 150) * (1 + dice.smooth(dice.size(5, 100)) * dice.size(0.001, 0.2))).cumsum(1)
    own = np.sin(angle + dice.between(0, 7)) + dice.about(0, 0.4) * np.sin(2 * angle + dice.between(0, 7))
    return short + dice.chance(0.015 if calendars else 0.08) * dice.size(0.5, 3) * own, steady, long


def _business(dice: Dice, kind: Kind, short: np.ndarray, long: np.ndarray, wild: np.ndarray) -> np.ndarray:
    """The logarithm of something that grows, fluctuates and meets recessions."""
    step = np.float32(1 / kind.year)
    pace = dice.size(0.008, 0.16)
    drift = np.where(dice.chance(0.8), dice.about(0.035, 0.035) + dice.about(0.25, 0.4) * pace, 0)
    slope = dice.hovering(kind.year * dice.size(0.4, 14)) * pace * dice.chance(0.75) * dice.size(0.15, 1.1)
    turns = dice.held(dice.events(step * dice.size(0.02, 0.3)), dice.normal()) * pace * dice.chance(0.45) * 0.8
    walk = dice.shocks() * wild * pace * np.sqrt(step) * dice.size(0.2, 1.3)
    level = ((drift + slope + turns) * step + walk).cumsum(1)
    # Most growth is nearer to a straight line than to compound interest.
    bend = dice.chance(0.7) * dice.between(0.1, 1)
    level = np.where(level > 0, np.log1p(bend * np.abs(level)) / (bend + 1e-9) + (bend == 0) * level, level)
    swings = dice.hovering(kind.year * dice.size(0.05, 2.5), dice.shocks() * wild) * dice.chance(0.6)
    noise = pace * dice.size(0.15, 3) * np.float32(min(kind.year, 30) ** 0.15) * dice.chance(0.7 if step > 0.2 else 0.8)
    noise = np.minimum(noise, 0.4)
    cycle = np.minimum((noise + pace / 2) * dice.size(0.25, 7), 0.6)
    rough = dice.shocks(0.5) * wild * noise
    return level + swings * pace * dice.size(0.2, 1.5) + rough + cycle * (short + long * dice.size(0.3, 2))


def _hovering(dice: Dice, kind: Kind, short: np.ndarray, long: np.ndarray, wild: np.ndarray) -> np.ndarray:
    """Something that swings on several time scales at once, of about unit size."""
    day = kind.periods[0] if kind.periods and kind.year > 400 else 2
    quick = dice.hovering(dice.size(0.5, 4 + day / 3), dice.shocks() * wild) * dice.size(0.08, 1)
    middle = dice.hovering(day * dice.size(0.3, 8), dice.shocks() * wild) * dice.size(0.15, 1.2) * dice.chance(0.8)
    slow = dice.hovering(day * dice.size(6, 300)) * dice.size(0.2, 2.5) * dice.chance(0.8)
    smooth = dice.smooth(day * dice.size(0.15, 12) + 1) * dice.size(0.3, 2) * dice.chance(0.45 if day > 2 else 0.2)
    white = dice.shocks(0.4) * wild * dice.size(0.02, 1.2 if day > 2 else 2.5) * dice.chance(0.55 if day > 2 else 0.75)
    # Floods and bursts of attention come at once and ebb away.
    bursts = dice.events(dice.size(0.005, 0.15) / day**0.5 * np.exp(0.7 * (long if day == 2 else short).clip(-3, 3)))
    ebb = faded(bursts * np.abs(dice.shocks(1)), np.exp(-1 / dice.size(1, 25))) * dice.size(1, 8) * dice.chance(0.15)
    regimes = dice.held(dice.events(dice.size(0.004, 0.2) / day**0.5), dice.normal()) * dice.size(0.5, 4)
    rest = quick + middle + slow + smooth + white + ebb + regimes * dice.chance(0.15)
    # Some sensors are all but clockwork.
    cycle = np.where(dice.chance(0.18 if day > 2 else 0.06), dice.size(3, 60), dice.size(0.25, 4))
    drift = dice.time * dice.about() * dice.size(0.002, 0.2) / day * dice.chance(0.15)
    total = rest + drift + cycle * short + long * (cycle if day > 2 else dice.size(0.4, 4))
    return total / np.sqrt(1 + cycle**2 * (short.std(1, keepdims=True) > 0) + rest.var(1, keepdims=True))


def _flowing(dice: Dice, kind: Kind, short: np.ndarray, long: np.ndarray) -> np.ndarray:
    """Rivers and bursts of attention: calm, positive, and now and then many times as high for a while."""
    yearly = (long if len(kind.periods) > 1 else short).clip(-2.5, 2.5) * dice.between(0, 1)
    falls = dice.events(dice.size(0.02, 0.5) * np.exp(yearly / 2)) * np.exp(
        dice.between(0.6, 1.6) * dice.normal() + yearly
    )
    falls = faded(falls, np.exp(-1 / dice.size(0.1, 3)))
    quick, slow = (
        faded(falls * (1 - kept), kept) for kept in np.exp(-1 / np.stack((dice.size(0.7, 8), dice.size(8, 80))))
    )
    flow = quick + slow * dice.size(0.1, 1) + falls.mean(1, keepdims=True) * dice.size(0.03, 1) + 1e-3
    return flow * np.exp(dice.size(0.005, 0.15) * dice.normal())


def _drivers(dice: Dice, kind: Kind, short: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Known columns [series, column, row], and an effect of them of about unit size."""
    columns, effect = [], np.zeros((dice.series, dice.rows), np.float32)
    day = kind.periods[0] if kind.periods else 5
    for _ in range(dice.rng.integers(1, 5)):
        if dice.rng.random() < 0.45:
            begins = dice.events(dice.size(0.004, 0.2)) & (dice.time > dice.rows * dice.between(-3, 0.85))
            column = (faded(begins, np.exp(-1 / dice.size(0.2, 6))) > 0.4).astype(np.float32)
            acts = column * dice.size(0.5, 6) * np.exp(dice.size(0.02, 0.4) * dice.normal())
        else:
            column = np.where(
                dice.chance(0.5), *(draw(day * dice.size(0.1, 6)) for draw in (dice.smooth, dice.hovering))
            )
            column = column + short * dice.chance(0.5) * dice.size(0.3, 2)
            column /= column.std(1, keepdims=True) + 1e-6
            lag = dice.chance(0.3) * dice.between(0.2, 0.9)
            acts = faded(column * (1 - lag), lag) + dice.chance(0.5) * dice.about(0, 0.15) * column**2
            acts = acts * np.exp(dice.hovering(day * dice.size(2, 60)) * dice.size(0.03, 0.4))
        columns.append(column)
        effect += acts * dice.sign() * dice.size(0.3, 1.5) * dice.chance(0.75)
    return np.stack(columns, 1), effect


def _accidents(dice: Dice, hidden: np.ndarray, origin: int) -> np.ndarray:
    """Spikes, episodes and new levels, some of them in the last rows, where it matters most to tell them apart."""
    step = np.abs(np.diff(hidden)).mean(1, keepdims=True) + 1e-4
    spikes = dice.events(dice.size(0.002, 0.04)) * dice.chance(0.22) * (dice.normal() + dice.sign(0.65) * 1.5)
    shifts = (dice.events(dice.size(0.4, 4) / (dice.rows + 15)) * dice.normal()).cumsum(1) * dice.chance(0.35)
    recent = origin - np.floor(dice.size(1, 40))
    large = step * dice.size(3, 150) * dice.sign()
    late = np.where(dice.chance(0.6), dice.time >= recent, dice.time == origin - np.floor(dice.size(1, 6)))
    end = origin - np.floor(dice.size(1, origin))
    episode = (dice.time < end) & (dice.time >= end - dice.size(2, 4 + origin / 20)) & dice.chance(0.05)
    hidden = hidden + episode * step * dice.size(5, 200) * dice.sign(0.7)
    return hidden + step * (spikes * dice.size(1.5, 10) + shifts * dice.size(2, 15)) + dice.chance(0.06) * late * large


def _measured(dice: Dice, kind: Kind, values: np.ndarray, calendars: list[Calendar], origin: int) -> np.ndarray:
    """Cuts, switches and faults of the instrument."""
    low, spread = values.mean(1, keepdims=True), values.std(1, keepdims=True)
    values = np.where(dice.chance(0.04), np.maximum(values - low - dice.about(0, 0.8) * spread, 0), values)
    values = np.where(dice.chance(0.015), np.minimum(values, low + dice.between(0, 1.5) * spread), values)
    band = (values - low) * (np.abs(values - low) > dice.between(0.3, 2) * spread)
    values = np.where(dice.chance(0.012), band, values)
    if calendars and kind.year > 400:
        day = calendars[0]
        # Sunlight: a bump each day, dimmed by clouds.
        angle = 2 * np.pi * (day.phase / day.period + dice.between(0, 1))
        length = dice.between(-0.35, 0.35) + 0.04 * dice.smooth(np.full((dice.series, 1), 60.0 * day.period))
        clouds = dice.hovering(day.period * dice.size(0.3, 2)) * dice.between(0.7, 2.5) + dice.between(0, 2.5)
        clouds += dice.hovering(day.period * dice.size(0.01, 0.15)) * dice.size(0.2, 1.2)
        sun = np.maximum(np.sin(angle) + length, 0) ** dice.between(0.4, 1.4) * (0.05 + 1 / (1 + np.exp(-clouds)))
        values = np.where(dice.chance(0.09), sun, values)
        # A machine that runs, or does not, for whole days.
        runs = (dice.rng.random((dice.series, day.cycles)) < dice.between(0.3, 0.9))[:, day.cycle]
        idle = values - runs * spread * dice.size(2, 20) * dice.sign(0.2)
        values = np.where(dice.chance(0.025), idle, values)
    odd = dice.hovering(dice.size(1, 60)) > dice.between(0.3, 2.2)
    values = np.where(dice.chance(0.02), dice.held(~odd, values), values)
    values = np.where(dice.chance(0.025) & odd, 0, values)
    coarse = spread * dice.size(0.03, 1) + 1e-9
    values = np.where(dice.chance(0.06), (values / coarse).round() * coarse, values)
    event = origin - np.floor(dice.size(1, max(4, origin)))
    ramp = 1 - np.exp(-np.maximum(dice.time - event + 1, 0) / dice.size(0.1, 8))
    return values * np.where(dice.chance(0.025), ramp, 1) * np.where(dice.chance(0.02), dice.time < event, 1)


def _counted(dice: Dice, values: np.ndarray) -> np.ndarray:
    """Poisson or negative binomial counts at a rate that follows `values`."""
    rate = np.maximum(values, 0).astype(np.float64)
    rate *= np.where(dice.chance(0.55), dice.size(0.015, 3), dice.size(3, 500)) / (rate.mean(1, keepdims=True) + 1e-12)
    # Slow sellers come and go.
    life = np.exp(dice.hovering(dice.size(4, 80)) * dice.size(0.15, 1.2))
    life *= np.exp(dice.time / dice.rows * dice.about(-0.5, 1.2) * dice.chance(0.5))
    rate = rate * np.where(dice.chance(0.6) & (rate.mean(1, keepdims=True) < 3), life, 1)
    shape = np.where(dice.chance(0.35), 1e6, dice.size(0.6, 20) * np.maximum(rate.mean(1, keepdims=True), 0.3))
    counts = dice.rng.poisson(np.minimum(dice.rng.gamma(shape, rate / shape), 1e9))
    return counts * np.where(dice.chance(0.05), dice.size(2, 25).round(), 1)


def _with_gaps(dice: Dice, history: np.ndarray) -> np.ndarray:
    """Histories of many lengths, a few with holes or a gap at the end."""
    rows, time = history.shape[1], dice.time[: history.shape[1]]
    length = np.where(dice.chance(0.06), dice.size(1.5, rows), rows * np.minimum(dice.between(0.45, 1.3), 1))
    holes = (dice.events(dice.size(0.01, 0.5)) & dice.chance(0.05))[:, :rows]
    holes |= ((dice.hovering(dice.size(2, 50)) > dice.between(0.8, 2.2)) & dice.chance(0.04))[:, :rows]
    holes |= (time >= rows - dice.size(1, max(2, rows / 4))) & dice.chance(0.02)
    start = np.floor(rows - length)
    return np.where((holes & (time > start)) | (time < start), np.nan, history)


def simulate(rng: np.random.Generator, series: int, rows: int | None = None) -> Simulated:
    """The truth is that of a few leads of a usual horizon, or of all the next `rows`."""
    kind = draw_kind(rng)
    origin = int(kind.rows[0] * (kind.rows[1] / kind.rows[0]) ** (rng.random() ** 0.7))
    horizon = rows or max(LEADS, int(kind.horizon * np.exp(rng.uniform(-1.2, 0) + 1.6 * (rng.random() < 0.12))))
    dice, start = Dice(rng, series, origin + horizon), int(rng.integers(100_000))
    calendars = [Calendar(period, start + np.arange(dice.rows)) for period in kind.periods]
    short, steady, long = _cycles(dice, kind, calendars)
    moods = dice.hovering(dice.size(3, 300)) * dice.chance(0.6) * dice.size(0.1, 0.8)
    wild = np.exp(moods + steady.clip(-2, 2) * dice.chance(0.4) * dice.between(-0.2, 0.7))
    trending = dice.chance(kind.business)
    hidden = np.where(trending, _business(dice, kind, short, long, wild), _hovering(dice, kind, short, long, wild))
    # Prices, and the plainest of series.
    hidden = np.where(dice.chance(0.06), (dice.shocks() * np.exp(moods)).cumsum(1) * 0.01, hidden)
    hidden = np.where(dice.chance(0.05), dice.normal() * 0.1 + steady * dice.size(0.01, 3), hidden)
    known = None
    if rng.random() < 0.2:
        known, effect = _drivers(dice, kind, steady)
        hidden = hidden + effect * np.minimum(np.diff(hidden).std(1, keepdims=True) * dice.size(0.7, 12), 1)
    hidden = _accidents(dice, hidden, origin).astype(np.float64)
    hidden -= hidden[:, origin - 1 : origin]
    skewed = np.exp((hidden * np.where(trending, 1, dice.size(0.08, 1.1))).clip(-8, 5))
    offset = hidden.std(1, keepdims=True) * dice.size(0.1, 100) * dice.sign(0.9) - hidden.mean(1, keepdims=True)
    values = np.where(dice.chance(np.where(trending, 0.85, 0.4)), skewed, hidden + offset)
    values = np.where(
        dice.chance(0.12 if len(kind.periods) > 1 and kind.year < 400 else 0.04) & ~trending,
        _flowing(dice, kind, steady, long),
        values,
    )
    line = dice.time * dice.about() + dice.about(0, 30) + steady * dice.size(0.1, 30) * dice.chance(0.5)
    values = np.where(dice.chance(0.008), line * dice.chance(0.7) + 50, values)
    values = _measured(dice, kind, values, calendars, origin)
    whole = dice.chance(0.22 if kind.year <= 400 else 0.07) & (values.min(1, keepdims=True) >= 0)
    values = np.where(whole, _counted(dice, values), values)
    # Large amounts are often kept in whole numbers too.
    rounded = dice.chance(0.3) & ~whole
    values = np.where(rounded, (values * dice.size(8, 3000) / (values.std(1, keepdims=True) + 1e-6)).round(), values)
    whole |= rounded

    chances = 1 / (np.arange(horizon) + 1 + horizon / 10)
    leads = np.sort(rng.choice(horizon, rows or LEADS, replace=False, p=chances / chances.sum()))
    history, truth = _with_gaps(dice, values[:, :origin]), values[:, origin + leads]
    truth = truth + whole * COUNT_SPREAD * rng.uniform(-0.5, 0.5, truth.shape)
    floor = np.where(values.min(1, keepdims=True) >= 0, 0, -np.inf)
    centre = np.nanmedian(history, 1, keepdims=True)
    scale = np.nanmean(np.abs(history - centre), 1, keepdims=True)
    scale = np.where(scale > 0, scale, np.where(centre != 0, np.abs(centre), 1))
    history, truth, zero, floor = (((part - centre) / scale).astype(np.float32) for part in (history, truth, 0, floor))
    clock = np.full(series, start + origin)
    histories = Histories(history, zero, (whole / scale).astype(np.float32), clock, kind.periods, known)
    return Simulated(histories, leads, np.maximum(truth, floor), floor)
