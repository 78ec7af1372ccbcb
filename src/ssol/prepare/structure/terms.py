"""The terms that a table's structure is made of, and their values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssol.panel.grid import DAY, Grid
from ssol.prepare.structure.days import FAMILIES, Calendar, occurrences, years_of

COLUMN, YEAR, PEAK, TREND = "column", "year", "peak", "trend"
TIMED = (YEAR, *FAMILIES)
"""The sources whose values follow from the date."""
WAVES = 6
_FARTHEST = 366


@dataclass(frozen=True)
class Term:
    source: str
    """A known column, the time of year, a family of days, a peak every `number` steps, or a trend through `number`."""
    code: int
    """The column's feature, the year's wave, the kind of day, or the peak's place in its cycle."""
    form: str = ""
    """`later` by `number` steps, or for a day by that many days; `fading` by that factor a step; its `log` from that
    origin; the part `above` that value; whether it `equals` it; or only `until` that day."""
    number: float = 0
    wave: int = 0
    """Which wave of the time of day multiplies it, if any."""
    rest: float = 0.0
    """The value at which it has no effect."""

    def is_sound(self) -> bool:
        """Whether its values can be worked out."""
        number = self.number
        if self.source == COLUMN:
            forms = {"later": 0 < number <= _FARTHEST, "fading": 0 < number < 0.999, "log": number != 0}
            forms |= dict.fromkeys(("", "above", "equals"), True)
        elif self.source in FAMILIES:
            forms = {"": number == 0, "later": abs(number) <= _FARTHEST, "until": True}
        else:
            forms = {"": self.source != PEAK or self.code + 1 <= number}
        return forms.get(self.form, False) and 0 <= self.wave <= WAVES and max(abs(number), abs(self.rest)) < 1e18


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
    number = np.float32(term.number)
    match term.form:
        case "later":
            return column[..., (np.arange(column.shape[-1]) - int(number)).clip(0)]
        case "fading":
            faded, step = (column - column[..., :1]) * (1 - number), 1
            while number**step > 1e-4:
                faded[..., step:] += number**step * faded[..., :-step]
                step *= 2
            return faded + column[..., :1]
        case "log":
            return np.log(np.maximum(column - number, 0.01 * abs(number)))
        case "above":
            return np.maximum(column - number, 0)
        case "equals":
            return (np.abs(column - number) < 1e-5).astype(np.float32)
    return column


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
