"""Days out of stock are not days without demand."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.errors import DataError, SettingError
from tests.model.laws import days

DEMAND = np.random.default_rng(0).poisson(20, (10, 300)).astype(float)


def shelves(sold, out, **columns):
    tables = (
        pd.DataFrame({"day": days(300), "sku": sku, "sold": sold[at], "out": out[at]})
        for at, sku in enumerate("abcdefghij")
    )
    return pd.concat(tables, ignore_index=True).assign(**columns)


def stock_out(first, stop, **columns):
    out = np.zeros((10, 300), bool)
    out[:-1, first:stop] = True
    return shelves(DEMAND * ~out, out, **columns)


def fit(table, **options):
    return ssol.fit(table, 7, effort=0, id="sku", **{"out_of_stock": "out"} | options)


def test_a_first_stock_out_leaves_the_forecast_of_a_saved_model_as_it_was(tmp_path):
    fit(stock_out(0, 0)).save(tmp_path / "model")
    model, table = ssol.load(tmp_path / "model"), stock_out(290, 300)
    result = model.forecast(table, samples=400).summed()
    assert result.quantiles(0.5).mean() == pytest.approx(200, rel=0.05) and result.timestamps[0] == days(301)[-1]
    assert model.forecast(table, out_of_stock="none").summed().mean().mean() < 120
    with pytest.raises(DataError, match="no column 'out' for --out-of-stock"):
        model.forecast(table.drop(columns="out"))


@pytest.mark.parametrize("empty", [0, np.nan])
def test_an_item_that_is_still_out_of_stock_ends_with_the_others(empty):
    table = stock_out(290, 300, price=1.0)
    table.loc[table.out, "sold"] = empty
    future = pd.DataFrame({"day": days(307)[-7:], "price": 1.0})
    result = fit(table, known="price").forecast(table, future=future)
    assert result.summed().total()["mean"].item() == pytest.approx(1400, rel=0.05)


def test_days_that_sold_out_are_the_busy_ones():
    """Sales average 18.7, and those of the other days 16.8."""
    table = shelves(DEMAND.clip(max=21), DEMAND >= 21)
    result = fit(table).forecast(table, samples=1000)
    assert result["a"].history["sold"].max() == 20, "an estimate would be shown as observed"
    forecast = result.to_frame(0.95)
    assert forecast["mean"].mean() == pytest.approx(20, abs=0.8) and 25 < forecast["0.95"].mean() < 31


def test_an_estimate_of_demand_does_not_look_ahead():
    table = shelves(DEMAND.clip(max=21), DEMAND >= 21)
    schema = fit(table).schema
    whole, part = (schema.read(one).items[1].completed() for one in (table, table[table.day < days(300)[150]]))
    np.testing.assert_array_equal(whole[:150], part)
    assert np.nanmax(part) > 21


def test_a_backtest_leaves_them_out_of_the_scores():
    table = stock_out(270, 280)
    rival = table.drop(columns="out").assign(sold=20.0)
    tested = ssol.backtest(table, 7, effort=0, id="sku", out_of_stock="out", rival=rival, forecasts=True).forecasts
    tested = tested[tested.item_id != "j"]
    gone = tested.timestamp.isin(days(300)[270:280])
    assert tested.actual[gone].isna().all() and tested.actual[~gone].min() > 0
    assert tested["0.5"][tested.timestamp > days(300)[279]].mean() == pytest.approx(20, abs=1)


def test_a_rival_model_with_its_channels_in_another_order_reads_the_right_estimates():
    table = shelves(DEMAND.clip(max=21), DEMAND >= 21)[:600]
    table["takings"] = 100 * table["sold"]
    earlier = table[table.day < days(300)[280]]
    ours, same = fit(earlier), fit(earlier[["day", "sku", "out", "takings", "sold"]])
    scores = ours.backtest(table, rivals={"same": same}, origins=3).models
    assert scores["same"]["mae"] == pytest.approx(scores["ssol"]["mae"], rel=0.01)


def test_only_what_is_forecast_becomes_a_gap_and_one_row_marks_its_step():
    hours = pd.date_range("2024", periods=72, freq="h")
    table = pd.DataFrame({"time": hours, "sold": 1.0, "out": np.where(np.arange(72) == 30, "yes", "")})
    assert ssol.read(table, freq="D", aggregate="sum", out_of_stock="out").sold.fillna(-1).tolist() == [24, -1, 24]
    model = fit(stock_out(10, 12, heat=np.arange(3000) % 11.5), columns="sold")
    values = model.schema.read(stock_out(10, 12, heat=2.5)).items[0].values
    assert np.isnan(values).sum(0).tolist() == [2, 0]


def test_what_is_no_flag_is_refused():
    table = stock_out(0, 300)
    assert fit(table).forecast(table).skipped == dict.fromkeys("abcdefghi", "it was never in stock")
    for change, cause in (
        ({"out": 35}, "takes true and false"),
        ({"out": "soon"}, "'soon'"),
        ({"out": True}, "Every row"),
    ):
        with pytest.raises(DataError, match=cause):
            ssol.read(table.assign(**change), out_of_stock="out")
    with pytest.raises(DataError, match="both --known and --out-of-stock"):
        ssol.read(table, known="out", out_of_stock="out")
    across = pd.DataFrame({"sku": ["a", "b"], "out": ["no", "yes"], "2021": 1.5, "2022": 2.5, "2023": 4.5})
    with pytest.raises(SettingError, match="runs across"):
        ssol.read(across, id="sku", out_of_stock="out")
