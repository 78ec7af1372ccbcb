"""The check that ends every fit: error and coverage on held-out rows, beside a plain baseline's."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ssol.inference.cases import batch_size
from ssol.inference.record import HeldOut
from ssol.nets.gaps import bridge
from ssol.nets.network import Network
from ssol.nets.windows import Windows
from ssol.prepare.schema import Schema
from ssol.scoring.baselines import fill_forward, naive_paths
from ssol.scoring.scorer import Scorer
from ssol.training.calibration import SAMPLES
from ssol.training.rows import Examples, WindowSource
from ssol.training.trainer import SCORED_WINDOWS, Trainer

_NAIVE_HISTORY = 3000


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
    waiting, size = (
        zip(source.spread_starts(count), source.spread(count, 1), strict=True),
        batch_size(network, SAMPLES, schema.layout.lookback),
    )
    for half, windows in enumerate((count // 2, None)):
        if widenings is not None:
            network.widening.copy_(widenings[half])
        some = islice(waiting, windows)
        while batch := list(islice(some, size)):
            together, noise = (
                Windows.joined([one.windows for _, one in batch]),
                [network.noise(1, SAMPLES, generator) for _ in batch],
            )
            drawn = network.sample(together, [torch.cat(noise)], SAMPLES).clamp(
                together.floor[:, None], together.ceiling[:, None]
            )
            plain = np.stack(
                [
                    _naive(source, int(start), schema, rng) if schema.layout.horizon else _straight_lines(one)
                    for start, one in batch
                ]
            )
            truth = torch.cat([one.truth for _, one in batch]).mT.cpu().numpy()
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


def _naive(source: WindowSource, start: int, schema: Schema, rng: np.random.Generator) -> np.ndarray:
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
