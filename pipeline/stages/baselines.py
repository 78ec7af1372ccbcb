"""Seasonal naive and DLinear, under the same scorer and on the windows that all comparisons share."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from pipeline.cost import Meter
from pipeline.parts import Parts
from pipeline.protocol import PlainWindows, origins_of_test, scored, summary, window_facts
from pipeline.publishing import publish
from pipeline.references.dlinear import LOOP, DLinear
from pipeline.results import losses
from pipeline.stage import budgeted, device_name, param, run_stage
from ssol.devices import choose_device
from ssol.inference.cases import Batch
from ssol.scoring import naive_paths
from ssol.training.loop import Run


def baselines(data: str, horizon: str) -> None:
    parts, device, steps, lookback = Parts.load(data), choose_device(device_name()), int(horizon), param("lookback")
    windows, samples, seed = PlainWindows(parts, lookback, steps, device), param("scoring.samples"), param("seed")
    origins = origins_of_test(parts, steps, budgeted("windows.compared"))

    def score(name: str, batches: Iterable[Batch], **more: Any) -> None:
        with Meter().running() as meter:
            scorer = scored(parts, batches)
        facts = {"study": "forecasting", "recipe": "baseline", "variant": name, **window_facts(parts, steps, origins)}
        content = {**facts, "samples": samples, **summary(scorer), **more}
        publish(parts, f"baselines-{steps}/{name}", content, meter.reading("scoring", device))

    period, rng = min(parts.panel.grid.calendar_cycles(), default=1), np.random.default_rng(param("scoring.seed"))
    naive = (windows.batch(row, naive_paths(windows.filled[:row], steps, period, samples, rng)) for row in origins)
    score("seasonal-naive", naive)

    model, run, effort = DLinear(windows.layout, seed).to(device), Run(seed), budgeted("baseline")
    with Meter().running() as meter:
        model.fit(windows.training, windows.validation, run, effort)
    work = meter.reading("training", device) | {"effort": effort, "settings": {"lookback": lookback, **asdict(LOOP)}}
    generator = torch.Generator(device).manual_seed(param("scoring.seed"))
    drawn = windows.drawn(origins, lambda one: model.sample(one, samples, generator))
    score("dlinear", drawn, seed=seed, work=[work], losses=losses(run.curves))


if __name__ == "__main__":
    run_stage(baselines)
