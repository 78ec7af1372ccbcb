"""Giving a table back in its own shape, with its gaps filled. From text to text, only the gaps change."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.files import PathLike, atomic_path, check_output
from ssol.messages import counted, log
from ssol.panel.grid import SECOND, from_instants, offset_name
from ssol.panel.items import TEXT, Item, Panel
from ssol.tables.formats.delimited import LINE_END, lines_of
from ssol.tables.formats.layout import WORDS, cell_kind
from ssol.tables.raw import RawTable, Text, as_text
from ssol.tables.time.parsing import Stamps
from ssol.tables.write.files import TABLE_SUFFIXES, open_binary, write_table

Filled = Mapping[str | None, np.ndarray]
_QUANTITY = re.compile(r"[+-][\d.,]+ ?[^\W\d]*[°/µ²³\w]*")  # -5.6 °C


@dataclass(frozen=True, eq=False)
class Origin:
    """The arrays have one entry for each row that was used, in the table's own order.

    Where time runs across, `channels` are the columns of the times, and `positions` has one for each cell of them.
    """

    table: RawTable
    stamps: Stamps | None
    id_columns: list[str]
    ids: list[str | None]
    channels: dict[str, str]  # the panel's name for a channel -> the table's
    decimals: dict[str, str]
    rows: np.ndarray  # positions in `table.cells`
    codes: np.ndarray  # into `ids`
    positions: np.ndarray  # on the item's grid
    values: np.ndarray  # [row, channel], before repeated times were merged
    set_aside: list[str]  # columns of numbers that are no channels, though an older model may have them as such
    summed: bool = False  # the grid holds sums, which no cell of the table does


@dataclass(frozen=True, eq=False)
class Changes:
    """What filling does to a source table. Rows are positions in `origin.table.cells`."""

    origin: Origin
    cells: np.ndarray  # [used row, channel]: the value for each gap, NaN elsewhere
    before: np.ndarray  # for each new row, ascending: the row that it goes before
    labels: dict[str, list[Any]]  # the new rows' time and id cells
    values: np.ndarray  # [new row, channel]


def _complete(item: Item, filled: Filled) -> np.ndarray:
    given = filled.get(item.id, item.values)
    if given.shape != item.values.shape:
        raise DataError(f"Filled values of shape {given.shape} do not fit a table of {item.values.shape}.")
    return np.where(np.isnan(item.values), given, item.values)


def _plan_changes(panel: Panel, origin: Origin, filled: Filled) -> Changes:
    items = {item.id: item for item in panel.items}
    if origin.positions.ndim == 2:
        return _changes_across(items, origin, filled)
    channels = pd.Index(panel.channels).get_indexer(list(origin.channels))
    cells = np.full(origin.values.shape, np.nan)
    stamps, before, siblings, values = [], [], [], []
    for code, own in pd.Series(origin.codes).groupby(origin.codes).indices.items():
        item = items.get(origin.ids[code])
        if item is None:
            continue
        complete = np.where(channels >= 0, _complete(item, filled)[:, channels], np.nan)
        own = own[origin.positions[own] < len(complete)]  # the rest lie ahead
        positions, rows = origin.positions[own], origin.rows[own]
        cells[own] = np.where(np.isnan(origin.values[own]), complete[positions], np.nan)
        absent = np.flatnonzero(np.bincount(positions, minlength=len(complete)) == 0)
        if len(absent):
            by_time = np.argsort(positions, kind="stable")
            previous = by_time[np.searchsorted(positions[by_time], absent) - 1]
            newest_first = (np.diff(positions) < 0).mean() > 0.5
            turn = slice(None, None, -1 if newest_first else 1)
            before.append((rows[previous] + (not newest_first))[turn])
            siblings.append(own[previous][turn])
            stamps.append(_stamps_at(item, origin, own, absent)[turn])
            values.append(complete[absent][turn])
    if not stamps or origin.stamps is None:
        return Changes(origin, cells, np.zeros(0, np.int64), {}, cells[:0])

    times, places = stamps[0].append(stamps[1:]), np.concatenate(before)
    order = np.argsort(places, kind="stable")
    wall, new_wall = origin.stamps.wall, times.tz_localize(None).as_unit("us").asi8
    for sign in (1, -1):  # items that take turns, time by time, go on doing so
        if len(origin.ids) > 1 and not origin.stamps.is_epoch and (sign * np.diff(wall) >= 0).all():
            at = np.searchsorted(sign * wall, sign * new_wall, side="right")
            places = origin.rows[np.maximum(at, 1) - 1] + 1
            order = np.lexsort((sign * new_wall, places))
    times, like = times[order], origin.rows[np.concatenate(siblings)[order]]
    labels = {name: list(write(times)) for name, write in origin.stamps.writers.items()}
    labels |= {name: origin.table.cells[name].iloc[like].tolist() for name in origin.id_columns}
    return Changes(origin, cells, places[order], labels, np.concatenate(values)[order])


def _changes_across(items: dict[str | None, Item], origin: Origin, filled: Filled) -> Changes:
    cells, homeless = np.full(origin.values.shape, np.nan), 0
    for code, own in pd.Series(origin.codes).groupby(origin.codes).indices.items():
        if (item := items.get(origin.ids[code])) is not None:
            complete = np.r_[_complete(item, filled)[:, 0], np.nan]
            positions = origin.positions[own].clip(max=len(item.values))
            cells[own] = np.where(np.isnan(origin.values[own]), complete[positions], np.nan)
            complete[positions] = np.nan
            homeless += int((np.isnan(item.values[:, 0]) & ~np.isnan(complete[:-1])).sum())
    if homeless:
        message = "The table has no cell for %s; --filled-cells lists all that were filled."
        log.warning(message, counted(homeless, "filled value"))
    return Changes(origin, cells, np.zeros(0, np.int64), {}, cells[:0])


def _stamps_at(item: Item, origin: Origin, own: np.ndarray, positions: np.ndarray) -> pd.DatetimeIndex:
    stamps = origin.stamps
    assert stamps is not None  # rows with no time leave no position absent
    if stamps.is_number:
        first, last = stamps.wall[own].min(), stamps.wall[own].max()
        step = (last - first) / origin.positions[own].max() if last > first else SECOND
        return from_instants(first + np.rint(positions * step).astype(np.int64), None)
    times = item.timestamps[positions]
    if stamps.offsets is not None and np.ptp(stamps.offsets) == 0:  # the input's own offset, not --timezone
        times = times.tz_convert(stamps.zone or offset_name(stamps.offsets[0]))
    return times


def filled_frame(panel: Panel, filled: Filled) -> pd.DataFrame:
    """The input's columns and rows, with gaps replaced by `filled` and absent rows in their place.

    Each array is [time, channel] on its item's grid; NaN leaves a gap empty.
    """
    origin, frame = panel.origin, _flat_frame(panel, filled)
    if origin is None or origin.summed or not origin.table.from_frame:
        return frame
    table, levels = origin.table, len(origin.table.index_names)
    if levels:
        index = pd.MultiIndex.from_frame(frame.iloc[:, :levels], names=table.index_names)
        frame = frame.iloc[:, levels:].set_axis(index if levels > 1 else index.get_level_values(0))
    elif table.index is not None and len(table.index) == len(frame):
        frame = frame.set_axis(table.index)
    return frame.set_axis(pd.Index(table.labels[levels:]), axis=1)


def _flat_frame(panel: Panel, filled: Filled) -> pd.DataFrame:
    """As `filled_frame`, with a DataFrame's index among the columns."""
    origin = panel.origin
    if origin is None or origin.summed:
        items = tuple(replace(item, values=_complete(item, filled)) for item in panel.items)
        return replace(panel, items=items, targets=panel.channels).to_frame()
    table, changes = origin.table, _plan_changes(panel, origin, filled)
    count, added = len(table.cells), len(changes.before)
    keep = np.ones(count, bool)
    if not table.from_frame:
        keep = table.cells.notna().any(axis=1).to_numpy(copy=True)
        keep[origin.rows] = True
    order = np.insert(np.arange(count), changes.before, count + np.arange(added))
    order = order[np.r_[keep, np.ones(added, bool)][order]]

    channels = {column: at for at, column in enumerate(origin.channels.values())}
    columns = []
    for name, column in table.cells.items():
        column = (column.astype(TEXT) if name in table.packed else column).reset_index(drop=True)
        if name in channels:
            column = _channel(column, changes, channels[name])
        else:
            column = _extended(column, changes.labels.get(name), added)
            column = _typed(column) if table.text is not None and name not in origin.id_columns else column
        columns.append(column.iloc[order].reset_index(drop=True))
    labels = [name if label is None else label for name, label in zip(table.names, table.labels, strict=True)]
    return pd.concat(columns, axis=1).set_axis(table.names if len(set(labels)) < len(labels) else labels, axis=1)


