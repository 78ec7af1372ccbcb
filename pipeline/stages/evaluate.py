"""Scoring a forecasting model on the test part."""

from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pipeline.cost import Meter
from pipeline.parts import Parts
from pipeline.protocol import origins_of_test, scored, standardised_forecasts, summary, window_facts
from pipeline.publishing import publish
from pipeline.results import HEADLINE, Result, load_trained, plain
from pipeline.stage import budgeted, model_folder, param, run_stage
from ssol.files import write_json
from ssol.model.model import Model
from ssol.scoring import band_quantiles, sorted_last

_EXAMPLE_CHANNELS = 3


def example(parts: Parts, model: Model, samples: int, seed: int) -> list[dict[str, Any]]:
    """A few channels of the window in the middle of the test part, which is not chosen for its looks."""
    origins = origins_of_test(parts, model.horizon)
    origin = origins[len(origins) // 2]
    paths = next(standardised_forecasts(parts, model, np.array([origin]), samples, seed)).paths[0]
    bands = band_quantiles(sorted_last(paths, 0), (0.05, 0.5, 0.95))
    truth = parts.standardised(parts.item.values[origin - model.lookback : origin + model.horizon])
    chosen = np.unique(np.linspace(0, truth.shape[1] - 1, _EXAMPLE_CHANNELS).round().astype(int))
    return [{"channel": model.channels[n], **plain({"truth": truth[:, n], "bands": bands[:, n].T}, 3)} for n in chosen]


def score_run(data: str, run: str, work: Result | None = None) -> dict[str, float]:
    parts, sampling = Parts.load(data), param("scoring")
    model, trained = load_trained(model_folder(data, run), work)
    origins = origins_of_test(parts, model.horizon, budgeted("windows.headline"))
    compared = origins_of_test(parts, model.horizon, budgeted("windows.compared"))
    with Meter().running() as meter:
        batches = standardised_forecasts(parts, model, origins, **sampling)
        scorer = scored(parts, tqdm(batches, "Scoring", unit=" batches", disable=None, leave=False))
    same = np.array_equal(origins, compared)
    beside_others = scorer if same else scored(parts, standardised_forecasts(parts, model, compared, **sampling))
    content = {
        "study": "forecasting",
        "variant": "complete",
        **window_facts(parts, model.horizon, origins),
        "samples": sampling["samples"],
        **trained,
        **summary(scorer),
        "cases": [
            {"case": "compared", **window_facts(parts, model.horizon, compared), "scores": beside_others.scores()}
        ],
        "example": example(parts, model, **sampling),
    }
    publish(parts, run, content, meter.reading("scoring", model.network.device))
    return scorer.scores()


def evaluate(data: str, recipe: str, horizon: str) -> None:
    scores, path = score_run(data, f"{recipe}-{horizon}"), Path("metrics", param("budget"), f"{data}-{recipe}.json")
    path.parent.mkdir(exist_ok=True)
    write_json(path, {name: round(scores[name], 4) for name in HEADLINE})


if __name__ == "__main__":
    run_stage(evaluate)
