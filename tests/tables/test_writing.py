import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ssol.cli.main import main
from ssol.errors import OutputError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.tables import ReadOptions, filled_frame, read_panel, write_filled, write_table
from ssol.tables.write import files as writing


def sevens(panel):
    return {item.id: np.full(item.values.shape, 7.5) for item in panel.items}


def test_formulas_stay_text_and_negative_numbers_numbers(tmp_path, capsys):
    frame = pd.DataFrame({"=A1": ["@x", "-3", 'a,"b"', None], "v": [-1.5, np.nan, 0.1 + 0.2, 2]})
    write_table(frame, None)
    assert capsys.readouterr().out == '\'=A1,v\n\'@x,-1.5\n-3,\n"a,""b""",0.30000000000000004\n,2\n'
    write_table(frame, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][:3]] == [("=A1", "s"), ("@x", "s"), ("-3", "s")]
    assert [cell.value for cell in sheet["B"]] == ["v", -1.5, None, 0.1 + 0.2, 2]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_stream_is_one_table(tmp_path, suffix):
    frame = pd.DataFrame({"t": pd.date_range("2024", periods=3, freq="12h"), "v": [1.5, 2, 3]})
    path = tmp_path / f"t{suffix}"
    write_table((frame[row : row + 1] for row in range(3)), path)
    found = pd.read_csv(path, parse_dates=["t"]) if suffix == ".csv" else pd.read_parquet(path)
    pd.testing.assert_frame_equal(found, frame)


@pytest.mark.parametrize("suffix", writing.TABLE_SUFFIXES)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def failing():
        yield pd.DataFrame({"v": [1.0]})
        raise KeyboardInterrupt

    path = tmp_path / f"t{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(failing(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_refusals(tmp_path):
    with pytest.raises(OutputError, match="1,048,576 rows"):
        write_table(pd.DataFrame({"v": np.zeros(writing.XLSX_ROWS)}), tmp_path / "t.xlsx")
    with pytest.raises(OutputError, match="format"):
        write_table(pd.DataFrame({"v": [1]}), tmp_path / "t.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_filling_text_changes_only_the_gaps(panel_of, tmp_path, encoding):
    before = 'Bericht\r\nTag;Größe;Notiz\r\n13.01.2024; 1,50;"a;\nb"\r\n14.01.2024;"-200";=x\r\n16.01.2024;NA;\r\nEnde'
    after = before.replace('"-200";=x', '"7,5";\'=x\r\n15.01.2024;"7,5";').replace("NA", "7,5")
    panel = panel_of(before.encode(encoding), missing=-200)
    write_filled(panel, sevens(panel), tmp_path / "out.csv.gz")
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == after.encode(encoding)
    write_filled(whole := panel_of(after.encode(encoding)), sevens(whole), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == after.encode(encoding)


ROWS = [
    f"2024-01-{day},{site},{7.5 if (day, site) == (15, '01') else day}\n"
    for site in ("01", "b")
    for day in range(13, 19)
]


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1], sorted(ROWS, key=lambda row: (row[:10], "7.5" in row))])
def test_absent_rows_go_in_their_place(panel_of, tmp_path, rows):
    panel = panel_of("t,site,x\n" + "".join(row for row in rows if "7.5" not in row), id="site")
    write_filled(panel, sevens(panel), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "t,site,x\n" + "".join(rows)
    assert filled_frame(panel, sevens(panel)).site.tolist() == [row.split(",")[1] for row in rows]


def test_a_frame_keeps_its_index_types_and_repeats():
    index = pd.DatetimeIndex(["2024-01-13", "2024-01-13", "2024-01-14", "2024-01-16"], tz="Asia/Tokyo", name="when")
    columns = {"f": np.float32([1, 2, np.nan, -200]), 5: [2**60 + 1, 1, 2, 3], "note": list("abcd"), "void": np.nan}
    panel = read_panel(pd.DataFrame(columns, index), ReadOptions(missing=-200))
    found = filled_frame(panel, sevens(panel))
    assert (
        found.index.equals(index.insert(3, pd.Timestamp("2024-01-15", tz="Asia/Tokyo"))) and found.index.name == "when"
    )
    assert list(found) == list(columns) and found.f.dtype == np.float32 and found.void.isna().all()
    assert found.f.tolist() == [1, 2, 7.5, 7.5, 7.5] and found[5].tolist() == [2**60 + 1, 1, 2, 7.5, 3]
    assert found.note.fillna("").tolist() == ["a", "b", "c", "", "d"]


@pytest.mark.parametrize("expect", [None, Expected(("b", "a"), Grid("D"))])
def test_a_frame_with_no_gaps_comes_back_equal(tmp_path, expect):
    frame = pd.DataFrame({"a": [5, 3, 4], "b": [0.5, 1, 2]}, pd.date_range("2024", periods=3, name="day"))
    panel = read_panel(frame, expect=expect)
    pd.testing.assert_frame_equal(filled_frame(panel, sevens(panel)), frame, check_freq=False)
    write_filled(panel, sevens(panel), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("day,a,b\n2024-01-01,5,0.5\n")


def test_nan_leaves_a_gap_empty(panel_of):
    panel = panel_of("t,a,b\n2024-01-13,1,4\n2024-01-14,,\n2024-01-15,3,6\n")
    found = filled_frame(panel, {None: np.array([[0, 0], [2, np.nan], [0, 0]])})
    np.testing.assert_array_equal(found[["a", "b"]], [[1, 4], [2, np.nan], [3, 6]])


def test_filled_text_gets_the_apostrophe_and_numbers_do_not(panel_of, tmp_path):
    cells = {
        "=2+2": "'=2+2",
        '"@a,b"': '"\'@a,b"',
        "+1+1": "'+1+1",
        "-x": "'-x",
        "-": "-",
        "-5.6": "-5.6",
        "a=b": "a=b",
    }

    def table(notes):
        return "date,v,note\n" + "".join(f"2024-01-{13 + at},-{at}.5 °C,{note}\n" for at, note in enumerate(notes))

    panel = panel_of(table(cells))
    write_filled(panel, {}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == table(cells.values())
    write_filled(panel, {}, tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").note.tolist() == [cell.strip('"') for cell in cells]


def test_a_workbook_holds_nothing_that_xml_forbids(tmp_path):
    write_table(pd.DataFrame({"a\ufffeb": ["\x01\uffff"]}), tmp_path / "t.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]] == [
        r"a\ufffeb",
        r"\x01\uffff",
    ]


def test_standard_output_that_is_not_utf8(panel_of, tmp_path, monkeypatch):
    panel = panel_of("date,Łódź\n2024-01-13,1\n2024-01-14,2\n")
    monkeypatch.setattr("sys.stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["inspect", str(tmp_path / "table.csv")]) == 0
    write_table(panel.to_frame(), None)
    assert b"\\u0141" in pipe.buffer.getvalue() and "timestamp,Łódź\n".encode() in pipe.buffer.getvalue()
