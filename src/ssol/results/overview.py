"""A forecast as a reader meets it: every level of totals ahead of the items, and a few figures for each series."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ssol.errors import InputError
from ssol.messages import listed, overheard
from ssol.panel.items import ID_COLUMN
from ssol.results.item_paths import ItemPaths
from ssol.results.result import Result
from ssol.results.totals import IdColumns

ITEM, ALL = "Item", "Total of all"
_MOST_CROSSED = 3


class Label(NamedTuple):
    level: str
    keys: dict[str, str]
    """By id column. A total has those that it is grouped by."""

    @property
    def name(self) -> str:
        if self.level == ITEM:
            return " / ".join(filter(None, self.keys.values()))
        return f"Total of {', '.join(f'{name} {key}' for name, key in self.keys.items()) or 'all'}"


@dataclass(frozen=True, eq=False)
class Overview:
    whole: Result
    """The totals and then the items, with their places for ids: an item may have a total's name."""
    labels: list[Label]
    notes: list[str]

    @classmethod
    def of(cls, result: Result, totals: bool = True) -> "Overview":
        """Totals that `summed` refuses are left out, and a note says why."""
        parts, notes = [result], []
        if totals and (levels := _levels_above(result)):
            try:
                with overheard() as notes:
                    parts.insert(0, result.summed(*levels))
            except InputError as error:
                notes.append(f"There are no totals over items. {error}")
        if result.skipped:
            notes.append(f"These items have no forecast: {listed(result.skipped)}.")
        items = [item for part in parts for item in part._items.values()]
        whole = result._but(_items={str(at): item for at, item in enumerate(items)}, id_columns=IdColumns())
        return cls(whole, [label for part in parts for label in _labels(part)], notes)

    @property
    def items(self) -> list[ItemPaths]:
        return list(self.whole._items.values())

    def only(self, places: Iterable[int]) -> Result:
        return self.whole._but(_items={str(at): self.whole._items[str(at)] for at in places})

    def figures(self) -> pd.DataFrame:
        """A row for each item and channel, under plain headers. Totals are over the whole forecast."""
        total, items = self.whole.total(quantiles=(0.05, 0.95)), self.items
        # As in any total, one gap leaves the sum unknown.
        before = np.concatenate([_recent(item, item.shape[1]).sum(0) for item in items])
        change = total["mean"] / np.where(before > 0, before, np.nan) - 1
        columns = {
            "From": total["start"],
            "To": total["end"],
            "Forecast total": total["mean"],
            "Low (5%)": total["0.05"],
            "High (95%)": total["0.95"],
            "Previous total": before,
            "Change": change,
            "Forecast per step": total["mean"] / total["steps"],
            "Last actual": np.concatenate([_recent(item, 1)[0] for item in items]),
        }
        return pd.DataFrame(columns)


FIGURES_EXPLAINED = (
    "A forecast is the mean of the paths. Nine totals in ten should fall between Low and High. "
    "The previous total is of as many steps, up to the last actual."
)


def _recent(item: ItemPaths, rows: int) -> np.ndarray:
    values = item.actuals[1][-rows:]
    return np.concatenate((np.full((rows - len(values), item.shape[2]), np.nan), values))


def _levels_above(result: Result) -> list[Any]:
    """Each way to group the items by their id columns, but for those that repeat another or the items themselves."""
    if result._has_levels or len(result.item_ids) < 2:
        return []
    names, ids = result.id_columns.names, result.item_ids
    levels: dict[bytes, Any] = {np.arange(len(ids)).tobytes(): ()}
    for size in range(min(max(1, len(names)), _MOST_CROSSED + 1)):
        for by in combinations(names, size):
            groups = pd.Series(result.id_columns.groups(ids, by or None)[0].values())
            levels.setdefault(groups.factorize(use_na_sentinel=False)[0].tobytes(), by or None)
    return list(levels.values())[1:]


def _labels(result: Result) -> Iterable[Label]:
    names, keys = result.id_columns.names, result.id_columns.keys
    for item_id in result._items:
        if item_id is None:
            yield Label(ALL if result.totals else ITEM, {})
        elif not result.totals:
            yield Label(ITEM, dict(zip(names, keys[item_id], strict=True)) if names else {ID_COLUMN: item_id})
        else:
            skip = int(result._has_levels)
            own = {name: key for name, key in zip(names[skip:], keys[item_id][skip:], strict=True) if key}
            yield Label(f"Total by {' and '.join(own)}" if own else ALL, own)


def decimals(values: Any) -> int:
    """For three digits of the largest, two of a fraction, or up to six where they differ so little. None if whole."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    if not (values % 1).any():
        return 0
    size, spread = np.abs(values).max(), np.ptp(values)
    places = 1 + int(size >= 1) - math.floor(math.log10(size))
    return max(0, places, -math.floor(math.log10(spread)) if spread > 1e-5 * size else 0)
