"""A table's new values beside what the last good run remembers, and beside what the champion expected of them.

Real feeds surprise any model every day, so surprise alone would hold them all. A value is wild only if it also lies far
outside what its series has shown.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ssol.inference.anomalies import SIDE, quantiles_ahead, surprise
from ssol.messages import counted
from ssol.model.model import Model
from ssol.ops.retraining.feeds import Extent, Snapshot, day_rows
from ssol.panel.items import Item, Panel
from ssol.results.item_paths import ticks

_LAST_GAPS = 6
_SIZE_ROWS = 12
_FAR, _GRAVE = 1.0, 2.0
"""Distances from the usual range, in its own widths."""
_TINY_FACTOR = 20.0
"""A value so many times nearer to zero than the usual range is gravely far, too."""
_UNASKED = 10.0
"""Where no champion says what to expect, far is this many times further."""
_WILD_SCORE = 4.0
_PACE_FACTOR, _REWRITTEN_FACTOR = 5.0, 5.0
_LEAST_VALUES, _LEAST_CHANGES, _MOST_ORIGINS, _MOST_ROWS = 8, 6, 16, 20_000
_MOVING_SHARE, _RARE_SHARE = 0.25, 0.1


class Glitch(NamedTuple):
    """Wild values that came and went. They are no change to accept, and would sway forecasts for a whole lookback."""

    item: str | None
    channel: str
    ticks: list[int]
    values: list[float]


def without_glitches(snapshot: Snapshot, glitches: Sequence[Glitch]) -> tuple[Snapshot, list[Glitch]]:
    """With gaps in their place; and the glitches that were still there. A value that has been mended stays."""
    panel, remaining = snapshot.panel, []
    items = {item.id: item for item in panel.items}
    for glitch in glitches:
        if glitch.item not in items or glitch.channel not in panel.channels:
            continue
        item, channel = items[glitch.item], panel.channels.index(glitch.channel)
        times, values = ticks(item.timestamps), item.values.copy()
        rows = np.searchsorted(times, glitch.ticks).clip(max=len(times) - 1)
        if len(rows := rows[(times[rows] == glitch.ticks) & (values[rows, channel] == glitch.values)]):
            values[rows, channel] = np.nan
            items[glitch.item] = replace(item, values=values)
            remaining.append(glitch)
    if remaining:
        snapshot = replace(snapshot, panel=replace(panel, items=tuple(items.values())))
    return snapshot, remaining


@dataclass(frozen=True)
class Outline:
    extent: Extent
    series: dict[str, dict[str, tuple[int, float]]]
    """By item ("" for the only one) and channel: the tick of the last value, and `usual_size` up to there."""
    latest_step: float = 1.0
    glitches: list[Glitch] = field(default_factory=list)
    """Those that the run left out."""

    @classmethod
    def of(cls, snapshot: Snapshot, glitches: Sequence[Glitch] = ()) -> "Outline":
        panel, series = snapshot.panel, {}
        day = day_rows(panel.grid)
        for item in panel.items:
            times, found = ticks(item.timestamps), {}
            for channel, column in zip(panel.channels, item.values.T, strict=True):
                if len(valued := np.flatnonzero(~np.isnan(column))):
                    found[channel] = int(times[valued[-1]]), usual_size(column[: valued[-1] + 1], day)
            series[item.id or ""] = found
        return cls(snapshot.extent, series, latest_step(panel), list(glitches))

    @classmethod
    def of_ids(cls, extent: Extent, ids: Iterable[str]) -> "Outline":
        """All that is known of a run by a release that kept no outline."""
        return cls(extent, {item_id: {} for item_id in ids})

    def recall(self, item_id: str | None, channel: str) -> tuple[int, float]:
        return self.series.get(item_id or "", {}).get(channel, (self.extent.end, 0.0))


def usual_size(column: np.ndarray, day: int) -> float:
    """Of the latest values that are not zero; 0 if there are too few to tell."""
    sizes = np.abs(column[np.abs(column) > 0][-max(day, _SIZE_ROWS) :])
    return float(np.median(sizes)) if len(sizes) >= _SIZE_ROWS else 0.0


def latest_step(panel: Panel) -> float:
    """Of the last rows, in the table's steps. To the reader, a few rows at a new step are only gaps or strays."""
    origin = panel.origin
    if panel.grid.freq is None or origin is None or origin.stamps is None:
        return 1.0
    wall = origin.stamps.wall
    gaps = np.diff(np.unique(wall[origin.codes == origin.codes[wall.argmax()]])) / panel.grid.step.length
    latest = gaps[-_LAST_GAPS:]
    regular = len(gaps) > _LAST_GAPS and 0.7 < np.median(gaps) < 1.3 and np.ptp(latest) < 0.1 * latest.mean()
    return float(latest.mean()) if regular else 1.0


