"""What a backtest found: as JSON, as tables and as text."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from ssol.config import check_choice
from ssol.errors import DataError
from ssol.files import PathLike, write_json
from ssol.messages import counted, printable
from ssol.model.backtest.verdict import BASELINES, Comparison, Verdict, difference, title_of
from ssol.model.results.fans import Fan

FORMAT_VERSION = 1
TITLES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "mase": "MASE",
    "crps": "CRPS",
    "scaled_crps": "Scaled CRPS",
    "energy_score": "Energy score",
    "coverage": "90% band holds: values",
    "coverage_time_sum": "90% band holds: totals over the horizon",
    "coverage_channel_sum": "90% band holds: totals over channels",
}
_PRINTED_ROWS = 12

Scores = dict[str, Any]
"""By metric; None where one is not defined."""


def format_score(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    if metric.startswith("coverage"):
        return f"{value:.0%}"
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"


@dataclass(frozen=True, repr=False)
class Backtest:
    """Every breakdown is keyed by forecaster first: `ssol`, any rivals, `naive` and `seasonal_naive`."""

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
    """For each metric, its values from one step ahead to the horizon."""
    reliability: dict[str, list[float]]
    """The share of true values below each quantile from 0.05 to 0.95."""
    fans: list[Fan] = field(default_factory=list, compare=False)
    """A few of the forecasts, for the report. They are not part of the JSON."""

    @property
    def channels(self) -> list[str]:
        return list(self.by_channel["ssol"])

    @property
    def item_ids(self) -> list[str]:
        return list(self.by_item["ssol"])

    @property
    def metrics(self) -> list[str]:
        """Those worth showing."""
        return [name for name in TITLES if name != "coverage_channel_sum" or len(self.channels) > 1]

    def to_frame(self, by: str | None = None) -> pd.DataFrame:
        """A row for each forecaster, or for each forecaster and `channel`, `item` or `lead`."""
        if by is None:
            return pd.DataFrame.from_dict(self.models, orient="index", dtype=float).rename_axis("model").reset_index()
        check_choice("by", by, ("channel", "item", "lead"))
        parts = {
            model: pd.DataFrame(scores, index=range(1, self.horizon + 1), dtype=float)
            if by == "lead"
            else pd.DataFrame.from_dict(scores, orient="index", dtype=float)
            for model, scores in getattr(self, f"by_{by}").items()
        }
        return pd.concat(parts, names=["model", "item_id" if by == "item" else by]).reset_index()

    def to_json(self) -> dict[str, Any]:
        content = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "fans"}
        comparisons = {name: asdict(found) for name, found in self.comparisons.items()}
        return {
            "format_version": FORMAT_VERSION,
            **content,
            "verdict": asdict(self.verdict),
            "comparisons": comparisons,
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Backtest":
        if content.get("format_version") != FORMAT_VERSION:
            raise DataError(f"This is no backtest of format {FORMAT_VERSION}; run it again, or upgrade ssol.")
        parts = {part.name: content[part.name] for part in fields(cls) if part.name != "fans"}
        parts["comparisons"] = {name: Comparison(**found) for name, found in content["comparisons"].items()}
        parts["verdict"] = Verdict(**content["verdict"])
        return cls(**parts)

    def write_json(self, path: PathLike) -> None:
        write_json(path, self.to_json())

    def describe(self) -> str:
        items = f" over {counted(len(self.item_ids), 'item')}" if self.item_ids else ""
        return (
            f"{counted(self.origins, 'forecast')}{items}, each {counted(self.horizon, 'step')} ahead ({self.step}), "
            f"from origins between {self.first_origin} and {self.last_origin}."
        )

    def skill(self, by: str, name: str) -> float | None:
        """The share by which ssol's CRPS on one `channel` or `item` is lower than the better baseline's."""
        ours, *theirs = (getattr(self, f"by_{by}")[model][name]["scaled_crps"] for model in ("ssol", *BASELINES))
        return 1 - ours / min(theirs) if all(theirs) else None

    def findings(self) -> list[str]:
        """The verdict's details, and a sentence on each rival."""
        rivals = (difference(one, printable(name)) for name, one in self.comparisons.items() if name not in BASELINES)
        return [*self.verdict.details, *(f"Its error is {rival}." for rival in rivals)]

    def _overall_table(self) -> list[list[str]]:
        rows = [[TITLES[name], *(format_score(name, of[name]) for of in self.models.values())] for name in self.metrics]
        return [["", *map(title_of, self.models)], *rows]

    def _table_by(self, by: str) -> list[list[str]]:
        scores, metrics = getattr(self, f"by_{by}")["ssol"], ("mae", "mase", "coverage")
        skills = {name: self.skill(by, name) for name in scores}
        names = list(scores) if len(scores) <= _PRINTED_ROWS else sorted(scores, key=lambda name: skills[name] or 0)
        title = f"By {by}" if len(names) <= _PRINTED_ROWS else f"The weakest of {len(names):,} {by}s"
        rows = [
            [
                name[:40],
                *(format_score(metric, scores[name][metric]) for metric in metrics),
                "–" if (skill := skills[name]) is None else f"{skill:+z.0%}",
            ]
            for name in names[:_PRINTED_ROWS]
        ]
        return [[title, "MAE", "MASE", "Band holds", "Gain on baseline"], *rows]

    def _table_by_lead(self) -> list[list[str]]:
        leads = sorted({1, *(max(1, self.horizon * quarter // 4) for quarter in (1, 2, 3, 4))})
        rows = [
            [
                f"{counted(lead, 'step')} ahead",
                *(format_score("scaled_crps", of["scaled_crps"][lead - 1]) for of in self.by_lead.values()),
            ]
            for lead in leads
        ]
        return [["Scaled CRPS by lead", *map(title_of, self.by_lead)], *rows]

    def __str__(self) -> str:
        tables = [self._overall_table(), *([self._table_by_lead()] if self.horizon > 1 else [])]
        tables += [self._table_by(by) for by in ("channel", "item") if len(getattr(self, f"by_{by}")["ssol"]) > 1]
        verdict = [f"Verdict: {self.verdict.headline}", *self.findings()]
        return "\n\n".join(["\n".join([self.describe(), *self.notes]), *map(_aligned, tables), "\n".join(verdict)])

    def __repr__(self) -> str:
        return f"<Backtest of {counted(self.origins, 'forecast')}: {self.verdict.headline}>"


def _aligned(table: list[list[str]]) -> str:
    table = [[printable(cell) for cell in row] for row in table]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        row[0].ljust(first) + "".join(cell.rjust(width + 3) for cell, width in zip(row[1:], widths, strict=True))
        for row in table
    )
