"""Finding the table among the rows of a file: which of several, its names, and its first row of data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from ssol.errors import DataError
from ssol.messages import Notes, counted, quoted
from ssol.tables.cells.dates import looks_like_date
from ssol.tables.cells.labels import time_labels
from ssol.tables.cells.numbers import MISSING_WORDS, PLAIN_NUMBER, TRUTH, looks_numeric, without_annotations
from ssol.tables.cells.vocabulary import PERIOD, TIME, suggests

Rows = Sequence[Sequence[str]]
EMPTY, NUMBER, DATE, WORDS = " ", "n", "d", "t"
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%µ²³€$].*|\w{1,4}/\w{1,4}|[kMGm]?(Wh?|V|A|Pa|bar)|hPa|deg ?[CF]?|mm|cm|km|kg|pp[mb]|"
    r"EUR|USD|UTC|TS|RN|pcs|units?|(?i:yyyy|dd|hh)\W.*"
)
_COMMENT = re.compile(r"#($|[\s#-])")


@lru_cache(maxsize=4096)
def cell_kind(cell: str) -> str:
    cell = cell.strip()
    if PLAIN_NUMBER.fullmatch(cell):
        return NUMBER
    if cell.lower() in MISSING_WORDS:
        return EMPTY
    if looks_like_date(cell):
        return DATE
    bare = without_annotations(cell)
    return NUMBER if looks_numeric(bare) else EMPTY if bare == ":" else WORDS


def find_layout(rows: Rows, header: int | None, notes: Notes) -> tuple[list[str], int]:
    """From a file's first rows: each column's name, empty if it has none, and the first row of data.

    `header` is the user's word on which row, from 1, has the names.
    """
    if header is not None and header > len(rows):
        raise DataError(f"--header {header} is past the end of the table; give the row that holds the names.")
    skip = header or 0
    kinds = ["".join(map(cell_kind, row)) for row in rows]
    body = [row for row in kinds[skip:] if NUMBER in row or DATE in row] or [row for row in kinds if row.strip()]
    if not body:
        raise DataError("The table is empty; give a file with a row for each time and at least one numeric column.")
    width = Counter(map(len, reversed(body[len(body) // 3 :]))).most_common(1)[0][0]
    usual = "".join(map(_usual_kind, zip(*(row for row in body if len(row) == width), strict=True)))
    if header is not None:
        labels = list(rows[header - 1]) if header else []
        return labels + [""] * (width - len(labels)), header

    if (times := _row_of_times(rows, kinds)) is not None:
        _tell_of_skipped(rows, [at for at in range(times) if kinds[at].strip()], "above", notes.say)
        return [*rows[times], *[""] * (width - len(rows[times]))], times + 1
    first = _first_data_row(rows, kinds, usual)
    above = [at for at in range(first) if any(cell.strip() for cell in rows[at])]
    if not above:
        notes.say("There is no header, so the columns are named by position.")
        return [""] * width, first
    block = max((at for at in range(above[-1]) if at not in above), default=-1)  # a blank row ends the preamble
    chosen = max(above[-5:], key=lambda at: (*_header_rank(rows[at], usual, at > block), at))
    if DATE not in usual:  # a stray word does not make a row of numbers part of the header
        first = next((at for at in above if at > chosen and 2 * kinds[at].count(NUMBER) >= width), first)
        above = [at for at in above if at < first]
    labels = _labels(rows, chosen, [at for at in above if at >= chosen - 1], usual)
    below = above[above.index(chosen) + 1 :]
    _tell_of_skipped(rows, above[: above.index(chosen)], "above", notes.say)
    _tell_of_skipped(rows, below, "below", notes.warn if below and NUMBER in kinds[below[0]] else notes.say)
    return labels, first


def _tell_of_skipped(rows: Rows, skipped: list[int], side: str, tell: Callable[[str], None]) -> None:
    if skipped:
        example = quoted(" ".join(cell.strip() for cell in rows[skipped[0]]).strip(), 40)
        tell(f"Skipped {counted(len(skipped), 'row')} {side} the header, starting with {example}.")


def _row_of_times(rows: Rows, kinds: list[str]) -> int | None:
    """The header, if it is dates or years and so looks like the first row of data."""
    at = next((at for at, row in enumerate(kinds) if row.count(NUMBER) + row.count(DATE) > 2), None)
    labels = None if at is None else time_labels(rows[at])
    if at is None or labels is None or labels.kind not in ("date", "year"):
        return None
    over = next((row for row in reversed(rows[:at]) if "".join(row).strip()), ())
    named = len({over[place].strip() for place in labels.places if place < len(over)} - {""}) == len(labels.places)
    under = next((time_labels(row) for row in rows[at + 1 :] if "".join(row).strip()), None)
    mostly = 2 * len(labels.places) > kinds[at].count(NUMBER) + kinds[at].count(DATE)
    if len(labels.places) < 8 and (named or (under is not None and under.kind == labels.kind)):
        return None
    return at if mostly else None


def _usual_kind(column: tuple[str, ...]) -> str:
    if set(column) == {EMPTY}:
        return EMPTY
    kind = max((DATE, NUMBER, WORDS), key=column[len(column) // 3 :].count)
    return WORDS if kind == NUMBER and column.count(WORDS) > max(5, len(column) / 5) else kind  # ids such as A1 and 007


def _first_data_row(rows: Rows, kinds: list[str], usual: str) -> int:
    dated = usual.find(DATE)

    def numeric_cells(row: str) -> str:
        return "".join(kind for kind, expected in zip(row, usual, strict=False) if expected == NUMBER)

    def fits(at: int) -> bool:
        if dated >= 0:
            return kinds[at][dated : dated + 1] == DATE
        cells = [cell.strip() for cell in rows[at] if cell.strip()]
        numbered = at == 0 and _counts_columns(cells)
        truthful = any(cell.lower() in TRUTH for cell in cells[:1]) and NUMBER not in kinds[at]  # a column 'No'
        return not (numbered or truthful or set(numeric_cells(kinds[at])) & {WORDS, DATE})

    fitting = [at for at in range(len(rows)) if fits(at)]
    full = (at for at in fitting if NUMBER in numeric_cells(kinds[at]) and 2 * len(kinds[at]) > len(usual))
    first = next(full, None)
    if first is None:
        return fitting[0] if dated >= 0 and fitting else next(at for at, row in enumerate(kinds) if row.strip()) + 1
    while first and (fits(first - 1) or not kinds[first - 1].strip()):  # data may start with gaps
        if dated < 0 and (len(kinds[first - 1]) not in (0, len(usual)) or (first == 1 and any(rows[0]))):
            break
        first -= 1
    return first


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row is 0, 1, 2, as pandas names columns."""
    return cells == [str(number) for number in range(max(2, len(cells)))]


