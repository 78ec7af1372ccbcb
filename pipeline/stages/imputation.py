"""The paper's Table 7: separate windows of the test part, scaled to the whole file's range, scored on hidden cells."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pipeline.cost import Meter
from pipeline.fills import isolated_fills
from pipeline.flow import training_stage
from pipeline.parts import Parts
from pipeline.publishing import publish
from pipeline.results import load_trained, plain
from pipeline.scorer import ProtocolScorer
from pipeline.stage import budgeted, model_folder, param, run_stage
from pipeline.stages.train import fit_run
from ssol.errors import DataError
from ssol.model.model import Model
from ssol.nets.layers import bridge
from ssol.scoring import band_quantiles, sorted_last
from ssol.training.loop import derive_seed
from ssol.training.rows import markov_mask

_EXAMPLE_CHANNELS = 7


def min_max(parts: Parts) -> Callable[[np.ndarray], np.ndarray]:
    low, high = np.nanmin(parts.item.values, 0), np.nanmax(parts.item.values, 0)
    return lambda values: ((values - low) / np.where(high > low, high - low, 1)).astype(np.float32)


def straight_lines(parts: Parts, seen: np.ndarray) -> np.ndarray:
    """Linear interpolation within windows [window, time, channel]. A wholly hidden channel gets its training mean."""
    mean, deviation = parts.moments
    lines = bridge(torch.from_numpy(parts.standardised(seen)).transpose(1, 2)).line.transpose(1, 2)
    return lines.numpy() * deviation + mean


def score_mask(
    parts: Parts, model: Model, starts: np.ndarray, ratio: float, run: float, samples: int, seed: int
) -> dict[str, Any]:
    values = parts.item.values[starts[:, None] + np.arange(model.lookback)]
    generator = torch.Generator().manual_seed(derive_seed(seed, "mask", ratio, run))
    hidden = markov_mask((len(starts), values.shape[2], model.lookback), ratio, run, generator).transpose(1, 2).numpy()
    ours, lines, scaled, middle = ProtocolScorer(), ProtocolScorer(), min_max(parts), len(np.unique(starts)) // 2
    for rows, paths, truth in isolated_fills(model.schema, model.network, parts.item, starts, hidden, samples, seed):
        if 0 <= (place := middle - ours.windows) < len(rows):
            bands = band_quantiles(sorted_last(scaled(paths[place]), 0), (0.05, 0.5, 0.95))
        ours.update(scaled(paths), scaled(truth))
    filled = scaled(straight_lines(parts, np.where(hidden, np.nan, values)))
    lines.update(filled[:, None], scaled(np.where(hidden, values, np.nan)))
    scores = ours.scores() | {f"linear_{name}": lines.scores()[name] for name in ("mse", "mae")}
    truth, shown = scaled(values[middle]), hidden[middle]
    example = [
        {"channel": name, "truth": truth[:, n], "hidden": np.flatnonzero(shown[:, n]), "bands": bands[shown[:, n], n].T}
        for n, name in enumerate(model.channels[:_EXAMPLE_CHANNELS])
    ]
    mask = {"case": f"hide {100 * ratio:g} in runs of {run:g}", "ratio": ratio, "run": run, "hidden": hidden.mean()}
    return {**mask, "scores": scores, "example": plain(example, 3)}


def imputation(data: str) -> None:
    parts, sampling, window = Parts.load(data), param("scoring"), param("imputation.window")
    starts = np.arange(parts.ends[1], parts.ends[2] - window + 1, window)
    if not len(starts):
        raise DataError(f"The test part of {data} is shorter than a window of {window}; move its `ends`.")
    options = {"lookback": window, "settings": param("imputation.settings"), "effort": budgeted("imputation")}
    with training_stage(data, "imputation", "imputer") as checkpoints:
        work = fit_run(data, "imputation", checkpoints, task="impute", seed=param("seed"), **options)
    model, trained = load_trained(model_folder(data, "imputation"), work)
    draws = math.ceil(param("imputation.least_fills") / len(starts))
    with Meter().running() as meter:
        every = np.tile(starts, draws)
        cases = [score_mask(parts, model, every, **mask, **sampling) for mask in param("imputation.masks")]
    content = {
        "study": "imputation",
        "variant": "complete",
        "windows": len(starts),
        "mask_draws": draws,
        "stride": model.lookback,
        "samples": sampling["samples"],
        # The mean over the masks. Each one's own scores are in `cases`.
        "scores": {name: np.mean([c["scores"][name] for c in cases]) for name in ("mse", "mae", "crps", "coverage")},
        **trained,
        "cases": cases,
    }
    publish(parts, "imputation", content, meter.reading("scoring", model.network.device))


if __name__ == "__main__":
    run_stage(imputation)
