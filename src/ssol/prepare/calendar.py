"""Calendar features for the rhythms that are no whole number of steps: the year, and the turn of the month."""

import numpy as np
import pandas as pd

_WIDTHS = {"year": 4, "month": 3}
_DAY = pd.Timedelta(days=1)


def choose_calendar(timestamps: pd.Index) -> tuple[str, ...]:
    """The rhythms that these training rows repeat often enough to learn from."""
    if not isinstance(timestamps, pd.DatetimeIndex) or len(timestamps) < 2:
        return ()
    days = (timestamps[-1] - timestamps[0]) / _DAY
    step = days / (len(timestamps) - 1)
    return ("year",) * (days >= 2 * 365 and step < 20) + ("month",) * (days >= 365 and 0.9 < step < 2)


def calendar_width(calendar: tuple[str, ...]) -> int:
    return sum(_WIDTHS[name] for name in calendar)


def calendar_features(timestamps: pd.DatetimeIndex, calendar: tuple[str, ...]) -> np.ndarray:
    features = []
    if "year" in calendar:
        angle = 2 * np.pi * timestamps.day_of_year.to_numpy() / 365.25
        features += [np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)]
    if "month" in calendar:
        features += [timestamps.is_month_start, timestamps.is_month_end, timestamps.day.to_numpy() / 31 - 0.5]
    return np.stack(features, axis=1, dtype=np.float32)
