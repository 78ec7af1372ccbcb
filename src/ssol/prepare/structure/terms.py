"""The terms that a table's structure is made of, their sizes for each series, and their effect on any rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd

from ssol.limits import MAX_WINDOW
from ssol.messages import counted
from ssol.panel.grid import DAY, Grid
from ssol.prepare.special_days import Holiday
from ssol.prepare.structure.days import FAMILIES, Calendar, covered_days, day_label, kind_counts, occurrences, years_of

COLUMN, YEAR, PEAK, TREND = "column", "year", "peak", "trend"
TIMED = (YEAR, *FAMILIES)
"""The sources whose values follow from the date."""
WAVES = 6
_FARTHEST = 366
_LARGEST_LOG = 7.0
_Place = Annotated[int, msgspec.Meta(ge=0)]
_UNITS = {("time", DAY // 24): "hour", ("day", DAY): "day", ("day", 7 * DAY): "week", ("month", 1): "month"}


@dataclass(frozen=True)
class Term:
    source: str
    """A known column, the time of year, a family of days, a peak every `number` steps, or a trend through `number`."""
    code: int
    """The column's feature, the year's wave, the kind of day, or the peak's place in its cycle."""
    form: str = ""
    """`later` by `number` steps, or for a day by that many days; `fading` by that factor a step; the part `above`
    that value; whether it `equals` it; or only `until` that day."""
    number: float = 0
    wave: int = 0
    """Which wave of the time of day multiplies it, if any."""
    rest: float = 0.0
    """The value at which it has no effect."""
    origin: float = 0.0
    """Unless it is 0, the form is that of the column's logarithm, from this origin."""

    def is_sound(self) -> bool:
        """Whether its values can be worked out."""
        number = self.number
        if self.source == COLUMN:
            forms = {"later": 0 < number <= _FARTHEST, "fading": 0 < number < 0.999}
            forms |= dict.fromkeys(("", "above", "equals"), True)
        elif self.source in FAMILIES:
            forms = {"": number == 0, "later": abs(number) <= _FARTHEST, "until": True}
        else:
            forms = {"": self.source != PEAK or self.code + 1 <= number}
        largest = max(map(abs, (number, self.rest, self.origin)))
        return forms.get(self.form, False) and 0 <= self.wave <= WAVES and largest < 1e18


