"""Forecasts after a gap or until a time, and backtests of those that are issued once a day."""

import json

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.cli.main import main
from ssol.inference import forecasts

BERLIN = "Europe/Berlin"
PRIOR = {"effort": 0, "quiet": True}
DAY_AHEAD = {"horizon": "1d", "gap": "14h"}


def hours(first, last, zone=BERLIN):
    """A load that follows a known price, which no cycle could stand in for."""
    rng, stamps = np.random.default_rng(0), pd.date_range(first, last, freq="h", tz=zone)
    price = rng.integers(0, 2, len(stamps)).astype(float)
    price[1:][stamps.hour[1:] == stamps.hour[:-1]] = price[:-1][stamps.hour[1:] == stamps.hour[:-1]]
    return pd.DataFrame({"time": stamps, "load": 50 + 100 * price + rng.normal(size=len(stamps)), "price": price})


def on(table, day):
    return table[table.time.dt.strftime("%F") == day]


def up_to_nine(table, day):
    """The rows that are there on the morning before `day`."""
    return table[table.time.dt.tz_localize(None) <= pd.Timestamp(day) - pd.Timedelta("15h")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ahead") / "model"
    ssol.fit(hours("2024-01-01", "2024-01-20"), known="price", lookback=96, **DAY_AHEAD, **PRIOR).save(folder)
    return ssol.load(folder)


@pytest.mark.parametrize(("day", "steps"), [("2024-10-27", 25), ("2024-03-31", 23), ("2024-07-01", 24)])
def test_tomorrow_alone_is_forecast_from_a_future_of_tomorrow_alone(model, day, steps):
    table = hours(pd.Timestamp(day) - pd.Timedelta(days=9), f"{day} 23:00")
    history, tomorrow = up_to_nine(table, day), on(table, day)
    for asked in ({}, {"gap": 14}, {"gap": pd.Timedelta("14h"), "until": day}):
        result = model.forecast(history, future=tomorrow.drop(columns="load"), samples=10, **asked)
        assert len(result.timestamps) == steps and result.timestamps.tolist() == tomorrow.time.tolist()
        np.testing.assert_allclose(result.quantiles(0.5)[0, :, 0], tomorrow.load, atol=25)
    parts = result.explain().groupby("timestamp")["value"].sum()
    np.testing.assert_allclose(parts, result.quantiles(0.5)[0, :, 0], rtol=1e-5)
    with pytest.raises(ssol.DataError, match=f"no value at {day} 00:00"):
        model.forecast(history, future=tomorrow[1:].drop(columns="load"))
    with pytest.raises(ssol.DataError, match="leave out a --gap"):
        result.total(start=str(history.time.iloc[-1])[:10])


def test_a_gap_leaves_out_the_first_steps_of_the_same_paths():
    table = pd.concat(hours("2024-01-01", "2024-01-09 09:00").assign(site=name) for name in "ab").drop(columns="price")
    model = ssol.fit(table, 38, id="site", **PRIOR)
    whole = model.forecast(table, samples=6)
    for asked in ({"gap": 14}, {"gap": "14h", "horizon": "1d"}):
        result = model.forecast(table, samples=6, **asked)
        np.testing.assert_allclose(result["b"].paths, whole["b"].paths[:, 14:])
        np.testing.assert_allclose(result.summed().paths, whole.summed().paths[:, 14:])
    with pytest.raises(ssol.SettingError, match="runs down over the gap"):
        result.summed().order(on_hand=30)
    with pytest.raises(ssol.SettingError, match=r"38 steps, not 39 \(a gap of 15, and 24 more\)"):
        model.forecast(table, gap=15, horizon=24)


@pytest.mark.parametrize(
    ("zone", "day", "gap", "steps"),
    [
        (BERLIN, "2024-10-28", 38, 24),
        (BERLIN, "2024-04-01", 38, 24),
        ("America/Santiago", "2024-09-08", 14, 23),
        ("America/Santiago", "2024-04-07", 14, 24),
    ],
)
def test_a_gap_as_a_duration_ends_at_midnight_whatever_the_clocks_do(zone, day, gap, steps):
    table = hours(pd.Timestamp(day) - pd.Timedelta(days=9), f"{day} 23:00", zone).drop(columns="price")
    history = table[table.time.dt.tz_localize(None) < pd.Timestamp(day) - pd.Timedelta(hours=gap)]
    result = ssol.forecast(history, horizon="1d", gap=f"{gap}h", samples=2, **PRIOR)
    assert len(result.timestamps) == steps and result.timestamps.tolist() == on(table, day).time.tolist()


def test_a_warm_start_keeps_the_gap(model):
    table = hours("2024-01-01", "2024-01-22 23:00")
    history, tomorrow = up_to_nine(table, "2024-01-22"), on(table, "2024-01-22")
    later = ssol.fit(history, start_from=model, **PRIOR)
    assert later.forecast(history, future=tomorrow, samples=2).timestamps.tolist() == tomorrow.time.tolist()
    assert later.forecast(history, future=table, gap=0, samples=2).timestamps[0].hour == 10


@pytest.mark.parametrize(
    ("freq", "end", "until", "last"),
    [
        ("MS", "2024-05-01", "2024-12", "2024-12-01"),
        ("ME", "2024-05-31", "2024", "2024-12-31"),
        ("B", "2024-05-31", "2024-06", "2024-06-28"),
        ("h", "2024-05-31 09:00", "2024-06-01 18:00", "2024-06-01 18:00"),
        ("W-SUN", "2024-11-24", "2024-12", "2025-01-05"),
        ("W-MON", "2024-11-25", "2024-12", "2024-12-30"),
    ],
)
def test_until_reaches_as_far_as_a_total_with_that_end_needs(freq, end, until, last):
    table = pd.DataFrame({"time": pd.date_range(end=end, periods=40, freq=freq), "sold": np.arange(40.0)})
    result = ssol.forecast(table, until=until, samples=2, **PRIOR)
    assert result.timestamps[-1] == pd.Timestamp(last) and len(result.total(end=until)) == 1


def test_until_takes_a_late_item_to_the_same_end_and_a_stopped_one_no_further_than_the_others():
    ends = {"a": "2024-05", "late": "2024-04", "stopped": "2022-01"}
    table = pd.concat(
        pd.DataFrame({"shop": shop, "time": pd.date_range("2020-01", end, freq="MS"), "sold": 5.0})
        for shop, end in ends.items()
    )
    result = ssol.forecast(table, until="2024-12", id="shop", samples=2, **PRIOR)
    assert [len(result[shop].timestamps) for shop in ends] == [7, 8, 7]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"horizon": 3, "until": "2024-02"}, "leave one out"),
        ({"until": "2024-01-02"}, "give a later time"),
        ({"until": "01/02/2024"}, "Cannot use"),
        ({"until": "2999"}, "limit"),
        ({"horizon": 3, "gap": -1}, "gap"),
        ({"horizon": 3, "gap": "90min"}, "whole number of steps"),
        ({"gap": 3}, "needs a horizon"),
        ({"horizon": 3, "smaples": 3}, "smaples"),
    ],
)
def test_bad_timing_is_refused(keywords, words):
    with pytest.raises(ssol.SettingError, match=words):
        ssol.forecast(hours("2024-01-01", "2024-01-09"), **keywords, **PRIOR)


