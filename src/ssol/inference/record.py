"""How a model came to be: what it saw, how training went, and how it did on held-out rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import torch

from ssol.panel.grid import DAY, Grid, wall_micros
from ssol.panel.items import Panel
from ssol.results.batches import ticks
from ssol.training.loop import Check

_STAMPS = ("trained_until", "seen_until")
_COLUMNS = {"mae": "MAE", "rmse": "RMSE", "crps": "CRPS", "coverage": "90% band covers"}


@dataclass(frozen=True)
class HeldOut:
    """Scores of ssol and of a baseline on the same cells, in standard deviations of each channel."""

    windows: int
    models: dict[str, dict[str, float]]

    def __str__(self) -> str:
        lines = [
            f"On {self.windows} held-out windows (errors in standard deviations of each channel):",
            " " * 22 + "".join(f"{title:>{len(title) + 4}}" for title in _COLUMNS.values()),
        ]
        for model, scores in self.models.items():
            texts = [
                f"{scores[name]:.0%}" if name == "coverage" else f"{scores[name]:.3f}"
                for name in _COLUMNS
                if name in scores
            ]
            cells = (f"{text:>{len(title) + 4}}" for text, title in zip(texts, _COLUMNS.values(), strict=False))
            lines.append(f"  {model.replace('_', ' '):<20}" + "".join(cells))
        return "\n".join(lines)


def _stamp_to_json(stamp: Any) -> str | int:
    return stamp.isoformat() if isinstance(stamp, pd.Timestamp) else int(stamp)


def _stamp_from_json(content: str | int) -> pd.Timestamp | int:
    return pd.Timestamp(content) if isinstance(content, str) else content


def periods(timestamps: pd.Index, grid: Grid) -> np.ndarray:
    """Where the period of each row begins, in the units of the grid's step, whichever of its days stamps it.

    A quarter or a year that is stamped late in a month ends with that month. A week's stamp does not tell.
    """
    step = grid.step
    if step.kind in ("row", "time"):
        return ticks(timestamps)
    wall = wall_micros(timestamps)
    if step.kind == "day":
        return wall // DAY * DAY
    return grid.units(wall) - (step.kind == "month") * (step.size - 1) * np.asarray(timestamps.day > 15)


def comes_after(timestamps: pd.Index, grid: Grid, last: pd.Timestamp | int, its_grid: Grid) -> np.ndarray:
    """Which rows begin after the end of the row `last`, of a table that may stamp its rows on other days."""
    if {grid.step.kind, its_grid.step.kind}.isdisjoint(("row", "time")):
        return periods(timestamps, grid) >= periods(pd.DatetimeIndex([last]), its_grid) + grid.step.size
    if isinstance(last, pd.Timestamp) and (last.tz is None) != (timestamps.tz is None):
        timestamps, last = timestamps.tz_localize(None), last.tz_localize(None)
    return np.asarray(timestamps > last)


@dataclass
class TrainingRecord:
    seed: int
    device: str
    trained_until: pd.Timestamp | int
    """The last time that gradients saw; a row number where there are no times."""
    seen_until: pd.Timestamp | int
    """The last time that early stopping and calibration saw."""
    steps: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[Check]] = field(default_factory=dict)
    held_out: HeldOut | None = None

    @classmethod
    def of(cls, panel: Panel, ends: list[int], seed: int, device: torch.device, earlier: Self | None = None) -> Self:
        """A warm start has also seen what the `earlier` model saw, which may be later than this table's end."""
        trained_until = max(item.timestamps[end - 1] for item, end in zip(panel.items, ends, strict=True))
        stamps = {"trained_until": trained_until, "seen_until": max(item.timestamps[-1] for item in panel.items)}
        for name in _STAMPS if earlier else ():
            if not comes_after(pd.Index([stamps[name]]), panel.grid, getattr(earlier, name), panel.grid)[0]:
                stamps[name] = getattr(earlier, name)
        return cls(seed, device.type, **stamps)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {name: _stamp_to_json(getattr(self, name)) for name in _STAMPS}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        kinds = {one.name: one.type for one in fields(cls)} | dict.fromkeys(_STAMPS, str | int)
        parsed: Any = {name: msgspec.convert(value, kinds[name]) for name, value in content.items()}
        return cls(**parsed | {name: _stamp_from_json(parsed[name]) for name in _STAMPS})
