"""From what the clocks showed to real time, through both clock changes."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed
from ssol.panel.grid import DAY, HOUR, from_instants, offset_name, wall_micros
from ssol.tables.time.parsing import NO_TIME, Stamps

# One zone for each common rule of daylight saving.
_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago", "America/Denver"),
    *("America/Los_Angeles", "America/Anchorage", "America/Halifax", "America/St_Johns", "Australia/Sydney"),
    *("Australia/Adelaide", "Pacific/Auckland", "America/Santiago", "America/Sao_Paulo", "America/Mexico_City"),
    *("Asia/Jerusalem", "Africa/Cairo", "Asia/Tehran", "Europe/Moscow", "Atlantic/Azores"),
)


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
