"""One column of cells to times: typed, written, held as numbers, or weeks in the calendar that they bear out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from pandas.tseries.api import guess_datetime_format

from ssol.errors import DataError, SettingError
from ssol.messages import Notes, ignoring_warnings, quoted
from ssol.panel.grid import DAY, LAST_STAMP, SECOND, WEEK, wall_micros, zone_name
from ssol.panel.items import TEXT
from ssol.tables.cells import dates
from ssol.tables.options import ReadOptions
from ssol.tables.raw import as_text, distinct_cells, distinct_text, spread

NO_TIME = np.iinfo(np.int64).min
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_COMPACT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_EPOCH_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
_SERIAL_1970 = 25_569
Writer = Callable[[pd.DatetimeIndex], Any]


@dataclass(frozen=True)
class Weeks:
    """Every week is stamped with its Monday, since a few weeks alone do not tell the calendars apart."""

    early: int  # the days by which a week starts before Monday
    january: int  # the day of January that week 1 holds

    def mondays(self, years: np.ndarray, weeks: np.ndarray | int = 1) -> np.ndarray:
        held = new_years(years) // DAY + self.january - 1 + self.early
        return (held - (held + 3) % 7) * DAY + (np.asarray(weeks, np.int64) - 1) * WEEK

    def has(self, years: np.ndarray, weeks: np.ndarray) -> np.ndarray:
        """With the fourth of January, a week belongs to one year. Otherwise the turn of the year cuts it in two."""
        if self.january == 4:
            return (weeks >= 1) & (self.mondays(years, weeks) < self.mondays(years + 1))
        starts = self.mondays(years, weeks) - self.early * DAY
        return (starts + WEEK > new_years(years)) & (starts < new_years(years + 1))

    def numbers(self, mondays: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
        """The year and the number of each week."""
        telling = mondays + pd.Timedelta(days=7 - self.january - self.early)
        return telling.year.to_numpy(), (telling.day_of_year.to_numpy() - 1) // 7 + 1


# ISO 8601; epidemiological weeks from Sunday or Saturday; then a spreadsheet's WEEKNUM and strftime's %U and %W.
_CALENDARS = [Weeks(0, 4), Weeks(1, 4), Weeks(2, 4), Weeks(1, 1), Weeks(0, 1), Weeks(1, 7), Weeks(0, 7)]


def new_years(years: ArrayLike) -> np.ndarray:
    return (np.asarray(years, np.int64) - 1970).astype("M8[Y]").astype("M8[us]").view(np.int64)


def calendar_of(years: np.ndarray, weeks: np.ndarray) -> Weeks:
    """Of those that have all these weeks, the one that leaves the fewest out; ISO or epidemiological if they do."""
    years, weeks = np.divmod(np.unique(years.astype(np.int64) * 100 + weeks.astype(np.int64)), 100)
    fitting = [calendar for calendar in _CALENDARS if calendar.has(years, weeks).all()]
    if not fitting:
        at = int(_CALENDARS[0].has(years, weeks).argmin())
        raise DataError(
            f"No calendar has week {weeks[at]} of {years[at]} and all the table's others; "
            "mend the weeks, or give --time none to number the rows."
        )
    usual = [calendar for calendar in fitting if calendar in _CALENDARS[:2]]
    return min(usual or fitting, key=lambda calendar: np.abs(np.diff(calendar.mondays(years, weeks)) - WEEK).sum())


@dataclass(frozen=True, eq=False)
class Stamps:
    """Each row's time as its wall clock shows it, in microseconds, or NO_TIME."""

    wall: np.ndarray
    writers: dict[str, Writer] = field(default_factory=dict)  # for each column used: other times in its style
    offsets: np.ndarray | None = None  # ahead of UTC, where the cells say so
    zone: str | None = None  # where the column's type names one
    form: str = ""
    date_order: str | None = None
    is_epoch: bool = False
    is_number: bool = False  # a plain number that orders the rows, times a million

    def take(self, rows: np.ndarray | slice) -> "Stamps":
        return replace(self, wall=self.wall[rows], offsets=None if self.offsets is None else self.offsets[rows])

    def plus(self, other: "Stamps") -> "Stamps":
        """These dates with the times of day of `other`."""
        offsets = self.offsets if other.offsets is None else other.offsets
        return replace(self, wall=add(self.wall, other.wall), offsets=offsets, writers=self.writers | other.writers)


