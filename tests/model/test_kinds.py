"""Paths keep to the kind of quantity that a series is, and to no limit that it has not shown."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.prepare.kinds import Kinds

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
INF, MONTHS = np.inf, np.arange(46)


def table(values, freq="D"):
    return pd.DataFrame({"time": pd.date_range("2020-01-01", periods=len(values), freq=freq), "y": values})


def paths_of(history, horizon, **options):
    model = ssol.fit(history, horizon, **{"effort": 0, "quiet": True} | options)
    return model.forecast(history, samples=400, quiet=True).paths


def uptime(rng):
    return np.minimum(100, 101 + 2 * rng.normal(size=600)).round(2)


def profit(rng):
    return 120 - 2.4 * MONTHS + 3 * rng.normal(size=46)


def meter(rng):
    return 5000 + rng.gamma(2, 5, 300).cumsum()


# Each law, with its floor, its ceiling and the way in which it counts.
LAWS = {
    "uptime": (uptime, 0, 100, 0),
    "a base load": (lambda rng: np.maximum(130, 140 + 20 * rng.normal(size=200)), 130, INF, 0),
    "a turbine": (lambda rng: (900 + 900 * rng.normal(size=400)).clip(-5, 2050), -5, 2050, 0),
    "a flag": (lambda rng: (rng.random(200) < 0.15) * 1.0, 0, 1, 0),
    "a fraction": (lambda rng: rng.beta(5, 5, 100), 0, 1, 0),
    "an exchange rate": (lambda rng: 0.85 + 0.002 * rng.normal(size=400).cumsum(), 0, INF, 0),
    "a share of 100": (lambda rng: 100 * rng.beta(6, 1, 300), 0, 100, 0),
    "a meter": (meter, 0, INF, 1),
    "a meter with gaps": (lambda rng: np.where(rng.random(300) < 0.5, np.nan, meter(rng)), 0, INF, 1),
    "a profit": (profit, -INF, INF, 0),
    "a profit that was level": (lambda rng: np.r_[120 + 3 * rng.normal(size=40), profit(rng)], -INF, INF, 0),
    "sales that fade": (lambda rng: 120 * 0.93**MONTHS * rng.lognormal(0, 0.08, 46), 0, INF, 0),
    "sales that level off": (lambda rng: 5 + 120 / (1 + np.exp(MONTHS / 5 - 5)) + rng.normal(size=46), 0, INF, 0),
    "autumn": (lambda rng: 70 + 60 * np.cos(np.arange(520) / 58.1) + rng.normal(size=520), 0, INF, 0),
    "counts": (lambda rng: rng.poisson(0.6, 400) * 1.0, 0, INF, 0),
    "noise under 100": (lambda rng: 80 + 5 * rng.normal(size=300), 0, INF, 0),
    "a price that has risen": (lambda rng: np.repeat([4.0, 5.0, 6.0], 90), 0, INF, 0),
    "a signed walk": (lambda rng: np.r_[-1, 1, rng.normal(size=300).cumsum()], -INF, INF, 0),
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", LAWS)
def test_each_law_is_seen_for_what_it_is(name, sign):
    law, floor, ceiling, direction = LAWS[name]
    for seed in range(10):
        values = sign * law(np.random.default_rng(seed))
        kinds = Kinds.from_json(Kinds.fit([values[:, None]], [False]).to_json())
        assert kinds.limits(values[None], False, 12)[:, 0].tolist() == sorted([sign * floor, sign * ceiling])
        assert kinds.directions_of(values[None], False).tolist() == [sign * direction]


def test_a_later_history_overrules_the_table():
    rng = np.random.default_rng(0)
    kinds = Kinds.fit([np.c_[uptime(rng)[:300], meter(rng)]], [False, False])
    later = np.array([[99, 100, 103.0], [7, np.nan, 5]])
    assert kinds.limits(later, False, 1).tolist() == [[0, 0], [INF, INF]]
    assert not kinds.directions_of(later, False).any()


def test_many_items_that_were_never_negative_hold_one_that_is_heading_there():
    items = [profit(np.random.default_rng(seed))[:, None] for seed in range(8)]
    assert Kinds.fit(items, [False]).limits(items[0].T, False, 12)[0] == 0


def test_each_item_keeps_to_its_own_kind():
    rng = np.random.default_rng(0)
    laws = {"uptime": uptime(rng), "meter": meter(rng), "returns": -rng.poisson(0.3, 300), "noise": rng.normal(size=99)}
    history = pd.concat(table(values).assign(item=name) for name, values in laws.items())
    result = ssol.fit(history, 30, id="item", effort=0, quiet=True).forecast(history, samples=400, quiet=True)
    assert result["uptime"].paths.max() == 100 and result["returns"].paths.max() == 0
    readings = np.c_[np.full(400, laws["meter"][-1]), result["meter"].paths[..., 0]]
    assert np.diff(readings).min() >= 0 and np.diff(readings).mean() == pytest.approx(10, rel=0.15)
    assert result["noise"].paths.min() < laws["noise"].min() and result["noise"].paths.max() > laws["noise"].max()


def test_a_counters_shorter_horizon_is_the_start_of_the_whole_and_bounds_overrule_it():
    history = table(np.random.default_rng(0).poisson(0.3, 200).cumsum())
    model = ssol.fit(history, 20, effort=0, quiet=True)
    whole = model.forecast(history).paths
    assert np.diff(whole, axis=1).min() == 0 > np.diff(model.forecast(history, bounds=None).paths, axis=1).min()
    np.testing.assert_array_equal(model.forecast(history, horizon=5).paths, whole[:, :5])


def test_a_profit_can_become_a_loss_unless_bounds_forbid_it():
    history = table(profit(np.random.default_rng(0)), "MS")
    assert (paths_of(history, 12).min(1) < 0).mean() > 0.8
    assert paths_of(history, 12, bounds="0:").min() == 0


def test_a_meter_never_runs_back_in_a_gap(monkeypatch):
    readings = 52000 + np.random.default_rng(0).gamma(2, 1, 400).cumsum()
    holed = table(readings, "h")
    holed.loc[np.r_[0:5, 150:222, 300, 390:400], "y"] = np.nan
    model = ssol.fit(holed, task="impute", effort=0.02, quiet=True)
    paths = model.impute(holed).paths[..., 0]
    assert np.diff(paths).min() >= 0 and np.abs(np.median(paths, 0) - readings)[150:222].mean() < 10
    monkeypatch.setattr("ssol.inference.fills._BLOCK_CELLS", 1)
    np.testing.assert_allclose(model.impute(holed).paths[..., 0], paths, rtol=0, atol=0.02)


@pytest.mark.parametrize("written", ["cells", "name", "across", "plain"])
def test_what_is_written_in_percent_is_a_share(written):
    shares = 60 + 1.1 * np.arange(30) + 0.7 * np.random.default_rng(0).normal(size=30)
    cells, plain = table([f"{share:.1f}%" for share in shares], "MS"), table(shares, "MS")
    across = pd.DataFrame([["north", *cells["y"]]], columns=["site", *cells["time"].astype(str)])
    history = {"cells": cells, "name": plain.rename(columns={"y": "y (%)"}), "across": across, "plain": plain}[written]
    highest = paths_of(history, 24).max()
    assert highest > 100 if written == "plain" else highest == 100


def test_a_fit_says_what_it_assumed(caplog):
    rng = np.random.default_rng(0)
    history = table(uptime(rng)[:300]).assign(meter=meter(rng), given=meter(rng), signed=rng.normal(size=300))
    with caplog.at_level("INFO", "ssol"):
        ssol.fit(history, 7, effort=0, bounds={"given": None})
        ssol.fit(table(profit(rng), "MS"), 12, effort=0)
    assert [message for message in caplog.messages if message.startswith("Assumed")] == [
        "Assumed: 'y' between 0 and 100; 'meter' never falling; 'meter' never below 0. --bounds overrules this.",
        "Assumed: 'y' free to pass zero. --bounds overrules this.",
    ]


def test_a_model_without_the_prior_drops_a_limit_that_later_rows_have_passed():
    rng = np.random.default_rng(0)
    whole = table(np.r_[uptime(rng)[:200], 120 + rng.normal(size=100)])
    model = ssol.fit(whole[:200], 3, lookback=8, effort=0.01, settings={"pretrained": False}, quiet=True)
    assert model.forecast(whole[:200]).paths.max() == 100
    assert model.backtest(whole, samples=20, forecasts=True, quiet=True).forecasts["0.5"].iloc[-1] > 110


def test_a_flag_has_the_chances_of_its_law():
    rng, weekend = np.random.default_rng(0), np.arange(714) % 7 > 4
    weekly, spells = np.where(weekend, 0.8, 0.2), (rng.random(700) < 0.1).cumsum() % 2
    history = table((rng.random(700) < weekly[:700]) * 1).assign(spells=spells)
    paths = paths_of(history, 14)
    assert set(np.unique(paths)) == {0, 1}
    assert np.abs(paths[..., 0].mean(0) - weekly[700:]).mean() < 0.06
    assert np.abs(paths[..., 1].mean(0) - 0.5 - (spells[-1] - 0.5) * 0.8 ** np.arange(1, 15)).mean() < 0.08


def test_a_known_column_opens_a_day_that_was_always_shut():
    rng, days = np.random.default_rng(0), np.arange(434)
    is_open = (days % 7 != 6) & (days % 31 != 5) | (days == 426)
    history = table(np.where(days < 420, rng.normal(100, 5, 434) * is_open, np.nan)).assign(open=is_open * 1)
    paths = paths_of(history, 14, known="open")[..., 0]
    assert np.median(paths[:, 6]) == pytest.approx(100, abs=10) and not paths[:, 13].any()
