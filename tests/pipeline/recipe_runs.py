"""A tiny seeded run of the code that each number under `revisions` in params.yaml stands for.

`python -m tests.pipeline.recipe_runs NAME...` raises those numbers, and records what their runs now give.
"""

import contextlib
import json
import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import ssol
from pipeline.fills import isolated_fills
from pipeline.panels import panel_of_array
from pipeline.parts import Parts
from pipeline.pretraining.training import Budget, pretrain, simulated_batches
from pipeline.protocol import PlainWindows, origins_of_test, scored, standardised_forecasts, summary
from pipeline.references import comparison
from pipeline.references.dlinear import DLinear
from pipeline.stage import param
from pipeline.stages.checks import composition, network_windows, power_spectrum
from pipeline.stages.imputation import min_max, straight_lines
from pipeline.stages.train import forecasting
from ssol.inference.cases import rolling_forecasts
from ssol.nets.network import Sampler
from ssol.nets.windows import Layout
from ssol.scoring import naive_paths
from ssol.training.loop import Run
from ssol.training.rows import ForecastWindows, Rows, markov_mask

ROWS, HELD, LOOKBACK, HORIZON, SAMPLES = 900, 160, 48, 12, 6
ORIGINS = [ROWS + 3, ROWS + 40]
ROOT, RECORDS = Path(__file__).parents[2], Path(__file__).with_name("recipes")


def values():
    rng, hours = np.random.default_rng(0), np.arange(ROWS + 100)
    shock = np.convolve(rng.normal(size=len(hours) + 3), [0.5] * 4, "valid")
    day = np.sin(hours * np.pi / 12)
    return np.stack((2 * day + shock, shock - day**2 + 0.3 * rng.normal(size=len(hours)), hours / 400 + 0.5 * day), 1)


def panel(rows):
    return panel_of_array(values()[:rows], ["a", "b", "c"], pd.Timestamp("2024-01-01"), "h")


def fitted(**options):
    return ssol.fit(panel(ROWS), validation=HELD, bounds=None, device="cpu", seed=0, quiet=True, **options)


def parts():
    return Parts("toy", panel(None), (ROWS - HELD, ROWS, ROWS + 100), "")


def flat(*pieces):
    return np.concatenate([np.ravel(piece) for piece in pieces])


def as_a_stage_fits(recipe, effort, own=None, change=None):
    """With the options that a stage merges from the protocol's, the recipe's `own` and a variant's `change`."""
    budget = {"budget": "tiny", "budgets": {"tiny": {"forecast": {"effort": effort}}}}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("params.yaml").write_text(json.dumps(budget | {"lookback": LOOKBACK, "recipes": {recipe: own or {}}}))
        options = forecasting("toy", recipe, HORIZON, "forecast", change or {})
    return fitted(**options)


def forecaster(recipe, effort):
    model = as_a_stage_fits(recipe, effort)
    batches = rolling_forecasts(model.schema, model.network, panel(None).items[0], ORIGINS, SAMPLES, 0)
    return np.concatenate([batch.paths for batch in batches])


def variant(**change):
    return as_a_stage_fits("scored", 0.01, {"denoiser": {"width": 16, "layers": 1}}, change)


complete = cache(variant)


def drawn_by(model, *how, **options):
    batches = standardised_forecasts(parts(), model, np.array(ORIGINS), SAMPLES, 0, Sampler(*how, **options))
    return np.concatenate([batch.paths for batch in batches])


def ablations():
    blocks = [variant(denoiser=change) for change in ({"frequency_aware": False}, {"basis": "fourier"})]
    models = (complete(), *blocks, variant(operator={"composition_weight": 0}))
    return flat(*map(drawn_by, models), drawn_by(complete(), "denoiser"))


def checks():
    model = complete()
    hops = composition(model, network_windows(parts(), model, np.array(ORIGINS)), 0)
    errors = [float(error) for hop in hops for name, error in hop.items() if name != "tau"]
    drawn = drawn_by(model, "heun", calibrated=False), drawn_by(model, sigma_max=2)
    return flat(*drawn, errors, np.log(power_spectrum(values().reshape(-1, 50, 3))))


def scoring():
    """The windows, the units and the scores of both protocols, on paths that no model drew."""
    table, rng = parts(), np.random.default_rng(0)
    windows, origins = PlainWindows(table, LOOKBACK, 30, torch.device("cpu")), origins_of_test(table, 30, 7)
    paths = (windows.filled[row - 24 : row + 6] + rng.normal(0, 0.5, (20, 30, 3)) for row in origins)
    found = summary(scored(table, map(windows.batch, origins, paths)))
    names = "mse mae rmse crps ncrps ncrps_sum coverage coverage_channel_sum coverage_time_sum"
    seen = np.where(rng.random((2, 24, 3)) < 0.5, np.nan, values()[:48].reshape(2, 24, 3))
    return flat(
        [found["scores"][name] for name in names.split()],
        [point["observed"] for point in found["reliability"]],
        [point["crps"] for point in found["by_lead"]],
        np.divide([len(windows.training), len(windows.validation)], 300),
        min_max(table)(straight_lines(table, seen)),
    )


