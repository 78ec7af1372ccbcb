"""One variant of `scored`, trained with each seed and scored on the same windows, from the same noise."""

from pipeline.cost import Meter
from pipeline.flow import training_stage
from pipeline.parts import Parts
from pipeline.protocol import origins_of_test, scored, standardised_forecasts, summary, window_facts
from pipeline.publishing import publish
from pipeline.results import Result, load_trained
from pipeline.stage import budgeted, model_folder, param, run_stage
from pipeline.stages.train import fit_run, forecasting
from ssol.nets.network import Sampler


def _score(parts: Parts, variant: str, seed: int, work: Result) -> None:
    sampling = param("scoring")
    model, trained = load_trained(model_folder(parts.name, f"ablations/{variant}/seed{seed}"), work)
    origins = origins_of_test(parts, model.horizon, budgeted("windows.compared"))
    networks = {variant: "operator"} | ({"no-composition": "denoiser"} if variant == "complete" else {})
    for name, network in networks.items():
        with Meter().running() as meter:
            scorer = scored(parts, standardised_forecasts(parts, model, origins, **sampling, sampler=Sampler(network)))
        facts = {"study": "ablations", "variant": name, **window_facts(parts, model.horizon, origins)}
        content = {**facts, "samples": sampling["samples"], **trained, **summary(scorer)}
        content["losses"] = [check for check in trained["losses"] if check["loop"] in ("denoiser", network)]
        publish(
            parts, f"ablations/{variant}/{name}-seed{seed}", content, meter.reading("scoring", model.network.device)
        )


def ablation(data: str, variant: str) -> None:
    parts, run = Parts.load(data), f"ablations/{variant}"
    options = forecasting(data, "scored", param("ablation.horizon"), "ablation", param(f"ablation.variants.{variant}"))
    with training_stage(data, run, "scored", "ablations") as checkpoints:
        for seed in param("ablation.seeds"):
            work = fit_run(data, f"{run}/seed{seed}", checkpoints / str(seed), seed=seed, **options)
            _score(parts, variant, seed, work)


if __name__ == "__main__":
    run_stage(ablation)
