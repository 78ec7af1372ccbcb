"""False alarms of `model.anomalies` on clean simulated tables, the share of planted values found, and the time.

    python -m benchmarks.anomalies [--effort 1] [--rows 8760] [--seed 0]

Each model is fitted on the table that it then checks, as the command does. A planted value lies eight deviations of the
noise from where it was, and a neighbour is one of the three rows on either side of it.
"""

import time

import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import parser_of, publish

SERIES, PLANTED, MONTH = 4, 10, 720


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


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--rows", type=int, default=8760)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, rows = np.random.default_rng(arguments.seed), arguments.rows
    found, times, keep = [], [], arguments == parser.parse_args([])
    for number, (name, (values, deviation)) in enumerate(laws(rows, rng).items()):
        as_items = bool(number % 2)
        ids = {"id": "item_id"} if as_items else {}
        model = ssol.fit(as_table(values, as_items), horizon=7, effort=arguments.effort, quiet=True, **ids)
        clean, judged = flagged(model, values)
        places, planted = np.linspace(MONTH // 3, MONTH - 10, PLANTED).astype(int), values[:MONTH].copy()
        planted[places] += (8 * np.broadcast_to(deviation, values.shape)[places]).round()
        started = time.process_time()
        odd, _ = flagged(model, planted)
        seconds, near = time.process_time() - started, (places[:, None] + [-3, -2, -1, 1, 2, 3]).ravel()
        found.append((name, f"{1000 * clean.sum() / judged:.2f}", odd[places].sum(), odd[near].sum()))
        times.append(seconds)
    counted = f"Planted values found, of {odd[places].size}", f"Neighbours flagged, of {odd[near].size}"
    publish("anomalies", ["Series", "False alarms in 1,000", *counted], found, keep)
    checked = [(f"A month of hours in {SERIES} series", f"{min(times):.1f} to {max(times):.1f}")]
    publish("anomalies-time", ["Checked", "Seconds"], checked, keep)


if __name__ == "__main__":
    main()
