"""CSV and its relatives, split into cells that stay text."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ssol.errors import DataError
from ssol.limits import MAX_CHANNELS, check_cells, check_channels
from ssol.messages import Notes, counted, quoted
from ssol.panel.items import TEXT
from ssol.tables.cells.dates import has_usual_date
from ssol.tables.formats import arrow, layout
from ssol.tables.formats.layout import DATE, EMPTY, NUMBER, WORDS, Rows, cell_kind, is_data
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, Text, unique_names

LINE_END = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_OF_BYTES = re.compile(_LINE.pattern.encode())
_QUOTED_LINE = re.compile(r'"((?:[^"]|"")*+)"[,;\t]*(\s*)')
_BREAK = re.compile(rb'\n(?:[^0-9\n]*+\n|"?#)')
_STACKED_BYTES = 1_000_000  # as far as other tables are looked for
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 400, 60_000


def lines_of(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _parse(
    text: bytes | memoryview, separator: str, types: list[pa.DataType], has_quotes: bool = True
) -> tuple[pa.Table, dict[int, pyarrow.csv.InvalidRow]]:
    """The records that have a cell for each of `types`, and the others by their place among all."""
    columns, odd = {str(at): kind for at, kind in enumerate(types)}, dict[int, pyarrow.csv.InvalidRow]()
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes)
    parsing.ignore_empty_lines = len(types) > 1
    parsing.invalid_row_handler = lambda row: odd.update({row.number - 1: row}) or "skip"
    block = max(1 << 22, len(types) << 14)
    reading = pyarrow.csv.ReadOptions(column_names=list(columns), block_size=block, use_threads=False)
    cells = pyarrow.csv.ConvertOptions(column_types=columns, null_values=[""], strings_can_be_null=True)
    cells.check_utf8 = False
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(text or b"\n"), reading, parsing, cells), odd
    except pa.ArrowInvalid:
        raise DataError("A cell runs on for megabytes; close its quote, or check the file.") from None


def _records(lines: list[str], separator: str) -> list[list[str]]:
    """Each record's cells. Quotes are left to Arrow, which takes one width at a time, and so counts them first."""
    text = _unpadded("".join(lines), separator)
    if '"' not in text:
        return [bare.split(separator) if (bare := line.rstrip("\r\n")) else [] for line in lines_of(text)]
    single, odd = _parse(text.encode(), separator, [pa.string()])
    rows = {at: row.text.split(separator) for at, row in odd.items()}
    quoting = sorted((row.actual_columns, at) for at, row in odd.items() if '"' in row.text)
    for width, group in groupby(quoting, itemgetter(0)):
        places = [at for _, at in group]
        if width <= MAX_CHANNELS:
            table, _ = _parse("\n".join(odd[at].text for at in places).encode(), separator, [pa.string()] * width)
            for at, row in zip(places, table.to_pylist(), strict=True):
                rows[at] = [cell or "" for cell in row.values()]
    others = ([] if cell is None else [cell] for cell in single[0].to_pylist())
    return [rows.get(at) or next(others) for at in range(len(single) + len(odd))]


def _unpadded(text: str, separator: str) -> str:
    """Arrow knows no padding: neither before a quote, nor between the cells of aligned columns."""
    mark = re.escape(separator)
    if separator != " ":
        return re.sub(rf'(?<![^{mark}\r\n]) *("(?:[^"]|"")*+")', r"\1", text) if ' "' in text else text
    text = re.sub(r'(?<!\S)("(?:[^"]|"")*+")|[ \t]+', lambda found: found[1] or " ", text)
    return re.sub(r"(?<![^\r\n]) | (?![^\r\n])", "", text)


def _lines_in(rows: Rows) -> int:
    return len(rows) + sum(len(LINE_END.findall(",".join(row))) for row in rows)


