"""Holidays and the days round them: which days are which, and that each kind acts as it did before."""

import json

import numpy as np
import pandas as pd
import pytest

import ssol
from benchmarks.special_days import simulated
from ssol.prepare.known import KnownEncoder
from ssol.prepare.special_days import day_flags, kinds_among, special_days


def kinds_of(day, place="DE"):
    number, year = np.datetime64(day, "D").astype(int), int(day[:4])
    return {kind for kind, days in special_days(place, year, year).items() if number in days}


@pytest.mark.parametrize(
    ("day", "kinds"),
    [
        ("2024-05-08", {"eve"}),
        ("2024-05-09", {"holiday", "holiday on a weekday", "on Christi Himmelfahrt"}),
        ("2024-05-10", {"day after", "bridge day"}),
        ("2024-05-11", set()),
        ("2024-12-24", {"eve", "bridge day", "Christmas Eve"}),
        ("2024-12-30", {"bridge day", "between Christmas and New Year"}),
        ("2024-12-31", {"eve", "bridge day", "between Christmas and New Year", "New Year's Eve"}),
    ],
)
def test_the_kinds_of_german_days(day, kinds):
    assert kinds_of(day) == kinds


def test_a_country_has_its_own_weekend_and_may_have_no_christmas():
    assert kinds_of("2024-09-22", "SA") == {"eve", "bridge day"}  # the Sunday before National Day
    assert kinds_of("2024-12-24", "SA") == set()


def test_the_machines_language_does_not_rename_a_holiday(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "uk")
    assert "on Neujahr" in kinds_among("DE", pd.date_range("2031-01-01", periods=3))


def test_the_weekend_is_that_of_the_date():
    """The Emirates rested on Friday and Saturday until 2022. National Day is 2 December."""
    assert "holiday on a weekday" in kinds_of("2018-12-02", "AE")  # a Sunday
    assert "holiday on a weekday" not in kinds_of("2023-12-03", "AE")  # a Sunday too
    assert "holiday on a weekday" in kinds_of("2022-12-02", "AE")  # a Friday
    flags = day_flags("AE", ("holiday on a weekday",), (), pd.to_datetime(["2018-12-02", "2022-12-02", "2023-12-03"]))
    assert flags.tolist() == [[1, 1], [1, 1], [1, 0]]


def test_a_working_saturday_is_a_working_day():
    assert kinds_of("2024-09-14", "CN") == {"working day on a weekend"}
    assert kinds_of("2024-02-18", "CN") == {"working day on a weekend"}
    assert kinds_of("2023-10-07", "CN") == {"working day on a weekend", "day after"}


def stored(place, first, last):
    frame = pd.DataFrame(index=pd.date_range(first, last))
    return json.dumps(KnownEncoder.fit([frame], place).telling_days_apart(frame.index).to_json(), ensure_ascii=False)


def flagged(content, kind, year):
    encoder, days = KnownEncoder.from_json(content), pd.date_range(f"{year}-01-01", f"{year}-12-31")
    return list(days[encoder.encode(pd.DataFrame(index=days))[:, 1 + encoder.days.index(kind)] > 0].strftime("%m-%d"))


def test_a_saved_model_knows_a_holiday_whatever_it_was_called():
    content = json.loads(stored("US", "2022", "2024").replace("Thanksgiving Day", "Turkeys").replace("Labor Day", "X"))
    assert flagged(content, "on Turkeys", 2025) == ["11-27"] and flagged(content, "on X", 2025) == ["09-01"]
    content = json.loads(json.dumps(content).replace("Memorial Day", "Labor Day"))
    assert flagged(content, "on Labor Day", 2025) == ["05-26"] and flagged(content, "on X", 2025) == ["09-01"]


def test_two_holidays_that_fell_together_in_training_stay_apart():
    text = stored("DE", "2008-01-01", "2008-12-31").replace("Erster Mai", "A").replace("Christi Himmelfahrt", "B")
    assert [flagged(json.loads(text), kind, 2024) for kind in ("on A", "on B")] == [["05-01"], ["05-09"]]


def test_a_holiday_whose_date_is_only_estimated_is_the_same_holiday():
    assert flagged(json.loads(stored("TR", "2022", "2024")), "on Ramazan Bayramı", 2042) == ["09-15", "09-16", "09-17"]


@pytest.mark.parametrize(
    ("place", "today", "then", "day"),
    [("US", "Thanksgiving Day", "Thanksgiving", "11-27"), ("DE", "Christi Himmelfahrt", "Ascension Day", "05-29")],
)
def test_a_model_that_stored_only_names_finds_the_renamed_day(place, today, then, day):
    content = json.loads(stored(place, "2022", "2024").replace(today, then))
    del content["dates"]
    assert flagged(content, f"on {then}", 2025) == [day]