def wave(turns: np.ndarray, number: int) -> np.ndarray:
    """The cosine and the sine of the first harmonic are waves 1 and 2."""
    return np.cos((2 * np.pi * ((turns * ((number + 1) // 2)) % 1) - np.pi / 2 * (number % 2 == 0)).astype(np.float32))


def timed_values(terms: Sequence[Term], days: np.ndarray, calendar: Calendar) -> np.ndarray:
    """[term, ...], for terms of time alone and rows that cover these `days` [2, ...]."""
    values, years = np.empty((len(terms), *days.shape[1:]), np.float32), years_of(days)
    first, span = int(days.min()), int(days.max() - days.min())
    for term, row in zip(terms, values, strict=True):
        if term.source == YEAR:
            row[:] = wave(days.mean(0) / 365.2425, term.code)
            continue
        found = occurrences(term.source, years, calendar)
        its = found.days[found.codes == term.code]
        its = (its[its < term.number] if term.form == "until" else its + int(term.number)) - first
        so_far = np.bincount(its[(its >= 0) & (its < span)] + 1, minlength=span + 1).cumsum()
        row[:] = so_far[days[1] - first] - so_far[days[0] - first]
    return values


def column_values(term: Term, column: np.ndarray) -> np.ndarray:
    """Along the last axis. Before its first row a column is taken to have stood still."""
    number, origin = np.float32(term.number), np.float32(term.origin)
    if origin:
        column, bend = (np.log(np.maximum(one - origin, 0.01 * abs(origin))) for one in (column, number))
        number = bend if term.form == "above" else number
    match term.form:
        case "later":
            return column[..., (np.arange(column.shape[-1]) - int(number)).clip(0)]
        case "fading":
            faded, step = (column - column[..., :1]) * (1 - number), 1
            while number**step > 1e-4:
                faded[..., step:] += number**step * faded[..., :-step]
                step *= 2
            return faded + column[..., :1]
        case "above":
            return np.maximum(column - number, 0)
        case "equals":
            return (np.abs(column - number) < 1e-5).astype(np.float32)
    return column


def gradients(terms: Sequence[Term], code: int, values: np.ndarray) -> np.ndarray:
    """[value, term]: what each size adds to the slope of a column's lasting effect, just below these values of it."""
    found = np.zeros((len(values), len(terms)))
    for term, slope in zip(terms, found.T, strict=True):
        if (term.source, term.code, term.wave) == (COLUMN, code, 0):
            slope[:] = 1 / (values - term.origin) if term.origin else 1
            slope *= values > term.number if term.form == "above" else 1
    return found


def slopes(terms: Sequence[Term], common: np.ndarray) -> np.ndarray:
    """The `gradients` of each column round its bends, signed so that at the `common` sizes its steepest is above 0."""
    found = [np.zeros((0, len(terms)))]
    for code in {term.code for term in terms if term.source == COLUMN}:
        bends = [term.number for term in terms if (term.source, term.code, term.form) == (COLUMN, code, "above")]
        its = gradients(terms, code, np.array([*bends, max([0, *bends]) + 1]))
        found.append(its * np.sign(max(its @ common, key=abs)))
    return np.concatenate(found)


def day_steps(grid: Grid) -> int:
    """The steps in a day, if there are enough for it to have a shape; else 1."""
    step = grid.step
    return DAY // step.size if step.kind == "time" and not grid.open_steps and 4 * step.size <= DAY else 1


def design(terms: Sequence[Term], known: np.ndarray, timed: np.ndarray, clock: np.ndarray, grid: Grid) -> np.ndarray:
    """[term, series, row], from the `known` features and the `timed_values` in that shape."""
    values, of_time, day = np.empty((len(terms), *clock.shape), np.float32), iter(timed), day_steps(grid)
    waves = {number: wave(np.arange(day) / day, number)[clock % day] for number in {term.wave for term in terms} - {0}}
    for term, row in zip(terms, values, strict=True):
        if term.source == COLUMN:
            row[:] = column_values(term, known[term.code])
        elif term.source in TIMED:
            row[:] = next(of_time)
        else:
            row[:] = clock % int(term.number) == term.code if term.source == PEAK else (clock - term.number) / 1000
        row -= term.rest
        if term.wave:
            row *= waves[term.wave]
    return values


@dataclass(frozen=True, eq=False)
class Structure:
    """A series is its rest times a gain, plus a shift. Arrays follow the schema's items and channels."""

    terms: tuple[Term, ...] = ()
    sizes: np.ndarray = field(default_factory=lambda: np.zeros((1, 0, 0)))
    """[item, channel, term]. The last row serves any other item, and its shifts are in that item's scale."""
    stops: np.ndarray = field(default_factory=lambda: np.zeros((1, 0, 0), bool))
    """In the same shape: the terms that switch a series off."""
    offsets: tuple[float, ...] = ()
    """Where terms multiply, they were fitted to the log of the series plus this share of its mean; 0 where they add."""
    calendar: Calendar = field(default_factory=Calendar)

    def timed(self, stamps: pd.Index, grid: Grid) -> np.ndarray:
        """[row, term], of the terms that depend on the time alone."""
        terms = [term for term in self.terms if term.source in TIMED]
        days = covered_days(stamps, grid) if terms else None
        return np.zeros((len(stamps), 0), np.float32) if days is None else timed_values(terms, days, self.calendar).T

    def values(self, features: np.ndarray, clock: np.ndarray, grid: Grid) -> np.ndarray:
        """[case, term, row], from the known features [case, row, feature], which end in the `timed` ones."""
        features, timed = features.transpose(2, 0, 1), sum(term.source in TIMED for term in self.terms)
        return design(self.terms, features, features[len(features) - timed :], clock, grid).swapaxes(0, 1)

    def effect(self, values: np.ndarray, items: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gain and the shift [case, channel, row] of terms with these `values`, in units of `scale`."""
        offsets, is_other = np.array(self.offsets, np.float32)[:, None], items % len(self.sizes) == len(self.sizes) - 1
        unit = np.where(is_other[:, None] | (offsets.T > 0), 1, scale)[..., None]
        total = (self.sizes[items] / unit).astype(np.float32) @ values  # The data's own units may not fit 32 bits.
        gain = ((1 + offsets) * np.exp(total.clip(-_LARGEST_LOG, _LARGEST_LOG)) - offsets).clip(0.01)
        running = (self.stops[items].astype(np.float32) @ values < 0.5) if self.stops.any() else True
        return np.where(offsets > 0, gain, 1) * running, total * (offsets == 0) * running

    def of_items(self, places: np.ndarray, scales: Iterable[np.ndarray]) -> "Structure":
        """An item at place −1 is new, and takes the common sizes at its scale, which is the next of `scales`."""
        if not self.terms:
            return self
        sizes = self.sizes[[*places, -1]]
        for row, scale in zip(np.flatnonzero(places < 0), scales, strict=True):
            sizes[row] *= np.where(self.offsets, 1, scale)[:, None]
        return replace(self, sizes=sizes, stops=self.stops[[*places, -1]])

    def with_columns(self, share: float) -> "Structure":
        """With this share of the known columns' effect."""
        return replace(self, sizes=self.sizes * [share if term.source == COLUMN else 1 for term in self.terms])

    def labels(self, features: Sequence[str], grid: Grid) -> list[str]:
        """Each term in words. Those that only shape one effect share a label."""
        unit = _UNITS.get(grid.step[:2], "step")
        return [self._label(term, features, unit) for term in self.terms]

    def _label(self, term: Term, features: Sequence[str], unit: str) -> str:
        if term.source in (YEAR, PEAK, TREND):
            return {YEAR: "yearly cycle", PEAK: f"peak every {counted(int(term.number), unit)}"}.get(term.source, TREND)
        if term.source == COLUMN:
            how = {"later": f", {counted(int(term.number), unit)} later", "fading": ", fading"}
            return features[term.code] + how.get(term.form, "")
        day, apart = day_label(term.source, term.code, self.calendar), int(term.number) * (term.form == "later")
        return f"{counted(abs(apart), 'day')} {'after' if apart > 0 else 'before'} {day}" if apart else day

    def is_sound(self, items: int, channels: int, features: int, holidays: str | None) -> bool:
        """Whether a fit could have found it, on a table with so many of each."""
        codes = {COLUMN: features, PEAK: MAX_WINDOW, TREND: 1, YEAR: WAVES + 1} | kind_counts(self.calendar)
        return not self.terms or (
            all(0 <= term.code < codes.get(term.source, 0) and term.is_sound() for term in self.terms)
            and self.sizes.shape == self.stops.shape == (items + 1, channels, len(self.terms))
            and len(self.offsets) == channels
            and all(0 <= offset <= 1 for offset in self.offsets)
            and self.calendar.place in (None, holidays)
            and all(dates for _, dates in self.calendar.dated)
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "terms": [asdict(term) for term in self.terms],
            "sizes": self.sizes.tolist(),
            "stops": np.argwhere(self.stops).tolist(),
            "offsets": self.offsets,
            "holidays": self.calendar.place,
            "dates": {kind: list(map(str, dates)) for kind, dates in self.calendar.dated},
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Structure":
        sizes = np.array(msgspec.convert(content["sizes"], list[list[list[float]]]))
        stops, dates = np.zeros(sizes.shape, bool), msgspec.convert(content["dates"], dict[str, tuple[date, ...]])
        for place in msgspec.convert(content["stops"], list[tuple[_Place, _Place, _Place]]):
            stops[place] = True
        calendar = Calendar(msgspec.convert(content["holidays"], str | None), tuple(map(Holiday._make, dates.items())))
        terms, offsets = msgspec.convert(
            (content["terms"], content["offsets"]), tuple[tuple[Term, ...], tuple[float, ...]]
        )
        return cls(terms, sizes, stops, offsets, calendar)
