"""The attributes of items."""

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.errors import DataError, SettingError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.prepare.schema import item_rows
from ssol.tables import ReadOptions, read_panel

SHELF = """day;brand;sku;litres;sold;margin
2024-03-01;Alba;a;1,5;3;12,5%
2024-03-02;;a;1,50;4;13%
2024-03-03;Alba;a;;2;-
2024-03-01;;b;0,330;7;9%
2024-03-02;Bora;b;;8;9,5%
2024-03-01;;c;NA;1;1%
2024-03-02;;c;;5;2%
"""


def test_attributes_are_neither_channels_nor_ids(panel_of):
    panel = panel_of(SHELF, static="brand,litres")
    assert (panel.static, panel.id_columns, panel.channels) == (("brand", "litres"), ("sku",), ("sold", "margin"))
    first, second, third = (item.static for item in panel.items)
    assert (first, second) == ({"brand": "Alba", "litres": 1.5}, {"brand": "Bora", "litres": 0.33})
    assert np.isnan([third["brand"], third["litres"]]).all()
    assert panel.to_frame().brand.fillna("").tolist() == [*["Alba"] * 3, "Bora", "Bora", "", ""]


def test_an_attribute_that_varies_is_refused(panel_of):
    with pytest.raises(DataError, match=r"'brand' has both 'Alba' \(line 2\) and 'Alva' for item 'a'"):
        panel_of(SHELF.replace("03;Alba", "03;Alva"), static="brand")
    with pytest.raises(DataError, match="both --known and --static"):
        panel_of(SHELF, static="litres", known="litres")


def test_attributes_where_time_runs_across(panel_of):
    panel = panel_of("kind,sku,size,2021,2022,2023\ntea,a,1,5%,6%,7%\njam,b,2,1%,2%,4%\n", static="kind,size")
    assert {item.id: item.static for item in panel.items} == {
        "a": {"kind": "tea", "size": 1},
        "b": {"kind": "jam", "size": 2},
    }


def test_a_models_tables_may_leave_attributes_out_and_a_fits_may_not():
    table = pd.DataFrame({"day": pd.date_range("2024", periods=2), "sku": "new", "Brand": "Alba", "sold": 2.5})
    options = ReadOptions(id="sku", static="brand,litres")
    assert read_panel(table, options, expect=Expected(("sold",), Grid("D"))).items[0].static == {"brand": "Alba"}
    with pytest.raises(DataError, match="no column 'litres' for --static"):
        read_panel(table, options)


@pytest.fixture
def table():
    days = pd.date_range("2024", periods=30)
    return pd.concat(pd.DataFrame({"day": days, "sku": f"s{n}", "litres": n, "sold": days.day % 7}) for n in (1, 2))


def test_a_stored_model_reads_them_and_forecasts_without_them(table, tmp_path):
    ssol.fit(table, horizon=2, effort=0, id="sku", static="litres").save(tmp_path / "model")
    model = ssol.load(tmp_path / "model")
    assert [item.static for item in model.schema.read(table).items] == [{"litres": 1}, {"litres": 2}]
    pd.testing.assert_frame_equal(*(model.forecast(one).to_frame() for one in (table, table.drop(columns="litres"))))
    with pytest.raises(SettingError, match="--static are 'litres'"):
        model.forecast(table, static="sku")


def test_a_cut_item_keeps_them(table):
    item = read_panel(table, ReadOptions(id="sku", static="sku,litres")).items[1]
    assert item_rows(item, slice(5)).static == {"sku": "s2", "litres": 2}
