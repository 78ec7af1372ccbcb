"""Odd values, on tables whose law is known."""

from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import ssol
from ssol.cli.main import main
from ssol.inference.anomalies import Rarity, surprise, value_at
from ssol.inference.cases import cases_at, quantiles_of, rolling_forecasts
from ssol.nets.quantiles import knot_scores

RELEASED = Path(__file__).parent / "fixtures/model-1"
ROWS, NOON, NIGHT = 24 * 42, 60.0, 20.0


def load(rows=ROWS, seed=0):
    stamps = pd.date_range("2024-01-01", periods=rows, freq="h")
    day = (1 - np.cos(2 * np.pi * stamps.hour.to_numpy() / 24)) / 2
    values = NIGHT + (NOON - NIGHT) * day + np.random.default_rng(seed).normal(size=rows)
    return pd.DataFrame({"timestamp": stamps, "load": values})


def rows_of(found, table):
    return pd.Index(table.timestamp).get_indexer(found.timestamp).tolist()


@pytest.fixture(scope="module")
def model():
    return ssol.fit(load(), horizon=7, effort=0.1, quiet=True)


def test_a_noon_load_that_would_be_normal_at_night_is_odd_and_its_neighbours_are_not(model):
    table, noon = load(seed=1), 24 * 30 + 12
    table.loc[noon, "load"] = NIGHT
    table.loc[800:802, "load"] *= 1000
    found = model.anomalies(table, rate=1e-7)
    assert rows_of(found, table) == [noon, 800, 801, 802]
    assert list(found) == ["timestamp", "channel", "value", "expected", "lower", "upper", "probability"]
    odd = found.iloc[0]
    assert (odd.channel, odd.value) == ("load", NIGHT) and odd.probability < 1e-9
    assert NOON - 12 < odd.lower < odd.expected < odd.upper < NOON + 12


def test_a_move_that_lasts_is_odd_only_at_first(model):
    table = load(seed=2)
    table.loc[500:, "load"] += 15
    rows = rows_of(model.anomalies(table, rate=1e-5), table)
    assert rows[0] == 500 and rows[-1] < 600


@pytest.mark.parametrize("rate", [0.003, 0.03])
def test_false_alarms_come_at_the_rate_asked_for(model, rate):
    found = model.anomalies(load(6000, seed=3), rate=rate)
    assert 0.5 < len(found) / (rate * found.judged) < 2
    assert ((found.value < found.lower) | (found.value > found.upper)).all() and (found.probability < rate).all()


def test_gaps_are_not_odd_and_the_last_row_is_judged(model):
    table = load(seed=4)
    table.loc[400:430, "load"], table.loc[ROWS - 1, "load"] = np.nan, 90
    assert rows_of(model.anomalies(table, rate=1e-6), table) == [ROWS - 1]


