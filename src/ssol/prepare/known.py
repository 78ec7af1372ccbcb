"""What is known in advance, as numbers that a network can take: columns, holidays and the calendar.

The calendar's features are for the rhythms that are no whole number of steps: the year, and the turn of the month.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ssol.config import check_type
from ssol.errors import DataError, SettingError
from ssol.messages import listed, log, quoted
from ssol.panel.items import TEXT
from ssol.prepare.special_days import Dated, Holiday, dates_of, day_flags, kinds_among, warn_if_empty, warn_if_lost

MAX_CATEGORIES = 32  # the most frequent ones; the others share the all-zero code
_WIDTHS = {"year": 4, "month": 3}
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class _Column:
    """A number, scaled (true and false are 1 and 0), or else one of `categories`."""

    name: str
    centre: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    has_rare: bool = False
    seen: tuple[float, ...] = ()
    """The least and the greatest number in training."""

    @classmethod
    def fit(cls, name: str, parts: Sequence[pd.Series]) -> "_Column":
        parts = [part.dropna() for part in parts if part.notna().any()]
        if not parts:
            raise DataError(f"The known column {quoted(name)} is empty in the training rows; fill it or leave it out.")
        if not all(pd.api.types.is_numeric_dtype(part) for part in parts):
            counts = pd.concat([_labels(part) for part in parts]).value_counts().sort_index()
            common = counts.sort_values(ascending=False, kind="stable").index[:MAX_CATEGORIES]
            return cls(name, categories=tuple(sorted(common)), has_rare=len(counts) > MAX_CATEGORIES)
        values = np.concatenate([part.to_numpy(np.float64) for part in parts])
        if np.isin(values, (0, 1)).all():
            return cls(name, seen=(0.0, 1.0))
        scale = float(values.std()) if np.ptp(values) else abs(float(values[0]))
        return cls(name, float(values.mean()), scale, seen=(float(values.min()), float(values.max())))

    def warn_if_strange(self, values: np.ndarray) -> None:
        """Beyond the past range by more than that range, or a fifth of a least value that was well above zero."""
        low, high = self.seen or (self.centre - 3 * self.scale, self.centre + 3 * self.scale)
        reach = high - low or abs(high) / 2
        strange = (values > high + reach) | (values < low - reach) | ((low > reach / 10) & (values < low / 5))
        if strange.any():
            log.warning(
                "The known column %s has %.6g ahead, far outside the %.6g to %.6g that training saw; check its units.",
                *(quoted(self.name), values[strange][0], low, high),
            )

    def encode(self, column: pd.Series) -> np.ndarray:
        if self.categories:
            labels = _labels(column).ffill().bfill()
            codes = pd.Index(self.categories).get_indexer(labels)
            if (codes < 0).any():  # Another export's 'PROMO ' is the category 'Promo', unless two are so alike.
                plain = pd.Series(self.categories).str.strip().str.casefold().drop_duplicates(keep=False)
                alike = labels.str.strip().str.casefold().map(dict(zip(plain, plain.index, strict=True)))
                codes = np.where(codes < 0, alike.to_numpy(np.float64, na_value=-1), codes)
            unseen = labels[codes < 0].dropna().unique()
            if len(unseen) and not self.has_rare:
                message = "Training never saw %s in the known column %s; it counts as none of its categories."
                log.warning(message, listed(unseen), quoted(self.name))
            return codes[:, None] == np.arange(len(self.categories))
        try:
            values = (column.to_numpy(np.float64, na_value=np.nan) - self.centre) / self.scale
        except (TypeError, ValueError):
            text = column[column.notna() & pd.to_numeric(column, errors="coerce").isna()]
            raise DataError(
                f"The known column {quoted(self.name)} held numbers in training but now has {listed(text[:1])}; "
                "give numbers."
            ) from None
        seen = np.flatnonzero(np.isfinite(values))
        if len(seen) < len(values):
            values = np.interp(np.arange(len(values)), seen, values[seen]) if len(seen) else np.zeros(len(values))
        return values[:, None]


def _labels(column: pd.Series) -> pd.Series:
    """Categories as text, where the 2.0 of a column that happens to hold only digits is the category '2'."""
    text = column.astype(TEXT)
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


@dataclass(frozen=True)
class KnownEncoder:
    """Turns known columns and holidays into float32 features, by what the training rows held."""

    _columns: tuple[_Column, ...] = ()
    holidays: str | None = None
    days: tuple[str, ...] = ()
    """The kinds of special day that have a feature, beside the one for any holiday."""
    dated: Dated = ()
    """Models of 0.3.0 and before have none."""

    @classmethod
    def fit(cls, frames: Sequence[pd.DataFrame], holidays: str | None = None) -> "KnownEncoder":
        check_type("holidays", holidays, str | None, "an ISO country code such as DE, or DE-BY")
        if holidays is not None:
            if not all(isinstance(frame.index, pd.DatetimeIndex) for frame in frames):
                raise SettingError("Holidays need dates, and the table has no time column; name one with --time.")
            warn_if_empty(holidays, [frame.index for frame in frames])
        names = frames[0].columns if len(frames) else ()
        return cls(tuple(_Column.fit(name, [frame[name] for frame in frames]) for name in names), holidays)

    def telling_days_apart(self, stamps: pd.Index) -> "KnownEncoder":
        """With a feature for each kind of special day among these times, unless they lie days apart."""
        if self.holidays is None or len(stamps) < 2 or (stamps[1:] - stamps[:-1]).min() > pd.Timedelta(hours=25):
            return self
        days = kinds_among(self.holidays, stamps)
        return replace(self, days=days, dated=dates_of(self.holidays, days, stamps))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the known columns that `encode` needs."""
        return tuple(column.name for column in self._columns)

    @property
    def groups(self) -> list[tuple[str, slice, bool]]:
        """The name of each column and of the holidays, its features, and whether they stand for categories."""
        sizes = [(column.name, len(column.categories) or 1, bool(column.categories)) for column in self._columns]
        sizes += [("holidays", 1 + len(self.days), False)] * (self.holidays is not None)
        stops = accumulate(size for _, size, _ in sizes)
        return [(name, slice(stop - size, stop), kind) for (name, size, kind), stop in zip(sizes, stops, strict=True)]

    @cached_property
    def width(self) -> int:
        return max((features.stop for _, features, _ in self.groups), default=0)

    @property
    def feature_names(self) -> list[str]:
        """Of the features that come from columns, which are the first."""
        return [name for column in self._columns for name in [column.name] * (len(column.categories) or 1)]

    @property
    def column_width(self) -> int:
        return len(self.feature_names)

    @property
    def zeros(self) -> np.ndarray:
        """The value of each of those features where its column is zero."""
        return np.array([-one.centre / one.scale for one in self._columns for _ in one.categories or [None]])

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """[time, width]. Holes in numbers are bridged by a line, and in categories by the one before."""
        absent = [name for name in self.columns if name not in frame.columns]
        if absent:
            raise DataError(f"The model needs the known column {listed(absent)}; add it to the table.")
        if not (len(frame) and self.width):
            return np.zeros((len(frame), self.width), np.float32)
        blocks = [column.encode(frame[column.name]) for column in self._columns]
        if self.holidays is not None:
            blocks.append(day_flags(self.holidays, self.days, self.dated, frame.index))
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def warn_if_strange(self, futures: Collection[pd.DataFrame], times: Collection[pd.Index]) -> None:
        """Of frames that `encode` takes, and of the times that are forecast."""
        if self.holidays is not None:
            warn_if_empty(self.holidays, times)
            warn_if_lost(self.holidays, self.dated)
        for column in self._columns if futures else ():
            if not column.categories:
                parts = [frame[column.name].to_numpy(np.float64, na_value=np.nan) for frame in futures]
                column.warn_if_strange(np.concatenate(parts))

    def to_json(self) -> dict[str, Any]:
        lists = ("categories", "seen")
        columns = [asdict(column) | {name: list(getattr(column, name)) for name in lists} for column in self._columns]
        days = {"days": list(self.days), "dates": {kind: list(map(str, dates)) for kind, dates in self.dated}}
        return {"columns": columns, "holidays": self.holidays} | {name: one for name, one in days.items() if one}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "KnownEncoder":
        dates = msgspec.convert(content.get("dates", {}), dict[str, tuple[date, ...]])
        dated = tuple(Holiday(kind, its) for kind, its in dates.items() if its)
        columns = msgspec.convert(content["columns"], tuple[_Column, ...])
        return cls(columns, content["holidays"], msgspec.convert(content.get("days", ()), tuple[str, ...]), dated)


def choose_calendar(timestamps: pd.Index) -> tuple[str, ...]:
    """The rhythms that these training rows repeat often enough to learn from."""
    if not isinstance(timestamps, pd.DatetimeIndex) or len(timestamps) < 2:
        return ()
    days = (timestamps[-1] - timestamps[0]) / _DAY
    step = days / (len(timestamps) - 1)
    return ("year",) * (days >= 2 * 365 and step < 20) + ("month",) * (days >= 365 and 0.9 < step < 2)


def calendar_width(calendar: tuple[str, ...]) -> int:
    return sum(_WIDTHS[name] for name in calendar)


def calendar_features(timestamps: pd.DatetimeIndex, calendar: tuple[str, ...]) -> np.ndarray:
    features = []
    if "year" in calendar:
        angle = 2 * np.pi * timestamps.day_of_year.to_numpy() / 365.25
        features += [np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)]
    if "month" in calendar:
        features += [timestamps.is_month_start, timestamps.is_month_end, timestamps.day.to_numpy() / 31 - 0.5]
    return np.stack(features, axis=1, dtype=np.float32)
