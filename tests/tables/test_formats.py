"""Finding the table in a file, and formats other than a plain sheet."""

import datetime
import gzip
import io
import json
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ssol import limits
from ssol.errors import DataError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.tables import read, write_table

DAYS = pd.date_range("2024-04-13", periods=8)
TABLE = "date,site,visits\n" + "".join(f'{day:%Y-%m-%d},"Quay, west",{at}.5\n' for at, day in enumerate(DAYS))
VISITS = [at + 0.5 for at in range(8)]
OTHER = "source,sessions,share\nmail,5,0.1\nsearch,9,0.2\nads,4,0.7\n"


def as_workbook(rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cell in book.active["A"][1:]:
        cell.number_format = "yyyy-mm-dd"
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize("ending", ["\n", ";;\r\n"])
def test_lines_that_were_saved_as_one_cell(panel_of, ending):
    panel = panel_of("".join('"' + line.replace('"', '""') + '"' + ending for line in TABLE.splitlines()))
    assert panel.channels == ("visits",) and panel.items[0].values[:, 0].tolist() == VISITS


def test_lines_in_one_cell_with_a_time_of_day_or_in_a_workbook(panel_of):
    lines = ["time;visits", *(f"{day:%Y-%m-%d %H:%M};{at},5" for at, day in enumerate(DAYS))]
    for content in ("".join(f'"{line}"\n' for line in lines), as_workbook([line] for line in lines)):
        item = panel_of(content).items[0]
        assert item.timestamps.equals(DAYS) and item.values[:, 0].tolist() == VISITS


def test_one_column_of_quoted_numbers_stays_one(panel_of):
    assert panel_of('"v"\n"1,5"\n"2,25"\n"3,5"\n"4,5"\n').items[0].values[:, 0].tolist() == [1.5, 2.25, 3.5, 4.5]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", [f"# Visits\n{TABLE}\n# Sources\n{OTHER}", f"{OTHER}\n{TABLE},,\n{OTHER}"])
def test_the_first_table_with_a_time_is_read(panel_of, text, ending):
    panel = panel_of(text.replace("\n", ending))
    assert panel.items[0].values[:, 0].tolist() == VISITS and panel.items[0].timestamps.equals(DAYS)
    assert len(panel.warnings) == 1 and "--header" in panel.warnings[0]


def test_a_report_with_numbered_days_and_a_blank_row(panel_of):
    users = "# Users\nUsers,Nth day\n28,0000\n\n25,0001\n31,0002\n22,0003\n"
    panel = panel_of(f"{users}\n# New\nNew,Nth day\n8,0000\n5,0001\n9,0002\n3,0003\n")
    assert panel.channels == ("Users",) and panel.items[0].values[:, 0].tolist() == [28, 25, 31, 22]


def test_a_lower_table_is_picked_by_its_header(panel_of):
    text = f"{TABLE}\n{OTHER}"
    assert panel_of(text, header=11).channels == ("sessions", "share")
    rows = [line.replace('"Quay, west"', "x").split(",") for line in text.splitlines()]
    assert panel_of(as_workbook(rows)).items[0].values[:, 0].tolist() == VISITS


def test_a_table_goes_on_below_its_header_repeated(panel_of):
    lines = TABLE.splitlines(keepends=True)
    assert panel_of("".join([*lines[:5], "\n", lines[0], *lines[5:]])).items[0].values[:, 0].tolist() == VISITS


MONTHS = pd.date_range("2019-01", periods=24, freq="MS")


@pytest.mark.parametrize("between", ["\n", ",,\n Yearly ,,\n", "Jahreswerte\n", "", "\n# Years\n"])
@pytest.mark.parametrize("form", ["%Y%m", "%b %Y"])
@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_a_table_of_years_below_one_of_months(panel_of, between, form, mark):
    months = "".join(f"{month:{form}},{at}.5,1.5\n" for at, month in enumerate(MONTHS))
    panel = panel_of(f",a,b\n{months}{between},a,b\n2018,7.5,8\n2019,9.5,3\n2020,1.5,2\n".replace(",", mark))
    assert panel.items[0].timestamps.equals(MONTHS) and panel.items[0].values[-1].tolist() == [23.5, 1.5]
    assert len(panel.warnings) == 1 and "--header" in panel.warnings[0]


def test_years_below_a_title_with_no_header_of_their_own(panel_of):
    months = "".join(f"{month:%Y-%m},{at}.5\n" for at, month in enumerate(MONTHS))
    assert panel_of(f"date,a\n{months}\nAnnual\n2019,7.5\n2020,9.5\n").items[0].timestamps.equals(MONTHS)


def test_the_same_times_under_another_title_are_another_table(panel_of):
    again = TABLE.replace(".5", ".25")
    assert panel_of(f"Actual\n{TABLE}\nPlanned\n{again}").items[0].values[:, 0].tolist() == VISITS
    assert len(panel_of(f"West\n{TABLE}\nEast\n{again.replace('west', 'east')}").items) == 2


@pytest.mark.parametrize("mark", [" ", ",", "\t"])
@pytest.mark.parametrize("remarked", [2, 20])
def test_remarks_after_the_last_column(panel_of, mark, remarked):
    rows = [f"{month:%Y %m} {at}.5" + " Provisional" * (at >= 24 - remarked) for at, month in enumerate(MONTHS)]
    panel = panel_of("\n".join(["yyyy mm rain", *rows]).replace(" ", mark))
    assert panel.channels == ("rain",) and panel.items[0].timestamps.equals(MONTHS) and not panel.warnings
    assert panel.items[0].values[:, 0].tolist() == (np.arange(24) + 0.5).tolist()


def test_words_that_a_stray_separator_pushed_out_are_no_remark(panel_of):
    with pytest.raises(DataError, match="Line 3 has 4 cells"):
        panel_of("date,v,note\n2024-01-13,5,ok\n2024-01-14,1,234,ok\n2024-01-15,6,ok\n")


@pytest.mark.parametrize(
    ("comments", "name"),
    [
        ("# Three odd words\n#\n#   monthly\n#   mean\n", "column_3"),
        ("# Free to use.\n", "column_3"),
        ("# Since 2019 1 2\n#\n# year month co2\n# ------\n", "co2"),
        ("% Hill station, 3 m\n% Jahr Monat co2\n", "co2"),
        ("#YY MM co2\n", "co2"),
    ],
)
def test_only_a_comment_that_fits_the_columns_names_them(panel_of, comments, name):
    panel = panel_of(comments + "".join(f" {month:%Y  %m}   {at}.5\n" for at, month in enumerate(MONTHS)))
    assert panel.channels == (name,) and panel.items[0].timestamps.equals(MONTHS) and not panel.warnings


TSF = """# Made up
@attribute series_name string
@attribute start_timestamp date
@frequency quarterly
@data
a:2015-04-01 00-00-00:1,?,3.5
b:2016-01-01 00-00-00:4,5
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_tsf_file(panel_of, ending):
    table = panel_of(TSF.replace("\n", ending)).to_frame().fillna(-1)
    assert table.value.tolist() == [1, -1, 3.5, 4, 5] and table.item_id.tolist() == list("aaabb")
    assert table.timestamp.dt.strftime("%y%m").tolist() == ["1504", "1507", "1510", "1601", "1604"]
    undated = "@attribute series_name string\n@data\na:1,2,3\nb:4,5\n"
    assert [item.values[:, 0].tolist() for item in panel_of(undated).items] == [[1, 2, 3], [4, 5]]
    with pytest.raises(DataError, match="Line 7"):
        panel_of(TSF.replace("4,5", "4,five"))


def test_a_start_that_leaves_day_and_month_open_is_refused(panel_of):
    with pytest.raises(DataError, match="02/01/2024 must begin with its year"):
        panel_of('{"start": "02/01/2024", "target": [1, 2]}\n', freq="D")


def test_json_lines_need_a_step(panel_of):
    entries = [{"start": "2024-01-01 06:00", "target": [1, "NaN", None, 4]}, {"target": [5], "start": "2024-01-02"}]
    text = "".join(json.dumps(entry) + "\n" for entry in entries)
    with pytest.raises(DataError, match="--freq"):
        panel_of(text)
    for panel in (panel_of(text, freq="h"), panel_of(json.dumps(entries), Expected(("value",), Grid("h")))):
        table = panel.to_frame().fillna(-1)
        assert table.value.tolist() == [1, -1, -1, 4, 5] and table.timestamp.dt.hour.tolist() == [6, 7, 8, 9, 0]
    with pytest.raises(DataError, match="series 3"):
        panel_of(text + "{", freq="h")


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_tables_of_other_libraries(library):
    columns = {"day": [*DAYS.date] * 2, "shop": ["ä"] * 8 + ["b"] * 8, "n": [None, *range(15)]}
    expected = read(pd.DataFrame(columns), id="shop")
    if library == "pyarrow":
        table = pa.table(columns)
    else:
        polars = pytest.importorskip("polars")
        table = polars.DataFrame(columns)
        pd.testing.assert_frame_equal(read(table.lazy(), id="shop"), expected)
        pd.testing.assert_frame_equal(read(table.cast({"shop": polars.Categorical}), id="shop"), expected)
    pd.testing.assert_frame_equal(read(table, id="shop"), expected)
    assert read(table["n"]).iloc[1:, 1].tolist() == list(range(15))


def test_lists_and_arrays_are_tables():
    for numbers in (VISITS, tuple(VISITS), np.array(VISITS), [[one] for one in VISITS]):
        assert read(numbers)["0"].tolist() == VISITS
    frame = pd.DataFrame({"day": DAYS, "visits": VISITS})
    for table in (frame.to_dict("list"), frame.to_dict("records")):
        pd.testing.assert_frame_equal(read(table), read(frame))
    for no_table in (np.ones((3, 3, 3)), {"a": [1, 2], "b": [1]}):
        with pytest.raises(DataError, match="give numbers, rows or columns"):
            read(no_table)


@pytest.mark.parametrize("excels_count", [False, True])
@pytest.mark.parametrize("freq", ["MS", "7D"])
def test_a_workbook_with_dates_before_1900(panel_of, tmp_path, freq, excels_count):
    stamps = pd.date_range("1899-10-01", "1900-05-01", freq=freq)
    days = (stamps - pd.Timestamp("1899-12-30")).days.to_numpy()
    days = days - excels_count * ((days > 1) & (days <= 60))
    panel = panel_of(as_workbook([["date", "level"], *([day, at + 0.5] for at, day in enumerate(days.tolist()))]))
    assert panel.channels == ("level",) and panel.items[0].timestamps.equals(stamps)
    write_table(panel.to_frame(), tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(read(tmp_path / "t.xlsx"), panel.to_frame())


def test_times_of_day_beside_negative_numbers_stay_times(panel_of):
    rows = [[datetime.date(2024, 1, 13), datetime.time(hour), -hour - 0.5] for hour in range(5)]
    assert panel_of(as_workbook([["date", "time", "v"], *rows])).items[0].timestamps.hour.tolist() == list(range(5))


def test_a_gzip_file_is_measured_before_it_is_held(panel_of, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 1000)
    packed = gzip.compress(b"1,2\n" * 2**20) * 60
    tracemalloc.start()
    with pytest.raises(DataError, match="unpacks to more than"):
        panel_of(packed)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < limits.unpacked_limit(len(packed)) / 2


@pytest.mark.parametrize("how", [{}, {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}])
@pytest.mark.parametrize("length", [10, 5000])
def test_parquet_text_that_is_stored_once_counts_as_spelled_out(panel_of, monkeypatch, how, length):
    monkeypatch.setattr(limits, "FREE_BYTES", 100_000)
    buffer, table = io.BytesIO(), pa.table({"v": np.ones(500), "note": ["x" * length] * 500})
    pq.write_table(table, buffer, compression="zstd", store_schema=False, **how)
    if length == 10:
        assert panel_of(buffer.getvalue()).channels == ("v",)
    else:
        with pytest.raises(DataError, match="unpacks to more than"):
            panel_of(buffer.getvalue())