def test_one_call_is_a_fit_and_a_forecast(monkeypatch):
    table = hours("2024-01-01", "2024-01-09")
    both, drawing = {"seed": 3, "bounds": (60, 140)}, {"future": table[-6:], "samples": 4, "quantiles": 0.8}
    apart = ssol.fit(table[:-6], 6, known="price", lookback=48, **both, **PRIOR).forecast(table[:-6], **both, **drawing)
    at_once = ssol.forecast(table[:-6], horizon=6, known="price", lookback=48, **both, **drawing, **PRIOR)
    pd.testing.assert_frame_equal(at_once.to_frame(), apart.to_frame())
    monkeypatch.setattr("ssol.model.fitting.Fitting.run", lambda *_: pytest.fail("Training began."))
    with pytest.raises(ssol.DataError, match="has no value"):
        ssol.forecast(table[:-6], horizon=6, known="price", future=table[-5:])


@pytest.mark.parametrize(("change", "steps"), [("2024-10-27", 25), ("2024-03-31", 23)])
def test_a_backtest_goes_day_by_day_across_a_change_of_the_clocks(model, change, steps, monkeypatch):
    table, asked = hours(pd.Timestamp(change) - pd.Timedelta(days=8), f"{change} 23:00"), []
    paths_of = forecasts._future_paths
    monkeypatch.setattr(forecasts, "_future_paths", lambda *given: asked.extend(given[2]) or paths_of(*given))
    result = model.backtest(table, issued_at="9:00", samples=10, forecasts=True, quiet=True)
    tested = result.forecasts
    assert tested.timestamp.tolist() == table.time[24:].tolist() and tested.actual.tolist() == table.load[24:].tolist()
    assert tested.groupby("origin").size().tolist() == [24] * 7 + [steps]
    assert (tested.origin.dt.strftime("%F %H") == (tested.timestamp - pd.DateOffset(days=1)).dt.strftime("%F 09")).all()
    assert result.models["ssol"]["cells"] == len(tested)
    assert result.models["ssol"]["mae"] == pytest.approx((tested["0.5"] - tested.actual).abs().mean(), rel=0.2)
    np.testing.assert_allclose(tested["0.5"][-steps:], tested.actual[-steps:], atol=25)
    assert asked and all(one.future.price.isna().tolist()[:15] == [True] * 14 + [False] for one in asked)
    assert {fan.timestamps[-fan.curves.shape[1] - fan.gap - 1].hour for fan in result.fans} == {9}
    assert "issued at 09:00, each 15 to 38 steps ahead" in str(result)
    again = ssol.Backtest.from_json(json.loads(json.dumps(result.to_json())))
    assert again == result and again.to_frame("lead")["lead"].tolist()[:24] == list(range(15, 39))
    rival = tested[["origin", "timestamp", "channel", "actual"]].rename(columns={"actual": "forecast"})
    assert model.backtest(table, issued_at="09:00", samples=2, rival=rival, quiet=True).models["rival"]["mae"] == 0


def test_the_baselines_and_the_totals_of_a_backtest_leave_the_gap_out_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stamps = pd.date_range("2024-01-01", periods=24 * 12, freq="h")
    rising = pd.DataFrame({"time": stamps, "load": np.arange(len(stamps)) + 0.5})
    pd.concat(rising.assign(site=name) for name in "ab").to_csv("sites.csv", index=False)
    flags = "--id site --horizon 1d --gap 14 --issued-at 09:00 --sum-by all --effort 0 --samples 10 --season none"
    assert main(["backtest", "sites.csv", *flags.split(), "--json", "b.json", "--report", "b.html"]) == 0
    result = ssol.Backtest.from_json(json.loads((tmp_path / "b.json").read_text()))
    assert result.origins == 3 and result.by_lead["naive"]["mae"] == pytest.approx(2 * np.arange(15, 39), rel=1e-4)


@pytest.mark.parametrize(("at", "words"), [("9am", "such as 09:00"), (9, "such as 09:00"), ("09:30", "a row at 09:30")])
def test_a_time_of_issue_that_no_row_has_is_refused(model, at, words):
    with pytest.raises(ssol.InputError, match=words):
        model.backtest(hours("2024-02-01", "2024-02-09"), issued_at=at)
