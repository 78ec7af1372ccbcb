"""What the page's sections share: the results, the published figures, and Markdown."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pipeline.pictures import save
from pipeline.report.markdown import markdown
from pipeline.results import Result

PAGE, PICTURES = Path("docs/results.md"), Path("docs/results")
BENCHMARKS = Path("metrics/benchmarks")
NOT_RUN = "not run"
TITLES = {
    "mse": "MSE",
    "mae": "MAE",
    "rmse": "RMSE",
    "crps": "CRPS",
    "ncrps": "nCRPS",
    "ncrps_sum": "nCRPS-sum",
    "coverage": "Coverage: values",
    "coverage_channel_sum": "channel sums",
    "coverage_time_sum": "24-step sums",
}
COVERAGES = ("coverage", "coverage_channel_sum", "coverage_time_sum")
COMPARED = ("mse", "mae", "ncrps", "ncrps_sum", *COVERAGES)


def _matching(records: Iterable[Mapping[str, Any]], wanted: Mapping[str, Any]) -> list[Any]:
    return [one for one in records if all(str(one.get(name)) == str(value) for name, value in wanted.items())]


@dataclass(frozen=True)
class Results:
    results: Sequence[Result]

    def all(self, **wanted: Any) -> list[Result]:
        return _matching(self.results, wanted)

    def one(self, **wanted: Any) -> Result | None:
        return next(iter(self.all(**wanted)), None)

    def datasets(self, enabled: Sequence[str], **wanted: Any) -> list[str]:
        """Those enabled, then any other that has such a result."""
        return list(dict.fromkeys([*enabled, *(result["data"] for result in self.all(**wanted))]))


def published(name: str, **wanted: Any) -> list[dict[str, str]]:
    with Path("metrics/published", f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return _matching(csv.DictReader(file), wanted)


def benchmark(name: str) -> Any:
    """What a benchmark wrote, or None."""
    path = BENCHMARKS / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def printed(name: str, columns: Sequence[str], **wanted: Any) -> str:
    """Published figures as one cell, or nothing."""
    rows = published(name, **wanted)
    return " / ".join(rows[0][column] for column in columns if rows[0][column]) if rows else ""


def text(name: str) -> str:
    """A user's name for a data set, as text and not as markup."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", name)


def titles(names: Iterable[str]) -> list[str]:
    return [TITLES[name] for name in names]


def cells(scores: Mapping[str, Any] | None, names: Sequence[str]) -> list[str]:
    if scores is None:
        return [NOT_RUN, *[""] * (len(names) - 1)]
    return ["" if scores.get(name) is None else f"{scores[name]:.3f}" for name in names]


def windows(facts: Mapping[str, Any] | None) -> str:
    return "" if facts is None else f"{facts['windows']:,} ({facts['stride']:g})"


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    found = list(rows)
    return markdown(head, found) if found else f"{NOT_RUN.capitalize()}."


def picture(figure: Figure, name: str, description: str) -> str:
    save(figure, PICTURES / f"{name}.png")
    return f"![{description}]({PICTURES.name}/{name}.png)"


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
