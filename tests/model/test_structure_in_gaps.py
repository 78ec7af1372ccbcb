"""Gaps are filled by the structure that forecasts use, and by a trend."""

import holidays
import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.model.fitting import Fitting
from tests.model.laws import days, flags, labels, noise, stacked, table


def filled(whole, hidden, **options):
    holed = whole.assign(y=whole["y"].mask(hidden))
    model = ssol.fit(holed, task="impute", effort=0.03, quiet=True, **options)
    return model, model.impute(holed, samples=60).filled()["y"].to_numpy()[hidden]


def test_a_holiday_and_a_known_column_inside_a_gap():
    time, offer = days(900), flags(900, 0.1)
    hidden = (time >= "2020-04-27") & (time <= "2020-05-05")
    offer[hidden] = np.arange(9) == 1
    mean = 100 - 50 * np.isin(time.date, list(holidays.Austria(years=range(2019, 2022)))) + 30 * offer
    _, found = filled(table(time, mean + noise(900, 2), offer=offer), hidden, holidays="AT", known=["offer"])
    assert np.ptp(mean[hidden]) == 80
    np.testing.assert_allclose(found, mean[hidden], atol=5)


def test_a_trend_is_followed_into_a_gap_at_the_start():
    weeks = np.arange(200)
    mean = 500 - 1.5 * weeks
    model, found = filled(table(pd.date_range("2018-01-07", periods=200, freq="W"), mean + noise(200, 3)), weeks < 30)
    assert "trend" in labels(model)
    np.testing.assert_allclose(found, mean[:30], atol=9)


@pytest.mark.parametrize("seed", range(4))
def test_a_walk_has_no_trend_to_follow(seed):
    walk = table(days(400), noise(400, seed=seed).cumsum())
    assert not labels(Fitting(walk, task="impute", quiet=True).model)


def test_a_warm_start_fills_other_items_with_the_common_size():
    offer, hidden = flags(200, 0.15), np.isin(np.arange(200), (100, 101, 102))
    offer[hidden] = 0, 1, 0
    shops = {name: table(days(200), 80 + 40 * offer + noise(200, seed=ord(name)), offer=offer) for name in "abc"}
    earlier = Fitting(stacked({n: shops[n] for n in "ab"}), task="impute", id="shop", known=["offer"]).model
    _, found = filled(stacked({"c": shops["c"]}), hidden, start_from=earlier)
    np.testing.assert_allclose(found, [80, 120, 80], atol=4)
