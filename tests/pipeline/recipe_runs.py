"""A tiny seeded fit and forecast of each recipe that the pipeline trains, by the calls that its stages make."""

import numpy as np
import pandas as pd
import torch

import ssol
from ssol.config import Layout
from ssol.inference.rolling import isolated_fills, rolling_forecasts
from ssol.panel.items import Panel
from ssol.reference import comparison
from ssol.reference.dlinear import DLinear
from ssol.scoring.baselines import naive_paths
from ssol.training.loop import Run
from ssol.training.masks import markov_mask
from ssol.training.rows import ForecastWindows, Rows

ROWS, HELD, LOOKBACK, HORIZON, SAMPLES = 900, 160, 48, 12, 6
ORIGINS = [ROWS + 3, ROWS + 40]


def values():
    rng, hours = np.random.default_rng(0), np.arange(ROWS + 100)
    shock = np.convolve(rng.normal(size=len(hours) + 3), [0.5] * 4, "valid")
    day = np.sin(hours * np.pi / 12)
    return np.stack((2 * day + shock, shock - day**2 + 0.3 * rng.normal(size=len(hours)), hours / 400 + 0.5 * day), 1)


def panel(rows):
    return Panel.from_array(values()[:rows], ["a", "b", "c"], pd.Timestamp("2024-01-01"), "h")


def fitted(**options):
    return ssol.fit(panel(ROWS), validation=HELD, bounds=None, device="cpu", seed=0, quiet=True, **options)


def forecaster(recipe, effort, settings=None):
    model = fitted(recipe=recipe, horizon=HORIZON, lookback=LOOKBACK, effort=effort, settings=settings)
    batches = rolling_forecasts(model.schema, model.network, panel(None).items[0], ORIGINS, SAMPLES, 0)
    return np.concatenate([batch.paths for batch in batches])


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


# Each gives [window, sample, time, channel].
RUNS = {
    "default": lambda: forecaster("default", 0.03, {"refit": False}),
    "paper": lambda: forecaster("paper", 0.01),
    "scored": lambda: forecaster("scored", 0.01),
    "imputer": imputer,
    "baselines": baselines,
    "d3u": lambda: reference("d3u"),
    "nsdiff": lambda: reference("nsdiff"),
}