def _channel(column: pd.Series, changes: Changes, at: int) -> pd.Series:
    origin = changes.origin
    gaps = np.isnan(origin.values[:, at])
    typed = column.dtype.kind in "iufb"
    if typed and not gaps.any() and not len(changes.before):
        return column
    values = (column if typed else pd.to_numeric(column, errors="coerce")).to_numpy(np.float64, True, np.nan)
    values[origin.rows] = np.where(gaps, changes.cells[:, at], origin.values[:, at])
    result = pd.Series(np.r_[values, changes.values[:, at]])
    if column.dtype.kind == "f":
        return result.astype(column.dtype)
    large = origin.rows[np.abs(origin.values[:, at]) >= 2**53]
    digits = as_text(column.iloc[large])
    digits = digits[digits.str.fullmatch(r"-?[0-9]{1,40}")]
    if len(digits):  # a float would round these
        result = result.astype(object)
        result[digits.index] = pd.Series([int(text) for text in digits], digits.index, dtype=object)
    elif (result % 1 == 0).all() and not len(large):
        result = result.astype(np.int64)
    return result


def _extended(column: pd.Series, labels: list[Any] | None, added: int) -> pd.Series:
    """The column with the new rows at its end, in its own type where that can hold them."""
    if not added:
        return column
    if labels is None:
        nullable = column.convert_dtypes() if column.dtype.kind in "iub" else column
        return nullable.reindex(range(len(column) + added))
    extra = pd.Series(labels)
    if isinstance(column.dtype, pd.StringDtype):
        extra = as_text(extra)
    elif isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(extra[~extra.isin(column.cat.categories)].unique())
    fits = extra.dtype.kind != "f" or column.dtype.kind not in "iu" or (extra % 1 == 0).all()
    return pd.concat([column, extra.astype(column.dtype) if fits else extra], ignore_index=True)