def _header_rank(row: Sequence[str], usual: str, next_to_data: bool) -> tuple[int, ...]:
    cells, dated = [cell.strip() for cell in row if cell.strip()], max(0, usual.find(DATE))
    names_time = dated < len(row) and suggests(row[dated], TIME | PERIOD) and DATE not in map(cell_kind, cells)
    is_units = not names_time and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
    is_data = not names_time and 2 * sum(cell_kind(cell) != WORDS for cell in cells) >= len(cells)
    filled = len(usual.replace(EMPTY, ""))
    wide = 2 * len(cells) >= filled
    distinct = min(len(set(cells)) + (not row[0].strip()), filled)
    return wide, next_to_data, not is_units and not is_data, names_time and len(cells) >= filled, distinct


def _labels(rows: Rows, chosen: int, neighbours: list[int], usual: str) -> list[str]:
    labels, width = list(rows[chosen]), len(usual)
    if len(labels) < len(usual.rstrip()):
        names_time = usual[0] == DATE and suggests(labels[0], TIME | PERIOD) and usual[1] == NUMBER
        if len(labels) + 1 < len(usual.rstrip()) or names_time:
            raise DataError(
                f"The header has {counted(len(labels), 'name')} but the rows have {width} cells; put quotes round "
                "cells that hold the separator, or give --separator or --header."
            )
        labels.insert(0, "")  # R writes no name above its row names
    labels += [""] * (width - len(labels))
    repeated = {label for label, count in Counter(labels).items() if count > 1}
    for at in neighbours:
        if at == chosen or len(rows[at]) != len(labels) or (at < chosen and sum(map(bool, rows[at])) < 2):
            continue
        group = ""
        for column, cell in enumerate(rows[at]):
            group = cell.strip() or group
            if not labels[column].strip() and usual[column : column + 1].strip() and cell_kind(cell) == WORDS:
                labels[column] = cell
            elif at < chosen and labels[column].strip() and labels[column] in repeated:
                labels[column] = f"{group} {labels[column]}"
    return labels


