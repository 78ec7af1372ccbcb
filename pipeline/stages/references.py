"""The paper's Tables 3b and 8, with our compact versions of D3U and NsDiff."""

from functools import partial

import torch

from pipeline.cost import Meter
from pipeline.flow import run_flow, training_stage
from pipeline.parts import Parts
from pipeline.protocol import PlainWindows, origins_of_test, scored, summary, window_facts
from pipeline.publishing import publish
from pipeline.references import comparison
from pipeline.references.multistep import CALLS
from pipeline.results import losses
from pipeline.stage import budgeted, device_name, param, run_stage
from ssol.devices import choose_device
from ssol.training.loop import Run, derive_seed


def accuracy(data: str, name: str, horizon: str) -> None:
    """With its own sampler, and in one call after the library's stage 2."""
    parts, device, steps, seed = Parts.load(data), choose_device(device_name()), int(horizon), param("seed")
    windows, effort = PlainWindows(parts, param("lookback"), steps, device), budgeted("reference")
    model, meters = comparison.build(name, windows.layout, seed).to(device), (Meter(), Meter())
    with training_stage(data, f"{name}-{steps}", name) as checkpoints:
        key = derive_seed(parts.sha256, parts.ends, windows.layout, effort, seed, device.type)
        run = Run(seed, checkpoints / f"{key:x}")
        resumed = any(checkpoints.glob(f"{key:x}/*.safetensors"))

        @meters[0].running()
        def as_published() -> None:
            model.fit(windows.training, windows.validation, run, effort)

        @meters[1].running()
        def one_call() -> None:
            model.fit_one_call(windows.training, run, effort)

        run_flow(f"{data} {name}-{steps}", {"stage 1: denoiser": as_published, "stage 2: operator": one_call})
    origins, samples = origins_of_test(parts, steps, budgeted("windows.compared")), param("scoring.samples")
    for calls, variant, stages in ((CALLS, "multi-step", meters[:1]), (1, "one-call", meters)):
        generator = torch.Generator().manual_seed(param("scoring.seed"))
        draw = partial(model.sample, samples=samples, generator=generator, in_one_call=calls == 1)
        with Meter().running() as meter:
            scorer = scored(parts, windows.drawn(origins, draw))
        facts = {
            "effort": effort,
            "resumed": resumed,
            "settings": {"lookback": windows.layout.lookback, "calls": calls},
        }
        content = {
            "study": "references",
            "recipe": f"compact-{name}",
            "variant": variant,
            **window_facts(parts, steps, origins),
            "samples": samples,
            "seed": seed,
            **summary(scorer),
            "work": [stage.reading("training", device) | facts for stage in stages],
            "losses": [check for check in losses(run.curves) if calls == 1 or check["loop"] != "operator"],
        }
        publish(parts, f"{name}-{steps}/{variant}", content, meter.reading("scoring", device))


def runtime(data: str) -> None:
    """Time and memory, which depend on the window's shape and not on what was learned."""
    parts, device, samples = Parts.load(data), choose_device(device_name()), param("scoring.samples")
    for horizon in param("references.timed_horizons"):
        windows = PlainWindows(parts, param("lookback"), horizon, device)
        for name in ("ssol", *param("references.models")):
            with Meter().running() as meter:
                figures = comparison.runtime(name, windows.training, samples)
            recipe = "default" if name == "ssol" else f"compact-{name}"
            facts = {"study": "runtime", "recipe": recipe, "variant": "untrained", "horizon": horizon}
            content = {**facts, "windows": 1, "stride": 1, "samples": samples, "scores": figures}
            publish(parts, f"runtime/{name}-{horizon}", content, meter.reading("timing", device))


if __name__ == "__main__":
    run_stage(accuracy, runtime)
