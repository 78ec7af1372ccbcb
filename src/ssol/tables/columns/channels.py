"""Deciding which columns are channels, and reading their values.

Columns of numbers that measure nothing are not: counters, order numbers, and the time said again.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, quoted
from ssol.panel.grid import DAY, SECOND, YEAR, from_instants
from ssol.tables.cells.dates import looks_like_clock, looks_like_date
from ssol.tables.cells.numbers import MISSING_WORDS, Numbers, read_numbers, sentinel_values, settle_decimals
from ssol.tables.cells.vocabulary import COUNTER, DOCUMENT, PERIOD, SPAN, TIME, part_named, suggests
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_text, unmarked, words
from ssol.tables.time.parsing import Stamps, read_counted
from ssol.tables.time.placing import is_uneven

_BLOCK_CELLS = 2_000_000
_SENTINEL = re.compile(r"-?9{2,}(\.9+)?|-9\.9+|-1|-[12]00+|-(6999|7999|8888|32768|32767)|32767|65535|-?[\d.]+e\+[23]\d")
ROW_COUNTER, SERIAL = "a row counter", "a number that names and does not measure"
_ATTRIBUTES = {"dayofyear": "day_of_year", "weekday": "day_of_week"}
_NUMBER_WORDS = ("id", "no", "nr", "num", "number", "nummer", "numero", "numéro", "número", "n", "ref", "code")


@dataclass(frozen=True, eq=False)
class Columns:
    """The channels and known columns of the rows that were kept."""

    channels: list[str]
    values: np.ndarray  # [row, channel]
    known: pd.DataFrame
    decimals: dict[str, str]
    set_aside: list[str]  # columns of numbers that are no channels


@dataclass(frozen=True)
class Roles:
    """What the user, or a model, has said of the columns."""

    free: list[str]  # neither time, id nor known
    targets: list[str]
    known: list[str]
    expected: list[str] | None


def read_columns(
    table: RawTable, cells: pd.DataFrame, roles: Roles, stamps: Stamps | None, options: ReadOptions, notes: Notes
) -> Columns:
    insisted = {*roles.targets, *(roles.expected or ())}
    wanted = roles.free if roles.expected is None else roles.expected
    categorical = [name for name in roles.known if is_categorical(table, cells[name])]
    to_read = wanted + roles.known
    parsed = {name: read_numbers(cells[name], options.missing, name not in roles.known) for name in to_read}
    numeric = {name: numbers for name, numbers in parsed.items() if _is_numeric(cells[name], numbers)}
    decimals = _settle(table, numeric, lambda name, row: table.cite(cells[name], row), options, notes)

    left_out, bookkeeping = defaultdict(list), Bookkeeping(table, stamps)
    for name in wanted:
        if name not in numeric:
            left_out[_why_not_numeric(table, cells[name], parsed[name], name in insisted, notes)].append(name)
        elif np.isnan(numeric[name].values).all() and roles.expected is None:
            left_out["empty"].append(name)
        elif name not in insisted and (reason := bookkeeping.why_no_channel(name, numeric[name])):
            left_out[reason].append(name)
    excluded = {name for names in left_out.values() for name in names}
    if excluded == set(wanted) and left_out[ROW_COUNTER]:  # with nothing else to forecast, it is the data
        excluded.remove(left_out[ROW_COUNTER].pop())
    channels = [name for name in wanted if name not in excluded]
    if roles.expected is not None:
        left_out["not among the model's columns"] = [name for name in roles.free if name not in insisted]
    for reason, names in left_out.items():
        names = [name for name in names if not table.is_unnamed(name) or cells[name].notna().any()]
        if names:
            notes.say(f"Left out as {reason}: {listed(names)}.")
    if void := [name for name in roles.targets if name in left_out["empty"]]:
        raise DataError(f"There is no value in {listed(void)}; choose other --columns.")
    if not channels and roles.expected is None:
        raise DataError(
            f"There are no numbers to model in the columns {listed(table.names)}; "
            "give a table with a numeric column, or check --separator and --header."
        )

    values = np.stack([numeric[name].values for name in channels]).T if channels else np.empty((len(cells), 0))
    plain = {name: numbers.values for name, numbers in numeric.items() if name not in categorical}
    known = {name: plain[name] if name in plain else read_categories(cells[name], options) for name in roles.known}
    set_aside = [name for name in numeric if name in excluded and name not in left_out["empty"]]
    return Columns(channels, values, pd.DataFrame(known), decimals, set_aside)


def read_cells(
    table: RawTable, cells: pd.DataFrame, names: list[str], options: ReadOptions, notes: Notes
) -> tuple[np.ndarray, dict[str, str]]:
    """[row, name] for columns that all hold one quantity, and their decimal marks. Many are read as one."""
    width, blocks, numeric = max(1, _BLOCK_CELLS // len(cells)), {}, {}
    values = np.empty((len(cells), len(names)))
    for start in range(0, len(names), width):
        own = names[start : start + width]
        columns = [as_text(cells[name]) if name in table.packed else cells[name] for name in own]
        numbers = read_numbers(pd.concat(columns, ignore_index=True), options.missing, annotated=True)
        by_column = values[:, start : start + width].T
        for name, value in vars(numbers).items():
            if isinstance(value, np.ndarray):
                setattr(numbers, name, value.reshape(by_column.shape))
        by_column[:], numbers.values = numbers.values, by_column  # so that no value is held twice
        blocks[f"{own[0]} to {own[-1]}"], numeric[f"{own[0]} to {own[-1]}"] = start, numbers

    def cite(block: str, at: int) -> str:
        return table.cite(cells[names[blocks[block] + at // len(cells)]], at % len(cells))

    marks = _settle(table, numeric, cite, options, notes)
    for block, start in blocks.items():
        values[:, start : start + width] = numeric[block].values.T
    return values, {name: mark for block, mark in marks.items() for name in names[blocks[block] :][:width]}


def _is_numeric(column: pd.Series, numbers: Numbers) -> bool:
    """Mostly numbers; or else varied numbers beside a word or two that stand for gaps."""
    if numbers.share >= 0.8 or numbers.share == 0:
        return numbers.share > 0
    others = as_text(column[numbers.unreadable]).nunique()
    return others <= 3 and len(np.unique(numbers.values[np.isfinite(numbers.values)])) > 4 * others


def is_categorical(table: RawTable, column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and column.name not in table.packed


def read_categories(column: pd.Series, options: ReadOptions) -> pd.api.extensions.ExtensionArray:
    """'None' and 'NA' may well be categories, so among words only the user's own stand for a gap."""
    text = unmarked(as_text(column))
    return text.mask(text.isin([*options.missing, *(word for word in MISSING_WORDS if not word.isalpha())])).array


