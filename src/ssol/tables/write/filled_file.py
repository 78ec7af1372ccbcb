"""Writing a filled table. From text to text, every character that need not change stays."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ssol.files import PathLike, atomic_path, check_output
from ssol.panel.items import Panel
from ssol.tables.formats.delimited import LINE_END, lines_of
from ssol.tables.formats.layout import WORDS, cell_kind
from ssol.tables.raw import Text
from ssol.tables.write.files import TABLE_SUFFIXES, open_binary, write_table
from ssol.tables.write.filled_frame import Changes, Filled, flat_frame, plan_changes

_QUANTITY = re.compile(r"[+-][\d.,]+ ?[^\W\d]*[°/µ²³\w]*")  # -5.6 °C


def write_filled(panel: Panel, filled: Filled, path: PathLike | None) -> None:
    """Write what `filled_frame` gives. A text file keeps its dialect, unless the suffix asks for or drops tabs."""
    origin = panel.origin
    text = origin.table.text if origin and not origin.summed else None
    name = "" if path is None else Path(path).name.lower()
    if origin is None or text is None or path is None or not _keeps_dialect(text, name):
        write_table(flat_frame(panel, filled), path)
        return
    check_output(path, suffixes=TABLE_SUFFIXES)
    pieces = _rewritten(text, plan_changes(panel, origin, filled))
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

    armed = re.compile(
        rf'(?:^|[{re.escape(text.separator)}\r\n])[\s"]*(?:[=@]|[+-](?![\d.]*(?:{re.escape(text.separator)}|\s*$)))'
    )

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
