"""The small made-up tables that the commands' tests and the documents' examples use."""

import numpy as np
import pandas as pd


def write_sample_tables(folder, days=42):
    """Hourly from 2024-01-01: my.csv, data.csv (with gaps), sites.csv (long), and future.csv for the next week."""
    rng, rows = np.random.default_rng(0), 24 * days
    stamps = pd.date_range("2024-01-01", periods=rows + 168, freq="h")
    day = np.sin(2 * np.pi * (stamps.hour.to_numpy() - 9) / 24)
    price = 40 + 8 * rng.standard_normal(len(stamps))
    load = 120 + 25 * day - 0.5 * price + 3 * rng.standard_normal(len(stamps))
    temperature = 3 + 4 * day + rng.standard_normal(len(stamps))
    whole = pd.DataFrame({"timestamp": stamps, "load": load, "temperature": temperature, "price": price})
    whole = whole.round(dict.fromkeys(whole.columns[1:], 2))
    table, gappy = whole[:rows], whole[:rows].copy()
    gappy.loc[rng.random(rows) < 0.05, "load"] = np.nan
    gappy.loc[100:109, "temperature"] = np.nan
    sites = [
        table.assign(site=site, load=(size * table["load"]).round(2)) for site, size in (("north", 1), ("south", 3))
    ]
    table.to_csv(folder / "my.csv", index=False)
    gappy.to_csv(folder / "data.csv", index=False)
    pd.concat(sites)[["site", "timestamp", "load", "price"]].to_csv(folder / "sites.csv", index=False)
    whole[rows:][["timestamp", "price"]].to_csv(folder / "future.csv", index=False)
