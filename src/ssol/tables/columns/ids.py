"""Telling the items of a long table apart, and reading their attributes: columns that hold one value an item."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, listed, printable, quoted
from ssol.panel.grid import DAY
from ssol.panel.items import ID_COLUMN, TIME_COLUMN, Expected, joined_id
from ssol.tables.cells.numbers import read_numbers, sentinel_values, settle_decimals
from ssol.tables.cells.vocabulary import ID, SOURCE, suggests
from ssol.tables.columns.channels import is_categorical, read_categories
from ssol.tables.formats.layout import EMPTY, WORDS, cell_kind
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_text, distinct_text, loose, spread, unmarked, words
from ssol.tables.time.placing import is_uneven

_ENOUGH_ROWS, _TELLING_ROWS, _LONG_COLUMNS = 1_000_000, 20_000, 20
_OR_NONE = "--id none makes one series of them"


@dataclass(frozen=True, eq=False)
class Ids:
    """Which item each row belongs to. Items are numbered in the order of the rows; -1 is a row with no id."""

    columns: list[str]
    codes: np.ndarray
    names: list[str | None]
    keys: list[tuple[str, ...]]


def read_ids(cells: pd.DataFrame, columns: list[str]) -> Ids:
    """Ids stay as typed; the values of several columns are joined by '/'."""
    codes, keys = np.zeros(len(cells), np.int32), [tuple[str, ...]()]
    for name in columns:
        own, text = distinct_text(cells[name])
        merged, text = distinct_text(_one_spelling(unmarked(text)))
        if len(columns) == 1:  # Its texts are numbered as the items are.
            return Ids(columns, spread(merged, own, np.int32(-1)), names := text.tolist(), [*zip(names)])
        texts, size = ["", *text.tolist()], len(text) + 1
        pairs = codes.astype(np.int32 if len(keys) * size < 2**31 else np.int64) * size
        codes, found = pd.factorize(pairs + spread(merged + 1, own, np.int32(0)), size_hint=size)
        codes, keys = codes.astype(np.int32), [(*keys[pair // size], texts[pair % size]) for pair in found.tolist()]
    if columns and (blank := ("",) * len(columns)) in keys:
        at = keys.index(blank)
        codes = np.where(codes == at, -1, codes - (codes > at))
        del keys[at]
    return Ids(columns, codes, [joined_id(own) for own in keys], keys)


def _one_spelling(text: pd.Series) -> pd.Series:
    """An accent may be a character of its own, which no one sees. Ids that differ only so are spelled as the first."""
    composed = text.str.normalize("NFC")
    return text if composed.is_unique else text.groupby(composed).transform("first")


def point_out_look_alikes(ids: Ids, notes: Notes) -> None:
    """Ids stay as typed, so a slip of the keyboard makes an item of its own."""
    for at, name in enumerate(ids.columns):
        first_of: dict[str, str] = {}
        for key in dict.fromkeys(keys[at] for keys in ids.keys):
            other = first_of.setdefault(loose(key).rstrip(".\0"), key)
            if other != key and len(key) > 2:  # codes such as 'a' and 'A' may well differ
                notes.warn(
                    f"{quoted(other)} and {quoted(key)} in {quoted(name)} are different items; "
                    "spell them alike if they are one."
                )
                break


def named_ids(table: RawTable, options: ReadOptions, required: bool) -> tuple[list[str], list[str]]:
    """The id columns that the user names, or that ssol wrote; and its `item_id`, where that only joins them."""
    if options.id == ("none",) and "none" not in table.names:
        return [], []
    named = table.resolve(options.id, "--id", required)
    if named or ID_COLUMN not in table.names:
        return named, []
    if table.names[0] == ID_COLUMN and TIME_COLUMN in table.names[3:]:
        parts, some = table.names[1 : table.names.index(TIME_COLUMN)], table.cells.iloc[:: 1 + len(table.cells) // 1000]
        if read_ids(some, parts).names == read_ids(some, [ID_COLUMN]).names:
            return parts, [ID_COLUMN]
    return [ID_COLUMN], []


def split_ids(ids: Ids, columns: Sequence[str]) -> Ids:
    """For a history that has only the joined `item_id` of a model's several id columns."""
    if ids.columns != [ID_COLUMN] or len(columns) < 2:
        return ids
    parts = (re.findall(r"((?:[^\\/]|\\.)*)/", f"{name}/") for name in ids.names)
    keys = [tuple(re.sub(r"\\(.)", r"\1", key) for key in own) for own in parts]
    return replace(ids, columns=list(columns), keys=keys) if set(map(len, keys)) == {len(columns)} else ids


