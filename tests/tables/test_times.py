import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError
from ssol.tables import ReadOptions, read_panel, write_filled

HOURS = pd.date_range("2024-12-30 20:00", periods=60, freq="h")
DAYS = pd.date_range("2023-12-20", periods=30)
MONTHS = pd.date_range("2022-11", periods=30, freq="MS")


def table(header, cells):
    return f"{header},x\n" + "".join(f"{cell},{row % 7}.5\n" for row, cell in enumerate(cells))


def frame(stamps):
    return pd.DataFrame({"x": np.arange(len(stamps)) + 0.5}, index=pd.DatetimeIndex(stamps))


FORMS = [
    *((HOURS, "t", form) for form in ("%Y-%m-%dT%H:%M:%S.000", "%Y/%m/%d %H:%M", "%d.%m.%Y %H.%M.%S")),
    *((HOURS, "t", form) for form in ("%m/%d/%Y %I:%M:%S %p", "%d-%b-%y %H:%M", "%Y%m%dT%H%M%S", "%Y-%m-%d %H")),
    (HOURS, "t", "%a %b %d %H:%M:%S %Y"),
    (HOURS, "t", lambda t: f"{t.month}/{t.day}/{t:%y} {t.hour}:00"),
    (HOURS, "date", "%Y%m%d%H"),
    (HOURS, "Date,Time", "%d/%m/%Y,%H.%M.%S"),
    (HOURS, "Time,Date", "%I %p,%Y-%m-%d"),
    (HOURS, "date,hour", lambda t: f"{t:%Y-%m-%d},{t.hour}"),
    (HOURS, "date,time", lambda t: f"{t:%Y%m%d},{t.hour * 100}"),
    (HOURS, "year,month,day,hour", lambda t: f"{t.year},{t.month},{t.day},{t.hour}"),
    (HOURS, "Year,DOY,Hour", lambda t: f"{t.year},{t.day_of_year},{t.hour}"),
    (HOURS, "timestamp", lambda t: int(t.timestamp())),
    (HOURS, "when", lambda t: int(t.timestamp()) * 1000),
    (HOURS, "ts", lambda t: int(t.timestamp()) * 10**9),
    (HOURS, "date", lambda t: repr(t.timestamp() / 86400 + 25569)),
    *((DAYS, "t", form) for form in ("%d/%m/%Y", "%m-%d-%Y", "%d %B %Y", '"%a, %b %d, %Y"', "%Y年%m月%d日")),
    (DAYS, "day", "%Y%m%d"),
    (DAYS, "Date", "%y-%m-%d"),
    *((MONTHS, "Month", form) for form in ("%Y-%m", "%b %Y", "%b-%y", "%m/%Y", "%m.%Y", "%YM%m", "%Y%m", "%d/%m/%Y")),
    (MONTHS, "year,month", lambda t: f"{t.year},{t.month}"),
    (pd.date_range("2020", periods=9, freq="QS"), "t", lambda t: f"{t.year}-Q{t.quarter}"),
    (pd.date_range("2020", periods=9, freq="QS"), "year,quarter", lambda t: f"{t.year},{t.quarter}"),
    (pd.date_range("2020-11-30", periods=9, freq="W-MON"), "t", "%G-W%V"),
    (pd.date_range("2020-11-30", periods=9, freq="W-MON"), "year,week", lambda t: f"{t:%G},{t.week}"),
    (pd.date_range("1650", periods=9, freq="YS", unit="us"), "Year", "%Y"),
]