def _settle(
    table: RawTable, numeric: dict[str, Numbers], cite: Callable[[str, int], str], options: ReadOptions, notes: Notes
) -> dict[str, str]:
    """Settle the decimal marks, which are returned, clear the gaps, and tell of cells that were no plain numbers."""
    decimals = settle_decimals(numeric, options.decimal, table.text.separator if table.text else None)
    if "," in decimals.values():
        notes.say("Numbers were read with a decimal comma.")
    sentinels, cleared = sentinel_values(options.missing), 0
    found: dict[str, list[tuple[str, int, int]]] = defaultdict(list)
    for name, numbers in numeric.items():
        bad = np.isinf(numbers.values)
        if numbers.unreadable is not None:
            bad |= numbers.unreadable
        for kind, marked in (("bad", bad), ("limited", numbers.limited), ("flagged", numbers.flagged)):
            if marked is not None and marked.any():
                found[kind].append((name, int(marked.sum()), int(marked.argmax())))
        if sentinels:
            marked = np.isin(numbers.values, sentinels)
            marked = marked if numbers.limited is None else marked & ~numbers.limited
            cleared, bad = cleared + int(marked.sum()), bad | marked
        if bad.any():
            numbers.values = np.where(bad, np.nan, numbers.values)
    if sentinels:
        notes.say(f"Cleared {counted(cleared, 'cell')} that held {listed(options.missing)}.")
    for kind, columns in found.items():
        (name, _, row), cells = columns[0], counted(sum(count for _, count, _ in columns), "cell")
        where = f"in {listed(name for name, _, _ in columns)}; the first is {cite(name, row)}"
        if kind == "bad":
            notes.warn(f"Took {cells} with no finite number as gaps, {where}; --missing names such words.")
        elif kind == "limited":
            notes.warn(
                f"Found {cells} with only a limit, {where}. One below its limit counts as half of it, and one above as "
                "the limit; --missing='<' or --missing='>' makes them gaps."
            )
        else:
            notes.say(f"Took the flags off {cells}, {where}.")
    return decimals