def _typed(column: pd.Series) -> pd.Series:
    """A column of a text file as numbers, if nothing of its text is lost that way."""
    cells = column.dropna()
    whole, short = r"(?:0|-?[1-9][0-9]{0,17})", r"-?(?:0|[1-9][0-9]{0,8})(?:\.[0-9]{1,6})?"
    for pattern, kind in ((whole, "Int64"), (short, "float64")):
        if len(cells) and cells.str.fullmatch(pattern).all():
            return column.astype(kind)
    return column


def write_filled(panel: Panel, filled: Filled, path: PathLike | None) -> None:
    """Write what `filled_frame` gives. A text file keeps its dialect, unless the suffix asks for or drops tabs."""
    origin = panel.origin
    text = origin.table.text if origin and not origin.summed else None
    name = "" if path is None else Path(path).name.lower()
    if origin is None or text is None or path is None or not _keeps_dialect(text, name):
        write_table(_flat_frame(panel, filled), path)
        return
    check_output(path, suffixes=TABLE_SUFFIXES)
    pieces = _rewritten(text, _plan_changes(panel, origin, filled))
    with atomic_path(path) as temporary, open_binary(temporary, compress=name.endswith(".gz")) as file:
        file.write(text.mark)
        while batch := "".join(islice(pieces, 10_000)):
            file.write(batch.encode(text.encoding, "replace"))


def _keeps_dialect(text: Text, name: str) -> bool:
    if name.endswith(".tsv"):
        return text.separator == "\t"
    return name.endswith((".csv", ".csv.gz")) and not text.named_tsv


