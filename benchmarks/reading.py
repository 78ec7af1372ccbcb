"""Time and peak memory of reading a clean CSV file, beside pandas.read_csv, and of reading many items.

    python -m benchmarks.reading [plain] [sales]

Each figure is taken in a fresh process, without its imports. `plain` is the best of three runs, and `sales` one run.
"""

import tempfile
import time
import timeit
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.figures import publish, run_parts
from benchmarks.memory import peak_mib
from benchmarks.processes import afresh
from ssol.tables import read_panel, write_table


def table(rows: int, channels: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(100, 30, (rows, channels)).round(4)
    frame = pd.DataFrame(values, columns=[f"c{number}" for number in range(channels)])
    frame.insert(0, "time", pd.date_range("2020-01-01", periods=rows, freq="min"))
    return frame


def best(task: Callable[[], object], repeats: int) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory."""
    return min(timeit.repeat(task, timer=time.process_time, repeat=repeats, number=1)), peak_mib()


def write_plain(path: Path, rows: int, channels: int) -> None:
    write_table(table(rows, channels), path)


def read_plain(path: Path, with_pandas: bool) -> tuple[float, float]:
    return best(lambda: (pd.read_csv if with_pandas else read_panel)(path), 3)


def write_sales(path: Path, items: int) -> int:
    """Counts by store and product, in the form that the file's name says. Returns the number of values."""
    rng, across = np.random.default_rng(0), path.stem == "across"
    days = pd.date_range("2019-01-01", periods=2000 if across else 1096)
    units = rng.poisson(rng.lognormal(1, 1.5, (items, 1)), (items, len(days)))
    stores, products = np.divmod(np.arange(items), 300)
    ids = {"store": [f"S{number:03}" for number in stores], "product": [f"P{number:05}" for number in products]}
    if across:
        sales = pa.table(ids | dict(zip(days.strftime("%Y-%m-%d"), units.T, strict=True)))
    else:  # a day at a time, as a till writes it
        rows = np.tile(np.arange(items), len(days))
        columns = {name: pa.array(cells).take(rows) for name, cells in ids.items()}
        sales = pa.table({"date": days.values.astype("M8[D]").repeat(items), **columns, "units": units.T.ravel()})
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(sales, path)
    else:
        pyarrow.csv.write_csv(sales, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    return units.size


def read_sales(path: Path, values: int) -> tuple[float, float]:
    def task() -> None:
        if sum(item.values.size for item in read_panel(path).items) != values:
            raise SystemExit(f"{path.name} was misread.")

    return best(task, 1)


def plain() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for channels, cells in product((10, 862), (1_000_000, 10_000_000)):
            afresh(write_plain, path, cells // channels, channels)
            (ours, our_peak), (theirs, their_peak) = (afresh(read_plain, path, plainly) for plainly in (False, True))
            rows.append((f"{cells:,}", channels, f"{ours:.2f}", f"{theirs:.2f}", f"{our_peak:.0f}, {their_peak:.0f}"))
    header = ["Cells", "Channels", "ssol, s", "`pandas.read_csv`, s", "Peak MiB: ssol, pandas"]
    publish("reading", header, rows)


def sales() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, label in (
            ("across.csv", "2,000 dates across the columns, CSV"),
            ("long.csv", "Three years in long form, CSV"),
            ("long.parquet", "The same, Parquet"),
        ):
            cells = afresh(write_sales, Path(folder, name), 30_000)
            seconds, peak = afresh(read_sales, Path(folder, name), cells)
            rows.append((label, f"{cells:,}", f"{seconds:.1f}", f"{peak:,.0f}"))
    publish("reading-sales", ["Daily sales of 30,000 items", "Cells", "Seconds", "Peak MiB"], rows)


if __name__ == "__main__":
    run_parts(__doc__, plain, sales)
