"""Reading a table whose time runs across the columns, wholly or in part, as if it ran down the rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, counted, listed, printable, quoted
from ssol.panel.grid import DAY, SECOND
from ssol.panel.items import TEXT, Expected
from ssol.tables.cells.dates import TimeLabels, time_labels
from ssol.tables.cells.numbers import read_numbers
from ssol.tables.cells.vocabulary import ID, STEP_WORDS, part_named, suggests
from ssol.tables.columns.channels import Columns, read_cells
from ssol.tables.columns.down import TOTAL, Readings, rows_with_id, rows_with_time
from ssol.tables.columns.ids import Ids, find_id, holds_text, named_ids, read_ids, static_columns
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_text, distinct_text, loose, spread, unique_names
from ssol.tables.time.finding import TimeFinder
from ssol.tables.time.parsing import NO_TIME, Stamps, calendar_of, new_years, read_counted, read_written
from ssol.tables.time.placing import is_uneven

VALUE = "value"
# Each column's time; or where a part of the time runs down the rows, each cell's as [row, column], and that part.
_Times = tuple[Stamps, Stamps | None]
_METER_COUNTS = (48, 96, 144, 288)  # so many columns may be the parts of a day under any word, as kWh_1 to kWh_48
_USUAL_COUNTS = (4, 12, 24, 31, 52, 53, *_METER_COUNTS)  # quarters, months, hours and so on
_PARTS_OF_A_DAY = (24, 48, 96, 144, 288, 1440)


def read_across(table: RawTable, options: ReadOptions, expect: Expected | None, notes: Notes) -> Readings | None:
    """None if the columns are channels, as they usually are."""
    labels = _labels(table, options, expect)
    found = labels and _times(table, labels, options, notes)
    if not labels or not found:
        if options.time_runs == "across" and expect is None:
            raise DataError(
                f"The columns {listed(table.names, 6)} are no dates, nor the parts of a time that runs down the rows; "
                "name them so, or leave out --time-runs."
            )
        return None
    names, (stamps, by_row) = [table.names[at] for at in labels.places], found
    taken = {*names, *(by_row.writers if by_row else ()), *static_columns(table, options, expect).values()}
    others = [name for name in table.names if name not in taken]
    notes.say(
        f"Time runs across the columns {quoted(names[0])} to {quoted(names[-1])}; --time-runs down makes them channels."
    )
    rows = np.arange(len(table.cells)) if by_row is None else rows_with_time(table, by_row, notes)
    values, decimals = read_cells(table, table.take(rows), names, options, notes)
    given, _ = named_ids(table, options, required=expect is None)
    if by_row is None:
        kept, ids = _series_in_rows(table, values, names, others, given, options, notes)
    else:
        given = find_id(table.take(rows), others, by_row.wall[rows], given, options, expect, notes)
        kept, ids = rows_with_id(table, rows, read_ids(table.take(rows), given), notes)
        stamps = replace(stamps, wall=stamps.wall[kept].ravel())
    values = values if len(kept) == len(rows) else values[np.searchsorted(rows, kept)]
    if rest := [name for name in others if name not in ids.columns and table.cells[name].notna().any()]:
        notes.say(f"Left out as no time: {listed(rest)}.")
    inner = [name for name in table.names[labels.places[0] : labels.places[-1]] if name in rest]
    if among := [name for name in inner if not holds_text(table.cells[name])]:
        notes.warn(f"Left out {listed(among)}, among the times; rename any that is one, or give --time-runs down.")

    impossible = None
    if by_row is not None and (stamps.wall == NO_TIME).any():
        impossible = stamps.wall == NO_TIME
        if lost := int(np.count_nonzero(np.nan_to_num(values.ravel()[impossible]))):
            notes.warn(f"Left out {counted(lost, 'value')} for a time that does not exist, such as 30 February.")
        values = np.where(impossible.reshape(values.shape), np.nan, values)
        stamps = replace(stamps, wall=stamps.wall[np.maximum.accumulate(np.arange(len(impossible)) * ~impossible)])
    codes = ids.codes.astype(np.min_scalar_type(-len(ids.names))).repeat(len(names))
    columns = Columns([VALUE], values.reshape(-1, 1), pd.DataFrame(), decimals, names)
    return Readings(kept, replace(ids, codes=codes), stamps, columns, [], tuple(names), impossible)


def turned(table: RawTable, options: ReadOptions, notes: Notes) -> RawTable:
    """With a column for each row, if the flags name rows of a table whose dates run across, as a budget's do."""
    wanted = {*options.columns, *options.known} - {VALUE}
    labels = time_labels(table.names) if wanted and not any(map(table.find, wanted)) else None
    if labels is None or labels.kind not in ("date", "year"):
        return table
    for name in table.names[: labels.places[0]]:
        lines = as_text(table.cells[name]).dropna()
        if lines.is_unique and {*map(loose, wanted)} <= {*map(loose, lines)}:
            notes.say(f"Time runs across the columns, and each row of {quoted(name)} is a channel.")
            cells = table.cells.loc[lines.index].iloc[:, labels.places].T.reset_index(drop=True)
            cells.insert(0, labels.kind, pd.array(labels.values).astype(TEXT))
            names = unique_names([labels.kind, *lines])
            return RawTable(cells.set_axis(names, axis=1).set_axis(np.array(labels.places) + 1), names)
    return table


