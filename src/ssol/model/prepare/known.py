"""Columns known in advance, as numbers that a network can take."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ssol.errors import DataError, SettingError
from ssol.messages import listed, quoted
from ssol.panel.grid import DAY, wall_micros
from ssol.panel.items import TEXT

MAX_CATEGORIES = 32  # the most frequent ones; the others share the all-zero code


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
            logging.getLogger("ssol").warning(
                "The known column %s has %.6g ahead, far outside the %.6g to %.6g that training saw; check its units.",
                *(quoted(self.name), values[strange][0], low, high),
            )

    def encode(self, column: pd.Series) -> np.ndarray:
        if self.categories:
            labels = _labels(column).ffill().bfill()
            codes = pd.Index(self.categories).get_indexer(labels)
            unseen = labels[codes < 0].dropna().unique()
            if len(unseen) and not self.has_rare:
                logging.getLogger("ssol").warning(
                    "Training never saw %s in the known column %s; it counts as none of its categories.",
                    *(listed(unseen), quoted(self.name)),
                )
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


@lru_cache(maxsize=64)
def _holidays(place: str, first_year: int, last_year: int) -> np.ndarray:
    import holidays

    country, _, subdivision = place.partition("-")
    years = range(first_year, last_year + 1)
    try:
        whole = holidays.country_holidays(country.upper())
        names = {name.casefold(): name for name in (*whole.subdivisions_aliases, *whole.subdivisions)}
        part = names.get(subdivision.casefold(), subdivision.upper() or None)
        found = holidays.country_holidays(country.upper(), subdiv=part, years=years)
    except NotImplementedError:
        raise SettingError(
            f"There is no holiday calendar for {quoted(place)}; give an ISO country code such as DE, or DE-BY."
        ) from None
    return np.array(list(found), dtype="M8[D]").astype(np.int64)


@dataclass(frozen=True)
class KnownEncoder:
    """Turns known columns and holidays into float32 features, by what the training rows held."""

    _columns: tuple[_Column, ...] = ()
    holidays: str | None = None

    @classmethod
    def fit(cls, frames: Sequence[pd.DataFrame], holidays: str | None = None) -> "KnownEncoder":
        if holidays is not None:
            _holidays(holidays, 2020, 2020)
            if not all(isinstance(frame.index, pd.DatetimeIndex) for frame in frames):
                raise SettingError("Holidays need dates, and the table has no time column; name one with --time.")
        names = frames[0].columns if len(frames) else ()
        return cls(tuple(_Column.fit(name, [frame[name] for frame in frames]) for name in names), holidays)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the known columns that `encode` needs."""
        return tuple(column.name for column in self._columns)

    @property
    def width(self) -> int:
        return sum(len(column.categories) or 1 for column in self._columns) + (self.holidays is not None)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """[time, width]. Holes in numbers are bridged by a line, and in categories by the one before."""
        absent = [name for name in self.columns if name not in frame.columns]
        if absent:
            raise DataError(f"The model needs the known column {listed(absent)}; add it to the table.")
        if not (len(frame) and self.width):
            return np.zeros((len(frame), self.width), np.float32)
        blocks = [column.encode(frame[column.name]) for column in self._columns]
        if self.holidays is not None:
            years = frame.index.year
            days = _holidays(self.holidays, int(years.min()), int(years.max()))
            blocks.append(np.isin(wall_micros(frame.index) // DAY, days)[:, None])
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def warn_if_strange(self, futures: Collection[pd.DataFrame]) -> None:
        """Of frames that `encode` takes."""
        for column in self._columns if futures else ():
            if not column.categories:
                parts = [frame[column.name].to_numpy(np.float64, na_value=np.nan) for frame in futures]
                column.warn_if_strange(np.concatenate(parts))

    def to_json(self) -> dict[str, Any]:
        lists = ("categories", "seen")
        columns = [asdict(column) | {name: list(getattr(column, name)) for name in lists} for column in self._columns]
        return {"columns": columns, "holidays": self.holidays}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "KnownEncoder":
        columns = (
            _Column(**entry | {name: tuple(entry.get(name, ())) for name in ("categories", "seen")})
            for entry in content["columns"]
        )
        return cls(tuple(columns), content["holidays"])
