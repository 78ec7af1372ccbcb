"""The pictures, in matplotlib: the fan chart, filled gaps, odd values, and a forecast's parts."""

import io
import warnings
from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ssol.backtesting.result import TITLES, Backtest
from ssol.backtesting.verdict import title_of
from ssol.files import PathLike, atomic_path
from ssol.messages import counted, ignoring_warnings, log, printable
from ssol.results.fans import USUAL_PANELS, ItemView, check_panels, describe_choice, gaps_of
from ssol.results.frames import LEVEL, REST, Anomalies, Checked, Explanation
from ssol.results.result import Result
from ssol.results.selection import choose_names, choose_rows
from ssol.scoring import band_quantiles, sorted_last

INK, FAINT, BLUE, ORANGE = "#22272e", "#6e7781", "#1f63b5", "#d9730d"
_PATHS_SHOWN, _LEAST_HISTORY, _LONGEST_LABEL = 3, 48, 70
# By the ticks' spacing, from years to seconds: a tick, a tick that begins the next larger unit, and the axis's corner.
_DATE_FORMATS: dict[str, Any] = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "", "%Y", "%Y", "%d %b %Y", "%d %b %Y %H:%M"],
}
_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_RED = "#cf222e"
_USUAL_ROWS = 1000
_COLOURS = (BLUE, "#1a9e8f", ORANGE, "#8250df", "#cf222e", "#bf9b00", "#d16ba5", "#7a5230")
_PARTS_PANELS = 4


class _NotebookFigure(Figure):
    """Shows itself in a notebook even though pyplot, which keeps figures alive, never saw it."""

    def _repr_png_(self) -> bytes:
        return as_png(self)


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with ignoring_warnings():  # of letters that the font lacks
        figure.savefig(buffer, format="png")
    return buffer.getvalue()


@dataclass(frozen=True, eq=False)
class _Curves:
    """One channel. `bands` has each band's label and edges, the widest first."""

    median: np.ndarray
    bands: list[tuple[str, np.ndarray, np.ndarray]]
    paths: np.ndarray


