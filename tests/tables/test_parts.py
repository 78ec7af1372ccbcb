"""Times in several columns under any names, and the calendars of numbered weeks."""

import numpy as np
import pandas as pd
import pytest

from ssol.errors import DataError
from ssol.tables import filled_frame, read, read_panel

MONDAYS = pd.date_range("2014-09-29", periods=76, freq="W-MON")
EPI = [(2014, week) for week in range(40, 54)] + [(2015, week) for week in range(1, 53)]
EPI += [(2016, week) for week in range(1, 11)]
ISO = [stamp.isocalendar()[:2] for stamp in MONDAYS]


def rows(header, cells):
    return header + "".join(f"{cell},{at % 7}.5\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize("weeks", [EPI, ISO], ids=["epidemiological", "ISO"])
@pytest.mark.parametrize(
    ("names", "form"),
    [
        *((names, "{0},{1}") for names in ("YEAR,WEEK", "MMWR_YEAR,MMWR_WEEK", "Rok,Tydzień", "Ano,SE", ",")),
        ("viikko,vuosi", "{1},{0}"),
        ("epiweek", "{0}{1:02}"),
        ("period", "{0}-W{1:02}"),
        ("Zeitraum", "KW {1}/{0}"),
    ],
)
def test_weeks_follow_the_calendar_that_has_them_all(panel_of, weeks, names, form):
    cells = [form.format(*week) for week in weeks]
    panel = panel_of(rows(f"{names},x\n", cells))
    assert panel.items[0].timestamps.equals(MONDAYS) and panel.channels == ("x",) and not panel.warnings
    assert panel.items[0].values[:, 0].tolist() == (np.arange(76) % 7 + 0.5).tolist()
    filled = filled_frame(panel_of(rows(f"{names},x\n", cells[:20] + cells[21:])), {})
    assert ",".join(map(str, filled.iloc[:, :-1].iloc[20])) == cells[20]


def test_epidemiological_weeks_across_the_columns():
    long = pd.DataFrame(EPI, columns=["year", "week"]).assign(cases=np.arange(76) + 0.5)
    wide = long.pivot(index="year", columns="week", values="cases").add_prefix("W").reset_index()
    assert read(wide).to_dict("list") == {"timestamp": MONDAYS.tolist(), "value": long.cases.tolist()}


def test_a_week_that_the_turn_of_the_year_cuts_in_two():
    days = pd.date_range("2021-11-01", "2023-02-26")
    halves = pd.Series(1.0, [days.year, days.strftime("%W").astype(int)], name="x").groupby(level=[0, 1]).sum()
    table = halves.rename_axis(["year", "week"]).reset_index()
    with pytest.raises(DataError, match="--aggregate"):
        read(table)
    assert read(table, aggregate="sum").to_dict("list") == {"timestamp": days[::7].tolist(), "x": [7] * 69}
    with pytest.raises(DataError, match="No calendar has week 53 of 2021"):
        read(pd.DataFrame({"year": 2021, "week": range(40, 55), "x": 0.5}))


@pytest.mark.parametrize(
    ("header", "form", "freq"),
    [
        ("", "%Y,%m", "MS"),
        ("rok,miesiąc,x\n", "%Y,%m", "MS"),
        ("rok,miesiąc,x\n", "%Y,%b", "MS"),
        ("Monat,x\n", "%m.%Y", "MS"),
        ("kk,vuosi,x\n", "%m,%Y", "MS"),
        ("", "%Y,%m,%d", "D"),
        ("", "%d,%m,%Y", "D"),
        ("", "%Y,%j", "D"),
        (",x\n", "%Y", "YS"),
    ],
)
def test_a_year_and_its_parts_need_no_names(panel_of, header, form, freq):
    stamps = pd.date_range("1990-11-01", periods=90, freq=freq)
    panel = panel_of(rows(header, stamps.strftime(form)))
    assert panel.items[0].timestamps.equals(stamps) and len(panel.channels) == 1


def test_a_measurement_beside_the_year_is_no_month():
    table = pd.DataFrame({"year": range(1990, 2014), "storms": np.arange(24) % 12 + 1, "x": 0.5})
    panel = read_panel(table)
    assert panel.channels == ("storms", "x") and panel.grid.freq == "YS-JAN"


def test_twelve_firms_are_no_months():
    table = pd.DataFrame({"year": np.arange(2000, 2010).repeat(12), "firm": np.tile(range(1, 13), 10), "x": 0.5})
    with pytest.raises(DataError, match="--id firm"):
        read(table)
    assert read(table.rename(columns={"firm": "period"})).timestamp[1] == pd.Timestamp("2000-02-01")


def test_other_columns_may_stand_between_the_year_and_the_week(panel_of):
    panel = panel_of(rows("Report Year,site,Report Week,x\n", [f"{year},north,{week}" for year, week in EPI]))
    assert panel.items[0].timestamps.equals(MONDAYS) and panel.channels == ("x",)
