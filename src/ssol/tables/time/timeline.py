"""From each row's time to its place on the grid: the zone, clock changes, the order, the step and business hours."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed
from ssol.panel.grid import DAY, HOUR, MINUTE, WEEK, Grid, from_instants, offset_name, wall_micros
from ssol.panel.items import Expected
from ssol.tables.options import ReadOptions
from ssol.tables.time.parsing import NO_TIME, Stamps
from ssol.tables.time.placing import Placing, Spacing

MANY_ROWS = 200_000  # from here on, items that share their times are placed all at once
_FILLED = 0.8  # of the open steps: with fewer rows than that, the others may be absent by chance too
_CLOSED = 1 / 8  # of the week, at least
_SIGHTINGS = 3  # days that must agree
# One zone for each common rule of daylight saving.
_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "America/Anchorage", "America/Halifax", "America/St_Johns", "Australia/Sydney"),
    *("Australia/Adelaide", "Pacific/Auckland", "America/Santiago", "America/Sao_Paulo", "America/Mexico_City"),
    *("Asia/Jerusalem", "Africa/Cairo", "Asia/Tehran", "Europe/Moscow", "Atlantic/Azores"),
)


def place_rows(
    stamps: Stamps | None,
    items: np.ndarray,
    empty: np.ndarray,
    options: ReadOptions,
    expect: Expected | None,
    notes: Notes,
) -> Placing:
    """`items` has each row's item, and `empty` is true where a row holds no value."""
    dated = stamps is not None and not stamps.is_number
    if expect is not None and dated != (expect.grid.freq is not None) and (expect.channels or not dated):
        raise DataError(
            "The model was trained on numbered rows, but this table has times; give --time none."
            if dated
            else f"The model was trained on rows {expect.grid.describe()}, but this table has no time; add its column."
        )
    if not dated and (options.freq or options.timezone):
        raise DataError("--freq and --timezone need dates, and no time column has any; name one with --time.")
    if stamps is None or (dated and expect is not None and expect.grid.freq is None):
        numbers = np.arange(len(items))
        return Placing(Grid(), numbers, numbers, np.zeros(len(items)), entries=_ranks(np.argsort(items, kind="stable")))

    zone = options.timezone or (expect.grid.timezone if expect else None)
    instants, zone = to_instants(stamps, items, empty, zone, expect is None, notes)
    if stamps.zone not in (None, zone):
        notes.say(f"Times were converted from {stamps.zone} to {zone}.")

    def place(spacing: Spacing, notes: Notes) -> Placing:
        if not dated:
            return spacing.place_numbers(notes)
        expected = replace(expect.grid, open_steps=()) if expect else None
        sparse = bool(expect and not expect.channels) or options.absent == "zero"
        return spacing.place(options.freq, expected, sparse, notes)

    placing = None
    if items.any() and (len(items) >= MANY_ROWS or options.absent == "zero"):
        entries, times = _distinct_times(instants)
        try:
            shared = replace(place(Spacing(times, np.zeros(len(times), int), zone), Notes()), entries=entries)
            placing = shared if _serves_all(shared, items, options) else None
        except DataError:  # each item may yet keep a step of its own phase
            pass
    if placing is None:
        order = _order(instants, items, notes)
        rows = slice(None) if order is None else order
        placing = replace(place(Spacing(instants[rows], items[rows], zone), notes), entries=_ranks(order))
    if placing.binned and options.aggregate == "sum":
        placing = _without_partial_bins(placing, notes)
    return _on_calendar(placing, options, expect, notes)


