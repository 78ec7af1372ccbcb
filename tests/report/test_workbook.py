"""A forecast's workbook, from paths whose sums are known."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ssol
from ssol.results import workbook
from ssol.results.scenarios import Scenarios
from ssol.results.totals import IdColumns
from ssol.tables import write_table
from tests.given_paths import GivenPaths, result_of

FORMULA = '=HYPERLINK("x")'
SIZES = {("north", "bread"): 100, ("north", FORMULA): 10, ("south", "bread"): 1000, ("south", FORMULA): 0.25}


def shops(steps=3, **keywords):
    """In 21 paths an item sells 0 to 2 times its size at every step. It sold 1 to 10 times its size before."""
    items = {}
    for key, size in SIZES.items():
        item = GivenPaths(size * np.linspace(0, 2, 21)[:, None, None].repeat(steps, 1), freq="D")
        item.history = (item.history[0], size * np.arange(1.0, 11)[:, None])
        items["/".join(key)] = item
    columns = IdColumns(("store", "product"), dict(zip(items, SIZES, strict=True)))
    return result_of(items, ["units"], **{"id_columns": columns, "items_move_together": True} | keywords)


def written(result, tmp_path):
    result.to_excel(tmp_path / "f.xlsx")
    book = openpyxl.load_workbook(tmp_path / "f.xlsx")
    return book, {
        sheet.title: [[cell or "" if cell != 0 else 0 for cell in row] for row in sheet.values] for sheet in book
    }


def test_the_long_table_stays_first_and_is_what_is_read(tmp_path):
    book, _ = written(shops(1), tmp_path)
    write_table(shops(1).to_frame(), tmp_path / "plain.xlsx")
    assert book.sheetnames == ["table", "Summary", "Forecast", "Totals", "Ranges"] and book.active.title == "table"
    ours, plain = (pd.read_excel(tmp_path / name, engine="openpyxl") for name in ("f.xlsx", "plain.xlsx"))
    pd.testing.assert_frame_equal(ours, plain)
    result_of(np.ones((4, 5, 1)), quantiles=np.arange(1, 10) / 10).to_excel(tmp_path / "f.xlsx")
    assert ssol.read(tmp_path / "f.xlsx", columns="mean")["mean"].tolist() == [1] * 5


def test_the_summary_has_every_level_and_names_stay_text(tmp_path):
    book, rows = written(shops(), tmp_path)
    head, *body = rows["Summary"][4:]
    assert head[:7] == ["Level", "store", "product", "Series", "From", "To", "Forecast total"]
    sizes = {("Total of all", "", ""): 1110.25, ("Total by store", "north", ""): 110}
    sizes |= {("Total by store", "south", ""): 1000.25, ("Total by product", "", "bread"): 1100}
    sizes |= {("Total by product", "", FORMULA): 10.25, **{("Item", *key): size for key, size in SIZES.items()}}
    assert [tuple(row[:3]) for row in body] == list(sizes)
    for row, size in zip(body, sizes.values(), strict=True):
        total, low, high, *others = row[6:]
        assert [total, *others] == pytest.approx([3 * size, 27 * size, 3 / 27 - 1, size, 10 * size])
        assert 0 <= low <= 0.3001 * size and low + high == pytest.approx(6 * size)
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert [book["Summary"].cell(row, 7).number_format for row in (6, 14)] == ["#,##0", "#,##0.00"]


def test_time_runs_across_after_the_recent_actuals(tmp_path):
    _, rows = written(shops(), tmp_path)
    above, head, first, *_ = rows["Forecast"]
    assert above[3:] == ["Actual 2023"] * 7 + ["Forecast 2024"] * 3
    assert head == ["store", "product", "Series", *pd.date_range("2023-12-25", periods=10)]
    assert first[:3] == ["north", "bread", "units"] and first[3:] == pytest.approx([*range(400, 1001, 100), *[100] * 3])
    assert rows["Totals"][2][4:] == pytest.approx(np.sum([row[3:] for row in rows["Forecast"][2:]], 0))
    ranges = [row for row in rows["Ranges"] if row[:3] == ["Item", "south", "bread"]]
    assert [row[4] for row in ranges] == ["5%", "Median", "95%"]
    assert [row[-1] for row in ranges] == pytest.approx(shops()["south/bread"].quantiles()[:, -1, 0])


def test_an_item_that_ended_earlier_has_its_own_dates_and_each_channel_its_row(tmp_path):
    paths = np.ones((4, 2, 1)) * [1, 2]
    items = {"old": GivenPaths(paths, "2023-06-01", "Asia/Tokyo"), "new": GivenPaths(3 * paths, zone="Asia/Tokyo")}
    _, rows = written(result_of(items, stopped={"old": items["old"].history}, items_move_together=True), tmp_path)
    ends = [(*row[:2], row[-1]) for row in rows["Forecast"] if row[0]]
    heads = [("item_id", "Series", pd.Timestamp(time)) for time in ("2024-01-01 01:00", "2023-06-01 01:00")]
    assert ends == [heads[0], ("new", "c0", 3), ("new", "c1", 6), heads[1], ("old", "c0", 1), ("old", "c1", 2)]
    assert [row[-1] for row in rows["Totals"][2:]] == [3, 6] and "'old'" in rows["Summary"][3][0]


@pytest.mark.parametrize("levels", [["store"], ["store", "all"]])
def test_totals_that_were_asked_for_are_not_added_twice(levels, tmp_path):
    _, rows = written(shops().summed(*levels), tmp_path)
    means = {(row[0], row[1]): row[-1] for row in rows["Totals"][2:]}
    by_store = {("Total by store", "north"): 110, ("Total by store", "south"): 1000.25}
    assert means == pytest.approx({("Total of all", ""): 1110.25, **by_store}) and "Forecast" not in rows


def test_scenarios_are_not_added_to_each_other(tmp_path):
    scenarios = Scenarios({"dear": shops(), "cheap": shops()})
    _, rows = written(scenarios.together(), tmp_path)
    assert "Totals" not in rows and [row[0] for row in rows["Forecast"][2::4]] == ["dear", "cheap", "cheap - dear"]
    assert "cheap / north / bread" in scenarios._repr_html_()


@pytest.mark.parametrize("fault", [{"items_move_together": False}, {"skipped": {"west/bread": "too short"}}])
def test_totals_that_would_be_wrong_are_left_out_with_the_reason(fault, tmp_path):
    _, rows = written(shops(**fault), tmp_path)
    assert "Totals" not in rows and rows["Summary"][3][0].startswith("There are no totals over items.")


@pytest.mark.parametrize(
    ("values", "shown"),
    [([3, 1200], "#,##0"), ([0.07, 0.02], "#,##0.000"), ([49.98, 50.01], "#,##0.00"), ([3e-12, 1e-12], "0.00E+00")],
)
def test_a_format_shows_the_digits_that_tell_values_apart(values, shown, tmp_path):
    book, _ = written(result_of(np.ones((4, 2, 1)) * np.array(values)[:, None], quantiles=[0.5]), tmp_path)
    assert book["Forecast"][3][-1].number_format == shown


def test_a_worksheets_limits_are_met(tmp_path, monkeypatch):
    with pytest.raises(ssol.OutputError, match="32,767 letters"):
        result_of(np.ones((4, 2, 1)), ["x" * 32_768]).to_excel(tmp_path / "f.xlsx")
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(workbook, "XLSX_ROWS", 14)
    _, rows = written(shops(), tmp_path)
    assert list(rows) == ["table", "Summary", "Forecast", "Totals"] and max(map(len, rows.values())) <= 14
    assert "Ranges is left out" in rows["Summary"][3][0] and "the first 7 of the 9" in rows["Summary"][4][0]
    monkeypatch.setattr(workbook, "XLSX_COLUMNS", 20)
    assert list(written(result_of(np.ones((4, 20, 1))), tmp_path)[1]) == ["table", "Summary"]


def test_an_estimate_of_demand_is_not_shown_as_an_actual(tmp_path):
    sales = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "units": 20 + np.arange(60) % 3, "out": 0})
    sales.loc[57, ["units", "out"]] = [4, 1]
    model = ssol.fit(sales, horizon=2, out_of_stock="out", effort=0, quiet=True)
    assert written(model.forecast(sales), tmp_path)[1]["Forecast"][2][5:8] == ["", 21, 22]
