"""Finding the column, or columns, that hold the time."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ssol.errors import DataError
from ssol.messages import Notes, listed, quoted
from ssol.panel.grid import DAY, HOUR, MINUTE, SECOND, wall_micros
from ssol.tables.cells import dates
from ssol.tables.cells.numbers import MISSING_WORDS, PLAIN_NUMBER, looks_numeric, read_numbers
from ssol.tables.cells.vocabulary import ID, PARTS, PERIOD, SECONDARY_TIME, TIME, WEEKS, part_named, suggests
from ssol.tables.options import ReadOptions
from ssol.tables.raw import RawTable, as_text, words
from ssol.tables.time import parsing
from ssol.tables.time.parsing import NO_TIME, Stamps, Weeks, add, micros

_WIDE = 50
_PART_ORDER = ("year", "month", "day", "hour", "minute", "second")
_YEAR, _NEAR = re.compile(r"(1[6-9]|2[01])\d\d(\.0)?"), 8  # how far from the left a year with no name is looked for
_FINER = {
    "year": ("quarter", "month", "week", "dayofyear"),
    "month": ("day",),
    "day": ("hour",),
    "dayofyear": ("hour",),
}
_LAST = {"quarter": (4,), "month": (12,), "week": (52, 53), "dayofyear": (365, 366), "day": (30, 31), "hour": (23, 24)}
_CLOCK_PARTS = {"hour": (HOUR, 24), "minute": (MINUTE, 59), "second": (SECOND, 60)}


class TimeFinder:
    """Looks among the columns that `--time` names, or else among all that have no other role."""

    def __init__(self, table: RawTable, names: list[str], named: bool, options: ReadOptions, step: float | None):
        if len(names) > _WIDE and not (named or options.time_format):
            names = names[:2] + [name for name in names[2:] if _may_hold_time(name, table.cells[name])]
        self.table, self.names, self.named, self.options, self.step = table, names, named, options, step
        self.samples = {name: _sample(table.cells[name]) for name in names}
        self.parts = {part: name for name in reversed(names) if (part := part_named(name))}
        if named and len(names) > 2 and len(self.parts) < len(names) and all(map(self._is_numeric, names)):
            self.parts = dict(zip(_PART_ORDER, names, strict=False))
        elif {"MM", "mm"} <= set(names):
            self.parts |= {"month": "MM", "minute": "mm"}

    def find(self, notes: Notes) -> Stamps | None:
        stamps = self._from_date_column(notes) or self._from_parts() or self._from_numbers()
        if stamps is not None and (stamps.wall != NO_TIME).any():
            return stamps
        for name, sample in self.samples.items():
            is_time = set(words(name)) <= TIME | {"utc", "local"} and words(name) and not self._is_numeric(name)
            if self.named or (sample and (is_time or self._is_date(name))):
                raise DataError(
                    f"Cannot read {listed(sample[:1])} in column {quoted(name)} as a date; give its --time-format, "
                    "another --time column, or --time none to number the rows."
                )
        return None

    def _mostly(self, name: str, test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, self.samples[name])) > len(self.samples[name])

    def _is_numeric(self, name: str) -> bool:
        return self._mostly(name, lambda cell: looks_numeric(cell) and cell.count(".") < 2)

    def _is_date(self, name: str) -> bool:
        if parsing.is_typed(self.table.cells[name]):
            return bool(self.samples[name])
        form = self.options.time_format
        if form and self.samples[name]:
            read = parsing.read_written(name, pd.Series(self.samples[name]), self.options, Notes(), None)
            if (read.wall != NO_TIME).mean() > 0.5:
                return True
        if (self.named or suggests(name, TIME | PERIOD | PARTS["month"])) and self._mostly(name, _is_dotted_month):
            return True
        if dates.written_weeks(name, self.samples[name]) is not None:
            return True
        return self._mostly(name, dates.looks_like_date) and not self._is_clock(name, dotted=False)

    def _is_clock(self, name: str, dotted: bool = True) -> bool:
        """18.30 and 10.03.04 are times of day only where the name says so."""
        if self.table.cells[name].dtype.kind == "m":
            return self.named or suggests(name, TIME)
        if not self._mostly(name, _starts_with_clock):
            return False
        if self._mostly(name, lambda cell: ":" in cell or cell[-1] in "mM"):
            return True
        if self._is_numeric(name):
            return dotted and (self.named or suggests(name, TIME))
        return self._mostly(name, lambda cell: dates.read_date(cell, "dmy") is None)

    def _numbers(self, name: str) -> np.ndarray:
        column = self.table.cells[name]
        if not self._is_numeric(name):  # Jan, Q1, W05
            text = as_text(column).str.lower().str.rstrip(".")
            text = text.str.replace(r"^(?:[ke]?w|[qtm]) ?(\d)", r"\1", regex=True)
            return text.map(dates.MONTHS).fillna(pd.to_numeric(text, errors="coerce")).to_numpy(np.float64)
        numbers = read_numbers(column)
        return numbers.values if numbers.mark != "," or numbers.if_comma is None else numbers.if_comma

    def _from_date_column(self, notes: Notes) -> Stamps | None:
        written = [name for name in self.names if self._is_date(name)]
        counted: dict[str, Stamps] = {}
        for name in self.names:
            hinted = self.named or suggests(name, TIME) or (part_named(name) is None and suggests(name, PERIOD - {"t"}))
            if name not in written and hinted and self._is_numeric(name) and part_named(name) != "year":
                serials = self.named or not {"date", "datum", "datetime", "timestamp"}.isdisjoint(words(name))
                found = parsing.read_counted(name, self._numbers(name), serials and not written and len(self.parts) < 2)
                counted |= {name: found} if found else {}
        candidates = [*written, *counted]
        if not candidates:
            return None
        distinct = {name: self.table.cells[name].nunique() if len(candidates) > 1 else 2 for name in candidates}
        clock = self._clock([name for name in self.names if name not in candidates], candidates[0])

        def rank(name: str) -> tuple[bool, ...]:
            coarse = 2 * distinct[name] <= max(distinct.values()) and (clock is None or distinct[name] == 1)
            return suggests(name, SECONDARY_TIME) and distinct[name] > 1, coarse, name in counted

        name = min(candidates, key=rank)
        column = self.table.cells[name]
        stamps = counted.get(name) or (parsing.read_typed(name, column) if parsing.is_typed(column) else None)
        stamps = stamps or parsing.read_written(name, column, self.options, notes, self.step, clock)
        if clock is None or ((wall := stamps.wall[stamps.wall != NO_TIME]) % DAY).any():
            return stamps
        # Daily rows may carry a time that is only a reading, such as that of sunrise.
        repeats = len(np.unique(wall)) < len(wall)
        return stamps.plus(clock) if self.named or repeats or (self.step or DAY) < DAY else stamps

    def _clock(self, names: list[str], dated: str) -> Stamps | None:
        """The time of day. `dated` is a column of the date: a row with no digit there may be one of totals."""
        written = [name for name in names if self._is_clock(name)]
        if written:
            name = min(written, key=lambda name: (suggests(name, SECONDARY_TIME), not suggests(name, TIME)))
            return parsing.read_clocks(name, self.table.cells[name])
        parts = {part: name for part, name in self.parts.items() if name in names}
        others = [name for name in names if self._is_numeric(name) and name not in self.parts.values()]
        for name in [name for name in others if self.named or words(name) in (("time",), ("hhmm",))][:1]:
            parts.setdefault("hour", name)
        if "hour" not in parts:
            return None
        is_data = as_text(self.table.cells[dated]).str.contains(r"\d").to_numpy(bool)
        if dated == self.parts.get("year"):
            is_data = is_data & (self._numbers(dated) < 9000)
        name, hours = parts["hour"], np.where(is_data, self._numbers(parts["hour"]), np.nan)
        seen = hours[np.isfinite(hours)]
        if not len(seen) or seen.min() < 0 or seen.max() > 2400:
            return None
        if seen.max() >= 100:
            wall = micros(hours // 100 * 60 + hours % 100, MINUTE)
            return Stamps(wall, {name: lambda at: at.hour * 100 + at.minute}) if (seen % 100 < 60).all() else None
        if seen.max() < 1 and seen.any():  # a spreadsheet's fraction of a day
            return Stamps(micros(np.rint(hours * 86_400), SECOND), {name: lambda at: wall_micros(at) % DAY / DAY})
        clock = Stamps(np.zeros(len(hours), np.int64))
        for part, (size, highest) in _CLOCK_PARTS.items():
            values = np.where(is_data, self._numbers(parts[part]), np.nan) if part in parts else None
            if values is None or (values < 0).any() or (values > highest + 1).any():
                break
            if part == "minute" and (values[np.isfinite(values)] % 1).any():
                break
            clock = clock.plus(Stamps(micros(values, size), {parts[part]: partial(_part_of, part)}))
        return clock if clock.writers else None

    def _from_parts(self) -> Stamps | None:
        self.parts |= self._parts_by_cells()
        if "year" not in self.parts:
            return None
        sets = (("month", "day"), ("dayofyear",), ("month",), ("week",), ("quarter",), ("day",), ())
        used = ("year", *next(parts for parts in sets if all(part in self.parts for part in parts)))
        values = {part: self._numbers(self.parts[part]) for part in used}
        if used == ("year", "day"):
            values["dayofyear"] = values.pop("day")
        year = values["year"]
        if len(used) > 2:
            year = np.where(year < 100, year + np.where(year < 69, 2000, 1900), year)
        month = values.get("month", 3 * values.get("quarter", np.ones(len(year))) - 2)
        day = values.get("day", np.ones(len(year)))
        with np.errstate(invalid="ignore", over="ignore"):
            valid = (year >= 1000) & (year <= 9000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
            valid &= (year % 1 == 0) & (month % 1 == 0) & (day % 1 == 0)
            months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("M8[M]")
        days = months.astype("M8[D]") + np.where(valid, day - 1, 0).astype(np.int64)
        valid &= days.astype("M8[M]") == months
        wall = np.where(valid, days.astype("M8[us]").view(np.int64), NO_TIME)
        if 2 * valid.sum() <= np.isfinite(year).sum():
            return None
        if "week" in values:
            wall, calendar = parsing.read_weeks(year, values["week"], self.options)
            by_week = {self.parts[part]: partial(_part_of_week, calendar, at) for at, part in enumerate(used)}
            return Stamps(wall, dict(by_week))
        wall = add(wall, micros(values["dayofyear"] - 1, DAY)) if "dayofyear" in values else wall
        writers = {self.parts[part]: partial(_part_of, role) for part, role in zip(used, values, strict=True)}
        stamps = Stamps(wall, dict(writers))
        daily = "day" in values or "dayofyear" in values
        clock = self._clock([name for name in self.names if name not in writers], self.parts["year"]) if daily else None
        return stamps if clock is None else stamps.plus(clock)

    def _parts_by_cells(self) -> dict[str, str]:
        """A year and its parts under any names, or none: neighbours of which each counts through the one before."""
        years = (name for name in self.names[:_NEAR] if self._mostly(name, lambda cell: bool(_YEAR.fullmatch(cell))))
        year = self.parts.get("year") or next(years, None)
        if year is None:
            return {}
        at, found = self.names.index(year), {"year": year}
        for side in (self.names[at + 1 : at + 5], self.names[:at][::-1][:4]):
            coarser, periods = "year", self._numbers(year)
            for name in side:
                values, finer = self._numbers(name), list(_FINER.get(coarser, ()))
                finer = [part for part in finer if part in self.parts] or finer
                part = next((part for part in finer if self._counts(part, name, values, periods)), None)
                if part is not None and self.parts.get(part, name) == name:
                    found[part], coarser, periods = name, part, periods * 1000 + values
            if len(found) > 1:
                return found
        alone = year == self.table.names[0] and self.table.is_unnamed(year)
        return found if alone and (np.abs(np.diff(self._numbers(year))) == 1).mean() > 0.9 else {}

    def _counts(self, part: str, name: str, values: np.ndarray, periods: np.ndarray) -> bool:
        """Whether a column numbers that `part` of each of `periods`. A name that hints at it needs no whole round."""
        if part_named(name) or suggests(name, ID):
            return part_named(name) == part
        seen, moves = np.unique(values[np.isfinite(values)]), np.diff(values)[np.diff(periods) == 0]
        moves = np.abs(moves[np.abs(moves) > 0])
        if not len(moves) or (moves == 1).mean() < 0.6 or not np.isin(seen, range(max(_LAST[part]) + 1)).all():
            return False
        # Four regions or twelve firms count alike, so those need a name that says nothing else.
        plain = self.named or self.table.is_unnamed(name) or suggests(name, PERIOD) or not self._is_numeric(name)
        telling = plain or part not in ("quarter", "month") or (part == "month" and "year" not in self.parts)
        begun = plain and part == "month" and np.ptp(periods) == 0
        return suggests(name, PARTS[part]) or begun or (telling and seen[0] <= 1 and seen[-1] in _LAST[part])

    def _from_numbers(self) -> Stamps | None:
        """A column of evenly rising numbers: an epoch under any name, or a plain count under a name for time."""
        for name in self.names:
            hinted = self.named or (bool(words(name)) and words(name)[0] in TIME | PERIOD)
            if not self._is_numeric(name) or not (hinted or name == self.table.names[0]):
                continue
            values = self._numbers(name)
            distinct = np.unique(values[np.isfinite(values)])
            gaps = np.diff(distinct)
            even = len(gaps) > 1 and np.isclose(gaps, np.median(gaps), rtol=0.01).mean() > 0.7
            in_order = len(gaps) > 1 and max((np.diff(values) >= 0).mean(), (np.diff(values) <= 0).mean()) > 0.8
            if not (self.named or (even and in_order and len(self.names) > 1)):
                continue
            stamps = parsing.read_counted(name, values, serials=False)
            if stamps is not None:
                return stamps
            # A month or an hour that comes round again does not order the rows.
            if self.named or (hinted and (len(distinct) > 0.9 * len(values) or not part_named(name))):
                writers = {name: lambda stamps: wall_micros(stamps) / SECOND}
                return replace(Stamps(micros(values, SECOND), dict(writers)), is_number=True)
        return None


def _may_hold_time(name: str, column: pd.Series) -> bool:
    """A quick look that spares a wide table a long one at each of its channels."""
    hinted = suggests(name, TIME | PERIOD | WEEKS | {"hhmm"}) or part_named(name)
    return bool(hinted) or not PLAIN_NUMBER.fullmatch(str(column.array[len(column) // 2]))


def _starts_with_clock(cell: str) -> bool:
    return dates.looks_like_clock(cell.partition("-")[0].partition("–")[0].strip())


def _is_dotted_month(cell: str) -> bool:
    return bool(re.fullmatch(r"\d\d\D\d{4}|(19|20)\d\d\.(0[1-9]|1[0-2])", cell))


def _part_of(part: str, stamps: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(getattr(stamps, {"dayofyear": "day_of_year"}.get(part, part)))


def _part_of_week(calendar: Weeks, at: int, stamps: pd.DatetimeIndex) -> np.ndarray:
    return calendar.numbers(stamps)[at]


def _sample(column: pd.Series) -> list[str]:
    """Up to 25 filled cells from all over the column."""
    step = max(1, len(column) // 23)
    # To slice a long Arrow column with a step would copy all of it.
    spaced = [column.array[at] for at in range(0, len(column), step)] if step > 1000 else column.iloc[::step].tolist()
    for cells in (spaced, None):
        cells = column.dropna().iloc[:25].tolist() if cells is None else cells
        texts = (str(cell).strip() for cell in cells if cell is not None)
        sample = [text for text in texts if text.lower() not in MISSING_WORDS]
        if len(sample) >= min(3, len(column)):
            break
    return sample[:25]
