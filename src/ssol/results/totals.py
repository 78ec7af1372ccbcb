"""The id columns of a result's items, and their totals: added path by path, so that all levels of totals agree."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.limits import check_path_cells
from ssol.messages import counted, listed
from ssol.panel.grid import DAY, Grid
from ssol.panel.items import ID_COLUMN, Panel, id_labels, joined_id
from ssol.results.actuals import Series, laid_on
from ssol.results.frames import Parts
from ssol.results.item_paths import HeldPaths, ItemPaths, batches, span_of, ticks
from ssol.results.selection import choose_names

LEVEL_COLUMN = "level"
TOO_NARROW = (
    "This model draws each item independently, so the bands of its totals over items are too narrow "
    "wherever items rise and fall together."
)


def describe_totals(items: int, *levels: "IdColumns") -> str:
    what = (f"totals by {' and '.join(groups.names)}" if groups.names else "total" for groups in levels)
    return f"{', '.join(what)} of {counted(items, 'item')}"


@dataclass(frozen=True)
class IdColumns:
    names: tuple[str, ...] = ()
    keys: Mapping[str | None, tuple[str, ...]] = field(default_factory=dict)
    """Each item's value in each column."""
    grouped: bool = False
    """Whether the items are totals, whose tables name even a single column."""

    @classmethod
    def of(cls, panel: Panel) -> "IdColumns":
        return cls(panel.id_columns, {item.id: item.keys for item in panel.items})

    def labelled(self, ids: Sequence[str | None], rows: Any, columns: Mapping[str, Any]) -> pd.DataFrame:
        """A table of `columns` with the ids before them. Each item has `rows` rows: one count, or one for each."""
        if ids[0] is None:
            return pd.DataFrame(columns)
        keys = {item_id: self.keys[item_id] if self.names else () for item_id in ids}
        owners, labels = np.arange(len(ids)).repeat(rows), id_labels(self.names, keys, columns, self.grouped)
        return pd.DataFrame({**{name: cells.take(owners) for name, cells in labels.items()}, **columns})

    def groups(self, ids: Iterable[str | None], by: Any) -> tuple[dict[str | None, str | None], "IdColumns"]:
        """Each item's group, and the id columns of the groups. `by` is None or `"all"` for one group of all."""
        ids = list(ids)
        if ids == [None]:
            raise SettingError("The table has no items to sum; name their column with --id, or ask with --across sum.")
        if by is None or (by == "all" and "all" not in self.names):
            return dict.fromkeys(ids), IdColumns()
        names = tuple(choose_names(by, self.names, "id column"))
        places = [self.names.index(name) for name in names]
        keys = [tuple(self.keys[item_id][place] for place in places) for item_id in ids]
        joined = {key: joined_id(key) for key in keys}
        groups: dict[str | None, str | None] = dict(zip(ids, map(joined.__getitem__, keys), strict=True))
        return groups, IdColumns(names, {name: key for key, name in joined.items()}, names != (ID_COLUMN,))

    def levels(
        self, ids: Collection[str | None], each: Iterable[Any]
    ) -> tuple[dict[str | None, Any], "IdColumns", str]:
        """For `each` way to group: every item's groups, their id columns, and what they are in words.

        With several, a group's id begins with its level, which is also a column.
        """
        levels = {columns.names: (groups, columns) for groups, columns in (self.groups(ids, by) for by in each)}
        words = describe_totals(len(ids), *(columns for _, columns in levels.values()))
        if len(levels) == 1:
            [(groups, columns)] = levels.values()
            return {item_id: (group,) for item_id, group in groups.items()}, columns, words
        names, keys = tuple(dict.fromkeys(name for level in levels for name in level)), {}
        renamed: dict[tuple[Any, ...], str | None] = {}
        for level, (_, columns) in levels.items():
            title = ",".join(level) or "all"
            for group, key in (columns.keys or {None: ()}).items():
                renamed[level, group] = name = joined_id((title, *key))
                keys[name] = (title, *(key[level.index(one)] if one in level else "" for one in names))
        groups_of = {one: [renamed[level, groups[one]] for level, (groups, _) in levels.items()] for one in ids}
        return groups_of, IdColumns((LEVEL_COLUMN, *names), keys, True), words


class _Total(HeldPaths):
    members: list[tuple[ItemPaths, slice]]
    """Each with its rows at the total's times."""
    like: ItemPaths
    """Any item, for the names of the parts."""
    stopped: list[Series]
    longest: ItemPaths
    """Of the items that end last, the one with the longest history."""

    @cached_property
    def actuals(self) -> Series:
        going = [item.actuals for item, _ in self.members]
        every = reduce(pd.Index.union, {span_of(its): its for its, _ in (*going, *self.stopped)}.values())
        return summed_rows(every.union(self.longest.history[0]), going, self.stopped)

    def effects(self) -> Parts:
        total: Parts = {name: np.zeros(self.shape[1:]) for name in self.like.effects()} if not self.members else {}
        for item, rows in self.members:
            total |= {name: total.get(name, 0) + part[rows] for name, part in item.effects().items()}
        return total


def _summed_again(members: list[tuple[Any, slice]], shape: tuple[int, ...], samples: int, turn: int) -> np.ndarray:
    return sum((item.again(samples, turn)[:, rows] for item, rows in members), np.zeros((samples, *shape)))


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
    stopped: Mapping[str | None, Series],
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
    longest = max((item for key, item in items.items() if not rows[key].start), key=lambda item: len(item.history[0]))
    for group, ids in members.items():
        going = [(items[one], rows[one]) for one in ids if one in items]
        over = [stopped[one] for one in ids if one in stopped]
        history = summed_rows(longest.history[0], [item.history for item, _ in going], over)
        totals[group] = total = _Total(stamps, sums[group], history)
        total.members, total.like, total.stopped, total.longest = going, like, over, longest
        if all(item.again for item, _ in going):
            total.again = partial(_summed_again, going, shape[1:])
        if like.limits is not None:
            each: Any = (item.limits_at(its) for item, its in going)
            total.limits = sum(each, np.zeros((2, *shape[1:])))
    return totals


def _merged(every: list[Series]) -> list[Series]:
    """Those with the same times as one, which spares laying each on the total's."""
    alike: dict[Any, Series] = {}
    for stamps, values in every:
        span = len(stamps) and span_of(stamps)
        alike[span] = stamps, alike[span][1] + values if span in alike else values
    return list(alike.values())


def summed_rows(stamps: pd.Index, going: list[Series], stopped: list[Series]) -> Series:
    """An item adds nothing before it began or once it has stopped. Where one has a gap, the total is not known."""
    times, going, stopped = ticks(stamps), _merged(going), _merged(stopped)
    total = sum(laid_on(times, one, after) for ones, after in ((going, np.nan), (stopped, 0.0)) for one in ones)
    begins = [ticks(its)[0] for its, _ in going + stopped if len(its)]
    first = int(times.searchsorted(begins).min(initial=len(stamps) - 1))
    return stamps[first:], np.asarray(total)[first:]
