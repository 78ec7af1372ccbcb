"""CSV and its relatives, split into cells that stay text."""

import csv
import io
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
_ENDLESS = "A cell runs on for over 100,000 characters; close its quote, or check the file."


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
        raise DataError(_ENDLESS) from None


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
    as_read = content.isascii() and len(content) == len(data)
    body = _body(data if as_read else content.encode(), len("".join(lines[:above]).encode()))
    if separator == " " or f'{separator} "' in "".join(lines):  # Arrow knows no padding
        bare = io.StringIO()
        csv.writer(bare, delimiter=separator).writerows(r for _, r in records(lines_of(str(body, "utf-8")), separator))
        body = _body(bare.getvalue().encode(), 0)
    cells = _split(body or memoryview(b"\n"), separator, len(layout.labels), above, notes)
    cells.columns = unique_names(layout.labels)
    text = Text(content, separator, match.encoding, identify_sig_or_bom(data[:8])[1], name.lower().endswith(".tsv"))
    return RawTable(cells, layout.labels, text=text)


def _body(utf8: bytes, start: int) -> memoryview:
    """The rows of data without their last line ends, and without a copy."""
    tail = utf8[-100_000:]
    return memoryview(utf8)[start : len(utf8) - len(tail) + len(tail.rstrip(b"\r\n\x1a"))]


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


def _split(body: memoryview, separator: str, width: int, above: int, notes: Notes) -> pd.DataFrame:
    """The records, by the line on which each starts. Those of another width are cut or padded."""
    blocks = np.array_split(np.frombuffer(body, np.uint8), 1 + len(body) // 2**18)
    count = 1 + max(sum(int(np.count_nonzero(block == end)) for block in blocks) for end in b"\r\n")
    check_cells(count, width)
    names, odd = [str(at) for at in range(width)], dict[int, str]()
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=width > 1)
    parsing.newlines_in_values = any(ord('"') in block for block in blocks)
    parsing.invalid_row_handler = lambda row: odd.update({row.number - 1: row.text}) or "skip"
    reading = pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 22, width << 14), use_threads=False)
    types = dict.fromkeys(names, pa.large_string())
    text = pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False)
    try:
        cells = pyarrow.csv.read_csv(pa.BufferReader(body), reading, parsing, text).to_pandas(use_threads=False)
    except pa.ArrowInvalid:
        raise DataError(_ENDLESS) from None
    rows = {at: next(records([text], separator))[1] for at, text in odd.items()}
    if rows:
        evened = [[cell or None for cell in (row + [""] * width)[:width]] for row in rows.values()]
        cells.index = pd.RangeIndex(len(cells) + len(rows)).difference(list(rows))
        cells = pd.concat([cells, pd.DataFrame(evened, list(rows), names, "str")]).sort_index()
    even = len(cells) == count
    cells.index = pd.RangeIndex(count) + above + 1 if even else _first_lines(body, cells, separator, above)
    _check_widths({cells.index[at]: row for at, row in rows.items()}, width, notes)
    return cells.drop(cells.index[[at for at, row in rows.items() if not "".join(row).strip()]]) if rows else cells


def _first_lines(body: memoryview, cells: pd.DataFrame, separator: str, above: int) -> np.ndarray:
    """For a table with blank lines, or with line ends inside its cells."""
    lines = [at for at, line in enumerate(bytes(body).splitlines(), above + 1) if line or cells.shape[1] == 1]
    long = [column[column.str.contains("[\r\n]", na=False)] for _, column in cells.items()]
    spans = np.ones(len(cells), np.int64)
    for at, cell in pd.concat(long).sort_index().items():
        inner = [line.split(separator) for line in re.split("[\r\n]+", cell)[1:]]
        if any(len(row) >= cells.shape[1] and _is_data(row) for row in inner):
            line = lines[spans[:at].sum()]
            raise DataError(f"A quote opens on line {line:,} and swallows the rows after it; close or remove it.")
        spans[at] += len(inner)
    return np.array(lines, np.int64).take(np.cumsum(spans) - spans, mode="clip")


def _is_data(row: list[str]) -> bool:
    return not {NUMBER, DATE}.isdisjoint(map(cell_kind, row))


def _check_widths(rows: dict[int, list[str]], width: int, notes: Notes) -> None:
    for line, row in rows.items():
        if "".join(row[width:]).strip() and _is_data(row):
            raise DataError(
                f"Line {line:,} has {len(row)} cells where the table has {width}, the last being "
                f"{quoted(row[-1])}; put quotes round cells that hold the separator, or remove the line."
            )
    if short := [line for line, row in rows.items() if len(row) < width and _is_data(row)]:
        notes.warn(
            f"Found too few cells on {counted(len(short), 'line')}, first on line {short[0]:,}; "
            "the last columns count as empty there."
        )
