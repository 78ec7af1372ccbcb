import logging

import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError
from ssol.tables import read, read_panel

NAN = np.nan


def table(*columns, names="a b c", mark=";"):
    days = pd.date_range("2024-01-01", periods=len(columns[0])).astype(str)
    rows = [["date", *names.split()[: len(columns)]], *zip(days, *columns, strict=True)]
    return "".join(mark.join(f'"{cell}"' for cell in row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["10.148,25", "387,50", "1.000"], [10148.25, 387.5, 1000]),
        (["1,234.5", "2,000", "12"], [1234.5, 2000, 12]),
        (["1\u00a0234,5", "1 000", "-,5"], [1234.5, 1000, -0.5]),
        (["1'234.50", "12,34,567.5", "1e3"], [1234.5, 1234567.5, 1000]),
        (["$1,200.50", "($3.00)", "-$4"], [1200.5, -3, -4]),
        (["12,5 %", "−3,5 €", "7,5-"], [12.5, -3.5, -7.5]),
        (["１２.５", " 2 ", "+3"], [12.5, 2, 3]),
        (["0,125", "1,250", "2,500"], [0.125, 1.25, 2.5]),
        (["1", "NA", "n/a", "#DIV/0!", "-", "NULL", "?", "nan", ""], [1] + [NAN] * 8),
        (["0.1234567890123456789", "1e-300", "2"], [0.1234567890123456789, 1e-300, 2]),
    ],
)
def test_ways_to_write_a_number(panel_of, cells, values):
    panel = panel_of(table(cells))
    np.testing.assert_array_equal(panel.items[0].values[:, 0], values)
    assert not panel.warnings


@pytest.mark.parametrize(("mark", "cells"), [(",", ["1,234", "2,500"]), (";", ["1.234", "2.500"])])
def test_a_doubtful_mark_asks_for_the_flag(panel_of, mark, cells):
    with pytest.raises(DataError, match=r"column 'a'.*--decimal"):
        panel_of(table(cells, mark=mark))
    read_as = {panel_of(table(cells, mark=mark), decimal=decimal).items[0].values[0, 0] for decimal in ".,"}
    assert read_as == {1.234, 1234}


def test_other_cells_settle_a_doubtful_mark(panel_of):
    assert panel_of(table(["1.234", "2.500"], ["0,5", "1,5"])).items[0].values[0].tolist() == [1234, 0.5]
    assert panel_of(table(["1.234", "2.500"], mark=",")).items[0].values[0].tolist() == [1.234]
    rising = [f"{value:,}" for value in range(900, 1500, 20)]
    assert panel_of(table(rising)).items[0].values[-1, 0] == 1480
    with pytest.raises(DataError, match="--decimal"):
        panel_of(table(rising, ["0,5"] * 30))


def test_stray_words_and_infinities_are_gaps_with_a_warning(panel_of):
    panel = panel_of(table(["1", "about 2", "inf", *"3456789"]))
    assert np.isnan(panel.items[0].values[:, 0]).tolist() == [False, True, True] + [False] * 7
    assert "2 cells" in panel.warnings[0] and "'about 2' (line 3)" in panel.warnings[0]


def test_a_code_that_no_one_measures_is_a_gap_unless_it_is_kept(panel_of):
    text = table([3, 4, -200, 5, 900, 7, -200], [1, 2, 9999, 4, 5, 6, 3])
    unasked, told = panel_of(text), panel_of(text, missing="-200,9999")
    assert ["--missing=-200,9999" in warning for warning in unasked.warnings] == [True, True] and not told.warnings
    for panel in (unasked, told):
        assert np.isnan(panel.items[0].values).sum(axis=0).tolist() == [2, 1]
    assert panel_of(text, missing="none").items[0].values[2].tolist() == [-200, 9999]