def _rewritten(text: Text, changes: Changes) -> Iterator[str]:
    origin, table = changes.origin, changes.origin.table
    numbers = table.cells.index.to_numpy()
    columns = [table.names.index(name) for name in origin.channels.values()]
    marks = [origin.decimals[name] for name in origin.channels.values()]
    changed = np.flatnonzero(~np.isnan(changes.cells).all(axis=1))
    edits = dict(zip(numbers[origin.rows[changed]].tolist(), changed.tolist(), strict=True))
    # A new row follows the row before it, so that it stays above any blank line or footer.
    follows = pd.Series(changes.before).groupby(np.r_[numbers[0] - 1, numbers][changes.before]).indices
    labels = {table.names.index(name): cells for name, cells in changes.labels.items()}
    newline = found[0] if (found := LINE_END.search(text.content)) else "\n"

    separator = re.escape(text.separator)
    armed = re.compile(rf'(?:^|[{separator}\r\n])[\s"]*(?:[=@]|[+-](?![\d.]*(?:{separator}|\s*$)))')

    def put(cells: list[str], values: np.ndarray, style: list[str]) -> None:
        for column, value, mark in zip(columns, values.tolist(), marks, strict=True):
            if value == value:
                cells[column] = _cell(repr(value).removesuffix(".0").replace(".", mark), style[column], text.separator)

    def padded(line: str) -> list[str]:
        cells = _raw_cells(line.rstrip("\r\n"), text.separator)
        return cells + [""] * (len(table.names) - len(cells))

    for number, line in _numbered_records(text, int(numbers[0])):
        if number in edits:
            cells = padded(line)
            put(cells, changes.cells[edits[number]], cells)
            line = text.separator.join(cells) + line[len(line.rstrip("\r\n")) :]
        if number in follows:
            style, added = padded(line), []
            for row in follows[number]:
                cells = ["NA" if text.separator == " " else ""] * len(table.names)
                for column, written in labels.items():
                    label = written[row]
                    label = repr(float(label)).removesuffix(".0") if isinstance(label, float) else str(label)
                    cells[column] = _cell(label, style[column], text.separator)
                put(cells, changes.values[row], style)
                added.append(text.separator.join(cells))
            ended = line.endswith(("\r", "\n"))
            line += newline * (not ended) + newline.join(added) + newline * ended
        yield _disarmed(line, text.separator) if armed.search(line) else line


def _disarmed(lines: str, separator: str) -> str:
    """With an apostrophe before each text that a spreadsheet would run."""
    mark = re.escape(separator)

    def disarm(found: re.Match[str]) -> str:
        opening, cell = found[1] or "", found[2] or found[3]
        content = cell.removesuffix('"' * bool(opening)).strip()
        is_text = content.startswith(("=", "+", "-", "@")) and cell_kind(content) == WORDS
        return f"{opening}'{cell}" if is_text and not _QUANTITY.fullmatch(content) else found[0]

    return re.sub(rf'( *")((?:[^"]|"")*")|([^{mark}\r\n]+)', disarm, lines)


def _numbered_records(text: Text, first: int) -> Iterator[tuple[int, str]]:
    """The text in pieces, each with the number of its first line: one for each record from line `first` on."""
    lines = lines_of(text.content)
    yield from enumerate(islice(lines, first - 1), 1)
    rest = "".join(lines)
    mark = re.escape(text.separator)
    whole = rf'(?:(?<![^{mark}\r\n]) *"[^"]*+(?:""[^"]*+)*+"|[^\r\n])++(?:\r\n?|\n)?|\r\n?|\n'
    for record in (found[0] for found in re.finditer(whole, rest)) if '"' in rest else lines_of(rest):
        yield first, record
        first += 1 + len(LINE_END.findall(record.rstrip("\r\n")))


def _raw_cells(line: str, separator: str) -> list[str]:
    """A record's cells with their quotes and padding."""
    if separator == " ":
        return re.findall(r'"(?:[^"]|"")*"\S*|\S+', line)
    if '"' not in line:
        return line.split(separator)
    mark = re.escape(separator)
    return re.findall(rf'{mark}((?: *"(?:[^"]|"")*")?[^{mark}]*)', separator + line)


def _cell(content: str, like: str, separator: str) -> str:
    if like.lstrip().startswith('"') or any(char in content for char in (separator, '"', "\r", "\n")):
        return '"' + content.replace('"', '""') + '"'
    return content
