import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.results.totals import IdColumns
from tests.given_paths import GivenPaths, result_of

KEYS = [("Hilltop", "bun"), ("Quay", "bun"), ("Hilltop", "tart"), ("Quay", "tart"), ("Quay", "pie")]


def shops(names=("store", "product"), starts=None, block_rows=None, **keywords):
    rng, keys = np.random.default_rng(0), {"/".join(key): key for key in KEYS}
    items = {
        name: GivenPaths(rng.normal(size=(20, 8, 2)), (starts or {}).get(name, "2024-01-01"), block_rows=block_rows)
        for name in keys
    }
    return result_of(items, id_columns=IdColumns(names, keys), **{"items_move_together": True} | keywords)


def test_every_level_is_the_sum_of_its_items_path_by_path():
    result = shops(block_rows=3)
    stores, total = result.summed(by="store"), result.summed()
    assert (stores.item_ids, total.item_ids) == (["Hilltop", "Quay"], [])
    np.testing.assert_allclose(stores["Hilltop"].paths, result["Hilltop/bun"].paths + result["Hilltop/tart"].paths)
    np.testing.assert_allclose(total.paths, sum(one.paths for _, one in result.each()))
    for other in (stores, result.summed(by=["product"]), result.summed(by="product,store")):
        np.testing.assert_allclose(other.summed("all").paths, total.paths)
    assert result.summed(by="product,store").item_ids[0] == "bun/Hilltop"


def test_the_spread_of_a_total_follows_how_its_items_move_together():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(20_000, 1, 1))
    items = {str(n): 0.6 * shared + 0.8 * rng.normal(size=shared.shape) for n in range(10)}
    band = result_of(items, items_move_together=True).summed().to_frame()["0.95"][0]
    assert band == pytest.approx(1.645 * np.sqrt(100 * 0.36 + 10 * 0.64), rel=0.02)


def test_tables_carry_the_id_columns_and_none_takes_the_place_of_another_column():
    result = shops()
    for table in (result.to_frame(), next(result.path_frames()), result.total(per=4), result.path_band()):
        assert list(table)[:3] == ["item_id", "store", "product"]
        assert (table.item_id == table.store + "/" + table["product"]).all()
    assert list(result.summed(by="store").to_frame())[:3] == ["item_id", "store", "timestamp"]
    assert list(result.summed().to_frame())[:2] == ["timestamp", "channel"]
    table = shops(("channel", "mean")).to_frame()
    assert set(table.channel_) == {"Hilltop", "Quay"} and set(table.channel) == {"c0", "c1"} and "mean_" in table


def test_an_item_that_is_late_is_summed_only_on_request_and_where_all_have_paths():
    result = shops(starts={"Quay/pie": "2023-12-31 21:00"}, block_rows=2)
    with pytest.raises(ssol.DataError, match=r"'Quay/pie' end just before.*--absent zero.*--partial"):
        result.summed(by="store")
    stores = result.summed(by="store", partial=True)
    assert stores["Quay"].timestamps.equals(result["Quay/bun"].timestamps[:5])
    both = result["Quay/bun"].paths + result["Quay/tart"].paths
    np.testing.assert_allclose(stores["Quay"].paths, both[:, :5] + result["Quay/pie"].paths[:, 3:])
    assert stores["Quay"].history["c0"].isna().tolist() == [False] * 7 + [True] * 3


def test_several_levels_are_one_table_with_a_column_that_names_them():
    result = shops()
    levels = result.summed("store", "product", "all")
    table = levels.total(channels="c0")
    assert table[["level", "store", "product"]].values.tolist() == [
        *(["store", name, ""] for name in ("Hilltop", "Quay")),
        *(["product", "", name] for name in ("bun", "tart", "pie")),
        ["all", "", ""],
    ]
    np.testing.assert_allclose(levels["all"].paths, result.summed().paths)
    np.testing.assert_allclose(levels["store/Quay"].paths, result.summed("store")["Quay"].paths)
    with pytest.raises(ssol.SettingError, match="once for each level"):
        levels.summed()


def test_the_history_of_a_total_counts_an_item_from_its_launch():
    old, new = (GivenPaths(np.ones((2, 3, 1))) for _ in range(2))
    old.history, new.history = (old.history[0], np.arange(10.0)[:, None]), (new.history[0][-2:], np.full((2, 1), 100))
    history = result_of({"new": new, "old": old}).summed(independent=True).history
    assert history["c0"].tolist() == [*range(8), 108, 109] and history.index.equals(old.history[0])


def test_a_total_that_is_too_narrow_or_lacks_items_must_be_asked_for():
    apart, short = shops(items_move_together=False), shops(skipped={"Quay/loaf": "it has 1 row"})
    with pytest.raises(ssol.SettingError, match=r"too narrow.*--independent"):
        apart.summed()
    with pytest.raises(ssol.DataError, match=r"'Quay/loaf'.*it has 1 row.*--partial"):
        short.summed()
    for total in (apart.summed("store", independent=True), short.summed("store", partial=True)):
        np.testing.assert_allclose(total.summed().paths, shops().summed().paths)
    assert len(apart.summed(by="store,product").item_ids) == 5


def test_what_cannot_be_summed_is_refused_with_the_cause():
    with pytest.raises(ssol.DataError, match=r"'Quay/pie' end just before.*nothing happened\.$"):
        shops(starts={"Quay/pie": "2023-12-31 12:00"}).summed(partial=True)
    with pytest.raises(ssol.SettingError, match="no id column 'region'; choose from 'store', 'product'"):
        shops().summed(by="region")
    with pytest.raises(ssol.SettingError, match="no items to sum"):
        result_of(np.ones((2, 3, 1))).summed()


@pytest.mark.parametrize("cells", [1, 700, 10**6])
def test_a_table_of_many_items_is_their_own_tables_in_order_however_they_are_batched(cells, monkeypatch):
    monkeypatch.setattr("ssol.results.item_paths._BATCH_CELLS", cells)
    monkeypatch.setattr("ssol.results.result._FRAME_ROWS", 22)
    result = shops(starts={"Quay/bun": "2023-12-31 21:00", "Quay/tart": "2023-12-31 21:00"}, block_rows=3)
    for table in (
        lambda of: of.to_frame(),
        lambda of: pd.concat(of.path_frames(), ignore_index=True),
        lambda of: of.peak(per="day", channels="c1,c0"),
        lambda of: of.chance(above=1, across="sum", start="2024-01-01 01:00", end="2024-01-01 03:00"),
        lambda of: of.path_band(),
        lambda of: of.path_band(jointly=True),
    ):
        alone = pd.concat([table(one) for _, one in result.each()], ignore_index=True)
        pd.testing.assert_frame_equal(table(result), alone)


def test_a_total_is_plotted_as_one(tmp_path):
    figure = shops().summed(by="store").plot(tmp_path / "stores.svg", channels="c0")
    assert "totals by store of 5 items" in figure.get_suptitle() and len(figure.axes) == 2
    assert "Hilltop" in (tmp_path / "stores.svg").read_text()
