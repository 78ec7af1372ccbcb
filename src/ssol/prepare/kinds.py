"""What kind of quantity a series is, by its values: where it cannot go, and whether it can turn back.

Each rule is written for a ceiling, on values [..., row] with NaN in gaps. A floor is the ceiling of the negation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

SIDES = (-1.0, 1.0)
"""What turns the floor, and the ceiling, into a ceiling."""
_CROSSINGS = 6
"""A limit is believed if a series that was free would have passed it this often, and this one never has."""
_MANY = 8
"""Items, rows or values that are more than a coincidence."""
_NEAR = 0.1
_LEAST_MOVES, _LEAST_STEPS = 12, 48
_TELLING_FIT = 3.0
"""The log of a likelihood ratio."""


def _highest(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, -1, initial=-np.inf)


def _crowds(values: np.ndarray, near: np.ndarray, behind: np.ndarray) -> np.ndarray:
    """Whether a series keeps coming back `near` a limit, where a free one would thin out from the rows `behind`.

    Visits count and rows do not, since one long stay, as of a price or a stuck sensor, shows no limit.
    """
    visits = (near[..., 1:] & ~near[..., :-1] & ~np.isnan(values[..., :-1])).sum(-1)
    return visits * np.minimum(near.sum(-1) / behind.sum(-1).clip(1), 2) / 2 >= _CROSSINGS


def _rests(values: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Whether a series keeps resting on its highest value."""
    on_top = values == highest[..., None]
    rests = np.array(on_top.sum(-1) >= _CROSSINGS)
    values, on_top = values[rests], on_top[rests]
    rests[rests] = _crowds(values, on_top, values == _highest(np.where(on_top, np.nan, values))[..., None])
    return rests


