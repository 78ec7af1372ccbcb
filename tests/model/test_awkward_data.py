"""What real tables hold: gaps, constants, offsets, outliers, counts, nights, and items of every size."""

import numpy as np
import pandas as pd
import pytest

import ssol

ROWS = 1500
QUICK = {"effort": 0.05, "quiet": True}


def wave(rows=ROWS, seed=0):
    return np.sin(np.arange(rows) * np.pi / 12) + 0.1 * np.random.default_rng(seed).normal(size=rows)


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(1), ROWS + 24
    columns = {
        "plain": wave(rows),
        "constant": np.full(rows, 7.25),
        "offset": 1e12 + wave(rows),
        "tiny": 1e-12 * wave(rows),
        "spiked": np.where(np.isin(np.arange(rows), [100, 700, ROWS - 5]), 1e7, wave(rows)),
        "gappy": np.where(rng.random(rows) < 0.3, np.nan, wave(rows)),
        "trend": 0.05 * np.arange(rows) + wave(rows),
        "counts": rng.poisson(0.1, rows),
        "sun": np.maximum(0, np.sin(np.arange(rows) * np.pi / 12) - 0.01) * rng.uniform(200, 900, rows),
    }
    return pd.DataFrame(columns, index=pd.date_range("2024-01-01", periods=rows, freq="h"))


@pytest.fixture(scope="module")
def model(table):
    return ssol.fit(table[:ROWS], horizon=24, lookback=96, effort=0.2, quiet=True)


@pytest.fixture(scope="module")
def paths(model, table):
    result = model.forecast(table[:ROWS])
    return dict(zip(result.channels, np.moveaxis(result.paths, -1, 0), strict=True))


@pytest.mark.parametrize(
    ("channel", "unit"), [("plain", 1), ("offset", 1), ("tiny", 1e-12), ("spiked", 1), ("gappy", 1), ("trend", 1)]
)
def test_the_wave_is_forecast_whatever_comes_with_it(paths, table, channel, unit):
    assert np.nanmean(np.abs(np.median(paths[channel], 0) - table[channel][ROWS:])) < 0.25 * unit
    assert 0.03 * unit < paths[channel].std(0).mean() < 0.5 * unit


def test_a_constant_stays_constant(paths):
    assert (paths["constant"] == 7.25).all()


def test_sparse_counts_are_mostly_zero_and_never_negative(paths):
    assert paths["counts"].min() == 0 and (np.median(paths["counts"], 0) == 0).all()
    assert 0.03 < paths["counts"].mean() < 0.25 and (paths["counts"] == 0).mean() > 0.75


def test_the_sun_is_exactly_zero_at_night(paths, table):
    night = table["sun"][ROWS:].to_numpy() == 0
    alone = ssol.fit(table[["sun"]][:ROWS], horizon=24, effort=0.2, quiet=True).forecast(table[:ROWS]).paths[..., 0]
    for drawn in (alone, paths["sun"]):
        assert (drawn[:, night] == 0).all() and (np.median(drawn[:, ~night], 0) > 0).all()


def test_bounds_can_be_set_and_lifted(model, table):
    result = model.forecast(table[:ROWS], bounds={"plain": (-0.5, 0.25), "sun": None})
    plain, sun = (result.paths[..., result.channels.index(name)] for name in ("plain", "sun"))
    assert (plain.min(), plain.max()) == (-0.5, 0.25) and sun.min() < 0


def test_a_gap_in_the_last_rows_keeps_the_phase(model, table):
    history = table[:ROWS].copy()
    history.iloc[-30:, 0] = np.nan
    assert np.abs(model.forecast(history).mean()[:, 0] - table["plain"][ROWS:]).mean() < 0.3


def test_too_few_rows_gives_the_rows_found_and_needed(table):
    with pytest.raises(ssol.DataError, match=r"has 30 rows.* needs at least 63"):
        ssol.fit(table[:30], horizon=24, settings={"pretrained": False})
    with pytest.raises(ssol.DataError, match=r"has 2 rows.* needs at least 3"):
        ssol.fit(table[:2], horizon=24)


def test_items_keep_their_own_scale_and_do_not_depend_on_their_company():
    def item(name, rows, scale):
        stamps = pd.date_range("2024-01-01", periods=rows, freq="h")
        return pd.DataFrame({"site": name, "time": stamps, "load": scale * (5 + wave(rows, rows))})

    frame = pd.concat([item("007", 900, 1), item("big", 600, 1e6), item("stub", 2, 1)])
    model = ssol.fit(frame, horizon=12, id="site", **QUICK)
    result = model.forecast(pd.concat([frame, item("new", 240, 1e-3)]))
    assert result.item_ids == ["007", "big", "new"] and list(result.skipped) == ["stub"]
    for name, rows, scale in (("007", 900, 1), ("big", 600, 1e6), ("new", 240, 1e-3)):
        expected = 5 + np.sin(np.arange(rows, rows + 12) * np.pi / 12)
        assert np.abs(result[name].mean()[:, 0] / scale - expected).mean() < 0.3
    np.testing.assert_allclose(model.forecast(item("big", 600, 1e6))["big"].paths, result["big"].paths, rtol=1e-5)
    with pytest.raises(ssol.SettingError, match=r"result\[item_id\]"):
        _ = result.paths
