"""One self-contained HTML page for a backtest, a forecast or an imputation, with its fans packed for the browser."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ssol.backtesting.result import TITLES, Backtest, format_gain, format_score, short_title, stamp_text
from ssol.backtesting.verdict import title_of
from ssol.errors import SettingError
from ssol.files import PathLike, check_output, write_text
from ssol.inference.fills import Imputation
from ssol.inference.forecasts import Forecast
from ssol.messages import counted, printable
from ssol.panel.grid import wall_micros
from ssol.results.fans import FAN_LEVELS, FAN_PATHS, MOST_VALUES, Fan, context_rows, curves_of, make_room
from ssol.results.frames import Explanation
from ssol.results.item_paths import span_of
from ssol.results.overview import FIGURES_EXPLAINED, ITEM, Overview, decimals
from ssol.results.result import Result
from ssol.scoring import LEVELS

_STRETCH_ROWS, _LEAST_STRETCH, _MOST_STRETCHES = 1500, 48, 30
_LONGEST_NAME = 100
_SPARE_VALUES = MOST_VALUES // 20
PAGE_SUFFIXES = (".html", ".htm")
_LEAD_METRICS = ("scaled_crps", "mae", "rmse", "mase", "wape", "bias", "crps", "coverage")
_MOST_LEADS, _MOST_ROWS = 400, 1000
_MOST_FIGURES = 30_000
_ITEM_VALUES = 70  # the room that an item takes beside its numbers


def short_name(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[:70]}…{name[-29:]}")


PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
PAGES.globals.update(TITLES=TITLES, counted=counted, score=format_score, percent=format_gain)
PAGES.filters.update(short_name=short_name, title_of=title_of, short_title=short_title)
PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def _curves(result: Result, rows: slice, channels: int) -> np.ndarray:
    return np.concatenate([curves_of(piece[..., :channels]) for piece in result.pieces(rows)], axis=1)


def forecast_fans(overview: Overview, sizes: np.ndarray) -> tuple[list[Fan], Explanation]:
    """Of every item, or where that is too much, of those with the largest `sizes`."""
    items, whole = overview.items, overview.whole
    steps = items[0].shape[1]
    context = context_rows(steps, min(whole.grid.calendar_cycles(), default=1))
    channels = make_room(1, len(whole.channels), context + steps, steps, 1).channels
    each = channels * (context + (2 + len(FAN_LEVELS) + FAN_PATHS) * steps + 8) + _ITEM_VALUES
    # Items that end together share their stamps.
    each += 4 * (context + steps) * len({span_of(item.timestamps) for item in items}) // len(items)
    shown = overview.only(np.sort(np.argsort(-sizes, kind="stable")[: max(1, MOST_VALUES // each)]))
    fans = []
    for place, one in shown.each():
        history = one.history.iloc[-context:, :channels]
        actual = np.concatenate((history.to_numpy(), np.full((len(one.timestamps), channels), np.nan)))
        curves = _curves(one, slice(0, len(one.timestamps)), channels)
        fans.append(Fan(place, history.index.append(one.timestamps), actual, curves, one.mean()[:, :channels]))
    return fans, shown.explain()


def figure_rows(overview: Overview, figures: pd.DataFrame) -> list[list[str]]:
    """Some of `overview.figures()` as text, each row after the name of its series."""
    channels, rows = overview.whole.channels, []
    for at, (*totals, change, per_step, last) in zip(figures.index, figures.to_numpy(), strict=True):
        item, channel = overview.labels[at // len(channels)].name, channels[at % len(channels)]
        name = " · ".join(map(short_name, filter(None, (item, channel if len(channels) > 1 or not item else ""))))
        changed = "–" if np.isnan(change) else f"{change:+z,.1%}"
        rows.append([name, *_texts(totals), changed, *_texts([per_step]), *_texts([last])])
    return rows


def _texts(values: Sequence[float]) -> list[str]:
    places = decimals(values)
    return ["–" if np.isnan(value) else f"{value:.2e}" if places > 8 else f"{value:z,.{places}f}" for value in values]


def imputation_fans(result: Imputation) -> Iterator[Fan]:
    """The whole table in stretches, or where that is too much, the items and stretches with the most gaps."""
    items, channels = list(result.each()), len(result.channels)
    longest = max(len(one.timestamps) for _, one in items)
    steps = min(longest, _STRETCH_ROWS, max(_LEAST_STRETCH, MOST_VALUES // (10 * channels * len(items))))
    room = make_room(len(items), channels, 0, steps, _MOST_STRETCHES)
    if room.items < len(items):
        items.sort(key=lambda item: -item[1].gaps.sum())
    for item_id, one in items[: room.items]:
        starts, history = np.arange(0, len(one.timestamps), steps), one.history.to_numpy()
        gaps = np.add.reduceat(one.gaps[:, : room.channels].sum(1), starts)
        for first in np.sort(starts[np.argsort(-gaps, kind="stable")[: room.fans]]).tolist():
            rows = slice(first, min(first + steps, len(history)))
            yield Fan(item_id, one.timestamps[rows], history[rows, : room.channels], _curves(one, rows, room.channels))


def _base64(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _packed(values: np.ndarray, bits: int) -> dict[str, Any]:
    """Each row's values as whole steps above its lowest. The largest whole number stands for a gap."""
    low, high = np.nan_to_num(np.fmin.reduce(values, axis=1)), np.nan_to_num(np.fmax.reduce(values, axis=1))
    gap = 2**bits - 1
    step = np.where(high > low, (high - low) / (gap - 1), 0)
    counts = np.rint((values - low[:, None]) / np.where(step > 0, step, 1)[:, None]).clip(0, gap - 1)
    whole = _base64(np.nan_to_num(counts, nan=gap), f"<u{bits // 8}")
    return {"low": _base64(low, "<f8"), "step": _base64(step, "<f8"), "values": whole}


