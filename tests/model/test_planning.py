"""New items, scenarios and orders, against the law that made the sales."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ssol
from ssol.errors import DataError, SettingError
from ssol.results.item_paths import HeldPaths
from ssol.results.result import Result
from tests.model.laws import days

ROWS, HORIZON = 140, 7
KINDS, SIZES = {"bread": 40, "cake": 10, "tea": 2}, {"north": 1, "south": 3, "west": 2, "east": 1.5}
WEEKS = {"bread": np.ones(7), "cake": np.array([1, 1, 1, 1, 1, 5, 4]) / 2, "tea": np.ones(7)}


def rows_of(shop, kind, sku, rng):
    price = 2 * np.exp(rng.normal(0, 0.1, ROWS + HORIZON))
    mean = (
        KINDS.get(kind, 20)
        * SIZES[shop]
        * WEEKS.get(kind, WEEKS["tea"])[days(len(price)).day_of_week]
        * (price / 2) ** -2
    )
    return pd.DataFrame(
        {"day": days(len(price)), "shop": shop, "sku": sku, "kind": kind, "price": price, "sold": rng.poisson(mean)}
    )


def plan(kind, shops=("south",), price=2.0):
    rows = (rows_of(shop, kind, "new", np.random.default_rng(1))[ROWS:] for shop in shops)
    return pd.concat(rows).drop(columns="sold").assign(price=price)


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    whole = pd.concat(rows_of(shop, kind, f"{kind}{n}", rng) for shop in SIZES for kind in KINDS for n in (1, 2))
    past, future = whole.loc[whole.index < ROWS], whole.loc[whole.index >= ROWS].drop(columns="sold").assign(price=2.0)
    return ssol.fit(past, HORIZON, effort=0, id="shop,sku", known="price", static="shop,kind"), past, future


@pytest.fixture(scope="module")
def result(shops):
    model, past, future = shops
    return model.forecast(past, future=future)


def launched(shops, new, **options):
    model, past, future = shops
    return model.forecast(past, future=pd.concat([future, new]), samples=400, **options)


def test_a_new_item_has_the_level_and_the_week_of_those_like_it(shops, result):
    both = launched(shops, plan("cake"))
    new = both["south/new"]
    np.testing.assert_allclose(new.mean()[:, 0], 30 * WEEKS["cake"][new.timestamps.day_of_week], rtol=0.25)
    assert not (new.paths % 1).any() and not both.skipped
    others = launched(shops, plan("cake")[:0])
    np.testing.assert_array_equal(both.summed().paths, others.summed().paths + new.paths)
    assert new.order()["needed"].item() == pytest.approx(new.total()["0.95"].item(), rel=0.1)


def test_a_kind_never_seen_has_a_wide_band_which_its_shops_share(shops):
    new = launched(shops, plan("soup", SIZES))
    low, high = new["south/new"].total(quantiles=(0.05, 0.95)).iloc[0, -2:]
    assert low < 7 * 3 * 4 and high > 7 * 3 * 30
    totals = [np.log1p(new[f"{shop}/new"].paths.sum((1, 2))) for shop in ("south", "west")]
    assert np.corrcoef(totals)[0, 1] > 0.8


def test_a_new_item_sells_nothing_before_its_launch_and_may_be_all_of_the_future(shops):
    model, past, _ = shops
    alone = model.forecast(past, future=plan("bread")[3:])
    assert alone.item_ids == ["south/new"] and not alone.paths[:, :3].any() and alone.paths[:, 3:].mean() > 80


def test_a_new_item_needs_attributes_and_no_known_column(shops):
    model, past, future = shops
    past = past.drop(columns="price")
    model = ssol.fit(past, HORIZON, effort=0, id="shop,sku", static="kind")
    assert model.forecast(past, future=plan("tea")[:1].drop(columns="price"))["south/new"].paths.mean() < 8
    assert "no history" in model.forecast(past, future=plan("tea").drop(columns="kind")).skipped["south/new"]
    # An item whose history is merely left out is not new.
    assert len(model.forecast(past[past.shop == "west"], future=future).item_ids) == 6


def test_an_item_with_two_rows_is_forecast_from_those_like_it_and_its_rows_set_the_level(shops):
    model, past, future = shops
    young = rows_of("south", "soup", "new", np.random.default_rng(1))[ROWS - 2 : ROWS].assign(price=2.0)
    for sold in (8, 80):
        table = pd.concat([past, young.assign(sold=sold)])
        both = model.forecast(table, future=pd.concat([future, plan("soup")]), samples=400)
        low, median, high = both["south/new"].total().iloc[0, -3:] / HORIZON
        assert low < sold < high < 6 * low and median == pytest.approx(sold, rel=0.4) and not both.skipped
    assert both["south/new"].total(start=young.day.iloc[0])["observed"].item() == 160
    table = table.drop(columns="price")
    plain = ssol.fit(past.drop(columns="price"), HORIZON, effort=0, id="shop,sku", static="kind")
    assert plain.forecast(table)["south/new"].paths.mean() > 40
    assert "has 2 rows" in plain.forecast(table.drop(columns="kind")).skipped["south/new"]


def test_every_item_has_the_same_parts_whatever_its_batch(shops, monkeypatch):
    monkeypatch.setattr("ssol.results.item_paths._BATCH_CELLS", 1)
    model, past, future = shops
    series = model.forecast(past, future=pd.concat([future[:HORIZON], plan("cake")])).explain().series
    old, new = (parts for _, parts in series.values())
    assert list(old) == list(new) and "weekly cycle" in new
    assert np.ptp(new["items like it"]) > 30 and not old["items like it"].any() and abs(new["networks"]).max() < 1e-9


def test_new_items_share_their_noise_however_each_scenario_lists_them(shops):
    model, past, _ = shops
    cakes = plan("cake", ("south", "west"))
    both = model.scenarios(past, {"two": cakes, "three": pd.concat([plan("cake", ["east"]), cakes[::-1]])})
    assert not both.difference("three", "two").summed(partial=True).paths.any()


def test_a_notebook_sets_the_scenarios_of_an_item_side_by_side(shops):
    model, past, future = shops
    assert "dear - usual / north / bread1" in model.scenarios(past, {"usual": future, "dear": future})._repr_html_()


def test_a_warm_start_keeps_the_attributes_that_its_table_leaves_out(shops):
    model, past, _ = shops
    for effort in (0, 0.05):
        warm = ssol.model.fitting.Fitting(past.drop(columns="kind"), start_from=model, effort=effort).model
        assert warm.schema.attributes == model.schema.attributes


def test_scenarios_share_their_noise(shops):
    model, past, future = shops
    future = pd.concat([future, plan("bread")])
    both = model.scenarios(past, {"usual": future, "again": future, "dear": future.assign(price=2.2)}, samples=200)
    assert not both.difference("again", "usual").summed().paths.any()
    lost = both.difference("dear", "usual")
    np.testing.assert_array_equal(lost.summed().paths, both["dear"].summed().paths - both["usual"].summed().paths)
    for item in ("south/bread1", "south/new"):
        total = lost[item].total().iloc[0]
        assert total["mean"] == pytest.approx(840 * (1.1**-2 - 1), rel=0.25) and total["0.95"] < 0
    assert {*both.summed("shop").together().to_frame().scenario} == {*both, "again - usual", "dear - usual"}
    with pytest.raises(SettingError, match="no demand"):
        lost.order()
    with pytest.raises(DataError, match=r"scenario 'short'.*'price' has no value"):
        model.scenarios(past, {"short": future[future.day == future.day.min()]})


def test_an_order_is_the_quantile_of_the_total_less_the_stock(result):
    def draws(samples, turn):
        return np.random.default_rng(turn).negative_binomial(0.2, 0.02, (samples, HORIZON, 1)).astype(float)

    item = HeldPaths(days(HORIZON), draws(10, 0))
    item.again = draws
    order = Result({None: item}, ["sold"], result.grid).order(service=0.99, lead_time="3d", on_hand=30).iloc[0]
    assert order["needed"] == pytest.approx(stats.nbinom.ppf(0.99, 0.6, 0.02), rel=0.04)
    assert (order["quantity"], order["end"]) == (order["needed"] - 30, days(3)[-1])


def test_an_order_does_not_move_with_the_seed_or_the_samples(shops, result):
    model, past, future = shops
    other = model.forecast(past, future=future, seed=1, samples=2)
    first, second = (one.order(lead_time=3)["quantity"] for one in (result, other))
    assert ((first - second).abs() <= np.maximum(1, 0.05 * first)).all() and (first != second).any()


def test_stock_by_item_and_for_totals(result, tmp_path):
    stock = result.order()[["shop", "sku"]].assign(on_hand=np.arange(24.0))
    stock[::-1].to_csv(tmp_path / "stock.csv", index=False)
    assert result.order(on_hand=tmp_path / "stock.csv")["on_hand"].tolist() == [*range(24)]
    assert result["north/tea1"].order(on_hand={"north/tea1": 1000})["quantity"].item() == 0
    assert result.summed("shop")["south"].order(on_hand=SIZES)["on_hand"].item() == 3
    totals = result.summed("shop", "all").order(on_hand=stock)
    assert totals["on_hand"].tolist() == [15, 51, 87, 123, 276]
    many = result.summed().total(quantiles=0.95)["0.95"].item()
    assert (
        totals["needed"].iloc[-1] == pytest.approx(many, rel=0.05) and totals["needed"][:4].sum() > totals["needed"][4]
    )
    wrong = {"no stock for 'north', 'bread1'": stock[1:], "several rows": pd.concat([stock, stock])}
    wrong |= {"no column 'shop'": stock.drop(columns="shop"), "'lots'": stock.assign(on_hand="lots")}
    for cause, table in wrong.items():
        with pytest.raises(DataError, match=cause):
            result.order(on_hand=table)
    for change in ({"service": 95}, {"lead_time": 8}, {"lead_time": 0}, {"on_hand": np.nan}):
        with pytest.raises(SettingError, match=r"service level|lead time|on hand"):
            result.order(**change)
