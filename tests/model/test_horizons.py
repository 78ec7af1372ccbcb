"""Which times and which items a forecast covers. None of it depends on training, so the prior forecasts."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.inference import cases, forecasts
from ssol.model.fitting import Fitting

BERLIN = "Europe/Berlin"


def series(end, freq, rows=60, zone=None):
    stamps = pd.date_range(end=end, periods=rows, freq=freq, tz=zone)
    return pd.DataFrame({"time": stamps, "load": 50 + np.random.default_rng(0).normal(size=rows)})


def untrained(table, horizon, **options):
    return ssol.fit(table, horizon, effort=0, quiet=True, **options)


@pytest.mark.parametrize(
    ("fitted", "given", "end", "rows"),
    [
        ("ME", "MS", "2024-04-01", 60),
        ("MS", "ME", "2024-04-30", 60),
        ("BME", "MS", "2024-04-01", 60),
        ("QE", "QS", "2024-04-01", 60),
        ("QE", "QS", "2024-01-01", 3),
        ("QS", "QE", "2024-06-30", 60),
        ("YE-FEB", "YS", "2023-01-01", 60),
        ("YS", "YE-FEB", "2023-02-28", 60),
        ("SME", "SMS", "2024-04-01", 60),
        ("W-SUN", "W-MON", "2024-04-01", 60),
    ],
)
def test_a_forecast_is_stamped_as_its_own_table_is(fitted, given, end, rows):
    result = untrained(series("2022-12-31", fitted), 3).forecast(series(end, given, rows), samples=2)
    assert result.timestamps.tolist() == pd.date_range(end, periods=4, freq=given)[1:].tolist()


@pytest.fixture(scope="module")
def daily(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daily") / "model"
    untrained(series("2024-06-01 23:00", "h", 200, BERLIN), "1d").save(folder)
    return ssol.load(folder)


@pytest.mark.parametrize(("day", "hours"), [("2024-10-27", 25), ("2024-03-31", 23), ("2024-07-01", 24)])
def test_a_horizon_in_days_is_calendar_days(daily, day, hours):
    table = series(pd.Timestamp(day) - pd.Timedelta("1h"), "h", 200, BERLIN)
    for horizon in (None, "1d"):
        result = daily.forecast(table, horizon=horizon, samples=4)
        assert result.timestamps.tolist() == pd.date_range(day, periods=hours, freq="h", tz=BERLIN).tolist()
        assert result.total(start=day, end=day)["steps"].tolist() == [hours]
        assert len(result.explain()["timestamp"].unique()) == hours
    assert len(daily.forecast(table, horizon="24h", samples=4).timestamps) == 24
    with pytest.raises(ssol.SettingError, match="forecasts 24 steps, not 25"):
        daily.forecast(table, horizon=25)


def test_the_hours_of_a_long_day_keep_their_own_prices():
    rng, table = np.random.default_rng(0), series("2024-10-27 23:00", "h", 425, BERLIN)
    table["price"] = rng.integers(0, 2, len(table)).astype(float)
    table.loc[403, "price"] = table.price[402]
    table["load"] += 100 * table.price
    model = untrained(table[:400], "1d", known="price")
    median = model.forecast(table[:400], future=table[400:]).quantiles(0.5)[0, :, 0]
    np.testing.assert_allclose(median, table.load[400:], atol=25)


@pytest.mark.parametrize(("end", "days"), [("2024-01-31", 29), ("2024-02-29", 31), ("2024-03-31", 30)])
def test_a_horizon_in_months_is_calendar_months(end, days):
    result = untrained(series("2023-10-31", "D"), "1mo").forecast(series(end, "D"), samples=2)
    assert result.total(per="month")["steps"].tolist() == [days]


@pytest.mark.parametrize(("freq", "first"), [("W", "2024-04-01"), ("W-MON", "2024-04-02"), ("7D", "2024-04-01")])
def test_weeks_that_were_made_of_days_are_shared_by_those_days(freq, first):
    table = series(pd.Timestamp(first) - pd.Timedelta(days=1), "D", 140)
    result = untrained(table, 8, freq=freq, aggregate="sum").forecast(table, samples=2)
    assert result.total(per="month")["start"][0] == pd.Timestamp(first)


@pytest.fixture(scope="module")
def shops():
    """The model, its table, and the next week's prices."""
    whole = pd.concat(series("2024-03-07", "D", 67).assign(shop=name, price=1 + np.arange(67) % 3) for name in "abc")
    table, future = whole[whole.time < "2024-03-01"], whole[whole.time >= "2024-03-01"].drop(columns="load")
    return untrained(table, 7, id="shop", known="price"), table, future


