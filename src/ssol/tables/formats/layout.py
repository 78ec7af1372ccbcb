"""Finding the table among the rows of a file: which of several, its names, and its first row of data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from ssol.errors import DataError
from ssol.messages import Notes, counted, quoted
from ssol.tables.cells.dates import looks_like_date, shape, time_labels
from ssol.tables.cells.numbers import MISSING_WORDS, PLAIN_NUMBER, TRUTH, looks_numeric, without_annotations
from ssol.tables.cells.vocabulary import PERIOD, TIME, suggests

Rows = Sequence[Sequence[str]]
EMPTY, NUMBER, DATE, WORDS = " ", "n", "d", "t"
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%µ²³€$].*|\w{1,4}/\w{1,4}|[kMGm]?(Wh?|V|A|Pa|bar)|hPa|deg ?[CF]?|mm|cm|km|kg|pp[mb]|"
    r"EUR|USD|UTC|TS|RN|pcs|units?|(?i:yyyy|dd|hh)\W.*"
)
_COMMENT = re.compile(r"[#%]($|[\s#%=*-])|//")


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
    kinds = list(map(_kinds, rows))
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


def without_comments(rows: Rows, spaced: bool, blank: bool) -> Rows:
    """If `blank`, the comments at the top are emptied, but for those of their last paragraph that fit the columns.

    Where cells are `spaced`, a comment's mark is no cell.
    """
    top = list(takewhile(lambda row: is_break(row) or (row[0][:1] == "#" and DATE not in _kinds(row)), rows))
    data = [row for row in rows[len(top) :] if is_data(row)]
    if not data:
        return rows
    width, kept = Counter(map(len, data)).most_common(1)[0][0], list[Sequence[str]]()
    texts = ["".join(row).strip("#%/=- ") for row in top]
    paragraph = max((at for at in range(1, len(top)) if texts[at] and not texts[at - 1]), default=0)
    for at, row in enumerate(top):
        counter = len(row) == width and data[0][0] in ("0", "1")  # for which # is the name
        row = row[1:] if spaced and row and not row[0].strip("#%/") and not counter else row
        fits = at >= paragraph and len(row) == width and (width == 1 or any(row[1:]))
        kept.append(row if not blank or (fits and not texts[at].endswith((".", ":"))) else [])
    return [*kept, *rows[len(top) :]]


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
    remarks = set(usual[len(labels) :]) == {WORDS} and usual[len(labels) - 1] == NUMBER
    if remarks and any(len(row) == len(labels) and is_data(row) for row in rows[chosen + 1 :]):
        return labels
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
    first: Sequence[str]  # its first row of data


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
    while end > start and is_break(rows[end - 1]):
        end -= 1
    return start, end if chosen + 1 < len(tables) else None


def is_break(row: Sequence[str]) -> bool:
    return not "".join(row).strip() or bool(_COMMENT.match(row[0]))


def is_data(row: Sequence[str]) -> bool:
    return not {NUMBER, DATE}.isdisjoint(map(cell_kind, row))


def _blocks(rows: Rows) -> list[list[int]]:
    """The runs of rows between breaks, or up to a title. A break between two like rows of data does not end one."""
    blocks: list[list[int]] = []
    for at, row in enumerate(rows):
        if is_break(row):
            continue
        last = rows[blocks[-1][-1]] if blocks else ()
        if blocks and blocks[-1][-1] == at - 1:
            goes_on = bool(re.search(r"\d", "".join(row))) or WORDS not in _kinds(row) or not is_data(last)
        else:
            goes_on = NUMBER in _kinds(row) and _kinds(row) == _kinds(last) and _precision(row) == _precision(last)
        if not goes_on:
            blocks.append([])
        blocks[-1].append(at)
    return blocks


def _kinds(row: Sequence[str]) -> str:
    return "".join(map(cell_kind, row))


def _precision(row: Sequence[str]) -> int:
    """How many parts the date has that starts a row: 1 for 2024, 2 for 202401 or Jan 2024, 3 for a day; else 0."""
    cell = row[0].strip()
    if counted_date := re.fullmatch(r"(?:1[6-9]|20)\d\d((?:[0-5]\d){0,2})", cell):
        return 1 + len(counted_date[1]) // 2
    return min(3, len(shape(cell))) if cell_kind(cell) == DATE else 0


def _tables(rows: Rows) -> list[_Table]:
    """A table starts under other names than the last, or where the times change their kind or start again."""
    tables: list[_Table] = []
    ended = -1  # the last row of data so far
    for block in _blocks(rows):
        kinds = [_kinds(rows[at]) for at in block[:12]]
        headed = next((place for place, row in enumerate(kinds[1:], 1) if _heads(kinds[place - 1], row)), 0)
        first = headed or next((place for place, at in enumerate(block[:12]) if is_data(rows[at])), len(block))
        if len(block) - first < 2 or not (headed or tables):
            continue
        row = rows[block[first]]
        names = tuple(cell.strip() for cell in rows[block[first - 1]] if cell.strip()) if headed else tables[-1].names
        timed = DATE in kinds[first] or _precision(row) > 0 or any(suggests(name, TIME | PERIOD) for name in names[:2])
        table = _Table(block[0], block[max(0, first - 1)], names, timed, row)
        between = rows[ended + 1 : table.header]
        # With nothing between the tables, a stray row of words must not pass for names.
        named = bool(between) or not headed or kinds[first - 1].count(WORDS) >= len(kinds[first].strip()) - 1 > 1
        if not tables or (_differs(table, tables[-1], any("".join(row).strip() for row in between)) and named):
            tables.append(table)
        ended = block[-1]
    return tables


def _heads(above: str, below: str) -> bool:
    """Whether rows of these kinds are a header and its data."""
    over_data = [kind for kind, under in zip(above, below, strict=False) if under in (NUMBER, DATE)]
    only_words = NUMBER not in above and DATE not in above
    return WORDS in over_data and only_words and len(above.strip()) + above.startswith(EMPTY) > 1


def _differs(table: _Table, last: _Table, titled: bool) -> bool:
    if table.names != last.names or 0 < _precision(table.first) != _precision(last.first) > 0:
        return True
    firsts = table.first, last.first
    labels = [[row[0], *(cell for cell in row if cell_kind(cell) in (WORDS, DATE))] for row in firsts]
    return titled and table.timed and labels[0] == labels[1]
