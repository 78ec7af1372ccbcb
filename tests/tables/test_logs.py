"""Events and long tables: what tells series apart, and the rules that put their rows on a grid."""

import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.tables import ReadOptions, filled_frame, read, read_panel, write_table
from ssol.tables.time import timeline

ORDERS = """invoice no,day,article,pieces
7001,2024-03-01,cup,3
7001,2024-03-01,pot,1
7004,2024-03-01,cup,2
7005,2024-03-02,pot,4
7009,2024-03-05,cup,1
7010,2024-03-05,cup,5
7013,2024-03-06,cup,2
"""


def values_of(panel):
    return {item.id: np.nan_to_num(item.values[:, 0], nan=-1).tolist() for item in panel.items}


def sales(days=17, start="2024-01-01"):
    """Shop s sells s * 100 + the day's number of each product."""
    index = pd.MultiIndex.from_product([pd.date_range(start, periods=days), [1, 2], ["tea", "jam"]])
    table = index.to_frame(index=False, name=["date", "number", "product"])
    table["units"] = table.number * 100 + table.date.dt.day
    table["price"] = [f"${1.5 + number / 4 + len(name) * (name == 'tea'):.2f}" for _, number, name in index]
    return table.assign(shop=lambda rows: rows.pop("number").map({1: "east", 2: "west"}))


def test_an_order_log_is_asked_how_to_merge_and_then_what_absence_means(panel_of):
    for options in ({}, {"freq": "W", "absent": "zero"}):
        with pytest.raises(DataError, match="--aggregate sum"):
            panel_of(ORDERS, **options)
    with pytest.raises(DataError, match="--absent zero"):
        panel_of(ORDERS, aggregate="sum")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"aggregate": "sum", "absent": "zero"}, {None: [6, 4, 0, 0, 6, 2]}),
        ({"aggregate": "sum", "absent": "missing"}, {None: [6, 4, -1, -1, 6, 2]}),
        ({"aggregate": "mean", "absent": "missing"}, {None: [2, 4, -1, -1, 3, 2]}),
        ({"aggregate": "last", "absent": "zero"}, {None: [2, 4, 0, 0, 5, 2]}),
        (
            {"aggregate": "sum", "absent": "zero", "id": "article"},
            {"cup": [5, 0, 0, 0, 6, 2], "pot": [1, 4, 0, 0, 0, 0]},
        ),
    ],
)
def test_the_rules_for_a_log(panel_of, options, expected):
    panel = panel_of(ORDERS, **options)
    assert values_of(panel) == expected and not panel.warnings


def test_zeros_stop_at_the_last_sale_and_leave_the_rows_ahead():
    table = pd.DataFrame(
        {"day": pd.to_datetime(["2024-03-01", "2024-03-03", "2024-03-05"]), "n": [2, 3, None], "p": 9.5}
    )
    item = read_panel(table, ReadOptions(absent="zero", known="p", freq="D")).items[0]
    assert item.values[:, 0].tolist() == [2, 0, 3] and len(item.ahead) == 2


def test_a_mistyped_year_is_not_filled_with_zeros_in_silence(panel_of):
    panel = panel_of(ORDERS + "7014,2025-03-06,pot,1\n", aggregate="sum", absent="zero", id="article")
    assert "mistyped" in panel.warnings[0]


def test_days_with_a_sale_alone_are_asked_about():
    counts = pd.Series(np.random.default_rng(0).poisson(1.5, 60), pd.date_range("2024", periods=60), name="sold")
    with pytest.raises(DataError, match="--absent zero"):
        read_panel(counts[counts > 0])
    assert "--absent zero" in read_panel(counts[counts > 0], expect=Expected(("sold",), Grid("D"))).warnings[0]
    assert not read_panel(counts[counts != 1]).warnings


def test_summed_rows_are_filled_as_the_cleaned_table(panel_of):
    panel = panel_of(ORDERS, aggregate="sum", absent="missing")
    assert filled_frame(panel, {None: np.full((6, 1), 9.0)}).pieces.tolist() == [6, 4, 9, 9, 6, 2]


def test_a_price_is_no_id():
    panel = read_panel(sales())
    assert panel.id_columns == ("product", "shop") and panel.channels == ("units", "price")
    assert len(panel.items) == 4 and "--id product,shop" in panel.warnings[0]
    with pytest.raises(DataError, match=r"--id shop,product, or --aggregate"):
        read(sales(), id="shop")


def test_ids_are_found_where_no_one_column_tells_many_rows_apart():
    index = pd.MultiIndex.from_product([pd.date_range("2024", periods=4), *[[f"n{at}" for at in range(15)]] * 2])
    panel = read_panel(index.to_frame(index=False, name=["date", "shop", "product"]).assign(units=0.5))
    assert panel.id_columns == ("shop", "product") and len(panel.items) == 225


