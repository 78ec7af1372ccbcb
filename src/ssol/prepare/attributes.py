"""What a model knows of its items' static columns: the values of each item, and the numbers that trees are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ssol.panel.items import Item
from ssol.prepare.known import MAX_CATEGORIES

Values = dict[str, str | float]


def label(value: str | float) -> str:
    """A column of codes is read as numbers wherever a table happens to hold only digits."""
    return value if isinstance(value, str) else repr(value).removesuffix(".0")


@dataclass(frozen=True)
class Attributes:
    items: dict[str, Values] = field(default_factory=dict)
    columns: dict[str, float | tuple[str, ...]] = field(default_factory=dict)
    """Those that trees are shown: the median of a column of numbers, or else its most frequent categories."""

    def of(self, item_id: str | None, given: Mapping[str, str | float]) -> Values:
        """What a table has `given` for an item, and else what earlier tables gave."""
        return self.items.get(str(item_id), {}) | {name: value for name, value in given.items() if value == value}

    def with_items(self, items: Iterable[Item]) -> "Attributes":
        return replace(self, items={str(one.id): its for one in items if (its := self.of(one.id, one.static))})

    def shown_anew(self) -> "Attributes":
        """For trees that are yet to be grown, on these items."""
        columns: dict[str, float | tuple[str, ...]] = {}
        for name, column in pd.DataFrame(list(self.items.values())).items():
            if pd.api.types.is_numeric_dtype(column):
                columns[name] = float(column.median())
            else:
                columns[name] = tuple(sorted(column.dropna().map(label).value_counts().index[:MAX_CATEGORIES]))
        return replace(self, columns=columns)

    def numbers(self, item_id: str | None = None, given: Mapping[str, str | float] | None = None) -> np.ndarray:
        values, found = self.of(item_id, given or {}), list[float]()
        for name, kind in self.columns.items():
            if isinstance(kind, tuple):
                found += [name in values and label(values[name]) == category for category in kind]
            else:
                found.append(kind if isinstance(value := values.get(name, kind), str) else value)
        return np.clip(found, -1e38, 1e38).astype(np.float32)
