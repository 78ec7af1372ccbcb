"""Forecasts, backtests and fills keep to the hours at which a table has rows."""

import numpy as np
import pandas as pd

import ssol

HOURS = pd.date_range("2024-01-08 09:00", periods=416, freq="bh", unit="us")
CALLS = pd.DataFrame({"calls": np.random.default_rng(0).poisson(20 + HOURS.hour) + 0.5}, HOURS)[:400]
QUICK = {"effort": 0.001, "quiet": True}


def test_a_saved_model_forecasts_the_next_open_hours(tmp_path):
    ssol.fit(CALLS, horizon="2d", **QUICK).save(tmp_path / "model")
    assert ssol.load(tmp_path / "model").forecast(CALLS).to_frame().timestamp.tolist() == HOURS[400:].tolist()


def test_a_backtest_scores_open_hours_only():
    tested = ssol.backtest(CALLS, horizon=8, forecasts=True, **QUICK).forecasts
    assert tested.actual.tolist() == CALLS.calls[tested.timestamp].tolist()


def test_only_open_hours_are_filled():
    gappy = CALLS.drop(HOURS[38:43])
    assert ssol.fit(gappy, task="impute", **QUICK).impute(gappy).filled().dropna().index.equals(CALLS.index)
