"""The regular grid of a table: its step, its zone, and the arithmetic of stamps on it."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ssol.errors import DataError, SettingError
from ssol.messages import counted, ignoring_warnings, quoted

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86_400 * 10**6  # stamps are microseconds
WEEK, YEAR = 7 * DAY, 31_557_600 * SECOND
LAST_STAMP = 253_402_214_400 * SECOND  # the end of the year 9999
_ANCHOR = np.datetime64("2001-01-01", "us")  # both a Monday and a first of January
_FIXED = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1000}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SHORT = {
    **{"w": "week", "wk": "week", "d": "day", "h": "hour", "hr": "hour", "min": "minute", "t": "minute"},
    **{"s": "second", "sec": "second", "ms": "millisecond", "b": "business day", "dai": "day"},
    **{"y": "year", "yr": "year", "a": "year", "annual": "year", "q": "quarter", "mo": "month"},
}
_ALIASES = dict(zip([*_FIXED, *_MONTHS], ["W", "D", "h", "min", "s", "ms", "YS", "QS", "MS"], strict=True))


class Step(NamedTuple):
    """`size` units of `kind`: 'time' and 'day' count microseconds, the others what they are named for."""

    kind: str  # time, day, business day, half month, month
    size: int
    edge: str = ""  # where in its month a stamp lies: S(tart), E(nd), BS, BE (business)

    @property
    def length(self) -> float:
        """The mean length in microseconds."""
        return self.size * {"business day": WEEK / 5, "half month": YEAR / 24, "month": YEAR / 12}.get(self.kind, 1)


def _split_span(text: str) -> tuple[float, str] | None:
    """'8d' -> (8, 'day'). A bare 'm' is not taken: it could be minutes or months."""
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)?\s*([A-Za-z][A-Za-z ]*)", text.strip())
    if not match:
        return None
    word = match[2].lower()
    if match[2] in ("M", "MS", "ME"):
        word = "month"
    for form in (word, word.removesuffix("s"), word.removesuffix("ly")):
        unit = _SHORT.get(form, form)
        if unit in _ALIASES or unit == "business day":
            return float(match[1] or 1), unit
    return None


@lru_cache(maxsize=256)
def _parse_freq(freq: str) -> tuple[str, Step]:
    span = None if freq.endswith("ME") else _split_span(freq)
    alias = f"{span[0]:.15g}{_ALIASES.get(span[1], 'B')}" if span else freq
    try:
        with ignoring_warnings():
            offset = to_offset(alias)
        code, n = offset.rule_code.split("-")[0], offset.n
        month = re.fullmatch(r"(B?)([MQY])([SE])", code)
        if month:
            step = Step("month", n * {"M": 1, "Q": 3, "Y": 12}[month[2]], month[1] + month[3])
        elif code in ("SMS", "SME"):
            step = Step("half month", n, code[-1])
        elif code == "B":
            step = Step("business day", n)
        else:
            size = n * WEEK if code == "W" else n * DAY if code == "D" else offset.nanos // 1000
            step = Step("day" if code in ("D", "W") else "time", size)
        if 0 < step.length <= 100 * YEAR:
            return offset.freqstr, step
    except (ValueError, OverflowError):
        pass
    raise SettingError(f"Cannot use {quoted(freq)} as a step; give one such as 30s, 15min, h, D, B, W, MS, QS or YS.")


def zone_name(zone: Any) -> str:
    """The name under which pandas knows `zone`, itself a name, an offset or a tzinfo."""
    if isinstance(zone, datetime.tzinfo):
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)
        fixed = zone.utcoffset(None)
        if name or fixed is not None:
            return name or str(datetime.timezone(fixed or datetime.timedelta()))
        zone = str(getattr(zone, "_filename", zone)).split("zoneinfo/")[-1]
    try:
        found = pd.DatetimeTZDtype(tz=str(zone)).tz
        return "UTC" if str(zone).lower() == "utc" else getattr(found, "key", None) or str(zone)
    except (KeyError, ValueError, TypeError, OSError):
        raise SettingError(f"There is no time zone {quoted(zone)}; give one such as Europe/Berlin or UTC.") from None


def offset_name(micros: int) -> str:
    """'UTC' or 'UTC+05:30'."""
    return str(datetime.timezone(datetime.timedelta(microseconds=int(micros))))


def wall_micros(timestamps: pd.DatetimeIndex) -> np.ndarray:
    """What a clock on the wall shows, as microseconds since 1970."""
    local = timestamps if timestamps.tz is None else timestamps.tz_localize(None)
    return local.values.astype("M8[us]", copy=False).view(np.int64)


def from_wall(wall: np.ndarray, zone: str | None) -> pd.DatetimeIndex:
    """Local times in `zone`: the first of a time that comes twice, the next time after one that is skipped."""
    index = pd.DatetimeIndex(wall.view("M8[us]"))
    if zone is None:
        return index
    return index.tz_localize(zone, ambiguous=np.ones(len(index), bool), nonexistent="shift_forward")


def from_instants(micros: np.ndarray, zone: str | None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(micros.view("M8[us]"))
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)


@dataclass(frozen=True)
class Grid:
    """`freq` is a pandas alias, or None for numbered rows.

    Steps of a day or more follow the wall clock. Shorter ones are equal in real time, unless `wall_clock` says that
    they keep their local hours across a clock change (readings at 06:00 and 18:00, say). `open_steps` are the only
    steps of the week that exist, counted from Monday 00:00: business hours, or a week of six days.
    """

    freq: str | None = None
    timezone: str | None = None
    wall_clock: bool = False
    open_steps: tuple[int, ...] = ()
    binned: bool = field(default=False, compare=False)
    """Whether the reader made these rows of finer ones, and so stamped each week with its last day."""

    ANCHOR: ClassVar[pd.Timestamp] = pd.Timestamp(_ANCHOR)

    def __post_init__(self) -> None:
        if isinstance(self.freq, datetime.timedelta):
            object.__setattr__(self, "freq", to_offset(self.freq))
        if self.freq is not None:
            object.__setattr__(self, "freq", _parse_freq(str(getattr(self.freq, "freqstr", self.freq)))[0])
        if self.open_steps:
            steps, step = self.open_steps, self.step
            in_order = all(isinstance(at, int) for at in steps) and list(steps) == sorted(set(steps))
            divides_day = step.kind in ("time", "day") and not DAY % step.size
            if not (divides_day and in_order and 0 <= steps[0] <= steps[-1] < WEEK // step.size):
                raise SettingError(f"The open steps {quoted(steps)} are no steps of a week at {quoted(self.freq)}.")

    @property
    def step(self) -> Step:
        return Step("row", 1) if self.freq is None else _parse_freq(self.freq)[1]

    @property
    def follows_wall(self) -> bool:
        return self.wall_clock or bool(self.open_steps) or self.step.kind != "time"

    def units(self, wall: np.ndarray) -> np.ndarray:
        """Wall times as a count of the step's own units since the anchor."""
        step, stamps = self.step, wall.view("M8[us]")
        if step.kind in ("time", "day"):
            since = wall - _ANCHOR.astype(np.int64)
            if not self.open_steps:
                return since
            rank = np.searchsorted(self.open_steps, since % WEEK // step.size, "right") - 1
            return (since // WEEK * len(self.open_steps) + rank) * step.size + since % step.size
        days = stamps.astype("M8[D]")
        if step.kind == "business day":
            return np.busday_count(_ANCHOR.astype("M8[D]"), np.busday_offset(days, 0, roll="backward"))
        months = days.astype("M8[M]")
        count = (months - _ANCHOR.astype("M8[M]")).astype(np.int64)
        if step.kind == "month":
            return count
        return 2 * count + ((days - months).astype(np.int64) >= (14 if step.edge == "S" else 15))

    def first_units(self, timestamps: pd.Index) -> np.ndarray:
        """Where each row begins. A quarter or a year that is stamped late in a month ends with that month."""
        late = (self.step.kind == "month") * np.asarray(timestamps.day > 15)
        return self.units(wall_micros(timestamps)) - (self.step.size - 1) * late

    def walls(self, units: np.ndarray) -> np.ndarray:
        """The inverse of `units`: the wall time that labels each."""
        step = self.step
        if step.kind in ("time", "day"):
            if self.open_steps:
                weeks, rank = np.divmod(units // step.size, len(self.open_steps))
                units = weeks * WEEK + np.array(self.open_steps)[rank] * step.size + units % step.size
            return units + _ANCHOR.astype(np.int64)
        if step.kind == "business day":
            days = np.busday_offset(_ANCHOR.astype("M8[D]"), units)
        else:
            months = _ANCHOR.astype("M8[M]") + (units if step.kind == "month" else units // 2)
            at_end = step.edge.endswith("E")
            days = (months + 1).astype("M8[D]") - 1 if at_end else months.astype("M8[D]")
            if step.kind == "half month":
                days = np.where(units % 2 == (0 if at_end else 1), months.astype("M8[D]") + 14, days)
            elif step.edge.startswith("B"):
                days = np.busday_offset(days, 0, roll="backward" if at_end else "forward")
        return days.astype("M8[us]").view(np.int64)

    def shifted(self, stamp: Any, steps: np.ndarray) -> pd.Index:
        """The stamps that lie `steps` steps after `stamp`."""
        if self.freq is None:
            return pd.Index(int(stamp) + steps)
        stamp, step = pd.Timestamp(stamp), self.step
        if self.timezone is not None and stamp.tz is None:
            stamp = stamp.tz_localize(self.timezone, ambiguous=True, nonexistent="shift_forward")
        zone = self.timezone or stamp.tz
        if self.follows_wall and zone is not None:
            stamp = stamp.tz_convert(zone).tz_localize(None)
        start = stamp.asm8.astype("M8[us]").reshape(1).view(np.int64)
        length = WEEK / len(self.open_steps) if self.open_steps else step.length
        if len(steps) and start[0] + float(steps.max()) * length > LAST_STAMP:
            raise DataError(f"{counted(steps.max(), 'step')} after {stamp} is past the year 9999; ask for fewer.")
        if not self.follows_wall:
            return from_instants(start + steps * step.size, zone)
        unit = self.units(start)
        return from_wall(self.walls(unit + steps * step.size) + (start - self.walls(unit)), zone)

    def after(self, last: Any, steps: int) -> pd.Index:
        """The next `steps` stamps after `last`, in the table's own calendar and zone."""
        if self.freq is None:
            return pd.RangeIndex(int(last) + 1, int(last) + 1 + steps)
        return self.shifted(last, np.arange(1, steps + 1))

    def clock(self, timestamps: pd.Index) -> np.ndarray:
        """Steps since `ANCHOR` on the local wall clock, so that `clock % 24` is the local hour of hourly rows."""
        if self.freq is None:
            return np.asarray(timestamps, dtype=np.int64)
        if not isinstance(timestamps, pd.DatetimeIndex):
            timestamps = pd.DatetimeIndex(timestamps)
        if self.timezone is not None and timestamps.tz is not None:
            timestamps = timestamps.tz_convert(self.timezone)
        return self.units(wall_micros(timestamps)) // self.step.size

    def steps(self, span: Any, what: str = "horizon") -> int:
        """A count (192, '192') or a duration ('8d', '1y', a Timedelta) as a number of steps.

        A horizon in months has room for the longest such months; `steps_from` counts those that follow a time.
        """
        if isinstance(span, Integral) and not isinstance(span, bool):
            count = float(min(int(span), 10**18))
        elif isinstance(span, float) or (isinstance(span, str) and re.fullmatch(r"\s*[+-]?\d+(\.\d*)?\s*", span)):
            count = float(span)
        else:
            count = self._steps_in(span, what)
        if not (1 <= count < 10**19 and abs(count - round(count)) < 1e-6):
            raise SettingError(
                f"The {what} {quoted(span)} is not a positive whole number of steps ({self.describe()}); "
                "give a count of steps, or a duration that the step divides."
            )
        return round(count)

    def calendar_span(self, span: Any) -> pd.DateOffset | None:
        """`span` if it is whole days, weeks or months whose number of steps depends on when they begin."""
        parts, step = _split_span(span) if isinstance(span, str) else None, self.step
        if not parts or parts[0] % 1 or self.open_steps or step.kind not in ("time", "day") or DAY % step.size:
            return None
        count, unit = int(parts[0]), parts[1]
        if unit in _MONTHS:
            return pd.DateOffset(months=count * _MONTHS[unit])
        if unit in ("day", "week") and self.timezone and not self.follows_wall:
            return pd.DateOffset(days=count * _FIXED[unit] // DAY)
        return None

    def steps_from(self, last: Any, span: Any, what: str = "horizon") -> int:
        """As `steps`, for the span that follows the row `last`: the day on which clocks go back has 25 hours."""
        steps, offset = self.steps(span, what), self.calendar_span(span)
        if offset is None:
            return steps
        first = self.shifted(last, np.array([1, steps + 1]))[:1]  # which refuses a span past the calendar's end
        # Where the clocks skip midnight, the day still begins then.
        begin = np.minimum(wall_micros(first), wall_micros(self.shifted(last, np.array([0]))) + self.step.size)
        stop = wall_micros(from_wall(begin, None) + offset)
        if self.follows_wall:
            return int(stop[0] - wall_micros(first)[0]) // self.step.size
        return -int((first.asi8[0] - from_wall(stop, self.timezone).asi8[0]) // self.step.size)

    def _steps_in(self, span: Any, what: str) -> float:
        parts = _split_span(span) if isinstance(span, str) else None
        try:
            if parts is None and (not isinstance(span, str | datetime.timedelta | np.timedelta64) or _bare_m(span)):
                raise ValueError(span)
            with ignoring_warnings():  # pandas deprecates the 'd' of '1d12h'
                count, unit = parts or (pd.Timedelta(span) / pd.Timedelta(days=1), "day")
        except (ValueError, OverflowError):
            raise SettingError(
                f"Cannot read the {what} {quoted(span)}; give a count of steps, or a duration such as 90min, 8d or 6mo."
            ) from None
        step = self.step
        if step.kind == "row":
            raise SettingError(f"The table has no time column, so give the {what} as a count of rows.")
        if step.kind in ("month", "half month"):
            return count * _MONTHS.get(unit, 0) * (1 if step.kind == "month" else 2) / step.size
        if self.open_steps and unit in (*_MONTHS, "week"):
            return (round(count * _MONTHS[unit] * 52 / 12) if unit in _MONTHS else count) * len(self.open_steps)
        if self.open_steps and unit in ("day", "business day") and count % 1 == 0:
            return count * max(map(len, self._open_days().values()))
        if unit in _MONTHS and what == "horizon" and self.calendar_span(span):
            firsts, months = _ANCHOR.astype("M8[M]") + np.arange(48), int(count) * _MONTHS[unit]
            return int(((firsts + months).astype("M8[D]") - firsts.astype("M8[D]")).astype(int).max()) * DAY / step.size
        # Months differ in length: on a finer grid they are the nearest whole days, or weeks for weekly rows.
        if unit in _MONTHS:
            whole = step.length if step.length > DAY else DAY
            return round(count * _MONTHS[unit] * 365 / 12 * DAY / whole) * whole / step.length
        if step.kind == "business day" and unit in ("day", "business day"):
            return count / step.size
        return count * _FIXED.get(unit, 0) / step.length

    def calendar_cycles(self) -> tuple[int, ...]:
        """The periods, in steps and ascending, that the calendar suggests."""
        step = self.step
        if self.open_steps:
            daily = {len(steps) for steps in self._open_days().values()}
            return tuple(sorted({*(daily if len(daily) == 1 else ()), len(self.open_steps)} - {1}))
        periods = {"month": [12], "half month": [24], "business day": [5], "row": []}.get(step.kind)
        if periods is None:
            periods = [MINUTE] * (step.size < MINUTE) + [HOUR] * (step.size < 10 * MINUTE) + [DAY, WEEK]
            periods = periods if step.size < WEEK else [52 * WEEK]
        return tuple(period // step.size for period in periods if period > step.size and period % step.size == 0)

    def describe(self) -> str:
        step = self.step
        if step.kind == "row":
            return "numbered rows"
        units = _MONTHS if step.kind == "month" else _FIXED if step.kind in ("time", "day") else {step.kind: 1}
        unit, size = next(((u, size) for u, size in units.items() if step.size % size == 0), ("microsecond", 1))
        text = f"every {unit}" if step.size == size else f"every {counted(step.size // size, unit)}"
        if step.edge.endswith("E"):
            text += ", at its end"
        if self.open_steps:
            days = self._open_days()
            first, last = min(steps[0] for steps in days.values()), max(steps[-1] for steps in days.values())
            edges = first * step.size, (last + 1) * step.size
            opens, closes = (f"{at // HOUR:02}:{at % HOUR // MINUTE:02}" for at in edges)
            text += f" between {opens} and {closes}" * (last - first + 1 < DAY // step.size)
            names = [_WEEKDAYS[day] for day in days]
            in_a_row = max(days) - min(days) + 1 == len(days) > 2
            text += f" on {f'{names[0]} to {names[-1]}' if in_a_row else ', '.join(names)}" * (len(days) < 7)
        return f"{text}, in {self.timezone}" if self.timezone else text

    def _open_days(self) -> dict[int, list[int]]:
        """The open steps of each open weekday, from its midnight."""
        per_day = DAY // self.step.size
        days = groupby(self.open_steps, lambda at: at // per_day)
        return {day: [at % per_day for at in steps] for day, steps in days}

    def to_json(self) -> dict[str, Any]:
        content = {"freq": self.freq, "timezone": self.timezone, "wall_clock": self.wall_clock}
        return content | ({"open_steps": list(self.open_steps)} if self.open_steps else {})

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Grid":
        zone = msgspec.convert(content["timezone"], str | None)
        freq = msgspec.convert(content["freq"], str | None)
        open_steps = msgspec.convert(content.get("open_steps", ()), tuple[int, ...])
        return cls(freq, zone and zone_name(zone), bool(content.get("wall_clock")), open_steps)


def _bare_m(span: Any) -> bool:
    return isinstance(span, str) and bool(re.fullmatch(r"[\d.\s]*m\s*", span))