def _why_not_numeric(table: RawTable, column: pd.Series, numbers: Numbers, insisted: bool, notes: Notes) -> str:
    cells = column.iloc[[int(np.argmax(np.asarray(numbers.unreadable)))]]
    example = table.cite(cells, 0)
    if insisted:
        raise DataError(f"The column {quoted(column.name)} holds text such as {example}; it needs numbers.")
    if numbers.share > 0.2:
        notes.warn(
            f"The column {quoted(column.name)} mixes numbers with text such as {example}; "
            "if that stands for a gap, name it with --missing."
        )
    first = str(cells.iloc[0]).strip()
    return "another time" if looks_like_date(first) or looks_like_clock(first) else "text"


def find_sentinels(values: np.ndarray, channels: Sequence[str]) -> dict[str, dict[str, int]]:
    """Each extreme such as -9999 that stands apart from the rest of a channel, and its count in those."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for extremes in (np.fmin.reduce(values), np.fmax.reduce(values)):
        for at, extreme in enumerate(extremes.tolist()):
            if -1 < extreme < 99 or not _SENTINEL.fullmatch(text := f"{extreme:.7g}"):
                continue
            text = repr(extreme) if abs(extreme) > 1e15 else text
            column = values[:, at]
            count, rest = int((column == extreme).sum()), (column != extreme) & ~np.isnan(column)
            low, high = column.min(where=rest, initial=np.inf), column.max(where=rest, initial=-np.inf)
            few, distance = np.count_nonzero(rest) < 5, max(low - extreme, extreme - high)
            if few or low == high or abs(extreme) > 1e15 < max(-low, high):
                apart = extreme <= -999 and few
            else:
                # A measurement hardly comes to -9.99 twice, and to nothing near it.
                room = 0.05 if extreme < 0 and extreme % 1 and count > 1 else 0.5
                apart = (distance > room * (high - low) and (extreme != -1 or low > 1)) or (extreme < -1 and low >= 0)
            if apart:
                found[text][channels[at]] = count
    return found


def clear_sentinels(
    columns: Columns, options: ReadOptions, fitted: bool, keep: bool, notes: Notes
) -> tuple[Columns, tuple[str, ...]]:
    """With gaps for the codes that no one measures, and those codes. One odd value may be true, and stays.

    A 99 or 999 that comes again may be a price, so it is asked about; unless a model was `fitted` without that doubt.
    """
    found = {} if "none" in options.missing else find_sentinels(columns.values, columns.channels)
    flag, cleared = f"--missing={','.join([*options.missing, *found])}", list[str]()
    for text, counts in found.items():
        code, count = float(text), sum(counts.values())
        marked = np.isin(columns.values, sentinel_values([text]))
        said = f"{text} lies far from the rest, in {counted(count, 'cell')} of {listed(counts, 4)}"
        is_code = not -999 < code < 9999 or (code < 0 and count > 1 and (code != -1 or count == marked.sum()))
        if is_code and not keep:
            columns, cleared = replace(columns, values=np.where(marked, np.nan, columns.values)), [*cleared, text]
            notes.warn(f"{said}, and was taken as a gap, as with {flag}; --missing none keeps it.")
        elif count > 1 and not fitted:
            raise DataError(f"{said}; give {flag} if it stands for a gap, or else --missing none.")
        else:
            notes.warn(f"{said}; if it stands for a gap, give {flag}.")
    return columns, tuple(cleared)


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
        if stamps and not stamps.is_number and len(values) > 2 and _restates_time(name, values, stamps.wall):
            return "another time"
        if self._counts_rows(name, values):
            return ROW_COUNTER
        return SERIAL if stamps and self._names_things(name, values[:100_000], stamps.wall[:100_000]) else None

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
        says_number = any(word in _NUMBER_WORDS or word.endswith(("nummer", "nr", "id")) for word in parts)
        numbered = says_number and any(word.startswith(tuple(DOCUMENT)) for word in parts)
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
        is_ragged = len(crowds) > 10 and crowds.std() > 0.2 * crowds.mean()
        return bool(onward and is_ragged and (steps[same_time] > 0).mean() > 0.3)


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
        is_near = len(gaps) and np.abs(lead).max() < min(YEAR, max(2 * DAY, gaps.min() + DAY))
        if is_near and np.ptp(lead) < np.ptp(wall) / 4:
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
    of_time = SPAN | TIME | PERIOD | {"s", "ms", "h", "in", "start"}
    if not all(word in of_time or part_named(word) for word in words(name)):
        return False
    units = (1000, SECOND, 60 * SECOND, 3600 * SECOND, DAY, 7 * DAY)
    return any(np.ptp(values - wall / unit) < np.ptp(wall) / unit / 1000 for unit in units)
