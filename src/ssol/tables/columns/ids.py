"""Telling the items of a long table apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, listed, printable
from ssol.panel.items import joined_id
from ssol.tables.cells.vocabulary import ID, suggests
from ssol.tables.raw import as_text, distinct_text, spread, unmarked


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
        merged, text = distinct_text(unmarked(text))
        texts, size = ["", *text.tolist()], len(text) + 1
        pairs = codes.astype(np.int32 if len(keys) * size < 2**31 else np.int64) * size
        codes, found = pd.factorize(pairs + spread(merged + 1, own, np.int32(0)))
        codes, keys = codes.astype(np.int32), [(*keys[pair // size], texts[pair % size]) for pair in found.tolist()]
    if columns and (blank := ("",) * len(columns)) in keys:
        at = keys.index(blank)
        codes = np.where(codes == at, -1, codes - (codes > at))
        del keys[at]
    return Ids(columns, codes, [joined_id(own) for own in keys], keys)


def _repeats(times: np.ndarray, groups: np.ndarray) -> int:
    return len(times) - len(pd.unique(groups * (int(times.max()) + 1) + times))


def find_id(cells: pd.DataFrame, free: list[str], wall: np.ndarray, given: list[str], notes: Notes) -> list[str]:
    """The id columns: those given, or else the one that explains why times repeat.

    Averaging the rows of different series would be a misreading, so where the choice is open this raises.
    """
    if (np.diff(wall) > 0).all():
        return given
    times = pd.factorize(wall)[0]
    base = read_ids(cells, given).codes.astype(np.int64) + 1
    repeats = _repeats(times, base)
    if repeats < 2:
        return given
    many = repeats >= 0.2 * len(times)
    crowd = int(np.bincount(times).max())
    keys, numeric = {}, set()
    for name in free:
        column = cells[name]
        if column.iloc[:: max(1, len(column) // 1000)].astype("str").nunique() > 2 * crowd + 10:
            continue
        codes, distinct = pd.factorize(as_text(column), use_na_sentinel=False)
        numbers = pd.to_numeric(pd.Series(distinct).dropna().str.replace(",", "."), errors="coerce")
        if numbers.notna().all() and not suggests(name, ID):
            numeric.add(name)
        in_blocks = np.count_nonzero(np.diff(codes)) < len(distinct) and repeats >= 0.02 * len(times)
        plausible = many or (name not in numeric and (in_blocks or suggests(name, ID)))
        codelike = name not in numeric or ((numbers % 1 == 0).all() and len(distinct) <= 2 * crowd)
        if 1 < len(distinct) <= min(len(times) / 2, 2 * crowd + 10) and plausible and codelike:
            keys[name] = codes

    chosen: list[str] = []
    left = repeats
    while keys and left > 0.05 * repeats and len(chosen) < 4:
        joined = {name: pd.factorize(base * (int(codes.max()) + 1) + codes)[0] for name, codes in keys.items()}
        after = {name: _repeats(times, groups) for name, groups in joined.items()}
        best = min(reversed(keys), key=lambda name: (name in numeric, after[name], not suggests(name, ID)))
        del keys[best]
        if after[best] < 0.9 * left:
            chosen.append(best)
            base, left = joined[best], after[best]
    if not chosen or left > 0.05 * repeats:
        return given
    flag = printable(",".join(given + chosen))
    if given or len(chosen) > 1 or chosen[0] in numeric:
        if not many:
            return given
        raise DataError(f"Times repeat, and {listed(chosen)} would tell those rows apart; give --id {flag}.")
    notes.warn(f"Times repeat for each value of {listed(chosen)}, so each is an item, as with --id {flag}.")
    return chosen
