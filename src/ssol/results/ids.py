"""The id columns of a result's items: in its tables, and as the groups of its totals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import SettingError
from ssol.panel.items import ID_COLUMN, Panel, id_labels, joined_id
from ssol.results.selection import choose_names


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
