"""What Jupyter shows of a result, a backtest or a model: a picture and a few figures."""

import base64
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from ssol.backtesting.result import Backtest, format_score, stamp_text
from ssol.backtesting.verdict import title_of
from ssol.inference.fills import Imputation
from ssol.inference.trained import Trained
from ssol.messages import counted, listed
from ssol.report import figures
from ssol.report.html.page import PAGES, figure_rows, period_of, short_name
from ssol.results.fans import choose_panels
from ssol.results.overview import FIGURES_EXPLAINED, Overview
from ssol.results.result import Result

_ROWS = 8


def _card(heading: str, figure: Figure, table: Sequence[Sequence[Any]], *notes: str) -> str:
    picture = base64.b64encode(figures.as_png(figure)).decode()
    return PAGES.get_template("notebook.html").render(heading=heading, picture=picture, table=table, notes=notes)


def result_html(result: Result) -> str:
    """Of the first few series, so that a large result shows at once."""
    first, series = result.head(_ROWS), max(1, len(result.item_ids)) * len(result.channels)
    if not isinstance(first, Imputation):
        overview = Overview.of(first, totals=False)
        found = overview.figures().drop(columns=["From", "To"])[:_ROWS]
        table, notes = [["", *found], *figure_rows(overview, found)], [FIGURES_EXPLAINED, *overview.notes]
    else:
        table, notes = [["", "Values filled", "Share of rows"]], []
        for item_id, one in first.each():
            for name, gaps in zip(result.channels[:_ROWS], one.gaps.T, strict=False):
                label = short_name(" · ".join(filter(None, (item_id, name))))
                table.append([label, f"{gaps.sum():,}", f"{gaps.mean():.1%}"])
    notes += [f"These are the first {_ROWS} of {series:,} series."] * (series > _ROWS)
    heading = f"{counted(result.samples, 'path')} {period_of(result)}"
    return _card(heading, figures.draw_figure(result, choose_panels(result), None), table[: _ROWS + 1], *notes)


def backtest_html(backtest: Backtest) -> str:
    against = backtest.rival_verdict
    notes = [backtest.describe(), " ".join(backtest.findings())]
    notes += [" ".join((against.headline, *against.details))] if against else []
    return _card(backtest.verdict.headline, figures.draw_backtest(backtest), backtest.overall_table(), *notes)


def model_html(model: Trained) -> str:
    schema, held_out = model.schema, model.held_out
    spans = {"Reads at most": model.lookback, "Forecasts": model.horizon}
    spans |= {f"Cycle {number}": cycle for number, cycle in enumerate(model.cycles, 1)}
    bars: dict[str, dict[str, Any]] = {"Steps": {name: steps for name, steps in spans.items() if steps}}
    facts = {
        "Channels": listed(model.channels),
        "Items": schema.items and f"{len(schema.items):,}",
        "Step": schema.grid.describe(),
        "Rows seen until": stamp_text(model.record.seen_until),
        "Training": f"{sum(model.record.seconds.values()):,.0f} s on {model.record.device}",
    }
    if held_out:
        title = f"CRPS on {counted(held_out.windows, 'held-out window')}"
        bars[title] = {title_of(name): scores["crps"] for name, scores in held_out.models.items()}
        facts["Its 90% band covers"] = format_score("coverage", held_out.models["ssol"]["coverage"])
    table = [["", ""], *([name, fact] for name, fact in facts.items() if fact)]
    found = schema.findings() + model.network.findings([schema.channels[at] for at in schema.order])
    heading = f"A model to {model.task} {counted(len(model.channels), 'channel')}"
    return _card(
        heading, figures.draw_bars(bars), table, *([f"It found: {'; '.join(found[:_ROWS])}."] if found else [])
    )
