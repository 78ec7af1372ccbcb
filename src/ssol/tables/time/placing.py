"""Finding the step of a table's times, and each row's place on that grid."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from ssol.errors import DataError
from ssol.messages import Notes, counted
from ssol.panel.grid import DAY, HOUR, MINUTE, SECOND, WEEK, Grid, from_instants, from_wall, wall_micros

JITTER = 0.2  # of a step: how far a stamp may lie from its place
STRAYS = 0.02  # the share of rows that may lie further, or share a place
_ROUND_STEPS = np.array(
    [n * 1000 for n in (1, 2, 5, 10, 20, 25, 40, 50, 100, 200, 250, 500)]
    + [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12, 24, 48, 72, 168, 336)]
)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


@dataclass(frozen=True, eq=False)
class Placing:
    """Times on a grid, an entry each. `snapped` is a wall time if the grid follows the wall, else an instant."""

    grid: Grid
    slots: np.ndarray  # steps from an origin of the item's own
    snapped: np.ndarray
    error: np.ndarray  # how far each time was moved, in microseconds
    binned: bool = False
    dropped: np.ndarray | None = None
    entries: np.ndarray | None = None  # each row's, unless they are the rows; an item's ascend with time

    def entries_of(self, rows: Any) -> Any:
        return rows if self.entries is None else self.entries[rows]

    def slots_of(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.slots[self.entries_of(rows)]

    def stamps(self, snapped: np.ndarray) -> pd.DatetimeIndex:
        return (from_wall if self.grid.follows_wall else from_instants)(snapped, self.grid.timezone)

    @property
    def closes(self) -> bool:
        """Whether a bin is stamped with its last day."""
        return self.grid.step.edge.endswith("E") or "W-" in str(self.grid.freq)


class Spacing:
    """The times of all rows, sorted by item and then by time."""

    def __init__(self, instants: np.ndarray, items: np.ndarray, zone: str | None):
        self.instants, self.zone = instants, zone
        self.wall = instants if zone is None else wall_micros(from_instants(instants, zone))
        same_item = np.diff(items) == 0
        self.starts = np.flatnonzero(np.r_[True, ~same_item])
        self.sizes = np.diff(np.r_[self.starts, len(items)])
        self.moves_on = same_item & (np.diff(instants) > 0)
        self.gaps = np.diff(instants)[self.moves_on]

    def place(self, freq: str | None, expected: Grid | None, any_coarser: bool, notes: Notes) -> Placing:
        """On the user's step, else the model's, else the table's own. `any_coarser` takes sparse rows as gaps."""
        if freq is not None:
            placing = self._onto(Grid(freq, self.zone))
        elif expected is not None:
            placing = self._onto_expected(replace(expected, timezone=self.zone), any_coarser)
        else:
            placing = self._infer() or self._refuse()
        if expected is not None and not same_step(placing.grid, expected):
            raise DataError(
                f"The model was trained on rows {Grid(expected.freq).describe()}, but this table has them "
                f"{Grid(placing.grid.freq).describe()}; give a table with the model's step, or --freq {expected.freq}."
            )
        moved = int(np.count_nonzero(placing.error))
        if moved and not placing.binned:
            furthest = np.abs(placing.error).max()
            tell = notes.warn if furthest > JITTER * placing.grid.step.length else notes.say
            tell(f"Moved {counted(moved, 'stamp')} to the nearest step, by at most {furthest / SECOND:,.6g} s.")
        return placing

    def place_numbers(self, notes: Notes) -> Placing:
        """For a time column of plain numbers, which keep their order and their gaps but not their values."""
        placing = self._infer() if len(self.gaps) else self._snap(Grid("s"))
        if placing is None or placing.grid.step.kind not in ("time", "day"):
            notes.warn("The time column is unevenly spaced; its rows are taken as one step apart.")
            slots = np.r_[0, np.cumsum(self.moves_on)]
            return Placing(Grid(), slots, slots, np.zeros(len(slots)))
        return replace(placing, grid=Grid())

    def _refuse(self) -> Placing:
        if not len(self.gaps):
            raise DataError("The table has only one time, so it has no step; give more rows, or --freq.")
        typical = float(np.median(self.gaps))
        step = _ROUND_STEPS[min(int(np.searchsorted(_ROUND_STEPS, 0.95 * typical)), len(_ROUND_STEPS) - 1)]
        apart = str(pd.Timedelta(microseconds=typical)).removeprefix("0 days ").removesuffix(" 00:00:00")
        raise DataError(
            f"The times are unevenly spaced, typically {apart} apart; choose a step to "
            f"put them onto, such as --freq {'MS' if typical > 2 * WEEK else _alias(int(step))}, and an --aggregate."
        )

    def _onto_expected(self, grid: Grid, any_coarser: bool) -> Placing:
        own = self._infer()
        if own is not None and same_step(own.grid, grid) and (own.error.any() or not grid.wall_clock):
            return own
        placing = self._snap(grid)
        if self._fits(placing):
            steps = np.diff(placing.slots)[self.moves_on]
            if own is None or any_coarser or len(steps) < 3 or steps.min() <= 1:
                return placing
        return own or self._refuse()

    def _infer(self) -> Placing | None:
        if not len(self.gaps):
            return None
        for grid in self._candidates():
            placing = self._snap(grid)
            if self.zone is not None and placing.error.any() and grid.step.kind in ("time", "day"):
                # Across a clock change, either the wall or real time is the even one.
                other = replace(grid, wall_clock=True)
                other = other if grid.step.kind == "time" else Grid(f"{grid.step.size // HOUR}h", self.zone)
                if not (exact := self._snap(other)).error.any() and self._fits(exact):
                    placing = exact
            if self._fits(placing):
                steps = np.diff(placing.slots)[self.moves_on]
                if (steps == 1).mean() >= 0.2 or (grid.step.length >= DAY and not placing.error.any()):
                    return placing
        return None

    def _candidates(self) -> list[Grid]:
        sample = self.gaps[:: max(1, len(self.gaps) // 100_003)]
        values, counts = np.unique(sample, return_counts=True)
        common = values[np.argsort(-counts, kind="stable")[:4]].tolist()
        typical = np.quantile(sample, [0.5, 0.15], method="lower")
        nearest = [int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / gap)).argmin()]) for gap in typical]
        rounded = [step for step, gap in zip(nearest, typical, strict=True) if abs(gap / step - 1) < 2 * JITTER]
        sizes = [common[0], *rounded] if 2 * counts.max() >= len(sample) > 2 else [*rounded, common[0]]
        sizes += [*(gap for gap in common if gap < common[0]), int(np.gcd.reduce(self.gaps))]
        if not (self.wall % DAY).any():
            wall_gaps = np.diff(self.wall)[self.moves_on]
            sizes = [size for size in sizes if size % DAY == 0] + [int(np.gcd.reduce(wall_gaps)) or DAY]
        sizes = [size for size in dict.fromkeys(sizes) if size < 36_000 * DAY]
        exact = [size for size in sizes if not (self.gaps % size).any() and (sample == size).mean() >= 0.5]
        aliases = self._calendar_aliases(int(typical[1])) if typical[1] >= 12 * DAY else []
        for size in dict.fromkeys(exact + sizes):
            weekday = _weekdays(self.wall) if size % DAY == 0 else self.wall[:0]
            if size == DAY and weekday.max() < 5 and (np.diff(weekday)[self.moves_on] < 0).any():
                aliases.append("B")
            weekly = size % WEEK == 0
            aliases.append(f"{size // WEEK}W-{_WEEKDAYS[np.bincount(weekday).argmax()]}" if weekly else _alias(size))
        return [Grid(alias, self.zone) for alias in aliases]

    def _calendar_aliases(self, gap: int) -> list[str]:
        days = self.wall.view("M8[us]").astype("M8[D]")
        months = days.astype("M8[M]")
        day, left = (days - months).astype(int) + 1, ((months + 1) - days).astype(int) - 1
        if gap < 27 * DAY:
            return ["SMS"] if np.isin(day, (1, 15, 16)).all() else ["SME"] if ((day == 15) | (left == 0)).all() else []
        if (np.ptp(day) > 3 and left.max() > 4) or (len(self.gaps) > 3 and not (self.gaps % WEEK).any()):
            return []
        edge = "S" if (day == day[0]).all() and day[0] <= 28 and left.any() else "E" if left.max() <= 4 else "S"
        business = np.is_busday(days).all() and (left.any() if edge == "E" else np.ptp(day) > 0 and day.max() <= 4)
        size = int(np.gcd.reduce(np.diff(months).astype(int)[self.moves_on])) or 1
        month, prefix = int(months[0].astype(int)) % 12, "B" * bool(business)
        if size > 1200:
            return []
        if size % 12 == 0:
            return [f"{size // 12}{prefix}Y{edge}-{_MONTHS[month]}"]
        if size % 3 == 0:
            return [f"{size // 3}{prefix}Q{edge}-{_MONTHS[month % 3 + 9 * (edge == 'E')]}"]
        return [f"{size}{prefix}M{edge}"]

    def _snap(self, grid: Grid) -> Placing:
        """Each row at its nearest place, on a grid that keeps each item's own phase."""
        step, times = grid.step, self.wall if grid.follows_wall else self.instants
        if step.kind in ("time", "day"):
            phase = self._phases(times % step.size, step.size, circular=True)
            slots = (times - phase + step.size // 2) // step.size
            snapped = slots * step.size + phase
        else:
            units = grid.units(times)
            first = np.repeat(units[self.starts], self.sizes)
            slots = (units - first) // step.size
            labels = grid.walls(first + slots * step.size)
            within = times - labels if step.edge == "S" and step.kind == "month" else times % DAY
            snapped = labels + self._phases(np.minimum(within, 28 * DAY - 1), DAY, circular=False)
        return Placing(grid, slots, snapped, times - snapped)

    def _phases(self, residues: np.ndarray, size: int, circular: bool) -> np.ndarray:
        """For each row, where within a step its item's stamps lie."""
        phases = residues[self.starts]
        uneven = np.minimum.reduceat(residues, self.starts) != np.maximum.reduceat(residues, self.starts)
        for item in np.flatnonzero(uneven):
            own = residues[self.starts[item] : self.starts[item] + self.sizes[item]]
            values, counts = np.unique(own, return_counts=True)
            phases[item] = values[counts.argmax()]
            if circular and 2 * counts.max() <= len(own):
                centre = np.angle(np.exp(2j * np.pi * own / size).mean()) / (2 * np.pi) * size
                units = [size, *(int(unit) for unit in _ROUND_STEPS[::-1] if size % unit == 0), 1]
                near = (round(centre / unit) * unit for unit in units)
                phases[item] = next(phase for phase in near if abs(phase - centre) <= size * JITTER / 2 + 1) % size
        return np.repeat(phases, self.sizes)

    def _fits(self, placing: Placing) -> bool:
        far = np.count_nonzero(np.abs(placing.error) > JITTER * placing.grid.step.length)
        shared = np.count_nonzero(np.diff(placing.slots)[self.moves_on] <= 0)
        return bool(max(far, shared) <= max(STRAYS * len(self.wall), len(self.wall) >= 12))

    def _onto(self, grid: Grid) -> Placing:
        """Rows that already keep the step stay where they are; any others go into bins."""
        step = grid.step
        if step.kind in ("time", "day", "business day") and len(self.gaps):
            placing = self._snap(grid)
            near = np.abs(placing.error).max() <= JITTER * step.length
            if near and (np.diff(placing.slots)[self.moves_on] > 0).all():
                return placing
        if step.kind == "time" and (step.size <= HOUR or self.zone is None):
            snapped = self.instants - grid.units(self.wall) % step.size
            phase = np.repeat(snapped[self.starts] % step.size, self.sizes)
            slots = (snapped - phase) // step.size
            return Placing(grid, slots, slots * step.size + phase, self.instants - snapped, binned=True)
        # As in pandas, a week and a period that is named for its end close on their label; the others open on it.
        offset = to_offset(grid.freq)
        weekday = getattr(offset, "weekday", None)
        month = getattr(offset, "startingMonth", None) or getattr(offset, "month", None)
        label = weekday * DAY if weekday is not None else (month or 1) - 1
        reach = step.size - DAY if weekday is not None else step.size - 1 if step.edge.endswith("E") else 0
        slots = (grid.units(self.wall) - label + reach) // step.size
        snapped = grid.walls(slots * step.size + label)
        grid = replace(grid, wall_clock=step.kind == "time", binned=True)
        return Placing(grid, slots, snapped, self.wall - snapped, binned=True)


def is_uneven(gaps: np.ndarray, share: float = 0.5) -> bool:
    """Whether over a `share` of the gaps between times differ from the usual one by more than months do."""
    return len(gaps) > 0 and bool((np.abs(gaps / np.median(gaps) - 1) > 0.12).mean() > share)


def same_step(first: Grid, second: Grid) -> bool:
    return first.step.length == second.step.length and (first.step.kind == "row") == (second.step.kind == "row")


def _weekdays(wall: np.ndarray) -> np.ndarray:
    return (wall // DAY + 3) % 7


def _alias(size: int) -> str:
    units = {"D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "us": 1}
    return next(f"{size // unit}{name}" for name, unit in units.items() if size % unit == 0)
