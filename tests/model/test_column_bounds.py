"""Bounds that name a known or static column."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.cli.main import main
from ssol.model.fitting import Fitting

PRIOR = {"effort": 0, "quiet": True, "id": "plant"}
SIZES = {"a": 51.3, "b": 47.7}


@pytest.fixture(scope="module")
def plants():
    """Output of about 50, and a capacity that is cut to a third of that on the last day's afternoon."""
    stamps, rng = pd.date_range("2024-01-01", periods=24 * 8, freq="h"), np.random.default_rng(0)
    capacity = np.where(stamps >= "2024-01-08 12:00", 17.1, 90.1)
    table = pd.concat(
        pd.DataFrame({"time": stamps, "plant": name, "size": size, "capacity": capacity})
        for name, size in SIZES.items()
    )
    return table.assign(load=50 + 3 * rng.normal(size=len(table))).reset_index(drop=True)


@pytest.fixture(scope="module")
def model(plants, tmp_path_factory):
    folder, bounds = tmp_path_factory.mktemp("plants") / "model", {"load": (0, "capacity")}
    ssol.fit(plants[plants.time < "2024-01-06"], 24, known="capacity", static="size", bounds=bounds, **PRIOR).save(
        folder
    )
    return ssol.load(folder)


@pytest.mark.parametrize("gap", [0, 6])
def test_a_known_column_bounds_each_step_and_so_the_totals_and_the_bands(plants, model, gap):
    asked = {"future": plants[plants.time >= f"2024-01-08 {gap:02}:00"], "gap": gap, "samples": 20}
    result, cut = model.forecast(plants[plants.time < "2024-01-08"], **asked), 12 - gap
    assert (result["a"].paths[:, :cut] > 17.1).all() and result["a"].paths[:, cut:].max() == 17.1
    assert result.summed().paths[:, cut:].max() == 34.2
    for answer, capacity in ((result, 17.1), (result.summed(), 34.2)):
        upper = answer.path_band().set_index("timestamp")["upper"]
        assert (upper[upper.index.hour >= 12] <= capacity).all() and (upper[upper.index.hour < 12] > 50).all()
    assert model.forecast(plants[plants.time < "2024-01-08"], bounds=None, **asked)["a"].paths[:, cut:].max() > 17.1


def test_a_static_column_bounds_each_item(plants, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plants.drop(columns="capacity").to_csv("plants.csv", index=False)
    flags = "--id plant --static size --horizon 6 --effort 0 --bounds load=0:size --paths paths.csv --out f.csv"
    assert main(["forecast", "plants.csv", *flags.split()]) == 0
    assert pd.read_csv("paths.csv").groupby("item_id")["value"].max().to_dict() == SIZES


@pytest.mark.parametrize("timing", [{}, {"issued_at": "05:00", "gap": 6, "horizon": 12}])
def test_a_backtest_and_its_baselines_keep_to_the_column(plants, model, timing):
    table = plants.assign(load=plants.load.clip(upper=plants.capacity))
    result = model.backtest(table, samples=10, forecasts=True, quantiles=0.95, quiet=True, **timing)
    assert result.forecasts.set_index("timestamp")["0.95"].loc[lambda q: q.index >= "2024-01-08 12:00"].max() == 17.1
    assert result.by_lead["naive"]["mae"][-1] < 6


def test_gaps_are_filled_within_the_column(plants):
    table = plants.assign(load=plants.load.mask(plants.time.dt.hour == 15))
    options = {"id": "plant", "known": "capacity", "static": "size", "bounds": {"load": ":capacity"}}
    result = Fitting(table, task="impute", lookback=16, quiet=True, **options).model.impute(table, samples=4)["a"]
    assert result.paths[:, -9].max() == 17.1 and result.paths[:, -33].min() > 17.1 and result.paths[:, -1].min() > 17.1


@pytest.mark.parametrize(
    ("bounds", "changes", "words"),
    [
        ("0:capacty", {}, "neither a number nor a known or static column"),
        ("20:capacity", {}, "come to 20:17.1"),
        ("0:size", {"size": "large"}, "holds text"),
        ("0:size", {"size": lambda table: table["size"].where(table.plant == "a")}, "no value for item 'b'"),
    ],
)
def test_a_column_that_cannot_bound_is_refused(plants, bounds, changes, words):
    with pytest.raises(ssol.InputError, match=words):
        Fitting(plants.assign(**changes), horizon=3, known="capacity", static="size", bounds=bounds, **PRIOR)