def prior():
    run = Run(0)
    combiner = pretrain(Budget(series=960, steps=20, memory_steps=4, width=16), run)["combiner"]
    with torch.no_grad():
        quantiles = combiner(simulated_batches(1, 0)[0].advice)[:4]
    return flat(quantiles.asinh(), [curve[-1].validation_loss for curve in run.curves.values()])


def imputer():
    model = fitted(task="impute", lookback=24, effort=0.01)
    hidden = markov_mask((len(ORIGINS), 3, 24), 0.5, 3, torch.Generator().manual_seed(0)).transpose(1, 2).numpy()
    batches = isolated_fills(model.schema, model.network, panel(None).items[0], ORIGINS, hidden, SAMPLES, 0)
    return np.concatenate([batch.paths for batch in batches])


def plain_windows():
    """For training, for validation and to forecast from."""
    layout, table = Layout("forecast", 3, LOOKBACK, HORIZON, (24,)), torch.tensor(values().T, dtype=torch.float32)
    clock, unbounded = torch.arange(table.shape[1]), torch.full((1, 3), torch.inf)
    rows = Rows(table, clock, torch.zeros(len(clock), 0), torch.zeros_like(clock), -unbounded, unbounded)
    training, validation = (
        ForecastWindows(rows, torch.arange(first, stop - layout.window), layout)
        for first, stop in ((0, ROWS - HELD), (ROWS - HELD - LOOKBACK, ROWS))
    )
    return training, validation, training.at(torch.tensor(ORIGINS) - LOOKBACK, torch.Generator()).windows


def baselines():
    training, validation, windows = plain_windows()
    model = DLinear(training.layout, 0)
    model.fit(training, validation, Run(0), 0.02)
    drawn = model.sample(windows, SAMPLES, torch.Generator().manual_seed(0)).transpose(2, 3).numpy()
    return np.concatenate((drawn, naive_paths(values()[:ROWS], HORIZON, 24, SAMPLES, np.random.default_rng(0))[None]))


def reference(name):
    training, validation, windows = plain_windows()
    model = comparison.build(name, training.layout, 0)
    model.fit(training, validation, Run(0), 0.01)
    model.fit_one_call(training, Run(0), 0.01)
    drawn = [
        model.sample(windows, samples=SAMPLES, generator=torch.Generator().manual_seed(0), in_one_call=in_one_call)
        for in_one_call in (False, True)
    ]
    return torch.cat(drawn).transpose(2, 3).numpy()


def suite():
    """A task's way through fev, the reader and `Model.forecast` to its scores, with items and a known column."""
    import fev

    from benchmarks.suite import entrants, running

    days, table = pd.date_range("2024-01-01", periods=200).to_numpy(), values()[:200]
    rows = [{"id": str(n), "timestamp": days, "target": 9 + table[:, n], "price": table[:, 2]} for n in range(2)]
    with tempfile.TemporaryDirectory() as folder, patch("datasets.config.HF_DATASETS_CACHE", Path(folder)):
        pd.DataFrame(rows).to_parquet(path := f"{folder}/toy.parquet")
        how = {"quantile_levels": [0.1, 0.9], "extra_metrics": ["WQL"], "known_dynamic_columns": ["price"]}
        task = fev.Task(path, horizon=HORIZON, num_windows=2, eval_metric="MASE", **how)
        with patch("datasets.config.HF_HUB_OFFLINE", True):
            exam = running.exam_of(task)
        answers = entrants.sit("ssol-0", exam).quantiles
        scores = running.scores_of(task, exam.levels, answers)
    return flat(np.subtract(answers, 9), [scores[name] for name in ("mase", "wql", "pooled_wql")])


RUNS = {
    "default": lambda: forecaster("default", 0.03),
    "paper": lambda: forecaster("paper", 0.01),
    "scored": lambda: forecaster("scored", 0.01),
    "imputer": imputer,
    "baselines": baselines,
    "d3u": lambda: reference("d3u"),
    "nsdiff": lambda: reference("nsdiff"),
    "ablations": ablations,
    "checks": checks,
    "scoring": scoring,
    "prior": prior,
    "suite": suite,
}


def revisions():
    with contextlib.chdir(ROOT):
        return param("revisions")


def record_of(name):
    return RECORDS / f"{name}-{revisions()[name]}.npy"


def raise_revision(name):
    output, earlier, params = RUNS[name](), record_of(name), ROOT / "params.yaml"
    line, raised = rf"(?ms)(^revisions:$.*?^  {name}: )\d+", rf"\g<1>{revisions()[name] + 1}"
    params.write_text(re.sub(line, raised, params.read_text(encoding="utf-8"), count=1), encoding="utf-8")
    np.save(record_of(name), output.astype(np.float32))
    earlier.unlink(missing_ok=True)
    print(f"Recorded {record_of(name)}; `dvc repro` will run the stages of {name} again.")


if __name__ == "__main__":
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(RUNS):
        sys.exit(f"Name some of: {' '.join(RUNS)}")
    torch.set_num_threads(1)
    for name in sys.argv[1:]:
        raise_revision(name)