def _labels(table: RawTable, options: ReadOptions, expect: Expected | None) -> TimeLabels | None:
    """The columns that are named for times, unless the user or a model has asked for some column as it stands."""
    wanted = [*options.columns, *options.known, *(expect.channels if expect else ())]
    if options.time_runs == "down" or options.time == ("none",) or options.known or any(map(table.find, wanted)):
        return None
    if len({*wanted}) > 1 or (wanted and expect is None and wanted != [VALUE]):
        return None
    labels = time_labels(["" if table.is_unnamed(name) else name for name in table.names])
    if labels is None or options.time_runs == "across":
        return labels
    counts = _USUAL_COUNTS if not labels.word else _METER_COUNTS
    if labels.kind == "number" and labels.word not in STEP_WORDS and len(labels.places) not in counts:
        return None
    rest = table.cells.iloc[:200].drop(columns=[table.names[at] for at in labels.places])
    numeric = sum(not holds_text(cells) and cells.notna().any() for _, cells in rest.items())
    middle = table.cells.iloc[:200, labels.places[len(labels.places) // 2]]
    return labels if len(labels.places) > numeric and not holds_text(middle) else None


def _times(table: RawTable, labels: TimeLabels, options: ReadOptions, notes: Notes) -> _Times | None:
    places, said = set(labels.places), Notes()
    others = table.resolve(options.time, "--time", required=False)
    others = others or [name for at, name in enumerate(table.names) if at not in places]
    read = _whole_across if labels.kind in ("date", "year") else _parts_across
    times, sure = read(table, labels, others, options, said)
    if times is not None and (sure or options.time_runs == "across"):
        notes.extend(said)
        return times
    if times is not None:
        notes.warn(
            f"The columns {quoted(table.names[min(places)])} to {quoted(table.names[max(places)])} were read as "
            "channels; give --time-runs across if they are times, or else --time-runs down."
        )
    return None


def _whole_across(
    table: RawTable, labels: TimeLabels, others: list[str], options: ReadOptions, notes: Notes
) -> tuple[_Times | None, bool]:
    """Dates or years across; and whether they cannot as well be channels, as vintages or model years are."""
    whole = _whole_times(labels, options, notes)
    if whole is None:
        return None, False
    for name in others[:4]:  # the months or hours may run down the rows
        codes, texts = distinct_text(table.cells[name])
        part = time_labels(texts.tolist()) if len(texts) < 1500 else None
        if part is None or not (part.kind != "number" or part.word in STEP_WORDS or part_named(name)):
            continue
        last = table.cells.iloc[int((codes == part.places[-1]).argmax()), labels.places]
        if (walls := _within(whole.wall, part, last, notes)) is not None:
            at = spread(pd.Index(part.places).get_indexer(np.arange(len(texts))), codes, -1)
            return (Stamps(walls.T[at]), Stamps(np.where(at < 0, NO_TIME, at * DAY), {name: list})), True
    try:
        down = _time_down(table, others, options, Notes())
    except DataError:
        down = None
    named = any(holds_text(table.cells[name]) for name in others if down is None or name not in down.writers)
    gaps = np.diff(np.unique(down.wall[down.wall != NO_TIME])) if down else np.zeros(0)
    runs_down = len(gaps) > 0 and (not named or (len(gaps) > 4 and not is_uneven(gaps)))
    if labels.kind == "year" and labels.word and (runs_down or not named) and options.time_runs is None:
        return None, False  # such as the sensors S2001, S2002, S2003
    return (whole, None), not runs_down


def _parts_across(
    table: RawTable, labels: TimeLabels, others: list[str], options: ReadOptions, notes: Notes
) -> tuple[_Times | None, bool]:
    """Months, hours or the like across; and whether their names say so, as bare numbers do not."""
    down = _time_down(table, others, options, notes)
    down = down if down is not None and not down.is_number else _years_down(table, others)
    if down is not None:
        walls = _within(down.wall, labels, table.cells.iloc[:, labels.places[-1]], notes)
        return None if walls is None else (Stamps(walls), down), labels.kind != "number" or labels.word in STEP_WORDS
    named = len(labels.places) >= 8 and any(holds_text(table.cells[name]) for name in others)
    if labels.kind != "number" or not (named or options.time_runs):
        return None, False
    numbers = Stamps(np.array(labels.values) * SECOND, is_number=True)
    return (numbers, None), labels.word in STEP_WORDS - {"h", "m", "q"}


def _whole_times(labels: TimeLabels, options: ReadOptions, notes: Notes) -> Stamps | None:
    if labels.kind == "year":
        return Stamps(new_years(labels.values))
    if labels.word:
        return read_counted("", np.array(labels.values, np.float64), serials=True)
    stamps = read_written("", pd.Series(labels.values, dtype=TEXT), options, notes, None)
    if (stamps.wall == NO_TIME).any():
        name = labels.values[int((stamps.wall == NO_TIME).argmax())]
        raise DataError(f"Cannot read the column name {quoted(name)} as a date; mend it, or give --time-runs down.")
    return stamps


def _time_down(table: RawTable, names: list[str], options: ReadOptions, notes: Notes) -> Stamps | None:
    return TimeFinder(table, names, bool(table.resolve(options.time, "--time", False)), options, None).find(notes)


def _years_down(table: RawTable, names: list[str]) -> Stamps | None:
    """A column of years under any name."""
    for name in names[:4]:
        years = pd.to_numeric(as_text(table.cells[name]).str.extract(r"^(1[5-9]\d\d|2[01]\d\d)(?:$|[-/])")[0])
        if years.notna().mean() > 0.7:
            return Stamps(np.where(years.isna(), NO_TIME, new_years(years.fillna(1970))), {name: list})
    return None


def _series_in_rows(
    table: RawTable,
    values: np.ndarray,
    names: list[str],
    others: list[str],
    given: list[str],
    options: ReadOptions,
    notes: Notes,
) -> tuple[np.ndarray, Ids]:
    """The rows that are series, and what tells them apart."""
    kept = ~np.isnan(values).all(axis=1)
    if not kept.any():
        raise DataError(f"There are no numbers under {listed(names, 3)}; give a table with some, or check --header.")
    texts = [name for name in others if holds_text(table.cells[name])]
    labels = table.cells[texts].apply(as_text)
    if (void := labels[~kept].dropna(how="all")).size:
        notes.warn(
            f"Left out {counted(len(void), 'row')} with no value, first {table.cite(void.bfill(axis=1).iloc[:, 0], 0)}."
        )
    last = np.flatnonzero(kept)[-1]
    if kept.sum() > 1 and texts and any(TOTAL.fullmatch(cell) for cell in labels.iloc[last].dropna().tolist()[:1]):
        kept[last] = False
        notes.warn(
            f"Left out the last row, {table.cite(labels.bfill(axis=1).iloc[:, 0], last)}, as a total of the others."
        )
    rows = np.flatnonzero(kept)
    cells = table.take(rows)
    if options.id == ("none",) or len(rows) == 1 or table.resolve(options.id, "", False):
        return rows_with_id(table, rows, read_ids(cells, given), notes)
    whole = [name for name in others if name not in texts and _is_whole(read_numbers(cells[name]).values)]
    candidates = [*given, *texts, *sorted(whole, key=lambda name: not suggests(name, ID))]
    chosen = _telling_apart(cells, list(dict.fromkeys(candidates)))
    if chosen is not None:
        notes.say(f"Each row is an item, as with --id {printable(','.join(chosen))}.")
        return rows_with_id(table, rows, read_ids(cells, chosen), notes)
    notes.warn("No column tells the rows apart, so the items are numbered; --id with --aggregate merges those alike.")
    return rows, read_ids(pd.DataFrame({"row": np.arange(1, len(rows) + 1)}), ["row"])


def _is_whole(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values == np.rint(values))).all())


