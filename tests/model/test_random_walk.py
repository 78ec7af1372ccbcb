"""A random walk has nothing to teach but the width of its steps."""

import numpy as np
import pandas as pd

import ssol


def test_a_daily_random_walk_is_forecast_about_as_the_naive_baseline_does():
    steps = np.random.default_rng(0).normal(size=(2000, 2))
    walk = pd.DataFrame(100 + steps.cumsum(0), pd.date_range("2015-01-01", periods=2000), ["a", "b"])
    model = ssol.fit(walk[:1400], horizon=10, effort=0.2, quiet=True)
    found = model.backtest(walk, quiet=True)
    assert found.verdict.outcome == "level"
    for metric in ("mae", "crps"):
        assert found.models["ssol"][metric] < 1.04 * found.models["naive"][metric]
    width = found.by_lead["ssol"]["width"]
    assert 2 < width[-1] / width[0] < 4.5  # √10 in law


def test_only_a_walk_is_taken_for_one():
    steps, days = np.random.default_rng(0).normal(size=2000), np.arange(2000)
    laws = {
        "walk": steps.cumsum(),
        "drift": (steps + 0.4).cumsum(),
        "noisy": steps.cumsum() + np.random.default_rng(1).normal(size=2000),
        "returning": np.convolve(steps, 0.85 ** days[:60])[:2000],
    }
    table = pd.DataFrame(laws, pd.date_range("2015-01-01", periods=2000))
    medians = ssol.fit(table, 10, effort=0, quiet=True).forecast(table).quantiles([0.5])[0]
    assert (np.abs(medians - table.to_numpy()[-1]).max(0) < 0.05).tolist() == [True, False, False, False]