def test_the_rest_of_the_rows_are_merged_when_that_is_asked_for():
    assert values_of(read_panel(sales(2), ReadOptions(id="shop", aggregate="sum"))) == {
        "east": [202, 204],
        "west": [402, 404],
    }
    whole = read_panel(sales(2), ReadOptions(id="none", aggregate="sum"))
    assert values_of(whole) == {None: [604, 608]} and not whole.warnings
    assert "--id product,shop" in read_panel(sales(), ReadOptions(aggregate="sum")).warnings[0]


@pytest.mark.parametrize(("how", "weeks"), [("sum", [728, 777]), ("mean", [104, 111, 116]), ("last", [107, 114, 117])])
def test_weeks_of_days(how, weeks):
    panel = read_panel(sales(), ReadOptions(id="shop,product", freq="W", aggregate=how))
    assert values_of(panel)["east/tea"] == weeks and not panel.warnings
    assert "--aggregate" in read_panel(sales(), ReadOptions(id="shop,product", freq="W")).warnings[0]


@pytest.mark.parametrize("freq", ["MS", "ME"])
@pytest.mark.parametrize(
    ("first", "last", "sums"), [("01-02", "05-30", [29, 31, 30]), ("01-01", "05-31", [31, 29, 31, 30, 31])]
)
def test_only_whole_months_are_summed(freq, first, last, sums):
    ones = pd.Series(1.0, pd.date_range(f"2024-{first}", f"2024-{last}"))
    assert read(ones, freq=freq, aggregate="sum").value.tolist() == sums


def test_a_sum_that_lacks_days_is_unknown_unless_they_are_zeros():
    ones = pd.Series(1.0, pd.date_range("2024-01-01", periods=70))
    ones, weekly = ones.drop(ones.index[30:33]), ReadOptions(freq="W", aggregate="sum")
    assert values_of(read_panel(ones, weekly)) == {None: [7] * 4 + [-1] + [7] * 5}
    assert values_of(read_panel(ones, weekly.merged(absent="zero"))) == {None: [7] * 4 + [4] + [7] * 5}


def test_a_sum_over_an_empty_cell_is_unknown():
    log = pd.DataFrame({"day": DAYS.repeat(np.arange(len(DAYS)) % 4 + 1), "pieces": 2.0})
    options = ReadOptions(aggregate="sum", id="none")
    assert not read_panel(log, options).warnings
    log.loc[2, "pieces"] = np.nan
    assert values_of(read_panel(log, options))[None][:3] == [2, -1, 6]