def test_an_item_without_a_future_or_without_a_past_is_named_and_is_no_part_of_a_total(shops, caplog):
    model, table, future = shops
    result = model.forecast(table, future=future.replace({"shop": {"c": "new"}}))
    assert result.item_ids == ["a", "b"] and "'c'" in caplog.text and "'new'" in caplog.text
    assert result.skipped == {
        "c": "its known column 'price' has no value at 2024-03-01 00:00:00",
        "new": "it is only in the future table, and has no history",
    }
    np.testing.assert_allclose(result["a"].paths, model.forecast(table, future=future)["a"].paths, 1e-5)
    with pytest.raises(ssol.DataError, match="would lack 'c', 'new'"):
        result.summed()


@pytest.mark.parametrize("known", [None, "price"])
@pytest.mark.parametrize("last", ["2024-02-01", "2024-02-26"])
def test_an_item_that_has_stopped_adds_nothing_to_a_total(shops, known, last):
    _, table, future = shops
    table = table[(table.shop != "c") | (table.time <= last)]
    model = untrained(table, 7, id="shop", known=known, columns="load")
    result = model.forecast(table, future=future if known else None)
    total = result.summed()
    np.testing.assert_allclose(total.paths, result["a"].paths + result["b"].paths)
    assert total.timestamps.equals(result["a"].timestamps)
    if known is None:
        np.testing.assert_allclose(total.history["load"], table.groupby("time")["load"].sum())
        assert not result.summed("shop")["c"].paths.any() and len(result.summed("shop").explain())


def test_the_future_is_read_with_the_keywords_of_the_call():
    hours = series("2024-03-03 23:00", "h", 24 * 63).assign(price=lambda rows: rows.time.dt.day % 3 + rows.index % 2)
    days = hours.resample("D", on="time").agg({"load": "sum", "price": "mean"})
    model, cut = untrained(days[:60], 3, known="price"), 24 * 60
    result = model.forecast(hours[:cut], future=hours[cut:], freq="D", aggregate="sum")
    np.testing.assert_allclose(result.paths, model.forecast(days[:60], future=days[60:]).paths, 1e-5)


def test_each_path_is_drawn_once_however_many_there_are(monkeypatch):
    table = series("2024-01-31", "D")
    model, drawn = untrained(table, 40), []
    monkeypatch.setattr(cases, "CACHED_CELLS", 1)
    expected, restore = model.forecast(table, samples=45).to_frame(), cases.Stacked.restore
    monkeypatch.setattr(cases.Stacked, "restore", lambda self, part: drawn.append(part.shape) or restore(self, part))
    monkeypatch.setattr(cases, "_DRAWN_CELLS", 700)
    monkeypatch.setattr(forecasts, "_BLOCK_CELLS", 200)
    monkeypatch.setattr(forecasts, "_KEPT_CELLS", 0)
    monkeypatch.setattr("ssol.results.result.KEPT_CELLS", 0)
    pd.testing.assert_frame_equal(model.forecast(table, samples=45).to_frame(), expected, rtol=1e-5)
    assert [(shape[1], shape[3]) for shape in drawn] == [(16, 40), (16, 40), (13, 40)]


def test_one_limit_serves_the_table_and_the_paths():
    table = series("2024-01-31", "h")
    with pytest.raises(ssol.SettingError, match="above the limit of 500,000,000"):
        untrained(table, 8760).forecast(table, samples=100_000)


def test_counts_are_filled_with_whole_numbers():
    rng = np.random.default_rng(0)
    table = series("2024-01-31", "D", 200).assign(sold=rng.poisson(4, 200)).set_index("time")
    table = table.mask(rng.random(table.shape) < 0.2)
    result = Fitting(table, task="impute", lookback=16, quiet=True).model.impute(table, samples=10)
    for values in (result.paths, result.quantiles(), result.filled().to_numpy()):
        assert not (values[..., 1] % 1).any() and (values[..., 0] % 1).all()
    assert repr(result) == "<Imputation: 10 paths of 2 channels>"


def test_one_of_a_kind_is_in_the_singular(daily):
    assert "1 channel:" in repr(daily)
    assert repr(daily.forecast(series("2024-06-01", "h", 9, BERLIN), samples=1)) == "<Forecast: 1 path of 1 channel>"