def blank_figure(count: int) -> tuple[Figure, list[Axes]]:
    columns = 1 if count <= 4 else 2 if count <= 16 else 3
    rows = -(-count // columns)
    size = (6.5 + 3.25 * columns, 0.9 + rows * (3.2 if count == 1 else 2.0))
    figure = _NotebookFigure(figsize=size, layout="constrained", facecolor="white")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def caption(figure: Figure, heading: str) -> None:
    """The heading above all panels, and one legend below them."""
    figure.suptitle(printable(heading), x=0.008, ha="left", fontsize=12, color=INK, **_TEXT)
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    legend = {text: handle for its in entries for handle, text in its}
    style: dict[str, Any] = {"loc": "outside lower center", "ncols": min(len(legend), 7), "frameon": False}
    for text in figure.legend(legend.values(), [_shortened(one) for one in legend], fontsize=9, **style).get_texts():
        text.update(_TEXT)


def draw_figure(result: Result, views: list[ItemView], title: str | None) -> Figure:
    figure, free = blank_figure(sum(len(view.channels) for view in views))
    filling = gaps_of(views[0].result) is not None
    for view in views:
        for name, fan in zip(view.channels, _fans(view), strict=True):
            axes = free.pop(0)
            (_draw_gaps if filling else _draw_forecast)(axes, view, name, fan)
            label_axes(axes, view.item_id, name, view.result.timestamps)
    caption(figure, _heading(result, views, filling) if title is None else title)
    return figure


def save_figure(figure: Figure, path: PathLike) -> None:
    kind = Path(path).name.lower().rpartition(".")[2]
    # An SVG keeps its text as text, for the viewer's fonts, and is the same from one run to the next.
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ssol"})
    with atomic_path(path) as temporary, style, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(temporary, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None)
    if kind == "png" and any("missing from font" in str(warning.message) for warning in caught):
        log.warning("The picture's font lacks some letters of the names; .svg shows them all.")


def _heading(result: Result, views: list[ItemView], filling: bool) -> str:
    steps = len(views[0].result.timestamps)
    what = "Filled gaps" if filling else f"Forecast of {counted(steps, 'step')}"
    if filling and len(views) == 1:
        shown = views[0].rows.stop - views[0].rows.start
        what += f" in {shown:,} of {steps:,} rows" if shown < steps else ""
    return "  ·  ".join(filter(None, (what, result.totals, result.grid.describe(), describe_choice(result, views))))


def _fans(view: ItemView) -> list[_Curves]:
    """Only the rows in view are drawn, so a picture of a huge result is cheap."""
    result = view.result
    low, high = min(result.quantile_levels), max(result.quantile_levels)
    pairs = [(low, high) if low < 0.5 < high else (0.05, 0.95)]
    pairs += [(0.25, 0.75)] if pairs[0][0] < 0.25 and pairs[0][1] > 0.75 else []
    places, quantiles, paths = [result.channels.index(name) for name in view.channels], [], []
    for piece in result.pieces(view.rows):
        part = piece[..., places]
        quantiles.append(band_quantiles(sorted_last(part, 0), [0.5, *np.ravel(pairs)]))
        paths.append(part[: 2 * _PATHS_SHOWN : 2].copy())  # a path's neighbour is its mirror image
    labels = [f"{100 * (b - a):.4g}% band" if np.isclose(a + b, 1) else f"{100 * a:g}–{100 * b:g}%" for a, b in pairs]
    channels = zip(np.concatenate(quantiles).transpose(1, 2, 0), np.hstack(paths).transpose(2, 0, 1), strict=True)
    return [_Curves(its[0], list(zip(labels, its[1::2], its[2::2], strict=True)), drawn) for its, drawn in channels]


def positions(stamps: pd.Index) -> np.ndarray:
    if not isinstance(stamps, pd.DatetimeIndex):
        return np.asarray(stamps, float)
    return date2num((stamps if stamps.tz is None else stamps.tz_convert(None)).to_numpy())


def draw_observed(axes: Axes, x: np.ndarray, values: np.ndarray) -> None:
    present = np.pad(~np.isnan(values), 1)
    alone = present[1:-1] & ~present[:-2] & ~present[2:]
    axes.plot(x, values, color=INK, lw=1.1, marker="o", ms=1.6, markevery=alone.tolist(), label="observed", zorder=4)


def _draw_fan(axes: Axes, x: np.ndarray, fan: _Curves, shown: np.ndarray) -> None:
    for (label, low, high), alpha in zip(fan.bands, (0.17, 0.25), strict=False):
        axes.fill_between(x, low, high, where=shown.tolist(), color=BLUE, alpha=alpha, lw=0, label=label)
    axes.plot(x, np.where(shown, fan.median, np.nan), color=BLUE, lw=1.5, label="median", zorder=3)
    axes.plot(x, np.where(shown, fan.paths, np.nan).T, color=ORANGE, lw=0.6, alpha=0.6, label="single paths")


def _draw_forecast(axes: Axes, view: ItemView, name: str, fan: _Curves) -> None:
    stamps = view.result.timestamps[view.rows]
    x = positions(stamps)
    if view.rows.start == 0:
        history = view.result.history[name].iloc[-max(3 * len(stamps) // 2, _LEAST_HISTORY) :]
        before, last = positions(history.index), history.iloc[-1]
        draw_observed(axes, before, history.to_numpy())
        axes.axvline(before[-1], color=FAINT, lw=0.7, ls=":")
        if (previous := view.result.grid.shifted(stamps[0], np.array([-1])))[0] > history.index[-1]:  # after a gap
            before, last = positions(previous if len(stamps) == 1 else stamps[:1]), np.nan
        # The fan opens from the last value, which also gives a single step some width.
        opened = lambda values: np.insert(values, 0, values[..., 0] if np.isnan(last) else last, axis=-1)  # noqa: E731
        bands = [(label, opened(low), opened(high)) for label, low, high in fan.bands]
        x, fan = np.r_[before[-1], x], _Curves(opened(fan.median), bands, opened(fan.paths))
    _draw_fan(axes, x, fan, np.ones(len(x), bool))


def _draw_gaps(axes: Axes, view: ItemView, name: str, fan: _Curves) -> None:
    observed = view.result.history[name].iloc[view.rows]
    x, gaps = positions(observed.index), np.pad(observed.isna().to_numpy(), 1)
    draw_observed(axes, x, observed.to_numpy())
    if gaps.any():
        _draw_fan(axes, x, fan, gaps[:-2] | gaps[1:-1] | gaps[2:])
        axes.plot(x[gaps[1:-1]], fan.median[gaps[1:-1]], "o", color=BLUE, ms=2.2, label="filled", zorder=5)


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def label_axes(axes: Axes, item_id: str | None, name: str, stamps: pd.Index) -> None:
    label = name if item_id is None else f"{item_id}  ·  {name}"
    axes.set_title(_shortened(label), loc="left", fontsize=10, fontweight="bold", color=INK, pad=4, **_TEXT)
    axes.margins(x=0.005)
    axes.grid(axis="y", color="#e6e9ed", lw=0.7)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c4cad1")
    axes.tick_params(labelsize=8.5, colors=FAINT, length=2)
    axes.ticklabel_format(axis="y", scilimits=(-4, 7))
    if isinstance(stamps, pd.DatetimeIndex):
        locator = AutoDateLocator(tz=stamps.tz, minticks=3, maxticks=9)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=stamps.tz, **_DATE_FORMATS))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set_fontsize(8.5)


def draw_anomalies(found: Anomalies, channels: Any, items: Any, period: tuple[Any, Any], title: str | None) -> Figure:
    panels = _oddest_panels(found, channels, items)
    figure, all_axes = blank_figure(len(panels))
    shown = 0
    for axes, (item_id, channel) in zip(all_axes, panels, strict=True):
        one = found.checked[item_id]
        chosen = any(edge is not None for edge in period)
        rows = choose_rows(one.timestamps, found.grid, *period) if chosen else _oddest_rows(one.odd[:, channel])
        _draw_checked(axes, one, rows, channel)
        label_axes(axes, item_id, found.channels[channel], one.timestamps)
        shown += int(one.odd[rows, channel].sum())
    total = sum(int(one.odd.sum()) for one in found.checked.values())
    parts = [f"{counted(total, 'odd value')} among {found.judged:,}", f"1 false alarm in {1 / found.rate:,.0f} values"]
    caption(figure, "  ·  ".join(parts + [f"{shown:,} shown"] * (shown < total)) if title is None else title)
    return figure


def _oddest_panels(found: Anomalies, channels: Any, items: Any) -> list[tuple[str | None, int]]:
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


def _draw_checked(axes: Axes, one: Checked, rows: slice, channel: int) -> None:
    x, values, odd = positions(one.timestamps[rows]), one.values[rows, channel], one.odd[rows, channel]
    draw_observed(axes, x, values)
    axes.lines[-1].set_linewidth(0.7)
    axes.plot(x[odd], values[odd], "o", ms=7, mfc="none", mec=_RED, mew=1.5, label="odd", zorder=5)
    low, high = axes.get_ylim()
    lower, upper = one.lower[rows, channel], one.upper[rows, channel]
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.22, lw=0, label="expected from the rows before")
    # The wide band of the first rows, or after a jump, must not flatten the series.
    axes.set_ylim(np.clip(axes.get_ylim(), low - 0.3 * (high - low), high + 0.3 * (high - low)).tolist())


