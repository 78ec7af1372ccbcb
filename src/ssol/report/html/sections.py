"""The parts of a page as HTML. Every argument that is text is escaped here, and nowhere else."""

from collections.abc import Iterable, Sequence
from html import escape

from ssol.messages import counted
from ssol.model.backtest.result import TITLES, Backtest, format_score
from ssol.model.backtest.verdict import BASELINES, difference, hardest_baseline, title_of
from ssol.model.results.fans import Fan
from ssol.report.html.fans import short_name

LEAD_METRICS = ("scaled_crps", "mae", "rmse", "mase", "crps", "coverage")
_MOST_ROWS, _MOST_SENTENCES = 1000, 200
_MEANINGS = {
    "mae": "The median forecast's mean error, in the data's units",
    "rmse": "The same, with large errors weighing more",
    "mase": "MAE divided by each series' usual change",
    "crps": "The error of the whole range of outcomes, in the data's units",
    "scaled_crps": "CRPS divided by each series' usual change; the verdict rests on it",
    "energy_score": "The error of whole paths, over time and channels together",
}


def paragraph(text: str, kind: str = "lead") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def section(title: str, *parts: str) -> str:
    return f"<section><h2>{escape(title)}</h2>{''.join(parts)}</section>"


def header(kind: str, title: str, summary: str) -> str:
    return f"<header>{paragraph(kind, 'kind')}<h1>{escape(title)}</h1>{paragraph(summary)}</header>"


def bullets(sentences: Sequence[str]) -> str:
    shown = list(sentences[:_MOST_SENTENCES])
    shown += [f"And {len(sentences) - len(shown):,} more."] * (len(shown) < len(sentences))
    return f"<ul>{''.join(f'<li>{escape(sentence)}</li>' for sentence in shown)}</ul>"


def _chooser(name: str, label: str, options: str = "") -> str:
    return f'<label><span>{escape(label)}</span><select id="{name}">{options}</select></label>'


def fan_section(title: str, explanation: str, each_fan: str, fans: Sequence[Fan], items: int, channels: int) -> str:
    """`each_fan` says what tells one item's fans apart. `items` and `channels` count those left out too."""
    shown = {"item": (len({fan.item_id for fan in fans}), items), "channel": (fans[0].actual.shape[1], channels)}
    cuts = [f"{some:,} of the {every:,} {noun}s" for noun, (some, every) in shown.items() if some < every]
    choosers = _chooser("item", "Item") * (fans[0].item_id is not None) + _chooser("channel", "Channel")
    return section(
        title,
        paragraph(explanation),
        f'<div class="choosers">{choosers}{_chooser("origin", each_fan)}</div>',
        '<h3 id="fan-title"></h3><div id="fan" class="chart tall"></div>',
        paragraph("To zoom, drag the handles under the chart or use its buttons.", "hint"),
        paragraph(f"To keep the page small, the chart holds {' and '.join(cuts)}.", "hint") if cuts else "",
        "<noscript>The charts need JavaScript.</noscript>",
    )


def verdict_section(backtest: Backtest) -> str:
    verdict, ours, rival = backtest.verdict, backtest.models["ssol"], hardest_baseline(backtest.comparisons)
    skill = backtest.comparisons[rival].skill
    figures = [
        (f"{abs(skill):.0%}", f"{'less' if skill >= 0 else 'more'} error than {title_of(rival)}")
        if skill is not None
        else ("–", "no error to compare with"),
        (format_score("coverage", ours["coverage"]), "of values inside the 90% band"),
        (format_score("coverage", ours["coverage_time_sum"]), "of totals inside their 90% band"),
        (f"{backtest.origins:,}", "forecasts on unseen rows"),
    ]
    rivals = [
        f"Its error is {difference(found, name)}."
        for name, found in backtest.comparisons.items()
        if name not in BASELINES
    ]
    tiles = "".join(f"<div><b>{escape(figure)}</b><span>{escape(label)}</span></div>" for figure, label in figures)
    return (
        f'<section id="verdict" class="{escape(verdict.outcome)}">{paragraph("Verdict", "kind")}'
        f"<h2>{escape(verdict.headline)}</h2>{paragraph(' '.join([*verdict.details, *rivals]), 'details')}"
        f'<div class="figures">{tiles}</div></section>'
    )


def charts_section() -> str:
    options = "".join(f'<option value="{name}">{escape(TITLES[name])}</option>' for name in LEAD_METRICS)
    by_lead = section(
        "Error by lead time",
        paragraph("How the error grows as the forecast reaches further ahead."),
        f'<div class="choosers">{_chooser("metric", "Metric", options)}</div><div id="lead" class="chart"></div>',
    )
    reliability = section(
        "Reliability",
        paragraph(
            "The share of real values that fell below each forecast quantile. On the diagonal, the stated chances "
            "are right. A flatter line means that the bands are too narrow, and a steeper one that they are too wide."
        ),
        '<div id="reliability" class="chart"></div>',
    )
    return f'<div class="pair">{by_lead}{reliability}</div>'


def _table(titles: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in titles)
    return f'<div class="table" tabindex="0"><table><thead><tr>{head}</thead><tbody>{"".join(rows)}</table></div>'


def scores_section(backtest: Backtest) -> str:
    rows = []
    for metric in backtest.metrics:
        values = [scores[metric] for scores in backtest.models.values()]
        best = min((value for value in values if value is not None), default=None) if metric in _MEANINGS else None
        cells = "".join(
            f"<td{' class=best' * (best is not None and value == best)}>{format_score(metric, value)}"
            for value in values
        )
        meaning = f"<small>{escape(_MEANINGS[metric])}</small>" if metric in _MEANINGS else ""
        rows.append(f'<tr><th scope="row">{escape(TITLES[metric])}{meaning}{cells}')
    explanation = "For errors lower is better, and the lowest is in bold. A band should hold about 90%."
    if len(backtest.channels) > 1 or backtest.item_ids:
        explanation += " Series with large values dominate the errors that are in the data's units."
    return section("Scores", paragraph(explanation), _table(["", *map(title_of, backtest.models)], rows))


def breakdown_section(backtest: Backtest, by: str, charted: Sequence[str | None]) -> str:
    """By `channel` or `item`. The names among `charted` lead to their chart."""
    scores, places = getattr(backtest, f"by_{by}")["ssol"], {name: place for place, name in enumerate(charted)}
    if len(scores) < 2:
        return ""
    skills, metrics, rows = {name: backtest.skill(by, name) for name in scores}, ("coverage", "mase", "mae", "crps"), []
    for name in sorted(scores, key=lambda name: skills[name] or 0)[:_MOST_ROWS]:
        label, skill = escape(short_name(name)), skills[name]
        label = f"<button value={places[name]}>{label}</button>" if name in places else label
        gain = "<td>–" if skill is None else f"<td class={'gain' if round(skill, 2) >= 0 else 'loss'}>{skill:+z.0%}"
        rows.append(f"<tr><th>{label}{gain}" + "".join(f"<td>{format_score(m, scores[name][m])}" for m in metrics))
    which = (
        "The weakest come first." if len(rows) == len(scores) else f"The weakest {counted(len(rows), by)} are shown."
    )
    explanation = f"The gain is how much lower ssol's CRPS is than the better baseline's. {which}"
    table = _table([by.capitalize(), "Gain", "Band holds", "MASE", "MAE", "CRPS"], rows)
    return section(f"By {by}", paragraph(explanation), f'<div data-chooser="{by}">{table}</div>')
