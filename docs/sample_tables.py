"""Writes the tables that the manual's examples read into ssol-examples/. All but logger.csv are made up."""

from pathlib import Path

import numpy as np
import pandas as pd

import ssol
from ssol.tables import demo_path


def write_sample_tables(folder: Path, days: int = 42) -> None:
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


def _write_logger(folder: Path) -> None:
    """The embedded Greensboro weather, with a logger's usual faults."""
    weather = ssol.read(demo_path()).set_index("timestamp")
    export = weather.loc[:"2001-11-11 17:00", ["temperature", "dew_point", "pressure", "wind_speed"]]
    export.loc["2001-06-03":"2001-06-05", "dew_point"] = -9999
    export = export.drop(export.loc["2001-09-14"].index)
    export.to_csv(folder / "logger.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")


def _write_orders(folder: Path) -> None:
    """A line for each order of three products in three stores, and what is on their shelves."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", "2024-12-29")
    lines, shelves = [], []
    for store, size in {"Harbour": 1.0, "Hilltop": 0.5, "Station": 2.0}.items():
        for product, rate in {"coffee": 6.0, "filters": 1.0, "grinder": 0.08}.items():
            item = {"store": store, "product": product}
            out = (days >= "2024-12-20") & (store == "Harbour") & (product == "coffee")
            orders = rng.poisson(size * rate * np.where(days.day_of_week == 5, 2, 1)) * ~out
            times = days.repeat(orders) + pd.to_timedelta(rng.integers(8 * 60, 19 * 60, orders.sum()), "min")
            quantity = 1 + rng.poisson(0.3, len(times))
            lines.append(pd.DataFrame({"time": times, **item, "quantity": quantity, "sold_out": False}))
            lines.append(pd.DataFrame({"time": days[out], **item, "quantity": 0, "sold_out": True}))
            shelves.append({**item, "on_hand": 0 if out.any() else round(3 * size * rate) + 2})
    pd.concat(lines).sort_values("time").to_csv(folder / "orders.csv", index=False)
    pd.DataFrame(shelves).to_csv(folder / "shelves.csv", index=False)


def _write_ledger(folder: Path) -> None:
    """Monthly revenue by region and line of business."""
    rng, months = np.random.default_rng(0), pd.date_range("2018-01", "2024-09", freq="MS")
    season = np.array([0.85, 0.85, 1, 1, 1, 1, 0.9, 0.8, 1.05, 1.1, 1.2, 1.25])[months.month - 1]
    economy, rows = np.cumsum(rng.normal(0.004, 0.01, len(months))), []
    for region, size in {"North": 420, "South": 250, "West": 170}.items():
        for line, share in {"goods": 0.7, "service": 0.3}.items():
            revenue = size * share * season * np.exp(economy + rng.normal(0, 0.05, len(months)))
            rows.append(pd.DataFrame({"month": months, "region": region, "line": line, "revenue": revenue.round(1)}))
    pd.concat(rows).to_csv(folder / "ledger.csv", index=False)


def _write_parks(folder: Path) -> None:
    """Two wind parks up to 09:00, and tomorrow's wind and capacity."""
    rng, hours = np.random.default_rng(0), pd.date_range("2024-08-15", "2024-11-13 23:00", freq="h", tz="Europe/Berlin")

    def weather(span: int) -> np.ndarray:
        return span**0.5 * pd.Series(rng.normal(size=len(hours))).ewm(span=span, adjust=False).mean().to_numpy()

    front, parks = weather(60), []
    for park, size in {"Dune": 48, "Moor": 30}.items():
        wind = (8 + 2.5 * front + weather(12)).clip(0)  # as it was forecast, in m/s
        capacity = np.where((park == "Dune") & (hours.day == 13) & (hours.hour // 8 == 1), 16, size)
        power = (size / (1 + np.exp(0.6 * (9 - wind - weather(12))))).clip(0, capacity)
        parks.append(pd.DataFrame({"time": hours, "park": park, "power": power, "wind": wind, "capacity": capacity}))
    table = pd.concat(parks).round({"power": 2, "wind": 1})
    table[table.time <= "2024-11-12 09:00"].to_csv(folder / "parks.csv", index=False)
    table[table.time >= "2024-11-13"].drop(columns="power").to_csv(folder / "tomorrow.csv", index=False)


def write_worked_examples(folder: Path) -> None:
    for write in (_write_logger, _write_orders, _write_ledger, _write_parks):
        write(folder)


if __name__ == "__main__":
    examples = Path("ssol-examples")
    examples.mkdir(exist_ok=True)
    write_sample_tables(examples)
    write_worked_examples(examples)
