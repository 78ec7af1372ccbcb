"""Forms that particular programs and offices write."""

import io

import numpy as np
import pandas as pd
import pytest

import ssol
from ssol.tables import filled_frame, read_panel, write_table

HOURS = pd.date_range("2024-01-12", periods=60, freq="h")
WEEKS = pd.date_range("2020-11-02", periods=30, freq="W-MON")
MONTHS = pd.date_range("2019-01-01", periods=30, freq="MS")


def lines(name, stamps, unit=""):
    return f"{name},v\n" + "".join(f'"{stamp}",{number}.5{unit}\n' for number, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    ("form", "zone"),
    [
        ("%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)", "UTC+01:00"),
        ("%Y-%m-%dT%H:%M:%S+01:00[Europe/Berlin]", "UTC+01:00"),
        ("%Y-%m-%d %H:%M:%S -0500 EST", "UTC-05:00"),
        ("%Y-%m-%d %H:%M GMT+5:30", "UTC+05:30"),
        ("%d/%b/%Y:%H:%M:%S +0000", "UTC"),
        ("%d%b%Y:%H:%M:%S", None),
        ("%d.%m.%Y %H:%M Uhr", None),
    ],
)
def test_stamps_of_logs_and_programming_languages(panel_of, form, zone):
    panel = panel_of(lines("time", HOURS.strftime(form)))
    assert panel.grid.timezone == zone and panel.items[0].timestamps.tz_localize(None).equals(HOURS)


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("yearweek", WEEKS.strftime("%G%V"), WEEKS),
        ("Week", WEEKS[9:20].strftime("%G-%V"), WEEKS[9:20]),
        ("week", WEEKS.to_period("W"), WEEKS),
        ("month", MONTHS.strftime("%Y.%m"), MONTHS),
        ("month", MONTHS.strftime("%Y.%m").astype(float), MONTHS),
    ],
)
def test_weeks_and_months_that_look_like_something_else(panel_of, name, written, expected):
    panel = panel_of(lines(name, written))
    assert panel.channels == ("v",) and panel.items[0].timestamps.equals(expected)


def test_an_absent_week_comes_back_as_the_others_are_written():
    table = pd.DataFrame({"week": WEEKS.strftime("%G%V").astype(int), "v": np.arange(30) + 0.5})
    panel = read_panel(table.drop(8))
    assert filled_frame(panel, {None: table[["v"]].to_numpy()}).week.tolist() == table.week.tolist()


@pytest.mark.parametrize("unit", [" kWh", " EUR", "°C", " m/s", " µg/m³"])
def test_numbers_that_all_carry_one_unit(panel_of, unit):
    assert panel_of(lines("time", HOURS, unit)).items[0].values[:3, 0].tolist() == [0.5, 1.5, 2.5]


def test_mixed_units_and_a_constant_label_stay_text(panel_of):
    rows = "".join(f"{stamp},{n}.5,{n} {'kM'[n % 2]}Wh,15 min\n" for n, stamp in enumerate(HOURS))
    assert panel_of(f"time,v,mixed,interval\n{rows}").channels == ("v",)


@pytest.mark.parametrize(
    ("content", "kind"), [("<!DOCTYPE html>\n<h1>404</h1>", "a web page"), ('[{"t": 1, "v": 2}, {"t": 2}]', "JSON")]
)
def test_other_formats_are_named(panel_of, content, kind):
    with pytest.raises(ssol.DataError, match=kind):
        panel_of(content)


def test_open_files_are_read():
    text = lines("time", HOURS)
    assert ssol.read(io.StringIO(text)).shape == ssol.read(io.BytesIO(text.encode())).shape == (60, 2)


def test_a_digit_of_another_script_makes_a_gap_and_no_crash(panel_of):
    panel = panel_of(lines("time", HOURS).replace(",7.5", ",7٣.5"))
    assert np.isnan(panel.items[0].values[7, 0]) and "7٣.5" in panel.warnings[0]


@pytest.mark.parametrize("digits", [18, 27])
def test_a_filled_column_with_a_huge_whole_number_goes_to_parquet_unrounded(panel_of, tmp_path, digits):
    panel = panel_of(lines("time", HOURS).replace(",7.5", "," + "9" * digits), missing="none")
    write_table(filled_frame(panel, {None: panel.items[0].values}), tmp_path / "filled.parquet")
    assert pd.read_parquet(tmp_path / "filled.parquet").v[7] == "9" * digits


def test_the_time_is_found_at_the_far_end_of_a_wide_table(panel_of):
    table = pd.DataFrame(np.random.default_rng(0).random((60, 80))).add_prefix("sensor ")
    panel = panel_of(table.assign(taken=HOURS.strftime("%d.%m.%Y"), hour=HOURS.hour).to_csv(index=False))
    assert len(panel.channels) == 80 and panel.items[0].timestamps.equals(HOURS)


@pytest.mark.parametrize("form", ["{0} to {1}", "{0} bis {1}", "{0} – {1}", "{0}-{1:%H:%M}", "{0} à {1}"])
def test_an_interval_is_stamped_by_its_start(panel_of, form):
    written = [form.format(f"{start:%Y-%m-%d %H:%M}", start + pd.Timedelta("1h")) for start in HOURS]
    assert panel_of(lines("period", written)).items[0].timestamps.equals(HOURS)


def test_local_times_with_an_empty_row_for_the_hour_that_is_skipped(panel_of):
    days = [pd.date_range(day, periods=9, freq="h", tz="Europe/Berlin") for day in ("2024-03-31", "2024-10-27")]
    stamps = days[0].append(days[1])
    text = lines("time", stamps.strftime("%d.%m.%Y %H:%M")).replace(
        '"31.03.2024 03', '31.03.2024 02:00,\n"31.03.2024 03'
    )
    table = panel_of(text).to_frame().dropna()
    assert table.timestamp.tolist() == stamps.tolist() and table.v.tolist() == (np.arange(18) + 0.5).tolist()


def test_day_numbers_under_the_name_time_are_asked_about(panel_of):
    text = lines("time", 45303 + np.arange(60) / 24)
    assert "give --time time" in panel_of(text).warnings[0]
    assert panel_of(text, time="time").items[0].timestamps.equals(HOURS)
    assert not panel_of(lines("time", np.arange(60) / 4)).warnings


def test_results_beyond_a_limit(panel_of):
    text = "date;lead;zinc\n2024-01-13;<1;< 0,5\n2024-01-14;2,5;<0,5\n2024-01-15;>90;<2\n"
    panel = panel_of(text)
    assert panel.items[0].values.T.tolist() == [[0.5, 2.5, 90], [0.25, 0.25, 1]] and "'<1'" in panel.warnings[0]
    assert np.isnan(panel_of(text, missing="<1").items[0].values).sum() == 1
    assert np.isnan(panel_of(text, missing="<0,5,<1").items[0].values).T.tolist() == [[1, 0, 0], [0, 1, 0]]
    assert "Left out as empty: 'zinc'." in panel_of(text, missing="<").notes
    assert panel_of(text, known="zinc").items[0].known.zinc.tolist() == ["< 0,5", "<0,5", "<2"]


@pytest.mark.parametrize(("lowest", "asked"), [(-7, True), (-12, False)])
def test_minus_nine_ninety_nine(lowest, asked):
    values = np.r_[np.linspace(lowest, 8, 58), -9.99, -9.99]
    assert ("--missing=-9.99" in " ".join(read_panel(pd.Series(values, HOURS)).warnings)) == asked
