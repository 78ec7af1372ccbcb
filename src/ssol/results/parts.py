"""The forecast of a part of the items, and totals that are added up part by part."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.limits import check_path_cells
from ssol.messages import counted
from ssol.results.actuals import Series
from ssol.results.frames import Parts
from ssol.results.item_paths import HeldPaths, span_of
from ssol.results.result import Result
from ssol.results.totals import shared_times, sum_items, summed_rows

_BORROWS = "it is new, and forecasts from the items like it cannot be made in parts"


def own_part(result: Result, own: Container[str | None]) -> Result:
    """Only the `own` items. A new one is skipped: its paths would depend on which others are in its part."""
    items = {key: item for key, item in result._items.items() if key in own}
    skipped = {key: why for key, why in result.skipped.items() if key in own}
    skipped |= {str(key): _BORROWS for key, item in items.items() if item.source}
    stopped = {key: series for key, series in result._stopped.items() if key in own}
    return result._but(
        _items={key: items[key] for key in items if key not in skipped}, skipped=skipped, _stopped=stopped
    )


class _Sum(HeldPaths):
    """A total with no tie to its items."""

    limits: Any

    def __init__(self, timestamps: pd.Index, paths: np.ndarray, actuals: Series, limits: Any) -> None:
        super().__init__(timestamps, paths, actuals)
        self.limits = limits

    def plus(self, other: "_Sum") -> "_Sum":
        actuals = summed_rows(self.actuals[0].union(other.actuals[0]), [self.actuals, other.actuals], [])
        return _Sum(self.timestamps, self.whole() + other.whole(), actuals, self.limits + other.limits)

    def effects(self) -> Parts:
        raise SettingError("Totals that were made in parts cannot be explained; forecast fewer items in one piece.")


def part_totals(part: Result, whole: Result, levels: Sequence[Any], **asked: bool) -> tuple[Result, int]:
    """`part.summed`, with no tie to its items, and how many those are.

    The item that ends last in the `whole` joins in as zeros, so that a part is refused just when the table would be.
    """
    going = (key for key, item in whole._items.items() if key not in whole._stopped and not item.source)
    last, items = max(going, key=lambda key: span_of(whole._items[key].timestamps), default=None), part._items
    if last is not None and last not in items:
        like = whole._items[last]
        last_row = like.actuals[0][-1:], np.zeros((1, like.shape[2]))
        items = items | {last: _Sum(like.timestamps, np.zeros(like.shape), last_row, np.zeros((2, 1, like.shape[2])))}
    totals = part._but(_items=items).summed(*levels, **asked)
    bare = {key: _Sum(one.timestamps, one.whole(), one.actuals, one.limits) for key, one in totals._items.items()}
    return totals._but(_items=bare), len({*part._items, *part._stopped})


class RunningTotals:
    def __init__(self) -> None:
        self.sums: dict[Any, Any] = {}
        """By group and times, since a part with late items has fewer steps."""
        self.keys: dict[str | None, tuple[str, ...]] = {}
        self.items = 0

    def add(self, totals: Result, items: int) -> None:
        self.like, self.items = totals, self.items + items
        self.keys |= totals.id_columns.keys
        for group, total in totals._items.items():
            key = group, span_of(total.timestamps)
            self.sums[key] = self.sums[key].plus(total) if key in self.sums else total
        check_path_cells(len(self.sums) * total.whole().size)

    def result(self, skipped: dict[str, str]) -> Result:
        """Level by level, and in each by the ids."""
        like, groups = self.like, {key: key[:1] for key in self.sums}
        totals = sum_items(self.sums, {}, groups, shared_times(self.sums, partial=True), quiet=True)
        levels = [*dict.fromkeys(key[: like._has_levels] for key in self.keys.values())]
        order = sorted(self.keys, key=lambda one: (levels.index(self.keys[one][: like._has_levels]), self.keys[one]))
        return like._but(
            _items={group: totals[group] for group in order or totals},
            id_columns=replace(like.id_columns, keys=self.keys),
            totals=f"{like.totals.rpartition(' of ')[0]} of {counted(self.items, 'item')}",
            skipped=skipped,
        )
