"""One self-contained HTML page for a backtest, a forecast or an imputation."""

import json
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from ssol.errors import SettingError
from ssol.files import PathLike, check_output, write_text
from ssol.messages import counted
from ssol.model.backtest.result import TITLES, Backtest
from ssol.model.backtest.scoring import stamp_text
from ssol.model.backtest.verdict import title_of
from ssol.model.inference.fills import Imputation
from ssol.model.inference.forecasts import Forecast
from ssol.model.results.result import Result
from ssol.report.html import sections as parts
from ssol.report.html.fans import forecast_fans, imputation_fans, pack_fans, short_name
from ssol.scoring.scorer import LEVELS

PAGE_SUFFIXES = (".html", ".htm")
_MOST_LEADS = 400
# The browser itself then refuses any request, whatever the plotting library might try.
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


def _asset(name: str) -> str:
    return (files("ssol.report.html") / "assets" / name).read_text(encoding="utf-8")


def _write(path: PathLike, title: str, body: list[str], content: dict[str, Any]) -> None:
    from plotly.offline import get_plotlyjs

    # With no "<" in it, no name can end the script element.
    packed = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    write_text(
        path,
        f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{_asset("page.css")}</style>
</head>
<body>
<main>{"".join(body)}</main>
<footer>Made with ssol. This page holds all that it shows, and needs no connection.</footer>
<script type="application/json" id="content">{packed}</script>
<script>{get_plotlyjs()}</script>
<script>{_asset("page.js")}</script>
</body>
</html>
""",
    )


def _score_curves(backtest: Backtest) -> dict[str, Any]:
    leads = np.unique(np.linspace(1, backtest.horizon, _MOST_LEADS).round().astype(int)).tolist()

    def rounded(values: list[Any]) -> list[Any]:
        return [None if value is None else float(f"{value:.4g}") for value in values]

    models = [
        {
            "key": name,
            "name": short_name(title_of(name)),
            "reliability": rounded(backtest.reliability[name]),
            "lead": {metric: rounded([scores[metric][lead - 1] for lead in leads]) for metric in parts.LEAD_METRICS},
        }
        for name, scores in backtest.by_lead.items()
    ]
    return {"leads": leads, "levels": LEVELS.tolist(), "titles": TITLES, "models": models}


def write_report(backtest: Backtest, path: PathLike) -> None:
    """Write the verdict, the charts and the scores of a backtest as one page that works offline."""
    if not isinstance(backtest, Backtest):
        raise SettingError(f"Cannot report on a {type(backtest).__name__}; give what a backtest returns.")
    check_output(path, suffixes=PAGE_SUFFIXES)
    fans, title = backtest.fans, short_name(backtest.source or "Can this forecast be trusted?")
    content = {"kind": "backtest", "scores": _score_curves(backtest), **pack_fans(fans, backtest.channels)}
    body = [parts.header("Backtest", title, backtest.describe()), parts.verdict_section(backtest)]
    if fans:
        explanation = (
            "Some of the forecasts, spaced evenly over the test, against what then happened. "
            "The thin lines are single paths: each is one way that things might have gone."
        )
        sizes = max(1, len(backtest.item_ids)), len(backtest.channels)
        body.append(parts.fan_section("Forecasts and what happened", explanation, "Forecast from", fans, *sizes))
    drawn = f"Each forecast drew {counted(backtest.samples, 'path')}, with seed {backtest.seed}."
    body += [
        parts.charts_section(),
        parts.scores_section(backtest),
        parts.breakdown_section(backtest, "channel", backtest.channels[: len(content["channels"])]),
        parts.breakdown_section(backtest, "item", list(dict.fromkeys(fan.item_id for fan in fans))),
        parts.section("What was read and repaired", parts.bullets(backtest.repairs)),
        parts.section("How it was tested", parts.bullets([*backtest.notes, drawn])),
    ]
    _write(path, f"Backtest: {title}", body, content)


def write_result_page(result: Result, path: PathLike) -> None:
    """Write a forecast or an imputation as one page that works offline, with a chooser and a chart that zooms."""
    check_output(path, suffixes=PAGE_SUFFIXES)
    items = [one for _, one in result.each()]
    first, last = min(one.timestamps[0] for one in items), max(one.timestamps[-1] for one in items)
    period = f"from {stamp_text(first)} to {stamp_text(last)} ({result.grid.describe()})"
    if isinstance(result, Imputation):
        kind, fans, each_fan = "Imputation", list(imputation_fans(result)), "Stretch"
        title = f"{counted(sum(int(one.gaps.sum()) for _, one in result.each()), 'missing value')} filled"
        explanation = "Observed values are dark. In the gaps, the bands show how sure the filling is."
        if sum(len(fan.actual) for fan in fans) < sum(len(one.timestamps) for one in items):
            explanation += " The table is too large to show whole: these are the stretches with the most gaps."
    elif isinstance(result, Forecast):
        kind, fans, each_fan = "Forecast", list(forecast_fans(result)), "Forecast from"
        title = f"The next {counted(len(items[0].timestamps), 'step')}"
        explanation = "Nine values in ten should fall inside the pale band. Each thin line is one possible future."
    else:
        raise SettingError(f"Cannot draw a {type(result).__name__}; give what model.forecast or model.impute returns.")
    whose = f" for {counted(len(items), 'item')}" if result.item_ids else ""
    summary = f"{counted(result.samples, 'path')} of {counted(len(result.channels), 'channel')}{whose}, {period}."
    body = [
        parts.header(kind, title, summary),
        parts.fan_section("Paths and bands", explanation, each_fan, fans, len(items), len(result.channels)),
    ]
    if result.skipped:
        reasons = [f"{short_name(item_id)}: {reason}" for item_id, reason in result.skipped.items()]
        body.append(parts.section("Items left out", parts.bullets(reasons)))
    _write(path, f"{kind}: {title}", body, {"kind": kind.lower(), **pack_fans(fans, result.channels)})