def read_delimited(text: Text, options: ReadOptions, notes: Notes) -> RawTable:
    """`text` has yet to get its separator."""
    utf8 = text.utf8
    lines = _sample(utf8, options.header or 0)
    if is_quoted_by_line(lines):
        notes.say("Each line was saved as one cell, and was split.")
        utf8 = "".join(map(_unquoted, lines_of(utf8.decode()))).encode()
        lines = _sample(utf8, options.header or 0)
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    separator = options.separator or (declared[1] if declared and declared[1].isascii() else _find_separator(lines))
    start, end = _table_lines(utf8, separator, options.header, notes)
    if start or end:
        lines = _sample(utf8, max(start, options.header or 0))[:end]
    head = _records(lines[start:], separator)
    check_channels(max(map(len, head), default=0))
    rows = layout.without_comments(head, separator == " ", blank=options.header is None)
    labels, first = layout.find_layout([*[[]] * start, *rows], options.header, notes)
    commented = max((at + 1 for at, row in enumerate(rows) if row != head[at]), default=0)
    above = start + _lines_in(head[: max(commented, first - start)])
    body = _body(utf8[: _size_of(utf8, end)] if end else utf8, _size_of(utf8, above))
    if separator == " " or f'{separator} "' in "".join(lines):
        body = memoryview(_unpadded(str(body, "utf-8"), separator).encode())
    cells = _split(body, separator, len(labels), above, notes)
    cells.columns = unique_names(labels)
    packed = [name for name, kind in cells.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    return RawTable(cells, labels, text=replace(text, utf8=utf8, separator=separator), packed=packed)


def _size_of(utf8: bytes, lines: int) -> int:
    return sum(len(line[0]) for line in islice(_LINE_OF_BYTES.finditer(utf8), lines))


def _body(utf8: bytes, start: int) -> memoryview:
    """The rows of data without their last line ends, and without a copy."""
    tail = utf8[-100_000:]
    return memoryview(utf8)[start : len(utf8) - len(tail) + len(tail.rstrip(b"\r\n\x1a"))]


def _sample(utf8: bytes, at_least: int) -> list[str]:
    lines, size = [], 0
    for line in islice(_LINE_OF_BYTES.finditer(utf8), min(at_least, len(utf8)) + _SAMPLE_LINES):
        lines.append(line[0].decode())
        size += len(line[0])
        if size > _SAMPLE_CHARACTERS and len(lines) >= at_least + 20:
            break
    return lines


def _unquoted(line: str) -> str:
    found = _QUOTED_LINE.fullmatch(line)
    return found[1].replace('""', '"') + found[2] if found else line


def _is_one_value(text: str) -> bool:
    kind = cell_kind(text)
    return has_usual_date(text) or not re.search(r"[,;\t|]", text) if kind == DATE else kind != WORDS


def is_quoted_by_line(lines: list[str]) -> bool:
    """Whether a spreadsheet took each line for one cell, and saved it so."""
    inner = [bare for line in lines if (bare := _unquoted(line)) != line and not _is_one_value(bare.strip())]
    if len(inner) < 3:
        return False
    bare_lines = list(map(_unquoted, lines))
    separator = _find_separator(bare_lines)
    widths = Counter(len(row) for row in _records(bare_lines, separator) if is_data(row))
    width = max(widths, key=widths.__getitem__, default=0)
    return width > 1 and sum(len(row) == width and is_data(row) for row in _records(inner, separator)) > 1


def _table_lines(utf8: bytes, separator: str, header: int | None, notes: Notes) -> tuple[int, int | None]:
    """The lines above the table, and those down to its end if another follows."""
    top = utf8[:_STACKED_BYTES].rstrip()
    breaks = [found.start() for found in _BREAK.finditer(top if b"\n" in top else top.replace(b"\r", b"\n"))]
    if not breaks:
        return 0, None
    rows = _records(_sample(top[: breaks[-1] + _SAMPLE_CHARACTERS].rpartition(b"\n")[0] or top, len(top)), separator)
    start, end = layout.choose_table(rows, header, notes)
    return _lines_in(rows[:start]), None if end is None else _lines_in(rows[:end])


def _find_separator(lines: list[str]) -> str:
    """The mark that cuts the lines into the largest share of numbers and dates."""
    shares, tail = {}, [line for line in lines if line.strip(" \t\r\n,;")][-40:]
    for mark in "\t;|, ":
        rows = [cells[:200] for cells in _records(tail, mark)]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows) > 0:
            kinds = Counter(cell_kind(cell) for row in rows for cell in row)
            shares[mark] = (kinds[NUMBER] + kinds[DATE]) / max(1, kinds.total() - kinds[EMPTY])
    rival = max((share for mark, share in shares.items() if mark != " "), default=0)
    if rival and " " in shares and shares[" "] < max(0.9, rival + 0.1):
        del shares[" "]
    best = max(shares, key=lambda mark: shares[mark], default=",")
    named_once = lines and cell_kind(lines[0]) == WORDS and (best == " " or best not in lines[0])
    whole = [cell_kind(line) for line in lines[1:]]
    if named_once and WORDS not in whole and all(line.count(",") < 2 and "  " not in line for line in lines):
        spaced = best == " " and len(lines[0].split()) == len(tail[-1].split())
        return best if spaced or best not in ", " else ";"  # one column, with decimal commas or spaced thousands
    return best


