"""Deciding which columns are channels, and reading their values."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, quoted
from ssol.panel.grid import DAY, SECOND, from_instants
from ssol.tables.cells.dates import looks_like_clock, looks_like_date
from ssol.tables.cells.numbers import MISSING_WORDS, Numbers, read_numbers, sentinel_values, settle_decimals
from ssol.tables.cells.vocabulary import COUNTER, PERIOD, TIME, part_named, suggests
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_text, words
from ssol.tables.time.parsing import Stamps, read_counted

_SENTINEL = re.compile(r"-?9{2,}(\.9+)?|-1|-[12]00+|-(6999|7999|8888|32768|32767)|32767|65535|-?[\d.]+e\+[23]\d")


@dataclass(frozen=True, eq=False)
class Columns:
    """The channels and known columns of the rows that were kept."""

    channels: list[str]
    values: np.ndarray  # [row, channel]
    known: pd.DataFrame
    empty: list[str]
    decimals: dict[str, str]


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
    categorical = [name for name in roles.known if isinstance(cells[name].dtype, pd.CategoricalDtype)]
    parsed = {name: read_numbers(cells[name], options.missing) for name in wanted + roles.known}
    numeric = {name: numbers for name, numbers in parsed.items() if _is_numeric(cells[name], numbers)}
    decimals = settle_decimals(numeric, options.decimal, table.text.separator if table.text else None)
    if "," in decimals.values():
        notes.say("Numbers were read with a decimal comma.")
    _clear_gaps(table, cells, numeric, options.missing, notes)

    left_out = defaultdict(list)
    for name in wanted:
        if name not in numeric:
            left_out[_why_not_numeric(table, cells[name], parsed[name], name in insisted, notes)].append(name)
        elif np.isnan(numeric[name].values).all() and roles.expected is None:
            left_out["empty"].append(name)
        elif name not in insisted and (reason := _why_no_channel(table, name, numeric[name], stamps)):
            left_out[reason].append(name)
    excluded = {name for names in left_out.values() for name in names}
    if excluded == set(wanted) and left_out["a row counter"]:  # with nothing else to forecast, it is the data
        excluded.remove(left_out["a row counter"].pop())
    channels = [name for name in wanted if name not in excluded]
    empty = [name for name in left_out["empty"] if not table.is_unnamed(name)]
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
    point_out_sentinels(values, channels, options.missing, notes)
    known = {
        name: numeric[name].values if name in numeric and name not in categorical else _categories(cells[name], options)
        for name in roles.known
    }
    return Columns(channels, values, pd.DataFrame(known), empty, decimals)


def _is_numeric(column: pd.Series, numbers: Numbers) -> bool:
    """Mostly numbers; or else varied numbers beside a word or two that stand for gaps."""
    if numbers.share >= 0.8 or numbers.share == 0:
        return numbers.share > 0
    others = as_text(column[numbers.unreadable]).nunique()
    return others <= 3 and len(np.unique(numbers.values[np.isfinite(numbers.values)])) > 4 * others


def _categories(column: pd.Series, options: ReadOptions) -> pd.api.extensions.ExtensionArray:
    """'None' and 'NA' may well be categories, so among words only the user's own stand for a gap."""
    text = as_text(column)
    return text.mask(text.isin([*options.missing, *(word for word in MISSING_WORDS if not word.isalpha())])).array


def _clear_gaps(
    table: RawTable, cells: pd.DataFrame, numeric: dict[str, Numbers], missing: tuple[str, ...], notes: Notes
) -> None:
    sentinels, cleared, dirty = sentinel_values(missing), 0, []
    for name, numbers in numeric.items():
        bad = np.isinf(numbers.values)
        if numbers.unreadable is not None:
            bad |= numbers.unreadable
        if bad.any():
            dirty.append((name, int(bad.sum()), int(bad.argmax())))
        if sentinels:
            marked = np.isin(numbers.values, sentinels)
            cleared, bad = cleared + int(marked.sum()), bad | marked
        if bad.any():
            numbers.values = np.where(bad, np.nan, numbers.values)
    if sentinels:
        notes.say(f"Cleared {counted(cleared, 'cell')} that held {listed(missing)}.")
    if dirty:
        name, _, row = dirty[0]
        notes.warn(
            f"Took {counted(sum(count for _, count, _ in dirty), 'cell')} with no finite number as gaps, in "
            f"{listed(name for name, _, _ in dirty)}; the first is {quoted(cells[name].iloc[row])} "
            f"({table.place(cells.index[row])})."
        )


