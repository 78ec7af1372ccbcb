"""What a trained model is made of, how it came to be, and its scores on held-out rows beside a plain baseline's."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from itertools import islice
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ssol.config import Settings
from ssol.errors import ModelError
from ssol.inference.cases import batch_size
from ssol.nets.layers import bridge
from ssol.nets.network import Network
from ssol.nets.windows import Windows, as_delivered
from ssol.panel.grid import DAY, Grid, wall_micros
from ssol.panel.items import Panel
from ssol.prepare.schema import Schema
from ssol.results.item_paths import ticks
from ssol.scoring import Scorer, fill_forward, naive_paths
from ssol.training.loop import Check
from ssol.training.rows import Examples, WindowSource
from ssol.training.trainer import SAMPLES, SCORED_WINDOWS, Trainer

_STAMPS = ("trained_until", "seen_until")
_COLUMNS = {"mae": "MAE", "rmse": "RMSE", "crps": "CRPS", "coverage": "90% band covers"}
_NAIVE_HISTORY = 3000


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
            shown = (name for name in _COLUMNS if name in scores)
            texts = [f"{scores[name]:.0%}" if name == "coverage" else f"{scores[name]:.3f}" for name in shown]
            cells = (f"{text:>{len(title) + 4}}" for text, title in zip(texts, _COLUMNS.values(), strict=False))
            lines.append(f"  {model.replace('_', ' '):<20}" + "".join(cells))
        return "\n".join(lines)


def periods(timestamps: pd.Index, grid: Grid) -> np.ndarray:
    """Where the period of each row begins, in the units of the grid's step, whichever of its days stamps it.

    A week's stamp does not tell.
    """
    step = grid.step
    if step.kind in ("row", "time"):
        return ticks(timestamps)
    return wall_micros(timestamps) // DAY * DAY if step.kind == "day" else grid.first_units(timestamps)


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
        stamps = ((name, getattr(self, name)) for name in _STAMPS)
        return asdict(self) | {name: at.isoformat() if isinstance(at, pd.Timestamp) else int(at) for name, at in stamps}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        kinds = {one.name: one.type for one in fields(cls)} | dict.fromkeys(_STAMPS, str | int)
        parsed: Any = {name: msgspec.convert(value, kinds[name]) for name, value in content.items()}
        return cls(**parsed | {name: pd.Timestamp(parsed[name]) for name in _STAMPS if isinstance(parsed[name], str)})


class Trained:
    def __init__(self, schema: Schema, network: Network, record: TrainingRecord) -> None:
        self.schema, self.network, self.record = schema, network, record

    @property
    def task(self) -> str:
        return self.schema.layout.task

    @property
    def horizon(self) -> int:
        return self.schema.layout.horizon

    @property
    def lookback(self) -> int:
        return self.schema.layout.lookback

    @property
    def cycles(self) -> tuple[int, ...]:
        return self.schema.layout.cycles

    @property
    def channels(self) -> list[str]:
        """The channels that results hold."""
        return list(self.schema.targets)

    @property
    def settings(self) -> Settings:
        return self.network.settings

    @property
    def held_out(self) -> HeldOut | None:
        return self.record.held_out

    def require_task(self, task: str) -> None:
        if self.task != task:
            raise ModelError(f"This model was trained to {self.task}, not to {task}; fit one with --task {task}.")


def naive_period(schema: Schema) -> int:
    return min(schema.layout.cycles, default=1)


def held_out_scores(trainer: Trainer, schema: Schema) -> HeldOut | None:
    """Each half of the windows is calibrated on the other, since on its own cells any band would cover 90%."""
    network, count = trainer.network, len(trainer.validation.spread_starts(trainer.held_out_windows))
    calibrated = network.widening.clone()
    crossed = [trainer.widening_from(half) for half in (slice(count // 2, None), slice(max(1, count // 2)))]
    count = min(count, SCORED_WINDOWS)
    try:
        return score_windows(network, trainer.validation, schema, count, crossed)
    finally:
        network.widening.copy_(calibrated)


def score_windows(
    network: Network, source: WindowSource, schema: Schema, count: int, widenings: list[Tensor] | None = None
) -> HeldOut | None:
    """`widenings` are the calibrations of the two halves. None if no window has a cell to score."""
    ours, baseline = Scorer(), Scorer()
    generator, rng = torch.Generator().manual_seed(0), np.random.default_rng(0)
    waiting = zip(source.spread_starts(count), source.spread(count, 1), strict=True)
    size = batch_size(network, SAMPLES, schema.layout.lookback)
    for half, windows in enumerate((count // 2, None)):
        if widenings is not None:
            network.widening.copy_(widenings[half])
        some = islice(waiting, windows)
        while batch := list(islice(some, size)):
            together = Windows.joined([one.windows for _, one in batch])
            noise = torch.cat([network.noise(1, SAMPLES, generator) for _ in batch])
            drawn = as_delivered(network.sample(together, [noise], SAMPLES), together)
            plain = np.stack([_baseline_paths(source, int(start), one, schema, rng) for start, one in batch])
            true = torch.cat([one.truth for _, one in batch])
            # A count on the band's edge must have the very digits of its draws.
            rounded = as_delivered(true[:, None], together)[:, 0]
            truth = torch.where(rounded.isclose(true, atol=1e-5), rounded, true).mT.cpu().numpy()
            truth = np.where(np.isnan(plain[:, 0]), np.nan, truth)[..., schema.drawn]
            ours.update(drawn.mT.cpu().numpy()[..., schema.drawn], truth)
            baseline.update(plain[..., schema.drawn], truth)
    if "mae" not in ours.scores():
        return None
    if schema.layout.horizon:
        name, plain_scores = "seasonal_naive" if naive_period(schema) > 1 else "naive", baseline.scores()
    else:
        name, plain_scores = "linear_interpolation", {key: baseline.scores()[key] for key in ("mae", "rmse", "crps")}
    return HeldOut(ours.windows, {"ssol": ours.scores(), name: plain_scores})


def _baseline_paths(source: WindowSource, start: int, example: Examples, schema: Schema, rng: Any) -> np.ndarray:
    if not schema.layout.horizon:
        return _straight_lines(example)
    rows, origin = source.rows, start + schema.layout.lookback
    recent = slice(max(0, origin - _NAIVE_HISTORY - schema.layout.horizon), origin)
    history = rows.values[:, recent][:, rows.item[recent] == rows.item[start]].T.cpu().numpy()
    history = history[np.argmax(~np.isnan(history).all(1)) :]
    period = naive_period(schema)
    return naive_paths(fill_forward(history, period), schema.layout.horizon, period, SAMPLES, rng)


def _straight_lines(examples: Examples) -> np.ndarray:
    windows, outside = examples.windows, examples.windows.outside
    if outside is not None and windows.shift is not None:  # Those values come without the structure's effect.
        outside = outside.clone()
        outside[..., ::2] += windows.shift[..., [0, -1]]
    return bridge(windows.values, outside).line.transpose(1, 2).cpu().numpy()