def _rows_of(fan: Fan) -> np.ndarray:
    """For each channel its actual values, its curves and its mean, end to end."""
    return np.concatenate((fan.actual, *fan.curves, *([] if fan.mean is None else [fan.mean]))).T


def _pack(fan: Fan, bits: int, timelines: dict[str, int]) -> dict[str, Any]:
    """Its stamps join `timelines`, unless another fan has the same."""
    stamps, steps = fan.timestamps, fan.curves.shape[1]
    dated, first = isinstance(stamps, pd.DatetimeIndex), stamp_text(stamps[-steps])
    packed = _base64(wall_micros(stamps) / 1000 if dated else np.asarray(stamps), "<f8")
    return {
        "label": first if len(stamps) > steps else f"{first} to {stamp_text(stamps[-1])}",
        "dated": dated,
        "stamps": timelines.setdefault(packed, len(timelines)),
        "steps": steps,
        "gap": fan.gap,
        "curves": len(fan.curves),
    } | _packed(_rows_of(fan), bits)


def pack_fans(
    fans: Sequence[Fan], channels: Sequence[str], explanation: Explanation | None, titles: Mapping[Any, str]
) -> dict[str, Any]:
    """The parts of each item's last median get the room that the fans leave. `titles` replace the ids that they have.

    Sixteen bits are finer than any screen. Where there is room for 32, an outlier cannot coarsen the rest.
    """
    channels = channels[: fans[0].actual.shape[1] if fans else 0]
    used = sum(_rows_of(fan).size + _ITEM_VALUES for fan in fans)
    used += 4 * sum(rows for _, rows in {span_of(fan.timestamps) for fan in fans})
    parts: dict[str | None, np.ndarray] = {}
    names: list[str] = []
    for item_id, (stamps, named) in ({} if explanation is None else explanation.series).items():
        each = len(named) * (len(stamps) + 8)  # with the low and the step of each
        if count := min(len(channels), max(0, MOST_VALUES + _SPARE_VALUES - used) // each):
            parts[item_id] = np.stack([part[:, :count].T for part in named.values()], 1).reshape(-1, len(stamps))
            names, used = list(named), used + count * each
    bits = 32 if used < MOST_VALUES / 2 else 16
    items: dict[str | None, dict[str, Any]] = {}
    timelines: dict[str, int] = {}
    for fan in fans:
        items.setdefault(fan.item_id, {"name": short_name(titles.get(fan.item_id, fan.item_id or "")), "fans": []})
        items[fan.item_id]["fans"].append(_pack(fan, bits, timelines))
    for item_id in parts.keys() & items.keys():
        items[item_id]["parts"] = _packed(parts[item_id], bits)
    labels = {"channels": list(map(short_name, channels)), "parts": list(map(short_name, names))}
    return {"bits": bits, **labels, "timelines": list(timelines), "items": list(items.values())}


def _write(
    path: PathLike, kind: str, of: Backtest | Result, fans: Sequence[Fan], why: Explanation | None, **facts: Any
) -> None:
    from plotly.offline import get_plotlyjs

    scores, titles = {"scores": _score_curves(of)} if isinstance(of, Backtest) else {}, facts.get("titles", {})
    content: dict[str, Any] = {"kind": kind.lower(), **scores, **pack_fans(fans, of.channels, why, titles)}
    content["figures"] = facts.get("figures")
    sizes = {"items": len(titles or of.item_ids), "channels": len(of.channels)}
    cuts = [
        f"{len(content[noun]):,} of the {size:,} {noun}" for noun, size in sizes.items() if len(content[noun]) < size
    ]
    style, script = ((files(__package__) / "assets" / name).read_text("utf-8") for name in ("page.css", "page.js"))
    page = PAGES.get_template("backtest.html" if scores else "result.html")
    facts |= {"kind": kind, "fans": fans, "cuts": cuts, "content": content}
    write_text(path, page.render(facts, style=style, script=script, plotly=get_plotlyjs()))


def _score_curves(backtest: Backtest) -> dict[str, Any]:
    leads = np.unique(np.linspace(1, backtest.horizon, _MOST_LEADS).round().astype(int)).tolist()
    metrics = [name for name in _LEAD_METRICS if name in backtest.metrics]
    if backtest.rival:  # it has no CRPS
        metrics.sort(key="mase".__ne__)

    def rounded(values: list[Any]) -> list[Any]:
        return [None if value is None else float(f"{value:.4g}") for value in values]

    models = [
        {
            "key": name,
            "name": short_name(title_of(name)),
            "reliability": rounded(backtest.reliability[name]),
            "lead": {metric: rounded([scores[metric][lead - 1] for lead in leads]) for metric in metrics},
        }
        for name, scores in backtest.by_lead.items()
    ]
    return {
        "leads": [backtest.gap + lead for lead in leads],
        "levels": LEVELS.tolist(),
        "titles": TITLES,
        "models": models,
    }


def _breakdown(backtest: Backtest, by: str, charted: Iterable[str | None]) -> tuple[Any, ...]:
    """By `channel` or `item`. The names among `charted` lead to their chart."""
    scores = getattr(backtest, f"by_{by}")["ssol"]
    weakest = sorted(scores, key=lambda name: backtest.skill(by, name) or 0)[:_MOST_ROWS]
    return by, scores, weakest, {name: place for place, name in enumerate(dict.fromkeys(charted))}


def write_report(backtest: Backtest, path: PathLike) -> None:
    """Write the verdict, the charts and the scores of a backtest as one page that works offline."""
    if not isinstance(backtest, Backtest):
        raise SettingError(f"Cannot report on a {type(backtest).__name__}; give what a backtest returns.")
    check_output(path, suffixes=PAGE_SUFFIXES)
    fans, title = backtest.fans, short_name(backtest.source or "Can this forecast be trusted?")
    breakdowns = [
        _breakdown(backtest, "channel", backtest.channels[: fans[0].actual.shape[1] if fans else 0]),
        _breakdown(backtest, "item", (fan.item_id for fan in fans)),
    ]
    facts = {"title": title, "backtest": backtest, "breakdowns": breakdowns}
    _write(path, "Backtest", backtest, fans, backtest.explanation, **facts)


def period_of(result: Result) -> str:
    stamps = [one.timestamps for _, one in result.each()]
    first, last = min(its[0] for its in stamps), max(its[-1] for its in stamps)
    return f"from {stamp_text(first)} to {stamp_text(last)} ({result.grid.describe()})"


def _write_forecast(result: Forecast, path: PathLike, facts: dict[str, Any]) -> None:
    overview, channels = Overview.of(result), len(result.channels)
    figures = overview.figures()
    late = figures.pop("To")
    late, first = late < late.max(), figures.pop("From")
    sizes = figures["Forecast total"].abs().fillna(0)
    fans, why = forecast_fans(overview, sizes.to_numpy().reshape(-1, channels).sum(1))
    charts = {fan.item_id: place for place, fan in enumerate(fans)}
    shown = figures.loc[sizes.nlargest(_MOST_FIGURES).index.sort_values()]
    # A row has its chart's item and channel, whether it is a total, when it begins if that is early, and its text.
    rows = [
        [
            charts.get(str(place)),
            channel,
            int(overview.labels[place].level != ITEM),
            stamp_text(first[at]) * bool(late[at]),
            *text,
        ]
        for at, text in zip(shown.index, figure_rows(overview, shown), strict=True)
        for place, channel in [divmod(at, channels)]
    ]
    notes = overview.notes + [f"The table holds the {len(rows):,} largest of {len(figures):,} series."] * (
        len(rows) < len(figures)
    )
    title = f"A forecast of {counted(overview.items[0].shape[1], 'step')}"
    title += f": {short_name(result.totals)}" if result.totals else ""
    titles = {str(place): label.name for place, label in enumerate(overview.labels)}
    facts |= {"figures": rows, "headers": list(figures), "explained": FIGURES_EXPLAINED, "notes": notes}
    _write(path, "Forecast", result, fans, why, title=title, titles=titles, **facts)


def write_result_page(result: Result, path: PathLike) -> None:
    """Write a forecast or an imputation as one page that works offline, with a chooser and a chart that zooms."""
    check_output(path, suffixes=PAGE_SUFFIXES)
    if not isinstance(result, Forecast | Imputation):
        raise SettingError(f"Cannot draw a {type(result).__name__}; give what model.forecast or model.impute returns.")
    skipped = [f"{short_name(item_id)}: {reason}" for item_id, reason in result.skipped.items()]
    facts = {"result": result, "period": period_of(result), "skipped": skipped}
    if isinstance(result, Forecast):
        _write_forecast(result, path, facts)
        return
    items, fans = [one for _, one in result.each()], list(imputation_fans(result))
    title = f"{counted(sum(int(one.gaps.sum()) for one in items), 'missing value')} filled"
    in_part = sum(len(fan.actual) for fan in fans) < sum(len(one.timestamps) for one in items)
    _write(path, "Imputation", result, fans, None, title=title, in_part=in_part, **facts)