def draw_parts(found: Explanation, channels: Any, items: Any, period: tuple[Any, Any], title: str | None) -> Figure:
    names = choose_names(channels, found.channels, "channel")
    ids: list[Any] = choose_names(items, [key for key in found.series if key is not None], "item") or [None]
    if items is None:
        ids = ids[: max(1, _PARTS_PANELS // len(names))]
    if channels is None:
        names = names[: max(1, _PARTS_PANELS // len(ids))]
    check_panels(len(ids) * len(names))
    figure, all_axes = blank_figure(len(ids) * len(names))
    for axes, (item_id, name) in zip(all_axes, product(ids, names), strict=True):
        (stamps, parts), channel = found.series[item_id], found.channels.index(name)
        rows = choose_rows(stamps, found.grid, *period)
        _draw_pile(axes, positions(stamps[rows]), {part: values[rows, channel] for part, values in parts.items()})
        label_axes(axes, item_id, name, stamps)
    every = len(found.series) * len(found.channels)
    shown = f"  ·  {len(all_axes)} of {every:,} series" if len(all_axes) < every else ""
    caption(figure, f"What the median is made of{shown}" if title is None else title)
    return figure


def _draw_pile(axes: Axes, x: np.ndarray, parts: dict[str, np.ndarray]) -> None:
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


def draw_backtest(backtest: Backtest) -> Figure:
    """The first series' last forecast, which a stored backtest lacks, and the error by lead."""
    figure, (*above, below) = blank_figure(1 + bool(backtest.fans))
    for axes in above:
        fan = [fan for fan in backtest.fans if fan.item_id == backtest.fans[0].item_id][-1]
        x, (low, _, median, _, high, *paths) = positions(fan.timestamps), fan.curves[..., 0]
        draw_observed(axes, x, fan.actual[:, 0])
        curves = _Curves(median, [("90% band", low, high)], np.array(paths))
        _draw_fan(axes, x[-len(median) :], curves, np.ones(len(median), bool))
        label_axes(axes, fan.item_id, backtest.channels[0], fan.timestamps)
    leads, metric = pd.Index(backtest.leads), "mase" if backtest.rival else "scaled_crps"
    for (name, scores), colour in zip(backtest.by_lead.items(), cycle(_COLOURS)):
        below.plot(leads, np.array(scores[metric], float), ".-", color=colour, lw=1.2, ms=4, label=title_of(name))
    label_axes(below, None, f"{TITLES[metric]} by steps ahead", leads)
    below.set_ylim(bottom=0)
    caption(figure, "Backtest")
    return figure


def draw_bars(panels: dict[str, dict[str, float]]) -> Figure:
    figure = _NotebookFigure(figsize=(4.8 * len(panels), 1.8), layout="constrained", facecolor="white")
    for axes, (title, bars) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.bar_label(axes.barh(list(bars), list(bars.values()), color=BLUE), fmt="{:,.4g}", padding=3)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold", color=INK)
        axes.set(xticks=[], xmargin=0.15, frame_on=False)
        axes.invert_yaxis()
    return figure
