"""A table after reading: one or more items on a regular grid, and the same in a few figures, for `ssol inspect`."""

import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ssol.messages import counted, listed, log, printable
from ssol.panel.grid import Grid

ID_COLUMN, TIME_COLUMN = "item_id", "timestamp"
TEXT = pd.StringDtype("pyarrow", np.nan)  # what pandas 3 calls "str"
_SHOWN = 40


@dataclass(frozen=True, eq=False)
class Item:
    """One series. `ahead` holds the known columns of the rows after the last value of what is forecast."""

    id: str | None
    timestamps: pd.Index
    values: np.ndarray  # float64 [time, channel], NaN in gaps
    known: pd.DataFrame | None = None
    ahead: pd.DataFrame | None = None
    keys: tuple[str, ...] = ()  # its value in each of the panel's `id_columns`, as typed
    static: dict[str, str | float] = field(default_factory=dict)  # by the panel's `static`; NaN where no row gives one
    estimates: pd.DataFrame | None = None  # by time: the demand in those gaps in which it sold out, for models to read

    def completed(self) -> np.ndarray:
        """`values`, with the `estimates` in their gaps."""
        if self.estimates is None:
            return self.values
        return np.where(np.isnan(self.values), self.estimates.reindex(self.timestamps).to_numpy(), self.values)


@dataclass(frozen=True)
class Expected:
    """What a fitted model needs of a history."""

    channels: tuple[str, ...]
    grid: Grid
    pooled: bool = True  # false if it learned one series, and so would misjudge the scale of several


@dataclass(frozen=True, eq=False)
class Panel:
    """`targets` are the channels to forecast (all, if none is given); `warnings` the notes not to be missed."""

    items: tuple[Item, ...]
    channels: tuple[str, ...]
    targets: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    grid: Grid = field(default_factory=Grid)
    has_ids: bool = False
    notes: tuple[str, ...] = ()
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    id_columns: tuple[str, ...] = ()
    sentinels: tuple[str, ...] = ()  # the numbers that the reader took as gaps of its own accord
    static: tuple[str, ...] = ()  # the items' attributes; a history may lack some that its model was fitted with
    percents: tuple[str, ...] = ()  # the channels that were written with %
    _origin: Any = field(default=None, repr=False)  # the reader's own record, or a callable that reads the panel afresh

    def __post_init__(self) -> None:
        if not self.targets:
            object.__setattr__(self, "targets", self.channels)

    @property
    def origin(self) -> Any:
        """Where the cells came from, for the functions of `tables` that give the table back."""
        return self._origin().origin if callable(self._origin) else self._origin

    @cached_property
    def ends(self) -> dict[str | None, Any]:
        """Each item's last time. Items with the same times share one index, which is slow to ask."""
        lasts = {key: its[-1] for key, its in {id(item.timestamps): item.timestamps for item in self.items}.items()}
        return {item.id: lasts[id(item.timestamps)] for item in self.items}

    def digest(self) -> str:
        """Of all that its items hold, so that the same rows exported afresh are nothing new. Feeds keep it."""
        total = hashlib.sha256(repr((self.channels, self.targets)).encode())
        for item in self.items:
            times = np.asarray(item.timestamps, "M8[us]" if item.timestamps.dtype.kind == "M" else np.int64)
            total.update(repr(item.id).encode() + times.tobytes() + item.values.tobytes())
            for frame in (item.known, item.ahead, item.estimates):
                if frame is not None:
                    total.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
            total.update(repr(item.static).encode() if item.static else b"")
        return total.hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """The cleaned table: id, time, the targets, the known and static columns, with the rows that lie ahead."""
        chosen = pd.Index(self.channels).get_indexer(self.targets)
        stamps, blocks, known = [], [], []
        for item in self.items:
            ahead = [] if item.ahead is None else [item.ahead]
            stamps.append(item.timestamps.append(ahead[0].index) if ahead else item.timestamps)
            blocks += [item.values[:, chosen], *(np.full((len(rows), len(chosen)), np.nan) for rows in ahead)]
            known += [] if item.known is None else [item.known, *ahead]
        frame = pd.DataFrame(np.concatenate(blocks), columns=list(self.targets), copy=False)
        if known:
            frame = pd.concat([frame, pd.concat(known, ignore_index=True)], axis=1)
        sizes = [len(index) for index in stamps]
        for name in self.static:
            if name not in self.id_columns:
                frame[name] = pd.Series([item.static[name] for item in self.items]).array.repeat(sizes)
        frame = frame.rename(columns={name: f"{name}_" for name in (ID_COLUMN, TIME_COLUMN)})
        frame.insert(0, TIME_COLUMN, stamps[0].append(stamps[1:]))
        if self.has_ids:
            labels = id_labels(self.id_columns, {item.id: item.keys for item in self.items}, frame.columns)
            for at, (name, cells) in enumerate(labels.items()):
                frame.insert(at, name, cells.repeat(sizes))
        return frame


