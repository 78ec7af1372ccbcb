"""Columns of numbers that measure nothing: counters, order numbers, and the time said again."""

import numpy as np
import pandas as pd

from ssol.panel.grid import DAY, SECOND, YEAR, from_instants
from ssol.tables.cells.numbers import Numbers
from ssol.tables.cells.vocabulary import COUNTER, DOCUMENT, PERIOD, SPAN, TIME, part_named, suggests
from ssol.tables.raw import RawTable, words
from ssol.tables.time.parsing import Stamps, read_counted
from ssol.tables.time.placing import is_uneven

ROW_COUNTER, SERIAL = "a row counter", "a number that names and does not measure"
_ATTRIBUTES = {"dayofyear": "day_of_year", "weekday": "day_of_week"}
_NUMBER_WORDS = ("id", "no", "nr", "num", "number", "nummer", "numero", "numéro", "número", "n", "ref", "code")


class Bookkeeping:
    """Judges the columns of one table, from a sample of its rows where that is enough."""

    def __init__(self, table: RawTable, stamps: Stamps | None) -> None:
        self.table, self.stamps = table, stamps
        wall = stamps.wall[:100_000] if stamps else np.zeros(0)
        self.repeats = not (wall[1:] > wall[:-1]).all() and len(pd.unique(wall)) < 0.9 * len(wall)

    def why_no_channel(self, name: str, numbers: Numbers) -> str | None:
        if numbers.is_truth:
            return "true or false"
        values, stamps = numbers.values, self.stamps
        if (
            stamps is not None
            and not stamps.is_number
            and len(values) > 2
            and _restates_time(name, values, stamps.wall)
        ):
            return "another time"
        if self._counts_rows(name, values):
            return ROW_COUNTER
        return (
            SERIAL if stamps is not None and self._names_things(name, values[:100_000], stamps.wall[:100_000]) else None
        )

    def _counts_rows(self, name: str, values: np.ndarray) -> bool:
        table, stamps = self.table, self.stamps
        parts = words(name)
        named = table.is_unnamed(name) or not parts or parts[-1] in COUNTER or parts[0] in ("row", "nth")
        leading = name == table.names[0] and values[0] in (0, 1)
        leading = leading and not (table.from_frame and table.cells[name].dtype.kind == "f")
        if not (named or leading) or len(values) < 3 or (values % 1 != 0).any():
            return False
        distinct = np.unique(values)
        if len(distinct) < len(values):
            return bool(named and (np.diff(values) == 1).mean() > 0.8 and len(distinct) > 10)
        in_order = (np.abs(np.diff(values)) == 1).mean() > 0.7
        in_time = stamps is not None and (np.diff(values[np.argsort(stamps.wall, kind="stable")]) == 1).mean() > 0.7
        return bool((np.diff(distinct) == 1).mean() > 0.7 and (in_order or in_time or len(values) > 20))

    def _names_things(self, name: str, values: np.ndarray, wall: np.ndarray) -> bool:
        """An order number rises with time, but so does a meter: it takes a name, or several numbers at one time."""
        parts = words(name)
        is_id = bool(parts) and (parts[-1] in ("id", "uid") or parts[0] in ("zip", "postal", "postcode", "plz"))
        document = [word for word in parts if word.startswith(tuple(DOCUMENT))]
        numbered = bool(document) and any(
            word in _NUMBER_WORDS or word.endswith(("nummer", "nr", "id")) for word in parts
        )
        bare = len(parts) == 1 and parts[0] in DOCUMENT
        if not (is_id or numbered or bare or self.repeats):
            return False
        values, wall = values[np.isfinite(values)], wall[np.isfinite(values)]
        if len(values) < 3 or (values % 1 != 0).any():
            return False
        order = np.lexsort((values, wall))
        steps, same_time = np.diff(values[order]), np.diff(wall[order]) == 0
        onward = (steps[~same_time] > 0).mean() > 0.95 if (~same_time).sum() > 1 else False
        if is_id or numbered or bare:
            is_log = self.repeats or is_uneven(np.diff(np.unique(wall)))
            return bool(onward or (is_log and (is_id or (numbered and values.min() >= 1000))))
        crowds = np.unique(wall, return_counts=True)[1]
        return bool(
            onward and len(crowds) > 10 and crowds.std() > 0.2 * crowds.mean() and (steps[same_time] > 0).mean() > 0.3
        )


def _restates_time(name: str, values: np.ndarray, wall: np.ndarray) -> bool:
    every = max(1, len(values) // 997) | 1
    rows = np.flatnonzero(np.isfinite(values[::every])) * every
    if len(rows) < 3:
        return False
    values, wall, part = values[rows], wall[rows], part_named(name)
    low, high = values.min(), values.max()
    if 1500 < low < high < 2200 and (values % 1).any():  # 1958.2027
        lead = (values - 1970) * YEAR - wall
        gaps = np.diff(np.unique(wall))
        if (
            len(gaps)
            and np.abs(lead).max() < min(YEAR, max(2 * DAY, gaps.min() + DAY))
            and np.ptp(lead) < np.ptp(wall) / 4
        ):
            return True
    if part is not None:
        index = from_instants(wall, None)
        own = index.isocalendar()["week"] if part == "week" else getattr(index, _ATTRIBUTES.get(part, part))
        shift = (values - np.asarray(own, np.float64)) % (7 if part == "weekday" else 10_000)
        if (shift == shift[0]).mean() > 0.9 and shift[0] in (0, 1, 2):
            return True
    if low == high:
        return False
    if (part or suggests(name, SPAN | TIME)) and _keeps_pace(name, values, wall):
        return True
    if low < 1e4:
        return False
    other = read_counted(name, values, serials=True)
    # A name for time is enough. Under any other name, the numbers must keep pace with the time column.
    if other is None or suggests(name, TIME | PERIOD - {"t"}):
        return other is not None and bool(np.abs(other.wall - wall.astype(float)).max() < 366 * DAY)
    lead = other.wall.astype(float) - wall
    return bool(np.abs(lead).max() <= DAY and np.ptp(lead) <= min(3600 * SECOND, np.ptp(wall) / 100))


def _keeps_pace(name: str, values: np.ndarray, wall: np.ndarray) -> bool:
    """Whether a column that is named for nothing but a span of time counts the time in some unit."""
    if not all(
        word in SPAN | TIME | PERIOD | {"s", "ms", "h", "in", "start"} or part_named(word) for word in words(name)
    ):
        return False
    units = (1000, SECOND, 60 * SECOND, 3600 * SECOND, DAY, 7 * DAY)
    return any(np.ptp(values - wall / unit) < np.ptp(wall) / unit / 1000 for unit in units)
