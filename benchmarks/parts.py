"""Daily items of a year, forecast for 28 days in parts on two Dask workers, with totals by store and overall.

    python -m benchmarks.parts [--items 100000]

Each count has fresh workers on loopback. Times are the CPU time of the workers and of the process that calls them.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

import ssol
from benchmarks.figures import parser_of, publish
from benchmarks.items import sold
from benchmarks.memory import peak_mib
from benchmarks.processes import afresh
from ssol.ops.processes import LOOPBACK, free_port, guarded

ITEMS, PRODUCTS, LEVELS = 100_000, 1000, ["store", "all"]
DAYS = pd.date_range("2023-01-01", "2023-12-31")


def write_sales(folder: Path, items: int) -> None:
    """A folder for each month, and in it a day at a time, so that every item is spread over all files."""
    units, (stores, products) = sold(items, len(DAYS), 7, 1).astype(np.int32), np.divmod(np.arange(items), PRODUCTS)
    ids = pa.table({"store": [f"S{one:03}" for one in stores], "product": [f"P{one:03}" for one in products]})
    for month in range(1, 13):
        days = DAYS.month == month
        table = ids.take(np.tile(np.arange(items), days.sum()))
        table = table.append_column("date", pa.array(DAYS[days].values.astype("M8[D]").repeat(items)))
        (place := folder / f"month={month}").mkdir(parents=True)
        pq.write_table(table.append_column("units", pa.array(units[:, days].T.ravel())), place / "sales.parquet")


@contextmanager
def two_workers() -> Iterator[Client]:
    address = f"tcp://{LOOPBACK}:{(port := free_port())}"
    unseen = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        stack.enter_context(guarded(["dask", "scheduler", "--port", port, *unseen], **options))
        for _ in range(2):
            stack.enter_context(guarded(["dask", "worker", address, *unseen, "--no-nanny", "--nthreads", 1], **options))
        client = stack.enter_context(Client(address, timeout=300, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        yield client


def in_parts(data: Path, model: Path, address: str) -> tuple[Any, float, float]:
    out = data.with_name(f"{data.name}.parquet")
    totals = ssol.forecast_in_parts(data, model, out=out, sum_by=LEVELS, dask=address, quiet=True)
    return totals.to_frame(), time.process_time(), peak_mib()


def difference(table: pd.DataFrame, expected: pd.DataFrame) -> float:
    """The largest of any mean or quantile, as a share of the mean."""
    ours, whole = (one.set_index(["item_id", "timestamp"]).select_dtypes("float") for one in (table, expected))
    return float((ours - whole).abs().div(whole["mean"], axis=0).to_numpy().max())


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--items", type=int, default=ITEMS)
    most, rows = parser.parse_args().items, []
    with tempfile.TemporaryDirectory() as folder:
        model, counts = Path(folder, "model"), {count: Path(folder, str(count)) for count in (most // 5, most)}
        for count, data in counts.items():
            write_sales(data, count)
            if fits := count < most:
                table = pd.read_parquet(data).drop(columns="month")
                sample = table[table["store"] <= "S001"]
                ssol.fit(sample, 28, id="store,product", effort=0.1, quiet=True).save(model)
                whole = ssol.load(model).forecast(table, quiet=True).summed(*LEVELS).to_frame()
            with two_workers() as client:
                started = time.perf_counter()
                totals, seconds, peak = afresh(in_parts, data, model, client.scheduler.address)
                clock, peaks = time.perf_counter() - started, sorted(client.run(peak_mib).values())
                seconds += sum(client.run(time.process_time).values())
            memory = " and ".join(f"{one:,.0f}" for one in peaks), f"{peak:,.0f}"
            apart = f"{difference(totals, whole):.1g}" if fits else "not run"
            rows.append((f"{count:,}", f"{seconds:.0f}", f"{clock:.0f}", *memory, apart))
    minutes = f"{seconds * 1_000_000 / most / 60:.0f} min"
    rows.append(("A million, extrapolated", minutes, "", "", "", ""))
    header = ["Items", "CPU seconds", "On the clock", "Workers' peak MiB", "Caller's peak MiB"]
    header += ["Totals' largest relative difference from one process"]
    publish("parts", header, rows, most == ITEMS)


if __name__ == "__main__":
    main()