@pytest.mark.parametrize(("stamps", "header", "form"), FORMS)
def test_a_form_of_time_is_read_and_an_absent_row_is_written_in_it(panel_of, tmp_path, stamps, header, form):
    whole = table(header, map(form, stamps) if callable(form) else stamps.strftime(form))
    lines = whole.splitlines(keepends=True)
    panel = panel_of("".join(lines[:6] + lines[7:]))
    assert panel.items[0].timestamps.equals(stamps) and panel.channels == ("x",)
    write_filled(panel, {None: np.full((len(stamps), 1), 5.5)}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == whole


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("t", ["2024-01-31 23:00", "2024-01-31 24:00", "2024-02-01 01:00"]),
        ("t", ["1/31/2024 23:00", "2/1/2024", "2024-02-01 01:00:00"]),
        ("date,hour", ["2024-01-31,23", "2024-01-31,24", "2024-02-01,1"]),
        ("t", ["31.01.2024 23:00 - 01.02.2024 00:00", "01.02.2024 00:00 - 01.02.2024 01:00", "01.02.2024 01:00"]),
        ("year,month,day,hour", ["2024,Jan,31,23", "2024,Feb,1,0", "2024,Feb,1,1", "Total,,33,124"]),
        (
            "to,from",
            ["2024-02-01 00:00,2024-01-31 23:00", "2024-02-01 01:00,2024-02-01", "2024-02-02,2024-02-01 01:00"],
        ),
    ],
)
def test_midnight_and_intervals(panel_of, header, cells):
    assert panel_of(table(header, cells)).items[0].timestamps.equals(pd.date_range("2024-01-31 23:00", None, 3, "h"))


def test_an_open_date_order_names_the_column_and_the_flag(panel_of):
    text = table("when", [f"01/{n:02}/2024" for n in range(2, 9)])
    with pytest.raises(DataError, match=r"'01/02/2024' in column 'when'.*--date-order dmy or --date-order mdy"):
        panel_of(text)
    assert panel_of(text, date_order="dmy").grid.freq == "MS"
    assert panel_of(text, date_order="mdy").grid.freq == "D"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "one order"),
        (["Jan-01", "Jan-02", "Jan-03"], "no year"),
        (["first", "second", "third"], "--time-format"),
        (["2024-01-01 00:00+01:00", "2024-01-01 01:00", "2024-01-01 02:00"], "--timezone"),
        (["2024-01-01"], "only one time"),
        (["1970-01-01 00:00:00", *(f"2025-01-01 00:00:{n:02}" for n in range(50))], "between 1970-01-01 00:00:00 and"),
    ],
)
def test_times_that_are_refused(panel_of, cells, message):
    with pytest.raises(DataError, match=message):
        panel_of(table("date", cells))


def test_time_format_and_time_none(panel_of):
    text = table("date", DAYS.strftime("%Y#%j"))
    assert panel_of(text, time_format="%Y#%j").items[0].timestamps.equals(DAYS)
    assert panel_of(text, time="none").grid.freq is None


def test_plain_numbers_order_the_rows(panel_of):
    item = panel_of("time,x\n0.0,5\n0.1,6\n0.2,7\n0.4,9\n0.5,8\n0.6,4\n").items[0]
    np.testing.assert_array_equal(item.values[:, 0], [5, 6, 7, np.nan, 9, 8, 4])
    assert item.timestamps.equals(pd.RangeIndex(7))


FREQS = "250ms s 7s 15min 90min h 6h D 3D B W-WED 2W-SUN SMS SME MS ME BMS BME 2MS QS QE QS-FEB YS YE YE-JUN 5YS"


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("freq", FREQS.split())
def test_a_step_is_found_through_gaps_and_continued(freq, zone):
    stamps = pd.date_range("2024-03-09", periods=44, freq=freq, tz=zone)
    panel = read_panel(frame(stamps[:30].delete([3, 11, 12])).sample(frac=1, random_state=0))
    assert panel.items[0].timestamps.equals(stamps[:30])
    assert np.flatnonzero(np.isnan(panel.items[0].values)).tolist() == [3, 11, 12]
    assert panel.grid.after(stamps[29], 14).equals(stamps[30:])


def test_the_middle_of_the_month_is_kept():
    panel = read_panel(frame(MONTHS + pd.Timedelta(days=14)))
    assert panel.grid.after(panel.items[0].timestamps[-1], 1)[0] == pd.Timestamp("2025-05-15")