@dataclass(frozen=True)
class Symptom:
    """Of one channel of one item. `text` goes on from the channel's name."""

    kind: str
    item: str | None
    channel: str
    text: str
    grave: bool
    glitch: Glitch | None = None


@dataclass(frozen=True, eq=False)
class _Series:
    """`values` before `first` have passed the gate."""

    stamps: pd.Index
    values: np.ndarray
    first: int
    day: int

    @property
    def past(self) -> np.ndarray:
        return _present(self.values[: self.first])[-_MOST_ROWS:]


class _Oddity(NamedTuple):
    text: str
    grave: bool
    glitch: Glitch | None = None


def value_symptoms(panel: Panel, champion: Model | None, last: Outline | None) -> Iterator[Symptom]:
    """With no earlier run, the table's last day counts as new."""
    if champion is not None:
        champion = Model(champion.schema, champion.network.for_rare_values(), champion.record)
    day = day_rows(panel.grid)
    for item in panel.items:
        times = ticks(item.timestamps)
        before = int(times[max(0, len(times) - day - 1)])
        for channel, (stamps, values) in _columns(panel, item).items():
            end, size = (before, 0.0) if last is None else last.recall(item.id, channel)
            series = _Series(stamps, values, int(np.searchsorted(times, end, "right")), day)
            asked = champion is not None and channel in champion.schema.targets
            found = _wild(series, _Asking(champion, item, channel) if champion and asked else None)
            if channel in panel.channels:
                found = _rewritten(series, size) or found
                if found is None or not found.grave:
                    found = _other_pace(series) or found
                if dead := _dead(series):
                    yield Symptom("dead", item.id, channel, dead, False)
            if found:
                yield Symptom("glitch" if found.glitch else "values", item.id, channel, *found)


def _columns(panel: Panel, item: Item) -> dict[str, tuple[pd.Index, np.ndarray]]:
    """The channels, and the known columns that are numbers, with their rows ahead."""
    columns = {name: (item.timestamps, values) for name, values in zip(panel.channels, item.values.T, strict=True)}
    if item.known is not None:
        known = pd.concat((item.known, item.ahead)).select_dtypes("number")
        columns |= {name: (known.index, known[name].to_numpy(float, na_value=np.nan)) for name in known}
    return columns


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _changes(values: np.ndarray) -> np.ndarray:
    changes = np.abs(np.diff(values))
    return changes[changes > 0]


