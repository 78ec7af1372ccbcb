"""The picture of a forecast's parts: each is piled on the level, upwards where it adds and downwards where it takes."""

from itertools import cycle, islice, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ssol.report.static.figures import BLUE, FAINT, INK, ORANGE, blank_figure, caption, label_axes, positions
from ssol.report.static.panels import check_panels
from ssol.results.explanation import LEVEL, REST, Explanation
from ssol.results.selection import choose_names, choose_rows

_COLOURS = (BLUE, "#1a9e8f", ORANGE, "#8250df", "#cf222e", "#bf9b00", "#d16ba5", "#7a5230")
_USUAL_PANELS = 4


def draw_parts(found: Explanation, channels: Any, items: Any, period: tuple[Any, Any], title: str | None) -> Figure:
    names = choose_names(channels, found.channels, "channel")
    ids: list[Any] = choose_names(items, [key for key in found.series if key is not None], "item") or [None]
    if items is None:
        ids = ids[: max(1, _USUAL_PANELS // len(names))]
    if channels is None:
        names = names[: max(1, _USUAL_PANELS // len(ids))]
    check_panels(len(ids) * len(names))
    figure, all_axes = blank_figure(len(ids) * len(names))
    for axes, (item_id, name) in zip(all_axes, product(ids, names), strict=True):
        (stamps, parts), channel = found.series[item_id], found.channels.index(name)
        rows = choose_rows(stamps, found.grid, *period)
        _draw(axes, positions(stamps[rows]), {part: values[rows, channel] for part, values in parts.items()})
        label_axes(axes, item_id, name, stamps)
    every = len(found.series) * len(found.channels)
    shown = f"  ·  {len(all_axes)} of {every:,} series" if len(all_axes) < every else ""
    caption(figure, f"What the median is made of{shown}" if title is None else title)
    return figure


def _draw(axes: Axes, x: np.ndarray, parts: dict[str, np.ndarray]) -> None:
    half = np.diff(x).min() / 2 if len(x) > 1 else 0.5
    edges, level = np.r_[x - half, x[-1] + half], parts[LEVEL]
    axes.stairs(sum(parts.values()), edges, baseline=None, color=INK, lw=1.4, label="median", zorder=4)
    axes.plot(x, level, color=INK, lw=1, ls="--", marker="_" * (len(x) == 1), label=LEVEL, zorder=3)
    effects = [name for name in parts if name not in (LEVEL, REST)]
    above = below = level
    for name, colour in zip((*effects, REST), (*islice(cycle(_COLOURS), len(effects)), FAINT), strict=True):
        part = parts[name]
        base = np.where(part >= 0, above, below)
        # The space keeps a name that begins with an underscore in the legend.
        axes.stairs(base + part, edges, baseline=base, fill=True, color=colour, alpha=0.55, lw=0, label=f" {name}")
        above, below = above + part.clip(0), below + part.clip(max=0)
    axes.use_sticky_edges = False
