"""Adding up the paths of items, path by path, so that every level of totals agrees with every other."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.limits import check_path_cells
from ssol.messages import listed
from ssol.panel.grid import DAY, Grid
from ssol.results.batches import batches, span_of, ticks
from ssol.results.explanation import Parts
from ssol.results.item_paths import HeldPaths, ItemPaths

TOO_NARROW = (
    "This model draws each item independently, so the bands of its totals over items are too narrow "
    "wherever items rise and fall together."
)


class _Total(HeldPaths):
    members: list[tuple[ItemPaths, slice]]
    """Each with its rows at the total's times."""
    like: ItemPaths
    """Any item, for the names of the parts."""

    def effects(self) -> Parts:
        total: Parts = {name: np.zeros(self.shape[1:]) for name in self.like.effects()} if not self.members else {}
        for item, rows in self.members:
            total |= {name: total.get(name, 0) + part[rows] for name, part in item.effects().items()}
        return total


def has_stopped(grid: Grid, end: Any, latest: Any) -> bool:
    """Whether an item's rows `end` for good. Within a day or a step of the table's `latest`, it may only be late."""
    late = max(1, int(DAY // grid.step.length)) if grid.freq else 1
    return bool(end < latest and end < grid.shifted(latest, np.array([-late]))[0])


def shared_times(items: Mapping[str | None, ItemPaths], partial: bool) -> pd.Index:
    """The times at which all have paths. Only with `partial` may those be fewer than each has."""
    distinct = {span_of(item.timestamps): item.timestamps for item in items.values()}
    shared, last = reduce(pd.Index.intersection, distinct.values()), max(distinct, key=lambda span: span[0])
    if len(distinct) > 1 and not (partial and len(shared)):
        late = [item_id for item_id, item in items.items() if span_of(item.timestamps) != last]
        raise DataError(
            f"The rows of {listed(late, 5)} end just before the others', so a total from {distinct[last][0]} would "
            "lack them; give their last rows, or --absent zero if no row means that nothing happened"
            f"{', or --partial to sum the times that all forecasts share' * bool(len(shared))}."
        )
    return shared


def sum_items(
    items: Mapping[str | None, ItemPaths],
    stopped: Mapping[str | None, ItemPaths],
    groups: Mapping[str | None, Sequence[str | None]],
    stamps: pd.Index,
    quiet: bool,
) -> dict[str | None, ItemPaths]:
    """Each group's total at `stamps`. `groups` has each item's; one that has `stopped` is only in their history."""
    members: dict[str | None, list[str | None]] = {}
    for level in zip(*groups.values(), strict=True):
        for item_id, group in zip(groups, level, strict=True):
            members.setdefault(group, []).append(item_id)
    like, start = next(iter(items.values())), ticks(stamps)[0]
    shape = (like.shape[0], len(stamps), like.shape[2])
    check_path_cells(len(members) * int(np.prod(shape)))
    sums, rows = {group: np.zeros(shape) for group in members}, {}
    # One pass in the items' own order, since a large result draws its paths again each time.
    for ids, batch in batches(items, "Summing", quiet):
        for item_id, item in zip(ids, batch, strict=True):
            first = int(ticks(item.timestamps).searchsorted(start))
            rows[item_id] = slice(first, first + len(stamps))
            paths = item.unkept()[:, rows[item_id]]
            for group in groups[item_id]:
                sums[group] += paths
    totals: dict[str | None, ItemPaths] = {}
    past = max((item.history[0] for key, item in items.items() if not rows[key].start), key=len)
    for group, ids in members.items():
        going = [(items[one], rows[one]) for one in ids if one in items]
        history = _summed_history(past, [item for item, _ in going], [stopped[one] for one in ids if one in stopped])
        totals[group] = total = _Total(stamps, sums[group], history)
        total.members, total.like = going, like
        limits = [item.limits for item, _ in going if item.limits is not None]
        total.limits = np.sum(limits, 0) if going and len(limits) == len(going) else None
    return totals


def _summed_history(stamps: pd.Index, going: list[ItemPaths], stopped: list[ItemPaths]) -> tuple[pd.Index, np.ndarray]:
    """An item adds nothing before it began or once it has stopped. Where one has a gap, the total is not known."""
    every, times, first = [*going, *stopped], ticks(stamps), len(stamps) - 1
    total = np.zeros((len(stamps), every[0].shape[2]))
    for number, item in enumerate(every):
        stop = int(times.searchsorted(ticks(item.history[0])[-1], "right"))
        values = item.history[1][::-1][:stop][::-1]
        total[stop - len(values) : stop] += values
        total[stop:] += np.nan if number < len(going) else 0
        first = min(first, stop - len(values))
    return stamps[first:], total[first:]
