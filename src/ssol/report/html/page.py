"""One self-contained HTML page for a backtest, a forecast or an imputation."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from ssol.backtesting.result import TITLES, Backtest, format_gain, format_score, short_title, stamp_text
from ssol.backtesting.verdict import title_of
from ssol.errors import SettingError
from ssol.files import PathLike, check_output, write_text
from ssol.inference.fills import Imputation
from ssol.inference.forecasts import Forecast
from ssol.messages import counted
from ssol.report.html.fans import forecast_fans, imputation_fans, pack_fans, short_name
from ssol.results.explanation import Explanation
from ssol.results.fans import Fan
from ssol.results.result import Result
from ssol.scoring.scorer import LEVELS

PAGE_SUFFIXES = (".html", ".htm")
_LEAD_METRICS = ("scaled_crps", "mae", "rmse", "mase", "wape", "bias", "crps", "coverage")
_MOST_LEADS, _MOST_ROWS = 400, 1000
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
)
_PAGES.globals.update(TITLES=TITLES, counted=counted, score=format_score, percent=format_gain)
_PAGES.filters.update(short_name=short_name, title_of=title_of, short_title=short_title)
_PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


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
    _write(
        path, "Backtest", backtest, fans, backtest.explanation, title=title, backtest=backtest, breakdowns=breakdowns
    )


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
