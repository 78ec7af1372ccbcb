"""A load that is on or off for whole days, and series that must not be taken for one."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.methods.forecaster import network

DAYS = 120
ON = np.random.default_rng(1).random(DAYS) < 0.6
NOISE = np.random.default_rng(0).normal(size=24 * DAYS)


def hourly(values):
    return pd.DataFrame({"load": values}, pd.date_range("2024-01-01", periods=len(values), freq="h"))


LOAD = hourly(20 + 10 * ON.repeat(24) + 0.4 * NOISE)


@pytest.fixture(scope="module")
def model():
    return ssol.fit(LOAD[:-240], 72, effort=0, quiet=True)


def test_few_days_are_drawn_between_on_and_off(model):
    paths = np.stack([model.forecast(LOAD[: 24 * day]).paths for day in range(DAYS - 10, DAYS)])
    means = paths.reshape(-1, 24).mean(1)
    assert ((means > 21) & (means < 29)).mean() < 0.1
    assert (np.abs(means - 20) < 1).mean() > 0.2 and (np.abs(means - 30) < 1).mean() > 0.4


@pytest.mark.parametrize("is_on", [False, True])
def test_a_day_that_has_begun_ends_as_it_began(model, is_on):
    day = np.flatnonzero(is_on == ON)[-1]
    paths = model.forecast(LOAD[: 24 * day + 6]).paths[:, :18]
    assert (np.abs(paths.mean(1) - (20 + 10 * is_on)) < 1).mean() > 0.9


def test_a_shorter_horizon_gives_the_first_steps_of_the_same_paths(model):
    np.testing.assert_array_equal(model.forecast(LOAD, horizon=5).paths, model.forecast(LOAD).paths[:, :5])


def test_a_level_that_no_past_day_had_is_still_forecast(model):
    raised = LOAD[:-4].copy()
    raised[-20:] = 60 + 0.4 * NOISE[:20, None]
    assert np.median(model.forecast(raised).paths[:, :4]) > 50


@pytest.mark.parametrize(
    "values",
    [
        NOISE.cumsum(),
        np.random.default_rng(0).poisson(0.01, 24 * DAYS),
        np.arange(24 * DAYS) / 200 + 30 * (np.arange(24 * DAYS) // 24 % 7 < 5) + 0.3 * NOISE,
    ],
    ids=["a random walk", "rare sales", "growth with weekends off"],
)
def test_other_series_are_not_drawn_as_their_past_days(values, monkeypatch):
    model = ssol.fit(hourly(values), 72, effort=0, quiet=True)
    drawn = model.forecast(hourly(values)).paths
    monkeypatch.setattr(network, "past_days", lambda *_: [])
    np.testing.assert_array_equal(drawn, model.forecast(hourly(values)).paths)
