"""Draws explain.png from a simulated daily load, which falls at weekends, in summer and on German holidays."""

from pathlib import Path

import holidays
import numpy as np
import pandas as pd

import ssol

days = pd.date_range("2020-01-01", "2024-12-12")
closed = days.isin(pd.to_datetime(list(holidays.Germany(years=range(2020, 2025)))))
year = 6 * np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365.25)
load = 80 + year - 17 * (days.day_of_week > 4) - 18 * closed + np.random.default_rng(0).normal(0, 1.5, len(days))
table = pd.DataFrame({"day": days, "load": load})
result = ssol.forecast(table, horizon=26, holidays="DE", samples=1000)
ssol.plot(result.explain(), Path(__file__).with_suffix(".png"))