def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((first == NO_TIME) | (second == NO_TIME), NO_TIME, first + second)


def micros(values: np.ndarray, unit: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = np.rint(values * unit)
        return np.where(np.abs(scaled) < LAST_STAMP, scaled.astype(np.int64), NO_TIME)


def is_typed(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def read_typed(name: str, column: pd.Series) -> Stamps:
    if isinstance(column.dtype, pd.PeriodDtype):
        return Stamps(wall_micros(pd.PeriodIndex(column).to_timestamp()), {name: partial(_as_type, column.dtype)})
    index = pd.DatetimeIndex(column)
    wall, writers = wall_micros(index), {name: partial(_as_type, index.dtype)}
    if index.tz is None:
        return Stamps(wall, dict(writers))
    return Stamps(wall, dict(writers), wall - wall_micros(index.tz_convert(None)), zone_name(index.tz))


def _as_type(dtype: Any, stamps: pd.DatetimeIndex) -> pd.Index:
    if isinstance(dtype, pd.PeriodDtype):
        return stamps.tz_localize(None).to_period(dtype.freq)
    return stamps.astype(dtype) if getattr(dtype, "tz", None) else stamps.tz_localize(None).astype(dtype)


def read_written(
    name: str, column: pd.Series, options: ReadOptions, notes: Notes, step: float | None, clock: Stamps | None = None
) -> Stamps:
    """Dates with or without a time of day. `step` and `clock` help to tell day first from month first."""
    if isinstance(column.dtype, pd.CategoricalDtype) and clock is None and len(column.cat.categories):
        codes, distinct = distinct_cells(column)
        stamps = read_written(name, distinct, options, notes, step)
        offsets = None if stamps.offsets is None else spread(stamps.offsets, codes, NO_TIME)
        return replace(stamps, wall=spread(stamps.wall, codes, NO_TIME), offsets=offsets)
    text = as_text(column)
    if options.time_format:
        stamps = _read_formatted(name, text, options.time_format)
        if (stamps.wall != NO_TIME).any():
            return stamps
    text = dates.without_ends(text)
    if (weeks := dates.written_weeks(name, text)) is not None:
        wall, calendar = read_weeks(weeks["year"].to_numpy(np.float64), weeks["week"].to_numpy(np.float64), options)
        at = weeks["week"].str.len().idxmin()
        year, week = weeks["year"][at], weeks["week"][at]
        style = text[at].replace(year, "Y", 1).replace(week, f"{{1:0{len(week)}}}").replace("Y", "{0}")
        return Stamps(wall, {name: partial(_as_weeks, calendar, style, column.dtype.kind in "iuf")})
    if text.iloc[:12].str.fullmatch(r"\d{4}\.0\d").any():  # as a number, October has lost its zero
        text = text.str.replace(r"^(\d{4})\.1$", r"\1.10", regex=True)
    examples = text.iloc[:: max(1, len(text) // 499)].dropna().tolist() or text.dropna().tolist()
    stamps = _read_iso(text) or _read_any(name, text, options.date_order, notes, step, clock)
    if examples and not dates.has_usual_date(examples[len(examples) // 2]):
        with ignoring_warnings(), suppress(ValueError, ArithmeticError):
            guess = guess_datetime_format(examples[len(examples) // 2]) or ""
            if guess.startswith(("%Y%m", "%Y-%m", "%a %b")):  # the others leave day and month open
                return _read_formatted(name, text, guess)
    return replace(stamps, writers={name: partial(dates.write_like, examples, stamps.date_order or "dmy")})


def read_weeks(years: np.ndarray, weeks: np.ndarray, options: ReadOptions) -> tuple[np.ndarray, Weeks]:
    """The Monday of each week, and the calendar that they follow."""
    valid = (years >= 1000) & (years <= 9000) & np.isin(weeks, range(55))
    calendar, wall = calendar_of(years[valid], weeks[valid]), np.full(len(years), NO_TIME)
    wall[valid] = calendar.mondays(years[valid], weeks[valid])
    if not options.aggregate and len(np.unique(wall[valid])) < len(np.unique((years * 100 + weeks)[valid])):
        raise DataError("The turn of the year cuts a week in two; give --aggregate sum, mean or last to join its rows.")
    return wall, calendar


def _as_weeks(calendar: Weeks, style: str, as_number: bool, stamps: pd.DatetimeIndex) -> pd.Index:
    return pd.Index(map(style.format, *calendar.numbers(stamps))).astype(np.int64 if as_number else TEXT)


def _read_formatted(name: str, text: pd.Series, form: str) -> Stamps:
    try:
        parsed = pd.to_datetime(text, format=form, errors="coerce", utc="%z" in form.lower())
    except Exception as error:  # pandas lets the errors of `re` through, among others
        raise SettingError(f"Cannot use the --time-format {quoted(form)}: {quoted(error)}.") from None
    return replace(read_typed(name, parsed), writers={name: lambda stamps: stamps.strftime(form)})


def _read_iso(text: pd.Series) -> Stamps | None:
    """The usual case at Arrow's speed."""
    cells = pa.array(text)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            pc.cast(cells[:8], pa.timestamp("us", zone))
            found = _as_micros(cells, zone)
            if zone is None:
                return Stamps(found)
            ends_in_z = pc.all(pc.ends_with(cells, "Z")).as_py()
            wall = found if ends_in_z else _as_micros(pc.utf8_slice_codeunits(cells, 0, -6), None)
            if ends_in_z or pc.all(pc.equal(pc.utf8_slice_codeunits(cells, -3, -2), ":")).as_py():
                return Stamps(wall, offsets=wall - found)
    return None


def _as_micros(cells: pa.Array, zone: str | None) -> np.ndarray:
    return np.asarray(pc.cast(cells, pa.timestamp("us", zone)).cast(pa.int64()).fill_null(NO_TIME))


def _split(text: pd.Series) -> dict[str, pd.Series]:
    parts = pc.extract_regex(pa.array(text.str.replace("[\u00a0\u202f]", " ", regex=True)), dates.STAMP)
    return {key: pd.Series(pc.struct_field(parts, key), dtype=TEXT) for key in ("date", "clock", "zone")}


def _each(text: pd.Series, read: Callable[[str], int | None], empty: int = NO_TIME) -> np.ndarray:
    codes, distinct = distinct_text(text)
    return spread([NO_TIME if (value := read(cell)) is None else value for cell in distinct.tolist()], codes, empty)


def _clock_and_offsets(parts: dict[str, pd.Series], no_clock: int) -> Stamps:
    wall, offsets = _each(parts["clock"], dates.read_clock, no_clock), _each(parts["zone"], dates.read_offset)
    return Stamps(wall, offsets=offsets if (offsets != NO_TIME).any() else None)


def read_clocks(name: str, column: pd.Series) -> Stamps:
    """Times of day, in a column of their own."""
    if column.dtype.kind == "m":
        wall = column.to_numpy("m8[us]").view(np.int64)
        return Stamps(wall, {name: lambda stamps: pd.to_timedelta(wall_micros(stamps) % DAY, unit="us")})
    text = dates.without_ends(as_text(column)).str.replace("^1 day, 0:00:00$", "24:00", regex=True)
    examples = [cell for cell in text.dropna().unique()[:500] if dates.looks_like_clock(cell)] or ["00:00:00"]
    writer: Writer = partial(dates.write_like, examples, "dmy", clock_only=True)
    if column.dtype == object and hasattr(column.dropna().iloc[0], "hour"):
        writer = pd.DatetimeIndex.time.fget
    return replace(_clock_and_offsets(_split(" " + text), NO_TIME), writers={name: writer})


def _read_any(
    name: str, text: pd.Series, given: str | None, notes: Notes, step: float | None, clock: Stamps | None
) -> Stamps:
    parts = _split(text)
    own_clock = _clock_and_offsets(parts, 0)
    written = parts["date"].dropna().unique().tolist()
    shapes = [dates.shape(date) for date in written]
    if 2 * shapes.count("Mn") > len(shapes) > 1 and written[0][:3] == written[1][:3]:
        raise DataError(f"Dates such as {quoted(written[0])} {_where(name)} have no year; add it.")
    doubtful = [date for date, shape in zip(written, shapes, strict=True) if shape in ("nnY", "nnn")]
    orders = [given or "dmy"] if given or not doubtful else list(_ORDER_NAMES)
    days = {order: _each(parts["date"], partial(dates.read_date, order=order)) for order in orders}
    most = max((wall != NO_TIME).sum() for wall in days.values())
    left = {order: add(wall, own_clock.wall) for order, wall in days.items() if (wall != NO_TIME).sum() == most}
    order = next(iter(left))
    if any((wall != left[order]).any() for wall in left.values()):
        order = _choose_order(name, doubtful[0], left, clock, step, notes)
    for date in doubtful:
        if dates.read_date(date, order) is None and any(dates.read_date(date, other) for other in ("dmy", "mdy")):
            raise DataError(
                f"The date {quoted(date)} {_where(name)} cannot be read {_ORDER_NAMES[order]}; "
                "write all dates in one order, and give the right --date-order."
            )
    if not doubtful:
        return replace(own_clock, wall=left[order])
    return replace(own_clock, wall=left[order], form=_ORDER_NAMES[order], date_order=order)


def _where(name: str) -> str:
    return f"in column {quoted(name)}" if name else "in the header"


def _choose_order(
    name: str, example: str, walls: dict[str, np.ndarray], clock: Stamps | None, step: float | None, notes: Notes
) -> str:
    """The one order in which the rows are evenly spaced, or else have the model's step."""
    if "." in example and "dmy" in walls and dates.shape(example) == "nnY":
        return "dmy"  # no country writes the month first with dots
    unevenness, steps, turns = {}, {}, {}
    for order, wall in walls.items():
        wall = wall if clock is None else add(wall, clock.wall)
        moves, gaps = np.diff(wall[wall != NO_TIME]), np.diff(np.unique(wall[wall != NO_TIME]))
        turns[order] = min((moves < 0).sum(), (moves > 0).sum())
        steps[order] = float(np.median(gaps)) if len(gaps) else np.inf
        unevenness[order] = gaps.max() / steps[order] if len(gaps) else 1.0
    even = [order for order in walls if unevenness[order] < 5 * min(unevenness.values())]
    even = [order for order in even if not turns[order]] or even
    if step is not None and len(even) > 1:
        even = [order for order in even if 0.6 < steps[order] / step < 1.5]
    if len(even) != 1:
        flags = " or ".join(f"--date-order {order}" for order in walls)
        readings = " or ".join(_ORDER_NAMES[order] for order in walls)
        raise DataError(f"Dates such as {quoted(example)} {_where(name)} could be {readings}; give {flags}.")
    notes.warn(
        f"Dates such as {quoted(example)} {_where(name)} were read {_ORDER_NAMES[even[0]]}, "
        "which alone makes the rows run evenly; --date-order overrules that."
    )
    return even[0]


def read_counted(name: str, values: np.ndarray, serials: bool) -> Stamps | None:
    """Numbers that are times: 20240131, an epoch, or (if `serials`) a spreadsheet's count of days."""
    seen = values[np.isfinite(values)]
    if not len(seen):
        return None
    middle = float(np.sort(seen)[len(seen) // 2])
    form = _COMPACT.get(len(str(int(middle))))
    if form and 1600 <= int(str(int(middle))[:4]) <= 2200 and (seen % 1 == 0).all() and (form != "%Y" or serials):
        parsed = pd.to_datetime(as_text(pd.Series(values)), format=form, errors="coerce")
        if parsed.count() == len(seen) or (parsed.count() > 0.98 * len(seen) and middle > 1.9e9):
            writer: Writer = lambda stamps: stamps.strftime(form).astype(np.int64)  # noqa: E731
            return Stamps(wall_micros(pd.DatetimeIndex(parsed)), {name: writer})
    for unit, size in _EPOCH_UNITS.items():
        if 2e8 * SECOND <= middle * size < 5e9 * SECOND:
            with np.errstate(all="ignore"):  # an export may change from seconds to milliseconds midway
                rescaled = values / 1000.0 ** np.rint(np.log10(values / middle) / 3)
            wall = micros(np.where(np.abs(rescaled / middle - 1) < 0.5, rescaled, values), size)
            writers = {name: partial(_as_epoch, size)}
            return Stamps(wall, dict(writers), form=f"{unit} since 1970, in UTC", is_epoch=True)
    if serials and 10_000 <= seen.min() <= seen.max() < 80_000:
        wall = micros(np.rint((values - _SERIAL_1970) * 86_400), SECOND)
        form = "a spreadsheet's day numbers"
        return Stamps(wall, {name: lambda stamps: wall_micros(stamps) / DAY + _SERIAL_1970}, form=form)
    return None


def _as_epoch(size: float, stamps: pd.DatetimeIndex) -> np.ndarray:
    instants = stamps.as_unit("us").asi8
    if size < 1:
        return instants * 1000
    return instants / size if (instants % int(size)).any() else instants // int(size)
