"""Orders, new items and prices, on real sales.

    python -m benchmarks.stock FOLDER [orders] [launches] [prices] [--effort FACTOR]

FOLDER holds the wider suite's tables. No model sees the rows on which it is scored.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import ssol
from benchmarks.figures import parser_of, publish

SERVICES, FOLDS = (0.8, 0.95, 0.99), 4
KNOWN = {
    "bakery_1d": ["is_holiday", "is_holiday_next2days", "is_schoolholiday", "promotion_currentweek"],
    "orange_juice_1w": ["price", "deal", "feat"],
    "stallion_1m": ["price_regular", "discount_in_percent"],
}
STATIC = {"bakery_1d": ["store", "product"], "orange_juice_1w": ["store", "brand"], "stallion_1m": ["agency", "sku"]}


class Sales(NamedTuple):
    name: str
    table: pd.DataFrame
    effort: float

    @classmethod
    def read(cls, folder: Path, name: str, effort: float) -> "Sales":
        rows, columns = pd.read_parquet(folder / f"{name}.parquet"), ["timestamp", "target", *KNOWN[name]]
        table = rows[["id", *STATIC[name], *columns]].explode(columns, ignore_index=True).infer_objects()
        return cls(name, table.astype(dict.fromkeys(STATIC[name], "category")), effort)

    def window(self, back: int, horizon: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The history up to so many steps before the end, and the rows after it."""
        times = self.table["timestamp"]
        ahead = np.sort(times.unique())[-back:][:horizon]
        return self.table[times < ahead[0]], self.table[times.isin(ahead)]

    def fit(self, history: pd.DataFrame, horizon: int) -> ssol.Model:
        columns = {"id": "id", "known": KNOWN[self.name], "static": STATIC[self.name]}
        return ssol.fit(history, horizon, effort=self.effort, quiet=True, **columns)


def forecast(model: ssol.Model, history: pd.DataFrame, ahead: pd.DataFrame, **options: Any) -> ssol.Forecast:
    return model.forecast(history, future=ahead.drop(columns="target"), quiet=True, **options)


def orders(sales: Sales, lead_time: int, count: int) -> tuple[object, ...]:
    """One order after another, with nothing on hand. Every third is made again with another seed."""
    backs = range(count * lead_time, 0, -lead_time)
    model, lasted, moved = sales.fit(sales.window(backs[0], lead_time)[0], lead_time), [], []
    for number, back in enumerate(backs):
        history, ahead = sales.window(back, lead_time)
        result = forecast(model, history, ahead, samples=1)
        stocks = pd.DataFrame({one: result.order(service=one).set_index("item_id")["quantity"] for one in SERVICES})
        demand = ahead.groupby("id")["target"].sum(min_count=lead_time)[stocks.index].dropna()
        lasted.append(stocks.loc[demand.index].ge(demand, axis=0))
        if number % 3 == 0:
            other = forecast(model, history, ahead, samples=1, seed=1).order().set_index("item_id")["quantity"]
            moved.append((other - stocks[0.95]).abs() > np.maximum(1, 0.1 * stocks[0.95]))
    reached, changed = pd.concat(lasted), pd.concat(moved)
    shares = (f"{share:.1%}" for share in reached.mean())
    return f"`{sales.name}`", lead_time, len(reached), *shares, f"{changed.sum()} of {len(changed)}"


def launches(sales: Sales, horizon: int, new: str, back: int = 0) -> tuple[object, ...]:
    """Each value of the column `new` is left out of the history once, with all its items."""
    history, ahead = sales.window(back + horizon, horizon)
    values, steps, totals = np.random.default_rng(0).permutation(sales.table[new].unique().tolist()), [], []
    for fold in range(min(FOLDS, len(values))):
        hidden = ahead[ahead[new].isin(values[fold::FOLDS])]
        others = history[~history[new].isin(values[fold::FOLDS])]
        result = forecast(sales.fit(others, horizon), others, hidden, samples=400)
        truth = hidden.rename(columns={"id": "item_id"}).dropna(subset="target")
        steps.append(result.to_frame().merge(truth, on=["item_id", "timestamp"]))
        totals.append(result.total().join(truth.groupby("item_id")["target"].sum(min_count=horizon), on="item_id"))
    step, total = pd.concat(steps), pd.concat(totals).dropna(subset="target")
    held = (f"{one['target'].between(one['0.05'], one['0.95']).mean():.0%}" for one in (step, total))
    error = (total["0.5"] / total["target"] - 1).abs().median()
    width = (total["0.95"] / total["0.5"]).median()
    return (
        f"`{sales.name}`",
        "Items" if new == "id" else f"Each {new}",
        len(total),
        *held,
        f"{error:.0%}",
        f"{width:.1f}",
    )


def prices(sales: Sales, horizon: int = 13) -> Iterator[tuple[object, ...]]:
    history, ahead = sales.window(horizon, horizon)
    usual, factors = ahead["id"].map(history.groupby("id")["price"].mean()), (1, 1.2, 1.5, 2)
    futures = {str(one): ahead.drop(columns="target").assign(price=one * usual, deal=0, feat=0) for one in factors}
    results = sales.fit(history, horizon).scenarios(history, futures, quiet=True).values()
    sold = np.array([result.total()["0.5"] for result in results])
    for at, factor in enumerate(factors[1:], 1):
        more = f"{(sold[at] > sold[at - 1]).sum()} of {sold.shape[1]}"
        yield f"{factor - 1:+.0%}", f"{np.median(sold[at] / sold[0]) - 1:+.0%}", more


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("parts", nargs="*", default=["orders", "launches", "prices"])
    parser.add_argument("--effort", type=float, default=1)
    arguments = parser.parse_args()
    logging.getLogger("ssol").setLevel(logging.ERROR)
    bakery, juice, beer = (Sales.read(arguments.folder, name, arguments.effort) for name in KNOWN)
    keep = arguments.effort == 1
    if "orders" in arguments.parts:
        header = ["Table", "Lead time", "Orders", *(f"Asked {one:.0%}" for one in SERVICES), "Moved with the seed"]
        publish("orders", header, [orders(bakery, 7, 32), orders(juice, 3, 13)], keep)
    if "launches" in arguments.parts:
        header = [
            "Table",
            "Left out",
            "Items",
            "Coverage of steps",
            "Coverage of totals",
            "Typical error",
            "95% over median",
        ]
        cases = [(bakery, 28, "id"), (bakery, 28, "store"), (juice, 13, "id"), (juice, 13, "brand"), (beer, 6, "id")]
        publish("launches", header, [launches(*case) for case in cases], keep)
    if "prices" in arguments.parts:
        header = ["Price", "The median item's sales", "Items that sell more than at the price before"]
        publish("prices", header, prices(juice), keep)