def test_local_hours_are_kept_across_a_clock_change():
    stamps = pd.date_range("2024-03-27 06:00", periods=20, freq="12h").tz_localize("Europe/Berlin")
    panel = read_panel(frame(stamps))
    assert panel.items[0].timestamps.equals(stamps)
    assert set(panel.grid.after(stamps[-1], 600).hour) == {6, 18}


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("way", ["named", "found", "newest first", "offsets"])
def test_no_row_is_lost_to_a_clock_change(panel_of, zone, way):
    stamps = pd.date_range("2024-03-01", "2024-11-10", freq="h", tz=zone)
    written = stamps if way == "offsets" else stamps.tz_localize(None)
    rows = [f"{stamp},{row}.5\n" for row, stamp in enumerate(written.astype(str))]
    text = "t,x\n" + "".join(rows[::-1] if way == "newest first" else rows)
    panel = panel_of(text, timezone=zone if way == "named" else None)
    assert panel.grid.timezone == zone and panel.items[0].timestamps.equals(stamps)
    np.testing.assert_array_equal(panel.items[0].values[:, 0], np.arange(len(stamps)) + 0.5)
    assert bool(panel.warnings) == (way in ("found", "newest first"))


def test_offsets_and_epochs_convert_to_the_named_zone(panel_of):
    for cells in (HOURS.strftime("%Y-%m-%dT%H:%MZ"), HOURS.strftime("%d %b %Y %H:%M GMT"), HOURS.as_unit("s").asi8):
        first = panel_of(table("time", cells), timezone="Asia/Tokyo").items[0].timestamps[0]
        assert str(first) == "2024-12-31 05:00:00+09:00"
    assert panel_of(table("t", HOURS.strftime("%Y-%m-%d %H:%M+0530"))).grid.timezone == "UTC+05:30"


@pytest.mark.parametrize(("freq", "seconds"), [("min", 3), ("h", 240), ("s", 0.1), ("D", 3000)])
def test_jitter_snaps(freq, seconds):
    stamps = pd.date_range("2024-01-01", periods=200, freq=freq).delete([50, 51])
    jitter = pd.to_timedelta(np.random.default_rng(0).uniform(-seconds, seconds, 198).round(3), unit="s")
    panel = read_panel(frame(stamps + jitter))
    assert panel.items[0].timestamps.equals(pd.date_range("2024-01-01", periods=200, freq=freq))
    assert any("Moved" in note for note in panel.notes)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", ["h", "D", "B", "W", "W-TUE", "MS", "ME", "QS", "QE", "YS"])
def test_freq_bins_uneven_rows_as_pandas_does(freq, zone):
    seconds = np.sort(np.random.default_rng(1).integers(0, 400 * 86_400, 300))
    rows = frame(pd.Timestamp("2024-02-14", tz=zone) + pd.to_timedelta(seconds, unit="s"))
    with pytest.raises(DataError, match=r"unevenly spaced.*--freq"):
        read_panel(rows)
    panel, wanted = read_panel(rows, ReadOptions(freq=freq)), rows.resample(freq).mean()
    assert panel.items[0].timestamps.equals(wanted.index)
    np.testing.assert_allclose(panel.items[0].values, wanted)
    assert any(note.startswith("Averaged 300 rows") for note in panel.notes)


def test_repeated_times_are_averaged_and_counted(panel_of):
    panel = panel_of("t,a,b\n2024-01-13,0.1,1\n2024-01-13,0.1,\n2024-01-13,0.1,4\n2024-01-14,2,2\n2024-01-15,3,3\n")
    assert panel.items[0].values.tolist() == [[0.1, 2.5], [2, 2], [3, 3]]
    assert "Merged 2 rows" in panel.warnings[0] and "differ at 1 time" in panel.warnings[0]


def test_periods_series_and_date_objects():
    values = np.arange(30) + 0.5
    assert read_panel(pd.Series(values, MONTHS.to_period())).items[0].timestamps.equals(MONTHS)
    assert read_panel(pd.DataFrame({"d": DAYS.date, "x": values})).items[0].timestamps.equals(DAYS)
    assert read_panel(frame(DAYS).assign(date=DAYS).rename_axis("date")).channels == ("x",)
