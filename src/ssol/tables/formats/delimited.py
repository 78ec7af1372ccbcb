"""CSV and its relatives, split into cells that stay text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from ssol.errors import DataError
from ssol.limits import check_cells, check_channels
from ssol.messages import Notes, counted, quoted
from ssol.tables.formats.headers import DATE, EMPTY, NUMBER, TEXT, cell_kind, find_layout
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, Text, unique_names

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 400, 60_000


def lines_of(text: str, start: int = 0) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text, start))


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, with the number of lines read up to its end."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        raise DataError("A cell runs on for over 100,000 characters; close its quote, or check the file.") from None


def read_delimited(data: bytes, name: str, options: ReadOptions, notes: Notes) -> RawTable:
    # A table has too few words for guessing by language, so the sample is one byte: the first encoding that fits wins.
    encodings = [options.encoding] if options.encoding else _ENCODINGS
    decoded = from_bytes(data, steps=1, chunk_size=1, threshold=100, cp_isolation=encodings, preemptive_behaviour=False)
    match = decoded.best()
    content = "" if match is None else str(match).removeprefix("\ufeff")
    if match is None or content.count("\0", 0, 1000) > len(content[:1000]) / 20:
        raise DataError(f"{name} is not text in a known encoding; give CSV, Parquet or xlsx, or name its --encoding.")
    if not options.encoding and not match.encoding.startswith("utf"):
        notes.say(f"The text is not UTF-8 and was read as {match.encoding}; if names look wrong, give --encoding.")

    lines = _sample(content, options.header or 0)
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    separator = options.separator or (declared[1] if declared and declared[1].isascii() else _find_separator(lines))
    head = list(records(lines, separator))
    check_channels(max((len(cells) for _, cells in head), default=0))
    layout = find_layout([cells for _, cells in head], options.header, notes)
    above = head[layout.first - 1][0] if layout.first else 0
    width, as_read = len(layout.labels), content.isascii() and len(content) == len(data)
    body = _body(data if as_read else content.encode(), len("".join(lines[:above]).encode()))
    count = max(_count(body, b"\n"), _count(body, b"\r") if "\r" in content else 0) + 1
    check_cells(count, width)
    padded = separator == " " or f'{separator} "' in "".join(lines)
    cells = None if padded else _split_even(body, separator, width, count)
    if cells is None:
        cells = _split_uneven(str(body, "utf-8"), separator, width, above, notes)
    else:
        cells.index = pd.RangeIndex(above + 1, above + 1 + count)
    cells.columns = unique_names(layout.labels)
    text = Text(content, separator, match.encoding, identify_sig_or_bom(data[:8])[1], name.lower().endswith(".tsv"))
    return RawTable(cells, layout.labels, text=text)


def _body(utf8: bytes, start: int) -> memoryview:
    """The rows of data without their last line ends, and without a copy."""
    tail = utf8[-100_000:]
    return memoryview(utf8)[start : len(utf8) - len(tail) + len(tail.rstrip(b"\r\n\x1a"))]


def _count(body: memoryview, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    codes, step = np.frombuffer(body, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[at : at + step] == byte[0])) for at in range(0, len(codes), step))


def _sample(content: str, at_least: int) -> list[str]:
    lines, size = [], 0
    for line in islice(lines_of(content), min(at_least, len(content)) + _SAMPLE_LINES):
        lines.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) >= at_least + 20:
            break
    return lines


def _find_separator(lines: list[str]) -> str:
    """The mark that cuts the lines into the largest share of numbers and dates."""
    shares, tail = {}, [line for line in lines if line.strip(" \t\r\n,;")][-40:]
    for mark in "\t;|, ":
        rows = [cells[:200] for _, cells in records(tail, mark)]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows) > 0:
            kinds = Counter(cell_kind(cell) for row in rows for cell in row)
            shares[mark] = (kinds[NUMBER] + kinds[DATE]) / max(1, kinds.total() - kinds[EMPTY])
    rival = max((share for mark, share in shares.items() if mark != " "), default=0)
    if rival and " " in shares and shares[" "] < max(0.9, rival + 0.1):
        del shares[" "]
    best = max(shares, key=lambda mark: shares[mark], default=",")
    named_once = lines and cell_kind(lines[0]) == TEXT and (best == " " or best not in lines[0])
    whole = [cell_kind(line) for line in lines[1:]]
    if named_once and TEXT not in whole and all(line.count(",") < 2 and "  " not in line for line in lines):
        spaced = best == " " and len(lines[0].split()) == len(tail[-1].split())
        return best if spaced or best not in ", " else ";"  # one column, with decimal commas or spaced thousands
    return best


def _split_even(body: memoryview, separator: str, width: int, count: int) -> pd.DataFrame | None:
    """At Arrow's speed, if every line is one record of `width` cells."""
    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 22, width << 14), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=width > 1),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.to_pandas(use_threads=False) if table.num_rows == count else None


def _split_uneven(body: str, separator: str, width: int, above: int, notes: Notes) -> pd.DataFrame:
    rows: list[list[str]] = []
    numbers, short, blocks, done = [], [], [], 0

    def flush() -> None:
        block = pd.DataFrame(rows, columns=range(width), dtype="str")
        blocks.append(block.where(block != ""))
        rows.clear()

    for end, cells in records(lines_of(body), separator):
        line, spans_lines, done = above + done + 1, end > done + 1, end
        if spans_lines and any(_holds_record(cell, separator, width) for cell in cells):
            raise DataError(f"A quote opens on line {line:,} and swallows the rows after it; close or remove it.")
        if len(cells) != width:
            if width > 1 and not "".join(cells).strip():
                continue
            is_data = not {NUMBER, DATE}.isdisjoint(map(cell_kind, cells))
            if is_data and "".join(cells[width:]).strip():
                raise DataError(
                    f"Line {line:,} has {len(cells)} cells where the table has {width}, the last being "
                    f"{quoted(cells[-1])}; put quotes round cells that hold the separator, or remove the line."
                )
            short += [line] if is_data and len(cells) < width else []
            cells = (cells + [""] * width)[:width]
        rows.append(cells)
        numbers.append(line)
        if len(rows) * width > 1_000_000:
            flush()
    flush()
    if short:
        notes.warn(
            f"Found too few cells on {counted(len(short), 'line')}, first on line {short[0]:,}; "
            "the last columns count as empty there."
        )
    return pd.concat(blocks).set_axis(pd.Index(numbers, dtype="int64"))


def _holds_record(cell: str, separator: str, width: int) -> bool:
    inner = (line.split(separator) for line in cell.splitlines()[1:])
    return any(len(cells) >= width and not {NUMBER, DATE}.isdisjoint(map(cell_kind, cells)) for cells in inner)
