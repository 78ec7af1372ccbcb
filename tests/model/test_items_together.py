"""Totals over items and over time, on tables whose law is known."""

import numpy as np
import pandas as pd
import pytest

import ssol
from tests.release.cases import FUTURE, SHOPS, stored

ITEMS, ROWS = 60, 300


def long_table(values, **ids):
    """`values` is [item, row]."""
    items, rows = values.shape
    ids = {name: np.repeat(column, rows) for name, column in {"item": np.arange(items), **ids}.items()}
    days = np.tile(pd.date_range("2022-01-01", periods=rows), items)
    return pd.DataFrame({name: column.astype(str) for name, column in ids.items()}).assign(
        day=days, sold=values.ravel()
    )


@pytest.fixture(scope="module")
def stores():
    """Items of a store correlate by 0.5, and those of the two stores by −0.3."""
    rng, store = np.random.default_rng(0), np.arange(ITEMS) % 2
    shared = rng.multivariate_normal([0, 0], [[0.5, -0.3], [-0.3, 0.5]], ROWS).T
    table = long_table(50 + shared[store] + rng.normal(0, 0.5**0.5, (ITEMS, ROWS)), store=store)
    return table, ssol.fit(table, 7, id="store,item", effort=0.2, quiet=True)


def test_each_total_has_the_spread_that_the_factors_give_it(stores):
    table, model = stores
    result, half = model.forecast(table, samples=1000), ITEMS // 2
    of_store = 0.5 * half**2 + 0.5 * half
    for _, total in result.summed(by="store").each():
        assert total.paths.std(0).mean() == pytest.approx(of_store**0.5, rel=0.2)
    assert result.summed().paths.std(0).mean() == pytest.approx((2 * of_store - 0.6 * half**2) ** 0.5, rel=0.2)


def total_spread(values, effort):
    table = long_table(values)
    paths = ssol.fit(table, 7, id="item", effort=effort, quiet=True).forecast(table, samples=200).summed().paths
    return np.diff(np.quantile(paths, [0.05, 0.95], axis=0), axis=0).mean() / 3.29


def test_the_total_of_many_unrelated_items_is_as_narrow_as_the_true_one():
    values = 50 + np.random.default_rng(0).normal(size=(800, 120))
    assert total_spread(values, 0.1) == pytest.approx(800**0.5, rel=0.3)


@pytest.mark.parametrize("effort", [0, 0.1])
def test_a_surprise_that_the_loadings_miss_is_found_on_earlier_origins(effort, monkeypatch):
    """A tenth of each item's variance is common to all."""
    monkeypatch.setattr("ssol.methods.forecaster.method.correlate", lambda *_: None)
    rng = np.random.default_rng(0)
    values = 50 + rng.normal(0, 0.9**0.5, (100, 200)) + rng.normal(0, 0.1**0.5, 200)
    assert total_spread(values, effort) == pytest.approx((0.1 * 100**2 + 0.9 * 100) ** 0.5, rel=0.3)


def test_an_items_paths_do_not_depend_on_the_others_in_the_call(stores):
    table, model = stores
    alone = model.forecast(table[table.item == "5"])["1/5"].paths
    np.testing.assert_allclose(alone, model.forecast(table)["1/5"].paths, rtol=1e-4)


def test_a_model_of_the_first_release_refuses_totals_that_are_too_narrow():
    result = stored("shops").forecast(SHOPS, future=FUTURE)
    with pytest.raises(ssol.SettingError, match=r"too narrow.*--independent"):
        result.summed(partial=True)
    total = result.summed(partial=True, independent=True)
    np.testing.assert_allclose(total.paths, sum(one.paths for _, one in result.each()))


# With half a year of rows, lumpy sales come out some 7% too high.
@pytest.mark.parametrize(("shape", "tolerance"), [(1e6, 0.05), (1.5, 0.1)], ids=["Poisson", "negative binomial"])
def test_slow_sellers_are_drawn_whole_and_add_up_to_their_mean(shape, tolerance):
    rng = np.random.default_rng(0)
    rates = np.geomspace(0.05, 2, 300)[:, None]
    table = long_table(rng.poisson(rng.gamma(shape, rates / shape, (300, 200))))
    result = ssol.fit(table, 7, id="item", effort=0.3, quiet=True).forecast(table, samples=200)
    assert (result["200"].paths % 1 == 0).all()
    assert result.summed().paths.mean() == pytest.approx(rates.sum(), rel=tolerance)


@pytest.mark.parametrize("effort", [0, 0.3])
def test_walks_and_noise_in_one_table_each_get_their_own_sums(effort):
    shocks, horizon = np.random.default_rng(0).normal(size=(20, 600)), 12
    table = long_table(np.r_[shocks[:10].cumsum(1), shocks[10:]])
    result = ssol.fit(table, horizon, id="item", effort=effort, bounds=None, quiet=True).forecast(table, samples=1000)
    spreads = np.array([result[str(item)].paths.sum(1).std() for item in range(20)])
    assert spreads[:10].mean() == pytest.approx(np.sqrt((np.arange(1, horizon + 1) ** 2).sum()), rel=0.2)
    assert spreads[10:].mean() == pytest.approx(horizon**0.5, rel=0.2)


def test_a_stopped_item_and_one_of_three_rows_are_forecast_and_named(stores, caplog):
    table, model = stores
    days = table.groupby("item").cumcount()
    result = model.forecast(table[((table.item != "0") | (days < 250)) & ((table.item != "1") | (days >= ROWS - 3))])
    assert "already past: '0/0'" in caplog.text and "rows, for '1/1'" in caplog.text
    assert result["1/1"].paths.std(0).min() > 0.3
