"""False alarms of `model.anomalies` on clean simulated tables, the share of planted values found, and the time.

    python -m benchmarks.anomalies [accuracy] [speed]

Each model is fitted on the table that it then checks, as the command does. A planted value lies eight deviations of the
noise from where it was, and a neighbour is one of the three rows on either side of it.
"""

import time

import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import publish, run_parts
from benchmarks.processes import RELEASE, afresh, as_released

SERIES, PLANTED, MONTH, ROWS = 4, 10, 720, 8760


def laws(rows: int, rng: np.random.Generator) -> dict[str, tuple[np.ndarray, np.ndarray | float]]:
    """Values [row, series], and the deviation of their noise."""
    day, noise = np.sin(np.arange(rows)[:, None] * 2 * np.pi / 24), rng.normal(size=(rows, SERIES))
    persistent = pd.DataFrame(rng.normal(size=noise.shape)).ewm(alpha=0.2, adjust=False).mean().to_numpy() / 0.2
    mean, sun = np.broadcast_to(6 + 4 * day, noise.shape), 500 * day.clip(0).round(9)
    return {
        "Daily seasonality": (50 + 10 * day + noise, 1.0),
        "Seasonality with autocorrelation": (50 + 10 * day + persistent, 1.0),
        "A random walk": (rng.normal(size=noise.shape).cumsum(0), 1.0),
        "Heavy tails, where such values also come by chance": (50 + 10 * day + rng.standard_t(5, noise.shape), 1.3),
        "Counts": (rng.poisson(mean).astype(float), np.sqrt(mean)),
        "Zero at night": (sun * (1 + 0.1 * rng.normal(size=noise.shape)), 0.1 * sun + 1),
    }


def as_table(values: np.ndarray, as_items: bool) -> pd.DataFrame:
    wide = pd.DataFrame(values, columns=list("abcd")).assign(
        timestamp=pd.date_range("2024-01-01", periods=len(values), freq="h")
    )
    return wide.melt("timestamp", var_name="item_id", value_name="y") if as_items else wide


def flagged(model: "ssol.Model", values: np.ndarray) -> tuple[np.ndarray, int]:
    found = model.anomalies(as_table(values, model.schema.layout.pooled))
    return np.concatenate([item.odd for item in found.checked.values()], axis=1), found.judged


def with_planted(values: np.ndarray, deviation: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The first month, and the rows in it that were moved."""
    places, planted = np.linspace(MONTH // 3, MONTH - 10, PLANTED).astype(int), values[:MONTH].copy()
    planted[places] += (8 * np.broadcast_to(deviation, values.shape)[places]).round()
    return planted, places


def fitted(values: np.ndarray, as_items: bool) -> "ssol.Model":
    return ssol.fit(as_table(values, as_items), horizon=7, quiet=True, **({"id": "item_id"} if as_items else {}))


def accuracy() -> None:
    found = []
    for number, (name, (values, deviation)) in enumerate(laws(ROWS, np.random.default_rng(0)).items()):
        model, (planted, places) = fitted(values, bool(number % 2)), with_planted(values, deviation)
        (clean, judged), (odd, _) = flagged(model, values), flagged(model, planted)
        near = (places[:, None] + [-3, -2, -1, 1, 2, 3]).ravel()
        found.append((name, f"{1000 * clean.sum() / judged:.2f}", odd[places].sum(), odd[near].sum()))
    counted = f"Planted values found, of {odd[places].size}", f"Neighbours flagged, of {odd[near].size}"
    publish("anomalies", ["Series", "False alarms in 1,000", *counted], found)


def seconds_to_check(number: int) -> float:
    """The best of three, by whichever ssol this process imports."""
    values, deviation = list(laws(ROWS, np.random.default_rng(0)).values())[number]
    model, (planted, _), times = fitted(values, bool(number % 2)), with_planted(values, deviation), []
    for _ in range(3):
        started = time.process_time()
        flagged(model, planted)
        times.append(time.process_time() - started)
    return min(times)


def speed() -> None:
    rows, ratios = [], []
    for number, name in enumerate(("As columns", "As items")):
        released, now = as_released(seconds_to_check, number), afresh(seconds_to_check, number)
        ratios.append(f"{now / released:.2f}")
        rows.append((name, f"{now:.2f}", f"{released:.2f}", ratios[-1]))
    what = f"A month of hours in {SERIES} series"
    headline = {f"{what} checked for anomalies, as columns and as items, over release {RELEASE}": " and ".join(ratios)}
    publish("anomalies-time", [what, "Seconds", f"With {RELEASE}", "Ratio"], rows, headline=headline)


if __name__ == "__main__":
    run_parts(__doc__, accuracy, speed)
