"""What a good run remembers of its table, for the next to be compared with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ssol.ops.retraining.snapshot import Extent, Snapshot, day_rows
from ssol.panel.items import Panel
from ssol.results.batches import ticks

_LAST_GAPS = 6
_SIZE_ROWS = 12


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

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Outline":
        series = {item: {name: tuple(one) for name, one in found.items()} for item, found in content["series"].items()}
        glitches = [Glitch(*one) for one in content.get("glitches", ())]
        return cls(Extent(**content["extent"]), series, content["latest_step"], glitches)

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
