"""Training ssol for a stage. A run's folder gets `model/`."""

import csv
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.cost import Meter
from pipeline.flow import run_flow, training_stage
from pipeline.parts import Parts
from pipeline.results import Result, record_of
from pipeline.stage import budgeted, device_name, model_folder, overlaid, param, run_stage, sha256_of
from ssol.config import RECIPES, check_choice, preset
from ssol.files import write_json
from ssol.model.fitting import Fitting
from ssol.model.model import WEIGHTS

TASK_NAMES = {"denoiser": "stage 1: denoiser", "operator": "stage 2: operator"}
TABLE_5 = Path("metrics/published/settings.csv")
_PUBLISHED_RATE = 1e-3


def fit_run(data: str, run: str, checkpoints: Path, **options: Any) -> Result:
    """Train and save a model, and say what that took."""
    parts, folder, meter = Parts.load(data, through="validation"), model_folder(data, run), Meter()
    resumed, held = any(checkpoints.glob("*/*.safetensors")), parts.ends[1] - parts.ends[0]
    with meter.running():
        fitting = Fitting(
            parts.panel, validation=held, bounds=None, device=device_name(), checkpoints=checkpoints, **options
        )

    def take(step: str) -> None:
        with meter.running():
            fitting.run(step)

    run_flow(f"{data} {run}", {TASK_NAMES.get(step, step): partial(take, step) for step in fitting.steps})
    folder.mkdir(parents=True, exist_ok=True)
    fitting.model.save(folder / "model")
    facts = {"effort": options["effort"], "resumed": resumed, "weights_sha256": sha256_of(folder / "model" / WEIGHTS)}
    return meter.reading("training", fitting.model.network.device) | facts


def as_published(data: str, window: int, epochs: int) -> dict[str, Any]:
    """Table 5's settings, where it has the data set, and `epochs` for each of the two stages."""
    with TABLE_5.open(encoding="utf-8", newline="") as file:
        row = next((row for row in csv.DictReader(file) if row["data"] == data), None)
    block = {"basis": row["basis"], **{name: int(row[name]) for name in ("layers", "wavelet_level")}} if row else {}
    batch_size = int(row["batch_size"]) if row else preset("paper").denoiser.batch_size
    parts = Parts.load(data, through="train")
    steps = epochs * math.ceil((parts.ends[0] - window + 1) / batch_size)
    loop = {"steps": steps, "batch_size": batch_size, "learning_rate": _PUBLISHED_RATE}
    return {"batch_rows": batch_size * len(parts.panel.channels), "denoiser": loop | block, "operator": loop}


def forecasting(data: str, recipe: str, horizon: int, study: str, change: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a forecasting fit, at the budget of a study."""
    check_choice("recipe", recipe, RECIPES)
    budget, lookback = budgeted(study), param("lookback")
    settings: dict[str, Any] = {"refit": False} if recipe == "default" else {}  # The protocol keeps its split.
    if recipe != "default" and "epochs" in budget:
        settings = as_published(data, lookback + horizon, budget["epochs"])
    settings = overlaid(overlaid(settings, param(f"recipes.{recipe}")), change)
    return {
        "recipe": recipe,
        "horizon": horizon,
        "lookback": lookback,
        "settings": settings,
        "effort": budget["effort"],
    }


def train_forecaster(data: str, recipe: str, horizon: int, run: str) -> Result:
    options = forecasting(data, recipe, horizon, "forecast", {})
    with training_stage(data, run, recipe) as checkpoints:
        return fit_run(data, run, checkpoints, seed=param("seed"), **options)


def train(data: str, recipe: str, horizon: str) -> None:
    run = f"{recipe}-{horizon}"
    write_json(record_of(model_folder(data, run)), train_forecaster(data, recipe, int(horizon), run))


if __name__ == "__main__":
    run_stage(train)
