"""A table beside the last good one: its channels, step, end and items."""

from collections.abc import Iterator

import numpy as np

from ssol.messages import counted, listed
from ssol.ops.retraining.gate.findings import Finding
from ssol.ops.retraining.gate.outline import Outline, latest_step
from ssol.ops.retraining.snapshot import Snapshot, day_rows, find_leap, ticks
from ssol.panel.items import Panel

_LEAST_SHARE_KEPT = 2 / 3


def shape_findings(snapshot: Snapshot, last: Outline | None, horizon: int) -> Iterator[Finding]:
    panel, now = snapshot.panel, snapshot.extent
    if behind := _items_behind(panel, min(horizon, day_rows(panel.grid))):
        text = f"The table goes on to {now.end_shown}, but {counted(len(behind), 'item')} stopped earlier"
        yield Finding("behind", f"{text}, and will be forecast for times already past: {listed(behind)}.", False)
    if last is None:
        return
    then, suspicion = last.extent, "at the last good run, so it looks half written."
    if now.end < then.end:
        yield Finding("short", f"The table ends at {now.end_shown}, but ended at {then.end_shown} {suspicion}", True)
    elif now.rows < _LEAST_SHARE_KEPT * then.rows:
        yield Finding("short", f"The table has {now.rows:,} rows, but had {then.rows:,} {suspicion}", True)
    if leap := find_leap(panel, then):
        yield Finding("leap", f"{leap.describe()}.", True)
    step = latest_step(panel)
    if not snapshot.reading.freq and not 0.7 < step < 1.3 and not 0.7 < step / last.latest_step < 1.3:
        text = f"the table had rows {panel.grid.describe()}, and its latest are {step:.3g} such steps apart"
        yield Finding("step", f"The step has changed: {text}; --freq chooses one.", True)
    present = {item.id or "" for item in panel.items}
    if gone := [item_id for item_id in last.series if item_id not in present]:
        text = f"The table has lost {counted(len(gone), 'item')}, and so has the forecast: {listed(gone)}."
        yield Finding("items", text, len(last.series) - len(gone) < _LEAST_SHARE_KEPT * len(last.series))


def _items_behind(panel: Panel, rows: int) -> list[str | None]:
    """Those that end at least `rows` before the table does."""
    ends = np.array([ticks(item.timestamps[-1:])[0] for item in panel.items])
    edge = ticks(panel.grid.shifted(panel.items[ends.argmax()].timestamps[-1], np.array([-rows])))[0]
    return [item.id for item, end in zip(panel.items, ends, strict=True) if end <= edge]
