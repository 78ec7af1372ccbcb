"""The trees that correct the prior, and the rule that nothing fitted or forecast sees a later row."""

import copy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import ssol
from ssol.inference.cases import Case, stack
from ssol.methods.forecaster.boosting import errors_on
from ssol.methods.forecaster.corrected import CorrectedPrior
from ssol.model.fitting import Fitting
from ssol.prepare.schema import item_rows
from ssol.training.rows import ForecastWindows
from tests.model.laws import days, fitted, flags, forecast, labels, median, medians, noise, split, stacked, table

HORIZON, ROWS, TESTED = 4, 300, 60
BRIEF = {"denoiser": {"steps": 1}, "operator": {"steps": 1, "pairs": 16}, "trees": {"count": 30, "origins": 1200}}
OPTIONS = {"known": ["offer"], "static": ["kind"], "columns": ["y"], "settings": BRIEF}


def shops(names="abcd"):
    """An offer adds, visits lead by two days, and an alarm of either sign, which no term holds, lifts later days."""
    tables = {}
    for name in names:
        seed = ord(name)
        offer, visits = flags(ROWS, 0.15, seed), noise(ROWS + 2, 6, seed)
        alarm = np.random.default_rng(seed).choice([-1.0, 0, 0, 1], ROWS // 4 + 1).repeat(4)
        y = -50 + 25 * offer + visits[:-2] + 10 * np.abs(alarm[:-4]) + noise(ROWS, 0.5, seed + 200)
        tables[name] = table(days(ROWS), y, offer=offer, visits=visits[2:], alarm=alarm[4:], kind="xy"[seed % 2])
    return stacked(tables)


def changed_from(whole, row):
    """With wild values in every channel from this row on."""
    whole, later = whole.copy(), whole["time"] >= days(ROWS)[row]
    for name in ("y", "visits", "alarm"):
        whole.loc[later, name] = 40 + noise(later.sum(), 300, len(name))
    return whole


@pytest.fixture(scope="module")
def model():
    model = ssol.fit(split(shops(), TESTED)[0], HORIZON, id="shop", quiet=True, **OPTIONS)
    prior = model.network.conditioner.prior
    assert "offer" in labels(model) and model.schema.attributes.columns
    assert prior.leaders.lags.tolist() == [0, 0, 2] and prior.trees.shifting > 0
    return model


def test_a_backtest_fits_what_the_earlier_rows_alone_give(model, monkeypatch):
    finish, models = Fitting.finish, []
    monkeypatch.setattr(Fitting, "finish", lambda self: models.append(finish(self)) or models[-1])
    whole = changed_from(shops(), -TESTED)
    whole.loc[whole["time"] >= days(ROWS)[-TESTED], "offer"] = 7
    ssol.backtest(whole, HORIZON, test=TESTED, origins=2, id="shop", quiet=True, **OPTIONS)
    assert models[0].schema.to_json() == model.schema.to_json()
    torch.testing.assert_close(models[0].network.state_dict(), model.network.state_dict(), rtol=0, atol=0)


def test_rows_after_an_origin_change_no_forecast_from_it(model):
    def made(whole):
        frame = model.backtest(whole, origins=6, forecasts=True, quiet=True).forecasts
        return frame[frame["origin"] < days(ROWS)[-20]].drop(columns="actual"), frame

    (before, all_before), (after, all_after) = made(shops()), made(changed_from(shops(), -20))
    assert 0 < len(before) < len(all_before) and not all_before["0.5"].equals(all_after["0.5"])
    pd.testing.assert_frame_equal(before, after)


def features_in_training(model, whole, origin):
    """[feature, lead]. The rows are scaled by the whole item and padded, as in a fit."""
    schema, item = model.schema, model.schema.read(whole).items[0]
    rows = schema.rows(item, schema.units(item.values), schema.layout.lookback, HORIZON)
    source = ForecastWindows(rows, torch.tensor([origin]), schema.layout)
    return errors_on(model.network.conditioner.prior, source, schema.drawn, 1, 0).features


def features_in_forecasting(model, whole, origin, monkeypatch):
    schema, item, features, found = model.schema, model.schema.read(whole).items[0], CorrectedPrior.features, []
    monkeypatch.setattr(CorrectedPrior, "features", lambda *given: found.append(features(*given)) or found[-1])
    timeline = schema.timeline(item_rows(item, slice(origin + HORIZON)))
    with torch.no_grad():
        model.network.conditioner.prior(
            stack(schema, [Case(item.id, item.values[:origin], *timeline, 0, 0, None)]).windows
        )
    return found[0][:, schema.drawn[0]]


def test_the_features_of_a_training_origin_see_no_later_row(model):
    before, after = (features_in_training(model, whole, 200) for whole in (shops(), changed_from(shops(), 204)))
    np.testing.assert_allclose(before, after, atol=0.02, rtol=0.02)
    at_once = features_in_training(model, changed_from(shops(), 200), 200)
    np.testing.assert_allclose(before, at_once, atol=0.02, rtol=0.02)
    assert not np.allclose(before, features_in_training(model, changed_from(shops(), 199), 200), atol=1)


@pytest.mark.parametrize("origin", [20, 200])
@pytest.mark.parametrize("logged", [False, True], ids=["plain", "logarithms"])
def test_the_features_are_the_same_in_training_and_forecasting(model, origin, logged, monkeypatch):
    whole, model = shops(), copy.deepcopy(model)
    whole["y"] += 100 + 0.5 * np.tile(np.arange(ROWS), 4)
    whole.loc[origin + 1, "offer"], whole.loc[origin - 1, "visits"] = 1, np.nan
    model.network.conditioner.prior.logs[:] = logged
    trained = features_in_training(model, whole, origin)
    np.testing.assert_allclose(
        features_in_forecasting(model, whole, origin, monkeypatch), trained, atol=0.02, rtol=0.02
    )


def test_a_saved_model_is_plain_data_that_forecasts_without_catboost(model, tmp_path):
    model.save(tmp_path / "model")
    assert {path.name for path in (tmp_path / "model").iterdir()} == {"model.json", "weights.safetensors"}
    for name, part in zip(("history", "future"), split(shops(), HORIZON, ["offer"]), strict=True):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    program = (
        "import sys; sys.modules['catboost'] = None; import numpy, ssol;"
        "numpy.save('paths', ssol.load('model').forecast('history.csv', future='future.csv')['b'].paths)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    own = model.forecast(tmp_path / "history.csv", future=tmp_path / "future.csv")["b"].paths
    np.testing.assert_array_equal(np.load(tmp_path / "paths.npy"), own)


def error(model, whole, leads=slice(None)):
    """The mean size of the median's errors at these leads, in the rows that the model never saw."""
    frame = model.backtest(whole, origins=60, forecasts=True, quiet=True).forecasts
    return (frame["actual"] - frame["0.5"]).abs().to_numpy().reshape(-1, model.horizon)[:, leads].mean()


@pytest.mark.parametrize("effort", [0, 0.2])
def test_a_warm_start_serves_other_items(model, effort):
    others = shops("cde")
    warm = ssol.fit(split(others, TESTED)[0], start_from=model, effort=effort, quiet=True)
    assert warm.schema.items == ("c", "d", "e") and [*warm.schema.attributes.items] == [*"cde"]
    others = others[others["shop"] == "e"]
    assert error(warm, others, slice(2)) < 0.8 * (others["y"] - others["y"].median()).abs().mean()


def with_and_without_trees(whole, horizon, **options):
    """The errors one step ahead."""
    model = fitted(split(whole, TESTED)[0], horizon, 1, settings=BRIEF, **options)
    with_trees = error(model, whole, 0)
    model.network.conditioner.prior.trees.leaves.zero_()
    return with_trees, error(model, whole, 0)


def test_trees_learn_an_error_that_the_prior_makes():
    """A value far from the level, on either side, is followed by a high one."""
    rng, y = np.random.default_rng(0), np.zeros((4, 400))
    for row in range(1, 400):
        y[:, row] = 1 - 1.8 * np.abs(y[:, row - 1]).clip(max=1) + rng.normal(0, 0.15, 4)
    with_trees, without = with_and_without_trees(stacked({f"s{n}": table(days(400), y[n]) for n in range(4)}), 2)
    assert with_trees < 0.8 * without


def test_trees_neither_gain_nor_lose_on_noise():
    whole = stacked({f"s{n}": table(days(400), noise(400, seed=n)) for n in range(4)})
    with_trees, without = with_and_without_trees(whole, 4)
    assert with_trees == pytest.approx(without, rel=0.015)


def test_static_attributes_tell_short_items_where_they_are_going():
    means = {f"s{n}": 0.25 * (-1) ** n * np.arange(16) for n in range(120)}
    tables = {
        name: table(days(16), mean + noise(16, seed=int(name[1:])), kind="rising" if mean[1] > 0 else "falling")
        for name, mean in means.items()
    }
    model = fitted(whole := stacked(tables), 4, 1, settings=BRIEF, static=["kind"])

    def miss(whole):
        return np.mean([np.abs(path - means[name][12:]) for name, path in medians(forecast(model, whole)).items()])

    told, untold = miss(whole), whole.drop(columns="kind")
    assert miss(untold) == told
    model.schema = replace(model.schema, attributes=replace(model.schema.attributes, items={}))
    assert miss(whole) == told < 0.95 * miss(untold), "An item that the model never saw has its own attributes."


@pytest.mark.parametrize("effort", [0, 1])
def test_one_series_gets_one_model_with_or_without_an_id(effort):
    named = shops("a").drop(columns="kind")
    options = {"known": ["offer"], "columns": ["y"], "settings": BRIEF}
    found = [
        median(forecast(fitted(one, HORIZON, effort, **options), one)) for one in (named, named.drop(columns="shop"))
    ]
    np.testing.assert_allclose(*found, atol=0.02 * named["y"].std())


def test_a_random_walk_at_default_effort_is_level_with_the_naive_forecast():
    whole = table(days(1400), noise(1400, seed=3).cumsum())
    model = ssol.fit(whole[:600], 7, quiet=True)
    frame = model.backtest(whole, origins=300, forecasts=True, quiet=True).forecasts
    last = whole.set_index("time")["y"][frame["origin"]].to_numpy()
    assert (frame["actual"] - frame["0.5"]).abs().mean() < 1.03 * (frame["actual"] - last).abs().mean()


def test_a_stuck_sensor_gets_a_band_on_the_tables_own_scale():
    hours, rng = np.arange(900), np.random.default_rng(0)
    load = 100 + np.sin(hours * np.pi / 12) + rng.normal(0, 0.2, len(hours))
    table = pd.DataFrame({"load": load}, pd.date_range("2024", periods=len(hours), freq="h"))
    model = ssol.fit(table, 48, lookback=24, effort=0.05, quiet=True)
    model.network.conditioner.share.fill_(0.5)
    table.iloc[-24:, 0] = [101.0] + [99.0] * 23
    low, high = np.quantile(model.forecast(table, samples=400).paths, [0.02, 0.98])
    assert 97 < low < 99 < high < 103


def test_small_counts_are_not_forecast_by_their_logarithm():
    whole = table(days(300), np.random.default_rng(0).poisson(1.4, 300).astype(float))
    model = fitted(whole, 7)
    model.network.conditioner.prior.logs.fill_(True)
    assert 13 <= forecast(model, whole).total()["0.95"].item() <= 21  # The law's is 15.


def test_trees_do_not_carry_one_boom_on_where_growth_levels_off():
    mean = 1000 / (1 + np.exp(-(np.arange(130) - 70) / 12))
    whole = table(pd.date_range("2021-01-03", periods=130, freq="W"), mean + noise(130, 6))
    assert median(forecast(fitted(whole, 40, 1), whole))[-1] == pytest.approx(mean[-1], rel=0.15)
