"""The stage that makes the shipped weights, from the simulator alone."""

import time
from pathlib import Path

import torch
from ruamel.yaml import YAML

from pipeline.cost import hardware
from pipeline.pretraining.training import Budget, pretrain, save_prior
from pipeline.stage import run_stage
from ssol.files import write_json
from ssol.training.loop import Run

WEIGHTS, METRICS = Path("src/ssol/data/prior.npz"), Path("metrics/pretraining.json")


def make_weights() -> None:
    budget = YAML(typ="safe").load(Path("prior/params.yaml"))["pretrain"]
    torch.set_num_threads(1)  # The number of threads changes the order of sums, and so the weights.
    run, started = Run(budget.pop("seed")), time.process_time()
    module = pretrain(Budget(**budget), run)
    save_prior(module, WEIGHTS)
    figures = {
        "weights": sum(weight.numel() for weight in module.parameters()),
        "bytes": WEIGHTS.stat().st_size,
        "processor_seconds": round(time.process_time() - started),
        "validation_loss": {name: round(curve[-1].validation_loss or 0, 5) for name, curve in run.curves.items()},
        "hardware": hardware(torch.device("cpu")),
    }
    write_json(METRICS, figures)


if __name__ == "__main__":
    run_stage(make_weights)
