"""Time and peak memory of reading a clean CSV file, beside pandas.read_csv, and of writing it.

    python benchmarks/reading.py [--cells 1000000 10000000] [--channels 10]

Each figure is the best of several runs in a fresh process, without its imports.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--channels", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    channels = arguments.channels
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    print(f"{'cells':>12} {'':16} {'CPU s':>7} {'wall s':>7} {'peak MiB':>8}")
    with tempfile.TemporaryDirectory() as folder, fresh:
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