def _telling_apart(cells: pd.DataFrame, candidates: list[str]) -> list[str] | None:
    """The fewest columns that do, taken from the left."""

    def distinct(names: list[str]) -> int:
        ids = read_ids(cells, names)
        return len(ids.names) if ids.codes.min() >= 0 else len(ids.names) - len(cells)

    for end in range(1, len(candidates) + 1):
        if distinct(chosen := candidates[:end]) == len(cells):
            for name in candidates[: end - 1][::-1]:
                fewer = [other for other in chosen if other != name]
                chosen = fewer if distinct(fewer) == len(cells) else chosen
            return chosen
    return None


def _within(starts: np.ndarray, parts: TimeLabels, last: pd.Series, notes: Notes) -> np.ndarray | None:
    """[start, part]: the time of each part of each year, month, week or day; None if they are no parts of those.

    `last` has each start's cell for the last part: which years have a week 53 tells the calendar.
    """
    timed = starts != NO_TIME
    if not timed.any() or (starts[timed] % DAY).any():
        return None
    wall = np.where(timed, starts, starts[timed][0])[:, None]
    reaches = timed & (np.nan_to_num(read_numbers(last).values) != 0)
    found = None if parts.kind in ("date", "year") else _added(wall, parts.kind, np.array(parts.values), reaches, notes)
    return None if found is None else np.where(timed[:, None], found, NO_TIME)