def _why_not_numeric(table: RawTable, column: pd.Series, numbers: Numbers, insisted: bool, notes: Notes) -> str:
    cells = column[numbers.unreadable]
    example = f"{quoted(cells.iloc[0])} ({table.place(cells.index[0])})"
    if insisted:
        raise DataError(f"The column {quoted(column.name)} holds text such as {example}; it needs numbers.")
    if numbers.share > 0.2:
        notes.warn(
            f"The column {quoted(column.name)} mixes numbers with text such as {example}; "
            "if that stands for a gap, name it with --missing."
        )
    first = str(cells.iloc[0]).strip()
    return "another time" if looks_like_date(first) or looks_like_clock(first) else "text"


def _why_no_channel(table: RawTable, name: str, numbers: Numbers, stamps: Stamps | None) -> str | None:
    if numbers.is_truth:
        return "true or false"
    values = numbers.values
    if stamps is not None and not stamps.is_number and len(values) > 2 and _restates_time(name, values, stamps.wall):
        return "another time"
    named = table.is_unnamed(name) or not words(name) or words(name)[-1] in COUNTER or words(name)[0] == "row"
    leading = name == table.names[0] and values[0] in (0, 1) and not (table.from_frame and _is_float(table, name))
    if not (named or leading) or len(values) < 3 or (values % 1 != 0).any():
        return None
    distinct = np.unique(values)
    if len(distinct) == len(values):
        by_one = (np.diff(distinct) == 1).mean()
        in_order = (np.abs(np.diff(values)) == 1).mean() > 0.7
        in_time = stamps is not None and (np.diff(values[np.argsort(stamps.wall, kind="stable")]) == 1).mean() > 0.7
        return "a row counter" if by_one > 0.7 and (in_order or in_time or len(values) > 20) else None
    restarts = named and (np.diff(values) == 1).mean() > 0.8 and len(distinct) > 10
    return "a row counter" if restarts else None


def _is_float(table: RawTable, name: str) -> bool:
    return bool(table.cells[name].dtype.kind == "f")


def _restates_time(name: str, values: np.ndarray, wall: np.ndarray) -> bool:
    part = part_named(name)
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[:: max(1, len(rows) // 997)]
    values, wall = values[rows], wall[rows]
    if part is not None:
        index = from_instants(wall, None)
        own = index.isocalendar()["week"] if part == "week" else getattr(index, _ATTRIBUTES.get(part, part))
        shift = (values - np.asarray(own, np.float64)) % (7 if part == "weekday" else 10_000)
        return bool((shift == shift[0]).mean() > 0.9 and shift[0] in (0, 1, 2))
    if values.min() < 1e4 or np.ptp(values) == 0:
        return False
    other = read_counted(name, values, serials=True)
    # A name for time is enough. Under any other name, the numbers must keep pace with the time column.
    if other is None or suggests(name, TIME | PERIOD - {"t"}):
        return other is not None and bool(np.abs(other.wall - wall.astype(float)).max() < 366 * DAY)
    lead = other.wall.astype(float) - wall
    return bool(np.abs(lead).max() <= DAY and np.ptp(lead) <= min(3600 * SECOND, np.ptp(wall) / 100))


_ATTRIBUTES = {"dayofyear": "day_of_year", "weekday": "day_of_week"}


def point_out_sentinels(values: np.ndarray, channels: list[str], missing: tuple[str, ...], notes: Notes) -> None:
    """Warn of an extreme such as -9999 that stands apart from the rest of its channel."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for extremes in (np.fmin.reduce(values), np.fmax.reduce(values)):
        for at, extreme in enumerate(extremes.tolist()):
            if -1 < extreme < 99 or not _SENTINEL.fullmatch(text := f"{extreme:.7g}"):
                continue
            text = repr(extreme) if abs(extreme) > 1e15 else text
            column = values[:, at]
            rest = column[(column != extreme) & ~np.isnan(column)]
            count = int((column == extreme).sum())
            if len(rest) < 5 or np.ptp(rest) == 0 or abs(extreme) > 1e15 < np.abs(rest).max():
                apart = extreme <= -999 and len(rest) < 5
            else:
                apart = np.abs(rest - extreme).min() > 0.5 * np.ptp(rest) and (extreme != -1 or rest.min() > 1)
                apart = apart or (extreme < -1 and rest.min() >= 0)
            if apart:
                found[text][channels[at]] = count
    for text, counts in found.items():
        notes.warn(
            f"{text} lies far from the rest, in {counted(sum(counts.values()), 'cell')} of {listed(counts, 4)}; "
            f"if it stands for a gap, give --missing={','.join([*missing, *found])}."
        )
