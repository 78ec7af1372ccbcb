"""Changes and short histories with one right answer, which no table could teach before they happen."""

import numpy as np
import pandas as pd
import pytest

import ssol

EFFORTS = pytest.mark.parametrize("effort", [0, 0.1])


def table(values, freq="D", **known):
    return pd.DataFrame({"sold": values, **known}, pd.date_range("2015-01-01", periods=len(values), freq=freq))


def band(history, horizon, future=None, **options):
    """[3, lead]: the 5, 50 and 95% points."""
    model = ssol.fit(history, horizon, quiet=True, **options)
    return model.forecast(history, future=future, samples=400).quantiles([0.05, 0.5, 0.95])[..., 0]


def steady(rows=400):
    return np.random.default_rng(1).normal(40 + 3 * np.sin(np.arange(rows) * 2 * np.pi / 7), 1.5)


@EFFORTS
@pytest.mark.parametrize(
    ("values", "right", "within"),
    [
        pytest.param(steady() + 200 * (np.arange(400) >= 394), 240, 15, id="a new level"),
        pytest.param(steady() + 200 * (np.arange(400) == 397), 40, 6, id="a lone spike"),
        pytest.param(steady() * (1 + 999 * (np.arange(400) // 4 == 97)), 40, 6, id="four rows in other units"),
        pytest.param(np.r_[np.zeros(200), np.random.default_rng(1).poisson(60, 9)], 60, 15, id="a launch"),
        pytest.param(np.r_[np.random.default_rng(1).poisson(60, 200), np.zeros(9)], 0, 1, id="an end of sales"),
    ],
)
def test_a_lasting_change_is_followed_and_a_spike_is_not(values, right, within, effort):
    assert np.abs(band(table(values), 7, effort=effort)[1] - right).max() < within


@EFFORTS
@pytest.mark.parametrize("days", [np.arange(15, 500, 81), np.arange(421, 510, 9)], ids=["seldom", "lately"])
def test_a_known_column_acts_in_full(days, effort):
    offer = np.isin(np.arange(507), [*days, 502]).astype(float)
    whole = table(steady(507) + 90 * offer, offer=offer)
    median = band(whole[:500], 7, whole[500:][["offer"]], known="offer", effort=effort)[1]
    np.testing.assert_allclose(median, 40 + 90 * offer[500:], atol=9)


def test_a_known_column_that_first_moves_in_the_held_out_rows_is_not_diluted():
    offer = np.isin(np.arange(744), np.arange(643, 744, 10)).astype(float)
    whole = table(steady(744) + 150 * offer, offer=offer)
    median = band(whole[:730], 14, whole[730:][["offer"]], known="offer", effort=0.3)[1]
    np.testing.assert_allclose(median, 40 + 150 * offer[730:], atol=12)


def test_a_known_column_in_other_units_gets_a_warning(caplog):
    whole = table(steady(107), price=np.random.default_rng(0).uniform(2, 3, 107))
    model = ssol.fit(whole[:100], 7, known="price", effort=0, quiet=True)
    model.forecast(whole[:100], future=whole[100:][["price"]])
    assert "price" not in caplog.text
    model.forecast(whole[:100], future=100 * whole[100:][["price"]])
    assert "'price'" in caplog.text


@EFFORTS
def test_three_rows_get_a_band_that_widens_and_a_warning(effort, caplog):
    low, median, high = band(table([52.0, 57.0, 55.0], "YS"), 10, effort=effort)
    assert 50 < median[0] < 62 and high[0] - low[0] > 5 and high[-1] - low[-1] > 1.5 * (high[0] - low[0])
    assert "history is short" in caplog.text


def test_a_model_serves_any_shorter_horizon_with_the_first_rows_of_its_paths():
    history = table(steady())
    model = ssol.fit(history, 14, effort=0, quiet=True)
    np.testing.assert_array_equal(model.forecast(history, horizon="5d").paths, model.forecast(history).paths[:, :5])
    with pytest.raises(ssol.SettingError, match="14"):
        model.forecast(history, horizon=15)


@pytest.mark.parametrize(("freq", "period", "cycles"), [("s", 37, (37,)), ("h", 23.7, (24,)), ("MS", 12, (12,))])
def test_cycles_come_from_the_data_and_a_near_miss_is_the_calendars(freq, period, cycles):
    wave = np.random.default_rng(0).normal(np.sin(np.arange(400) * 2 * np.pi / period), 0.2)
    assert ssol.fit(table(wave, freq), 5, effort=0, quiet=True).schema.layout.cycles == cycles


def test_a_stated_season_is_used_where_two_repeats_could_not_reveal_it():
    shape = np.random.default_rng(0).normal(50, 10, 17)
    history = table(np.random.default_rng(1).normal(np.tile(shape, 3)[:40], 0.3), "s")
    assert np.abs(band(history, 11, season=17, effort=0)[1] - shape[6:]).mean() < 2.5
    with pytest.raises(ssol.SettingError, match="one or two cycles"):
        ssol.fit(history, 11, season="2,3,4")


def test_a_saved_model_needs_no_shipped_weights(tmp_path, monkeypatch):
    history = table(steady())
    model = ssol.fit(history, 7, effort=0, quiet=True)
    model.save(tmp_path / "model")
    monkeypatch.setattr("ssol.methods.forecaster.prior.PATH", tmp_path / "absent.npz")
    np.testing.assert_array_equal(ssol.load(tmp_path / "model").forecast(history).paths, model.forecast(history).paths)
