import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ssol import limits
from ssol.errors import DataError, SettingError
from ssol.tables import ReadOptions, demo_path, read, read_panel

HEADER = "date,Größe °C,b\n"
BODY = "2024-01-13,1.5,10\n2024-01-14,2.5,20\n2024-01-15,-3.5,30\n"
PLAIN = HEADER + BODY
DAYS = pd.date_range("2024-01-13", periods=3)
VALUES = [[1.5, 10], [2.5, 20], [-3.5, 30]]

SAME = {
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "cp1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode()),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces": 'date  "Größe °C"  b\n' + BODY.replace(",", "   "),
    "german": PLAIN.replace(",", ";").replace(".", ","),
    "padded": PLAIN.replace(",", " , "),
    "quoted and padded": "".join('"' + line.replace(",", '", "') + '"\n' for line in PLAIN.splitlines()),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "title": "Sales report 2024\nExported,2024-02-01\n\n" + PLAIN,
    "padded title": "Sales report,,\nRows,3,\n,,\n" + PLAIN,
    "comments": "# made by a logger, v2\n# id: 7\n" + PLAIN,
    "units": HEADER + "UTC,°C,kW\n" + BODY,
    "groups": ",Outside,\n" + PLAIN,
    "tickers": "Price,Größe °C,b\nTicker,X,X\nDate,,\n" + BODY,
    "total": PLAIN + "Total,0.5,60\n",
    "footer": PLAIN + "\nSource: our own\n(3 rows)\n",
    "empty rows and columns": PLAIN.replace("\n", ",,\n\n") + ",,,,\n",
    "header again": HEADER + BODY.replace("2024-01-15", HEADER + "2024-01-15"),
    "row names": '"date","Größe °C","b"\n' + "".join(f'"{n}",{row}\n' for n, row in enumerate(BODY.split(), 1)),
    "pandas index": "," + HEADER + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "multi-line text": PLAIN.replace("\n", ',"two\nlines, ""quoted"""\n'),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_reads_the_same(panel_of, form):
    panel = panel_of(SAME[form])
    assert panel.channels == ("Größe °C", "b")
    assert panel.items[0].timestamps.equals(DAYS)
    assert panel.items[0].values.tolist() == VALUES


def test_no_header(panel_of):
    panel = panel_of(BODY)
    assert (panel.channels, panel.items[0].values.tolist()) == (("column_2", "column_3"), VALUES)


def test_numbers_as_names(panel_of):
    assert panel_of("date,0,1\n" + BODY).channels == ("0", "1")
    assert panel_of("0,1\n5.5,6\n7,8\n").channels == ("0", "1")
    assert panel_of("10,20\n5.5,6\n7,8\n", header=1).channels == ("10", "20")


def test_repeated_names_are_told_apart(panel_of):
    assert panel_of("date,a,a\n" + BODY).channels == ("a", "a_2")
    assert panel_of(",North,South\ndate,load,load\n" + BODY).channels == ("North load", "South load")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Sales total\n5\n\n7\n", [5, np.nan, 7]),
        ("sales\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
        ("5\n6.5\n9\n", [5, 6.5, 9]),
        ("a,b\n5,1.5\n,\n\n7,4\nTotal,5.5\n", [5, np.nan, 7]),
        ("a,b\nabout 5,1.5\n6,2\n8,3\n7,4\n9,1\n", [np.nan, 6, 8, 7, 9]),
        ("site,a\n" + "Köln,5\n" * 8 + "7a,5\n" + "x,5\n" * 2, [5] * 11),
    ],
)
def test_tables_with_no_time(panel_of, text, values):
    panel = panel_of(text)
    np.testing.assert_array_equal(panel.items[0].values[:, 0], values)
    assert panel.grid.freq is None and panel.items[0].timestamps.equals(pd.RangeIndex(len(values)))
    assert "No time column" in " ".join(panel.warnings)


def test_named_encoding(panel_of):
    assert panel_of(("日付,気温,b\n" + BODY).encode("shift_jis"), encoding="shift_jis").channels == ("気温", "b")


def test_utf8_with_control_characters_stays_utf8(panel_of):
    assert panel_of("date,\x1b[31mé,b\n" + BODY).channels == ("\x1b[31mé", "b")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PLAIN.encode())))
    assert read("-")["b"].tolist() == [10, 20, 30]


