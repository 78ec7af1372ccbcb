"""Time and peak memory of reading a clean CSV file, beside pandas.read_csv, and of writing it.

    python benchmarks/reading.py [--cells 1000000 10000000] [--channels 10]
    python benchmarks/reading.py --items 30000

Each figure is the best of several runs in a fresh process, without its imports. With --items, the tables are daily
sales of that many items: three years in long form, and 2,000 days across the columns, each read once.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from memory import peak_mib

from ssol.panel.items import Expected
from ssol.tables import read_panel, write_table


def table(rows: int, channels: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(100, 30, (rows, channels)).round(4)
    frame = pd.DataFrame(values, columns=[f"c{number}" for number in range(channels)])
    frame.insert(0, "time", pd.date_range("2020-01-01", periods=rows, freq="min"))
    return frame


def best(task, repeats: int) -> tuple[float, float]:
    """Seconds of CPU and of wall time."""
    times = []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        task()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    return min(cpu for cpu, _ in times), min(wall for _, wall in times)


def measure(name: str, path: Path, rows: int, channels: int, repeats: int) -> tuple[float, float, float]:
    frame = table(rows, channels) if name == "write_table" else None
    tasks = {
        "write_table": lambda: write_table(frame, path),
        "pandas.read_csv": lambda: pd.read_csv(path),
        "read_panel": lambda: read_panel(path),
    }
    return *best(tasks[name], repeats), peak_mib()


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


def read_sales(path: Path, values: int) -> tuple[float, float, float]:
    def task() -> None:
        if sum(item.values.size for item in read_panel(path).items) != values:
            raise SystemExit(f"{path.name} was misread.")

    return *best(task, 1), peak_mib()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--channels", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--items", type=int)
    arguments = parser.parse_args()
    channels = arguments.channels
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    print(f"{'cells':>12} {'':16} {'CPU s':>7} {'wall s':>7} {'peak MiB':>8}")
    with tempfile.TemporaryDirectory() as folder, fresh:
        if arguments.items:
            for name in ("long.csv", "long.parquet", "across.csv"):
                cells = fresh.submit(write_sales, Path(folder, name), arguments.items).result()
                figures = fresh.submit(read_sales, Path(folder, name), cells).result()
                print("{:12,} {:16} {:7.2f} {:7.2f} {:8.0f}".format(cells, name, *figures), flush=True)
            return
        for cells in arguments.cells:
            for name in ("write_table", "pandas.read_csv", "read_panel"):
                job = fresh.submit(
                    measure, name, Path(folder, "table.csv"), cells // channels, channels, arguments.repeats
                )
                print("{:12,} {:16} {:7.2f} {:7.2f} {:8.0f}".format(cells, name, *job.result()), flush=True)

    history = table(336, 7)
    panel = read_panel(history)
    expect = Expected(panel.channels, panel.grid)
    for where, frame in (("index", history.set_index("time")), ("column", history)):
        cpu, _ = best(lambda frame=frame: [read_panel(frame, expect=expect) for _ in range(100)], 10)
        print(f"A tidy history of 336 rows × 7, time in its {where}: {cpu * 10:.2f} ms of CPU")


if __name__ == "__main__":
    main()