def _added(wall: np.ndarray, kind: str, values: np.ndarray, reaches: np.ndarray, notes: Notes) -> np.ndarray | None:
    if kind == "clock":
        return wall + _from_midnight(values, notes)
    if kind == "weekday":
        weekday = (wall // DAY + 3) % 7
        if (weekday == values[0]).all():
            return wall + (values - weekday) % 7 * DAY
        return wall - (weekday - values) % 7 * DAY if (weekday >= values[-1]).all() and np.ptp(weekday) == 0 else None
    months = wall.view("M8[us]").astype("M8[M]")
    monthly, count = (_micros(months) == wall).all(), len(values)
    if monthly and not (months.astype(int) % 12).any():
        if kind == "month":
            return _micros(months + _from_january(values, notes))
        if values.min() == 1 and count in (4, 12):
            return _micros(months + (values - 1) * (12 // count))
        if values.min() == 1 and count in (52, 53):
            years = months.astype(int) // 12 + 1970
            held = np.where(reaches, count, 52)
            calendar = calendar_of(np.tile(years.ravel(), 2), np.r_[np.ones_like(held), held])
            return np.where(calendar.has(years, values), calendar.mondays(years, values), NO_TIME)
    if kind != "number" or values.min() > 1:
        return None
    if monthly:
        days = wall + (values - 1) * DAY
        return np.where(days < _micros(months + 1), days, NO_TIME) if values.min() == 1 and count == 31 else None
    daily = (np.diff(np.unique(wall)) == DAY).any()
    return wall + (values - values.min()) * (DAY // count) if daily and count in _PARTS_OF_A_DAY else None


def _micros(times: np.ndarray) -> np.ndarray:
    return times.astype("M8[us]").view(np.int64)


def _from_midnight(clocks: np.ndarray, notes: Notes) -> np.ndarray:
    step = int(np.median(np.diff(np.unique(clocks))))
    if step in clocks and 0 not in clocks[:-1] and (clocks.max() == DAY or (clocks[0] == step and clocks[-1] == 0)):
        notes.say("The times of day name the end of each interval, and were moved to its start.")
        return np.where(clocks == 0, DAY, clocks) - step
    return clocks + DAY * _turns(clocks, "midnight", "day", notes)


def _from_january(months: np.ndarray, notes: Notes) -> np.ndarray:
    return months - 1 + 12 * _turns(months, "January", "year", notes)


def _turns(values: np.ndarray, start: str, period: str, notes: Notes) -> np.ndarray:
    """1 for the parts that follow the turn of the day or the year, as in April to March."""
    falls = np.diff(values) < 0
    if falls.sum() != 1 or values[-1] >= values[0]:
        return np.zeros(len(values), int)
    notes.warn(f"The columns from {start} on were taken to lie in the next {period}; if not, put them first.")
    return np.r_[0, np.cumsum(falls)]
