"""A table as its source holds it, before any cell is interpreted."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import listed, quoted
from ssol.panel.items import TEXT

TEXT_MARK = r"^'(\s*[=+\-@])"  # the apostrophe that keeps a spreadsheet from running a cell
TABLE_SHEET = "table"  # the first sheet of a workbook that ssol writes


@dataclass(frozen=True)
class Text:
    """A delimited file, kept so that it can be written again as it was."""

    utf8: bytes
    separator: str
    encoding: str  # one that writes no byte-order mark of its own
    mark: bytes  # the byte-order mark, if any
    named_tsv: bool

    @cached_property
    def content(self) -> str:
        return self.utf8.decode()


@dataclass(frozen=True, eq=False)
class RawTable:
    """`cells` has unique text names, and is indexed by each row's line or row number in the source."""

    cells: pd.DataFrame
    labels: Sequence[Any]  # the columns' names as the source has them
    from_frame: bool = False
    index_names: Sequence[Any] = ()  # the leading columns that were a DataFrame's index
    index: pd.Index | None = None  # a DataFrame's index, where it only numbers the rows
    text: Text | None = None
    packed: Collection[str] = ()  # columns of text that are categorical only to save memory

    @cached_property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def find(self, name: str) -> str | None:
        """The column that a user means by `name`, letter case and spacing aside."""
        if name in self._positions:
            return name
        found = [column for column in self.names if loose(column) == loose(name)]
        return found[0] if len(found) == 1 else None

    def resolve(self, wanted: Sequence[str], flag: str, required: bool = True) -> list[str]:
        """The columns that a flag names; none unless all are there. A name may hold commas of its own."""
        found, start = [], 0
        while start < len(wanted):
            ends = range(start + 1, min(len(wanted), start + 12) + 1)
            match = next(((end, name) for end in ends if (name := self.find(",".join(wanted[start:end])))), None)
            if match is None:
                if not required:
                    return []
                raise DataError(
                    f"There is no column {quoted(wanted[start])} for {flag}; the table has {listed(self.names, 30)}."
                )
            start = match[0]
            found.append(match[1])
        return list(dict.fromkeys(found))

    def is_unnamed(self, name: str) -> bool:
        label = self.labels[self._positions[name]]
        return label is None or not str(label).strip() or str(label).startswith("Unnamed: ")

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        """The cells of some rows, which ascend."""
        return self.cells.iloc[as_slice(rows)]

    def cite(self, cells: pd.Series, at: int) -> str:
        return f"{quoted(cells.iloc[at])} ({self.place(cells.index[at])})"

    def place(self, number: int) -> str:
        return f"{'line' if self.text else 'row'} {number:,}"


def as_slice(rows: np.ndarray) -> np.ndarray | slice:
    """Ascending positions as a slice if none is left out, which spares a copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows


def loose(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """'orderDate (UTC)' -> ('order', 'date', 'utc')."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def unique_names(labels: Iterable[Any]) -> list[str]:
    """Trimmed text; `column_3` for a third column with no name, and `load_2` for a second `load`."""
    texts = (" ".join(map(str, label)) if isinstance(label, tuple) else label for label in labels)
    texts = ("" if text is None else unicodedata.normalize("NFC", str(text)) for text in texts)
    plain = [re.sub(TEXT_MARK, r"\1", text).strip() or f"column_{at}" for at, text in enumerate(texts, 1)]
    taken, counts, names = set(plain), dict.fromkeys(plain, 0), []
    for name in plain:
        counts[name] += 1
        while counts[name] > 1 and f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
        taken.add(names[-1])
    return names


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed text, with empty cells missing. A whole number held as a float loses its '.0'."""
    if not isinstance(column.dtype, pd.StringDtype):
        if isinstance(column.dtype, pd.CategoricalDtype):
            texts = as_text(pd.Series(column.cat.categories)).array
            return pd.Series(texts.take(column.array.codes, allow_fill=True), column.index, name=column.name)
        is_float = column.dtype.kind == "f"
        if column.dtype == object:
            column = column.map(lambda cell: str(int(cell)) if isinstance(cell, float) and cell.is_integer() else cell)
        column = column.astype(TEXT).str.removesuffix(".0") if is_float else column
    text = column.astype(TEXT).str.strip()
    return text.where(text != "")


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's code and the distinct cells in the order of the rows, so that each is parsed once. -1 is empty."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column)
        return codes.astype(np.int32), pd.Series(distinct)
    codes = column.array.codes
    seen = pd.unique(codes)
    seen, renumbered = seen[seen >= 0], np.full(len(column.cat.categories) + 1, -1, codes.dtype)
    renumbered[seen] = np.arange(len(seen))
    return renumbered[codes], pd.Series(column.cat.categories[seen])


def distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """As `distinct_cells`, of the cells as trimmed text."""
    codes, distinct = distinct_cells(as_text(column) if column.dtype == object else column)
    merged, text = distinct_cells(as_text(distinct))
    return codes if len(text) == len(distinct) else spread(merged, codes, np.int32(-1)), text.astype(TEXT)


def unmarked(text: pd.Series) -> pd.Series:
    return text.str.replace(TEXT_MARK, r"\1", regex=True) if text.str.startswith("'").any() else text


def spread(values: Any, codes: np.ndarray, empty: Any) -> np.ndarray:
    """One value for each cell, from one for each distinct text."""
    return np.append(np.asarray(values, dtype=np.asarray(empty).dtype), empty)[codes]