def sensors(name):
    rng = np.random.default_rng(0)
    minutes = [np.sort(rng.choice(600, 40, replace=False)) + shift for shift in (0.1, 0.2, 0.3)]
    parts = [
        pd.DataFrame(
            {name: f"probe {at}", "state": 10.0**at, "seen": pd.Timestamp("2024") + pd.to_timedelta(own, "min")}
        )
        for at, own in enumerate(minutes)
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize(
    "table",
    [sensors("what"), sensors("what")[::-1], *(sensors(name).sort_values("seen") for name in ("entity", "Fühler"))],
)
def test_sensors_with_times_of_their_own_stay_apart(table):
    panel = read_panel(table, ReadOptions(freq="2h", aggregate="mean"))
    assert values_of(panel) == {f"probe {at}": [10.0**at] * 5 for at in range(3)} and "--id" in panel.warnings[0]


def test_a_model_of_one_series_is_told_whether_to_merge_sensors():
    options, expect = ReadOptions(freq="2h", aggregate="mean"), Expected(("state",), Grid("2h"), pooled=False)
    with pytest.raises(DataError, match=r"--id what.*--id none"):
        read_panel(sensors("what"), options, expect=expect)
    merged = sensors("what").resample("2h", on="seen").state.mean()
    assert values_of(read_panel(sensors("what"), options.merged(id="none"), expect=expect))[None] == pytest.approx(
        merged
    )
    assert len(read_panel(sensors("what"), options.merged(id="what"), expect=expect).items) == 3


@pytest.mark.parametrize("options", [{}, {"freq": "h"}])
def test_sensors_that_take_turns_at_even_times(options):
    times = pd.date_range("2024", periods=90, freq="20min")
    log = pd.DataFrame({"t": times, "v": np.tile([4.5, 55.5, 900.5], 30), "Quelle": np.tile(list("abc"), 30)})
    assert values_of(read_panel(log, ReadOptions(**options))) == {"a": [4.5] * 30, "b": [55.5] * 30, "c": [900.5] * 30}


def test_a_source_in_two_columns_and_a_status_that_is_none():
    log = pd.concat(
        [
            sensors("pièce").assign(
                grandeur=kind,
                state=lambda rows, by=by: rows.state * by,
                seen=lambda rows, by=by: rows.seen + pd.Timedelta(seconds=by / 100),
            )
            for kind, by in (("t", 1.5), ("rh", 50.5))
        ]
    )
    log = log.sort_values("seen").assign(état=np.random.default_rng(0).choice(["ok", "low"], len(log)))
    panel = read_panel(log, ReadOptions(freq="2h", aggregate="mean"))
    assert panel.id_columns == ("pièce", "grandeur") and values_of(panel)["probe 1/rh"] == [505] * 5


@pytest.mark.parametrize(("freq", "labels"), [("D", "%a"), ("8h", "shift %Hh"), ("h", "%p"), ("2D", "%b")])
def test_labels_of_the_calendar_are_no_sources(freq, labels):
    times = pd.date_range("2024", periods=200, freq=freq)
    table = pd.DataFrame(
        {"t": times, "v": 10.5 ** pd.factorize(times.strftime(labels))[0], "x": times.strftime(labels)}
    )
    assert not read_panel(table).has_ids


def test_a_postal_code_is_not_summed():
    log = pd.DataFrame({"day": DAYS.repeat(2), "Postal Code": np.tile([90210, 10115], 40), "pieces": 2})
    assert read(log, aggregate="sum", id="none").drop(columns="timestamp").to_dict("list") == {"pieces": [4] * 40}


@pytest.mark.parametrize(
    ("change", "how"),
    [
        ({"state": 2.5}, "mean"),
        ({}, "sum"),
        ({"what": np.repeat([1, 2, 3], 40), "state": np.repeat([1.5, 9, 70], 40)}, "last"),
    ],
)
def test_sensors_that_may_be_one_are_asked_about(change, how):
    table, options = sensors("what").assign(**change).sort_values("seen"), ReadOptions(freq="2h", aggregate=how)
    with pytest.raises(DataError, match=r"--id what.*--id none"):
        read_panel(table, options)
    assert not read_panel(table, options.merged(id="none")).has_ids


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_several_id_columns_read_back(tmp_path, suffix):
    cleaned = read(sales().assign(shop=lambda rows: (rows.shop == "east") + 1), id="shop,product")
    write_table(cleaned, tmp_path / f"t{suffix}")
    pd.testing.assert_frame_equal(read(tmp_path / f"t{suffix}"), cleaned)
    joined = cleaned.drop(columns=["shop", "product"])
    panel = read_panel(joined, ReadOptions(id="shop,product"), expect=Expected(("units",), Grid("D")))
    assert panel.id_columns == ("shop", "product") and panel.items[0].keys == ("2", "tea")


DAYS = pd.date_range("2024-01-01", periods=40)
SECONDS = (DAYS - pd.Timestamp(0)).total_seconds().to_numpy().astype(np.int64)


@pytest.mark.parametrize(
    ("name", "cells", "is_channel"),
    [
        ("unix", SECONDS * np.where(np.arange(40) < 25, 1, 1000), False),
        ("x", SECONDS * np.where(np.arange(40) < 15, 1, 1000), False),
        ("decimal", 2024 + np.arange(40) / 366, False),
        ("elapsed hours", np.arange(40) * 24, False),
        ("Bestellnummer", 5000 + np.arange(40) ** 2, False),
        ("odometer", np.arange(40) * 24 + 100, True),
        ("running hours", np.arange(40) * 24 + 100, True),
        ("height", 2000 + np.arange(40) / 4, True),
        ("case number", 5000 + np.arange(40) ** 2, True),
        ("load ID", np.arange(40) % 7 + 900, True),
    ],
)
def test_numbers_that_measure_nothing(name, cells, is_channel):
    table = pd.DataFrame({"date": DAYS, "v": np.sin(np.arange(40)), name: cells})
    assert (name in read_panel(table).channels) == is_channel
    assert read_panel(table, expect=Expected(("v", name), Grid("D"))).channels == ("v", name)


def test_an_epoch_that_changes_its_unit_is_one_time():
    table = pd.DataFrame({"unix": SECONDS * np.where(np.arange(40) < 25, 1, 1000), "v": 0.5})
    assert read(table).timestamp.tolist() == DAYS.tolist()


@pytest.mark.parametrize("seed", range(12))
def test_large_tables_read_as_small_ones_do(seed, monkeypatch, panel_of):
    rng = np.random.default_rng(seed)
    table = sales(40).sample(frac=rng.choice([1, 0.9, 0.3]), random_state=seed)
    table["date"] += pd.to_timedelta((table.shop == "east") * rng.choice([0, 0, 12]), "h")
    table = table.sort_values(["date", "shop"][seed % 2], kind="stable")
    text = table.to_csv(index=False, date_format="%d.%m.%Y %H:%M") + "Total,,9\n" * (seed % 3 == 0)
    options = {"id": "shop,product", **[{}, {"freq": "W", "aggregate": "sum"}, {"known": "price"}][seed // 4]}
    small = panel_of(text, **options)
    monkeypatch.setattr(timeline, "MANY_ROWS", 50)
    monkeypatch.setattr("ssol.tables.formats.arrow.PACKED_ROWS", 10)
    monkeypatch.setattr("ssol.tables.columns.gridding._PART", 7)
    large = panel_of(text, **options)
    assert large.origin.table.packed and large.warnings == small.warnings
    pd.testing.assert_frame_equal(large.to_frame(), small.to_frame())
    pd.testing.assert_frame_equal(filled_frame(large, {}), filled_frame(small, {}))
