"""One self-contained HTML page for a backtest, a forecast or an imputation, with its fans packed for the browser."""

import base64
from collections.abc import Iterable, Iterator, Sequence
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
from ssol.results.fans import MOST_VALUES, Fan, context_rows, curves_of, make_room
from ssol.results.frames import Explanation
from ssol.results.result import Result
from ssol.scoring import LEVELS

_STRETCH_ROWS, _LEAST_STRETCH, _MOST_STRETCHES = 1500, 48, 30
_LONGEST_NAME = 100
_SPARE_VALUES = MOST_VALUES // 20
PAGE_SUFFIXES = (".html", ".htm")
_LEAD_METRICS = ("scaled_crps", "mae", "rmse", "mase", "wape", "bias", "crps", "coverage")
_MOST_LEADS, _MOST_ROWS = 400, 1000


def short_name(name: str) -> str:
    return printable(name if len(name) <= _LONGEST_NAME else f"{name[:70]}…{name[-29:]}")


_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_PAGES.globals.update(TITLES=TITLES, counted=counted, score=format_score, percent=format_gain)
_PAGES.filters.update(short_name=short_name, title_of=title_of, short_title=short_title)
_PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def _curves(result: Result, rows: slice, channels: int) -> np.ndarray:
    return np.concatenate([curves_of(piece[..., :channels]) for piece in result.pieces(rows)], axis=1)


def forecast_fans(result: Forecast) -> Iterator[Fan]:
    steps = len(next(result.each())[1].timestamps)
    context = context_rows(steps, min(result.grid.calendar_cycles(), default=1))
    room = make_room(len(result.item_ids) or 1, len(result.channels), context, steps, 1)
    for item_id, one in result.head(room.items).each():
        history = one.history.iloc[-context:, : room.channels]
        actual = np.concatenate((history.to_numpy(), np.full((len(one.timestamps), room.channels), np.nan)))
        curves = _curves(one, slice(0, len(one.timestamps)), room.channels)
        yield Fan(item_id, history.index.append(one.timestamps), actual, curves)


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


def _pack(fan: Fan, bits: int) -> dict[str, Any]:
    stamps, steps = fan.timestamps, fan.curves.shape[1]
    dated, first = isinstance(stamps, pd.DatetimeIndex), stamp_text(stamps[-steps])
    return {
        "label": first if len(stamps) > steps else f"{first} to {stamp_text(stamps[-1])}",
        "dated": dated,
        "stamps": _base64(wall_micros(stamps) / 1000 if dated else np.asarray(stamps), "<f8"),
        "steps": steps,
        "curves": len(fan.curves),
    } | _packed(np.concatenate((fan.actual, *fan.curves)).T, bits)


def pack_fans(fans: Sequence[Fan], channels: Sequence[str], explanation: Explanation | None) -> dict[str, Any]:
    """The parts of each item's last median get the room that the fans leave.

    Sixteen bits are finer than any screen. Where there is room for 32, an outlier cannot coarsen the rest.
    """
    channels = channels[: fans[0].actual.shape[1] if fans else 0]
    used = sum(fan.actual.size + fan.curves.size + 2 * len(fan.actual) for fan in fans)
    parts: dict[str | None, np.ndarray] = {}
    names: list[str] = []
    for item_id, (stamps, named) in ({} if explanation is None else explanation.series).items():
        each = len(named) * (len(stamps) + 8)  # with the low and the step of each
        if count := min(len(channels), max(0, MOST_VALUES + _SPARE_VALUES - used) // each):
            parts[item_id] = np.stack([part[:, :count].T for part in named.values()], 1).reshape(-1, len(stamps))
            names, used = list(named), used + count * each
    bits = 32 if used < MOST_VALUES / 2 else 16
    items: dict[str | None, dict[str, Any]] = {}
    for fan in fans:
        items.setdefault(fan.item_id, {"name": short_name(fan.item_id or ""), "fans": []})
        items[fan.item_id]["fans"].append(_pack(fan, bits))
    for item_id in parts.keys() & items.keys():
        items[item_id]["parts"] = _packed(parts[item_id], bits)
    labels = {"channels": list(map(short_name, channels)), "parts": list(map(short_name, names))}
    return {"bits": bits, **labels, "items": list(items.values())}


def _write(
    path: PathLike, kind: str, of: Backtest | Result, fans: Sequence[Fan], why: Explanation | None, **facts: Any
) -> None:
    from plotly.offline import get_plotlyjs

    scores = {"scores": _score_curves(of)} if isinstance(of, Backtest) else {}
    content: dict[str, Any] = {"kind": kind.lower(), **scores, **pack_fans(fans, of.channels, why)}
    sizes = {"items": len(of.item_ids), "channels": len(of.channels)}
    cuts = [
        f"{len(content[noun]):,} of the {size:,} {noun}" for noun, size in sizes.items() if len(content[noun]) < size
    ]
    style, script = ((files(__package__) / "assets" / name).read_text("utf-8") for name in ("page.css", "page.js"))
    page = _PAGES.get_template("backtest.html" if scores else "result.html")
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
    return {"leads": leads, "levels": LEVELS.tolist(), "titles": TITLES, "models": models}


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


def write_result_page(result: Result, path: PathLike) -> None:
    """Write a forecast or an imputation as one page that works offline, with a chooser and a chart that zooms."""
    check_output(path, suffixes=PAGE_SUFFIXES)
    items = [one for _, one in result.each()]
    if isinstance(result, Imputation):
        kind, fans, why = "Imputation", list(imputation_fans(result)), None
        title = f"{counted(sum(int(one.gaps.sum()) for _, one in result.each()), 'missing value')} filled"
    elif isinstance(result, Forecast):
        kind, fans = "Forecast", list(forecast_fans(result))
        why = result.head(len(fans)).explain()
        title = f"The next {counted(len(items[0].timestamps), 'step')}"
        title += f": {short_name(result.totals)}" if result.totals else ""
    else:
        raise SettingError(f"Cannot draw a {type(result).__name__}; give what model.forecast or model.impute returns.")
    first, last = min(one.timestamps[0] for one in items), max(one.timestamps[-1] for one in items)
    period = f"from {stamp_text(first)} to {stamp_text(last)} ({result.grid.describe()})"
    in_part = sum(len(fan.actual) for fan in fans) < sum(len(one.timestamps) for one in items)
    skipped = [f"{short_name(item_id)}: {reason}" for item_id, reason in result.skipped.items()]
    _write(path, kind, result, fans, why, title=title, result=result, period=period, in_part=in_part, skipped=skipped)
