"""Adding up the paths of items, path by path, so that every level of totals agrees with every other."""

import logging
from collections.abc import Mapping
from functools import reduce

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.limits import check_path_cells
from ssol.messages import counted, listed, quoted
from ssol.results.batches import batches, span_of, ticks
from ssol.results.explanation import Parts
from ssol.results.ids import IdColumns
from ssol.results.item_paths import HeldPaths, ItemPaths

TOO_NARROW = (
    "This model draws each item independently, so the bands of its totals over items are too narrow "
    "wherever items rise and fall together."
)


class _Total(HeldPaths):
    members: list[tuple[ItemPaths, int]]
    """Each with its row at the total's first time."""

    def effects(self) -> Parts:
        total: Parts = {}
        for item, first in self.members:
            total = {name: total.get(name, 0) + part[first:][: self.shape[1]] for name, part in item.effects().items()}
        return total


def describe_totals(items: int, groups: IdColumns) -> str:
    by = f"s by {' and '.join(groups.names)}" if groups.names else ""
    return f"total{by} of {counted(items, 'item')}"


def sum_items(
    items: Mapping[str | None, ItemPaths], groups: Mapping[str | None, str | None], quiet: bool
) -> dict[str | None, ItemPaths]:
    """Each group's total, at the times at which all its items have paths."""
    members: dict[str | None, dict[str | None, ItemPaths]] = {}
    for item_id, item in items.items():
        members.setdefault(groups[item_id], {})[item_id] = item
    stamps, firsts, shortened = {}, {}, []
    for group, its in members.items():
        stamps[group], its_firsts = _shared_rows(its)
        firsts.update(its_firsts)
        shortened += [item_id for item_id, item in its.items() if item.shape[1] > len(stamps[group])]
    if shortened:
        message = "The items' forecasts cover different times, so a total has only those that all share; cut short: %s."
        logging.getLogger("ssol").warning(message, listed(shortened, 5))
    samples, _, channels = next(iter(items.values())).shape
    check_path_cells(samples * sum(map(len, stamps.values())) * channels)
    sums = {group: np.zeros((samples, len(times), channels)) for group, times in stamps.items()}
    # One pass in the items' own order, since a large result draws its paths again each time.
    for ids, batch in batches(items, "Summing", quiet):
        for item_id, item in zip(ids, batch, strict=True):
            total, first = sums[groups[item_id]], firsts[item_id]
            for rows, block in item.blocks(first, first + total.shape[1]):
                part = block[:, max(0, first - rows.start) : first + total.shape[1] - rows.start]
                total[:, max(0, rows.start - first) :][:, : part.shape[1]] += part
    totals: dict[str | None, ItemPaths] = {}
    for group, its in members.items():
        totals[group] = held = _Total(stamps[group], sums[group], _summed_history(its, firsts))
        held.members = [(item, firsts[item_id]) for item_id, item in its.items()]
        limits = [item.limits for item in its.values() if item.limits is not None]
        held.limits = np.sum(limits, 0) if len(limits) == len(its) else None
    return totals


def _shared_rows(items: Mapping[str | None, ItemPaths]) -> tuple[pd.Index, dict[str | None, int]]:
    """The times that all have, and each item's row at the first of them."""
    spans = {item_id: span_of(item.timestamps) for item_id, item in items.items()}
    distinct = {spans[item_id]: item.timestamps for item_id, item in items.items()}
    shared = reduce(pd.Index.intersection, distinct.values())
    if not len(shared):
        apart = [pick(items, key=lambda item_id: ticks(items[item_id].timestamps)[0]) for pick in (min, max)]
        whose = [f"{quoted(one)} from {items[one].timestamps[0]} to {items[one].timestamps[-1]}" for one in apart]
        raise DataError(
            f"The items have no time in common to sum at: the forecasts run for {' and for '.join(whose)}; "
            "give every item its rows up to the same time, or leave out those that have stopped."
        )
    start = ticks(shared)[0]
    rows = {span: int(ticks(times).searchsorted(start)) for span, times in distinct.items()}
    return shared, {item_id: rows[span] for item_id, span in spans.items()}


def _summed_history(
    items: Mapping[str | None, ItemPaths], firsts: Mapping[str | None, int]
) -> tuple[pd.Index, np.ndarray]:
    """An item adds nothing before it began. Where one has a gap, or had already ended, the total is not known."""
    stamps, longest = max((item.history for key, item in items.items() if not firsts[key]), key=lambda one: len(one[1]))
    total = np.zeros(longest.shape)
    for item_id, item in items.items():
        stop = max(0, len(total) - firsts[item_id])
        values = item.history[1][::-1][:stop][::-1]
        total[stop - len(values) : stop] += values
        total[stop:] = np.nan
    return stamps, total
