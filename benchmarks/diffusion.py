"""Pretrain the paper's diffusion on simulated series, and score it beside the shipped linear operator.

Both draw from the same quantiles, at effort 0, on the suites' tasks whose horizon it can draw. The windows are earlier
than those that the suites score. It is to ship if it gains 1%.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from ruamel.yaml import YAML
from torch import Tensor

import ssol
from benchmarks.suite.__main__ import SUITES
from benchmarks.suite.entrants import panel_of
from benchmarks.suite.planning import FIGURES, figures_of
from benchmarks.suite.running import exam_of, load_tasks, with_data
from benchmarks.suite.windows import Exam, Series, known_alone
from pipeline.cost import hardware
from pipeline.pretraining.diffusion import ROWS, Budget, context_of, pretrain_diffusion
from ssol.diffusion import mirrored, one_call
from ssol.files import write_json
from ssol.methods.forecaster.correlations import DOUBTS, RESPONSES
from ssol.methods.forecaster.prior import Prior, load_prior
from ssol.methods.forecaster.schema import PriorLayout
from ssol.nets.block import FrequencyAwareBlock
from ssol.nets.windows import Conditioning
from ssol.training.loop import Run

METRICS = Path("metrics/diffusion.json")
_MOST_ITEMS, _WINDOWS, _FORECASTS = 200, 12, 400


def earlier(exam: Exam) -> tuple[Exam, list[np.ndarray]]:
    """Windows within the history of the first scored one, and their truths."""
    first, horizon = exam.windows[0], exam.horizon
    rows = int(np.median([len(one.targets) for one in first]))
    count = max(1, min(_WINDOWS, _FORECASTS // (len(first) * len(exam.targets)), rows // (4 * horizon)))
    usable = [known_alone(one) for one in first if (~np.isnan(one.targets[: -count * horizon])).sum(0).min() >= 8]
    usable, backs = usable[:: -(-len(usable) // _MOST_ITEMS)], range(count * horizon, 0, -horizon)

    def cut(one: Series, back: int) -> Series:
        known = {name: column[:-back] for name, column in one.known.items()}
        return one._replace(stamps=one.stamps[:-back], targets=one.targets[:-back], known=known)

    truths = [np.stack([one.targets[-back:][:horizon] for one in usable]) for back in backs]
    return exam._replace(windows=[[cut(one, back) for one in usable] for back in backs]), truths


def compared(operator: FrequencyAwareBlock, exam: Exam, truths: list[np.ndarray]) -> dict[str, float]:
    """The diffusion's CRPS over the linear operator's. Both start from the same noise."""
    panels = [panel_of(window, exam) for window in exam.windows]
    model, summaries = ssol.fit(panels[0], exam.horizon, effort=0, quiet=True), []
    network = cast(Any, model.network)
    network.noise_rows = DOUBTS + ROWS
    network.conditioner.prior.memory.register_forward_hook(lambda _, given, __: summaries.append(given[0]))

    def scores(with_diffusion: bool) -> dict[str, float]:
        def draw(told: Conditioning, noise: Tensor, samples: int, _: object) -> Tensor:
            noise = mirrored(noise)[:, :samples]
            if with_diffusion:
                context = context_of(told.context[..., :RESPONSES].flatten(0, 1), summaries[-1], model.schema.periods)
                alone = noise.transpose(1, 2).flatten(0, 1)[:, :, None]
                drawn = one_call(operator.bind(Conditioning(context[:, None])), alone)
                noise = drawn[:, :, 0].unflatten(0, told.context.shape[:2]).transpose(1, 2)
            return noise[..., : exam.horizon].contiguous()

        def paths() -> Iterator[np.ndarray]:
            for window, panel in zip(exam.windows, panels, strict=True):
                result = model.forecast(panel, quiet=True)
                yield np.stack([result[one.id].paths for one in window]) if len(window) > 1 else result.paths[None]

        with patch.object(network, "_draw", draw):
            return figures_of(paths(), truths, exam)

    linear, diffusion = scores(False), scores(True)
    return {name: round(diffusion[name] / linear[name], 4) for name in FIGURES if name in linear}


def main() -> None:
    budget = YAML(typ="safe").load(Path("prior/params.yaml"))
    torch.set_num_threads(1)
    prior = Prior(PriorLayout("forecast", 1, ROWS, ROWS), budget["pretrain"]["width"])
    load_prior(prior)
    run, started = Run(budget["diffusion"].pop("seed")), time.process_time()
    operator = pretrain_diffusion(prior, Budget(**budget["diffusion"]), run)
    seconds = round(time.process_time() - started)
    tasks = (task for file in SUITES.values() for task in load_tasks(file) if task.horizon <= ROWS)
    found = {task.task_name: compared(operator, *earlier(exam_of(with_data(task)))) for task in tasks}
    figures = {
        "over_the_linear_operator": np.exp(np.log(pd.DataFrame(found)).mean(axis=1)).round(4).to_dict(),
        "validation_loss": {name: round(curve[-1].validation_loss or 0, 5) for name, curve in run.curves.items()},
        "processor_seconds": seconds,
        "hardware": hardware(torch.device("cpu")),
    }
    write_json(METRICS, figures | {"tasks": found})


if __name__ == "__main__":
    main()
