"""Tables whose time runs across the columns."""

import datetime

import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.tables import ReadOptions, filled_frame, read, read_panel, write_filled, write_table

DAYS = pd.date_range("2021-01-27", periods=10)
MONTHS = pd.date_range("2020-08", periods=10, freq="MS")
YEARS = pd.date_range("1998", periods=10, freq="YS")
VALUES = np.arange(30).reshape(3, 10) + 0.5


def wide(labels):
    names = pd.DataFrame({"region": ["", "north", "south"], "land": ["A", "B", "B"], "unit": "t", "lat": [1.5, 2.5, 3]})
    return pd.concat([names, pd.DataFrame(VALUES, columns=list(labels))], axis=1)


@pytest.mark.parametrize(
    ("labels", "stamps"),
    [
        *((DAYS.strftime(form), DAYS) for form in ("%Y-%m-%d", "%m/%d/%y", "%d.%m.%Y", "X%m.%d.%y", "%Y%m%d")),
        *((MONTHS.strftime(form), MONTHS) for form in ("%Y-%m ", "%YM%m", "%b-%y", "%Y%m")),
        *((YEARS.strftime(form), YEARS) for form in ("%Y", "%Y [YR%Y]", "FY%Y")),
        ([f"{year}/{(year + 1) % 100:02}" for year in YEARS.year], YEARS),
        (DAYS.strftime("cases_%Y-%m-%d"), DAYS),
        ([f"{2001 + at // 2}-S{1 + at % 2}" for at in range(10)], pd.date_range("2001", periods=10, freq="6MS")),
        (44223 + np.arange(10), DAYS),
        ([f"d_{number}" for number in range(1, 11)], pd.RangeIndex(10)),
    ],
)
def test_each_row_is_an_item(panel_of, labels, stamps):
    panel = panel_of('"Source","Our office",\n\n' + wide(labels).to_csv(index=False).replace("\n", ",\n"))
    assert panel.id_columns == ("region", "land") and [item.id for item in panel.items] == ["/A", "north/B", "south/B"]
    assert all(item.timestamps.equals(stamps) for item in panel.items) and not panel.warnings
    np.testing.assert_array_equal([item.values[:, 0] for item in panel.items], VALUES)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_other_formats_and_the_newest_date_first(tmp_path, suffix):
    table = wide(DAYS)
    write_table(table[[*table.columns[:4], *DAYS[::-1]]], tmp_path / f"t{suffix}")
    pd.testing.assert_frame_equal(read(tmp_path / f"t{suffix}"), read(table))
    assert read(table).value.tolist() == VALUES.ravel().tolist()


def test_an_item_runs_from_its_first_value_to_its_last_and_flags_come_off(panel_of):
    panel = panel_of(
        "unit,geo\\time\t2001 \t2002 \t2003 \t2004 \t2005\nT,AA\t: \t1.5 e\t: c\t2.5 bep\t:\nT,BB\t1 \t2 \t3 \t4 \t5\n"
    )
    first = panel.items[0]
    assert first.id == "T,AA" and first.timestamps.year.tolist() == [2002, 2003, 2004] and not panel.warnings
    np.testing.assert_array_equal(first.values[:, 0], [1.5, np.nan, 2.5])


def test_rows_are_merged_by_a_coarser_id_and_a_total_is_no_item():
    table = wide(DAYS)
    assert read(table, id="land", aggregate="sum").value.tolist() == [*VALUES[0], *VALUES[1:].sum(0)]
    table.loc[3] = ["Total", "", "", np.nan, *VALUES.sum(0)]
    panel = read_panel(table)
    assert len(panel.items) == 3 and "Total" in panel.warnings[0]
    assert not read_panel(table[:1]).has_ids


HOURS = pd.date_range("2024-05-13", periods=72, freq="h")


def meter(labels):
    table = pd.DataFrame(np.arange(72.0).reshape(3, 24) / 8, columns=labels)
    return pd.concat([pd.Series(HOURS[::24].strftime("%d/%m/%Y"), name="Day"), table], axis=1).assign(Sum=9.5)


@pytest.mark.parametrize(
    "labels",
    [
        [f"{hour:02}:00" for hour in range(24)],
        [f"{hour}:00" for hour in range(1, 25)],
        [f"{hour % 24}:00" for hour in range(1, 25)],
        [f"{hour:02}:00-{hour + 1:02}:00" for hour in range(24)],
        HOURS[:24].strftime("kWh %I:%M %p"),
        [datetime.time(hour) for hour in range(24)],
        [f"H{hour}" for hour in range(1, 25)],
        [f"{hour:02}00" for hour in range(24)],
        [f"{hour}.00" for hour in range(1, 25)],
    ],
)
def test_a_day_in_each_row(panel_of, labels):
    panel = panel_of(meter(labels).to_csv(index=False))
    assert panel.items[0].timestamps.equals(HOURS) and not panel.warnings and not panel.has_ids
    assert panel.items[0].values[:, 0].tolist() == (np.arange(72) / 8).tolist()


def test_bare_numbers_may_be_hours_or_channels():
    table = meter(range(1, 25))
    panel = read_panel(table)
    assert len(panel.channels) == 25 and "--time-runs across" in panel.warnings[0]
    assert not read_panel(table, ReadOptions(time_runs="down")).warnings
    assert read(table, time_runs="across").timestamp.tolist() == HOURS.tolist()
    with pytest.raises(DataError, match="--time-runs"):
        read(table[["Day", "Sum"]], time_runs="across")


