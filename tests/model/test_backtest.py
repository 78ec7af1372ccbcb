import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ssol
from pipeline.panels import panel_of_array
from ssol.backtesting.origins import earlier_rows
from ssol.backtesting.scoring import choose_season
from ssol.messages import log, silence

QUICK = {"effort": 0, "quiet": True, "lookback": 24}
METRICS = {"mae", "rmse", "mase", "wape", "bias", "crps", "scaled_crps", "energy_score", "coverage"}


def hourly(rows=700, seed=0):
    rng, day = np.random.default_rng(seed), np.sin(2 * np.pi * np.arange(rows) / 24)
    columns = {"load": 100 + 30 * day + 5 * rng.normal(size=rows), "heat": day + 0.2 * rng.normal(size=rows)}
    return pd.DataFrame(columns, index=pd.date_range("2024-01-01", periods=rows, freq="h", name="time"))


@pytest.fixture(scope="module")
def model():
    return ssol.fit(hourly()[:400], 6, **QUICK | {"effort": 0.01})


@pytest.fixture(scope="module")
def result(model):
    return model.backtest(hourly(), samples=20)


def test_seen_rows_are_left_out_and_it_says_so(result):
    assert (result.rows_left_out, result.seen_until, result.origins) == (400, "2024-01-17 15:00", 200)
    assert pd.Timestamp(result.first_origin) > pd.Timestamp(result.seen_until)
    assert "Left out 400 rows up to 2024-01-17 15:00" in str(result)
    assert str(result).split("\n\n")[-1].startswith("Verdict: ")


def test_every_metric_comes_in_every_breakdown(result):
    assert list(result.models) == ["ssol", "naive", "seasonal_naive"]
    assert set(result.to_frame()) >= METRICS | {"coverage_time_sum", "coverage_channel_sum"}
    for by, rows, sums in (("channel", 2, "coverage_time_sum"), ("lead", 6, "coverage_channel_sum")):
        frame = result.to_frame(by)
        assert len(frame) == 3 * rows and frame[[*METRICS, sums]].notna().all().all()
        assert frame[frame.model == "ssol"].mae.mean() == pytest.approx(result.models["ssol"]["mae"])
    assert result.to_frame("item").empty


def test_the_baselines_errors_are_those_worked_by_hand(model):
    values = hourly(450).to_numpy()
    found, origins = model.backtest(hourly(450), samples=20), np.arange(400, 445)[:, None]
    rows, usual = origins + np.arange(6), np.abs(values[24:400] - values[:376]).mean(0)
    assert (found.origins, found.season) == (45, 24)
    for name, repeated in (("naive", origins - 1), ("seasonal_naive", rows - 24)):
        errors = np.abs(values[rows] - values[repeated])
        assert found.models[name]["mae"] == pytest.approx(errors.mean(), rel=1e-5)
        assert found.models[name]["rmse"] == pytest.approx(np.sqrt(np.square(errors).mean()), rel=1e-5)
        assert found.models[name]["wape"] == pytest.approx(errors.sum() / np.abs(values[rows]).sum(), rel=1e-5)
        assert found.models[name]["mase"] == pytest.approx((errors / usual).mean(), rel=1e-5)


def test_no_forecast_sees_the_rows_that_it_is_scored_on(model):
    table, changed = hourly(406), hourly(406)
    changed.iloc[400:] += 1000
    first, second = (model.backtest(one, samples=20) for one in (table, changed))
    assert (first.origins, first.verdict.outcome) == (1, "too_few")
    assert np.array_equal(first.fans[0].curves, second.fans[0].curves)
    for name in first.models:
        assert second.models[name]["width"] == pytest.approx(first.models[name]["width"], rel=1e-3)
        assert second.models[name]["mae"] > 900


def test_one_seed_gives_one_result_and_no_seed_moves_the_origins(model, result):
    assert model.backtest(hourly(), samples=20) == result
    other = model.backtest(hourly(), samples=20, seed=1)
    assert other.models["ssol"] != result.models["ssol"]
    assert other.models["naive"]["mae"] == pytest.approx(result.models["naive"]["mae"])


