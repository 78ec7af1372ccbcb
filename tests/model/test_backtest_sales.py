"""Backtests of many items, beside the user's own forecasts. The model is untrained: its skill does not matter."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.backtesting.origins import earlier_rows
from ssol.model.fitting import Fitting
from ssol.tables import ReadOptions, read_panel

IDS = {"id": ["store", "product"]}


def sales(rows=80, rate=20.0, products=2, freq="D", zone=None):
    rng, stamps = np.random.default_rng(0), pd.date_range("2024-01-01", periods=rows, freq=freq, tz=zone)
    parts = [
        pd.DataFrame({"store": store, "product": f"0{n}", "day": stamps, "sold": rng.poisson(rate * (n + 1), rows)})
        for store in ("Hilltop", "=Quay")
        for n in range(products)
    ]
    return pd.concat(parts, ignore_index=True)


def backtested(table, horizon=3, fitted_on=40, **keywords):
    earlier = table[table.day.isin(table.day[:fitted_on])]
    model = Fitting(earlier, horizon=horizon, lookback=6, quiet=True, **IDS).model
    return model.backtest(table, **{"samples": 10, "forecasts": True} | keywords)


@pytest.fixture(scope="module")
def plain():
    return backtested(sales())


def test_the_forecasts_tested_stand_beside_what_happened_and_give_the_scores(plain):
    table, expected = plain.forecasts, "item_id store product origin timestamp channel mean 0.05 0.5 0.95 actual"
    assert list(table) == expected.split() and len(table) == 3 * plain.origins
    assert (table.timestamp - table.origin).dt.days.tolist() == [1, 2, 3] * plain.origins
    assert table.origin.min() == pd.Timestamp(plain.seen_until)
    both = table.merge(sales(), left_on=["store", "product", "timestamp"], right_on=["store", "product", "day"])
    assert both.actual.tolist() == both.sold.tolist() and len(both) == len(table)
    for item_id, part in table.groupby("item_id"):
        errors, scores = part["0.5"] - part.actual, plain.by_item["ssol"][item_id]
        assert scores["wape"] == pytest.approx(errors.abs().sum() / part.actual.sum(), rel=1e-5)
        assert scores["bias"] == pytest.approx(errors.sum() / part.actual.sum(), abs=1e-6)


@pytest.mark.parametrize(("name", "zone"), [("f.csv", None), ("f.xlsx", None), ("f.csv", "CET"), ("f.parquet", "CET")])
def test_its_own_forecasts_as_the_rival_are_level_with_it(name, zone, tmp_path):
    table = sales(100, zone=zone)
    first = backtested(table, forecasts=tmp_path / name, origins=24)
    found = backtested(table, rival=tmp_path / name, origins=24)
    assert found.rival["missing_cells"] == 0 and found.models["ssol"] == first.models["ssol"]
    assert found.models["rival"]["wape"] == pytest.approx(found.models["ssol"]["wape"], rel=1e-5)
    assert found.comparisons["rival"].outcome == "level" and abs(found.comparisons["rival"].skill) < 1e-5
    assert found.models["rival"]["crps"] is found.models["rival"]["coverage"] is None


@pytest.mark.parametrize(("miss", "outcome"), [(1, "worse"), (500, "better")])
@pytest.mark.parametrize("column", ["sold", "forecast"])
def test_a_rival_shaped_like_the_data_is_judged_by_the_error_of_the_median(miss, outcome, column):
    found = backtested(sales(), rival=sales().assign(**{column: lambda table: table.sold + miss}))
    ours, theirs = found.models["ssol"], found.models["rival"]
    assert theirs["mae"] == pytest.approx(miss) and theirs["bias"] == pytest.approx(theirs["wape"])
    assert found.comparisons["rival"].skill == pytest.approx(1 - ours["mase"] / theirs["mase"])
    assert found.rival_verdict.outcome == outcome and f"Rival: {found.rival_verdict.headline}" in str(found)


def copy_as_rival(table, tmp_path, rival=None, horizon=3, write=None, **reading):
    for name, rows in (("data", table), ("rival", table if rival is None else rival)):
        rows.to_csv(tmp_path / f"{name}.csv", index=False, **write or {})
    files = {"data": tmp_path / "data.csv", "rival": tmp_path / "rival.csv"}
    return ssol.backtest(**files, horizon=horizon, effort=0, samples=4, quiet=True, **reading)


@pytest.mark.parametrize(
    ("table", "reading"),
    [
        *((sales(960, freq="h"), IDS | {"freq": "D", "aggregate": how}) for how in ("sum", "mean", "last")),
        (sales(280), IDS | {"freq": "W", "aggregate": "sum"}),
        (sales(60), {"id": "store", "columns": "sold", "aggregate": "sum"}),
        (sales(60, rate=1).query("sold > 0 or day == '2024-01-01'"), IDS | {"absent": "zero"}),
        (sales(60).pivot(index=["store", "product"], columns="day", values="sold").reset_index(), IDS),
    ],
)
def test_a_copy_of_the_data_is_read_as_the_data_is_and_has_no_error(table, reading, tmp_path):
    found = copy_as_rival(table, tmp_path, **reading)
    assert (found.models["rival"]["wape"], found.rival["missing_cells"]) == (0, 0)
    assert found.rival_verdict.outcome != "better"


def test_a_short_rival_takes_the_order_of_dates_and_the_decimal_mark_from_the_data(tmp_path):
    table = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=36, freq="MS"), "sold": np.arange(36) / 8 + 0.125})
    rival = table[-6:].assign(sold=lambda rows: rows.sold.map("{:.3f}".format).str.replace(".", ","))
    write = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y"}
    assert copy_as_rival(table, tmp_path, rival, write=write, test=6).models["rival"]["wape"] == 0


@pytest.mark.parametrize("origins", [False, True])
def test_a_rival_may_stamp_its_quarters_on_their_last_days(origins, tmp_path):
    table = sales(30, freq="QS")
    rival = table.assign(day=table.day + pd.offsets.QuarterEnd())
    rival = rival.assign(origin=rival.day - pd.offsets.QuarterEnd(), date=rival.day) if origins else rival
    found = copy_as_rival(table, tmp_path, rival, horizon=1, **IDS)
    assert (found.models["rival"]["wape"], found.rival["missing_cells"]) == (0, 0)


@pytest.mark.parametrize(
    ("rival", "apart"),
    [
        (sales(8, freq="W"), "7"),
        (sales(960, freq="h").assign(origin="2023-12-31", date=lambda rows: rows.day), "0.0417"),
    ],
)
def test_a_rival_at_a_step_that_cannot_be_brought_to_the_datas_is_refused(rival, apart, tmp_path):
    with pytest.raises(ssol.DataError, match=f"{apart} steps apart.*--freq"):
        copy_as_rival(sales(960, freq="h"), tmp_path, rival, freq="D", aggregate="sum", **IDS)


def test_a_rival_without_times_must_have_every_row(tmp_path):
    table = sales()[:80][["sold"]]
    assert copy_as_rival(table, tmp_path).models["rival"]["wape"] == 0
    with pytest.raises(ssol.DataError, match="matched by their number"):
        copy_as_rival(table, tmp_path, table[10:])


def test_a_rivals_total_is_not_judged_against_one_that_lacks_an_item(tmp_path):
    table = sales()
    table = table[(table.store == "Hilltop") | (table["product"] == "00") | (table.day > "2024-03-17")]
    assert copy_as_rival(table, tmp_path, sum_by="all", **IDS).models["rival"]["wape"] == 0
    with pytest.raises(ssol.DataError, match=r"lack '=Quay/01'.*for each item"):
        copy_as_rival(table, tmp_path, table.groupby("day").sold.sum().reset_index(), sum_by="all", **IDS)


def test_cells_that_the_rival_lacks_are_counted_named_and_scored_for_nobody(plain, caplog):
    table = sales()
    hole = (table.store == "Hilltop") & (table["product"] == "00") & (table.day == "2024-03-01")
    found = backtested(table, rival=table[~hole & ((table.store == "Hilltop") | (table["product"] == "00"))])
    each = plain.by_item["ssol"]["=Quay/01"]["cells"]
    assert {scores["cells"] for scores in found.models.values()} == {found.rival["cells"]} == {3 * each - 3}
    assert found.rival["missing_cells"] == each + 3 and f"lacks {each + 3} of the {4 * each} cells" in caplog.text
    assert "'Hilltop/00' · 'sold': 3 cells from 2024-03-01 to 2024-03-01" in str(found)
    assert found.rival["missing"][1]["item_id"] == "=Quay/01" and "=Quay/01" not in found.item_ids


def test_a_rival_that_forecasts_once_a_week_sets_the_origins(plain):
    weekly = plain.forecasts[plain.forecasts.origin.dt.day_of_week == 6]
    theirs = weekly[["store", "product", "origin", "timestamp"]].assign(sold=weekly.actual + 2)
    found = backtested(sales(), rival=theirs, origins=8)
    assert len(found.forecasts) == len(weekly) and found.rival["missing_cells"] == 0
    assert found.models["rival"]["mae"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: table.assign(origin=table.timestamp), "not after the origin"),
        (lambda table: pd.concat([table, table[:1]]), "same cell as an earlier one"),
        (lambda table: table.assign(origin="03/02/2024"), "'03/02/2024'; give a time such as"),
        (lambda table: table.assign(forecast="many"), "'many'; give a number"),
        (lambda table: table.assign(channel="cost"), "no forecast of 'sold' for any time"),
        (lambda table: table.assign(item_id="x" + table.item_id), "has the items 'x=Quay/00'"),
        (lambda table: table[["item_id", "origin", "timestamp", "channel"]], "No column holds forecasts"),
        (lambda _: sales().rename(columns={"sold": "guess"}), "No column is named 'sold'"),
        (lambda _: sales(20), "no forecast of 'sold' for any time that is tested; give some between 2024-02"),
    ],
)
def test_a_rival_that_cannot_be_used_is_refused_before_training(change, words, plain, monkeypatch):
    monkeypatch.setattr(Fitting, "run", lambda *_: pytest.fail("Training began."))
    with pytest.raises(ssol.DataError, match=words):
        ssol.backtest(sales(), 3, rival=change(plain.forecasts), **IDS)


def test_every_level_of_totals_agrees_with_the_items_and_so_does_a_summed_rival(plain, caplog):
    stores, whole = (backtested(sales(), sum_by=by, rival=sales().eval("sold = sold + 1")) for by in ("store", "all"))
    assert stores.item_ids == ["Hilltop", "=Quay"] and "of the total of 4 items" in str(whole)
    for found, keys in ((stores, ["store"]), (whole, [])):
        keys, columns = [*keys, "origin", "timestamp"], ["mean", "actual"]
        expected = plain.forecasts.groupby(keys)[columns].sum()
        pd.testing.assert_frame_equal(found.forecasts.set_index(keys)[columns].sort_index(), expected)
    assert [found.models["rival"]["mae"] for found in (stores, whole)] == pytest.approx([2, 4])
    total = sales().groupby("day").sold.sum().to_numpy()
    last = total[39:77, None]
    assert whole.models["naive"]["mae"] == pytest.approx(
        np.abs(total[np.arange(40, 78)[:, None] + range(3)] - last).mean()
    )


def test_a_total_leaves_out_and_names_an_item_that_had_stopped():
    table = sales()
    stopped = (table.store == "Hilltop") & (table["product"] == "01")
    found = backtested(table[~stopped | (table.day < "2024-01-30")], sum_by="all")
    assert "Left out of the totals" in str(found) and "'Hilltop/01'" in str(found)
    assert found.forecasts.actual.iloc[-1] == table[~stopped].groupby("day").sold.sum().iloc[-1]


def test_an_item_that_ends_early_is_not_fitted_on_the_rows_that_it_is_tested_on(monkeypatch):
    monkeypatch.setattr(Fitting, "run", lambda *_: None)
    table = sales(120)
    table = table[(table.store == "Hilltop") | (table["product"] == "00") | (table.day < "2024-03-01")]
    found = ssol.backtest(table, 3, samples=10, forecasts=True, test=30, **IDS)
    fitted_on = earlier_rows(read_panel(table, ReadOptions(**IDS)), 3, 30, 21).items
    assert [len(item.values) for item in fitted_on] == [90, 90, 90, 40]
    first_origins = found.forecasts.groupby("item_id").origin.min()
    assert first_origins.to_dict() == {item.id: item.timestamps[-1] for item in fitted_on}


def test_three_years_of_months_get_a_verdict_by_pooling_items():
    table = sales(36, products=6, freq="MS")
    found = backtested(
        table, fitted_on=24, rival=table.assign(day=table.day + pd.offsets.MonthEnd(), sold=table.sold + 500)
    )
    assert found.pooled and found.verdict.outcome != "too_few" and "pools 12 items" in str(found.verdict)
    assert found.rival_verdict.outcome == "better" and found.models["rival"]["mae"] == pytest.approx(500)


def test_sparse_sales_must_beat_a_forecast_of_zero(plain):
    found = backtested(sales(rate=0.05))
    assert (plain.baselines, found.baselines[-1]) == (["naive", "seasonal_naive"], "zero")
    zero = found.models["zero"]
    assert (zero["wape"], zero["bias"], zero["mae"]) == pytest.approx((1, -1, found.forecasts.actual.mean()))
    assert found.comparisons["zero"].skill == pytest.approx(
        1 - found.models["ssol"]["scaled_crps"] / zero["scaled_crps"]
    )
    assert "no closer than a forecast of zero" in str(found.verdict)
