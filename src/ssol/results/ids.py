"""The id columns of a result's items: in its tables, and as the groups of its totals."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.messages import counted
from ssol.panel.items import ID_COLUMN, Panel, id_labels, joined_id
from ssol.results.selection import choose_names

LEVEL_COLUMN = "level"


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
