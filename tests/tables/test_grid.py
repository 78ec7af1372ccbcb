import numpy as np
import pandas as pd
import pytest

from pipeline.panels import panel_of_array
from ssol.errors import DataError, SettingError
from ssol.panel.grid import Grid


@pytest.mark.parametrize(
    ("freq", "span", "steps"),
    [
        *(("h", span, 192) for span in (192, "192", "8d", "8 days", pd.Timedelta(days=8), np.int64(192), "7d24h")),
        *[("15min", "1.5h", 6), ("D", "1y", 366), ("D", "1mo", 31), ("W", "1y", 52), ("MS", "1y", 12)],
        *[("QS", "6 months", 2), ("B", "2w", 10), ("B", "10d", 10), ("s", "2min", 120), (None, "5", 5)],
    ],
)
def test_steps(freq, span, steps):
    assert Grid(freq).steps(span) == steps


@pytest.mark.parametrize(
    ("freq", "span"),
    [
        *(("h", span) for span in (0, -3, "0d", "90min", 2.5, "soon", "", True, None, "60m")),
        ("MS", "45d"),
        (None, "2d"),
    ],
)
def test_spans_that_are_no_whole_steps(freq, span):
    with pytest.raises(SettingError, match="lookback"):
        Grid(freq).steps(span, "lookback")


def test_the_clock_shows_local_hours_and_weekdays():
    stamps = pd.date_range("2024-03-29", "2024-10-29", freq="h", tz="Europe/Berlin")
    grid = Grid("h", "Europe/Berlin")
    np.testing.assert_array_equal(grid.clock(stamps) % 168, stamps.hour + 24 * stamps.day_of_week)
    np.testing.assert_array_equal(grid.clock(stamps.tz_convert("UTC")), grid.clock(stamps))


@pytest.mark.parametrize(("freq", "cycle", "field", "first"), [("B", 5, "day_of_week", 0), ("ME", 12, "month", 1)])
def test_the_clock_counts_calendar_steps(freq, cycle, field, first):
    stamps = pd.date_range("1999-06-01", periods=500, freq=freq)
    clock = Grid(freq).clock(stamps)
    assert (np.diff(clock) == 1).all()
    np.testing.assert_array_equal(clock % cycle + first, getattr(stamps, field))


def test_calendar_cycles():
    cycles = {"h": (24, 168), "15min": (96, 672), "D": (7,), "B": (5,), "W": (52,), "MS": (12,), "QE": (4,)}
    cycles |= {"min": (60, 1440, 10080), "YS": (), None: ()}
    assert {freq: Grid(freq).calendar_cycles() for freq in cycles} == cycles


def test_stored_form():
    stored = {"freq": "12h", "timezone": "Europe/Berlin", "wall_clock": True}
    assert Grid.from_json(stored).to_json() == stored
    assert Grid.from_json(stored).describe() == "every 12 hours, in Europe/Berlin"


def test_the_calendar_ends():
    with pytest.raises(DataError, match="year 9999"):
        Grid("YS").after(pd.Timestamp("2024"), 9000)


def test_from_array_takes_rows_as_they_stand():
    panel = panel_of_array([[-9999], [np.nan]], ["a"], "2012-01-01", "10min")
    assert panel.items[0].timestamps[1] == pd.Timestamp("2012-01-01 00:10") and panel.targets == ("a",)
    np.testing.assert_array_equal(panel.items[0].values, [[-9999], [np.nan]])
