"""Columns that run on after the last value of what is forecast."""

import numpy as np
import pandas as pd
import pytest

import ssol

MONTHS = pd.date_range("2021-01", "2024-12", freq="MS")
AUTUMN = MONTHS[-4:].tolist()
FIT = {"horizon": 4, "effort": 0, "quiet": True}


def sheet(ahead=4):
    revenue = 100.5 + 10 * np.sin(np.arange(48))
    revenue[48 - ahead :] = np.nan
    return pd.DataFrame(
        {"month": MONTHS, "Revenue": revenue, "Budget": 90.5 + np.arange(48), "Price": np.arange(48) % 5 + 0.5}
    )


@pytest.mark.parametrize("known", [None, "Price"])
def test_a_forecast_starts_after_the_last_value_and_sees_nothing_beyond(tmp_path, known):
    ssol.fit(sheet(), columns="Revenue", known=known, **FIT).save(tmp_path / "model")
    model, other = ssol.load(tmp_path / "model"), sheet()
    other.loc[44:, "Budget"] = 1e6
    forecast = model.forecast(sheet()).to_frame()
    assert forecast.timestamp.tolist() == AUTUMN
    pd.testing.assert_frame_equal(
        ssol.fit(other, columns="Revenue", known=known, **FIT).forecast(other).to_frame(), forecast
    )


def test_each_item_starts_after_its_own_last_value():
    table = pd.concat([sheet().assign(shop="a"), sheet(6).assign(shop="b")])
    forecast = ssol.fit(table, columns="Revenue", id="shop", **FIT).forecast(table).to_frame()
    assert forecast.groupby("item_id").timestamp.min().dt.month.to_dict() == {"a": 9, "b": 7}


def test_zeros_are_not_made_up_for_the_months_that_only_the_budget_has():
    table = pd.concat([sheet().assign(shop="a"), sheet()[:40].assign(shop="b")])
    cleaned = ssol.read(table, columns="Revenue", id="shop", absent="zero")
    assert cleaned.groupby("item_id").timestamp.max().tolist() == [MONTHS[43]] * 2


def test_time_across():
    across = sheet().set_index("month").T.rename_axis("line").reset_index()
    forecast = ssol.fit(across, **FIT).forecast(across).to_frame()
    assert forecast[forecast.item_id == "Revenue"].timestamp.tolist() == AUTUMN
    named = {"columns": "Revenue", "known": "Budget", **FIT}
    turned, plain = (ssol.fit(table, **named).forecast(table).to_frame() for table in (across, sheet()))
    pd.testing.assert_frame_equal(turned, plain)


def test_filling_still_reaches_the_end():
    model = ssol.fit(sheet(), task="impute", columns="Revenue", effort=0.001, quiet=True)
    assert model.impute(sheet(), samples=2).filled().Revenue.notna().all()


def test_a_model_remembers_the_code_for_a_gap_that_its_table_showed():
    table = sheet(0)[["month", "Revenue"]]
    table.loc[[3, 9, 47], "Revenue"] = -200
    model = ssol.fit(table, **FIT)
    assert np.isnan(model.schema.read(table[-12:]).items[0].values[-1, 0])