@dataclass(frozen=True, eq=False)
class _Asking:
    """The champion, asked about one target of one item."""

    model: Model
    item: Item
    channel: str

    def expects(self, origins: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """[knot, origin, lead], without the rows `hidden`."""
        schema, item = self.model.schema, self.item
        target = schema.targets.index(self.channel)
        if hidden is not None:
            item = replace(item, values=item.values.copy())
            item.values[hidden, schema.chosen[target]] = np.nan
        return quantiles_ahead(schema, self.model.network, item, origins, self.model.horizon)[..., target]

    def is_swayed_by(self, rows: np.ndarray, grain: np.ndarray) -> bool:
        """Whether the forecast that would be published is wild beside the one made without these rows."""
        end = np.array([len(self.item.values)])
        return bool(np.abs(surprise(self.expects(end, rows), self.expects(end)[SIDE], grain)).max() > _WILD_SCORE)


def _usual_range(series: _Series) -> tuple[float, float]:
    """The bulk of the past, and wherever its last day lay: a change that has been let through is usual."""
    past = series.past
    median, recent = np.median(past), past[-series.day :]
    others = past[past != median]  # or in a mostly dry series every shower would be far out
    edges = [median, recent[-1], *np.quantile(recent, [0.1, 0.9], method="nearest")]
    edges += [*np.quantile(others, [0.005, 0.995], method="nearest")] if len(others) else []
    return min(edges), max(edges)


def _distances(values: np.ndarray, low: float, high: float, asked: bool) -> np.ndarray:
    width = (high - low or abs(high)) * (1 if asked else _UNASKED)
    if not width:  # nothing but zeros so far, as before the first snow
        return np.zeros(len(values))
    distances = np.maximum(low - values, values - high) / width
    least = max(low, -high)
    tiny = (np.abs(values) * _TINY_FACTOR < least) & (asked | (values != 0))
    # A temperature that sinks to zero gets there by degrees.
    if tiny.any() and (np.abs(values[: tiny.argmax()]) > least / 2).all():
        distances[tiny] = distances[tiny].clip(min=_GRAVE)
    return distances


def _wild(series: _Series, asking: _Asking | None) -> _Oddity | None:
    """Grave if the series is still far out, if it was absurdly far, or if the champion's forecast follows it there."""
    values, past = series.values, series.past
    rows = series.first + np.flatnonzero(~np.isnan(values[series.first :]))
    if len(past) < _LEAST_VALUES or not len(rows):
        return None
    if asking and series.first < asking.model.schema.least_history:
        asking = None
    low, high = _usual_range(series)
    distances = _distances(values[rows], low, high, asking is not None)
    far = distances >= _FAR
    if not far.any():
        return None
    starts = rows[far & ~np.r_[False, far[:-1]]]
    shown, expected, matters = starts[0], "", True
    if asking:
        grain = np.array(np.median(changes) if len(changes := _changes(past)) else abs(high) / 100)
        origins = np.unique(np.r_[starts[:_MOST_ORIGINS], starts[-1], rows[distances.argmax()]])
        knots = asking.expects(origins)[..., 0]
        wild = np.abs(surprise(knots, values[origins], grain)) > _WILD_SCORE
        # Quantiles that reach down to zero would excuse any smaller units.
        wild |= (values[origins] != 0) & (np.abs(values[origins]) * _TINY_FACTOR < np.abs(knots[SIDE]))
        if not wild.any():
            return None
        shown, expected = origins[wild.argmax()], f"the champion expected {knots[SIDE, wild.argmax()]:.6g} and "
        matters = bool(far[-1] or distances.max() >= _UNASKED) or asking.is_swayed_by(rows[far], grain)
    text = (
        f"is {values[shown]:.6g} at {series.stamps[shown]}, where {expected}the usual range is {low:.6g} to "
        f"{high:.6g} ({counted(int(far.sum()), 'new value')} far outside)"
    )
    grave = matters and bool(distances.max() >= _GRAVE)
    if grave and asking and _is_back(series, rows[far][-1]):
        wrong = rows[far]
        glitch = Glitch(asking.item.id, asking.channel, ticks(series.stamps[wrong]).tolist(), values[wrong].tolist())
        return _Oddity(text, True, glitch)
    return _Oddity(text, grave)


def _is_back(series: _Series, last_far: int) -> bool:
    """For a whole day, and moving: a night of zeros looks the same in any units."""
    since = _present(series.values[last_far + 1 :])
    return len(since) >= max(series.day, 2) and bool(np.ptp(since))


def _other_pace(series: _Series) -> _Oddity | None:
    """Smaller units do not take a series that comes near zero out of its range, but it then hardly moves."""
    block = max(series.day // 2, 2 * _LEAST_CHANGES)
    past, new = _changes(series.past), _changes(_present(series.values[series.first :]))[-block:]
    if len(new) < _LEAST_CHANGES or len(past) < 4 * block:
        return None
    paces = np.median(past[len(past) % len(new) :].reshape(-1, len(new)), axis=1)
    slowest, pace = min(np.quantile(paces, 0.005, method="nearest"), paces[-1]), np.median(new)
    if pace * _PACE_FACTOR >= slowest:
        return None
    return _Oddity(f"has lately moved by about {pace:.3g} a row, where {np.median(paces):.3g} is usual", True)


def _rewritten(series: _Series, size_then: float) -> _Oddity | None:
    size = usual_size(series.values[: series.first], series.day)
    if not size or not size_then or 1 / _REWRITTEN_FACTOR < size / size_then < _REWRITTEN_FACTOR:
        return None
    text = f"has been rewritten: values of about {size_then:.6g} at the last good run are now about {size:.6g}"
    return _Oddity(text, True)


def _dead(series: _Series) -> str | None:
    """Empty, or at one value, for days, though it used to move."""
    values = series.values
    rows = np.flatnonzero(~np.isnan(values))
    moves = np.flatnonzero(np.diff(values[rows])) + 1
    if len(moves) < _LEAST_VALUES or len(moves) < _MOVING_SHARE * moves[-1]:
        return None
    if _ends_in_long_spell(rows, len(values), series.day):
        return f"has been empty since {series.stamps[rows[-1] + 1]}"
    if _ends_in_long_spell(moves, len(rows), series.day):
        return f"has been stuck at {values[rows[-1]]:.6g} since {series.stamps[rows[moves[-1]]]}"
    return None


def _ends_in_long_spell(events: np.ndarray, length: int, day: int) -> bool:
    """Whether nothing has happened for days, and spells of half that length were rare, unlike nights or weekends."""
    spells, latest = np.diff(events) - 1, length - 1 - events[-1]
    return bool(latest >= max(2 * day, 3) and spells[2 * spells >= latest].sum() < _RARE_SHARE * events[-1])
