"""The stages that train ssol. Each leaves `model/` and `work.json`, the record of what that took, in a folder."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.cost import Meter
from pipeline.flow import run_flow, training_stage
from pipeline.parts import Parts
from pipeline.stage import budgeted, model_folder, param, run_stage, sha256_of
from ssol.config import RECIPES, check_choice, preset
from ssol.files import write_json
from ssol.model.fitting import Fitting
from ssol.model.storage import WEIGHTS
from ssol.training.steps import STEPS

TASK_NAMES = {"denoiser": "stage 1: denoiser", "operator": "stage 2: operator"}
_KEEP_THE_SPLIT = {"refit": False}


def _fit(
    parts: Parts, run: str, steps: Sequence[str], checkpoints: Path, earlier: Path | None = None, **options: Any
) -> None:
    """`earlier` holds the steps that this fit shares with others."""
    folder, meter, work = model_folder(parts.name, run), Meter(), []
    if earlier is not None:
        checkpoints = checkpoints / sha256_of(earlier / "model" / WEIGHTS)[:16]
        work = json.loads((earlier / "work.json").read_text(encoding="utf-8"))
    resumed = any(checkpoints.rglob("*.npz"))
    with meter.running():
        held = parts.ends[1] - parts.ends[0]
        fitting = Fitting(
            parts.panel, validation=held, bounds=None, device=param("device"), checkpoints=checkpoints, **options
        )
        if earlier is not None:
            fitting.adopt(earlier / "model")

    def take(step: str) -> None:
        with meter.running():
            fitting.run(step)

    steps = [step for step in steps if step != "conditioner" or fitting.model.settings.conditioned]
    run_flow(f"{parts.name} {run}", {TASK_NAMES.get(step, step): partial(take, step) for step in steps})
    folder.mkdir(parents=True, exist_ok=True)
    fitting.model.save(folder / "model")
    reading = meter.reading("training", fitting.model.network.device)
    write_json(folder / "work.json", [*work, reading | {"effort": options.get("effort", 1), "resumed": resumed}])


def _recipe(parts: Parts, recipe: str, horizon: int, study: str, change: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a forecasting fit. `change` is to the denoiser's settings."""
    check_choice("recipe", recipe, RECIPES)
    shape = {"recipe": recipe, "horizon": horizon, "lookback": param("lookback")}
    if recipe == "default":
        settings = param("default") | _KEEP_THE_SPLIT
        settings["denoiser"] = {**settings["denoiser"], **change}
        return {**shape, "settings": settings, "effort": budgeted(f"effort.{study}")}
    block = param(f"datasets.{parts.name}.paper")
    batch_size, steps = block.pop("batch_size", preset("paper").denoiser.batch_size), budgeted(f"paper_steps.{study}")
    if steps == "epochs":
        windows = parts.ends[0] - shape["lookback"] - horizon + 1
        steps = param("paper.epochs") * math.ceil(windows / batch_size)
    loop = {"steps": steps, "batch_size": batch_size, "learning_rate": param("paper.learning_rate")}
    return {**shape, "settings": {"denoiser": {**loop, **block, **change}, "operator": loop}}


def forecast(data: str, recipe: str, horizon: str, prefix: str = "") -> None:
    parts, run = Parts.load(data, through="validation"), f"{prefix}{recipe}-{horizon}"
    options = _recipe(parts, recipe, int(horizon), "forecast", {})
    with training_stage(data, run) as checkpoints:
        _fit(parts, run, STEPS, checkpoints, seed=param("seed"), **options)


def imputation(data: str) -> None:
    parts = Parts.load(data, through="validation")
    options = {"lookback": param("imputation.window"), "settings": param("imputation.settings"), "seed": param("seed")}
    with training_stage(data, "imputation") as checkpoints:
        _fit(parts, "imputation", STEPS, checkpoints, task="impute", effort=budgeted("effort.imputation"), **options)


def conditioners(data: str) -> None:
    """What the ablation's variants have in common, for each seed."""
    parts, run = Parts.load(data, through="validation"), "ablation-conditioners"
    options = {
        "horizon": param("ablation.horizon"),
        "lookback": param("lookback"),
        "settings": {section: param(f"default.{section}") for section in ("prior", "location", "spread")}
        | _KEEP_THE_SPLIT,
        "effort": budgeted("effort.ablation"),
    }
    with training_stage(data, run) as checkpoints:
        for seed in param(f"ablation.seeds.{data}"):
            _fit(parts, f"{run}/seed{seed}", ["conditioner"], checkpoints / str(seed), seed=seed, **options)


def variant(data: str, recipe: str, name: str) -> None:
    """Both stages for each seed, and no calibration, which would hide the differences between variants."""
    parts, run = Parts.load(data, through="validation"), f"ablation-{recipe}/{name}"
    options = _recipe(parts, recipe, param("ablation.horizon"), "ablation", param(f"ablation.variants.{name}"))
    with training_stage(data, run) as checkpoints:
        for seed in param(f"ablation.seeds.{data}"):
            shared = model_folder(data, f"ablation-conditioners/seed{seed}") if recipe == "default" else None
            stages = ["denoiser", "operator"]
            _fit(parts, f"{run}/seed{seed}", stages, checkpoints / str(seed), shared, seed=seed, **options)


if __name__ == "__main__":
    run_stage(forecast, imputation, conditioners, variant)
