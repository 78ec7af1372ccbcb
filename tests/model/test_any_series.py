"""The shipped prior on series that nobody planned for."""

import numpy as np
import pandas as pd
import pytest

import ssol

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def _kinds(rng, rows):
    noise, time = rng.normal(size=rows), np.arange(rows)
    return {
        "stuck": np.where(time < rng.integers(rows), noise, 0.7),
        "dead band": noise * (np.abs(noise) > rng.uniform(0.5, 2.5)) * 10,
        "sparse": rng.poisson(0.05, rows) * rng.integers(1, 500),
        "signed walk": rng.standard_t(2, rows).cumsum(),
        "switching": np.where(np.sin(time / rng.uniform(1, 30)) > 0, -3.0, 29.0),
        "gappy": np.where((rng.random(rows) < 0.6) & (time > 2), np.nan, noise),
        "far from zero": 1e6 + noise,
        "constant": np.full(rows, -4.0),
    }


@pytest.mark.parametrize("seed", range(24))
def test_forecasts_stay_near_the_data(seed):
    rng = np.random.default_rng(seed)
    rows, horizon = int(np.exp(rng.uniform(np.log(3), np.log(1500)))), int(rng.choice([1, 7, 40]))
    times = pd.date_range("1990-01-01", periods=rows, freq=["s", "10min", "h", "D", "W", "MS"][seed % 6])
    table = pd.DataFrame(_kinds(rng, rows), times) * rng.choice([1e-12, 1, 1, 1e15])
    paths = ssol.fit(table, horizon, effort=0, quiet=True).forecast(table, samples=200).paths
    low, median, high = np.quantile(paths, [0.1, 0.5, 0.9], axis=0)
    least, most = table.min().to_numpy(), table.max().to_numpy()
    # A short history may be the start of a trend, and one that never moved has only its size to go by.
    reach = np.where(most > least, most - least, np.where(most, np.abs(most), 2)) * (1 + 2 * horizon / rows)
    assert np.isfinite(paths).all()
    assert (np.abs(median - median.clip(least, most)) <= reach).all()
    assert (high - low <= 8 * reach).all()
    assert (paths[..., least >= 0] >= 0).all()
