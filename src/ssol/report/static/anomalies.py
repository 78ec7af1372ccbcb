"""The picture of odd values: each series, the band that was expected of it, and the values outside."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ssol.messages import counted
from ssol.report.static.figures import BLUE, blank_figure, caption, draw_observed, label_axes, positions
from ssol.report.static.panels import USUAL_PANELS, check_panels
from ssol.results.anomalies import Anomalies, Checked
from ssol.results.selection import choose_names, choose_rows

_RED = "#cf222e"
_USUAL_ROWS = 1000


def draw_anomalies(found: Anomalies, channels: Any, items: Any, period: tuple[Any, Any], title: str | None) -> Figure:
    panels = _choose_panels(found, channels, items)
    figure, all_axes = blank_figure(len(panels))
    shown = 0
    for axes, (item_id, channel) in zip(all_axes, panels, strict=True):
        one = found.checked[item_id]
        chosen = any(edge is not None for edge in period)
        rows = choose_rows(one.timestamps, found.grid, *period) if chosen else _oddest_rows(one.odd[:, channel])
        _draw(axes, one, rows, channel)
        label_axes(axes, item_id, found.channels[channel], one.timestamps)
        shown += int(one.odd[rows, channel].sum())
    total = sum(int(one.odd.sum()) for one in found.checked.values())
    parts = [f"{counted(total, 'odd value')} among {found.judged:,}", f"1 false alarm in {1 / found.rate:,.0f} values"]
    caption(figure, "  ·  ".join(parts + [f"{shown:,} shown"] * (shown < total)) if title is None else title)
    return figure


def _choose_panels(found: Anomalies, channels: Any, items: Any) -> list[tuple[str | None, int]]:
    """Whatever is named is shown. Otherwise the series with the most odd values are, in the table's order."""
    places = [found.channels.index(name) for name in choose_names(channels, found.channels, "channel")]
    ids: list[Any] = choose_names(items, [key for key in found.checked if key is not None], "item") or [None]
    panels = [(item_id, place) for item_id in ids for place in places]
    room = max(USUAL_PANELS, (1 if channels is None else len(places)) * (1 if items is None else len(ids)))
    check_panels(room)
    counts = np.array([found.checked[item_id].odd[:, place].sum() for item_id, place in panels])
    order = np.argsort(-counts, kind="stable")
    # The oddest series of each named item and channel comes ahead of the rest.
    named = [side for side, wanted in enumerate((items, channels)) if wanted is not None]
    firsts = list({tuple(panels[at][side] for side in named): at for at in order[::-1]}.values())
    return [panels[at] for at in sorted(list(dict.fromkeys([*firsts, *order]))[:room])]


def _oddest_rows(odd: np.ndarray) -> slice:
    """A year of hours would be a blur. Of the latest stretches that hold the most odd values, the middle one."""
    length, total = min(_USUAL_ROWS, len(odd)), np.r_[0, odd.cumsum()]
    counts = total[length:] - total[:-length]
    best = np.flatnonzero(counts == counts.max())
    best = best[best[-1] - best == np.arange(len(best))[::-1]]
    first = int(best[len(best) // 2] if counts.max() else best[-1])
    return slice(first, first + length)


def _draw(axes: Axes, one: Checked, rows: slice, channel: int) -> None:
    x, values, odd = positions(one.timestamps[rows]), one.values[rows, channel], one.odd[rows, channel]
    draw_observed(axes, x, values)
    axes.lines[-1].set_linewidth(0.7)
    axes.plot(x[odd], values[odd], "o", ms=7, mfc="none", mec=_RED, mew=1.5, label="odd", zorder=5)
    low, high = axes.get_ylim()
    lower, upper = one.lower[rows, channel], one.upper[rows, channel]
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.22, lw=0, label="expected from the rows before")
    # The wide band of the first rows, or after a jump, must not flatten the series.
    axes.set_ylim(np.clip(axes.get_ylim(), low - 0.3 * (high - low), high + 0.3 * (high - low)).tolist())