def test_gaps_are_not_scored(model):
    table = hourly(500)
    table.iloc[420:460] = np.nan
    table.iloc[:470, 1] = np.nan
    found = model.backtest(table, samples=20)
    assert found.by_channel["ssol"]["heat"]["cells"] == 6 * (495 - 471)
    assert len({scores["cells"] for scores in found.models.values()}) == 1
    assert all(np.isfinite(list(scores.values())).all() for scores in found.models.values())


def test_a_channel_that_began_late_has_baseline_bands_as_wide_as_any(model):
    late = hourly()
    late.iloc[:330, 1] = np.nan
    whole, short = (
        model.backtest(table, origins=30).by_channel["seasonal_naive"]["heat"] for table in (hourly(), late)
    )
    assert short["width"] == pytest.approx(whole["width"], rel=0.1)


def test_rivals_share_origins_that_none_of_them_saw(model):
    later = ssol.fit(hourly()[["heat", "load"]][:500], 6, **QUICK)
    found = model.backtest(hourly(), rivals={"later": later, "itself": model}, samples=20)
    assert found.rows_left_out == 500
    assert found.models["itself"] == found.models["ssol"] and found.comparisons["itself"].outcome == "level"
    alone = later.backtest(hourly(), samples=20)
    assert found.by_channel["later"]["heat"] == pytest.approx(alone.by_channel["ssol"]["heat"], rel=1e-4)
    with pytest.raises(ssol.SettingError, match="another name"):
        model.backtest(hourly(), rivals={"naive": later})


def test_memory_does_not_grow_with_the_origins(model):
    def peak(origins):
        tracemalloc.start()
        model.backtest(table, origins=origins, samples=5000)  # 40 origins are then two batches
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    table = hourly()
    assert peak(160) < 1.1 * peak(40)


def test_items_are_cut_at_one_time_and_scored_apart_with_their_known_columns():
    parts = {
        "007": hourly(500),
        "big": 100 * hourly(480, 1)[100:],
        "late": hourly(500, 2)[430:],
        "over": hourly(200, 3),
        "brief": hourly(8, 4),
    }
    table = pd.concat(parts, names=["site"]).reset_index()
    table["open"] = np.where(table.time.dt.hour < 12, "yes", "no")
    found = ssol.backtest(table, "6h", id="site", known=["open"], columns=["load"], test=100, samples=20, **QUICK)
    assert (found.seen_until, found.channels) == ("2024-01-16 19:00", ["load"])
    assert found.item_ids == ["007", "big", "late", "over"] and "others at those times: 'over'." in str(found)
    naive = found.by_item["seasonal_naive"]
    assert naive["big"]["mae"] > 50 * naive["007"]["mae"]
    assert naive["big"]["mase"] == pytest.approx(naive["007"]["mase"], rel=0.3)
    assert "true future of 'open'" in str(found) and "history before them: 'brief'" in str(found)


def test_a_baseline_wins_on_an_exact_repeat_beside_a_constant():
    table = pd.DataFrame({"wave": np.tile([3.0, 9, 4, 1, 7, 2, 8], 60), "still": 5.0})
    found = ssol.backtest(table.set_index(pd.date_range("2020-01-01", periods=420)), 7, samples=20, **QUICK)
    assert found.origins >= 100 and found.verdict.outcome == "worse" and "seasonal naive" in found.verdict.headline
    assert found.by_channel["ssol"]["still"]["mase"] is None
    json.dumps(found.to_json(), allow_nan=False)


def test_a_random_walk_without_times_shows_no_skill():
    walk = pd.DataFrame({"price": np.random.default_rng(0).normal(size=1500).cumsum()})
    found = ssol.backtest(walk, 5, samples=40, **QUICK | {"effort": 0.01})
    assert found.verdict.outcome == "level" and found.seen_until == "row 1199"


@pytest.mark.parametrize(("rows", "horizon", "kept"), [(10_000, 24, 2000), (300, 7, 106), (144, 12, 48), (52, 12, 13)])
def test_enough_rows_are_kept_back_for_a_hundred_origins_where_the_data_allows(rows, horizon, kept):
    panel = panel_of_array(np.ones((rows, 1)), ["a"])
    assert rows - len(earlier_rows(panel, horizon, None, 39).items[0].values) == kept


