"""What a fan chart needs of some paths: little enough to keep for every channel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssol.scoring.scorer import band_quantiles, sorted_last

FAN_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
FAN_PATHS = 3
# All the fans of one page, whose size this keeps under 10 MB.
MOST_VALUES = 1_700_000
_MOST_FANS, _MOST_ITEMS, _MOST_SERIES = 240, 2000, 5000
_STAMP_VALUES = 4


@dataclass(frozen=True, eq=False)
class Fan:
    item_id: str | None
    timestamps: pd.Index
    actual: np.ndarray
    """[time, channel], NaN where it is not known."""
    curves: np.ndarray
    """[curve, time, channel] for the last rows: the quantiles at FAN_LEVELS, then up to FAN_PATHS paths."""


class Room(NamedTuple):
    """How many items and channels can be shown, with how many fans each."""

    items: int
    channels: int
    fans: int


def curves_of(paths: np.ndarray) -> np.ndarray:
    quantiles = np.moveaxis(band_quantiles(sorted_last(paths, 0), FAN_LEVELS), -1, 0)
    # Neighbours may be antithetic twins, which would mirror each other.
    return np.concatenate((quantiles, paths[::2][:FAN_PATHS]))


def context_rows(horizon: int, season: int) -> int:
    """How much history to show before a forecast."""
    return max(min(2 * horizon, 100), min(horizon, 1000), min(2 * season, 100), 30)


def make_room(items: int, channels: int, context: int, steps: int, fans: int) -> Room:
    """Every channel comes before every item, and every item before a second fan."""
    rows = context + steps
    each_channel, stamps = rows + (len(FAN_LEVELS) + FAN_PATHS) * steps, _STAMP_VALUES * rows
    channels = max(1, min(channels, _MOST_SERIES, (MOST_VALUES - stamps) // each_channel))
    possible = max(1, min(MOST_VALUES // (channels * each_channel + stamps), _MOST_SERIES // channels))
    items = min(items, possible, _MOST_ITEMS)
    return Room(items, channels, max(1, min(fans, possible // items, _MOST_FANS // items)))
