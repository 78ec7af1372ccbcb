"""The parts of a forecast, against the parts that made the data."""

import numpy as np
import pandas as pd
import pytest

import ssol

ROWS, HORIZON = 24 * 70, 48


def made(seed=0):
    rng, hours = np.random.default_rng(seed), np.arange(ROWS + HORIZON)
    price, offer = rng.normal(5, 1, len(hours)), (rng.random(len(hours)) < 0.15).astype(float)
    daily = 12 * np.sin(hours * 2 * np.pi / 24)
    parts = {
        "level and trend": 100 + 0.01 * hours - 4 * price[:ROWS].mean(),
        "daily cycle": daily,
        "weekly cycle": 8 * np.cos(hours * 2 * np.pi / 168),
        "price": -4 * (price - price[:ROWS].mean()),
        "offer": 15 * offer,
    }
    load = sum(parts.values()) + rng.normal(size=len(hours))
    stamps = pd.date_range("2024-01-01", periods=len(hours), freq="h")
    return pd.DataFrame({"load": load, "price": price, "offer": offer}, stamps), parts


def forecast(table, **options):
    model = ssol.fit(table[:ROWS], HORIZON, known=["price", "offer"], quiet=True, **options)
    return model.forecast(table[:ROWS], future=table[ROWS:][["price", "offer"]], samples=400)


def by_part(explanation):
    return explanation.pivot(index="timestamp", columns="part", values="value")


@pytest.mark.parametrize("effort", [0, 0.1])
def test_each_part_is_near_the_true_one(effort):
    table, truth = made()
    result = forecast(table, effort=effort)
    parts = by_part(result.explain())
    assert set(parts) == {*truth, "networks"}
    for name, true in truth.items():
        assert np.abs(parts[name] - true[ROWS:]).mean() < 0.15 * np.abs(true[ROWS:]).mean(), name
    assert np.abs(parts["level and trend"] - truth["level and trend"][ROWS:]).max() < 2
    np.testing.assert_allclose(parts.sum(axis=1), result.quantiles(0.5)[0, :, 0])


def shops():
    rng, days = np.random.default_rng(0), pd.date_range("2023-01-02", periods=140)
    weekend = (days.day_of_week >= 5) - 2 / 7
    sold = {name: 200 + size * weekend + rng.normal(size=len(days)) for name, size in (("a", 30), ("b", -10))}
    return pd.DataFrame(sold, days).rename_axis("day").reset_index().melt("day", var_name="shop", value_name="sold")


def test_items_and_their_total_have_their_own_cycles():
    result = ssol.fit(shops(), 14, id="shop", effort=0, quiet=True).forecast(shops(), horizon=7)
    explanation, weekend = result.explain(), (np.arange(7) >= 5) - 2 / 7
    assert list(explanation) == ["item_id", "timestamp", "channel", "part", "value"]
    for name, size in (("a", 30), ("b", -10)):
        parts = by_part(explanation[explanation["item_id"] == name])
        np.testing.assert_allclose(parts["weekly cycle"], size * weekend, atol=1)
    total = by_part(result.summed().explain())
    np.testing.assert_allclose(total["weekly cycle"], 20 * weekend, atol=1.5)
    np.testing.assert_allclose(total.sum(axis=1), result.summed().quantiles(0.5)[0, :, 0])


def test_channels_keep_their_own_parts_whatever_their_order_and_units():
    wave = np.sin(np.arange(24 * 30) * 2 * np.pi / 24)
    noise = np.random.default_rng(0).normal(0, 0.05, (3, len(wave)))
    columns = {"z": 1000 * (wave + noise[0]), "m": 5 + noise[1], "a": -2 * (wave + noise[2])}
    table = pd.DataFrame(columns, pd.date_range("2024-01-01", periods=len(wave), freq="h"))
    found = ssol.fit(table, 24, columns=["z", "a"], effort=0, quiet=True).forecast(table).explain()
    daily = found[found["part"] == "daily cycle"].pivot(index="timestamp", columns="channel", values="value")
    np.testing.assert_allclose(daily[["z", "a"]] / [1000, -2], wave[:24, None].repeat(2, 1), atol=0.08)


@pytest.mark.parametrize("options", [{"settings": {"pretrained": False}}, {"recipe": "paper"}], ids=str)
def test_models_without_the_prior_are_explained_too(options):
    table, truth = made()
    result = forecast(table, effort=0.01, **options)
    parts = by_part(result.explain())
    np.testing.assert_allclose(parts.sum(axis=1), result.quantiles(0.5)[0, :, 0])
    np.testing.assert_allclose(parts["daily cycle"], truth["daily cycle"][ROWS:], atol=2)


def test_three_rows_and_one_step_are_explained():
    table = pd.DataFrame({"sold": [3.0, 4, 6]}, pd.date_range("2020", periods=3, freq="MS"))
    result = ssol.fit(table, 1, effort=0, quiet=True).forecast(table)
    assert by_part(result.explain())["level and trend"].item() == result.quantiles(0.5).item()


def test_the_picture_names_every_part_as_it_is_written():
    table = made()[0].rename(columns={"offer": "_$x^$"})
    model = ssol.fit(table[:ROWS], HORIZON, known=["price", "_$x^$"], effort=0, quiet=True)
    explanation = model.forecast(table[:ROWS], future=table[ROWS:].drop(columns="load")).explain()
    figure = ssol.plot(explanation)
    figure.draw_without_rendering()
    assert {text.get_text().strip() for text in figure.legends[0].texts} == {"median", *explanation["part"]}


def test_filled_gaps_are_not_explained():
    table = made()[0][["load"]][:400]
    table.iloc[50] = np.nan
    with pytest.raises(ssol.SettingError, match="Only a forecast"):
        ssol.fit(table, task="impute", effort=0.002, quiet=True).impute(table).explain()
