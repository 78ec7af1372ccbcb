"""Laying rows out on the grid, merging those that share a place. All items lie end to end in one array."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssol import limits
from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, quoted
from ssol.panel.items import Item
from ssol.tables.columns.channels import Columns
from ssol.tables.columns.ids import Ids
from ssol.tables.options import ReadOptions
from ssol.tables.time.placing import Placing

NOWHERE = np.iinfo(np.int32).max  # the position of a row that is not on the grid
_PART = 1 << 15
_DONE = {"sum": "Summed", "mean": "Averaged", "last": "Kept the last of"}
_CHOICES = "give --aggregate sum for amounts such as sales, or else --aggregate mean or last"


@dataclass(frozen=True, eq=False)
class PlacedRows:
    """A table's rows, in its own order. Those that are not `used` have a place, but count as absent."""

    ids: Ids
    placing: Placing
    used: np.ndarray
    filled: np.ndarray  # with a value in some channel

    def parts(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some rows at a time, with their items and slots, so that every step stays in the cache."""
        for start in range(0, len(self.used), _PART):
            part = slice(start, start + _PART)
            yield part, self.ids.codes[part].astype(np.intp), self.placing.slots_of(part)


def build_items(
    rows: PlacedRows, columns: Columns, targets: list[int], options: ReadOptions, fitted: bool, notes: Notes
) -> tuple[list[Item], dict[str, str], np.ndarray]:
    """The usable items, why each other one is not, and each row's position in its item.

    `targets` are the channels to forecast, if not all; `fitted` says that a model has settled what an absent row is.
    """
    firsts, starts, lengths, skipped = _spans(rows, notes)
    own_lengths, final = lengths, None
    if options.absent == "zero":
        valued = ~np.isnan(columns.values[:, targets]).all(axis=1)
        lengths, final = _to_the_last_time(rows, valued if valued.any() else rows.filled, starts, lengths, notes)
    limits.check_cells(sum(lengths.tolist()), columns.values.shape[1] + columns.known.shape[1])
    offsets = np.r_[0, np.cumsum(lengths)]
    places = np.empty(len(rows.used), np.int32)
    for part, codes, slots in rows.parts():
        steps = slots - firsts[codes]
        places[part] = np.where((steps >= 0) & (steps < own_lengths[codes]), offsets[codes] + steps, NOWHERE)
    values, known, present = _on_grid(rows, columns, places, int(offsets[-1]), options, notes)
    if absent := len(present) - int(np.count_nonzero(present)):
        _tell_of_absent(absent, values, options, fitted, notes)

    grid, items = rows.placing.grid, []
    indexes: dict[tuple[int, int], pd.Index] = {}
    for code, (start, length, offset) in enumerate(np.column_stack((starts, lengths, offsets[:-1])).tolist()):
        if not length:
            continue
        key, span = (start, length), slice(offset, offset + length)
        if key not in indexes:
            first = rows.placing.stamps(starts[[code]])[0]
            indexes[key] = pd.RangeIndex(length) if grid.freq is None else grid.shifted(first, np.arange(length))
        if final is not None:
            values[span][: final[code]][~present[span][: final[code]]] = 0
        elif absent and len(notes.warnings) < 10 and 2 * np.count_nonzero(present[span]) <= length + 2:
            _point_out_hole(np.flatnonzero(present[span]), indexes[key], rows.ids.names[code], notes)
        own = None if known is None else known.iloc[span].set_axis(indexes[key])
        items.append(_item(rows.ids, code, indexes[key], values[span], own, targets, notes))
    for part, codes, _ in rows.parts():
        places[part] = np.where(places[part] == NOWHERE, NOWHERE, places[part] - offsets[codes])
    return items, skipped, places


def _spans(rows: PlacedRows, notes: Notes) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, str]]:
    """Each item's first slot, the stamp there, and its length, which is 0 if it is left out; and why it is."""
    count, names, far = len(rows.ids.names), rows.ids.names, 2**61
    firsts, lasts, starts = np.full(count, far), np.full(count, -far), np.zeros(count, np.int64)
    filled = np.zeros(count, bool)
    for part, codes, slots in rows.parts():
        used = rows.used[part]
        np.minimum.at(firsts, codes, np.where(used, slots, far))
        np.maximum.at(lasts, codes, np.where(used, slots, -far))
        filled[codes[used & rows.filled[part]]] = True
        leading = np.flatnonzero(used & (slots == firsts[codes]))
        starts[codes[leading]] = rows.placing.snapped[rows.placing.entries_of(leading + part.start)]
    lengths = lasts - firsts + 1
    reasons = dict.fromkeys(np.flatnonzero(~filled).tolist(), "it has no values")
    long = np.flatnonzero(filled & (lengths > limits.FREE_ROWS))
    for code in long[lengths[long] > np.bincount(rows.ids.codes)[long]].tolist() if len(long) else ():
        if reason := _stretch(rows.placing, np.flatnonzero((rows.ids.codes == code) & rows.used)):
            reasons[code] = reason
    if len(reasons) == count:
        whose = "the table" if names[0] is None else f"any item, such as {quoted(names[0])}"
        raise DataError(f"Cannot use {whose}: {reasons[0]}.")
    lengths[list(reasons)] = 0
    skipped = {str(names[code]): reasons[code] for code in sorted(reasons)}
    for reason in list(dict.fromkeys(skipped.values()))[:5]:
        alike = [name for name in skipped if skipped[name] == reason]
        notes.warn(f"Left out {counted(len(alike), 'item')}, {listed(alike)}: {reason}.")
    return firsts, starts, lengths, skipped


def _stretch(placing: Placing, rows: np.ndarray) -> str | None:
    """Why an item's grid is too empty to build, if it is."""
    entries = np.sort(placing.entries_of(rows))
    steps = np.diff(placing.slots[entries])
    at, count, length = int(steps.argmax()), len(rows), int(steps.sum()) + 1
    stray = min(at + 1, count - at - 1) <= max(1, count / 100) and steps[at] > 0.9 * length
    if not stray and length <= limits.MAX_STRETCH * count:
        return None
    return (
        f"{count:,} rows would stretch over {length:,} steps, with none "
        f"{_between(placing.stamps(placing.snapped[entries[at : at + 2]]), steps[at], placing.grid.freq)}; "
        "remove the stray rows, or give a coarser --freq"
    )


def _between(edges: pd.Index, steps: int, dated: Any) -> str:
    return f"between {edges[0]} and {edges[1]}" if dated else f"for {steps:,} steps"


def _point_out_hole(positions: np.ndarray, stamps: pd.Index, name: str | None, notes: Notes) -> None:
    steps = np.diff(positions)
    if len(stamps) >= 20 and len(steps) and steps[at := int(steps.argmax())] >= 0.5 * len(stamps):
        gap = _between(stamps[positions[at : at + 2]], steps[at], isinstance(stamps, pd.DatetimeIndex))
        whose = "the table" if name is None else f"item {quoted(name)}"
        notes.warn(f"There is no row {gap}, which is most of {whose}; check for a mistyped time.")


def _to_the_last_time(
    rows: PlacedRows, filled: np.ndarray, starts: np.ndarray, lengths: np.ndarray, notes: Notes
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's length if it runs to the table's last value, and how much of it does not lie ahead of that."""
    placing, grid = rows.placing, rows.placing.grid
    valued = np.zeros(len(placing.slots), bool)
    for part, codes, _ in rows.parts():
        own = np.flatnonzero(rows.used[part] & filled[part] & (lengths[codes] > 0))
        valued[placing.entries_of(part.start + own)] = True
    times = np.unique(placing.snapped[valued])
    if grid.freq is None:
        step = np.ptp(times) // max(1, np.ptp(placing.slots[valued]))
        clock, firsts = times // max(1, step), starts // max(1, step)
    else:
        # Real time, since the wall clock skips and repeats hours.
        clock, firsts = (
            grid.clock(placing.stamps(at)) if grid.follows_wall else at // grid.step.size for at in (times, starts)
        )
    final = np.where(lengths > 0, clock[-1] - firsts + 1, 0)
    limits.check_cells(int(clock[-1] - clock[0]), 1)
    steps = np.arange(clock[-1] - clock[0] + 1)
    stamps = grid.shifted(placing.stamps(times[:1])[0] if grid.freq else 0, steps)
    _point_out_hole(clock - clock[0], stamps, None, notes)
    return np.maximum(lengths, final), final


def _on_grid(
    rows: PlacedRows, columns: Columns, places: np.ndarray, length: int, options: ReadOptions, notes: Notes
) -> tuple[np.ndarray, pd.DataFrame | None, np.ndarray]:
    """The values and the known columns on the grid, and which of its rows the table has."""
    values, known = columns.values, columns.known if columns.known.shape[1] else None
    used = rows.used & (places != NOWHERE)
    if len(places) == length and used.all() and (places[1:] > places[:-1]).all():
        return np.ascontiguousarray(values), known, used
    present, grid = np.zeros(length, bool), np.full((length, values.shape[1]), np.nan)
    for start in range(0, len(used), _PART):
        own = start + np.flatnonzero(used[start : start + _PART])
        present[places[own]], grid[places[own]] = True, values[own]
    repeats = np.count_nonzero(present) < np.count_nonzero(used)
    if repeats or known is not None:
        own = np.flatnonzero(used)
        if repeats:
            own = own[np.argsort(rows.placing.entries_of(own), kind="stable")]
            result = _merged(values[own], places[own], rows.placing, options, notes)
            grid[result.index] = result
            if known is not None and not (values.shape[1] or rows.placing.binned or options.aggregate):
                # A future table has only known columns, whose repeats are judged as the data's values are.
                numbers = known.select_dtypes("number").to_numpy(np.float64, na_value=np.nan)
                _merged(numbers[own], places[own], rows.placing, options, notes)
        if known is not None:
            known = _merged_known(known.iloc[own], places[own]) if repeats else known.iloc[own].set_axis(places[own])
            known = known.reindex(pd.RangeIndex(length))
    if not repeats and rows.placing.binned and rows.placing.error.any():
        edge = "last day" if rows.placing.closes else "start"
        notes.say(f"Put each row in a bin of its own, {rows.placing.grid.describe()}, stamped with its {edge}.")
    return grid, known, present


def _item(
    ids: Ids,
    code: int,
    stamps: pd.Index,
    values: np.ndarray,
    known: pd.DataFrame | None,
    targets: list[int],
    notes: Notes,
) -> Item:
    """It ends with the last value of what is forecast if other columns run on. Of those, the known ones are kept."""
    name, keys, wanted = ids.names[code], ids.keys[code], targets or slice(None)
    ends_empty = all(map(math.isnan, values[-1, wanted].tolist()))
    if ends_empty and (valued := np.flatnonzero(~np.isnan(values[:, wanted]).all(axis=1))).size:
        end = int(valued[-1]) + 1
        if others := not np.isnan(values[end:]).all():
            notes.say(
                "Left out the rows after the last value to forecast; --known names columns whose future is known."
            )
        if others or (known is not None and known.iloc[end:].notna().to_numpy().any()):
            past, ahead = (None, None) if known is None else (known.iloc[:end], known.iloc[end:])
            return Item(name, stamps[:end], values[:end], past, ahead, keys)
    return Item(name, stamps, values, known, keys=keys)


def _merged(
    values: np.ndarray, places: np.ndarray, placing: Placing, options: ReadOptions, notes: Notes
) -> pd.DataFrame:
    """One row for each place, from rows in the order of time."""
    groups, how = pd.DataFrame(values).groupby(places), options.aggregate
    lowest = groups.min()
    differ = (groups.max() > lowest).to_numpy(bool)
    if how == "sum":
        thin = _thin_sums(groups.count().to_numpy(), groups.size().to_numpy()[:, None], options, notes)
        result = groups.sum(min_count=1).mask(thin)
    else:  # a mean of equal values need not be exact
        result = groups.last() if how == "last" else groups.mean().where(differ, lowest)
    # A reading that is sent again now and then is a slip. Many rows at one time are events, whose mean means nothing.
    times = int(differ.any(axis=1).sum())
    are_events = options.absent == "zero" or (not placing.binned and times > max(1, len(result) / 10))
    if how is None and times and are_events:
        raise DataError(f"Rows with different values share {counted(times, 'time')} of {len(result):,}; {_CHOICES}.")
    if placing.binned:
        done = (
            f"{_DONE[how or 'mean']} {counted(len(values), 'row')} into {counted(len(result), 'bin')}, "
            f"{placing.grid.describe()}, each stamped with its {'last day' if placing.closes else 'start'}"
        )
    elif how:
        done = f"{_DONE[how]} the rows that share a time, which makes {len(result):,} of {len(values):,}"
    else:
        rule = f"the values differ at {counted(times, 'time')}, where their mean is taken"
        done = f"Merged {counted(len(values) - len(result), 'row')} with a repeated time; "
        done += rule if differ.any() else "the values agree"
    if how is None and differ.any():
        notes.warn(f"{done}; {_CHOICES}.")
    else:
        notes.say(f"{done}.")
    return result


def _merged_known(known: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    rules = {name: "mean" if cells.dtype.kind == "f" else "last" for name, cells in known.items()}
    return known.groupby(places).agg(rules)


def _thin_sums(counts: np.ndarray, rows: np.ndarray, options: ReadOptions, notes: Notes) -> np.ndarray:
    """The sums that lack over a tenth of their values: of their own rows, or of what nearly all the others have."""
    usual = np.median(counts, axis=0)
    regular = ((np.abs(counts - usual) <= 0.1 * usual).mean(axis=0) >= 0.8) & (options.absent != "zero")
    thin = (counts > 0) & (counts < 0.9 * np.maximum(rows, usual * regular))
    if count := int(thin.any(axis=1).sum()):
        notes.warn(f"Took {counted(count, 'sum')} with empty cells or fewer rows than usual as unknown.")
    if count := int(((counts > 0) & (counts < rows) & ~thin).any(axis=1).sum()):
        notes.warn(f"A few empty cells went into {counted(count, 'sum')}, which may be up to a tenth too low.")
    return thin


def _tell_of_absent(absent: int, values: np.ndarray, options: ReadOptions, fitted: bool, notes: Notes) -> None:
    """`values` is the whole grid, with its `absent` rows still empty. Taken as gaps, zeros would raise the forecast."""
    rows, summed = counted(absent, "absent row"), options.aggregate == "sum"
    added = f"Added {rows} as {'zeros' if options.absent == 'zero' else 'gaps'}, of {len(values):,} on the grid"
    choices = "give --absent zero if no row means that nothing happened, or else --absent missing"
    may_be_zeros = absent > max(1, len(values) / 20) and (summed or _lacks_only_zeros(values))
    if options.absent or not (may_be_zeros or summed or absent > len(values) / 2):
        notes.say(f"{added}.")
    elif may_be_zeros and not fitted:
        raise DataError(f"There are {rows}, of {len(values):,} on the grid; {choices}.")
    else:
        notes.warn(f"{added}; {choices}.")


def _lacks_only_zeros(values: np.ndarray) -> bool:
    """Whether a channel holds counts from 1 up, as where only the days with a sale are written down."""
    sample = values[:: max(1, len(values) // 100_003)]
    return bool(((np.fmin.reduce(sample) == 1) & ~(sample % 1 > 0).any(axis=0)).any())
