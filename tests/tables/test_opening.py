"""Business hours and business days are a calendar of their own."""

import numpy as np
import pandas as pd
import pytest

from ssol.errors import SettingError
from ssol.panel.grid import Grid
from ssol.panel.items import Expected
from ssol.tables import ReadOptions, filled_frame, read_panel

CALENDARS = {
    "office": ("h", lambda at: (at.day_of_week < 5) & (at.hour >= 9) & (at.hour < 17)),
    "siesta": ("30min", lambda at: (at.day_of_week < 6) & at.hour.isin([9, 10, 11, 16, 17])),
    "short Saturday": ("h", lambda at: (at.hour >= 8) & (at.hour < np.array([18] * 5 + [12, 0])[at.day_of_week])),
    "nights": ("h", lambda at: (at.hour >= 22) | (at.hour < 1)),
    "six days": ("D", lambda at: at.day_of_week < 6),
    "Sunday to Thursday": ("D", lambda at: ~at.day_of_week.isin([4, 5])),
}


def calls(calendar="office", zone=None):
    freq, is_open = CALENDARS[calendar]
    stamps = pd.date_range("2024-03-04", "2024-04-28", freq=freq, tz=zone, unit="us")
    stamps = stamps[is_open(stamps)]
    return pd.Series(np.arange(len(stamps)) + 0.5, stamps, name="calls")


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_closed_times_are_neither_gaps_nor_forecast(calendar, zone):
    whole = calls(calendar, zone)
    past, future = whole[:-12], whole[-12:]
    panel = read_panel(past.drop(past.index[9]))
    item, grid = panel.items[0], Grid.from_json(panel.grid.to_json())
    assert item.timestamps.equals(past.index) and np.flatnonzero(np.isnan(item.values)).tolist() == [9]
    assert grid.after(past.index[-1], 12).equals(future.index) and (np.diff(grid.clock(whole.index)) == 1).all()
    assert filled_frame(panel, {None: past.to_numpy()[:, None]}).calls.tolist() == past.tolist() and not panel.warnings


def test_durations_and_cycles_count_open_time():
    grid = read_panel(calls()).grid
    assert [grid.steps(span) for span in ("2d", "1w", "3h", "1mo", pd.Timedelta(days=1))] == [16, 40, 3, 160, 8]
    assert grid.calendar_cycles() == (8, 40) and grid.describe() == "every hour between 09:00 and 17:00 on Mon to Fri"


@pytest.mark.parametrize("seed", range(10))
def test_rows_that_are_absent_by_chance_make_no_calendar(seed):
    rng = np.random.default_rng(seed)
    stamps = pd.date_range("2024", periods=rng.integers(30, 400), freq=["h", "D"][seed % 2])
    assert not read_panel(pd.Series(0.5, stamps[rng.random(len(stamps)) > 0.25])).grid.open_steps


@pytest.mark.parametrize(
    "how", [{"options": ReadOptions(absent="missing")}, {"expect": Expected(("calls",), Grid("h"))}]
)
def test_the_user_or_an_older_model_keeps_every_hour(how):
    assert len(read_panel(calls()[:80], **how).items[0].values) == 11 * 24 + 8


def test_a_model_keeps_its_calendar_for_a_short_or_stray_history():
    expect = Expected(("calls",), read_panel(calls()).grid)
    history = calls()[36:44].copy()
    assert read_panel(history.to_frame(), expect=expect).items[0].values[:, 0].tolist() == history.tolist()
    history[pd.Timestamp("2024-03-09 10:00")] = 40
    panel = read_panel(history, expect=expect)
    assert panel.items[0].values[:, 0].tolist() == history.tolist()[:8] and "2024-03-09 10:00" in panel.warnings[0]


@pytest.mark.parametrize(("freq", "steps"), [("h", [168]), ("h", [3, 2]), ("MS", [0])])
def test_a_stored_calendar_that_cannot_be(freq, steps):
    with pytest.raises(SettingError, match="open steps"):
        Grid.from_json({"freq": freq, "timezone": None, "open_steps": steps})


def test_a_stored_calendar_of_the_wrong_type():
    with pytest.raises(ValueError, match="Expected `int`"):
        Grid.from_json({"freq": "h", "timezone": None, "open_steps": [1.5]})