def test_a_code_that_may_be_a_value(panel_of):
    once = panel_of(table([3, 4, 999, 5, 6, 7, 8]))
    assert once.items[0].values[2, 0] == 999 and "--missing=999" in once.warnings[0]
    with pytest.raises(DataError, match=r"--missing=999 .*--missing none"):
        panel_of(table([3, 4, 999, 5, 6, 7, 8, 999]))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["448.29K", "1.54M", "2B", "950", "-"], [448_290, 1_540_000, 2e9, 950, NAN]),
        (["42.30K", "9.05K", "12.45K", "23.10K", "7.00K"], [42_300, 9050, 12_450, 23_100, 7000]),
        (["448,29K", "1,54 Mio.", "2,1 Mrd. €", "12 Tsd", "1.234,5 k"], [448_290, 1_540_000, 2.1e9, 12_000, 1_234_500]),
        (["$1.2bn", "($3.5m)", "1.5 million", "3.2万", "1,5 млн"], [1.2e9, -3.5e6, 1.5e6, 32_000, 1.5e6]),
        (["290.5 K", "291 K", "288 K", "287 K", "290 K"], [290.5, 291, 288, 287, 290]),
        (["1.5#", "2.5#", "3.5 †", "4.5*#", "5.5¹", "6.5 (p)"], [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]),
        (["1,5", "2,5", "3,5E", "4,5 vorläufig", "5,5 est.", "6,5p"], [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]),
    ],
)
def test_multipliers_and_marks_after_a_number(panel_of, cells, values):
    panel = panel_of(table(cells))
    np.testing.assert_array_equal(panel.items[0].values[:, 0], values)
    assert not panel.warnings


def test_what_only_looks_multiplied(panel_of):
    assert panel_of(table([1.5, 2, 3], ["3M"] * 3, ["5m", "12m", "7m"])).channels == ("a",)
    rows = (f"2024-01-{day},{tenor},{day}.{at}5M\n" for day in range(13, 20) for at, tenor in enumerate(["1M", "3M"]))
    panel = panel_of("date,tenor,volume\n" + "".join(rows))
    assert [(item.id, len(item.values), item.values[0, 0]) for item in panel.items] == [
        ("1M", 7, 13.05e6),
        ("3M", 7, 13.15e6),
    ]


def test_ordinary_extremes_are_no_sentinels(panel_of):
    assert not panel_of(table([-200, -150, -90, 10, 80, 170], [99, 80, 60, 95, 50, 70], [-1, 0, 1, 0, 1, 1])).warnings


def test_a_sentinel_in_single_precision():
    frame = pd.DataFrame({"a": np.float32([1, -999.9, 3])}, index=pd.date_range("2024", periods=3))
    assert read(frame, missing=-999.9)["a"].isna().tolist() == [False, True, False]


def test_what_is_no_channel_is_named():
    stamps = pd.date_range("2024-01-30", periods=72, freq="h")
    rng = np.random.default_rng(0)
    columns = {
        "No": range(1, 73),
        "unix": stamps.as_unit("s").asi8 - 3600,
        "when": stamps.astype(str),
        "hour": stamps.hour,
        "wind": "NW",
        "spare": NAN,
        "ok": rng.random(72) > 0.5,
        "ramp": range(72),
        "population": 1.7e9 + rng.integers(0, 10**6, 72),
        "flat": 4.0,
    }
    panel = read_panel(pd.DataFrame(columns))
    assert panel.channels == ("ramp", "population", "flat") and "Left out as empty: 'spare'." in panel.notes
    assert panel.items[0].timestamps.equals(stamps)
    notes = " ".join(panel.notes)
    assert all(part in notes for part in ("counter: 'No'", "time: 'unix', 'hour'", "text: 'wind'", "empty: 'spare'"))


def test_columns_picks_targets_and_keeps_the_rest(panel_of):
    text = table([1.5, 2], [3, 4.5], ["x", "y"], names="a,b load c")
    panel = panel_of(text, columns="LOAD")
    assert (panel.channels, panel.targets) == (("a,b", "load"), ("load",))
    assert list(panel.to_frame()) == ["timestamp", "load"]
    assert panel_of(text, columns="a,b").targets == ("a,b",)
    with pytest.raises(DataError, match="no column 'd' for --columns; the table has 'date'"):
        panel_of(text, columns="d")
    with pytest.raises(DataError, match="'c' holds text such as 'x'"):
        panel_of(text, columns="c")


def test_only_read_logs_and_warnings_stand_out(caplog):
    frame = pd.DataFrame({"a": [1, 2, -9999, 4, 5, 6], "t\x1b[2J": "x"}, index=pd.date_range("2024", periods=6))
    with caplog.at_level(logging.INFO, "ssol"):
        read_panel(frame)
        assert not caplog.records
        read(frame)
    assert [record.levelname for record in caplog.records] == ["INFO", "INFO", "WARNING"]
    assert "t\\x1b[2J" in caplog.text
