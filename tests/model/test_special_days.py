"""Holidays and the days round them: which days are which, and that each kind acts as it did before."""

import numpy as np
import pandas as pd
import pytest

import ssol
from benchmarks.special_days import simulated
from ssol.prepare.special_days import day_flags, kinds_among, special_days


def kinds_of(day, place="DE"):
    number = np.datetime64(day, "D").astype(int)
    return {kind for kind, days in special_days(place, 2024, 2024).items() if number in days}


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


def test_a_kind_that_the_calendar_has_lost_is_never_set():
    assert day_flags("DE", ("on no such day",), pd.date_range("2024-01-01", periods=2)).tolist() == [[1, 0], [0, 0]]


def test_the_days_round_christmas_are_forecast_and_a_saved_model_keeps_them(tmp_path):
    load = simulated("D", 6).to_frame("load")
    history, truth = load[:"2024-12-22"], load["2024-12-23":"2025-01-02"]
    ssol.fit(history, 11, holidays="DE", effort=0, quiet=True).save(tmp_path / "model")
    result = ssol.load(tmp_path / "model").forecast(history)
    errors = (result.quantiles(0.5)[0] / truth - 1).abs()["load"]
    assert errors.mean() < 0.04 and errors["2024-12-24"] < 0.04
    parts = result.explain().set_index(["part", "timestamp"])["value"]
    assert parts["holidays", "2024-12-24"] < -18 and abs(parts["holidays", "2024-12-23"]) < 0.5


def test_monthly_rows_have_one_flag():
    table = pd.DataFrame({"sold": np.arange(60.0)}, pd.date_range("2018", periods=60, freq="MS"))
    assert ssol.fit(table, 3, holidays="DE", effort=0, quiet=True).schema.encoder.width == 1
