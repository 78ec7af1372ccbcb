"""The error on holidays and the days round them, with `holidays=`.

    python -m benchmarks.special_days [BIRTHS] [--effort FACTOR]

BIRTHS is the suite's us_births_daily.parquet. Each model is fitted once, and forecasts the last year a horizon at a
time. The special days are the public holidays, the days before them, bridge days, and 24 to 31 December.
"""

import holidays
import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import parser_of, publish


def kinds(stamps: pd.DatetimeIndex, country: str) -> pd.DataFrame:
    days, calendar = stamps.normalize(), holidays.country_holidays(country)

    def off(shift: int) -> np.ndarray:
        return np.array([day in calendar for day in days + pd.Timedelta(days=shift)])

    working, december = (days.day_of_week < 5) & ~off(0), days.month == 12
    bridge = working & ((off(-1) & (days.day_of_week == 4)) | (off(1) & (days.day_of_week == 0)))
    flags = {"holiday": off(0), "eve": working & off(1), "bridge": bridge, "years": december & (days.day >= 24)}
    return pd.DataFrame(flags, stamps)


def simulated(freq: str, years: int) -> pd.Series:
    """A German load: each holiday has its own depth, and the working days round them are quieter."""
    stamps = pd.date_range(f"{2025 - years}-01-08", "2025-01-07 23:00", freq=freq)
    rng, special, calendar = np.random.default_rng(0), kinds(stamps, "DE"), holidays.country_holidays("DE")
    depths: dict[str | None, float] = {None: 0.0}
    depth = np.array([depths.setdefault(calendar.get(day), rng.uniform(0.12, 0.35)) for day in stamps.normalize()])
    eves = (stamps.month == 12) & np.isin(stamps.day, (24, 31))
    lesser = np.select([eves, special["years"], special["bridge"], special["eve"]], [0.25, 0.15, 0.1, 0.04], 0)
    share = 1 - np.maximum(np.maximum(depth, lesser), 0.2 * (stamps.day_of_week >= 5))
    shape = (1 - 0.2 * np.cos(stamps.hour * np.pi / 12)) * (1 + 0.08 * np.cos(stamps.day_of_year * 2 * np.pi / 365.25))
    drift = pd.Series(rng.normal(size=len(stamps))).ewm(alpha=0.2).mean().to_numpy()
    return pd.Series(100 * share * shape * (1 + 0.03 * drift + 0.005 * rng.normal(size=len(stamps))), stamps)


def scores(name: str, series: pd.Series, country: str, horizon: int, effort: float) -> tuple[object, ...]:
    table, first = series.to_frame("y"), int((series.index <= series.index[-1] - pd.Timedelta(days=364)).sum())
    model = ssol.fit(table[:first], horizon, holidays=country, effort=effort, quiet=True)
    bands = [model.forecast(table[:end]).quantiles()[..., 0] for end in range(first, len(table), horizon)]
    truth = series[first:]
    low, median, high = np.concatenate(bands, 1)[:, : len(truth)]
    error, inside, special = (
        (median / truth - 1).abs(),
        truth.between(low, high),
        kinds(truth.index, country).any(axis=1),
    )
    on_special_days = f"{error[special].mean():.1%}", f"{inside[special].mean():.2f}"
    return name, horizon, *on_special_days, f"{error[~special].mean():.1%}"


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("births", nargs="?", metavar="BIRTHS")
    parser.add_argument("--effort", type=float, default=1)
    arguments = parser.parse_args()
    tables = [
        ("Simulated German load, six years of days", simulated("D", 6), "DE", 14),
        ("Simulated German load, four years of hours", simulated("h", 4), "DE", 48),
    ]
    if arguments.births:
        row = pd.read_parquet(arguments.births).iloc[0]
        tables.append(("US births, daily", pd.Series(row["target"], pd.DatetimeIndex(row["timestamp"])), "US", 14))
    header = ["Table", "Horizon", "Special days", "Their coverage", "Other days"]
    rows = [scores(*table, arguments.effort) for table in tables]
    publish("special-days", header, rows, bool(arguments.births) and arguments.effort == 1)
