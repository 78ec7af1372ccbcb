"""Whole fits on data whose law is known, which the paths must recover."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import ssol
from ssol.inference.cases import rolling_forecasts
from ssol.nets.network import Sampler

MEMORY, LINK = 0.8, 0.7


def hourly(**columns):
    frame = pd.DataFrame(columns)
    return frame.set_index(pd.date_range("2024-01-01", periods=len(frame), freq="h"))


def autoregression(rows, seed=0):
    """Two channels of unit shocks with correlation LINK, each keeping MEMORY of its last value."""
    values = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, LINK], [LINK, 1]], rows)
    for row in range(1, rows):
        values[row] += MEMORY * values[row - 1]
    return hourly(a=values[:, 0], b=values[:, 1])


def windows(model, frame, origins, **options):
    item = model.schema.read(frame).items[0]
    batches = list(rolling_forecasts(model.schema, model.network, item, origins, **options))
    return np.concatenate([batch.paths for batch in batches]), np.concatenate([batch.truth for batch in batches])


@pytest.fixture(scope="module")
def forecaster():
    return ssol.fit(autoregression(8000), horizon=8, lookback=16, effort=0.4, quiet=True)


@pytest.mark.parametrize("method", ["operator", "heun"])
def test_paths_have_the_mean_spread_and_correlations_of_an_autoregression(forecaster, method):
    fresh, origins = autoregression(1000, seed=1), np.arange(20, 980, 12)
    paths, _ = windows(forecaster, fresh, origins, samples=200, sampler=Sampler(method))
    leads = np.arange(1, 9)
    mean = fresh.to_numpy()[origins - 1, None] * MEMORY ** leads[:, None]
    std = np.sqrt((1 - MEMORY ** (2 * leads)) / (1 - MEMORY**2))
    assert np.sqrt(np.mean((paths.mean(1) - mean) ** 2)) < 0.25
    np.testing.assert_allclose(paths.std(1).mean((0, 2)), std, rtol=0.12)
    errors = (paths - paths.mean(1, keepdims=True)).reshape(-1, 8, 2)
    assert np.corrcoef(errors[:, 4].T)[0, 1] == pytest.approx(LINK, abs=0.07)
    for first, second in ((4, 5), (2, 7)):
        expected = MEMORY ** (second - first) * std[first] / std[second]
        assert np.corrcoef(errors[:, first, 0], errors[:, second, 0])[0, 1] == pytest.approx(expected, abs=0.08)


def test_a_trained_operator_that_scores_worse_gives_way_to_the_shipped_one(monkeypatch):
    monkeypatch.setattr("ssol.training.trainer.train_operator", lambda block, *_: block.gain.bias.data.add_(2))
    model = ssol.fit(autoregression(1000), horizon=8, lookback=16, effort=0.02, quiet=True)
    drawn = [windows(model, autoregression(100), [50], sampler=Sampler(how))[0] for how in ("operator", "copula")]
    assert "denoiser" in model.record.curves
    np.testing.assert_array_equal(*drawn)


def test_a_trained_operator_that_drifts_does_not_move_the_median(forecaster):
    model, frame = copy.deepcopy(forecaster), autoregression(100)
    with torch.no_grad():
        model.network.operator.leave.bias += 2
        model.network.operator.leave.weight *= 2  # The bias alone cancels, and would not show that it serves.
    sound, drifting = (one.forecast(frame, samples=400).paths for one in (forecaster, model))
    assert not np.allclose(sound, drifting)
    np.testing.assert_allclose(np.median(drifting, 0), np.median(sound, 0), atol=0.02)


def test_without_stage_two_one_call_is_far_too_narrow(forecaster):
    paths, _ = windows(forecaster, autoregression(100, seed=1), [50], sampler=Sampler("denoiser"))
    assert paths[0, :, -1].std(0).max() < 0.5


def test_paths_keep_two_modes_apart():
    """At each row both channels are high or both are low, by the toss of a coin."""
    rng = np.random.default_rng(0)
    values = rng.choice([-1.0, 1.0], (10_000, 1)) + 0.08 * rng.normal(size=(10_000, 2))
    frame = hourly(a=values[:, 0], b=values[:, 1])
    paths = ssol.fit(frame, horizon=2, lookback=32, effort=0.6, quiet=True).forecast(frame, samples=1000).paths
    assert (np.abs(paths) < 0.5).mean() < 0.2
    assert (paths > 0.5).mean() > 0.3 and (paths < -0.5).mean() > 0.3
    assert (np.sign(paths[..., 0]) == np.sign(paths[..., 1])).mean() > 0.9


def test_a_known_column_that_drives_the_target_brings_the_error_near_the_noise():
    rng = np.random.default_rng(0)
    price, sale = rng.normal(size=3500), rng.random(3500) < 0.2
    demand = 20 + 3 * np.sin(np.arange(3500) * np.pi / 12) - 2 * price + 4 * sale + 0.3 * rng.normal(size=3500)
    frame = hourly(demand=demand, price=price, sale=sale)
    model = ssol.fit(frame[:3000], horizon=12, known=["price", "sale"], effort=0.4, quiet=True)
    paths, truth = windows(model, frame, np.arange(3000, 3488, 7))
    assert np.sqrt(np.mean((np.median(paths, 1) - truth) ** 2)) < 1.3 * 0.3
    result = model.forecast(frame[:3000], future=frame[["price", "sale"]][3000:3012])
    assert result.channels == ["demand"] and np.abs(result.mean()[:, 0] - demand[3000:3012]).max() < 1.2


def test_a_short_monthly_table_keeps_its_trend_and_season_and_beats_the_seasonal_naive():
    months = np.arange(144)
    season = 1 + 0.25 * np.exp(-0.5 * (months % 12 - 6) ** 2)
    values = (100 + 2.5 * months) * season * (1 + 0.015 * np.random.default_rng(0).normal(size=144))
    frame = pd.DataFrame({"sales": values}, index=pd.date_range("2000-01-01", periods=144, freq="MS"))
    result = ssol.fit(frame[:132], horizon=12, quiet=True).forecast(frame[:132])
    median = result.quantiles([0.5])[0, :, 0]
    assert result.timestamps[0] == pd.Timestamp("2011-01-01") and median.argmax() == 6
    assert np.abs(median - values[132:]).mean() < 0.6 * np.abs(values[120:132] - values[132:]).mean()


def test_a_fill_in_a_random_walk_is_a_brownian_bridge():
    walk = hourly(level=np.random.default_rng(0).normal(size=6000).cumsum())
    steps = {"location": {"steps": 100}, "spread": {"steps": 250}, "operator": {"steps": 200}}
    model = ssol.fit(walk, task="impute", settings=steps, bounds=None, quiet=True)
    table, ends = walk[:2000].copy(), np.arange(50, 1950, 37)
    gaps = ends[:, None] + np.arange(1, 8)
    table.iloc[gaps.ravel()] = np.nan
    paths, share = model.impute(table).paths[..., 0], np.arange(1, 8) / 8
    line = walk.level.to_numpy()[ends, None] * (1 - share) + walk.level.to_numpy()[ends + 8, None] * share
    assert np.sqrt(np.mean((paths[:, gaps].mean(0) - line) ** 2)) < 0.4
    variance = 8 * share * (1 - share)
    np.testing.assert_allclose(paths[:, gaps].std(0).mean(0), np.sqrt(variance), rtol=0.2)
    # Paths that broke between windows, or ignored their neighbours, would take larger steps than the walk's.
    assert np.diff(paths[:, gaps] - line).std() == pytest.approx(np.sqrt(7 / 8), rel=0.25)