def joined_id(keys: tuple[str, ...]) -> str | None:
    if len(keys) < 2:
        return keys[0] if keys else None
    return "/".join(key.replace("\\", "\\\\").replace("/", "\\/") for key in keys)


def id_labels(
    id_columns: Sequence[str], keys: Mapping[Any, Sequence[str]], taken: Collection[str] = (), even_one: bool = False
) -> dict[str, pd.api.extensions.ExtensionArray]:
    """The columns that name the items in an output, a cell an item: `item_id`, and the id columns if there are several.

    `keys` has each item's, by its id. A name among the output's own columns, `taken`, gets an underscore.
    """
    labels = {ID_COLUMN: pd.array(list(keys), TEXT)}
    for at, name in enumerate(id_columns if even_one or len(id_columns) > 1 else ()):
        while name in taken or name in labels:
            name += "_"
        labels[name] = pd.array([own[at] for own in keys.values()], TEXT)
    return labels


def log_notes(panel: Panel) -> None:
    """Send the notes to the logger "ssol": warnings as such, the rest as information."""
    for note in panel.notes:
        log.log(logging.WARNING if note in panel.warnings else logging.INFO, "%s", note)


def summarise(panel: Panel) -> dict[str, Any]:
    """What was read, in JSON's types."""
    values = np.concatenate([item.values for item in panel.items])
    columns = {name: _figures(values[:, at]) for at, name in enumerate(panel.channels)}
    items = {item.id: _extent([item.timestamps]) for item in panel.items if item.id is not None}
    return {
        "format": 1,
        **_extent([item.timestamps for item in panel.items]),
        "freq": panel.grid.freq,
        "timezone": panel.grid.timezone,
        "step": panel.grid.describe(),
        "channels": list(panel.channels),
        "targets": list(panel.targets),
        "known": list(panel.known),
        "static": list(panel.static),
        "missing": sum(figures["missing"] for figures in columns.values()),
        "columns": columns,
        "items": items,
        "skipped": panel.skipped,
        "notes": list(panel.notes),
        "warnings": list(panel.warnings),
    }


def _extent(indexes: list[pd.Index]) -> dict[str, Any]:
    start, end = min(index[0] for index in indexes), max(index[-1] for index in indexes)
    as_json = str if isinstance(start, pd.Timestamp) else int
    return {"rows": sum(map(len, indexes)), "start": as_json(start), "end": as_json(end)}


def _figures(column: np.ndarray) -> dict[str, Any]:
    seen = column[~np.isnan(column)]
    spread = (seen.min(), (seen / len(seen)).sum(), seen.max()) if len(seen) else ()
    figures = dict(zip_longest(("min", "mean", "max"), map(float, spread)))
    return {"values": len(seen), "missing": len(column) - len(seen), **figures}


def format_summary(summary: dict[str, Any]) -> str:
    lines = [
        f"{counted(summary['rows'], 'row')} × {counted(len(summary['channels']), 'channel')}, {summary['step']}, "
        f"from {summary['start']} to {summary['end']}"
    ]
    if summary["items"]:
        lines.append(f"{counted(len(summary['items']), 'item')}: {listed(summary['items'])}")
    if summary["targets"] != summary["channels"]:
        lines.append(f"To forecast: {listed(summary['targets'])}")
    if summary["known"]:
        lines.append(f"Known in advance: {listed(summary['known'])}")
    if summary["static"]:
        lines.append(f"Static: {listed(summary['static'])}")
    rows = [["channel", "values", "missing", "min", "mean", "max"]]
    for name, figures in list(summary["columns"].items())[:_SHOWN]:
        spread = ["" if figures[key] is None else f"{figures[key]:.6g}" for key in ("min", "mean", "max")]
        rows.append([printable(name), f"{figures['values']:,}", f"{figures['missing']:,}", *spread])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += ["", *("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)]
    if len(summary["columns"]) > _SHOWN:
        lines.append(f"… and {len(summary['columns']) - _SHOWN:,} more, which --json lists")
    if summary["notes"]:
        lines += ["", *(f"{'!' if note in summary['warnings'] else '-'} {note}" for note in summary["notes"])]
    return "\n".join(lines)
