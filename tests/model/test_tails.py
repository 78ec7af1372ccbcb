"""Tails are as heavy as a history gives reason for, means are right, and a sign changes nothing."""

import numpy as np
import pandas as pd
import pytest

import ssol

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SERIES = 24
# Each law, with its mean and its deviation.
LAWS = {
    "calm": (lambda rng, shape: 240 + rng.normal(size=shape), 240, 1),
    "signed": (lambda rng, shape: rng.normal(size=shape), 0, 1),
    "negative": (lambda rng, shape: -50 + 2 * rng.normal(size=shape), -50, 2),
    "sparse": (lambda rng, shape: rng.poisson(0.3, shape), 0.3, 0.55),
    "returns": (lambda rng, shape: -rng.poisson(0.3, shape), -0.3, 0.55),
    "skewed": (lambda rng, shape: rng.gamma(2, 5, shape), 10, 7.1),
    "flag": (lambda rng, shape: (rng.random(shape) < 0.44) * 1, 0.44, 0.5),
    "mostly on": (lambda rng, shape: (rng.random(shape) < 0.9) * 1, 0.9, 0.3),
}


def table_of(values, freq="D"):
    return pd.DataFrame(values, pd.date_range("2020-01-01", periods=len(values), freq=freq)).add_prefix("y")


def paths_of(table, horizon=7, **options):
    model = ssol.fit(table, horizon, **{"effort": 0, "quiet": True} | options)
    return model.forecast(table, samples=400, quiet=True).paths


@pytest.mark.parametrize("rows", [12, 30, 200])
@pytest.mark.parametrize("name", LAWS)
def test_paths_and_means_stay_within_reason(name, rows):
    law, mean, deviation = LAWS[name]
    paths = paths_of(table_of(law(np.random.default_rng(rows), (rows, SERIES))))
    errors, means = (paths - mean) / deviation, paths.mean(0)
    low, high = np.quantile(paths, [0.05, 0.95], axis=0, method="nearest")
    # The fewer the rows, the less they rule out.
    assert np.abs(errors).max() < 12 + 180 / rows**0.5
    assert abs(errors.mean()) < 0.1 + 0.7 / rows**0.5 and np.abs(errors.mean((0, 1))).max() < 1 + 6 / rows**0.5
    # Only where nearly all of a count's paths are alike does its mean lie outside their band.
    assert ((low <= means) & (means <= high) | (low == high)).all()


def test_a_history_with_accidents_keeps_its_heavy_tail():
    rng = np.random.default_rng(0)
    paths = paths_of(table_of(240 + rng.normal(size=(400, SERIES)) + 25 * (rng.random((400, SERIES)) < 0.03)))
    assert 0.01 < (paths > 250).mean() < 0.06


@pytest.mark.parametrize("effort", [0, 0.1])
def test_a_table_and_its_negation_get_mirrored_paths(effort):
    rng, days = np.random.default_rng(0), np.arange(500)
    growing = np.exp(days / 150 + 0.1 * rng.normal(size=500)) * (1 + 2 * (table_of(days).index.day == 15))
    table = table_of(np.c_[growing, rng.poisson(0.3, 500), rng.normal(size=500).cumsum(), 2 * growing - 9])
    signs = np.array([-1, -1, -1, 1])
    np.testing.assert_array_equal(paths_of(table * signs, effort=effort), paths_of(table, effort=effort) * signs)


def test_items_that_are_each_others_negation_get_mirrored_quantiles():
    rng = np.random.default_rng(0)
    laws = {"count": rng.poisson(0.5, 200), "walk": 3 + rng.normal(size=200).cumsum()}
    items = {f"{sign * 1} {name}": table_of(sign * values) for name, values in laws.items() for sign in (1, -1)}
    table = pd.concat(items, names=["item", "time"]).reset_index()
    result = ssol.fit(table, 7, id="item", effort=0, quiet=True).forecast(table, samples=4000, quiet=True)
    for name in laws:
        one, other = (result[f"{sign} {name}"].paths for sign in (1, -1))
        np.testing.assert_allclose(one.mean((0, 1)), -other.mean((0, 1)), atol=0.03)
        np.testing.assert_allclose(np.median(one, 0), -np.median(other, 0), atol=0.01)


@pytest.mark.parametrize("rate", [0.3, 0.8])
def test_independent_slow_sales_add_up_as_independent_ones(rate):
    paths = paths_of(table_of(np.random.default_rng(0).poisson(rate, (400, 6)).astype(float)))
    assert paths.sum(1).var(0).mean() / paths.var(0).sum(0).mean() == pytest.approx(1, abs=0.3)


def test_white_noise_keeps_its_level_but_a_weak_cycle_and_a_new_level_are_followed():
    values, days = np.random.default_rng(0).normal(size=(607, 12)), np.arange(607)
    means = np.zeros_like(values)
    means[:, 4:8], means[-20:, 8:] = 0.8 * (days % 7 == 0)[:, None], 2
    misses = np.median(paths_of(table_of((values + means)[:600])), 0) - means[600:]
    assert np.abs(misses[:, :4]).mean() < 0.08 and misses[days[600:] % 7 == 0, 4:8].mean() > -0.6
    assert abs(misses[:, 8:].mean()) < 0.8


def test_held_out_scores_are_those_of_whole_counts():
    table = table_of(np.random.default_rng(0).poisson(1.0, (400, 6)).astype(float))
    model = ssol.fit(table[:300], 7, effort=0.1, quiet=True)
    tested = model.backtest(table, forecasts=True, quiet=True).forecasts
    covered = tested["actual"].between(tested["0.05"], tested["0.95"]).mean()
    assert model.held_out.models["ssol"]["coverage"] == pytest.approx(covered, abs=0.04)


@pytest.mark.parametrize("level", [240, 0.5])
def test_a_short_table_of_noise_has_no_leaders_and_no_trend(level):
    values = level + np.random.default_rng(30).normal(size=(30, SERIES))
    model = ssol.fit(table := table_of(values), 7, effort=0, quiet=True)
    assert not model.network.findings(model.channels)
    assert np.abs(np.median(model.forecast(table).paths, 0) - level).max() <= np.abs(values - level).max() + 0.01
