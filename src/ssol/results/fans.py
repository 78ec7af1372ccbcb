"""What a picture or a page shows of a result, when there is not room for all of it.

A fan chart needs little enough of its paths to be kept for every channel.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.messages import counted
from ssol.results.result import Result
from ssol.results.selection import choose_names, choose_rows
from ssol.scoring import band_quantiles, sorted_last

FAN_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
FAN_PATHS = 3
# All the fans of one page, whose size this keeps under 10 MB.
MOST_VALUES = 1_700_000
_MOST_FANS, _MOST_ITEMS, _MOST_SERIES = 240, 2000, 5000
_STAMP_VALUES = 4
USUAL_PANELS, _MOST_PANELS = 8, 48
_GAP_ROWS, _MOST_ROWS = 240, 20_000


@dataclass(frozen=True, eq=False)
class Fan:
    item_id: str | None
    timestamps: pd.Index
    actual: np.ndarray
    """[time, channel], NaN where it is not known."""
    curves: np.ndarray
    """[curve, time, channel] for the last rows: the quantiles at FAN_LEVELS, then up to FAN_PATHS paths."""
    mean: np.ndarray | None = None
    """[time, channel] for the same rows, in a forecast."""
    gap: int = 0
    """The rows before those that a backtest's forecast did not see."""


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


@dataclass(frozen=True, eq=False)
class ItemView:
    """One item's share of a picture: a panel for each of `channels`, over `rows`."""

    item_id: str | None
    result: Result
    channels: list[str]
    rows: slice


def gaps_of(result: Result) -> np.ndarray | None:
    """[time, channel] for one item of an imputation; None for a forecast."""
    return getattr(result, "gaps", None)


def check_panels(count: int, other_cure: str = "") -> None:
    if count > _MOST_PANELS:
        raise SettingError(f"A picture holds {_MOST_PANELS} panels, not {count}; name fewer{other_cure}.")


def choose_panels(
    result: Result, channels: Any = None, items: Any = None, start: Any = None, end: Any = None
) -> list[ItemView]:
    """Whatever is named is shown. Otherwise the first few are, or those with the most gaps."""
    names = choose_names(channels, result.channels, "channel")
    ids: list[Any] = choose_names(items, result.item_ids, "item") or [None]
    if items is None:
        ids.sort(key=lambda item_id: -_count_gaps(result, item_id))
        ids = ids[: max(1, USUAL_PANELS // (len(names) if channels is not None else min(len(names), 2)))]
    room = len(names) if channels is not None else max(1, USUAL_PANELS // len(ids))
    check_panels(len(ids) * min(room, len(names)), ", or write an .html page")
    views = []
    for item_id in ids:
        one, shown = result if item_id is None else result[item_id], names
        rows, gaps = choose_rows(one.timestamps, one.grid, start, end), gaps_of(one)
        if gaps is not None:
            gaps = gaps[:, [one.channels.index(name) for name in names]]
            rows = _busiest_rows(gaps) if start is None and end is None else rows
            if rows.stop - rows.start > _MOST_ROWS:
                raise SettingError(f"A picture of gaps holds {_MOST_ROWS:,} rows; choose a shorter period.")
            if channels is None and (counts := gaps[rows].sum(0)).any():
                merit = np.minimum(counts, rows.stop - rows.start - counts + 0.5)
                shown = [names[at] for at in sorted(np.argsort(-merit, kind="stable")[:room]) if counts[at]]
        views.append(ItemView(item_id, one, shown[:room], rows))
    return views


def _count_gaps(result: Result, item_id: str | None) -> int:
    gaps = gaps_of(result if item_id is None else result[item_id])
    return 0 if gaps is None else int(gaps.sum())


def _busiest_rows(gaps: np.ndarray) -> slice:
    """The stretch in which most channels have both gaps and values around them."""
    length = min(_GAP_ROWS, len(gaps))
    starts = np.unique(np.r_[0 : len(gaps) - length : max(1, length // 8), len(gaps) - length])
    counts = np.stack([gaps[start : start + length].sum(0) for start in starts])
    merit = np.sqrt(np.minimum(counts, (length - counts) / 2)).sum(1)
    best = np.flatnonzero(merit == merit.max())
    # Of neighbouring stretches that hold the same gaps, the middle one has them in its middle.
    best = best[best - best[0] == np.arange(len(best))]
    first = int(starts[best[len(best) // 2]])
    return slice(first, first + length)


def describe_choice(result: Result, views: list[ItemView]) -> str:
    """Empty if everything is shown."""
    channels = len({name for view in views for name in view.channels})
    shares = ((channels, len(result.channels), "channel"), (len(views), len(result.item_ids), "item"))
    return ", ".join(f"{shown} of {counted(total, noun)}" for shown, total, noun in shares if shown < total)