def holds_text(column: pd.Series) -> bool:
    if column.dtype.kind in "iufbmM":
        return False
    sample = column.iloc[np.linspace(0, len(column) - 1, min(len(column), 200)).astype(int)].dropna()
    kinds = [cell_kind(str(cell)) for cell in sample.tolist()]
    return kinds.count(WORDS) > 0.2 * (len(kinds) - kinds.count(EMPTY))


def find_id(
    cells: pd.DataFrame,
    free: list[str],
    wall: np.ndarray,
    given: list[str],
    options: ReadOptions,
    expect: Expected | None,
    notes: Notes,
) -> list[str]:
    """The id columns: those given, or else those that show the rows to be of several series.

    Averaging the rows of different series would be a misreading, so where the choice is open this asks.
    """
    if options.id == ("none",) or not free or (given and options.aggregate):
        return given
    if len(wall) > _ENOUGH_ROWS:  # a stretch of time shows as much as the whole
        low, high = np.quantile(wall[:: 1 + len(wall) // 99_991], [0.5, min(1, 0.5 + _ENOUGH_ROWS / len(wall))])
        rows = np.flatnonzero((wall >= low) & (wall <= high))
        cells, wall = cells[[*given, *free]].iloc[rows], wall[rows]
    chosen = [] if (wall[1:] > wall[:-1]).all() else _explain_repeats(cells, free, wall, given, options, notes)
    ids, may_split = given + chosen, not given and (expect is None or expect.pooled)
    return ids + _separate_logs(cells, free, wall, ids, options, may_split, notes)


def _repeats(times: np.ndarray, groups: np.ndarray) -> int:
    return len(times) - len(pd.unique(groups * (int(times.max()) + 1) + times))


def _explain_repeats(
    cells: pd.DataFrame, free: list[str], wall: np.ndarray, given: list[str], options: ReadOptions, notes: Notes
) -> list[str]:
    times = pd.factorize(wall, sort=True)[0]
    base = read_ids(cells, given).codes.astype(np.int64) + 1
    repeats = _repeats(times, base)
    if repeats < 2:
        return []
    many = repeats >= 0.2 * len(times)
    crowd = int(np.bincount(times).max())
    keys, numeric = {}, set()
    for name in free:
        column = cells[name]
        if as_text(column.iloc[:: max(1, len(column) // 1000)]).nunique() > 2 * crowd + 10:
            continue
        codes, distinct = distinct_text(column)
        count, numbers = len(distinct) + (codes.min() < 0), read_numbers(distinct)
        has_fractions = (np.floor(numbers.values) < numbers.values).any()
        if numbers.share == 1 and not numbers.is_truth and (not suggests(name, ID) or has_fractions):
            numeric.add(name)
        in_blocks = np.count_nonzero(np.diff(codes)) < count and repeats >= 0.02 * len(times)
        plausible = many or (name not in numeric and (in_blocks or suggests(name, ID)))
        codelike = name not in numeric or (not has_fractions and count <= 2 * crowd)
        if 1 < count <= min(len(times) / 2, 2 * crowd + 10) and plausible and codelike:
            keys[name] = codes.astype(np.int64) + 1

    chosen: list[str] = []
    left = repeats
    while keys and left > 0.05 * repeats and len(chosen) < 4:
        joined = {name: pd.factorize(base * (int(codes.max()) + 1) + codes)[0] for name, codes in keys.items()}
        after = {name: _repeats(times, groups) for name, groups in joined.items()}
        best = min(keys, key=lambda name: (name in numeric, after[name], not suggests(name, ID), -free.index(name)))
        del keys[best]
        if after[best] < 0.9 * left or len(times) - after[best] > 1.5 * (len(times) - left):
            chosen.append(best)
            base, left = joined[best], after[best]
    if not chosen or left > 0.05 * repeats:
        return []
    chosen.sort(key=free.index)
    flag = printable(",".join(given + chosen))
    spans = pd.Series(times).groupby(base).agg(["min", "max"])
    is_panel = len(times) > 0.7 * (spans["max"] - spans["min"] + 1).sum()  # a log has a row only now and then
    if options.aggregate and not (is_panel and options.freq and numeric.isdisjoint(chosen)):
        if is_panel:
            notes.warn(
                f"The rows of every {listed(chosen)} were merged; give --id {flag} to keep them apart, or --id none."
            )
        return []
    if given or not numeric.isdisjoint(chosen) or (len(chosen) > 1 and not is_panel):
        if not many:
            return []
        raise DataError(
            f"Times repeat, and {listed(chosen)} would tell those rows apart; give --id {flag}, "
            "or --aggregate to merge them."
        )
    notes.warn(f"Times repeat for each value of {listed(chosen)}, so each is an item, as with --id {flag}; {_OR_NONE}.")
    return chosen


def _separate_logs(
    cells: pd.DataFrame,
    free: list[str],
    wall: np.ndarray,
    ids: list[str],
    options: ReadOptions,
    may_split: bool,
    notes: Notes,
) -> list[str]:
    """The further columns that show rows with times of their own, as sensors write them, to be of several series."""
    if in_order := (wall[1:] >= wall[:-1]).all() or (wall[1:] <= wall[:-1]).all():
        cells, wall = cells.iloc[:_TELLING_ROWS], wall[:_TELLING_ROWS]
    gaps, summed = np.diff(np.unique(wall)), options.aggregate == "sum"
    uneven, in_bursts = is_uneven(gaps), is_uneven(gaps, 0.3)
    totals_sales = summed and options.absent == "zero"
    if not len(gaps) or (ids and not in_bursts) or totals_sales:
        return []
    free = [name for at, name in enumerate(free) if name not in ids and (at < _LONG_COLUMNS or _names_sources(name))]
    if in_order and not in_bursts and not any(_goes_round(cells[name]) for name in free):
        return []
    texts = [name for name in free if holds_text(cells[name]) or suggests(name, {"id"})]
    counts = {name: count for name in free if (count := _count_labels(cells[name], name in texts))}
    labels = sorted(counts, key=lambda name: (not _names_sources(name), -counts[name]))
    chosen, doubts = list[str](), list[str]()
    for names in [*zip(labels), *combinations([name for name in labels if name in texts][:4], 2)]:
        groups, finer = (read_ids(cells, [*ids, *chosen, *more]).codes for more in ((), names))
        # Sources overlap in time, as a sensor and its replacement do not.
        if (chosen and len(names) > 1) or _covered(wall, finer) < 1.2 * _covered(wall, groups):
            continue
        is_name, in_blocks = names[0] in texts, np.count_nonzero(np.diff(finer)) < 2 * (finer.max() + 1)
        if not (is_name and not in_order if in_blocks else in_bursts or _takes_turns(_moves(wall, wall, finer), gaps)):
            continue
        values = (read_numbers(cells[other]).values for other in free if other not in (*texts, *names))
        sure = in_blocks or (is_name and _names_sources(names[0])) or _sets_apart(values, wall, groups, finer)
        if sure and is_name and may_split and not summed:
            chosen += names
        elif sure or (is_name and uneven and not summed and not ids):
            doubts.append(names[0])
    if doubts and not chosen:
        raise DataError(
            f"Each value of {quoted(doubts[0])} has times of its own, as sensors do; give --id "
            f"{printable(','.join([*ids, doubts[0]]))} to keep them apart, or "
            f"{'--aggregate' if ids else '--id none'} to make one series of them."
        )
    if chosen := sorted(chosen, key=free.index):
        flag = printable(",".join(ids + chosen))
        notes.warn(
            f"Each value of {listed(chosen)} has times of its own, so each is an item, as with --id {flag}; {_OR_NONE}."
        )
    return chosen


def _names_sources(name: str) -> bool:
    return suggests(name, SOURCE) or words(name) == ("id",)


def _goes_round(column: pd.Series) -> bool:
    """A quick look for sources that take turns, which spares a plain table a long one."""
    head = column.iloc[:200].tolist()
    return 2 * len(set(head)) <= len(head) < 1.1 * len(list(groupby(head)))


def _count_labels(column: pd.Series, is_text: bool) -> int:
    """How many names or whole numbers a column holds, if it has a few and each many times; else 0."""
    head = column.iloc[:1000].dropna()
    if not is_text and (head.nunique() > 50 or (np.rint(values := read_numbers(head).values) != values).any()):
        return 0
    return count if 1 < (count := column.nunique()) <= len(column) / 5 and column.isna().mean() <= 0.1 else 0


def _covered(wall: np.ndarray, groups: np.ndarray) -> float:
    """The time from each group's first row to its last, added up."""
    spans = pd.Series(wall, dtype=float).groupby(groups)
    return float((spans.max() - spans.min()).sum())


def _moves(values: np.ndarray, wall: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How far the values move from each row to the next of its group."""
    order = np.lexsort((wall, groups))
    return np.abs(np.diff(values[order]))[np.diff(groups[order]) == 0]


def _takes_turns(own: np.ndarray, gaps: np.ndarray) -> bool:
    """Whether even rows go round their sources, by each one's `own` gaps. A day's round is a calendar, as of shifts."""
    return bool(1.5 * np.median(gaps) < np.median(own) < 0.9 * DAY) and not is_uneven(own, 0.2)


def _sets_apart(columns: Iterable[np.ndarray], wall: np.ndarray, groups: np.ndarray, finer: np.ndarray) -> bool:
    """Whether some measurement jumps about from row to row, and hardly does within each of the finer groups."""
    moves = ([np.nansum(_moves(values, wall, its)) for its in (finer, groups)] for values in columns)
    return any(2 * within < overall < np.inf for within, overall in moves)


def static_columns(table: RawTable, options: ReadOptions, expect: Expected | None) -> dict[str, str]:
    """By the attribute's name. A fitted model keeps its own names, and its tables need not repeat the columns."""
    if expect is None:
        return {column: column for column in table.resolve(options.static, "--static")}
    return {name: column for name in options.static if (column := table.find(name))}


def read_static(table: RawTable, column: pd.Series, ids: Ids, options: ReadOptions, decimal: str | None) -> list:
    """Each item's one value: numbers if all of them are, and else text."""
    codes, distinct = distinct_text(column)
    numbers = read_numbers(distinct, options.missing)
    if numbers.share == 1 and not is_categorical(table, column):
        decimal = "." if column.dtype.kind == "f" else options.decimal or decimal
        settle_decimals({column.name: numbers}, decimal, table.text.separator if table.text else None)
        gap = np.isinf(numbers.values) | np.isin(numbers.values, sentinel_values(options.missing))
        values = np.where(gap, np.nan, numbers.values)
    else:
        values = read_categories(distinct, options)
    merged, values = pd.factorize(values)
    codes, own = spread(merged, codes, np.int32(-1)), np.full(len(ids.names), -1, np.int32)
    np.maximum.at(own, ids.codes, codes)
    if (other := (codes >= 0) & (codes != own[ids.codes])).any():
        item = ids.codes[at := int(other.argmax())]
        whose = "" if ids.names[item] is None else f" for item {quoted(ids.names[item])}"
        raise DataError(
            f"The static column {quoted(column.name)} has both {table.cite(column, at)} and {quoted(values[own[item]])}"
            f"{whose}; give each item one value, or name a column that changes with --known."
        )
    return np.array([*values.tolist(), np.nan], object)[own].tolist()