def test_the_command_names_the_item_draws_it_and_heeds_a_known_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offer = (np.random.default_rng(0).random(400) < 0.15) * 1.0
    sites = [load(400, seed).assign(site=site, offer=offer) for seed, site in enumerate(["=a", "b"])]
    for site in sites:
        site["load"] += 10 * offer
    sites[1].loc[300, "load"] += 100
    pd.concat(sites).to_csv("sites.csv", index=False)
    words = "anomalies sites.csv --id site --known offer --effort 0.1 --rate 1e-7 --out odd.csv --plot odd.svg"
    assert main(words.split()) == 0
    found = pd.read_csv("odd.csv", parse_dates=["timestamp"])
    assert found[["item_id", "timestamp"]].to_numpy().tolist() == [["b", sites[1].timestamp[300]]]
    assert "1 odd value among" in Path("odd.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("rate", [0, 0.5, "often", np.nan])
def test_a_rate_out_of_range_is_refused(model, rate):
    with pytest.raises(ssol.SettingError, match="rate of false alarms"):
        model.anomalies(load(), rate=rate)


def test_a_table_too_short_to_judge_says_so(model):
    with pytest.raises(ssol.DataError, match="before it judges one"):
        model.anomalies(load(6))


@pytest.mark.parametrize("name", ["forecast", "paper"])
def test_rolling_quantiles_are_those_of_the_paths(name):
    model = ssol.load(RELEASED / name)
    item = model.schema.read(RELEASED / "table.csv").items[0]
    asked = model.schema, model.network, item, np.array([len(item.values) - model.horizon])
    [quantiles], [drawn] = quantiles_of(*asked[:2], cases_at(asked[0], *asked[2:], 0)), rolling_forecasts(*asked, 400)
    assert quantiles.shape == (1, len(knot_scores()), *drawn.paths.shape[2:])
    assert (np.diff(quantiles, axis=1) >= 0).all()
    for knot in (6, 9, 12):
        level = NormalDist().cdf(float(knot_scores()[knot]))
        moving = np.ptp(quantiles, axis=1, keepdims=True) > 0
        assert (drawn.paths < quantiles[:, [knot]]).mean(where=moving) < level + 0.1
        assert (drawn.paths <= quantiles[:, [knot]]).mean(where=moving) > level - 0.1


def test_surprise_under_a_normal_law_is_the_normal_score():
    knots, scores = 5 + 2 * np.linspace(-2.7, 2.7, 7)[:, None], np.array([-9, -1.96, 0.2, 4])
    assert surprise(knots, 5 + 2 * scores, np.zeros(1)) == pytest.approx(scores)
    assert value_at(knots, scores, np.zeros(1)) == pytest.approx(5 + 2 * scores)


def test_rarity_mends_a_model_that_is_too_sure():
    scores = 1.5 * np.random.default_rng(0).normal(size=(20_000, 1))
    assert Rarity.fit(scores).limit(0.001) == pytest.approx(1.5 * 3.29, rel=0.05)


def test_items_checked_side_by_side_and_in_any_batches_are_judged_as_each_alone(monkeypatch):
    tables = [load(rows, seed).assign(site=f"site {seed}") for seed, rows in enumerate((150, 260, 200))]
    for number, table in enumerate(tables):
        table.loc[[90 + number, 91 + number, 130], "load"] += 40
    model = ssol.fit(pd.concat(tables), horizon=7, id="site", effort=0, quiet=True)
    together = model.anomalies(pd.concat(tables)).checked
    monkeypatch.setattr("ssol.inference.anomalies._MOST_CELLS", 0)
    monkeypatch.setattr("ssol.inference.anomalies._likely_glitches", lambda values: np.zeros(0, int))
    for number, table in enumerate(tables):
        ((name, alone),) = model.anomalies(table).checked.items()
        np.testing.assert_allclose(together[name].expected, alone.expected, atol=1e-2)
        assert together[name].odd[[90 + number, 91 + number, 130]].all()


@pytest.mark.parametrize("tail", [np.inf, 5])
def test_a_crowd_of_odd_scores_does_not_raise_the_limit_but_a_heavy_tail_does(tail):
    sound = t.ppf((np.arange(3000) + 0.5) / 3000, tail)[:, None] * 0.75
    alone = Rarity.fit(sound).limit(0.01)
    assert alone == pytest.approx(0.75 * t.ppf(0.995, tail), rel=0.05)
    if tail == np.inf:
        assert Rarity.fit(np.vstack((sound, np.linspace(3.5, 5.5, 45)[:, None]))).limit(0.01) == pytest.approx(alone)


def test_spikes_in_one_row_of_seventy_do_not_hide_each_other():
    values, rows = np.random.default_rng(0).normal(size=(720, 2)).cumsum(0), np.linspace(240, 710, 10).astype(int)
    values[rows] += 9
    table = pd.DataFrame(values, columns=["a", "b"]).assign(timestamp=pd.date_range("2024", periods=720, freq="h"))
    found = ssol.fit(table, horizon=7, effort=0, quiet=True).anomalies(table)
    assert np.isin(rows_of(found, table), rows).sum() >= 18 and len(found) <= 23