def test_the_seasonal_baseline_takes_the_cycle_that_serves_it_best(model):
    schema = replace(model.schema, layout=replace(model.schema.layout, cycles=(24, 168)))
    rng = np.random.default_rng(0)
    weekly = np.tile(rng.normal(size=168), 8)[:, None]
    daily = (np.tile(rng.normal(size=24), 56) + 0.1 * rng.normal(size=1344).cumsum())[:, None]
    assert (choose_season(schema, weekly), choose_season(schema, daily)) == (168, 24)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"horizon": 699}, "has 700 rows, and a backtest of 699 steps needs at least 702"),
        ({"horizon": 6, "test": 3}, "at least 6"),
        ({"horizon": 6, "origins": 0}, "origins is 0"),
        ({"horizon": 6, "samples": 0}, "samples"),
        ({"horizon": 6, "task": "impute"}, "horizon"),
        ({"horizon": 6, "colour": "red"}, "colour"),
        ({}, "needs a horizon"),
    ],
)
def test_bad_requests_are_refused_before_training(monkeypatch, keywords, words):
    monkeypatch.setattr("ssol.model.fitting.Fitting.run", lambda *_: pytest.fail("Training began."))
    with pytest.raises(ssol.InputError, match=words):
        ssol.backtest(hourly(), **keywords)


@pytest.mark.parametrize(
    ("fitted", "tested", "seen"),
    [
        *(
            (one, other, 30)
            for pair in ("MS ME", "QS QE", "YS YE", "SMS SME")
            for one, other in permutations(pair.split())
        ),
        ("BMS", "BME", 30),
        ("W-MON", "W-SUN", 30),
        ("W-SUN", "W-MON", 31),  # the Sunday may have opened its week
    ],
)
def test_a_period_that_the_model_saw_is_left_out_whichever_day_stamps_it(fitted, tested, seen):
    def stamped(rows, freq):
        return hourly(rows).set_axis(pd.date_range("1990-01-01", periods=rows, freq=freq, name="time"))

    table = stamped(36, tested)
    found = ssol.fit(stamped(30, fitted), 2, effort=0, quiet=True).backtest(table, samples=4)
    assert (found.rows_left_out, pd.Timestamp(found.first_origin)) == (seen, table.index[seen])


def test_a_warm_start_on_earlier_rows_is_not_tested_on_those_that_its_first_model_saw(model):
    warm = ssol.fit(hourly(300), start_from=model, effort=0, quiet=True)
    assert warm.backtest(hourly(420), samples=4).rows_left_out == 400


def test_a_trial_in_one_thread_silences_no_other(caplog):
    entered, said = threading.Event(), threading.Event()

    def trial():
        with silence():
            entered.set()
            log.warning("twice")
            said.wait(60)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(trial)
        entered.wait(60)
        log.warning("heard")
        said.set()
    assert caplog.messages == ["heard"]


def test_warnings_stay_on_after_backtests_in_threads(model, caplog):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: model.backtest(hourly(420), samples=4), range(8)))
    assert all(one == found[0] for one in found)
    model.forecast(hourly(5))
    assert "The history is short" in caplog.text


def test_a_table_that_the_model_saw_is_refused(model):
    with pytest.raises(ssol.DataError, match=r"saw the rows up to 2024-01-17 15:00.*give newer rows"):
        model.backtest(hourly(403))


@pytest.mark.parametrize("version", [1, 2])
def test_json_of_every_format_still_loads_and_is_within_what_is_written(version, result, tmp_path):
    stored = json.loads((Path(__file__).parent / "fixtures" / f"backtest-{version}.json").read_text())
    loaded = ssol.Backtest.from_json(stored)
    assert loaded.to_json() == stored and stored["verdict"]["headline"] in str(loaded)
    result.write_json(tmp_path / "b.json")
    written = json.loads((tmp_path / "b.json").read_text())
    assert ssol.Backtest.from_json(written) == result
    assert set(written) >= set(stored) and set(written["models"]["ssol"]) >= set(stored["models"]["ssol"])
    with pytest.raises(ssol.DataError, match="upgrade"):
        ssol.Backtest.from_json(stored | {"format_version": 3})
