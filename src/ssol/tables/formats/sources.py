"""From a path, standard input or a DataFrame to a raw table. A file's content, not its name, tells its format.

Two formats have a series on each line: the Monash archive's .tsf, and GluonTS's JSON lines.
"""

import gzip
import io
import json
import os
import re
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssol import limits
from ssol.errors import DataError
from ssol.messages import Notes, listed, printable, quoted
from ssol.panel.grid import Grid
from ssol.panel.items import ID_COLUMN, TIME_COLUMN
from ssol.tables.formats.arrow import from_arrow, read_parquet
from ssol.tables.formats.delimited import read_delimited
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, Text, unique_names

_MARKS = {"\ufeff".encode(name): name for name in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")}
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted workbook",
    rb"%PDF": "a PDF",
    rb"\xfd7zXZ": "an xz archive",
    rb"BZh9": "a bzip2 archive",
    rb"\x28\xb5\x2f\xfd": "a zstd archive",
    rb"ARROW1": "an Arrow file",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>]|\?xml )": "a web page or XML, as a failed download leaves",
    rb'\s*\[?\s*\{\s*"[^"\n]*"\s*:': "JSON",
}
TSF = re.compile(rb"(?is)(?<![^\r\n])@attribute\s.*[\r\n]@data\s")
JSON_LINES = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[?\s*\{(?:.*?[,\s])?"target"\s*:\s*\[', re.S)
_TSF_STEPS = {"half_hourly": "30min", "minutely": "min", "secondly": "s"}


def load(source: Any, options: ReadOptions, freq: str | None, notes: Notes) -> RawTable:
    """`freq` is the step of a file that gives only each series' start."""
    if type(source).__name__ == "LazyFrame":
        source = source.collect()
    if isinstance(source, pd.DataFrame | pd.Series):
        unnamed = isinstance(source, pd.Series) and source.name is None
        return _from_frame(pd.DataFrame({"value": source} if unnamed else source))
    if hasattr(type(source), "__arrow_c_stream__"):
        return _from_frame(from_arrow(source))
    if isinstance(source, np.ndarray | list | tuple | range | dict):
        try:
            frame = pd.DataFrame(source)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"Cannot read this {type(source).__name__} as a table ({quoted(error)}); give numbers, rows or columns."
            ) from None
        return _from_frame(frame)
    if isinstance(source, io.IOBase):
        name = "The open file"
    elif isinstance(source, str | os.PathLike):
        name = "Standard input" if source == "-" else printable(os.fspath(source))
    else:
        kind = type(source).__name__
        raise DataError(f"Cannot read a {kind} as a table; give a path, a list, an array or a DataFrame.")
    data = _read_bytes(source, name)
    if data.startswith(b"\x1f\x8b"):
        data = _unzipped(data, name)
    if not data or data.isspace():
        raise DataError(f"{name} is empty; give a file with a row for each time and at least one numeric column.")
    for start, kind in _UNREAD.items():
        if re.match(start, data[:1000]) and not JSON_LINES.match(data[:1_000_000]):
            raise DataError(f"{name} is {kind}; save the table as CSV, Parquet or xlsx.")
    if data.startswith(b"PAR1") and b"\0" in data:
        _point_out_idle(options, notes, "Parquet", "sheet", "header", "separator", "encoding")
        frame, packed = read_parquet(data, name)
        return replace(_from_frame(frame), packed=unique_names(packed))
    if data.startswith(b"PK\x03\x04"):
        from ssol.tables.formats.workbook import read_workbook

        _point_out_idle(options, notes, "a workbook", "separator", "encoding")
        return read_workbook(data, name, options, notes)
    _point_out_idle(options, notes, "a text file", "sheet")
    text = _decoded(data, name, options.encoding, notes)
    del data
    if TSF.search(text.utf8[:20_000]):
        return _from_frame(read_tsf(text.content, name, freq))
    if JSON_LINES.match(text.utf8[:1_000_000]):
        return _from_frame(read_json_lines(text.content, name, freq, notes))
    return read_delimited(text, options, notes)


def _point_out_idle(options: ReadOptions, notes: Notes, kind: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            notes.warn(f"--{name} has no effect on {kind}.")


def _decoded(data: bytes, name: str, encoding: str | None, notes: Notes) -> Text:
    """In the encoding that a byte-order mark or the user names; else in UTF-8, or as Excel saves CSV in the West."""
    mark, encoding = next(((mark, own) for mark, own in _MARKS.items() if data.startswith(mark)), (b"", encoding))
    data = data.removeprefix(mark)
    try:
        if encoding is None and not data.isascii() and data.decode(errors="replace").encode() != data:
            encoding = "cp1252"
            notes.say("The text is not UTF-8 and was read as cp1252; if names look wrong, give --encoding.")
        utf8 = data.decode(encoding).encode() if encoding else data
    except UnicodeError:
        utf8 = b"\0"
    if utf8.count(0, 0, 1000) > len(utf8[:1000]) / 20:
        raise DataError(f"{name} is not text in a known encoding; give CSV, Parquet or xlsx, or name its --encoding.")
    return Text(utf8, "", encoding or "utf-8", mark, name.lower().endswith(".tsv"))


def _read_bytes(source: Any, name: str) -> bytes:
    try:
        if isinstance(source, io.IOBase) or source == "-":
            data = _read_at_most(sys.stdin.buffer if source == "-" else source, limits.MAX_TEXT_BYTES)
        elif Path(source).expanduser().stat().st_size > limits.MAX_TEXT_BYTES:
            data = None
        elif Path(source).expanduser().is_file():  # its size is known, so it needs no growing buffer
            data = Path(source).expanduser().read_bytes()
        else:
            with Path(source).expanduser().open("rb") as file:
                data = _read_at_most(file, limits.MAX_TEXT_BYTES)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {name}: {cause}; give the path of a table.") from None
    if data is None or len(data) > limits.MAX_TEXT_BYTES:
        raise DataError(f"{name} is larger than the limit of {limits.MAX_TEXT_BYTES:,} bytes; give a part of it.")
    return data


def _read_at_most(file: Any, limit: int) -> bytes:
    """The whole stream, or a little over `limit` bytes of it."""
    buffer = io.BytesIO()
    while buffer.tell() <= limit and (chunk := file.read(1 << 22)):
        buffer.write(chunk.encode() if isinstance(chunk, str) else chunk)
    return buffer.getvalue()


def _unzipped(data: bytes, name: str) -> bytes:
    """What does not fit the free size is first only measured, so that a refusal takes little memory."""
    try:
        with gzip.open(io.BytesIO(data)) as file:
            unpacked = _read_at_most(file, limits.FREE_BYTES)
            while file.read(1 << 22):
                limits.check_unpacked(name, len(data), file.tell())
            limits.check_unpacked(name, len(data), size := file.tell())
            if size > len(unpacked):
                file.rewind()
                unpacked = _read_at_most(file, size)
    except (OSError, EOFError, zlib.error):
        raise DataError(f"{name} is a damaged or cut-off gzip file; fetch or pack it again.") from None
    return unpacked


def _from_frame(frame: pd.DataFrame) -> RawTable:
    limits.check_channels(frame.shape[1])
    limits.check_cells(*frame.shape)
    index = frame.index
    numbering = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    levels = [] if numbering else [pd.Series(index.get_level_values(at)) for at in range(index.nlevels)]
    index_names = [] if numbering else list(index.names)
    labels = [*index_names, *frame.columns]
    cells = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis=1)
    cells = pd.concat([*levels, cells], axis=1) if levels else cells
    # The columns are named first, so that an index that repeats one of them does not take its name.
    names = unique_names([*frame.columns, *("index" if name is None else name for name in index_names)])
    cells.columns = names[frame.shape[1] :] + names[: frame.shape[1]]
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return RawTable(cells, labels, True, index_names, index if numbering else None)


@dataclass(frozen=True, eq=False)
class _Line:
    name: str
    start: pd.Timestamp | None
    values: np.ndarray  # [time, channel]


def read_tsf(text: str, name: str, freq: str | None) -> pd.DataFrame:
    """`freq` is the step, where the file names none."""
    head, body = re.split(r"(?im)^@data\s", io.StringIO(text, newline=None).read(), maxsplit=1)
    kinds = [kind.lower() for kind in re.findall(r"(?im)^@attribute\s+\S+\s+(\w+)", head)]
    if step := re.search(r"(?im)^@frequency\s+(\S+)", head):
        freq = _TSF_STEPS.get(step[1].lower(), step[1].replace("_", " "))
    series: list[_Line] = []
    for number, line in enumerate(body.splitlines(), len((head + "@data\n").splitlines()) + 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            *attributes, values = line.strip().split(":")
            own = list(zip(kinds, attributes, strict=True))
            label = "/".join(cell for kind, cell in own if kind == "string") or str(len(series) + 1)
            starts = [_start(re.sub(r" (\d+)-(\d+)-", r" \1:\2:", cell)) for kind, cell in own if kind == "date"]
            numbers = np.array(values.replace("?", "nan").split(","), np.float64)
        except ValueError as error:
            raise DataError(
                f"Line {number:,} of {name} is no series as its header has them ({quoted(error)})."
            ) from None
        series.append(_Line(label, starts[0] if starts else None, numbers[:, None]))
    return _long_table(series, name, freq)


def read_json_lines(text: str, name: str, freq: str | None, notes: Notes) -> pd.DataFrame:
    series, unused = list[_Line](), dict[str, None]()
    try:
        lines = (line for line in io.StringIO(text, newline=None) if line.strip())
        for entry in json.loads(text) if text.lstrip().startswith("[") else map(json.loads, lines):
            values = np.atleast_2d(np.array(entry["target"], np.float64)).T
            start = _start(str(entry["start"])) if "start" in entry else None
            series.append(_Line(str(entry.get(ID_COLUMN, len(series) + 1)), start, values))
            unused |= dict.fromkeys(key for key in entry if key not in ("start", "target", ID_COLUMN))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DataError(
            f'Cannot read series {len(series) + 1:,} of {name} ({quoted(error)}); give each a "start" and a "target".'
        ) from None
    if unused:
        notes.say(f"Left out as not the target: {listed(unused)}.")
    return _long_table(series, name, freq)


def _start(text: str) -> pd.Timestamp:
    """Both formats put the year first. pandas would read 02/01/2024 month first, without a word."""
    if not re.match(r"\s*\d{4}", text):
        raise ValueError(f"the start {text} must begin with its year")
    return pd.Timestamp(text)


def _long_table(series: list[_Line], name: str, freq: str | None) -> pd.DataFrame:
    if not series:
        raise DataError(f"{name} holds no series; give a file with one on each line.")
    if len({(one.start is None, one.start and one.start.tz, one.values.shape[1:]) for one in series}) > 1:
        raise DataError(f"The series of {name} differ in their channels, or in how they give their start; mend that.")
    names = pd.Index([one.name for one in series])
    if names.has_duplicates:
        raise DataError(f"{name} has two series named {quoted(names[names.duplicated()][0])}; name them apart.")
    lengths, width = [len(one.values) for one in series], series[0].values.shape[1]
    limits.check_cells(sum(lengths), width)
    columns = ["value"] if width == 1 else [f"value_{at + 1}" for at in range(width)]
    frame = pd.DataFrame(np.concatenate([one.values for one in series]), columns=columns)
    if series[0].start is not None:
        if freq is None:
            raise DataError(f"{name} says when each series starts but not its step; give --freq, such as h or D.")
        first, *rest = (Grid(freq).shifted(one.start, np.arange(len(one.values))) for one in series)
        frame.insert(0, TIME_COLUMN, first.append(rest))
    frame.insert(0, ID_COLUMN, pd.Categorical.from_codes(np.arange(len(names)).repeat(lengths), names))
    return frame