def _split(body: memoryview, separator: str, width: int, above: int, notes: Notes) -> pd.DataFrame:
    """The records, by the line on which each starts. Those of another width are cut or padded."""
    blocks = np.array_split(np.frombuffer(body, np.uint8), 1 + len(body) // 2**18)
    count = 1 + max(sum(int(np.count_nonzero(block == end)) for block in blocks) for end in b"\r\n")
    check_cells(count, width)
    packed = _repeating(body, separator, width) if count >= arrow.PACKED_ROWS else ()
    types = [pa.dictionary(pa.int32(), pa.string()) if at in packed else pa.large_string() for at in range(width)]
    table, odd = _parse(body, separator, types, any(ord('"') in block for block in blocks))
    cells, names = arrow.to_pandas(table), table.column_names
    rows = dict(zip(odd, _records([f"{row.text}\n" for row in odd.values()], separator), strict=True))
    if rows:
        evened = [[cell or None for cell in (row + [""] * width)[:width]] for row in rows.values()]
        cells.index = pd.RangeIndex(len(cells) + len(rows)).difference(list(rows))
        extra = pd.DataFrame(evened, list(rows), names, TEXT)
        for name in (names[at] for at in packed):
            categories = cells[name].cat.categories.union(extra[name].dropna().unique())
            cells[name] = cells[name].cat.set_categories(categories)
        cells = pd.concat([cells, extra.astype(cells.dtypes)]).sort_index()
    even = len(cells) == count
    cells.index = pd.RangeIndex(count) + above + 1 if even else _first_lines(body, cells, separator, above)
    uneven = {cells.index[at]: row for at, row in rows.items() if is_data(row) and not layout.is_break(row)}
    _check_widths(uneven, cells, notes)
    return cells.drop(cells.index[[at for at, row in rows.items() if not "".join(row).strip()]]) if rows else cells


def _repeating(body: memoryview, separator: str, width: int) -> list[int]:
    """The columns with few distinct texts, judged by how often lines from all over the file agree."""
    places = np.unique(np.random.default_rng(0).integers(0, len(body), 3000)).tolist()
    lines = [line for at in places for line in bytes(body[at : at + 200 * width]).splitlines()[1:2]]
    rows = [row for line in lines if len(row := line.split(separator.encode())) >= width]
    return [at for at in range(width) if len(rows) - len({row[at] for row in rows}) > 20]


def _first_lines(body: memoryview, cells: pd.DataFrame, separator: str, above: int) -> np.ndarray:
    """For a table with blank lines, or with line ends inside its cells."""
    lines = [at for at, line in enumerate(bytes(body).splitlines(), above + 1) if line or cells.shape[1] == 1]
    long = [column[column.str.contains("[\r\n]", na=False)] for _, column in cells.items()]
    spans = np.ones(len(cells), np.int64)
    for at, cell in pd.concat(long).sort_index().items():
        inner = [line.split(separator) for line in re.split("[\r\n]+", cell)[1:]]
        if any(len(row) >= cells.shape[1] and is_data(row) for row in inner):
            line = lines[spans[:at].sum()]
            raise DataError(f"A quote opens on line {line:,} and swallows the rows after it; close or remove it.")
        spans[at] += len(inner)
    return np.array(lines, np.int64).take(np.cumsum(spans) - spans, mode="clip")


def _check_widths(rows: dict[int, list[str]], cells: pd.DataFrame, notes: Notes) -> None:
    """Words after a last column of numbers are a remark. After one of text, they may be what a separator pushed out."""
    count, width = cells.shape
    numeric = bool(rows) and WORDS not in map(cell_kind, cells.iloc[:20, -1].dropna())
    long = {line: row for line, row in rows.items() if "".join(row[width:]).strip()}
    for line, row in long.items():
        if not numeric or cell_kind(row[width]) != WORDS or cell_kind(row[width - 1]) == WORDS:
            raise DataError(
                f"Line {line:,} has {len(row)} cells where the table has {width}, the last being "
                f"{quoted(row[-1])}; put quotes round cells that hold the separator, or remove the line."
            )
    for line, row in islice(long.items(), 1):
        remark = quoted(" ".join(row[width:]).strip())
        notes.say(f"Left out the remarks at the end of {counted(len(long), 'line')}, first {remark} on line {line:,}.")
    if short := [line for line, row in rows.items() if len(row) < width]:
        to_spare = len(rows) == count and len(set(map(len, rows.values()))) == 1  # only the header is longer
        (notes.say if to_spare else notes.warn)(
            f"Found too few cells on {counted(len(short), 'line')}, first on line {short[0]:,}; "
            "the last columns count as empty there."
        )
