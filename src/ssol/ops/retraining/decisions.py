"""What one run decided and why: as sentences, as numbers for MLflow, and as a page for MLflow and Prefect."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ssol.errors import DataError, SsolError
from ssol.messages import printable

_TITLES = {"crps": "CRPS", "mae": "MAE", "coverage": "90% band covers", "cells": "Values"}


class HeldError(DataError):
    """The gate has held a feed."""

    warnings: Sequence[str] = ()
    """What else it found."""


@dataclass(frozen=True)
class PastForecast:
    """A forecast that was issued after the time `origin`, scored on the values that have come in since."""

    origin: str
    version: int
    scores: dict[str, float]


@dataclass
class Report:
    """`decision` is first, promoted, replaced, rejected, kept, unchanged, rolled back or failed."""

    name: str
    decision: str
    reasons: list[str]
    champion: int | None = None
    """The version that serves after the run."""
    challenger: int | None = None
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    past: list[PastForecast] = field(default_factory=list)
    forecast: str | None = None
    """The file that was written, if one was."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of_failure(cls, name: str, error: BaseException) -> "Report":
        if not isinstance(error, Exception):
            return cls(name, "failed", ["The run was interrupted."])
        cause = str(error) if isinstance(error, SsolError) else f"{type(error).__name__}: {error}"
        warnings = list(error.warnings) if isinstance(error, HeldError) else []
        return cls(name, "failed", [printable(cause)], warnings=warnings)

    def past_overall(self) -> dict[str, float]:
        cells = sum(forecast.scores["cells"] for forecast in self.past)
        if not cells:
            return {}
        totals = {key: sum(each.scores[key] * each.scores["cells"] for each in self.past) for key in _TITLES}
        return {key: total / cells for key, total in totals.items()} | {"cells": cells}

    def numbers(self) -> dict[str, Any]:
        scores = {name: {key: found[key] for key in (*_TITLES, "windows")} for name, found in self.scores.items()}
        return scores | {"past": self.past_overall(), "version": self.champion}

    def headline(self) -> str:
        serving = f"; version {self.champion} is champion" if self.champion else ""
        return f"{self.name}: {self.decision}{serving}."

    def __str__(self) -> str:
        lines = list(self.reasons)
        if past := self.past_overall():
            lines.append(
                f"Earlier forecasts, on {past['cells']:,.0f} values since: CRPS {past['crps']:.4f}, "
                f"and the 90% band covered {past['coverage']:.1%}."
            )
        if self.forecast:
            lines.append(f"Wrote {printable(self.forecast)}.")
        return "\n  ".join([self.headline(), *lines])

    def markdown(self) -> str:
        parts = [f"## {_as_text(self.headline())}", "\n".join(f"- {_as_text(reason)}" for reason in self.reasons)]
        if self.warnings:
            parts += ["### Warnings", "\n".join(f"- {_as_text(warning)}" for warning in self.warnings)]
        if self.scores:
            parts += ["### The contest", _table(["Model"], [([name], found) for name, found in self.scores.items()])]
        if self.past:
            rows = [([each.origin, str(each.version)], each.scores) for each in self.past]
            parts += ["### How past forecasts fared"]
            parts += [_table(["Issued after", "Version"], [(["All", ""], self.past_overall()), *rows])]
        if self.scores or self.past:
            parts.append("CRPS and MAE are in standard deviations of each channel.")
        return "\n\n".join(parts) + "\n"


def _as_text(text: str) -> str:
    """Names and paths in a sentence must not become markup or links."""
    return re.sub(r"[\\`*_\[\]<>|&~@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))


def _table(labels: Sequence[str], rows: Iterable[tuple[list[str], dict[str, float]]]) -> str:
    lines = [[*labels, *_TITLES.values()], ["---"] * len(labels) + ["---:"] * len(_TITLES)]
    for names, scores in rows:
        figures = f"{scores['crps']:.4f} {scores['mae']:.4f} {scores['coverage']:.1%} {scores['cells']:,.0f}"
        lines.append([*names, *figures.split()])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
