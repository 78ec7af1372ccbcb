"""Scoring an ablation's variants, before calibration, on the same windows and from the same noise."""

from pipeline.cost import Meter
from pipeline.parts import Parts
from pipeline.protocol import origins_of_test, scored, standardised_forecasts, summary, window_facts
from pipeline.publishing import publish
from pipeline.results import load_trained
from pipeline.stage import budgeted, model_folder, param, run_stage
from ssol.nets.network import Sampler


def ablations(data: str, recipe: str) -> None:
    parts, sampling = Parts.load(data), param("scoring")
    # By the variant's name: whose weights it takes, and which of their networks makes the one call.
    variants = {name: (name, "operator") for name in param("ablation.variants")}
    variants["no-composition"] = ("complete", "denoiser")
    for name, (weights, network) in variants.items():
        for folder in sorted(model_folder(data, f"ablation-{recipe}/{weights}").glob("seed*")):
            model, trained = load_trained(folder)
            if network == "denoiser":
                trained["losses"] = [check for check in trained["losses"] if check["loop"] != "operator"]
            origins = origins_of_test(parts, model.horizon, budgeted("windows.compared"))
            with Meter().running() as meter:
                sampler = Sampler(network, calibrated=False)
                scorer = scored(parts, standardised_forecasts(parts, model, origins, **sampling, sampler=sampler))
            facts = {"study": "ablations", "variant": name, **window_facts(parts, model.horizon, origins)}
            content = {**facts, "samples": sampling["samples"], **trained, **summary(scorer)}
            run = f"ablation-{recipe}/{name}-{folder.name}"
            publish(parts, run, content, meter.reading("scoring", model.network.device))


if __name__ == "__main__":
    run_stage(ablations)