def _distinct_times(instants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    entries, times = pd.factorize(instants, size_hint=1000)
    return np.argsort(np.argsort(times)).astype(np.int32)[entries], np.sort(times)


def _serves_all(shared: Placing, items: np.ndarray, options: ReadOptions) -> bool:
    """Whether the grid of all items' times together is each item's own too."""
    if shared.binned or shared.error.any():
        return shared.binned and options.aggregate is not None
    if options.absent == "zero":
        return True
    rows = np.flatnonzero(items % max(1, len(items) // MANY_ROWS) == 0)
    owners, entries = np.divmod(np.sort(items[rows] * np.int64(2**31) + shared.entries_of(rows)), 2**31)
    steps = np.diff(shared.slots[entries])[np.diff(owners) == 0]
    return bool(2 * np.count_nonzero(steps == 1) > np.count_nonzero(steps))


def _order(instants: np.ndarray, items: np.ndarray, notes: Notes) -> np.ndarray | None:
    """What sorts the rows by item and time; None if they are so."""
    later_item = items[1:] > items[:-1]
    if (items[1:] >= items[:-1]).all() and ((instants[1:] >= instants[:-1]) | later_item).all():
        return None
    order = np.lexsort((instants, items))
    if (np.diff(order)[np.diff(items[order]) == 0] < 0).any():
        notes.say("The rows were sorted by time.")
    return order


def _ranks(order: np.ndarray | None) -> np.ndarray | None:
    if order is None:
        return None
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks


def _without_partial_bins(placing: Placing, notes: Notes) -> Placing:
    """A sum over part of a week is no week's sum. A first or last bin is partial if its rows stop short of its edge
    by clearly more than those of any other do."""
    grid = placing.grid
    offsets = pd.Series(placing.error).groupby(placing.snapped).agg(["min", "max"])
    labels = offsets.index.to_numpy()
    if len(labels) < 3:
        return placing
    lengths = np.full(len(labels), grid.step.length)
    if grid.step.kind == "month":
        lengths = np.abs(grid.walls(grid.units(labels) + grid.step.size * (-1 if placing.closes else 1)) - labels)
    starts = DAY - lengths if placing.closes else 0
    dropped = np.zeros(len(placing.slots), bool)
    for at, short in ((0, offsets["min"].to_numpy() - starts), (-1, starts + lengths - offsets["max"].to_numpy())):
        if short[at] > short[1:-1].max() + np.ptp(short[1:-1]):
            dropped |= placing.snapped == labels[at]
            stamp = from_instants(labels[[at]], None if grid.follows_wall else grid.timezone)[0]
            notes.say(f"Left out the {'last' if at else 'first'} sum, that of {stamp}: the rows cover only part of it.")
    return replace(placing, dropped=dropped)


def _on_calendar(placing: Placing, options: ReadOptions, expect: Expected | None, notes: Notes) -> Placing:
    if expect is not None:
        return _while_open(placing, expect.grid.open_steps, notes) if expect.grid.open_steps else placing
    # Either flag says that the absent rows do exist.
    if options.absent or (options.freq and placing.grid.step.kind == "day") or not (steps := _open_steps(placing)):
        return placing
    placing = _while_open(placing, steps, notes)
    notes.say(f"The rows come {placing.grid.describe()}, and other times do not count; --absent makes them rows.")
    return placing


def _open_steps(placing: Placing) -> tuple[int, ...]:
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


def _while_open(placing: Placing, steps: tuple[int, ...], notes: Notes) -> Placing:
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


def to_instants(
    stamps: Stamps, items: np.ndarray, empty: np.ndarray, zone: str | None, may_guess: bool, notes: Notes
) -> tuple[np.ndarray, str | None]:
    """Each row's time in UTC, and the table's zone. Times with no zone stay as they are, unless `zone` is given.

    Some exports keep an `empty` row for the hour that the clocks skip.
    """
    wall, offsets = stamps.wall, stamps.offsets
    if stamps.is_epoch or stamps.is_number:
        return wall, None if stamps.is_number else zone
    if offsets is None:
        if zone is None and may_guess:
            zone = _zone_of_repeats(wall, items, empty, notes)
        return (wall, None) if zone is None else (_localise(wall, items, empty, zone, notes), zone)
    local = offsets == NO_TIME
    instants = wall - np.where(local, 0, offsets)
    if local.any():
        if zone is None:
            raise DataError(
                f"Some times in {listed(stamps.writers)} have an offset and others none; "
                "give the zone of the others with --timezone."
            )
        instants[local] = _localise(wall[local], items[local], empty[local], zone, notes)
    return instants, zone or stamps.zone or _zone_of_offsets(instants, offsets, notes)


def _zone_of_offsets(instants: np.ndarray, offsets: np.ndarray, notes: Notes) -> str:
    if offsets.min() == offsets.max():
        return offset_name(offsets[0])
    for zone in _ZONES:
        shown = (wall_micros(from_instants(instants[rows], zone)) - instants[rows] for rows in (slice(1), slice(None)))
        if all((found == offsets[: len(found)]).all() for found in shown):
            notes.say(f"The offsets change as those of {zone} do, so that is the zone; --timezone names another.")
            return zone
    notes.warn("The offsets fit no one zone, so times are given in UTC; --timezone names another.")
    return "UTC"


def _both_readings(wall: np.ndarray, zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later instant at which the clocks show `wall`; NO_TIME if they skip it."""
    index = from_instants(wall, None)
    one, other = (index.tz_localize(zone, np.full(len(wall), summer), "NaT").asi8 for summer in (True, False))
    return np.minimum(one, other), np.maximum(one, other)


def _zone_of_repeats(wall: np.ndarray, items: np.ndarray, empty: np.ndarray, notes: Notes) -> str | None:
    """The zone whose clock changes explain the repeated times, if there is one."""
    if (wall[1:] > wall[:-1]).all():
        return None
    rows = np.flatnonzero(items % (1 + len(wall) // 1_000_000) == 0)  # of many items, some are enough
    wall, items, empty = wall[rows], items[rows], empty[rows]
    if not (wall % DAY).any():
        return None
    repeated = wall[pd.DataFrame({"item": items, "wall": wall}).duplicated().to_numpy()]
    if not len(repeated) or len(repeated) > max(4, len(wall) / 10):
        return None
    for zone in _ZONES:
        early, late = _both_readings(repeated, zone)
        explained = (early != late).sum()
        if explained:
            early, late = _both_readings(wall, zone)
            if ((early != NO_TIME) | empty).all() and 3 * explained >= (early != late).sum():
                notes.warn(
                    f"An hour comes twice, as it does when the clocks go back in {zone}, so the times were read as "
                    "local times there; --timezone names another zone."
                )
                return zone
    return None


def _localise(wall: np.ndarray, items: np.ndarray, empty: np.ndarray, zone: str, notes: Notes) -> np.ndarray:
    instants, late = _both_readings(wall, zone)
    nights = defaultdict(list)
    for row in np.flatnonzero(instants != late):
        nights[items[row], wall[row] // DAY].append(row)
    steps = np.diff(wall[np.argsort(items, kind="stable")]) if nights else wall[:0]
    newest_first = (steps < 0).sum() > 2 * (steps > 0).sum()
    for rows in nights.values():
        rows = rows[::-1] if newest_first else rows
        last_of = {wall[row]: row for row in rows}
        seen: set[int] = set()
        for row in rows:  # a time is in the second pass if it came before, or comes once and after a later one
            if wall[row] in seen or (last_of[wall[row]] == row and seen and wall[row] < max(seen)):
                instants[row] = late[row]
            seen.add(wall[row])
    skipped = instants == NO_TIME
    if skipped.any():
        moved = from_instants(wall[skipped] + HOUR, None)
        instants[skipped] = moved.tz_localize(zone, np.ones(len(moved), bool), "shift_forward").asi8
    if (skipped := skipped & ~empty).any():
        notes.warn(
            f"Moved {counted(skipped.sum(), 'time')} that the clocks skip in {zone} an hour on, first "
            f"{from_instants(wall[skipped], None)[0]}; for a clock that never changes, give --timezone as an offset."
        )
    return instants
