"""Wild values that came and went. They are no change to accept, and would sway every forecast for a whole lookback."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ssol.ops.retraining.snapshot import Snapshot, ticks


class Glitch(NamedTuple):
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