def _heads_through(room: np.ndarray, horizon: int) -> bool:
    """Whether the `room` below a limit runs out within the horizon, in steps that do not shrink as it does."""
    rows = np.flatnonzero(~np.isnan(room))
    room = room[rows] / np.nanmax(room)
    start = np.flatnonzero(room > 0.8)[-1]
    # One that has been as near before, as each winter, has turned back before.
    if len(rows) - start < _MANY or room[: start + 1].min() <= np.median(room[-3:]):
        return False
    rows, room = rows[start:] - rows[-1], room[start:]
    (slope, now), logs, lately = np.polyfit(rows, room, 1), np.log(room), slice(-max(_MANY, len(rows) // 3), None)
    noise = np.std(room - now - slope * rows) + 1e-9
    by_ratios, by_amounts = (np.polyval(np.polyfit(rows, logs, 1, w=weights), rows) for weights in (None, room))
    fading = min(np.std(logs - by_ratios) * np.exp(logs.mean()), np.std(room - np.exp(by_amounts))) + 1e-9
    is_straight = len(rows) * np.log(fading / noise) > _TELLING_FIT
    goes_on = np.polyfit(rows[lately], room[lately], 1)[0] < slope / 2 < 0
    return bool(is_straight and goes_on and now + slope * horizon < 2 * noise)


def _moves(values: np.ndarray) -> np.ndarray:
    """[3, ...]: how many values lie above all before them, how many below all, and how many there are."""
    records = (side * values[..., 1:] > np.fmax.accumulate(side * values, -1)[..., :-1] for side in (1, -1))
    return np.array([part.sum(-1) for part in (*records, ~np.isnan(values))])


def _turns(values: np.ndarray) -> np.ndarray:
    """[2, ...]: whether a series has ever fallen, and whether it has ever risen."""
    turns = np.array([(side * np.diff(values) < 0).any(-1) for side in (1, -1)])
    for side, turned in zip((1, -1), turns[:, None], strict=True):
        some = side * values[None][~turned]  # Few are left to search across their gaps.
        turned[~turned] = (some < np.fmax.accumulate(some, -1)).any(-1)
    return turns


@dataclass(frozen=True, eq=False)
class Kinds:
    """What a whole table showed of each channel. It holds for a history that does not gainsay it."""

    ceilings: np.ndarray
    """[side, channel]"""
    firm: np.ndarray
    """[side, channel]: those that hold even for a series that is heading through them."""
    directions: np.ndarray
    """[channel]: 1 for a counter that only rises, −1 for one that only falls, and else 0."""

    @classmethod
    def fit(cls, items: Sequence[np.ndarray], in_percent: Sequence[bool]) -> "Kinds":
        """From each item's rows [time, channel]."""
        gap = np.full((1, len(in_percent)), np.nan)
        joined = np.concatenate([part for values in items for part in (values, gap)]).T
        found = [
            [_ceiling(side * values, percent, len(items)) for values, percent in zip(joined, in_percent, strict=True)]
            for side in SIDES
        ]
        ceilings, firm = np.moveaxis(np.array(found, float), -1, 0)
        ceilings[1, (ceilings == 0).all(0)] = np.inf  # Nothing has been sold yet.
        turns, moves = np.zeros((2, len(joined)), bool), np.zeros((3, len(joined)))
        for values in items:
            turns |= _turns(values.T)
            if turns.all():
                break
            moves += _moves(values.T) * (len(values) >= _LEAST_STEPS)
        return cls(ceilings, firm.astype(bool), _directions(turns, moves))

    def limits(self, histories: np.ndarray, speaks_for_itself: np.ndarray | bool, horizon: int) -> np.ndarray:
        """[2, ..., channel] for `histories` [..., channel, row]. A long one needs no word from the other items."""
        limits = []
        for side, of_table, firm in zip(SIDES, self.ceilings, self.firm, strict=True):
            values = side * histories
            highest, lowest = _highest(values), -_highest(-values)
            has_sign = (highest <= 0) & ((of_table <= 0) | (speaks_for_itself & (lowest < 0)))
            ceiling = np.minimum(np.where(highest <= of_table, of_table, np.inf), np.where(has_sign, 0, np.inf))
            doubtful = ~(firm & (ceiling == of_table)) & (highest < ceiling) & (2 * highest - lowest > ceiling)
            for at in map(tuple, np.argwhere(doubtful)):
                if _heads_through(ceiling[at] - values[at], horizon):
                    ceiling[at] = np.inf
            limits.append(side * np.where(_rests(values, highest), highest, ceiling) + 0.0)
        return np.array(limits)

    def directions_of(self, histories: np.ndarray, speaks_for_itself: np.ndarray | bool) -> np.ndarray:
        """[..., channel], as `directions`."""
        turns = _turns(histories)
        of_table = self.directions * ~np.where(self.directions > 0, *turns)
        if not (speaks_for_itself & ~turns.all(0)).any():
            return of_table
        return np.where(of_table != 0, of_table, _directions(turns, _moves(histories)) * speaks_for_itself)

    def to_json(self) -> dict[str, Any]:
        ceilings = np.where(np.isinf(self.ceilings), None, self.ceilings)  # type: ignore[call-overload]
        return {"ceilings": ceilings.tolist(), "firm": self.firm.tolist(), "directions": self.directions.tolist()}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Kinds":
        ceilings = np.nan_to_num(np.array(content["ceilings"], float), nan=np.inf)
        return cls(ceilings, np.array(content["firm"], bool), np.sign(np.array(content["directions"], int)))


def _directions(turns: np.ndarray, moves: np.ndarray) -> np.ndarray:
    rises, falls = ~turns & (moves[:2] >= _LEAST_MOVES) & (moves[2] >= _LEAST_STEPS)
    return rises.astype(int) - falls


def _drifts(values: np.ndarray) -> bool:
    """Whether a series has only wandered about a part of the way from 0 to 1, as a rate may on its way to parity."""
    seen = values[~np.isnan(values)]
    return bool(np.ptp(seen) < 0.5 and np.abs(np.diff(seen)).mean() < np.abs(seen - seen.mean()).mean() / 2)


def _ceiling(values: np.ndarray, in_percent: bool, items: int) -> tuple[float, bool]:
    """Of one channel's rows, and whether it is firm: the value that it rests on, zero, or the whole of a share."""
    highest, lowest = _highest(values), -_highest(-values)
    if _rests(values, highest):
        return float(highest), True
    if highest <= 0:
        return 0, bool(highest == 0 or items >= _MANY or (in_percent and lowest >= -100))
    if lowest < 0 or highest > 100:
        return np.inf, False
    if highest <= 1 and not in_percent and (values > 0).sum() >= _MANY:
        is_firm = highest == 1 or items >= _MANY
        return (1, is_firm) if is_firm or not _drifts(values) else (np.inf, False)
    # Many quantities stay under 100 by chance, so a share that is not written as one has to press against it.
    bands = (100 - values) // (_NEAR * (100 - lowest) + 1e-9)
    return 100 if in_percent or _crowds(values, bands == 0, bands == 1) else np.inf, True


def without_turning(paths: np.ndarray, direction: int, before: float, after: float = np.nan) -> np.ndarray:
    """Paths [sample, time] of a counter between two readings, of which either may be NaN.

    With both, a path's steps forward share out the known total. Else its values are put in order, since a running
    maximum would lift them all.
    """
    paths, before, after = direction * paths, direction * before, direction * after
    if after > before:
        so_far = np.diff(paths, prepend=before, append=after).clip(0).cumsum(1)
        paths = before + (after - before) * so_far[:, :-1] / so_far[:, -1:]
    return direction * np.fmin(np.fmax(np.sort(paths), before), after) + 0.0
