"""Laying rows out on the grid, item by item."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ssol import limits
from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, quoted
from ssol.panel.grid import from_instants, from_wall
from ssol.panel.items import Item
from ssol.tables.columns.channels import Columns
from ssol.tables.time.placing import Placing


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of a table, sorted by item and time. `order` gives each one's place among the unsorted."""

    order: np.ndarray
    codes: np.ndarray
    ids: list[str | None]
    keys: list[tuple[str, ...]]
    placing: Placing


def build_items(rows: Rows, columns: Columns, notes: Notes) -> tuple[list[Item], dict[str, str], np.ndarray]:
    """The usable items, why each other one is not, and each sorted row's position in its item."""
    placing, grid = rows.placing, rows.placing.grid
    starts = np.flatnonzero(np.r_[True, np.diff(rows.codes) != 0])
    ends = np.r_[starts[1:], len(rows.codes)]
    positions = placing.slots - np.repeat(np.minimum.reduceat(placing.slots, starts), ends - starts)
    lengths = np.maximum.reduceat(positions, starts) + 1
    in_order = (np.diff(rows.order) > 0).all()
    values = columns.values if in_order else columns.values[rows.order]
    filled = np.logical_or.reduceat(~np.isnan(values).all(axis=1), starts) | (not columns.channels)

    skipped = {}
    for code, (start, end) in enumerate(zip(starts, ends, strict=True)):
        reason = "it has no values" if not filled[code] else None
        if not reason and lengths[code] > end - start:
            reason = _stretch(placing, slice(start, end), int(lengths[code]), rows.ids[code], notes)
        if reason:
            skipped[code] = reason
    if len(skipped) == len(starts):
        whose = "the table" if rows.ids[0] is None else f"any item, such as {quoted(rows.ids[0])}"
        raise DataError(f"Cannot use {whose}: {skipped[0]}.")
    lengths[list(skipped)] = 0
    limits.check_cells(sum(lengths.tolist()), values.shape[1] + columns.known.shape[1])
    for reason in list(dict.fromkeys(skipped.values()))[:5]:
        names = [rows.ids[code] for code in skipped if skipped[code] == reason]
        notes.warn(f"Left out {counted(len(names), 'item')}, {listed(names)}: {reason}.")

    # All items lie end to end in one array, of which each takes a view.
    offsets = np.r_[0, np.cumsum(lengths)]
    used = np.flatnonzero(lengths[rows.codes] > 0)
    places = (offsets[rows.codes] + positions)[used]
    values = values[used] if skipped else values
    known = columns.known.iloc[rows.order[used]] if columns.known.shape[1] else None
    values, known = _on_grid(values, known, places, int(offsets[-1]), placing, notes)

    first_rows = np.array([start + positions[start:end].argmin() for start, end in zip(starts, ends, strict=True)])
    firsts = (from_wall if grid.follows_wall else from_instants)(placing.snapped[first_rows], grid.timezone)
    indexes: dict[tuple[object, int], pd.Index] = {}
    items = []
    for code in np.flatnonzero(lengths).tolist():
        key, span = (placing.snapped[first_rows[code]], int(lengths[code])), slice(offsets[code], offsets[code + 1])
        if key not in indexes:
            steps = np.arange(key[1])
            indexes[key] = pd.RangeIndex(key[1]) if grid.freq is None else grid.shifted(firsts[code], steps)
        own = None if known is None else known.iloc[span].set_axis(indexes[key])
        items.append(replace(_item(rows.ids[code], indexes[key], values[span], own), keys=rows.keys[code]))
    return items, {str(rows.ids[code]): reason for code, reason in skipped.items()}, positions


def _stretch(placing: Placing, rows: slice, length: int, name: str | None, notes: Notes) -> str | None:
    """Why an item's grid is too empty to build, if it is."""
    steps, count = np.diff(placing.slots[rows]), rows.stop - rows.start
    at = int(steps.argmax())
    stray = min(at + 1, count - at - 1) <= max(1, count / 100) and steps[at] > 0.9 * length
    refused = length > limits.FREE_ROWS and (stray or length > limits.MAX_STRETCH * count)
    if not refused and (steps[at] < 0.5 * length or length < 20):
        return None
    edges = placing.snapped[rows][at : at + 2]
    before, after = from_instants(edges, None if placing.grid.follows_wall else placing.grid.timezone)
    gap = f"between {before} and {after}" if placing.grid.freq else f"for {steps[at]:,} steps"
    if refused:
        return (
            f"{count:,} rows would stretch over {length:,} steps, with none {gap}; "
            "remove the stray rows, or give a coarser --freq"
        )
    if len(notes.warnings) < 10:
        whose = "the table" if name is None else f"item {quoted(name)}"
        notes.warn(f"There is no row {gap}, which is most of {whose}; check for a mistyped time.")
    return None


def _on_grid(
    values: np.ndarray, known: pd.DataFrame | None, places: np.ndarray, length: int, placing: Placing, notes: Notes
) -> tuple[np.ndarray, pd.DataFrame | None]:
    if not (np.diff(places) > 0).all():
        shared = pd.Series(places).duplicated(keep=False).to_numpy()
        groups = pd.DataFrame(values[shared]).groupby(places[shared])
        lowest = groups.min()
        differ = (groups.max() > lowest).to_numpy(bool)
        merged = np.where(differ, groups.mean(), lowest)  # a mean of equal values need not be exact
        if shared.any() and not placing.binned:
            repeats, differing = int(shared.sum()) - len(merged), int(differ.any(axis=1).sum())
            rule = f"the values differ at {counted(differing, 'time')}, where their mean is taken"
            tell = notes.warn if differing else notes.say
            tell(f"Merged {counted(repeats, 'row')} with a repeated time; {rule if differing else 'the values agree'}.")
        if known is not None:
            rules = {name: "mean" if column.dtype.kind == "f" else "last" for name, column in known.items()}
            known = known.groupby(places).agg(rules)
        values = np.concatenate([values[~shared], merged])
        places = np.r_[places[~shared], lowest.index.to_numpy(np.int64)]
    elif known is not None:
        known = known.set_axis(places)
    if placing.binned and placing.error.any():
        closes = placing.grid.step.edge.endswith("E") or "W-" in str(placing.grid.freq)
        notes.say(
            f"Averaged {counted(len(placing.slots), 'row')} into {counted(len(places), 'bin')}, "
            f"{placing.grid.describe()}, each stamped with its {'last day' if closes else 'start'}."
        )
    if absent := length - len(places):
        tell = notes.warn if absent > length / 2 else notes.say
        tell(f"Added {counted(absent, 'absent row')} as gaps, of {length:,} on the grid.")
    if absent or not (np.diff(places) > 0).all():
        spread = np.full((length, values.shape[1]), np.nan)
        spread[places] = values
        values = spread
    return np.ascontiguousarray(values), None if known is None else known.reindex(pd.RangeIndex(length))


def _item(name: str | None, timestamps: pd.Index, values: np.ndarray, known: pd.DataFrame | None) -> Item:
    if known is not None and values.shape[1]:
        end = int(np.flatnonzero(~np.isnan(values).all(axis=1))[-1]) + 1
        if end < len(values) and known.iloc[end:].notna().to_numpy().any():
            return Item(name, timestamps[:end], values[:end], known.iloc[:end], known.iloc[end:])
    return Item(name, timestamps, values, known)