@dataclass(frozen=True)
class _Table:
    start: int
    header: int
    names: tuple[str, ...]
    timed: bool


def choose_table(rows: Rows, header: int | None, notes: Notes) -> tuple[int, int | None]:
    """The rows at which a table starts and stops: that of `header`, or else the first with a time."""
    tables = _tables(rows)
    if len(tables) < 2:
        return 0, None
    ends = [*(table.start for table in tables[1:]), len(rows)]
    sizes = [end - table.start for table, end in zip(tables, ends, strict=True)]
    if header:
        chosen = next((at for at, end in enumerate(ends) if header <= end), len(tables) - 1)
    else:  # a few lines of details above a long table may hold a date too
        timed = (at for at, table in enumerate(tables) if table.timed and sizes[at] >= min(20, max(sizes) / 4))
        chosen = next(timed, sizes.index(max(sizes)))
        others = [table for at, table in enumerate(tables) if at != chosen]
        tell = notes.warn if chosen + 1 < len(tables) else notes.say
        tell(
            f"Read the table under row {tables[chosen].header + 1:,} and left out {counted(len(others), 'other')}, "
            f"first {quoted(', '.join(others[0].names), 40)}; --header picks one by its row, as {others[0].header + 1}."
        )
    start, end = tables[chosen].start * bool(chosen), ends[chosen]
    while end > start and _is_break(rows[end - 1]):
        end -= 1
    return start, end if chosen + 1 < len(tables) else None


def _is_break(row: Sequence[str]) -> bool:
    return not "".join(row).strip() or bool(_COMMENT.match(row[0]))


def _blocks(rows: Rows) -> list[list[int]]:
    """The runs of rows between breaks. A break between two like rows of data does not end one."""
    blocks: list[list[int]] = []
    for is_apart, run in groupby(range(len(rows)), lambda at: _is_break(rows[at])):
        if not is_apart:
            block = list(run)
            kinds = [*map(cell_kind, rows[block[0]])]
            if blocks and NUMBER in kinds and kinds == [*map(cell_kind, rows[blocks[-1][-1]])]:
                blocks[-1] += block
            else:
                blocks.append(block)
    return blocks


def _tables(rows: Rows) -> list[_Table]:
    """A table starts where other names than the last follow a blank line or a comment."""
    tables: list[_Table] = []
    for block in _blocks(rows):
        kinds = ["".join(map(cell_kind, rows[at])) for at in block[:12]]
        for at, above, below in zip(block[:-2], kinds, kinds[1:], strict=False):
            over_data = [kind for kind, under in zip(above, below, strict=False) if under in (NUMBER, DATE)]
            names = tuple(cell.strip() for cell in rows[at] if cell.strip())
            if len(names) > 1 and WORDS in over_data and NUMBER not in above and DATE not in above:
                if not tables or tables[-1].names != names:
                    timed = DATE in below or any(suggests(name, TIME | PERIOD) for name in names[:2])
                    tables.append(_Table(block[0], at, names, timed))
                break
    return tables