def test_a_name_that_cannot_be_placed_is_refused_where_it_may_matter():
    kinds = ("on Neujahr", "on no such day")
    assert day_flags("DE", kinds, (), pd.date_range("2024-01-01", periods=2)).tolist() == [[1, 1, 0], [0, 0, 0]]
    with pytest.raises(ssol.ModelError, match=r"'no such day' only by a name .* fit again"):
        day_flags("DE", kinds, (), pd.date_range("2024-05-01", periods=2))


def test_a_holiday_that_the_calendar_has_dropped_is_said(caplog):
    content, ahead = json.loads(stored("DE", "2022", "2024")), [pd.date_range("2025", periods=3)]
    KnownEncoder.from_json(content).warn_if_strange([], ahead)
    assert not caplog.text
    content["days"].append("on Founders' Day")
    content["dates"]["on Founders' Day"] = ["2023-07-11"]
    KnownEncoder.from_json(content).warn_if_strange([], ahead)
    assert "dropped or moved 'Founders' Day' since the fit" in caplog.text


def test_a_dropped_holiday_of_the_structure_is_said(tmp_path, caplog):
    days = pd.date_range("2021-01-01", "2024-06-30")
    is_holiday = day_flags("DE", (), (), days)[:, 0]
    table = pd.DataFrame({"sold": np.random.default_rng(0).normal(100, 1, len(days)) - 40 * is_holiday}, days)
    ssol.fit(table, 3, holidays="DE", effort=0, quiet=True).save(tmp_path)
    ssol.load(tmp_path).forecast(table)
    assert "dropped or moved" not in caplog.text
    content = json.loads((tmp_path / "model.json").read_text())
    content["structure"]["dates"]["on Founders' Day"] = ["2023-07-11"]
    (tmp_path / "model.json").write_text(json.dumps(content))
    ssol.load(tmp_path).forecast(table)
    assert "dropped or moved 'Founders' Day' since the fit" in caplog.text


def test_a_year_without_holidays_is_said_at_the_fit_and_at_the_forecast(caplog):
    table = pd.DataFrame({"sold": np.arange(900.0) % 7}, pd.date_range(end="2024-12-30", periods=900))
    model = ssol.fit(table, 3, holidays="UA", effort=0, quiet=True)
    assert "'UA' has no holidays in 2023, 2024," in caplog.text
    model.forecast(table)
    assert "'UA' has no holidays in 2024, 2025," in caplog.text


@pytest.mark.parametrize(
    "keyword",
    [
        {"holidays": 5},
        {"holidays": ["DE"]},
        {"settings": "x"},
        {"start_from": 5},
        {"checkpoints": True},
        {"season": True},
        {"forecasts": 5},
    ],
    ids=str,
)
def test_a_keyword_of_the_wrong_type_is_named(keyword):
    table = pd.DataFrame({"sold": np.arange(90.0)}, pd.date_range("2024", periods=90))
    with pytest.raises(ssol.SettingError, match=f"{next(iter(keyword))} is "):
        (ssol.backtest if "forecasts" in keyword else ssol.fit)(table, horizon=3, effort=0, **keyword)


@pytest.mark.parametrize("rivals", [5, ["x"], {"x": "forecasts.csv"}], ids=str)
def test_rivals_that_are_no_models_are_named(rivals):
    table = pd.DataFrame({"sold": np.arange(90.0)}, pd.date_range("2024", periods=90))
    with pytest.raises(ssol.SettingError, match=r"rival.* is .*; give a"):
        ssol.fit(table[:60], 3, effort=0, quiet=True).backtest(table, rivals=rivals)


def test_the_days_round_christmas_are_forecast_and_a_saved_model_keeps_them(tmp_path):
    load = simulated("D", 6).to_frame("load")
    history, truth = load[:"2024-12-22"], load["2024-12-23":"2025-01-02"]
    ssol.fit(history, 11, holidays="DE", effort=0, quiet=True).save(tmp_path / "model")
    result = ssol.load(tmp_path / "model").forecast(history)
    errors = (result.quantiles(0.5)[0] / truth - 1).abs()["load"]
    assert errors.mean() < 0.04 and errors["2024-12-24"] < 0.04
    parts = result.explain()
    special = parts[~parts["part"].str.contains("level|cycle|networks")].groupby("timestamp")["value"].sum()
    assert special["2024-12-24"] < -18 and abs(special["2024-12-23"]) < 0.5


def test_monthly_rows_have_one_flag():
    table = pd.DataFrame({"sold": np.arange(60.0)}, pd.date_range("2018", periods=60, freq="MS"))
    assert ssol.fit(table, 3, holidays="DE", effort=0, quiet=True).schema.encoder.width == 1


def test_holidays_are_one_part_of_an_explanation():
    time = pd.date_range("2021", "2024-04-28")
    off = day_flags("DE", (), (), time)[:, 0]
    table = pd.DataFrame({"time": time, "load": 100 - 50 * off + np.random.default_rng(0).normal(size=len(time))})
    parts = ssol.forecast(table, 7, holidays="DE", effort=0).explain().groupby("part")["value"].min()
    assert "holiday" not in parts and parts["holidays"] == pytest.approx(-50, abs=3)
