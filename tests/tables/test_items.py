import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.tables import ReadOptions, read, read_panel, write_table
from ssol.tables.reading import read_tidy

HOURS = pd.date_range("2024-01-13", periods=24, freq="h")
HOURLY = Expected(("a", "b"), Grid("h"))


def long(**lengths):
    rng = np.random.default_rng(0)
    parts = [pd.DataFrame({"site": name, "t": HOURS[:n], "x": rng.random(n)}) for name, n in lengths.items()]
    return pd.concat(parts, ignore_index=True)


def history(stamps=HOURS):
    return pd.DataFrame({"b": np.arange(len(stamps)), "a": 2.5}, index=stamps)


def test_ids_that_look_alike():
    table = long(Café=5, Mill=5)
    table.loc[4, "site"] = "Cafe\u0301"
    panel = read_panel(table, ReadOptions(id="site"))
    assert [(item.id, len(item.values)) for item in panel.items] == [("Café", 5), ("Mill", 5)] and not panel.warnings
    table.loc[9, "site"] = "MILL"
    panel = read_panel(table, ReadOptions(id="site"))
    assert len(panel.items) == 3 and "'Mill' and 'MILL'" in panel.warnings[0]


def test_ids_stay_as_typed(panel_of):
    lengths = {"007": 24, "7": 5, "NA": 9, "1e3": 2, "12345678901234567890": 1}
    panel = panel_of(long(**lengths).to_csv(index=False), id="site")
    assert {item.id: len(item.values) for item in panel.items} == lengths and panel.has_ids


def test_an_item_reads_the_same_in_any_company():
    table = long(a=24, b=12)
    table.loc[table.site == "b", "t"] += pd.Timedelta("30min")
    together, alone = read(table.sample(frac=1, random_state=0), id="site"), read(table[24:], id="site")
    pd.testing.assert_frame_equal(together[together.item_id == "b"].reset_index(drop=True), alone)


def test_a_text_column_that_explains_repeats_is_the_id():
    panel = read_panel(long(a=24, b=4).assign(unit="kW", city=lambda rows: rows.site + "-town"))
    assert [item.id for item in panel.items] == ["a", "b"] and "--id site" in panel.warnings[0]


def test_an_open_choice_of_id_is_asked_for():
    with pytest.raises(DataError, match="--id branch"):
        read(long(a=24, b=24).assign(branch=lambda rows: (rows.pop("site") == "a") + 1))
    table = pd.concat([long(a=9, b=9).assign(gas="no2"), long(a=9, b=9).assign(gas="o3")])
    with pytest.raises(DataError, match="--id site,gas"):
        read(table, id="site")
    assert read(table, id="site,gas").item_id.unique().tolist() == ["a/no2", "b/no2", "a/o3", "b/o3"]


def test_an_unusable_item_is_named_and_the_rest_go_on():
    table = long(good=24, blank=5, stray=24)
    table.loc[table.site == "blank", "x"] = np.nan
    table.loc[52, "t"] = pd.Timestamp("1970-01-01")
    panel = read_panel(table, ReadOptions(id="site"))
    assert [item.id for item in panel.items] == ["good"] and list(panel.skipped) == ["blank", "stray"]
    assert "1970" in panel.skipped["stray"] and len(panel.warnings) == 2


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet", ".xlsx"])
@pytest.mark.parametrize("time", ["zoned", "none"])
def test_the_cleaned_table_reads_back(tmp_path, suffix, time):
    table = long(**{"=1+1": 24, "007": 7}).rename(columns={"x": "@x"})
    table["t"] = (table.t + pd.Timedelta(days=78)).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    cleaned = read(table.drop(3) if time == "zoned" else table.drop(columns="t"), id="site")
    write_table(cleaned, tmp_path / f"t{suffix}")
    pd.testing.assert_frame_equal(read(tmp_path / f"t{suffix}"), cleaned, check_exact=True)


@pytest.mark.parametrize("freq", ["h", "D", "MS", "B"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_the_short_cut_agrees_with_the_long_way(freq, zone):
    rows, expect = history(pd.date_range("2024-03-20", None, 400, freq, zone)), Expected(("a", "b"), Grid(freq, zone))
    slow = read_panel(rows.assign(note="x"), expect=expect)
    for form in (rows, rows.reset_index()):
        fast = read_tidy(form, ReadOptions(), expect)
        pd.testing.assert_frame_equal(fast.to_frame(), slow.to_frame())
        assert fast.grid == slow.grid and fast.channels == ("a", "b")
    assert "not among the model's columns: 'note'" in " ".join(slow.notes)


def test_the_short_cut_leaves_repairs_to_the_long_way():
    rows = history().astype(float)
    rows.iloc[3, 0], rows.iloc[4, 0] = np.inf, -200
    values = read_panel(rows, ReadOptions(missing=-200), expect=HOURLY).items[0].values
    assert np.flatnonzero(np.isnan(values[:, 1])).tolist() == [3, 4]
    assert read_panel(history()[::-1], expect=HOURLY).items[0].timestamps.equals(HOURS)


def test_expected_columns_are_channels_whatever_they_look_like(panel_of):
    panel = panel_of("No,t,spare\n1,2024-01-13,\n2,2024-01-14,\n3,2024-01-15,\n", Expected(("spare", "No"), Grid("D")))
    np.testing.assert_array_equal(panel.items[0].values, [[np.nan, 1], [np.nan, 2], [np.nan, 3]])


@pytest.mark.parametrize("rows", [[0], [0, 2], [0, 2, 4, 5, 7, 9, 11]])
def test_a_gappy_history_takes_the_models_grid(rows):
    panel = read_panel(history().iloc[rows], expect=HOURLY)
    assert panel.grid.freq == "h" and panel.items[0].timestamps.equals(HOURS[: rows[-1] + 1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (history()[["b"]], "needs the column 'a', but the table has .*'b'"),
        (history(pd.date_range("2024", periods=9)), "rows every hour, but this table has them every day"),
        (history(pd.date_range("2024", periods=40, freq="15min")), "every hour, but .* every 15 minutes"),
        (history().reset_index(drop=True), "has no time"),
    ],
)
def test_a_history_that_does_not_suit(rows, message):
    with pytest.raises(DataError, match=message):
        read_panel(rows, expect=HOURLY)


def test_the_model_settles_zone_and_date_order(panel_of):
    panel = panel_of("t,a\n01/02/2024,1\n02/02/2024,5\n", Expected(("a",), Grid("D", "Asia/Tokyo")), time="date")
    assert str(panel.items[0].timestamps[0]) == "2024-02-01 00:00:00+09:00"


def test_several_id_columns_are_kept_as_typed():
    table = pd.concat([long(**{"007": 3, "a/b": 3}).assign(gas=gas) for gas in ("no2", "o3")])
    panel = read_panel(table, ReadOptions(id=["site", "gas"]))
    assert panel.id_columns == ("site", "gas")
    assert [(item.id, item.keys) for item in panel.items[:2]] == [
        ("007/no2", ("007", "no2")),
        ("a\\/b/no2", ("a/b", "no2")),
    ]
    assert panel.to_frame().iloc[-1, :3].to_dict() == {"item_id": "a\\/b/o3", "site": "a/b", "gas": "o3"}
    alone = read_panel(table[:6], ReadOptions(id="site"))
    assert alone.id_columns == ("site",) and [item.keys for item in alone.items] == [("007",), ("a/b",)]
    assert list(alone.to_frame()) == ["item_id", "timestamp", "x"]