def test_short_line_is_pointed_out(panel_of):
    panel = panel_of(PLAIN + "2024-01-16,4")
    assert np.isnan(panel.items[0].values[3, 1]) and "line 5" in panel.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("a,b\nx,y\nz,w\n", "no numbers"),
        (PLAIN + "2024-01-16,1,234,5\n", "Line 5 has 4 cells"),
        ("date,a\n2024-01-13,1,5\n2024-01-14,2,5\n", "header has 2 names"),
        ('date,a,note\n2024-01-13,1,"open\n2024-01-14,2,x\n2024-01-15,3,y\n', "quote opens on line 2"),
        (bytes(range(256)) + bytes(200), "not text"),
        (gzip.compress(PLAIN.encode())[:-9], "damaged"),
        (b"PAR1\0\0\0", "damaged Parquet"),
        (b"PK\x03\x04\0\0", "damaged"),
        (b"\xd0\xcf\x11\xe0\0", "old or encrypted"),
    ],
)
def test_refusals_name_the_cause(panel_of, content, message):
    with pytest.raises(DataError, match=message):
        panel_of(content)


def test_missing_file_and_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(DataError, match="Cannot read"):
            read(path)


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def test_workbook_with_cover_title_and_time_cells(panel_of):
    rows = [[datetime.date(2024, 1, 13), datetime.time(hour), hour + 0.125] for hour in range(6)]
    rows[2][2], rows[3][2] = "n/a", "3,5"
    data = workbook(About=[["Readings"]], Data=[["Title"], [], ["Date", "Time", "x"], *rows, ["Total", None, 9]])
    item = panel_of(data).items[0]
    assert item.timestamps.equals(pd.date_range("2024-01-13", periods=6, freq="h"))
    np.testing.assert_array_equal(item.values[:, 0], [0.125, 1.125, np.nan, 3.5, 4.125, 5.125])
    with pytest.raises(DataError, match=r"no sheet 'Other'.*'About', 'Data'"):
        panel_of(data, sheet="Other")


def test_files_that_unpack_too_far_are_refused(panel_of, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 100_000)
    with pytest.raises(DataError, match="unpacks to more than"):
        panel_of(gzip.compress(b"1\n" * 1_000_000))
    buffer = io.BytesIO(workbook(Data=[["x"], [1]]))
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 5_000_000)
    with pytest.raises(DataError, match="unpacks to more than"):
        panel_of(buffer.getvalue())


def test_one_far_cell_in_a_workbook_is_refused(panel_of):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["CV100000"] = "x", 1
    book.save(buffer)
    with pytest.raises(DataError, match="100,000 rows and 100 columns"):
        panel_of(buffer.getvalue())


def test_limits_on_cells_and_columns(panel_of, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 8)
    with pytest.raises(DataError, match="limit of 8 cells"):
        panel_of(PLAIN)
    monkeypatch.setattr(limits, "MAX_CHANNELS", 2)
    with pytest.raises(DataError, match="3 columns, above the limit"):
        panel_of(PLAIN)


@pytest.mark.parametrize(
    ("check", "most"),
    [
        (limits.check_horizon, limits.MAX_HORIZON),
        (limits.check_samples, limits.MAX_SAMPLES),
        (limits.check_path_cells, limits.MAX_PATH_CELLS),
    ],
)
def test_limits_on_requests(check, most):
    check(most)
    with pytest.raises(SettingError, match=f"{most:,}"):
        check(most + 1)


def test_options():
    options = ReadOptions(columns="a, b", missing=-200, freq="1H", header="2", decimal="comma")
    assert options.to_json() == {"columns": ["a", "b"], "freq": "h", "missing": ["-200"], "decimal": ",", "header": 2}
    assert ReadOptions.from_json(options.to_json()) == options
    assert options.merged(columns=["c"], freq=None).to_json() == options.to_json() | {"columns": ["c"]}
    bad = [{"colums": "a"}, {"timezone": "Mars/Base"}, {"freq": "often"}, {"date_order": "x"}, {"known": "a"}]
    for keywords in [*bad, {"encoding": "zip"}, {"separator": "ab"}, {"header": -1}, {"freq": "0h"}]:
        with pytest.raises(SettingError):
            options.merged(**keywords)


def test_embedded_data_is_a_whole_year():
    panel = read_panel(demo_path())
    assert panel.items[0].values.shape == (8760, 8) and not np.isnan(panel.items[0].values).any()
    assert panel.channels[:4] == ("ghi", "dni", "dhi", "temperature") and panel.grid.freq == "h"
    assert not panel.warnings


def test_lines_are_counted_past_blank_ones_and_cells_of_several(panel_of):
    text = 'date,a,note\n2024-01-13,1,"x\n\ny"\n\n \n2024-01-14,2\n2024-01-15,oops,z\n'
    panel = panel_of(text + "".join(f"2024-01-{day},3,\n" for day in range(16, 22)))
    assert "first on line 7" in panel.warnings[0] and "'oops' (line 8)" in panel.warnings[1]
