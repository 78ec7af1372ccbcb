"""Choosing one of several tables that stand below each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ssol.messages import Notes, counted, quoted
from ssol.tables.cells.vocabulary import PERIOD, TIME, suggests
from ssol.tables.formats.headers import DATE, NUMBER, WORDS, Rows, cell_kind

_COMMENT = re.compile(r"#($|[\s#-])")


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