def test_forty_eight_numbered_columns_may_be_half_hours():
    table = pd.DataFrame(np.arange(480.0).reshape(10, 48) / 8, DAYS, [f"kWh_{at}" for at in range(1, 49)])
    panel = read_panel(table)
    assert len(panel.channels) == 48 and "--time-runs across" in panel.warnings[0]
    assert read(table, time_runs="across").value.tolist() == (np.arange(480) / 8).tolist()


def test_several_meters():
    labels = [f"{hour}:00" for hour in range(24)]
    table = pd.concat([meter(labels).assign(meter=name) for name in ("gas", "power")])
    assert [(item.id, len(item.values)) for item in read_panel(table).items] == [("gas", 72), ("power", 72)]


def climate(labels, year="year"):
    table = pd.DataFrame(np.r_[np.arange(32.0), [np.nan] * 4].reshape(3, 12), columns=labels)
    return pd.concat([pd.Series([1994, 1995, 1996], name=year), table], axis=1).assign(Annual=4.5)


ENGLISH = pd.date_range("2024", periods=12, freq="MS").strftime("%b")
GERMAN = [
    "Januar",
    "Februar",
    "März",
    "April",
    "Mai",
    "Juni",
    "Juli",
    "August",
    "September",
    "Oktober",
    "November",
    "Dezember",
]


@pytest.mark.parametrize(
    "table",
    [
        climate(ENGLISH),
        climate(GERMAN, "Saison"),
        climate([f"{month}月" for month in range(1, 13)], "年"),
        climate(ENGLISH).sort_index(axis=1),
        climate(ENGLISH).set_index("year").T.rename_axis("month").reset_index()[:12],
    ],
)
def test_a_year_in_each_row_or_column(panel_of, table):
    panel = panel_of(table.to_csv(index=False))
    assert panel.items[0].timestamps.equals(pd.date_range("1994", periods=32, freq="MS")) and not panel.warnings
    assert panel.items[0].values[:, 0].tolist() == list(range(32))


@pytest.mark.parametrize(
    "names",
    [
        "Jänner Feber Maerz April Mai Juni Juli August September Oktober November Dezember",
        "styczeń luty marzec kwiecień maj czerwiec lipiec sierpień wrzesień październik listopad grudzień",
        "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
        "I II III IV V VI VII VIII IX X XI XII",
    ],
)
def test_months_are_placed_by_their_order(names):
    panel = read_panel(climate(names.split()))
    assert panel.items[0].values[:, 0].tolist() == list(range(32)) and not panel.warnings


def test_numbers_that_are_left_out_among_the_times_are_pointed_out():
    table = wide(DAYS.strftime("%Y-%m-%d")).rename(columns={"2021-01-29": "holiday"})
    assert "'holiday', among the times" in read_panel(table).warnings[0]


def test_a_year_that_starts_in_april():
    panel = read_panel(climate([*ENGLISH[3:], *ENGLISH[:3]]))
    assert panel.items[0].timestamps.equals(pd.date_range("1994-04", periods=32, freq="MS"))
    assert "next year" in panel.warnings[0]


def test_a_month_in_each_row():
    days = pd.date_range("2023-01-01", "2023-04-30")
    long = pd.DataFrame(
        {"year": days.year, "month": days.month, "day": days.strftime("Day %d"), "rain": np.arange(120.0)}
    )
    cleaned = read(long.pivot(index=["year", "month"], columns="day", values="rain").reset_index())
    assert cleaned.timestamp.tolist() == days.tolist() and cleaned.value.tolist() == list(range(120))


@pytest.mark.parametrize("names", [["Jan", "May", "June"], ["S2001", "S2002", "S2003"], ["Q1", "Q2", "Q3", "Q4"]])
def test_channels_that_are_named_like_times(names):
    panel = read_panel(pd.DataFrame(np.random.default_rng(0).random((10, len(names))), DAYS, names))
    assert list(panel.channels) == names and not panel.warnings


def test_a_first_row_that_looks_like_years_is_data(panel_of):
    assert panel_of("a,b,c\n2001,2002,2003\n1990,2050,7\n").items[0].values.tolist() == [
        [2001, 2002, 2003],
        [1990, 2050, 7],
    ]


def test_a_model_gets_the_channels_that_it_was_trained_on():
    table = climate(ENGLISH)
    yearly = read_panel(table, expect=Expected((*ENGLISH, "Annual"), Grid("YS")))
    monthly = read_panel(table, expect=Expected(("heat",), Grid("MS")))
    assert yearly.items[0].values.shape == (3, 13) and monthly.items[0].values.shape == (32, 1)
    assert monthly.channels == ("heat",) and read_panel(table, ReadOptions(columns="Annual")).grid.freq == "YS-JAN"


def test_filling_gives_the_table_back_as_wide_as_it_was(panel_of, tmp_path, caplog):
    text = "year;Q1;Q2;Q3;Q4;all\n2020;1,5;;3;4;9\n2022;5;NA;7;;8\n"
    panel = panel_of(text)
    filled = {None: np.arange(11.0)[:, None] + 0.25}
    write_filled(panel, filled, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text.replace("5;;3", "5;1,25;3").replace("NA", "9,25")
    assert filled_frame(panel, filled).Q2.tolist() == [1.25, 9.25] and "no cell for 4 filled values" in caplog.text
