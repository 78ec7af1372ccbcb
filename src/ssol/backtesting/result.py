"""What a backtest found: as JSON, as tables and as text."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any

import pandas as pd

from ssol.backtesting.verdict import NAIVE_BASELINES, RIVAL, Comparison, Verdict, hardest, judge_rival, title_of
from ssol.config import check_choice
from ssol.errors import DataError
from ssol.files import PathLike, write_json
from ssol.messages import counted, listed, printable, quoted
from ssol.results.fans import Fan
from ssol.results.frames import Explanation

FORMAT_VERSION = 2
_IF_GIVEN = ("gap", "issued_at")
_SINCE_FORMAT_2 = ("baselines", "pooled", "totals", "rival")
TITLES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "mase": "MASE",
    "wape": "WAPE",
    "bias": "Bias",
    "crps": "CRPS",
    "scaled_crps": "Scaled CRPS",
    "energy_score": "Energy score",
    "coverage": "90% band covers: values",
    "coverage_time_sum": "90% band covers: totals over the horizon",
    "coverage_channel_sum": "90% band covers: totals over channels",
}
_PRINTED_ROWS, _PRINTED_GAPS = 12, 5

Scores = dict[str, Any]
"""By metric; None where one is not defined."""


def stamp_text(stamp: Any) -> str:
    if not isinstance(stamp, pd.Timestamp):
        return f"row {stamp}"
    return str(stamp.tz_localize(None)).removesuffix(":00").removesuffix(" 00:00")


def format_score(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    if metric.startswith("coverage"):
        return f"{value:.0%}"
    if metric in ("wape", "bias"):
        return f"{value:{'+z' if metric == 'bias' else ''},.{1 if abs(value) < 0.9995 else 0}%}"
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"


def short_title(metric: str) -> str:
    return "Band covers" if metric == "coverage" else TITLES[metric]


def format_gain(gain: float | None) -> str:
    return "–" if gain is None else f"{gain:+z.0%}"


@dataclass(frozen=True, repr=False)
class Backtest:
    """Every breakdown is keyed by forecaster first: `ssol`, any rivals, and the `baselines`."""

    verdict: Verdict
    models: dict[str, Scores]
    comparisons: dict[str, Comparison]
    """ssol against each of the others."""
    source: str | None
    step: str
    horizon: int
    season: int
    samples: int
    seed: int
    origins: int
    """The number of forecasts, over all items."""
    first_origin: str
    last_origin: str
    seen_until: str
    rows_left_out: int
    """Those that training or calibration may have seen. They serve as history, and are not scored."""
    notes: list[str]
    """How the test was made."""
    repairs: list[str]
    """What reading the table changed or left out."""
    by_channel: dict[str, dict[str, Scores]]
    by_item: dict[str, dict[str, Scores]]
    by_lead: dict[str, dict[str, list[Any]]]
    """For each metric, its values at each of the `leads`."""
    reliability: dict[str, list[float]]
    """The share of true values below each quantile from 0.05 to 0.95."""
    fans: list[Fan] = field(default_factory=list, compare=False)
    """A few of the forecasts, for the report. They are not part of the JSON."""
    baselines: list[str] = field(default_factory=lambda: list(NAIVE_BASELINES))
    pooled: bool = False
    """Whether the comparisons rest on many items, for want of many periods."""
    totals: str | None = None
    """What was added up, if totals over items were scored."""
    rival: dict[str, Any] | None = None
    """Where the user's own forecasts came from, and the cells that they lack."""
    forecasts: pd.DataFrame | None = field(default=None, compare=False)
    """Every forecast tested, beside what happened, if `forecasts=` asked for them. They are not part of the JSON."""
    format_version: int = FORMAT_VERSION
    explanation: Explanation | None = field(default=None, compare=False)
    """Of the first item's last forecast, for the report. It is not part of the JSON."""
    gap: int = 0
    """The steps left out before the `horizon`."""
    issued_at: str | None = None
    """The time of day of the last row that each forecast saw. The JSON has this and the gap only if there is one."""

    @property
    def leads(self) -> range:
        """How many steps after the last row seen each score of `by_lead` lies."""
        return range(self.gap + 1, self.gap + self.horizon + 1)

    @property
    def channels(self) -> list[str]:
        return list(self.by_channel["ssol"])

    @property
    def item_ids(self) -> list[str]:
        return list(self.by_item["ssol"])

    @property
    def metrics(self) -> list[str]:
        """Those worth showing."""
        names = [name for name in TITLES if name in self.models["ssol"]]
        return [name for name in names if name != "coverage_channel_sum" or len(self.channels) > 1]

    @property
    def hardest_baseline(self) -> str:
        return hardest({name: self.comparisons[name] for name in self.baselines})

    @property
    def rival_verdict(self) -> Verdict | None:
        """Against the user's own forecasts, if they were given."""
        if self.rival is None:
            return None
        verdict, lacking = judge_rival(self.comparisons[RIVAL]), self.rival["missing_cells"]
        verdict.details.append(f"The rival's forecasts were read from {listed(self.rival['columns'], 5)}.")
        if not self.rival["has_origins"]:
            verdict.details.append("They name no origin, so they may have been made later than ssol's, with an edge.")
        if lacking:
            tested = lacking + self.rival["cells"]
            verdict.details.append(f"It lacks {lacking:,} of the {tested:,} cells tested; nobody is scored on those.")
        return verdict

    def rival_gaps(self) -> list[str]:
        """A line for each item and channel in which the rival lacks cells."""
        return [
            f"{' · '.join(quoted(name) for name in (gap['item_id'], gap['channel']) if name is not None)}: "
            f"{counted(gap['cells'], 'cell')} from {gap['first']} to {gap['last']}"
            for gap in (self.rival["missing"] if self.rival else ())
        ]

    def to_frame(self, by: str | None = None) -> pd.DataFrame:
        """A row for each forecaster, or for each forecaster and `channel`, `item` or `lead`."""
        if by is None:
            return pd.DataFrame.from_dict(self.models, orient="index", dtype=float).rename_axis("model").reset_index()
        check_choice("by", by, ("channel", "item", "lead"))
        index = self.leads
        frame = partial(pd.DataFrame, index=index) if by == "lead" else partial(pd.DataFrame.from_dict, orient="index")
        parts = {model: frame(scores, dtype=float) for model, scores in getattr(self, f"by_{by}").items()}
        return pd.concat(parts, names=["model", "item_id" if by == "item" else by]).reset_index()

    @classmethod
    def _stored(cls, version: int) -> list[str]:
        left_out = ("fans", "forecasts", "explanation", *_IF_GIVEN, *(_SINCE_FORMAT_2 if version < 2 else ()))
        return sorted((part.name for part in fields(cls) if part.name not in left_out), key="format_version".__ne__)

    def to_json(self) -> dict[str, Any]:
        """In the format that it was made in."""
        content = {name: getattr(self, name) for name in self._stored(self.format_version)}
        content |= {name: value for name in _IF_GIVEN if (value := getattr(self, name))}
        comparisons = {name: asdict(found) for name, found in self.comparisons.items()}
        return content | {"verdict": asdict(self.verdict), "comparisons": comparisons}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Backtest":
        if content.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise DataError(f"This is no backtest of format 1 to {FORMAT_VERSION}; run it again, or upgrade ssol.")
        parts = {name: content[name] for name in cls._stored(content["format_version"])}
        parts |= {name: content[name] for name in _IF_GIVEN if name in content}
        parts["comparisons"] = {name: Comparison(**found) for name, found in content["comparisons"].items()}
        parts["verdict"] = Verdict(**content["verdict"])
        return cls(**parts)

    def write_json(self, path: PathLike) -> None:
        write_json(path, self.to_json())

    def describe(self) -> str:
        items = f" over {counted(len(self.item_ids), 'item')}" if self.item_ids else ""
        items = f" of the {printable(self.totals)}" if self.totals else items
        items += f", issued at {printable(self.issued_at)}" if self.issued_at else ""
        steps = f"{self.leads[0]} to {self.leads[-1]} steps" if self.gap else counted(self.horizon, "step")
        begin = "beginning" if self.gap or self.issued_at else "from origins"
        return (
            f"{counted(self.origins, 'forecast')}{items}, each {steps} ahead ({self.step}), "
            f"{begin} between {self.first_origin} and {self.last_origin}."
        )

    def skill(self, by: str, name: str) -> float | None:
        """The share by which ssol's CRPS on one `channel` or `item` is lower than the best baseline's."""
        return self._gain(by, name, self.baselines, "scaled_crps")

    def gain_on_rival(self, by: str, name: str) -> float | None:
        """The share by which ssol's MASE on one `channel` or `item` is lower than the rival's."""
        return self._gain(by, name, [RIVAL], "mase") if self.rival else None

    def _gain(self, by: str, name: str, others: list[str], metric: str) -> float | None:
        ours, *theirs = (getattr(self, f"by_{by}")[model][name][metric] for model in ("ssol", *others))
        return 1 - ours / min(theirs) if all(theirs) else None

    def findings(self) -> list[str]:
        """The verdict's details, and a sentence on each rival model."""
        judged = [*self.baselines, *([RIVAL] if self.rival else [])]
        rivals = (one.difference(printable(name)) for name, one in self.comparisons.items() if name not in judged)
        return [*self.verdict.details, *(f"Its error is {rival}." for rival in rivals)]

    def overall_table(self) -> list[list[str]]:
        rows = [[TITLES[name], *(format_score(name, of[name]) for of in self.models.values())] for name in self.metrics]
        return [["", *map(title_of, self.models)], *rows]

    def _table_by(self, by: str) -> list[list[str]]:
        scores = getattr(self, f"by_{by}")["ssol"]
        metrics = [name for name in ("mae", "mase", "wape", "bias", "coverage") if name in self.metrics]
        skills = {name: self.skill(by, name) for name in scores}
        names = list(scores) if len(scores) <= _PRINTED_ROWS else sorted(scores, key=lambda name: skills[name] or 0)
        title = f"By {by}" if len(names) <= _PRINTED_ROWS else f"The weakest of {len(names):,} {by}s"
        gains = ["Gain on baseline", *(["On rival"] if self.rival else [])]
        rows = [[title, *map(short_title, metrics), *gains]]
        for name in names[:_PRINTED_ROWS]:
            gained = map(format_gain, [skills[name], self.gain_on_rival(by, name)][: len(gains)])
            rows.append([name[:40], *(format_score(metric, scores[name][metric]) for metric in metrics), *gained])
        return rows

    def _table_by_lead(self) -> list[list[str]]:
        leads = sorted({1, *(max(1, self.horizon * quarter // 4) for quarter in (1, 2, 3, 4))})
        metric, title = ("mase", "MASE") if self.rival else ("scaled_crps", "Scaled CRPS")
        rows = [[f"{title} by lead", *map(title_of, self.by_lead)]]
        for lead in leads:
            scores = (format_score(metric, of[metric][lead - 1]) for of in self.by_lead.values())
            rows.append([f"{counted(self.gap + lead, 'step')} ahead", *scores])
        return rows

    def __str__(self) -> str:
        tables = [self.overall_table(), *([self._table_by_lead()] if self.horizon > 1 else [])]
        tables += [self._table_by(by) for by in ("channel", "item") if len(getattr(self, f"by_{by}")["ssol"]) > 1]
        verdict = [f"Verdict: {self.verdict.headline}", *self.findings()]
        if (against := self.rival_verdict) is not None:
            gaps = self.rival_gaps()
            gaps[_PRINTED_GAPS:] = [f"and {len(gaps) - _PRINTED_GAPS:,} more"] if gaps[_PRINTED_GAPS:] else []
            verdict += ["", f"Rival: {against.headline}", *against.details, *(f"  {gap}" for gap in gaps)]
        return "\n\n".join(["\n".join([self.describe(), *self.notes]), *map(_aligned, tables), "\n".join(verdict)])

    def _repr_html_(self) -> str:
        from ssol.report.html.notebook import backtest_html

        return backtest_html(self)

    def __repr__(self) -> str:
        return f"<Backtest of {counted(self.origins, 'forecast')}: {self.verdict.headline}>"


def _aligned(table: list[list[str]]) -> str:
    table = [[printable(cell) for cell in row] for row in table]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        row[0].ljust(first) + "".join(cell.rjust(width + 3) for cell, width in zip(row[1:], widths, strict=True))
        for row in table
    )
